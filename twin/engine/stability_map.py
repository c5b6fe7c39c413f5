"""The map of where a fleet is stable: the theory's regions, and simulated points on them."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from twin.analysis.stability import regions
from twin.analysis.stability.belief import time_to_show_s
from twin.analysis.stability.prediction import growth_rate
from twin.core import interrupt
from twin.engine.stress_test import Retuning, StressTest, WeakestLoop
from twin.results.summary import defined

# The simulated points, as shares of the map's width and height. The first are afforded first.
_COLUMNS = (0.62, 0.1, 0.36, 0.88)
_ROWS = (0.8, 0.5, 0.2)
_FEWEST_PERIODS = 60  # a shorter simulation seldom shows locking


def stability_map(test: StressTest, most_iterations: int) -> pd.DataFrame:
    """A row for each point of the theory's grid, each simulated point, and the site itself.

    The column `kind` says which. The table is empty unless two jobs iterate behind a loop.
    """
    weakest = test.weakest_loop
    if not weakest or not weakest.prediction.growth_per_s:
        return pd.DataFrame()
    control = weakest.control
    if not control.gain and not control.integral_gain:
        return pd.DataFrame()
    delay_s = weakest.problem.loop.delay_s
    delays_s = regions.delays_to_map_s(delay_s, defined(weakest.prediction.period_s))
    factors = regions.gain_factors_to_map(weakest.prediction.margin)
    grid = regions.growths(*weakest.problem, delays_s, factors)
    rows = [{"kind": "theory", **point._asdict()} for point in grid]
    rows.append({"kind": "site", "delay_s": delay_s, "gain_factor": 1.0})

    places = list(product(_ROWS, _COLUMNS))
    affordable = most_iterations // (_FEWEST_PERIODS * weakest.jobs)
    places = places[:affordable]
    for row, column in places:
        if interrupt.stop_requested():
            break
        retuning = Retuning(
            delay_s=float(np.interp(column, [0, 1], delays_s[[0, -1]])),
            gain_factor=float(factors[0] * (factors[-1] / factors[0]) ** row),
        )
        rows.append(_simulated_point(test, weakest, retuning, most_iterations // len(places)))

    table = pd.DataFrame(rows)
    table.insert(3, "gain", table.gain_factor * control.gain)
    table.insert(4, "integral_gain", table.gain_factor * control.integral_gain)
    return table


def _simulated_point(
    test: StressTest, weakest: WeakestLoop, retuning: Retuning, iterations: int
) -> dict[str, object]:
    """A point that stays calm for less time than theory needs to show growth is `unknown`."""
    trial = test.run_from_random_phases(iterations, polls=iterations, retuning=retuning)
    groups, base_w, cap_w, loop = weakest.problem
    loop = replace(loop.with_gains_times(retuning.gain_factor), delay_s=retuning.delay_s)
    needed_s = time_to_show_s(growth_rate(groups, base_w, cap_w, loop), weakest.jobs)
    verdict = trial["verdict"]
    if verdict == "calm" and trial["simulated_s"] < needed_s:
        verdict = "unknown"
    return {"kind": "simulated", **retuning._asdict(), **trial, "verdict": verdict}
