"""`twin init` on profiler traces and models' configs."""

import json
from itertools import count

import pytest
from profiler_traces import (
    ALLREDUCE,
    REAL_TRACES,
    WORKERS,
    event,
    kernel,
    message,
    needs_real_traces,
    step,
    trace,
    training_step,
)
from pytest import approx

import twin
from twin.study.init.scenario import init
from twin.study.inspect import inspect

GRADIENTS = message("allreduce", 250_000_000)  # 1 GB
SLURM_CONF = """\
NodeName=a[1-4] Gres=gpu:a100:4
NodeName=h[1-2] Gres=gpu:h100:8
PartitionName=all Nodes=ALL Default=YES
"""
CONFIG = {
    "model_type": "llama",
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 8,
    "num_attention_heads": 8,
    "vocab_size": 32000,
}


@pytest.fixture
def initialized(tmp_path):
    """Give init's notes, and a function that loads its scenario with overrides."""
    numbers = count()

    def initialized(*paths):
        out = tmp_path / f"job-{next(numbers)}.yaml"
        return init(paths, out), lambda overrides=None: twin.load(out, overrides)

    return initialized


def step_s(scenario):
    return twin.run(scenario).summary["jobs"]["mean_step_s"]


def shares_of_run(scenario, names):
    gpu_s = twin.run(scenario).summary["gpu_seconds"]
    return {name: gpu_s[name] / gpu_s["total"] for name in names}


TRACES = {
    "sizes": trace([*training_step(), GRADIENTS]),
    "no sizes": trace(training_step()),
    "sizes that the fabric cannot carry": trace([*training_step(), message("allreduce", 10**11)]),
    "subgroups": trace([*training_step(), message("allreduce", 10**8, group_size=2)]),
    "starved workers": trace(training_step(WORKERS)),
    "part of a node": trace(training_step(), world_size=3),
    "several nodes": trace(training_step(), world_size=20, gpus_in_node=4),
    "no header": {"traceEvents": training_step()},
    "below the latency": trace([step(1, 0, 1), kernel(0, 0.9), kernel(0.9, 0.901, ALLREDUCE)]),
}


@pytest.mark.parametrize("name", TRACES)
def test_the_run_has_the_traces_step_and_split(initialized, write, name):
    path = write("trace.json", TRACES[name])
    _, load = initialized(path)
    traced = inspect(path)
    assert step_s(load()) == approx(traced["mean_step_s"], rel=0.005)
    assert shares_of_run(load(), traced["shares"]) == approx(traced["shares"], abs=0.005)


def test_more_gpus_add_what_the_fabric_adds_for_the_traced_size(initialized, write):
    _, load = initialized(write("trace.json", TRACES["sizes"]))
    larger = {"cluster.nodes": 128, "jobs.0.gpus": 1024}
    job = {"name": "a", "gpus": 8, "iterations": 1, "compute": "1 s", "allreduce": "1 GB"}
    plain = twin.load(write("plain.yaml", {"cluster": {"nodes": 1}, "jobs": [job]}))
    added_s = step_s(plain.replace(larger)) - step_s(plain)
    assert added_s > 0.001
    assert step_s(load(larger)) == approx(0.1 + added_s, rel=1e-3)


def test_a_job_on_one_gpu_all_reduces_its_gradients_on_more(initialized, write):
    shape = {"Input Dims": [[1000, 250_000]], "Input type": ["float"]}
    gradient = event("cpu_op", "torch::autograd::AccumulateGrad", 5, 6, shape)
    events = [step(1, 0, 100), kernel(0, 100), gradient]
    _, load = initialized(write("trace.json", trace(events, world_size=1)))
    assert load().jobs[0].allreduce_bytes == 1e9
    assert step_s(load()) == approx(0.1)


def test_a_loader_that_keeps_up_does_not_hold_back_a_faster_job(initialized, write):
    events = [step(1, 0, 100), event("user_annotation", WORKERS, 0, 1), kernel(1, 100)]
    _, load = initialized(write("trace.json", trace(events)))
    assert step_s(load({"jobs.0.compute": "49 ms"})) == approx(0.05)


def test_a_folder_of_ranks_gives_one_job(initialized, write, tmp_path):
    (tmp_path / "ranks").mkdir()
    for rank, end_ms in enumerate([90, 110]):
        write(f"ranks/{rank}.json", trace([step(1, 0, end_ms), kernel(0, 80)], rank, world_size=2))
    _, load = initialized(tmp_path / "ranks")
    assert [job.gpus.max for job in load().jobs] == [2]
    assert step_s(load()) == approx(0.1)


def test_with_a_clusters_files_the_job_runs_on_its_own_kind_of_gpu(initialized, write):
    cluster = write("slurm.conf", SLURM_CONF)
    a100s = trace([*training_step(), GRADIENTS], gpu="NVIDIA A100-SXM4-80GB")
    _, load = initialized(write("trace.json", a100s), cluster)
    [job] = twin.run(load()).jobs.itertuples()
    assert (job.gpu, job.mean_step_s) == ("a100-sxm-80gb", approx(0.1, rel=0.002))

    notes, _ = initialized(write("trace.json", trace(training_step(), gpu="Tesla T4")), cluster)
    assert "measured on Tesla T4" in notes["warnings"][0]
    with pytest.raises(twin.InputError, match="has 64 GPUs, but the cluster has only 16"):
        initialized(write("trace.json", trace(training_step(), world_size=64)), cluster)


@pytest.mark.parametrize("name", ["config.json", "config.txt"])
def test_a_config_gives_a_job_with_its_model_and_the_fastest_layout(initialized, write, name):
    _, load = initialized(write(name, json.dumps(CONFIG)))
    [job] = load().jobs
    assert (job.model.layers, job.parallel) == (8, "auto")
    assert twin.run(load()).summary["jobs"]["completed"] == 1


def test_a_trace_beside_a_config_still_gives_one_job(initialized, write):
    _, load = initialized(write("config.json", CONFIG), write("trace.json", TRACES["sizes"]))
    assert [job.model for job in load().jobs] == [None]


@needs_real_traces
def test_the_gain_from_workers_bounds_the_one_that_was_measured(initialized):
    _, load = initialized(REAL_TRACES / "resnet50-v100-workers0-a.json.gz")
    measured_s = inspect(REAL_TRACES / "resnet50-v100-workers4-a.json.gz")["mean_step_s"]
    assert step_s(load({"jobs.0.data.workers": 4})) < measured_s < step_s(load())
