"""How many jobs wait, and how many GPUs jobs and services hold, at each instant of a run."""

import pandas as pd

from twin.analysis.steps import Steps, sum_of_changes, sum_of_spans
from twin.results.record import Record


def waiting_jobs(run: Record) -> Steps:
    """Count the jobs that wait for their first start."""
    jobs = run.jobs[run.jobs.state != "rejected"]
    return sum_of_spans(jobs.submit_s, jobs.start_s)


def gpus_are_known(run: Record) -> bool:
    """Tell whether each job held its GPUs from its start to its end. A requeue breaks that."""
    return not run.summary["failures"] and not run.summary["jobs"].get("requeues")


def job_gpus(jobs: pd.DataFrame) -> Steps:
    """Count the GPUs that these jobs hold, if `gpus_are_known`."""
    started = jobs[jobs.start_s.notna()]
    return sum_of_spans(started.start_s, started.end_s, started.gpus)


def service_gpus(run: Record) -> Steps:
    """Count the GPUs that services hold."""
    return _over_services(run, run.services.held_gpus)


def serving_gpus(run: Record) -> Steps:
    """Count the GPUs that services use."""
    return _over_services(run, run.services[["held_gpus", "demand_gpus"]].min(axis=1))


def _over_services(run: Record, gpus: pd.Series) -> Steps:
    changes = gpus - gpus.groupby(run.services.name).shift(fill_value=0)
    return sum_of_changes(run.services.time_s.to_numpy(dtype=float), changes.to_numpy(dtype=float))
