"""Each iterating job's mean iteration, and the spans in which jobs advance at that rate."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import NamedTuple

import numpy as np

from twin.core.arrays import Floats, Indices
from twin.core.time import NEVER
from twin.engine.datacenter import Datacenter
from twin.engine.fast_forward.congestion import Congestion
from twin.engine.fast_forward.mean_field import (
    CHECKPOINTING,
    FULL_POWER_TIME,
    PARTS,
    TRANSFERS,
    MeanField,
    make_row,
    periods_ns,
)
from twin.engine.kernel.events import COMPLETION, Timer
from twin.engine.metrics.job_ledger import RELEASED, JobLedger
from twin.models.job_plan import JobPlan, Transfer
from twin.policies.power.pi_control import Speed

_NO_TRANSFER = Transfer(0)
_LONGEST_SPAN_NS = NEVER // 16  # so that sums stay within 64 bits

# The columns of a span: each part's share of its time, the time in each part that the job has not
# yet booked, and then four numbers.
_SHARES = slice(0, PARTS)
_UNBOOKED = slice(PARTS, 2 * PARTS)
_UNBOOKED_UNTIL_NS, _DRAW_W, _PERIOD_NS, _CHECKPOINT_SHARE = range(2 * PARTS, 2 * PARTS + 4)
_NOTHING = [0.0] * PARTS


class Entry(NamedTuple):
    """A job in the table."""

    plan: JobPlan
    ledger: JobLedger
    averages_checkpoints: bool
    end_span: Callable[[], None]


class RateTable:
    """The iterating jobs, each in a slot. A solve updates all their rates and spans at once."""

    def __init__(self, datacenter: Datacenter) -> None:
        self._env = datacenter.env
        self._power = datacenter.power
        self.congestion = Congestion(datacenter.links.capacities)
        self.entries: dict[int, Entry] = {}  # by slot
        self.model = MeanField()
        self._vacant_slots: list[int] = []
        self._iterations = np.zeros((0, PARTS))  # the mean ones
        self._spans = np.zeros((0, _CHECKPOINT_SHARE + 1))
        self._ends_ns = np.zeros(0, dtype=np.int64)  # NEVER outside a span
        self._timer = Timer(self._env, COMPLETION, self._end_due_spans)
        self._timer_ns = NEVER
        self._solved_ns = 0
        controllers = self._power.controllers.values()
        self._speeds: Sequence[Speed] = [controller.domain.speed for controller in controllers]
        # Until the next solve, a new job gets the running jobs' average slowdown, over its basis.
        self._average_modelled = _NOTHING
        self._average_slowdown = _NOTHING
        # Until the next sample, it gets their average correction, likewise.
        self._average_correction = _NOTHING
        self._average_when_corrected = _NOTHING
        self._first_rows: dict[object, tuple[Floats, Floats]] = {}  # for each shape of plan

    def add(self, entry: Entry) -> int:
        """Put a job in the table, and return its slot."""
        if not self._vacant_slots:
            self._grow()
        slot = self._vacant_slots.pop()
        self.entries[slot] = entry
        transfers = _transfers(entry)
        key = (entry.plan.shape_key, entry.averages_checkpoints)
        rows = self._first_rows.get(key)
        if not rows:
            rows = self._make_first_rows(entry, transfers)
            self._first_rows[key] = rows
        self._iterations[slot], model_row = rows
        self.model.put(slot, model_row)
        self.congestion.join(slot, transfers)
        return slot

    def remove(self, slot: int) -> None:
        self.congestion.leave(slot)
        del self.entries[slot]
        self.model.vacate(slot)
        self._vacant_slots.append(slot)

    def _grow(self) -> None:
        size = len(self._ends_ns)
        more = size // 8 + 4
        self.model = self.model.with_vacant_rows(more)
        self._iterations = np.pad(self._iterations, ((0, more), (0, 0)))
        self._spans = np.pad(self._spans, ((0, more), (0, 0)))
        self._ends_ns = np.append(self._ends_ns, np.full(more, NEVER))
        self._vacant_slots = list(reversed(range(size, size + more)))

    def _make_first_rows(self, entry: Entry, transfers: list[Transfer]) -> tuple[Floats, Floats]:
        """A new job's mean iteration, and its row of the model."""
        plan = entry.plan
        ledger = entry.ledger
        collective, read, _ = transfers
        every = 1
        blocked_ns = 0.0  # by checkpoints, in each iteration
        copy_ns = -1
        if plan.checkpoints and entry.averages_checkpoints:
            every = plan.checkpoints.interval(plan.period_ns)
            blocked_ns = plan.checkpoints.blocked_ns(every * plan.period_ns) / every
            if plan.checkpoints.copy_ns is not None:
                copy_ns = plan.checkpoints.copy_ns
        work = plan.compute_ns
        straggle = plan.straggle_ns
        shared_ns = plan.communication_ns if collective.loads else 0
        stalls = (plan.data_wait_ns, plan.copy_ns, plan.host_ns)
        alone = (work, 0, 0, straggle, plan.communication_ns, *stalls, blocked_ns, work)
        basis = (work, work, work, straggle, shared_ns, read.alone_ns, 0, 0, blocked_ns, work)
        slowdown = map(mul, self._average_slowdown, basis)
        iteration = [max(own + more, 0) for own, more in zip(alone, slowdown, strict=True)]
        return np.array(iteration, dtype=float), make_row(
            alone=alone,
            levels_w=ledger.iteration_levels_w(),
            basis=basis,
            modelled=list(map(mul, self._average_modelled, basis)),
            correction=list(map(mul, self._average_correction, basis)),
            modelled_when_corrected=list(map(mul, self._average_when_corrected, basis)),
            predicted_total=_NOTHING,
            latency_ns=[transfer.latency_ns for transfer in transfers],
            moving_ns=[transfer.moving_ns for transfer in transfers],
            stretch=[1] * TRANSFERS,
            overlap_ns=[plan.overlap_ns],
            prefetch=[plan.prefetch],
            cpu_ns=[plan.cpu_ns],
            worker_turn_ns=[plan.worker_turn_ns],
            checkpoint_every=[every],
            copy_ns=[copy_ns],
            overshoot_ns=[ledger.gpu.overshoot_full_power_ns(work)],
            exponent=[ledger.group.exponent],
            memory_bound=[ledger.group.memory_bound],
            idle_w=[ledger.levels_w[RELEASED]],
            predicted_iterations=[0],
            gpus=[ledger.gpus],
            active_share=[1],
        )

    def set_average_correction(self, correction: Floats, modelled: Floats) -> None:
        self._average_correction = correction.tolist()
        self._average_when_corrected = modelled.tolist()
        self._first_rows.clear()

    def mean_iteration(self, slot: int) -> list[float]:
        """The time of each part in the job's mean iteration."""
        parts_ns: list[float] = self._iterations[slot].tolist()
        return parts_ns

    # Solving.

    def solve(self) -> int:
        """Find every job's mean iteration for the present load. Return the rounds that it took."""
        groups = self._power.groups.all
        if not groups:
            return 0
        if not len(self._ends_ns):
            self._grow()
        if not self._power.paused:  # a sample is being stepped
            self.model.predict(self._env.now_ns - self._solved_ns)
        self._solved_ns = self._env.now_ns
        group_of_row = np.zeros(len(self._ends_ns), dtype=int)
        if len(groups) > 1:
            indices = [entry.ledger.group.index for entry in self.entries.values()]
            group_of_row[list(self.entries)] = indices
        crossings = self.congestion.crossings(len(self._ends_ns))
        self._speeds, rounds = self.model.solve(self._power, self._speeds, group_of_row, crossings)
        self._iterations[:] = self.model.mean_iterations(crossings)
        self._update_averages()
        self._power.hold(self._speeds)
        self._update_spans(group_of_row)
        return rounds

    @property
    def is_throttled(self) -> bool:
        return any(np.any(speed < 1) for speed in self._speeds)

    @property
    def any_slowed(self) -> bool:
        """Whether, at the last solve, a link or a controller slowed some job."""
        return any(self._average_modelled)

    def _update_averages(self) -> None:
        model = self.model
        weights = model.gpus / periods_ns(model.alone)
        slowdowns = np.array([weights @ model.modelled, weights @ (self._iterations - model.alone)])
        basis = weights @ model.basis
        averages = np.divide(slowdowns, basis, out=0 * slowdowns, where=basis > 0)
        self._average_modelled, self._average_slowdown = averages.tolist()
        self._first_rows.clear()

    def _update_spans(self, group_of_row: Indices) -> None:
        now_ns = self._env.now_ns
        slots = np.flatnonzero(self._ends_ns < NEVER)
        spans = self._spans[slots]
        elapsed_ns = now_ns - spans[:, _UNBOOKED_UNTIL_NS]
        spans[:, _UNBOOKED] += spans[:, _SHARES] * elapsed_ns[:, None]
        spans[:, _UNBOOKED_UNTIL_NS] = now_ns

        iterations = self._iterations[slots]
        iterations[:, CHECKPOINTING] *= spans[:, _CHECKPOINT_SHARE]
        period_ns = periods_ns(iterations)
        spans[:, _SHARES] = iterations / period_ns[:, None]
        left_ns = self._ends_ns[slots] - now_ns
        delays_ns = np.minimum(left_ns * (period_ns / spans[:, _PERIOD_NS] - 1), _LONGEST_SPAN_NS)
        self._ends_ns[slots] += np.rint(delays_ns).astype(np.int64)
        spans[:, _PERIOD_NS] = period_ns

        draw_w = (spans[:, _SHARES] * self.model.levels_w[slots]).sum(axis=1)
        changes_w = np.bincount(group_of_row[slots], draw_w - spans[:, _DRAW_W])
        spans[:, _DRAW_W] = draw_w
        self._spans[slots] = spans
        for group, change_w in zip(self._power.groups.all, changes_w.tolist(), strict=False):
            if change_w:
                group.add_watts(change_w)
        self._set_timer()

    # One job's span.

    def begin_span(self, slot: int, iterations: float, checkpoints_per_iteration: float) -> None:
        """Put the job's mean draw on the meter, and end its span after so many mean iterations."""
        ledger = self.entries[slot].ledger
        parts_ns = self.mean_iteration(slot)
        checkpoint_share = checkpoints_per_iteration * self.model.checkpoint_every.item(slot)
        parts_ns[CHECKPOINTING] *= checkpoint_share
        period_ns = sum(parts_ns[:FULL_POWER_TIME])
        shares = [part_ns / period_ns for part_ns in parts_ns]
        draw_w = sum(map(mul, shares, ledger.iteration_levels_w()))
        now_ns = self._env.now_ns
        self._spans[slot] = [*shares, *_NOTHING, now_ns, draw_w, period_ns, checkpoint_share]
        ledger.group.add_watts(draw_w)
        self._end_after(slot, iterations * period_ns)

    def iterations_left(self, slot: int) -> float:
        left_ns = self._ends_ns.item(slot) - self._env.now_ns
        return float(left_ns / self._spans.item(slot, _PERIOD_NS))

    def longest_span_left_ns(self) -> int:
        last_end_ns = self._ends_ns[self._ends_ns < NEVER].max(initial=self._env.now_ns)
        return int(last_end_ns) - self._env.now_ns

    def shorten_span(self, slot: int, iterations_left: float) -> None:
        self._end_after(slot, iterations_left * self._spans.item(slot, _PERIOD_NS))

    def take_split(self, slot: int) -> list[float]:
        """The time that the job has spent in each part since the last call."""
        span = self._spans[slot]
        values = span.tolist()
        now_ns = self._env.now_ns
        elapsed_ns = now_ns - values[_UNBOOKED_UNTIL_NS]
        span[_UNBOOKED] = 0
        span[_UNBOOKED_UNTIL_NS] = now_ns
        parts = zip(values[_SHARES], values[_UNBOOKED], strict=True)
        return [share * elapsed_ns + unbooked_ns for share, unbooked_ns in parts]

    def end_span(self, slot: int) -> None:
        self._ends_ns[slot] = NEVER
        self.entries[slot].ledger.group.add_watts(-self._spans.item(slot, _DRAW_W))

    def _end_after(self, slot: int, span_ns: float) -> None:
        end_ns = self._env.now_ns + round(min(span_ns, _LONGEST_SPAN_NS))
        self._ends_ns[slot] = end_ns
        self._set_timer_by(end_ns)

    def _set_timer(self) -> None:
        self._set_timer_by(self._ends_ns.item(self._ends_ns.argmin()))

    def _set_timer_by(self, end_ns: int) -> None:
        """The timer is only ever brought forward. If it fires too early, it is set again."""
        if end_ns < self._timer_ns:
            self._timer_ns = end_ns
            self._timer.set(max(end_ns - self._env.now_ns, 0))

    def _end_due_spans(self) -> None:
        self._timer_ns = self._env.now_ns  # so that the jobs' next spans do not set the timer
        while True:
            slot = int(self._ends_ns.argmin())
            end_ns = self._ends_ns.item(slot)
            if end_ns > self._env.now_ns:
                break
            self.entries[slot].end_span()
        self._timer_ns = NEVER
        self._set_timer_by(end_ns)


def _transfers(entry: Entry) -> list[Transfer]:
    """The job's collective, its read, and its write if that is averaged."""
    plan = entry.plan
    write = _NO_TRANSFER
    if plan.checkpoints and entry.averages_checkpoints:
        write = plan.checkpoints.write
    return [plan.collective or _NO_TRANSFER, plan.read or _NO_TRANSFER, write]
