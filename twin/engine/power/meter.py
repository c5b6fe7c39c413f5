"""The site's true total power."""

from collections.abc import Callable

import numpy as np

from twin.core.arrays import Floats, Indices
from twin.engine.kernel.events import Environment


class Meter:
    """The power that the GPUs and nodes draw now, and a log of every change."""

    def __init__(self, env: Environment, idle_w: float) -> None:
        self.env = env
        self.power_w = idle_w
        self._times_ns = [0]
        self._levels_w = [idle_w]
        self._energy_wns = 0.0
        self._entries_summed = 0  # into the energy
        self._follower: Callable[[float, int], None] | None = None

    def follow(self, follower: Callable[[float, int], None]) -> None:
        """Call `follower` with each level and its length, when that is summed into the energy."""
        self._follower = follower

    def add(self, watts: float) -> None:
        self.power_w += watts
        self._times_ns.append(self.env.now_ns)
        self._levels_w.append(self.power_w)

    def energy_wns(self) -> float:
        """Watt-nanoseconds since the run began."""
        self.add(0.0)
        times_ns = self._times_ns
        levels_w = self._levels_w
        last = len(times_ns) - 1
        for index in range(self._entries_summed, last):
            span_ns = times_ns[index + 1] - times_ns[index]
            self._energy_wns += levels_w[index] * span_ns
            if self._follower and span_ns:
                self._follower(levels_w[index], span_ns)
        self._entries_summed = last
        return self._energy_wns

    @property
    def log_length(self) -> int:
        return len(self._times_ns)

    def take_log(self) -> tuple[Indices, Floats]:
        """Return the times of the changes and the levels between them, and start a new log."""
        if self._follower:
            self.energy_wns()
        self.add(0.0)
        times_ns = np.fromiter(self._times_ns, np.int64)
        levels_w = np.fromiter(self._levels_w, float)[:-1]
        first = self._entries_summed
        self._energy_wns += float(levels_w[first:] @ np.diff(times_ns[first:]))
        self._times_ns = [self.env.now_ns]
        self._levels_w = [self.power_w]
        self._entries_summed = 0
        return times_ns, levels_w
