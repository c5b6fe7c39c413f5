"""Exports in which the clock changes. The jobs are drawn in UTC, so their true times are known."""

import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from twin.core.time import SECOND
from twin.importers.traces.job_trace import read_trace

HOUR_S = 3600
CHANGES = [  # each zone with the instant of a change, in UTC
    ("Europe/Paris", "2026-03-29T01:00"),
    ("Europe/Paris", "2026-10-25T01:00"),
    ("Europe/London", "2026-10-25T01:00"),
    ("America/Los_Angeles", "2026-03-08T10:00"),
    ("America/Chicago", "2026-11-01T07:00"),
    ("Australia/Melbourne", "2026-04-04T16:00"),
]


def export(zone, change, jobs):
    """Write jobs, given as their submit, start and end in seconds from the change."""
    origin = datetime.fromisoformat(change).replace(tzinfo=UTC)
    lines = ["JobID|Submit|Start|End|ElapsedRaw|AllocTRES"]
    for number, times_s in enumerate(jobs):
        dates = [(origin + timedelta(seconds=each)).astimezone(ZoneInfo(zone)) for each in times_s]
        cells = "|".join(date.replace(tzinfo=None).isoformat() for date in dates)
        lines.append(f"{number}|{cells}|{times_s[2] - times_s[1]}|gres/gpu=1")
    return "\n".join(lines)


def random_jobs(seed):
    rng = random.Random(seed)
    jobs = []
    for submit_s in sorted(rng.randrange(-5 * HOUR_S, 5 * HOUR_S) for _ in range(150)):
        start_s = submit_s + rng.randrange(2 * HOUR_S)
        jobs.append((submit_s, start_s, start_s + rng.randrange(1, 3 * HOUR_S)))
    return jobs


def submits_and_waits_s(history):
    first_ns = history.runs[0].submit_ns
    return [
        ((run.submit_ns - first_ns) / SECOND, (run.start_ns - run.submit_ns) / SECOND)
        for run in history.runs
    ]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("is_given", [True, False])
def test_times_are_true_but_for_the_jobs_that_a_warning_counts(write, zone, change, is_given):
    jobs = random_jobs(zone + change)
    path = write("jobs.txt", export(zone, change, jobs))
    history = read_trace(path, zone=ZoneInfo(zone) if is_given else None)
    true = [(submit - jobs[0][0], start - submit) for submit, start, _ in jobs]
    found = submits_and_waits_s(history)
    assert [submit for submit, _ in found] == [submit for submit, _ in true]
    warnings = " ".join(history.warnings)
    unclear = sum(map(int, re.findall(r"(\d+) jobs? may be in either", warnings)))
    assert sum(one != other for one, other in zip(found, true, strict=True)) <= unclear < 8
    assert "contradicts" not in warnings


@pytest.mark.parametrize("given", [None, "Europe/Paris"])
def test_an_export_in_utc_is_left_as_it_is(write, given):
    jobs = random_jobs(0)
    path = write("jobs.txt", export("UTC", "2026-10-25T01:00", jobs))
    history = read_trace(path, zone=given and ZoneInfo(given))
    assert [wait for _, wait in submits_and_waits_s(history)] == [b - a for a, b, _ in jobs]
    assert ["did not change" in warning for warning in history.warnings] == [True] * bool(given)


def test_a_wait_across_a_change_that_no_job_shows_needs_the_zone(write):
    path = write("jobs.txt", export(*CHANGES[0], [(-4 * HOUR_S, 4 * HOUR_S, 5 * HOUR_S)]))
    assert "set timezone" in read_trace(path).warnings[0]
    history = read_trace(path, zone=ZoneInfo("Europe/Paris"))
    assert (submits_and_waits_s(history), history.warnings) == ([(0, 8 * HOUR_S)], [])


def test_a_run_reads_the_export_in_the_scenarios_timezone(write, simulate):
    write("jobs.txt", export(*CHANGES[0], [(-4 * HOUR_S, 4 * HOUR_S, 5 * HOUR_S)]))
    scenario = {"timezone": "Europe/Paris", "cluster": {"nodes": 1}, "trace": {"file": "jobs.txt"}}
    assert list(simulate(scenario).jobs.recorded_start_s) == [8 * HOUR_S]
