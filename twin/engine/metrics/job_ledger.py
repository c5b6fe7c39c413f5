"""One running job's state, and what it has cost: time in each class of the ledger, and energy."""

from collections.abc import Callable, Sequence
from operator import mul

from twin.core.time import SECOND
from twin.engine.kernel.events import COMPLETION
from twin.engine.power.speed_groups import SpeedGroup
from twin.models.ledger import (
    CHECKPOINT,
    COMMUNICATION,
    COMPUTE,
    COPY,
    DATA_WAIT,
    HOST,
    JOB_CLASSES,
    LOST_WORK,
    RESTART,
    STRAGGLER,
    THROTTLE,
    job_draw_w,
    swing_w,
)

# A job's states are the ledger's classes, and these.
HELD = len(JOB_CLASSES)  # by phase scattering; it counts as throttling
FULL_POWER = HELD + 1  # not a state: the time in which the whole swing would use the same energy
FAST_FORWARD = HELD + 2  # booked later, to the states that it stands for
RELEASED = HELD + 3  # before the job starts, and after it ends

# The states of an iteration, in the order in which fast-forwarding lists them.
ITERATION_PARTS = (
    COMPUTE,
    THROTTLE,
    HELD,
    STRAGGLER,
    COMMUNICATION,
    DATA_WAIT,
    COPY,
    HOST,
    CHECKPOINT,
    FULL_POWER,
)
_LOST_PARTS = ITERATION_PARTS[1:-1]
Split = Sequence[float]  # nanoseconds in each of ITERATION_PARTS


class JobLedger:
    """The state of one attempt at a job. Each change of state moves the site's power meter."""

    __slots__ = (
        "_env",
        "_full_power_mark_ns",
        "_full_power_ns",
        "_since_ns",
        "_slowed_mark_ns",
        "_slowed_ns",
        "_spent_ns",
        "_take_split",
        "gpu",
        "gpus",
        "group",
        "levels_w",
        "priority",
        "state",
        "swing_w",
    )

    def __init__(self, group: SpeedGroup, gpus: int, priority: float) -> None:
        self._env = group.env
        self.group = group
        self.gpu = group.gpu
        self.gpus = gpus
        self.priority = priority
        self.swing_w = swing_w(self.gpu, gpus)
        self.levels_w = job_draw_w(self.gpu, gpus)  # in each state
        self.levels_w += (self.levels_w[RESTART], self.swing_w, 0.0, self.gpu.idle_power_w * gpus)
        self._spent_ns = [0] * len(self.levels_w)
        self.state = RELEASED
        self._since_ns = self._env.now_ns
        # The group's running totals when the job began to compute, and what the job has since
        # added to them but not yet booked.
        self._slowed_mark_ns = 0.0
        self._full_power_mark_ns = 0.0
        self._slowed_ns = 0.0
        self._full_power_ns = 0.0
        self._take_split: Callable[[], Split] | None = None  # while fast-forwarding

    def enter(self, state: int) -> None:
        """Book the time in the present state, and draw the power of the new one."""
        now_ns = self._env.now_ns
        group = self.group
        previous = self.state
        self._spent_ns[previous] += now_ns - self._since_ns
        self.state = state
        self._since_ns = now_ns
        watts = self.levels_w[state] - self.levels_w[previous]
        if previous == COMPUTE:
            slowed_ns, full_power_ns = group.add_computing(-self.swing_w)
            self._slowed_ns += slowed_ns - self._slowed_mark_ns
            self._full_power_ns += full_power_ns - self._full_power_mark_ns
            watts -= self.swing_w * group.swing_share
        if state == COMPUTE:
            self._slowed_mark_ns, self._full_power_mark_ns = group.add_computing(self.swing_w)
            watts += self.swing_w * group.swing_share
        group.add_watts(watts)

    def overshoot(self, span_ns: int) -> None:
        """Draw the brief extra power with which a GPU begins to compute."""
        group = self.group
        share = self.gpu.overshoot_share
        watts = share * self.swing_w * group.swing_share
        self._spent_ns[FULL_POWER] += round(share * group.swing_share * span_ns)
        group.add_watts(watts)
        self._env.call_at(self._env.now_ns + span_ns, COMPLETION, lambda: group.add_watts(-watts))

    def time_by_state_ns(self) -> list[int]:
        """Book the time up to now, and return the total for each state."""
        if self.state == COMPUTE:
            self.enter(COMPUTE)
        elif self._since_ns != self._env.now_ns:
            self._book_present_state()
        spent_ns = self._spent_ns
        if self._full_power_ns:
            slowed_ns = round(self._slowed_ns)
            spent_ns[COMPUTE] -= slowed_ns
            spent_ns[THROTTLE] += slowed_ns
            spent_ns[FULL_POWER] += round(self._full_power_ns)
            self._slowed_ns = 0.0
            self._full_power_ns = 0.0
        return spent_ns

    def _book_present_state(self) -> None:
        if self._take_split:
            self._book_split(self._take_split())
        else:
            self._spent_ns[self.state] += self._env.now_ns - self._since_ns
        self._since_ns = self._env.now_ns

    def time_by_class_ns(self) -> list[int]:
        """The time up to now in each of `JOB_CLASSES`."""
        spent_ns = self.time_by_state_ns()
        classes_ns = spent_ns[: len(JOB_CLASSES)]
        classes_ns[THROTTLE] += spent_ns[HELD]
        return classes_ns

    def energy_j(self) -> float:
        """The energy that the job's GPUs have used."""
        energy_wns = sum(map(mul, self.levels_w[:FAST_FORWARD], self.time_by_state_ns()))
        return float(energy_wns) / SECOND

    def lose_work(self, kept_ns: int) -> None:
        """Count all compute but this much as lost."""
        spent_ns = self.time_by_state_ns()
        lost_ns = max(spent_ns[COMPUTE] - kept_ns, 0)
        spent_ns[COMPUTE] -= lost_ns
        spent_ns[LOST_WORK] += lost_ns

    def end_warmup(self) -> None:
        self._spent_ns = [0] * len(self.time_by_state_ns())

    def iteration_levels_w(self) -> list[float]:
        """The job's draw in each of `ITERATION_PARTS`."""
        return [self.levels_w[state] for state in ITERATION_PARTS]

    def begin_fast_forward(self, take_split: Callable[[], Split]) -> None:
        """Draw nothing, and ask `take_split` for the time since it was last asked.

        Fast-forwarding puts the job's mean draw on the meter itself.
        """
        self.enter(FAST_FORWARD)
        self._take_split = take_split

    def end_fast_forward(self) -> None:
        self.time_by_state_ns()
        self._take_split = None
        self.enter(RESTART)  # for no time: the job goes on in this instant

    def _book_split(self, split: Split) -> None:
        spent_ns = self._spent_ns
        work_ns = self._env.now_ns - self._since_ns  # whatever the other parts leave
        for state, part_ns in zip(_LOST_PARTS, split[1:], strict=False):
            if part_ns:
                rounded_ns = min(round(part_ns), work_ns)
                spent_ns[state] += rounded_ns
                work_ns -= rounded_ns
        spent_ns[COMPUTE] += work_ns
        spent_ns[FULL_POWER] += round(split[-1])
