"""What the scheduler does in one partition when it wakes: it asks the policy, and starts jobs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile
from operator import attrgetter

from twin.core.time import NEVER
from twin.engine.cluster.elastic import ElasticJobs
from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.partition import Partition
from twin.engine.cluster.preemptions import Preemptions
from twin.engine.cluster.site_rules import SiteRules
from twin.engine.cluster.wait_log import WaitLog
from twin.engine.jobs.runner import JobRunner
from twin.engine.kernel.events import Environment
from twin.policies.placement.packing import Request
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.estimates import are_exact
from twin.policies.scheduling.expected_ends import RunningJob
from twin.policies.scheduling.snapshot import Policy, Snapshot, Start, Timetable
from twin.scenario.site import Placement, gpus_of


class Decisions:
    """Runs the passes over a queue, and books the GPUs of each job that they choose.

    `withdraw` gets a traced job that never ran, when a pass has chosen it.
    """

    def __init__(
        self,
        env: Environment,
        prepared: PreparedRun,
        policy: Policy,
        pool: NodePool,
        runner: JobRunner,
        rules: SiteRules,
        waits: WaitLog,
        elastic: ElasticJobs,
        power_budget: PowerBudget | None,
        withdraw: Callable[[int], None],
    ) -> None:
        self._env = env
        self._prepared = prepared
        self._spec = prepared.scenario.scheduler
        self._policy = policy
        self._pool = pool
        self._runner = runner
        self._rules = rules
        self._waits = waits
        self._elastic = elastic
        self._power_budget = power_budget
        self._withdraw = withdraw
        self._preemptions: Preemptions | None = None
        if prepared.preemption:
            self._preemptions = Preemptions(env, prepared.preemption, rules, pool, runner, waits)

    def make(self, partition: Partition) -> None:
        """Start what can start now, and note why the other jobs wait."""
        if self._pool.claimed and self._preemptions:
            self._start(partition, self._preemptions.starts(partition, self._power_budget))
        if self._elastic.shrunk:
            self._elastic.stop_one_to_grow(partition)
        partition.timed_pass_is_due = False
        if partition.queue.requests:
            self._decide(partition)
        if partition.causes.has_jobs:
            partition.causes.judge(partial(self._snapshot, partition))

    def _decide(self, partition: Partition) -> None:
        """Start the jobs that the policy chooses. Those that have failed go first."""
        if self._policy.ages:
            partition.age(self._env.now_ns)
        if not are_exact(self._spec):
            partition.extend_overdue(self._env.now_ns)
        timetable = self._policy.timetable
        if timetable:
            timetable.sort(partition.queue, self._env.now_ns)
        if partition.queue.requests[0].requeued:
            self._start(partition, self._restarts(partition))
        if self._preemptions:
            has_no_grace = self._preemptions.begin(partition, self._snapshot(partition))
            if has_no_grace and not self._spec.cleanup_ns:
                return  # the victims' ends bring another decision within this instant
        self._start(partition, self._policy.decide(self._snapshot(partition)))
        if timetable and partition.queue.requests:
            self._follow_timetable(partition, timetable)
        if self._power_budget and not self._runner.running:
            # Waiting will free no power, so one job starts although it is over the cap.
            unlimited = self._snapshot(partition)._replace(power=None)
            self._start(partition, islice(self._policy.decide(unlimited), 1))

    def _snapshot(self, partition: Partition) -> Snapshot:
        now_ns = self._env.now_ns
        closed = self._pool.closed
        return Snapshot(
            now_ns,
            self._spec.step_ns,
            self._spec.horizon_ns,
            partition.nodes ^ (partition.nodes & closed),
            self._prepared.placer,
            self._prepared.locality.nearest,
            self._prepared.align,
            self._pool.free,
            partition.queue,
            partition.expected_ends,
            partition.outlook.left_by_services(now_ns, closed) if partition.outlook else (),
            self._power_budget,
        )

    def _restarts(self, partition: Partition) -> Iterator[Start]:
        """Place the jobs that have failed. Only they may take spare nodes."""
        pool = self._pool
        budget = self._power_budget
        for failed in takewhile(attrgetter("requeued"), partition.queue.requests):
            if failed.id in self._elastic:
                if start := self._elastic.largest_start(partition, failed, pool.free):
                    yield start
                continue
            request = partition.queue.admit(failed)
            if not request:
                continue
            gpus, _ = request.estimates[0]
            within = ~(pool.out_of_use | pool.claimed)
            placement = self._prepared.placer(pool.free, request, gpus, within)
            if placement and not (budget and budget.overfull(request, placement)):
                yield request, placement

    def _start(self, partition: Partition, starts: Iterable[Start]) -> None:
        """Book each job's GPUs as the policy yields it, and run the jobs once it is done."""
        started = []
        placeholder = None
        for request, placement in starts:
            if self._prepared.jobs[request.id].withdrawn_ns is not None:
                placeholder = request.id
                break
            self._book(partition, request, placement)
            started.append((request.id, placement))
        for job, placement in started:
            partition.remove(job)
            self._waits.starts(job)
            if self._pool.stand_ins.moved:
                placement = self._pool.stand_ins.on_nodes(placement)
            self._runner.start(job, placement, self._pool.has_undetected_failure(placement))
        if placeholder is not None:  # its turn has come; the policy then decides again
            self._withdraw(placeholder)

    def _book(self, partition: Partition, request: Request, placement: Placement) -> None:
        now_ns = self._env.now_ns
        run_ns = request.run_ns
        if len(request.estimates) > 1:
            run_ns = dict(request.estimates)[gpus_of(placement)]
        job = RunningJob(min(now_ns + run_ns, NEVER), request.id, now_ns, placement, request)
        partition.expected_ends.add(job)
        self._elastic.job_started(job)
        self._pool.take(placement)
        if budget := self._power_budget:
            budget.set_load(request.id, placement, budget.gpu_w(request, placement))
        self._rules.count(request, +1, placement)
        if self._preemptions:
            self._preemptions.job_started(job)
        if self._policy.timetable:
            self._policy.timetable.started(job)

    def _follow_timetable(self, partition: Partition, timetable: Timetable) -> None:
        """Make the policy's timed pass if it is due, and decide again at its next time."""
        now_ns = self._env.now_ns
        if not partition.nodes & ~self._pool.full and not self._preemptions:
            return  # nothing can start before a job ends
        next_ns = timetable.next_pass_ns(now_ns)
        if next_ns == now_ns:
            self._start(partition, timetable.timed_pass(self._snapshot(partition)))
            next_ns = NEVER
        partition.timed_pass_is_due = next_ns < NEVER
        partition.decide_again_at(min(next_ns, timetable.next_sort_ns(now_ns)), now_ns)

    def job_is_leaving(self, partition: Partition, job: int) -> None:
        """Note that a job has ended, though its GPUs are not yet free."""
        self._elastic.job_ended(job)
        if self._preemptions:
            self._preemptions.job_is_leaving(partition.expected_ends.of(job))

    def release(self, partition: Partition, job: int) -> RunningJob:
        """Take a job's GPUs back, and return the job as it was booked."""
        ran = partition.expected_ends.remove(job)
        self._pool.release(ran.placement)
        self._elastic.job_ended(job)
        partition.causes.job_ended(job, ran.placement)
        if self._power_budget:
            self._power_budget.set_load(job)
        self._rules.count(ran.request, -1, ran.placement)
        if self._preemptions:
            self._preemptions.job_ended(job)
        if self._policy.timetable:
            self._policy.timetable.ended(ran, self._env.now_ns)
        return ran
