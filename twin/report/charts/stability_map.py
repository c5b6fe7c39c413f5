"""The map of where the jobs are stable: loop delay against gain."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from twin.core.time import SECOND
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.stability import loop_name, position_text
from twin.report.formatting import duration
from twin.report.runs import Runs
from twin.results.summary import UNSTABLE_VERDICTS, Stability, defined

# Each region's column, the value above which it applies, and its colour. Earlier ones cover later.
_REGIONS = {
    "hunting": ("hunting_gain", 1, "#cdbfe6"),
    "locked": ("locking_per_s", 0, "#f2b3b3"),
    "clustered": ("clustering_per_s", 0, "#fbe3b0"),
}
_POINTS: dict[str, dict[str, Any]] = {
    "calm": {"marker": "o", "color": canvas.BLUE},
    "clustered": {"marker": "^", "color": "#b87400"},
    "locked": {"marker": "X", "color": canvas.RED},
    "hunting": {"marker": "D", "color": "#5e3c99"},
    "unknown": {"marker": "o", "color": canvas.GREY, "markerfacecolor": "none"},
}
_POINT_LABELS = {"unknown": "too short"}


def stability_map(runs: Runs) -> Chart | None:
    """Draw the theory's unstable regions, the simulated points, and the site with its margin."""
    mapped = [run for _, run in runs if len(run.stability_map)]
    if not mapped:
        return None
    run = mapped[0]  # only a single run has a map
    table = run.stability_map
    theory = defined(run.summary["power"]["stability"])
    gain = "gain" if table.gain.any() else "integral_gain"
    unit, unit_ns = canvas.time_unit(table.delay_s.max())
    table = table.assign(x=table.delay_s * SECOND / unit_ns, y=table[gain])

    figure, panel = canvas.one_panel(3.5)
    panel.set(yscale="log", xlabel=f"Delay ({unit})", ylabel=gain.replace("_", " ").capitalize())
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panel.yaxis.set_minor_formatter(NullFormatter())
    simulated = table[table.kind == "simulated"]
    handles = [
        *_draw_regions(panel, table[table.kind == "theory"]),
        *_draw_points(panel, simulated),
        _draw_site(panel, table[table.kind == "site"].iloc[0], theory),
    ]
    canvas.legend(figure, handles)

    caption = (
        f"Theory predicts the shaded regions for {loop_name(theory)}, and stability in the white."
        " They allow for the sensor's lag. The line runs from this site to its critical gain."
    )
    if table.gain.any() and table.integral_gain.any():
        caption += " The integral gain is scaled with the gain."
    if len(simulated):
        length = duration(simulated.simulated_s.min())
        caption += (
            f" Each mark is a simulation of the same jobs for {length}, from random phases."
            " It is calm if the swing stays small, even if the jobs form groups."
        )
    else:
        caption += " The jobs are too many to simulate other points: use twin sweep for that."
    if theory["scattered"]:
        caption += " The simulations include phase scattering, and the theory does not."
    return canvas.chart(position_text(theory), caption, figure)


def _draw_regions(panel: Axes, grid: pd.DataFrame) -> list[Patch]:
    handles = []
    is_covered = pd.Series(False, index=grid.index)
    for layer, (verdict, (column, threshold, colour)) in enumerate(_REGIONS.items()):
        applies = grid[column] > threshold
        if not (applies & ~is_covered).any():
            continue
        is_covered |= applies
        excess = grid.pivot_table(column, index="y", columns="x") - threshold
        panel.contourf(
            excess.columns, excess.index, excess, [0, np.inf], colors=[colour], zorder=-layer
        )
        handles.append(Patch(color=colour, label=f"theory: {verdict}"))
    panel.set(xlim=(grid.x.min(), grid.x.max()), ylim=(grid.y.min(), grid.y.max()))
    return handles


def _draw_points(panel: Axes, points: pd.DataFrame) -> list[Line2D]:
    if points.empty:
        return []
    # As in the rest of the report, jobs that no controller holds together count as calm.
    is_named = points.verdict.isin([*UNSTABLE_VERDICTS, "unknown"])
    verdicts = points.verdict.where(is_named, "calm")
    handles = []
    for verdict, style in _POINTS.items():
        alike = points[verdicts == verdict]
        if len(alike):
            label = f"simulated: {_POINT_LABELS.get(verdict, verdict)}"
            handles += panel.plot(alike.x, alike.y, linestyle="", label=label, **style)
    return handles


def _draw_site(panel: Axes, site: "pd.Series[Any]", theory: Stability) -> Line2D:
    if theory["margin"]:
        ends = [site.y, site.y * theory["margin"]]
        line: dict[str, Any] = {"color": "black", "linewidth": 1.2, "clip_on": False}
        panel.plot([site.x, site.x], ends, marker="_", markevery=[1], markersize=10, **line)
    [star] = panel.plot(
        site.x,
        site.y,
        "*",
        color="black",
        markeredgecolor="white",
        markersize=16,
        clip_on=False,
        zorder=5,
        label="this site",
    )
    return star
