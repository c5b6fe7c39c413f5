"""Charts of where GPU time went: over time, by cause, and in real-time services."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from twin.core.errors import first_few
from twin.core.units import digits
from twin.report import series
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.formatting import gpu_hours, percent, with_label
from twin.report.runs import Runs
from twin.report.time_classes import TIME_CLASSES, USEFUL, gpu_seconds, losses
from twin.results.record import Record
from twin.results.summary import defined

_MAX_RUNS_IN_TITLE = 3


def utilization(runs: Runs) -> Chart:
    """Draw the share of the GPUs in each class of time, stacked, over the run."""
    names = _classes_present(runs)
    figure, panels = canvas.stacked_panels(runs, 2.3)
    unit_s = canvas.time_axis(panels[-1], runs)
    for panel, (_, run) in zip(panels, runs, strict=True):
        _draw_shares(panel, run, names, unit_s)
    canvas.time_class_legend(figure, names)
    caption = "What every GPU was doing, over time. The blue bands are useful work."
    return canvas.chart(_utilization_title(runs), caption, figure)


def _classes_present(runs: Runs) -> list[str]:
    return [name for name in TIME_CLASSES if any(gpu_seconds(run, name) for _, run in runs)]


def _draw_shares(panel: Axes, run: Record, names: list[str], unit_s: float) -> None:
    edges = np.r_[run.ledger.time_s, run.summary["simulated_s"]] / unit_s
    tops = np.cumsum(series.gpu_states(run)[names].to_numpy() / run.summary["gpus"], axis=1)
    # Each band is filled from zero, so the highest is drawn first and the others cover it.
    outlines = [np.column_stack([edges.repeat(2), np.r_[0, top.repeat(2), 0]]) for top in tops.T]
    colours = [TIME_CLASSES[name].colour for name in names]
    panel.add_collection(PolyCollection(outlines[::-1], facecolors=colours[::-1], linewidths=0))
    panel.set(ylim=(0, 1), ylabel="GPUs")
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def _utilization_title(runs: Runs) -> str:
    shares = [defined(run.summary["utilization"]) for _, run in runs]
    texts = [with_label(percent(run.summary["utilization"]), label) for label, run in runs]
    if len(runs) <= _MAX_RUNS_IN_TITLE:
        return f"Utilization over the whole run is {', '.join(texts)}"
    lowest, *_, highest = np.argsort(shares, kind="stable")
    return f"Utilization over the whole run ranges from {texts[lowest]} to {texts[highest]}"


def idle_time(runs: Runs) -> Chart | None:
    """Draw the losses of several runs as stacked bars. A single run has `idle.waterfall`."""
    first_label, first = runs[0]
    first_losses = losses(first)
    names = [loss.name for loss in first_losses]
    names += [name for name in _classes_present(runs) if name not in (*names, *USEFUL)]
    if len(runs) < 2 or not names:
        return None

    figure, panel = canvas.one_panel(1.3 + 0.36 * len(runs))
    ends = np.zeros(len(runs))
    for name in names:
        hours = np.array([gpu_seconds(run, name) for _, run in runs]) / 3600
        panel.barh(range(len(runs)), hours, 0.7, left=ends, color=TIME_CLASSES[name].colour)
        ends += hours
    for row, (_, run) in enumerate(runs):
        canvas.label_bar(panel, _idle_share_and_cost(run), ends[row], row)
    panel.set_yticks(range(len(runs)), [canvas.row_label(label) for label, _ in runs])
    panel.set(xlabel="GPU-hours", xlim=(0, 1.6 * ends.max()), ylim=(len(runs) - 0.5, -0.5))
    canvas.time_class_legend(figure, names)

    title = "Idle GPU time by cause"
    if first_losses:
        largest = first_losses[0]
        title = (
            f"The largest loss with {first_label} is {largest.label}:"
            f" {percent(largest.share)} of all GPU time"
        )
    caption = "GPU time that did no useful work, by cause, with its share of all GPU time."
    return canvas.chart(title, caption, figure)


def _idle_share_and_cost(run: Record) -> str:
    share = 1 - defined(run.summary["utilization"])
    total_cost = run.summary["cost"]["total"]
    if not total_cost:
        return percent(share)
    return f"{percent(share)}, costing {digits(share * total_cost)}"


def services(runs: Runs) -> Chart | None:
    """Draw the GPUs that all services together need and hold, over time."""
    if not any(len(run.services) for _, run in runs):
        return None
    figure, panels = canvas.stacked_panels(runs, 1.7)
    unit_s = canvas.time_axis(panels[-1], runs)
    for panel, (_, run) in zip(panels, runs, strict=True):
        if len(run.services):
            _draw_services(panel, run, unit_s)
        panel.set_ylabel("GPUs")
    panels[0].set_ylim(bottom=0)
    handles = [
        Line2D([], [], color=canvas.BLUE, label="demand"),
        Patch(color=canvas.PALE_BLUE, label="held"),
    ]
    canvas.legend(figure, handles)
    unused = [
        with_label(gpu_hours(run.summary["gpu_seconds"]["reserved"]), label) for label, run in runs
    ]
    title = f"GPU-hours that services hold but do not use: {first_few(unused)}"
    caption = "All real-time services together. Batch jobs cannot use the GPUs held above demand."
    return canvas.chart(title, caption, figure)


def _draw_services(panel: Axes, run: Record, unit_s: float) -> None:
    by_service = run.services.pivot(index="time_s", columns="name").ffill().fillna(0)
    edges = np.r_[by_service.index, run.summary["simulated_s"]] / unit_s
    held = by_service[["held_gpus"]].sum(axis=1)
    demand = by_service[["demand_gpus"]].sum(axis=1)
    canvas.fill_steps(panel, edges, 0, held, canvas.PALE_BLUE)
    canvas.draw_steps(panel, edges, demand, color=canvas.BLUE, linewidth=1.5)
