"""What an attempt at a job is, how far it has come, and why it can end early."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from twin.models.jobs import Job
from twin.scenario.cluster import Gpu
from twin.scenario.site import Placement


class Attempt(NamedTuple):
    """One run of a job on some GPUs. After a failure or a preemption, it gets another."""

    job: Job
    placement: Placement
    gpu: Gpu
    start_ns: int = 0
    number: int = 0  # of earlier attempts
    saved_iterations: int = 0  # that those left in a checkpoint
    restart_ns: int = 0  # the wait before a later attempt reads its checkpoint


class StopReason(Enum):
    """Why an attempt ends before its work is done."""

    NODE_FAILURE = auto()
    CUT_OFF = auto()  # a link that it needs is down, and no event will bring it back
    PREEMPTION = auto()
    TIME_LIMIT = auto()
    GROWTH = auto()  # an elastic job saves its work, to restart on more GPUs
    END_OF_RUN = auto()

    def loses_work(self, has_checkpoints: bool) -> bool:
        """Whether the work since the last checkpoint is lost.

        Of a job that is killed and has no checkpoints here, twin cannot know what it had saved.
        """
        if self is StopReason.TIME_LIMIT:
            return has_checkpoints
        return self in (StopReason.NODE_FAILURE, StopReason.PREEMPTION)


@dataclass(slots=True)
class JobProgress:
    """The iterations that one attempt has completed, and how long they took."""

    done: int  # of the whole job, with those that earlier attempts saved
    began_ns: int = 0  # its first iteration
    last_end_ns: int = 0
    # These count from the end of the warm-up.
    iterations: int = 0
    iteration_ns: int = 0  # their total length
    collective_ns: int = 0  # the total length of their collectives

    def begin(self, time_ns: int) -> None:
        self.began_ns = time_ns
        self.last_end_ns = time_ns

    def complete(self, iterations: int, end_ns: int) -> None:
        self.done += iterations
        self.iterations += iterations
        self.iteration_ns += end_ns - self.last_end_ns
        self.last_end_ns = end_ns

    def add_collective(self, span_ns: int) -> None:
        self.collective_ns += span_ns

    def roll_back_to(self, done: int) -> None:
        """Forget the later iterations, and their share of the time."""
        kept = max(self.iterations - (self.done - done), 0)
        before = max(self.iterations, 1)
        self.iteration_ns = self.iteration_ns * kept // before
        self.collective_ns = self.collective_ns * kept // before
        self.iterations = kept
        self.done = done

    def end_warmup(self) -> None:
        self.iterations = 0
        self.iteration_ns = 0
        self.collective_ns = 0
