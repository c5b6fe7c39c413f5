"""The rows of Slurm's accounting records, as `sacct` exports them."""

import re
from typing import NamedTuple

from twin.core.errors import InputError, shown
from twin.core.table import Row, Table
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes
from twin.importers.traces.contradictions import THOUSANDS_POINT, THOUSANDS_REMEDY

_DETAIL_COLUMNS = {
    "account": ("account",),
    "qos": ("qos",),
    "eligible": ("eligible",),
    "state": ("state",),
    "requested": ("reqtres",),
    "hosts": ("nodelist",),
    "reservation": ("reservation",),
    "job_name": ("jobname",),
    "submit_line": ("submitline",),
}
DETAILS = frozenset(_DETAIL_COLUMNS)  # a job can do without these
COLUMNS = {
    "name": ("jobid", "jobidraw"),
    "gpus": ("alloctres", "reqtres"),
    "submit": ("submit", "eligible", "start"),
    "duration": ("elapsedraw", "elapsed"),
    "stated_duration": ("elapsed",),
    "suspended": ("suspended",),
    "start": ("start",),
    "end": ("end",),
    "time_limit": ("timelimitraw", "timelimit"),
    "user": ("user", "uid"),
    "pool": ("partition",),
    "cluster": ("cluster",),
    **_DETAIL_COLUMNS,
}
_GPU_ENTRY = re.compile(r"(?:^|,)\s*gres/gpu(?::(?P<model>[^=,]+))?=(?P<count>[^,]*)")
_COUNT_ENTRY = re.compile(r"(?:^|,)\s*(billing|cpu|node)=([0-9]{1,18})(?=,|$)")
_MIG_SLICE = re.compile(r"gres/gpu:[^=,]*\dg\.\d+gb")
_NO_TIME = ABSENT | {"0", "00:00:00", "0:00:00"}


class Line(NamedTuple):
    """A row of the export, and where it stands."""

    number: int
    row: Row


class Resources(NamedTuple):
    """What twin takes from a list of trackable resources, such as cpu=8,gres/gpu=2."""

    gpus: str  # as a cell with a number
    gpu_type: str | None = None
    nodes: int | None = None
    cpus: int | None = None
    billing: int | None = None
    notes: tuple[str, ...] = ()  # about each row that has this list


def job_lines(table: Table, notes: RowNotes) -> list[Line]:
    """List the rows of jobs, without job steps and repeats."""
    _note_missing_columns(table, notes)
    lines = {}
    for row in table:
        name = row["name"]
        if "." in name and "[" not in name:  # sacct ends a long list of tasks with dots
            notes.skip_row("that are steps of a job")
            continue
        # A requeued job has a row for each start, and one for its present wait.
        start = row.get("start", "")
        key = (name, row["submit"] if start in ABSENT else start, row.get("cluster"))
        if key in lines:
            notes.skip_row("that repeat a job")
        lines[key] = Line(table.line, row)  # of exports that were joined, the later knows more
    clusters = {cluster for _, _, cluster in lines if cluster}
    if len(clusters) > 1:
        notes.note_file("the jobs of several clusters are taken as one cluster's")
    return list(lines.values())


def never_started(row: Row) -> bool:
    """Say whether a row is of a job that waits, or was cancelled while it waited."""
    if row.get("start") in ABSENT:
        return True
    # Older versions of Slurm give such a job the time of its cancellation as its start.
    if row["gpus"] or not row.get("requested"):
        return False
    if "duration" in row:
        return row["duration"] in _NO_TIME
    return row["start"] == row["end"]


def clean_times(row: Row, table: Table) -> None:
    """Empty the cells in which sacct has a word for no time, and refuse what it never prints."""
    for column in ("duration", "time_limit"):
        # sacct prints no fractions, so in 2.715 a spreadsheet has marked thousands.
        if "." in row.get(column, "") and THOUSANDS_POINT.fullmatch(row[column]):
            cause = f"{table.label(column)} is {shown(row[column])}, but sacct gives whole numbers."
            raise table.error(cause, THOUSANDS_REMEDY)
    if not row.get("time_limit", "")[:1].isdigit():  # UNLIMITED or Partition_Limit
        row["time_limit"] = ""
    if row.get("duration") == "INVALID":
        row["duration"] = ""


def parse_resources(table: Table, text: str) -> Resources:
    """Read a cell of AllocTRES or ReqTRES."""
    if text in ABSENT:
        return Resources("0")
    if text.isdecimal():
        return Resources(text)
    entries = _GPU_ENTRY.findall(text)
    is_list = "=" in text and all("=" in part for part in text.split(",") if part.strip())
    if not is_list or not all(count.strip().isdecimal() for _, count in entries):
        cause = f"is {shown(text)}, which is not a list of resources."
        raise InputError(cause, "It should look like cpu=8,gres/gpu=2,node=1.")
    notes = []
    if _MIG_SLICE.search(text):
        notes.append("a MIG slice counts as a whole GPU")
    types = {model for model, _ in entries if model}
    of_types = sum(table.count(count) for model, count in entries if model)
    total = next((table.count(count) for model, count in entries if not model), of_types)
    if total < of_types:  # it may be more, since Slurm need not track every type
        notes.append("gres/gpu is less than the GPUs that are listed by model; gres/gpu counts")
    counts = {name: int(count) for name, count in _COUNT_ENTRY.findall(text)}
    return Resources(
        gpus=str(total),
        gpu_type=types.pop().lower() if len(types) == 1 else None,
        nodes=counts.get("node"),
        cpus=counts.get("cpu"),
        billing=counts.get("billing", counts.get("cpu")),
        notes=tuple(notes),
    )


def _note_missing_columns(table: Table, notes: RowNotes) -> None:
    if table.header.line == 0:
        fields = ", ".join(table.header.names)
        notes.note_file(f"there is no header, so the fields are taken to be {fields}")
    if table.names["submit"] == "start":
        notes.note_file("there is no Submit, so each job is submitted when it really started")
    if table.names["gpus"] == "reqtres":
        notes.note_file("there is no AllocTRES, so each job gets the GPUs that it asked for")
