"""Which variant of a study is best for a goal, and which others tie with it.

One measure ranks the variants, by its mean over the seeds. Their order plays no part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from twin.analysis.paired import paired
from twin.report.formatting import count
from twin.report.scorecard import (
    BY_KEY,
    LOWER,
    Entry,
    Measure,
    all_in_differs,
    leading,
    meter_differs,
)
from twin.results.summary import unfinished_jobs
from twin.results.tidy import Summary, figure
from twin.scenario.model import ModelKeys

_NEGLIGIBLE_SHARE = 0.001  # no model is this exact, so a smaller difference decides nothing
_NOTICEABLE_SHARE = 0.02  # a figure that worsens by less is not called a cost

_OUTPUT = BY_KEY["priority_weighted_gpu_s"]
_WAIT = BY_KEY["jobs.mean_wait_s"]
_FINISH = BY_KEY["simulated_s"]._replace(title="Time to finish", better=LOWER)
_ALL_IN_COST = BY_KEY["cost.all_in_per_useful_gpu_hour"]
_GPU_COST = BY_KEY["cost.per_useful_gpu_hour"]
_POWER_COST = BY_KEY["bill.per_useful_gpu_hour"]
TOKEN_RATE = BY_KEY["models.tokens_per_s"]

# The keys of a job that change how much compute its model needs for a token.
_LAYOUT_KEYS = frozenset(ModelKeys.model_fields) - {"model", "tokens"}
_LEAST_LAYOUT_EFFECT = 0.01  # on a token's compute; less may be the error of fast-forwarding

# How a variant can leave work undone, the worst first, and the words for it.
_UNDONE_WORK = {
    "jobs.rejected": "rejects",
    "jobs.aborted": "gives up",
    "jobs.unstarted": "never starts",
}


@dataclass(frozen=True)
class Ranking:
    """The variants of a study in order of merit. Each is given by its index."""

    measure: Measure
    order: list[int]  # of those that can win, best first
    tied: list[int]  # the others that cannot be told from the best
    barred: dict[int, str]  # those that cannot win, and why, as in "rejects 37 jobs"

    @property
    def best(self) -> int | None:
        """The winner, or None if no variant can win."""
        return next(iter(self.order), None)

    def as_json(self) -> dict[str, Any]:
        """Write the `best` of a study's summary."""
        return {"index": self.best, "measure": self.measure.key, "tied": self.tied}


def rank(variants: Sequence[Entry], goal: str) -> Ranking:
    """Rank variants that ran on the same seeds."""
    barred = {}
    complete = {}
    for index, variant in enumerate(variants):
        if not all(variant["runs"]):
            barred[index] = "failed"
        elif any(run.get("partial") for run in variant["runs"]):
            barred[index] = "was interrupted"
        else:
            complete[index] = variant["runs"]
    replays = [index for index, runs in complete.items() if runs[0]["policy"] == "recorded"]
    if len(replays) < len(complete):
        for index in replays:
            barred[index] = "is the record, not a choice"
            del complete[index]
    measure = goal_measure([variants[index] for index in complete], goal)
    barred |= _undone_work(complete, measure)
    for index, runs in complete.items():
        if measure.mean(runs) is None:
            barred.setdefault(index, f"has no {measure.title.lower()}")

    eligible = [index for index in complete if index not in barred]
    order = sorted(eligible, key=lambda index: _merit(variants[index], measure))
    tied = [
        index for index in order[1:] if not differ(measure, complete[order[0]], complete[index])
    ]
    return Ranking(measure, order, sorted(tied), barred)


def goal_measure(variants: Sequence[Entry], goal: str) -> Measure:
    """Choose the measure of a goal. Only the first seed counts, so more seeds do not change it."""
    runs = [variant["runs"][0] for variant in variants]
    if goal == "wait":
        return _WAIT
    if goal == "swing":
        # A floor or a battery hides the swing only from the meter.
        return BY_KEY["facility.swing_w" if meter_differs(runs) else "power.swing_w"]
    if goal == "cost":
        return cost_measure(runs)
    if compute_per_token_differs(variants):
        return TOKEN_RATE
    weights_vary = any(key.endswith("priority") for each in variants for key in each["settings"])
    return _throughput_measure(runs, weights_vary)


def compute_per_token_differs(variants: Sequence[Entry]) -> bool:
    """Whether useful GPU time misleads, as when one layout recomputes and another does not."""
    runs = [variant["runs"][0] for variant in variants]
    if not TOKEN_RATE.mean(runs):
        return False
    keys = (key for variant in variants for key in variant["settings"])
    if any(_LAYOUT_KEYS.intersection(key.split(".")) for key in keys):
        return True
    # Scenario files have no settings to go by. With several jobs, their mix moves the figure too.
    if not all(run["jobs"]["submitted"] == 1 and run["models"]["tokens"] for run in runs):
        return False
    gpu_s_per_token = [run["gpu_seconds"]["compute"] / run["models"]["tokens"] for run in runs]
    tolerance = _LEAST_LAYOUT_EFFECT + max(map(_share_of_cut_iterations, runs))
    return bool(max(gpu_s_per_token) > (1 + tolerance) * min(gpu_s_per_token))


def _share_of_cut_iterations(run: Summary) -> float:
    """An iteration that the run's end cuts has compute, but no tokens."""
    return 0.0 if _finished(run) else float(1 / run["jobs"]["iterations"])


def cost_measure(runs: Sequence[Summary]) -> Measure:
    """The cost of a useful GPU-hour, with as many of its parts as the runs have prices for."""
    if _GPU_COST.mean(runs) is None and _POWER_COST.mean(runs) is not None:
        return _POWER_COST
    if all_in_differs(runs):
        return _ALL_IN_COST
    return _GPU_COST


def _throughput_measure(runs: Sequence[Summary], weights_vary: bool) -> Measure:
    """Utilization, unless it hides that variants differ in their GPUs or in the work's worth."""
    utilization = leading(runs)
    same_gpus = len({run["gpus"] for run in runs}) <= 1
    same_time = len({run["simulated_s"] for run in runs}) <= 1
    if not same_gpus and not same_time and any(map(_finished, runs)):
        return _FINISH
    if weights_vary:
        return utilization
    if not same_gpus:
        return _OUTPUT
    if same_time and utilization.key == "utilization" and _mean_priority_differs(runs):
        return _OUTPUT
    return utilization


def _finished(run: Summary) -> bool:
    jobs = run["jobs"]
    return jobs["submitted"] > 0 and not jobs["rejected"] and not unfinished_jobs(jobs)


def _mean_priority_differs(runs: Sequence[Summary]) -> bool:
    worth = [run[_OUTPUT.key] / run["utilization"] for run in runs if run["utilization"]]
    return bool(worth) and not math.isclose(min(worth), max(worth), rel_tol=_NEGLIGIBLE_SHARE)


def _merit(variant: Entry, measure: Measure) -> tuple[float, int, str]:
    """The least goes first. Among equals, fewer GPUs win, and then the label decides."""
    mean = measure.mean(variant["runs"])
    assert mean is not None
    rounded = float(f"{mean:.9g}")  # keeps floating-point error out of ties
    return -measure.better * rounded, variant["runs"][0]["gpus"], variant["label"]


def _undone_work(runs_by_index: dict[int, Sequence[Summary]], measure: Measure) -> dict[int, str]:
    """Find the variants whose measure may be flattered by work that others do and they do not."""
    barred: dict[int, str] = {}
    for key, verb in _UNDONE_WORK.items():
        left = {index: runs for index, runs in runs_by_index.items() if index not in barred}
        counts = {index: _mean_count(runs, key) for index, runs in left.items()}
        fewest = min(counts.values(), default=0)
        excess = {index: jobs - fewest for index, jobs in counts.items() if jobs > fewest}
        suspects = list(excess)
        if key == "jobs.unstarted":
            suspects = _flattered_by_unstarted(left, excess, measure)
        for index in suspects:
            noun = "job" if counts[index] == 1 else "jobs"
            barred[index] = f"{verb} {count(counts[index])} {noun}"
    return barred


def _mean_count(runs: Sequence[Summary], key: str) -> float:
    return fmean(figure(run, key) or 0 for run in runs)


def _flattered_by_unstarted(
    runs_by_index: dict[int, Sequence[Summary]], excess: dict[int, float], measure: Measure
) -> list[int]:
    """Of the variants with an `excess` of jobs that never start, list those that may gain by it.

    A busy cluster always has a queue when its run ends, so a longer queue alone bars nobody.
    """
    lengths_s = {run["simulated_s"] for runs in runs_by_index.values() for run in runs}
    if len(lengths_s) > 1 or measure.key.endswith("swing_w"):
        return list(excess)
    if measure != _WAIT:  # in a fixed time, starting fewer jobs adds no output
        return []
    waits_s = [_WAIT.mean(runs) for index, runs in runs_by_index.items() if index not in excess]
    to_beat_s = min((wait_s for wait_s in waits_s if wait_s is not None), default=math.inf)
    return [
        index
        for index, jobs in excess.items()
        if _wait_at_worst_s(runs_by_index[index], jobs) >= to_beat_s
    ]


def _wait_at_worst_s(runs: Sequence[Summary], unstarted: float) -> float:
    """The mean wait, if so many more jobs had waited for the whole run."""
    not_started = _mean_count(runs, "jobs.rejected") + _mean_count(runs, "jobs.unstarted")
    started = _mean_count(runs, "jobs.submitted") - not_started
    total_s = started * (_WAIT.mean(runs) or 0) + unstarted * float(runs[0]["simulated_s"])
    return total_s / (started + unstarted)


def differ(measure: Measure, runs: Sequence[Summary], others: Sequence[Summary]) -> bool:
    """Tell whether two variants differ by more than the seeds' noise and the runs' own errors."""
    values = measure.values(runs)
    other_values = measure.values(others)
    difference = paired(values, other_values)
    if difference is None or difference["noise"]:
        return False
    negligible = _NEGLIGIBLE_SHARE * max(abs(fmean(values)), abs(fmean(other_values)))
    errors = measure.error(runs) + measure.error(others)
    return abs(difference["mean"]) > max(negligible, errors)


def worsened(
    measures: Sequence[Measure],
    before: Sequence[Summary],
    after: Sequence[Summary],
    least_share: float = _NOTICEABLE_SHARE,
) -> list[Measure]:
    """List the measures that are worse `after` than `before`, by over this share of them."""
    worse = []
    for measure in measures:
        old = measure.mean(before)
        new = measure.mean(after)
        if old is None or new is None:
            continue
        worsening = measure.better * (old - new)
        if worsening > least_share * abs(old) and differ(measure, before, after):
            worse.append(measure)
    return worse
