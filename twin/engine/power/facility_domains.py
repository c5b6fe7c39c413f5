"""What a controller reads beyond the GPUs and nodes: the utility's meter, and a temperature.

Both come from the `StageChain` that also gives a run's figures at the meter.
"""

from dataclasses import replace

from twin.core.time import SECOND
from twin.engine.power.domains import PowerDomain
from twin.engine.power.meter import Meter
from twin.engine.power.speed_groups import SpeedGroups
from twin.models.facility.chain import (
    NO_SWING_LOSSES,
    StageChain,
    SwingLosses,
    steady_heat_w,
    steady_metered_w,
)
from twin.policies.power.pi_control import Loop
from twin.scenario.power import Power

_INSTANT_S = 1 / SECOND


class LiveFacility:
    """The floor, cooling and battery as they stand now. They catch up whenever they are read."""

    def __init__(self, meter: Meter, spec: Power, busy_w: float) -> None:
        self.spec = spec
        self.losses = NO_SWING_LOSSES  # in the latest sample
        self._meter = meter
        self._chain = StageChain(spec, busy_w)
        self._is_fast_forwarded = False
        self._energy_wns = 0.0
        meter.follow(self._hold)

    def _hold(self, load_w: float, span_ns: int) -> None:
        hidden = self.losses if self._is_fast_forwarded else None
        for step_ns, metered_w in self._chain.hold(load_w, span_ns, hidden):
            self._energy_wns += metered_w * step_ns

    def chain(self) -> StageChain:
        """The stages, advanced to the present."""
        self._meter.energy_wns()  # which hands over the load so far
        return self._chain

    def energy_wns(self) -> float:
        """Watt-nanoseconds at the meter since the run began."""
        self.chain()
        return self._energy_wns

    def pause(self, losses: SwingLosses) -> None:
        """From now on the load is a mean, which hides these losses."""
        self.chain()
        self.losses = losses
        self._is_fast_forwarded = True

    def resume(self) -> None:
        self.chain()
        self._is_fast_forwarded = False


class _FacilityDomain(PowerDomain):
    """The whole site, with a reading that also depends on earlier loads."""

    def __init__(
        self,
        groups: SpeedGroups,
        meter: Meter,
        source: int,
        idle_w: float,
        by_priority: bool,
        facility: LiveFacility,
    ) -> None:
        super().__init__(groups, meter, source, idle_w, by_priority)
        self._facility = facility

    @property
    def _has_begun(self) -> bool:
        """The stages start in balance with the first load, which is known once time has passed."""
        return self._meter.env.now_ns > 0

    def remembered_w(self) -> list[float]:
        return self._facility.chain().remembered_w()

    def _highest_heat_w(self) -> float:
        """The most that the running work can give off, or that earlier work has left."""
        chain = self._facility.chain()
        heats_w = [steady_heat_w(self._facility.spec, self.worst_w())]
        if chain.floor:
            heats_w.append(chain.floor.draw_w)
        if chain.cooling:
            heats_w += chain.cooling.heat_flows_w
        return max(heats_w)


class MeterDomain(_FacilityDomain):
    """The site as the utility's meter reads it."""

    def power_w(self) -> float:
        if not self._has_begun:
            return self.mean_reading_w(self._meter.power_w)
        return self._facility.chain().step(self._meter.power_w, _INSTANT_S)

    def energy_wns(self) -> float:
        return self._facility.energy_wns()

    def highest_reading_w(self) -> float:
        spec = self._facility.spec
        charging_w = spec.battery.power_w if spec.battery else 0.0
        return spec.steady_pue * self._highest_heat_w() + charging_w

    def mean_reading_w(self, load_w: float) -> float:
        return steady_metered_w(self._facility.spec, load_w, self._facility.losses)

    @property
    def reading_per_watt(self) -> float:
        return self._facility.spec.steady_pue

    def loop_on_nodes(self, loop: Loop) -> Loop | None:
        """Cooling is too slow to follow iterations, so it only takes its share of the cap."""
        spec = self._facility.spec
        if spec.floor or spec.battery:  # neither is linear
            return None
        return replace(loop, setpoint_w=loop.setpoint_w / spec.steady_pue)


class TemperatureDomain(_FacilityDomain):
    """The site's temperature, read as the steady load that would give it."""

    def power_w(self) -> float:
        if not self._has_begun:
            return self.mean_reading_w(self._meter.power_w)
        cooling = self._facility.chain().cooling
        assert cooling
        return cooling.sensed_heat_w()

    def highest_reading_w(self) -> float:
        return self._highest_heat_w()

    def mean_reading_w(self, load_w: float) -> float:
        return steady_heat_w(self._facility.spec, load_w, self._facility.losses)
