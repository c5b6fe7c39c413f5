"""The run times that a policy is told: the true ones, time limits, or those of earlier jobs."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from twin.core.random_streams import stream
from twin.core.time import HOUR, NEVER
from twin.models.jobs import Job
from twin.policies.placement.packing import Request
from twin.scenario.scenario import Scenario
from twin.scenario.scheduler import Scheduler

_FIRST_GUESS_NS = HOUR  # for a job with no time limit, before any job has finished
_ANY_USER = object()  # None will not do, since it is the user of a job that names none


def requested_ns(job: Job) -> int | None:
    """The job's own time limit, if it has one."""
    if job.time_limit_ns:
        return job.time_limit_ns
    return job.profile.time_limit_ns


def are_exact(spec: Scheduler) -> bool:
    return spec.estimates == "exact" and not spec.estimate_error


def scaled(run_ns: int, factor: float) -> int:
    """Multiply a run time by a factor. The result is at least 1 ns, and `NEVER` stays `NEVER`."""
    if run_ns >= NEVER:
        return NEVER
    return min(max(round(run_ns * factor), 1), NEVER)


class _History(NamedTuple):
    """The finished jobs of one group."""

    jobs: int
    total_ns: int  # of their run times at full size


_NO_HISTORY = _History(0, 0)


class Estimates:
    """The source of the run times that a policy sees, as the `scheduler` section chooses it."""

    def __init__(self, scenario: Scenario, jobs: Sequence[Job]) -> None:
        self._scenario = scenario
        self._jobs = jobs
        self._source = scenario.scheduler.estimates
        self._error = scenario.scheduler.estimate_error
        self.exact = are_exact(scenario.scheduler)
        # Slurm gives every job a time limit, so a missing one says nothing about its guesses.
        self._knows_unlimited = scenario.scheduler.policy == "slurm" and self._source == "requested"
        self._history: dict[Hashable, _History] = {}

    def apply(self, request: Request) -> Request:
        """Replace a request's true run times by estimates. This is done once, at submission."""
        if self.exact:
            return request
        job = self._jobs[request.id]
        sizes = request.estimates
        if self._source != "exact" and (request.time_limit_ns or not self._knows_unlimited):
            full_size_ns = self._guess_ns(job, request.time_limit_ns)
            sizes = tuple((gpus, full_size_ns * job.full_size // gpus) for gpus, _ in sizes)
        factor = self._error_factor(job)
        return request._replace(
            estimates=tuple((gpus, scaled(run_ns, factor)) for gpus, run_ns in sizes)
        )

    def learn(self, job_id: int, gpus: int, ran_ns: int) -> None:
        """Record that a job has finished after running for `ran_ns` on so many GPUs."""
        if self._source == "exact":
            return
        job = self._jobs[job_id]
        full_size_ns = ran_ns * gpus // job.full_size
        for group in _groups_of(job):
            jobs, total_ns = self._history.get(group, _NO_HISTORY)
            self._history[group] = _History(jobs + 1, total_ns + full_size_ns)

    def _guess_ns(self, job: Job, limit_ns: int | None) -> int:
        """The job's requested or learned run time at its full size."""
        if limit_ns and self._source == "requested":
            return limit_ns
        learned_ns = self._learned_ns(job)
        if learned_ns and limit_ns:
            return min(learned_ns, limit_ns)
        if learned_ns:
            return learned_ns
        if limit_ns:
            return limit_ns
        return _FIRST_GUESS_NS

    def _learned_ns(self, job: Job) -> int | None:
        """The mean run time in the job's narrowest group that has a finished job."""
        for group in _groups_of(job):
            history = self._history.get(group)
            if history is not None:
                return history.total_ns // history.jobs
        return None

    def _error_factor(self, job: Job) -> float:
        """A log-normal factor with median 1. A job gets the same draw under every policy."""
        if not self._error:
            return 1.0
        draw = stream(self._scenario.seed, "estimate", job.name).standard_normal()
        return math.exp(self._error * draw)


def _groups_of(job: Job) -> tuple[Hashable, ...]:
    """The groups of similar jobs that this one is in, narrowest first. The last has all jobs."""
    size = job.full_size
    return (
        (job.user, size, job.kind),
        (job.user, job.kind),
        (_ANY_USER, size, job.kind),
        (_ANY_USER, job.kind),
        (),
    )
