"""The share of a job's compute that a lower clock does not slow."""

import pytest
from examples import FLEET, ONE_JOB
from pytest import approx

# At this limit, ONE_JOB's GPUs run at half speed.
HALF_SPEED = {"power.gpu_limit": "300 W"}


@pytest.mark.parametrize(("share", "compute_s"), [(0, 6), (0.4, 4.8), (0.9, 3.3)])
def test_only_the_rest_of_the_compute_is_slowed(simulate, share, compute_s):
    summary = simulate(ONE_JOB, HALF_SPEED | {"jobs.a.memory_bound": share}).summary
    assert summary["jobs"]["mean_step_s"] == approx(compute_s + 1)
    assert summary["gpu_seconds"]["throttle"] == approx(4 * 20 * (compute_s - 3))
    gpus_j = 4 * 20 * (300 * compute_s + 200)
    assert summary["power"]["energy_j"] == approx(gpus_j + 1200 * 20 * (compute_s + 1))


def test_it_changes_nothing_without_a_limit(simulate):
    assert (
        simulate(ONE_JOB, {"jobs.a.memory_bound": 0.5}).summary["power"]
        == simulate(ONE_JOB).summary["power"]
    )


def test_two_jobs_under_one_limit_keep_their_own_shares(simulate):
    plain = {"gpus": 4, "duration": "100 s"}
    jobs = [plain | {"name": "a"}, plain | {"name": "b", "memory_bound": 0.5}]
    assert list(simulate(ONE_JOB, HALF_SPEED | {"jobs": jobs}).jobs.end_s) == approx([200, 150])


@pytest.mark.parametrize("power", [HALF_SPEED, {"power.cap": "2.6 kW"}])
def test_a_long_run_agrees_with_a_stepped_one(simulate, power):
    keys = power | {"jobs.a.memory_bound": 0.6, "jobs.a.iterations": 400}
    stepped = simulate(ONE_JOB, keys).summary
    fast = simulate(ONE_JOB, keys, step_all_up_to=0, samples=2).summary
    assert fast["power"]["stepped_s"] < stepped["simulated_s"] / 2
    assert fast["simulated_s"] == approx(stepped["simulated_s"], rel=0.01)
    assert fast["power"]["energy_j"] == approx(stepped["power"]["energy_j"], rel=0.01)


def test_theory_follows_the_shorter_period_and_the_weaker_pull(simulate):
    keys = {"cluster.gpu.power_exponent": 2.5, "power.cap": "12 kW", "power.control.delay": "1.6 s"}
    keys |= {"jobs.j.jitter": 0.03, "jobs.j.memory_bound": 0.7, "power.control.gain": 0.3}
    summary = simulate(FLEET, keys | {"duration": "30 s", "warmup": "5 s"}).summary
    theory = summary["power"]["stability"]
    assert theory["period_s"] == approx(summary["jobs"]["mean_step_s"], rel=0.015)
    for factor, locks in ((0.6, False), (4, True)):
        gain = {"power.control.gain": factor * theory["critical_gain"]}
        assert (simulate(FLEET, keys | gain).summary["power"]["r1"] > 0.5) == locks
