"""Compare twin with every measured or published reference.

Usage: python benchmarks/validate.py DATA
DATA is the folder of data that docs/validation.md lists. The results replace the first table of
that page.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import fit_nccl
import fit_steps
import gpu_limit
import networkx as nx
import numpy as np

import twin
from twin.network.bounds import solve
from twin.network.graph import Network

PAGE = Path(__file__).resolve().parents[1] / "docs" / "validation.md"
START_MARK = "<!-- benchmarks/validate.py writes from here -->\n"
END_MARK = "<!-- benchmarks/validate.py writes up to here -->\n"
TABLE_HEADER = (
    "| What | Reference | twin's result | Was twin fitted to the reference? |\n|---|---|---|---|\n"
)

LARGE_ARRAY_BYTES = 2**28
HELIOS_MEAN_WAITS_S = {"sjf": 9325, "fifo": 52933}  # on Venus, by policy (Hu et al., SC'21)


class Row(NamedTuple):
    """One row of the table."""

    what: str
    reference: str
    result: str
    fitted: str

    def markdown(self) -> str:
        return f"| {' | '.join(self)} |\n"


def median_and_worst(errors: Sequence[float]) -> str:
    sizes = np.abs(errors)
    return f"{np.median(sizes):.1%}, worst {sizes.max():.1%}"


def tree_packing_rows() -> Iterator[Row]:
    graphs_and_rates = [
        (nx.complete_graph(16), 16 / 2),
        (nx.cycle_graph(16, nx.DiGraph), 16 / 30),
        (nx.cycle_graph(16), 16 / 15),
        (nx.hypercube_graph(4), 4 * 8 / 15),
    ]
    errors = []
    for graph, exact_rate in graphs_and_rates:
        directed = nx.DiGraph(graph)
        nx.set_edge_attributes(directed, 1.0, "bandwidth")
        rate = solve(Network.of(directed)).rate
        errors.append(abs(rate / exact_rate - 1))
    yield Row(
        "Tree-packing rate of four kinds of graph",
        "Formulas of arXiv 2602.22482",
        f"Error under {max(errors):.0e}",
        "Nothing is fitted",
    )


def allreduce_rows(data: Path) -> Iterator[Row]:
    logs = list(fit_nccl.logged_cases(data / "measurements/nccl"))
    fitted_on = [case for case in logs if case.was_fitted_on]
    others = [case for case in logs if not case.was_fitted_on]
    published = list(fit_nccl.published_cases())
    yield allreduce_row(fitted_on, "Yes", show_calibrated=True)
    yield allreduce_row(others, "No, but they influenced the model's form", show_calibrated=True)
    yield allreduce_row(published, "No", show_calibrated=False)


def allreduce_row(cases: Sequence[fit_nccl.Case], fitted: str, show_calibrated: bool) -> Row:
    timings = [
        timing
        for case in cases
        for timing in fit_nccl.timings(case)
        if timing.size_bytes >= LARGE_ARRAY_BYTES
    ]
    result = f"Median error {median_and_worst([each.default_error for each in timings])}"
    if show_calibrated:
        calibrated = median_and_worst([each.calibrated_error for each in timings])
        result += f". After calibration: {calibrated}"
    reference = f"{len(timings)} times from {len(cases)} nccl-tests results"
    return Row("Time of an all-reduce of 256 MiB or more", reference, result, fitted)


def step_time_rows(data: Path) -> Iterator[Row]:
    runs = fit_steps.load(data / "measurements/steps/steps-shared.csv")
    models = [run.model for run in runs]
    ratios_by_answer = {
        "Yes": fit_steps.time_ratios(runs, fit_steps.fit(runs)),
        "No: each model is left out of its fit": fit_steps.left_out_ratios(runs, models),
    }
    for fitted, ratios in ratios_by_answer.items():
        median, p90 = fit_steps.median_and_p90_error(ratios)
        result = f"Median error {median:.1%}, 90th percentile {p90:.1%}"
        yield Row("Step time from a model", f"{len(runs)} published runs", result, fitted)


def gpu_limit_rows(data: Path) -> Iterator[Row]:
    for workload in gpu_limit.a100_workloads(data / "measurements/powercap"):
        scenario = gpu_limit.scenario_of(workload, uses_draw=False)
        lowest_w = min(workload.throughputs)
        scenarios = {
            "No": scenario,
            f"To its {lowest_w} W result": gpu_limit.fitted_at(scenario, workload, lowest_w),
        }
        for fitted, each in scenarios.items():
            predicted = gpu_limit.simulated(each, workload)
            misses = [predicted[limit_w] - real for limit_w, real in workload.throughputs.items()]
            yield Row(
                f"Throughput under a GPU power limit, `{workload.name}`",
                "A100s at 200 to 400 W",
                f"Error up to {np.abs(misses).max():.0f} points",
                fitted,
            )


def wait_rows(data: Path) -> Iterator[Row]:
    files = {
        "trace.file": data / "traces/helios/venus_sept_jobs.csv",
        "cluster.pools": data / "traces/helios/venus_vc_nodes.csv",
    }
    for policy, published_s in HELIOS_MEAN_WAITS_S.items():
        scenario = twin.load("replay", files | {"scheduler.policy": policy})
        mean_wait_s = twin.run(scenario).summary["jobs"]["mean_wait_s"]
        yield Row(
            f"Mean wait on the Venus trace, `{policy}`",
            f"{published_s:,} s in the Helios paper",
            f"{mean_wait_s:,.0f} s",
            "No, but the reference is also a simulation",
        )


def daly_utilization(interval_s: float, write_s: float, recovery_s: float, mtbf_s: float) -> float:
    """The share of time that is useful work, with random failures (Daly, 2006)."""
    wall_s = mtbf_s * math.exp(recovery_s / mtbf_s) * math.expm1((interval_s + write_s) / mtbf_s)
    return interval_s / wall_s


def failure_rows() -> Iterator[Row]:
    job = {
        "name": "a",
        "gpus": 128,
        "compute": "10 s",
        "checkpoint": {"every": "30 min", "size": "60 GB"},
    }
    overrides = {
        "fabric": None,
        "power": None,
        "duration": "300 d",
        "cluster.nodes": 16,
        "storage": {"read": "1 GB/s", "write": "1 GB/s"},
        "failures": {"node_mtbf": "64 h", "repair": "0 s", "restart": "5 min"},
        "jobs": [job],
    }
    expected = daly_utilization(
        interval_s=30 * 60,
        write_s=60,
        recovery_s=5 * 60 + 60,  # the restart, and reading the checkpoint
        mtbf_s=64 * 3600 / 16,
    )
    utilization = twin.run(twin.load("llama-3", overrides)).summary["utilization"]
    yield Row(
        "Utilization under failures",
        f"{expected:.1%} by Daly's formula",
        f"{utilization:.1%}",
        "Nothing is fitted",
    )


def llama_rows() -> Iterator[Row]:
    undisturbed = {"failures": None, "jobs.0.checkpoint": None, "duration": "1 h"}
    step_s = twin.run(twin.load("llama-3", undisturbed)).summary["jobs"]["mean_step_s"]
    yield Row(
        "Step time of Llama 3 405B on 16,384 H100s",
        "6.72 s, from arXiv 2407.21783",
        f"{step_s:.2f} s",
        "No, but it was fitted to the same model on 8,192 GPUs",
    )


def replace_table(table: str) -> None:
    """Put the table between the page's two marks, and keep the rest of the page."""
    before, rest = PAGE.read_text(encoding="utf-8").split(START_MARK)
    _, after = rest.split(END_MARK)
    PAGE.write_text(before + START_MARK + table + END_MARK + after, encoding="utf-8")


def main(data: Path) -> None:
    rows = chain(
        tree_packing_rows(),
        allreduce_rows(data),
        step_time_rows(data),
        gpu_limit_rows(data),
        wait_rows(data),
        failure_rows(),
        llama_rows(),
    )
    table = TABLE_HEADER
    for row in rows:
        print(row.markdown(), end="", flush=True)
        table += row.markdown()
    replace_table(table)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
