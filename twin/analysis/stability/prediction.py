"""A prediction of whether jobs behind a cap will lock in phase, made without simulating them.

Problem: a cap's controller slows all jobs when their total power is high, which couples their
phases. Given the jobs, the cap and the loop, does any oscillation grow, and at what delay or gain
would that change?

Method: linear theory about the state in which the phases are evenly scattered. `operating_point`
finds that state, `modes` the growth of each harmonic, and `loop_response` whether the loop
oscillates by itself. Critical delays and gains come from scanning and then bisecting.

The theory cannot see a fleet that is calm but would stay locked once something had aligned it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from twin.analysis.stability.job_groups import JobArrays, JobGroup
from twin.analysis.stability.loop_response import LinearLoop
from twin.analysis.stability.operating_point import OperatingPoint
from twin.analysis.verdict import CALM_AMPLIFICATION

# A finer scan misses fewer narrow ranges of instability, and costs more.
_SCAN_FACTORS = [2 ** (step / 2) for step in range(25)]  # from 1 to 4,096
_SCAN_DELAY_PERIODS = np.linspace(0, 1.25, 51)
_BISECTIONS = 9


@dataclass(frozen=True)
class Prediction:
    """What the theory says of one loop. A critical value is None if the scan found none."""

    # calm, ringing (stable, but chance ripples are enlarged), locked, clustered or hunting
    verdict: str
    speed: float
    period_s: float | None  # at that speed; the mean, weighted by swing
    mean_w: float
    headroom_w: float  # the cap, less the mean at full speed
    acting_share: float  # of the time, in which the speed follows the power
    saturated_share: float  # of the time, at min_speed
    growth_per_s: tuple[float, ...]  # of harmonics 1 to 4, net; empty without two iterating jobs
    attracting: tuple[int, ...]  # harmonics that the loop pulls on, whether or not they grow
    hunts: bool
    amplification: float | None  # of the swing, over that of independent jobs; None if unstable
    critical_delay_s: float | None  # the least at which anything grows
    locking_delay_s: float | None  # the least at which harmonic 1 grows
    critical_gain: float | None  # with both gains scaled together
    critical_integral_gain: float | None
    margin: float | None  # the critical gains over the present ones: unstable below 1


def growth_rate(groups: Sequence[JobGroup], base_w: float, cap_w: float, loop: LinearLoop) -> float:
    """Compute the growth per second of the fastest-growing oscillation; 0 if there is none.

    `base_w` is the draw under the cap while none of these jobs computes.

    >>> jobs = [JobGroup(64, swing_w=750, exponent=0, compute_s=2.4, other_s=1.6, jitter=0.01)]
    >>> loop = LinearLoop(gain=0.1, integral_gain=0, min_speed=0.2, poll_s=0.1, delay_s=3)
    >>> growth_rate(jobs, base_w=16e3, cap_w=32e3, loop=loop) > 0
    True
    >>> growth_rate(jobs, base_w=16e3, cap_w=64e3, loop=loop)
    0.0
    """
    return OperatingPoint(JobArrays.of(groups), base_w, cap_w, loop).fastest_growth_per_s(loop)


def predict(
    groups: Sequence[JobGroup], base_w: float, cap_w: float, loop: LinearLoop
) -> Prediction:
    """Compute the verdict and the critical values, at about 100 times the cost of `growth_rate`."""
    arrays = JobArrays.of(groups)
    point = OperatingPoint(arrays, base_w, cap_w, loop)
    growth = point.harmonic_growth(loop)
    growing = growth.net > point.least_growth_per_s
    attracting = np.flatnonzero(growth.pull > point.least_growth_per_s) + 1
    hunts = bool(point.hunting_growth_per_s(loop) > 0)
    stable = not hunts and not growing.any()

    amplification = None
    if stable:
        amplification = point.amplification(loop)
    margin = _gain_margin(arrays, base_w, cap_w, loop, stable)
    critical_gain = None
    critical_integral_gain = None
    if margin is not None:
        critical_gain = margin * loop.gain
        critical_integral_gain = margin * loop.integral_gain
    return Prediction(
        verdict=_verdict(hunts, growing, amplification),
        speed=point.speed,
        period_s=point.period_s,
        mean_w=point.mean_w,
        headroom_w=point.headroom_w,
        acting_share=point.acting_share,
        saturated_share=point.saturated_share,
        growth_per_s=tuple(growth.net.tolist()),
        attracting=tuple(attracting.tolist()),
        hunts=hunts,
        amplification=amplification,
        critical_delay_s=_critical_delay_s(point, loop),
        locking_delay_s=_locking_delay_s(point, loop),
        critical_gain=critical_gain,
        critical_integral_gain=critical_integral_gain,
        margin=margin,
    )


def _verdict(hunts: bool, growing: NDArray[np.bool_], amplification: float | None) -> str:
    if hunts:
        return "hunting"
    if growing.any():
        # If the first harmonic grows at all, it takes over once the jobs have formed groups.
        return "locked" if growing[0] else "clustered"
    if amplification is not None and amplification >= CALM_AMPLIFICATION:
        return "ringing"
    return "calm"


def _gain_margin(
    groups: JobArrays, base_w: float, cap_w: float, loop: LinearLoop, stable: bool
) -> float | None:
    """The factor on both gains at which stability changes; 0 if no lower gain is stable."""

    def is_unstable_at(factor: float) -> bool:
        scaled = loop.with_gains_times(factor)
        return OperatingPoint(groups, base_w, cap_w, scaled).fastest_growth_per_s(scaled) > 0

    if stable:
        return _first_where(is_unstable_at, _SCAN_FACTORS)
    lower_factors = [1 / factor for factor in _SCAN_FACTORS]
    margin = _first_where(lambda factor: not is_unstable_at(factor), lower_factors)
    if margin is None:
        return 0.0
    return margin


def _critical_delay_s(point: OperatingPoint, loop: LinearLoop) -> float | None:
    def is_unstable_at(delay_s: float) -> bool:
        return point.fastest_growth_per_s(replace(loop, delay_s=delay_s)) > 0

    delays_s = _scan_delays_s(point, loop)
    # A loop with an integral term can start to hunt at a delay of many periods.
    longer_delays_s = [delays_s[-1] * factor for factor in _SCAN_FACTORS[1:]]
    return _first_where(is_unstable_at, delays_s + longer_delays_s)


def _locking_delay_s(point: OperatingPoint, loop: LinearLoop) -> float | None:
    def locks_at(delay_s: float) -> bool:
        net = point.harmonic_growth(replace(loop, delay_s=delay_s)).net
        return len(net) > 0 and bool(net[0] > point.least_growth_per_s)

    return _first_where(locks_at, _scan_delays_s(point, loop))


def _scan_delays_s(point: OperatingPoint, loop: LinearLoop) -> list[float]:
    """Delays of up to a little over one period, or one poll if no job iterates."""
    period_s = point.period_s
    if not period_s:
        period_s = loop.poll_s
    return [float(periods * period_s) for periods in _SCAN_DELAY_PERIODS]


def _first_where(holds: Callable[[float], bool], values: Sequence[float]) -> float | None:
    """Scan for the first value at which a condition holds, and refine it by bisection."""
    for before, after in pairwise([values[0], *values]):
        if not holds(after):
            continue
        for _ in range(_BISECTIONS):
            middle = (before + after) / 2
            if holds(middle):
                after = middle
            else:
                before = middle
        return after
    return None
