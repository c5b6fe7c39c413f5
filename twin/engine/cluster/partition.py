"""A part of the cluster that no job or service reaches out of, and so has a queue of its own."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import permutations

from twin.core.time import NEVER
from twin.engine.cluster.inference import InferenceService
from twin.engine.cluster.site_rules import SiteRules
from twin.engine.cluster.wait_causes import WaitCauses
from twin.engine.kernel.events import ARRIVAL, Environment, Timer
from twin.policies.placement.packing import Request, all_free
from twin.policies.placement.service_outlook import ServiceOutlook
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.constraint_aware import aged
from twin.policies.scheduling.expected_ends import ExpectedEnds
from twin.policies.scheduling.queue import Queue
from twin.policies.scheduling.snapshot import Policy

_ALL_NODES = -1


class Partition:
    """Some nodes, with their queue, their services, and when their jobs are expected to end."""

    def __init__(
        self,
        nodes: int,
        services: Sequence[InferenceService],
        prepared: PreparedRun,
        policy: Policy,
        env: Environment,
        causes: WaitCauses,
        rules: SiteRules,
        reconsider: Callable[["Partition"], None],
    ) -> None:
        spec = prepared.scenario.scheduler
        self.nodes = nodes
        self.causes = causes
        confine = rules.clear_of_maintenance if rules.calendar.changes_ns else None
        self.queue = Queue(policy.order, confine=confine)
        self.next_decision = Timer(env, ARRIVAL, lambda: reconsider(self))
        self._next_decision_ns = 0  # that a timetable last asked for
        self.timed_pass_is_due = False

        self.services = services
        for service, other in permutations(self.services, 2):
            if service.nodes & ~other.nodes:  # it has somewhere else to go
                service.take_last(other.nodes)
        self.outlook: ServiceOutlook | None = None
        tracked_nodes = []  # on which the policy will ask how many GPUs jobs hold
        if self.services and not policy.reserves_peak:
            self.outlook = ServiceOutlook(
                [each.forecast for each in self.services], prepared.site, spec
            )
            tracked_nodes = [service.nodes for service in self.services]
        if policy.decides_each_step:
            tracked_nodes.append(_ALL_NODES)
        self.expected_ends = ExpectedEnds(all_free(prepared.site), tracked_nodes)

        self._timetable = policy.timetable
        self._ages = policy.ages
        self._horizon_ns = spec.horizon_ns
        self._top_priority = 0.0
        self._next_ageing: deque[tuple[int, int]] = deque()  # a time and a job

    def enqueue(self, request: Request, now_ns: int) -> None:
        if self._timetable:
            self._timetable.joins(request, now_ns)
        self.queue.add(request)
        if self._ages:
            self._top_priority = max(self._top_priority, request.priority)
            self._next_ageing.append((now_ns + self._horizon_ns, request.id))

    def remove(self, job: int) -> None:
        self.queue.remove(job)
        self.causes.leave(job)

    def decide_again_at(self, time_ns: int, now_ns: int) -> None:
        if time_ns not in (NEVER, self._next_decision_ns):
            self._next_decision_ns = time_ns
            self.next_decision.set(time_ns - now_ns)

    def age(self, now_ns: int) -> None:
        """Raise the priority of each job that has waited for another horizon."""
        while self._next_ageing and self._next_ageing[0][0] <= now_ns:
            _, job = self._next_ageing.popleft()
            request = self.queue.by_id.get(job)
            if not request or request.requeued:
                continue
            if request.priority < self._top_priority:
                priority = aged(request.priority, self._top_priority)
                self.queue.remove(job)
                self.queue.add(request._replace(priority=priority))
            self._next_ageing.append((now_ns + self._horizon_ns, job))

    def extend_overdue(self, now_ns: int) -> None:
        """Expect each job that has outlived its estimate to run for as long again."""
        ends = self.expected_ends
        while ends.jobs and ends.jobs[0].end_ns <= now_ns:
            overdue = ends.remove(ends.jobs[0].job)
            ends.add(overdue._replace(end_ns=2 * now_ns - overdue.start_ns))


def join_overlapping(node_sets: Iterable[int]) -> list[int]:
    """The sets of nodes, with those that overlap joined."""
    parts: list[int] = []
    for nodes in node_sets:
        joined = nodes | sum(part for part in parts if part & nodes)
        parts = [part for part in parts if not part & nodes]
        parts.append(joined)
    return parts
