"""Charts of power against the cap: over the whole run, and close up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from twin.core.errors import first_few
from twin.core.time import SECOND
from twin.core.units import POWER, unit_for
from twin.report import series
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.breaches import worst_site_breach
from twin.report.formatting import percent, watts, with_label
from twin.report.runs import Runs
from twin.results.record import Record
from twin.results.summary import caps_the_meter, defined

_POINTS = 240  # across a chart
_OVER_COLOUR = "#f0a9ab"
_METER_COLOUR = canvas.ORANGE

# A stepped share outside these would be shown as about 100% or 0%.
_ALL_STEPPED = 0.999
_HARDLY_STEPPED = 1e-3


def power(runs: Runs) -> Chart:
    """Draw the mean and the range of power over time, with the cap and the site's meter."""
    figure, panels = canvas.stacked_panels(runs, 2.6)
    unit_s = canvas.time_axis(panels[-1], runs)
    meter_peaks_w = [defined(run.summary["facility"]["peak_w"]) for _, run in runs]
    unit_w = _power_axis(panels, max(_top_w(runs), *meter_peaks_w))
    marks = []
    for panel, (_, run) in zip(panels, runs, strict=True):
        _draw_cap(panel, run, 0, unit_s, unit_w)
        marks += _mark_worst_breach(panel, run, unit_s, unit_w)
        _draw_power(panel, run, unit_s, unit_w)
        if len(run.facility):
            _draw_meter(panel, run, unit_s, unit_w)
    tables = [table for _, run in runs for table in (run.power, run.facility) if len(table)]
    lows_w = [table.min_w.fillna(table.mean_w).min() for table in tables]
    panels[0].set_ylim(bottom=0.9 * min(lows_w + _caps_w(runs)) / unit_w)
    handles = [
        Line2D([], [], color=canvas.BLUE, label="mean"),
        Patch(color=canvas.PALE_BLUE, label="lowest to highest"),
    ]
    caption = "The total power of GPUs and nodes. The mean is over many iterations."
    if any(len(run.facility) for _, run in runs):
        handles.append(Line2D([], [], color=_METER_COLOUR, label="range at the meter"))
        caption += " The meter also includes cooling, a floor and a battery."
        if _caps_w(runs):
            caption += _where_the_cap_applies(runs)
    canvas.legend(figure, handles + _cap_handles(runs) + marks[:1])
    peaks = [with_label(watts(run.summary["power"]["peak_w"]), label) for label, run in runs]
    title = f"Power peaks at {first_few(peaks)}"
    if len(runs) == 1 and len(runs[0][1].facility):
        title += f", and at {watts(meter_peaks_w[0])} at the meter"
    return canvas.chart(title, caption + _fast_forward_note(runs), figure)


def _where_the_cap_applies(runs: Runs) -> str:
    at_meter = [label for label, run in runs if caps_the_meter(run.summary)]
    if not at_meter:
        return " The cap applies to the GPUs and nodes."
    if len(at_meter) == len(runs):
        return " The cap applies to the meter."
    return f" The cap applies to the meter only with {first_few(at_meter)}."


def _draw_power(panel: Axes, run: Record, unit_s: float, unit_w: float) -> None:
    band = series.power_envelope(run.power, series.iteration_s(run), _POINTS)
    edges = np.r_[band.time_s, run.summary["simulated_s"]] / unit_s
    canvas.fill_steps(panel, edges, band.min_w / unit_w, band.max_w / unit_w, canvas.PALE_BLUE)
    over = band.where((band.max_w > band.cap_w) & (not caps_the_meter(run.summary)))
    lows_w = over[["min_w", "cap_w"]].max(axis=1)
    canvas.fill_steps(panel, edges, lows_w / unit_w, over.max_w / unit_w, _OVER_COLOUR)
    means = series.power_means(run.power, series.iteration_s(run), _POINTS)
    edges = np.r_[means.time_s, run.summary["simulated_s"]] / unit_s
    canvas.draw_steps(panel, edges, means.mean_w / unit_w, color=canvas.BLUE, linewidth=1)


def _draw_meter(panel: Axes, run: Record, unit_s: float, unit_w: float) -> None:
    """Outline its range, since a second band would hide the first."""
    rows = run.facility.fillna(dict.fromkeys(("min_w", "max_w"), run.facility.mean_w))
    band = series.power_envelope(rows, series.iteration_s(run), _POINTS)
    edges = np.r_[band.time_s, run.summary["simulated_s"]] / unit_s
    for levels_w in (band.min_w, band.max_w):
        canvas.draw_steps(panel, edges, levels_w / unit_w, color=_METER_COLOUR, linewidth=0.9)


def _mark_worst_breach(panel: Axes, run: Record, unit_s: float, unit_w: float) -> list[Line2D]:
    worst = worst_site_breach(run)
    if not worst:
        return []
    peak = (worst.cap_w + worst.excess_w) / unit_w
    return panel.plot(worst.peak_s / unit_s, peak, "v", color=canvas.RED, label="worst breach")


def _fast_forward_note(runs: Runs) -> str:
    stepped_share = min(run.power.stepped_s.sum() / run.power.span_s.sum() for _, run in runs)
    if stepped_share >= _ALL_STEPPED:
        return ""
    part = "a small part"
    if stepped_share > _HARDLY_STEPPED:
        part = percent(stepped_share)
    return (
        f" Lows, highs and phases come from samples that cover {part} of the time, including the"
        " heaviest load. The rest was fast-forwarded, so the true peak may be higher."
    )


def waveform(runs: Runs) -> Chart | None:
    """Draw every change of power over a few iterations."""
    runs = [(label, run) for label, run in runs if len(run.waveform) > 2]
    if not runs:
        return None
    figure, panels = canvas.stacked_panels(runs, 2.4, same_x=False)
    unit_w = _power_axis(panels, _top_w(runs))
    swings = []
    for panel, (label, run) in zip(panels, runs, strict=True):
        times_s = run.waveform.time_s.to_numpy()
        levels_w = run.waveform.power_w.to_numpy()[:-1]  # the last row only marks the end
        start_s = times_s[0]
        unit, unit_ns = canvas.time_unit(times_s[-1] - start_s)
        edges = (times_s - start_s) * SECOND / unit_ns
        canvas.draw_steps(panel, edges, levels_w / unit_w, color=canvas.BLUE, linewidth=1)
        _draw_cap(panel, run, start_s, unit_ns / SECOND, unit_w)
        panel.set(xlabel=f"Time ({unit}) from {start_s:,.0f} s into the run", xlim=(0, edges[-1]))
        swings.append(with_label(watts(np.ptp(levels_w)), label))
    lows_w = [run.waveform.power_w.min() for _, run in runs]
    panels[0].set_ylim(bottom=0.9 * min(lows_w + _caps_w(runs)) / unit_w)
    total = Line2D([], [], color=canvas.BLUE, label="total power")
    canvas.legend(figure, [total, *_cap_handles(runs)])
    caption = (
        "Every change of power in the last iterations of the steady period with the largest swing."
    )
    return canvas.chart(f"Close up, power swings by {first_few(swings)}", caption, figure)


def _caps_w(runs: Runs) -> list[float]:
    return [cap_w for _, run in runs for cap_w in run.power.cap_w.dropna().unique()]


def _top_w(runs: Runs) -> float:
    """The highest peak or cap."""
    peaks_w = [defined(run.summary["power"]["peak_w"]) for _, run in runs]
    return max(peaks_w + _caps_w(runs))


def _power_axis(panels: list[Axes], top_w: float) -> int:
    """Set the y axes to reach just above `top_w`, and return the watts in their unit."""
    unit, unit_w = unit_for(top_w, POWER)
    top = 1.06 * top_w / unit_w
    for panel in panels:
        panel.set(ylabel=f"Power ({unit})", ylim=(0, top or 1))
    return unit_w


def _draw_cap(panel: Axes, run: Record, start_s: float, unit_s: float, unit_w: float) -> None:
    caps = series.cap_steps(run)
    if caps.cap_w.isna().all():
        return
    edges = (np.r_[caps.time_s, run.summary["simulated_s"]] - start_s) / unit_s
    style = {"zorder": 3, "color": canvas.RED, "linestyle": "--", "linewidth": 1.2}
    canvas.draw_steps(panel, edges, caps.cap_w / unit_w, **style)


def _cap_handles(runs: Runs) -> list[Line2D]:
    if not _caps_w(runs):
        return []
    return [Line2D([], [], color=canvas.RED, linestyle="--", label="cap")]
