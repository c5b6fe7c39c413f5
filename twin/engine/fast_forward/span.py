"""A run of iterations that one job skips in one event."""

import math
from functools import partial
from typing import NamedTuple

from twin.engine.fast_forward.rates import RateTable
from twin.engine.jobs.checkpointer import Checkpoint, Checkpointer
from twin.engine.jobs.training import Training
from twin.models.ledger import COMMUNICATION, COMPUTE, draw_moments

_ROUNDING = 1e-6  # of an iteration


class PassedCheckpoints(NamedTuple):
    """The averaged checkpoints of a span: one after iteration `first`, and each `every` later."""

    first: int
    every: int
    per_iteration: float  # how many the span spends time on


class Span:
    """A job that advances at its mean rate, and draws its mean power, for some iterations.

    A position is a count of iterations from the start of the whole job, with a fraction.
    """

    def __init__(
        self,
        job: Training,
        rates: RateTable,
        slot: int,
        iterations: int,
        pace: float,
        checkpoints: PassedCheckpoints | None,
    ) -> None:
        """Begin the span. Jitter makes it go `pace` times as fast as the mean."""
        self._job = job
        self._rates = rates
        self._slot = slot
        self._first = job.progress.done
        self._last = self._first + iterations
        self._pace = pace
        self._checkpoints = checkpoints
        self.checkpoints_owed = 0.0  # passed less paid for; not 0 if the span is cut short

        ledger = job.ledger
        plan = job.plan
        ledger.begin_fast_forward(partial(rates.take_split, slot))
        self._communicated_ns = ledger.time_by_state_ns()[COMMUNICATION]
        rates.begin_span(slot, iterations / pace, checkpoints.per_iteration if checkpoints else 0)
        waiting_ns = plan.straggle_ns + plan.stalled_ns
        _, self._variance = draw_moments(
            ledger.gpu, ledger.gpus, plan.compute_ns, plan.communication_ns, waiting_ns
        )
        self._count_as_fast_forwarded(+1)

    def position(self) -> float:
        return self._last - self._pace * self._rates.iterations_left(self._slot)

    def bridge_width(self, position: float) -> float:
        """The deviation here of a random walk with unit steps, whose two ends are known."""
        length = max(self._last - self._first, 1)
        return math.sqrt(max((position - self._first) * (self._last - position) / length, 0))

    def shorten(self, position: float) -> None:
        """Take this as the job's position, and end with the iteration that it is in."""
        self._last = min(max(math.ceil(position - _ROUNDING), self._job.progress.done), self._last)
        self._pace = 1.0
        self._rates.shorten_span(self._slot, min(max(self._last - position, 0), 1))

    def end(self) -> None:
        self.count_progress()
        self._job.ledger.end_fast_forward()
        self._rates.end_span(self._slot)
        self._count_as_fast_forwarded(-1)

    def count_progress(self) -> None:
        """Add the iterations and checkpoints that have been passed to the job's progress."""
        job = self._job
        position = self.position()
        iterations = max(math.floor(position + _ROUNDING) - job.progress.done, 0)
        spent_ns = job.ledger.time_by_state_ns()
        if job.plan.collective:
            exposed_ns = spent_ns[COMMUNICATION] - self._communicated_ns
            hidden_ns = job.plan.collective.alone_ns - job.plan.communication_ns
            job.progress.add_collective(exposed_ns + iterations * hidden_ns)
            self._communicated_ns = spent_ns[COMMUNICATION]
        if iterations:
            job.progress.complete(iterations, job.env.now_ns)
        if job.checkpointer and self._checkpoints:
            self._count_checkpoints(job.checkpointer, self._checkpoints, position)

    def end_warmup(self) -> None:
        self.count_progress()
        self._communicated_ns = 0

    def _count_checkpoints(
        self, checkpointer: Checkpointer, checkpoints: PassedCheckpoints, position: float
    ) -> None:
        job = self._job
        done = min(job.progress.done, job.plan.iterations - 1)
        passed = max((done - checkpoints.first) // checkpoints.every + 1, 0)
        paid = (position - self._first) * checkpoints.per_iteration
        self.checkpoints_owed = passed - paid
        next_due = checkpoints.first + passed * checkpoints.every
        saved = None
        if passed:
            last = next_due - checkpoints.every
            unsaved_ns = round((position - last) * job.plan.compute_ns)
            saved = Checkpoint(last, max(job.ledger.time_by_state_ns()[COMPUTE] - unsaved_ns, 0))
        checkpointer.skip_to(next_due, saved)

    def _count_as_fast_forwarded(self, change: int) -> None:
        """A job whose power never changes looks the same whether it is stepped or not."""
        if self._variance or self._checkpoints:
            self._job.datacenter.trace.stretches.count_fast_forwarded(change, self._variance)
