"""The data of a report's timeline, which web/timeline.js draws with BokehJS."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bokeh.util.paths import static_path

from twin.report import occupancy, series
from twin.report.findings.breaches import describe_breach, largest_breaches
from twin.report.formatting import moment, watts
from twin.report.page_data import numbers
from twin.report.time_classes import TIME_CLASSES, gpu_seconds
from twin.results.record import Record

_OVERVIEW_POINTS = 300  # across the page; a phone can show no more
_MAX_QUEUE_STEPS = 4000
_TIME_DIGITS = 10
_BOKEH_BUNDLES = ("bokeh.min.js", "bokeh-api.min.js")


class _Event(NamedTuple):
    """Something that the timeline marks, and to which the reader can go."""

    kind: str  # "breach", "cap", "failure" or "samples"
    text: str
    time_s: float
    start_s: float
    end_s: float


def bokeh_scripts() -> list[str]:
    """Read BokehJS from the installed package, so that the page needs no network."""
    return [(static_path() / "js" / name).read_text(encoding="utf-8") for name in _BOKEH_BUNDLES]


def timeline_data(run: Record) -> dict[str, Any]:
    """Give everything that the timeline draws of a run that has GPU time."""
    period_s = series.iteration_s(run)
    states = series.gpu_states(run)
    states = states[[name for name in TIME_CLASSES if gpu_seconds(run, name)]]
    return {
        "gpus": run.summary["gpus"],
        "warmup_s": float(run.ledger.time_s.min()),
        "end_s": run.summary["simulated_s"],
        "states": _columns(states.assign(time_s=run.ledger.time_s)),
        "queue": _columns(_queue(run)),
        "power": _columns(run.power),
        "overview": _columns(series.power_envelope(run.power, period_s, _OVERVIEW_POINTS)),
        "envelope": _columns(series.close_envelope(run.power, period_s)),
        "means": _columns(series.power_means(run.power, period_s, _OVERVIEW_POINTS)),
        "samples": _columns(run.waveform),
        "caps": _columns(series.cap_steps(run)),
        "coherence": _columns(_coherence(run)),
        "events": [event._asdict() for event in _events(run)],
    }


def _columns(table: pd.DataFrame) -> dict[str, list[float | None]]:
    return {
        name: numbers(table[name], _TIME_DIGITS) if name == "time_s" else numbers(table[name])
        for name in table.columns
    }


def _queue(run: Record) -> pd.DataFrame:
    """The queue from each change on or, if there are very many, the longest in each short span."""
    queue = occupancy.waiting_jobs(run)
    table = pd.DataFrame({"time_s": queue.times_s, "jobs": queue.values})
    if len(table) <= _MAX_QUEUE_STEPS:
        return table
    edges_s = np.linspace(0, run.summary["simulated_s"], _MAX_QUEUE_STEPS, endpoint=False)
    spans = np.searchsorted(edges_s, queue.times_s, side="right") - 1
    longest = queue.at(edges_s)
    np.maximum.at(longest, spans, queue.values)
    return pd.DataFrame({"time_s": edges_s, "jobs": longest})


def _coherence(run: Record) -> pd.DataFrame:
    """Its value from each time on. It is missing wherever the jobs' phases were not measured."""
    row_s = run.power.span_s.max()  # coherence has rows as long, and dates them by their middle
    rows = run.coherence[["r1", "floor"]].round(3).assign(time_s=run.coherence.time_s - row_s / 2)
    longest_step_s = max(1.5 * row_s, series.iteration_s(run))  # short rows are not all measured
    is_last = ~(-rows.time_s.diff(-1) < longest_step_s)
    gaps = pd.DataFrame({"time_s": rows.time_s[is_last] + row_s})
    return pd.concat([rows, gaps]).sort_values("time_s")


def _events(run: Record) -> Iterator[_Event]:
    for breach in largest_breaches(run):
        end_s = breach.time_s + breach.span_s
        yield _Event("breach", describe_breach(breach), breach.peak_s, breach.time_s, end_s)
    for time_s, cap_w in series.cap_steps(run).to_numpy()[1:].tolist():
        change = "is lifted" if np.isnan(cap_w) else f"becomes {watts(cap_w)}"
        yield _Event("cap", f"The cap {change} at {moment(time_s)}", time_s, time_s, time_s)
    for time_s, node in run.failures.to_numpy().tolist():
        text = f"Node {node:.0f} fails at {moment(time_s)}"
        yield _Event("failure", text, time_s, time_s, time_s)
    if len(run.waveform) > 2:
        start_s, end_s = run.waveform.time_s.iloc[[0, -1]].tolist()
        text = f"Every change of power, from {moment(start_s)}"
        yield _Event("samples", text, (start_s + end_s) / 2, start_s, end_s)
