"""The chart of a price that varies, above the power that was bought at it."""

import numpy as np

from twin.core.units import POWER, unit_for
from twin.report import series
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.formatting import money
from twin.report.runs import Runs
from twin.results.summary import defined

_POINTS = 240  # across the chart


def prices(runs: Runs) -> Chart | None:
    """Draw the price of energy and the power at the meter over time, for a single run."""
    if len(runs) != 1:
        return None
    [(_, run)] = runs
    if "price_per_kwh" not in run.power or not run.summary["bill"]["kwh"]:
        return None
    figure = canvas.blank(3.4)
    above, below = figure.subplots(2, sharex=True)
    unit_s = canvas.time_axis(below, runs)
    end_s = run.summary["simulated_s"]

    edges = np.r_[run.power.time_s, end_s] / unit_s
    canvas.draw_steps(above, edges, run.power.price_per_kwh, color=canvas.ORANGE, linewidth=1)
    above.axhline(0, color=canvas.GREY, linewidth=0.6)
    above.set_ylabel("Price of a kWh")

    metered = run.facility if len(run.facility) else run.power
    means = series.power_means(metered, series.iteration_s(run), _POINTS)
    unit, unit_w = unit_for(means.mean_w.max(), POWER)
    edges = np.r_[means.time_s, end_s] / unit_s
    canvas.draw_steps(below, edges, means.mean_w / unit_w, color=canvas.BLUE, linewidth=1)
    below.set(ylabel=f"Meter ({unit})", ylim=(0, 1.1 * means.mean_w.max() / unit_w))

    bill = run.summary["bill"]
    paid = defined(bill["energy"]) / bill["kwh"]
    mean = float(np.average(run.power.price_per_kwh, weights=run.power.span_s))
    title = f"The site paid {money(paid)} for a kWh; a steady load would have paid {money(mean)}"
    caption = "The curves are thinned for drawing. The bill is the exact integral of their product."
    return canvas.chart(title, caption, figure)
