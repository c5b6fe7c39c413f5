"""A finished simulation's figures of its batch jobs, and the table with a row for each."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from twin.core.time import SECOND
from twin.engine.cluster.wait_log import NOBODY, WaitLog
from twin.models.jobs import Job
from twin.models.ledger import JOB_CLASSES
from twin.models.waits import CAUSES, WAIT_COLUMNS
from twin.policies.scheduling.admission import PreparedRun
from twin.results.job_columns import with_dates, with_totals
from twin.results.outcomes import JobState, Outcome
from twin.results.summary import JobFigures, ModelFigures, RecordedWaits

Outcomes = Mapping[int, Outcome]  # of the jobs that started, by their index

_LEDGER = tuple(f"{name}_gpu_s" for name in JOB_CLASSES)
_RATES = ("allreduce_bytes_per_s", "tree_packing_bytes_per_s", "cut_set_bytes_per_s")
# The columns in the order in which a row is made.
_TEXTS = ("name", "state", "user", "kind", "pool", "gpu", "nodes", "limit")
_GIVEN = ("gpus", "submit_s", "priority", "recorded_start_s")
_TOTALS = ("iterations", "energy_j", "failures", *_LEDGER)
_TIMES_AND_RATES = ("start_s", "end_s", "mean_step_s", *_RATES, "mfu", "tokens_per_s")
# And in the order of the file.
_COLUMNS = (
    *("name", "gpus", "submit_s", "start_s", "end_s", "state", "iterations", "energy_j"),
    *("priority", "user", "kind", "pool", "gpu", "nodes", "mean_step_s", "failures"),
    *_LEDGER,
    *_RATES,
    *("limit", "mfu", "tokens_per_s", "recorded_start_s"),
)


def job_figures(prepared: PreparedRun, outcomes: Outcomes, waits: WaitLog) -> JobFigures:
    waits_ns = []
    completion_times_ns = []
    for job, outcome in outcomes.items():
        submit_ns = prepared.jobs[job].submit_ns
        waits_ns.append(outcome.start_ns - submit_ns)
        if outcome.state is JobState.COMPLETED and outcome.end_ns is not None:
            completion_times_ns.append(outcome.end_ns - submit_ns)
    iterations = sum(outcome.usage.iterations for outcome in outcomes.values())
    iteration_ns = sum(outcome.usage.iteration_ns for outcome in outcomes.values())
    states = Counter(outcome.state for outcome in outcomes.values())
    by_cause_s = (waits.by_cause_ns[list(outcomes)] / SECOND).sum(axis=0)
    return JobFigures(
        submitted=prepared.submitted,
        completed=len(completion_times_ns),
        rejected=prepared.rejected,
        unstarted=prepared.submitted - prepared.rejected - len(outcomes),
        aborted=states[JobState.FAILED] + states[JobState.CUT_OFF],
        timed_out=states[JobState.TIMED_OUT],
        preempted=states[JobState.PREEMPTED],
        withdrawn=len(prepared.jobs) - prepared.submitted,
        preemptions=sum(outcome.usage.preemptions for outcome in outcomes.values()),
        requeues=sum(outcome.usage.requeues for outcome in outcomes.values()),
        interruptions=sum(outcome.usage.failures for outcome in outcomes.values()),
        waited=sum(wait_ns > 0 for wait_ns in waits_ns),
        mean_wait_s=_mean_s(sum(waits_ns), len(waits_ns)),
        p99_wait_s=_p99_s(waits_ns),
        wait_s_by_cause=dict(zip(CAUSES, by_cause_s.tolist(), strict=True)),
        mean_jct_s=_mean_s(sum(completion_times_ns), len(completion_times_ns)),
        iterations=iterations,
        mean_step_s=_mean_s(iteration_ns, iterations),
    )


def recorded_waits(prepared: PreparedRun, outcomes: Outcomes) -> RecordedWaits:
    waits_ns = []
    for index in outcomes:
        job = prepared.jobs[index]
        if job.recorded_start_ns is not None:
            waits_ns.append(max(job.recorded_start_ns - job.submit_ns, 0))
    mean_wait_s = _mean_s(sum(waits_ns), len(waits_ns))
    return RecordedWaits(mean_wait_s=mean_wait_s, p99_wait_s=_p99_s(waits_ns))


def _mean_s(total_ns: int, count: int) -> float | None:
    if not count:
        return None
    return total_ns / count / SECOND


def _p99_s(times_ns: Sequence[int]) -> float | None:
    if not times_ns:
        return None
    return float(np.percentile(times_ns, 99)) / SECOND


def model_figures(outcomes: Outcomes, measured_s: float) -> ModelFigures | None:
    tokens = 0
    flops = 0
    rated_flops = 0.0
    for outcome in outcomes.values():
        layout = outcome.layout
        if layout:
            usage = outcome.usage
            tokens += usage.iterations * layout.tokens_per_step
            flops += usage.iterations * layout.flops_per_step
            rated_flops += usage.rated_flops
    if not rated_flops or not measured_s:
        return None
    return ModelFigures(tokens=tokens, tokens_per_s=tokens / measured_s, mfu=flops / rated_flops)


def job_mfu(outcome: Outcome) -> float:
    """A model's MFU over all its attempts, each against the rating of the GPUs that it had."""
    usage = outcome.usage
    if not outcome.layout or not usage.rated_flops:
        return nan
    return usage.iterations * outcome.layout.flops_per_step / usage.rated_flops


def jobs_table(
    prepared: PreparedRun, outcomes: Outcomes, waits: WaitLog, end_ns: int
) -> pd.DataFrame:
    """A row for every submitted job, but for those that never ran in their trace."""
    accepted = {request.id for request in prepared.requests}
    never_ran = [0] * len(_TOTALS) + [nan] * len(_TIMES_AND_RATES)
    # Both hold row after row. An array keeps no object for each number, which a month needs.
    texts: list[str | None] = []
    numbers = array("d")
    for index, job in enumerate(prepared.jobs):
        recorded_s = _seconds(job.recorded_start_ns)
        given = [job.submit_ns / SECOND, job.profile.priority, recorded_s]
        labels = (job.user, job.kind, job.pool)
        outcome = outcomes.get(index)
        if outcome:
            limit = outcome.reach.describe_limit(outcome.limit) if outcome.reach else None
            texts += (job.name, outcome.state.value, *labels, outcome.gpu, outcome.nodes, limit)
            numbers.fromlist([outcome.gpus, *given, *_measured(job, outcome)])
        else:
            state = JobState.UNSTARTED if index in accepted else JobState.REJECTED
            texts += (job.name, state.value, *labels, None, None, None)
            numbers.fromlist([job.sizes[0], *given, *never_ran])
    names = (*_GIVEN, *_TOTALS, *_TIMES_AND_RATES)
    columns = dict(zip(names, np.reshape(numbers, (-1, len(names))).T, strict=True))
    for name in ("gpus", "iterations", "failures"):
        columns[name] = columns[name].astype(np.int64)
    for index, name in enumerate(_TEXTS):
        columns[name] = np.array(texts[index :: len(_TEXTS)], dtype=object)
    table = with_totals(pd.DataFrame({name: columns[name] for name in _COLUMNS}), end_ns / SECOND)
    origin = next((job.clock_origin for job in prepared.jobs if job.clock_origin), None)
    if origin:
        table = with_dates(table, origin)
    table = table.assign(**_wait_columns(prepared.jobs, waits), **_site_columns(prepared, outcomes))
    if prepared.submitted == len(prepared.jobs):
        return table
    return table[[job.withdrawn_ns is None for job in prepared.jobs]].reset_index(drop=True)


def _wait_columns(jobs: Sequence[Job], waits: WaitLog) -> dict[str, Any]:
    behind = [None if job == NOBODY else jobs[job].name for job in waits.behind.tolist()]
    by_cause_s = dict(zip(WAIT_COLUMNS, waits.by_cause_ns.T / SECOND, strict=True))
    return {**by_cause_s, "behind": np.array(behind, dtype=object)}


def _site_columns(prepared: PreparedRun, outcomes: Outcomes) -> dict[str, Any]:
    """Each job's account, QOS and preemptions, if any job has one."""
    jobs = prepared.jobs
    columns: dict[str, list[Any]] = {
        "account": [prepared.accounts.account_of(job) for job in jobs],
        "qos": [job.qos for job in jobs],
        "preemptions": [0] * len(jobs),
    }
    for job, outcome in outcomes.items():
        columns["preemptions"][job] = outcome.usage.preemptions
    return {name: values for name, values in columns.items() if any(values)}


def _seconds(time_ns: int | None) -> float:
    return nan if time_ns is None else time_ns / SECOND


def _measured(job: Job, outcome: Outcome) -> list[float]:
    """A job's values in the columns `_TOTALS` and `_TIMES_AND_RATES`."""
    usage = outcome.usage
    step_s = nan
    if usage.iterations:
        step_s = usage.iteration_ns / usage.iterations / SECOND
    rates = (nan, nan, nan)
    if outcome.reach:
        rates = (_allreduce_rate(job, outcome), outcome.reach.tree_packing, outcome.reach.cut_set)
    model_rates = (nan, nan)
    if outcome.layout and step_s > 0:
        model_rates = (job_mfu(outcome), outcome.layout.tokens_per_step / step_s)
    return [
        usage.iterations,
        usage.energy_j,
        usage.failures,
        *[gpu_ns / SECOND for gpu_ns in usage.gpu_ns],
        outcome.start_ns / SECOND,
        _seconds(outcome.end_ns),
        step_s,
        *rates,
        *model_rates,
    ]


def _allreduce_rate(job: Job, outcome: Outcome) -> float:
    """The rate that the job achieved under its last bounds, if it has no other collective."""
    size = job.profile.allreduce_bytes
    iterations = outcome.usage.iterations
    collective_ns = outcome.usage.collective_ns
    if outcome.before_move:
        iterations -= outcome.before_move.iterations
        collective_ns -= outcome.before_move.collective_ns
    if not size or not collective_ns or len(job.profile.collectives) > 1:
        return nan
    return size / job.pace * iterations * SECOND / collective_ns
