"""Findings on a trace's recorded waits: how far the twin can be trusted, and which gains count."""

from collections.abc import Iterator

import pandas as pd

from twin.core.errors import counted, first_few
from twin.report.formatting import ABSENT, count, duration, more_or_less, number
from twin.report.runs import LabelledRun, Runs
from twin.report.scorecard import Rows
from twin.results.record import Record
from twin.results.summary import Agreement, Backtest, Gap

_LIKE_REAL_SCHEDULERS = ("slurm", "backfill", "priority_backfill")  # the likeliest first
_MAX_NAMED_GAINS = 2
_VERDICTS = {
    "close": "This twin is within 25% of the record: trust its mean waits that far, not one job's.",
    "rough": "This twin is only roughly like the record: trust only large changes in waits.",
    "far": "This twin is far from the record: do not trust its waits.",
    "untested": "Too few jobs waited in the record to test this twin.",
}


def both_waits_s(run: Record) -> pd.DataFrame:
    """The `recorded` and the `simulated` wait of each job that a backtest scores."""
    jobs = run.jobs
    if "recorded_start_s" not in jobs:
        return pd.DataFrame(columns=["recorded", "simulated"])
    if "backtest" in run.summary:
        jobs = jobs[jobs.submit_s >= run.summary["backtest"]["lead_in_s"]]
    recorded_s = (jobs.recorded_start_s - jobs.submit_s).clip(lower=0)
    return pd.DataFrame(
        {"recorded": recorded_s, "simulated": jobs.start_s - jobs.submit_s}
    ).dropna()


def _simulated(runs: Runs) -> Runs:
    """The runs that choose their own starts, and do not replay the recorded ones."""
    return [(label, run) for label, run in runs if run.summary["policy"] != "recorded"]


def baseline(runs: Runs) -> LabelledRun | None:
    """The run that stands for what the cluster does: the first under Slurm, or that backfills."""
    simulated = _simulated(runs)
    for policy in _LIKE_REAL_SCHEDULERS:
        for label, run in simulated:
            if run.summary["policy"] == policy and (policy == "slurm" or len(both_waits_s(run))):
                return label, run
    return next(iter(simulated), None)


def tested_baseline(runs: Runs) -> LabelledRun | None:
    """The baseline, if there are recorded starts to test it on."""
    found = baseline(runs)
    if found and len(both_waits_s(found[1])):
        return found
    return None


def _backtest(runs: Runs) -> Backtest | None:
    """Older run folders have none."""
    found = tested_baseline(runs)
    return found[1].summary.get("backtest") if found else None


def gap_to_record_s(runs: Runs) -> float | None:
    """How far the baseline's mean wait is from the recorded one. Smaller gains prove nothing."""
    found = tested_baseline(runs)
    if found is None:
        return None
    means_s = both_waits_s(found[1]).mean()
    return abs(float(means_s["simulated"] - means_s["recorded"]))


def trust_findings(runs: Runs) -> Iterator[str]:
    """Compare the baseline's waits with the recorded ones."""
    found = tested_baseline(runs)
    if found is None:
        return
    label, run = found
    means_s = both_waits_s(run).mean()
    text = (
        f"The recorded mean wait is {duration(means_s['recorded'])}, and"
        f" {label or run.summary['policy']} simulates {duration(means_s['simulated'])} for the"
        " same jobs."
    )
    test = run.summary.get("backtest")
    if test:
        text += f" {_VERDICTS[test['trust']]}"
        if test["never_started"]:
            left_out = counted(test["never_started"], "job")
            text += f" This leaves out {left_out} that started in the record and not in the twin."
        if test["gaps"]:
            lacking = counted(len(test["gaps"]), "thing")
            text += f" The report lists {lacking} that the record shows and the scenario lacks."
    yield text


def gain_findings(runs: Runs) -> Iterator[str]:
    """Set each variant's gain over the baseline beside the baseline's gap to the record."""
    found = tested_baseline(runs)
    gap_s = gap_to_record_s(runs)
    if found is None or gap_s is None:
        return
    name, base = found
    base_s = both_waits_s(base).simulated.mean()
    noise_s = _noise_share(base) * base_s
    what = f"the gap of {duration(gap_s)} to the record"
    if noise_s > gap_s:
        gap_s = noise_s
        what = f"the {duration(noise_s)} by which the twin differs from itself"
    gains_s = {}
    for label, run in _simulated(runs):
        waits_s = both_waits_s(run)
        if run is not base and len(waits_s):
            gains_s[label] = float(base_s - waits_s.simulated.mean())
    largest_first = sorted(gains_s, key=lambda label: -gains_s[label])
    for label in largest_first[:_MAX_NAMED_GAINS]:
        if gains_s[label] > gap_s:
            yield (
                f"With {label}, jobs wait {duration(gains_s[label])} less than with {name},"
                f" which is more than {what}."
            )
    unproven = [label for label, gain_s in gains_s.items() if 0 < gain_s <= gap_s]
    if unproven:
        yield f"No gain over {name} is claimed for {first_few(unproven)}: it is within {what}."


def _noise_share(run: Record) -> float:
    test = run.summary.get("backtest")
    ratio = test["with_itself"]["mean_wait_ratio"] if test and test["with_itself"] else None
    return 0.0 if ratio is None else abs(ratio - 1)


def chaos_findings(runs: Runs) -> Iterator[str]:
    """Say how much the twin differs from itself."""
    test = _backtest(runs)
    itself = test["with_itself"] if test else None
    if not test or not itself or itself["mean_wait_ratio"] is None:
        return
    text = (
        f"If submissions move by up to {duration(test['moved_by_s'])}, the twin's own mean wait is"
        f" {more_or_less(itself['mean_wait_ratio'] - 1)}"
    )
    if itself["rank_correlation"] is not None:
        text += (
            f", and its jobs' waits have a rank correlation of {number(itself['rank_correlation'])}"
            f" with those before. With the record, that is {number(test['rank_correlation'])}"
        )
    yield f"{text}."


def backtest_table(runs: Runs) -> Rows:
    test = _backtest(runs)
    if not test:
        return []
    recorded = (test["recorded_mean_wait_s"], test["recorded_p90_wait_s"])
    simulated = (test["simulated_mean_wait_s"], test["simulated_p90_wait_s"])
    headings = ["Jobs", "Mean wait over the other's", "Rank correlation of jobs", "Of days"]
    rows = [
        ["", "Mean wait", "90th percentile", *headings],
        ["The record", *map(duration, recorded), *[ABSENT] * len(headings)],
        ["The twin, against the record", *map(duration, simulated), *_cells(test)],
    ]
    if test["with_itself"]:
        label = f"Moved by up to {duration(test['moved_by_s'])}, against the twin"
        rows.append([label, ABSENT, ABSENT, *_cells(test["with_itself"])])
    return rows


def _cells(found: Agreement) -> list[str]:
    shares = (found["mean_wait_ratio"], found["rank_correlation"], found["daily_rank_correlation"])
    return [count(found["jobs"]), *map(number, shares)]


def record_gaps(runs: Runs) -> list[Gap]:
    test = _backtest(runs)
    return test["gaps"] if test else []
