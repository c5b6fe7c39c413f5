"""One scenario on many seeds: when its work ends, and what that costs."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile
from statistics import median
from typing import Any, TypedDict, cast

from twin.results.summary import Summary, unfinished_jobs
from twin.scenario.scenario import Scenario
from twin.study.execution.workers import attempt_all
from twin.study.run import Progress, RunResult
from twin.study.variants import check_run_count, with_seeds

_SEEDS_FOR_P90 = 10  # with fewer, the 90th percentile is simply the worst


class _SeedFigures(TypedDict):
    seed: int
    finish_s: float | None  # None if the work did not finish
    cost: float | None
    utilization: float


def repeat(
    scenario: Scenario, seeds: int, *, workers: int = 1, progress: Progress | None = None
) -> RunResult:
    """Run a scenario on several seeds, to learn when its work ends and what it costs.

    Args:
        scenario: The scenario. Its own seed is the first; the others follow it.
        seeds: How many seeds to run.
        workers: How many processes to use. It does not change the results.
        progress: A function that is called now and then with the share that is done.

    Returns:
        The first seed's `RunResult`. Its `summary["seeds"]` has the `median` and the `p90` of
        `finish_s`, `finish_date` and `cost`, and each seed's figures in `runs`. A seed whose
        work does not finish ranks last; a percentile that falls on it is None.

    Raises:
        InputError: If a run fails, or `seeds` is not from 1 to 1,000.

    Example:
        >>> import twin
        >>> scenario = twin.load("generated", {"workload.span": "2 h"})
        >>> seeds = twin.repeat(scenario, 3).summary["seeds"]
        >>> [run["seed"] for run in seeds["runs"]]
        [0, 1, 2]
        >>> round(seeds["finish_s"]["median"] / 3600, 1)
        1.9
    """
    check_run_count(1, seeds)
    completed: dict[int, _SeedFigures] = {}
    seeds_with_warnings = 0
    with closing(attempt_all(with_seeds(scenario, seeds), workers, progress)) as outcomes:
        for number, outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            if number == 0:
                first = outcome
            if not outcome.summary["partial"]:
                completed[number] = _seed_figures(outcome)
            if outcome.summary["warnings"]:
                seeds_with_warnings += 1
    # After a Ctrl-C, count only the seeds before the first gap, since fast runs end first.
    runs = [completed[number] for number in takewhile(completed.__contains__, range(seeds))]
    if not runs:
        return first
    additions = {
        "warnings": _warnings(first, runs, seeds, seeds_with_warnings),
        "seeds": _statistics(runs, first.summary.get("start_date")),
        "partial": len(runs) < seeds,
    }
    return replace(first, summary=cast(Summary, first.summary | additions))


def _seed_figures(result: RunResult) -> _SeedFigures:
    summary = result.summary
    jobs = summary["jobs"]
    admitted = jobs["submitted"] - jobs["rejected"]
    finish_s = None
    cost = None
    if admitted > 0 and not unfinished_jobs(jobs):
        finish_s = float(result.jobs.end_s.max())
        if summary["cost"]["total"] is not None:
            # All GPUs are paid for until the finish, the warm-up included.
            price_per_gpu_s = summary["cost"]["total"] / summary["gpu_seconds"]["total"]
            cost = price_per_gpu_s * summary["gpus"] * finish_s
    return {
        "seed": summary["seed"],
        "finish_s": finish_s,
        "cost": cost,
        "utilization": summary["utilization"],
    }


def _statistics(runs: list[_SeedFigures], start_date: object) -> dict[str, Any]:
    finish_s = _percentiles([run["finish_s"] for run in runs])
    return {
        "count": len(runs),
        "finish_s": finish_s,
        "cost": _percentiles([run["cost"] for run in runs]),
        "finish_date": {name: _date(start_date, after_s) for name, after_s in finish_s.items()},
        "runs": runs,
    }


def _warnings(
    first: RunResult, runs: Sequence[_SeedFigures], seeds: int, seeds_with_warnings: int
) -> list[str]:
    warnings = list(first.summary["warnings"])
    if len(runs) < seeds:
        warnings.insert(0, f"The runs were interrupted after {len(runs)} of {seeds} seeds.")
    elif seeds_with_warnings and not warnings:
        warnings.append(
            f"{seeds_with_warnings} of the other seeds gave warnings. Run one with --seed to see."
        )
    finishes_differ = len({run["finish_s"] for run in runs}) > 1
    if finishes_differ and len(runs) < _SEEDS_FOR_P90:
        warnings.append(
            f"With under {_SEEDS_FOR_P90} seeds, the 90th percentile is the worst of them."
        )
    return warnings


def _percentiles(values: Sequence[float | None]) -> dict[str, float | None]:
    """Find the median and the 90th percentile. A missing value ranks last; it is not left out."""
    ranked = sorted(value for value in values if value is not None)
    ranked += [math.inf] * (len(values) - len(ranked))
    p90_rank = math.ceil(9 * len(ranked) / 10)
    return {"median": _finite(median(ranked)), "p90": _finite(ranked[p90_rank - 1])}


def _finite(value: float) -> float | None:
    return value if value < math.inf else None


def _date(start_date: object, after_s: float | None) -> str | None:
    if start_date is None or after_s is None:
        return None
    try:
        end = datetime.fromisoformat(str(start_date)) + timedelta(seconds=after_s)
    except OverflowError:
        return None
    return end.date().isoformat()
