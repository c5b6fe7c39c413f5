"""What must hold with any set of features switched on. TWIN_RANDOM_SCENARIOS sets how many."""

import math
import os

import pytest
from engine import random_sites as sites
from pytest import approx

from twin.models.ledger import JOB_CLASSES

SEEDS = range(int(os.environ.get("TWIN_RANDOM_SCENARIOS", 24)))
FIGURES = ["start_s", "end_s", "iterations", "energy_j", "failures", "mfu"]


@pytest.fixture
def run(simulate):
    """The stress test has no part in these checks, so it is as short as it can be."""
    return lambda scenario: simulate(scenario, stress_test_iterations=1)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_must_always_hold(run, seed):
    scenario = sites.random_scenario(seed)
    result = run(scenario)
    check_ledger(result)
    check_work_is_done_or_named(scenario, result)
    check_failed_nodes_run_nothing(scenario, result)
    check_cuts_are_avoided(scenario, result)
    assert not (result.jobs.mfu > 1).any()
    assert not result.summary["models"] or result.summary["models"]["mfu"] <= 1
    if result.summary["gpu_seconds"]["total"]:
        check_energy(scenario, result)
        check_meter(scenario, result)
        check_limits_have_a_cost(run, scenario, result)
    check_same(run(sites.respelled(scenario)), result)
    if sites.can_be_reversed(scenario):
        check_same(run(sites.in_reverse_order(scenario)), result)


def warned(result):
    return " ".join(result.summary["warnings"])


def seconds(text):
    return float(text.split()[0])


def check_ledger(result):
    spent = dict(result.summary["gpu_seconds"])
    total = spent.pop("total")
    assert sum(spent.values()) == approx(total, rel=1e-12)
    assert min(spent.values()) >= 0
    for name in spent.keys() & JOB_CLASSES:
        assert result.jobs[f"{name}_gpu_s"].sum() == approx(spent[name])


def check_work_is_done_or_named(scenario, result):
    fine = {"completed"}
    if "duration" in scenario:
        fine |= {"running", "requeued"}
    asked = {job["name"]: job.get("iterations") for job in scenario["jobs"]}
    for job in result.jobs.itertuples():
        assert job.state in fine or job.name in warned(result) or " more)" in warned(result)
        if job.state == "completed" and asked[job.name] and "warmup" not in scenario:
            assert job.iterations == asked[job.name]


def nodes_in(text):
    ranges = [list(map(int, part.split("-"))) for part in text.split()]
    return {node for ends in ranges for node in range(ends[0], ends[-1] + 1)}


def check_failed_nodes_run_nothing(scenario, result):
    completed = result.jobs[result.jobs.state == "completed"]
    for outage in scenario.get("failures", {}).get("outages", []):
        down_s = seconds(outage["at"])
        up_s = down_s + seconds(outage.get("lasts", "inf"))
        for job in completed.itertuples():
            assert not (outage["node"] in nodes_in(job.nodes) and down_s < job.end_s <= up_s)


def check_cuts_are_avoided(scenario, result):
    """With nothing else in its way, a job is cut off only if its group has too few good nodes."""
    if scenario["events"] or scenario["services"] or "failures" in scenario:
        return
    good = set(range(sites.NODES))
    for part in scenario["fabric"].get("degraded", []):
        if "node" in part:
            good -= {part["node"]}
        else:
            good -= {2 * part["leaf"], 2 * part["leaf"] + 1}
    for job in result.jobs[result.jobs.state == "cut_off"].itertuples():
        group = min(nodes_in(job.nodes)) // sites.GROUP_NODES
        in_group = [node for node in good if node // sites.GROUP_NODES == group]
        assert len(in_group) * sites.GPUS_PER_NODE < job.gpus


def check_energy(scenario, result):
    """The meter and the jobs' ledgers are kept apart, so they check each other."""
    spent = result.summary["gpu_seconds"]
    known_j = result.jobs.energy_j.sum() + sites.STALL_W * spent["reserved"]
    known_j += sites.IDLE_W * (spent["free"] + spent["stranded"] + spent["down"])
    known_j += sites.NODE_W * spent["total"] / sites.GPUS_PER_NODE
    serving_w = [sites.COMPUTE_W[each["gpu"]["base"]] for each in scenario["cluster"]["groups"]]
    if any("power.gpu_limit" in event.get("set", {}) for event in scenario["events"]):
        serving_w.append(sites.LIMIT_W)
    elif "gpu_limit" in scenario["power"]:
        serving_w = [sites.LIMIT_W]
    serving_j = result.summary["power"]["energy_j"] - known_j
    rounding_j = 1e-5 * known_j
    assert serving_j >= min(serving_w) * spent["serving"] - rounding_j
    assert serving_j <= max(serving_w) * spent["serving"] + rounding_j


def check_meter(scenario, result):
    facility = result.summary["facility"]
    heat_j = result.summary["power"]["energy_j"] + (facility["floor_j"] or 0)
    cooling_j = facility["energy_j"] - heat_j - (facility["battery_loss_j"] or 0)
    if "cooling" not in scenario["power"]:
        assert cooling_j == approx(0, abs=1e-6 * heat_j)
    elif "Cooling lags" not in warned(result):
        assert cooling_j == approx(heat_j / 4, abs=0.011 * facility["energy_j"])
    if "battery" in scenario["power"]:
        metered_j = (result.facility.mean_w * result.facility.span_s).sum()
        assert metered_j - facility["battery_change_j"] / 0.9 == approx(facility["energy_j"])


def check_limits_have_a_cost(run, scenario, result):
    """A limit that saves power costs work, or the run says why it does not."""
    unlimited = sites.without_limits(scenario)
    if unlimited == scenario:
        return
    free = run(unlimited)
    if result.summary["power"]["energy_j"] != approx(free.summary["power"]["energy_j"]):
        costs_work = result.summary["gpu_seconds"] != approx(free.summary["gpu_seconds"])
        assert costs_work or "does not slow serving" in warned(result)
    if "gpu_limit" in scenario["power"] and result.summary["gpu_seconds"]["serving"]:
        assert "does not slow serving" in warned(result)


def check_same(result, expected):
    assert list(result.jobs.state) == list(expected.jobs.state)
    assert list(result.jobs.gpu.fillna("")) == list(expected.jobs.gpu.fillna(""))
    for name in FIGURES:
        assert list(result.jobs[name]) == approx(list(expected.jobs[name]), nan_ok=True), name
    for section in ("gpu_seconds", "services"):
        assert result.summary[section] == approx(expected.summary[section], abs=1e-4)
    for section in ("power", "facility"):
        energies_j = [each.summary[section]["energy_j"] or math.nan for each in (result, expected)]
        assert energies_j[0] == approx(energies_j[1], rel=1e-4, nan_ok=True)
