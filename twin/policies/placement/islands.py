"""The islands into which cut links divide the nodes. A job that needs the fabric stays on one."""

from collections.abc import Callable, Iterator
from functools import cache

import networkx as nx

from twin.core import masks
from twin.network.fabric import Routes
from twin.policies.placement.packing import Request
from twin.scenario.fabric import Fabric
from twin.scenario.jobs import Profile
from twin.scenario.scenario import Scenario, changes
from twin.scenario.storage import Storage


def has_cuts(fabric: Fabric) -> bool:
    """Whether any link has none of its rate left."""
    return any(not part.share for part in fabric.degraded)


def cut_changes_ns(scenario: Scenario) -> Iterator[int]:
    """The times of the events that may cut a link or mend one."""
    before = scenario.fabric
    for index, after in changes(scenario):
        if after.fabric != before and (has_cuts(before) or has_cuts(after.fabric)):
            yield scenario.events[index].at_ns
        before = after.fabric


class Islands:
    """The sets of nodes that can still reach each other, in one state of the fabric."""

    def __init__(self, routes: Routes, storage: Storage) -> None:
        self._routes = routes
        self._storage_uses_fabric = storage.network == "fabric"
        self._cuts = [part for part in routes.spec.degraded if not part.share]
        self._islands = cache(self._find_islands)

    def confine(
        self, request: Request, profile: Profile, places_of: Callable[[int], int]
    ) -> Request:
        """Divide a job's kinds of node by island, so that any policy keeps the job on one.

        The smallest island comes first, which leaves the large ones to the jobs that need them.
        `places_of` turns a set of nodes into the numbers by which the scheduler knows them.
        """
        stores = self._storage_uses_fabric and _uses_storage(profile)
        if request.pinned or not (stores or profile.communicates):
            return request
        kinds = []
        for per_node, nodes in request.kinds:
            needing_nics = [gpus for gpus, _ in request.estimates if stores or gpus > per_node]
            fewest_gpus = min((gpus % per_node or per_node for gpus in needing_nics), default=0)
            islands = self._islands(fewest_gpus or per_node, stores)
            parts = [places_of(island) & nodes for island in islands]
            kinds += [(per_node, part) for part in sorted(parts, key=int.bit_count) if part]
        return request._replace(kinds=tuple(kinds))

    def _find_islands(self, gpus_on_node: int, stores: bool) -> list[int]:
        """The islands of a job that has at least so many GPUs on each of its nodes."""
        if not self._routes.layout.tiers:
            return self._on_direct_links()
        without_nics = self._without_nics(gpus_on_node)
        mainland = masks.span(0, self._routes.site.node_count) & ~without_nics
        islands = []
        for switch in self._under_cut_uplinks():
            islands.append(mainland & switch)
            mainland &= ~switch
        if stores:  # storage is beyond the spine
            return [mainland]
        domains = dict.fromkeys(map(self._nvlink_domain, masks.members(without_nics)))
        return [*domains, *islands, mainland]

    def _without_nics(self, gpus_on_node: int) -> int:
        """The nodes whose first GPUs have no NIC that works."""
        routes = self._routes
        nodes = 0
        for part in self._cuts:
            if part.node is None:
                continue
            node = 1 << part.node
            gpus = min(gpus_on_node, routes.site.kind_of(node).gpus_per_node)
            if not routes.nic_total(((gpus, node),)):
                nodes |= node
        return nodes

    def _under_cut_uplinks(self) -> list[int]:
        """The nodes of each switch whose uplink is cut, from the lowest tier up."""
        switches = []
        for tier in self._routes.layout.tiers:
            for part in self._cuts:
                index = getattr(part, tier.name, None)
                if index is not None:
                    nodes = tier.nodes(index)
                    switches.append(masks.span(nodes.start, len(nodes)))
        return switches

    def _nvlink_domain(self, node: int) -> int:
        """The nodes that this one reaches without a NIC."""
        domains = self._routes.domains_of(self._routes.site.kind_of(1 << node))
        if not domains:
            return 1 << node
        nodes = domains.nodes(domains.index(node))
        return masks.span(nodes.start, len(nodes))

    def _on_direct_links(self) -> list[int]:
        direct = self._routes.direct
        working = direct.graph.copy()
        working.remove_edges_from([link for link, rate in direct.capacities.items() if not rate])
        bits = {name: 1 << node for node, name in enumerate(direct.names)}
        components = nx.strongly_connected_components(working)
        return sorted(sum(bits.get(name, 0) for name in component) for component in components)


def _uses_storage(profile: Profile) -> bool:
    data = profile.data
    return bool(profile.checkpoint or (data and (data.read_bytes or data.preset)))
