"""The columns of `jobs.csv` that follow from the others."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np
import pandas as pd

from twin.models.ledger import JOB_CLASSES

_DATE_COLUMNS = {"submitted_at": "submit_s", "started_at": "start_s", "ended_at": "end_s"}


def class_gpu_s(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """These classes' GPU-seconds in the jobs or the ledger, with 0 for a class that a run lacks."""
    names = list(names)
    columns = table.reindex(columns=[f"{name}_gpu_s" for name in names], fill_value=0.0)
    return columns.set_axis(names, axis="columns")


def with_totals(jobs: pd.DataFrame, end_s: float) -> pd.DataFrame:
    """Add each job's wait, its run time up to `end_s`, its GPU-hours and their useful share."""
    held_gpu_s = class_gpu_s(jobs, JOB_CLASSES).sum(axis=1)
    return jobs.assign(
        wait_s=jobs.start_s - jobs.submit_s,
        run_s=jobs.end_s.fillna(end_s) - jobs.start_s,
        gpu_hours=held_gpu_s / 3600,
        useful_share=jobs.compute_gpu_s / held_gpu_s.where(held_gpu_s > 0),
    )


def with_dates(jobs: pd.DataFrame, origin: datetime) -> pd.DataFrame:
    """Add the date of each submission, start and end, to the second, as spreadsheets read it."""
    dates = {}
    for name, source in _DATE_COLUMNS.items():
        offsets_s = np.floor(jobs[source].to_numpy() + origin.microsecond / 1e6)
        moments = np.datetime64(origin, "s") + offsets_s.astype("timedelta64[s]")
        texts = pd.Series(moments.astype(str), index=jobs.index).str.replace("T", " ")
        dates[name] = texts.where(jobs[source].notna())
    return jobs.assign(**dates)
