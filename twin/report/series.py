"""A run's stored time series, merged for drawing so that they show no period that is not real.

A stored row is a mean or an extreme over a short span. If that span is near the jobs' iteration
time, the rows beat against the iterations, and a line through them shows a slow wave that does not
exist. So a drawn point is either much shorter than an iteration, or covers several.
"""

import math

import numpy as np
import pandas as pd

from twin.core.arrays import Indices
from twin.report.time_classes import TIME_CLASSES
from twin.results.job_columns import class_gpu_s
from twin.results.record import Record

_FOLLOWING_POINTS = 3  # in an iteration; with so many, the true wave is the strongest
_EXACT_POINTS = 25  # with so many, any false wave is under 2% of the swing
_ENVELOPE_ITERATIONS = 2  # every span this long holds a peak and a trough
_MEAN_ITERATIONS = 10  # a mean over n of them keeps at most 1 / (π n) of the wave
_ITERATING = ["compute", "communication", "data_wait", "copy", "host", "throttle", "straggler"]


def iteration_s(run: Record) -> float:
    """Give the mean iteration time, with each job weighted by its compute. It is 0 without any."""
    jobs = run.jobs[(run.jobs.mean_step_s > 0) & (run.jobs.compute_gpu_s > 0)]
    if jobs.empty:
        return 0.0
    return float(np.average(jobs.mean_step_s, weights=jobs.compute_gpu_s))


def smoothed(table: pd.DataFrame, row_s: float, period_s: float) -> pd.DataFrame:
    """Replace each row by a mean over the iterations around it, in which the nearest count most."""
    rows_each_side = math.ceil((_MEAN_ITERATIONS * period_s / row_s - 1) / 2)
    for _ in range(2):
        table = table.rolling(2 * rows_each_side + 1, center=True, min_periods=1).mean()
    return table


def _points(rows: int, rows_per_point: int) -> Indices:
    """The point of each row. Rows that are left over join the last, so that none is too short."""
    rows_per_point = min(rows_per_point, rows)
    return np.minimum(np.arange(rows) // rows_per_point, rows // rows_per_point - 1)


def power_envelope(power: pd.DataFrame, period_s: float, max_points: int) -> pd.DataFrame:
    """Give `min_w`, `max_w` and `cap_w` from each `time_s` on. Fast-forwarding leaves gaps."""
    row_s = power.span_s.max()
    rows_per_point = math.ceil(len(power) / max_points)
    if rows_per_point * row_s > period_s / _EXACT_POINTS:
        rows_per_point = max(rows_per_point, math.ceil(_ENVELOPE_ITERATIONS * period_s / row_s))
    return _extremes(power, rows_per_point)


def close_envelope(power: pd.DataFrame, period_s: float) -> pd.DataFrame:
    """Like `power_envelope`, for a view so close that it shows single iterations."""
    if power.span_s.max() <= period_s / _FOLLOWING_POINTS:
        return _extremes(power, 1)
    return power_envelope(power, period_s, len(power))


def _extremes(power: pd.DataFrame, rows_per_point: int) -> pd.DataFrame:
    points = _points(len(power), rows_per_point)
    caps_w = power.get("cap_w", pd.Series(np.nan, power.index))
    # A row in which the cap changed holds a mix of two caps. Only the higher one is sure to apply.
    rows = power.assign(cap_w=caps_w.rolling(3, center=True, min_periods=1).max())
    return rows.groupby(points).agg(
        {"time_s": "first", "min_w": "min", "max_w": "max", "cap_w": "max"}
    )


def power_means(power: pd.DataFrame, period_s: float, max_points: int) -> pd.DataFrame:
    """Give `mean_w` from each `time_s` on."""
    rows = pd.DataFrame({"energy_j": power.mean_w * power.span_s, "span_s": power.span_s})
    points = _points(len(power), math.ceil(len(power) / max_points))
    sums = smoothed(rows, power.span_s.max(), period_s).groupby(points).sum()
    starts_s = power.time_s.groupby(points).first()
    return pd.DataFrame({"time_s": starts_s, "mean_w": sums.energy_j / sums.span_s})


def cap_steps(run: Record) -> pd.DataFrame:
    """Give the site's `cap_w` from each `time_s` on. It is NaN while there is no cap."""
    power = run.power
    caps_w = power.cap_w.round(3).fillna(0)
    # A row in which the cap changed equals neither of its neighbours.
    is_whole = caps_w == caps_w.shift(-1).fillna(caps_w)
    starts = is_whole & (caps_w != caps_w.shift())
    # Its mix of the two caps tells for how much of it the new one applied.
    old_w = caps_w.shift(2)
    new_share = ((caps_w.shift() - old_w) / (caps_w - old_w)).clip(0, 1)
    early_s = (new_share * power.span_s.shift()).where(old_w * caps_w > 0).fillna(0)
    steps = pd.DataFrame({"time_s": power.time_s - early_s, "cap_w": power.cap_w})
    return steps[starts]


def gpu_states(run: Record) -> pd.DataFrame:
    """Give the mean number of GPUs in each class of time, in each row of the ledger.

    How many GPUs iterate is exact in each row. How that time divides is a mean over more rows.
    """
    ledger = run.ledger
    gpu_s = class_gpu_s(ledger, TIME_CLASSES).clip(lower=0)
    parts = smoothed(gpu_s[_ITERATING], ledger.span_s.median(), iteration_s(run)).clip(lower=0)
    shares = parts.div(parts.sum(axis=1), axis=0).fillna(0)
    gpu_s[_ITERATING] = shares.mul(gpu_s[_ITERATING].sum(axis=1), axis=0)
    return gpu_s.div(gpu_s.sum(axis=1), axis=0) * run.summary["gpus"]
