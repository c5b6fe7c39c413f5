"""Each association's past usage, which decays, as Slurm counts it once in each period."""

import numpy as np

from twin.core.time import SECOND


class Usage:
    """Billing units times seconds, as of the start of the present period."""

    def __init__(self, associations: int, period_ns: int, half_life_ns: int) -> None:
        self._period_ns = period_ns
        self._decay = 0.5 ** (period_ns / half_life_ns) if half_life_ns else 1.0
        self.as_of_ns = 0
        self.counted = np.zeros(associations)
        self._running = np.zeros(associations)  # the billing units of the running jobs
        self._this_period = np.zeros(associations)  # if no further job starts or ends in it

    def advance(self, now_ns: int) -> None:
        """Count the periods that have ended."""
        periods = (now_ns - self.as_of_ns) // self._period_ns
        if not periods:
            return
        self.as_of_ns += periods * self._period_ns
        decay = self._decay
        in_a_period = self._running.clip(0) * (self._period_ns / SECOND)
        quiet = periods - 1  # in which no job started or ended
        weight_of_quiet = quiet if decay == 1 else (1 - decay**quiet) / (1 - decay)
        after_first = self.counted * decay + self._this_period.clip(0)
        self.counted = after_first * decay**quiet + in_a_period * weight_of_quiet
        self._this_period = in_a_period

    def add_running(self, association: int, billing: float, now_ns: int) -> None:
        """Note that a job starts or, with its billing units negative, ends."""
        self.advance(now_ns)
        self._running[association] += billing
        left_ns = self.as_of_ns + self._period_ns - now_ns
        self._this_period[association] += billing * left_ns / SECOND
