"""The offered load: the work that is asked of a cluster, as a share of what it can do."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from twin.models.jobs import Job
from twin.scenario.scenario import Scenario
from twin.scenario.service import Demand
from twin.scenario.site import Site

_MIN_SUBMIT_TIMES = 10  # jobs with fewer distinct submit times are a batch, with no arrival rate


def offered_load(scenario: Scenario, site: Site, jobs: Sequence[Job]) -> dict[str | None, float]:
    """Estimate the share of GPUs that would be in use if no job waited.

    The result has each pool by name, and the whole cluster under None. It covers the time in which
    jobs arrive or, for a batch, the scenario's duration. It errs low, as an iteration counts only
    for its fixed times. Jobs that can never fit, or never ran in their trace, are left out.
    """
    jobs = [job for job in jobs if job.withdrawn_ns is None]
    start_ns, end_ns = _measured_period(scenario, jobs)
    if not end_ns:
        return {}
    span_ns = end_ns - start_ns

    @cache
    def gpus_for(pool: str | None, gpu: str | None) -> int:
        return site.gpus_in(site.allowed(pool, gpu))

    asked_gpu_ns = Counter[str | None]()
    for job in jobs:
        can_fit = job.sizes[-1] <= gpus_for(job.pool, job.profile.gpu)
        if can_fit and job.submit_ns < end_ns:
            asked_gpu_ns[job.pool] += _gpu_ns_before(job, end_ns)
    for service in scenario.services:
        asked_gpu_ns[service.pool] += int(_mean_gpus(service.demand, start_ns, end_ns) * span_ns)
    asked_gpu_ns[None] = asked_gpu_ns.total()

    loads = {}
    for pool, gpu_ns in asked_gpu_ns.items():
        pool_gpus = gpus_for(pool, None)
        if pool_gpus:
            loads[pool] = gpu_ns / (pool_gpus * span_ns)
    return loads


def _measured_period(scenario: Scenario, jobs: Sequence[Job]) -> tuple[int, int]:
    """The start and end of the time that the load is taken over. Both are 0 if there is none."""
    submits_ns = {job.submit_ns for job in jobs}
    if scenario.duration_ns:
        submits_ns = {submit_ns for submit_ns in submits_ns if submit_ns < scenario.duration_ns}
    if len(submits_ns) >= _MIN_SUBMIT_TIMES:
        return min(submits_ns), max(submits_ns)
    return 0, scenario.duration_ns or 0


def _gpu_ns_before(job: Job, end_ns: int) -> int:
    """The least GPU time that a job would use before `end_ns` if it started at once."""
    until_end_gpu_ns = job.sizes[-1] * (end_ns - job.submit_ns)
    if job.duration_ns:
        return min(until_end_gpu_ns, job.full_size * job.duration_ns)
    if job.iterations:
        run_ns = int(job.iterations * _fixed_iteration_ns(job) / job.pace)
        return min(until_end_gpu_ns, job.full_size * run_ns)
    return until_end_gpu_ns


def _fixed_iteration_ns(job: Job) -> int:
    """The part of an iteration that is known without the fabric."""
    profile = job.profile
    fixed_ns = (profile.compute_ns or 0) + (profile.host_ns or 0)
    if profile.communication_ns and not profile.overlap:
        return fixed_ns + profile.communication_ns
    return fixed_ns


def _mean_gpus(demand: Demand, start_ns: int, end_ns: int) -> float:
    """The mean of the levels of demand that fall, wholly or partly, in this period."""
    levels = demand.gpus
    indices = range(start_ns // demand.every_ns, (end_ns - 1) // demand.every_ns + 1)
    whole_cycles, remainder = divmod(len(indices), len(levels))
    in_partial_cycle = sum(levels[index % len(levels)] for index in indices[:remainder])
    return (whole_cycles * sum(levels) + in_partial_cycle) / len(indices)
