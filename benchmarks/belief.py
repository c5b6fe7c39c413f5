"""When theory predicts an oscillation that a short run lacks: is the believed side right?

Usage: python benchmarks/belief.py [CASES [SEED]]
Each case is a random small fleet. The judge is the second half of a run of 2 h, with another seed.
"""

import random
import sys
from collections import Counter
from typing import Any

import twin
from twin.results.summary import UNSTABLE_VERDICTS
from twin.study.check import describe

LONG_RUN = {"duration": "2 h", "warmup": "1 h", "detail": "step", "seed": 100}
CAP_PER_JOB_KW = 900 / 32  # as in phase-lock


def random_fleet(draw: random.Random) -> dict[str, Any]:
    jobs = draw.choice([3, 4, 8, 8, 16, 32])
    return {
        "seed": draw.randrange(100),
        "duration": draw.choice(["1 min", "3 min", "10 min"]),
        "warmup": "0 s",
        "cluster.nodes": 4 * jobs,
        "jobs.train.count": jobs,
        "jobs.train.jitter": draw.choice([0, 0.01, 0.02]),
        "jobs.train.spread.width": draw.choice([0, 0.003, 0.01]),
        "power.cap": f"{CAP_PER_JOB_KW * jobs * draw.choice([0.9, 0.95, 1])} kW",
        "power.control.delay": f"{draw.uniform(0, 4.4):.1f} s",
        "power.control.gain": draw.choice([0.05, 0.1, 0.3, 0.6]),
        "power.control.integral_gain": draw.choice([0, 0, 0.1]),
    }


def main(cases: int = 30, seed: int = 3) -> None:
    draw = random.Random(seed)
    tally = Counter[tuple[str, str, str]]()
    while tally.total() < cases:
        scenario = twin.load("phase-lock", random_fleet(draw))
        if describe(scenario)["power"]["stability"]["verdict"] not in UNSTABLE_VERDICTS:
            continue
        belief = twin.run(scenario).summary["power"]["stability"].get("belief")
        if belief:
            verdict = twin.run(scenario.replace(LONG_RUN)).summary["power"]["verdict"]
            right_side = "theory" if verdict in UNSTABLE_VERDICTS else "run"
            tally[belief["side"], belief["reason"], right_side] += 1
    for (side, reason, right_side), count in sorted(tally.items()):
        print(f"believed the {side} ({reason}), and the {right_side} was right: {count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
