"""The reservations of one backfill pass. Each holds whole nodes, however few GPUs it needs."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twin.core import masks
from twin.core.arrays import Indices
from twin.core.time import NEVER
from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Window
from twin.policies.scheduling.slurm.gpu_ends import Times

_ENDLESS_NS = NEVER // 4  # stands for the run time of a job with no end, so that sums fit


class Slot(NamedTuple):
    """A time at which a job can start, and the gaps that it would use."""

    start_ns: int
    end_ns: int
    gaps: Indices


class NodePlan:
    """The gaps between reservations: for each, its node, its start and its end."""

    def __init__(self, nodes: int, node_count: int, now_ns: int, window_ns: int) -> None:
        self._node_count = node_count
        self._latest_ns = now_ns + window_ns
        self._node = masks.indices(nodes)
        self._start_ns = np.full(len(self._node), now_ns)
        self._end_ns = np.full(len(self._node), NEVER)
        # By kind of need, the shortest run time for which there was no slot.
        self._too_long_ns: dict[Hashable, int] = {}

    def close(self, window: Window) -> None:
        """Keep every reservation out of a time of maintenance."""
        overlaps = (self._start_ns < window.end_ns) & (self._end_ns > window.start_ns)
        [gaps] = (overlaps & _flags(window.nodes, self._node_count)[self._node]).nonzero()
        self.reserve(Slot(window.start_ns, window.end_ns, gaps))

    def reserve(self, slot: Slot) -> Indices:
        """Cut a slot out of its gaps, and return its nodes."""
        nodes = self._node[slot.gaps]
        self._node = np.concatenate([self._node, nodes])
        self._start_ns = np.concatenate([self._start_ns, np.full(len(nodes), slot.end_ns)])
        self._end_ns = np.concatenate([self._end_ns, self._end_ns[slot.gaps]])
        self._end_ns[slot.gaps] = slot.start_ns
        return nodes

    def earliest(self, request: Request, ready_ns: Times) -> Slot | None:
        """Find the job's first slot within the window, at its smallest size.

        `ready_ns` says when running jobs leave each node so many GPUs: see `GpuEnds.by_node`.
        """
        gpus, run_ns = request.estimates[-1]
        needs = (gpus, request.kinds, request.pinned, request.rank)
        if run_ns >= self._too_long_ns.get(needs, NEVER + 1):
            return None
        best = None
        for per_node, nodes in request.kinds:
            count = nodes.bit_count() if request.pinned else -(-gpus // per_node)
            on_each = -(-gpus // count) if request.pinned else min(gpus, per_node)
            slot = self._earliest_on(nodes, count, ready_ns[on_each - 1], min(run_ns, _ENDLESS_NS))
            if slot and (not best or slot.start_ns < best.start_ns):
                best = slot
        if not best:
            self._too_long_ns[needs] = run_ns
        return best

    def _earliest_on(self, nodes: int, count: int, ready_ns: Times, run_ns: int) -> Slot | None:
        # In each gap, the job can start at any time from `first_ns` to `last_ns`.
        first_ns = np.maximum(self._start_ns, ready_ns[self._node])
        last_ns = np.minimum(self._end_ns - run_ns, self._latest_ns)
        usable = first_ns <= last_ns
        if nodes.bit_count() < self._node_count:
            usable &= _flags(nodes, self._node_count)[self._node]
        [gaps] = usable.nonzero()
        if len(gaps) < count:
            return None
        first_ns = first_ns[gaps]
        if count == 1:
            best = first_ns.argmin()
            start_ns = int(first_ns[best])
            return Slot(start_ns, start_ns + run_ns, gaps[best : best + 1])

        last_ns = last_ns[gaps]
        opening_ns = np.sort(first_ns)
        closed_before = np.sort(last_ns).searchsorted(opening_ns)
        is_enough = np.arange(1, len(gaps) + 1) - closed_before >= count
        first_enough = is_enough.argmax()
        if not is_enough[first_enough]:
            return None
        start_ns = int(opening_ns[first_enough])
        gaps = gaps[(first_ns <= start_ns) & (last_ns >= start_ns)]
        lowest = self._node[gaps].argsort()[:count]
        return Slot(start_ns, start_ns + run_ns, gaps[lowest])


@lru_cache(maxsize=256)
def _flags(nodes: int, node_count: int) -> NDArray[np.bool_]:
    """A mask as an array."""
    flags = np.zeros(node_count, dtype=bool)
    flags[masks.indices(nodes)] = True
    return flags
