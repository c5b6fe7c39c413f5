"""The first screen of a single run."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from examples import ONE_JOB

from twin.cli.terminal import answer_lines
from twin.report.charts.phases import coherence
from twin.report.findings.run_answer import run_answer

NO_CONTROL = {"gain": 0, "integral_gain": 0}
RACK = {"name": "rack", "nodes_each": 1, "cap": "2.5 kW", "control": NO_CONTROL}
CAPPED = {"power": {"cap": "3 kW", "control": NO_CONTROL, "domains": [RACK]}}


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ("throughput", "37.5% of the GPU time does useful work"),
        ("wait", "no job had to wait"),
        ("swing", "over the site's cap for 60 s of 80 s, and swings by 1.6 kW"),
    ],
)
def test_the_answer_follows_the_goal_and_never_hides_a_breach(simulate, goal, words):
    answer = run_answer(simulate(ONE_JOB, CAPPED | {"goal": goal, "question": "Well?"}))
    assert answer.question == "Well?"
    assert words in answer.findings[0]
    assert 3 <= len(answer.key_figures) <= 5
    assert "600 W over the site's 3 kW cap, at 0 s; it lasts 3 s" in answer.findings[1]
    assert "rack by 16.0%" in answer.findings[1]


def test_an_older_run_without_breaches_still_names_its_domains(simulate):
    older = replace(simulate(ONE_JOB, CAPPED), breaches=pd.DataFrame())
    assert run_answer(older).findings[1] == "These domains peak over their caps: rack by 16.0%."


@pytest.mark.parametrize(
    ("accuracy", "words"),
    [
        ({"utilization": 0.0123, "energy": 0}, "changed utilization by up to 1.23% of"),
        ({"utilization": 1e-7, "energy": 0.02}, "up to 0.01% and energy by up to 2%"),
    ],
)
def test_the_error_of_fast_forwarding_is_given_if_there_is_one(simulate, tmp_path, accuracy, words):
    run = simulate(ONE_JOB)
    assert run_answer(run).accuracy == ""
    run.summary["accuracy"] = accuracy
    assert words in " ".join(answer_lines(run_answer(run)))
    page = (run.save(tmp_path / "out") / "report.html").read_text(encoding="utf-8")
    assert words in page[: page.index("</header>")]


def test_calm_jobs_that_are_often_in_step_are_said_to_be(simulate, styled):
    run = simulate(ONE_JOB, {"jobs.a.count": 2})
    run.summary["power"]["verdict"] = "calm"
    rows = run.coherence.index
    run.coherence["r1"] = [0.98 if row < len(rows) * 0.75 else 0.3 for row in rows]
    words = "in step for 75% of the measured time"
    assert words in " ".join(run_answer(run).findings)
    assert words in coherence([("", run)]).title


FEED = {
    "goal": "swing",
    "duration": "80 s",
    "power": {"cap": "1 MW", "cap_at": "meter", "cooling": {}},
    "jobs.a.count": 100,
}


def test_a_full_site_behind_a_cap_at_the_meter_leads_to_a_sizing(simulate):
    run = simulate(ONE_JOB, FEED)
    command = run_answer(run).next_step.command
    assert re.fullmatch(r"twin size \S+ --most cluster.nodes=\d+,\d+ --target '.*<=1 MW'", command)
    assert not [each for each in run.summary["warnings"] if "waits" in each]
    other_goal = simulate(ONE_JOB, FEED | {"goal": "wait"})
    assert [each for each in other_goal.summary["warnings"] if "never started" in each]


def test_the_mean_of_a_cap_that_changes_is_not_called_the_cap(simulate):
    events = [{"at": "40 s", "set": {"power.cap": "2 MW"}}]
    answer = run_answer(simulate(ONE_JOB, FEED | {"events": events}))
    assert "within its cap" in answer.findings[0]
