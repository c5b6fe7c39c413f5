"""The floor, the cooling and the battery in series: from the nodes' load to the utility's meter."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from twin.core.time import SECOND
from twin.models.facility.battery import BatteryStage
from twin.models.facility.cooling import CoolingStage
from twin.models.facility.floor import FloorStage
from twin.scenario.power import Power

# The stages advance in steps, which lengthen while the load stays the same. Shorter steps follow
# a lag or a ramp more closely, and cost more.
_SHORTEST_STEP_NS = SECOND // 10
_STEPPED_DIVISOR = 8  # in stepped time, a step is the time since the load changed, over this


class SwingLosses(NamedTuple):
    """What the floor burns and the battery loses only because the load swings about its mean."""

    burn_w: float = 0.0
    battery_w: float = 0.0


NO_SWING_LOSSES = SwingLosses()


def steady_heat_w(power: Power, load_w: float, losses: SwingLosses = NO_SWING_LOSSES) -> float:
    """The heat of this mean load, with what the floor burns."""
    level_w = power.floor.level_w if power.floor else 0.0
    return max(load_w, level_w) + losses.burn_w


def steady_metered_w(power: Power, load_w: float, losses: SwingLosses = NO_SWING_LOSSES) -> float:
    """What the meter settles at under this mean load."""
    return power.steady_pue * steady_heat_w(power, load_w, losses) + losses.battery_w


class StageChain:
    """Those of the three stages that a site has, with the energy that they have wasted."""

    def __init__(self, power: Power, busy_w: float, resolution_w: float = math.inf) -> None:
        """Steps stay so short that the meter drifts by about `resolution_w` in each, or less."""
        self._resolution_w = resolution_w
        self.floor = FloorStage(power.floor) if power.floor else None
        self.cooling = CoolingStage(power.cooling, busy_w) if power.cooling else None
        self.battery = BatteryStage(power.battery) if power.battery else None
        self.burned_j = 0.0
        self.battery_loss_j = 0.0

    @property
    def charge_j(self) -> float:
        return self.battery.charge_j if self.battery else 0.0

    def hold(
        self, load_w: float, span_ns: int, hidden: SwingLosses | None
    ) -> Iterator[tuple[int, float]]:
        """Advance under a constant load, and yield the length and the metered power of each step.

        `hidden` is None in stepped time. A fast-forwarded load is a mean, which hides these losses.
        """
        divisor = _STEPPED_DIVISOR if hidden is None else 1
        losses = hidden or NO_SWING_LOSSES
        elapsed_ns = 0
        longest_ns = span_ns
        before_w = load_w
        while elapsed_ns < span_ns:
            step_ns = min(elapsed_ns // divisor, longest_ns)
            if step_ns < _SHORTEST_STEP_NS or (self.floor and self.floor.is_ramping_down(load_w)):
                step_ns = _SHORTEST_STEP_NS
            step_ns = min(step_ns, span_ns - elapsed_ns)
            elapsed_ns += step_ns
            metered_w = self.step(load_w, step_ns / SECOND, losses)
            drift_w = abs(metered_w - before_w)
            longest_ns = span_ns
            if drift_w > self._resolution_w / 2:
                longest_ns = int(step_ns * self._resolution_w / drift_w)
            before_w = metered_w
            yield step_ns, metered_w

    def step(self, load_w: float, seconds: float, losses: SwingLosses = NO_SWING_LOSSES) -> float:
        """Advance by one step, and return the power at the meter."""
        watts = load_w
        if self.floor:
            watts = self.floor.step(watts, seconds) + losses.burn_w
            self.burned_j += (watts - load_w) * seconds
        if self.cooling:
            watts = self.cooling.step(watts, seconds)
        if self.battery:
            watts = self.battery.step(watts, seconds, losses.battery_w)
            self.battery_loss_j += self.battery.step_loss_j
            self.battery_loss_j += losses.battery_w * seconds
        return watts

    def remembered_w(self) -> list[float]:
        """What the stages keep of earlier loads. It no longer changes once they have settled."""
        remembered = []
        if self.floor:
            remembered.append(self.floor.draw_w)
        if self.cooling:
            remembered += self.cooling.heat_flows_w
        if self.battery:
            remembered += (self.battery.average_w, self.battery.refill_w)
        return remembered
