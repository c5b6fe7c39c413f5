"""The cooling plant: heat passes through the chip, the coolant and the room, and is removed."""

from operator import mul

import numpy as np

from twin.core.arrays import Floats
from twin.core.lag import lag_weight
from twin.core.time import SECOND
from twin.scenario.power import Cooling

THERMAL_STAGES = ("chip", "coolant", "room")


def sensed_rises_k(spec: Cooling) -> list[float]:
    """What each thermal stage adds to the temperature at the sensor, at the site's highest draw."""
    sensed = THERMAL_STAGES.index(spec.sensor)
    # A stage's temperature is its own rise and those of the stages further out.
    further_out = (spec.chip, spec.coolant, spec.room)[sensed:]
    return [0.0] * sensed + [stage.rise_k for stage in further_out]


class CoolingStage:
    """Three first-order lags in series, and the power that it takes to remove the room's heat."""

    def __init__(self, spec: Cooling, busy_w: float) -> None:
        """`busy_w` is the site's highest draw, at which each thermal stage has its full rise."""
        self._spec = spec
        self._busy_w = busy_w
        self._stages = (spec.chip, spec.coolant, spec.room)
        self._sensed_rises_k = sensed_rises_k(spec)
        self.heat_flows_w: list[float] = []  # out of each thermal stage; empty before any step

    def step(self, watts: float, seconds: float) -> float:
        """Advance by one step, and return the load plus the cooling power."""
        if not self.heat_flows_w:  # start in equilibrium with the first load
            self.heat_flows_w = [watts] * len(self._stages)
        flows_w = self.heat_flows_w
        elapsed_ns = seconds * SECOND
        heat_w = watts
        for index, stage in enumerate(self._stages):
            flows_w[index] += lag_weight(elapsed_ns, stage.time_ns) * (heat_w - flows_w[index])
            heat_w = flows_w[index]
        return watts + heat_w / self._spec.cop

    def sensed_heat_w(self) -> float:
        """The steady load at which the sensor would show its present temperature."""
        rises_k = self._sensed_rises_k
        if not any(rises_k):
            return 0.0
        return float(sum(map(mul, rises_k, self.heat_flows_w)) / sum(rises_k))

    def temperatures_c(self, heat_flows_w: Floats) -> Floats:
        """Convert heat flows to temperatures. Both have a row for each thermal stage."""
        rises_k = [
            stage.rise_k * flow_w / self._busy_w
            for stage, flow_w in zip(self._stages, heat_flows_w, strict=True)
        ]
        # The room is above ambient, the coolant above the room, and the chip above the coolant.
        above_ambient_k = np.cumsum(rises_k[::-1], axis=0)[::-1]
        return np.asarray(self._spec.ambient_c + above_ambient_k)
