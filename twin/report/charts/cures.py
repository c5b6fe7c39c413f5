"""The chart of swing against yearly cost, with a mark for each cure and size that was simulated."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from twin.core.units import POWER, digits, unit_for
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.answer import StudySummary
from twin.report.findings.cures import cost_text, remedy_label
from twin.report.findings.power import GRID_LIMITS
from twin.report.scorecard import Entry

_MARKERS = "osD^vPX"
_MOST_SERIES = 9  # more would leave the legend no room
_DECADES = 4  # of cost that the axis shows; smaller amounts stand near zero
_MOST_TICKS = 6
_COST_UNITS = ((1e9, "bn"), (1e6, "M"), (1e3, "k"), (1, ""))


class _Mark(NamedTuple):
    cost: float
    power_w: float
    is_enough: bool


def cure_costs(cures: Mapping[str, Any]) -> Chart | None:
    """Draw the most broken of the grid's figures against the cost of each cure, at every size."""
    limits = cures["limits"]
    start = limits["without_battery"] or limits["unchanged"]
    name = max(start["grid_use"], key=start["grid_use"].get)
    limit_w = limits["limit_w"][name]

    def marks(points: Sequence[Entry]) -> list[_Mark]:
        return [
            _Mark(each["yearly_cost"]["total"], each["grid_use"][name] * limit_w, each["meets"])
            for each in points
            if each["yearly_cost"]["total"] is not None and name in each["grid_use"]
        ]

    series = {cure: marks(sizes) for cure, sizes in limits["sizes"].items()}
    for remedy in cures["remedies"]:
        if " + ".join(remedy["parts"]) not in limits["sizes"]:
            series[remedy_label(remedy)] = marks([remedy])
    best = next((remedy for remedy in cures["remedies"] if remedy["worthwhile"]), None)
    title = "No cure with a price improves on the site as it is"
    ringed = marks([best]) if best else []
    if best and ringed:
        title = f"The cheapest cure that is enough {cost_text(best['yearly_cost'])}"
    caption = "Each mark is a simulated size of a cure. A filled one is enough; the best is ringed."
    figure_name = f"Worst {GRID_LIMITS[name]}"
    start_w = start["grid_use"][name] * limit_w
    return _chart(series, ringed, start_w, limit_w, figure_name, title, caption)


def swing_costs(study: StudySummary) -> Chart | None:
    """Draw the typical swing against the cost of each remedy, for a site with no limit to meet."""
    series = {}
    for remedy in study["remedies"]:
        cost = remedy.get("yearly_cost", {}).get("total")  # older folders have none
        marks = [] if cost is None else [_Mark(cost, remedy["value"], remedy["worthwhile"])]
        series[remedy_label(remedy)] = marks
    if not any(mark.cost for marks in series.values() for mark in marks):
        return None
    title = "What each remedy costs, and the swing that it leaves"
    caption = "Each mark is a simulation. A hollow one gains little."
    return _chart(series, [], study["value"], None, "Typical swing", title, caption)


def _chart(
    series: Mapping[str, Sequence[_Mark]],
    ringed: Sequence[_Mark],
    start_w: float,
    limit_w: float | None,
    figure_name: str,
    title: str,
    caption: str,
) -> Chart | None:
    drawn = dict([(label, marks) for label, marks in series.items() if marks][:_MOST_SERIES])
    if not drawn:
        return None
    unit, unit_w = unit_for(start_w, POWER)
    figure, panel = canvas.one_panel(4)
    handles = []
    styles = zip(cycle(canvas.SERIES), cycle(_MARKERS), strict=False)
    for (label, marks), (colour, marker) in zip(drawn.items(), styles, strict=False):
        by_swing = sorted(marks, key=lambda mark: (-mark.power_w, mark.cost))
        costs = [mark.cost for mark in by_swing]
        powers = [mark.power_w / unit_w for mark in by_swing]
        fills = [colour if mark.is_enough else "white" for mark in by_swing]
        panel.plot(costs, powers, color=colour, linewidth=0.8)
        panel.scatter(
            costs, powers, 26, fills, marker=marker, edgecolors=colour, zorder=3, clip_on=False
        )
        handles.append(Line2D([], [], color=colour, marker=marker, label=canvas.short(label, 36)))
    for mark in ringed:
        panel.scatter(mark.cost, mark.power_w / unit_w, 200, "none", edgecolors="black", zorder=4)
    handles.append(
        panel.axhline(start_w / unit_w, color=canvas.GREY, linestyle=":", label="no cure")
    )
    if limit_w:
        line = panel.axhline(limit_w / unit_w, color=canvas.RED, linestyle="--", label="limit")
        handles.append(line)
    _cost_axis(panel, [mark.cost for marks in drawn.values() for mark in marks])
    panel.set_ylabel(f"{figure_name} at the meter ({unit})")
    panel.set_ylim(bottom=0)
    canvas.legend(figure, handles)
    unpriced = [label for label, marks in series.items() if not marks]
    if unpriced:
        caption += f" Not drawn, for lack of a price: {', '.join(unpriced)}."
    return canvas.chart(title, caption, figure)


def _cost_axis(panel: Axes, costs: Sequence[float]) -> None:
    """Cures differ in cost by factors of hundreds, and some cost nothing or save money."""
    sizes = [abs(cost) for cost in costs if cost] or [1.0]
    least = max(min(sizes), max(sizes) / 10**_DECADES)
    linear_within = 10.0 ** math.floor(math.log10(least) - 1)
    panel.set_xscale("symlog", linthresh=linear_within)
    panel.set_xlim(2 * min(*costs, -linear_within / 8), 2 * max(*costs, linear_within))
    # The first power of ten would crowd the tick at zero.
    decades = [linear_within * 10**power for power in range(1, _DECADES + 3)]
    low, high = panel.get_xlim()
    ticks = [tick for tick in (*(-each for each in decades), *decades) if low < tick < high]
    if len(ticks) > _MOST_TICKS:
        ticks = [tick for tick in ticks if abs(tick) in decades[::2]]
    panel.set_xticks([0, *ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    panel.xaxis.set_major_formatter(FuncFormatter(lambda cost, _: _short_amount(cost)))
    panel.set_xlabel("Yearly cost (logarithmic)")


def _short_amount(cost: float) -> str:
    size, suffix = next((unit for unit in _COST_UNITS if abs(cost) >= unit[0]), _COST_UNITS[-1])
    return f"{digits(cost / size)}{suffix}".replace("-", "−")
