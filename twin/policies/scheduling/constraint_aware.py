"""The rules of the `constraint_aware` policy: backfilling that also chooses sizes and nodes.

- Order: higher priority first, then shorter run time. Waiting raises a job in both respects, so
  none waits for ever.
- Size: a moldable job starts small only if waiting for a larger size would not end sooner.
- Nodes: whole nodes are close together in the fabric. A part of a node goes to the node whose
  busy time grows least.

`rolling_horizon` adds a plan to these rules, which can change the order and the sizes.
"""

import math
from itertools import islice

from twin.core import masks
from twin.core.time import HOUR, NEVER
from twin.policies.placement.packing import Request, Size, packed
from twin.policies.scheduling.backfill import Backfill
from twin.policies.scheduling.queue import Key
from twin.policies.scheduling.reservation import Reservation
from twin.scenario.site import Placement

# A job that is one hour longer than another goes first if it was submitted ten hours earlier.
# A higher weight is fairer to long jobs, and lengthens the mean wait.
_WAITING_WEIGHT = 0.1
_LONGEST_RANKED_NS = 30 * 24 * HOUR  # longer jobs rank alike, so that an endless one has its turn
_MOST_DOUBLINGS = 4  # from a job's first raised priority to the top
_MOST_COMPARED = 16  # nodes with the same number of free GPUs; more would cost time


def priority_then_shortest(request: Request) -> Key:
    """The queue's order: by priority, then by run time less a share of the time waited."""
    run_ns = min(request.run_ns, _LONGEST_RANKED_NS)
    return (-request.priority, run_ns + _WAITING_WEIGHT * request.submit_ns)


def aged(priority: float, top: float) -> float:
    """Raise a job's priority for one more horizon of waiting. After five it is at the `top`."""
    lowest: float = top / 2**_MOST_DOUBLINGS
    return min(max(2 * priority, lowest), top)


class ConstraintAware(Backfill):
    """A backfilling pass with its own choice of each job's size and nodes."""

    def sizes_to_try(self, request: Request) -> tuple[Size, ...]:
        """Leave out the sizes that would end later than waiting for a larger one does."""
        if len(request.estimates) == 1:
            return request.estimates
        best = self.reservation_for(request)
        if best is None:
            return request.estimates
        power = self.snapshot.power
        if power is not None and power.overfull(request, best.placement):
            return request.estimates  # it is not known when that size will have power
        return tuple(
            (gpus, run_ns)
            for gpus, run_ns in request.estimates
            if min(self.now_ns + run_ns, NEVER) <= best.end_ns
        )

    def reservation_for(self, request: Request) -> Reservation | None:
        """Find a reservation for the size that ends first. The larger size wins a tie."""
        best = None
        for size in request.estimates:
            option = self.earliest(request, size)
            if option is None:
                continue
            if best is None or option.end_ns < best.end_ns:
                best = option
        return best

    def place(self, request: Request, gpus: int, end_ns: int, within: int) -> Placement | None:
        """Choose the job's whole nodes, then a node for its remainder, of the kind that fits."""
        placement = packed(self.free, request, gpus, within)
        if placement is None or request.pinned:
            return placement
        per_node, nodes = request.kind_of(placement)
        nodes &= within
        whole_count, remainder = divmod(gpus, per_node)
        parts = []
        if whole_count:
            whole = self.snapshot.nearest(self.free[per_node] & nodes, whole_count)
            parts.append((per_node, whole))
            nodes &= ~whole
        if remainder:
            node = self._least_prolonged_node(remainder, per_node, nodes, end_ns)
            parts.append((remainder, 1 << node))
        return self.snapshot.align(tuple(parts), self.free, request, within)

    def _least_prolonged_node(self, gpus: int, per_node: int, nodes: int, end_ns: int) -> int:
        """Choose the node whose busy time grows least, so that whole nodes come free sooner.

        A vacant node is chosen only if no busy node has room.
        """
        busy_until = self.snapshot.running.busy_until
        best_node = None
        least_growth_ns = math.inf
        for count in range(gpus, per_node):
            fitting = self.free[count] & nodes
            if not fitting:
                continue
            for node in islice(masks.members(fitting), _MOST_COMPARED):
                growth_ns = end_ns - max(busy_until(node), self.now_ns)
                if growth_ns <= 0:
                    return node
                if growth_ns < least_growth_ns:
                    best_node = node
                    least_growth_ns = growth_ns
        if best_node is None:
            return masks.first(self.free[per_node] & nodes)
        return best_node
