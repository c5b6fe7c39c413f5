"""The jobs of a run as a table: some rows as text, and the data from which the page makes more."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twin.models.ledger import JOB_CLASSES
from twin.models.waits import WAIT_COLUMNS
from twin.report import formatting
from twin.report.formatting import ABSENT
from twin.report.page_data import numbers, texts
from twin.results.job_columns import with_totals
from twin.results.record import Record

FIRST_ROWS = 100  # that are shown at once
_MAX_TEXT_LENGTH = 200  # jobs.csv has whole names
_WAITED = "Waited"


class _Column(NamedTuple):
    heading: str
    key: str  # in jobs.csv
    write: Callable[[float], str] | None = None  # None for text; formats.js has each, by its name


_COLUMNS = (
    _Column("Job", "name"),
    _Column("User", "user"),
    _Column("State", "state"),
    _Column("GPUs", "gpus", formatting.count),
    _Column("Submitted", "submit_s", formatting.moment),
    _Column(_WAITED, "wait_s", formatting.duration),
    _Column("Ran", "run_s", formatting.duration),
    _Column("GPU-hours", "gpu_hours", formatting.count),
    _Column("Useful", "useful_share", formatting.percent),
    _Column("Mean iteration", "mean_step_s", formatting.duration),
    _Column("Power bill", "bill", formatting.count),
    _Column("CO2 (kg)", "carbon_kg", formatting.count),
)
_DATED = _Column("Submitted", "submitted_at")


class JobTable:
    """A run's jobs, those that waited longest first. A job that never started waited longest."""

    def __init__(self, run: Record) -> None:
        end_s = run.summary["simulated_s"]
        jobs = with_totals(run.jobs, end_s)  # older folders lack these columns
        still_waits = jobs.state == "unstarted"
        jobs = jobs.assign(
            still_waits=still_waits, wait_s=jobs.wait_s.mask(still_waits, end_s - jobs.submit_s)
        )
        self._jobs = jobs.sort_values(["still_waits", "wait_s"], ascending=False, kind="stable")
        filled = set(jobs.columns[jobs.notna().any()])
        self._columns = [column for column in _COLUMNS if column.key in filled]
        if _DATED.key in jobs:
            self._columns = [_DATED if each.key == "submit_s" else each for each in self._columns]
        self.job_count = len(jobs)

    def first_rows(self) -> list[list[str]]:
        """Write the headings and the first rows, for readers without scripts."""
        rows = [[column.heading for column in self._columns]]
        for job in self._jobs.head(FIRST_ROWS).to_dict("records"):
            rows.append(
                [_cell(column, job[column.key], job["still_waits"]) for column in self._columns]
            )
        return rows

    def data(self, max_jobs: int) -> dict[str, Any]:
        """Give the columns, and the values of each job. Of too many, the most notable are kept."""
        jobs = self._most_notable(max_jobs)
        values: dict[str, Any] = {}
        for _, key, write in self._columns:
            if write:
                values[key] = numbers(jobs[key])
            else:
                values[key] = texts(jobs[key].str.slice(0, _MAX_TEXT_LENGTH))
        for key in ("submit_s", "start_s", "end_s"):
            values[key] = numbers(jobs[key], digits=10)
        for name in JOB_CLASSES:
            if f"{name}_gpu_s" in jobs:
                values[name] = numbers(jobs[f"{name}_gpu_s"] / 3600, digits=4)
        values["still_waits"] = jobs.still_waits.tolist()
        values |= _why_they_waited(jobs)
        columns = [
            {"heading": heading, "key": key, "format": write.__name__ if write else None}
            for heading, key, write in self._columns
        ]
        return {"columns": columns, "values": values, "kept": len(jobs), "total": self.job_count}

    def _most_notable(self, max_jobs: int) -> pd.DataFrame:
        """The jobs that come first when the reader sorts by some column."""
        if self.job_count <= max_jobs:
            return self._jobs
        keys = [column.key for column in self._columns if column.write]
        ranks = self._jobs[keys].rank(method="first", ascending=False)
        ranks["wait_s"] = np.arange(self.job_count)
        kept = ranks.min(axis=1).nsmallest(max_jobs).index
        return self._jobs[self._jobs.index.isin(kept)]


def _cell(column: _Column, value: Any, still_waits: bool) -> str:
    if pd.isna(value):
        return ABSENT
    if not column.write:
        return str(value)[:_MAX_TEXT_LENGTH]
    if still_waits and column.heading == _WAITED:
        return f"over {column.write(value)}"
    return column.write(value)


def _why_they_waited(jobs: pd.DataFrame) -> dict[str, Any]:
    """The causes that some job has, and whom each was behind. Older run folders have neither."""
    causes = [column for column in WAIT_COLUMNS if column in jobs and jobs[column].any()]
    values: dict[str, Any] = {column: numbers(jobs[column], digits=4) for column in causes}
    if causes:
        values["behind"] = [name and name[:_MAX_TEXT_LENGTH] for name in texts(jobs.behind)]
    return values
