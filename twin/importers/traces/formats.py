"""The formats of job traces: how each is recognised, and what its columns mean.

A format turns a file into rows whose keys are those of `trace.columns`, and `wait`. The keys
`stated_duration`, `suspended` and `gpu_time` only serve to check the others.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from twin.core.table import Columns, Row, Table, has_columns
from twin.core.text import InputFile
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes
from twin.importers.time_columns import TimeColumns, with_units
from twin.importers.traces import sacct, swf
from twin.importers.traces.sacct_table import is_sacct, sacct_table

_NO_GPUS = ABSENT | {"0", "0.0"}


def _unchanged_rows(table: Table, notes: RowNotes) -> Iterable[Row]:
    return table


@dataclass(frozen=True)
class TraceFormat:
    """One format of job traces."""

    name: str
    detect: Callable[[str], bool]  # takes the file's text
    columns: Columns
    rows: Callable[[Table, RowNotes], Iterable[Row]] = _unchanged_rows  # corrects the rows
    open_table: Callable[[InputFile, Columns, Sequence[str]], Table] = Table


def _header_has(*names: str) -> Callable[[str], bool]:
    """Make a detector of tables that have all these columns."""
    columns = {name: (name,) for name in names}
    return lambda text: has_columns(text, columns, names)


def _columns(**names: str) -> Columns:
    """Give each column its one name."""
    return {column: (name,) for column, name in names.items()}


def _acme_extract_rows(table: Table, notes: RowNotes) -> Iterator[Row]:
    """Take the wait out of the duration of jobs from Kalos, whose ids start with dlc."""
    times = TimeColumns(table)
    for row in table:
        has_times = row["duration"] not in ABSENT and row["wait"] not in ABSENT
        if row["name"].startswith("dlc") and has_times:
            notes.note_row("duration includes queue, as in all Kalos jobs, so queue is taken off")
            ran_ns = times.duration_ns(row, "duration") - times.duration_ns(row, "wait")
            row["duration"] = f"{max(ran_ns, 0)} ns"
        yield row


def _alibaba_2023_rows(table: Table, notes: RowNotes) -> Iterator[Row]:
    """Note what is lost when a Kubernetes pod becomes a job."""
    for row in _ended_with_the_trace(table, notes):
        if row["start"] not in ABSENT and row["milli"] not in ABSENT:
            gpu_thousandths = table.read(row, "milli", table.number)
            if (gpu_thousandths > 0) != (row["gpus"] not in _NO_GPUS):
                notes.note_row("gpu_milli contradicts num_gpu, which counts")
            elif 0 < gpu_thousandths < 1000:
                notes.note_row("a fraction of a GPU is rounded up")
            if row.get("models"):
                notes.note_row("the pod's choice of GPU models is not kept")
        yield row


def _alibaba_2025_rows(table: Table, notes: RowNotes) -> Iterator[Row]:
    """Start at 0 the instances that are older than the trace."""
    for row in _ended_with_the_trace(table, notes):
        if row["start"] in ABSENT and row["gpus"] != "0":
            notes.note_row("the instance was running when the trace began, and starts at 0")
        for column in ("submit", "start"):
            if row[column] in ABSENT:
                row[column] = "0"
        yield row


def _ended_with_the_trace(table: Table, notes: RowNotes) -> Iterator[Row]:
    """End the jobs that were never deleted at the latest time in the file."""
    times = TimeColumns(table)
    instants_ns = (
        times.instant_ns(row, column)
        for row in table
        for column in ("submit", "start", "end")
        if row[column] not in ABSENT
    )
    last_ns = max(instants_ns, default=0)
    for row in table:
        if row["end"] in ABSENT and row["gpus"] != "0":
            notes.note_row("there is no deletion time, so the job runs until the trace ends")
            row["end"] = f"{last_ns} ns"
        yield row


def _alcf_rows(table: Table, notes: RowNotes) -> Iterator[Row]:
    """Warn if the column of GPUs really counts nodes."""
    gpus_equal_nodes = True
    for row in table:
        if row["gpus"] != row.get("nodes"):
            gpus_equal_nodes = False
        yield row
    if gpus_equal_nodes:
        notes.note_file(
            "gpu_num only repeats node_num; where jobs had whole nodes, "
            "trace.scale.gpus should be the GPUs of a node"
        )


_SENSETIME = {"name": "job_id", "gpus": "gpu_num", "submit": "submit_time", "user": "user"}
_SENSETIME_TIMES = {"start": "start_time", "end": "end_time"}
_ALIBABA = {"submit": "creation_time", "start": "scheduled_time", "end": "deletion_time"}
_PLAIN_COLUMNS: Columns = {
    "name": ("job_id", "jobid", "id", "job", "name", "job_name"),
    "gpus": ("gpus", "gpu_num", "num_gpus", "num_gpu", "gpu_count", "n_gpus", "ngpus"),
    "user": ("user", "username", "user_id"),
    "pool": ("pool", "vc", "partition"),
    "kind": ("kind", "type"),
    "account": ("account", "project"),
    "qos": ("qos",),
    "submit": with_units("submit", "submit_time", "submitted", "arrival", "arrival_time"),
    "duration": with_units("duration", "runtime", "run_time", "elapsed"),
    "start": with_units("start", "start_time"),
    "end": with_units("end", "end_time"),
    "time_limit": with_units("time_limit", "timelimit"),
}


def _is_plain(text: str) -> bool:
    return has_columns(text, _PLAIN_COLUMNS, ("submit", "gpus"))


PLAIN = TraceFormat("table", _is_plain, _PLAIN_COLUMNS)
# Its rows are not one to a job, so `sacct_jobs` reads them.
SACCT = TraceFormat("Slurm sacct", is_sacct, sacct.COLUMNS, open_table=sacct_table)
TRACE_FORMATS = (  # the first that fits is taken
    SACCT,
    TraceFormat("SWF", swf.is_swf, swf.COLUMNS, swf.swf_rows, swf.SwfTable),
    TraceFormat(
        "Helios",
        _header_has("job_id", "vc", "gpu_num", "submit_time", "duration"),
        _columns(**_SENSETIME, **_SENSETIME_TIMES, pool="vc", duration="duration", wait="queue"),
    ),
    TraceFormat(  # Kalos' `duration` includes the wait, so it is not read
        "Acme",
        _header_has("job_id", "gpu_num", "submit_time", "start_time", "end_time", "queue"),
        _columns(
            **_SENSETIME, **_SENSETIME_TIMES, kind="type", stated_duration="duration", wait="queue"
        ),
    ),
    TraceFormat(
        "Acme extract",
        _header_has("job_id", "gpu_num", "submit_time", "duration", "queue"),
        _columns(**_SENSETIME, kind="type", duration="duration", wait="queue"),
        _acme_extract_rows,
    ),
    TraceFormat(
        "Philly",
        _header_has("timestamp", "duration", "num_gpus"),
        _columns(
            submit="timestamp",
            duration="duration",
            gpus="num_gpus",
            pool="cluster",
            gpu_time="gpu_time",
        ),
    ),
    TraceFormat(
        "Alibaba 2023",
        _header_has("num_gpu", "gpu_milli"),
        _columns(
            **_ALIBABA,
            name="name",
            gpus="num_gpu",
            kind="qos",
            milli="gpu_milli",
            models="gpu_spec",
        ),
        _alibaba_2023_rows,
    ),
    TraceFormat(
        "Alibaba 2025",
        _header_has("instance_sn", "gpu_request"),
        _columns(**_ALIBABA, name="instance_sn", gpus="gpu_request", user="app_name", kind="role"),
        _alibaba_2025_rows,
    ),
    TraceFormat(
        "ALCF",
        _header_has("job", "gpu_num", "submit_time", "wait_time", "run_time"),
        _columns(
            name="job",
            gpus="gpu_num",
            nodes="node_num",
            submit="submit_time",
            wait="wait_time",
            duration="run_time",
            time_limit="wall_time",
            user="user",
            account="project",
        ),
        _alcf_rows,
    ),
    PLAIN,
)
