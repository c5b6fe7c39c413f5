"""A host: the GPUs that a job has in one NVLink domain, with their NICs and inner links."""

import math
from typing import NamedTuple

from twin.network.mesh_rates import InnerLink, InnerLinks
from twin.network.topology import FabricLayout, Mesh, Tier, board_mesh, mesh_among
from twin.scenario.catalog import CATALOG, GPUS_PER_NODE
from twin.scenario.fabric import Fabric
from twin.scenario.site import NodeKind, Site


class HostGpu(NamedTuple):
    """One GPU of a host."""

    position: int  # in its node
    nic_bytes_per_s: float  # its share of the node's NICs


class Host(NamedTuple):
    """A job's GPUs in one NVLink domain, which is a node unless the fabric says otherwise."""

    gpus: tuple[HostGpu, ...]
    nvlink_bytes_per_s: float  # from each GPU to the domain's switch
    mesh: InnerLinks = ()  # if given, these links replace that switch

    @property
    def nic_bytes_per_s(self) -> float:
        """The total of its GPUs."""
        return sum(gpu.nic_bytes_per_s for gpu in self.gpus)

    @property
    def is_symmetric(self) -> bool:
        """Whether all pairs of its GPUs are linked alike: by its switch, or by equal links."""
        if not self.mesh:
            return True
        rates = {rate for _, _, rate in self.mesh}
        has_switch = any(isinstance(end, str) for link in self.mesh for end in link[:2])
        pairs = math.comb(len(self.gpus), 2)
        return len(self.mesh) == pairs and len(rates) == 1 and not has_switch

    @property
    def most_nvlink_bytes_per_s(self) -> float:
        """The total rate of the inner links of the GPU that has most."""
        if not self.mesh:
            return self.nvlink_bytes_per_s
        return max(
            sum(rate for first, second, rate in self.mesh if gpu.position in (first, second))
            for gpu in self.gpus
        )


def node_mesh(spec: Fabric, layout: FabricLayout, kind: NodeKind) -> Mesh | None:
    """Find the links within a node: the scenario's, or else the catalog's. None for a switch."""
    if spec.node:
        return layout.mesh
    return board_mesh(spec.catalog_board(kind.gpu.base, kind.gpus_per_node))


def domains_of(spec: Fabric, layout: FabricLayout, site: Site, kind: NodeKind) -> Tier | None:
    """Find the NVLink domains that a kind of node is in; None if each node is its own.

    Only a node on a switch can join a domain. Beside NVL72 racks, other nodes stay out too.
    """
    if node_mesh(spec, layout, kind):
        return None
    has_racks = any(each.nodes_per_rack > 1 for each in site.kinds)
    if has_racks and kind.nodes_per_rack == 1:
        return None
    return layout.domains


def nics_per_node(spec: Fabric, kind: NodeKind) -> int:
    """Count the NICs of a node: as the scenario says, or in the catalog's ratio to its GPUs."""
    if spec.nics_per_node:
        return spec.nics_per_node
    return math.ceil(CATALOG[kind.gpu.base].nics * kind.gpus_per_node / GPUS_PER_NODE)


def nic_bytes_per_s(spec: Fabric, kind: NodeKind) -> float:
    """Look up the nominal rate of one NIC: the scenario's, or else the catalog's."""
    if spec.nic_bytes_per_s:
        return spec.nic_bytes_per_s
    return CATALOG[kind.gpu.base].nic_bytes_per_s


def build_host(
    spec: Fabric, kind: NodeKind, mesh: Mesh | None, gpus: int, node: int | None
) -> Host:
    """Build the host that is the first GPUs of a node. With no `node`, no NIC is degraded."""
    nvlink_bytes_per_s = spec.nvlink_bytes_per_s
    if not nvlink_bytes_per_s:
        nvlink_bytes_per_s = CATALOG[kind.gpu.base].nvlink_bytes_per_s
    links = inner_links(mesh, gpus, nvlink_bytes_per_s)
    return Host(
        gpus=_first_gpus(spec, kind, gpus, node),
        nvlink_bytes_per_s=nvlink_bytes_per_s * spec.efficiency,
        mesh=tuple((first, second, rate * spec.efficiency) for first, second, rate in links),
    )


def inner_links(mesh: Mesh | None, gpus: int, nvlink_bytes_per_s: float) -> InnerLinks:
    """List the links among a node's first GPUs, with their nominal rates.

    The GPU that has the most NVLinks in the whole node has `nvlink_bytes_per_s`.
    """
    if not mesh:
        return ()
    positions = {end for link in mesh for end in link[:2] if isinstance(end, int)}
    most_nvlinks = max(_nvlinks_at(mesh, position) for position in positions)
    links: list[InnerLink] = []
    for first, second, nvlinks, pcie_bytes_per_s in mesh_among(mesh, gpus):
        rate = pcie_bytes_per_s
        if not rate:
            rate = nvlinks * nvlink_bytes_per_s / max(most_nvlinks, 1)
        links.append((first, second, rate))
    return tuple(links)


def _nvlinks_at(mesh: Mesh, position: int) -> int:
    return sum(nvlinks for first, second, nvlinks, _ in mesh if position in (first, second))


def _first_gpus(spec: Fabric, kind: NodeKind, gpus: int, node: int | None) -> tuple[HostGpu, ...]:
    """Divide a node's NICs among its GPUs, in order.

    Each NIC is cut into one slice per GPU of the node, and each GPU takes as many consecutive
    slices as there are NICs.
    """
    shares = _working_shares(spec, nics_per_node(spec, kind), node)
    slices = [share for share in shares for _ in range(kind.gpus_per_node)]
    slice_bytes_per_s = nic_bytes_per_s(spec, kind) * spec.efficiency / kind.gpus_per_node
    found = []
    for position in range(gpus):
        own_slices = slices[position * len(shares) : (position + 1) * len(shares)]
        found.append(HostGpu(position, slice_bytes_per_s * sum(own_slices)))
    return tuple(found)


def _working_shares(spec: Fabric, nics: int, node: int | None) -> list[float]:
    """The share of its rate that each NIC of the node has left."""
    shares = [1.0] * nics
    if node is None:
        return shares
    for part in spec.degraded:
        if part.node != node:
            continue
        if part.nic is None:
            shares = [share * part.share for share in shares]
        else:
            shares[part.nic] *= part.share
    return shares
