"""What the engine measured, before it is put in users' units."""

from dataclasses import dataclass
from enum import StrEnum
from operator import add
from typing import NamedTuple

from twin.models.ledger import COMPUTE, JOB_CLASSES, SERVING
from twin.models.llm.layout import ModelLayout
from twin.network.reach import Reach
from twin.network.sharing import Link


class JobState(StrEnum):
    """Where a job stands at the end of a run: the `state` column of `jobs.csv`."""

    REJECTED = "rejected"  # it can never fit
    UNSTARTED = "unstarted"
    RUNNING = "running"
    REQUEUED = "requeued"  # it failed or was preempted, and waits to start again
    COMPLETED = "completed"
    FAILED = "failed"  # given up: it failed too often, or too few nodes are left
    CUT_OFF = "cut_off"  # a link that it needs is down for good
    TIMED_OUT = "timed_out"  # killed at its time limit
    PREEMPTED = "preempted"  # and cancelled


class Usage(NamedTuple):
    """What one job has used and done since the warm-up."""

    gpu_ns: tuple[int, ...] = (0,) * len(JOB_CLASSES)
    energy_j: float = 0.0
    iterations: int = 0  # that were kept
    iteration_ns: int = 0  # their total length
    collective_ns: int = 0  # the total length of their collectives
    failures: int = 0
    rated_flops: float = 0.0  # that a model's GPUs are rated to do in `iteration_ns`
    preemptions: int = 0
    requeues: int = 0  # for any reason

    def plus(self, other: "Usage") -> "Usage":
        gpu_ns = tuple(map(add, self.gpu_ns, other.gpu_ns))
        return Usage(gpu_ns, *map(add, self[1:], other[1:]))


@dataclass(slots=True)  # never changed; freezing would treble the cost of making one
class Outcome:
    """What became of a job that started. Its place, reach and layout are its last attempt's."""

    start_ns: int
    end_ns: int | None
    state: JobState
    gpus: int
    nodes: str  # as text, since a mask grows with the site
    gpu: str
    reach: Reach | None  # of its shape
    limit: tuple[Link, ...]
    layout: ModelLayout | None  # of a job that is given as a model
    usage: Usage
    before_move: Usage | None = None  # the part of `usage` from attempts with other rate bounds


@dataclass(frozen=True, slots=True)
class Balance:
    """The site's ledger from the end of the warm-up to some time, in GPU-nanoseconds."""

    time_ns: int
    total_ns: int
    gpu_ns: tuple[int, ...]  # in each class
    weighted_ns: float  # useful time, times priority

    @property
    def utilization(self) -> float | None:
        if not self.total_ns:
            return None
        return (self.gpu_ns[COMPUTE] + self.gpu_ns[SERVING]) / self.total_ns
