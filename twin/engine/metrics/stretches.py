"""Finds the stretches of a run in which the swing of power can be judged.

A job that starts or ends makes a step in power, which is not an oscillation. A fast-forwarded job
draws a flat mean. So swings are read only where all jobs are stepped, and their set is steady.
"""

import numpy as np

from twin.analysis.signals.waveform import BLOCK_PERIODS, Piece, Stretch
from twin.core.arrays import Floats, Indices
from twin.engine.kernel.events import Environment

# A large fleet is never steady for long, but there a small step is lost in its own ripple.
_LARGE_FLEET = 100  # jobs
_SMALL_STEP = 0.2  # of the root of the sum of the jobs' squared sizes


class SteadyStretches:
    """The steady, stepped stretches of a run, and what independent jobs would show in them.

    A sum of squares is the integral over time of power's squared distance from its mean.
    """

    def __init__(self, env: Environment) -> None:
        self._env = env
        self.swinging_jobs = 0
        self._squared_gpus = 0  # summed over the swinging jobs
        self._weighted_period_ns = 0
        self._fast_forwarded_jobs = 0
        self.weight = 1.0  # how many times its own length the present time stands for
        self._is_sampling = False
        self._is_stepped = True
        self._hidden_variance = 0.0  # of the draw that their means stand for
        self._began_ns = 0
        self._net_step_gpus = 0  # since the present stretch began
        self._switches_ns: list[int] = []  # between stepping and fast-forwarding
        self._stretches: list[Stretch] = []
        self._stepping_jobs = 0  # in a long run
        self._stepping_edges_ns: list[int] = []
        self.end_warmup()

    def end_warmup(self) -> None:
        self.judged_ns = 0  # in stretches with two swinging jobs or more
        self.weighted_ns = 0.0  # the same, times its weight
        self.independent_sum_squares = 0.0  # what independent jobs would show in that time
        self.fast_forward_sum_squares = 0.0  # what fast-forwarding left out of the signal

    @property
    def period_ns(self) -> int:
        """The mean iteration of the swinging jobs, with large jobs counting most."""
        return self._weighted_period_ns // max(self._squared_gpus, 1)

    def count_swinging(self, change: int, gpus: int, period_ns: int) -> None:
        """Note that a job begins (+1) or stops (−1) swinging."""
        self.note_step(change * gpus)
        self.swinging_jobs += change
        self._squared_gpus += change * gpus * gpus
        self._weighted_period_ns += change * gpus * gpus * period_ns

    def count_fast_forwarded(self, change: int, variance: float) -> None:
        """Note that a job begins (+1) or stops (−1) drawing a flat mean."""
        if not self._is_stepped:
            self.end_stretch()
        self._hidden_variance += change * variance
        self._fast_forwarded_jobs += change
        if not self._fast_forwarded_jobs:
            self._hidden_variance = 0.0
        self._update_stepped()

    def count_stepping(self, change: int) -> None:
        """Note that a job of a long run begins (+1) or stops (−1) stepping."""
        were_any = bool(self._stepping_jobs)
        self._stepping_jobs += change
        if bool(self._stepping_jobs) != were_any:
            self._stepping_edges_ns.append(self._env.now_ns)

    def take_stepping_edges(self) -> Indices:
        """The start and the end of each time in which such a job stepped, since the last call."""
        edges_ns = np.array(self._stepping_edges_ns, dtype=np.int64)
        self._stepping_edges_ns = [self._env.now_ns] if self._stepping_jobs else []
        return edges_ns

    def set_sampling(self, is_sampling: bool) -> None:
        """A sample counts as stepped, even if a very slow job has not yet joined it."""
        self._is_sampling = is_sampling
        self._update_stepped()

    def set_weight(self, weight: float) -> None:
        self.weight = weight

    def _update_stepped(self) -> None:
        is_stepped = self._is_sampling or not self._fast_forwarded_jobs
        if is_stepped != self._is_stepped:
            self.end_stretch()
            self._is_stepped = is_stepped
            self._switches_ns.append(self._env.now_ns)

    def note_step(self, gpus: int) -> None:
        """Note a step in the load, which ends the present stretch unless it is negligible."""
        self._net_step_gpus += gpus
        if not self._is_stepped:
            return
        is_large = self._net_step_gpus**2 > _SMALL_STEP**2 * self._squared_gpus
        if is_large or self.swinging_jobs < _LARGE_FLEET:
            self.end_stretch()

    def end_stretch(self) -> None:
        began_ns = self._began_ns
        now_ns = self._env.now_ns
        span_ns = now_ns - began_ns
        self._began_ns = now_ns
        self._net_step_gpus = 0
        if not self._is_stepped:
            self.fast_forward_sum_squares += self._hidden_variance * span_ns
        elif self.swinging_jobs and span_ns >= BLOCK_PERIODS * self.period_ns:
            has_several = self.swinging_jobs > 1
            self._stretches.append(
                Stretch(began_ns, now_ns, self.period_ns, has_several, self.weight)
            )
            if has_several:
                self.judged_ns += span_ns
                self.weighted_ns += self.weight * span_ns

    def add_independent(self, variance: float, weighted_ns: float) -> None:
        """Add what one job alone contributed to this much judged time."""
        self.independent_sum_squares += variance * weighted_ns

    def annotate(self, times_ns: Indices, levels_w: Floats) -> Piece:
        """The meter's log since the last call, with its stepped time and its stretches marked."""
        self.end_stretch()
        switches_ns = np.array(self._switches_ns, dtype=int)
        piece = Piece.of(times_ns, levels_w, switches_ns, self._is_stepped, self._stretches)
        self._switches_ns = []
        self._stretches = []
        return piece
