"""The `failures` section: when nodes fail, and what recovery costs."""

from pathlib import Path
from typing import Self

from pydantic import ValidationInfo, field_validator, model_validator

from twin.core.errors import InputError
from twin.core.time import HOUR
from twin.scenario.cluster import NodeCount, NodeNumber
from twin.scenario.fields import Flag, Section, Span, Time
from twin.scenario.paths import locate_file_field


class Outage(Section):
    """One failure of one node."""

    node: NodeNumber
    """The node's number, counted from 0."""
    at_ns: Time
    """When it fails."""
    lasts_ns: Time | None = None
    """How long it is down. Default: it never returns."""


class Failures(Section):
    """Node failures, either random or listed, and the times to recover from one."""

    node_mtbf_ns: Span | None = None
    """The mean time between random failures of one node, busy or idle."""
    file: Path | None = None
    """Instead of `node_mtbf`: a fault log to replay."""
    outages: tuple[Outage, ...] = ()
    """Instead of `node_mtbf`: a list of outages."""
    repair_ns: Time = 4 * HOUR
    """The time until a failed node is back. A fault log gives its own."""
    detection_ns: Time = 0
    """A job hangs on its GPUs for this long before its failure is noticed."""
    restart_ns: Time = 0
    """The time from getting nodes again until the job starts to read its checkpoint."""
    spares: NodeCount = 0
    """How many of the cluster's nodes are kept for jobs that have failed."""
    elastic: Flag | None = None
    """True lets a job with `gpus: {min, max}` restart on fewer GPUs, and grow back."""

    @field_validator("file", mode="before")
    @classmethod
    def _locate_file(cls, name: object, info: ValidationInfo) -> object:
        return locate_file_field(name, ("failures", "file"), info)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = [source for source in (self.node_mtbf_ns, self.file, self.outages) if source]
        if len(sources) != 1:
            raise InputError("needs one of node_mtbf, file and outages.", "Give exactly one.")
        return self
