"""What went wrong in a run, or makes its figures doubtful, as sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from twin.core.errors import counted, first_few
from twin.core.time import SECOND
from twin.core.units import ENERGY, POWER, roughly, seconds
from twin.engine.simulation import Simulation
from twin.engine.summary.accuracy import accuracy_warnings
from twin.engine.summary.jobs import job_mfu
from twin.engine.summary.layouts import jobs_with_split_groups
from twin.engine.summary.power import meter_warnings
from twin.results.grid import breaks_on_failure
from twin.results.outcomes import JobState
from twin.results.summary import (
    Accuracy,
    FacilityFigures,
    JobFigures,
    PowerFigures,
    defined,
    unfinished_jobs,
)
from twin.scenario.scenario import changes, fills_a_feed

_MANY_FAILURES = 50  # in a row, without a checkpoint
_OVER_CAP = 1.005  # a loop that holds its cap settles closer than this
_BRIEF_CAP = 0.05  # of the capped time; a loop may not have settled in less
_MUCH_STORED = 0.01  # of the energy at the meter; less does not change how its figures read
_FP8_RATE = 2  # over the 16-bit rate, which MFU is counted against


def warnings(
    run: Simulation,
    jobs: JobFigures,
    power: PowerFigures,
    facility: FacilityFigures,
    accuracy: Accuracy,
) -> list[str]:
    return [
        *_of_interruption(run),
        *run.prepared.warnings,
        *_of_recorded_starts(run),
        *_of_waiting_jobs(run),
        *_of_warmup(run),
        *_of_failed_jobs(run),
        *_of_stopped_jobs(run),
        *_of_early_end(run, jobs),
        *_of_impossible_speed(run),
        *_of_split_groups(run),
        *_of_elastic_restart(run),
        *_of_site_cap(run),
        *meter_warnings(run.datacenter),
        *_of_grid_limits(run),
        *_of_domain_caps(run, power),
        *_of_battery_charge(facility),
        *_of_stored_heat(run, power, facility),
        *accuracy_warnings(run, accuracy),
    ]


def _of_split_groups(run: Simulation) -> Iterator[str]:
    jobs = list(jobs_with_split_groups(run.prepared, run.runner.outcomes))
    what = "had parallel groups split between NVLink domains, for lack of room in whole ones"
    yield from _about(run, jobs, what)


def _of_elastic_restart(run: Simulation) -> Iterator[str]:
    failures = run.prepared.scenario.failures
    is_elastic = failures and failures.elastic
    if is_elastic and not any(job.is_moldable and not job.nodes for job in run.prepared.jobs):
        yield "failures.elastic has no effect: no job that is not pinned has gpus: {min, max}."


def _about(run: Simulation, jobs: Sequence[int], what: str) -> Iterator[str]:
    if jobs:
        names = first_few(run.prepared.jobs[job].name for job in jobs)
        yield f"{counted(len(jobs), 'job')} ({names}) {what}."


def _of_interruption(run: Simulation) -> Iterator[str]:
    if run.interrupted:
        reached = seconds(run.marks["end"].time_ns / SECOND)
        yield f"The run was interrupted at {reached} of simulated time. Its figures end there."


def _of_recorded_starts(run: Simulation) -> Iterator[str]:
    if run.prepared.scenario.scheduler.policy != "recorded":
        return
    delays_ns = []
    for index, outcome in run.runner.outcomes.items():
        job = run.prepared.jobs[index]
        if job.recorded_start_ns is not None:
            delay_ns = outcome.start_ns - max(job.recorded_start_ns, job.submit_ns)
            if delay_ns > 0:
                delays_ns.append(delay_ns)
    if delays_ns:
        yield (
            f"{counted(len(delays_ns), 'job')} started later than recorded, by up to"
            f" {seconds(max(delays_ns) / SECOND)}: the record needs more GPUs than were free."
            " Check the cluster's size and pools."
        )


def _of_waiting_jobs(run: Simulation) -> Iterator[str]:
    crowded_out = set(run.scheduler.crowded_out)
    why = "services never leave enough GPUs for long enough"
    yield from _about(run, sorted(crowded_out), f"never started: {why}. The waits leave them out")
    out_of_nodes = set(run.scheduler.out_of_nodes) - run.runner.outcomes.keys()
    why = "nodes that never come back leave too few GPUs"
    yield from _about(run, sorted(out_of_nodes), f"never started: {why}. The waits leave them out")
    if not run.interrupted and not fills_a_feed(run.prepared.scenario):
        accounted_for = crowded_out | out_of_nodes | run.runner.outcomes.keys()
        queued = [
            each.id
            for each in run.prepared.requests
            if each.id not in accounted_for and run.prepared.jobs[each.id].withdrawn_ns is None
        ]
        why = "still queued at the end"
        yield from _about(run, queued, f"never started: {why}. The waits leave them out")


def _of_warmup(run: Simulation) -> Iterator[str]:
    if run.prepared.scenario.warmup_ns and not run.marks["end"].total_ns:
        yield "The run ended within its warm-up, so nothing was measured."


def _of_failed_jobs(run: Simulation) -> Iterator[str]:
    runner = run.runner
    ended = [job for job, outcome in runner.outcomes.items() if outcome.state is JobState.CUT_OFF]
    yield from _about(run, ended, "could not reach all their nodes, and ended as cut_off")
    stalled = [job for job in runner.ever_cut_off if job not in ended]
    yield from _about(run, stalled, "stalled while a link was cut")
    given_up = sorted(runner.outcomes.keys() & run.scheduler.out_of_nodes)
    why = "nodes that never come back leave too few GPUs"
    yield from _about(run, given_up, f"did not finish, and ended as failed: {why}")
    if not run.prepared.scenario.duration_ns and not run.interrupted:
        outcomes = runner.outcomes.items()
        requeued = [job for job, outcome in outcomes if outcome.state is JobState.REQUEUED]
        yield from _about(run, requeued, "did not finish: they found no GPUs once requeued")
    stuck = [job for job, each in runner.retries.items() if each.without_progress >= _MANY_FAILURES]
    how_often = f"over {_MANY_FAILURES} times without a checkpoint"
    yield from _about(run, stuck, f"failed too often to make progress: {how_often}")


def _of_stopped_jobs(run: Simulation) -> Iterator[str]:
    endings = {
        JobState.TIMED_OUT: "reached their time limit, and ended as timed_out",
        JobState.PREEMPTED: "were preempted and cancelled, and ended as preempted",
    }
    for state, what in endings.items():
        stopped = [job for job, outcome in run.runner.outcomes.items() if outcome.state is state]
        yield from _about(run, stopped, what)


def _of_early_end(run: Simulation, jobs: JobFigures) -> Iterator[str]:
    if run.interrupted:
        return
    end_ns = run.marks["end"].time_ns
    duration_ns = run.prepared.scenario.duration_ns
    if run.failures and run.failures.found_livelock:
        yield "The run ended early: nodes fail too often for any job to make progress."
    elif duration_ns and end_ns < duration_ns:
        yield "The run ended early, when its last job was given up."
    elif not duration_ns and unfinished_jobs(jobs):
        undone = counted(unfinished_jobs(jobs), "job")
        yield (
            f"The run ended at {seconds(end_ns / SECOND)} with the work of {undone} undone, since"
            " none could run any more. Utilization, energy and cost cover only that time."
        )


def _of_impossible_speed(run: Simulation) -> Iterator[str]:
    too_fast = []
    for job, outcome in run.runner.outcomes.items():
        if not outcome.layout:
            continue
        most_mfu = 1
        if outcome.layout.precision == "fp8":
            most_mfu = _FP8_RATE
        if job_mfu(outcome) > most_mfu:
            too_fast.append(job)
    what = "ran faster than the GPUs' rated FLOP/s allow. Check speed_factor, spread and jitter"
    yield from _about(run, too_fast, what)


def _of_site_cap(run: Simulation) -> Iterator[str]:
    capped = run.datacenter.trace.capped.series().dropna(subset="cap_w")
    for _, under_one_cap in capped.groupby(capped.cap_w.round()):
        mean_w = np.average(under_one_cap.mean_w, weights=under_one_cap.span_s)
        cap_w = under_one_cap.cap_w.iloc[0]
        is_brief = under_one_cap.span_s.sum() <= _BRIEF_CAP * capped.span_s.sum()
        if mean_w > _OVER_CAP * cap_w and not is_brief:
            yield f"The cap does not hold: mean power is {_over_cap(mean_w, cap_w)}."


def _of_grid_limits(run: Simulation) -> Iterator[str]:
    grid = run.datacenter.trace.grid
    if not grid:
        return
    measured_ns = run.marks["end"].time_ns - run.prepared.scenario.warmup_ns
    is_sampled = run.datacenter.trace.waveform.stepped_ns < measured_ns
    for name, figures in grid.figures().items():
        if figures["breach_s"]:
            at_least = "at least " if is_sampled else ""
            how_long = seconds(figures["breach_s"])
            yield f"The limit power.grid.{name} was broken for {at_least}{how_long}."
        elif breaks_on_failure(figures):
            yield (
                f"The limit power.grid.{name} would be broken if the largest job failed and"
                f" restarted: {roughly(defined(figures['failure_w']), POWER)} against"
                f" {roughly(defined(figures['limit_w']), POWER)}."
            )


def _of_domain_caps(run: Simulation, power: PowerFigures) -> Iterator[str]:
    scenario = run.prepared.scenario
    specs = [scenario.power, *(after.power for _, after in changes(scenario))]
    for kind, domain in enumerate(power["domains"]):
        cap_w = max(spec.domains[kind].cap_w for spec in specs)
        mean_w = domain["highest_mean_w"]
        if mean_w and mean_w > _OVER_CAP * cap_w:
            over = _over_cap(mean_w, cap_w)
            yield f"The cap of a {domain['name']} does not hold: its mean power is {over}."


def _of_battery_charge(facility: FacilityFigures) -> Iterator[str]:
    change_j = facility.get("battery_change_j")
    if not change_j or abs(change_j) <= _MUCH_STORED * defined(facility["energy_j"]):
        return
    direction = "less" if change_j < 0 else "more"
    yield (
        f"The battery ended with {roughly(abs(change_j), ENERGY)} {direction} charge than it began"
        " with. The energy at the meter counts the return to that charge, but its mean, peak and"
        " grid figures do not. Use a longer run, or a warm-up."
    )


def _of_stored_heat(
    run: Simulation, power: PowerFigures, facility: FacilityFigures
) -> Iterator[str]:
    cooling = run.prepared.scenario.power.cooling
    if not cooling or not facility["pue"]:
        return
    heat_j = defined(power["energy_j"]) + (facility["floor_j"] or 0)
    steady_pue = run.prepared.scenario.power.steady_pue + (facility["battery_loss_j"] or 0) / heat_j
    if abs(facility["pue"] - steady_pue) > _MUCH_STORED * steady_pue:
        yield (
            f"Cooling lags the load, and this run is too short for it to catch up. PUE is"
            f" {facility['pue']:.2f}, but removing just the heat of this run would give"
            f" {steady_pue:.2f}. Use a longer run, or a warm-up."
        )


def _over_cap(mean_w: float, cap_w: float) -> str:
    return f"{roughly(mean_w, POWER)} under a cap of {roughly(cap_w, POWER)}"
