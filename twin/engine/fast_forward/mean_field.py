"""The iterating jobs as a table, and their mean iterations under contention and caps.

An iteration has a column for each of `job_ledger.ITERATION_PARTS`. A job's slowdown is what its
mean iteration has, in each part, beyond its iteration alone.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from twin.core.arrays import Floats, Indices
from twin.engine.metrics.job_ledger import ITERATION_PARTS
from twin.engine.power.system import PowerSystem
from twin.models.contention import Crossings, slowdowns
from twin.policies.power.loops import work_rate
from twin.policies.power.pi_control import Speed

PARTS = len(ITERATION_PARTS)
(
    WORK,
    THROTTLED,
    HELD_BACK,
    STRAGGLING,
    COMMUNICATING,
    WAITING,
    COPYING,
    LAUNCHING,
    CHECKPOINTING,
) = range(PARTS - 1)
FULL_POWER_TIME = PARTS - 1  # the parts before this one add up to the period
TRANSFERS = 3  # a job's collective, its read, and a write that spans pass through

# A solve ends when a round changes less than this for each job, and no more than the second figure.
_TOLERANCE_PER_JOB = 5e-5
_LOOSEST_TOLERANCE = 3e-3
_MOST_ROUNDS = 80
_ROW_ROUNDS = 12_000  # rounds times rows; a large fleet goes on converging at its next solve
# How far a correction that shortens each part may grow with that part's slowdown.
_MOST_SHORTENING = np.array([3 if part in (COMMUNICATING, WAITING) else 1 for part in range(PARTS)])
# As shares of a job's compute: what is only rounding, and what is too small to scale a correction.
_ROUNDING = 1e-9
_NEGLIGIBLE = 1e-4
_LEAST_SLOPE = 0.1  # keeps Newton's step finite where speed hardly changes power

_WIDTHS = {
    "alone": PARTS,
    "levels_w": PARTS,
    "basis": PARTS,
    "modelled": PARTS,
    "correction": PARTS,
    "modelled_when_corrected": PARTS,
    "predicted_total": PARTS,
    "latency_ns": TRANSFERS,
    "moving_ns": TRANSFERS,
    "stretch": TRANSFERS,
    "overlap_ns": 1,
    "prefetch": 1,
    "cpu_ns": 1,
    "worker_turn_ns": 1,
    "checkpoint_every": 1,
    "copy_ns": 1,
    "overshoot_ns": 1,
    "exponent": 1,
    "memory_bound": 1,
    "idle_w": 1,
    "predicted_iterations": 1,
    "gpus": 1,
    "active_share": 1,
}
_STARTS = dict(zip(_WIDTHS, accumulate(_WIDTHS.values(), initial=0), strict=False))


def make_row(**columns: Sequence[float]) -> Floats:
    """A row for `MeanField.put`, from the values of every column by name."""
    return np.array([value for name in _WIDTHS for value in columns[name]], dtype=float)


class MeanField:
    """A row for each slot. A vacant one keeps its last job's figures, but is not active."""

    def __init__(self, rows: Floats | None = None) -> None:
        if rows is None:
            rows = np.zeros((0, sum(_WIDTHS.values())))
        self.rows = np.asfortranarray(rows)
        self.alone = self._columns("alone")
        self.levels_w = self._columns("levels_w")
        self.basis = self._columns("basis")  # what each part's slowdown grows with
        self.modelled = self._columns("modelled")  # the slowdown, before any correction
        self.correction = self._columns("correction")  # from the last sample
        self.modelled_when_corrected = self._columns("modelled_when_corrected")
        self.latency_ns = self._columns("latency_ns")
        self.moving_ns = self._columns("moving_ns")  # alone
        self.stretch = self._columns("stretch")  # the factor by which contention lengthens that
        self.overlap_ns = self._column("overlap_ns")
        self.prefetch = self._column("prefetch")  # batches
        self.cpu_ns = self._column("cpu_ns")
        self.worker_turn_ns = self._column("worker_turn_ns")
        self.checkpoint_every = self._column("checkpoint_every")  # iterations
        self.copy_ns = self._column("copy_ns")  # to host memory; negative if writes block
        self.overshoot_ns = self._column("overshoot_ns")  # as time at full power
        self.exponent = self._column("exponent")
        self.memory_bound = self._column("memory_bound")
        self.idle_w = self._column("idle_w")
        self.gpus = self._column("gpus")
        self.active_share = self._column("active_share")  # of its time, in which it iterates
        # During a sample: the iterations that the model expects, and their total slowdown.
        self.predicted_iterations = self._column("predicted_iterations")
        self.predicted_total = self._columns("predicted_total")

    def _columns(self, name: str) -> Floats:
        return self.rows[:, _STARTS[name] : _STARTS[name] + _WIDTHS[name]]

    def _column(self, name: str) -> Floats:
        return self.rows[:, _STARTS[name]]

    def with_vacant_rows(self, count: int) -> "MeanField":
        longer = MeanField(np.r_[self.rows, np.ones((count, self.rows.shape[1]))])
        for slot in range(len(self.rows), len(longer.rows)):
            longer.vacate(slot)
        return longer

    def put(self, slot: int, row: Floats) -> None:
        self.rows[slot] = row

    def vacate(self, slot: int) -> None:
        self.active_share[slot] = 0
        self.gpus[slot] = 0

    def set_active_share(self, slot: int, share: float) -> None:
        self.active_share[slot] = share

    def set_correction(self, slots: Indices, correction: Floats, modelled: Floats) -> None:
        self.correction[slots] = correction
        self.modelled_when_corrected[slots] = modelled

    def solve(
        self,
        power: PowerSystem,
        speeds: Sequence[Speed],
        group_of_row: Indices,
        crossings: Crossings | None,
    ) -> tuple[Sequence[Speed], int]:
        """Iterate the controllers' speeds and the transfers' stretches until they agree.

        Return the speeds, and the number of rounds that this took.
        """
        if not crossings:
            self.stretch[:] = 1
        tolerance = min(_TOLERANCE_PER_JOB * len(self.rows), _LOOSEST_TOLERANCE)
        rounds = min(max(_ROW_ROUNDS // len(self.rows), 2), _MOST_ROUNDS)
        accelerator = _Accelerator(self.stretch.size)
        steady = [(each.steady_w, each.steady_swing_w, each.exponent) for each in power.groups.all]
        steady_w, steady_swing_w, exponent = np.array(steady).reshape(-1, 3).T
        taken = 0
        while taken < rounds:
            taken += 1
            change = 0.0
            group_speeds = power.group_speeds(speeds)
            speed = group_speeds[group_of_row]
            iteration, moving_share = self._iteration_at(speed, self.stretch)
            if crossings:
                before = self.stretch.ravel("F")
                moving_share_at = partial(self._moving_share_at, speed)
                after = slowdowns(crossings, moving_share.ravel("F"), moving_share_at, before)
                if rounds < _MOST_ROUNDS:
                    after = accelerator.lengthen(before, after)
                change = np.abs(after / before - 1).max()
                self.stretch[:] = after.reshape(TRANSFERS, -1).T
            if power.controllers:
                mean_w, variance, slope_w = (
                    np.bincount(group_of_row, of_rows, len(steady)).astype(float)
                    for of_rows in self._draw(iteration, speed)
                )
                swing_w = steady_swing_w * group_speeds**exponent
                mean_w = mean_w + steady_w + swing_w
                slope_w += exponent * swing_w / group_speeds
                improved = power.improve_mean_speeds(speeds, mean_w, variance, slope_w)
                for old, new in zip(speeds, improved, strict=True):
                    change = max(change, np.abs(old - new).max())
                speeds = improved
            if change < tolerance:
                break
        iteration, _ = self._iteration_at(power.group_speeds(speeds)[group_of_row], self.stretch)
        slowdown = iteration - self.alone
        self.modelled[:] = np.where(np.abs(slowdown) < _ROUNDING * self.alone[:, :1], 0, slowdown)
        return speeds, taken

    def _iteration_at(self, speed: Floats, stretch: Floats) -> tuple[Floats, Floats]:
        """The mean iterations, and the share of time in which each transfer moves."""
        iteration = self.alone.copy(order="F")
        moving_ns = self.moving_ns * stretch
        collective_ns, read_ns, write_ns = (self.latency_ns + moving_ns).T
        rate = work_rate(speed, self.memory_bound)
        computing_ns = self.alone[:, WORK] / rate
        iteration[:, THROTTLED] = computing_ns - self.alone[:, WORK]
        iteration[:, FULL_POWER_TIME] = (computing_ns + self.overshoot_ns) * speed**self.exponent
        iteration[:, STRAGGLING] /= rate
        iteration[:, COMMUNICATING] = np.maximum(collective_ns - self.overlap_ns / rate, 0)
        busy_ns = computing_ns + iteration[:, STRAGGLING] + iteration[:, COMMUNICATING]
        busy_ns += iteration[:, COPYING] + iteration[:, LAUNCHING]
        iteration[:, WAITING] = self._data_wait_ns(read_ns, busy_ns)
        unsaved_ns = busy_ns + iteration[:, WAITING]
        background_ns = self.copy_ns + np.maximum(write_ns - self.checkpoint_every * unsaved_ns, 0)
        blocked_ns = np.where(self.copy_ns < 0, write_ns, background_ns)
        iteration[:, CHECKPOINTING] = blocked_ns / self.checkpoint_every
        period_ns = unsaved_ns + iteration[:, CHECKPOINTING]
        moving_ns[:, -1] /= self.checkpoint_every
        return iteration, moving_ns * (self.active_share / period_ns)[:, None]

    def _data_wait_ns(self, read_ns: Floats, busy_ns: Floats) -> Floats:
        """As `JobPlan.data_wait_ns`, for reads and iterations that are slowed to these times."""
        load_ns = read_ns + self.cpu_ns
        slowest_stage_ns = np.maximum(read_ns, self.worker_turn_ns)
        between_batches_ns = np.maximum(slowest_stage_ns, load_ns / np.maximum(self.prefetch, 1))
        return np.where(self.prefetch, np.maximum(between_batches_ns - busy_ns, 0), load_ns)

    def _moving_share_at(self, speed: Floats, stretch: Floats) -> Floats:
        _, moving_share = self._iteration_at(speed, stretch.reshape(TRANSFERS, -1).T)
        return moving_share.ravel("F")

    def _draw(self, iteration: Floats, speed: Floats) -> tuple[Floats, Floats, Floats]:
        """Each job's mean draw above idle, its variance, and the mean's change with speed."""
        period_ns = periods_ns(iteration)
        duty = self.active_share * (iteration[:, WORK] + iteration[:, THROTTLED]) / period_ns
        swing_w = self.levels_w[:, FULL_POWER_TIME] * speed**self.exponent
        mean_w = self.active_share * (iteration * self.levels_w).sum(axis=1) / period_ns
        mean_w += (1 - self.active_share) * self.levels_w[:, WAITING]
        slope_w = swing_w * duty * np.maximum(self.exponent - 1 + duty, _LEAST_SLOPE) / speed
        return (mean_w - self.idle_w) * (self.gpus > 0), swing_w**2 * duty * (1 - duty), slope_w

    def corrected(self, slowdown: Floats) -> Floats:
        """Add the last sample's correction, which fades with the slowdown that it was found for.

        It does not grow with it, unless it shortens a transfer: jobs that contention does not slow
        cannot share in such a correction, so the others need more of it.
        """
        then = self.modelled_when_corrected
        can_scale = np.abs(then) > _NEGLIGIBLE * self.alone[:, :1]
        scale = np.divide(slowdown, then, out=np.ones_like(slowdown), where=can_scale)
        scale = np.minimum(np.maximum(scale, 0), np.where(self.correction < 0, _MOST_SHORTENING, 1))
        return np.asarray(np.maximum(slowdown + scale * self.correction, -self.alone))

    def clear_predictions(self) -> None:
        self.predicted_iterations[:] = 0
        self.predicted_total[:] = 0

    def predict(self, span_ns: int) -> None:
        """Count the iterations that the model expects in this span."""
        iterations = span_ns * self.active_share / periods_ns(self.alone + self.modelled)
        self.predicted_iterations += iterations
        self.predicted_total += iterations[:, None] * self.modelled

    def mean_iterations(self, crossings: Crossings | None) -> Floats:
        """Each job's mean iteration, corrected by the samples and within every link's capacity."""
        iterations = self.alone + self.corrected(self.modelled)
        if crossings:
            self._keep_within_capacities(iterations, crossings)
        return iterations

    def _keep_within_capacities(self, iterations: Floats, crossings: Crossings) -> None:
        """Lengthen the iterations of the jobs on each link that would carry more than it can."""
        moving_ns = self.moving_ns.copy(order="F")
        moving_ns[:, -1] /= self.checkpoint_every
        period_ns = periods_ns(iterations)
        use = (moving_ns * (self.active_share / period_ns)[:, None]).ravel("F")
        demand = crossings.loads * crossings.top_rates * use[crossings.flows]
        overload = np.bincount(crossings.links, demand)[crossings.links] / crossings.capacities
        if overload.max() <= 1:
            return
        worst = np.ones(len(use))
        np.maximum.at(worst, crossings.flows, overload)
        by_transfer = worst.reshape(TRANSFERS, -1)
        parts = np.array([COMMUNICATING, WAITING, CHECKPOINTING])[by_transfer.argmax(axis=0)]
        iterations[np.arange(len(iterations)), parts] += period_ns * (by_transfer.max(axis=0) - 1)


def periods_ns(iterations: Floats) -> Floats:
    return np.asarray(iterations[:, :FULL_POWER_TIME].sum(axis=1))


class _Accelerator:
    """Lengthens steps that keep their size, so that a large fleet converges in its few rounds.

    Until loaders run dry, stretching frees nothing of a full link, and each round gains only its
    overload.
    """

    _SAME_SIZE = 0.7  # of the last step
    _GROWTH = 3
    _LONGEST_STRIDE = 81
    _LARGEST_JUMP = 0.5  # in the logarithm of the stretch

    def __init__(self, size: int) -> None:
        self._step = np.zeros(size)
        self._stride = np.zeros(size)

    def lengthen(self, before: Floats, after: Floats) -> Floats:
        step = np.log(after / before)
        keeps_size = step * self._step > self._SAME_SIZE * self._step**2
        longer = np.minimum(self._GROWTH * self._stride, self._LONGEST_STRIDE)
        self._step = step
        self._stride = np.where(keeps_size, longer, 1)
        jump = np.clip(step * (self._stride - 1), -self._LARGEST_JUMP, self._LARGEST_JUMP)
        return np.asarray(np.maximum(after * np.exp(jump), 1))
