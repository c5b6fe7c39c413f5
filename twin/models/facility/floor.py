"""The power floor, which burns power so that the site's draw does not fall too low or too fast."""

import math

from twin.scenario.power import Floor


class FloorStage:
    """A load that tops the draw up to a fixed level, and limits how fast the draw falls."""

    def __init__(self, spec: Floor) -> None:
        self.level_w = spec.level_w
        self._ramp_down_w_per_s = math.inf
        if spec.ramp_down_w:
            self._ramp_down_w_per_s = spec.ramp_down_w
        self.draw_w = 0.0

    def is_ramping_down(self, watts: float) -> bool:
        """Whether the draw is still above the level at which it will rest under this load."""
        return self.draw_w > max(watts, self.level_w)

    def step(self, watts: float, seconds: float) -> float:
        """Advance by one step, and return the load plus the power that is burned."""
        lowest_by_ramp_w = self.draw_w - self._ramp_down_w_per_s * seconds
        self.draw_w = max(watts, self.level_w, lowest_by_ramp_w)
        return self.draw_w
