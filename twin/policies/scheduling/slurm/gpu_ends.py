"""When each GPU should come free, by the run times that the policy is told."""

import numpy as np
from numpy.typing import NDArray

from twin.core import masks
from twin.core.arrays import Indices
from twin.core.time import NEVER
from twin.policies.placement.packing import FreeGpus
from twin.policies.scheduling.expected_ends import RunningJob
from twin.scenario.site import Site

Times = NDArray[np.int64]

# What a GPU has in place of a job's id. They index the two last entries of the arrays by job.
_NO_JOB = -1
_NO_GPU = -2  # on a node with fewer GPUs than the largest


class GpuEnds:
    """The job on each GPU of the site. Starts and ends are only noted until the next query."""

    def __init__(self, site: Site, jobs: int) -> None:
        most_per_node = max(kind.gpus_per_node for kind in site.kinds)
        self._job_on = np.full((site.node_count, most_per_node), _NO_GPU)
        for kind in site.kinds:
            self._job_on[masks.indices(kind.nodes), : kind.gpus_per_node] = _NO_JOB
        self._end_ns = np.zeros(jobs + 2, dtype=np.int64)
        self._end_ns[_NO_GPU] = NEVER
        self._gpus_of: dict[int, Indices] = {}  # by job, as flat indices
        self._just_started: dict[int, RunningJob] = {}

    def add(self, job: RunningJob) -> None:
        self._just_started[job.job] = job

    def remove(self, job: int) -> None:
        if not self._just_started.pop(job, None):
            self._job_on.flat[self._gpus_of.pop(job)] = _NO_JOB

    def by_node(self, now_ns: int, ignored: list[int], served: Indices | None) -> Times:
        """Row k - 1 has the time from which each node has k free GPUs.

        The jobs `ignored` count as gone, and services keep the GPUs that `served` gives by node.
        An overdue job may end at any moment, so it is expected to end one nanosecond from now.
        """
        self._update()
        ends_ns = np.maximum(self._end_ns[self._job_on], now_ns + 1)
        is_unused = self._job_on == _NO_JOB
        ends_ns[is_unused] = now_ns
        if served is not None:
            ends_ns[is_unused & (is_unused.cumsum(axis=1) <= served[:, None])] = NEVER
        for job in ignored:
            ends_ns.flat[self._gpus_of[job]] = now_ns
        ends_ns.sort(axis=1)
        return np.ascontiguousarray(ends_ns.T)

    def served_gpus(self, free: FreeGpus) -> Indices:
        """Count each node's GPUs that are not free although no job has them."""
        self._update()
        served: Indices = (self._job_on == _NO_JOB).sum(axis=1)
        for gpus, nodes in enumerate(free):
            served[masks.indices(nodes)] -= gpus
        return served

    def _update(self) -> None:
        while self._just_started:
            _, job = self._just_started.popitem()
            self._insert(job)

    def _insert(self, job: RunningJob) -> None:
        self._end_ns[job.job] = job.end_ns
        width = self._job_on.shape[1]
        parts = []
        for gpus, nodes in job.placement:
            if nodes & (nodes - 1):
                rows = masks.indices(nodes)
                is_free = self._job_on[rows] == _NO_JOB
                row, column = np.nonzero(is_free & (is_free.cumsum(axis=1) <= gpus))
                parts.append(rows[row] * width + column)
            else:  # one node, as most jobs have
                node = nodes.bit_length() - 1
                [columns] = (self._job_on[node] == _NO_JOB).nonzero()
                parts.append(node * width + columns[:gpus])
        taken = np.concatenate(parts)
        self._job_on.flat[taken] = job.job
        self._gpus_of[job.job] = taken
