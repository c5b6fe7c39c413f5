"""Charts of lost time: from all GPU-hours down to the useful ones, and within one iteration."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from twin.core.time import SECOND
from twin.core.units import digits
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.formatting import duration, gpu_hours, percent
from twin.report.runs import Runs
from twin.report.time_classes import TIME_CLASSES, losses
from twin.results.job_columns import class_gpu_s
from twin.results.record import Record
from twin.results.summary import defined

# In the order in which they occur in an iteration, followed by what failures add.
_ITERATION_PARTS = (
    "data_wait",
    "copy",
    "host",
    "compute",
    "throttle",
    "straggler",
    "communication",
    "checkpoint",
    "lost_work",
    "restart",
)
_MAX_ITERATION_BARS = 12
_WATERFALL_BAR_HEIGHT = 0.72


class _WaterfallBar(NamedTuple):
    """One bar, with its start and its length as shares of all GPU time."""

    label: str
    start: float
    share: float
    colour: str


class _TextColumn(NamedTuple):
    """A column of figures to the right of the waterfall, with a cell for each bar."""

    heading: str
    right_edge: float  # where all GPU time ends at 1
    cells: list[str]


class _MeanIteration(NamedTuple):
    """One job's seconds per iteration, in each of `_ITERATION_PARTS`."""

    label: str
    parts_s: pd.Series


def waterfall(runs: Runs) -> Chart | None:
    """Draw one run's GPU time, less each loss in turn. Several runs have `gpu_time.idle_time`."""
    if len(runs) != 1:
        return None
    [(_, run)] = runs
    lost = losses(run)
    if not lost:
        return None
    total_gpu_s = run.summary["gpu_seconds"]["total"]
    cost = run.summary["cost"]["total"]
    bars = _waterfall_bars(run)
    columns = [
        _TextColumn("GPU-hours", 1.55, [gpu_hours(bar.share * total_gpu_s) for bar in bars]),
        _TextColumn("share", 1.9, [percent(bar.share) for bar in bars]),
    ]
    if cost:
        columns.append(_TextColumn("cost", 2.4, [digits(bar.share * cost) for bar in bars]))

    figure, panel = canvas.one_panel(0.9 + 0.34 * len(bars))
    hours = total_gpu_s / 3600
    _draw_waterfall_bars(panel, bars, hours)
    _draw_text_columns(panel, columns, hours)
    width = columns[-1].right_edge + 0.01
    panel.set_yticks(range(len(bars)), [canvas.row_label(bar.label) for bar in bars])
    panel.set_xticks([0, hours], ["0", gpu_hours(total_gpu_s)])
    panel.set(xlim=(0, hours * width), ylim=(len(bars) - 0.4, -1.4))
    panel.set_xlabel("GPU-hours", x=0.5 / width)  # centred under the bars
    panel.spines["bottom"].set_bounds(0, hours)

    largest = lost[0]
    title = f"The largest loss is {largest.label}: {percent(largest.share)} of all GPU time"
    caption = "Each loss is subtracted from all GPU time in turn, the largest first."
    if cost:
        title += f", which costs {digits(largest.share * cost)}"
        caption += " Costs are at the cluster's mean price, in the currency of cluster.price."
    return canvas.chart(title, caption, figure)


def _waterfall_bars(run: Record) -> list[_WaterfallBar]:
    bars = [_WaterfallBar("all GPU time", 0.0, 1.0, canvas.PALE_BLUE)]
    remaining = 1.0
    for loss in losses(run):
        remaining -= loss.share
        colour = TIME_CLASSES[loss.name].colour
        bars.append(_WaterfallBar(f"− {loss.label}", remaining, loss.share, colour))
    useful = defined(run.summary["utilization"])
    bars.append(_WaterfallBar("useful work", 0.0, useful, TIME_CLASSES["compute"].colour))
    return bars


def _draw_waterfall_bars(panel: Axes, bars: list[_WaterfallBar], hours: float) -> None:
    for row, bar in enumerate(bars):
        left = bar.start * hours
        panel.barh(row, bar.share * hours, _WATERFALL_BAR_HEIGHT, left=left, color=bar.colour)
    # A thin line joins each bar to the next, at the time that remains.
    joints = [hours, *(bar.start * hours for bar in bars[1:-1])]
    half_height = _WATERFALL_BAR_HEIGHT / 2
    for row, x in enumerate(joints):
        panel.vlines(x, row - half_height, row + 1 + half_height, color=canvas.GREY, linewidth=0.6)


def _draw_text_columns(panel: Axes, columns: list[_TextColumn], hours: float) -> None:
    def write(column: _TextColumn, row: int, text: str, weight: str) -> None:
        panel.text(column.right_edge * hours, row, text, ha="right", va="center", weight=weight)

    for column in columns:
        write(column, -1, column.heading, "bold")
    for row in range(len(columns[0].cells)):
        for column in columns:
            write(column, row, column.cells[row], "normal")


def iteration_breakdown(runs: Runs) -> Chart | None:
    """Draw the parts of the mean iteration of the jobs that held the most GPU time."""
    jobs_per_run = max(_MAX_ITERATION_BARS // len(runs), 1)
    bars = [bar for label, run in runs for bar in _mean_iterations(label, run, jobs_per_run)]
    if not bars:
        return None
    parts_s = np.array([bar.parts_s for bar in bars])  # a row for each bar
    totals_s = parts_s.sum(axis=1)
    unit, unit_ns = canvas.time_unit(totals_s.max())
    widths = parts_s * SECOND / unit_ns
    starts = widths.cumsum(axis=1) - widths

    figure, panel = canvas.one_panel(1.2 + 0.34 * len(bars))
    rows = range(len(bars))
    for name, width, start in zip(_ITERATION_PARTS, widths.T, starts.T, strict=True):
        panel.barh(rows, width, 0.7, left=start, color=TIME_CLASSES[name].colour)
    for row, total_s in enumerate(totals_s):
        canvas.label_bar(panel, duration(total_s), total_s * SECOND / unit_ns, row)
    panel.set_yticks(rows, [bar.label for bar in bars])
    panel.set(xlabel=f"Time per iteration that was kept ({unit})", ylim=(len(bars) - 0.4, -0.6))
    panel.set_xlim(0, 1.2 * widths.sum(axis=1).max())
    present = [name for name, part in zip(_ITERATION_PARTS, parts_s.T, strict=True) if part.any()]
    canvas.time_class_legend(figure, present)

    title = (
        f"Each iteration of {' '.join(bars[0].label.split())} costs {duration(totals_s[0])},"
        f" of which {duration(bars[0].parts_s['compute'])} is compute"
    )
    caption = (
        "The jobs that held the most GPU time. Checkpoints and failures are spread over all"
        " iterations. A pipeline's bubble counts as stragglers."
    )
    return canvas.chart(title, caption, figure)


def _mean_iterations(label: str, run: Record, max_jobs: int) -> list[_MeanIteration]:
    jobs = run.jobs[run.jobs.iterations > 0]
    gpu_s = class_gpu_s(jobs, _ITERATION_PARTS)
    # Rounded, so that copies of a job keep their order.
    largest = gpu_s.sum(axis=1).round().nlargest(max_jobs).index
    parts_s = gpu_s.loc[largest].div((jobs.gpus * jobs.iterations)[largest], axis=0)
    return [
        _MeanIteration(_bar_label(label, name, len(jobs)), parts)
        for name, (_, parts) in zip(jobs.name[largest], parts_s.iterrows(), strict=True)
    ]


def _bar_label(run_label: str, job_name: str, job_count: int) -> str:
    job = canvas.short(job_name, 20)
    if not run_label:
        return job
    run = canvas.short(run_label, 26)
    if job_count == 1:
        return run
    return f"{run}:\n{job}"
