"""Whether to believe the theory or a run, when only one of them finds an oscillation.

An oscillation in a run has happened, so the run is believed. A calm run proves less: it may have
ended too soon. A longer trial of the same jobs then decides.
"""

import math
from collections.abc import Callable

from twin.results.summary import UNSTABLE_VERDICTS, Belief, Stability, Trial, defined

_E_FOLDINGS = 2  # beyond those from chance coherence to full: for a slow start, and to be measured
_TRIAL_LENGTHS = 2  # of the time to show, since a trial is judged on its second half
_NEAR_MARGIN = 2  # within this factor of the critical gain, the theory is often wrong
_CONVINCING_PERIODS = 300  # slower growth is seldom borne out, however long the run
_GROUPED = 1.5  # times the coherence of chance


def time_to_show_s(growth_per_s: float, jobs: int) -> float:
    """How long a run needs to show an oscillation that grows from the chance ripple of N jobs."""
    if growth_per_s <= 0:
        return 0.0
    return (math.log(jobs) / 2 + _E_FOLDINGS) / growth_per_s


def belief(
    theory: Stability, verdict: str, run_s: float, run_trial: Callable[[float], Trial]
) -> Belief | None:
    """Decide between the theory and a run's verdict; None if they do not disagree.

    `run_trial` simulates the theory's jobs for about so many seconds.
    """
    if theory["jobs"] < 2 or verdict == "unknown":
        return None
    run_oscillates = verdict in UNSTABLE_VERDICTS
    if run_oscillates == (theory["verdict"] in UNSTABLE_VERDICTS):
        return None
    if run_oscillates:
        return Belief(side="run", reason=_why_unforeseen(theory), time_to_show_s=None, trial=None)

    needed_s = time_to_show_s(max(theory["growth_per_s"], default=0), theory["jobs"])
    trial = run_trial(_TRIAL_LENGTHS * needed_s)
    convincing_s = min(needed_s, _CONVINCING_PERIODS * defined(theory["period_s"]))
    side = "run"
    if trial["verdict"] in UNSTABLE_VERDICTS:
        side = "theory"
        reason = "run_too_short" if run_s < trial["simulated_s"] else "load_too_brief"
    elif theory["scattered"]:
        reason = "scattered"
    elif max(run_s, trial["simulated_s"]) < convincing_s:
        side = "theory"
        reason = "slow_growth"
    elif (trial["coherence"] or 0) > _GROUPED * (trial["r_floor"] or 1):
        reason = "small_swing"
    else:
        reason = "no_growth"
    return Belief(side=side, reason=reason, time_to_show_s=needed_s or None, trial=trial)


def _why_unforeseen(theory: Stability) -> str:
    margin = theory["margin"]
    if theory["verdict"] == "ringing" or (margin is not None and margin < _NEAR_MARGIN):
        return "near_the_edge"
    return "outside_the_theory"
