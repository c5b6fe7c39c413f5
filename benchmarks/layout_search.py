"""Measure the CPU time of `parallel: auto` for 16,384 GPUs, with the rest of a run's preparation.

Usage: python benchmarks/layout_search.py
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from expert_steps import SHAPES

import twin
from twin.study.run import prepare

GPUS = 16_384
H100S = {"gpu": "h100-sxm", "nodes": GPUS // 8}
RACKS = {"gpu": "gb200", "nodes": GPUS // 64 * 18}
CASES: list[tuple[str, object, int, dict[str, Any]]] = [
    ("Llama 3 405B", "llama-3-405b", 2048, H100S),
    ("Mixtral-8x22B", "mixtral-8x22b", 4096, H100S),
    ("Qwen3-235B-A22B", SHAPES["Qwen3-235B-A22B"], 16_384, H100S),
    ("DeepSeek-V3", SHAPES["DeepSeek-V3"], 15_360, H100S),
    ("DeepSeek-V3", SHAPES["DeepSeek-V3"], 15_360, RACKS),
]


def search_s(model: object, global_batch: int, cluster: dict[str, Any]) -> float:
    job = {"name": "a", "gpus": GPUS, "model": model, "parallel": "auto", "iterations": 1}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.json")
        data = {"cluster": cluster, "jobs": [job | {"global_batch": global_batch}]}
        path.write_text(json.dumps(data), encoding="utf-8")
        scenario = twin.load(path)
    began_s = time.process_time()
    prepare(scenario)
    return time.process_time() - began_s


def main() -> None:
    print("| Model | GPU | CPU time, s |")
    print("|---|---|---|")
    for name, model, global_batch, cluster in CASES:
        print(f"| {name} | {cluster['gpu']} | {search_s(model, global_batch, cluster):.1f} |")


if __name__ == "__main__":
    main()
