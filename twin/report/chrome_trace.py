"""A stored run as Chrome trace JSON, which Perfetto opens. Its times are in microseconds."""

import json
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import Any, NamedTuple

import pandas as pd

from twin.report.time_classes import TIME_CLASSES, gpu_seconds
from twin.results.record import Record

Event = dict[str, Any]

# The format groups tracks by process id, so each group of tracks is given one.
_RUNNING = 1
_WAITING = 2
_GPUS = 3
_POWER = 4
_SERVICES = 5
_GROUP_NAMES = {
    _RUNNING: "Running jobs",
    _WAITING: "Waiting jobs",
    _GPUS: "GPUs by use",
    _POWER: "Power",
    _SERVICES: "Services",
}


class _Slice(NamedTuple):
    """A time during which one job waited or ran."""

    start_s: float
    end_s: float
    details: dict[str, Any]


class _Counter(NamedTuple):
    """A quantity over time."""

    pid: int
    name: str
    unit: str
    times_s: pd.Series
    values: pd.Series


def chrome_trace(run: Record) -> str:
    """Format the run's jobs as slices, and its GPU use, power and services as counters."""
    events = list(_job_events(run))
    for counter in _counters(run):
        events += _counter_events(counter, run.summary["simulated_s"])
    group_names = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": _GROUP_NAMES[pid]}}
        for pid in sorted({event["pid"] for event in events})
    ]
    lines = ",\n".join(json.dumps(event, allow_nan=False) for event in (*group_names, *events))
    return f'{{"traceEvents": [\n{lines}\n]}}\n'


def _microseconds(time_s: float) -> int:
    return round(time_s * 1e6)


def _job_events(run: Record) -> Iterator[Event]:
    jobs = run.jobs[run.jobs.state != "rejected"]
    times = jobs[["submit_s", "start_s", "end_s"]].fillna(run.summary["simulated_s"])
    details = [
        {str(key): value for key, value in row.items() if not pd.isna(value)}
        for row in jobs.to_dict("records")
    ]
    yield from _slice_events(_RUNNING, map(_Slice, times.start_s, times.end_s, details))
    requests = [{key: job[key] for key in ("name", "gpus", "priority")} for job in details]
    yield from _slice_events(_WAITING, map(_Slice, times.submit_s, times.start_s, requests))


def _slice_events(pid: int, slices: Iterable[_Slice]) -> Iterator[Event]:
    """Put each slice on the first track that is free, since slices of a track may not overlap."""
    busy: list[tuple[int, int]] = []  # a heap of when a track becomes free, and its number
    free: list[int] = []  # a heap of track numbers
    for each in sorted(slices, key=lambda each: each.start_s):
        start_us = _microseconds(each.start_s)
        end_us = _microseconds(each.end_s)
        if start_us >= end_us:
            continue
        while busy and busy[0][0] <= start_us:
            _, freed = heappop(busy)
            heappush(free, freed)
        track = heappop(free) if free else len(busy)
        heappush(busy, (end_us, track))
        yield {
            "ph": "X",
            "name": each.details["name"],
            "ts": start_us,
            "dur": end_us - start_us,
            "pid": pid,
            "tid": 10 * (track + 1) + pid,  # no two processes may share a thread id
            "args": each.details,
        }


def _counters(run: Record) -> Iterator[_Counter]:
    ledger = run.ledger[run.ledger.span_s > 0]
    for name, time_class in TIME_CLASSES.items():
        if gpu_seconds(run, name):
            gpus = ledger[f"{name}_gpu_s"] / ledger.span_s
            yield _Counter(_GPUS, time_class.label, "GPUs", ledger.time_s, gpus)
    for key in ("mean", "min", "max", "cap"):
        yield _Counter(_POWER, key, "W", run.power.time_s, run.power[f"{key}_w"])
    for service, rows in run.services.groupby("name"):
        for key in ("demand", "held"):
            yield _Counter(_SERVICES, f"{service} {key}", "GPUs", rows.time_s, rows[f"{key}_gpus"])


def _counter_events(counter: _Counter, end_s: float) -> Iterator[Event]:
    known = counter.values.notna()
    points = list(zip(counter.times_s[known], counter.values[known].astype(float), strict=True))
    if points:
        # A counter's line stops at its last point, so repeat that value at the end of the run.
        _, last_value = points[-1]
        points.append((end_s, last_value))
    for time_s, value in points:
        yield {
            "ph": "C",
            "name": counter.name,
            "pid": counter.pid,
            "ts": _microseconds(time_s),
            "args": {counter.unit: value},
        }
