"""The backtest on ALCF's ThetaGPU: settings are chosen on its first half, and judged on its second.

Usage: python benchmarks/backtest.py thetagpu_jobs.csv

The outages are those that twin's own backtest infers from the whole record.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

import twin
from twin.analysis.backtest.agreement import DAY_S, agreement
from twin.engine.settings import Settings
from twin.study.run import prepare, simulate

LEAD_IN_DAYS = 7
# Each key is chosen in turn, with the others as they stand. The first value is the starting one.
CHOICES = {
    "qos.normal.max_jobs_per_user": [None, 20, 15, 10, 6],
    "qos.normal.max_gpus_per_user": [None, 176, 160],
    "scheduler.cleanup": ["0 s", "30 s", "90 s"],
    "scheduler.priority.weights": [None, {"age": 1000, "size": 1000}, {"fair_share": 1000}],
    "scheduler.backfill.depth": [500, 10],
}


def waits(scenario: twin.Scenario) -> pd.DataFrame:
    jobs = simulate(prepare(scenario), None, Settings(rerun_jobs=1)).jobs
    recorded_s = jobs.recorded_start_s - jobs.submit_s
    return jobs[["submit_s"]].assign(first_s=recorded_s, second_s=jobs.wait_s).dropna()


def misfit(part: pd.DataFrame) -> float:
    """How far the mean wait and the days' ranking are off, each in units of its aim."""
    found = agreement(part)
    return abs(found["mean_wait_ratio"] - 1) / 0.25 + (1 - found["daily_rank_correlation"]) / 0.2


def describe(what: str, part: pd.DataFrame) -> None:
    found = agreement(part)
    print(
        f"{what:44} recorded {part.first_s.mean() / 60:5.1f} min,"
        f" simulated {part.second_s.mean() / 60:5.1f} min ({found['mean_wait_ratio'] - 1:+.0%}),"
        f" daily correlation {found['daily_rank_correlation']:.2f},"
        f" by job {found['rank_correlation']:.2f}; {found['jobs']:,} jobs"
    )


def with_outages(scenario: twin.Scenario, drains: bool) -> twin.Scenario:
    gaps = twin.run(scenario).summary["backtest"]["gaps"]
    lists = [yaml.safe_load(gap["lines"]) for gap in gaps if gap["lines"].startswith("maintenance")]
    entries = [entry for each in lists for entry in each["maintenance"]]
    kept = [entry for entry in entries if drains or "nodes" not in entry]
    print(f"{len(kept)} entries of maintenance")
    return scenario.replace({"maintenance": kept})


def main(trace: Path, folder: Path) -> None:
    document = {
        "cluster": {"nodes": 24},
        "trace": {"file": str(trace.resolve()), "scale": {"gpus": 8}},
        "scheduler": {"policy": "slurm"},
    }
    (folder / "theta.json").write_text(json.dumps(document))
    plain = twin.load(folder / "theta.json")
    jobs = twin.run(plain).jobs
    begin_s = jobs.recorded_start_s.min() + LEAD_IN_DAYS * DAY_S
    middle_s = (begin_s + jobs.submit_s.max()) / 2

    def halves(what: str, scenario: twin.Scenario) -> None:
        table = waits(scenario)
        describe(f"{what}, first half", table[table.submit_s.between(begin_s, middle_s)])
        describe(f"{what}, second half", table[table.submit_s > middle_s])

    def first_half_misfit(scenario: twin.Scenario) -> float:
        table = waits(scenario.replace({"duration": f"{middle_s:.0f} s"}))
        return misfit(table[table.submit_s >= begin_s])

    halves("No rules", plain)
    halves("With the times when nothing ran", with_outages(plain, drains=False))
    scenario = with_outages(plain, drains=True)
    halves("And with unused nodes", scenario)
    least = first_half_misfit(scenario)
    for key, (chosen, *others) in CHOICES.items():
        for value in others:
            found = first_half_misfit(scenario.replace({key: value}))
            if found < least:
                least, chosen = found, value
        print(f"Chosen: {key} = {chosen}")
        if chosen is not None:
            scenario = scenario.replace({key: chosen})
    halves("With the chosen settings", scenario)
    print("Against itself:", twin.run(scenario).summary["backtest"]["with_itself"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
