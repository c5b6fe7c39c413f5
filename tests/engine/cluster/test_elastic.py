"""Elastic restart, against schedules worked out on paper."""

import random

import pytest
from pytest import approx

from twin.models.ledger import JOB_CLASSES

# An iteration takes 6 s on 32 GPUs, and 8 s on 24. Writing or reading a checkpoint takes 10 s.
SITE = """\
cluster: {nodes: 4}
storage: {read: 1 GB/s, write: 1 GB/s}
failures: {elastic: true, restart: 30 s, outages: [{node: 1, at: 700 s, lasts: 444 s}]}
jobs:
  - name: a
    gpus: {min: 16, max: 32}
    compute: 6 s
    iterations: 200
    checkpoint: {every_iterations: 100, size: 10 GB}
"""
FOR_GOOD = {"failures.outages.0.lasts": None}
MODEL = {"name": "a", "gpus": {"min": 8, "max": 32}, "model": "llama-3-8b", "global_batch": 64}
MODEL |= {"iterations": 400, "checkpoint": {"every_iterations": 50, "size": "10 GB"}}


def resizes(result):
    failures = result.summary["failures"]
    return failures["shrinks"], failures["growths"]


def test_a_job_goes_on_without_the_node_that_it_lost(simulate):
    result = simulate(SITE, FOR_GOOD)
    [row] = result.jobs.itertuples()
    assert (row.state, row.gpus, resizes(result)) == ("completed", 24, (1, 0))
    assert row.end_s == approx(700 + 30 + 10 + 100 * 8)
    assert row.compute_gpu_s == approx(200 * 6 * 32)
    assert row.lost_work_gpu_s == approx(90 * 32)


def test_without_the_key_it_waits_for_the_repair(simulate):
    [row] = simulate(SITE, {"failures.elastic": None}).jobs.itertuples()
    assert row.end_s == approx(1144 + 30 + 10 + 100 * 6)


@pytest.mark.parametrize("settings", [{}, {"step_all_up_to": 0, "sampling_budget": 1000}])
def test_it_grows_back_with_its_work_when_the_node_returns(simulate, settings):
    result = simulate(SITE, **settings)
    [row] = result.jobs.itertuples()
    # By 1,144 s it has done 50 and a half iterations more. It writes, restarts and reads.
    assert (row.gpus, row.iterations, row.failures, resizes(result)) == (32, 200, 1, (1, 1))
    assert row.end_s == approx(1144 + 10 + 30 + 10 + 50 * 6)
    half_iteration_gpu_s = 100 if settings else 0  # fast-forwarding counts it as useful
    assert row.compute_gpu_s == approx(200 * 6 * 32, abs=half_iteration_gpu_s)


def test_it_does_not_grow_if_the_restart_costs_more_than_it_saves(simulate):
    result = simulate(SITE, {"failures.outages.0.lasts": "700 s"})  # 17 iterations are left
    assert resizes(result) == (1, 0)
    assert result.jobs.end_s[0] == approx(1540)


def test_it_waits_while_fewer_than_its_least_gpus_are_left(simulate):
    outages = [{"node": node, "at": "700 s", "lasts": f"{node}000 s"} for node in (1, 2, 3)]
    [row] = simulate(SITE, {"failures.outages": outages}).jobs.itertuples()
    assert row.restart_gpu_s > 0
    assert 1700 + 100 * 8 < row.end_s <= 1700 + 40 + 100 * 12


def test_its_least_size_need_not_be_a_power_of_two(simulate):
    assert simulate(SITE, FOR_GOOD | {"jobs.a.gpus.min": 24}).jobs.state[0] == "completed"
    assert simulate(SITE, FOR_GOOD | {"jobs.a.gpus.min": 25}).jobs.state[0] == "failed"


def test_a_spare_comes_before_shrinking(simulate):
    result = simulate(SITE, {"cluster.nodes": 5, "failures.spares": 1})
    assert resizes(result) == (0, 0)


def test_a_duration_keeps_its_share_done_at_another_size(simulate):
    keys = {"jobs.a.iterations": None, "jobs.a.duration": "1600 s", "jobs.a.allreduce": "1 B"}
    keys |= {"fabric.latency": "0.5 s", "failures.outages.0.at": "850 s"}  # 8 s an iteration
    [row] = simulate(SITE, FOR_GOOD | keys).jobs.itertuples()
    assert row.end_s == approx(850 + 40 + 800 * 32 / 24, abs=25)


@pytest.mark.parametrize(("parallel", "gpus"), [(None, 24), ({"tp": 8, "pp": 2}, 16), ("auto", 24)])
def test_a_model_loses_whole_replicas_and_trains_on_the_same_tokens(simulate, parallel, gpus):
    job = MODEL | {"parallel": parallel, "gpus": {"min": 16, "max": 32}}
    result = simulate(SITE, FOR_GOOD | {"jobs": [job]})
    [row] = result.jobs.itertuples()
    assert (row.state, row.gpus) == ("completed", gpus)
    assert result.summary["models"]["tokens"] == 400 * 64 * 8192


def test_replicas_that_get_fewer_sequences_wait_and_do_not_compute(simulate):
    whole = simulate(SITE, {"jobs": [MODEL], "failures": None}).summary["gpu_seconds"]
    shrunk = simulate(SITE, FOR_GOOD | {"jobs": [MODEL]}).summary["gpu_seconds"]
    assert shrunk["compute"] == approx(whole["compute"], rel=0.01)
    assert whole["straggler"] == 0 < shrunk["straggler"]


def test_the_key_is_pointless_without_a_range_of_gpus(simulate):
    warnings = simulate(SITE, {"jobs.a.gpus": 32}).summary["warnings"]
    assert any("failures.elastic has no effect" in each for each in warnings)


def busy_site(seed):
    draw = random.Random(seed)
    jobs = [
        {
            "name": f"j{index}",
            "gpus": draw.choice([8, {"min": 8, "max": 32}, {"min": 20, "max": 32}]),
            "submit": f"{draw.randint(0, 2000)} s",
            "priority": draw.randint(1, 3),
            "compute": "5 s",
            "allreduce": "20 GB",
            "iterations": draw.randint(50, 500),
            "checkpoint": {"every": "200 s", "size": "5 GB", "async": draw.random() < 0.5},
        }
        for index in range(5)
    ]
    policy = draw.choice(["fifo", "backfill", "constraint_aware", "slurm"])
    failures = {"elastic": True, "node_mtbf": "3 h", "repair": "600 s", "restart": "5 s"}
    failures |= {"detection": draw.choice(["0 s", "20 s"]), "spares": draw.choice([0, 0, 1])}
    scenario = {"cluster": {"nodes": 5}, "storage": {"write": "2 GB/s"}, "failures": failures}
    scenario |= {"seed": seed, "jobs": jobs, "scheduler": {"policy": policy}}
    if draw.random() < 0.3:
        scenario["power"] = {"cap": "38 kW"}
        scenario["scheduler"]["power_aware"] = True
    if draw.random() < 0.3:
        scenario["maintenance"] = [{"at": "3000 s", "lasts": "900 s", "nodes": [0, 1]}]
    return scenario


@pytest.mark.parametrize("seed", range(12))
def test_on_a_busy_site_every_job_does_its_work_once(simulate, seed):
    scenario = busy_site(seed)
    result = simulate(scenario, step_all_up_to=seed % 2 * 10**9, sampling_budget=1000)
    jobs = result.jobs
    assert list(jobs.iterations) == [job["iterations"] for job in scenario["jobs"]]
    spent = dict(result.summary["gpu_seconds"])
    assert spent.pop("total") == approx(sum(spent.values()))
    for name in spent.keys() & JOB_CLASSES:
        assert jobs[f"{name}_gpu_s"].sum() == approx(spent[name])
