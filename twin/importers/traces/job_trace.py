"""Job traces of any known format: what was submitted when, and how long it ran."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, counted, first_few, shown
from twin.core.table import Table, best_header, column_name, names_total
from twin.core.text import InputFile, opened
from twin.core.time import HOUR, LONGEST, SECOND
from twin.importers.skipped_rows import RowNotes
from twin.importers.traces.formats import PLAIN, SACCT, TRACE_FORMATS, TraceFormat
from twin.importers.traces.sacct_jobs import sacct_jobs
from twin.importers.traces.trace_job import RowParser, TraceJob


@dataclass(frozen=True)
class JobTrace:
    """The jobs of a trace, and how the file was read."""

    format: str
    columns: Mapping[str, str]  # what the file calls each column that was read
    runs: list[TraceJob]  # in the file's order, with those that never ran
    rows: int
    skipped: Mapping[str, int]  # rows, by reason
    warnings: list[str]
    first_date: datetime | None  # of the first submission, if the file has dates
    has_local_dates: bool  # dates without a zone
    zone: ZoneInfo | None  # whose clock changes were taken out of those dates


def is_trace(text: str) -> bool:
    return any(each.detect(text) for each in TRACE_FORMATS)


def read_trace(
    source: Path | InputFile,
    columns: Mapping[str, str] | None = None,
    zone: ZoneInfo | None = None,
) -> JobTrace:
    """Read the jobs that have GPUs and a positive duration, or that waited for GPUs in vain.

    `columns` gives the file's own names for columns, and overrules those of its format. `zone` is
    that of the dates in a Slurm export, if it is known.
    """
    file = opened(source)
    trace_format = next((each for each in TRACE_FORMATS if each.detect(file.text)), PLAIN)
    table = _open_table(file, trace_format, columns or {})
    notes = RowNotes(table)
    parser = RowParser(table, notes)
    if trace_format is SACCT:
        runs, rows, zone = sacct_jobs(table, notes, parser, zone)
    else:
        runs = parser.parse_all(trace_format.rows(table, notes))
        rows = len(runs) + notes.skipped.total()
        zone = None
    parser.contradictions.check_units()
    _check_runs(runs, table, notes)
    return JobTrace(
        format=trace_format.name,
        columns=table.names,
        runs=runs,
        rows=rows,
        skipped=notes.skipped,
        warnings=notes.warnings,
        first_date=parser.times.date_of(min(run.submit_ns for run in runs)),
        has_local_dates=parser.times.has_local_dates,
        zone=zone,
    )


def summarize(history: JobTrace) -> dict[str, Any]:
    """Give the figures that `twin inspect` prints."""
    runs = [run for run in history.runs if run.withdrawn_ns is None]
    submits_ns = [run.submit_ns for run in runs]
    waits_ns = [run.start_ns - run.submit_ns for run in runs if run.start_ns is not None]
    mean_wait_s = None
    if waits_ns:
        mean_wait_s = sum(waits_ns) / len(waits_ns) / SECOND
    users = {run.user for run in runs if run.user}
    return {
        "format": history.format,
        "rows": history.rows,
        "jobs": len(runs),
        "jobs_that_never_ran": len(history.runs) - len(runs),
        "requeues": sum(len(run.earlier_attempts) for run in runs),
        "gpu_hours": sum(run.gpus * run.total_ns for run in runs) / HOUR,
        "largest_job_gpus": max(run.gpus for run in runs),
        "longest_job_s": max(run.duration_ns for run in runs) / SECOND,
        "submit_span_s": (max(submits_ns) - min(submits_ns)) / SECOND,
        "recorded_mean_wait_s": mean_wait_s,
        "jobs_with_time_limit": sum(run.time_limit_ns is not None for run in runs),
        "users": len(users) or None,
        "pools": sorted({run.pool for run in runs if run.pool}),
        "columns": dict(history.columns),
        "skipped": dict(history.skipped),
        "warnings": history.warnings,
    }


def _open_table(file: InputFile, trace_format: TraceFormat, own_names: Mapping[str, str]) -> Table:
    columns = dict(trace_format.columns)
    for column, name in own_names.items():
        columns[column] = (column_name(name),)
    required = list(dict.fromkeys(["submit", "gpus", *own_names]))

    if trace_format is PLAIN and not own_names and not PLAIN.detect(file.text):
        names = ", ".join(best_header(file.text, columns, required).names)
        raise InputError(
            f"this is no job trace of a known format; its columns are {shown(names)}.",
            "Name the columns, as in trace.columns: {submit: created, gpus: n, duration: runtime}.",
            str(file.path),
        )
    if trace_format is PLAIN and "end" in own_names and "duration" not in own_names:
        del columns["duration"]  # the end that the user named overrules a guessed duration
    if "duration" not in columns:
        required += ["start", "end"]

    table = trace_format.open_table(file, columns, required)
    has_start_and_end = "start" in table.names and "end" in table.names
    if "duration" not in table.names and not has_start_and_end:
        cause = f"it has no column named {columns['duration'][0]}, nor a start and an end."
        remedy = "Add one, or name yours in trace.columns.duration."
        raise InputError(cause, remedy, str(file.path))
    return table


def _check_runs(runs: list[TraceJob], table: Table, notes: RowNotes) -> None:
    if all(run.withdrawn_ns is not None for run in runs):
        reasons = [f"{counted(rows, 'row')} {reason}" for reason, rows in notes.skipped.items()]
        if runs:
            reasons.append(f"{counted(len(runs), 'job')} that never ran")
        detail = ", ".join(reasons) or "there are no rows"
        cause = f"no row has GPUs and a positive duration ({detail})."
        remedy = "Check the export."
        if table.names["gpus"] in ("alloctres", "reqtres"):
            remedy += " Slurm records GPUs only with AccountingStorageTRES=gres/gpu."
        raise InputError(cause, remedy, str(table.path))
    if names_total(runs[-1].name):
        cause = f"its last job is named {shown(runs[-1].name)}, so it looks like a total."
        raise InputError(cause, "Remove that row, or rename the job.", str(table.path))
    submits_ns = [run.submit_ns for run in runs]
    if max(submits_ns) - min(submits_ns) > LONGEST:
        remedy = f"Check {table.names['submit']}; a number in it is read as seconds."
        raise InputError("its submissions span over 100 years.", remedy, str(table.path))
    if len({run.name for run in runs}) < len(runs):
        counts = Counter(run.name for run in runs)
        repeated = first_few(name for name, count in counts.items() if count > 1)
        notes.note_file(f"job ids repeat ({repeated}); each row is a job")
