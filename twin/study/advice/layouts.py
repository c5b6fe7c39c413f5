"""The remedy `parallel: auto`, and what its runs are worth.

Utilization counts all compute as useful. But layouts differ in the compute that a token takes, as
when one recomputes activations. So a new layout's compute is weighed by the tokens that it trains.
"""

from typing import Any

from twin.models.llm.planning import base_layout, lay_out
from twin.models.llm.step import compute_s
from twin.scenario.fields import KeyedError
from twin.scenario.jobs import Job
from twin.scenario.scenario import Scenario
from twin.scenario.site import Site
from twin.study.advice.run_facts import RunFacts
from twin.study.run import RunResult


def auto_layout_settings(facts: RunFacts) -> dict[str, Any]:
    """The settings that leave the layout of each listed model to twin, with its batch unchanged."""
    settings: dict[str, Any] = {}
    for index, job in enumerate(facts.scenario.jobs):
        batch = _global_batch(job, facts.scenario) if job.model and job.parallel != "auto" else None
        if not batch:
            continue
        key = facts.dotted(("jobs", index))
        settings[f"{key}.parallel"] = "auto"
        if not job.global_batch:
            settings[f"{key}.global_batch"] = batch
        for name in ("micro_batch", "recompute"):
            if getattr(job, name):
                settings[f"{key}.{name}"] = None
    return settings


def _global_batch(job: Job, scenario: Scenario) -> int | None:
    """The job's batch; None if its default differs from size to size, or it cannot run."""
    for kind in Site.of(scenario.cluster).kinds:
        try:
            batches = {
                base_layout(job, gpus, kind.gpu.base).global_batch for gpus in job.gpus.sizes
            }
        except KeyedError:
            continue
        return batches.pop() if len(batches) == 1 else None
    return None


def work_factor(before: Scenario, run: RunResult) -> float:
    """The useful time that a run's work would take with the layouts of `before`, over its own."""
    summary = run.summary
    jobs = {job.name: job for job in before.jobs if job.model and job.parallel != "auto"}
    gained_gpu_s = 0.0
    for ranking in summary.get("layouts", ()):
        job = jobs.get(ranking["job"])
        if not job:
            continue
        old_s = compute_s(lay_out(job, ranking["gpus"], ranking["gpu"]))
        new_s = ranking["layouts"][0]["compute_s"]
        rows = run.jobs[run.jobs.name.isin(job.names) & (run.jobs.gpu == ranking["gpu"])]
        # An elastic job that has shrunk has the layout of its next larger size.
        next_smaller = max((gpus for gpus in job.gpus.sizes if gpus < ranking["gpus"]), default=0)
        rows = rows[rows.gpus.between(next_smaller, ranking["gpus"], inclusive="right")]
        gained_gpu_s += rows.compute_gpu_s.sum() * (old_s / new_s - 1)
    if not gained_gpu_s:
        return 1.0
    return float(1 + gained_gpu_s / (summary["utilization"] * summary["gpu_seconds"]["total"]))
