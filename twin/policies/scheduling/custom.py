"""A user's own allocator: a function that says which waiting jobs to try, and in what order.

    def smallest_first(waiting, cluster):
        return sorted(waiting, key=lambda job: job.gpus * job.estimate_s)

    twin.run(twin.load("replay", {"scheduler.policy": smallest_first}))

The first job that does not fit gets a reservation, and later ones start if they don't delay it.
A job that is left out waits. twin chooses the nodes, and enforces services, spares, power caps and
the site's rules. A job that those rules hold back is not among the waiting ones.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from twin.core.errors import InputError, shown
from twin.core.time import NEVER, SECOND
from twin.models.jobs import Job
from twin.policies.placement.packing import Request, free_gpus
from twin.policies.scheduling.backfill import Backfill
from twin.policies.scheduling.snapshot import Snapshot
from twin.scenario.site import gpus_of


@dataclass(frozen=True, slots=True, eq=False)
class JobView:
    """A waiting or running job."""

    name: str
    user: str | None
    kind: str | None
    pool: str | None
    priority: float
    gpus: int
    """What it holds, or the most that it can use."""
    submit_s: float
    start_s: float | None
    """None while it waits."""
    estimate_s: float
    """Its run time on `gpus`, by `scheduler.estimates`; infinite for a job with no end."""


class ClusterView:
    """The nodes that the waiting jobs share, at this instant. Read it only during the call."""

    def __init__(self, snapshot: Snapshot, jobs: Sequence[Job]) -> None:
        self._snapshot = snapshot
        self._jobs = jobs

    @property
    def now_s(self) -> float:
        return self._snapshot.now_ns / SECOND

    @property
    def free_gpus(self) -> int:
        return free_gpus(self._snapshot.free, self._snapshot.nodes)

    @cached_property
    def running(self) -> tuple[JobView, ...]:
        return tuple(
            _view(self._jobs[run.job], run.request, gpus_of(run.placement), run.start_ns / SECOND)
            for run in self._snapshot.running.jobs
        )


def _view(job: Job, request: Request, gpus: int, start_s: float | None = None) -> JobView:
    run_ns = dict(request.estimates)[gpus]
    return JobView(
        name=job.name,
        user=job.user,
        kind=job.kind,
        pool=job.pool,
        priority=request.priority,
        gpus=gpus,
        submit_s=job.submit_ns / SECOND,
        start_s=start_s,
        estimate_s=run_ns / SECOND if run_ns < NEVER else float("inf"),
    )


Allocator = Callable[[list[JobView], ClusterView], object]


class CustomBackfill(Backfill):
    """Backfilling in the order that a user's allocator gives. Jobs that have failed go first."""

    def __init__(
        self, name: str, allocator: Allocator, jobs: Sequence[Job], snapshot: Snapshot
    ) -> None:
        super().__init__(snapshot)
        self._name = name
        self._allocator = allocator
        self._jobs = jobs

    def candidates(self) -> Iterator[Request]:
        requeued = []
        waiting = {}
        queue = self.snapshot.queue
        for request in queue.admitted(queue.requests):
            if request.requeued:
                requeued.append(request)
            else:
                most_gpus, _ = request.estimates[0]
                waiting[_view(self._jobs[request.id], request, most_gpus)] = request
        answer = self._allocator(list(waiting), ClusterView(self.snapshot, self._jobs))
        if not isinstance(answer, Iterable):
            raise self._bad_answer(answer)
        chosen = list(answer)
        for job in chosen:
            if not isinstance(job, JobView) or job not in waiting:
                raise self._bad_answer(job)
        yield from queue.admitted([*requeued, *(waiting[job] for job in dict.fromkeys(chosen))])

    def _bad_answer(self, answer: object) -> InputError:
        cause = f"it gave {shown(answer)} where a list of waiting jobs belongs."
        remedy = "Return a list of the jobs that it was given, in the order to try them."
        return InputError(cause, remedy, f"scheduler.policy {self._name}")
