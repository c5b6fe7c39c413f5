"""A scenario's fabric, with its files read and its parts checked against the cluster."""

from pathlib import Path

from twin.core import masks
from twin.core.errors import InputError, counted
from twin.core.text import InputFile, read_file, read_text
from twin.core.units import RATE, roughly
from twin.importers.topology import topo_matrix, tree_files
from twin.importers.topology.node_link import read_node_link_text
from twin.network.fabric import Routes
from twin.network.graph import Topology, participants_of
from twin.network.topology import FabricLayout, Mesh, tiers_from
from twin.scenario.catalog import CATALOG
from twin.scenario.fabric import Fabric
from twin.scenario.plain_data import KeyPath
from twin.scenario.scenario import Scenario, changes, located
from twin.scenario.site import Site

_CUBE_MESH_GPUS = 8


def read_layout(scenario: Scenario, warnings: list[str]) -> FabricLayout:
    """Build the layout of a scenario's fabric, and add to `warnings`."""
    fabric = scenario.fabric
    site = Site.of(scenario.cluster)
    mesh = _read_node_mesh(scenario, site, warnings)
    if fabric.file:
        layout = _read_fabric_file(scenario, fabric.file, site.node_count, mesh, warnings)
    else:
        layout = FabricLayout.of(fabric, site.node_count, mesh=mesh)
    if scenario.storage.network == "fabric" and not layout.tiers:
        error = InputError("is fabric, which needs switches.", "Use a fat_tree or rail, or own.")
        raise located(scenario, ("storage", "network"), error)
    warnings += _unused_key_warnings(fabric, layout)
    warnings += _rack_warnings(site, layout)
    _check_degraded(scenario, Routes(fabric, site, layout), ("fabric", "degraded"))
    for index, conditions in changes(scenario):
        _check_degraded(scenario, Routes(conditions.fabric, site, layout), ("events", index, "set"))
    return layout


def _error_at(scenario: Scenario, key: str, cause: str, remedy: str) -> InputError:
    return located(scenario, ("fabric", key), InputError(cause, remedy))


def _read_node_mesh(scenario: Scenario, site: Site, warnings: list[str]) -> Mesh | None:
    """Check `fabric.node`. If it is a file of direct links between GPUs, return those."""
    node = scenario.fabric.node
    if node is None or node == "nvswitch":
        warnings += _wiring_warnings(scenario.fabric, site)
        return None
    if isinstance(node, str):
        _check_gpus_per_node(scenario, site, _CUBE_MESH_GPUS)
        return None
    wiring = topo_matrix.read_topo_matrix(node, read_text(node))
    warnings += wiring.warnings
    _check_gpus_per_node(scenario, site, wiring.gpus)
    if not scenario.fabric.nvlink_bytes_per_s:
        warnings += _nvlink_count_warnings(node, wiring.most_nvlinks, site)
    if wiring.is_one_switch:
        return None
    return wiring.mesh_for_jobs


def _nvlink_count_warnings(path: Path, nvlinks: int, site: Site) -> list[str]:
    """Warn if the file has other NVLinks than the catalog's GPU, whose rate they would get."""
    warnings = []
    for gpu in dict.fromkeys(kind.gpu.base for kind in site.kinds):
        bytes_per_s = CATALOG[gpu].nvlink_bytes_per_s
        if nvlinks and nvlinks != topo_matrix.nvlinks_for(bytes_per_s):
            warnings.append(
                f"{path.name} shows {counted(nvlinks, 'NVLink')} on a GPU, unlike the catalog's"
                f" {gpu}, but they get its {roughly(bytes_per_s, RATE)}. Set fabric.nvlink."
            )
    return warnings


def _wiring_warnings(fabric: Fabric, site: Site) -> list[str]:
    """Warn of each kind of node whose wiring in the catalog does not fit the scenario."""
    warnings = []
    for kind in site.kinds:
        gpu = kind.gpu.base
        node = f"a node of {kind.gpus_per_node} {gpu} GPUs"
        if CATALOG[gpu].is_never_built_with(kind.gpus_per_node):
            warnings.append(f"Direct links cannot join {node}, so twin assumes a switch.")
        is_mesh = fabric.catalog_board(gpu, kind.gpus_per_node).wiring != "nvswitch"
        if not is_mesh or kind.gpus_per_node == 1:
            continue
        if fabric.node:
            warnings.append(
                f"fabric.node is nvswitch, but {node} usually has direct links, on which a part"
                " of the node is slower. Remove fabric.node unless yours has a switch."
            )
        elif fabric.nodes_per_domain > 1:
            warnings.append(f"fabric.nodes_per_domain has no effect on {node}: it has no switch.")
    return list(dict.fromkeys(warnings))


def _check_gpus_per_node(scenario: Scenario, site: Site, gpus: int) -> None:
    if any(kind.gpus_per_node != gpus for kind in site.kinds):
        raise _error_at(scenario, "node", f"has {gpus} GPUs.", f"Set gpus_per_node to {gpus}.")


def _read_fabric_file(
    scenario: Scenario, path: Path, nodes: int, mesh: Mesh | None, warnings: list[str]
) -> FabricLayout:
    file = read_file(path)
    if topo_matrix.is_topo_matrix(file.text):
        cause = "is the wiring within one node."
        raise _error_at(scenario, "file", cause, "Give it as fabric.node.")
    if not tree_files.is_tree_file(file.text):
        graph = _read_graph(scenario, file, nodes)
        return FabricLayout.of(scenario.fabric, nodes, graph=graph, mesh=mesh)
    tree = tree_files.read_tree_file(file)
    listed = len(tree.hosts)
    if listed < nodes:
        cause = f"lists {counted(listed, 'node')}, but the cluster has {nodes:,}."
        raise _error_at(scenario, "file", cause, "Make them agree.")
    if listed > nodes:
        warnings.append(
            f"The cluster is the first {nodes:,} of the {listed:,} nodes in {path.name}."
        )
    warnings += tree.warnings
    return FabricLayout.of(scenario.fabric, nodes, tiers_from(tree.starts), mesh=mesh)


def _read_graph(scenario: Scenario, file: InputFile, nodes: int) -> Topology:
    graph = read_node_link_text(file.path, file.text)
    participants = len(participants_of(graph))
    if participants != nodes:
        cause = f"has {participants:,} participants, but the cluster has {counted(nodes, 'node')}."
        remedy = "Each participant is one node; if they are GPUs, set gpus_per_node to 1."
        raise _error_at(scenario, "file", cause, remedy)
    return graph


def _rack_warnings(site: Site, layout: FabricLayout) -> list[str]:
    """Warn if the NVLink domains, which are counted from each leaf's first node, cut racks."""
    if not layout.domains:
        return []
    return [
        f"The {kind.gpu.base} nodes from node {nodes.start} begin within an NVLink domain, so their"
        " racks are cut. List their group first, and give each leaf whole racks."
        for kind in site.kinds
        if kind.nodes_per_rack > 1
        for nodes in masks.runs(kind.nodes)
        if nodes.start not in layout.domains.starts
    ]


def _unused_key_warnings(fabric: Fabric, layout: FabricLayout) -> list[str]:
    """Warn of keys that have no effect. They are allowed, so that fabrics can be compared."""
    has_leaves = len(layout.tiers) >= 1
    has_pods = len(layout.tiers) >= 2
    has_built_in_links = not has_leaves and layout.graph is None
    warnings = []
    if fabric.oversubscription != 1 and not has_leaves:
        warnings.append("fabric.oversubscription has no effect: there are no leaves.")
    if fabric.pod_oversubscription != 1 and not has_pods:
        warnings.append("fabric.pod_oversubscription has no effect: there are no pods.")
    if fabric.link_bytes_per_s and not has_built_in_links:
        warnings.append("fabric.link has no effect: there are no direct links of a built-in kind.")
    return warnings


def _check_degraded(scenario: Scenario, routes: Routes, keys: KeyPath) -> None:
    """Refuse a degraded part that does not exist, with an error at `keys`."""
    try:
        _check_degraded_parts(routes)
    except InputError as error:
        raise located(scenario, keys, error) from None


def _check_degraded_parts(routes: Routes) -> None:
    site = routes.site
    tiers = routes.layout.tiers
    counts = {tier.name: tier.index(site.node_count - 1) + 1 for tier in tiers}
    counts["node"] = site.node_count
    for part in routes.spec.degraded:
        if tiers and part.node is not None and part.node < site.node_count:
            counts["nic"] = routes.nics(site.kind_of(1 << part.node))
        for kind in ("node", "nic", "leaf", "pod"):
            _check_index(kind, getattr(part, kind), counts.get(kind))
        if part.link and tiers:
            raise InputError("names a direct link.", "Name a node, a leaf or a pod here.")
    if routes.spec.degraded and not tiers:
        _ = routes.direct  # building the graph of direct links refuses an unknown link


def _check_index(kind: str, index: int | None, count: int | None) -> None:
    if index is None:
        return
    cause = f"names {kind} {index}, which does not exist."
    if count is None:
        raise InputError(cause, "This fabric has none.")
    if index >= count:
        raise InputError(cause, f"Count from 0 to {count - 1}.")
