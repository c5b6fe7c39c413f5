"""How well two schedules of the same jobs agree in their waits, and what that is worth."""

import pandas as pd

from twin.core.time import DAY, SECOND
from twin.results.summary import Agreement

DAY_S = DAY / SECOND
FEWEST_DAYS = 10  # a rank correlation of fewer daily means says little

_FEWEST_WAITS = 10  # a record in which fewer jobs waited cannot test a scheduler
_NOTICEABLE_WAIT_S = 10  # a launch alone can take some seconds
# For each grade, the most that the mean wait may be off by, as a factor, and the least correlation.
_GRADES = {"close": (0.75, 1.25, 0.8), "rough": (0.5, 2.0, 0.5)}


def agreement(waits: pd.DataFrame) -> Agreement:
    """Compare the columns `first_s` and `second_s`. Days go by the column `submit_s`."""
    daily = waits.groupby(waits.submit_s // DAY_S).mean()
    first_s = waits.first_s.mean()
    return Agreement(
        jobs=len(waits),
        days=len(daily),
        mean_wait_ratio=float(waits.second_s.mean() / first_s) if first_s > 0 else None,
        rank_correlation=_rank_correlation(waits),
        daily_rank_correlation=_rank_correlation(daily) if len(daily) >= FEWEST_DAYS else None,
    )


def _rank_correlation(waits: pd.DataFrame) -> float | None:
    """Spearman's. It is undefined if all the waits on one side are equal."""
    if min(waits.first_s.nunique(), waits.second_s.nunique()) < 2:
        return None
    return float(waits.first_s.rank().corr(waits.second_s.rank()))


def trust(with_record: Agreement, recorded_waits_s: "pd.Series[float]") -> str:
    """Grade a twin as `close`, `rough`, `far` or `untested`.

    The days' correlation counts where there are enough days, since single jobs are chaotic.
    """
    ratio = with_record["mean_wait_ratio"]
    if ratio is None or (recorded_waits_s > _NOTICEABLE_WAIT_S).sum() < _FEWEST_WAITS:
        return "untested"
    correlation = with_record["rank_correlation"]
    if with_record["days"] >= FEWEST_DAYS:
        correlation = with_record["daily_rank_correlation"]
    for grade, (lowest, highest, least_correlation) in _GRADES.items():
        if lowest <= ratio <= highest and (correlation or 0) >= least_correlation:
            return grade
    return "far"
