"""The winner of a comparison or a sweep, and the sentence that names it."""

import json
import shlex
from dataclasses import replace
from itertools import permutations

import pytest
from examples import ONE_JOB
from typer.testing import CliRunner

import twin
from twin.cli.main import app
from twin.report.findings.studies import ANSWERS

# With fifo, `long` starts at once and the others wait 100 s and 110 s: a mean of 70 s.
# With sjf, the waits are 0 s, 10 s and 20 s. Only priority_backfill starts `urgent` first.
QUEUE = """
question: Who goes first?
goal: wait
cluster: {nodes: 1}
jobs:
  - {name: long, gpus: 8, duration: 100 s}
  - {name: short, gpus: 8, duration: 10 s}
  - {name: urgent, gpus: 8, duration: 10 s, priority: 9}
"""
POLICIES = ("fifo", "sjf", "priority_backfill")
STUDIES = pytest.mark.parametrize("study", [twin.compare, twin.sweep])


def answer(result):
    runs = [(variant.label, variant.runs[0]) for variant in result.variants]
    return ANSWERS[result.KIND](result.summary, runs)


def winners(result):
    """The labels of the best variant, and of those that tie with it."""
    best = result.summary["best"]
    labels = [variant["label"] for variant in result.summary["variants"]]
    return labels[best["index"]], {labels[index] for index in best["tied"]}


@pytest.fixture
def load(write):
    return lambda text, overrides=None: twin.load(write("s.yaml", text), overrides)


@STUDIES
@pytest.mark.parametrize("seeds", [1, 2])
def test_the_winner_and_its_sentence_do_not_depend_on_the_variants_order(load, study, seeds):
    for order in permutations(POLICIES):
        result = study(load(QUEUE), {"scheduler.policy": order}, seeds=seeds)
        assert winners(result) == ("sjf", set())
        assert answer(result).findings[0] == (
            "Choose sjf: mean wait is 10 s, 75.0% less than with priority_backfill;"
            " no main figure is clearly worse."
        )


def test_a_tie_has_the_same_winner_in_any_order(load):
    for order in permutations(POLICIES):
        result = twin.compare(load(QUEUE), {"scheduler.policy": order}, goal="throughput")
        assert winners(result) == ("fifo", {"sjf", "priority_backfill"})
        assert answer(result).findings[0].startswith("It is a tie")


@STUDIES
def test_another_goal_ranks_by_its_own_measure_and_drops_the_scenarios_question(load, study):
    scenario = load(QUEUE, {"duration": "15 s"})
    vary = {"scheduler.policy": POLICIES}
    assert answer(study(scenario, vary)).question == "Who goes first?"
    result = study(scenario, vary, goal="throughput")
    # The GPUs are always busy, so only the work's priority tells the policies apart.
    assert result.summary["best"] == {"index": 2, "measure": "priority_weighted_gpu_s", "tied": []}
    assert answer(result).question == "Which variant does the most useful work?"
    assert result.summary["command"].count("--goal throughput") == 1


def test_raising_a_priority_is_no_gain_in_throughput(load):
    scenario = load(QUEUE, {"duration": "15 s", "goal": "throughput"})
    assert twin.compare(scenario, {"jobs.long.priority": [1, 5]}).summary["best"]["tied"]


def test_a_smaller_cluster_does_not_win_throughput_by_being_busier(load):
    result = twin.compare(load(QUEUE), {"cluster.nodes": [1, 2]}, goal="throughput")
    assert winners(result) == ("nodes 2", set())
    assert "time to finish is 100 s, 16.7% less" in answer(result).findings[0]
    assert "number of GPUs is 16 against 8" in answer(result).findings[0]


MODEL = """
cluster: {nodes: 4}
jobs: [{name: a, gpus: 32, model: llama-3-8b, global_batch: 64, iterations: 3, recompute: none}]
"""


@STUDIES
def test_recomputation_does_not_win_by_keeping_the_gpus_busier(load, study):
    result = study(load(MODEL), {"jobs.a.recompute": ["full", "none"]})
    full, none = (each["runs"][0]["utilization"] for each in result.summary["variants"])
    assert full > none
    assert winners(result) == ("none", set())
    assert "utilization" not in answer(result).findings[0]


def test_scenarios_are_ranked_by_tokens_only_if_a_token_takes_different_compute(load):
    def measure(overrides):
        scenarios = {"first": load(MODEL), "second": load(MODEL, overrides)}
        return twin.compare(scenarios).summary["best"]["measure"]

    assert measure({"jobs.a.recompute": "full"}) == "models.tokens_per_s"
    assert measure({"fabric.nic": "10 Gb/s"}) == "utilization"


def test_swing_is_judged_at_the_meter_if_a_floor_hides_it_there(load):
    scenario = load(ONE_JOB, {"goal": "swing"})
    result = twin.compare(scenario, {"power.floor": [None, {"level": "3 kW"}]})
    assert result.summary["best"] == {"index": 1, "measure": "facility.swing_w", "tied": []}


@STUDIES
@pytest.mark.parametrize("goal", ["throughput", "wait"])
def test_a_variant_cannot_win_by_rejecting_work(load, study, goal):
    scenario = load(QUEUE, {"jobs.long.gpus": 16, "jobs.short.gpus": 16})
    result = study(scenario, {"cluster.nodes": [1, 2]}, goal=goal)
    assert winners(result) == ("nodes 2", set())
    assert "nodes 1 rejects 2 jobs" in answer(result).findings[0]


@STUDIES
def test_a_variant_cannot_win_by_leaving_jobs_unstarted(load, study):
    # With fifo only `long` starts, so the mean wait of the started jobs is 0 s.
    result = study(load(QUEUE, {"duration": "50 s"}), {"scheduler.policy": POLICIES})
    assert result.summary["variants"][0]["runs"][0]["jobs"]["mean_wait_s"] == 0
    assert winners(result) == ("sjf", set())
    assert "fifo never starts 2 jobs" in answer(result).findings[0]


def test_one_more_job_in_the_last_queue_does_not_undo_a_far_shorter_wait(load):
    # fifo starts all 11 jobs, ten of them after 60 s or more. priority_backfill starts the nine
    # short ones within 8 s, and then `endless`, which keeps `long` waiting.
    jobs = [
        {"name": "long", "gpus": 8, "duration": "60 s"},
        {"name": "short", "count": 9, "gpus": 8, "duration": "1 s", "priority": 3},
        {"name": "endless", "gpus": 8, "duration": "1 h", "priority": 2},
    ]
    scenario = load(QUEUE, {"jobs": jobs, "duration": "100 s"})
    result = twin.compare(scenario, {"scheduler.policy": ["fifo", "priority_backfill"]})
    assert list(result.table["jobs.unstarted"]) == [0, 1]
    assert winners(result) == ("priority_backfill", set())


@pytest.mark.parametrize(("error", "tied"), [(0, []), (0.002, []), (0.02, [0])])
def test_a_difference_within_the_error_of_fast_forwarding_is_a_tie(load, error, tied):
    def stored(communication):
        run = twin.run(load(ONE_JOB, {"jobs.a.communication": communication}))
        accuracy = {"utilization": error, "energy": 0}
        return replace(run, summary=run.summary | {"accuracy": accuracy})

    result = twin.compare({"slow": stored("1.04 s"), "fast": stored("1 s")})  # 1% apart
    assert result.summary["best"] == {"index": 1, "measure": "utilization", "tied": tied}
    assert ("within the error of fast-forwarding" in answer(result).findings[0]) == bool(tied)


def test_stored_runs_are_ranked_by_the_goal_that_they_state(load):
    runs = {name: twin.run(load(QUEUE, {"scheduler.policy": name})) for name in POLICIES}
    result = twin.compare(runs)
    assert winners(result) == ("sjf", set())
    assert answer(result).question == "Who goes first?"


@STUDIES
def test_long_settings_get_short_labels_that_tell_them_apart(load, study):
    gpus = [
        {"base": "h100-sxm", "idle_power": "50 W", "compute_power": f"{w} W"} for w in (600, 650)
    ]
    result = study(load(ONE_JOB), {"cluster.gpu": gpus})
    assert [variant["label"] for variant in result.summary["variants"]] == ["600 W", "650 W"]
    result = study(load(ONE_JOB), {"name": [f"{'word ' * 50}{end}" for end in "ab"]})
    labels = [variant["label"] for variant in result.summary["variants"]]
    assert len(set(labels)) == 2
    assert max(map(len, labels)) <= 40


@STUDIES
def test_each_variants_command_repeats_its_run(load, study, tmp_path):
    scenario = load(ONE_JOB, {"jobs.a.jitter": 0.2, "seed": 3})
    result = study(scenario, {"jobs.a.compute": ["1 s", "2 s"]})
    for number, variant in enumerate(result.summary["variants"]):
        _, *arguments = shlex.split(variant["command"])
        out = str(tmp_path / str(number))
        printed = CliRunner().invoke(app, [*arguments, "--json", "--no-report", "--out", out])
        assert json.loads(printed.stdout) == variant["runs"][0]


@pytest.mark.parametrize("verb", ["compare", "sweep"])
def test_the_commands_take_a_goal_and_refuse_an_unknown_one(write, tmp_path, verb):
    words = [verb, str(write("s.yaml", QUEUE)), "--vary", "scheduler.policy=fifo,sjf", "--json"]
    words += ["--no-report", "--workers", "1", "--out", str(tmp_path / "out")]
    refused = CliRunner().invoke(app, [*words, "--goal", "wiat"])
    assert 'Did you mean "wait"?' in str(refused.exception)
    printed = CliRunner().invoke(app, [*words, "--goal", "throughput"])
    assert json.loads(printed.stdout)["best"] == {"index": 0, "measure": "utilization", "tied": [1]}


def test_advice_follows_the_scenarios_goal_and_shows_a_cut_as_less(load):
    result = twin.advise(load(QUEUE))
    assert "from 70 s to 10 s, which is 85.7% less waiting" in answer(result).findings[0]


def test_a_size_that_just_misses_is_not_shown_as_equal_to_its_limit(load):
    scenario = load(ONE_JOB, {"jobs.a.iterations": 2})
    # Each further node adds 700 W to a peak of 3,600 W on two nodes.
    result = twin.size(scenario, "most", "cluster.nodes", (2, 4), "power.peak_w <= 4.299 kW")
    assert answer(result).brief[1:] == [
        ["2", "3.6 kW", "the answer"],
        ["3", "just over 4.3 kW", "misses the limit by 1 W"],
        ["4", "5 kW", "misses the limit by 701 W"],
    ]
