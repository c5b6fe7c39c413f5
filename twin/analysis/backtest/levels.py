"""A sum that changes in steps, such as the GPUs in use over time."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twin.core.arrays import Floats


class Level:
    """The total of some amounts, each of which counts from its start until its end."""

    def __init__(self, starts_s: ArrayLike, ends_s: ArrayLike, amounts: ArrayLike = 1.0) -> None:
        added = np.broadcast_to(np.asarray(amounts, dtype=float), np.shape(starts_s))
        times_s = np.concatenate([[-np.inf], np.asarray(starts_s), np.asarray(ends_s)])
        self.times_s, index = np.unique(times_s, return_inverse=True)
        self.values: Floats = np.bincount(index, np.concatenate([[0], added, -added])).cumsum()

    def at(self, times_s: ArrayLike) -> Floats:
        return self.values[self.times_s.searchsorted(np.asarray(times_s), side="right") - 1]

    def peak(self, start_s: float = -np.inf, end_s: float = np.inf) -> float:
        first = self.times_s.searchsorted(start_s, side="right") - 1
        return float(self.values[first : self.times_s.searchsorted(end_s)].max())

    def time_where_s(
        self, holds: NDArray[np.bool_], starts_s: ArrayLike, ends_s: ArrayLike
    ) -> Floats:
        """Give the part of each span in which `holds`, an array like `values`, is true."""
        times_s = self.times_s[1:]
        so_far_s = np.concatenate([[0], np.cumsum(np.diff(times_s) * holds[1:-1])])
        until_end_s = np.interp(np.asarray(ends_s), times_s, so_far_s)
        return np.asarray(until_end_s - np.interp(np.asarray(starts_s), times_s, so_far_s))
