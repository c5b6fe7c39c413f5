"""Everything that slows compute: the GPU limit, the controllers and the ramp limiter."""

from collections.abc import Callable, Sequence

import numpy as np

from twin.core.arrays import Floats
from twin.engine.power.controller import PowerController
from twin.engine.power.domains import DomainArray, PowerDomain
from twin.engine.power.facility_domains import LiveFacility, MeterDomain, TemperatureDomain
from twin.engine.power.meter import Meter
from twin.engine.power.ramp_limiter import RampLimiter
from twin.engine.power.speed_groups import GPU_LIMIT, SpeedGroup, SpeedGroups
from twin.models.facility.chain import SwingLosses
from twin.policies.plugins import Plugins
from twin.policies.power.loops import busy_w, idle_w, limited_speed, mask_of, site_loops
from twin.policies.power.pi_control import Loop, Speed, Watts
from twin.scenario.cluster import Gpu
from twin.scenario.power import Power
from twin.scenario.site import Placement, Site

# "cap", "droop" or "cooling" for the site, or an index into `power.domains`.
ControllerKey = str | int


class PowerSystem:
    """All of a site's limits on speed. A GPU runs at the least speed that any of them allows.

    While a run is fast-forwarded, the controllers are paused and held at their mean speeds.
    """

    def __init__(
        self,
        meter: Meter,
        site: Site,
        specs: Sequence[Power],
        plugins: Plugins,
        swing_losses: Callable[[], SwingLosses] = SwingLosses,
    ) -> None:
        """`specs` has the scenario's `power` section, and then what each event makes of it.

        `swing_losses` gives those of the latest sample, for fast-forwarding.
        """
        self._swing_losses = swing_losses
        self._facility: LiveFacility | None = None  # only if a controller reads it
        self._meter = meter
        self._site = site
        self.spec = specs[0]
        self._ever_capped = any(spec.cap_w for spec in specs)
        self.groups = SpeedGroups(meter.env, meter, site, self.spec)
        self._domains: list[PowerDomain] = []  # in the order of each group's limits
        self.controllers: dict[ControllerKey, PowerController] = {}
        for key, loop in self._loops().items():
            self.controllers[key] = PowerController(meter.env, self._add_domain(key), loop, plugins)
        self._ramp_limiter: RampLimiter | None = None
        floor = self.spec.floor
        if floor and floor.ramp_up_w:
            self._ramp_limiter = RampLimiter(meter, self.groups, self._add_domain("floor"), floor)
        self.may_throttle = bool(self._domains) or any(spec.gpu_limit_w for spec in specs)
        self.paused = False
        self._load_is_steady = True
        self._mean_loads_w: list[Watts] = [each.domain.idle_w for each in self.controllers.values()]

    def _loops(self) -> dict[ControllerKey, Loop]:
        loops: dict[ControllerKey, Loop] = {}
        for name, loop in site_loops(self.spec, self._site, self._ever_capped).items():
            loops[name] = loop
        for kind, domain in enumerate(self.spec.domains):
            loops[kind] = Loop(domain.cap_w, domain.cap_w, domain.control)
        return loops

    def _add_domain(self, key: ControllerKey) -> PowerDomain:
        source = GPU_LIMIT + 1 + len(self._domains)
        domain: PowerDomain
        if isinstance(key, int):
            idle = np.array([idle_w(self._site, nodes) for nodes in self.groups.domain_nodes[key]])
            domain = DomainArray(self.groups, self._meter, source, idle, kind=key)
        else:
            by_priority = self.groups.by_priority and key == "cap"
            whole_site = (self.groups, self._meter, source, self._site.idle_w, by_priority)
            if key == "cooling":
                domain = TemperatureDomain(*whole_site, self._live_facility())
            elif key == "cap" and self.spec.caps_the_meter:
                domain = MeterDomain(*whole_site, self._live_facility())
            else:
                domain = PowerDomain(*whole_site)
        self._domains.append(domain)
        return domain

    def _live_facility(self) -> LiveFacility:
        if not self._facility:
            self._facility = LiveFacility(self._meter, self.spec, busy_w(self._site))
        return self._facility

    def speed_group(
        self, gpu: Gpu, priority: float, placement: Placement, memory_bound: float = 0.0
    ) -> SpeedGroup:
        """The group whose speed applies to work on these GPUs."""
        group = self.groups.find(gpu, priority, placement, memory_bound)
        if not group.limits:
            limits = [domain.limit_of(group) for domain in self._domains]
            group.set_first_limits(limited_speed(gpu, self.spec.gpu_limit_w), limits)
            if self._ramp_limiter:
                group.route_watts_through(self._ramp_limiter.add_within_ramp)
        return group

    def caps(self) -> list[tuple[int, float]]:
        """The nodes and the present cap of the site, and of each domain."""
        caps = []
        if self.spec.cap_w:
            left_for_nodes_w = self.spec.cap_w / self.controllers["cap"].domain.reading_per_watt
            caps.append((mask_of(range(self._site.node_count)), left_for_nodes_w))
        for kind, domains in zip(self.spec.domains, self.groups.domain_nodes, strict=True):
            caps += [(mask_of(nodes), kind.cap_w) for nodes in domains]
        return caps

    def change(self, spec: Power) -> None:
        """Take the settings that a scenario event gives."""
        loops_before = self._loops()
        self.spec = spec
        for group in self.groups.all:
            group.set_limit(GPU_LIMIT, limited_speed(group.gpu, spec.gpu_limit_w))
        for key, loop in self._loops().items():
            if loop != loops_before[key]:
                self.controllers[key].tune(loop)
        self.load_changed(self._load_is_steady)

    def load_changed(self, is_steady: bool) -> None:
        """Tell the controllers that work has started or ended. It is steady if no job iterates."""
        self._load_is_steady = is_steady
        if self.paused:
            return
        for controller in self.controllers.values():
            if self.groups.by_priority:  # the groups' ranks have changed
                controller.domain.set_speed(controller.domain.speed)
            controller.load_changed(is_steady)

    @property
    def can_bind(self) -> bool:
        """Whether the running work could make some controller slow it."""
        if self._ramp_limiter:
            return True
        return any(controller.can_bind() for controller in self.controllers.values())

    @property
    def has_acted(self) -> bool:
        """Whether a controller has answered the load since the warm-up."""
        if self._ramp_limiter:
            return True
        return any(controller.has_acted for controller in self.controllers.values())

    def end_warmup(self) -> None:
        for controller in self.controllers.values():
            controller.end_warmup()

    # What follows serves fast-forwarding. Each `speeds` has an item for each controller.

    def pause(self) -> None:
        self.paused = True
        if self._facility:
            self._facility.pause(self._swing_losses())
        for controller in self.controllers.values():
            controller.pause()
        if self._ramp_limiter:
            self._ramp_limiter.pause()

    def resume(self) -> None:
        if not self.paused:
            return
        self.paused = False
        if self._facility:
            self._facility.resume()
        for controller, mean_w in zip(self.controllers.values(), self._mean_loads_w, strict=True):
            controller.resume(mean_w)
        if self._ramp_limiter:
            self._ramp_limiter.resume()
        self.load_changed(self._load_is_steady)

    def hold(self, speeds: Sequence[Speed]) -> None:
        """While paused, run at these speeds."""
        if not self.paused:
            return
        for controller, speed in zip(self.controllers.values(), speeds, strict=True):
            domain = controller.domain
            domain.set_speed(speed if domain.count else float(speed))

    def group_speeds(self, speeds: Sequence[Speed]) -> Floats:
        """The speed that each speed group would have."""
        least = np.array([group.limits[GPU_LIMIT] for group in self.groups.all])
        for controller, speed in zip(self.controllers.values(), speeds, strict=True):
            least = np.minimum(least, controller.domain.limits_at(speed))
        return least

    def improve_mean_speeds(
        self, speeds: Sequence[Speed], mean_w: Floats, variance: Floats, slope_w: Floats
    ) -> list[Speed]:
        """Take a step towards each controller's mean speed, given each group's draw above idle."""
        improved = []
        self._mean_loads_w = []
        for controller, speed in zip(self.controllers.values(), speeds, strict=True):
            domain = controller.domain
            load_w = domain.mean_reading_w(domain.idle_w + domain.total(mean_w))
            self._mean_loads_w.append(load_w)
            load_variance = domain.total(variance, share_exponent=2)
            load_slope_w = domain.reading_per_watt * domain.total(slope_w)
            improved.append(
                controller.loop.steady_speed(speed, load_w, load_variance, load_slope_w)
            )
        return improved
