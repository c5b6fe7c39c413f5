"""The reservations of one backfill pass. Each holds whole nodes, however few GPUs it needs."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from twin.core import masks
from twin.core.arrays import Indices
from twin.core.time import NEVER
from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Window
from twin.policies.scheduling.slurm.gpu_ends import Times

_ENDLESS_NS = NEVER // 4  # stands for the run time of a job with no end, so that sums fit


@dataclass(slots=True)  # a pass makes hundreds, and a named tuple costs twice as much
class Slot:
    """A time at which a job can start, and the gaps that it would use."""

    start_ns: int
    end_ns: int
    gaps: Indices


class NodePlan:
    """The gaps between reservations: for each, its node, its start and its end."""

    def __init__(self, nodes: int, node_count: int, now_ns: int, window_ns: int) -> None:
        self._latest_ns = now_ns + window_ns
        self._node_count = node_count
        self._count = nodes.bit_count()
        self._gaps = np.empty((3, 4 * self._count), dtype=np.int64)  # with room for more
        self._node, self._start_ns, self._end_ns = self._gaps  # views
        self._node[: self._count] = masks.indices(nodes)
        self._start_ns[: self._count] = now_ns
        self._end_ns[: self._count] = NEVER
        # By kind of need, the shortest run time for which there was no slot.
        self._too_long_ns: dict[Hashable, int] = {}

    def close(self, window: Window) -> None:
        """Keep every reservation out of a time of maintenance."""
        node, start_ns, end_ns = self._gaps[:, : self._count]
        overlaps = (start_ns < window.end_ns) & (end_ns > window.start_ns)
        [gaps] = (overlaps & _flags(window.nodes, self._node_count)[node]).nonzero()
        self.reserve(Slot(window.start_ns, window.end_ns, gaps))

    def reserve(self, slot: Slot) -> list[int]:
        """Cut a slot out of its gaps, and return its nodes."""
        nodes: list[int] = self._node.take(slot.gaps).tolist()
        if self._count + len(nodes) > len(self._node):
            self._gaps = np.hstack([self._gaps, self._gaps])
            self._node, self._start_ns, self._end_ns = self._gaps
        # Each gap keeps the time before the slot, and a new one has the time after it.
        old: int | Indices
        new: int | slice
        if len(nodes) == 1:  # most are, and single items are much quicker to set than arrays
            old, new = slot.gaps.item(), self._count
        else:
            old, new = slot.gaps, slice(self._count, self._count + len(nodes))
        self._node[new] = self._node[old]
        self._start_ns[new] = slot.end_ns
        self._end_ns[new] = self._end_ns[old]
        self._end_ns[old] = slot.start_ns
        self._count += len(nodes)
        return nodes

    def earliest(self, request: Request, ready_ns: Times) -> Slot | None:
        """Find the job's first slot at its smallest size, if that is within the window.

        `ready_ns` says when running jobs leave each node so many GPUs: see `GpuEnds.by_node`.
        """
        gpus, run_ns = request.estimates[-1]
        needs = (gpus, request.kinds, request.pinned, request.rank)
        if run_ns >= self._too_long_ns.get(needs, NEVER + 1):
            return None
        best = None
        latest_ns = self._latest_ns
        for per_node, nodes in request.kinds:
            count = nodes.bit_count() if request.pinned else -(-gpus // per_node)
            on_each = -(-gpus // count) if request.pinned else min(gpus, per_node)
            slot = self._earliest_on(nodes, count, ready_ns[on_each - 1], min(run_ns, _ENDLESS_NS))
            if slot and slot.start_ns <= latest_ns:
                best = slot
                latest_ns = slot.start_ns - 1
        if not best:
            self._too_long_ns[needs] = run_ns
        return best

    def _earliest_on(self, nodes: int, count: int, ready_ns: Times, run_ns: int) -> Slot | None:
        node = self._node[: self._count]
        # In each gap, the job can start at any time from `first_ns` to `last_ns`.
        first_ns = np.maximum(self._start_ns[: self._count], ready_ns.take(node))
        last_ns = self._end_ns[: self._count] - run_ns
        usable = first_ns <= last_ns
        if nodes.bit_count() < self._node_count:
            usable &= _flags(nodes, self._node_count).take(node)
        [gaps] = usable.nonzero()
        if len(gaps) < count:
            return None
        first_ns = first_ns.take(gaps)
        if count == 1:
            best = first_ns.argmin()
            start_ns = first_ns.item(best)
            return Slot(start_ns, start_ns + run_ns, gaps[best : best + 1])

        # No start is earlier than the count-th first one. Gaps that end before it are of no use,
        # and without them the same holds again, until enough gaps share that time.
        last_ns = last_ns.take(gaps)
        while True:
            start_ns = np.partition(first_ns, count - 1).item(count - 1)
            goes_on = last_ns >= start_ns
            shared = gaps[goes_on & (first_ns <= start_ns)]
            if len(shared) > count:
                shared = shared[node.take(shared).argsort()[:count]]  # the lowest nodes
            if len(shared) == count:
                return Slot(start_ns, start_ns + run_ns, shared)
            gaps, first_ns, last_ns = gaps[goes_on], first_ns[goes_on], last_ns[goes_on]
            if len(gaps) < count:
                return None


@lru_cache(maxsize=256)
def _flags(nodes: int, node_count: int) -> NDArray[np.bool_]:
    """A mask as an array."""
    flags = np.zeros(node_count, dtype=bool)
    flags[masks.indices(nodes)] = True
    return flags
