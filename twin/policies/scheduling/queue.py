"""The waiting jobs in a policy's order, indexed so that a pass can skip those that cannot start."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import heapify, heappop, heappush

import numpy as np

from twin.core.arrays import Floats, Indices
from twin.core.time import NEVER
from twin.policies.placement.packing import Request

Key = tuple[float, ...]
"""What a queue is sorted by. The least goes first."""

ANY_LENGTH = NEVER + 1  # every job is shorter, so with this bound `Queue.scan` skips none
_NEVER_SKIPPED = 12  # so few jobs are cheaper to try than to look up in the index


class Queue:
    """The waiting jobs of one partition. Those that failed go first, then by rank and by `order`.

    A job that the site's rules hold back stays in `requests`, but no method yields it, so it blocks
    nobody. `confine` keeps a job off the nodes that will close for maintenance, or holds it back.
    `scan` never skips one of the first `never_skipped` jobs for being similar to another.
    """

    def __init__(
        self,
        order: Callable[[Request], Key],
        never_skipped: int = _NEVER_SKIPPED,
        confine: Callable[[Request], Request | None] | None = None,
    ) -> None:
        self._order = order
        self._never_skipped = never_skipped
        self._confine = confine
        self.requests: list[Request] = []  # in order
        self.by_id: dict[int, Request] = {}  # in the order in which they joined
        self._keys: list[Key] = []  # of `requests`; each ends in the job's id
        self._key_by_id: dict[int, Key] = {}
        # The index. It stays empty until a scan needs it.
        self._groups: dict[Hashable, _SimilarJobs] = defaultdict(_SimilarJobs)

    def add(self, request: Request) -> None:
        """Insert a job at its place in the order."""
        key = (not request.requeued, -request.rank, *self._order(request), request.id)
        index = bisect_left(self._keys, key)
        self.requests.insert(index, request)
        self._keys.insert(index, key)
        self.by_id[request.id] = request
        self._key_by_id[request.id] = key
        if self._groups:
            self._groups[_needs(request)].add(key, request.run_ns)

    def remove(self, job: int) -> None:
        """Remove the job that has this id."""
        request = self.by_id.pop(job)
        key = self._key_by_id.pop(job)
        index = bisect_left(self._keys, key)
        del self.requests[index]
        del self._keys[index]
        if self._groups:
            needs = _needs(request)
            group = self._groups[needs]
            group.remove(key)
            if not group.keys:
                del self._groups[needs]

    def reorder(self, first_parts: Callable[[Indices], Floats]) -> None:
        """Sort again. `first_parts` gives the new first part of `order` for an array of ids."""
        parts = first_parts(np.array([key[-1] for key in self._keys], dtype=np.int64)).tolist()
        self._keys = sorted(
            [(*key[:2], part, *key[3:]) for key, part in zip(self._keys, parts, strict=True)]
        )
        self._key_by_id = {int(key[-1]): key for key in self._keys}
        self.requests = [self.by_id[job] for job in self._key_by_id]
        self._groups.clear()

    def admit(self, request: Request) -> Request | None:
        """The job with the sizes and nodes that the site's rules allow it now, if it has any."""
        allowed = _within_quota(request) if request.quota else request
        if allowed and self._confine:
            return self._confine(allowed)
        return allowed

    def admitted(self, requests: Iterable[Request]) -> Iterator[Request]:
        """Yield what `admit` makes of each job, at the moment at which it is asked for."""
        for request in requests:
            allowed = self.admit(request) if request.quota or self._confine else request
            if allowed:
                yield allowed

    def within_limits(self) -> Iterator[Request]:
        """Yield the jobs that no limit holds back, in order. Maintenance is left to the caller."""
        for request in self.requests:
            allowed = _within_quota(request) if request.quota else request
            if allowed:
                yield allowed

    def scan(self, bound: Callable[[], int], after: int = 0) -> Iterator[Request]:
        """Yield the jobs in order, but for the first `after` and those that cannot start.

        Jobs are similar if they differ only in run time. If one cannot start, neither can a
        longer one behind it. So after a job is yielded, `bound()` gives a run time in ns, and the
        similar jobs behind it are skipped until one is shorter than that. Zero skips them all.
        """
        yield from self.admitted(self.requests[after : self._never_skipped])
        passed = max(after, self._never_skipped)
        if len(self.requests) <= passed:
            return
        if not self._groups:
            for key, request in zip(self._keys, self.requests, strict=True):
                self._groups[_needs(request)].add(key, request.run_ns)

        # Merge the groups, with the next job of each in a heap.
        last_passed = self._keys[passed - 1]
        heap = []
        for group in self._groups.values():
            index = bisect_right(group.keys, last_passed)
            if index < len(group.keys):
                heap.append((group.keys[index], index, group))
        heapify(heap)
        while heap:
            key, index, group = heappop(heap)
            request = self.by_id[int(key[-1])]
            if request.quota and request.quota.room < request.min_gpus:  # as are the similar jobs
                continue
            allowed = self.admit(request)
            if allowed:
                yield allowed
            than_ns = bound() if allowed is request else ANY_LENGTH
            following = group.first_shorter(index + 1, than_ns)
            if following is not None:
                heappush(heap, (group.keys[following], following, group))


class _SimilarJobs:
    """The waiting jobs that differ only in run time, in the queue's order."""

    def __init__(self) -> None:
        self.keys: list[Key] = []
        self._runs_ns = array("q")

    def add(self, key: Key, run_ns: int) -> None:
        index = bisect_left(self.keys, key)
        self.keys.insert(index, key)
        self._runs_ns.insert(index, run_ns)

    def remove(self, key: Key) -> None:
        index = bisect_left(self.keys, key)
        del self.keys[index]
        del self._runs_ns[index]

    def first_shorter(self, start: int, than_ns: int) -> int | None:
        """The index of the first job from `start` on whose run time is below `than_ns`."""
        if than_ns == 0 or start == len(self.keys):
            return None
        if self._runs_ns[start] < than_ns:  # the usual case, which needs no array operation
            return start
        is_shorter = np.frombuffer(self._runs_ns, dtype=np.int64)[start:] < than_ns
        offset = int(is_shorter.argmax())
        if offset == 0:  # the first is not shorter, so none is
            return None
        return start + offset


def _within_quota(request: Request) -> Request | None:
    assert request.quota
    room = request.quota.room
    if request.estimates[-1][0] > room:
        return None
    if request.estimates[0][0] <= room:
        return request
    return request._replace(estimates=tuple(size for size in request.estimates if size[0] <= room))


def _needs(request: Request) -> Hashable:
    """Everything but the run time that decides whether a job can start."""
    sizes = tuple([gpus for gpus, _ in request.estimates])
    return sizes, request.kinds, request.pinned, request.duty, request.quota
