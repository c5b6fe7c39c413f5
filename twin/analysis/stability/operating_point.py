"""Where a cap's loop settles while its jobs are scattered, and how fast it leaves that state.

Problem: the theory is linear about a steady speed, which depends on the power, which depends on the
speed.

Method: the total power of independent jobs is taken as normal. The steady speed is the one that the
control law returns on average for that power, found by a bracketed root search. The command is
clipped to (min_speed, top_speed), so the loop's gain counts only for the time between the two.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twin.analysis.stability.job_groups import JobArrays
from twin.analysis.stability.loop_response import LinearLoop
from twin.analysis.stability.modes import Growth, SpectralLines

_LEAST_GROWTH_PER_PERIOD = 1e-5  # less is taken for none
_LEAST_ACTING_SHARE = 1e-6  # less is taken for none
_UNREACHABLE_DEVIATIONS = 6  # chance ripples never reach a cap that is so far above the mean
_RUNAWAY_GRID_POINTS = 64
_MOST_ROOT_STEPS = 60
_ROOT_TOLERANCE = 1e-7


class _Error(NamedTuple):
    """The loop's input, (power − cap) / cap, as a normal variable."""

    mean: float
    deviation: float


class _Command(NamedTuple):
    """The speed that the loop commands, after clipping."""

    mean: float
    acting_share: float  # of the time, in which it is not clipped
    saturated_share: float  # of the time, in which it is min_speed


class OperatingPoint:
    """The steady state of jobs with scattered phases behind one cap.

    The state does not depend on the loop's delay, so the methods accept a loop with any delay.
    """

    def __init__(self, groups: JobArrays, base_w: float, cap_w: float, loop: LinearLoop) -> None:
        self._groups = groups
        self._base_w = base_w
        self._cap_w = cap_w
        self._iterates = groups.other_s > 0
        self._ripple_gains = loop.ripple_gains(math.tau / self._time_scale_s(loop.top_speed))

        unthrottled = self._error(loop.top_speed)
        self.headroom_w = -unthrottled.mean * cap_w
        self._headroom_deviations = 0.0
        if unthrottled.deviation:
            least_error = 0.0  # at which the loop slows anything
            if self._ripple_gains.control and (unthrottled.mean <= 0 or not loop.integral_gain):
                least_error = (1 - loop.top_speed) / self._ripple_gains.control
            self._headroom_deviations = (least_error - unthrottled.mean) / unthrottled.deviation

        command = self._settle(loop, unthrottled)
        self.speed = command.mean
        self.saturated_share = command.saturated_share
        self.acting_share = command.acting_share
        if self.acting_share < _LEAST_ACTING_SHARE:
            self.acting_share = 0.0

        settled = self._error(self.speed)
        self.mean_w = (1 + settled.mean) * cap_w
        self._ripple_share = 1.0  # of the ripple at full speed, what is left at the steady speed
        if unthrottled.deviation:
            self._ripple_share = settled.deviation / unthrottled.deviation
        self.period_s = self._mean_period_s(self.speed)
        self.least_growth_per_s = _LEAST_GROWTH_PER_PERIOD / self._time_scale_s(self.speed)
        self._direct_gain, self._lines = self._linearise()

    def harmonic_growth(self, loop: LinearLoop) -> Growth:
        """Compute how fast each harmonic grows. The arrays are empty unless two jobs iterate."""
        if self._lines is None:
            return Growth(np.zeros(0), np.zeros(0))
        growth = self._lines.growth(loop, self._direct_gain, self.acting_share)
        only_ripples_reach_cap = 0 < self._headroom_deviations < _UNREACHABLE_DEVIATIONS
        if only_ripples_reach_cap and growth.pull[0] > 0:
            acting_share = min(self.acting_share * _runaway_factor(self._headroom_deviations), 1)
            growth.net[0] = self._lines.growth(loop, self._direct_gain, acting_share).net[0]
        return growth

    def amplification(self, loop: LinearLoop) -> float | None:
        """Compute the ripple behind a stable loop, over that of independent jobs at full speed."""
        if self._lines is None:
            return None
        return self._ripple_share * self._lines.ringing(loop, self._direct_gain, self.acting_share)

    def hunting_gain(self, loop: LinearLoop) -> float:
        """Compute the loop's gain where it lags by half a cycle. Above 1, it hunts."""
        return loop.phase_crossover(self._direct_gain * self.acting_share).gain

    def hunting_growth_per_s(self, loop: LinearLoop) -> float:
        """Estimate how fast the loop's own oscillation grows: by its gain in each half cycle."""
        crossover = loop.phase_crossover(self._direct_gain * self.acting_share)
        if crossover.gain > 1:
            return 2 * math.log(crossover.gain) / crossover.period_s
        return 0.0

    def fastest_growth_per_s(self, loop: LinearLoop) -> float:
        """Compute the growth of the fastest harmonic or of hunting; 0 if nothing grows."""
        if not self.acting_share:
            return 0.0
        rate = float(self.harmonic_growth(loop).net.max(initial=0))
        if rate <= self.least_growth_per_s:
            rate = 0.0
        return max(rate, self.hunting_growth_per_s(loop))

    def _mean_period_s(self, speed: float) -> float | None:
        """The period of the jobs that iterate, weighted by swing; None if there are none."""
        groups = self._groups
        weights_w = np.where(self._iterates, groups.jobs * groups.swing_w, 0)
        weighted = float(weights_w @ (groups.compute_at_s(speed) + groups.other_s))
        if not weighted:
            return None
        return weighted / float(weights_w.sum())

    def _time_scale_s(self, speed: float) -> float:
        """The mean period, or one second if no job iterates."""
        period_s = self._mean_period_s(speed)
        if not period_s:
            return 1.0
        return period_s

    def _error(self, speed: float) -> _Error:
        groups = self._groups
        compute_s = groups.compute_at_s(speed)
        duty = compute_s / (compute_s + groups.other_s)
        swing_w = groups.swing_w * speed**groups.exponent
        mean_w = groups.jobs * swing_w * duty
        deviation_w = math.sqrt(mean_w @ (swing_w * (1 - duty)))
        return _Error(
            mean=(self._base_w + float(mean_w.sum())) / self._cap_w - 1,
            deviation=self._ripple_gains.sensed * deviation_w / self._cap_w,
        )

    def _settle(self, loop: LinearLoop, unthrottled: _Error) -> _Command:
        """Find the steady speed, and how often the command is clipped there."""
        groups = self._groups
        highest_w = self._base_w + groups.jobs @ (groups.swing_w * loop.top_speed**groups.exponent)
        if highest_w <= self._cap_w * (1 + 1e-12):  # the cap is out of reach, whatever the phases
            return _Command(loop.top_speed, acting_share=0.0, saturated_share=0.0)
        if loop.integral_gain:
            return self._settle_with_integral(loop, unthrottled)
        return self._settle_proportional(loop)

    def _settle_proportional(self, loop: LinearLoop) -> _Command:
        """The speed equals the mean of the command that it causes."""

        def command_at(speed: float) -> _Command:
            error = self._error(speed)
            return _clip(1 - loop.gain * error.mean, loop.gain * error.deviation, loop)

        speed = _find_speed(lambda speed: speed - command_at(speed).mean, loop)
        return command_at(speed)._replace(mean=speed)

    def _settle_with_integral(self, loop: LinearLoop, unthrottled: _Error) -> _Command:
        """The integral holds the mean power at the cap, or rests at one of its limits."""
        speed = loop.top_speed
        commanded = 1.0  # by the integral alone
        if unthrottled.mean > 0:
            speed = _find_speed(lambda speed: self._error(speed).mean, loop)
            commanded = speed
        error = self._error(speed)
        gain = self._ripple_gains.control
        command = _clip(commanded - gain * error.mean, gain * error.deviation, loop)
        return command._replace(mean=speed)

    def _linearise(self) -> tuple[float, SpectralLines | None]:
        """The power that a unit of speed adds at once, and the lines if two jobs iterate."""
        groups = self._groups
        compute_s = groups.compute_at_s(self.speed)
        period_s = compute_s + groups.other_s
        duty = compute_s / period_s
        swing_per_speed = groups.swing_w * self.speed ** (groups.exponent - 1) / self._cap_w
        direct_gain = float((groups.jobs * swing_per_speed) @ (groups.exponent * duty))
        iterates = self._iterates
        if groups.jobs[iterates].sum() <= 1:
            return direct_gain, None
        # A change of speed shifts a job's phase only by the part of its compute that it slows.
        slowed_share = 1 - groups.memory_bound * groups.compute_s / compute_s
        lines = SpectralLines.of(
            jobs=groups.jobs[iterates],
            swing=(swing_per_speed * slowed_share)[iterates],
            period_s=period_s[iterates],
            duty=duty[iterates],
            jitter=groups.jitter[iterates],
        )
        return direct_gain, lines


def _runaway_factor(headroom_deviations: float) -> float:
    """The factor by which to raise the pull of a cap that only chance ripples reach.

    At a share n of the pull that would lock the jobs, ripples have 1 / (1 - n) times their
    variance. They reach the cap more often, which strengthens the pull in turn. This runs away
    once no enlarged ripple is consistent with the pull that it causes.
    """
    tail = headroom_deviations / math.sqrt(2)
    # Each candidate is the ripple's deviation over its enlarged deviation, which is sqrt(1 - n).
    candidates = (point / _RUNAWAY_GRID_POINTS for point in range(_RUNAWAY_GRID_POINTS))
    least = min(math.erfc(tail * ratio) / (1 - ratio**2) for ratio in candidates)
    return least / math.erfc(tail)


def _clip(mean: float, deviation: float, loop: LinearLoop) -> _Command:
    """Clip a normally distributed command to (min_speed, top_speed)."""
    deviation = max(deviation, 1e-12)
    low = (loop.min_speed - mean) / deviation
    high = (loop.top_speed - mean) / deviation
    share_below = math.erfc(-low / math.sqrt(2)) / 2
    share_above = math.erfc(high / math.sqrt(2)) / 2
    share_inside = max(1 - share_below - share_above, 0.0)
    density_gap = (math.exp(-low * low / 2) - math.exp(-high * high / 2)) / math.sqrt(math.tau)
    clipped = share_below * loop.min_speed + share_above * loop.top_speed
    return _Command(
        mean=clipped + share_inside * mean + deviation * density_gap,
        acting_share=share_inside,
        saturated_share=share_below,
    )


def _find_speed(rising: Callable[[float], float], loop: LinearLoop) -> float:
    """The speed at which a rising function is zero, or else the nearer end of the loop's range.

    This is the Illinois variant of the method of false position.
    """
    other = loop.min_speed
    at_other = rising(other)
    latest = loop.top_speed
    at_latest = rising(latest)
    if at_latest <= 0:
        return latest
    if at_other >= 0:
        return other
    for _ in range(_MOST_ROOT_STEPS):
        speed = latest - at_latest * (latest - other) / (at_latest - at_other)
        value = rising(speed)
        if abs(value) < _ROOT_TOLERANCE:
            break
        if value * at_latest < 0:
            other = latest
            at_other = at_latest
        else:
            at_other /= 2
        latest = speed
        at_latest = value
    return speed
