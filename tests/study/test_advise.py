"""`twin.advise` finds the remedy for a bottleneck that was put there on purpose."""

import shlex

import pytest

import twin
from twin.cli import terminal
from twin.cli.settings import overrides

HEALTHY = """\
cluster: {nodes: 8, price: 2}
fabric: {nodes_per_leaf: 2}
storage: {read: 100 GB/s, write: 100 GB/s, per_node: 50 GB/s}
jobs:
  - {name: a, gpus: 64, iterations: 60, compute: 2 s, allreduce: 1 GB, data: {read: 1 GB},
     checkpoint: {every: 40 s, size: 10 GB}}
"""
BLOCKED = [
    {"name": "a", "gpus": 32, "duration": "10 h"},
    {"name": "wide", "gpus": 64, "duration": "10 min", "submit": "1 s"},
    {"name": "small", "count": 4, "gpus": 8, "duration": "9 h", "submit": "2 s"},
]
# A bottleneck, and the key of its remedy.
PLANTED = {
    "no prefetch": ({"jobs.a.data": {"read": "150 GB", "prefetch": 0}}, "jobs.a.data.prefetch"),
    "slow reads": ({"storage.read": "200 MB/s"}, "storage.read"),
    "slow writes": ({"storage.write": "30 MB/s"}, "storage.write"),
    "slow nodes": ({"storage.per_node": "20 MB/s", "jobs.a.checkpoint": None}, "storage.per_node"),
    "one writer": (
        {"jobs.a.checkpoint.mode": "single", "storage.per_node": "100 MB/s"},
        "jobs.a.checkpoint.mode",
    ),
    "thin uplinks": (
        {"fabric.oversubscription": 32, "jobs.a.allreduce": "50 GB"},
        "fabric.oversubscription",
    ),
    "scattered jobs": (
        {
            "fabric.oversubscription": 32,
            "scheduler.placement": "spread",
            "jobs.a": {"name": "a", "count": 4, "gpus": 16, "iterations": 30, "compute": "2 s"},
            "jobs.a.allreduce": "50 GB",
            "jobs.a.phase": "aligned",
        },
        "scheduler.placement",
    ),
    "blocking checkpoints": (
        {"storage.write": "500 MB/s", "jobs.a.checkpoint.every": "30 s"},
        "jobs.a.checkpoint.async",
    ),
    "rare checkpoints": (
        {
            "failures": {"node_mtbf": "16 h", "repair": "1 s"},
            "duration": "3 d",
            "jobs.a": {"name": "a", "gpus": 64, "compute": "60 s"},
            "jobs.a.checkpoint": {"every": "3 h", "size": "1 TB"},
        },
        "jobs.a.checkpoint.every",
    ),
    "uneven samples": (
        {"jobs.a.data": {"samples_per_gpu": 16, "cost_cv": 1}},
        "jobs.a.data.balanced",
    ),
    "few workers": ({"jobs.a.data": {"cpu": "20 s", "workers": 2}}, "jobs.a.data.workers"),
    "blocking copies": ({"jobs.a.copy": "1 s"}, "jobs.a.copy_overlap"),
    "a late all-reduce": ({"jobs.a.allreduce": "200 GB"}, "jobs.a.overlap"),
    "a blocked queue": ({"jobs": BLOCKED}, "scheduler.policy"),
    "a tight cap": ({"power.cap": "55 kW"}, "power.cap"),
}


@pytest.fixture
def healthy(write):
    return twin.load(write("s.yaml", HEALTHY))


@pytest.mark.parametrize("bottleneck", PLANTED)
def test_a_planted_bottlenecks_remedy_ranks_first(healthy, bottleneck):
    settings, key = PLANTED[bottleneck]
    remedies = twin.advise(healthy.replace(settings)).summary["remedies"]
    alone = next(remedy for remedy in remedies if len(remedy["parts"]) == 1)
    assert key in alone["settings"]
    assert key in remedies[0]["settings"]
    assert alone["worthwhile"]


def test_a_change_to_training_code_names_its_setting_and_says_that_its_gain_is_a_bound(
    healthy, capsys
):
    advice = twin.advise(healthy.replace({"jobs.a.data": {"cpu": "3 s"}}))
    terminal.study(advice, False, "")
    printed = capsys.readouterr().out
    assert "num_workers=4" in printed
    assert "at most" in printed
    assert "upper bound: workers need free CPU cores" in printed


def test_copies_within_the_gpu_are_not_offered_for_overlap(healthy):
    advice = twin.advise(healthy.replace({"jobs.a.copy": "1 s", "jobs.a.copy_input": 0}))
    assert not any("copies" in remedy["parts"] for remedy in advice.summary["remedies"])


def test_a_sharded_job_is_not_told_to_overlap_its_tiny_allreduce(healthy):
    sizes = {"allreduce": "4 kB", "all_gather": "200 GB", "reduce_scatter": "100 GB"}
    advice = twin.advise(healthy.replace({f"jobs.a.{kind}": size for kind, size in sizes.items()}))
    assert not any("overlap" in remedy["parts"] for remedy in advice.summary["remedies"])


def test_a_healthy_scenario_has_little_to_win(healthy, capsys):
    advice = twin.advise(healthy)
    terminal.study(advice, False, "")
    assert "little to win" in capsys.readouterr().out
    assert max(remedy["gain"] for remedy in advice.summary["remedies"]) < 0.02


def test_two_bottlenecks_are_removed_together_and_the_set_line_gives_the_figure(healthy):
    scenario = healthy.replace(PLANTED["no prefetch"][0] | PLANTED["thin uplinks"][0])
    best = twin.advise(scenario).summary["remedies"][0]
    before = twin.run(scenario).summary["utilization"]
    assert {"prefetch", "uplinks"} <= set(best["parts"])
    assignments = shlex.split(best["set"])[1::2]  # the word after each --set
    after = twin.run(scenario.replace(overrides(assignments))).summary
    assert after == best["summary"]
    assert best["gain"] == pytest.approx(after["utilization"] / before - 1)


def test_the_wait_counts_jobs_that_never_start(healthy):
    scenario = healthy.replace({"jobs": BLOCKED, "duration": "5 h"})
    advice = twin.advise(scenario, "wait").summary
    assert advice["value"] == pytest.approx(5 / 6 * 5 * 3600, rel=1e-3)
    assert advice["remedies"][0]["gain"] == pytest.approx(0.8, rel=1e-3)


def test_the_best_remedy_for_swing_ends_phase_locking():
    scenario = twin.load(
        "phase-lock",
        {"duration": "8 min", "jobs.train.count": 16, "cluster.nodes": 64, "power.cap": "450 kW"},
    )
    advice = twin.advise(scenario, "swing").summary
    best = advice["remedies"][0]
    assert advice["variants"][0]["runs"][0]["power"]["verdict"] == "locked"
    assert best["gain"] > 0.4
    assert best["summary"]["power"]["verdict"] == "calm"
