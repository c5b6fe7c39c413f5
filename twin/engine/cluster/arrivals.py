"""The process that submits each job at its time, and holds it until it is eligible."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from twin.engine.cluster.wait_log import WaitLog
from twin.engine.kernel.events import ARRIVAL, Environment, Process, Timer
from twin.engine.metrics.site_ledger import SiteLedger
from twin.models.jobs import Job
from twin.models.waits import DEPENDENCY
from twin.policies.placement.packing import Request
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.estimates import Estimates

_NEVER_SUBMITTED = -1  # stands for a job that comes after the run's end


@dataclass(slots=True)
class _Hold:
    """A job that is not yet eligible."""

    request: Request
    awaited: int  # the jobs that must still end, and one more until its time has come


class Arrivals:
    """Hands each job to the scheduler, with the run time that its policy is allowed to know.

    `deliver` gets each eligible job, with the time at which it is to join the queue: now, unless
    recorded starts are replayed. `withdraw` gets a job that never ran in its trace, when it leaves.
    `wake` is called whenever `to_come` has fallen without an arrival.
    """

    def __init__(
        self,
        env: Environment,
        prepared: PreparedRun,
        estimates: Estimates,
        ledger: SiteLedger,
        waits: WaitLog,
        deliver: Callable[[Request, int], None],
        withdraw: Callable[[int], None],
        wake: Callable[[], None],
    ) -> None:
        self._env = env
        self._jobs = prepared.jobs
        self._estimates = estimates
        self._ledger = ledger
        self._waits = waits
        self._deliver = deliver
        self._withdraw = withdraw
        self._wake = wake
        self._replays_starts = not prepared.has_rules
        requests = prepared.requests
        if self._replays_starts:  # a job that never ran changed no recorded start
            requests = prepared.requests_to_run
        self._unsubmitted = sorted(requests, key=attrgetter("submit_ns"))[::-1]  # last first
        self.to_come = len(self._unsubmitted)  # jobs that the passing of time alone will bring

        self._holds: dict[int, _Hold] = {}
        self._parents = _parents(self._jobs)
        self._dependents: dict[int, list[int]] = defaultdict(list)
        self._unfinished = {_NEVER_SUBMITTED}  # of the parents; a rejected job counts as ended
        if self._parents:
            awaited = {parent for parents in self._parents.values() for parent in parents}
            self._unfinished |= awaited & {request.id for request in requests}
        env.start(self._run())

    def _run(self) -> Process:
        next_arrival = Timer(self._env, ARRIVAL).set(0)
        while True:
            yield next_arrival
            now_ns = self._env.now_ns
            while self._unsubmitted and self._unsubmitted[-1].submit_ns == now_ns:
                self._submit(self._unsubmitted.pop())
            if self._unsubmitted:
                next_arrival.set(self._unsubmitted[-1].submit_ns - now_ns)

    def _submit(self, request: Request) -> None:
        request = self._estimates.apply(request)
        job = self._jobs[request.id]
        now_ns = self._env.now_ns
        self.to_come -= 1
        if job.withdrawn_ns is not None:
            leave = partial(self._leave, request.id)
            self._env.call_at(max(job.withdrawn_ns, now_ns), ARRIVAL, leave)
        if job.eligible_ns <= now_ns and not job.after:
            self._hand_over(request)
            return

        parents = self._unfinished.intersection(self._parents.get(request.id, ()))
        for parent in parents:
            self._dependents[parent].append(request.id)
        self._holds[request.id] = _Hold(request, len(parents) + 1)
        self._waits.waits_for(request.id, DEPENDENCY)
        self.later(max(job.eligible_ns, now_ns), partial(self._count_down, request.id))
        if self._replays_starts and job.recorded_start_ns is not None:  # the record overrules
            self.later(max(job.recorded_start_ns, now_ns), partial(self._release, request.id))

    def job_is_over(self, job: int) -> None:
        """Note that a job has ended for good, in whatever way."""
        if job in self._unfinished:
            self._unfinished.remove(job)
            for dependent in self._dependents.pop(job, ()):
                self.later(self._env.now_ns, partial(self._count_down, dependent, job))

    def requeue(self, request: Request, eligible_ns: int, recorded_start_ns: int | None) -> None:
        """Submit a job again."""
        if self._replays_starts and recorded_start_ns is not None:
            eligible_ns = recorded_start_ns
        self.later(max(eligible_ns, self._env.now_ns), partial(self._hand_over, request))

    def later(self, time_ns: int, action: Callable[[], None]) -> None:
        """Do something that may bring a job. The run does not end before that."""

        def act() -> None:
            self.to_come -= 1
            action()
            self._wake()

        self.to_come += 1
        self._env.call_at(time_ns, ARRIVAL, act)

    def _hand_over(self, request: Request) -> None:
        self._ledger.add_waiting_jobs(+1)
        queue_at_ns = self._env.now_ns
        if self._replays_starts:
            queue_at_ns = max(self._jobs[request.id].recorded_start_ns or 0, queue_at_ns)
        self._deliver(request, queue_at_ns)

    def _count_down(self, job: int, ended: int | None = None) -> None:
        hold = self._holds.get(job)
        if hold:
            hold.awaited -= 1
            if not hold.awaited:
                self._release(job, ended)

    def _release(self, job: int, behind: int | None = None) -> None:
        hold = self._holds.pop(job, None)
        if hold:
            self._waits.pause(job, behind)
            self._hand_over(hold.request)

    def _leave(self, job: int) -> None:
        if self._holds.pop(job, None):
            self._waits.pause(job)
        else:
            self._withdraw(job)


def _parents(jobs: Sequence[Job]) -> dict[int, list[int]]:
    """The jobs that each job must wait for. Of several with one name, the latest counts."""
    if not any(job.after for job in jobs):
        return {}
    named = defaultdict(list)
    for index, job in enumerate(jobs):
        named[job.name].append(index)

    def parent(name: str, child: Job) -> int:
        earlier = [index for index in named[name] if jobs[index].submit_ns <= child.submit_ns]
        return (earlier or named[name] or [_NEVER_SUBMITTED])[-1]

    return {
        index: [parent(name, job) for name in job.after]
        for index, job in enumerate(jobs)
        if job.after
    }
