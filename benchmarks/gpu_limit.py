"""Throughput under `power.gpu_limit`, against measured sweeps of the power limit.

Usage: python benchmarks/gpu_limit.py FOLDER
FOLDER holds a100-llm-cap-sweep.csv, which is rows of data/dvfs_sweep.csv in
ai-emerald/emerald-ai-demo-may-2025, and zeus-v100.csv, from ml-energy/zeus.

`twin calibrate` fits each workload's `memory_bound` to two limits: its highest, and one other. The
fitted scenario is then run at every limit.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

import twin
from twin.study.calibrate.scenario_fit import calibrate

FLEET = Path(__file__).with_name("fleet.yaml")
LOWEST_A100_LIMIT_W = 200  # twin has no speed for the next one, 100 W
LOWEST_V100_LIMIT_W = 125  # half of the highest, as for the A100s


class Workload(NamedTuple):
    """One measured sweep."""

    name: str
    gpu: str
    draw_w: float  # at the highest limit
    throughputs: dict[float, float]  # by limit, in percent of that at the highest


def workload_of(name: str, gpu: str, rows: pd.DataFrame) -> Workload:
    """`rows` has the columns limit_w, throughput and draw_w."""
    rows = rows.sort_values("limit_w")
    percent = 100 * rows.throughput / rows.throughput.iloc[-1]
    return Workload(name, gpu, rows.draw_w.iloc[-1], dict(zip(rows.limit_w, percent, strict=True)))


def a100_workloads(folder: Path) -> list[Workload]:
    names = {"GPU power cap": "limit_w", "power per GPU": "draw_w"}
    table = pd.read_csv(folder / "a100-llm-cap-sweep.csv").rename(columns=names)
    by_name = table[table.limit_w >= LOWEST_A100_LIMIT_W].groupby("Workload")
    return [workload_of(str(name), "a100-sxm-80gb", rows) for name, rows in by_name]


def v100_workloads(folder: Path) -> list[Workload]:
    """Each network at its largest batch, with the first of its optimizers."""
    names = {"power_limit": "limit_w", "average_power": "draw_w"}
    table = pd.read_csv(folder / "zeus-v100.csv").rename(columns=names)
    table = table.assign(throughput=1 / table.time_per_epoch)[table.limit_w >= LOWEST_V100_LIMIT_W]
    workloads = []
    for name, rows in table.groupby("network"):
        rows = rows[rows.batch_size == rows.batch_size.max()]
        rows = rows[rows.optimizer == rows.optimizer.min()]
        workloads.append(workload_of(str(name), "v100-sxm", rows))
    return workloads


def scenario_of(workload: Workload, uses_draw: bool) -> twin.Scenario:
    """One job that only computes. Its `compute_power` is its measured draw, or the catalog's."""
    gpu = {"base": workload.gpu}
    if uses_draw:
        gpu["compute_power"] = f"{workload.draw_w} W"
    job = {"name": "a", "gpus": 1}
    return twin.load(FLEET, {"cluster.gpu": gpu, "cluster.nodes": 1, "jobs": [job], "power": None})


def fitted_at(scenario: twin.Scenario, workload: Workload, limit_w: float) -> twin.Scenario:
    rows = [f"{each},{workload.throughputs[each]}" for each in (limit_w, max(workload.throughputs))]
    with TemporaryDirectory() as folder:
        sweep = Path(folder, "sweep.csv")
        sweep.write_text("\n".join(["gpu_limit,throughput", *rows]), encoding="utf-8")
        calibrate(scenario, [sweep], Path(folder, "fitted.yaml"))
        return twin.load(Path(folder, "fitted.yaml"))


def simulated(scenario: twin.Scenario, workload: Workload) -> "pd.Series[float]":
    """The throughput at each limit, in percent of that at the highest."""
    utilizations = pd.Series(0.0, index=list(workload.throughputs))
    for limit_w in workload.throughputs:
        run = twin.run(scenario.replace({"power.gpu_limit": f"{limit_w} W"}))
        utilizations[limit_w] = run.summary["utilization"]
    return 100 * utilizations / utilizations.iloc[-1]


def report(workload: Workload, uses_draw: bool, tries_each_limit: bool) -> None:
    scenario = scenario_of(workload, uses_draw)
    measured = pd.Series(workload.throughputs)
    unfitted = simulated(scenario, workload)
    power = f"{workload.draw_w:.0f} W" if uses_draw else "the catalog's power"
    print(f"{workload.name}, computing at {power}; limits {measured.index.tolist()}")
    print(f"  measured {measured.round(1).tolist()}")
    print(f"  unfitted {unfitted.round(1).tolist()}: miss {(unfitted - measured).abs().max():.1f}")
    limits_w = unfitted.index[unfitted < 100].tolist()
    for limit_w in limits_w if tries_each_limit else limits_w[:1]:
        fitted = fitted_at(scenario, workload, limit_w)
        predicted = simulated(fitted, workload)
        print(
            f"  fitted at {limit_w} W to {fitted.jobs[0].memory_bound}"
            f" {predicted.round(1).tolist()}:"
            f" miss at the other limits {(predicted - measured).drop(limit_w).abs().max():.1f}"
        )


def main(folder: Path) -> None:
    for uses_draw in (False, True):
        for workload in a100_workloads(folder):
            report(workload, uses_draw, tries_each_limit=True)
    for workload in v100_workloads(folder):
        report(workload, uses_draw=False, tries_each_limit=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
