"""The running jobs in the order in which they should end, and what is free as they do."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from twin.core.time import NEVER
from twin.models.demand import Counts
from twin.policies.placement.packing import FreeGpus, Request, release, take
from twin.scenario.site import Placement, gpus_of


class RunningJob(NamedTuple):
    """A running job, as a policy sees it. These sort by expected end, then by id."""

    end_ns: int  # estimated; if it is in the past, the job is overdue
    job: int  # its id
    start_ns: int
    placement: Placement
    request: Request


class ExpectedEnds:
    """The running batch jobs of one partition, sorted by expected end. Services are not in it.

    An overdue job may end at any moment, so it is expected to end one nanosecond from now.

    Two things keep it fast. Starts and ends are only noted until the next query, and some policies
    never make one. And a cursor keeps what is free at the time of the last query, so the next
    query passes only the jobs that end between the two times.
    """

    def __init__(self, capacity: FreeGpus, served: Iterable[int] = ()) -> None:
        """Begin with all of `capacity` free. `held` can be asked for each mask in `served`."""
        self.capacity = capacity
        self._by_id: dict[int, RunningJob] = {}
        self._free_now = capacity
        # Not yet worked in.
        self._just_started: dict[int, RunningJob] = {}
        self._just_ended: list[RunningJob] = []
        # These are sorted alike.
        self._jobs: list[RunningJob] = []
        self._ends_ns = array("q")
        self._gpus_within = {nodes: array("q") for nodes in served}
        # For each node, the ends of the jobs whose last node it is, by id.
        self._ends_by_node: dict[int, dict[int, int]] = defaultdict(dict)
        # What is free once the first `_cursor` jobs have ended.
        self._cursor = 0
        self._free_at_cursor = capacity

    def add(self, job: RunningJob) -> None:
        """Note that a job has started."""
        self._just_started[job.job] = job

    def of(self, job_id: int) -> RunningJob:
        return self._just_started.get(job_id) or self._by_id[job_id]

    def remove(self, job_id: int) -> RunningJob:
        """Note that a job has ended, and return it."""
        if job_id in self._just_started:
            return self._just_started.pop(job_id)
        job = self._by_id.pop(job_id)
        self._just_ended.append(job)
        return job

    @property
    def jobs(self) -> list[RunningJob]:
        """The running jobs, the first to end first. This is the live list, not a copy."""
        self._update()
        return self._jobs

    def busy_until(self, node: int) -> int:
        """When the jobs that have a part of this node should all have ended, or 0 if none has."""
        self._update()
        ends_ns = self._ends_by_node[node]
        if not ends_ns:
            return 0
        return max(ends_ns.values())

    def next_end(self, after_ns: int) -> int:
        """The first expected end after this time, or `NEVER`."""
        self._update()
        index = bisect_right(self._ends_ns, after_ns)
        if index == len(self._jobs):
            return NEVER
        return self._ends_ns[index]

    def ends_within(self, after_ns: int, before_ns: int) -> Counts:
        """The expected ends that lie strictly between two times."""
        self._update()
        ends_ns = np.array(self._ends_ns)
        return ends_ns[(ends_ns > after_ns) & (ends_ns < before_ns)]

    def held(self, nodes: int, times_ns: Counts) -> Counts:
        """The GPUs that jobs hold on these nodes at each time. The first time must be now."""
        self._update()
        jobs_ended = np.searchsorted(self._ends_ns, times_ns, side="right")
        jobs_ended[0] = 0  # overdue jobs still hold their GPUs
        freed = np.concatenate([[0], np.cumsum(self._gpus_within[nodes])])
        return np.asarray(freed[-1] - freed[jobs_ended], dtype=np.int64)

    def free_at(self, time_ns: int, now_ns: int) -> FreeGpus:
        """The GPUs that no batch job should hold at this time."""
        self._update()
        if time_ns <= now_ns:
            return self._free_now
        return self._free_after(bisect_right(self._ends_ns, time_ns))

    def first_fit(self, fits: Callable[[FreeGpus], bool], now_ns: int) -> int:
        """The first time at which `fits` accepts what is free, or `NEVER`.

        The search starts at the cursor. Jobs that end together are passed together, because under
        a power cap a great many are overdue.
        """
        self._update()
        if fits(self._free_now):
            return now_ns
        ends_ns = self._ends_ns
        soonest_ns = now_ns + 1
        time_ns = self._time_after(self._cursor, soonest_ns)
        if fits(self._free_after(bisect_right(ends_ns, time_ns))):  # then look earlier
            while time_ns > soonest_ns:
                ended_before = bisect_left(ends_ns, time_ns)
                if not fits(self._free_after(ended_before)):
                    break
                time_ns = self._time_after(ended_before, soonest_ns)
            return time_ns
        while self._cursor < len(ends_ns):
            time_ns = ends_ns[self._cursor]
            if fits(self._free_after(bisect_right(ends_ns, time_ns))):
                return time_ns
        return NEVER

    def _time_after(self, ended: int, soonest_ns: int) -> int:
        """When the first `ended` jobs should have ended, but not before `soonest_ns`."""
        if ended and self._ends_ns[ended - 1] > soonest_ns:
            return self._ends_ns[ended - 1]
        return soonest_ns

    def _free_after(self, ended: int) -> FreeGpus:
        """Move the cursor, and return what is free once the first `ended` jobs have ended."""
        for job in self._jobs[self._cursor : ended]:
            self._free_at_cursor = release(self._free_at_cursor, job.placement)
        for job in self._jobs[ended : self._cursor]:
            self._free_at_cursor = take(self._free_at_cursor, job.placement)
        self._cursor = ended
        return self._free_at_cursor

    def _update(self) -> None:
        while self._just_ended:
            self._erase(self._just_ended.pop())
        while self._just_started:
            _, job = self._just_started.popitem()
            self._insert(job)

    def _insert(self, job: RunningJob) -> None:
        index = bisect_left(self._jobs, job)
        self._jobs.insert(index, job)
        self._ends_ns.insert(index, job.end_ns)
        for nodes, gpus in self._gpus_within.items():
            gpus.insert(index, gpus_of(job.placement, nodes))
        self._by_id[job.job] = job
        self._ends_by_node[_last_node(job.placement)][job.job] = job.end_ns
        self._free_now = take(self._free_now, job.placement)
        if index <= self._cursor:
            self._cursor += 1
        else:
            self._free_at_cursor = take(self._free_at_cursor, job.placement)

    def _erase(self, job: RunningJob) -> None:
        index = bisect_left(self._jobs, (job.end_ns, job.job))
        del self._jobs[index]
        del self._ends_ns[index]
        for gpus in self._gpus_within.values():
            del gpus[index]
        del self._ends_by_node[_last_node(job.placement)][job.job]
        self._free_now = release(self._free_now, job.placement)
        if index < self._cursor:
            self._cursor -= 1
        else:
            self._free_at_cursor = release(self._free_at_cursor, job.placement)


def _last_node(placement: Placement) -> int:
    """The last node of a placement, which is the one that a packed job may share with others."""
    _, nodes = placement[-1]
    return nodes.bit_length() - 1
