"""Whatever is done to a file, its reader gives a result or a message.

TWIN_MUTATIONS=5000 makes a long run of these tests.
"""

import json
import os
import random
import re
import shutil
from pathlib import Path
from tempfile import mkdtemp

import profiler_traces
import pytest

import twin
from twin.scenario.yaml_text import parse_yaml
from twin.study.analyze import analyze
from twin.study.bounds import bounds, verify
from twin.study.check import describe
from twin.study.estimate import estimate
from twin.study.init.scenario import init
from twin.study.inspect import inspect
from twin.study.plan import plan

DAY = "2026-03-02T10:0"
NIGHT = "2026-10-25T0"  # in which Europe's clocks go back
GPU = "cpu=8,gres/gpu:h100=2,node=1"
SITE = Path(__file__).parents[1] / "study/init/site"
SITE_FILES = (
    *("slurm.conf", "conf.d/nodes.conf", "accounts.cfg", "jobs.txt", "qos.txt"),
    *("reservations.txt", "events.txt"),
)
GRAPH = {
    "directed": False,
    "nodes": [{"id": "a"}, {"id": "b"}, {"id": "c"}, {"id": "s", "role": "switch"}],
    "edges": [
        {"source": a, "target": b, "bandwidth": "5 GB/s"} for a, b in ("as", "bs", "cs", "ab")
    ],
}
JOB = {"priority": 2, "min_gpus": 1, "max_gpus": 2}
PROBLEM = {
    "gpus": 4,
    "steps": 3,
    "decay": 0.9,
    "penalty": 8,
    "batch": [{"id": "a", "arrival": 0, "work": 4, "running": [0], **JOB}],
    "realtime": [{"id": "s", "swap_limit": 1, "running": [3], "demand": [1, 2, 1], **JOB}],
}
FAULTS = [
    {
        "node_id": "x",
        "event_time": day,
        "event_type": f"fault_{edge}",
        "fault_type": {"Class": "GPU"},
    }
    for day, edge in ((1.5, "start"), (2.25, "end"))
]
PROFILE = profiler_traces.trace(
    [*profiler_traces.training_step(), profiler_traces.message("allreduce", 1000)], gpus_in_node=1
)
CONFIG = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
    "num_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "mlp_only_layers": [0],
    "rope_scaling": {"original_max_position_embeddings": 2048},
}
SCENARIO = """\
duration: 1 h
cluster: {gpu: h100-sxm, nodes: 4}
jobs:
  - &a {name: a, gpus: 16, compute: 2 s, allreduce: 1 GB, iterations: 10}
  - {<<: *a, name: "b"}
"""


def check_with(section):
    """Make a command that runs `twin check` on a scenario whose section names the file."""

    def command(path):
        scenario = path.with_name("names-it.yaml")
        scenario.write_text(SCENARIO)
        overrides = parse_yaml(section.replace("FILE", path.name), "")
        return describe(twin.load(scenario, overrides))

    return command


def check(path):
    return describe(twin.load(path))


def find_bounds(path):
    return bounds(path, {}, None)


def analyze_power(path):
    return analyze(path).summary


def init_from(path):
    out = path.with_name("written.yaml")
    out.unlink(missing_ok=True)
    return init([path], out)


def plan_fast(path):
    return plan(path, effort="fast")


def init_alone(path):
    return init([path], Path(mkdtemp(dir=path.parent), "site.yaml"))


def init_with_the_site(name):
    """Make a command that runs `twin init` on a site's files, with this one replaced."""

    def command(path):
        folder = shutil.copytree(SITE, mkdtemp(dir=path.parent), dirs_exist_ok=True)
        shutil.copy(path, Path(folder, name))
        return init([Path(folder)], Path(folder, "site.yaml"))

    return command


def wave(row):
    return "".join(row.format(t=t, w=100 + t % 4 * 150, gpu=t % 2) + "\n" for t in range(10, 50))


trace = check_with("trace: {file: FILE}")
fabric = check_with("fabric: {file: FILE}")
faults = check_with("failures: {file: FILE}")
demand = check_with("services: [{name: s, demand: {every: 1 min, file: FILE, per_request: 1 s}}]")
# A good file of each kind, and the commands that read it.
SAMPLES = {
    "scenario": (SCENARIO, check, find_bounds),
    "trace": (
        "job_id,vc,gpu_num,submit_time,duration\n7,x,8,100,1500\n8,y,4,160,30.5\n",
        inspect,
        trace,
    ),
    "model config": (json.dumps(CONFIG), inspect),
    "limits": ("job,gpu_limit,throughput\na,400 W,1.5\na,700,2\n", inspect),
    "dates": (f"submit;gpus;start;end\n{DAY}0:00;8;{DAY}1:00;{DAY}5:00\n", inspect, trace),
    "sacct": (
        "JobID|User|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n"
        f"1|u|COMPLETED|{DAY}0:00|{DAY}1:00|{DAY}3:00|00:02:00|1-00:00:00|cpu=4,gres/gpu=2\n"
        f"2_4|v|FAILED|{DAY}2:00|{DAY}2:00|{DAY}5:00|00:03:00|UNLIMITED|gres/gpu:a100=16\n",
        inspect,
        trace,
    ),
    "sacct in full": (
        "JobID|JobName|User|Submit|Eligible|Start|End|ElapsedRaw|State|ReqTRES|AllocTRES|SubmitLine\n"
        f"1|a|u|{NIGHT}1:50:00|{NIGHT}1:50:00|{NIGHT}2:40:00|{NIGHT}2:10:00|1800|PREEMPTED||{GPU}|\n"
        f"1|a|u|{NIGHT}2:10:00|{NIGHT}2:12:00|{NIGHT}2:20:00|{NIGHT}3:20:00|3600|FAILED||{GPU}|\n"
        f"2+0|a|u|{NIGHT}2:05:00|{NIGHT}3:20:00|{NIGHT}3:20:00|Unknown|9|RUNNING||{GPU}|srun -d 1\n"
        f"2+1|a|u|{NIGHT}2:05:00|{NIGHT}3:20:00|{NIGHT}3:20:00|Unknown|9|RUNNING||{GPU}|\n"
        f"4_[1-5:2%2]|a|u|{NIGHT}3:00:00|Unknown|None|Unknown|0|PENDING|{GPU}||srun -d singleton\n",
        inspect,
        trace,
        init_alone,
    ),
    **{name: ((SITE / name).read_text(), init_with_the_site(name)) for name in SITE_FILES},
    "scontrol": ((SITE.parent / "scontrol.txt").read_text(), init_alone),
    "associations": (
        "Account|User|ParentName|Share|MaxJobs\nlab||root|5|\nlab|u||parent|3\n",
        init_alone,
    ),
    "swf": ("; Version: 2.2\n" + "1 0 5 60 8 -1 -1 8 90 -1 1 3 1 -1 1 1 -1 -1\n", inspect, trace),
    "prices": (
        f"time,area,EUR/MWh\n{DAY}0:00,x,80\n{DAY}5:00,x,-3.5\n2026-03-02T12:00:00,x,7\n",
        check_with(
            "{start_date: 2026-03-02, duration: 11 h, warmup: 10 h, tariff: {energy: {file: FILE}}}"
        ),
    ),
    "pools": ("pool,nodes\nx,3\ny,1\n", check_with("{cluster.nodes: null, cluster.pools: FILE}")),
    "costs": ("cost\n3\n4.5\n9\n", check_with("jobs.a.data: {costs: FILE, samples_per_gpu: 2}")),
    "requests": (f"timestamp,request_id\n{DAY}0:00,1\n{DAY}1:30,2\n{DAY}4:00,3\n", inspect, demand),
    "rates": ("time_s,rps\n0,1.5\n60,4\n120,2\n", inspect, demand),
    "faults": (f"node,start,end\nx,{DAY}0:00,{DAY}1:00\ny,{DAY}3:00,\n", inspect, faults),
    "fault events": (json.dumps(FAULTS), inspect, faults),
    "topology.conf": (
        "SwitchName=a Nodes=n[01-02]\nSwitchName=b Nodes=n[03-04]\nSwitchName=c Switches=a,b\n",
        inspect,
        fabric,
    ),
    "topology.yaml": (
        "- topology: t\n  cluster_default: true\n  tree:\n    switches:\n"
        "    - switch: a\n      nodes: n[1-4]\n    - switch: b\n      children: a\n",
        inspect,
        fabric,
    ),
    "swf parts": (
        "".join(f"1 0 5 60 8 -1 -1 8 90 -1 {status} 3 1 -1 1 1 -1 -1\n" for status in (1, 2, 3)),
        inspect,
    ),
    "exporter": (
        "time_s,gpu,GPU_I_ID,DCGM_FI_DEV_POWER_USAGE\n" + wave("{t},0,3,{w}\n{t},0,4,{w}"),
        analyze_power,
    ),
    "topo -m": (
        "\tGPU0\tGPU1\tGPU2\tCPU Affinity\nGPU0\t X \tNV2\tNV1\t0-7\n"
        "GPU1\tNV2\t X \tSYS\t0-7\nGPU2\tNV1\tSYS\t X \t8-15\n",
        inspect,
        find_bounds,
    ),
    "graph": (json.dumps(GRAPH), inspect, find_bounds),
    "nccl": (
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor)\n"
        "#  Rank  0 Group 0 Pid 7 on a device  0 [0x07] NVIDIA H100\n"
        "#  Rank  1 Group 0 Pid 8 on a device  1 [0x08] NVIDIA H100\n"
        "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
        "#  (B)  (elements)  (us)  (GB/s)  (GB/s)  (us)  (GB/s)  (GB/s)\n"
        " 1000000  250000  float  sum  -1  50.0  20.00  20.00  0  50.0  20.00  20.00  0\n"
        " 8000000  2000000  float  sum  -1  100.0  80.00  80.00  0  100.0  80.00  80.00  0\n",
        inspect,
    ),
    "power": ("time_s,a_w,b_w\n" + wave("{t},{w},{w}.5"), inspect, analyze_power),
    "nvidia-smi": (
        "timestamp, index, power.draw [W]\n" + wave("2026/03/02 10:00:{t}.100, {gpu}, {w}.00 W"),
        inspect,
        analyze_power,
    ),
    "step table": ("job,step_time_s\na,2.4\na,2.5\nb,9\n", inspect),
    "step log": (" iteration 2/ 50 | elapsed time per iteration (ms): 2400.5 |\n" * 3, inspect),
    "runs": (
        "id,gpu,gpus,layers,hidden,heads,vocab,seq_len,global_batch,micro_batch,tp,pp\n"
        "r,h100-sxm,16,24,2048,16,50000,2048,64,2,2,2\n",
        estimate,
    ),
    "profile": (json.dumps(PROFILE), inspect, init_from),
    "problem": (json.dumps(PROBLEM), plan_fast),
    "proof": (None, verify),
}
WORDS = (
    *("", "0", "-1", "1", "0.5", "1e-300", "1e25", "1e999", "9" * 12, "9" * 400, "9" * 5000),
    *("nan", "NaN", "inf", "null", "true", "[]", "{}", '"x"', '"\\ud800"', "²", "٣", "é", "~x"),
    *"\"',;|:#[{*&\t\n\0 ",
)
PIECES = [r"[\d.]+", r"\d+", r'"[^"]*"|\w+', r"\[.*?\]|[^,|;\t\n]+", ".", ".*\n"]


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        text = mutated_once(text, rng)
    return text


def mutated_once(text, rng):
    """Replace one piece of the text, and now and then cut off the rest."""
    pieces = list(re.finditer(rng.choice(PIECES), text))
    if not pieces:
        return text
    piece = rng.choice(pieces)
    other_piece = rng.choice(pieces)
    if rng.random() < 0.7:
        replacement = rng.choice(WORDS)
    else:
        replacement = rng.choice([other_piece[0], piece[0] * 2, ""])
    start = text[: piece.start()] + replacement
    if rng.random() <= 0.04:
        return start
    return start + text[piece.end() :]


def sample(name, write):
    text, *commands = SAMPLES[name]
    if name == "proof":
        graph = write("graph.json", GRAPH)
        proof = graph.with_name("proof.json")
        bounds(graph, {}, proof)
        text = proof.read_text()
    return text, commands


@pytest.mark.parametrize("number", ["NaN", "1e999", "9" * 400], ids=["nan", "inf", "long"])
def test_a_proof_of_an_impossible_rate_is_refused(write, number):
    proof, _ = sample("proof", write)
    text = re.sub(r'(?<="cut_set_bytes_per_s": )[\d.]+', number, proof)
    with pytest.raises(twin.InputError):
        verify(write("changed.json", text))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_result_or_a_message(write, name):
    text, commands = sample(name, write)
    assert all(command(write("file.txt", text)) for command in commands)
    for seed in range(int(os.environ.get("TWIN_MUTATIONS", 20))):
        path = write("file.txt", mutated(text, random.Random(f"{name} {seed}")))
        for command in commands:
            try:
                found = command(path)
            except twin.InputError:
                continue
            json.dumps(found, allow_nan=False, default=str)
