"""The main findings of one run: utilization, losses, the queue, power and the jobs' phases."""

from collections.abc import Iterator, Mapping
from typing import Any

from twin.core.errors import counted
from twin.report.findings.breaches import time_over_cap
from twin.report.formatting import duration, gpu_hours, number, percent, watts
from twin.report.runs import has_gpu_time, main_utilization, stops_at_last_submission
from twin.report.time_classes import losses
from twin.results.record import Record
from twin.results.summary import caps_the_meter, defined

PARTIAL = "These results are partial: the simulation was interrupted."
VERDICTS = {
    "calm": "The jobs' peaks add up little more than by chance",
    "locked": "The jobs lock in phase",
    "clustered": "The jobs lock into groups that take turns",
    "hunting": "The jobs are not in phase, but the power controller oscillates (it hunts)",
    "started_together": "The jobs are in phase because they started together. They are not locked",
    "dominant_job": "One job causes most of the swing in the site's power",
    "unknown": "There are too few steady iterations to judge the jobs' phases",
}

MIN_SHOWN_SHARE = 5e-4  # a smaller share would be shown as 0.0%
_MAX_NAMED_LOSSES = 3
_RUNNING_STATES = ("running", "requeued")
_IN_STEP_R1 = 0.9
_MUCH_OF_THE_TIME = 1 / 3  # two independent jobs are in step for a little less


def run_findings(run: Record) -> list[str]:
    """Describe the run's own figures, without comparing them with anything."""
    if not has_gpu_time(run):
        return ["No GPU time was measured."]
    return [
        *seed_findings(run),
        *_gpu_time(run),
        *queue_findings(run),
        _power(run),
        phase_finding(run),
    ]


def largest_losses(run: Record) -> str:
    """Name the largest losses of GPU time, with their shares. It is empty if there are none."""
    largest = losses(run)[:_MAX_NAMED_LOSSES]
    return ", ".join(
        f"{loss.label} ({percent(loss.share)})" for loss in largest if loss.share >= MIN_SHOWN_SHARE
    )


def verdict_text(run: Record) -> str:
    """Put the verdict in words that the run's coherence does not contradict, without a full stop.

    A few jobs can be in step and still be calm: even by chance, their peaks often coincide.
    """
    verdict = run.summary["power"]["verdict"]
    in_step_share = float((run.coherence.r1 >= _IN_STEP_R1).mean())
    if verdict == "calm" and in_step_share >= _MUCH_OF_THE_TIME:
        return (
            f"The jobs are in step for {in_step_share:.0%} of the measured time,"
            " but over the whole run that adds little to the swing"
        )
    return VERDICTS[verdict]


def phase_finding(run: Record) -> str:
    """Say whether the jobs swing in phase, and by how much."""
    power = run.summary["power"]
    sentences = [f"{verdict_text(run)}."]
    if power["swing_w"]:
        sentences.append(f"The typical swing is {watts(power['swing_w'])}.")
    if power["amplification"] is not None:
        times = number(power["amplification"])
        sentences.append(f"Power varies {times} times as much as it would with independent jobs.")
    if power["r1"] is not None:
        sentences.append(
            f"The jobs' coherence is {number(power['r1'])}, where 1 means that all compute"
            f" together and chance gives {number(power['r_floor'])}."
        )
    return " ".join(sentences)


def seed_findings(run: Record) -> Iterator[str]:
    """Give the spread over the seeds, if the run has several."""
    seeds = run.summary.get("seeds")
    if not seeds:
        return
    if any(each["finish_s"] is not None for each in seeds["runs"]):
        spread = (
            f"the median finish is {_finish(seeds, 'median')};"
            f" the 90th percentile is {_finish(seeds, 'p90')}."
        )
    else:
        utilizations = [each["utilization"] or 0 for each in seeds["runs"]]
        spread = (
            f"utilization ranges from {percent(min(utilizations))} to {percent(max(utilizations))}."
            " There is no finish date, because some work does not end."
        )
    yield (
        f"Over {counted(seeds['count'], 'seed')}, {spread}"
        f" The other figures are for seed {run.summary['seed']} only."
    )


def _finish(seeds: Mapping[str, Any], percentile: str) -> str:
    finish_s = seeds["finish_s"][percentile]
    if finish_s is None:
        return "not within the run"
    text = f"after {duration(finish_s)}"
    date = seeds["finish_date"][percentile]
    if date:
        text += f", on {date}"
    cost = seeds["cost"][percentile]
    if cost is not None:
        text += f", at a cost of {number(cost)}"
    return text


def _gpu_time(run: Record) -> Iterator[str]:
    total = gpu_hours(run.summary["gpu_seconds"]["total"])
    overall = f"{percent(run.summary['utilization'])} of {total} GPU-hours"
    if stops_at_last_submission(run):
        yield (
            f"Utilization was {percent(main_utilization(run))} up to the last submission,"
            f" and {overall} in all."
        )
    else:
        yield f"{overall} did useful work."
    lost = largest_losses(run)
    if lost:
        yield f"The largest losses of GPU time: {lost}."


def queue_findings(run: Record) -> Iterator[str]:
    """Say what became of the jobs, and what the services lacked."""
    jobs = run.summary["jobs"]
    if jobs["submitted"]:
        yield f"{job_outcomes(run)}; {waits(run)}."
    unmet_gpu_s = run.summary["services"]["unmet_gpu_s"]
    if unmet_gpu_s:
        yield f"Services got {gpu_hours(unmet_gpu_s)} GPU-hours less than they needed."


def job_outcomes(run: Record) -> str:
    """Say how many jobs completed, were given up or still run, as a clause."""
    jobs = run.summary["jobs"]
    text = f"{jobs['completed']:,} of {counted(jobs['submitted'], 'job')} completed"
    if jobs.get("aborted"):
        text += f" and {jobs['aborted']:,} had to be given up"
    for key, what in (("timed_out", "timed out"), ("preempted", "cancelled by preemption")):
        if jobs.get(key):
            text += f", with {jobs.get(key):,} {what}"
    running = int(run.jobs.state.isin(_RUNNING_STATES).sum())
    if running:
        text += f", with {running:,} still running at the end"
    return text


def waits(run: Record) -> str:
    """Say how long jobs wait, and how many never start, as a clause."""
    jobs = run.summary["jobs"]
    never_started = jobs["unstarted"] + jobs["rejected"]
    typical = (
        f"the mean wait is {duration(jobs['mean_wait_s'])},"
        f" and the 99th percentile is {duration(jobs['p99_wait_s'])}"
    )
    if not never_started:
        return typical if jobs["waited"] else "no job had to wait"
    text = f"{counted(never_started, 'job')} never started"
    if jobs["waited"]:
        return f"{text}; for the others, {typical}"
    if never_started < jobs["submitted"]:
        return f"{text}, and the others started at once"
    return text


def _power(run: Record) -> str:
    power = run.summary["power"]
    text = f"Power averaged {watts(power['mean_w'])} and peaked at {watts(power['peak_w'])}"
    if caps_the_meter(run.summary):  # the meter's finding gives the cap
        return f"{text}."
    caps_w = run.power.cap_w
    cap_changed = caps_w.round().nunique(dropna=False) > 1
    if cap_changed:
        return (
            f"{text}. The cap changed during the run, to as low as {watts(caps_w.min())},"
            f" and was exceeded for {time_over_cap(run)}."
        )
    if power["over_cap_s"]:
        excess = percent(defined(power["peak_w"]) / defined(power["cap_w"]) - 1)
        return (
            f"{text}, {excess} above the {watts(power['cap_w'])} cap,"
            f" which it exceeded for {time_over_cap(run)}."
        )
    if power["cap_w"]:
        return f"{text}, within the {watts(power['cap_w'])} cap."
    return f"{text}."
