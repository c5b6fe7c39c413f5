"""The law by which power sets speed: thermal stages, then proportional and integral action.

Caps, voltage droop and a temperature limit are all this one law. It takes a number for the site,
or an array for many domains of one kind.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtr

from twin.core.lag import lag_weight
from twin.core.time import SECOND
from twin.models.contention import normal_excess
from twin.policies.plugins import Plugins
from twin.policies.power.custom import CustomControl
from twin.scenario.power import Control

# Each is a float, or an array with an entry for each domain.
Watts: TypeAlias = Any
Speed: TypeAlias = Any

_LARGEST_NEWTON_STEP = 0.25  # in speed; power is far from linear over a longer one
_NEAR_SETPOINT = 1e-3  # with an error further below zero, the integral has run down


@dataclass(frozen=True)
class Loop:
    """The settings of one control loop. Its error is (reading − `setpoint_w`) / `scale_w`."""

    setpoint_w: float
    scale_w: float
    control: Control
    # A temperature's share of each thermal stage. Its readings have passed through them already.
    mix: tuple[float, ...] = ()

    def steady_speed(self, speed: Speed, mean_w: Watts, variance: Watts, slope_w: Watts) -> Speed:
        """Take a Newton step towards the mean speed that the loop holds over independent jobs.

        Their total power is taken as normal. `slope_w` is its change for a unit of speed.
        """
        control = self.control
        if control.custom:
            return np.ones_like(speed)
        # The cut is what the proportional action takes off the speed, before it is clipped.
        mean_cut = control.gain * (mean_w - self.setpoint_w) / self.scale_w
        cut_deviation = 1e-12
        is_filtered = any(control.thermal_stages_ns) or control.sensor == "average"
        if not is_filtered:
            cut_deviation += control.gain * np.sqrt(variance) / self.scale_w
        deepest_cut = 1 - control.min_speed
        target = (
            1
            - normal_excess(mean_cut, cut_deviation)
            + normal_excess(mean_cut - deepest_cut, cut_deviation)
        )
        feedback = control.gain * slope_w / self.scale_w * ndtr(mean_cut / cut_deviation)
        step = (target - speed) / (1 + feedback)
        if control.integral_gain:  # it brings the mean down to the setpoint
            step = np.minimum(step, (self.setpoint_w - mean_w) / (slope_w + 1e-9 * self.scale_w))
        step = np.clip(step, -_LARGEST_NEWTON_STEP, _LARGEST_NEWTON_STEP)
        return np.clip(speed + step, control.min_speed, 1)


class PiControl:
    """A loop's law with its memory: the thermal stages and the integral."""

    def __init__(
        self, loop: Loop, domains: int | None = None, plugins: Plugins | None = None
    ) -> None:
        self._domains = domains
        self._plugins = plugins or {}
        self._clip: Any = _clip_number if domains is None else np.clip
        self._stages_w: list[Watts] = []
        self._integral: Any = 0.0
        self._custom: CustomControl | None = None
        self.tune(loop)

    def tune(self, loop: Loop) -> None:
        """Take new settings, and keep what the loop remembers."""
        self.loop = loop
        control = loop.control
        self._gain = control.gain
        self._min_speed = control.min_speed
        self._stage_weights = self._weights_over(control.poll_ns)
        if len(self._stages_w) != len(self._stage_weights):
            self._stages_w = []
        self._integral_step = control.integral_gain * control.poll_ns / SECOND
        if not self._integral_step:
            self._integral = 0.0
        name = control.custom
        if not name:
            self._custom = None
        elif not self._custom or self._custom.name != name:
            self._custom = CustomControl(name, self._plugins[name], self._domains)

    def poll(self, reading_w: Watts, time_ns: int) -> Speed:
        """The speed to command, given a reading."""
        if self._stage_weights:
            reading_w = self._through_stages(reading_w, self._stage_weights)
        loop = self.loop
        if self._custom:
            return self._custom.speed(time_ns / SECOND, reading_w, loop.setpoint_w, self._min_speed)
        error = (reading_w - loop.setpoint_w) / loop.scale_w
        if self._integral_step:
            integral = self._integral + self._integral_step * error
            self._integral = self._clip(integral, 0.0, 1 - self._min_speed)
        return self._clip(1 - self._gain * error - self._integral, self._min_speed, 1.0)

    def coast(self, mean_w: Watts, elapsed_ns: int) -> None:
        """Let the thermal stages follow a stretch in which nobody polled."""
        self._through_stages(mean_w, self._weights_over(elapsed_ns))

    def resume(self, mean_w: Watts, speed: Speed) -> None:
        """Take the state in which this load gets this speed."""
        self._stages_w = [mean_w] * len(self._stage_weights)
        if self._integral_step:
            error = (mean_w - self.loop.setpoint_w) / self.loop.scale_w
            integral = (1 - speed - self._gain * error) * (error > -_NEAR_SETPOINT)
            self._integral = self._clip(integral, 0.0, 1 - self._min_speed)

    @property
    def state(self) -> list[Any]:
        """What the loop remembers, on the scale of 1."""
        return [self._integral, *(stage_w / self.loop.scale_w for stage_w in self._stages_w)]

    @property
    def at_rest(self) -> bool:
        """Whether it commands full speed for as long as readings stay under the setpoint."""
        is_warm = any(np.any(stage_w > self.loop.setpoint_w) for stage_w in self._stages_w)
        return not (is_warm or np.any(self._integral))

    def _weights_over(self, elapsed_ns: int) -> list[float]:
        if self.loop.mix:
            return []
        return [lag_weight(elapsed_ns, lag_ns) for lag_ns in self.loop.control.thermal_stages_ns]

    def _through_stages(self, watts: Watts, weights: list[float]) -> Watts:
        if not self._stages_w:
            self._stages_w = [watts] * len(weights)
        stages_w = self._stages_w
        for index, weight in enumerate(weights):
            watts = stages_w[index] + weight * (watts - stages_w[index])
            stages_w[index] = watts
        return watts


def _clip_number(value: float, least: float, most: float) -> float:
    """As `np.clip`, which is slow on one number."""
    if value < least:
        return least
    if value > most:
        return most
    return value
