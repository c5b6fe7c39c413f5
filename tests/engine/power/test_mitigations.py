"""Mitigations and their costs, the grid's limits, and the stress test."""

import pytest
from examples import FLEET, ONE_JOB
from pytest import approx

import twin
from twin.engine.jobs.training import Training
from twin.policies.power.pi_control import PiControl
from twin.study.check import describe

LOCKING = {"power.control.delay": "1.5 s", "duration": "400 s", "warmup": "250 s"}
# ONE_JOB draws 3.6 kW for 3 s and 2 kW for 1 s.
ENDLESS = {"jobs.a.iterations": None, "duration": "1000 s", "warmup": "600 s"}
HEADROOM = {
    "cluster.gpu.power_exponent": 2.5,
    "cluster.nodes": 128,
    "jobs.j.count": 128,
    "power.cap": "86 kW",
    "power.control": {"gain": 0.7, "integral_gain": 0, "delay": "1.5 s"},
    "duration": "100 s",
    "warmup": "20 s",
}


@pytest.mark.parametrize(
    ("scatter", "step_s", "most"),
    [
        ({"method": "gate", "spacing": 1.1}, 2.2, 0.3),
        ({"method": "detune", "padding": 0.3}, 2.3, 1.5),
        ({"method": "slots", "stretch": 1.1}, 2.2, 0.3),
    ],
)
def test_scattering_ends_locking_and_lengthens_the_step(simulate, scatter, step_s, most):
    headroom = {"power.scatter": scatter, "power.cap": "21 kW"}
    summary = simulate(FLEET, LOCKING | headroom).summary
    assert summary["jobs"]["mean_step_s"] == approx(step_s, rel=0.01)
    assert summary["power"]["amplification"] < most
    assert summary["power"]["worst_case"]["verdict"] == "calm"
    assert summary["gpu_seconds"]["throttle"] / 36 / 150 == approx(1 - 2 / step_s, abs=0.01)


def test_a_floor_burns_what_the_troughs_lack(simulate):
    facility = simulate(ONE_JOB, {"power.floor.level": "3 kW"}).summary["facility"]
    assert (facility["floor_j"], facility["swing_w"]) == approx((20 * 1000, 600))


def test_a_ramp_down_burns_a_triangle(simulate):
    slow = {"power.floor.ramp_down": "200 W", "jobs.a.communication": "10 s"}
    facility = simulate(ONE_JOB, slow).summary["facility"]
    assert facility["floor_j"] == approx(20 * 1600 * 8 / 2, rel=0.02)


def test_a_ramp_up_costs_the_work_that_it_holds_back(simulate):
    # The swing is drawn as t / 2 s, so the speed is its root: 2/3 s of work is lost.
    summary = simulate(ONE_JOB, ENDLESS | {"power.floor.ramp_up": "800 W"}).summary
    assert summary["jobs"]["mean_step_s"] == approx(4 + 2 / 3, rel=0.005)


def test_a_ramp_up_starts_from_what_the_floor_still_burns(simulate):
    floor = {"power.floor": {"ramp_up": "800 W", "ramp_down": "400 W"}}
    lost_s = 2 * (0.25 - 2 / 3 * (1 - 0.75**1.5))  # from three quarters of the swing
    summary = simulate(ONE_JOB, ENDLESS | floor).summary
    assert summary["jobs"]["mean_step_s"] - 4 == approx(lost_s, abs=0.004)


@pytest.mark.parametrize("limit", [None, "500 W"])
def test_both_ramps_hold_at_the_meter_with_many_jobs(simulate, limit):
    window = {"limit": "1.1 kW", "window": "1 s"}
    power = {
        "floor": {"ramp_up": "1 kW", "ramp_down": "1 kW"},
        "grid": {"ramp_up": window, "ramp_down": window},
        "gpu_limit": limit,
    }
    short = {"duration": "60 s", "warmup": "30 s", "cluster.gpu.power_exponent": 2.5}
    grid = simulate(FLEET, short | {"power": power}).summary["facility"]["grid"]
    assert [each["breach_s"] for each in grid.values()] == [0, 0]
    assert grid["ramp_up"]["worst_w"] > 500


BATTERY = {"energy": "20 kJ", "power": "2 kW", "efficiency": 0.8}


def test_a_battery_flattens_the_meter_and_loses_its_share_of_what_it_takes(simulate):
    summary = simulate(ONE_JOB, ENDLESS | {"power.battery": BATTERY}).summary
    facility = summary["facility"]
    level_w = (3 * 3600 + 0.8 * 2000) / 3.8  # what it gives for 3 s, it must store in 1 s
    assert facility["mean_w"] == approx(level_w, rel=2e-3)
    assert facility["swing_w"] < 60
    extra_j = facility["energy_j"] - summary["power"]["energy_j"]
    assert facility["battery_loss_j"] == approx(extra_j, rel=0.03)


LARGE_BATTERY = {"energy": "1 GJ", "power": "1 MW", "efficiency": 0.8, "smoothing": "1000 d"}
# The site draws 1.4 kW when idle, and 3.6 kW with this job.
PLAIN_JOB = {"name": "a", "gpus": 4, "duration": "100 s"}


@pytest.mark.parametrize("warmup_s", [0, 40])
def test_the_charge_that_a_run_uses_is_paid_for(simulate, warmup_s):
    keys = {"jobs": [PLAIN_JOB | {"submit": "10 s"}], "warmup": f"{warmup_s} s"}
    summary = simulate(ONE_JOB, keys | {"power.battery": LARGE_BATTERY}).summary
    facility = summary["facility"]
    used_j = 2200 * min(110 - warmup_s, 100)
    assert facility["mean_w"] == approx(1400, rel=1e-4)
    assert facility["battery_change_j"] == approx(-used_j, rel=1e-4)
    assert facility["battery_loss_j"] == approx(used_j / 0.8 - used_j, rel=1e-4)
    assert facility["energy_j"] == approx(summary["power"]["energy_j"] + facility["battery_loss_j"])
    assert "less charge" in summary["warnings"][0]


def test_the_charge_that_a_run_leaves_is_not_counted_as_spent(simulate):
    keys = {"jobs": [PLAIN_JOB], "duration": "150 s", "power.battery": LARGE_BATTERY}
    facility = simulate(ONE_JOB, keys).summary["facility"]
    assert facility["battery_change_j"] == approx(0.8 * 2200 * 50, rel=1e-4)
    assert facility["energy_j"] == approx(3600 * 100 + 1400 * 50)


@pytest.mark.parametrize(("duration", "is_short"), [("1 min", True), ("5 h", False)])
def test_a_pue_that_leaves_out_stored_heat_is_warned_of(simulate, duration, is_short):
    job = PLAIN_JOB | {"submit": "1 s", "duration": duration}
    summary = simulate(ONE_JOB, {"jobs": [job], "power.cooling.cop": 4}).summary
    assert (summary["facility"]["pue"] < 1.24) == is_short
    assert any("would give 1.25" in each for each in summary["warnings"]) == is_short


@pytest.mark.parametrize(
    ("small", "swing_w"), [({"power": "100 W"}, 1500), ({"energy": "1 J"}, 1600)]
)
def test_a_battery_gives_no_more_than_it_has(simulate, small, swing_w):
    facility = simulate(ONE_JOB, ENDLESS | {"power.battery": BATTERY | small}).summary["facility"]
    assert facility["swing_w"] == approx(swing_w, rel=0.02)


@pytest.mark.parametrize(
    ("power", "key", "watts"),
    [
        ({"floor": {"level": "3 kW"}}, "floor_j", 250),
        ({"battery": BATTERY}, "battery_loss_j", 0.2 * (12400 / 3.8 - 2000) / 4),
    ],
)
def test_fast_forwarding_keeps_the_cost_of_smoothing(simulate, power, key, watts):
    month = {"jobs.a.iterations": None, "jobs.a.submit": "1 d", "duration": "30 d", "power": power}
    summary = simulate(ONE_JOB, month).summary
    idle_j = 86400 * 1600 * ("floor" in power)
    assert summary["power"]["stepped_s"] < 2 * 86400
    assert summary["facility"][key] - idle_j == approx(watts * 29 * 86400, rel=0.03)
    extra_j = summary["facility"]["energy_j"] - summary["power"]["energy_j"]
    assert extra_j == approx(summary["facility"][key], rel=0.03)


def test_grid_figures_of_a_square_wave(simulate):
    grid = {
        "ramp_up": {"limit": "1 kW", "window": "0.5 s"},
        "swing": {"limit": "2 kW"},
        "band": {"limit": "1 kW", "low_hz": 0.2, "high_hz": 0.3},
    }
    summary = simulate(ONE_JOB, ENDLESS | {"power.grid": grid}).summary
    found = summary["facility"]["grid"]
    in_the_run, on_failure = summary["warnings"]
    assert "power.grid.ramp_up was broken" in in_the_run
    assert "power.grid.swing would be broken" in on_failure
    assert found["ramp_up"]["breach_s"] == approx(100 * 0.5, rel=0.011)
    assert (found["swing"]["margin_w"], found["swing"]["breach_s"]) == approx((400, 0))
    assert found["band"]["worst_w"] == approx(2 * 1600 / 3.1416 * 0.7071, rel=0.02)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_the_stress_test_finds_a_calm_fleet_that_would_stay_locked(simulate, jitter):
    power = simulate(FLEET, HEADROOM | {"jobs.j.jitter": jitter}).summary["power"]
    assert (power["verdict"], power["worst_case"]["verdict"]) == ("calm", "locked")
    assert power["worst_case"]["peak_w"] == approx(128 * 800)


@pytest.mark.parametrize(
    ("overrides", "verdict"),
    [
        ({}, "locked"),
        ({"jobs.j.jitter": 0}, "locked"),
        ({"jobs.j.jitter": 0, "power.control.delay": "0.1 s"}, "calm"),
        ({"power.control.gain": 0}, "started_together"),
        (
            {
                "power.control.gain": 50,
                "power.control.min_speed": 0.9,
                "power.cap": "7.2 kW",
                "cluster.gpu.communication_power": "300 W",
            },
            "started_together",
        ),
        ({"power": None}, "started_together"),
    ],
)
def test_a_kick_is_called_locked_only_if_the_loop_holds_it(simulate, overrides, verdict):
    short = {"power.control.delay": "1.5 s", "duration": "10 s", "warmup": "0 s"}
    assert simulate(FLEET, short | overrides).summary["power"]["worst_case"]["verdict"] == verdict


FAST = {"name": "fast", "gpus": 1, "compute": "1 ms", "communication": "1 ms", "iterations": 500}
SLOW = {"name": "slow", "gpus": 1, "compute": "1 h", "communication": "1 h"}


def test_the_stress_test_stays_small_with_unequal_periods_and_a_tiny_poll(simulate, monkeypatch):
    calls = []

    def counted(method):
        return lambda *arguments: calls.append(1) or method(*arguments)

    monkeypatch.setattr(PiControl, "poll", counted(PiControl.poll))
    monkeypatch.setattr(Training, "iterate", counted(Training.iterate))
    fleet = {"name": "j", "count": 34, "gpus": 1, "compute": "1.2 s", "communication": "0.8 s"}
    odd = {"jobs": [fleet, FAST, SLOW], "power.control.poll": "100 us", "duration": "1 s"}
    power = simulate(FLEET, LOCKING | odd | {"warmup": "0 s"}).summary["power"]
    assert power["worst_case"]["verdict"] == "locked"
    assert len(calls) < 10_000 + 30_000  # the run's own polls, and the stress test


@pytest.mark.parametrize(("delay", "verdict"), [("0.1 s", "calm"), ("1.5 s", "locked")])
def test_check_predicts_without_running(write, delay, verdict):
    scenario = twin.load(write("fleet.yaml", FLEET), {"power.control.delay": delay})
    found = describe(scenario)["power"]["stability"]
    assert (found["loop"], found["jobs"], found["verdict"]) == ("cap", 36, verdict)
    assert found["locking_delay_s"] == approx(found["period_s"] / 2 - 0.025, abs=0.03)


def test_check_predicts_for_the_lowest_cap_that_an_event_sets(write):
    events = [{"at": "500 s", "set": {"power.cap": "14 kW"}}]
    later = {"power.control.delay": "1.5 s", "power.cap": None}
    scenario = twin.load(write("fleet.yaml", FLEET), later)
    assert describe(scenario)["power"]["stability"] is None
    assert (
        describe(scenario.replace({"events": events}))["power"]["stability"]["verdict"] == "locked"
    )
