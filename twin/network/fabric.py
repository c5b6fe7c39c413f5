"""What a scenario's fabric offers a job on the GPUs that it was given."""

import math
from collections import Counter
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from twin.core import masks
from twin.network import hosts
from twin.network.direct import DirectFabric
from twin.network.graph import Topology
from twin.network.hosts import Host
from twin.network.reach import Reach
from twin.network.sharing import Link
from twin.network.switched.graph import switched_graph
from twin.network.switched.rates import host_bounds, reach_of
from twin.network.switched.shapes import HostGroup, Uplink, UplinkPath, shape_of
from twin.network.topology import FabricLayout, Tier
from twin.scenario.catalog import CATALOG
from twin.scenario.fabric import Fabric
from twin.scenario.site import NodeKind, Placement, Site, nodes_of

_CACHED_PLACEMENTS = 4096  # on direct links; more take memory, and save solving an LP again
_host_count = itemgetter(1)  # of a HostGroup


class _HostsAt(NamedTuple):
    """Equal hosts in one leaf or NVLink domain, which is known by its first node."""

    first_node: int
    host: Host
    copies: int


class Routes:
    """A site's fabric at one set of link rates, which gives the reach of any placement.

    In this class a `kind` is an index into the site's kinds of node, which is quick to hash.
    """

    def __init__(self, spec: Fabric, site: Site, layout: FabricLayout) -> None:
        self.spec = spec
        self.site = site
        self.layout = layout
        self._degraded_nodes = 0  # a bit mask
        for part in spec.degraded:
            if part.node is not None:
                self._degraded_nodes |= 1 << part.node
        # For each kind: the links within a node, the rails of a leaf, and the efficiency of NVLS.
        self._meshes = [hosts.node_mesh(spec, layout, kind) for kind in site.kinds]
        self._rails = [1] * len(site.kinds)
        if spec.kind == "rail":
            self._rails = [kind.gpus_per_node for kind in site.kinds]
        self._nvls = [0.0] * len(site.kinds)
        for number, kind in enumerate(site.kinds):
            if not self._meshes[number]:
                self._nvls[number] = CATALOG[kind.gpu.base].nvls
        self._domains = [hosts.domains_of(spec, layout, site, kind) for kind in site.kinds]

        self.uplink = cache(self._uplink_bytes_per_s)
        self._host = cache(self._build_host)
        self._uplinks_above = cache(self._find_uplinks_above)
        self._reach_on_one_node = cache(self._solve_one_node)
        self._reach_on_direct_links = lru_cache(_CACHED_PLACEMENTS)(self._solve_direct_links)

    @cached_property
    def direct(self) -> DirectFabric:
        """The graph of a fabric that has no tiers."""
        port_bytes_per_s = [0.0] * self.site.node_count
        for kind in self.site.kinds:
            rate = self.spec.link_bytes_per_s or hosts.nic_bytes_per_s(self.spec, kind)
            for node in masks.members(kind.nodes):
                port_bytes_per_s[node] = rate
        return DirectFabric(self.spec, self.layout, port_bytes_per_s)

    def of(self, placement: Placement) -> Reach | None:
        """Compute the reach of a job on these GPUs; None for a single GPU."""
        reach, names = self.shape(placement)
        if reach and names:
            return reach.named(names)
        return reach

    def shape(self, placement: Placement) -> tuple[Reach | None, dict[Link, Link]]:
        """Compute the reach with placeholders for its uplinks, and map those to the real uplinks.

        Placements of the same shape get the same `Reach` object, so callers can share their work.
        """
        gpus_per_node, nodes = placement[0]
        kind = self._kind_of(nodes)
        last_node = nodes.bit_length() - 1
        if len(placement) == 1 and nodes == 1 << last_node:
            return self._reach_on_one_node(kind, gpus_per_node), {}
        if not self.layout.tiers:
            return self._reach_on_direct_links(kind, placement), {}

        placeholders: dict[Link, Uplink] = {}
        names: dict[Link, Link] = {}
        groups = []
        for host, count, real_path in sorted(self._host_groups(kind, placement), key=_host_count):
            path = []
            for link, rate in real_path:
                uplink = placeholders.get(link)
                if not uplink:
                    placeholder = (link[0], -1 - len(placeholders))  # no real switch is negative
                    uplink = (placeholder, rate)
                    placeholders[link] = uplink
                    names[placeholder] = link
                path.append(uplink)
            groups.append((host, count, tuple(path)))
        reach = reach_of(tuple(groups), self._rails[kind], self._nvls[kind])
        if not reach.uplinks:
            return reach, {}
        return reach, names

    def graph(self, placement: Placement) -> Topology:
        """Build the graph that limits a job on these GPUs."""
        nodes = nodes_of(placement)
        kind = self._kind_of(nodes)
        distinct_hosts = self._healthy_hosts(kind, placement)
        slowest = min(distinct_hosts, key=lambda host: host_bounds(host).tree_packing)
        if nodes.bit_count() == 1:
            return switched_graph(slowest)
        if self.layout.tiers:
            shape, _ = shape_of(tuple(self._host_groups(kind, placement)), self._rails[kind])
            return switched_graph(shape)
        reach = self._reach_on_direct_links(kind, placement)
        if host_bounds(slowest).tree_packing <= reach.tree_packing:
            return switched_graph(slowest)
        return self.direct.job_graph(list(masks.members(nodes)))

    def is_shared(self, link: Link) -> bool:
        """Whether jobs together can overload a link. Under most uplinks the NICs fill first."""
        spec = self.spec
        if not self.layout.tiers or spec.oversubscription > 1 or spec.degraded:
            return True
        tier, _ = link
        return tier != "leaf" and spec.pod_oversubscription > 1

    def domains_of(self, kind: NodeKind) -> Tier | None:
        """Give the NVLink domains that join such nodes; None if each node is its own."""
        return self._domains[self._kind_of(kind.nodes)]

    def nics(self, kind: NodeKind) -> int:
        """Count the NICs of one node."""
        return hosts.nics_per_node(self.spec, kind)

    def nic_total(self, placement: Placement) -> float:
        """Compute the bytes per second of the NICs that a job has on its weakest node."""
        kind = self._kind_of(nodes_of(placement))
        return min(
            self._host(kind, gpus_per_node, node).nic_bytes_per_s
            for gpus_per_node, nodes in placement
            for node in (None, *masks.members(nodes & self._degraded_nodes))
        )

    def uplinks_over(self, nodes: int) -> Counter[Link]:
        """Count how many of these nodes are under each uplink."""
        counts = Counter[Link]()
        for tier in self.layout.tiers:
            for first_node, count in tier.counts(nodes):
                counts[tier.name, tier.index(first_node)] += count
        return counts

    def _kind_of(self, nodes: int) -> int:
        kinds = self.site.kinds
        if len(kinds) == 1:
            return 0
        return next(index for index, kind in enumerate(kinds) if kind.nodes & nodes)

    def _build_host(self, kind: int, gpus: int, node: int | None) -> Host:
        return hosts.build_host(self.spec, self.site.kinds[kind], self._meshes[kind], gpus, node)

    def _healthy_hosts(self, kind: int, placement: Placement) -> list[Host]:
        """One host for each number of GPUs that a job has on a node."""
        return [self._host(kind, gpus, None) for gpus, _ in placement]

    def _solve_one_node(self, kind: int, gpus: int) -> Reach | None:
        if gpus <= 1:
            return None
        group: HostGroup = (self._host(kind, gpus, None), 1, ())
        return reach_of((group,), self._rails[kind], self._nvls[kind])

    def _solve_direct_links(self, kind: int, placement: Placement) -> Reach:
        gpus_by_node = {node: gpus for gpus, nodes in placement for node in masks.members(nodes)}
        distinct_hosts = self._healthy_hosts(kind, placement)
        leaves_nodes_free = len(gpus_by_node) < self.site.node_count
        return self.direct.reach(gpus_by_node, distinct_hosts, shared=leaves_nodes_free)

    def _host_groups(self, kind: int, placement: Placement) -> list[HostGroup]:
        """A job's hosts, in the order of their nodes."""
        domains = self._domains[kind]
        leaves = self.layout.tiers[0]
        uplinks_above = self._uplinks_above
        if len(placement) == 1 and not domains and not self._degraded_nodes:  # the usual case
            gpus_per_node, nodes = placement[0]
            host = self._host(kind, gpus_per_node, None)
            groups = [(host, count, uplinks_above(first)) for first, count in leaves.counts(nodes)]
            return groups[::-1]
        if domains:
            found = _one_host_per_domain(self._nodes_as_hosts(kind, placement, domains))
        else:
            found = self._nodes_as_hosts(kind, placement, leaves)
        return [(host, count, uplinks_above(first)) for first, host, count in found]

    def _nodes_as_hosts(self, kind: int, placement: Placement, tier: Tier) -> list[_HostsAt]:
        """Count the equal nodes under each switch of a tier. A degraded node is listed alone."""
        found = []
        for gpus_per_node, nodes in placement:
            degraded = nodes & self._degraded_nodes
            if degraded:
                for node in masks.members(degraded):
                    host = self._host(kind, gpus_per_node, node)
                    found.append(_HostsAt(tier.starts[tier.index(node)], host, 1))
                nodes ^= degraded
            healthy = self._host(kind, gpus_per_node, None)
            found += [_HostsAt(first, healthy, count) for first, count in tier.counts(nodes)]
        return sorted(found)

    def _find_uplinks_above(self, node: int) -> UplinkPath:
        links = [(tier.name, tier.index(node)) for tier in self.layout.tiers]
        return tuple((link, self.uplink(*link)) for link in links)

    def _uplink_bytes_per_s(self, tier_name: str, index: int | str) -> float:
        """The rate of a switch's uplink. With mixed nodes, it is sized for the fastest kind."""
        spec = self.spec
        tier = next(tier for tier in self.layout.tiers if tier.name == tier_name)
        nodes = tier.nodes(int(index))
        under_switch = masks.span(nodes.start, len(nodes))
        node_bytes_per_s = max(
            self._host(number, kind.gpus_per_node, None).nic_bytes_per_s
            for number, kind in enumerate(self.site.kinds)
            if kind.nodes & under_switch
        )
        oversubscription = spec.oversubscription
        if tier_name != "leaf":
            oversubscription *= spec.pod_oversubscription
        # A degraded part names its switch under the key `leaf` or `pod`.
        shares = (part.share for part in spec.degraded if getattr(part, tier_name, None) == index)
        return len(nodes) * node_bytes_per_s / oversubscription * math.prod(shares)


def _one_host_per_domain(nodes: list[_HostsAt]) -> list[_HostsAt]:
    """Merge the nodes of each NVLink domain into one host."""
    merged: dict[int, Host] = {}
    for first_node, host, copies in nodes:
        gpus = host.gpus * copies
        if first_node in merged:
            gpus += merged[first_node].gpus
        merged[first_node] = host._replace(gpus=tuple(sorted(gpus)))
    return [_HostsAt(first_node, host, 1) for first_node, host in merged.items()]
