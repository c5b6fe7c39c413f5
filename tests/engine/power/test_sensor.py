"""Sensors with a window and an update period: their readings, and what they do to a fleet."""

import numpy as np
import pytest
from examples import FLEET, ONE_JOB
from pytest import approx

import twin
from twin.core.errors import InputError
from twin.study.check import describe

LOGGER = """
class Log:
    def __call__(self, time_s, reading_w, cap_w):
        with open({path!r}, "a") as file:
            print(time_s, reading_w, file=file)
        return 1.0
"""


def true_mean_w(start_s, end_s):
    """ONE_JOB's site draws 1.4 kW before the job, then 3.6 kW for 3 s and 2 kW for 1 s."""
    times_s = np.linspace(start_s, end_s, 4001)
    times_s = (times_s[1:] + times_s[:-1]) / 2
    return np.where(times_s < 0, 1400, np.where(times_s % 4 < 3, 3600, 2000)).mean()


@pytest.mark.parametrize(
    ("window_s", "update_s", "poll_s", "offset_s"),
    [
        (1, 0.1, 0.1, 0.05),
        (1, 0.1, 1.5, 0.05),
        (0.37, 0.9, 0.2, 0.05),
        (2.5, 0, 0.7, 0),
        (0, 0.5, 0.3, 0.05),
    ],
)
def test_a_reading_is_the_mean_of_the_window_before_the_latest_update(
    write, tmp_path, window_s, update_s, poll_s, offset_s
):
    log = tmp_path / "readings.txt"
    write("log.py", LOGGER.format(path=str(log)))
    sensor = {"window": f"{window_s} s", "update": f"{update_s} s"}
    control = {"sensor": sensor, "poll": f"{poll_s} s", "custom": "log.py:Log"}
    keys = {"power": {"cap": "3 kW", "control": control}, "duration": "30 s"}
    twin.run(twin.load(write("site.yaml", ONE_JOB), keys, allow_code=True))
    times_s, readings_w = np.loadtxt(log).T
    ages_s = (times_s - offset_s) % update_s if update_s else 0 * times_s
    expected_w = [true_mean_w(end_s - window_s, end_s) for end_s in times_s - ages_s]
    assert readings_w == approx(expected_w, abs=1)
    assert ages_s.mean() == approx(update_s / 2, abs=0.01)


PLAIN_JOB = {"name": "a", "gpus": 4, "submit": "10 s", "duration": "200 s"}


@pytest.mark.parametrize("sensor", ["nvml", {"update": "1.5 s"}, {"window": "5 s"}])
@pytest.mark.parametrize("key", ["power", "power.domains"])
def test_a_cap_settles_under_a_steady_load_that_its_sensor_sees_late(simulate, sensor, key):
    cap = {"cap": "3 kW", "control": {"sensor": sensor}}
    if key == "power.domains":
        cap = [cap | {"name": "row"}]
    keys = {key: cap, "jobs": [PLAIN_JOB], "warmup": "100 s", "duration": "150 s"}
    assert simulate(ONE_JOB, keys).summary["power"]["mean_w"] == approx(3000, rel=1e-4)


def test_a_slow_sensor_does_not_hide_a_domain_s_breach(simulate):
    rack = {"name": "rack", "cap": "3.5 kW", "control": {"sensor": {"window": "4 s"}}}
    summary = simulate(ONE_JOB, {"power.domains": [rack]}).summary
    assert summary["gpu_seconds"]["throttle"] == 0
    assert summary["power"]["domains"][0]["peak_reading_w"] == approx(3600)


@pytest.mark.parametrize(("sensor", "locks"), [("instant", False), ("nvml", True)])
def test_the_lag_of_nvml_decides_whether_jobs_lock(simulate, sensor, locks):
    control = {"power.control.sensor": sensor, "power.control.delay": "0.85 s"}
    power = simulate(FLEET, control | {"duration": "500 s", "warmup": "400 s"}).summary["power"]
    assert (power["r1"] > 0.8) == locks
    assert (power["stability"]["verdict"] == "locked") == locks


@pytest.mark.parametrize(
    ("sensor", "lag_s"),
    [("nvml", 0.55), ({"window": "0.6 s"}, 0.3), ({"update": "0.5 s"}, 0.25), ("average", 0.025)],
)
def test_theory_locks_earlier_by_half_the_window_and_half_the_update(write, sensor, lag_s):
    scenario = twin.load(write("fleet.yaml", FLEET), {"power.control.sensor": sensor})
    found = describe(scenario)["power"]["stability"]
    assert found["locking_delay_s"] == approx(found["period_s"] / 2 - 0.025 - lag_s, abs=0.04)


@pytest.mark.parametrize(
    "control",
    [
        {"sensor": "nvml", "delay": "0.3 s"},
        {"sensor": {"update": "1 s"}},
        {"sensor": {"window": "0.25 s", "update": "0.1 s"}, "poll": "1 s", "delay": "0.8 s"},
    ],
)
def test_a_loop_hunts_from_the_gain_that_theory_gives(simulate, write, control):
    keys = {
        "cluster.gpu.power_exponent": 1,
        "jobs": [{"name": "a", "gpus": 4}],
        "power": {"cap": "2.5 kW", "control": control | {"integral_gain": 0, "min_speed": 0.01}},
        "warmup": "200 s",
        "duration": "230 s",
    }
    stability = describe(twin.load(write("site.yaml", ONE_JOB), keys))["power"]["stability"]
    for factor, hunts in ((0.93, False), (1.07, True)):
        gain = {"power.control.gain": factor * stability["critical_gain"]}
        assert (simulate(ONE_JOB, keys | gain).summary["power"]["std_w"] > 5) == hunts


def test_a_preset_s_key_can_be_set_and_changed_by_an_event(simulate):
    event = {"at": "10 s", "set": {"power.control.sensor.update": "1 s"}}
    site = ONE_JOB + "power: {cap: 3 kW, control: {sensor: NVML}}"
    run = simulate(site, {"power.control.sensor.window": "2 s", "events": [event]})
    assert "sensor: {base: nvml, window: 2 s, update: 100 ms}" in run.scenario_yaml


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ("nvlm", 'power.control.sensor is "nvlm", which is not a sensor'),
        ({"window": 1}, "power.control.sensor.window is 1, which has no unit"),
        ({"updates": "1 s"}, "power.control.sensor.updates is not a known key"),
        ([1], "power.control.sensor is .* must be a mapping"),
    ],
)
def test_a_bad_sensor_is_refused(write, sensor, message):
    with pytest.raises(InputError, match=message):
        twin.load(write("site.yaml", ONE_JOB), {"power.control.sensor": sensor})
