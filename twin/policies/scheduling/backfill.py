"""EASY backfilling: how the `backfill` and `priority_backfill` policies choose jobs.

One pass goes through the queue in order. A job starts now, at the largest size that it can, if:

- its GPUs are free;
- it delays no reservation: it ends before each one starts, or leaves room for it;
- it leaves the services the GPUs that they will want;
- with `scheduler.power_aware`, its mean draw stays under the caps.

The first job that cannot start gets a reservation, at the earliest time at which it will fit. A
later job gets one only if it can use none of the nodes that the reserved jobs can use. The other
jobs wait. Reservations are made again in each pass.
"""

from collections.abc import Iterable, Iterator

from twin.policies.placement.headroom import Headroom
from twin.policies.placement.packing import Request, Size, fits, packed, take
from twin.policies.scheduling.queue import ANY_LENGTH
from twin.policies.scheduling.reservation import Reservation, earliest_reservation
from twin.policies.scheduling.snapshot import Snapshot, Start
from twin.scenario.site import Placement, nodes_of


class Backfill:
    """One pass over the queue. Iterating over it yields the jobs that start now.

    The pass is lazy: creating it decides nothing. The scheduler starts each job as it is yielded,
    and only then is the next one chosen.

    Other policies override `candidates`, `sizes_to_try`, `reservation_for` or `place`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.now_ns = snapshot.now_ns
        self.nodes = snapshot.nodes
        self.free = snapshot.free  # shrinks as jobs are chosen
        self._headroom: Headroom | None = None
        self._reservations: list[Reservation] = []
        self._claimed_nodes = 0  # those that the reserved jobs can use
        # Jobs that are similar to the one last tried are skipped, unless they are shorter than
        # this. It only saves time: see `Queue.scan`.
        self._skip_similar_from_ns = ANY_LENGTH

    def __iter__(self) -> Iterator[Start]:
        if self._has_no_free_gpu():
            return
        if self.snapshot.left_by_services:
            self._headroom = Headroom(self.snapshot)
        for request in self.candidates():
            placement = self._try_to_place(request)
            if placement is None:
                self._try_to_reserve(request)
                continue
            yield request, placement
            if self._has_no_free_gpu():
                return

    def candidates(self) -> Iterable[Request]:
        """The jobs to try, in order."""
        return self.scan_queue()

    def sizes_to_try(self, request: Request) -> tuple[Size, ...]:
        """The sizes at which the job may start now, the preferred first."""
        return request.estimates

    def reservation_for(self, request: Request) -> Reservation | None:
        """Find a reservation for a job that must wait. This one is for its smallest size."""
        return self.earliest(request, request.estimates[-1])

    def place(self, request: Request, gpus: int, end_ns: int, within: int) -> Placement | None:
        """Choose free GPUs on the nodes in `within`, for a job that would run until `end_ns`."""
        return self.snapshot.place(self.free, request, gpus, within)

    def scan_queue(self, after: int = 0) -> Iterator[Request]:
        """The queue without its first `after` jobs, and without those that this pass rules out."""
        return self.snapshot.queue.scan(lambda: self._skip_similar_from_ns, after)

    def earliest(self, request: Request, size: Size) -> Reservation | None:
        """Find the job's first possible start at this size. Nothing is reserved yet."""
        gpus, run_ns = size
        return earliest_reservation(self.snapshot, self._headroom, request, gpus, run_ns)

    def _has_no_free_gpu(self) -> bool:
        full_nodes = self.free[0]  # `free[k]` is the nodes that have exactly k free GPUs
        return self.nodes & full_nodes == self.nodes

    def _try_to_place(self, request: Request) -> Placement | None:
        if not fits(self.free, request, request.min_gpus, self.nodes):
            self._skip_similar_from_ns = 0
            return None
        for gpus, run_ns in self.sizes_to_try(request):
            end_ns = self.now_ns + run_ns
            placement = self._harmless_placement(request, gpus, end_ns)
            if placement is not None:
                self._book(placement, end_ns)
                self._skip_similar_from_ns = ANY_LENGTH
                return placement
        self._skip_similar_from_ns = self._hopeless_run_ns(request)
        return None

    def _hopeless_run_ns(self, request: Request) -> int:
        """The run time from which a similar job would be refused, as this one was."""
        run_ns = request.run_ns
        if self.snapshot.left_by_services or len(request.estimates) > 1:
            return run_ns
        # It would have to end before a reservation that this job does not end before.
        hopeless_ns = 0
        for reservation in self._reservations:
            gap_ns = reservation.start_ns - self.now_ns
            if gap_ns < run_ns:
                hopeless_ns = max(hopeless_ns, gap_ns + 1)
        return hopeless_ns

    def _try_to_reserve(self, request: Request) -> None:
        if request.nodes & self._claimed_nodes:
            return
        reservation = self.reservation_for(request)
        if reservation is None:
            self._skip_similar_from_ns = request.run_ns  # a shorter job might get one
            return
        self._claimed_nodes |= request.nodes
        self._reservations.append(reservation)
        power = self.snapshot.power
        if power is not None:
            reservation.capped_nodes = power.overfull(request, reservation.placement)
            if reservation.capped_nodes:
                self._postpone_until_a_job_ends(reservation)
        if self._headroom is not None:
            self._headroom.hold(reservation.placement, reservation.start_ns, reservation.end_ns)

    def _postpone_until_a_job_ends(self, reservation: Reservation) -> None:
        """Delay a reservation that waits for power, since none comes free before a job ends."""
        running = self.snapshot.running.jobs
        if running:
            delay_ns = max(running[0].end_ns - reservation.start_ns, 0)
            reservation.start_ns += delay_ns
            reservation.end_ns += delay_ns

    def _book(self, placement: Placement, end_ns: int) -> None:
        """Count a chosen job's GPUs as taken, and move the reservations that it overlaps.

        This changes only the pass's own records. The scheduler starts the job.
        """
        self.free = take(self.free, placement)
        for reservation in self._reservations:
            if end_ns > reservation.start_ns:
                reservation.free = take(reservation.free, placement)
                moved = packed(reservation.free, reservation.request, reservation.gpus, self.nodes)
                if moved is not None:
                    reservation.placement = moved
        if self._headroom is not None:
            self._headroom.hold(placement, self.now_ns, end_ns)

    def _harmless_placement(self, request: Request, gpus: int, end_ns: int) -> Placement | None:
        """Find GPUs on which the job can start now and harm no reservation, service or cap."""
        within = request.nodes & self.nodes
        overlapped = []  # the reservations that start before the job ends
        for reservation in self._reservations:
            if end_ns > reservation.start_ns:
                if self._surely_delays(reservation, request, gpus):
                    return None
                within &= ~reservation.capped_nodes
                overlapped.append(reservation)
        while fits(self.free, request, gpus, within):
            placement = self.place(request, gpus, end_ns, within)
            assert placement is not None
            avoid = self._nodes_to_avoid(request, placement, end_ns, overlapped)
            if not avoid:
                return placement
            within &= ~avoid
        return None

    def _surely_delays(self, reservation: Reservation, request: Request, gpus: int) -> bool:
        """A quick check by counting: the job would leave the reservation too few vacant nodes."""
        reserved = reservation.request
        share_one_kind = len(reserved.kinds) == 1 and request.kinds == reserved.kinds
        if not share_one_kind or request.pinned or reserved.pinned:
            return False
        per_node, nodes = request.kinds[0]
        vacant_then = (reservation.free[per_node] & nodes & self.nodes).bit_count()
        return vacant_then - gpus // per_node < reservation.gpus // per_node

    def _nodes_to_avoid(
        self, request: Request, placement: Placement, end_ns: int, overlapped: list[Reservation]
    ) -> int:
        """The nodes to leave out of the next try, or 0 if this placement does no harm."""
        reserved_nodes = 0
        for reservation in overlapped:
            free_then = take(reservation.free, placement)
            if not fits(free_then, reservation.request, reservation.gpus, self.nodes):
                reserved_nodes |= nodes_of(reservation.placement)
        if reserved_nodes:
            return reserved_nodes
        if self._headroom is not None:
            shortage = self._headroom.shortage(placement, self.now_ns, end_ns)
            if shortage is not None:
                return shortage.nodes
        power = self.snapshot.power
        if power is not None:
            return power.nodes_to_avoid(request, placement)
        return 0
