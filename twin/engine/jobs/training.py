"""The life of a batch job, from getting its GPUs to giving them back. Start at `Training.run`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat

import simpy

from twin.core import random_streams
from twin.engine.datacenter import Datacenter
from twin.engine.flows.flow import Flow
from twin.engine.jobs.checkpointer import Checkpoint, Checkpointer
from twin.engine.jobs.data_loader import DataLoader
from twin.engine.jobs.state import Attempt, JobProgress, StopReason
from twin.engine.kernel.events import COMPLETION, Process, Signal, Timer
from twin.engine.metrics.job_ledger import HELD, RELEASED, JobLedger
from twin.engine.metrics.phase_probe import PhaseProbe, iteration_swing_w
from twin.models.imbalance import draws
from twin.models.job_plan import JobPlan
from twin.models.ledger import (
    CHECKPOINT,
    COMMUNICATION,
    COMPUTE,
    COPY,
    DATA_WAIT,
    HOST,
    RESTART,
    STRAGGLER,
)


class Training:
    """One attempt at a batch job, as a SimPy process.

    Its `JobPlan` says how long each part takes alone. Links and power caps can make that longer.
    In a long run, the subclass `FluidJob` skips most of the iterations.
    """

    def __init__(self, datacenter: Datacenter, attempt: Attempt, plan: JobPlan) -> None:
        self.datacenter = datacenter
        self.env = datacenter.env
        self.attempt = attempt
        self.job = attempt.job
        self.plan = plan
        self.progress = JobProgress(attempt.saved_iterations)
        self.stop_reason: StopReason | None = None

        priority = self.job.profile.priority
        memory_bound = self.job.profile.memory_bound or 0.0
        group = datacenter.power.speed_group(attempt.gpu, priority, attempt.placement, memory_bound)
        self.ledger = JobLedger(group, self.job.size_on(attempt.placement), priority)
        datacenter.load.count_job(+1, self.ledger, plan)

        # `start_up` makes those that the plan needs.
        self.loader: DataLoader | None = None
        self.collective: Flow | None = None
        self.checkpointer: Checkpointer | None = None
        self.probe: PhaseProbe | None = None
        self._flows: list[Flow] = []

        self._process: simpy.Process | None = None
        self._timer = Timer(self.env, COMPLETION)
        self._signal = Signal(self.env)  # sent when a batch has arrived, or compute is done
        self._clock = group.clock if datacenter.power.may_throttle else None
        self._iterations_counted = 0  # in the links' traffic

    def run(self, on_finished: Callable[[], None]) -> Process:
        """The job's process."""
        try:
            if self.attempt.number:
                yield from self.recover()
            if self.plan.iterations:
                yield from self.start_up()
                while self.progress.done < self.plan.iterations:
                    yield from self.iterate()
                    if self.checkpointer and self.checkpoint_is_due(self.checkpointer):
                        yield from self.write_checkpoint(self.checkpointer)
                self.stop_iterating()
                yield from self.run_tail()
            else:  # the job was given only a duration
                yield self._work(self.plan.tail_ns, COMPUTE)
        except simpy.Interrupt as interrupt:
            assert isinstance(interrupt.cause, StopReason)
            self._abort(interrupt.cause)
        else:
            self.release_gpus()
            on_finished()

    def recover(self) -> Process:
        """After a failure, restart and read the last checkpoint."""
        yield self._wait(self.attempt.restart_ns, RESTART)
        if self.progress.done and self.plan.checkpoints:
            read = Flow(self.datacenter.links, self.plan.checkpoints.read, self._signal.send)
            self._flows.append(read)
            read.start()
            if read.busy:
                yield self._signal

    def start_up(self) -> Process:
        """Wait for a random part of an iteration, if the job's phase is random, and get ready."""
        period_ns = self.plan.compute_ns if self.plan.cut_off else self.plan.period_ns
        if self.datacenter.start_gate.scatterer:
            self.datacenter.start_gate.scatterer.join(self, period_ns)
        if self.job.random_phase and not self.attempt.number:
            phase = random_streams.uniform(self.datacenter.seed, "phase", self.job.name)
            yield self._wait(int(phase * period_ns), RESTART)
        self.begin_iterating()

    def iterate(self) -> Process:
        """Get a batch, copy it, launch and compute, wait for the slowest rank, and all-reduce."""
        if self.datacenter.start_gate.may_hold:
            yield from self._pass_start_gate()
        if self.loader:
            if not self.loader.take():
                yield self._wait_for(self._signal, DATA_WAIT)
            self.loader.prefetch()

        if self.plan.copy_ns:
            yield self._wait(self.plan.copy_ns, COPY)
        if self.plan.host_ns:
            yield self._wait(self.plan.host_ns, HOST)

        plan = self.plan
        began_ns = self.env.now_ns
        work_ns, straggle_ns = next(self._iteration_times)
        overlap_ns = 0  # the last of the compute, which runs beside the all-reduce
        if plan.overlap_ns:
            overlap_ns = work_ns * plan.overlap_ns // plan.compute_ns
        if self._overshoot:
            self.ledger.overshoot(min(self._overshoot.time_ns, plan.compute_ns))
        if work_ns > overlap_ns:
            yield self._work(work_ns - overlap_ns, COMPUTE)
        if straggle_ns:
            yield self._work(straggle_ns, STRAGGLER)

        if self.collective:
            self._collective_began_ns = self.env.now_ns
            self.collective.start()
        if overlap_ns:
            yield self._work(overlap_ns, COMPUTE)
        if self.probe:
            self.probe.note_middle((began_ns + self.env.now_ns) // 2)
        if self.collective and self.collective.busy:
            yield self._wait_for(self._collective_done, COMMUNICATION)
        self.progress.complete(1, self.env.now_ns)

    def checkpoint_is_due(self, checkpointer: Checkpointer) -> bool:
        """None is written after the last iteration."""
        done = self.progress.done
        return checkpointer.is_due(done, self.progress.last_end_ns) and done < self.plan.iterations

    def write_checkpoint(self, checkpointer: Checkpointer) -> Process:
        if self.probe:
            self.probe.pause()
        yield from checkpointer.write(self.progress.done)
        if self.probe:
            self.probe.resume()

    def run_tail(self) -> Process:
        """Do the tail: what is left of a `duration` after its whole iterations."""
        plan = self.plan
        left_ns = plan.tail_ns
        for spend, span_ns, state in (
            (self._wait, plan.copy_ns, COPY),
            (self._wait, plan.host_ns, HOST),
            (self._work, plan.compute_ns, COMPUTE),
            (self._work, plan.straggle_ns, STRAGGLER),
        ):
            part_ns = min(left_ns, span_ns)
            if part_ns:
                yield spend(part_ns, state)
                left_ns -= part_ns
        if left_ns:
            yield self._wait(left_ns, COMMUNICATION)

    # What the runner calls.

    def start(self, on_finished: Callable[[], None]) -> None:
        self._process = self.env.process(self.run(on_finished))

    def stop(self, reason: StopReason) -> None:
        """End the attempt early, wherever it is. It keeps its GPUs until `release_gpus`."""
        if self.stop_reason:
            return
        if self._process:
            self.env.interrupt(self._process, reason)
        else:
            self._abort(reason)

    def release_gpus(self) -> None:
        self.ledger.enter(RELEASED)
        self.datacenter.load.count_job(-1, self.ledger, self.plan)

    def change_plan(self, plan: JobPlan) -> None:
        """Go on over a fabric or a storage that an event has changed."""
        self._count_traffic()
        straggling_changed = plan.straggle_ns != self.plan.straggle_ns  # as a pipeline's can
        self.plan = plan
        if straggling_changed:
            self._iteration_times = self._draw_iteration_times()
        if self.collective and plan.collective:
            self.collective.change_transfer(plan.collective)
        if self.loader and plan.read:
            self.loader.flow.change_transfer(plan.read)
        if self.checkpointer and plan.checkpoints:
            self.checkpointer.change_plan(plan.checkpoints)

    def end_warmup(self) -> None:
        self.ledger.end_warmup()
        self.progress.end_warmup()
        self._iterations_counted = 0
        if self.probe:
            self.probe.end_warmup()
        if self.checkpointer:
            self.checkpointer.end_warmup()

    # The details of the steps above.

    def _work(self, work_ns: int, state: int) -> simpy.Event:
        """Do work that takes this long at full speed, and longer under a cap."""
        self.ledger.enter(state)
        if not self._clock:
            return self._timer.set(work_ns)
        self._task = self._clock.start(work_ns, self._signal.send)
        return self._signal

    def _wait(self, span_ns: int, state: int) -> simpy.Event:
        self.ledger.enter(state)
        return self._timer.set(span_ns)

    def _wait_for(self, signal: Signal, state: int) -> simpy.Event:
        self.ledger.enter(state)
        return signal

    def begin_iterating(self) -> None:
        self._begin_counting()
        self._prepare_to_step()
        self.open_probe()

    def _begin_counting(self) -> None:
        self.progress.begin(self.env.now_ns)
        if self.plan.checkpoints:
            self.checkpointer = Checkpointer(
                self.datacenter.links, self.ledger, self.plan.checkpoints, self.progress.done
            )
            self._flows.append(self.checkpointer.flow)

    def _prepare_to_step(self) -> None:
        plan = self.plan
        links = self.datacenter.links
        if plan.collective:
            self._collective_done = Signal(self.env)
            self.collective = Flow(links, plan.collective, self._end_collective)
            self._flows.append(self.collective)
        if plan.load_ns:
            batches = plan.iterations - self.progress.done
            self.loader = DataLoader(links, plan, batches, self._signal.send)
            self._flows.append(self.loader.flow)
        self._overshoot = self.ledger.gpu.overshoot
        self._iteration_times = self._draw_iteration_times()

    def open_probe(self) -> None:
        """Record the job's phase from now on, if its power swings."""
        if not self.probe and not self.plan.cut_off and iteration_swing_w(self.ledger, self.plan):
            trace = self.datacenter.trace
            self.probe = PhaseProbe(trace, self.job, self.plan, self.ledger, self.progress.began_ns)
            if self.ledger.state == CHECKPOINT:
                self.probe.pause()

    def close_probe(self) -> None:
        if self.probe:
            self.probe.close()
            self.probe = None

    def _draw_iteration_times(self) -> Iterator[tuple[int, int]]:
        """Each iteration's compute, and its wait for the slowest rank."""
        plan = self.plan
        jitter = self.job.profile.jitter
        if not jitter and not plan.uneven:
            return repeat((plan.compute_ns, plan.straggle_ns))
        purpose = f"jitter{self.attempt.number or ''}"
        stream = partial(random_streams.stream, self.datacenter.seed, purpose, self.job.name)
        batches = draws(plan.compute_ns, plan.straggle_ns, jitter, plan.uneven, stream)
        return chain.from_iterable(batches)

    def _pass_start_gate(self) -> Process:
        gate = self.datacenter.start_gate
        while True:
            while gate.paused_until_ns > self.env.now_ns:
                yield self._wait(gate.paused_until_ns - self.env.now_ns, DATA_WAIT)
            if gate.scatterer:
                held_ns = gate.scatterer.start_ns(self, self.env.now_ns) - self.env.now_ns
                if held_ns:
                    yield self._wait(held_ns, HELD)
            if gate.paused_until_ns <= self.env.now_ns:  # no pause began meanwhile
                return

    def _end_collective(self) -> None:
        self.progress.add_collective(self.env.now_ns - self._collective_began_ns)
        self._collective_done.send()

    def stop_iterating(self) -> None:
        self.close_probe()
        if self.datacenter.start_gate.scatterer:
            self.datacenter.start_gate.scatterer.leave(self)
        if self.loader:
            self.loader.close()
        for flow in self._flows:
            flow.close()
        self._flows = []
        self._count_traffic()

    def _count_traffic(self) -> None:
        iterations = self.progress.iterations - self._iterations_counted
        self._iterations_counted = self.progress.iterations
        self.datacenter.links.count_traffic(self.plan.traffic, iterations)

    def _abort(self, reason: StopReason) -> None:
        """Cancel whatever is in progress and, after a failure, go back to the last checkpoint."""
        self.stop_reason = reason
        self._timer.cancel()
        if self._clock and self.ledger.state in (COMPUTE, STRAGGLER):
            self._clock.cancel(self._task)
        was_in_iteration = self.ledger.state not in (RESTART, DATA_WAIT, CHECKPOINT)
        self.stop_iterating()
        self.ledger.enter(RESTART)  # the class of all time in which a job holds GPUs and cannot run
        if reason.loses_work(self.plan.checkpoints is not None):
            saved = Checkpoint(self.attempt.saved_iterations, 0)
            if self.checkpointer:
                saved = self.checkpointer.last_saved
            self.ledger.lose_work(kept_ns=saved.compute_ns)
            self.progress.roll_back_to(saved.iterations)
        elif reason is StopReason.GROWTH and was_in_iteration:  # it loses only that iteration
            begun_ns = min(self.env.now_ns - self.progress.last_end_ns, self.plan.compute_ns)
            self.ledger.lose_work(max(self.ledger.time_by_state_ns()[COMPUTE] - begun_ns, 0))
