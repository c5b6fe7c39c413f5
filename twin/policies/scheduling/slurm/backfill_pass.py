"""Slurm's backfill pass.

It gives each waiting job, in order and to the pass's depth, its earliest start by the expected run
times, and starts those whose time is now. Unlike EASY backfilling, every job gets a reservation,
and a reservation holds whole nodes.

Reservations matter only to later jobs that could start now. So they are made only once such a job
turns up, which gives the same starts for much less work.
"""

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
        self._had_room: set[int] = set()  # the same nodes, when the plan was begun
        self._jobs: list[Request] = []  # to the pass's depth, in order
        self._tried = 0  # of them, for a reservation
        self._reserved: list[tuple[int, int]] = []  # start times, with their nodes that have room
        # By kind of need, the shortest run time with which a job could not start.
        self._refused_ns: dict[Hashable, int] = {}

    def __iter__(self) -> Iterator[Start]:
        free_count = free_gpus(self._free, self._with_room)
        if not free_count:
            return
        queue = self._snapshot.queue
        self._jobs = list(islice(queue.within_limits(), self._spec.depth))
        for place, request in enumerate(self._jobs):
            if request.estimates[-1][0] > free_count or not self._has_room(request):
                continue
            placement = self._place_behind_reservations(place)
            if placement:
                self._tried = place + 1
                self._free = take(self._free, placement)
                self._with_room &= ~self._free[0]
                yield request, placement
                if not self._with_room:
                    return

    def _has_room(self, request: Request) -> bool:
        """Whether the job can start now, given the reservations that have been made so far."""
        if len(request.estimates) > 1:  # a larger size may be short enough
            return any(fits(self._free, request, n, self._open(ns)) for n, ns in request.estimates)
        gpus, run_ns = request.estimates[0]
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

    def _place_behind_reservations(self, place: int) -> Placement | None:
        request = self._jobs[place]
        admitted = self._snapshot.queue.admit(request)
        if admitted is None:
            return None
        while self._tried < place:
            if self._reserve_next() and not self._has_room(request):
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

    def _reserve_next(self) -> bool:
        """Give the next job its reservation. Return whether that holds a node which has room."""
        request = self._jobs[self._tried]
        self._tried += 1
        if request.quota and request.quota.room < request.min_gpus:  # since the pass began
            return False
        plan = self._plan or self._begin_plan()
        slot = plan.earliest(request, self._ready_for(request))
        if slot is None:
            return False
        with_room = self._had_room.intersection(plan.reserve(slot))
        if with_room:
            self._reserved.append((slot.start_ns, sum(1 << node for node in with_room)))
        return bool(with_room)

    def _begin_plan(self) -> NodePlan:
        snapshot = self._snapshot
        nodes = snapshot.nodes
        for window in self._calendar.planned_before(snapshot.now_ns + 1):
            nodes |= window.nodes  # it is known when they come back
        self._plan = NodePlan(nodes, self._node_count, snapshot.now_ns, self._spec.window_ns)
        self._had_room = set(masks.indices(self._with_room).tolist())
        if self._calendar.planned:
            longest_ns = max(request.estimates[-1][1] for request in self._jobs)
            horizon_ns = snapshot.now_ns + self._spec.window_ns + longest_ns
            for window in self._calendar.planned_before(horizon_ns):
                self._plan.close(window)
        return self._plan
