"""The scheduler: it queues jobs as they arrive or are stopped, and wakes when something changes.

`decisions.py` then starts jobs. The policies, which make the choice, are listed in
`policies/scheduling/registry.py`.
"""

from collections.abc import Callable
from functools import partial

from twin.core import masks
from twin.core.time import HOUR
from twin.engine.cluster.arrivals import Arrivals
from twin.engine.cluster.decisions import Decisions
from twin.engine.cluster.elastic import ElasticJobs
from twin.engine.cluster.eligibility import Eligibility
from twin.engine.cluster.inference import InferenceService
from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.partition import Partition, join_overlapping
from twin.engine.cluster.site_rules import SiteRules
from twin.engine.cluster.wait_causes import WaitCauses
from twin.engine.cluster.wait_log import WaitLog
from twin.engine.datacenter import Datacenter
from twin.engine.jobs.runner import JobRunner, Resubmission
from twin.engine.kernel.events import ARRIVAL, SCHEDULING, Process, Timer
from twin.engine.metrics.site_ledger import SiteLedger
from twin.models import waits
from twin.policies.placement.islands import cut_changes_ns
from twin.policies.placement.packing import Request
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.estimates import Estimates, scaled
from twin.policies.scheduling.registry import policy_of
from twin.results.outcomes import JobState
from twin.scenario.site import gpus_of

_LONGEST_REPAIR_WAIT_NS = 365 * 24 * HOUR  # of a queue on an idle cluster
_QUIET_HORIZONS = 7  # with no job arriving or ending, after which a policy is asked less often


class Scheduler:
    """A process that wakes whenever something changes, and lets the policy start what it can."""

    def __init__(
        self,
        prepared: PreparedRun,
        datacenter: Datacenter,
        pool: NodePool,
        runner: JobRunner,
        ledger: SiteLedger,
        on_drained: Callable[[], None],
    ) -> None:
        self._prepared = prepared
        self._env = datacenter.env
        self._power = datacenter.power
        self._pool = pool
        self._runner = runner
        self._ledger = ledger
        self._on_drained = on_drained  # called once no batch job can run any more
        self._spec = prepared.scenario.scheduler
        self.waits = WaitLog(self._env, len(prepared.jobs))
        self._rules = SiteRules(self._env, prepared, pool, self.waits, self._maintenance_changed)
        self._policy = policy_of(prepared, self._rules.calendar)
        self._estimates = Estimates(prepared.scenario, prepared.jobs)
        self._gpu_limit_w = self._power.spec.gpu_limit_w
        self._power_budget: PowerBudget | None = None
        if self._spec.power_aware and self._spec.policy != "recorded":
            self._power_budget = PowerBudget(prepared.site)
            self._set_caps(self._power_budget)
        self._has_spares = bool(prepared.spares.home)
        self._swaps_seen = 0  # of stand-ins

        self._requests: dict[int, Request] = {}  # of the jobs that are queued or running
        self.crowded_out: list[int] = []  # jobs for which services never leave room
        self.out_of_nodes: list[int] = []  # jobs for which too few nodes will ever come back
        self._last_activity_ns = 0  # when a job last arrived or ended
        self._changed: dict[Partition, None] = {}
        self._wake_up = Timer(self._env, SCHEDULING)

        by_priority = sorted(prepared.scenario.services, key=lambda spec: -spec.priority)
        self.services = [
            InferenceService(spec, prepared, datacenter, pool, ledger, self._policy.reserves_peak)
            for spec in by_priority
        ]
        self._make_partitions()
        for service in self.services:
            service.open()
            self._env.start(self._follow_demand(service))
        self._eligibility = Eligibility(prepared, pool)
        self.elastic = ElasticJobs(
            prepared, pool, runner, ledger, self._eligibility, self._power_budget
        )
        self._decisions = Decisions(
            self._env,
            prepared,
            self._policy,
            pool,
            runner,
            self._rules,
            self.waits,
            self.elastic,
            self._power_budget,
            self._withdraw,
        )
        self._closed_nodes = pool.closed
        self._arrivals = Arrivals(
            self._env,
            prepared,
            self._estimates,
            ledger,
            self.waits,
            self._submit,
            self._withdraw,
            self._reconsider,
        )
        runner.listen(
            self._clean_up if self._spec.cleanup_ns and prepared.has_rules else self._job_ended
        )
        for time_ns in cut_changes_ns(prepared.scenario):
            self._env.call_at(time_ns, ARRIVAL, self._find_islands)  # after the event has acted
        self._env.start(self._run())
        self.reconsider_all()  # there may be no job to wait for

    def _make_partitions(self) -> None:
        node_sets = dict.fromkeys(each.nodes for each in self._prepared.requests)
        node_sets |= dict.fromkeys(service.nodes for service in self.services)
        parts = join_overlapping(node_sets)
        if self._power_budget:  # under a cap, all jobs compete
            parts = [sum(parts)]
        self._partitions = [self._make_partition(nodes) for nodes in parts]
        self._partition_of = {
            nodes: next(each for each in self._partitions if each.nodes & nodes == nodes)
            for nodes in node_sets
        }

    def _make_partition(self, nodes: int) -> Partition:
        env = self._env
        prepared = self._prepared
        services = [each for each in self.services if each.nodes & nodes == each.nodes]
        rules = self._rules
        causes = WaitCauses(env, prepared, self._pool, rules.calendar, services, self.waits)
        return Partition(
            nodes, services, prepared, self._policy, env, causes, rules, self._reconsider
        )

    def _run(self) -> Process:
        while True:
            yield self._wake_up  # once for all the changes of an instant
            if self._has_spares:
                self._arrange_spares()
            changed = self._changed
            self._changed = {}
            for partition in changed:
                if partition.services:
                    self._resize_services(partition)
                self._decisions.make(partition)
                # With services, their steps bring the next decision.
                if (
                    self._policy.decides_each_step
                    and partition.queue.requests
                    and not partition.services
                ):
                    self._decide_again_later(partition)
            if self._has_spares and self._closed_nodes != self._pool.closed:
                self._closed_nodes = self._pool.closed  # other nodes are the spares now
                self.reconsider_all()
            elif self._is_drained():
                self._on_drained()

    def _decide_again_later(self, partition: Partition) -> None:
        """At the next step; or, after a long quiet time, at gaps that double."""
        if partition.next_decision.is_set:
            return
        gap_ns = self._env.now_ns - self._last_activity_ns
        if gap_ns <= _QUIET_HORIZONS * self._spec.horizon_ns:
            gap_ns = self._spec.step_ns
        partition.next_decision.set(gap_ns - self._env.now_ns % self._spec.step_ns)

    # Jobs arrive and end.

    def _submit(self, request: Request, queue_at_ns: int) -> None:
        partition = self._partition_of[request.nodes]
        if request.id not in self._requests:  # otherwise it is submitted again
            request = self._rules.with_quota(request)
            if partition.services:
                sizes = self._eligibility.sizes_beside_services(partition, request)
                request = request._replace(estimates=sizes)
            self._requests[request.id] = request
        if not request.estimates:
            self._last_activity_ns = self._env.now_ns
            self._drop(request, self.crowded_out, waits.SERVICES)
            self._reconsider(partition)
            return
        partition.causes.join(request)
        if queue_at_ns == self._env.now_ns:
            self._enqueue(partition, request)
        else:
            due = request._replace(submit_ns=queue_at_ns)
            self._arrivals.later(queue_at_ns, partial(self._enqueue, partition, due))
            self._reconsider(partition)

    def _enqueue(self, partition: Partition, request: Request) -> None:
        self._last_activity_ns = self._env.now_ns
        eligible: Request | None = request
        if self._pool.down_for_good or self._eligibility.islands:
            eligible = self._eligibility.to_queue(partition, request)
        if eligible:
            partition.enqueue(eligible, self._env.now_ns)
        else:
            self._drop(request, self.out_of_nodes, waits.MAINTENANCE)
        self._reconsider(partition)

    def _drop(self, request: Request, dropped: list[int], cause: int) -> None:
        """Keep a job that can never start out of the queue, so that it blocks nobody."""
        job = request.id
        self._forget(request)
        if self._prepared.jobs[job].withdrawn_ns is not None:
            self._ledger.add_waiting_jobs(-1)
            return
        dropped.append(job)
        self.waits.waits_for(job, cause)
        if job in self._runner.outcomes:
            self._runner.give_up(job)

    def _withdraw(self, job: int) -> None:
        """Take a job that never ran in its trace out of the queue, if it is still there."""
        request = self._requests.get(job)
        if request:
            partition = self._partition_of[request.nodes]
            partition.queue.remove(job)
            self._ledger.add_waiting_jobs(-1)
            self._forget(request)
            self._reconsider(partition)

    def _forget(self, request: Request) -> None:
        del self._requests[request.id]
        self._partition_of[request.nodes].causes.leave(request.id)
        self.waits.pause(request.id)
        self._arrivals.job_is_over(request.id)

    def _clean_up(self, job: int, state: JobState, again: Resubmission | None) -> None:
        """A job has ended, and keeps its GPUs for the time of `scheduler.cleanup`."""
        self._decisions.job_is_leaving(self._partition_of[self._requests[job].nodes], job)
        done_ns = self._env.now_ns + (self._spec.cleanup_ns or 0)
        self._arrivals.later(done_ns, partial(self._job_ended, job, state, again))

    def _job_ended(self, job: int, state: JobState, again: Resubmission | None) -> None:
        now_ns = self._env.now_ns
        request = self._requests[job]
        partition = self._partition_of[request.nodes]
        ran = self._decisions.release(partition, job)
        if ran.request.quota:  # a limit can hold back the jobs of any partition
            self._reconsider(*(each for each in self._partitions if each.queue.requests))
        self._last_activity_ns = now_ns
        is_wanted = partition.queue.requests or partition.causes.has_jobs or partition.services
        may_be_wanted = self._pool.claimed or self._has_spares or self.elastic.shrunk
        if is_wanted or may_be_wanted or not self._runner.running:
            self._reconsider(partition)

        gpus = gpus_of(ran.placement)
        retries = self._runner.retries.get(job)
        if state is JobState.REQUEUED:
            if resizable := self.elastic.request_again(request, ran):
                request = self._requests[job] = resizable
            else:
                share_left = retries.share_left if retries else 1
                left_ns = scaled(dict(request.estimates)[gpus], share_left)
                request = request._replace(estimates=((gpus, left_ns),))
            if again:
                self._arrivals.requeue(request._replace(submit_ns=now_ns), *again)
            else:
                self._enqueue(partition, request._replace(requeued=True))
            return
        del self._requests[job]
        self._arrivals.job_is_over(job)
        was_whole = not ran.request.requeued and state is not JobState.PREEMPTED
        if not self._estimates.exact and was_whole:
            self._estimates.learn(job, gpus, now_ns - ran.start_ns)

    def _is_drained(self) -> bool:
        """Whether no job is running or still to come, and none in the queue will ever start."""
        if self._arrivals.to_come or self._runner.running or self._changed:
            return False
        if not self._requests:
            return True
        pass_is_due = any(each.timed_pass_is_due for each in self._partitions)
        if pass_is_due or self._rules.calendar.ends_later():
            return False
        # A queue on an idle cluster may be waiting for demand to fall, or for a repair.
        waits_ns = [each.outlook.patience_ns for each in self._partitions if each.outlook]
        if self._spec.policy in self._prepared.plugins:  # or for a time that only the policy knows
            waits_ns.append(_QUIET_HORIZONS * self._spec.horizon_ns)
        wait_ns = max(waits_ns, default=0)
        if self._pool.down & ~self._pool.down_for_good:
            wait_ns += _LONGEST_REPAIR_WAIT_NS
        return self._env.now_ns >= self._last_activity_ns + wait_ns

    @property
    def has_no_work(self) -> bool:
        """Whether every job has ended, and there is no service."""
        has_jobs = self._arrivals.to_come or self._ledger.waiting_jobs or self._runner.running
        return not has_jobs and not self.services

    # Services.

    def _follow_demand(self, service: InferenceService) -> Process:
        timer = Timer(self._env, ARRIVAL)
        while True:
            self._reconsider(self._partition_of[service.nodes])
            yield timer.set(service.next_change_ns - self._env.now_ns)

    def _resize_services(self, partition: Partition) -> None:
        for service in partition.services:
            service.shrink()
        for service in partition.services:
            service.grow()
            if self._power_budget:
                self._power_budget.set_load(service.spec.name, service.placement, service.gpu_w)

    # Nodes, links and caps change.

    def node_went_down(self, place: int, for_good: bool) -> None:
        for service in self.services:
            service.lose(place)
        if for_good:
            self._review_queues()
        self.reconsider_all()

    def _maintenance_changed(self, just_closed: int) -> None:
        for service in self.services:
            for place in masks.members(self._pool.stand_ins.places_of(just_closed)):
                service.lose(place)
        self.reconsider_all()

    def _arrange_spares(self) -> None:
        self._pool.arrange_spares()
        if self._swaps_seen == self._pool.stand_ins.swaps:
            return
        self._swaps_seen = self._pool.stand_ins.swaps
        if self._power_budget:
            self._set_caps(self._power_budget)
        if self._eligibility.islands:
            self._review_queues()
        self._changed |= dict.fromkeys(self._partitions)

    def _find_islands(self) -> None:
        self._eligibility.find_islands()
        self._review_queues()
        self.reconsider_all()

    def _review_queues(self) -> None:
        """Work out again where each waiting job may run, and whether it ever can."""
        for partition in self._partitions:
            for queued in list(partition.queue.by_id.values()):
                unconfined = queued._replace(kinds=self._requests[queued.id].kinds)
                eligible = self._eligibility.to_queue(partition, unconfined)
                if eligible == queued:
                    continue
                partition.queue.remove(queued.id)
                if eligible:
                    partition.queue.add(eligible)
                else:
                    self._drop(queued, self.out_of_nodes, waits.MAINTENANCE)

    def _set_caps(self, budget: PowerBudget) -> None:
        places_of = self._pool.stand_ins.places_of
        caps = [(places_of(nodes), cap_w) for nodes, cap_w in self._power.caps()]
        budget.set_caps(caps, self._power.spec.gpu_limit_w)

    def power_changed(self) -> None:
        if self._gpu_limit_w != self._power.spec.gpu_limit_w:
            self._gpu_limit_w = self._power.spec.gpu_limit_w
            for service in self.services:
                service.draw_power()
        if self._power_budget:
            self._set_caps(self._power_budget)
            self.reconsider_all()

    def reconsider_all(self) -> None:
        """Decide again everywhere, later in this instant."""
        self._reconsider(*self._partitions)

    def _reconsider(self, *partitions: Partition) -> None:
        if not self._wake_up.is_set:
            self._wake_up.set(0)
        for partition in partitions:
            self._changed[partition] = None
