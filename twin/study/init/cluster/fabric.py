"""The cluster's switches, numbered as its GPU nodes are."""

from collections.abc import Iterator
from itertools import pairwise

from twin.core.errors import InputError, counted, first_few
from twin.importers.topology.switch_tree import SwitchTree
from twin.scenario.paths import is_file
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.nodes import Machines
from twin.study.init.draft import Draft


def add_fabric(files: ClusterFiles, machines: Machines, draft: Draft) -> None:
    """Name the topology, or a copy with just the GPU nodes, as twin numbers every node in it."""
    if not files.topology:
        return
    path, tree = files.topology
    hosts = list(machines.nodes)
    listed = set(tree.hosts)
    missing = [host for host in hosts if host not in listed]
    if len(missing) == len(hosts):
        cause = f"it has none of the cluster's GPU nodes ({first_few(hosts)})."
        raise InputError(cause, "Give this cluster's topology, or leave it out.", str(path))
    what = "the switches, and the order of the nodes"
    if tree.hosts == hosts and is_file(path):
        draft.set("fabric.file", path)
    else:
        copy = draft.out.parent / f"{draft.out.stem}-topology.conf"
        draft.side_files[copy] = "\n".join([*_lines(tree, set(hosts), missing), ""])
        draft.set("fabric.file", copy)
        draft.warnings += tree.warnings
        what += f". {copy.name} has its GPU nodes"
    draft.took(path, f"{what}.")
    if missing:
        draft.guessed.append(
            f"One more leaf switch has the {counted(len(missing), 'GPU node')} that {path.name} "
            f"lacks ({first_few(missing)})."
        )
    draft.guessed.append("Links have the catalog's rates, with no oversubscription.")
    plugin = files.config.settings.take("TopologyPlugin")
    if not plugin or plugin.value.lower() in ("topology/tree", "topology/block"):
        draft.set("scheduler.placement", "topology")


def _lines(tree: SwitchTree, kept: set[str], missing: list[str]) -> Iterator[str]:
    """Write a tree as topology.conf, with only some of its nodes, and a leaf for further ones."""
    yield "# Written by twin init: the GPU nodes, in the order of their numbers."
    below = {index: host for index, host in enumerate(tree.hosts) if host in kept}
    extra = missing
    for tier, starts in enumerate(tree.starts):
        key = "Switches" if tier else "Nodes"
        switches: dict[int, str] = {}
        for start, stop in pairwise(starts):
            members = [below[index] for index in range(start, stop) if index in below]
            if members:
                switches[start] = f"tier{tier}-{len(switches)}"
                yield f"SwitchName={switches[start]} {key}={','.join(members)}"
        if extra:
            yield f"SwitchName=tier{tier}-others {key}={','.join(extra)}"
            extra = [f"tier{tier}-others"]
        below = switches
