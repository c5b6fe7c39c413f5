"""A finished simulation's waits beside the recorded ones. Recorded starts never steer the run."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from twin.analysis.backtest.agreement import agreement, trust
from twin.analysis.backtest.gaps import Record, gaps
from twin.core.time import SECOND
from twin.engine.rerun import MOVED_BY_NS
from twin.engine.simulation import Simulation
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.estimates import requested_ns
from twin.results.summary import Backtest
from twin.scenario.site_rules import DEFAULT_QOS


def can_backtest(prepared: PreparedRun) -> bool:
    return prepared.has_rules and any(job.recorded_start_ns is not None for job in prepared.jobs)


def backtest(run: Simulation, waits_if_moved_ns: Mapping[int, int] | None) -> Backtest | None:
    """Score the jobs that were submitted after the warm-up, and that started in both schedules."""
    prepared = run.prepared
    record = _record(run)
    lead_in_s = prepared.scenario.warmup_ns / SECOND
    after_lead_in = record.jobs[record.jobs.submit_s >= lead_in_s]
    scored = after_lead_in.dropna(subset="simulated_start_s")
    if scored.empty:
        return None
    recorded_s = scored.start_s - scored.submit_s
    simulated_s = scored.simulated_start_s - scored.submit_s
    waits = scored[["submit_s"]].assign(first_s=recorded_s, second_s=simulated_s)
    with_record = agreement(waits)

    with_itself = None
    if waits_if_moved_ns:
        moved_s = pd.Series(waits_if_moved_ns) / SECOND
        both = waits.assign(first_s=simulated_s, second_s=moved_s).dropna()
        with_itself = agreement(both) if len(both) else None
    return Backtest(
        trust=trust(with_record, recorded_s),
        lead_in_s=lead_in_s,
        **with_record,
        never_started=len(after_lead_in) - len(scored),
        recorded_mean_wait_s=float(recorded_s.mean()),
        simulated_mean_wait_s=float(simulated_s.mean()),
        recorded_p90_wait_s=float(recorded_s.quantile(0.9)),
        simulated_p90_wait_s=float(simulated_s.quantile(0.9)),
        moved_by_s=MOVED_BY_NS / SECOND,
        with_itself=with_itself,
        gaps=gaps(record, prepared.scenario, prepared.site),
    )


def _record(run: Simulation) -> Record:
    prepared = run.prepared
    node_sets: dict[int, int] = {}
    nodes_of_job = {request.id: request.nodes for request in prepared.requests}
    jobs = {}
    runs = []
    for index, job in enumerate(prepared.jobs):
        if job.recorded_start_ns is None:
            continue
        node_set = node_sets.setdefault(nodes_of_job.get(index, 0), len(node_sets))
        start_ns = max(job.recorded_start_ns, job.submit_ns)
        starts_ns = [start_ns, *(each.next_start_ns for each in job.earlier_attempts)]
        lengths_ns = [*(each.duration_ns for each in job.earlier_attempts), job.duration_ns or 0]
        for from_ns, length_ns in zip(starts_ns, lengths_ns, strict=True):
            runs.append((from_ns / SECOND, (from_ns + length_ns) / SECOND, job.full_size, node_set))

        outcome = run.runner.outcomes.get(index)
        eligible_ns = min(max(job.eligible_ns, job.submit_ns), start_ns)
        if job.after or job.throttle:  # when it became eligible is not known, but why is
            eligible_ns = start_ns
        times_ns = (
            *(job.submit_ns, eligible_ns, start_ns, start_ns + lengths_ns[0]),
            requested_ns(job) or nan,
            outcome.start_ns if outcome else nan,
            (outcome.end_ns or run.env.now_ns) if outcome else nan,
        )
        preempted = any(each.preempted for each in job.earlier_attempts)
        times_s = [time_ns / SECOND for time_ns in times_ns]
        qos = job.qos or DEFAULT_QOS
        jobs[index] = (*times_s, job.full_size, job.user, qos, preempted, node_set)
    columns = [
        *("submit_s", "eligible_s", "start_s", "end_s", "limit_s"),
        *("simulated_start_s", "simulated_end_s", "gpus", "user", "qos", "preempted", "node_set"),
    ]
    return Record(
        pd.DataFrame(list(jobs.values()), index=list(jobs), columns=columns),
        pd.DataFrame(runs, columns=["start_s", "end_s", "gpus", "node_set"]),
        list(node_sets),
    )
