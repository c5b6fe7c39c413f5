"""The `slurm` policy.

Its main pass runs whenever something changes. It is `in_order`, on a queue that is sorted by
multifactor priority. Its backfill pass runs on an interval.
"""

from collections.abc import Iterable

from twin.core.arrays import Indices
from twin.core.time import NEVER
from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Calendar
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.expected_ends import RunningJob
from twin.policies.scheduling.queue import Key, Queue
from twin.policies.scheduling.slurm.backfill_pass import BackfillPass
from twin.policies.scheduling.slurm.gpu_ends import GpuEnds, Times
from twin.policies.scheduling.slurm.priority import Priorities
from twin.policies.scheduling.snapshot import Snapshot, Start
from twin.scenario.scheduler import Multifactor, SlurmBackfill
from twin.scenario.site import gpus_of


class Slurm:
    """What Slurm keeps from one decision to the next. It is the policy's `Timetable`."""

    def __init__(self, prepared: PreparedRun, calendar: Calendar) -> None:
        scenario = prepared.scenario
        multifactor = scenario.scheduler.priority or Multifactor()
        self._backfill = scenario.scheduler.backfill or SlurmBackfill()
        self._period_ns = multifactor.period_ns
        self._calendar = calendar
        self._preemption = prepared.preemption
        self._node_count = prepared.site.node_count
        self._has_services = bool(scenario.services)
        self._priorities = Priorities(
            multifactor,
            prepared.accounts,
            prepared.jobs,
            prepared.site,
            scenario.cluster.cpus_per_node,
        )
        self._sorted_for_ns: dict[Queue, int] = {}  # the period that each queue's order is of
        self._gpu_ends = GpuEnds(prepared.site, len(prepared.jobs))
        self._preemptible: set[int] = set()  # of the running jobs
        # These last for one backfill pass.
        self._served_gpus: Indices | None = None
        self._ready_by_victims: dict[frozenset[str | None], Times] = {}

    def order(self, request: Request) -> Key:
        return (-self._priorities.score(request.id), request.submit_ns)

    def joins(self, request: Request, now_ns: int) -> None:
        self._priorities.join(request, now_ns)

    def started(self, job: RunningJob) -> None:
        self._priorities.count_running(job.job, gpus_of(job.placement), job.start_ns)
        self._gpu_ends.add(job)
        self._ready_by_victims.clear()
        if self._preemption and self._preemption.is_preemptible(job.job):
            self._preemptible.add(job.job)

    def ended(self, job: RunningJob, now_ns: int) -> None:
        self._priorities.count_running(job.job, -gpus_of(job.placement), now_ns)
        self._gpu_ends.remove(job.job)
        self._preemptible.discard(job.job)

    def sort(self, queue: Queue, now_ns: int) -> None:
        if not self._priorities.changes:
            return
        period_ns = self._priorities.period_start_ns(now_ns)
        if self._sorted_for_ns.get(queue) != period_ns:
            self._sorted_for_ns[queue] = period_ns
            queue.reorder(lambda jobs: -self._priorities.scores(jobs))

    def next_sort_ns(self, now_ns: int) -> int:
        if not self._priorities.changes:
            return NEVER
        return (now_ns // self._period_ns + 1) * self._period_ns

    def next_pass_ns(self, now_ns: int) -> int:
        if not self._backfill.depth:
            return NEVER
        return now_ns + -now_ns % self._backfill.interval_ns

    def timed_pass(self, snapshot: Snapshot) -> Iterable[Start]:
        self._ready_by_victims.clear()
        if self._has_services:
            self._served_gpus = self._gpu_ends.served_gpus(snapshot.free)

        def ready_for(request: Request) -> Times:
            return self._ready_ns(request, snapshot.now_ns)

        return BackfillPass(self._backfill, self._calendar, self._node_count, ready_for, snapshot)

    def _ready_ns(self, request: Request, now_ns: int) -> Times:
        """A job need not wait for those that it may preempt."""
        rules = self._preemption
        victims = rules.of(request.id).victims if rules else frozenset()
        if victims not in self._ready_by_victims:
            ignored = []
            if rules and victims:
                ignored = [job for job in self._preemptible if rules.of(job).name in victims]
            ready_ns = self._gpu_ends.by_node(now_ns, ignored, self._served_gpus)
            self._ready_by_victims[victims] = ready_ns
        return self._ready_by_victims[victims]
