"""Which GPUs are free, and the one register of nodes that have failed."""

from collections import Counter

from twin.core import masks
from twin.engine.cluster.stand_ins import StandIns
from twin.engine.metrics.site_ledger import SiteLedger
from twin.policies.placement.packing import ALL_NODES, all_free, free_gpus, release, take
from twin.policies.placement.spares import Spares, Zone
from twin.scenario.site import Placement, Site


class NodePool:
    """Which nodes are free, down or kept as spares. A set of nodes is a mask, with a bit for each.

    A node that fails is still handed out until the failure is detected. It is then `down` until
    all its outages are over. The masks count places, which differ from nodes only by `stand_ins`.
    """

    def __init__(self, site: Site, spares: Spares, ledger: SiteLedger) -> None:
        self._site = site
        self._spares = spares
        self._zones_with_spares = [zone for zone in spares.zones if zone.home]
        self.stand_ins = StandIns()
        self._ledger = ledger
        self.free = all_free(site)  # on nodes that are down too
        self._outages = Counter[int]()  # in force on each node
        self._undetected: list[int] = []  # a node for each outage
        self.down = 0
        self.down_for_good = 0
        self._nodes_in_maintenance = 0
        self._idle_in_maintenance = 0  # GPUs that the ledger counts as down
        self.claimed = 0  # by jobs that wait for those that they preempt to leave

    def take(self, placement: Placement) -> None:
        self.free = take(self.free, placement)

    def release(self, placement: Placement) -> None:
        self.free = release(self.free, placement)
        if self._nodes_in_maintenance:
            self._book_maintenance()

    def set_maintenance(self, nodes: int) -> None:
        """Close these nodes, and open any others again. The jobs on them go on."""
        self._nodes_in_maintenance = nodes
        self._book_maintenance()

    @property
    def _in_maintenance(self) -> int:
        """The places of the nodes in maintenance. A spare takes its own maintenance along."""
        if not self.stand_ins.moved:
            return self._nodes_in_maintenance
        return self.stand_ins.places_of(self._nodes_in_maintenance)

    def _book_maintenance(self) -> None:
        idle = free_gpus(self.free, self._in_maintenance & ~self.down)
        self._ledger.add_down_gpus(idle - self._idle_in_maintenance)
        self._idle_in_maintenance = idle

    @property
    def out_of_use(self) -> int:
        """The nodes that are down, or in maintenance."""
        return self.down | self._in_maintenance

    @property
    def full(self) -> int:
        """The nodes that have no free GPU."""
        return self.free[0]

    def free_gpus_on(self, node: int) -> int:
        return next(gpus for gpus, nodes in enumerate(self.free) if nodes >> node & 1)

    @property
    def closed(self) -> int:
        """The nodes that may not be handed out: those out of use or claimed, and the spares."""
        closed = self.out_of_use | self.claimed
        if not self._zones_with_spares:
            return closed
        return closed | self._kept(self._vacant, self.down)

    @property
    def closed_for_good(self) -> int:
        """The nodes that stay closed if every job ends, and every repair is done."""
        return self.down_for_good | self._kept(ALL_NODES, self.down_for_good)

    @property
    def _vacant(self) -> int:
        return sum(self.free[kind.gpus_per_node] & kind.nodes for kind in self._site.kinds)

    def _kept(self, vacant: int, down: int) -> int:
        kept = self._spares.home
        disturbed = down | kept & ~vacant  # in most zones the spares are simply at home
        for zone in self._zones_with_spares:
            if zone.nodes & disturbed:
                kept ^= zone.home ^ self._spares.kept(zone, vacant, down)
        return kept

    def fail(self, node: int) -> None:
        self._outages[node] += 1
        self._undetected.append(node)

    def has_undetected_failure(self, placement: Placement) -> bool:
        if not self._undetected:
            return False
        return any(nodes >> node & 1 for _, nodes in placement for node in self._undetected)

    def detect(self, node: int, for_good: bool) -> int:
        """Take a failed node out of use. Return the place that it was in."""
        self._undetected.remove(node)
        place = self.stand_ins.place_of(node)
        bit = 1 << place
        if not self.down & bit:
            self.down |= bit
            self._ledger.add_down_gpus(self._site.gpus_in(bit))
        if for_good:
            self.down_for_good |= bit
        self._lend_spares()
        self._book_maintenance()
        return place

    def repair(self, node: int) -> bool:
        """End one of a node's outages. Return whether the node is up again."""
        self._outages[node] -= 1
        if self._outages[node]:
            return False
        bit = 1 << self.stand_ins.place_of(node)
        self.down &= ~bit
        self._ledger.add_down_gpus(-self._site.gpus_in(bit))
        self._book_maintenance()
        return True

    def arrange_spares(self) -> None:
        """Send back the nodes that need no longer stand in, and lend the spares that are free."""
        stand_ins = self.stand_ins
        if stand_ins.moved:
            idle = self._vacant & ~self.down
            for place in masks.members(stand_ins.moved & idle):
                own_place = stand_ins.node_in(place)
                if own_place != place and idle >> own_place & 1:
                    stand_ins.swap(place, own_place)
        self._lend_spares()
        if self._in_maintenance:
            self._book_maintenance()

    def _lend_spares(self) -> None:
        """Give each zone that has more nodes down than it has spares the spares of the others."""
        for zone in self._spares.zones:
            if zone.is_used and zone.nodes & self.down and _spares_left(zone, self.down) < 0:
                while self._replace_one(zone, self.down_for_good):
                    pass
                while self._replace_one(zone, self.down):
                    pass

    def _replace_one(self, zone: Zone, lost: int) -> bool:
        """Let another zone's spare stand in for one of the `lost` nodes, if that is needed.

        A node that is lost for good can also claim a spare that comes back only with a repair.
        """
        replaceable = lost & zone.nodes & ~self._spares.pinned
        if not replaceable or _spares_left(zone, lost) >= 0:
            return False
        for lender in self._zones_with_spares:
            if lender.kind is not zone.kind or _spares_left(lender, lost) <= 0:
                continue
            offered = self._spares.kept(lender, self._vacant, self.down)
            if not offered:
                offered = lender.nodes & self.down & ~lost & ~self._spares.pinned
            if offered:
                self._swap(masks.first(replaceable), masks.first(offered))
                return True
        return False

    def _swap(self, first: int, second: int) -> None:
        self.stand_ins.swap(first, second)
        both = 1 << first | 1 << second
        if (self.down & both).bit_count() == 1:
            self.down ^= both
        if (self.down_for_good & both).bit_count() == 1:
            self.down_for_good ^= both


def _spares_left(zone: Zone, lost: int) -> int:
    """A zone's spares less its lost nodes. It is negative if the zone is short of nodes."""
    return zone.home.bit_count() - (lost & zone.nodes).bit_count()
