"""The `constraint_aware` policy in full: plan the whole horizon, but commit only the present.

At each decision, `horizon_plan` plans the jobs at the front of the queue, where that is useful.
The planned jobs are put in the order of their planned starts, and get their planned sizes. The
other jobs keep their places. Then the backfilling pass of `constraint_aware` goes through that
order: it chooses the nodes, protects the services and fills the gaps. The plan is not kept.
"""

from collections.abc import Iterable, Iterator, Mapping

from twin.policies.placement.packing import Request, Size
from twin.policies.scheduling.constraint_aware import ConstraintAware
from twin.policies.scheduling.horizon_plan import PlannedStart, plan_starts
from twin.policies.scheduling.reservation import Reservation

_MOST_PLANNED_JOBS = 32  # more would make each plan slower


class RollingHorizon(ConstraintAware):
    """A backfilling pass that takes its order and its sizes from a plan."""

    _plan: Mapping[int, PlannedStart]  # by job id; made when the pass asks for its candidates

    def candidates(self) -> Iterable[Request]:
        """Make the plan, and return the queue with the planned jobs in the plan's order."""
        queue = self.snapshot.queue
        front = queue.requests[:_MOST_PLANNED_JOBS]
        self._plan = plan_starts(self.snapshot, list(queue.admitted(front)))
        if not self._plan:
            return super().candidates()
        return self._in_planned_order(front)

    def _in_planned_order(self, front: list[Request]) -> Iterator[Request]:
        planned = [request for request in front if request.id in self._plan]
        by_start = iter(sorted(planned, key=lambda request: self._plan[request.id].step))
        reordered = [next(by_start) if each.id in self._plan else each for each in front]
        yield from self.snapshot.queue.admitted(reordered)
        yield from self.scan_queue(after=len(front))

    def sizes_to_try(self, request: Request) -> tuple[Size, ...]:
        """The planned size, if the job has one.

        A plan counts GPUs and not nodes, so a size that it starts now may find no room. The job
        then takes a smaller one, rather than leave its GPUs idle.
        """
        size = self._planned_size(request)
        if size is None:
            return super().sizes_to_try(request)
        if self._plan[request.id].step > 0:
            return (size,)
        return request.estimates[request.estimates.index(size) :]

    def reservation_for(self, request: Request) -> Reservation | None:
        """Find a reservation for the planned size or, failing that, for the best size."""
        size = self._planned_size(request)
        if size is not None:
            reservation = self.earliest(request, size)
            if reservation is not None:
                return reservation
        return super().reservation_for(request)

    def _planned_size(self, request: Request) -> Size | None:
        if request.id in self._plan:
            for gpus, run_ns in request.estimates:
                if gpus == self._plan[request.id].gpus:
                    return gpus, run_ns
        return None
