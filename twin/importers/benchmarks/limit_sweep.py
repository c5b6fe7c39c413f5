"""A sweep of the GPUs' power limit: a table of a job's throughput, or step time, at each limit."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from twin.core.errors import InputError, shown
from twin.core.table import Table, best_header
from twin.core.text import InputFile
from twin.core.time import SECOND
from twin.core.units import POWER, TIME, Dimension, parse_quantity
from twin.importers.benchmarks.step_log import STEP_TIME_NAMES
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes

_LIMITS = ("gpu_limit", "power_limit", "power.limit", "gpu_power_cap", "power_cap")
_WATTS = ("_w", "_(w)", "_[w]", "(w)")
_RATES = ("tokens", "samples", "images", "steps")
_COLUMNS = {
    "limit": [*_LIMITS, *(name + unit for name in (*_LIMITS, "limit", "cap") for unit in _WATTS)],
    "throughput": [
        "throughput",
        "normalized_throughput",
        *(name + per_second for name in _RATES for per_second in ("_per_s", "_per_sec", "/s")),
    ],
    "time": [*STEP_TIME_NAMES, "time_per_epoch"],
    "job": ["job", "job_name", "workload", "name"],
}
_MOST_SPREAD = 1.5  # of one job's results at one limit; more means that they are of different work


@dataclass(frozen=True)
class LimitSweep:
    """One job's throughput at each limit, as a share of that at its highest limit."""

    job: str | None  # None if the file does not say
    throughputs: dict[float, float]  # by the limit in watts, lowest first


@dataclass(frozen=True)
class LimitSweeps:
    """The sweeps in one file."""

    sweeps: list[LimitSweep]
    warnings: list[str]


def is_limit_sweep(text: str) -> bool:
    """A log of steps or of power may list its limit too, but has only one for each job."""
    header = best_header(text, _COLUMNS, ["limit"])
    if header.lacks(_COLUMNS, ["limit"]) or len(header.lacks(_COLUMNS, ["throughput", "time"])) > 1:
        return False
    if {"layers", "tp"} & set(header.names):  # a table of different runs, for `twin estimate`
        return False
    limits_by_job = defaultdict(set)
    try:
        for row in Table(InputFile(Path(), text), _COLUMNS, ["limit"], header):
            if row["limit"] not in ABSENT:
                limits_by_job[row.get("job")].add(row["limit"])
    except InputError:  # the reader will name the fault, if this is still a sweep
        pass
    return any(len(limits) > 1 for limits in limits_by_job.values())


def read_limit_sweeps(source: Path | InputFile) -> LimitSweeps:
    """Read each job's sweep. Of several rows at one limit, take the median."""
    table = Table(source, _COLUMNS, ["limit"])
    notes = RowNotes(table)
    result = "throughput" if "throughput" in table.names else "time"
    time_unit_ns = SECOND // 1000 if "ms" in table.names[result] else SECOND
    rates: dict[str | None, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in table:
        if row["limit"] in ABSENT or row[result] in ABSENT:
            notes.skip_row("without a limit or a result")
            continue
        limit_w = table.read(row, "limit", partial(_positive, table, POWER, 1))
        if result == "throughput":
            rate = table.read(row, result, partial(_positive, table, None, 1))
        else:
            rate = 1 / table.read(row, result, partial(_positive, table, TIME, time_unit_ns))
        rates[row.get("job") or None][limit_w].append(rate)
    if not rates:
        raise InputError("it holds no results.", "Give a row for each limit.", str(table.path))
    return LimitSweeps([_sweep(job, rates[job], table.path) for job in rates], notes.warnings)


def summarize(content: LimitSweeps) -> dict[str, Any]:
    """Give the figures that `twin inspect` prints."""
    points = [point for sweep in content.sweeps for point in sweep.throughputs.items()]
    limits_w, throughputs = zip(*points, strict=True)
    return {
        "jobs": len(content.sweeps),
        "lowest_limit_w": min(limits_w),
        "highest_limit_w": max(limits_w),
        "least_throughput": min(throughputs),
        "warnings": content.warnings,
    }


def _positive(table: Table, dimension: Dimension | None, unit: int, cell: str) -> float:
    """A quantity with its unit, or a number of the column's `unit`."""
    if dimension and cell[-1].isalpha():
        value = float(parse_quantity(cell, dimension))
    else:
        value = float(table.number(cell)) * unit
    if value <= 0:
        raise InputError(f"is {shown(cell)}, but must be above 0.", "Correct or remove the row.")
    return value


def _sweep(job: str | None, rates: dict[float, list[float]], path: Path) -> LimitSweep:
    for limit_w, repeats in rates.items():
        if max(repeats) > _MOST_SPREAD * min(repeats):
            cause = f"its results at {limit_w:g} W differ {max(repeats) / min(repeats):.1f}-fold."
            remedy = "Keep the rows of one workload, or name each row's job in a column job."
            raise InputError(cause, remedy, str(path))
    highest = median(rates[max(rates)])
    return LimitSweep(job, {limit_w: median(rates[limit_w]) / highest for limit_w in sorted(rates)})
