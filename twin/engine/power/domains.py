"""What a controller measures and slows: the whole site, or all the domains of one kind."""

import numpy as np

from twin.core.arrays import Floats
from twin.core.time import NEVER
from twin.engine.power.meter import Meter
from twin.engine.power.speed_groups import SpeedGroup, SpeedGroups
from twin.policies.power.pi_control import Loop, Speed, Watts


class PowerDomain:
    """The whole site, as one controller's sensor and actuator."""

    count: int | None = None  # of domains, if readings and speeds are arrays

    def __init__(
        self, groups: SpeedGroups, meter: Meter, source: int, idle_w: Watts, by_priority: bool
    ) -> None:
        self._groups = groups
        self._meter = meter
        self.source = source  # the controller's place among each group's limits
        self.idle_w = idle_w
        self.speed: Speed = 1.0
        self._by_priority = by_priority  # whether the lowest priorities are slowed first
        self._min_speed = 0.0

    def power_w(self) -> Watts:
        return self._meter.power_w

    def energy_wns(self) -> Watts:
        return self._meter.energy_wns()

    def total(self, of_groups: Floats, share_exponent: int = 1) -> Watts:
        """Sum a quantity over the speed groups, each weighted by its share of the domain.

        A share exponent of 2 sums variances, and one of 0 counts.
        """
        return float(of_groups.sum())

    def worst_w(self) -> Watts:
        """The most that the running work can draw."""
        return self.idle_w + self.total(np.array([group.worst_w for group in self._groups.all]))

    # A domain that reads more than its GPUs and nodes overrides the next five.

    def highest_reading_w(self) -> Watts:
        """The most that the sensor can read while the same work runs."""
        return self.worst_w()

    def mean_reading_w(self, load_w: Watts) -> Watts:
        """What the readings settle at, if the GPUs and nodes draw this on average."""
        return load_w

    @property
    def reading_per_watt(self) -> float:
        """How far a watt more of load moves the mean reading."""
        return 1.0

    def remembered_w(self) -> list[float]:
        """Whatever can still move the reading under a steady load."""
        return []

    def loop_on_nodes(self, loop: Loop) -> Loop | None:
        """The loop that does the same by reading only the GPUs and nodes, if there is one."""
        return loop

    def set_min_speed(self, min_speed: float) -> None:
        self._min_speed = min_speed

    def set_speed(self, speed: Speed, next_change_ns: int = NEVER) -> None:
        """Limit the speed of every GPU in the domain."""
        self.speed = speed
        for group in self._groups.all:
            group.set_limit(self.source, self._limit_for(group, speed), next_change_ns)

    def limit_of(self, group: SpeedGroup) -> float:
        """The present limit of one speed group."""
        return self._limit_for(group, self.speed)

    def limits_at(self, speed: Speed) -> Floats:
        """The limit that each speed group would get."""
        return np.array([self._limit_for(group, speed) for group in self._groups.all])

    def _limit_for(self, group: SpeedGroup, speed: float) -> float:
        if self._by_priority:
            return group.speed_by_priority(speed, self._min_speed)
        return speed


class DomainArray(PowerDomain):
    """All the domains of one kind, such as the racks.

    Its readings and speeds are arrays, so that a poll of many racks is one event. A job goes at the
    speed of the slowest domain that it touches.
    """

    def __init__(
        self, groups: SpeedGroups, meter: Meter, source: int, idle_w: Floats, kind: int
    ) -> None:
        super().__init__(groups, meter, source, idle_w, groups.by_priority)
        self.count = len(idle_w)
        self.speed = np.ones(len(idle_w))
        self._kind = kind  # its index in `power.domains`
        # A sparse table, with an entry for each group in each domain that it touches.
        self._entry_groups = np.zeros(0, dtype=int)
        self._entry_domains = np.zeros(0, dtype=int)
        self._entry_shares = np.zeros(0)
        self._version = -1

    def _update_entries(self) -> None:
        if self._version == self._groups.version:
            return
        self._version = self._groups.version
        parts = [group.shares[self._kind] for group in self._groups.all]
        self._entry_groups = np.repeat(np.arange(len(parts)), [len(part.domains) for part in parts])
        self._entry_domains = np.concatenate([np.zeros(0, int), *(part.domains for part in parts)])
        self._entry_shares = np.concatenate([np.zeros(0), *(part.shares for part in parts)])

    def total(self, of_groups: Floats, share_exponent: int = 1) -> Watts:
        self._update_entries()
        entries = of_groups[self._entry_groups] * self._entry_shares**share_exponent
        return np.bincount(self._entry_domains, entries, len(self.idle_w))

    def power_w(self) -> Watts:
        return self.idle_w + self.total(np.array([group.extra_w for group in self._groups.all]))

    def energy_wns(self) -> Watts:
        idle = self.idle_w * float(self._meter.env.now_ns)
        extra = self.total(np.array([group.energy_wns() for group in self._groups.all]))
        return idle + extra + self._groups.removed_energy_wns[self._kind]

    def set_speed(self, speed: Speed, next_change_ns: int = NEVER) -> None:
        self.speed = speed
        for group, limit in zip(self._groups.all, self.limits_at(speed).tolist(), strict=True):
            if limit != group.limits[self.source]:
                group.set_limit(self.source, limit)

    def limit_of(self, group: SpeedGroup) -> float:
        slowest = self.speed[group.shares[self._kind].domains].min(initial=1)
        return self._limit_for(group, float(slowest))

    def limits_at(self, speed: Speed) -> Floats:
        self._update_entries()
        slowest = np.ones(len(self._groups.all))
        np.minimum.at(slowest, self._entry_groups, speed[self._entry_domains])
        if not self._by_priority:
            return slowest
        pairs = zip(self._groups.all, slowest, strict=True)
        return np.array([self._limit_for(group, limit) for group, limit in pairs])
