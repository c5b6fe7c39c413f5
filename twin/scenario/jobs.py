"""The `jobs` section: batch work."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from twin.core.errors import InputError, first_few, shown, suggest
from twin.scenario import scalars
from twin.scenario.cluster import GpuName, NodeNumber
from twin.scenario.fields import (
    Amount,
    Count,
    Flag,
    KeyedError,
    Number,
    Section,
    Size,
    Span,
    Text,
    Time,
    Word,
    circle_in,
    conflict_error,
    key_of,
)
from twin.scenario.job_io import Checkpoint, Data
from twin.scenario.model import ModelKeys

MAX_JOBS = 2_000_000
COLLECTIVES = ("allreduce", "reduce_scatter", "all_gather", "all_to_all", "point_to_point")
GpuCount = Annotated[Count, Field(le=10**9)]
_Nice = Annotated[int, Field(ge=-(2**31), le=2**31), BeforeValidator(scalars.read_whole_number)]

_COLLECTIVE_FIELDS = tuple(f"{kind}_bytes" for kind in COLLECTIVES)
_FIELDS_THAT_A_MODEL_REPLACES = (
    "compute_ns",
    *_COLLECTIVE_FIELDS,
    "communication_ns",
    "collective_overhead_ns",
)
MOST_MEMORY_BOUND = 0.99  # the stability theory needs some work that the clock slows
_FIELDS_THAT_NEED_COMPUTE = (
    "iterations",
    *_COLLECTIVE_FIELDS,
    "communication_ns",
    "host_ns",
    "copy_ns",
    "jitter",
    "data",
    "checkpoint",
)
_collective_sizes = attrgetter(*_COLLECTIVE_FIELDS)


def powers_of_two(low: int, high: int) -> list[int]:
    """List the powers of two from `low` to `high`, both included, largest first."""
    powers = (1 << exponent for exponent in reversed(range(high.bit_length())))
    return [power for power in powers if power >= low]


class Gpus(Section):
    """The number of GPUs that a job needs, or the range that it accepts."""

    min: GpuCount
    """The fewest GPUs that the job accepts. It gets a power of two."""
    max: GpuCount
    """The most GPUs that the job accepts. Its times are given for this size."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """The sizes that the job may get, largest first."""
        if self.min == self.max:
            return (self.max,)
        return tuple(powers_of_two(self.min, self.max))

    @classmethod
    def expand(cls, data: Any) -> Any:
        """A number alone is both the minimum and the maximum."""
        if isinstance(data, Mapping):
            return data
        return {"min": data, "max": data}

    @model_serializer
    def _short_form(self) -> int | dict[str, int]:
        if self.min == self.max:
            return self.max
        return {"min": self.min, "max": self.max}

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if not self.sizes:
            cause = f"has no power of two from {self.min} to {self.max}."
            raise InputError(cause, "Widen the range, or give one number.")
        return self


class Spread(Section):
    """How the copies of a job differ in speed."""

    kind: Annotated[Literal["normal", "uniform", "lorentzian"], Word] = "normal"
    """The distribution of the copies' speeds. They take its evenly spaced quantiles."""
    width: Amount
    """Its standard deviation or half-width, as a share of the job's speed."""


class Profile(ModelKeys):
    """What a job does in an iteration, and its priority.

    A listed job has these keys itself. Jobs from a trace or a workload get them from `profile`.
    """

    priority: Amount = 1.0
    """A higher number is more important."""
    gpu: GpuName | None = None
    """The catalog GPU that the job must run on. Default: any one type."""
    time_limit_ns: Span | None = None
    """The requested run time. `scheduler.estimates: requested` uses it."""
    account: Text | None = None
    """The account that the job is charged to. Default: the first that lists its user."""
    qos: Text | None = None
    """The job's quality of service. Default: `normal`."""
    nice: _Nice | None = None
    """Under `slurm`, this is subtracted from the job's priority."""
    compute_ns: Span | None = None
    """The compute time of one iteration, at full speed."""
    allreduce_bytes: Size | None = None
    """The size of the array that is all-reduced in each iteration."""
    reduce_scatter_bytes: Size | None = None
    """The size of the whole array that is reduce-scattered in each iteration."""
    all_gather_bytes: Size | None = None
    """The size of the whole array that is all-gathered in each iteration."""
    all_to_all_bytes: Size | None = None
    """The total that each GPU sends to the others in each iteration."""
    point_to_point_bytes: Size | None = None
    """What each GPU sends to its peer in the next node or, within one node, to the next GPU."""
    collective_overhead_ns: Time | None = None
    """What the collectives take beyond the fabric's model, such as waiting for other ranks."""
    communication_ns: Time | None = None
    """Instead of collectives: a fixed communication time in each iteration."""
    overlap: Annotated[Number, Field(le=1)] = 0.0
    """Communication starts when this share of the compute is left."""
    memory_bound: Annotated[Number, Field(le=MOST_MEMORY_BOUND)] | None = None
    """The share of the compute that a lower clock does not slow, as under a cap. Default: 0."""
    host_ns: Time | None = None
    """The time in each iteration for which the GPU waits for the host to launch work."""
    copy_ns: Time | None = None
    """The time in each iteration for which the GPU only copies memory."""
    copy_input: Annotated[Number, Field(le=1)] | None = None
    """The share of `copy` that brings the batch from the host. Default: all of it."""
    copy_overlap: Flag | None = None
    """Copy the next batch to the GPU during compute. Default: false."""
    jitter: Annotated[Number, Field(le=2)] = 0.0
    """The relative standard deviation of each iteration's compute time."""
    phase: Annotated[Literal["random", "aligned"], Word] | None = None
    """`random` delays the start by up to one iteration. Default: random only for copies."""
    data: Data | None = None
    """What an iteration reads, and how much its samples differ in cost."""
    checkpoint: Checkpoint | None = None
    """When and how the job writes checkpoints."""

    @property
    def communicates(self) -> bool:
        """Whether it runs collectives, so that its place in the fabric matters."""
        return bool(self.model) or any(_collective_sizes(self))

    @property
    def iterates(self) -> bool:
        """Whether it runs iterations. Other jobs only hold their GPUs for a time."""
        if self.compute_ns or self.model:
            return True
        return self.data is not None and self.data.preset is not None

    @property
    def collectives(self) -> list[tuple[str, float]]:
        """The kind and size in bytes of each collective in an iteration."""
        every_kind = zip(COLLECTIVES, _collective_sizes(self), strict=True)
        return [(kind, size_bytes) for kind, size_bytes in every_kind if size_bytes]

    @model_validator(mode="after")
    def _iteration_is_complete(self) -> Self:
        if self.communication_ns is not None and self.collectives:
            first_kind, _ = self.collectives[0]
            raise conflict_error("communication", first_kind)
        if self.collective_overhead_ns and not self.communicates:
            remedy = "Add one, such as allreduce, or give a fixed communication."
            raise KeyedError("collective_overhead", "needs a collective.", remedy)
        if self.copy_ns is None and (self.copy_overlap or self.copy_input is not None):
            raise KeyedError("copy", "is missing.", "Add it, or remove the other copy keys.")
        if self.checkpoint and self.checkpoint.size_bytes is None and not self.model:
            raise KeyedError(("checkpoint", "size"), "is missing.", "Add it, or give a model.")
        if not self.iterates:
            for name in _FIELDS_THAT_NEED_COMPUTE:
                if getattr(self, name, None):  # only a `Job` has `iterations`
                    remedy = "Add compute, the compute time of one iteration."
                    raise KeyedError(key_of(name), "applies only to a job with compute.", remedy)
        return self

    @model_validator(mode="after")
    def _nothing_conflicts_with_the_model(self) -> Self:
        if not self.model:
            return self
        for name in _FIELDS_THAT_A_MODEL_REPLACES:
            if getattr(self, name) is not None:
                raise conflict_error(key_of(name), "model, from which it is derived")
        if self.overlap:
            raise KeyedError("overlap", "is derived from the model's software.", "Remove it.")
        is_listed_job = isinstance(self, Named)
        if self.tokens and not is_listed_job:
            cause = "cannot be used here, because these jobs have durations."
            raise KeyedError("tokens", cause, "Remove it.")
        return self


class Named(Section):
    """An item of a list that is known by its name."""

    name: Text
    """A name that is unique in this list."""


class Job(Profile, Named):
    """One item of `jobs`: a batch job, or several copies of one."""

    count: Annotated[Count, Field(le=MAX_JOBS)] | None = None
    """The number of copies. They are named NAME-0, NAME-1 and so on."""
    gpus: Gpus
    """A number of GPUs, or `min` and `max`. On half as many GPUs, times are twice as long."""
    submit_ns: Time = 0
    """When the job joins the queue."""
    eligible_ns: Time | None = None
    """It does not start before this time of the run."""
    after: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    """It starts only once these listed jobs have ended, with all their copies, in any way."""
    max_running: Annotated[Count, Field(le=MAX_JOBS)] | None = None
    """The most copies that may run at one time, like the throttle of a job array."""
    iterations: Annotated[Count, Field(le=10**15)] | None = None
    """The number of iterations. A job with no length runs until the scenario ends."""
    duration_ns: Span | None = None
    """Instead of `iterations`: the run time alone at full speed, without waits for storage."""
    spread: Spread | None = None
    """How the copies differ in speed."""
    pool: Text | None = None
    """The pool that the job runs in. Default: any nodes."""
    nodes: Annotated[tuple[NodeNumber, ...], Field(min_length=1)] | None = None
    """Pins the job to these nodes, counted from 0."""
    user: Text | None = None
    """Who submitted the job. Run times are learned by user and kind."""
    kind: Text | None = None
    """The kind of work, in free text, such as training or quantization."""

    @property
    def names(self) -> list[str]:
        """The name of each copy."""
        if self.count is None or self.count == 1:
            return [self.name]
        return [f"{self.name}-{index}" for index in range(self.count)]

    @field_validator("gpus", "data", "checkpoint", "model", "parallel", mode="wrap")
    @classmethod
    def _share_equal_sections(
        cls, data: Any, validate: Callable[[Any], Any], info: ValidationInfo
    ) -> Any:
        """Validate equal sections once. A long list of jobs repeats them, so this saves time."""
        if info.context is None:
            return validate(data)
        sections = info.context.setdefault("sections", {})
        key = (info.field_name, repr(data))
        if key not in sections:
            sections[key] = validate(data)
        return sections[key]

    @model_validator(mode="after")
    def _length_and_nodes_are_consistent(self) -> Self:
        if self.iterations and self.duration_ns:
            raise conflict_error("duration", "iterations")
        if self.tokens and self.iterations:
            raise conflict_error("tokens", "iterations")
        if self.tokens and self.duration_ns:
            raise conflict_error("tokens", "duration")
        if self.nodes:
            _check_pinned_nodes(self.nodes, fewest_gpus=self.gpus.sizes[-1])
        return self


def _check_pinned_nodes(nodes: tuple[int, ...], fewest_gpus: int) -> None:
    if len(set(nodes)) < len(nodes):
        raise KeyedError("nodes", "names a node twice.", "List each node once.")
    if len(nodes) > fewest_gpus:
        cause = f"lists {len(nodes)} nodes for {fewest_gpus} GPUs."
        raise KeyedError("nodes", cause, "The job gets GPUs on each, so list fewer.")


def check_dependencies(jobs: Sequence[Job]) -> None:
    """Refuse an `after` that names no listed job, or that leads in a circle."""
    after = {job.name: job.after for job in jobs if job.after}
    if not after:
        return
    index_of = {job.name: index for index, job in enumerate(jobs)}
    for name, others in after.items():
        for other in others:
            if other not in index_of:
                cause = f"names {shown(other)}, which is not one of the jobs."
                raise KeyedError(("jobs", index_of[name], "after"), cause, suggest(other, index_of))
    circle = circle_in(after)
    if circle:
        cause = f"leads in a circle ({first_few(circle)}), so none of these jobs could start."
        raise KeyedError(("jobs", index_of[circle[0]], "after"), cause, "Remove one.")
