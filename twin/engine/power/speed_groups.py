"""GPUs that always work at one rate: of one kind, priority and workload, in the same domains."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from twin.core import masks
from twin.core.arrays import Floats, Indices
from twin.core.time import NEVER
from twin.engine.kernel.events import Environment
from twin.engine.kernel.work_clock import WorkClock
from twin.engine.power.meter import Meter
from twin.policies.power.loops import domain_nodes, work_rate
from twin.scenario.cluster import Gpu
from twin.scenario.power import Power
from twin.scenario.site import Placement, Site, gpus_of

GPU_LIMIT = 0  # the place of `power.gpu_limit` among a group's limits; the controllers follow

AddWatts = Callable[[float], None]


class DomainShares(NamedTuple):
    """The domains of one kind that have some of a group's GPUs, and the share that each has."""

    domains: Indices
    shares: Floats


class SpeedGroup:
    """GPUs that run at one speed, which is the least of several limits.

    Their jobs compute on one `WorkClock`, so a cap slows them all with one call to `set_limit`.
    A GPU's swing is what computing draws above communicating. It falls as speed^exponent.
    The speed is that of the GPUs' clocks. Memory-bound work slows less than they do.
    """

    def __init__(
        self,
        meter: Meter,
        gpu: Gpu,
        priority: float,
        memory_bound: float,
        shares: list[DomainShares],
        index: int,
    ) -> None:
        self.env = meter.env
        self._meter = meter
        self.gpu = gpu
        self.exponent = gpu.power_exponent
        self.priority = priority
        self.memory_bound = memory_bound
        self.shares = shares  # for each kind of domain
        self.index = index  # in `SpeedGroups.all`

        self.clock = WorkClock(self.env, 1.0)
        self.limits: list[float] = []
        self.speed = 1.0
        self._work_rate = 1.0
        self.swing_share = 1.0  # that is drawn at this speed
        # Integrals over time of the work lost and of the swing share, to the last change of speed.
        self._slowed_ns = 0.0
        self._full_power_ns = 0.0
        self._changed_ns = self.env.now_ns

        self.gpus = 0
        self.computing_swing_w = 0.0  # of the jobs that are computing now, at full speed
        self.worst_w = 0.0  # the most that it can draw above idle
        # Of work without iterations: what it draws above idle at any speed, and its swing.
        self.steady_w = 0.0
        self.steady_swing_w = 0.0
        # Shares of the site's running GPUs, for `throttle_by_priority`.
        self._share_below = 0.0
        self._share_alike = 1.0

        # Its draw and energy above idle are kept only if a domain will ask for them.
        self.extra_w = 0.0
        self._energy_wns = 0.0
        self._added_ns = self.env.now_ns
        self.add_watts: AddWatts = self._add_within_domains if shares else meter.add

    def set_first_limits(self, gpu_limit: float, controller_limits: list[float]) -> None:
        self.limits = [gpu_limit, *controller_limits]
        self.set_limit(GPU_LIMIT, gpu_limit)

    def set_limit(self, source: int, speed: float, next_change_ns: int = NEVER) -> None:
        """Change one limit. If that changes the speed, compute and power follow at once."""
        self.limits[source] = speed
        speed = min(self.limits)
        rate = work_rate(speed, self.memory_bound) if self.memory_bound else speed
        self.clock.set_speed(rate, next_change_ns)
        if speed == self.speed:
            return
        self._slowed_ns, self._full_power_ns = self.add_computing(0.0)
        self._changed_ns = self.env.now_ns
        share_before = self.swing_share
        self.speed = speed
        self._work_rate = rate
        self.swing_share = speed**self.exponent
        if self.computing_swing_w:
            self.add_watts(self.computing_swing_w * (self.swing_share - share_before))

    def add_computing(self, swing_w: float) -> tuple[float, float]:
        """Note that a job with this swing starts computing or, if it is negative, stops.

        Return two running totals for a GPU that never stopped computing: the time that it has lost
        to throttling, and the time at full speed in which its swing would have used as much energy.
        """
        self.computing_swing_w += swing_w
        elapsed_ns = self.env.now_ns - self._changed_ns
        slowed_ns = self._slowed_ns + (1 - self._work_rate) * elapsed_ns
        full_power_ns = self._full_power_ns + self.swing_share * elapsed_ns
        return slowed_ns, full_power_ns

    def add_load(self, gpus: int, worst_w: float) -> None:
        self.gpus += gpus
        self.worst_w += worst_w

    def add_steady_load(self, watts: float, swing_w: float = 0.0) -> None:
        self.steady_w += watts
        self.steady_swing_w += swing_w

    def route_watts_through(self, wrapper: Callable[[AddWatts, float], None]) -> None:
        """Have `wrapper` make every change of draw, so that it can act before and after."""
        self.add_watts = partial(wrapper, self.add_watts)

    def _add_within_domains(self, watts: float) -> None:
        self._energy_wns = self.energy_wns()
        self._added_ns = self.env.now_ns
        self.extra_w += watts
        self._meter.add(watts)

    def energy_wns(self) -> float:
        """Watt-nanoseconds above idle."""
        return self._energy_wns + self.extra_w * (self.env.now_ns - self._added_ns)

    def set_index(self, index: int) -> None:
        self.index = index

    def set_rank(self, share_below: float, share_alike: float) -> None:
        """Give the shares of running GPUs that have a lower priority, and the same one."""
        self._share_below = share_below
        self._share_alike = share_alike

    def speed_by_priority(self, mean_speed: float, min_speed: float) -> float:
        """This group's speed, if a cap takes what it needs from the lowest priorities first."""
        still_needed = 1 - mean_speed - self._share_below * (1 - min_speed)
        speed = 1 - still_needed / self._share_alike
        return min(max(speed, min_speed), 1.0)


class SpeedGroups:
    """All the speed groups of a site. A group is made when work first needs it."""

    def __init__(self, env: Environment, meter: Meter, site: Site, power: Power) -> None:
        self.env = env
        self._meter = meter
        self.by_priority = power.throttle_by_priority
        self.all: list[SpeedGroup] = []
        self.version = 0  # changes whenever `all` does
        self._by_key: dict[Hashable, SpeedGroup] = {}
        self._keys: dict[SpeedGroup, Hashable] = {}
        # Each of these has an item for each kind of domain.
        self.domain_nodes = domain_nodes(power, site)
        self.removed_energy_wns = [np.zeros(len(domains)) for domains in self.domain_nodes]
        self._domain_of_node = [_domain_of_node(domains, site) for domains in self.domain_nodes]

    def find(
        self, gpu: Gpu, priority: float, placement: Placement, memory_bound: float
    ) -> SpeedGroup:
        """The group for work on these GPUs. A new one has no `limits` yet."""
        if not self.by_priority:
            priority = 0
        key: Hashable = (id(gpu), priority, memory_bound)
        shares = []
        for domain_of_node in self._domain_of_node:
            part = _domain_shares(domain_of_node, placement)
            shares.append(part)
            key = (key, part.domains.tobytes(), part.shares.tobytes())
        if key not in self._by_key:
            group = SpeedGroup(
                self._meter, gpu, priority, memory_bound, shares, index=len(self.all)
            )
            self._by_key[key] = group
            self._keys[group] = key
            self.all.append(group)
            self.version += 1
        return self._by_key[key]

    def add_load(self, group: SpeedGroup, gpus: int, worst_w: float) -> None:
        """Note that work joins a group or, with negative figures, leaves it."""
        group.add_load(gpus, worst_w)
        if group.shares and not group.gpus:  # such groups are nearly as many as the jobs
            self._remove(group)
        if self.by_priority:
            self._rank_by_priority()

    def _remove(self, group: SpeedGroup) -> None:
        del self._by_key[self._keys.pop(group)]
        for energy_wns, part in zip(self.removed_energy_wns, group.shares, strict=True):
            energy_wns[part.domains] += group.energy_wns() * part.shares
        last = self.all.pop()
        if last is not group:
            self.all[group.index] = last
            last.set_index(group.index)
        self.version += 1

    def _rank_by_priority(self) -> None:
        held = Counter[float]()
        for group in self.all:
            held[group.priority] += group.gpus
        total = max(held.total(), 1)
        below = {
            priority: sum(gpus for other, gpus in held.items() if other < priority)
            for priority in held
        }
        for group in self.all:
            alike = held[group.priority] or total  # an empty group must not divide by zero
            group.set_rank(below[group.priority] / total, alike / total)


def _domain_of_node(domains: list[range], site: Site) -> Indices:
    """Each node's domain of one kind, or -1 if it is in none."""
    numbers = np.full(site.node_count, -1)
    for number, nodes in enumerate(domains):
        numbers[nodes.start : nodes.stop] = number
    return numbers


def _domain_shares(domain_of_node: Indices, placement: Placement) -> DomainShares:
    node_domains = []
    node_gpus = []
    for gpus, nodes in placement:
        node_domains.append(domain_of_node[masks.indices(nodes)])
        node_gpus.append(np.full(len(node_domains[-1]), gpus))
    domains, places = np.unique(np.concatenate(node_domains), return_inverse=True)
    shares = np.bincount(places, np.concatenate(node_gpus)) / gpus_of(placement)
    return DomainShares(domains[domains >= 0], shares[domains >= 0])
