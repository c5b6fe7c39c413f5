"""Charts of why jobs wait, and of each day's waits beside the recorded ones."""

import numpy as np
from matplotlib.patches import Patch

from twin.core.time import DAY, HOUR, MINUTE, SECOND
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.backtest import both_waits_s, tested_baseline
from twin.report.formatting import duration, number, percent, with_label
from twin.report.runs import Runs
from twin.report.wait_causes import WAIT_CAUSES, wait_shares

# A record that is too short for days is drawn by a smaller unit.
_PERIODS = (("day", DAY), ("hour", HOUR), ("minute", MINUTE))
_FEWEST_PERIODS = 3
_ROOM_ABOVE_USUAL = 4  # times the 90th percentile; one job that was held for months would hide all


def wait_causes(runs: Runs) -> Chart | None:
    """Draw the mean wait by cause: a bar for each cause of one run, or a stack for each run."""
    waited = [(label, run) for label, run in runs if wait_shares(run)]
    if not waited:
        return None
    means_s = [run.summary["jobs"]["mean_wait_s"] or 0 for _, run in runs]
    unit, unit_ns = canvas.time_unit(max(means_s))
    lengths = np.array(means_s) * SECOND / unit_ns
    shares = [wait_shares(run) for _, run in runs]
    if len(runs) == 1:
        figure, panel = canvas.one_panel(0.7 + 0.4 * len(shares[0]))
        for row, (name, share) in enumerate(shares[0].items()):
            panel.barh(row, share * lengths[0], color=WAIT_CAUSES[name].colour)
            canvas.label_bar(panel, percent(share), share * lengths[0], row)
        labels = [WAIT_CAUSES[name].label for name in shares[0]]
    else:
        figure, panel = canvas.one_panel(1.3 + 0.4 * len(runs))
        ends = np.zeros(len(runs))
        handles = []
        for name, (label, colour) in WAIT_CAUSES.items():
            widths = lengths * [each.get(name, 0) for each in shares]
            if widths.any():
                panel.barh(range(len(runs)), widths, left=ends, color=colour)
                handles.append(Patch(color=colour, label=label))
                ends += widths
        for row, mean_s in enumerate(means_s):
            canvas.label_bar(panel, duration(mean_s), ends[row], row)
        canvas.legend(figure, handles)
        labels = [label for label, _ in runs]
    panel.set_yticks(range(len(labels)), [canvas.row_label(label) for label in labels])
    panel.invert_yaxis()
    panel.set_xlim(0, panel.get_xlim()[1] * 1.15)  # room for the texts
    panel.set_xlabel(f"Mean wait ({unit})")

    label, run = next(
        (each for each in waited if each[1].summary["policy"] != "recorded"), waited[0]
    )
    name, share = next(iter(wait_shares(run).items()))
    title = with_label(f"{percent(share)} of all waiting is for {WAIT_CAUSES[name].label}", label)
    caption = "Each moment from a job's submission to its first start has one cause."
    return canvas.chart(title, caption, figure)


def waits_by_day(runs: Runs) -> Chart | None:
    """Draw the baseline's mean wait beside the recorded one, by the day of submission."""
    found = tested_baseline(runs)
    if not found:
        return None
    label, run = found
    waits_s = both_waits_s(run)
    submits_s = run.jobs.submit_s[waits_s.index]
    span_ns = (submits_s.max() - submits_s.min()) * SECOND
    fitting = [each for each in _PERIODS if span_ns >= _FEWEST_PERIODS * each[1]]
    if not fitting or not waits_s.any(axis=None):
        return None
    period, period_ns = fitting[0]
    means_s = waits_s.groupby((submits_s * SECOND // period_ns).astype(int)).mean()
    edges = np.arange(means_s.index.min(), means_s.index.max() + 2)
    highest_s = means_s.max(axis=1)
    top_s = min(highest_s.max(), _ROOM_ABOVE_USUAL * highest_s[highest_s > 0].quantile(0.9))
    unit, unit_ns = canvas.time_unit(top_s)
    means = means_s.reindex(edges[:-1]) * SECOND / unit_ns

    figure, panel = canvas.one_panel(2.8)
    canvas.fill_steps(panel, edges, 0, means.recorded, canvas.GREY)
    canvas.draw_steps(panel, edges, means.simulated, color=canvas.ORANGE, linewidth=1.2)
    panel.set(xlabel=f"{period.capitalize()} of submission", ylabel=f"Mean wait ({unit})")
    panel.set_ylim(0, 1.05 * top_s * SECOND / unit_ns)
    simulated = canvas.short(label or "simulated")
    canvas.legend(
        figure,
        [
            Patch(color=canvas.GREY, label="as recorded"),
            Patch(color=canvas.ORANGE, label=simulated),
        ],
    )
    overall_s = waits_s.mean()
    title = (
        f"The mean wait is {duration(overall_s.recorded)} as recorded, and"
        f" {with_label(duration(overall_s.simulated), label or run.summary['policy'])}"
    )
    caption = "Recorded starts play no part in the simulation."
    if top_s < highest_s.max():
        caption += f" The axis cuts off the highest values, of up to {duration(highest_s.max())}."
    test = run.summary.get("backtest")
    if test and test["daily_rank_correlation"] is not None:
        correlation = number(test["daily_rank_correlation"])
        caption = f"The days' rank correlation is {correlation}. {caption}"
    return canvas.chart(title, caption, figure)
