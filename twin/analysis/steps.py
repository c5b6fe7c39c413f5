"""A quantity that changes in steps, such as the GPUs that jobs hold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twin.core.arrays import Floats


class Steps(NamedTuple):
    """A quantity that has `values[i]` from `times_s[i]` on. The first time is 0."""

    times_s: Floats
    values: Floats

    def at(self, times_s: ArrayLike) -> Floats:
        """Give the values just after these times."""
        return self.values[self._step_at(times_s)]

    def peak(self, start_s: float = 0, end_s: float = np.inf) -> float:
        return float(self.values[self._step_at(start_s) : self.times_s.searchsorted(end_s)].max())

    def time_where_s(
        self, holds: NDArray[np.bool_], starts_s: ArrayLike, ends_s: ArrayLike
    ) -> Floats:
        """Give the part of each span in which `holds`, an array like `values`, is true."""
        share = Steps(self.times_s, holds.astype(float))
        return share._integral(np.asarray(ends_s)) - share._integral(np.asarray(starts_s))

    def _step_at(self, times_s: ArrayLike) -> NDArray[np.intp]:
        return np.searchsorted(self.times_s, np.asarray(times_s), side="right") - 1

    def _integral(self, until_s: Floats) -> Floats:
        whole_steps = np.r_[0, np.cumsum(self.values[:-1] * np.diff(self.times_s))]
        last = self._step_at(until_s)
        integral: Floats = whole_steps[last] + self.values[last] * (until_s - self.times_s[last])
        return integral


def sum_of_changes(times_s: ArrayLike, changes: ArrayLike) -> Steps:
    """Add up changes. One whose time is NaN never happens."""
    times_s = np.r_[0.0, times_s]
    happens = ~np.isnan(times_s)
    distinct_s, index = np.unique(times_s[happens], return_inverse=True)
    return Steps(distinct_s, np.bincount(index, np.r_[0.0, changes][happens]).cumsum())


def sum_of_spans(starts_s: ArrayLike, ends_s: ArrayLike, amounts: ArrayLike = 1.0) -> Steps:
    """Add up amounts, each of which counts from its start until its end."""
    added = np.broadcast_to(np.asarray(amounts, dtype=float), np.shape(starts_s))
    return sum_of_changes(np.r_[starts_s, ends_s], np.r_[added, -added])
