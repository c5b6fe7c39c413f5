"""Findings on time lost inside jobs: models, the host, failures and checkpoints."""

from collections.abc import Iterator

import pandas as pd

from twin.core.errors import counted
from twin.core.units import digits
from twin.report.findings.layouts import layout_findings
from twin.report.formatting import duration, percent
from twin.report.time_classes import gpu_seconds
from twin.results.job_columns import class_gpu_s
from twin.results.record import Record

# At the best interval, writing checkpoints and repeating lost work take about the same time.
# The interval is called poor if one takes this many times as long as the other.
_POOR_RATIO = 3
_MIN_INTERRUPTIONS = 20  # with fewer, the lost work is too random to judge the interval by
_LARGE_HOST_SHARE = 0.05  # of all GPU time

_REST_OF_ITERATION = ("throttle", "straggler", "communication", "data_wait", "copy", "host")


def idle_findings(run: Record) -> Iterator[str]:
    """Say what models, the host, failures and checkpoints cost, for those that the run has."""
    yield from layout_findings(run)
    yield from _models(run)
    yield from _host(run)
    yield from _failures(run)
    yield from _checkpoints(run)


def _models(run: Record) -> Iterator[str]:
    models = run.summary.get("models")
    if models:
        text = (
            f"Jobs given as a model trained on {digits(models['tokens_per_s'])} tokens a second,"
            f" at a model FLOP/s utilization (MFU) of {percent(models['mfu'])} within their"
            " iterations."
        )
        if gpu_seconds(run, "straggler"):
            text += (
                " Pipeline bubbles, and waits for replicas with more to do, count as stragglers."
            )
        yield text


def _host(run: Record) -> Iterator[str]:
    if gpu_seconds(run, "host") > _LARGE_HOST_SHARE * run.summary["gpu_seconds"]["total"]:
        yield (
            f"For {_share(run, 'host')} of all GPU time, GPUs waited for the host to launch work."
            " Larger batches, torch.compile and CUDA graphs can shorten that; twin cannot say by"
            " how much. Profiling slows the host, so a figure from a trace is too high."
        )


def _failures(run: Record) -> Iterator[str]:
    summary = run.summary
    if not summary["failures"]:
        return
    failures = counted(summary["failures"]["nodes"], "node failure")
    interruptions = summary["jobs"]["interruptions"]
    if not interruptions:
        yield f"No job was interrupted, with {failures}."
        return
    mean_interval_s = summary["gpu_seconds"]["total"] / summary["gpus"] / interruptions
    yield (
        f"{failures} caused {counted(interruptions, 'interruption')} of jobs,"
        f" one per {duration(mean_interval_s)}. Of all GPU time, {_share(run, 'lost_work')} was"
        f" spent on work that was lost, {_share(run, 'restart')} on starting up"
        f" and {_share(run, 'down')} on nodes that were down."
    )
    if shrinks := summary["failures"].get("shrinks"):
        growths = counted(summary["failures"]["growths"], "time")
        yield f"Elastic jobs shrank {counted(shrinks, 'time')}, and grew again {growths}."


def _checkpoints(run: Record) -> Iterator[str]:
    checkpoint_gpu_s = run.summary["gpu_seconds"]["checkpoint"]
    if not checkpoint_gpu_s:
        return
    text = f"Checkpoints blocked {_share(run, 'checkpoint')} of all GPU time."
    jobs = run.jobs[run.jobs.checkpoint_gpu_s > 0]
    if run.summary["jobs"]["interruptions"] and jobs.failures.sum() >= _MIN_INTERRUPTIONS:
        repeated_gpu_s = _repeated_gpu_s(jobs)
        if checkpoint_gpu_s > _POOR_RATIO * repeated_gpu_s:
            text += " That is far more than the work lost, so they may be too frequent or slow."
        elif repeated_gpu_s > _POOR_RATIO * checkpoint_gpu_s:
            text += " Far more work than that was lost to failures, so they may be too rare."
    yield text


def _repeated_gpu_s(jobs: pd.DataFrame) -> float:
    """The whole time of the iterations that were lost. The ledger counts only their compute."""
    lost_gpu_s = jobs.lost_work_gpu_s.sum()
    compute_gpu_s = jobs.compute_gpu_s.sum() + lost_gpu_s
    if not compute_gpu_s:
        return 0.0
    iterating_gpu_s = sum(class_gpu_s(jobs, _REST_OF_ITERATION).sum(), start=compute_gpu_s)
    return float(lost_gpu_s * iterating_gpu_s / compute_gpu_s)


def _share(run: Record, time_class: str) -> str:
    gpu_s = run.summary["gpu_seconds"]
    return percent(gpu_s[time_class] / gpu_s["total"])
