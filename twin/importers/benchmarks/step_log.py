"""Measured step times: a table of them, or the log of Megatron-LM, NeMo or torchtitan."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from twin.core.errors import InputError, shown
from twin.core.table import Table, has_columns, names_total
from twin.core.text import InputFile, opened
from twin.core.time import LONGEST, SECOND
from twin.core.units import TIME, parse_quantity
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes

_TIME_NAMES = (
    "step_time",
    "iteration_time",
    "iter_time",
    "train_step_timing",
    "elapsed_time_per_iteration",
)
_JOB_NAMES = ("job", "job_name", "name")

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NUMBER = r"(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
# How each framework prints a step time, and the unit in seconds.
_PRINTED_TIMES = {
    re.compile(rf"elapsed time per iteration \(ms\): *{_NUMBER}"): 1e-3,  # Megatron-LM
    re.compile(rf"elapsed time per iteration \(s\): *{_NUMBER}"): 1.0,  # Megatron-DeepSpeed
    re.compile(rf"train_step_timing(?: in s)?\"?[:=] *{_NUMBER}"): 1.0,  # NeMo
}
# torchtitan prints no step time, but each report has a timestamp and the step's number.
_TORCHTITAN_REPORT = re.compile(
    r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d{3}) - \S+ - INFO - step: *(\d{1,18}) +loss"
)


@dataclass(frozen=True)
class StepTime:
    """The measured time of one job's iterations."""

    job: str | None  # None if the file does not say
    step_s: float  # the median
    samples: int


@dataclass(frozen=True)
class StepLog:
    """The step times in one file."""

    times: list[StepTime]  # one for each job
    warnings: list[str]


class _TimeColumn(NamedTuple):
    """The names that a column of step times in one unit may have."""

    names: tuple[str, ...]
    unit_s: float | None  # None: each cell gives its own unit


class _Report(NamedTuple):
    step: int
    time: datetime


def _names_with_unit(unit: str) -> tuple[str, ...]:
    endings = (f"_{unit}", f"_({unit})", f"({unit})", f"_[{unit}]", f"_in_{unit}")
    return (f"step_{unit}", *(name + ending for name in _TIME_NAMES for ending in endings))


_TIME_COLUMNS = (
    _TimeColumn(_names_with_unit("s"), 1.0),
    _TimeColumn(_names_with_unit("ms"), 1e-3),
    _TimeColumn(_TIME_NAMES, None),
)
STEP_TIME_NAMES = [name for column in _TIME_COLUMNS for name in column.names]


def is_step_log(text: str) -> bool:
    plain = _plain(text)
    if any(pattern.search(plain) for pattern in (_TORCHTITAN_REPORT, *_PRINTED_TIMES)):
        return True
    return _find_time_column(text) is not None


def read_step_log(source: Path | InputFile) -> StepLog:
    """Find the median step time of each job in the file."""
    file = opened(source)
    logged_s = _logged_times_s(_plain(file.text))
    if logged_s:
        return StepLog([StepTime(None, median(logged_s), len(logged_s))], warnings=[])
    column = _find_time_column(file.text)
    if column is not None:
        log = _read_table(file, column)
        if log.times:
            return log
    remedy = "Give a log of two iterations or more, or a table with a column step_time_s."
    raise InputError("it holds no step times.", remedy, str(file.path))


def summarize(log: StepLog) -> dict[str, Any]:
    """Give the figures that `twin inspect` prints."""
    return {
        "jobs": len(log.times),
        "steps": sum(each.samples for each in log.times),
        "least_median_step_s": min(each.step_s for each in log.times),
        "most_median_step_s": max(each.step_s for each in log.times),
        "warnings": log.warnings,
    }


def _plain(text: str) -> str:
    return _COLOUR.sub("", text).replace("\N{NO-BREAK SPACE}", " ")


def _logged_times_s(text: str) -> list[float]:
    """List the step times in a framework's log, without the first, which includes start-up."""
    for pattern, unit_s in _PRINTED_TIMES.items():
        times_s = [float(number) * unit_s for number in pattern.findall(text)]
        if times_s:
            usable_s = [time_s for time_s in times_s if 0 < time_s < LONGEST / SECOND]
            return usable_s[1:]
    return [
        (later.time - earlier.time).total_seconds() / (later.step - earlier.step)
        for earlier, later in pairwise(_torchtitan_reports(text))
        if later.step > earlier.step and later.time > earlier.time
    ]


def _torchtitan_reports(text: str) -> list[_Report]:
    reports: list[_Report] = []
    for timestamp, step in _TORCHTITAN_REPORT.findall(text):
        if reports and int(step) == reports[-1].step:
            continue  # another rank's report of the same step
        try:
            reports.append(_Report(int(step), datetime.fromisoformat(timestamp)))
        except ValueError:
            continue
    return reports


def _find_time_column(text: str) -> _TimeColumn | None:
    for column in _TIME_COLUMNS:
        if has_columns(text, {"time": column.names}, ["time"]):
            return column
    return None


def _read_table(file: InputFile, column: _TimeColumn) -> StepLog:
    table = Table(file, {"time": column.names, "job": _JOB_NAMES}, ["time"])
    notes = RowNotes(table)
    parse = partial(_parse_step_time_s, table, column.unit_s)
    times_by_job = defaultdict(list)
    for row in table:
        job = row.get("job") or None
        if row["time"] in ABSENT:
            notes.skip_row("without a step time")
        elif job and names_total(job):
            notes.skip_row("with a total")
        else:
            times_by_job[job].append(table.read(row, "time", parse))
    times = [StepTime(job, median(times_s), len(times_s)) for job, times_s in times_by_job.items()]
    return StepLog(times, notes.warnings)


def _parse_step_time_s(table: Table, unit_s: float | None, cell: str) -> float:
    if unit_s is None or cell[-1].isalpha():
        time_s = float(parse_quantity(cell, TIME) / SECOND)
    else:
        time_s = float(table.number(cell)) * unit_s
    if time_s <= 0:
        raise InputError(f"is {shown(cell)}, but a step takes time.", "Correct or remove the row.")
    return time_s
