"""A cap's control loop as a linear filter, from a change of power to a change of speed.

The loop is sampled: it reads a sensor once in each poll, passes the reading through first-order
lags and a PI law, and holds the resulting speed for one poll after a delay. The loop's response is
the product of these parts' transfer functions.

A sensor's window W is a gain of sinc(w W / 2) and a delay of W / 2. Of its updates and the polls,
the slower sets how often the speed changes, and the faster adds half its period to the delay.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twin.core.lag import lag_weight

Complex = NDArray[np.complex128]
# The frequencies searched for the phase crossover, up to the Nyquist frequency.
_RADIANS_PER_SAMPLE = np.geomspace(1e-7, math.pi, 256)


class RippleGains(NamedTuple):
    """What a loop does to a ripple of power at one frequency."""

    control: float  # the gain of the PI law
    sensed: float  # the share of the ripple that is left in the reading


class PhaseCrossover(NamedTuple):
    """The frequency at which a loop lags by half a cycle. Above a gain of 1 it oscillates there."""

    gain: float
    period_s: float


@dataclass(frozen=True)
class LinearLoop:
    """The settings of a cap's controller that decide how it responds to small ripples."""

    gain: float  # speed given up for an excess of power equal to the cap
    integral_gain: float  # the same, for each second of it
    min_speed: float
    poll_s: float
    top_speed: float = 1.0  # that a GPU limit allows; a higher command changes nothing
    window_s: float = 0.0  # of which a reading is the mean
    update_s: float = 0.0  # between new readings; 0 if each poll gets one
    delay_s: float = 0.0
    stages_s: tuple[float, ...] = ()  # time constants of the lags that a reading passes through
    mix: tuple[float, ...] = ()  # the share of each stage in the reading; by default only the last

    def with_gains_times(self, factor: float) -> "LinearLoop":
        return replace(self, gain=self.gain * factor, integral_gain=self.integral_gain * factor)

    @property
    def _sample_s(self) -> float:
        """The time between commands that answer new readings."""
        return max(self.poll_s, self.update_s)

    @property
    def _dead_time_s(self) -> float:
        """The time from the end of a reading's window until its command takes effect."""
        return self.delay_s + min(self.poll_s, self.update_s) / 2

    def ripple_gains(self, omega: float) -> RippleGains:
        """Compute the gains for a ripple of this angular frequency."""
        angle = min(omega * self.poll_s, math.pi)
        control, *stages = (abs(factor[0]) for factor in self._factors(np.exp([-1j * angle])))
        sensed = math.prod(stages) * abs(np.sinc(omega * self.window_s / math.tau))
        return RippleGains(float(control), float(sensed))

    def response(self, rate: Complex, direct_gain: Complex) -> Complex:
        """Compute the speed lost for an excess of power that varies as exp(rate t).

        Power is a share of the cap. `direct_gain` is the power that a unit of speed adds at once,
        which closes an inner loop.
        """
        step = rate * self._sample_s
        law = math.prod(self._factors(np.exp(-rate * self.poll_s)))
        hold = _moving_mean(step)
        window = _moving_mean(rate * self.window_s) if self.window_s else 1
        forward = law * hold * window * np.exp(-rate * self._dead_time_s)
        samples, late_share = self._read_back_delay()
        read_back = np.exp(-samples * step) * (1 - late_share + late_share * np.exp(-step))
        if self.window_s > self._sample_s:  # the window averages several commands
            read_back = read_back * window / hold
        return np.asarray(forward / (1 + direct_gain * law * read_back), dtype=np.complex128)

    def phase_crossover(self, direct_gain: float) -> PhaseCrossover:
        """Find where the inner loop lags by half a cycle.

        By Nyquist's criterion, a gain above 1 there makes the loop hunt, whatever the jobs' phases.
        """
        samples, late_share = self._read_back_delay()
        angles = _RADIANS_PER_SAMPLE
        factors = self._factors(np.exp(-1j * angles * (self.poll_s / self._sample_s)))
        factors.append(1 - late_share + late_share * np.exp(-1j * angles))
        averaged = max(self.window_s / self._sample_s, 1)  # commands in one window
        lag = (samples + (averaged - 1) / 2) * angles - np.angle(factors).sum(axis=0)
        rising_lag = np.maximum.accumulate(lag)
        angle = np.interp(math.pi, rising_lag, angles)
        gain = direct_gain * np.interp(math.pi, rising_lag, np.abs(factors).prod(axis=0))
        gain *= abs(np.sinc(averaged * angle / math.tau) / np.sinc(angle / math.tau))
        return PhaseCrossover(float(gain), math.tau * self._sample_s / angle)

    def _factors(self, shift: Complex) -> list[Complex]:
        """The transfer functions of the PI law and then of the lags, given the shift by a poll."""
        control = self.gain + self.integral_gain * self.poll_s / (1 - shift)
        weights = [lag_weight(self.poll_s, stage_s) for stage_s in self.stages_s]
        stages = [weight / (1 - (1 - weight) * shift) for weight in weights]
        if any(self.mix):  # the stages after the first one that is read combine into one factor
            first = next(index for index, share in enumerate(self.mix) if share)
            outputs = np.cumprod([np.ones_like(shift), *stages[first + 1 :]], axis=0)
            stages[first + 1 :] = [np.tensordot(self.mix[first:], outputs, 1)]
        return [control, *stages]

    def _read_back_delay(self) -> tuple[int, float]:
        """Samples until a command first shows in a reading, and the share that shows one later."""
        samples = round(self._dead_time_s / self._sample_s, 9)
        if not self.window_s:
            return max(math.ceil(samples), 1), 0.0
        in_force = 1 - samples % 1  # for so much of a sample, when that reading is taken
        window = min(self.window_s / self._sample_s, 1)
        return int(samples) + 1, max(1 - in_force / window, 0.0)


def _moving_mean(step: Complex) -> Complex:
    """The transfer function of a mean over some time, given the rate times that time."""
    return np.asarray(-np.expm1(-step) / step, dtype=np.complex128)
