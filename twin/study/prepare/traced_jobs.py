"""The jobs of a scenario's trace, on the run's clock and fitted to its cluster."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, counted, first_few
from twin.core.time import LONGEST
from twin.importers.slurm.gpu_types import catalog_gpus
from twin.importers.traces.job_trace import read_trace
from twin.importers.traces.trace_job import TraceJob
from twin.models.jobs import Job
from twin.scenario.jobs import Profile
from twin.scenario.scenario import Scenario, located
from twin.scenario.site import Site
from twin.scenario.trace import Trace


def traced_jobs(scenario: Scenario, trace: Trace, site: Site, warnings: list[str]) -> list[Job]:
    """Read a trace's jobs, in the file's order. Their clock starts at the first submission."""
    columns = None
    if trace.columns:
        columns = trace.columns.model_dump(exclude_none=True)
    # UTC is the default, so it says nothing about the clock that the export had.
    zone = ZoneInfo(scenario.timezone) if scenario.timezone else None
    history = read_trace(trace.file, columns, zone)
    runs = history.runs
    warnings += history.warnings
    has_pools = bool(scenario.cluster.pools)
    if has_pools and any(run.pool is None for run in runs):
        without_pool = sum(run.pool is None for run in runs)
        warnings.append(
            f"{trace.file.name} gives no pool for {counted(without_pool, 'job')}, which may use"
            " any; trace.columns.pool names the column."
        )
    submits_ns = [run.submit_ns for run in runs]
    first_submit_ns = min(submits_ns)
    arrival_scale = trace.scale.arrivals
    if (max(submits_ns) - first_submit_ns) / arrival_scale > LONGEST:
        error = InputError("spreads the trace over more than 100 years.", "Raise it.")
        raise located(scenario, ("trace", "scale", "arrivals"), error)

    # Jobs of one size share a tuple, since a trace may hold millions of them.
    recorded_sizes = {run.gpus for run in runs}
    scaled_sizes = {gpus: (_scaled_gpus(gpus, trace.scale.gpus),) for gpus in recorded_sizes}
    profiles = _profiles_by_gpu_type(trace, site, runs, warnings)
    defaults = trace.profile
    jobs = []
    for run in runs:
        submit_ns = run.submit_ns - first_submit_ns
        if arrival_scale != 1:
            submit_ns = round(submit_ns / arrival_scale)
        sizes = scaled_sizes[run.gpus]
        job = Job(
            run.name,
            profiles[run.gpu_type],
            sizes,
            sizes[0],
            submit_ns,
            run.duration_ns,
            random_phase=defaults.phase == "random",
            pool=run.pool if has_pools else None,
            user=run.user,
            kind=run.kind,
            time_limit_ns=run.time_limit_ns,
            account=run.account or defaults.account,
            qos=run.qos or defaults.qos,
            nice=(defaults.nice or 0) if run.nice is None else run.nice,
            cpus=run.cpus,
            billing=run.billing,
            after=run.after,
            throttle=run.throttle,
        )
        _add_later_times(job, run)
        if arrival_scale == 1:  # otherwise the recorded starts no longer apply
            job.clock_origin = history.first_date
            if run.start_ns is not None:
                job.recorded_start_ns = run.start_ns - first_submit_ns
        jobs.append(job)
    if trace.scale.gpus == 1:
        warnings += _packing_warnings(trace, site, runs, jobs)
    return jobs


def _add_later_times(job: Job, run: TraceJob) -> None:
    """Add the times that follow the submission. They keep their distance from it."""
    shift_ns = job.submit_ns - run.submit_ns
    if run.eligible_ns is not None and run.eligible_ns > run.submit_ns:
        latest_ns = run.end_ns if run.start_ns is None else run.start_ns
        job.eligible_ns = min(run.eligible_ns, latest_ns) + shift_ns
    if run.withdrawn_ns is not None:
        job.withdrawn_ns = run.withdrawn_ns + shift_ns
    if run.earlier_attempts:
        job.earlier_attempts = tuple(
            each._replace(next_start_ns=each.next_start_ns + shift_ns)
            for each in run.earlier_attempts
        )


def _scaled_gpus(gpus: int, scale: float) -> int:
    """Scale a size and round it up, ignoring floating-point error just above a whole number."""
    return math.ceil(round(gpus * scale, 9))


def _profiles_by_gpu_type(
    trace: Trace, site: Site, runs: Sequence[TraceJob], warnings: list[str]
) -> dict[str | None, Profile]:
    """Tie the jobs of each of Slurm's GPU types to its catalog GPU, if the cluster has several."""
    jobs_by_type = Counter(run.gpu_type for run in runs)
    profiles = dict.fromkeys(jobs_by_type, trace.profile)
    present = {kind.gpu.base for kind in site.kinds}
    if len(present) == 1 or trace.profile.gpu:
        return profiles
    given = {name.lower(): gpu for name, gpu in (trace.gpu_types or {}).items()}
    unknown = []
    for gpu_type in filter(None, jobs_by_type):
        candidates = (given[gpu_type],) if gpu_type in given else catalog_gpus(gpu_type)
        found = present.intersection(candidates)
        if len(found) == 1:
            profiles[gpu_type] = trace.profile.model_copy(update={"gpu": found.pop()})
        else:
            unknown.append(gpu_type)
    if unknown:
        jobs = counted(sum(jobs_by_type[gpu_type] for gpu_type in unknown), "job")
        warnings.append(
            f"{jobs} of {trace.file.name} may run on any GPU, since their type "
            f"({first_few(unknown)}) is not one of the cluster's GPUs. Set trace.gpu_types."
        )
    return profiles


def _packing_warnings(
    trace: Trace, site: Site, runs: Sequence[TraceJob], jobs: Sequence[Job]
) -> list[str]:
    """Warn of the jobs that had more nodes than they get here."""

    @cache
    def smallest_node(pool: str | None, gpu: str | None) -> int:
        allowed = site.allowed(pool, gpu)
        return min((kind.gpus_per_node for kind in site.kinds if kind.nodes & allowed), default=1)

    spread = [
        run.name
        for run, job in zip(runs, jobs, strict=True)
        if run.nodes and (run.nodes - 1) * smallest_node(job.pool, job.profile.gpu) >= run.gpus
    ]
    if not spread:
        return []
    return [
        f"{counted(len(spread), 'job')} of {trace.file.name} had more nodes than their GPUs fill "
        f"({first_few(spread)}). twin packs a job on the fewest nodes, so waits may differ."
    ]
