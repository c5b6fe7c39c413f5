"""A cap at the meter, and a temperature limit, read the stages that give the run's figures."""

import pytest
from examples import GPU
from pytest import approx

import twin

# With every GPU computing, the nodes draw 4.8 kW, and the meter shows 6 kW.
STEADY = f"""
duration: 50 min
warmup: 40 min
cluster: {{gpu: {GPU}, nodes: 1, node_power: 0 W}}
power: {{cap: 5 kW, cap_at: meter, control: {{poll: 1 s}}, cooling: {{cop: 4}}}}
jobs: [{{name: a, gpus: 8, duration: 1 d, submit: 1 s}}]
"""
SWINGING = {
    "jobs": [{"name": "a", "gpus": 8, "compute": "3 s", "communication": "1 s"}],
    "duration": "20 min",
    "warmup": "10 min",
    "power.cap": "4.5 kW",
    "power.control": {"poll": "1 s", "sensor": "average", "integral_gain": 0.05},
}
FLOOR = {"power.floor": {"level": "3 kW"}}
BATTERY = {"power.battery": {"energy": "100 kJ", "power": "3 kW", "efficiency": 0.7}}


def test_the_nodes_get_what_cooling_leaves_of_the_cap(simulate):
    """The meter is under the cap at first, and creeps up to it as the cooling catches up."""
    summary = simulate(STEADY).summary
    assert summary["facility"]["mean_w"] == approx(5000, rel=1e-4)
    assert summary["power"]["mean_w"] == approx(4000, rel=1e-4)
    assert summary["utilization"] == approx(((500 - 200) / 400) ** 0.5, rel=1e-4)


@pytest.mark.parametrize("stage", [{}, FLOOR, BATTERY], ids=["cooling", "floor", "battery"])
def test_the_cap_holds_the_meter_when_stepped_and_when_fast_forwarded(simulate, stage):
    stepped = simulate(STEADY, SWINGING | stage).summary
    long = SWINGING | stage | {"duration": "12 h"}
    forwarded = simulate(STEADY, long, step_all_up_to=100, sampling_budget=3000).summary
    assert stepped["facility"]["mean_w"] == approx(4500, rel=0.003)
    assert forwarded["power"]["stepped_s"] < 0.5 * 12 * 3600
    assert forwarded["facility"]["mean_w"] == approx(4500, rel=0.01)
    assert forwarded["utilization"] == approx(stepped["utilization"], rel=0.02)


def test_breaches_are_those_of_the_meter(simulate):
    result = simulate(STEADY, SWINGING)
    assert result.summary["facility"]["peak_w"] > 1.1 * result.summary["power"]["peak_w"]
    assert result.summary["power"]["over_cap_s"] > 0
    assert result.breaches.excess_w.max() == approx(result.summary["facility"]["peak_w"] - 4500)


def test_by_default_a_warning_says_that_the_meter_passes_the_cap(simulate):
    [warning] = simulate(STEADY, {"power.cap_at": None}).summary["warnings"]
    assert "its mean is 6 kW" in warning
    assert "cap_at: meter" in warning
    assert simulate(STEADY, {"power.cap_at": None, "power.cap": "6 kW"}).summary["warnings"] == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"power.cap": "450 W"}, "idle power of 500 W"), ({"power.floor.level": "4.1 kW"}, "cooling")],
)
def test_a_cap_that_cooling_makes_impossible_is_refused(simulate, overrides, message):
    with pytest.raises(twin.InputError, match=message):
        simulate(STEADY, overrides)


def test_the_temperature_that_throttles_is_the_one_reported_with_a_floors_heat(simulate):
    cooling = {"limit": "25 C", "sensor": "room", "gain": 0.05, "poll": "1 s"}
    overrides = SWINGING | {"power": {"cooling": cooling} | {"floor": {"level": "3 kW"}}}
    del overrides["power.cap"], overrides["power.control"]
    result = simulate(STEADY, overrides)
    gpu_s = result.summary["gpu_seconds"]
    slowdown = gpu_s["throttle"] / (gpu_s["throttle"] + gpu_s["compute"])
    assert slowdown == approx(0.05 * (result.temperatures.room_c.mean() - 25), rel=0.005)
    assert result.summary["facility"]["floor_j"] > 0.05 * result.summary["power"]["energy_j"]
