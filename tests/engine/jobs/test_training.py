"""One or two jobs, where every figure is arithmetic."""

import numpy as np
import pytest
from examples import ONE_JOB
from pytest import approx

HIGH_W, LOW_W = 1200 + 4 * 600, 1200 + 4 * 200


@pytest.mark.parametrize("iterations", [20, 10**8])
def test_one_job_has_its_closed_form_whether_it_is_stepped_or_fast_forwarded(simulate, iterations):
    summary = simulate(ONE_JOB, {"jobs.a.iterations": iterations}).summary
    power = summary["power"]
    assert summary["simulated_s"] == approx(4 * iterations, rel=1e-14)
    assert summary["jobs"]["iterations"] == iterations
    assert summary["gpu_seconds"]["communication"] == approx(4 * iterations, rel=1e-14)
    assert summary["utilization"] == approx(3 / 8, rel=1e-14)
    assert power["energy_j"] == approx(iterations * (3 * HIGH_W + LOW_W), rel=1e-12)
    assert power["std_w"] == approx((HIGH_W - LOW_W) * (3 / 16) ** 0.5)
    assert (power["peak_w"], power["swing_w"]) == (HIGH_W, HIGH_W - LOW_W)
    assert (power["r1"], power["verdict"]) == (None, "dominant_job")


def test_the_warmup_is_left_out(simulate):
    summary = simulate(ONE_JOB, {"warmup": "2 s", "duration": "9 s"}).summary
    assert summary["gpu_seconds"]["compute"] == 4 * (1 + 3 + 1)
    assert summary["power"]["energy_j"] == approx(5 * HIGH_W + 2 * LOW_W)
    assert (summary["jobs"]["iterations"], summary["jobs"]["mean_jct_s"]) == (2, None)


def test_a_handover_within_an_instant_makes_no_peak(simulate):
    job = {"gpus": 4, "iterations": 9, "compute": "1 s", "communication": "1 s"}
    jobs = [job | {"name": "a"}, job | {"name": "b", "submit": "1 s"}]
    assert simulate(ONE_JOB, {"jobs": jobs}).summary["power"]["peak_w"] == 1000 + 4 * (600 + 200)


@pytest.mark.parametrize(
    ("read", "prefetch", "per_node", "end_s"),
    [
        ("6 GB", 0, "9 GB/s", 20 * (6 + 4)),
        ("6 GB", 1, "9 GB/s", 20 * 6 + 4),
        ("2 GB", 2, "9 GB/s", 2 + 20 * 4),
        ("3 GB", 2, "0.5 GB/s", 20 * 6 + 4),
    ],
)
def test_the_slower_of_loader_and_job_sets_the_pace(simulate, read, prefetch, per_node, end_s):
    data, storage = {"read": read, "prefetch": prefetch}, {"read": "1 GB/s", "per_node": per_node}
    assert (
        simulate(ONE_JOB, {"jobs.a.data": data, "storage": storage}).summary["simulated_s"] == end_s
    )


def test_jobs_on_one_node_share_its_storage_limit(simulate):
    job = {
        "name": "a",
        "count": 2,
        "phase": "aligned",
        "gpus": 2,
        "iterations": 1,
        "compute": "1 s",
    }
    overrides = {"jobs": [job | {"data": {"read": "5 GB"}}], "storage.per_node": "1 GB/s"}
    assert simulate(ONE_JOB, overrides).summary["simulated_s"] == 11


@pytest.mark.parametrize(
    ("interval", "mode", "blocked_s"),
    [
        ({"every_iterations": 5}, "single", 3 * 8),  # none follows the last iteration
        ({"every_iterations": 5}, "sharded", 3 * 4),
        ({"every": "10 s"}, "single", 6 * 8),  # after each third iteration
    ],
)
def test_checkpoints_block_for_their_write(simulate, interval, mode, blocked_s):
    checkpoint = interval | {"size": "8 GB", "mode": mode}
    overrides = {"jobs.a.gpus": 8, "jobs.a.checkpoint": checkpoint, "storage.per_node": "1 GB/s"}
    summary = simulate(ONE_JOB, overrides).summary
    assert summary["gpu_seconds"]["checkpoint"] == 8 * blocked_s
    assert summary["simulated_s"] == 80 + blocked_s


@pytest.mark.parametrize(("submit", "step_s"), [("0 s", 5), ("2 s", 4)])
def test_jobs_halve_an_uplink_only_while_they_overlap(simulate, submit, step_s):
    job = {"gpus": 2, "iterations": 9, "compute": "3 s", "allreduce": "1 GB"}
    jobs = [
        job | {"name": "a", "nodes": [0, 2]},
        job | {"name": "b", "nodes": [1, 3], "submit": submit},
    ]
    fabric = {
        "nic": "4 GB/s",
        "nodes_per_leaf": 2,
        "oversubscription": 8,
        "latency": 0,
        "efficiency": 1,
    }
    result = simulate({"cluster": {"nodes": 4, "gpus_per_node": 1}, "fabric": fabric, "jobs": jobs})
    assert list(result.jobs.mean_step_s) == approx([step_s, step_s])


def test_fast_forwarded_jitter_adds_up_as_stepped_jitter_does(simulate):
    job = {"name": "a", "count": 200, "gpus": 1, "iterations": 10**6, "compute": "1 s"}
    jobs = [job | {"jitter": 0.1, "phase": "aligned"}]
    ends = simulate({"cluster": {"nodes": 25}, "jobs": jobs}).jobs.end_s
    assert ends.mean() == approx(1e6, abs=25)
    assert ends.std() == approx(0.1 * 1e3, rel=0.15)


def test_a_jobs_draws_do_not_depend_on_the_other_jobs(simulate):
    job = {"gpus": 1, "iterations": 50, "compute": "1 s", "jitter": 0.2, "phase": "random"}
    alone = simulate(ONE_JOB, {"jobs": [job | {"name": "a"}]}).jobs.end_s
    paired = simulate(ONE_JOB, {"jobs": [job | {"name": "b"}, job | {"name": "a"}]}).jobs.end_s
    assert alone[0] == paired[1] != paired[0]


def test_copies_take_the_quantiles_of_their_spread(simulate):
    overrides = {"jobs.a.count": 2, "jobs.a.spread": {"kind": "uniform", "width": 0.5}}
    steps = simulate(ONE_JOB, overrides).jobs.mean_step_s
    assert list(steps) == approx(list(4 / np.array([0.75, 1.25])))


def test_each_group_draws_and_costs_by_its_own_figures(simulate):
    groups = [
        {"name": "new", "gpu": "h100-sxm", "nodes": 1, "price": 3},
        {"name": "old", "gpu": "v100-sxm", "nodes": 2, "gpus_per_node": 4, "price": 1},
    ]
    jobs = [
        {"name": "a", "gpus": 8, "gpu": "v100-sxm", "duration": "1 h"},
        {"name": "b", "gpus": 12, "duration": "1 h"},  # would need both kinds
    ]
    result = simulate({"cluster": {"groups": groups, "node_power": 0}, "jobs": jobs})
    assert list(result.jobs.state) == ["completed", "rejected"]
    assert result.summary["power"]["mean_w"] == approx(8 * 300 + 8 * 73)
    cost = result.summary["cost"]
    assert (cost["total"], cost["all_in"], cost["per_useful_gpu_hour"]) == approx((32, 32, 4))
