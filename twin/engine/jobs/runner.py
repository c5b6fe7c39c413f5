"""Starts and stops attempts at jobs, and keeps the one register of running jobs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from twin.core import masks
from twin.core.time import MINUTE, NEVER, SECOND
from twin.engine.datacenter import Datacenter
from twin.engine.jobs.crawl_guard import CrawlGuard
from twin.engine.jobs.jobs_by_node import JobsByNode
from twin.engine.jobs.state import Attempt, StopReason
from twin.engine.jobs.training import Training
from twin.engine.kernel.events import COMPLETION, MARK
from twin.engine.metrics.site_ledger import SiteLedger
from twin.models.job_plan import JobPlan
from twin.models.jobs import RecordedAttempt
from twin.network.reach import Reach
from twin.policies.scheduling.admission import PreparedRun
from twin.results.outcomes import JobState, Outcome, Usage
from twin.scenario.scenario import Scenario, changes
from twin.scenario.site import Placement, nodes_of

# A job is given up after this many failures in a row with no checkpoint between them. A run with
# a duration ends anyway, so it can wait for longer.
_MOST_FAILURES = 300
_MOST_FAILURES_WITH_DURATION = 2_000
_REQUEUE_DELAY_NS = 2 * MINUTE  # Slurm lets a job's credential expire before it runs it again

_FAILED_STATES = (JobState.REQUEUED, JobState.FAILED)
_UNFINISHED_STATES = (JobState.RUNNING, JobState.REQUEUED)

MakeTraining = Callable[[Datacenter, Attempt, JobPlan], Training]


class Resubmission(NamedTuple):
    """A job that is requeued for another reason than a failure, and so does not go first."""

    eligible_ns: int
    recorded_start_ns: int | None = None


Listener = Callable[[int, JobState, Resubmission | None], None]


@dataclass(slots=True)
class Retries:
    """What the failed or preempted attempts at one job have left behind."""

    attempts: int = 0
    saved_iterations: int = 0
    without_progress: int = 0  # the latest attempts, that saved nothing new
    share_left: float = 1.0  # of the job's whole work
    planned_iterations: int = 0  # of the whole job, at the size of its latest attempt
    saving_ns: int = 0  # for which the next attempt waits, while the last writes its checkpoint

    def rescale(self, iterations: int) -> None:
        """Keep the share that is done. A `duration` has other iterations at another size."""
        if self.planned_iterations and iterations != self.planned_iterations:
            self.saved_iterations = self.saved_iterations * iterations // self.planned_iterations
            self.planned_iterations = iterations


class JobRunner:
    """Runs the jobs that the scheduler has placed, and records how each attempt ends.

    A job is known by its index in `prepared.jobs`.
    """

    def __init__(
        self,
        prepared: PreparedRun,
        datacenter: Datacenter,
        ledger: SiteLedger,
        make_training: MakeTraining,
    ) -> None:
        self._prepared = prepared
        self._datacenter = datacenter
        self._env = datacenter.env
        self._ledger = ledger
        self._make_training = make_training
        self._listeners: list[Listener] = []
        self._attempt_listeners: list[Callable[[int, Training], None]] = []

        self.running: dict[int, Training] = {}  # the jobs that hold GPUs
        self.outcomes: dict[int, Outcome] = {}
        self.retries: dict[int, Retries] = {}  # of jobs that were stopped, and not completed
        self._to_replay: dict[int, list[RecordedAttempt]] = {}  # the present attempt first
        self.ever_cut_off: dict[int, None] = {}
        self.productive_attempts = 0  # that finished, or saved something new

        scenario = prepared.scenario
        self._by_node = JobsByNode(prepared.site.node_count) if scenario.failures else None
        self._restart_ns = scenario.failures.restart_ns if scenario.failures else 0
        self._most_failures = _MOST_FAILURES
        if scenario.duration_ns:
            self._most_failures = _MOST_FAILURES_WITH_DURATION
        self._last_fabric_change_ns = _last_fabric_change_ns(scenario)
        self._crawl_guard = CrawlGuard(scenario, self._env, self.running)

    def listen(self, listener: Listener) -> None:
        """Call `listener` with the job and its new state, whenever a job gives its GPUs back."""
        self._listeners.append(listener)

    def listen_to_attempts(self, listener: Callable[[int, Training], None]) -> None:
        """Call `listener` with the job and its attempt, whenever one ends."""
        self._attempt_listeners.append(listener)

    def start(self, job: int, placement: Placement, on_failed_node: bool) -> None:
        """Start an attempt. On a node whose failure is not yet detected, it hangs at once."""
        prepared = self._prepared
        nodes = nodes_of(placement)
        gpu = prepared.site.kind_of(nodes).gpu
        attempt = Attempt(prepared.jobs[job], placement, gpu, self._env.now_ns)
        if attempt.job.earlier_attempts and (recorded := self._left_to_replay(job)):
            shortened = replace(attempt.job, duration_ns=max(recorded[0].duration_ns, 1))
            attempt = attempt._replace(job=shortened)
        plan = prepared.plan(attempt.job, placement)
        if job in self.retries:
            if attempt.job.is_moldable:
                self.retries[job].rescale(plan.iterations)
            attempt = attempt._replace(
                number=self.retries[job].attempts,
                saved_iterations=self.retries[job].saved_iterations,
                restart_ns=self._restart_ns + self.retries[job].saving_ns,
            )
        training = self._make_training(self._datacenter, attempt, plan)
        self.running[job] = training
        if self._by_node:
            self._by_node.add(job, nodes)
        self._ledger.add_waiting_jobs(-1)
        self._ledger.add_held_gpus(training.ledger.gpus)
        if on_failed_node:
            self.stop(job, StopReason.NODE_FAILURE)
            return
        training.start(partial(self._complete, job))
        if prepared.kills_at_time_limit and (limit_ns := prepared.time_limit_ns(attempt.job)):
            kill_ns = attempt.start_ns + limit_ns + prepared.over_time_limit_ns
            self._env.call_at(kill_ns, MARK, partial(self._kill, job, attempt.start_ns))
        if plan.iterations and plan.cut_off:
            self._env.call_at(self._env.now_ns, COMPLETION, partial(self._note_cut_off, job))

    def stop(self, job: int, reason: StopReason) -> None:
        """End a job's attempt early. This is the only way in which that happens.

        After a node failure the job hangs and keeps its GPUs, until `evict` takes it off them.
        """
        training = self.running[job]
        training.stop(reason)
        if reason is StopReason.CUT_OFF:
            training.release_gpus()
            self._end(job, JobState.CUT_OFF)
        elif reason is StopReason.END_OF_RUN:
            self._record(job, JobState.RUNNING)

    def evict(self, job: int) -> JobState:
        """Take a job whose node has failed off its GPUs. Return its new state."""
        training = self.running[job]
        training.release_gpus()
        saved_before = self.retries[job].saved_iterations if job in self.retries else 0
        retries = self._keep_progress(job)
        if retries.saved_iterations <= saved_before:
            retries.without_progress += 1
        if retries.without_progress >= self._most_failures:
            state = JobState.FAILED
        else:
            state = JobState.REQUEUED
            self._ledger.add_waiting_jobs(+1)
        self._end(job, state)
        return state

    def preempt(self, job: int, start_ns: int, requeues: bool) -> None:
        """Take the attempt that began at `start_ns` off its GPUs, unless it has ended by itself."""
        if not self._interrupt(job, start_ns, StopReason.PREEMPTION):
            return
        if not requeues:
            self._end(job, JobState.PREEMPTED, preempted=True)
            return
        self._keep_progress(job)
        again = Resubmission(self._env.now_ns + _REQUEUE_DELAY_NS)
        self._end(job, JobState.REQUEUED, again, preempted=True)

    def stop_to_grow(self, job: int) -> None:
        """End an elastic job's attempt with its work saved. It restarts in the same instant."""
        training = self.running[job]
        assert training.plan.checkpoints
        self._interrupt(job, training.attempt.start_ns, StopReason.GROWTH)
        retries = self._keep_progress(job)
        if retries.saved_iterations:
            retries.saving_ns = training.plan.checkpoints.write.alone_ns
        self._ledger.add_waiting_jobs(+1)
        self._end(job, JobState.REQUEUED)

    def _kill(self, job: int, start_ns: int) -> None:
        if self._interrupt(job, start_ns, StopReason.TIME_LIMIT):
            self._complete(job, JobState.TIMED_OUT)

    def _interrupt(self, job: int, start_ns: int, reason: StopReason) -> bool:
        training = self.running.get(job)
        if not training or training.attempt.start_ns != start_ns:
            return False
        self.stop(job, reason)
        training.release_gpus()
        return True

    def _keep_progress(self, job: int) -> Retries:
        """Note what a stopped attempt leaves to the next."""
        training = self.running[job]
        retries = self.retries.setdefault(job, Retries())
        retries.attempts += 1
        if training.progress.done > retries.saved_iterations:
            self.productive_attempts += 1
            retries.without_progress = 0
        retries.saved_iterations = training.progress.done
        retries.planned_iterations = training.plan.iterations
        retries.saving_ns = 0
        if 0 < training.plan.iterations < NEVER:
            retries.share_left = 1 - training.progress.done / training.plan.iterations
        return retries

    def _left_to_replay(self, job: int) -> list[RecordedAttempt]:
        """Under the site's rules, preemptions come from those and not from the record."""
        if job not in self._to_replay:
            attempts = self._prepared.jobs[job].earlier_attempts
            has_rules = self._prepared.has_rules
            self._to_replay[job] = [each for each in attempts if not (each.preempted and has_rules)]
        return self._to_replay[job]

    def give_up(self, job: int) -> None:
        """End a job that waits to start again, and never can."""
        self._ledger.add_waiting_jobs(-1)
        outcome = self.outcomes[job]
        self.outcomes[job] = replace(outcome, state=JobState.FAILED, end_ns=self._env.now_ns)

    def jobs_on(self, node: int) -> list[int]:
        assert self._by_node, "only a run with failures keeps the index"
        return self._by_node.on(node)

    def replan(self) -> None:
        """Plan the running jobs again, since an event has changed the fabric or the storage."""
        live = {job: each for job, each in self.running.items() if not each.stop_reason}
        for training in live.values():
            if training.plan.iterations:
                training.change_plan(self._prepared.plan(training.job, training.attempt.placement))
        self._datacenter.links.reroute()
        for job, training in live.items():
            if training.plan.cut_off:
                self._note_cut_off(job)

    def end_warmup(self) -> None:
        for training in self.running.values():
            training.end_warmup()
        for job, outcome in self.outcomes.items():
            self.outcomes[job] = replace(outcome, usage=Usage(), before_move=None)

    def _note_cut_off(self, job: int) -> None:
        """A job that needs a dead link stalls, and ends if no later event can repair the link."""
        self.ever_cut_off[job] = None
        if self._env.now_ns >= self._last_fabric_change_ns:
            self.stop(job, StopReason.CUT_OFF)

    def _complete(self, job: int, state: JobState = JobState.COMPLETED) -> None:
        self.productive_attempts += 1
        self.retries.pop(job, None)
        if not self._to_replay.get(job):
            self._end(job, state)
            return
        recorded = self._to_replay[job].pop(0)
        if recorded.preempted:
            self.running[job].ledger.lose_work(kept_ns=0)
        again = Resubmission(self._env.now_ns + _REQUEUE_DELAY_NS, recorded.next_start_ns)
        self._end(job, JobState.REQUEUED, again, recorded.preempted)

    def _end(
        self, job: int, state: JobState, again: Resubmission | None = None, preempted: bool = False
    ) -> None:
        self._record(job, state, preempted)
        for listener in self._listeners:
            listener(job, state, again)

    def _record(self, job: int, state: JobState, preempted: bool = False) -> None:
        """Take a job out of the register, and add this attempt to its outcome."""
        training = self.running.pop(job)
        for listener in self._attempt_listeners:
            listener(job, training)
        if self._by_node:
            self._by_node.remove(job)
        attempt = training.attempt
        now_ns = self._env.now_ns
        ran_until_ns = NEVER if state is JobState.RUNNING else now_ns
        self._datacenter.load.note_attempt(job, attempt.placement, attempt.start_ns, ran_until_ns)
        spent_ns = self._ledger.close_attempt(job, training.ledger)
        usage = Usage(
            tuple([training.ledger.gpus * each for each in spent_ns]),
            training.ledger.energy_j(),
            training.progress.iterations,
            training.progress.iteration_ns,
            training.progress.collective_ns,
            int(state in _FAILED_STATES and training.stop_reason is StopReason.NODE_FAILURE),
            preemptions=int(preempted),
            requeues=int(state is JobState.REQUEUED),
        )
        layout = training.plan.layout
        if layout:
            rated_flops = usage.iteration_ns / SECOND * layout.gpus * layout.gpu.flops_per_s
            usage = usage._replace(rated_flops=rated_flops)
        start_ns = attempt.start_ns
        before_move = None
        earlier = self.outcomes.get(job)
        if earlier:
            start_ns = earlier.start_ns
            usage = earlier.usage.plus(usage)
            before_move = earlier.before_move
            if _bounds(earlier.reach) != _bounds(training.plan.reach):
                before_move = earlier.usage
        self.outcomes[job] = Outcome(
            start_ns,
            None if state in _UNFINISHED_STATES else now_ns,
            state,
            training.ledger.gpus,
            masks.describe(nodes_of(attempt.placement)),
            attempt.gpu.base,
            training.plan.reach,
            training.plan.limit,
            layout,
            usage,
            before_move,
        )


def _bounds(reach: Reach | None) -> tuple[float, float] | None:
    if not reach:
        return None
    return reach.tree_packing, reach.cut_set


def _last_fabric_change_ns(scenario: Scenario) -> int:
    last_ns = -1
    fabric = scenario.fabric
    for index, after in changes(scenario):
        if after.fabric != fabric:
            last_ns = scenario.events[index].at_ns
            fabric = after.fabric
    return last_ns
