"""Charts of which jobs wait, and of the demand that services could not meet."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from twin.core.errors import counted
from twin.core.time import SECOND
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.allocation import recorded_waits_s, simulated_waits_s
from twin.report.formatting import duration, gpu_hours, percent, with_label
from twin.report.runs import Runs
from twin.results import tidy

_AS_RECORDED = "as recorded"
_COLOURS = (*canvas.SERIES, "#8a6d3b", "#000000", "#8c1d40")
_GROUP_HEIGHT = 0.8  # of the space between two groups of bars
_MAX_GROUPS = 12
_MAX_WAITS_IN_TITLE = 4


class _Waits(NamedTuple):
    """The jobs that started in one run, or in the trace, with a column `wait_s`."""

    label: str
    jobs: pd.DataFrame


def waits_by_size(runs: Runs) -> Chart | None:
    """Draw the waits of jobs by their number of GPUs, rounded up to a power of two."""
    waits = [
        _Waits(label, jobs.assign(group=np.ceil(np.log2(jobs.gpus)).astype(int)))
        for label, jobs in _waits(runs)
    ]
    all_jobs = pd.concat([each.jobs for each in waits])
    sizes = all_jobs.groupby("group").gpus.agg(["min", "max"])
    names = {group: _size_range(low, high) for group, low, high in sizes.itertuples()}
    return _wait_chart(waits, names, "Jobs of", "Jobs are grouped by the GPUs that they got.")


def _size_range(low: int, high: int) -> str:
    if low == high:
        return counted(low, "GPU")
    return f"{low:,} to {high:,} GPUs"


def waits_by_pool(runs: Runs) -> Chart | None:
    return _waits_by(runs, "pool", "Jobs in pool")


def waits_by_account(runs: Runs) -> Chart | None:
    return _waits_by(runs, "account", "Jobs of account")


def waits_by_user(runs: Runs) -> Chart | None:
    return _waits_by(runs, "user", "Jobs of user")


def _waits_by(runs: Runs, column: str, title_start: str) -> Chart | None:
    """Draw the waits of the pools, accounts or users whose jobs waited longest in all."""
    if any(column not in run.jobs for _, run in runs):
        return None
    waits = [_Waits(label, jobs.assign(group=jobs[column])) for label, jobs in _waits(runs)]
    all_jobs = pd.concat([each.jobs for each in waits])
    totals_s = all_jobs.groupby("group").wait_s.sum().sort_values(ascending=False, kind="stable")
    caption = f"{column.capitalize()}s are ordered by the total wait of their jobs."
    if len(totals_s) > _MAX_GROUPS:
        caption += f" These are the first {_MAX_GROUPS} of {len(totals_s):,}."
    names = {group: str(group) for group in totals_s.index[:_MAX_GROUPS]}
    return _wait_chart(waits, names, title_start, caption)


def _waits(runs: Runs) -> list[_Waits]:
    """The waits in each run, then the recorded ones unless some run replays them.

    The jobs of a backtest's lead-in are left out.
    """
    lead_in_s = max(tidy.figure(run.summary, "backtest.lead_in_s") or 0 for _, run in runs)
    tables = [(label, run.jobs[run.jobs.submit_s >= lead_in_s]) for label, run in runs]
    waits = [_started(label, jobs, simulated_waits_s(jobs)) for label, jobs in tables]
    _, first = tables[0]
    recorded_s = recorded_waits_s(first)
    replayed = any(run.summary["policy"] == "recorded" for _, run in runs)
    if len(recorded_s) and not replayed:
        waits.append(_started(_AS_RECORDED, first, recorded_s))
    return waits


def _started(label: str, jobs: pd.DataFrame, waits_s: pd.Series) -> _Waits:
    return _Waits(label, jobs.assign(wait_s=waits_s).dropna(subset="wait_s"))


def _wait_chart(
    waits: Sequence[_Waits], names: Mapping[Any, str], title_start: str, caption: str
) -> Chart | None:
    """The mean and the 99th percentile of the waits, for each value of the column `group`."""

    def by_group(columns: list[pd.Series]) -> pd.DataFrame:
        table = pd.concat(columns, axis=1, keys=[each.label for each in waits])
        return table.reindex(list(names)).rename(index=names)

    grouped = [each.jobs.groupby("group").wait_s for each in waits]
    means_s = by_group([groups.mean() for groups in grouped])
    p99s_s = by_group([groups.quantile(0.99) for groups in grouped])
    if len(names) < 2 or not (means_s > 0).any(axis=None):
        return None

    figure = canvas.blank(1.1 + len(names) * (0.12 + 0.1 * len(waits)))
    left, right = figure.subplots(1, 2, sharey=True)
    handles = _draw_waits(left, means_s, "Mean wait")
    _draw_waits(right, p99s_s, "99th percentile wait")
    if len(handles) > 1:
        canvas.legend(figure, handles)

    longest_s = means_s.iloc[int(np.argmax(means_s.max(axis=1).fillna(0)))]
    named_s = longest_s.dropna().head(_MAX_WAITS_IN_TITLE)
    figures = ", ".join(_wait_text(wait_s, str(label)) for label, wait_s in named_s.items())
    title = f"{title_start} {longest_s.name} wait longest: on average {figures}"
    return canvas.chart(title, f"{caption} Jobs that never started are left out.", figure)


def _wait_text(wait_s: float, label: str) -> str:
    if label == _AS_RECORDED:
        return f"{duration(wait_s)} {label}"
    return with_label(duration(wait_s), label)


def _draw_waits(panel: Axes, waits_s: pd.DataFrame, axis_label: str) -> list[Patch]:
    unit, unit_ns = canvas.time_unit(waits_s.max().max())
    handles = _draw_grouped_bars(panel, waits_s * SECOND / unit_ns)
    panel.set_xlabel(f"{axis_label} ({unit})")
    return handles


def _draw_grouped_bars(panel: Axes, table: pd.DataFrame) -> list[Patch]:
    """Draw a group of bars for each row, with a bar for each column. Return the legend's items."""
    height = _GROUP_HEIGHT / len(table.columns)
    handles = []
    for column, label in enumerate(table.columns):
        colour = _COLOURS[column % len(_COLOURS)]
        if label == _AS_RECORDED:
            colour = canvas.GREY
        centres = np.arange(len(table)) + (column + 0.5) * height - _GROUP_HEIGHT / 2
        panel.barh(centres, table.iloc[:, column].fillna(0), height, color=colour)
        handles.append(Patch(color=colour, label=canvas.short(label or "simulated", 36)))
    panel.set_yticks(range(len(table)), [canvas.short(str(name)) for name in table.index])
    panel.set_ylim(len(table) - 0.5, -0.5)
    return handles


def unmet_demand(runs: Runs) -> Chart | None:
    """Draw the services' unmet demand in each of several runs."""
    unmet_gpu_s = [run.summary["services"]["unmet_gpu_s"] for _, run in runs]
    if len(runs) < 2 or not any(unmet_gpu_s):
        return None
    figure, panel = canvas.one_panel(0.8 + 0.3 * len(runs))
    hours = pd.DataFrame({"": np.array(unmet_gpu_s) / 3600}, index=[label for label, _ in runs])
    _draw_grouped_bars(panel, hours)
    panel.set_xlabel("Unmet demand (GPU-hours)")

    worst_gpu_s = max(unmet_gpu_s)
    label, run = runs[unmet_gpu_s.index(worst_gpu_s)]
    demand_gpu_s = worst_gpu_s + run.summary["gpu_seconds"]["serving"]
    title = (
        f"With {label}, services lack {gpu_hours(worst_gpu_s)} GPU-hours,"
        f" {percent(worst_gpu_s / demand_gpu_s)} of their demand"
    )
    caption = "Demand is not met if it exceeds the cluster, the forecast or the swap limit."
    return canvas.chart(title, caption, figure)
