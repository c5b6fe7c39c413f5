"""The answer of a single run: its first screen, which follows its goal, and its other findings."""

import math
import re
import shlex
from collections.abc import Callable, Iterable, Iterator

from twin.core.errors import counted
from twin.core.units import POWER, exactly
from twin.models.ledger import JOB_CLASSES
from twin.report.findings import backtest
from twin.report.findings import run as sentences
from twin.report.findings.answer import Answer, KeyFigure, NextStep
from twin.report.findings.bill import bill_findings, cost_sentence, demand_table, with_bill_figure
from twin.report.findings.breaches import (
    breach_findings,
    breach_table,
    time_over_cap,
    worst_site_breach,
)
from twin.report.findings.fabric import fabric_findings
from twin.report.findings.idle import idle_findings
from twin.report.findings.layouts import layout_table
from twin.report.findings.power import (
    feed_sentence,
    grid_findings,
    has_one_cap,
    meter_findings,
    mitigation_costs,
)
from twin.report.findings.stability import belief_findings, stability_findings
from twin.report.findings.waits import cause_findings
from twin.report.formatting import count, duration, gpu_hours, moment, number, percent, watts
from twin.report.runs import has_gpu_time, main_utilization, stops_at_last_submission
from twin.report.scorecard import scorecard
from twin.report.time_classes import Loss, losses
from twin.results.record import Record
from twin.results.summary import UNSTABLE_VERDICTS, caps_the_meter, defined
from twin.results.tidy import figure
from twin.scenario.goal import DEFAULT_GOAL, Purpose

# What follows the first screen. To add a finding, list its function here.
_FINDINGS: tuple[Callable[[Record], Iterable[str]], ...] = (
    sentences.run_findings,
    cause_findings,
    lambda run: backtest.chaos_findings([("", run)]),
    breach_findings,
    idle_findings,
    stability_findings,
    meter_findings,
    mitigation_costs,
    bill_findings,
    fabric_findings,
)
_QUESTIONS = {
    "throughput": "Where does the GPU time go?",
    "wait": "How long do jobs wait?",
    "swing": "Is the site's power steady, and within its caps?",
    "cost": "What does useful work cost?",
}
_NEXT_PURPOSES = {
    "throughput": "Find the change that wins back the most GPU time",
    "wait": "Find the change that shortens the waits most",
    "swing": "Find the change that calms the swing most",
    "cost": "Find the change that makes useful work cheapest",
}
_DOMINANT_SHARE = 0.9  # of the losses
_SIZING_SPREAD = 0.25  # to each side of the size that would just reach the cap
_CLUSTER_NODES = re.compile(r"^cluster:\n(?:  .*\n)*?  nodes: (\d+)$", re.MULTILINE)
_PLUGIN_FILE = re.compile(r"\.py:\w")  # as in my_policy.py:choose


def run_answer(run: Record, source: str = "scenario.yaml") -> Answer:
    """Answer the scenario's question. `source` is how a command names the stored scenario."""
    goal = goal_of(run)
    stated = Purpose.stored_in(run.scenario_yaml).question
    question = stated or _QUESTIONS[goal]
    variants = [{"label": "", "runs": [run.summary]}]
    tables = {
        "The fastest layouts": layout_table(run),
        "The largest breaches": breach_table(run),
        "The demand charge": demand_table(run),
        "The figures": scorecard(variants),
        "The backtest": backtest.backtest_table([("", run)]),
    }
    opening = [sentences.PARTIAL] if run.summary.get("partial") else []
    if not has_gpu_time(run):
        next_step = NextStep("See how twin reads the scenario", run_command(run, "check", source))
        findings = [*opening, *sentences.run_findings(run)]
        return Answer(findings, tables, variants, question, next_step=next_step)

    opening += [_sentence(run, goal), " ".join(_story(run, goal))]
    rest = [text for find in _FINDINGS for text in find(run) if text not in opening[-1]]
    return Answer(
        [*filter(None, opening), *rest],
        tables,
        variants,
        question,
        key_figures=with_bill_figure(list(_KEY_FIGURES[goal](run)), run),
        next_step=_sizing_step(run, goal, source) or _advice_step(run, goal, source),
    )


def _advice_step(run: Record, goal: str, source: str) -> NextStep:
    options = [] if goal == DEFAULT_GOAL else [f"--goal {goal}"]
    return NextStep(_NEXT_PURPOSES[goal], run_command(run, "advise", source, *options))


def _sizing_step(run: Record, goal: str, source: str) -> NextStep | None:
    """Ask how many nodes fit behind a cap at the meter, if there is work for more of them."""
    summary = run.summary
    if goal != "swing" or not caps_the_meter(summary) or not summary["jobs"]["unstarted"]:
        return None
    nodes = _CLUSTER_NODES.search(run.scenario_yaml)
    if not nodes or not has_one_cap(run):
        return None
    cap_w = defined(summary["power"]["cap_w"])
    estimate = int(nodes[1]) * cap_w / defined(summary["facility"]["peak_w"])
    fewest = max(math.floor(estimate * (1 - _SIZING_SPREAD)), 1)
    most = math.ceil(estimate * (1 + _SIZING_SPREAD))
    target = shlex.quote(f"facility.peak_w<={exactly(cap_w, POWER)}")
    options = (f"--most cluster.nodes={fewest},{most}", f"--target {target}")
    purpose = "Find how many GPUs fit behind the cap"
    if summary["facility"]["grid"]:
        purpose += ", and the cheapest way to meet the grid's limits"
    return NextStep(purpose, run_command(run, "size", source, *options))


def goal_of(run: Record) -> str:
    """Give the scenario's goal or, if it states none, the one that its results call for."""
    stated = Purpose.stored_in(run.scenario_yaml).goal
    if stated:
        return stated
    if run.summary["power"]["verdict"] in UNSTABLE_VERDICTS:
        return "swing"
    if run.summary["traced"] and run.summary["jobs"]["waited"]:
        return "wait"
    return DEFAULT_GOAL


def run_command(run: Record, verb: str, source: str, *options: str) -> str:
    """Write a command on the run's scenario. It is empty if that needs a Python session."""
    if '"custom:' in run.scenario_yaml:
        return ""
    words = ["twin", verb, shlex.quote(source), *options]
    if _PLUGIN_FILE.search(run.scenario_yaml):
        words.append("--allow-code")
    return " ".join(words)


def _sentence(run: Record, goal: str) -> str:
    if goal == "cost":
        return cost_sentence(run)
    if goal == "swing":
        return _swing_sentence(run)
    if goal == "wait":
        return _wait_sentence(run)
    return _throughput_sentence(run)


def _throughput_sentence(run: Record) -> str:
    text = f"{percent(run.summary['utilization'])} of the GPU time does useful work"
    if run.summary["jobs"]["waited"]:  # the policy mattered
        text += f" under {run.summary['policy']}"
    lost = _visible_losses(run)
    if not lost:
        return f"{text}."
    if is_about_the_fabric(run):
        gpu_s = run.summary["gpu_seconds"]
        share = gpu_s["communication"] / sum(gpu_s.get(name, 0) for name in JOB_CLASSES)
        return f"Communication takes {percent(share)} of the jobs' time, and {text}."
    cause = lost[0].label
    if lost[0].name in ("free", "stranded"):
        cause = f"GPUs that are {cause}"
    return f"{text}; the largest loss is {cause}, at {percent(lost[0].share)}."


def is_about_the_fabric(run: Record) -> bool:
    """Tell whether the run's work loses time almost only to a fabric that limits it."""
    shares = {loss.name: loss.share for loss in losses(run) if loss.name != "free"}
    dominates = shares.get("communication", 0) > _DOMINANT_SHARE * sum(shares.values())
    return dominates and any(fabric_findings(run))


def _visible_losses(run: Record) -> list[Loss]:
    return [loss for loss in losses(run) if loss.share >= sentences.MIN_SHOWN_SHARE]


def _wait_sentence(run: Record) -> str:
    return f"Under {run.summary['policy']}, {sentences.waits(run)}."


def _swing_sentence(run: Record) -> str:
    if caps_the_meter(run.summary):
        return feed_sentence(run)
    power = run.summary["power"]
    level = f"peaks at {watts(power['peak_w'])}"
    if power["over_cap_s"]:
        level = f"is over the site's cap for {time_over_cap(run)}"
    elif power["cap_w"]:
        level += ", within the site's cap"
    if not power["swing_w"]:
        return f"Power {level}."
    swing = f"swings by {watts(power['swing_w'])}"
    if power["verdict"] in UNSTABLE_VERDICTS:
        return f"{sentences.verdict_text(run)}: power {swing}, and {level}."
    return f"Power {level}, and {swing}."


def _story(run: Record, goal: str) -> list[str]:
    """What a reader of the answer most needs to know next."""
    candidates = [
        sentences.seed_findings(run),
        backtest.trust_findings([("", run)]),
        breach_findings(run),
    ]
    if goal == "swing" and caps_the_meter(run.summary):
        candidates.append(grid_findings(run))
    if goal == "swing":
        candidates.append(iter([sentences.phase_finding(run)]))
    if goal == "cost":
        candidates.append(bill_findings(run))
    if goal == "throughput":
        if is_about_the_fabric(run):
            candidates.append(fabric_findings(run))
        candidates.append(_losses_in_words(run))
    if goal == "wait":  # the answer has already given the waits
        candidates.append(iter([f"{sentences.job_outcomes(run)}.", *cause_findings(run)]))
    candidates.append(sentences.queue_findings(run))
    stories = (list(candidate)[:2] for candidate in candidates)
    story = next(filter(None, stories), [])
    if goal == "swing":
        story += belief_findings(run)
    return story


def _losses_in_words(run: Record) -> Iterator[str]:
    """Explain the losses of models and failures or, failing that, name the next largest."""
    if run.summary.get("models") or run.summary["failures"]:
        yield from idle_findings(run)
        return
    further = _visible_losses(run)[1:3]
    if further:
        parts = (f"{loss.label} ({percent(loss.share)})" for loss in further)
        yield f"Next in size: {' and '.join(parts)}."


def _utilization(run: Record) -> KeyFigure:
    note = f"of {gpu_hours(run.summary['gpu_seconds']['total'])} GPU-hours"
    if stops_at_last_submission(run):
        note = "up to the last submission"
    return KeyFigure("Utilization", percent(main_utilization(run)), note)


def _peak_power(run: Record) -> KeyFigure:
    if caps_the_meter(run.summary):
        meter = run.summary["facility"]
        note = f"the mean is {watts(meter['mean_w'])}"
        return KeyFigure("Peak at the meter", watts(meter["peak_w"]), note)
    power = run.summary["power"]
    return KeyFigure("Peak power", watts(power["peak_w"]), f"the mean is {watts(power['mean_w'])}")


def _mean_wait(run: Record) -> KeyFigure:
    jobs = run.summary["jobs"]
    started = jobs["submitted"] - jobs["rejected"] - jobs["unstarted"]
    note = f"of {counted(started, 'job')} that started"
    return KeyFigure("Mean wait", duration(jobs["mean_wait_s"]), note)


def _throughput_figures(run: Record) -> Iterator[KeyFigure]:
    summary = run.summary
    yield _utilization(run)
    for label, loss in zip(("Largest loss", "Next largest"), _visible_losses(run), strict=False):
        yield KeyFigure(label, percent(loss.share), loss.label)
    cost = summary["cost"].get("all_in_per_useful_gpu_hour", summary["cost"]["per_useful_gpu_hour"])
    if cost:
        price = number(cost * (summary["utilization"] or 0))
        with_power = " with power" if figure(summary, "bill.total") is not None else ""
        yield KeyFigure(
            "Cost per useful hour", number(cost), f"a GPU-hour costs {price}{with_power}"
        )
    elif summary["jobs"]["waited"] or not summary["jobs"]["iterations"]:
        yield _mean_wait(run)
    else:
        iterations = counted(summary["jobs"]["iterations"], "iteration")
        yield KeyFigure(
            "Mean iteration", duration(summary["jobs"]["mean_step_s"]), f"of {iterations}"
        )
    yield _peak_power(run)


def _wait_figures(run: Record) -> Iterator[KeyFigure]:
    jobs = run.summary["jobs"]
    yield _mean_wait(run)
    yield KeyFigure("99th percentile wait", duration(jobs["p99_wait_s"]), "of the same jobs")
    had_to_wait = count(jobs["waited"] + jobs["unstarted"])
    yield KeyFigure("Jobs that waited", had_to_wait, f"of {count(jobs['submitted'])} submitted")
    yield _utilization(run)


def _swing_figures(run: Record) -> Iterator[KeyFigure]:
    power = run.summary["power"]
    note = "from trough to peak"
    if caps_the_meter(run.summary):
        yield KeyFigure("Swing at the meter", watts(run.summary["facility"]["swing_w"]), note)
    else:
        yield KeyFigure("Typical swing", watts(power["swing_w"]), note)
    yield _peak_power(run)
    worst = worst_site_breach(run)
    if worst:
        note = f"over the cap, at {moment(worst.peak_s)}"
        yield KeyFigure("Worst breach", watts(worst.excess_w), note)
    if power["amplification"] is not None:
        times = f"{number(power['amplification'])}×"
        yield KeyFigure("Power varies", times, "as much as with independent jobs")
    yield _utilization(run)


_KEY_FIGURES = {
    "throughput": _throughput_figures,
    "wait": _wait_figures,
    "swing": _swing_figures,
    "cost": _throughput_figures,
}
