"""Why the jobs of one partition are waiting, judged after each of the scheduler's decisions.

A job that its limits hold back waits for those, and `WaitLog` sees to that. For the others:

- Too few GPUs are free. The cause is maintenance or services if those leave too few even with no
  batch job running, or hold more of the job's GPUs than batch jobs do. Otherwise: no free GPUs.
- Enough are free, but not on nodes that would take the job: fragmented.
- It fits, but would run into maintenance, a power cap or the demand of a service: that one.
- It fits, and the policy keeps the GPUs for another job: priority.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import NamedTuple

from twin.engine.cluster.inference import InferenceService
from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.wait_log import CauseClock, WaitLog
from twin.engine.kernel.events import Environment
from twin.models import waits
from twin.policies.placement.headroom import Headroom
from twin.policies.placement.packing import Request, all_free, fits, free_gpus
from twin.policies.rules.maintenance import Calendar
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.in_order import largest_that_fits
from twin.policies.scheduling.snapshot import Snapshot
from twin.scenario.site import Placement, gpus_of, nodes_of

_MOST_SEARCHED = 50  # of the queue's first jobs, for the one that others are behind


class _Alike(NamedTuple):
    """Waiting jobs that always have the same cause."""

    request: Request  # one of them
    clock: CauseClock


class _Supply(NamedTuple):
    """Who has the GPUs of some nodes."""

    free: int
    in_maintenance: int  # or down
    served: int
    other: int  # batch jobs, and spares


class WaitCauses:
    """Keeps the clocks that one partition's waiting jobs follow."""

    def __init__(
        self,
        env: Environment,
        prepared: PreparedRun,
        pool: NodePool,
        calendar: Calendar,
        services: Sequence[InferenceService],
        log: WaitLog,
    ) -> None:
        self._env = env
        self._pool = pool
        self._calendar = calendar
        self._services = services
        self._log = log
        self._all_free = all_free(prepared.site)
        self._spec = prepared.scenario.scheduler
        self._by_policy = waits.PRIORITY if prepared.has_rules else waits.UNEXPLAINED
        self._new: dict[int, Request] = {}  # most of which start before they have waited
        self._groups: dict[Hashable, _Alike] = {}

    @property
    def has_jobs(self) -> bool:
        return bool(self._groups or self._new)

    def join(self, request: Request) -> None:
        if not self._log.has_started(request.id):
            self._new[request.id] = request

    def leave(self, job: int) -> None:
        self._new.pop(job, None)

    def job_ended(self, job: int, placement: Placement) -> None:
        """The jobs that lack GPUs are behind the last job that gives some back."""
        for request, clock in self._groups.values():
            is_short = clock.cause in (waits.NO_FREE_GPUS, waits.FRAGMENTED)
            if is_short and request.nodes & nodes_of(placement):
                clock.name(job)

    def judge(self, take_snapshot: Callable[[], Snapshot]) -> None:
        """Set every clock to the cause that holds from now on."""
        for request in self._new.values():
            key = self._likeness(request)
            if key not in self._groups:
                self._groups[key] = _Alike(request, CauseClock(self._env, waits.NO_FREE_GPUS))
            self._log.waits_with(request, self._groups[key].clock)
        self._new.clear()
        self._groups = {key: each for key, each in self._groups.items() if each.clock.followers}
        if not self._groups:
            return

        snapshot = take_snapshot()
        supplies: dict[int, _Supply] = {}
        headroom = None
        for request, clock in self._groups.values():
            supply = supplies.get(request.nodes)
            if supply is None:
                supply = supplies[request.nodes] = self._supply(snapshot, request.nodes)
            gpus = request.min_gpus
            if supply.free < gpus:
                cause = _cause_of_shortage(supply, gpus)
            elif not fits(snapshot.free, request, gpus, snapshot.nodes):
                cause = waits.FRAGMENTED
            else:
                if snapshot.left_by_services and headroom is None:
                    headroom = Headroom(snapshot)
                cause = self._cause_despite_room(snapshot, headroom, request)
            if cause != clock.cause:
                clock.switch(cause)
            if cause == waits.PRIORITY:
                _name_first_in_queue(snapshot, request, clock)

    def _likeness(self, request: Request) -> Hashable:
        """Run times matter only to maintenance that is still to come, and to services."""
        limit_ns = request.longest_ns if self._calendar.planned else 0
        steps = 0
        if self._services:
            run_ns = min(request.estimates[-1][1], self._spec.horizon_ns)
            steps = run_ns // self._spec.step_ns
        return request.min_gpus, request.kinds, request.pinned, request.duty, limit_ns, steps

    def _supply(self, snapshot: Snapshot, nodes: int) -> _Supply:
        free = free_gpus(snapshot.free, nodes & snapshot.nodes)
        out_of_use = nodes & self._pool.out_of_use
        if not out_of_use and not self._services:
            return _Supply(free, 0, 0, 0)
        in_use = nodes & ~out_of_use
        served = sum(gpus_of(service.placement, in_use) for service in self._services)
        other = free_gpus(self._all_free, in_use) - free - served
        return _Supply(free, free_gpus(self._all_free, out_of_use), served, other)

    def _cause_despite_room(
        self, snapshot: Snapshot, headroom: Headroom | None, request: Request
    ) -> int:
        smallest = request.estimates[-1]
        gpus, run_ns = smallest
        nodes = snapshot.nodes
        if self._calendar.planned:
            confined = self._calendar.confine(request, snapshot.now_ns + request.longest_ns)
            if not confined or not fits(snapshot.free, confined, gpus, nodes):
                return waits.MAINTENANCE
        if snapshot.power or headroom:
            at_smallest = request._replace(estimates=(smallest,))
            placement, _ = largest_that_fits(snapshot, snapshot.free, at_smallest, nodes)
            if not placement:
                return waits.POWER
            if headroom and headroom.shortage(placement, snapshot.now_ns, snapshot.now_ns + run_ns):
                return waits.SERVICES
        queue = snapshot.queue.requests
        if queue and len(queue[0].estimates) > 1 and queue[0].estimates == request.estimates:
            return waits.NO_FREE_GPUS  # it is first, and waits for a larger size
        return self._by_policy


def _cause_of_shortage(supply: _Supply, gpus: int) -> int:
    withheld = supply.in_maintenance + supply.served
    if not withheld or (supply.free + supply.other >= gpus and withheld <= supply.other):
        return waits.NO_FREE_GPUS
    return waits.MAINTENANCE if supply.in_maintenance >= supply.served else waits.SERVICES


def _name_first_in_queue(snapshot: Snapshot, request: Request, clock: CauseClock) -> None:
    queue = snapshot.queue
    for first in queue.admitted(islice(queue.requests, _MOST_SEARCHED)):
        if first.nodes & request.nodes:
            clock.name(first.id)
            return
