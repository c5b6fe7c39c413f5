"""Findings on scheduling policies: where a gain comes from, and what demand is left unmet."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from twin.core.errors import first_few
from twin.report.findings.backtest import gap_to_record_s
from twin.report.formatting import duration, gpu_hours, percent
from twin.report.runs import Runs, main_utilization
from twin.results.record import Record


class _Change(NamedTuple):
    """A change from one policy to the next, and what the next does differently."""

    cause: str
    before: Record
    after: Record


def policy_findings(runs: Runs) -> list[str]:
    """Say where the policies' gains come from, and what demand they leave unmet."""
    return [*_sources_of_gain(runs), *_unmet_demand(runs)]


def simulated_waits_s(jobs: pd.DataFrame) -> "pd.Series[float]":
    """Give the wait of each job that started."""
    return (jobs.start_s - jobs.submit_s).dropna()


def recorded_waits_s(jobs: pd.DataFrame) -> "pd.Series[float]":
    """Give the wait of each job whose real start is in the trace."""
    if "recorded_start_s" not in jobs:
        return pd.Series(dtype=float)
    return (jobs.recorded_start_s - jobs.submit_s).clip(lower=0).dropna()


def _sources_of_gain(runs: Runs) -> Iterator[str]:
    """Split the gain from fifo to constraint_aware into its two steps."""
    by_policy = {label: run for label, run in runs if label == run.summary["policy"]}
    only_policy_varies = len(by_policy) == len(runs)
    if not only_policy_varies or not {"fifo", "backfill", "constraint_aware"} <= by_policy.keys():
        return
    fifo = by_policy["fifo"]
    backfill = by_policy["backfill"]
    changes = (
        _Change(f"From fifo to backfill, {_what_backfill_does(fifo)}", fifo, backfill),
        _Change(
            "From backfill to constraint_aware, choosing the order, sizes and nodes",
            backfill,
            by_policy["constraint_aware"],
        ),
    )
    gap_s = gap_to_record_s(runs)
    for change in changes:
        unproven = gap_s is not None and -gap_s <= _added_wait_s(change) <= 0
        if not unproven:
            yield f"{change.cause} changes {', '.join(_effects(change, fifo))}."


def _what_backfill_does(fifo: Record) -> str:
    gpu_s = fifo.summary["gpu_seconds"]
    if not gpu_s["reserved"]:
        return "filling gaps in the schedule"
    idle = percent(gpu_s["reserved"] / gpu_s["total"])
    return (
        f"dropping the services' peak reservations (idle for {idle} of GPU time)"
        " and filling gaps in the schedule"
    )


def _added_wait_s(change: _Change) -> float:
    before_s = change.before.summary["jobs"]["mean_wait_s"] or 0.0
    after_s = change.after.summary["jobs"]["mean_wait_s"] or 0.0
    return after_s - before_s


def _effects(change: _Change, fifo: Record) -> Iterator[str]:
    points = 100 * main_utilization(change.after) - 100 * main_utilization(change.before)
    yield f"utilization by {points:+.1f} points"
    if _output_gpu_s(fifo):
        added_gpu_s = _output_gpu_s(change.after) - _output_gpu_s(change.before)
        yield f"priority-weighted output by {added_gpu_s / _output_gpu_s(fifo):+.1%} of fifo's"
    added_wait_s = _added_wait_s(change)
    if added_wait_s > 0:
        yield f"the mean wait by +{duration(added_wait_s)}"
    elif added_wait_s < 0:
        yield f"the mean wait by -{duration(-added_wait_s)}"


def _output_gpu_s(run: Record) -> float:
    return float(run.summary["priority_weighted_gpu_s"])


def _unmet_demand(runs: Runs) -> Iterator[str]:
    unmet = {label: run.summary["services"]["unmet_gpu_s"] for label, run in runs}
    if len(unmet) > 1 and any(unmet.values()):
        figures = first_few(f"{gpu_hours(gpu_s)} with {label}" for label, gpu_s in unmet.items())
        yield f"The GPU-hours of unmet service demand are {figures}."
