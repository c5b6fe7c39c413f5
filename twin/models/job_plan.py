"""What a job will do on the GPUs that it got, and how long that takes it alone."""

import math
from dataclasses import dataclass, field

from twin.core.time import NEVER, SECOND
from twin.models.imbalance import Unevenness
from twin.models.llm.layout import ModelLayout
from twin.network.reach import Reach
from twin.network.sharing import Link, Loads


@dataclass(slots=True)  # never changed; freezing would treble the cost of making one
class Transfer:
    """A fixed wait, and then bytes that move at `rate` unless others take a share of the links."""

    latency_ns: int
    size: float = 0.0
    rate: float = 1.0
    loads: Loads = ()
    moving_ns: int = field(init=False)  # alone
    alone_ns: int = field(init=False)

    def __post_init__(self) -> None:
        self.moving_ns = NEVER
        if self.rate:
            self.moving_ns = min(round(self.size / self.rate * SECOND), NEVER)
        self.alone_ns = self.latency_ns + self.moving_ns


@dataclass(frozen=True, slots=True)
class CheckpointPlan:
    """How often a job writes a checkpoint, and what writing and reading one takes."""

    every_ns: int
    every_iterations: int
    write: Transfer
    read: Transfer
    copy_ns: int | None  # to host memory, if the write is asynchronous

    def interval(self, period_ns: float) -> int:
        """The iterations between two checkpoints."""
        by_time = int(-(-self.every_ns // period_ns))  # rounded up
        return min(self.every_iterations, max(by_time, 1))

    def blocked_ns(self, interval_ns: int) -> int:
        """How long each checkpoint stops a job that has storage to itself."""
        if self.copy_ns is None:
            return self.write.alone_ns
        return self.copy_ns + max(self.write.alone_ns - interval_ns, 0)


@dataclass(slots=True)  # never changed; freezing would treble the cost of making one
class JobPlan:
    """A job's work on its GPUs: whole iterations, and then `tail_ns` of one more.

    An iteration waits for its batch, copies, waits for the host, computes, waits for its slowest
    rank, and communicates. The last `overlap_ns` of the compute come after the communication has
    begun. A job that is given only a duration is all tail.
    """

    iterations: int
    tail_ns: int
    compute_ns: int
    straggle_ns: int = 0  # on average
    uneven: Unevenness | None = None
    collective: Transfer | None = None
    overlap_ns: int = 0
    reach: Reach | None = None  # of its shape, whose uplinks may be only numbered
    limit: tuple[Link, ...] = ()  # the links that limit its reach, by name
    traffic: Loads = ()  # bytes on each link of the fabric, in one iteration
    read: Transfer | None = None
    prefetch: int = 0  # batches, of all the loader's workers together
    cpu_ns: int = 0  # one worker's time for a batch
    worker_turn_ns: int = 0  # the least time between two batches of the workers
    copy_ns: int = 0  # that compute does not hide
    host_ns: int = 0
    checkpoints: CheckpointPlan | None = None
    layout: ModelLayout | None = None  # of a job that is given as a model
    # Shared by plans that differ only in their length, and in the names of their links.
    shape_key: object = field(default_factory=object)

    communication_ns: int = field(init=False)  # that compute does not hide
    busy_ns: int = field(init=False)
    load_ns: int = field(init=False)  # to read and prepare one batch
    data_wait_ns: int = field(init=False)  # in each iteration, once the loader is steady
    period_ns: int = field(init=False)
    cut_off: bool = field(init=False)  # whether it needs a link that is down

    def __post_init__(self) -> None:
        self.communication_ns = 0
        self.cut_off = False
        if self.collective:
            self.communication_ns = max(self.collective.alone_ns - self.overlap_ns, 0)
            self.cut_off |= not self.collective.rate
        self.busy_ns = self.compute_ns + self.straggle_ns + self.communication_ns
        self.busy_ns += self.copy_ns + self.host_ns
        read_ns = 0
        if self.read:
            read_ns = self.read.alone_ns
            self.cut_off |= not self.read.rate
        self.load_ns = read_ns + self.cpu_ns
        self.data_wait_ns = self.load_ns
        if self.prefetch:  # storage, the workers or the room in the buffer may set the pace
            between_batches_ns = max(read_ns, self.worker_turn_ns, self.load_ns // self.prefetch)
            self.data_wait_ns = max(between_batches_ns - self.busy_ns, 0)
        if self.checkpoints:
            self.cut_off |= not self.checkpoints.write.rate
        self.period_ns = self.busy_ns + self.data_wait_ns

    def lasting(self, iterations: int, tail_ns: int) -> "JobPlan":
        """A copy with another length."""
        return self.on_links(iterations, tail_ns, self.collective, self.limit, self.traffic)

    def on_links(
        self,
        iterations: int,
        tail_ns: int,
        collective: Transfer | None,
        limit: tuple[Link, ...],
        traffic: Loads,
    ) -> "JobPlan":
        """A copy with another length, on other links. This is much faster than `replace`."""
        return JobPlan(
            iterations,
            tail_ns,
            self.compute_ns,
            self.straggle_ns,
            self.uneven,
            collective,
            self.overlap_ns,
            self.reach,
            limit,
            traffic,
            self.read,
            self.prefetch,
            self.cpu_ns,
            self.worker_turn_ns,
            self.copy_ns,
            self.host_ns,
            self.checkpoints,
            self.layout,
            self.shape_key,
        )

    def compute_deviation(self, jitter: float) -> float:
        """The standard deviation of an iteration's compute, as a share of its mean.

        Jitter is log-normal, and independent of uneven samples, so their variances add.
        """
        uneven = self.uneven.deviation if self.uneven else 0
        return math.sqrt(math.expm1(jitter**2) + uneven**2)

    @property
    def stalled_ns(self) -> int:
        """The time in each iteration for which the GPUs wait for data, copies and the host."""
        return self.data_wait_ns + self.copy_ns + self.host_ns

    @property
    def alone_ns(self) -> int:
        """The run time with no other job and no cap."""
        total_ns = self.iterations * self.period_ns + self.tail_ns
        if self.iterations:
            total_ns += self.load_ns - self.data_wait_ns  # nothing hides the first batch
        if self.checkpoints and self.iterations:
            every = self.checkpoints.interval(self.period_ns)
            blocked_ns = self.checkpoints.blocked_ns(every * self.period_ns)
            total_ns += (self.iterations - 1) // every * blocked_ns
        return min(total_ns, NEVER)
