"""The map of stable delays and gains, and whom to believe when theory and a run disagree."""

import numpy as np
import pandas as pd
import pytest
from examples import FLEET, ONE_JOB
from pytest import approx

from twin.report.charts import canvas
from twin.report.charts.stability_map import stability_map
from twin.report.findings.run_answer import run_answer
from twin.results.record import read_record

BRIEF = {"duration": "30 s", "warmup": "0 s", "goal": "swing"}
EIGHT = BRIEF | {"cluster.nodes": 8, "jobs.j.count": 8, "power.cap": "3.1 kW"}


def test_the_map_locks_from_half_a_period_to_a_whole_one_in_theory_and_in_simulation(
    simulate, tmp_path
):
    keys = BRIEF | {"power.control.delay": "0.3 s", "power.control.sensor.window": "0.2 s"}
    run = simulate(FLEET, keys, stability_map_iterations=27_000)
    stored = read_record(run.save(tmp_path / "run", report=False))
    table = stored.stability_map
    pd.testing.assert_frame_equal(table, run.stability_map, check_dtype=False)

    theory = run.summary["power"]["stability"]
    lag_periods = (table.delay_s + 0.125) / theory["period_s"]  # half the window and half a poll
    row = (table.kind == "theory") & np.isclose(np.log(table.gain_factor), 0, atol=0.25)
    locking = lag_periods[row & (table.locking_per_s > 0)]
    assert (locking.min(), locking.max()) == approx((0.5, 1), abs=0.08)

    simulated = (table.kind == "simulated") & (table.gain_factor > 0.9)
    is_inside = lag_periods[simulated].between(0.55, 0.9)
    assert is_inside.sum() == 2
    assert list(table.verdict[simulated] == "locked") == list(is_inside)
    assert table[table.kind == "site"][["delay_s", "gain"]].to_numpy().tolist() == [[0.3, 0.1]]

    with canvas.styled():
        chart = stability_map([("", stored)])
    for label in ("theory: locked", "simulated: locked", "simulated: calm", "this site"):
        assert label in chart.svg


def test_a_fleet_too_large_to_simulate_still_gets_the_theory_around_its_long_delay(simulate):
    control = {"delay": "40 s", "gain": 0, "integral_gain": 0.005}
    run = simulate(FLEET, BRIEF | {"power.control": control}, stability_map_iterations=100)
    assert set(run.stability_map.kind) == {"theory", "site"}
    assert 20 < run.stability_map.delay_s.min() < 40 < run.stability_map.delay_s.max()
    with canvas.styled():
        chart = stability_map([("", run)])
    assert "Integral gain" in chart.svg
    assert "too many to simulate" in chart.caption


@pytest.mark.parametrize(
    ("site", "keys"),
    [
        (ONE_JOB, {"power.cap": "3 kW"}),
        (FLEET, BRIEF | {"power": None}),
        (FLEET, BRIEF | {"power.control.gain": 0}),
    ],
)
def test_there_is_no_map_without_two_jobs_behind_a_gain(simulate, site, keys):
    run = simulate(site, keys, stability_map_iterations=100)
    assert stability_map([("", run)]) is None


@pytest.mark.parametrize(
    ("keys", "side", "words"),
    [
        (
            EIGHT | {"power.control.delay": "1.5 s", "power.control.gain": 0.03},
            "theory",
            "the run was too short",
        ),
        (EIGHT | {"power.control.delay": "0.3 s"}, "run", "adds little to the swing"),
        (
            EIGHT | {"power.control.delay": "1.5 s", "power.scatter.method": "gate"},
            "run",
            "leaves out phase scattering",
        ),
        (
            {
                "goal": "swing",
                "cluster.gpu.power_exponent": 2.5,
                "cluster.nodes": 128,
                "jobs.j.count": 128,
                "power.cap": "86 kW",
                "power.control": {"gain": 0.7, "integral_gain": 0, "delay": "1.5 s"},
                "events": [{"at": "10 s", "pause": "5 s"}],
                "duration": "100 s",
                "warmup": "50 s",
            },
            "run",
            "a stall",
        ),
    ],
)
def test_the_first_screen_says_whom_to_believe(simulate, keys, side, words):
    run = simulate(FLEET, keys)
    assert run.summary["power"]["stability"]["belief"]["side"] == side
    first_screen = run_answer(run).findings[1]
    assert f"Believe the {side}" in first_screen
    assert words in first_screen


def test_a_longer_run_bears_out_the_side_that_was_believed(simulate):
    keys = EIGHT | {"power.control.delay": "1.5 s", "power.control.gain": 0.03}
    needed_s = simulate(FLEET, keys).summary["power"]["stability"]["belief"]["time_to_show_s"]
    longer = {"duration": f"{2 * needed_s:.0f} s", "warmup": f"{needed_s:.0f} s"}
    power = simulate(FLEET, keys | longer).summary["power"]
    assert power["verdict"] == "locked"
    assert "belief" not in power["stability"]


def test_growth_too_slow_for_any_simulation_is_left_to_the_theory(simulate):
    keys = BRIEF | {"power.control.delay": "1.5 s", "power.control.gain": 0.01}
    run = simulate(FLEET, keys, stress_test_iterations=600)
    assert "Believe the theory: the oscillation needs about" in run_answer(run).findings[1]


@pytest.mark.parametrize(("gain", "verdict"), [(0.15, "calm"), (0.6, "locked")])
def test_theory_knows_that_a_command_above_the_gpu_limit_changes_nothing(simulate, gain, verdict):
    keys = {"cluster.gpu.power_exponent": 2.5, "power.gpu_limit": "600 W", "power.cap": "13 kW"}
    keys |= {"power.control.delay": "1.7 s", "power.control.gain": gain}
    power = simulate(FLEET, keys | {"duration": "150 s", "warmup": "100 s"}).summary["power"]
    assert (power["verdict"], power["stability"]["verdict"]) == (verdict, verdict)
