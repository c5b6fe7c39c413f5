"""Domains, presets, GPU limits, events, priorities, and the other two couplings."""

import math
import runpy
from pathlib import Path

import pytest
from examples import FLEET, ONE_JOB, real_data
from pytest import approx
from scipy.optimize import brentq

from twin.core.errors import InputError

IDLE_W, BUSY_W = 1400, 5800  # of ONE_JOB's cluster
FLAT = {"jobs": [{"name": "a", "gpus": 8}], "duration": "2 h", "warmup": "1 h"}
TWO = FLAT | {"jobs": [{"name": "a", "gpus": 4}, {"name": "b", "gpus": 4, "priority": 2}]}


def draw_w(speed):
    return 1000 + 8 * (200 + 400 * speed**2)


def speed_at(node_w):
    """Of a node of four computing GPUs."""
    return math.sqrt((node_w - 500 - 4 * 200) / (4 * 400))


def speeds(result):
    return (result.jobs.compute_gpu_s / result.jobs.gpus / 3600).tolist()


def test_droop_slows_compute_in_proportion_to_the_load(simulate):
    summary = simulate(ONE_JOB, FLAT | {"power.droop.slowdown": 0.1}).summary
    speed = brentq(lambda s: 1 - 0.1 * (draw_w(s) - IDLE_W) / (BUSY_W - IDLE_W) - s, 0, 1)
    assert summary["utilization"] == approx(speed)


def test_droop_alone_pushes_jobs_apart(simulate):
    power = simulate(FLEET, {"power": {"droop": {"slowdown": 0.15}}}).summary["power"]
    assert (power["verdict"], power["stability"]["verdict"]) == ("calm", "calm")
    assert power["amplification"] < 0.7


def test_steady_temperatures_and_pue_follow_from_the_load(simulate):
    half = {"jobs": [{"name": "a", "gpus": 4}], "power.cooling": {"cop": 4}}
    facility = simulate(ONE_JOB, FLAT | half).summary["facility"]
    share = (IDLE_W + 4 * 550) / BUSY_W
    rises = {"room": 10, "coolant": 25, "chip": 51}
    assert facility["hottest_c"] == approx({k: 20 + rise * share for k, rise in rises.items()})
    assert (facility["pue"], facility["mean_w"]) == approx((1.25, 1.25 * 3600))


def test_temperatures_answer_a_step_as_a_cascade_does(simulate):
    stages = {"chip.time": "0 s", "coolant.time": "10 s", "room.time": "30 s"}
    step = {"jobs": [{"name": "a", "gpus": 8, "submit": "10 s"}], "duration": "40 s"}
    result = simulate(ONE_JOB, step | {f"power.cooling.{k}": v for k, v in stages.items()})
    reached = 1 - (30 * math.exp(-1) - 10 * math.exp(-3)) / 20
    room_c = 20 + 10 * (IDLE_W + reached * (BUSY_W - IDLE_W)) / BUSY_W
    assert result.summary["facility"]["hottest_c"]["room"] == approx(room_c, abs=0.15)


def test_a_temperature_limit_settles_at_its_fixed_point(simulate):
    summary = simulate(ONE_JOB, FLAT | {"power.cooling": {"limit": "60 C"}}).summary
    speed = brentq(lambda s: 1 - 0.05 * (20 + 51 * draw_w(s) / BUSY_W - 60) - s, 0, 1)
    assert summary["utilization"] == approx(speed, rel=1e-4)
    assert summary["facility"]["hottest_c"]["chip"] == approx(60 + (1 - speed) / 0.05, abs=0.01)


@pytest.mark.parametrize(("sensor", "verdict"), [("chip", "calm"), ("room", "locked")])
def test_a_temperature_limit_locks_jobs_only_behind_three_stages(simulate, sensor, verdict):
    stage = {"time": "1.2 s", "rise": "20 K"}
    cooling = dict.fromkeys(("chip", "coolant", "room"), stage)
    limit = {"chip": "55 C", "room": "32 C"}[sensor]
    gain = {"chip": 0.02, "room": 0.2}[sensor]
    cooling |= {"sensor": sensor, "limit": limit, "gain": gain, "poll": "50 ms"}
    power = simulate(
        FLEET, {"power": {"cooling": cooling}, "cluster.gpu.power_exponent": 2.5}
    ).summary["power"]
    assert (power["verdict"], power["stability"]["verdict"]) == (verdict, verdict)


@pytest.mark.parametrize("sensor", ["instant", "average"])
def test_each_domain_holds_its_own_cap(simulate, sensor):
    control = {"sensor": sensor}
    domains = [
        {"name": "row", "nodes_each": 2, "cap": "5 kW", "control": control},
        {"name": "rack", "within": "row", "nodes_each": 1, "cap": "2.6 kW", "control": control},
    ]
    jobs = [{"name": name, "gpus": 4, "nodes": [n]} for n, name in enumerate("abc")]
    result = simulate(ONE_JOB, FLAT | {"cluster.nodes": 4, "jobs": jobs, "power.domains": domains})
    assert speeds(result) == approx([speed_at(2500), speed_at(2500), speed_at(2600)], rel=1e-4)
    means = [each["highest_mean_w"] for each in result.summary["power"]["domains"]]
    assert means == approx([5000, 2600], rel=1e-4)
    assert not result.summary["warnings"]


def test_a_job_runs_at_the_speed_of_its_tightest_domain(simulate):
    domains = [{"name": "rack", "nodes_each": 1, "cap": "2.5 kW"}]
    summary = simulate(ONE_JOB, FLAT | {"jobs.a.gpus": 6, "power.domains": domains}).summary
    assert summary["utilization"] == approx(6 / 8 * speed_at(2500), rel=1e-4)


def test_a_domain_that_stays_over_its_cap_is_warned_of(simulate):
    domains = [{"name": "rack", "nodes_each": 1, "cap": "2 kW", "control": {"integral_gain": 0}}]
    warnings = simulate(ONE_JOB, FLAT | {"power.domains": domains}).summary["warnings"]
    assert any("cap of a rack does not hold" in warning for warning in warnings)


def test_domains_hold_their_caps_while_fast_forwarding(simulate):
    job = {"gpus": 1, "compute": "3 s", "communication": "1 s", "spread": {"width": 0.2}}
    jobs = [job | {"name": "a", "count": 12}, job | {"name": "b", "count": 4, "submit": "9 h"}]
    domains = [{"name": "row", "nodes_each": 2, "cap": "4 kW", "control": {"poll": "1 s"}}]
    long = {"cluster.nodes": 4, "jobs": jobs, "duration": "1 d", "warmup": "10 h"}
    power = simulate(ONE_JOB, long | {"power.domains": domains}, sampling_budget=20_000).summary[
        "power"
    ]
    assert power["stepped_s"] < 7 * 3600
    assert power["mean_w"] == approx(8000, rel=0.01)
    assert power["domains"][0]["highest_mean_w"] == approx(4000, rel=0.01)


@pytest.mark.parametrize(("gain", "verdict"), [(0, "calm"), (0.15, "locked")])
def test_racks_that_are_safe_under_a_fast_loop_are_locked_by_a_slow_site_loop(
    simulate, gain, verdict
):
    fast = {"gain": 0.02, "integral_gain": 0}
    racks = [{"name": "rack", "nodes_each": 9, "cap": "4.5 kW", "control": fast}]
    site = {"power.control.delay": "1.5 s", "power.control.gain": gain, "power.domains": racks}
    short = {"duration": "300 s", "warmup": "200 s"}
    power = simulate(FLEET, site | short).summary["power"]
    assert (power["verdict"], power["stability"]["verdict"]) == (verdict, verdict)


@pytest.mark.parametrize(("preset", "first_s"), [("in_band", 0.01), ("out_of_band", 40)])
def test_a_preset_holds_the_cap_but_only_after_its_delay(simulate, preset, first_s):
    capped = FLAT | {"power": {"cap": "4 kW", "control": preset}}
    assert simulate(ONE_JOB, capped).summary["power"]["mean_w"] == approx(4000, rel=1e-4)
    for share, untouched in ((1, True), (1.1, False)):
        early = capped | {"warmup": "0 s", "duration": f"{share * first_s} s"}
        assert (simulate(ONE_JOB, early).summary["utilization"] == 1) == untouched


def test_a_gpu_limit_slows_compute_alone_and_an_event_lifts_it(simulate):
    events = [{"at": "70 s", "set": {"power.gpu_limit": None}}]
    summary = simulate(ONE_JOB, {"power.gpu_limit": "300 W", "events": events}).summary
    assert summary["simulated_s"] == approx(10 * (3 / 0.5 + 1) + 10 * 4)


SERVING = {
    "jobs": None,
    "services": [{"name": "chat", "demand": {"every": "1 h", "gpus": [8]}}],
    "duration": "100 s",
}


@pytest.mark.parametrize(("limit_w", "warnings"), [(300, 1), (600, 0)])
def test_a_gpu_limit_that_saves_a_services_power_says_that_its_cost_is_left_out(
    simulate, limit_w, warnings
):
    summary = simulate(ONE_JOB, SERVING | {"power.gpu_limit": f"{limit_w} W"}).summary
    assert summary["power"]["mean_w"] == approx(1000 + 8 * limit_w)
    assert sum("(chat)" in each and "to 50%" in each for each in summary["warnings"]) == warnings


def test_a_service_follows_a_gpu_limit_that_events_set_and_lift(simulate):
    events = [
        {"at": "10 s", "set": {"power.gpu_limit": "300 W"}},
        {"at": "40 s", "set": {"power.gpu_limit": None}},
    ]
    summary = simulate(ONE_JOB, SERVING | {"events": events}).summary
    assert summary["power"]["energy_j"] == approx(1000 * 100 + 8 * (300 * 30 + 600 * 70))
    assert summary["power"]["slowed_by"] == ["gpu_limit"]
    assert "does not slow serving" in summary["warnings"][0]


def test_a_gpu_limit_follows_real_sweeps_as_closely_as_the_manual_says():
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/gpu_limit.py"))
    sweeps = real_data("measurements/powercap/a100-llm-cap-sweep.csv")
    misses = {}
    for workload in benchmark["a100_workloads"](sweeps.parent):
        unfitted = benchmark["scenario_of"](workload, uses_draw=True)
        misses[workload.name] = []
        for scenario in (unfitted, benchmark["fitted_at"](unfitted, workload, 200)):
            errors = benchmark["simulated"](scenario, workload) - list(
                workload.throughputs.values()
            )
            misses[workload.name].append(round(errors.abs().max()))
    assert misses == {"pt_mpt_13b_lg": [3, 3], "ft_llama_8b_dolly": [15, 2]}


def test_a_fixed_limit_is_no_coupling(simulate):
    fixed = {"power": {"gpu_limit": "700 W"}, "cluster.gpu.power_exponent": 2}
    aligned = {"jobs.j.phase": "aligned", "jobs.j.jitter": 0}
    assert simulate(FLEET, fixed | aligned).summary["power"]["verdict"] == "started_together"


def test_events_add_lower_and_lift_a_cap(simulate):
    caps = ["5 kW", "4 kW", None]
    events = [{"at": f"{hour + 1} h", "set": {"power.cap": cap}} for hour, cap in enumerate(caps)]
    result = simulate(ONE_JOB, FLAT | {"duration": "4 h", "warmup": "0 s", "events": events})
    late = result.power.set_index("time_s").iloc[[250, 500, 750, 1000]]
    assert late.mean_w.tolist() == approx([BUSY_W, 5000, 4000, BUSY_W], rel=1e-4)
    assert late.cap_w.fillna(0).tolist() == approx([0, 5000, 4000, 0])


def test_an_event_changes_a_domains_cap(simulate):
    domains = [{"name": "rack", "nodes_each": 1, "cap": "3 kW"}]
    events = [{"at": "10 min", "set": {"power.domains.rack.cap": "2 kW"}}]
    summary = simulate(ONE_JOB, FLAT | {"power.domains": domains, "events": events}).summary
    assert summary["power"]["mean_w"] == approx(4000, rel=1e-4)


def test_shortening_the_delay_by_an_event_unlocks_the_jobs(simulate):
    events = [{"at": "300 s", "set": {"power.control.delay": "0.1 s"}}]
    result = simulate(FLEET, {"power.control.delay": "1.5 s", "events": events, "warmup": "0 s"})
    r1 = result.coherence.set_index("time_s").r1
    assert (r1[250:300].mean() > 0.9, r1[600:].mean() < 0.1) == (True, True)


@pytest.mark.parametrize(
    ("cap_w", "expected"),
    [(5000, [speed_at(2100), 1]), (3600, [0.2, speed_at(3600 - 1364)])],
)
def test_the_lowest_priority_is_throttled_first(simulate, cap_w, expected):
    power = {"cap": f"{cap_w} W", "throttle_by_priority": True}
    assert speeds(simulate(ONE_JOB, TWO | {"power": power})) == approx(expected, rel=1e-4)


def test_overshoot_adds_its_peak_and_its_energy(simulate):
    plain = simulate(ONE_JOB).summary["power"]
    surge = {"cluster.gpu.overshoot": {"share": 0.25, "time": "100 ms"}}
    power = simulate(ONE_JOB, surge).summary["power"]
    assert power["peak_w"] - plain["peak_w"] == approx(4 * 150)
    assert power["energy_j"] - plain["energy_j"] == approx(20 * 4 * 150 * 0.1)


@pytest.mark.parametrize("key", ["power.control.custom", "power.domains.rack.control.custom"])
def test_a_custom_law_sets_the_speed_within_its_bounds(simulate, key):
    def utilization(answer):
        power = {"cap": "9 kW", "domains": [{"name": "rack", "nodes_each": 1, "cap": "9 kW"}]}
        short = {"duration": "1 min", "warmup": None, "power": power}
        law = {key: lambda: lambda time_s, power_w, cap_w: answer}
        return simulate(ONE_JOB, FLAT | short | law).summary["utilization"]

    assert (utilization(0.5), utilization(-3)) == approx((0.5, 0.2))
    with pytest.raises(InputError, match="not a speed"):
        utilization(None)


def test_a_cap_with_no_gain_only_measures_even_below_idle_power(simulate):
    power = {"cap": "1 kW", "control": {"gain": 0, "integral_gain": 0}}
    summary = simulate(ONE_JOB, {"power": power}).summary
    assert (summary["power"]["over_cap_s"], summary["gpu_seconds"]["throttle"]) == (80, 0)


RACK = {"name": "rack", "nodes_each": 1, "cap": "2 kW"}


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"power.cap": "1 kW"}, "below the idle power of 1.4 kW"),
        ({"events": [{"at": "1 s", "set": {"power.cap": "1 kW"}}]}, "below the idle power"),
        ({"power.control.poll": "0 s"}, "poll"),
        ({"power.control": "inband2"}, "not a preset"),
        ({"power.gpu_limit": "150 W"}, "at any speed"),
        ({"power.domains": [RACK | {"cap": "600 W"}]}, "below the idle power of 700 W"),
        ({"power.domains": [RACK | {"within": "row"}]}, "not an earlier domain"),
        ({"power.domains": [RACK | {"group": "hall"}]}, "not a group"),
        ({"power.domains": [RACK, RACK]}, "rack"),
        ({"power.cooling.limit": "15 C"}, "not above ambient"),
        ({"power.droop.slowdown": 1}, "slowdown"),
        ({"power.floor.level": "6 kW"}, "the most that the site can draw"),
        ({"power": {"cap": "4 kW", "floor": {"level": "5 kW"}}}, "above the cap"),
    ],
)
def test_impossible_settings_are_refused(simulate, overrides, cause):
    with pytest.raises(InputError, match=cause):
        simulate(ONE_JOB, overrides)
