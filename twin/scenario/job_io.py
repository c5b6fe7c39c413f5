"""A job's `data` and `checkpoint` sections: what it reads from storage and writes to it."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from twin.core.errors import InputError
from twin.core.table import Table
from twin.scenario.fields import (
    ANY_AMOUNT,
    Count,
    Flag,
    Interval,
    Number,
    Rate,
    Section,
    Size,
    Time,
    Whole,
    Word,
    conflict_error,
)
from twin.scenario.paths import named_file

_MIN_ROWS_WITH_A_TOTAL = 4  # fewer samples, such as 1, 2 and 3, can add up by chance
_MOST_PREFETCH = 1_000_000  # each batch that is read ahead is simulated
MOST_WORKERS = 1024


class DataPreset(NamedTuple):
    """One GPU's batch in a workload of MLPerf Storage (mlcommons/storage)."""

    batch_bytes: int
    a100_compute_ns: int
    h100_compute_ns: int


PRESETS = {
    "unet3d": DataPreset(7 * 146_600_628, 636_000_000, 323_000_000),
    "resnet50": DataPreset(400 * 114_660, 435_000_000, 224_000_000),
    "cosmoflow": DataPreset(2_828_486, 5_510_000, 3_500_000),
}


class Data(Section):
    """How a job loads each batch, and how much its samples differ in compute cost."""

    read_bytes: Size | None = None
    """What the whole job reads in one iteration."""
    preset: Annotated[Literal["unet3d", "resnet50", "cosmoflow"], Word] | None = None
    """An MLPerf Storage workload. It gives defaults for `read` and for the job's `compute`."""
    prefetch: Annotated[Whole, Field(le=_MOST_PREFETCH)] = 2
    """How many batches the data loader reads ahead of the one in use, for each of its `workers`."""
    cpu_ns: Time | None = None
    """The CPU time that one worker takes to prepare one GPU's batch, after it has been read."""
    workers: Annotated[Whole, Field(le=MOST_WORKERS)] | None = None
    """Loader processes for each GPU. With 0, loading is part of the step. Default with `cpu`: 0."""
    samples_per_gpu: Annotated[Count, Field(le=1_000_000)] = 1
    """Samples for each GPU in one iteration. With a `model`, for each data-parallel replica."""
    cost_cv: Annotated[Number, Field(le=30)] = 0.0
    """The coefficient of variation of the samples' costs, which are gamma distributed."""
    costs: Path | None = None
    """Instead of `cost_cv`: a CSV with a column `cost`, in any unit, to draw the costs from."""
    balanced: Flag = False
    """Give each sample, largest first, to the GPU with the least work so far."""
    estimate_cv: Annotated[Number, Field(le=30)] = 0.0
    """The relative error of the cost estimates that `balanced` uses."""

    @property
    def batches_ahead(self) -> int:
        """How many batches the whole loader may hold beyond the one in use."""
        if self.workers is None and self.cpu_ns is None:
            return self.prefetch
        return self.prefetch * (self.workers or 0)

    @field_validator("costs", mode="before")
    @classmethod
    def _locate_and_check_costs(cls, name: object, info: ValidationInfo) -> object:
        if not info.context:
            return name
        path = named_file(info.context["document"], None, name)
        read_costs(path)  # so that a faulty file is refused now, and not during the run
        return path

    @model_validator(mode="after")
    def _has_one_source_of_costs(self) -> Self:
        if self.costs and self.cost_cv:
            raise conflict_error("cost_cv", "costs")
        return self


def read_costs(path: Path) -> list[float]:
    """Read the compute cost of each sample from a table."""
    table = Table(path, {"cost": ("cost", "costs", "tokens", "frames", "length")}, ("cost",))
    costs = []
    for row in table:
        cost = float(table.read(row, "cost", table.number))
        if cost < 0:
            raise table.error("the cost is negative.", "Correct or remove the row.")
        costs.append(cost)
    if not any(costs):
        raise InputError("it has no cost above zero.", "Give a row for each sample.", str(path))
    last_is_sum_of_others = math.isclose(2 * costs[-1], sum(costs), rel_tol=1e-6)
    if last_is_sum_of_others and len(costs) >= _MIN_ROWS_WITH_A_TOTAL:
        cause = "its last cost is the sum of the others, so it looks like a total."
        raise InputError(cause, "Remove that row or, if it is a sample, move it up.", str(path))
    return costs


class Checkpoint(Section):
    """When and how a job writes its checkpoints."""

    every_ns: Interval | None = None
    """The training time between checkpoints. `optimal` is the best interval under `failures`."""
    every_iterations: Annotated[Count, ANY_AMOUNT] | None = None
    """Instead of `every`: the number of iterations between checkpoints."""
    size_bytes: Size | None = None
    """The size of one checkpoint. Default: from the job's `model`."""
    mode: Annotated[Literal["sharded", "single"], Word] = "sharded"
    """`sharded` writes through all the job's nodes, `single` through one."""
    asynchronous: Annotated[Flag, Field(alias="async")] = False
    """Training waits only for the copy to host memory, and for the previous write to end."""
    host_copy_bytes_per_s: Rate = 25e9
    """The rate at which each GPU copies to host memory."""
    reassembly_bytes_per_s: Rate | None = None
    """The rate at which a checkpoint is reassembled after it is read. Default: instantly."""

    @model_validator(mode="after")
    def _has_one_interval(self) -> Self:
        if (self.every_ns is None) == (self.every_iterations is None):
            raise InputError("needs either every or every_iterations.", "Give one of the two.")
        return self
