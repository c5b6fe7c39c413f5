"""The grid's limits before and after the work, in long runs, and when the largest job fails."""

import math

import pytest
from examples import FLEET, ONE_JOB
from pytest import approx

# On ONE_JOB's site, each GPU of a computing job draws 550 W above idle.
PLAIN = {"name": "a", "gpus": 4, "duration": "100 s"}
LIMIT = {"limit": "2 kW", "window": "10 s"}
RAMPS = {"ramp_up": LIMIT, "ramp_down": LIMIT}
BATTERY = {"energy": "1 MJ", "power": "1 MW", "efficiency": 1, "smoothing": "10 s"}


@pytest.fixture
def grid_of(simulate):
    def grid_of(overrides, scenario=ONE_JOB, **settings):
        keys = {"power.grid": RAMPS} | overrides
        return simulate(scenario, keys, **settings).summary["facility"]["grid"]

    return grid_of


def both(grid, key):
    return grid["ramp_up"][key], grid["ramp_down"][key]


def test_the_site_is_idle_before_and_after_the_work(grid_of):
    grid = grid_of({"jobs": [PLAIN]})
    assert both(grid, "worst_w") == approx((2200, 2200))
    assert both(grid, "breach_s") == approx((10, 10))


@pytest.mark.parametrize(
    "stages",
    [{}, {"power.battery": BATTERY}, {"power.cooling": {}}, {"power.floor.ramp_down": "50 W"}],
)
def test_work_that_fills_the_run_gives_the_figures_of_work_in_its_middle(grid_of, stages):
    keys = stages | {"power.grid": RAMPS | {"band": {}}}
    filling = grid_of(keys | {"jobs": [PLAIN]})
    middle = grid_of(keys | {"jobs": [PLAIN | {"submit": "60 s"}], "duration": "400 s"})
    for name, limit in middle.items():
        assert limit["worst_w"] > 50
        assert filling[name]["worst_w"] == approx(limit["worst_w"], rel=0.005)


@pytest.mark.parametrize(("submit", "rise_w"), [("0 s", 0), ("19 s", 0), ("20 s", 2200)])
def test_a_start_within_the_warm_up_and_the_end_of_the_duration_are_no_ramps(
    grid_of, submit, rise_w
):
    grid = grid_of({"jobs": [PLAIN | {"submit": submit}], "warmup": "20 s", "duration": "50 s"})
    assert both(grid, "worst_w") == approx((rise_w, 0))


def test_a_run_shorter_than_a_band_s_window_says_nothing_of_it(grid_of):
    band = grid_of({"duration": "40 s", "power.grid": {"band": {}}})["band"]
    assert band["worst_w"] is None
    assert band["failure_w"] > 500


LONG = {"jobs.j.iterations": 3000, "duration": None, "warmup": "0 s", "power.cap": None}
FAST_FORWARD = {"step_all_up_to": 0, "sampling_budget": 3000, "samples": 3}


def test_a_long_run_shows_the_end_of_jobs_that_were_fast_forwarded(grid_of):
    keys = LONG | {"cluster.gpu.idle_power": "0 W", "jobs.j.jitter": 0}
    grid = grid_of(keys, FLEET, **FAST_FORWARD)
    mean_w = 36 * (200 + 0.6 * 600)
    assert grid["ramp_down"]["worst_w"] == approx(mean_w, rel=0.15)
    assert grid["ramp_down"]["judged_s"] < 3000


@pytest.mark.parametrize(
    ("stage", "stopped_w"),
    [({"power.battery": BATTERY | {"power": "1 kW"}}, 1000), ({"power.floor.level": "2 kW"}, 2000)],
)
def test_a_long_run_shows_its_last_fall_behind_a_battery_or_a_floor(grid_of, stage, stopped_w):
    keys = LONG | stage | {"cluster.gpu.idle_power": "0 W", "jobs.j.jitter": 0}
    grid = grid_of(keys, FLEET, **FAST_FORWARD, stress_test_iterations=0)
    mean_w = 36 * (200 + 0.6 * 600)
    assert grid["ramp_down"]["worst_w"] == approx(mean_w - stopped_w, rel=0.15)


def test_jobs_that_join_a_sample_make_no_ramp(grid_of):
    many = {"cluster.nodes": 400, "jobs.j.count": 400, "duration": "1 h", "warmup": "10 s"}
    grid = grid_of(LONG | many, FLEET, **FAST_FORWARD, stress_test_iterations=0)
    deviation_w = 600 * math.sqrt(400 * 0.6 * 0.4)
    assert max(both(grid, "worst_w")) < 7 * deviation_w  # joining alone gives 13


ENDLESS = {"jobs.a.iterations": None, "duration": "100 s", "warmup": "50 s"}


def test_a_failure_breaks_a_limit_that_the_run_meets(simulate):
    summary = simulate(ONE_JOB, ENDLESS | {"power.grid": RAMPS}).summary
    grid = summary["facility"]["grid"]
    assert both(grid, "worst_w") == approx((1600, 1600))
    assert both(grid, "failure_w") == approx((2200, 2200))
    assert both(grid, "failure_margin_w") == approx((-200, -200))
    assert ["largest job failed" in each for each in summary["warnings"]] == [True, True]


def test_the_job_fails_while_it_computes(grid_of):
    rare = {"jobs.a.compute": "0.2 s", "jobs.a.communication": "3.7 s"}
    brief = {"power.grid": {"ramp_down": {"window": "1 ms"}}}
    assert grid_of(ENDLESS | rare | brief)["ramp_down"]["failure_w"] == approx(2200)


def test_the_largest_job_fails_even_if_the_load_was_heavier_without_it(grid_of):
    small = {"name": "b", "count": 4, "gpus": 2, "duration": "50 s"}
    grid = grid_of({"jobs": [small, PLAIN | {"gpus": 3, "submit": "100 s"}]})
    assert both(grid, "failure_w") == approx((3 * 550, 3 * 550))


@pytest.mark.parametrize(
    ("power", "rise_w", "fall_w"),
    [
        ({"power.floor.level": "3 kW"}, 600, 600),
        ({"power.floor.ramp_down": "50 W"}, 2200, 500),
        ({"power.gpu_limit": "400 W"}, 1400, 1400),
        ({"power.cap": "3 kW"}, 2200, 1600),
        ({"power.battery": BATTERY | {"power": "1 kW", "smoothing": "1 h"}}, None, 1200),
    ],
)
def test_a_failure_passes_through_the_site_s_limits_and_stages(grid_of, power, rise_w, fall_w):
    grid = grid_of({"jobs": [PLAIN]} | power)
    assert grid["ramp_down"]["failure_w"] == approx(fall_w, rel=0.02)
    assert rise_w is None or grid["ramp_up"]["failure_w"] == approx(rise_w, rel=0.02)


@pytest.mark.parametrize("iterations", [12_000, 150])
def test_the_test_agrees_with_a_failure_in_the_run_itself(grid_of, iterations):
    big = {"name": "big", "gpus": 24, "compute": "3 s", "communication": "1 s"}
    small = {"name": "j", "count": 12, "gpus": 1, "compute": "1.2 s", "communication": "0.8 s"}
    keys = {
        "jobs": [big, small | {"spread": {"width": 0.1}}],
        "cluster.gpu.idle_power": "50 W",
        "power.cap": None,
        "power.battery": BATTERY,
        "duration": "300 s",
        "warmup": "90 s",
    }
    outage = {"failures.outages": [{"node": 0, "at": "101.5 s", "lasts": "80 s"}]}
    tested = grid_of(keys, FLEET, stress_test_iterations=iterations)
    happened = grid_of(keys | outage, FLEET)
    assert both(tested, "failure_w") == approx(both(happened, "worst_w"), rel=0.08)


def test_a_site_without_jobs_has_no_failure(grid_of):
    grid = grid_of({"jobs.a.submit": "1 h", "duration": "100 s"})
    assert both(grid, "failure_w") == (None, None)


@pytest.mark.parametrize(("smoothing_s", "window_s"), [(30, 2), (300, 5), (900, 30)])
def test_the_slow_drift_behind_a_battery_is_no_jump(grid_of, smoothing_s, window_s):
    limit = {"window": f"{window_s} s"}
    keys = {
        "jobs": [PLAIN | {"duration": "1 d"}],
        "power.battery": BATTERY | {"energy": "1 GJ", "smoothing": f"{smoothing_s} s"},
        "power.grid": {"ramp_up": limit, "ramp_down": limit},
    }
    # The meter follows the moving average, and the refill adds a quarter to its first slope.
    drift_w = 1.25 * 2200 * window_s / smoothing_s
    grid = grid_of(keys)
    assert both(grid, "worst_w") == approx((drift_w, drift_w), rel=0.07)
    assert both(grid, "failure_w") == approx((drift_w, drift_w), rel=0.07)
