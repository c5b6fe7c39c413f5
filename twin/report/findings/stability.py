"""Findings on the stability of power control: the theory's prediction, and the stress test."""

from collections.abc import Iterator, Mapping
from typing import Any

from twin.core.errors import counted
from twin.report.formatting import duration, number, watts
from twin.results.record import Record

Prediction = Mapping[str, Any]  # power.stability, in the result of a run or of a check

SITE_LOOPS = {"cap": "the site's cap", "droop": "voltage droop", "cooling": "the temperature limit"}

_PREDICTED = {
    "calm": "stay calm",
    "ringing": "stay stable, but with larger ripples",
    "locked": "lock in phase",
    "clustered": "lock into groups",
    "hunting": "make the controller oscillate (hunt)",
}
_AFTER_STRESS_TEST = {
    "calm": "the jobs drift apart again",
    "locked": "the jobs stay locked",
    "clustered": "the jobs stay locked in groups",
    "hunting": "the controller keeps oscillating",
    "started_together": "the jobs stay in phase for a while, but are not locked",
}
# Why one side is believed. A trial is a longer simulation of the same jobs.
_REASONS = {
    "run_too_short": "the run was too short. Simulated for {trial}, the same jobs {outcome}",
    "load_too_brief": (
        "the run did not step its heaviest load for long, or had luck."
        " Simulated for {trial}, those jobs {outcome}"
    ),
    "slow_growth": (
        "the oscillation needs about {needed} to show, which is longer than the run."
        " A load that changes sooner stays calm"
    ),
    "scattered": "the theory leaves out phase scattering",
    "small_swing": (
        "simulated for {trial}, the jobs do form groups, but that adds little to the swing"
    ),
    "no_growth": (
        "simulated for {trial}, the same jobs still do not lock."
        " The theory assumes many jobs, and one controller"
    ),
    "near_the_edge": "so near the critical gain, the controller already enlarges chance ripples",
    "outside_the_theory": (
        "the theory covers one controller, and jobs that start out of phase."
        " A common start, a stall, a shared link or a second controller can still lock them"
    ),
}
_SAME_DELAY = 1.01  # two delays within this ratio are reported as one


def stability_findings(run: Record) -> Iterator[str]:
    """Give the prediction and the stress test, for those that the run has."""
    power = run.summary["power"]
    yield from prediction_findings(power["stability"])
    yield from belief_findings(run)
    if power["worst_case"]:
        yield _stress_test(power["worst_case"])


def prediction_findings(prediction: Prediction | None) -> Iterator[str]:
    """Say what linear theory predicts, and at which gain and delay that would change."""
    if not prediction:
        return
    if prediction["jobs"] < 2 and not prediction["hunts"]:  # one job has nothing to lock with
        return
    sentences = [
        _verdict(prediction),
        *_harmonics(prediction),
        *_gain_margin(prediction),
        *_delays(prediction),
    ]
    yield " ".join(sentences)


def belief_findings(run: Record) -> Iterator[str]:
    """If the theory and the run disagree, say which to believe and why."""
    power = run.summary["power"]
    theory = power["stability"]
    if not theory or "belief" not in theory:
        return
    belief = theory["belief"]
    trial = belief["trial"]
    reason = _REASONS[belief["reason"]].format(
        needed=duration(belief["time_to_show_s"]),
        trial=duration(trial["simulated_s"]) if trial else "",
        outcome=_PREDICTED.get(trial["verdict"]) if trial else "",
    )
    found = power["verdict"].replace("_", " ")
    yield (
        f"Theory says {theory['verdict']}, but the run says {found}."
        f" Believe the {belief['side']}: {reason}."
    )


def loop_name(prediction: Prediction) -> str:
    return SITE_LOOPS.get(prediction["loop"], f"the cap of a {prediction['loop']}")


def position_text(prediction: Prediction) -> str:
    """Say on which side of the critical gain the site is, and how far, without a full stop."""
    margin = prediction["margin"]
    if margin is None:
        return "In theory, the site is stable, and no higher gain was found that is not"
    if margin == 0:
        return "In theory, the site is unstable, and no lower gain was found that is stable"
    if margin < 1:
        return f"In theory, the site is unstable: its gain is {number(1 / margin)} times too high"
    return f"In theory, the site is stable, up to {number(margin)} times its gain"


def _verdict(prediction: Prediction) -> str:
    loop = loop_name(prediction)
    subject = f"Theory predicts that {counted(prediction['jobs'], 'iterating job')} behind {loop}"
    outcome = _PREDICTED[prediction["verdict"]]
    if prediction["scattered"]:
        return f"{subject} would {outcome}, without scattering."
    return f"{subject} will {outcome}."


def _harmonics(prediction: Prediction) -> Iterator[str]:
    harmonics = prediction["attracting"]
    if not harmonics:
        return
    noun = "harmonics" if len(harmonics) > 1 else "harmonic"
    text = f"The controller reinforces {noun} {', '.join(map(str, harmonics))}"
    if prediction["verdict"] == "calm":
        text += ", but too weakly to lock the jobs"
    yield f"{text}."


def _gain_margin(prediction: Prediction) -> Iterator[str]:
    margin = prediction["margin"]
    if margin is None:
        return
    if margin == 0:
        yield "No lower gain was found that is stable."
        return
    gain = f"a gain of {prediction['critical_gain']:.3g}"
    if prediction["critical_integral_gain"]:
        gain += f" with an integral gain of {prediction['critical_integral_gain']:.3g}"
    if margin < 1:
        yield f"It is stable below {gain}, a margin of {number(margin)}."
    else:
        yield f"It is unstable above {gain}, a margin of {number(margin)}."


def _delays(prediction: Prediction) -> Iterator[str]:
    unstable_s = prediction["critical_delay_s"]
    if unstable_s is None:
        return
    text = f"The shortest unstable delay is {duration(unstable_s)}"
    locking_s = prediction["locking_delay_s"]
    if locking_s and locking_s > _SAME_DELAY * unstable_s:
        text += f", and the shortest that locks is {duration(locking_s)}"
    yield f"{text}."


def _stress_test(test: Mapping[str, Any]) -> str:
    text = (
        "In a stress test, the jobs of the heaviest load all restart together,"
        f" and power peaks at {watts(test['peak_w'])}."
    )
    outcome = _AFTER_STRESS_TEST.get(test["verdict"])
    if outcome:
        text += f" Then {outcome}, with a swing of {watts(test['swing_w'])}."
    return text
