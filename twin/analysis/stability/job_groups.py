"""The jobs behind a cap, as the stability theory takes them."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from twin.core.arrays import Floats
from twin.policies.power.loops import work_rate


class JobGroup(NamedTuple):
    """Identical jobs, each of which alternates between computing and the rest of an iteration."""

    jobs: int
    swing_w: float  # of one job: its draw while computing at full speed, less its draw otherwise
    exponent: float  # the swing is proportional to the speed to this power
    compute_s: float  # in one iteration, at full speed
    other_s: float  # the rest of an iteration; 0 for a job that only computes
    jitter: float = 0.0  # the relative standard deviation of the compute time
    memory_bound: float = 0.0  # the share of the compute time that the speed does not change


class JobArrays(NamedTuple):
    """The fields of `JobGroup` as arrays, with one element for each group that swings."""

    jobs: Floats
    swing_w: Floats
    exponent: Floats
    compute_s: Floats
    other_s: Floats
    jitter: Floats
    memory_bound: Floats

    def compute_at_s(self, speed: float) -> Floats:
        return np.asarray(self.compute_s / work_rate(speed, self.memory_bound))

    @classmethod
    def of(cls, groups: Sequence[JobGroup]) -> "JobArrays":
        """Gather the groups, without those that have no jobs, no swing or no compute."""
        rows = np.fromiter(chain.from_iterable(groups), float).reshape(-1, len(JobGroup._fields))
        every = cls(**dict(zip(JobGroup._fields, rows.T, strict=True)))
        swings = every.jobs * every.swing_w * every.compute_s > 0
        return cls._make(column[swings] for column in every)
