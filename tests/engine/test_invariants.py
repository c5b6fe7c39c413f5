"""What must hold in every run, over random scenarios."""

import os
import random

import pytest
from examples import GPU
from pytest import approx

from twin.models.ledger import JOB_CLASSES
from twin.scenario.yaml_text import parse_yaml

POLICIES = ["fifo", "sjf", "backfill", "constraint_aware"]


def random_job(draw, index, jitter):
    job = {
        "name": f"j{index}",
        "gpus": draw.choice([1, 2, 3, 4, 6, 8, 12, {"min": 2, "max": 8}]),
        "submit": f"{draw.choice([0, draw.uniform(0, 900)]):.4f} s",
        "priority": draw.randint(1, 3),
    }
    if draw.random() < 0.2:
        return job | {"duration": f"{draw.uniform(1, 900):.4f} s"}
    job |= draw.choice([{"iterations": draw.randint(1, 900)}, {"duration": "777.7 s"}])
    job |= {"compute": f"{draw.uniform(0.5, 2):.5f} s", "jitter": jitter}
    job |= draw.choice(
        [{}, {"communication": "0.37 s"}, {"allreduce": "3.1 GB"}, {"all_to_all": "1 GB"}]
    )
    job["overlap"] = draw.choice([0, 0, 0.3])
    job["phase"] = draw.choice(["random", "aligned"])
    if draw.random() < 0.5:
        job["data"] = {"read": f"{draw.uniform(0.1, 4):.4f} GB", "prefetch": draw.randint(0, 3)}
    if draw.random() < 0.5:
        every = draw.choice([{"every": "200 s"}, {"every_iterations": 170}])
        job["checkpoint"] = every | {"size": "9 GB", "mode": draw.choice(["single", "sharded"])}
        job["checkpoint"]["async"] = draw.random() < 0.3
    if jitter and draw.random() < 0.3:
        job["data"] = job.get("data", {}) | {"samples_per_gpu": 4, "cost_cv": 0.5}
    return job


def random_scenario(seed, jitter=0.0):
    draw = random.Random(seed)
    scenario = {
        "cluster": {"gpu": parse_yaml(GPU, ""), "nodes": 6, "gpus_per_node": 4, "node_power": 0},
        "fabric": {
            "kind": draw.choice(["fat_tree", "rail"]),
            "nic": "5 GB/s",
            "nodes_per_leaf": 2,
            "oversubscription": draw.choice([1, 6]),
        },
        "storage": {"read": draw.choice(["3 GB/s", "100 GB/s"]), "write": "2 GB/s"},
        "scheduler": {"policy": draw.choice(POLICIES), "step": "1 min", "horizon": "1 h"},
        "jobs": [random_job(draw, index, jitter) for index in range(draw.randint(1, 7))],
    }
    if draw.random() < 0.5:
        scenario["storage"]["per_node"] = "1.5 GB/s"
    if draw.random() < 0.4:
        scenario |= {"duration": "1500 s", "warmup": draw.choice(["0 s", "333 s"])}
    if draw.random() < 0.3:
        control = {"poll": "0.7 s", "delay": draw.choice(["0 s", "1.1 s"])}
        scenario["power"] = {"cap": f"{draw.randint(6, 14)} kW", "control": control}
    if draw.random() < 0.3:
        demand = {"every": "150 s", "gpus": [draw.randint(0, 9) for _ in range(5)]}
        scenario["services"] = [{"name": "s", "demand": demand, "swap_limit": 3}]
    if jitter:
        add_troubles(draw, scenario)
    if seed % 3 == 0:
        add_host_side(draw, scenario)
    return scenario


def add_host_side(draw, scenario):
    for job in scenario["jobs"]:
        if "compute" in job:
            job |= {"host": draw.choice([None, "0.21 s"]), "copy": draw.choice([None, "0.13 s"])}
            loader = {"cpu": f"{draw.uniform(0.1, 6):.3f} s", "workers": draw.choice([0, 1, 4])}
            job["data"] = job.get("data", {}) | loader


def add_troubles(draw, scenario):
    power = scenario.setdefault("power", {})
    for key, value in {
        "domains": [{"name": "rack", "nodes_each": 2, "cap": "3.5 kW", "control": {"poll": "1 s"}}],
        "gpu_limit": "500 W",
        "throttle_by_priority": True,
        "scatter": {"method": draw.choice(["gate", "detune", "slots"])},
        "droop": {"slowdown": 0.05, "poll": "1 s"},
        "cooling": {"limit": "55 C", "poll": "1 s"},
        "battery": {"energy": "1 MJ", "power": "2 kW"},
    }.items():
        if draw.random() < 0.15:
            power[key] = value
    if draw.random() < 0.2:
        scenario["cluster"]["gpu"]["overshoot"] = {}
    if draw.random() < 0.4:
        scenario["failures"] = {"node_mtbf": "1 h", "repair": "100 s", "restart": "9 s"}
        scenario["failures"]["detection"] = draw.choice(["0 s", "5 s"])
    if draw.random() < 0.2:
        scenario["storage"] |= {"network": "fabric", "latency": "10 ms"}
    cut = {"fabric.degraded": [{"leaf": 1, "share": draw.choice([0, 0.3])}]}
    events = [{"set": cut}, {"set": {"fabric.degraded": []}}, {"pause": "20 s"}]
    events += [{"set": {"power.cap": "7 kW"}}, {"set": {"storage.read": "1 GB/s"}}]
    chosen = [event for event in events if draw.random() < 0.25]
    scenario["events"] = [event | {"at": f"{draw.uniform(0, 900):.3f} s"} for event in chosen]


# Fast-forward runs that are short enough to step too.
EAGER = {"step_all_up_to": 0, "sampling_budget": 1000}


def fast_forwarded_and_stepped(simulate, scenario, **settings):
    return [
        simulate(scenario, {"detail": detail}, **EAGER, **settings).summary
        for detail in ("auto", "step")
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TWIN_RANDOM_SCENARIOS", 60))))
def test_the_ledger_and_the_energy_balance(simulate, seed):
    scenario = random_scenario(seed, jitter=0.05)
    result = simulate(scenario, write_all_up_to=seed % 2 * 10**9, **EAGER)
    spent, jobs = dict(result.summary["gpu_seconds"]), result.jobs
    total = spent.pop("total")
    assert sum(spent.values()) == approx(total, rel=1e-12)
    assert min(spent.values()) >= 0
    for name in spent.keys() & JOB_CLASSES:
        assert jobs[f"{name}_gpu_s"].sum() == approx(spent[name])
    # The meter and the jobs' ledgers are kept apart, so they check each other.
    beside_jobs = 50 * (spent["free"] + spent["stranded"] + spent["down"])
    beside_jobs += (500 if "gpu_limit" in scenario["power"] else 600) * spent[
        "serving"
    ] + 100 * spent["reserved"]
    energy_j = result.summary["power"]["energy_j"] or 0
    assert jobs.energy_j.sum() + beside_jobs == approx(energy_j, rel=1e-4)
    rates = jobs.dropna(subset="allreduce_bytes_per_s")
    if not (scenario["events"] or "failures" in scenario):  # then a job keeps one pair of bounds
        assert (rates.allreduce_bytes_per_s <= rates.tree_packing_bytes_per_s * 1.01).all()
    assert (rates.tree_packing_bytes_per_s <= rates.cut_set_bytes_per_s).all()
    started = jobs[jobs.failures == 0].dropna(subset="start_s").fillna({"end_s": float("inf")})
    assert (started.start_s >= started.submit_s).all()
    for time in started.start_s:
        assert started.gpus[(started.start_s <= time) & (time < started.end_s)].sum() <= 24


def with_nothing_shared(seed):
    scenario = random_scenario(seed) | {"power": None}
    scenario["fabric"] |= {"oversubscription": 1, "degraded": None}
    scenario |= {"storage": {"per_node": "1.5 GB/s"}, "failures": None, "events": None}
    for job in scenario["jobs"]:
        job["gpus"] = 4 * (1 + len(str(job)) % 2)
    return scenario


@pytest.mark.parametrize("seed", range(30))
def test_fast_forwarding_is_exact_where_nothing_is_shared(simulate, seed):
    fast, stepped = fast_forwarded_and_stepped(simulate, with_nothing_shared(seed))
    assert fast["gpu_seconds"] == approx(stepped["gpu_seconds"], abs=1e-4)
    for key in ("iterations", "completed", "mean_wait_s", "mean_jct_s", "mean_step_s"):
        assert (fast["jobs"][key] or 0) == approx(stepped["jobs"][key] or 0, rel=1e-8)
    assert fast["power"]["energy_j"] == approx(stepped["power"]["energy_j"], rel=1e-8)


def test_averaged_checkpoints_take_as_long_as_written_ones(simulate):
    """Each sample can move a part of a checkpoint, but in no preferred direction."""
    totals = {"fast": 0, "stepped": 0}
    for seed in range(30):
        scenario = with_nothing_shared(seed)
        fast, stepped = fast_forwarded_and_stepped(simulate, scenario, write_all_up_to=0)
        assert fast["utilization"] == approx(stepped["utilization"], rel=0.005)
        totals["fast"] += fast["gpu_seconds"]["checkpoint"]
        totals["stepped"] += stepped["gpu_seconds"]["checkpoint"]
    assert totals["fast"] == approx(totals["stepped"], rel=0.04)


@pytest.mark.parametrize("seed", range(30))
def test_fast_forwarding_is_close_where_things_are_shared(simulate, seed):
    scenario = random_scenario(seed) | {"failures": None}
    fast, stepped = fast_forwarded_and_stepped(simulate, scenario)
    assert fast["utilization"] == approx(stepped["utilization"], rel=0.03)
    assert fast["power"]["energy_j"] == approx(stepped["power"]["energy_j"], rel=0.02)
