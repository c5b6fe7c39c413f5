"""The `trace` section: jobs from a file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from twin.scenario.cluster import GpuName
from twin.scenario.fields import Positive, Section, Text
from twin.scenario.jobs import Profile
from twin.scenario.paths import locate_file_field

_Factor = Annotated[Positive, Field(ge=1e-6, le=1e6)]


class TraceColumns(Section):
    """The names that a trace file gives its columns."""

    name: Text | None = None
    """The column of the job's id. Without one, a job is named by its row."""
    submit: Text | None = None
    """The column of the submit time: a date, or a number of seconds."""
    gpus: Text | None = None
    """The column of the job's total number of GPUs."""
    duration: Text | None = None
    """The column of the run time. Without one, it is the end minus the start."""
    start: Text | None = None
    """The column of the start time, which `scheduler.policy: recorded` replays."""
    end: Text | None = None
    """The column of the end time."""
    time_limit: Text | None = None
    """The column of the requested run time."""
    user: Text | None = None
    """The column of the user who submitted the job."""
    pool: Text | None = None
    """The column of the job's pool. It is used only with `cluster.pools`."""
    kind: Text | None = None
    """The column of the kind of work, by which run times are learned."""
    account: Text | None = None
    """The column of the account that the job is charged to."""
    qos: Text | None = None
    """The column of the job's quality of service."""


class Scale(Section):
    """Factors that make a trace's load heavier or lighter."""

    arrivals: _Factor = 1.0
    """Jobs arrive this many times as fast. Any value but 1 drops the recorded start times."""
    gpus: _Factor = 1.0
    """Multiplies each job's GPUs, rounding up."""


class Trace(Section):
    """Batch jobs that are read from a job history."""

    file: Path
    """A job history. Its format is detected from its content."""
    columns: TraceColumns | None = None
    """The file's column names, if twin does not recognise them."""
    gpu_types: dict[Text, GpuName] | None = None
    """The catalog GPU for each of Slurm's GPU types. Default: the one that its name suggests."""
    scale: Scale = Field(default_factory=Scale)
    """Makes the load heavier or lighter."""
    profile: Profile = Field(default_factory=Profile)
    """Job keys for all the traced jobs, such as a priority and what an iteration does."""

    @field_validator("file", mode="before")
    @classmethod
    def _locate_file(cls, name: object, info: ValidationInfo) -> object:
        return locate_file_field(name, ("trace", "file"), info)
