"""The schema of the `scheduler` section."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    WrapValidator,
    model_validator,
)

from twin.core.errors import InputError
from twin.core.time import HOUR, SECOND
from twin.scenario.fields import (
    Amount,
    Flag,
    KeyedError,
    Number,
    Section,
    Span,
    Time,
    Whole,
    Word,
    folded,
)

_MOST_PLANNED_STEPS = 20_000  # the planner keeps arrays of this length
_PLUGIN_NAME = re.compile(r"custom:.+|.+\.py:\w+")


def _built_in_or_plugin(value: Any, check_built_in: Callable[[Any], str]) -> str:
    if isinstance(value, str) and _PLUGIN_NAME.fullmatch(value):
        return value
    return check_built_in(value)


_Name = Literal[
    "fifo", "sjf", "backfill", "priority_backfill", "constraint_aware", "slurm", "recorded"
]
POLICY_NAMES = get_args(_Name)
_Policy = Annotated[
    _Name, Word, WrapValidator(_built_in_or_plugin), PlainSerializer(lambda name: name)
]


def _preempt_mode(value: object) -> object:
    return "off" if value is False else folded(value)  # YAML reads a bare off as false


PreemptMode = Annotated[Literal["requeue", "cancel", "off"], BeforeValidator(_preempt_mode)]


def _at_least_a_second(span_ns: int) -> int:
    if span_ns < SECOND:
        raise InputError("is under 1 s, the tick of Slurm's clock.", "Check its unit.")
    return span_ns


_Period = Annotated[Span, AfterValidator(_at_least_a_second)]


class Weights(Section):
    """What each factor, which lies from 0 to 1, adds to a job's priority at most."""

    age: Amount = 0.0
    """For the time since the job became eligible, over `max_age`."""
    fair_share: Amount = 0.0
    """For the rank of the job's user in the Fair Tree."""
    size: Amount = 0.0
    """For the mean of the job's shares of the cluster's nodes and CPUs."""
    partition: Amount = 0.0
    """For the `priority` of the job's pool, over the highest."""
    qos: Amount = 0.0
    """For the `priority` of the job's QOS, over the highest."""
    gpus: Amount = 0.0
    """For the job's share of its pool's GPUs."""


class Multifactor(Section):
    """Slurm's multifactor priority. The defaults are Slurm's."""

    weights: Weights = Field(default_factory=Weights)
    """The weight of each factor."""
    max_age_ns: Span = 7 * 24 * HOUR
    """The wait at which the age factor reaches 1."""
    half_life_ns: Time = 7 * 24 * HOUR
    """Past usage halves in this time. With 0 s, it never decays."""
    period_ns: _Period = 300 * SECOND
    """Usage and priorities are worked out again this often. At least 1 s."""
    favor_small: Flag = False
    """The size factor is highest for the smallest job."""


class SlurmBackfill(Section):
    """Slurm's backfill pass. The defaults are Slurm's."""

    depth: Annotated[Whole, Field(le=10**6)] = 500
    """How many waiting jobs a pass tries. With 0, jobs start strictly in order."""
    interval_ns: _Period = 30 * SECOND
    """The time between passes. At least 1 s."""
    window_ns: Span = 24 * HOUR
    """A job that cannot start within this time gets no reservation."""


class Preemption(Section):
    """Which waiting jobs may take the GPUs of running ones."""

    by: Annotated[Literal["qos", "pool"], Word]
    """`qos` follows each QOS's `preempts`. With `pool`, a higher `tier` preempts a lower."""
    mode: PreemptMode = "requeue"
    """What becomes of a preempted job, unless its QOS or pool says. `off` leaves it running."""
    grace_ns: Time = 0
    """How long a preempted job runs on, unless its QOS or pool says."""


class Scheduler(Section):
    """The `scheduler` section: which job starts next, and on which nodes."""

    policy: _Policy = "fifo"
    """Which job starts next. From Python, also an allocator of your own."""
    step_ns: Span = HOUR // 2
    """Of the planning grid: services resize, and the plan is made again, this often."""
    horizon_ns: Span = 24 * HOUR
    """How far ahead demand is forecast and jobs are planned."""
    placement: Annotated[Literal["packed", "spread", "topology"], Word] = "packed"
    """Which vacant nodes a job gets. `constraint_aware` chooses its own."""
    estimates: Annotated[Literal["exact", "requested", "learned"], Word] = "exact"
    """The run times that a policy sees: the truth, time limits, or those of earlier jobs.
    Under `slurm` the default is `requested`."""
    estimate_error: Annotated[Number, Field(le=5)] = 0.0
    """Each estimate is multiplied by a random factor whose logarithm has this deviation."""
    forecast: Annotated[Literal["exact", "learned"], Word] = "exact"
    """The service demand that a policy sees: the truth, or a forecast from its past."""
    power_aware: Flag = False
    """Hold a job back while its mean draw would take the site or a domain over its cap."""
    priority: Multifactor | None = None
    """The order of the queue under `slurm`. Default: by submission."""
    backfill: SlurmBackfill | None = None
    """The backfill pass of `slurm`. Default: Slurm's defaults."""
    preemption: Preemption | None = None
    """Preemption, under every policy. Default: none."""
    kill_at_time_limit: Flag | None = None
    """A job that reaches its time limit, or its pool's, ends there. Default: false."""
    over_time_limit_ns: Time | None = None
    """How long a job may run past its time limit before it is killed. Default: 0 s."""
    cleanup_ns: Time | None = None
    """The time from a job's end until its GPUs are free, as for Slurm's epilog. Default: 0 s."""

    @model_validator(mode="before")
    @classmethod
    def _slurm_plans_by_time_limits(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and folded(data.get("policy")) == "slurm":
            return {**data, "estimates": data.get("estimates") or "requested"}
        return data

    @model_validator(mode="after")
    def _horizon_is_a_few_steps(self) -> Self:
        if self.horizon_ns > _MOST_PLANNED_STEPS * self.step_ns:
            cause = f"cuts the horizon into over {_MOST_PLANNED_STEPS:,} steps."
            raise KeyedError("step", cause, "Lengthen the step, or shorten the horizon.")
        return self
