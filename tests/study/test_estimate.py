"""`twin estimate`: step times for a table of training runs."""

import csv
import json
import statistics
import subprocess
import sys

import pytest
from examples import real_data

from twin.core.errors import InputError
from twin.study.estimate import estimate

HEADER = "id,gpu,gpus,model,global_batch"
RUNS = f"{HEADER},tp,sequence_parallel\na,h100-sxm,16,llama-3-8b,1024,2,1\n"


@pytest.fixture
def first(write):
    return lambda text: estimate(write("runs.csv", text))["runs"][0]


def test_the_host_and_copies_lengthen_an_estimate_as_they_do_a_run(first, simulate):
    estimated = first(f"{HEADER},host_s,copy_s\na,h100-sxm,16,llama-3-8b,128,0.5,0.25\n")
    job = {"name": "a", "gpus": 16, "model": "llama-3-8b", "global_batch": 128, "iterations": 2}
    job |= {"host": "0.5 s", "copy": "0.25 s"}
    summary = simulate({"cluster": {"nodes": 2}, "jobs": [job]}).summary
    assert estimated["step_s"] == pytest.approx(summary["jobs"]["mean_step_s"], rel=1e-3)


def test_the_command_prints_parts_that_add_up(write):
    command = [sys.executable, "-m", "twin", "estimate", write("runs.csv", RUNS), "--json"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    (run,) = json.loads(printed)["runs"]
    assert run["step_s"] == pytest.approx(
        run["compute_s"] + run["bubble_s"] + run["communication_s"]
    )
    assert run["id"] == "a"
    assert run["tokens_per_s"] == pytest.approx(1024 * 8192 / run["step_s"])


@pytest.mark.parametrize(
    "text",
    [
        "Our runs\r\n\r\nID;GPU;GPUs;Model;Global Batch;TP;PP\r\n"
        "a;H100 SXM;16,0;Llama3-8B;1024;2;N/A\r\n",
        'id,gpu,gpus,model,gbs,tp,sequence_parallel\na,h100-sxm,16.0,llama-3-8b,"1,024",2,1.0\n',
        "id,gpu,gpus,model,layers,hidden,ffn_hidden,mlp,kv_heads,vocab,seq_len,global_batch,tp\n"
        "a,h100-sxm,16,ours,32,4096,14336,swiglu,8,128256,8192,1024,2\n",
    ],
)
def test_a_run_is_the_same_however_it_is_written(first, text):
    assert first(text) == first(RUNS)


def test_a_power_limit_slows_compute_as_in_a_simulation(first):
    free = first(f"{HEADER},power_limit_w\na,h100-sxm,8,mpt-1b,64,700\n")
    limited = first(f"{HEADER},power_limit_w\na,h100-sxm,8,mpt-1b,64,455\n")
    assert free["compute_s"] / limited["compute_s"] == pytest.approx(0.5 ** (1 / 2.5))


def test_gpus_in_one_node_do_not_use_its_network(first):
    slow = first(f"{HEADER},node_net_gbps\na,h100-sxm,6,mpt-1b,6,1\n")
    fast = first(f"{HEADER},node_net_gbps\na,h100-sxm,6,mpt-1b,6,3200\n")
    assert slow == fast


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{HEADER}\na,h100-sxm,12,llama-3-70b,12\n", "Run a may not fit in memory"),
        (f"{HEADER}\na,b200-sxm,8,mpt-1b,8\n", "no run on b200-sxm"),
        (f"{HEADER}\na,h100-sxm,8,mpt-1b,\n", "no global_batch"),
        (f"{HEADER},recomput\na,h100-sxm,8,mpt-1b,8,full\n", "Did you mean recompute?"),
    ],
)
def test_an_uncertain_estimate_comes_with_a_warning(write, text, words):
    (warning,) = estimate(write("runs.csv", text))["warnings"]
    assert words in warning


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("a,h100,8,mpt-1b,8,,", 'line 2: gpu is "h100"'),
        ("a,h100-sxm,8,llama-3-405b,8,,", "line 2: model does not fit in memory"),
        ("a,h100-sxm,8,mpt-1b,8,3,", "line 2: the layout has tp 3"),
        ("a,h100-sxm,8,mpt-1b,many,,", 'line 2: global_batch is "many"'),
        ("a,h100-sxm,8,mpt-1b,8,,0.7", "line 2: power_limit_w is 0.7"),
        ("a,h100-sxm,8,,8,,", "line 2: the row has no model"),
        ("", "no runs"),
    ],
)
def test_a_faulty_row_is_reported_by_line_and_column(first, row, words):
    with pytest.raises(InputError, match=words):
        first(f"{HEADER},tp,power_limit_w\n{row}\n")


def test_published_runs_are_predicted_within_five_percent():
    with real_data("measurements/steps/steps-shared.csv").open(encoding="utf-8") as file:
        measured = {row["id"]: float(row["step_time_s"]) for row in csv.DictReader(file)}
    found = estimate(real_data("../cases/idle/runs.csv"))
    errors = [abs(run["step_s"] / measured[run["id"]] - 1) for run in found["runs"]]
    assert statistics.median(errors) < 0.05
    assert statistics.quantiles(errors, n=10)[-1] < 0.15
    assert found["warnings"] == []
