"""A job's data loader."""

from collections import deque
from collections.abc import Callable

from twin.engine.flows.flow import Flow
from twin.engine.flows.links import Links
from twin.engine.kernel.events import COMPLETION, Timer
from twin.models.job_plan import JobPlan, Transfer

_NO_READ = Transfer(0)


class DataLoader:
    """Reads one batch at a time from storage, and gives each to a worker to prepare on the CPU.

    It stays up to `plan.prefetch` batches ahead of the one in use. The workers take turns at even
    intervals, so the time at which a batch is ready is known as soon as it has been read.
    """

    def __init__(self, links: Links, plan: JobPlan, batches: int, wake: Callable[[], None]) -> None:
        self._env = links.env
        self.flow = Flow(links, plan.read or _NO_READ, self._end_read)
        self._prefetch = plan.prefetch
        self._cpu_ns = plan.cpu_ns
        self._turn_ns = plan.worker_turn_ns
        self._next_turn_ns = 0
        self._unread_batches = batches
        self._ready_at_ns = deque[int]()  # of each batch that has been read
        self._wake = wake
        self._timer = Timer(self._env, COMPLETION, self._deliver)
        self._job_is_waiting = False

    def take(self) -> bool:
        """Take a batch. If none is ready, return False and call `wake` when one is."""
        if self._next_is_ready():
            self._ready_at_ns.popleft()
            return True
        if not self._ready_at_ns and not self.flow.busy:
            self._read()
        self._job_is_waiting = True
        self._prepare_for_waiting_job()
        return False

    def prefetch(self) -> None:
        """Read ahead, while there is room and no read is in progress."""
        while (
            not self.flow.busy
            and len(self._ready_at_ns) < self._prefetch
            and self._unread_batches > 0
        ):
            self._read()

    def close(self) -> None:
        """Stop for good. This breaks a reference cycle, as `Flow.close` does."""
        self._timer.cancel()
        self._timer.action = None

    def _next_is_ready(self) -> bool:
        return bool(self._ready_at_ns) and self._ready_at_ns[0] <= self._env.now_ns

    def _read(self, share: float = 1.0) -> None:
        self._unread_batches -= 1
        if self.flow.transfer.alone_ns:
            self.flow.start(share)
        else:
            self._give_to_worker(self._env.now_ns)

    def _give_to_worker(self, read_at_ns: int) -> None:
        start_ns = max(read_at_ns, self._next_turn_ns)
        self._next_turn_ns = start_ns + self._turn_ns
        self._ready_at_ns.append(start_ns + self._cpu_ns)

    def _end_read(self) -> None:
        self._give_to_worker(self._env.now_ns)
        if not self._job_is_waiting:
            self.prefetch()
        elif self._next_is_ready() and not self._timer.is_set:
            self._deliver()
        else:
            self._prepare_for_waiting_job()

    def _prepare_for_waiting_job(self) -> None:
        if self._ready_at_ns and not self._timer.is_set:
            self._timer.set(self._ready_at_ns[0] - self._env.now_ns)
        self.prefetch()

    def _deliver(self) -> None:
        """Hand the waiting job its batch. The job then calls `prefetch` itself."""
        self._ready_at_ns.popleft()
        self._job_is_waiting = False
        self._wake()

    def resume(self, batches: int, waiting_share: float, period_ns: float) -> None:
        """Take the steady state of a job that has this many batches still to take.

        If the job never waits, the buffer is full. Otherwise the next batch is ready after this
        share of a period, and another after each further period.
        """
        self._unread_batches = batches
        self._ready_at_ns.clear()
        self._next_turn_ns = 0
        now_ns = self._env.now_ns
        for ahead in range(min(self._prefetch, batches)):
            if not waiting_share:
                self._unread_batches -= 1
                self._ready_at_ns.append(now_ns)
                continue
            periods_until_read = waiting_share + ahead - self._cpu_ns / period_ns
            if periods_until_read > 0 and self.flow.transfer.alone_ns:
                self._read(periods_until_read)
                return
            self._unread_batches -= 1
            self._give_to_worker(now_ns + round(periods_until_read * period_ns))
