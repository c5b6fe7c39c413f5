"""The battery, which smooths the power that the meter sees."""

from twin.core.lag import lag_weight
from twin.core.time import SECOND
from twin.scenario.power import Battery

# The time to return to half charge, in smoothing times. A faster return would undo the smoothing.
_REFILL_SMOOTHING_TIMES = 4


class BatteryStage:
    """Storage that discharges while the load is above its moving average, and charges below it.

    It starts half full. The whole round-trip loss is taken while it charges.
    """

    def __init__(self, spec: Battery) -> None:
        self._spec = spec
        self._smoothing_s = spec.smoothing_ns / SECOND
        self.charge_j = spec.energy_j / 2
        self.average_w = 0.0
        self.refill_w = 0.0  # with which it steers towards half charge
        self.step_loss_j = 0.0  # lost by charging in the latest step

    def step(self, watts: float, seconds: float, extra_loss_w: float = 0.0) -> float:
        """Advance by one step, and return the load less what the battery supplies.

        `extra_loss_w` is the loss from swings that `watts` averages out. It adds to the draw, and
        changes neither the charge nor `step_loss_j`.
        """
        spec = self._spec
        if not self.average_w:  # start from the first load
            self.average_w = watts
        self.average_w += lag_weight(seconds, self._smoothing_s) * (watts - self.average_w)

        # It also steers towards half charge, or its losses would drain it.
        refill_s = max(_REFILL_SMOOTHING_TIMES * self._smoothing_s, seconds)
        self.refill_w = (spec.energy_j / 2 - self.charge_j) / refill_s
        wanted_w = watts - self.average_w - self.refill_w

        free_j = spec.energy_j - self.charge_j
        charge_limit_w = min(spec.power_w, free_j / seconds / spec.efficiency)
        discharge_limit_w = min(spec.power_w, self.charge_j / seconds)
        supplied_w = min(max(wanted_w, -charge_limit_w), discharge_limit_w)

        self.step_loss_j = max(-supplied_w, 0) * (1 - spec.efficiency) * seconds
        self.charge_j -= supplied_w * seconds + self.step_loss_j
        return watts + (extra_loss_w - supplied_w)
