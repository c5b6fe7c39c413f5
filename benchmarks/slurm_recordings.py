"""twin against recordings of real Slurm: `twin init` on each one's files, then a run.

Usage: python benchmarks/slurm_recordings.py DATA/slurm
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import twin

FILES = ("sacct.psv", "slurm.conf", "qos.psv", "sacctmgr-*")
MOST_JOBS_OF_A_SMALL_ONE = 20


def run_on(recording: Path) -> twin.RunResult:
    files = [path for pattern in FILES for path in sorted(recording.glob(pattern))]
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site.yaml")
        command = [sys.executable, "-m", "twin", "init", *files, "--out", site]
        subprocess.run(command, check=True, capture_output=True)
        return twin.run(twin.load(site))


def describe(result: twin.RunResult) -> str:
    jobs = result.jobs
    if len(jobs) <= MOST_JOBS_OF_A_SMALL_ONE:
        errors_s = (jobs.start_s - jobs.recorded_start_s).abs()
        return f"{len(jobs)} jobs, starts off by up to {errors_s.max(skipna=False):.1f} s"
    test = result.summary["backtest"]
    return (
        f"{len(jobs)} jobs, mean wait {test['simulated_mean_wait_s']:.1f} s against"
        f" {test['recorded_mean_wait_s']:.1f} s, rank correlation {test['rank_correlation']:.2f};"
        f" with itself {test['with_itself']['mean_wait_ratio'] - 1:+.0%} and"
        f" {test['with_itself']['rank_correlation']:.2f}"
    )


if __name__ == "__main__":
    for history in sorted(Path(sys.argv[1]).glob("*/sacct.psv")):
        print(f"{history.parent.name:22}{describe(run_on(history.parent))}")
