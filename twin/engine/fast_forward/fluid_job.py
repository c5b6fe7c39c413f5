"""A job that skips many iterations in one event, except while a sample is taken."""

import math
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

from twin.core import random_streams
from twin.core.time import NEVER
from twin.engine.datacenter import Datacenter
from twin.engine.fast_forward.fleet import FluidFleet
from twin.engine.fast_forward.mean_field import CHECKPOINTING, WAITING
from twin.engine.fast_forward.rates import Entry
from twin.engine.fast_forward.span import PassedCheckpoints, Span
from twin.engine.jobs.checkpointer import Checkpointer
from twin.engine.jobs.state import Attempt
from twin.engine.jobs.training import Training
from twin.engine.kernel.events import COMPLETION, Process
from twin.models.job_plan import JobPlan
from twin.models.ledger import DATA_WAIT

_STARVED_SHARE = 0.005  # of its time; a job that waits less for data keeps its buffer full
_STRONGEST_PULL = 0.05  # of a lock on a job's phase, in each iteration
# In iterations. The rates are solved again for a longer checkpoint, and averaged over shorter ones.
_LONG_PAUSE = 10
_NORMAL = NormalDist()


class Reading(NamedTuple):
    """A job's totals between two of its iterations."""

    iterations: int
    time_by_state_ns: list[int]


class FluidJob(Training):
    """A `Training` whose `iterate` can stand for a whole `Span` of iterations."""

    def __init__(
        self, fleet: FluidFleet, datacenter: Datacenter, attempt: Attempt, plan: JobPlan
    ) -> None:
        super().__init__(datacenter, attempt, plan)
        self._fleet = fleet
        self.slot: int | None = None  # in the table of rates, while it iterates and is not cut off
        self.span: Span | None = None
        self._readings: list[Reading] = []  # the first and the last of the present sample
        self._is_iterating = False
        self._can_step = False  # most jobs of a long run never need their flows
        self._has_skipped = False  # since it last stepped
        self._is_stepping = False
        self._draws = 0
        self._averages_checkpoints = False
        self._checkpoints_owed = 0.0  # that spans have passed without spending the time
        self._pauses_are_long = False
        self._resumed_at = 0  # the activity clock's reading after its last checkpoint
        # Its wait for data so far, while it uses batches that were read during a checkpoint.
        self._wait_before_buffer_ns: int | None = None

    def iterate(self) -> Process:
        is_steady = self._wait_before_buffer_ns is None or self._has_used_up_buffer()
        if self.slot is not None and is_steady and not self._fleet.is_stepping:
            iterations, checkpoints = self._next_span()
            if iterations:
                return self._skip(self.slot, iterations, checkpoints)
        self._get_ready_to_step()
        if not is_steady or self._is_at_start():
            self._readings = []
        elif self._fleet.is_measuring:
            reading = Reading(self.progress.done, self.ledger.time_by_state_ns().copy())
            self._readings[1:] = [reading]
        return super().iterate()

    def take_readings(self) -> list[Reading]:
        """The first and the last reading since the last call; fewer if it has hardly stepped."""
        readings = self._readings
        self._readings = []
        return readings

    # Skipping.

    def _next_span(self) -> tuple[int, PassedCheckpoints | None]:
        """The iterations up to the job's end, its next checkpoint, or the run's next stop."""
        assert self.slot is not None
        parts_ns = self._fleet.rates.mean_iteration(self.slot)
        period_ns = sum(parts_ns[:CHECKPOINTING])
        done = self.progress.done
        left = self.plan.iterations - done
        iterations = min(left, self._fleet.room_for(period_ns + parts_ns[CHECKPOINTING]))
        if not self.checkpointer or not iterations:
            return iterations, None
        due = self.checkpointer.iterations_until_due(done, period_ns)
        if not self._averages_checkpoints:
            return min(iterations, due), None
        every = self.checkpointer.plan.interval(period_ns)
        due = min(due, every)
        passed = (min(iterations, left - 1) - due) // every + 1  # none follows the last iteration
        per_iteration = max(passed + self._checkpoints_owed, 0) / iterations
        return iterations, PassedCheckpoints(done + due, every, per_iteration)

    def _skip(self, slot: int, iterations: int, checkpoints: PassedCheckpoints | None) -> Process:
        plan = self.plan
        if self.loader:
            self.loader.flow.stop()
        if plan.load_ns and self._is_at_start() and not self._has_skipped:  # nothing hides it
            yield self._wait(plan.load_ns - plan.data_wait_ns, DATA_WAIT)
        self._has_skipped = True
        if self._fleet.is_stepping or self.plan is not plan:  # things have changed meanwhile
            return
        if self._fleet.is_locked:
            pace = self._pace_to_stay_locked(iterations, slot)
        else:
            pace = self._draw_pace(iterations)
        self._set_stepping(False)
        self.span = Span(self, self._fleet.rates, slot, iterations, pace, checkpoints)
        if self.checkpointer and not checkpoints and self.checkpointer.due_ns < NEVER:
            due_ns = max(self.checkpointer.due_ns, self.env.now_ns)
            self.env.call_at(due_ns, COMPLETION, partial(self._stop_for_checkpoint, self.span))
        yield self._signal
        self._end_span()

    def _stop_for_checkpoint(self, span: Span) -> None:
        """A checkpoint that goes by the clock is due, however much the job has been slowed."""
        if span is self.span:
            span.shorten(span.position())

    def _end_span(self) -> None:
        if self.span:
            self.span.end()
            self._checkpoints_owed += self.span.checkpoints_owed
            self.span = None

    def _is_at_start(self) -> bool:
        return self.progress.done == self.attempt.saved_iterations

    def _pace_to_stay_locked(self, iterations: int, slot: int) -> float:
        """End the span in phase with the others, since a lock undoes what a checkpoint shifts."""
        rates = self._fleet.rates
        period_ns = sum(rates.mean_iteration(slot)[:CHECKPOINTING])
        shift = math.remainder(rates.longest_span_left_ns() / period_ns, 1)
        pull = math.copysign(min(abs(shift), _STRONGEST_PULL * iterations), shift)
        return iterations / (iterations + pull)

    def _draw_pace(self, iterations: int) -> float:
        """Draw the sum of so many iterations' jitter. It is log-normal, and so never too short."""
        deviation = self._jitter_in_iterations()
        if not deviation:
            return 1.0
        log_variance = math.log1p(deviation**2 / iterations)
        return math.exp(log_variance / 2 - self._draw_normal() * log_variance**0.5)

    def draw_position(self, span: Span) -> float:
        """The job's position, as far from its even course as jitter may have put it."""
        position = span.position()
        deviation = self._jitter_in_iterations()
        if deviation:
            position += deviation * span.bridge_width(position) * self._draw_normal()
        return position

    def _jitter_in_iterations(self) -> float:
        plan = self.plan
        if self._fleet.is_locked or (plan.prefetch and plan.data_wait_ns):
            return 0.0  # a controller, or the loader, sets the pace
        return plan.compute_deviation(self.job.profile.jitter) * plan.compute_ns / plan.period_ns

    def _draw_normal(self) -> float:
        self._draws += 1
        purpose = f"span {self.attempt.number} {self._draws}"
        uniform = random_streams.uniform(self.datacenter.seed, purpose, self.job.name)
        return _NORMAL.inv_cdf(uniform or 0.5)

    # Going back to stepping.

    def _set_stepping(self, is_stepping: bool) -> None:
        if is_stepping != self._is_stepping:
            self._is_stepping = is_stepping
            self.datacenter.trace.stretches.count_stepping(+1 if is_stepping else -1)

    def _get_ready_to_step(self) -> None:
        self._set_stepping(True)
        if not self._can_step:
            self._can_step = True
            self._prepare_to_step()
        if self._has_skipped and self.loader:
            self.loader.resume(self.plan.iterations - self.progress.done, *self._mean_wait())
        self._has_skipped = False

    def _mean_wait(self) -> tuple[float, float]:
        """The share of its mean iteration for which the job waits for data, and that iteration."""
        if self.slot is None:
            return 1.0, self.plan.period_ns
        parts_ns = self._fleet.rates.mean_iteration(self.slot)
        period_ns = sum(parts_ns[:CHECKPOINTING])
        share = parts_ns[WAITING] / period_ns
        if share < _STARVED_SHARE and not self.plan.data_wait_ns:
            return 0.0, period_ns
        return share, period_ns

    def _has_used_up_buffer(self) -> bool:
        if self.ledger.time_by_state_ns()[DATA_WAIT] == self._wait_before_buffer_ns:
            return False
        self._wait_before_buffer_ns = None
        return True

    # The other steps of `Training`.

    def write_checkpoint(self, checkpointer: Checkpointer) -> Process:
        # A loader that is the bottleneck reads ahead meanwhile, and the job then runs faster for a
        # while. It steps through that, unless it has rivals, whom only a sample can show.
        is_loader_bound = self.plan.prefetch and self.plan.data_wait_ns
        if is_loader_bound and not self._averages_checkpoints and not self._fleet.rates.any_slowed:
            self._get_ready_to_step()
            self._wait_before_buffer_ns = self.ledger.time_by_state_ns()[DATA_WAIT]
        activity = self._fleet.activity
        began_ns = self.env.now_ns
        paused_at = activity.add(-self.ledger.gpus)
        if self._pauses_are_long:
            self._set_active_share(0.0)
        try:
            yield from super().write_checkpoint(checkpointer)
        finally:
            resumed_at = activity.add(self.ledger.gpus)
        self._pauses_are_long = self.env.now_ns - began_ns > _LONG_PAUSE * self.plan.period_ns
        cycle = resumed_at - self._resumed_at
        if self._pauses_are_long or not cycle:
            self._set_active_share(1.0)
        else:
            self._set_active_share((paused_at - self._resumed_at) / cycle)
        self._resumed_at = resumed_at

    def _set_active_share(self, share: float) -> None:
        if self.slot is not None and not self._averages_checkpoints:
            self._fleet.set_active_share(self.slot, share)

    def begin_iterating(self) -> None:
        self._begin_counting()
        self._is_iterating = True
        self._resumed_at = self._fleet.activity.add(self.ledger.gpus)
        running_jobs = len(self._fleet.rates.entries) + 1
        self._averages_checkpoints = self._fleet.checkpoint_rule.averages(self.plan, running_jobs)
        self._join_table()
        if self._fleet.is_stepping:
            self.open_probe()

    def change_plan(self, plan: JobPlan) -> None:
        if self.span:  # a change of rates took it past the event; it loses part of an iteration
            self._end_span()
            self.env.call_at(self.env.now_ns, COMPLETION, self._signal.send)
        super().change_plan(plan)
        if self._is_iterating:
            self._leave_table()
            self._join_table()

    def end_warmup(self) -> None:
        if self.span:
            self.span.end_warmup()
        super().end_warmup()

    def stop_iterating(self) -> None:
        self._end_span()
        self._set_stepping(False)
        if self._is_iterating:
            self._is_iterating = False
            self._fleet.activity.add(-self.ledger.gpus)
            self._leave_table()
        super().stop_iterating()

    def _join_table(self) -> None:
        if not self.plan.cut_off:
            entry = Entry(self.plan, self.ledger, self._averages_checkpoints, self._signal.send)
            self.slot = self._fleet.add(entry)

    def _leave_table(self) -> None:
        if self.slot is not None:
            self._fleet.remove(self.slot)
            self.slot = None
