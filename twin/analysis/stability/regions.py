"""Where a fleet is stable in theory, over a plane of loop delays and gains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twin.analysis.stability.job_groups import JobArrays, JobGroup
from twin.analysis.stability.loop_response import LinearLoop
from twin.analysis.stability.operating_point import OperatingPoint
from twin.core.arrays import Floats

# A finer grid shows narrower regions, and costs about a millisecond for each point.
_DELAYS_PER_PERIOD = 24
_GAINS = 11
_SHOWN_PERIODS = 1.25  # of delay; the regions repeat with every period
_MOST_PERIODS = 2  # around a long delay
_GAIN_RANGE = 8.0  # the gains go this many times above and below the site's own
_BEYOND_MARGIN = 2.0  # and this many times beyond the critical gain


class Growths(NamedTuple):
    """How fast each kind of oscillation grows at one point. A negative rate is decay."""

    delay_s: float
    gain_factor: float  # on both of the site's gains
    locking_per_s: float  # harmonic 1
    clustering_per_s: float  # the fastest of the others
    hunting_gain: float  # the loop hunts above 1


def delays_to_map_s(delay_s: float, period_s: float) -> Floats:
    """Even delays from 0 to beyond one period or, for a long delay, those just around it."""
    beyond_s = (_SHOWN_PERIODS - 1) * period_s
    last_s = max(period_s, delay_s) + beyond_s
    first_s = max(last_s - _MOST_PERIODS * period_s, 0)
    count = round(_DELAYS_PER_PERIOD * (last_s - first_s) / period_s) + 1
    return _with_nearest_moved(np.linspace(first_s, last_s, count), delay_s)


def gain_factors_to_map(margin: float | None) -> Floats:
    """Factors in even ratios, which cover the site's own gain and its critical gain."""
    critical = margin or 1.0
    least = min(1 / _GAIN_RANGE, critical / _BEYOND_MARGIN)
    most = max(_GAIN_RANGE, critical * _BEYOND_MARGIN)
    return _with_nearest_moved(np.geomspace(least, most, _GAINS), critical)


def _with_nearest_moved(values: Floats, exact: float) -> Floats:
    """Put one point exactly here, so that the map agrees with the site's own prediction."""
    values[np.abs(values - exact).argmin()] = exact
    return values


def growths(
    groups: Sequence[JobGroup],
    base_w: float,
    cap_w: float,
    loop: LinearLoop,
    delays_s: Floats,
    gain_factors: Floats,
) -> Iterator[Growths]:
    """Compute the growths for every pair of a delay and a factor. Two jobs must iterate."""
    arrays = JobArrays.of(groups)
    for factor in gain_factors.tolist():
        scaled = loop.with_gains_times(factor)
        point = OperatingPoint(arrays, base_w, cap_w, scaled)
        for delay_s in delays_s.tolist():
            delayed = replace(scaled, delay_s=delay_s)
            net_per_s = point.harmonic_growth(delayed).net - point.least_growth_per_s
            first, *others = net_per_s.tolist()
            yield Growths(delay_s, factor, first, max(others), point.hunting_gain(delayed))
