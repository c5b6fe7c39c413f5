"""A busy Slurm site: 100,000 jobs of 500 users on 4,096 GPUs, with about 2,000 waiting.

Usage: python benchmarks/slurm.py [FOLDER]    With a folder, it only writes the scenario there.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scale import run_command
from yardstick import show

JOBS = 100_000
BACKLOG = 5_000  # submitted at the start; most of them fill the empty cluster
USERS = 500
ACCOUNTS = 25
NODES = 512
LOAD = 0.99  # about what the scheduler achieves, so that the backlog stays
SIZES = {1: 45, 2: 10, 4: 12, 8: 20, 16: 6, 32: 4, 64: 2, 128: 1}
TIME_LIMITS_S = 3600 * np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48])


def history() -> pd.DataFrame:
    random = np.random.default_rng(0)
    gpus = random.choice(list(SIZES), JOBS, p=np.array(list(SIZES.values())) / 100)
    duration_s = random.lognormal(np.log(1800), 1.5, JOBS).clip(10, 40 * 3600).round()
    asked_s = (duration_s * random.uniform(1.1, 5, JOBS)).clip(max=TIME_LIMITS_S[-1])
    span_s = (gpus * duration_s)[BACKLOG:].sum() / (8 * NODES * LOAD)
    submit_s = np.zeros(JOBS)
    submit_s[BACKLOG:] = np.sort(random.uniform(0, span_s, JOBS - BACKLOG)).round()
    activity = 1 / np.arange(1, USERS + 1) ** 0.7
    return pd.DataFrame(
        {
            "name": np.arange(JOBS),
            "submit": submit_s,
            "gpus": gpus,
            "duration": duration_s,
            "time_limit": TIME_LIMITS_S[TIME_LIMITS_S.searchsorted(asked_s)],
            "user": [f"u{n}" for n in random.choice(USERS, JOBS, p=activity / activity.sum())],
        }
    )


def write_site(folder: Path) -> Path:
    history().to_csv(folder / "jobs.csv", index=False)
    accounts = {
        f"a{account}": {"users": {f"u{user}": {} for user in range(account, USERS, ACCOUNTS)}}
        for account in range(ACCOUNTS)
    }
    scenario = {
        "cluster": {"nodes": NODES},
        "trace": {"file": "jobs.csv"},
        "scheduler": {
            "policy": "slurm",
            "priority": {"weights": {"age": 2000, "fair_share": 4000, "size": 1000}},
            "kill_at_time_limit": True,
        },
        "accounts": accounts,
    }
    (folder / "site.json").write_text(json.dumps(scenario))
    return folder / "site.json"


def measure(what: str, folder: Path, *settings: str) -> None:
    out = folder / what
    arguments = [f"--set={each}" for each in settings]
    usage = run_command("run", folder / "site.json", "--out", out, "--no-report", *arguments)
    jobs = pd.read_csv(out / "jobs.csv")
    last_s = jobs.submit_s.max()
    waiting = (jobs.start_s.clip(upper=last_s) - jobs.submit_s).sum() / last_s
    show(what, usage.cpu_s, "s", 60, f"{waiting:,.0f} jobs waiting on average")
    show(what, usage.peak_mb, "MB", 1000)


if __name__ == "__main__":
    if sys.argv[1:]:
        write_site(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            write_site(Path(name))
            measure("Fair share and backfill", Path(name))
            measure("With 128 GPUs a user", Path(name), "qos.normal.max_gpus_per_user=128")
