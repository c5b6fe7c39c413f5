"""Charts across many runs: the ranking of variants, their differences, remedies, and finish times.

Markers and labels repeat what colour says, so that the charts can be read without colour.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from twin.core.errors import counted
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.findings.answer import Answer, StudySummary
from twin.report.findings.cures import remedy_label
from twin.report.formatting import duration
from twin.report.scorecard import BY_KEY, HIGHER, Difference, Entry, Measure, leading
from twin.results.tidy import Summary

_MAX_ROWS = 24
_MAX_BARS = 11  # more do not fit on a first screen
_MAX_HEIGHT_IN = 4.6
_OTHER_COLOUR = "#b4bcc6"


class _Bar(NamedTuple):
    label: str
    length: float
    text: str  # at its end
    colour: str
    hatched: bool


def differences(study: StudySummary) -> Iterator[Chart]:
    """Draw how each variant differs from the first, if several seeds give that an interval."""
    base, *others = study["variants"]
    if len(base["runs"]) < 2:
        return
    others = others[:_MAX_ROWS]
    for measure in (leading(base["runs"]), BY_KEY["jobs.mean_wait_s"], BY_KEY["power.swing_w"]):
        if any(_differs(variant["differences"][measure.key]) for variant in others):
            yield _difference_chart(measure, base, others)


def _differs(difference: Difference | None) -> bool:
    if not difference:
        return False
    return bool(difference["low"] or difference["high"])


def _difference_chart(measure: Measure, base: Entry, others: Sequence[Entry]) -> Chart:
    figure, panel = canvas.one_panel(0.9 + 0.42 * len(others))
    panel.axvline(0, color=canvas.GREY, linewidth=1)
    beyond_noise = 0
    for row, variant in enumerate(others):
        difference = variant["differences"][measure.key]
        if not difference:
            continue
        _draw_difference(panel, row, measure, difference)
        if not difference["noise"]:
            beyond_noise += 1
    panel.set_yticks(range(len(others)), [canvas.row_label(each["label"]) for each in others])
    panel.set(ylim=(len(others) - 0.5, -0.7), xlabel=f"{measure.title}: the difference")
    panel.xaxis.set_major_formatter(FuncFormatter(lambda change, _: measure.write_change(change)))
    panel.xaxis.set_major_locator(MaxNLocator(3))
    panel.margins(x=0.15)
    title = (
        f"{measure.title} differs from {base['label']} by more than noise"
        f" in {beyond_noise} of {len(others)}"
    )
    caption = "The mean difference and its 95% interval. A hollow mark's interval includes zero."
    return canvas.chart(title, caption, figure)


def _draw_difference(panel: Axes, row: int, measure: Measure, difference: Difference) -> None:
    fill = "white" if difference["noise"] else canvas.BLUE
    panel.hlines(row, difference["low"], difference["high"], color=canvas.BLUE)
    panel.plot(difference["mean"], row, "o", color=canvas.BLUE, markerfacecolor=fill)
    text = measure.write_difference(difference)
    panel.annotate(text, (difference["mean"], row), (0, 6), textcoords="offset points", ha="center")


def ranking(answer: Answer) -> Chart | None:
    """Draw a bar for each variant's measure, the best first. Those that cannot win say why."""
    measure = answer.measure
    if not measure or len(answer.variants) < 2:
        return None
    means = [measure.mean(variant["runs"]) for variant in answer.variants]
    winners = [answer.chosen, *answer.tied]

    def place(index: int) -> tuple[bool, bool, float]:
        return index != answer.chosen, index in answer.barred, -measure.better * (means[index] or 0)

    bars = []
    for index in sorted(range(len(means)), key=place)[:_MAX_BARS]:
        text = measure.write(means[index])
        if index in answer.barred:
            text += f"\n{answer.barred[index]}"
        colour = canvas.BLUE if index in winners else _OTHER_COLOUR
        label = answer.variants[index]["label"]
        bars.append(_Bar(label, means[index] or 0, text, colour, hatched=index in answer.barred))
    caption = "Blue is the best, and any that tie with it."
    if answer.barred:
        caption += " A hatched variant cannot win."
    if len(bars) < len(means):
        caption += f" These are the best {len(bars)} of {len(means):,}."
    direction = "higher" if measure.better == HIGHER else "lower"
    return canvas.chart(f"{measure.title}: {direction} is better", caption, _bars(bars, measure))


def remedy_gains(study: StudySummary, answer: Answer) -> Chart | None:
    """Draw the goal's measure with no change, and with each remedy."""
    measure = answer.measure
    remedies = [remedy for remedy in study["remedies"] if remedy["value"] is not None]
    if not remedies or not measure or study["value"] is None:
        return None
    bars = [_Bar("no change", study["value"], measure.write(study["value"]), canvas.GREY, False)]
    for remedy in remedies[: _MAX_BARS - 1]:
        colour = canvas.BLUE if remedy["worthwhile"] else _OTHER_COLOUR
        text = measure.write(remedy["value"])
        if remedy.get("bounds"):
            text += " at best"
        label, _, _ = remedy_label(remedy).partition(" (")  # a PyTorch setting would not fit
        bars.append(_Bar(label, remedy["value"], text, colour, bool(remedy["needs"])))
    figure = _bars(bars, measure)
    figure.axes[0].axvline(study["value"], color=canvas.GREY, linewidth=0.8, zorder=0)
    worthwhile = sum(remedy["worthwhile"] for remedy in remedies)
    title = f"{worthwhile} of {counted(len(remedies), 'change')} tried gain enough to matter"
    caption = "Each bar is a simulation. A hatched one needs a purchase; a grey one gains little."
    if len(remedies) >= _MAX_BARS:
        caption += f" These are the best {_MAX_BARS - 1}."
    return canvas.chart(title, caption, figure)


def _bars(bars: Sequence[_Bar], measure: Measure) -> Figure:
    figure, panel = canvas.one_panel(min(0.9 + 0.55 * len(bars), _MAX_HEIGHT_IN))
    for row, bar in enumerate(bars):
        hatch = "///" if bar.hatched else None
        panel.barh(row, bar.length, 0.7, color=bar.colour, hatch=hatch, edgecolor="white")
        canvas.label_bar(panel, bar.text, bar.length, row)
    panel.set_yticks(range(len(bars)), [canvas.row_label(bar.label) for bar in bars])
    longest = max(bar.length for bar in bars)
    panel.set(ylim=(len(bars) - 0.5, -0.5), xlim=(0, 1.02 * longest or 1), xlabel=measure.title)
    panel.set_xticks([])  # each bar has its value
    panel.spines["bottom"].set_visible(False)
    return figure


def finish_times(summary: Summary) -> Iterator[Chart]:
    """Draw the share of seeds that have finished by each time, for a run with several seeds."""
    if "seeds" not in summary:
        return
    seeds = summary["seeds"]
    ends_s = sorted(run["finish_s"] for run in seeds["runs"] if run["finish_s"] is not None)
    if len(set(ends_s)) < 2:
        return
    figure, panel = canvas.one_panel(2.6)
    shares = np.arange(len(ends_s) + 1) / seeds["count"]
    panel.step([ends_s[0], *ends_s], shares, where="post", color=canvas.BLUE)
    panel.set(ylim=(0, 1.02), xlabel="Time from the start", ylabel="Seeds finished")
    panel.set_yticks([0, 0.5, 0.9], ["0%", "50%", "90%"])
    panel.grid(axis="y", linestyle=":")
    panel.xaxis.set_major_formatter(FuncFormatter(lambda time_s, _: duration(time_s)))
    panel.xaxis.set_major_locator(MaxNLocator(5))
    title = (
        f"{len(ends_s)} of {seeds['count']} seeds finish,"
        f" in {duration(ends_s[0])} to {duration(ends_s[-1])}"
    )
    yield canvas.chart(title, "The share of seeds in which every job has ended by then.", figure)
