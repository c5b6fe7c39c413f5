"""Each job's wait for its first start, by cause, in whole nanoseconds.

Thousands of jobs can wait, so a change of cause must not visit each of them. Jobs that wait for the
same reason follow one `CauseClock`, and a job's share is the difference of two of its readings.
"""

from collections import defaultdict
from collections.abc import Iterable
from operator import add, sub
from typing import NamedTuple

import numpy as np

from twin.engine.kernel.events import Environment
from twin.models.waits import CAUSES, LIMIT
from twin.policies.placement.packing import Request
from twin.policies.rules.quotas import Quota

NOBODY = -1  # in place of a job's id


class CauseClock:
    """The time that has passed under each cause, for jobs whose cause is always the same."""

    def __init__(self, env: Environment, cause: int) -> None:
        self._env = env
        self.cause = cause
        self.followers = 0
        self._since_ns = env.now_ns
        self._spent_ns = [0] * len(CAUSES)
        self._behind: dict[int, tuple[int, int]] = {}  # by cause: a job, and when it was named

    def switch(self, cause: int) -> None:
        self._spent_ns[self.cause] += self._env.now_ns - self._since_ns
        self._since_ns = self._env.now_ns
        self.cause = cause

    def reading(self) -> list[int]:
        self.switch(self.cause)
        return self._spent_ns.copy()

    def name(self, job: int) -> None:
        """Name the job that its followers are behind, under the present cause."""
        self._behind[self.cause] = (job, self._env.now_ns)

    def behind(self, cause: int, since_ns: int) -> int:
        job, named_ns = self._behind.get(cause, (NOBODY, since_ns))
        return job if named_ns >= since_ns else NOBODY


class _LimitedClock(CauseClock):
    """For the jobs of one size under one quota: `LIMIT` while that binds, else another clock."""

    def __init__(self, env: Environment, other: CauseClock, quota: Quota, gpus: int) -> None:
        super().__init__(env, LIMIT)
        self.other = other
        self.quota = quota
        self.gpus = gpus
        self._other_read_ns: list[int] | None = None  # None while the quota binds
        self.look_at_quota(NOBODY)

    def look_at_quota(self, ended: int) -> None:
        is_bound = self.quota.room < self.gpus
        if is_bound != (self._other_read_ns is None):
            self.reading()
            self._other_read_ns = None if is_bound else self.other.reading()
            if not is_bound:
                self.name(ended)

    def reading(self) -> list[int]:
        if self._other_read_ns is None:
            return super().reading()
        before_ns = self._other_read_ns
        self._other_read_ns = self.other.reading()
        self._spent_ns = list(map(add, self._spent_ns, map(sub, self._other_read_ns, before_ns)))
        self._since_ns = self._env.now_ns
        return self._spent_ns.copy()

    def behind(self, cause: int, since_ns: int) -> int:
        if cause == LIMIT:
            return super().behind(cause, since_ns)
        return self.other.behind(cause, since_ns)


class _Following(NamedTuple):
    clock: CauseClock
    since_ns: int
    reading_ns: list[int]


class WaitLog:
    """The waits of a run's jobs. A job that has started once is ignored from then on."""

    def __init__(self, env: Environment, jobs: int) -> None:
        self._env = env
        self.by_cause_ns = np.zeros((jobs, len(CAUSES)), dtype=np.int64)
        self.behind = np.full(jobs, NOBODY)  # the job that it waited for, under its largest cause
        self._has_started = bytearray(jobs)
        self._following: dict[int, _Following] = {}
        self._limited: dict[Quota, dict[tuple[CauseClock, int], _LimitedClock]] = defaultdict(dict)

    def has_started(self, job: int) -> bool:
        return bool(self._has_started[job])

    def waits_for(self, job: int, cause: int) -> None:
        """From now on, a job waits for this one cause."""
        self.pause(job)
        if not self._has_started[job]:
            self._follow(job, CauseClock(self._env, cause))

    def waits_with(self, request: Request, clock: CauseClock) -> None:
        """From now on, a job waits for whatever a clock shows, unless its limits bind."""
        self.pause(request.id)
        if request.quota:
            clocks = self._limited[request.quota]
            key = (clock, request.min_gpus)
            if key not in clocks:
                clocks[key] = _LimitedClock(self._env, clock, request.quota, request.min_gpus)
                clock.followers += 1
            clock = clocks[key]
        self._follow(request.id, clock)

    def _follow(self, job: int, clock: CauseClock) -> None:
        clock.followers += 1
        self._following[job] = _Following(clock, self._env.now_ns, clock.reading())

    def quotas_changed(self, quotas: Iterable[Quota], ended: int = NOBODY) -> None:
        for quota in quotas:
            for clock in self._limited[quota].values():
                clock.look_at_quota(ended)

    def starts(self, job: int) -> None:
        self._has_started[job] = True
        if job in self._following:
            self.pause(job)

    def pause(self, job: int, behind: int | None = None) -> None:
        """Book what a job has waited so far. `behind` overrules the job that its clock names."""
        following = self._following.pop(job, None)
        if not following:
            return
        clock = following.clock
        waited_ns = list(map(sub, clock.reading(), following.reading_ns))
        total_ns = list(map(add, self.by_cause_ns[job].tolist(), waited_ns))
        self.by_cause_ns[job] = total_ns
        largest = total_ns.index(max(total_ns))
        if waited_ns[largest]:
            if behind is None:
                behind = clock.behind(largest, following.since_ns)
            self.behind[job] = NOBODY if behind == job else behind
        clock.followers -= 1
        if not clock.followers and isinstance(clock, _LimitedClock):
            del self._limited[clock.quota][clock.other, clock.gpus]
            clock.other.followers -= 1

    def close(self) -> None:
        """Book the jobs that still wait at the run's end."""
        for job in list(self._following):
            self.pause(job)
