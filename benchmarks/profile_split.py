"""twin's split of profiler traces beside that of Holistic Trace Analysis (HTA).

HTA is not a dependency. In a separate environment: pip install . HolisticTraceAnalysis "pandas<3"

Usage: python benchmarks/profile_split.py TRACE.json.gz...
"""

import gzip
import json
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hta.trace_analysis import TraceAnalysis

from twin.study.inspect import inspect


def _twin_percents(path: Path) -> list[float]:
    """In HTA's three classes: compute, other GPU work, and idle."""
    shares = inspect(path)["shares"]
    other = shares["communication"] + shares["copy"]
    return [100 * shares["compute"], 100 * other, 100 * (shares["data_wait"] + shares["host"])]


def _twin_percents_within(path: Path, start_us: float, length_us: float) -> list[float]:
    """The same, for a copy of the trace whose only step is this window."""
    trace = json.loads(gzip.decompress(path.read_bytes()))
    events = [each for each in trace["traceEvents"] if "ProfilerStep" not in each.get("name", "")]
    step = {"ph": "X", "name": "ProfilerStep#1", "ts": start_us, "dur": length_us}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "trace.json")
        copy.write_text(json.dumps({"traceEvents": [*events, step]}))
        return _twin_percents(copy)


def _cell(percents: Sequence[float]) -> str:
    return " / ".join(f"{percent:.1f}" for percent in percents)


def _row(path: Path) -> str:
    analysis = TraceAnalysis({0: str(path)}, str(path.parent), include_last_profiler_step=True)
    hta = analysis.get_temporal_breakdown(visualize=False).iloc[0]
    hta_percents = [hta[f"{name}_time_pctg"] for name in ("compute", "non_compute", "idle")]
    events = analysis.t.get_trace(0)
    start_us = float(analysis.t.min_ts) + float(events.ts[events.stream != -1].min())
    in_window = _twin_percents_within(path, start_us, hta["kernel_time(us)"])
    cells = map(_cell, (_twin_percents(path), in_window, hta_percents))
    return f"| {path.name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    logging.disable()
    print("| Trace | twin | twin, in HTA's window | HTA |")
    for argument in sys.argv[1:]:
        print(_row(Path(argument).resolve()))
