"""Slurm's backfill pass.

It gives each waiting job, in order and to the pass's depth, its earliest start by the expected run
times, and starts those whose time is now. Unlike EASY backfilling, every job gets a reservation,
and a reservation holds whole nodes.

Reservations matter only to later jobs that could start now. So they are made only once such a job
turns up, which gives the same starts for much less work.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from twin.core import masks
from twin.core.time import NEVER
from twin.policies.placement.packing import Request, fits, free_gpus, take
from twin.policies.rules.maintenance import Calendar
from twin.policies.scheduling.in_order import largest_that_fits
from twin.policies.scheduling.slurm.gpu_ends import Times
from twin.policies.scheduling.slurm.node_plan import NodePlan
from twin.policies.scheduling.snapshot import Snapshot, Start
from twin.scenario.scheduler import SlurmBackfill
from twin.scenario.site import Placement


class BackfillPass:
    """One pass over the queue. Iterating over it yields the jobs that start now.

    `ready_for` tells when the running jobs leave each node's GPUs to a job.
    """

    def __init__(
        self,
        spec: SlurmBackfill,
        calendar: Calendar,
        node_count: int,
        ready_for: Callable[[Request], Times],
        snapshot: Snapshot,
    ) -> None:
        self._spec = spec
        self._calendar = calendar
        self._node_count = node_count
        self._ready_for = ready_for
        self._snapshot = snapshot
        self._free = snapshot.free
        self._with_room = snapshot.nodes & ~snapshot.free[0]  # the nodes that have a free GPU
        self._plan: NodePlan | None = None
        self._unplanned: deque[Request] = deque()  # jobs that must wait, in order
        self._reserved: list[tuple[int, int]] = []  # start times, with their nodes that have room
        # By kind of need, the shortest run time with which a job could not start.
        self._refused_ns: dict[Hashable, int] = {}

    def __iter__(self) -> Iterator[Start]:
        free_count = free_gpus(self._free, self._with_room)
        for request in islice(self._snapshot.queue.within_limits(), self._spec.depth):
            if not free_count:
                return
            gpus, run_ns = request.estimates[-1]
            placement = None
            if gpus <= free_count and self._has_room(request, gpus, run_ns):
                placement = self._place_behind_reservations(request)
            if placement is None:
                self._unplanned.append(request)
                continue
            self._free = take(self._free, placement)
            self._with_room &= ~self._free[0]
            free_count = free_gpus(self._free, self._with_room)
            yield request, placement

    def _has_room(self, request: Request, gpus: int, run_ns: int) -> bool:
        """Whether the job can start now, given the reservations that have been made so far."""
        if len(request.estimates) > 1:  # a larger size may be short enough
            return any(fits(self._free, request, n, self._open(ns)) for n, ns in request.estimates)
        needs = (gpus, request.kinds, request.pinned)
        if run_ns >= self._refused_ns.get(needs, NEVER + 1):
            return False
        if fits(self._free, request, gpus, self._open(run_ns)):
            return True
        fits_at_all = fits(self._free, request, gpus, self._with_room)
        self._refused_ns[needs] = run_ns if fits_at_all else 0
        return False

    def _open(self, run_ns: int) -> int:
        """The nodes with room that no reservation needs within this time from now."""
        end_ns = self._snapshot.now_ns + run_ns
        nodes = self._with_room
        for start_ns, reserved in self._reserved:
            if start_ns < end_ns:
                nodes &= ~reserved
        return nodes

    def _place_behind_reservations(self, request: Request) -> Placement | None:
        admitted = self._snapshot.queue.admit(request)
        if admitted is None:
            return None
        while self._unplanned:
            took_room = self._reserve(self._unplanned.popleft())
            if took_room and not self._has_room(request, *request.estimates[-1]):
                return None
        for size in admitted.estimates:
            at_size = admitted._replace(estimates=(size,))
            _, run_ns = size
            placement, _ = largest_that_fits(
                self._snapshot, self._free, at_size, self._open(run_ns)
            )
            if placement:
                return placement
        return None

    def _reserve(self, request: Request) -> bool:
        """Give a job its reservation. Return whether that holds a node which has room now."""
        plan = self._plan or self._begin_plan()
        slot = plan.earliest(request, self._ready_for(request))
        if slot is None:
            return False
        nodes = plan.reserve(slot)
        reserved = 1 << int(nodes[0]) if len(nodes) == 1 else masks.of(nodes)
        reserved &= self._with_room
        if reserved:
            self._reserved.append((slot.start_ns, reserved))
        return bool(reserved)

    def _begin_plan(self) -> NodePlan:
        snapshot = self._snapshot
        nodes = snapshot.nodes
        for window in self._calendar.planned_before(snapshot.now_ns + 1):
            nodes |= window.nodes  # it is known when they come back
        self._plan = NodePlan(nodes, self._node_count, snapshot.now_ns, self._spec.window_ns)
        if self._calendar.planned:
            front = islice(snapshot.queue.within_limits(), self._spec.depth)
            longest_ns = max((request.estimates[-1][1] for request in front), default=0)
            horizon_ns = snapshot.now_ns + self._spec.window_ns + longest_ns
            for window in self._calendar.planned_before(horizon_ns):
                self._plan.close(window)
        return self._plan
