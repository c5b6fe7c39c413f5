"""Compare `twin estimate` with published runs of mixture-of-experts models. Nothing is fitted.

Usage: python benchmarks/expert_steps.py
docs/validation.md gives the source of each set of runs.
"""

import csv
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from twin.models.llm.collectives import FatTree
from twin.models.llm.planning import lay_out
from twin.models.llm.step import step
from twin.scenario.model import ModelKeys
from twin.study.estimate import estimate

AIM = 0.2  # the error in step time
SEQ_LEN = 4096  # of every run
DEEPSEEK_TOKENS = 14_800 * 10**9

QWEN3 = {"mlp": "swiglu", "kv_heads": 4, "head_dim": 128, "vocab": 151_936}
QWEN3 |= {"experts": 128, "experts_per_token": 8}
SHAPES: dict[str, dict[str, Any]] = {
    "DeepSeek-V3": {
        "layers": 61,
        "hidden": 7168,
        "mlp": "swiglu",
        "vocab": 129_280,
        "heads": 128,
        "head_dim": 192,
        "rope_head_dim": 64,
        "v_head_dim": 128,
        "q_lora_rank": 1536,
        "kv_lora_rank": 512,
        "experts": 256,
        "experts_per_token": 8,
        "ffn_hidden": 2048,
        "shared_ffn_hidden": 2048,
        "expert_groups": 8,
        "groups_per_token": 4,
        "dense_layers": 3,
        "dense_ffn_hidden": 18_432,
    },
    "Qwen3-30B-A3B": QWEN3 | {"layers": 48, "hidden": 2048, "heads": 32, "ffn_hidden": 768},
    "Qwen3-235B-A22B": QWEN3 | {"layers": 94, "hidden": 4096, "heads": 64, "ffn_hidden": 1536},
    "Qwen2-57B-A14B": {
        "layers": 28,
        "hidden": 3584,
        "mlp": "swiglu",
        "vocab": 151_936,
        "heads": 28,
        "kv_heads": 4,
        "experts": 64,
        "experts_per_token": 8,
        "ffn_hidden": 2560,
        "shared_ffn_hidden": 20_480,
    },
    "Mixtral-8x22B": {"model": "mixtral-8x22b"},
    "Mixtral-8x22B-G8T8": {
        "model": "mixtral-8x22b",
        "ffn_hidden": 2048,
        "experts": 64,
        "experts_per_token": 8,
    },
    "Llama3-8x70B": {"model": "llama-3-70b", "experts": 8, "experts_per_token": 2},
}


class Run(NamedTuple):
    """A published run. Its result is an MFU, or tokens per second and GPU."""

    model: str
    gpu: str
    gpus: int
    precision: str
    global_batch: int
    micro_batch: int
    tp: int
    pp: int
    virtual_pp: int | None  # None if the source does not say
    ep: int
    etp: int
    result: float


class Source(NamedTuple):
    """Runs that were published together."""

    name: str
    columns: dict[str, str]  # that all its runs share
    gives_mfu: bool
    runs: list[Run]


SOURCES = [
    Source(
        "DeepSeek-V3 report",
        {},
        gives_mfu=False,
        # 180,000 GPU-hours for 10^12 tokens
        runs=[Run("DeepSeek-V3", "h800-sxm", 2048, "fp8", 15360, 1, 1, 16, None, 64, 1, 1543)],
    ),
    Source(
        "Parallel folding",
        {"software": "megatron-lm", "dispatcher": "all_to_all"},
        gives_mfu=True,
        runs=[
            Run("Mixtral-8x22B", "h100-sxm", 128, "bf16", 256, 1, 2, 8, None, 4, 2, 0.463),
            Run("Mixtral-8x22B", "h100-sxm", 128, "bf16", 256, 1, 2, 8, None, 8, 1, 0.493),
            Run("Mixtral-8x22B", "h100-sxm", 128, "fp8", 256, 1, 2, 8, None, 4, 2, 575.1 / 989),
            Run("Mixtral-8x22B", "h100-sxm", 128, "fp8", 256, 1, 2, 8, None, 8, 1, 631.7 / 989),
            Run("Qwen2-57B-A14B", "h100-sxm", 64, "bf16", 256, 1, 2, 4, None, 4, 2, 0.353),
            Run("Qwen2-57B-A14B", "h100-sxm", 64, "bf16", 256, 1, 2, 4, None, 4, 1, 0.390),
            Run("Mixtral-8x22B-G8T8", "h100-sxm", 128, "bf16", 256, 1, 2, 8, None, 8, 2, 0.171),
            Run("Mixtral-8x22B-G8T8", "h100-sxm", 128, "bf16", 256, 1, 4, 8, None, 8, 1, 0.288),
            Run("Llama3-8x70B", "h100-sxm", 256, "bf16", 256, 1, 8, 8, None, 4, 8, 0.388),
            Run("Llama3-8x70B", "h100-sxm", 256, "bf16", 256, 1, 8, 16, None, 8, 1, 0.416),
        ],
    ),
    Source(
        "Megatron Bridge 26.02",
        {"software": "nemo"},
        gives_mfu=False,
        runs=[
            Run("DeepSeek-V3", "gb300", 256, "fp8", 4096, 2, 1, 2, 8, 32, 1, 4612),
            Run("DeepSeek-V3", "gb200", 256, "fp8", 4096, 1, 1, 4, 4, 64, 1, 3955),
            Run("DeepSeek-V3", "b200-sxm", 256, "fp8", 4096, 1, 1, 16, None, 8, 1, 2689),
            Run("Qwen3-30B-A3B", "gb300", 8, "fp8", 512, 8, 1, 1, None, 8, 1, 30376),
            Run("Qwen3-30B-A3B", "gb200", 8, "fp8", 512, 4, 1, 1, None, 8, 1, 26084),
            Run("Qwen3-30B-A3B", "b200-sxm", 8, "fp8", 512, 1, 1, 1, None, 8, 1, 9691),
            Run("Qwen3-30B-A3B", "h100-sxm", 16, "fp8", 1024, 1, 1, 2, 12, 8, 1, 5113),
            Run("Qwen3-235B-A22B", "gb300", 256, "fp8", 8192, 2, 1, 4, None, 32, 1, 6583),
            Run("Qwen3-235B-A22B", "gb200", 256, "fp8", 8192, 1, 1, 8, None, 32, 1, 5448),
            Run("Qwen3-235B-A22B", "b200-sxm", 256, "fp8", 8192, 1, 1, 8, None, 8, 1, 3805),
            Run("Qwen3-235B-A22B", "h100-sxm", 256, "fp8", 8192, 1, 2, 8, 4, 32, 1, 1633),
        ],
    ),
    Source(
        "Megatron Bridge 26.06",
        {"software": "nemo"},
        gives_mfu=False,
        runs=[
            Run("DeepSeek-V3", "gb300", 256, "fp8", 4096, 1, 1, 2, 8, 32, 1, 6338),
            Run("DeepSeek-V3", "gb300", 256, "fp8", 15360, 1, 1, 2, 8, 32, 1, 6422),
            Run("DeepSeek-V3", "gb200", 256, "fp8", 4096, 1, 1, 4, 4, 64, 1, 4969),
            Run("Qwen3-30B-A3B", "gb300", 8, "fp8", 512, 8, 1, 1, None, 8, 1, 45275),
            Run("Qwen3-30B-A3B", "gb200", 8, "fp8", 512, 4, 1, 1, None, 8, 1, 40706),
            Run("Qwen3-30B-A3B", "h100-sxm", 16, "fp8", 1024, 1, 1, 1, None, 16, 1, 8826),
            Run("Qwen3-235B-A22B", "gb300", 256, "fp8", 8192, 2, 1, 4, 12, 32, 1, 9015),
            Run("Qwen3-235B-A22B", "gb200", 256, "fp8", 8192, 1, 1, 8, 3, 32, 1, 7376),
        ],
    ),
]


def estimates(source: Source) -> list[dict[str, Any]]:
    """Run `twin estimate`, which needs the runs in a file."""
    rows = [
        run._asdict() | SHAPES[run.model] | source.columns | {"seq_len": SEQ_LEN}
        for run in source.runs
    ]
    columns = dict.fromkeys(column for row in rows for column in row)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(rows)
        return list(estimate(path)["runs"])


def errors(source: Source) -> Iterator[float]:
    """Yield the error in each run's step time. It is positive if twin's step is too long."""
    for run, found in zip(source.runs, estimates(source), strict=True):
        predicted = found["mfu"] if source.gives_mfu else found["tokens_per_s"] / run.gpus
        yield run.result / predicted - 1


def print_summary(name: str, found: list[float]) -> None:
    sizes = [abs(error) for error in found]
    within = sum(size <= AIM for size in sizes)
    spread = f"{min(found):+.0%} to {max(found):+.0%}"
    print(f"| {name} | {len(found)} | {statistics.median(sizes):.0%} | {within} | {spread} |")


def print_deepseek_causes() -> None:
    """Time DeepSeek-V3's own run, with and without what its software does for the all-to-all."""
    shape = SHAPES["DeepSeek-V3"]
    any_group = shape | {"expert_groups": None, "groups_per_token": None}
    variants = {
        "A plain all-to-all": {"model": shape, "dispatcher": "all_to_all"},
        "DeepEP, to any node": {"model": any_group},
        "DeepEP, to at most four nodes": {"model": shape},
    }
    keys = {"parallel": {"pp": 16, "ep": 64}, "precision": "fp8", "global_batch": 15_360}
    print("\n| Dispatch | All-to-all, s | Not hidden, s | Step, s | Million GPU-hours |")
    print("|---|---|---|---|---|")
    for name, variant in variants.items():
        layout = lay_out(ModelKeys.model_validate(keys | variant), 2048, "h800-sxm")
        timed = step(layout, FatTree(8, 200e9, 400e9))
        [experts] = [each for each in timed.collectives if each.purpose == "expert"]
        gpu_hours = layout.steps_for(DEEPSEEK_TOKENS) * timed.step_s * layout.gpus / 3600
        times = f"{experts.total_s:.1f} | {experts.exposed_s:.1f} | {timed.step_s:.1f}"
        print(f"| {name} | {times} | {gpu_hours / 1e6:.2f} |")


def main() -> None:
    errors_by_source = {source.name: list(errors(source)) for source in SOURCES}
    print("| Source | Model | GPUs | Precision | tp, pp, ep, etp | Error |")
    print("|---|---|---|---|---|---|")
    for source in SOURCES:
        for run, error in zip(source.runs, errors_by_source[source.name], strict=True):
            layout = f"{run.tp}, {run.pp}, {run.ep}, {run.etp}"
            cells = (source.name, run.model, f"{run.gpus} {run.gpu}", run.precision, layout)
            print(f"| {' | '.join(cells)} | {error:+.0%} |")

    print(f"\n| Source | Runs | Median error | Within {AIM:.0%} | Range |")
    print("|---|---|---|---|---|")
    for name, found in errors_by_source.items():
        print_summary(name, found)
    print_summary("all", [error for found in errors_by_source.values() for error in found])
    print_deepseek_causes()


if __name__ == "__main__":
    main()
