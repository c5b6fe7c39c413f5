"""The findings of a comparison: which variant is best, and how the others differ from it."""

from collections.abc import Iterator, Sequence

from twin.core.errors import first_few
from twin.report.findings import backtest
from twin.report.findings.allocation import policy_findings
from twin.report.findings.answer import Answer, StudySummary
from twin.report.findings.choice import Choice
from twin.report.findings.run import PARTIAL, largest_losses, phase_finding
from twin.report.findings.waits import gainers_and_losers, group_tables
from twin.report.ranking import differ
from twin.report.runs import LabelledRun, Runs, with_gpu_time
from twin.report.scorecard import (
    BY_KEY,
    Entry,
    Measure,
    differences_table,
    leading,
    lower,
    scorecard,
)
from twin.results.labels import with_report_labels

# Besides utilization, the winner is set against each other variant in these.
_MAIN_KEYS = (
    "models.tokens_per_s",
    "priority_weighted_gpu_s",
    "jobs.mean_wait_s",
    "jobs.unstarted",
    "power.swing_w",
)
_MAX_DESCRIBED_VARIANTS = 6


def comparison_answer(study: StudySummary, runs: Runs) -> Answer:
    """Name the best variant for the study's goal, and set it against the others."""
    variants = with_report_labels(study["variants"])
    runs = [(each["label"], run) for each, (_, run) in zip(variants, runs, strict=True)]
    if study.get("partial"):
        findings = [PARTIAL, "No variant is ranked: runs that stop early cover different times."]
        tables = {"The figures so far": scorecard(variants)}
        return Answer(findings, tables, variants, question=study.get("question") or "")
    choice = Choice(study, variants)
    order = [*choice.ranking.order, *choice.ranking.barred]
    details = list(_against_the_best([variants[index] for index in order]))
    seeds = len(variants[0]["runs"])
    if seeds == 1:
        details += _causes([runs[index] for index in order])
        tables = {"The figures": scorecard(variants)}
    else:
        details.append("In the table, ± is a 95% interval of a difference.")
        tables = {
            "The differences": differences_table(variants),
            f"Means of {seeds} seeds": scorecard(variants),
        }
    measured = with_gpu_time(runs)
    if measured:
        details = [*backtest.chaos_findings(measured), *details]
        tables |= {"The backtest": backtest.backtest_table(measured), **group_tables(measured)}
        if choice.ranking.best is not None:
            details = [*gainers_and_losers(measured, variants[order[0]]["label"]), *details]
    doubt = " ".join([*backtest.trust_findings(measured), *backtest.gain_findings(measured)])
    return choice.answer(details, tables, doubt)


def _against_the_best(ranked: Sequence[Entry]) -> Iterator[str]:
    best, *others = ranked
    utilization = leading([run for variant in ranked for run in variant["runs"]])
    measures = [utilization, *(BY_KEY[key] for key in _MAIN_KEYS)]
    for other in others[:_MAX_DESCRIBED_VARIANTS]:
        differences = _differences(measures, best, other)
        yield f"With {best['label']} rather than {other['label']}: {differences}"


def _differences(measures: Sequence[Measure], variant: Entry, other: Entry) -> str:
    real = []
    unclear = []
    for measure in measures:
        means = {measure.mean(variant["runs"]), measure.mean(other["runs"])}
        if None in means or len(means) == 1:
            continue
        if differ(measure, variant["runs"], other["runs"]):
            other_value = measure.write_mean(other["runs"])
            real.append(f"{measure.stated(variant['runs'])} against {other_value}")
        else:
            unclear.append(lower(measure.title))
    if unclear:
        real.append(f"they tie in {', '.join(unclear)}")
    if not real:
        return "the main figures are the same."
    return f"{'; '.join(real)}."


def _causes(best_first: Runs) -> Iterator[str]:
    """What the runs of one seed say of the differences: policies, losses and phases."""
    measured = with_gpu_time(best_first)
    yield from policy_findings(measured)
    for label, run in measured[:2]:
        lost = largest_losses(run)
        if lost:
            yield f"With {label}, the largest losses of GPU time are {lost}."
    yield from _phases(measured)


def _phases(runs: Runs) -> Iterator[str]:
    """One finding for each verdict, with the figures of the first run that has it."""
    by_verdict: dict[str, list[LabelledRun]] = {}
    for label, run in runs:
        by_verdict.setdefault(run.summary["power"]["verdict"], []).append((label, run))
    for (label, run), *others in by_verdict.values():
        text = f"With {label}: {phase_finding(run)}"
        if others:
            text += f" The verdict is the same with {first_few(name for name, _ in others)}."
        yield text
