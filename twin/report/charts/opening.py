"""The charts that open each kind of report. The first shows the answer, on the first screen."""

from collections.abc import Callable, Iterator

from twin.report import series
from twin.report.charts import (
    cures,
    fabric,
    gpu_time,
    idle,
    jobs,
    power,
    sizing,
    sweep,
    variants,
    waits,
)
from twin.report.charts.canvas import Chart
from twin.report.charts.gpu_map import gpu_map
from twin.report.findings.answer import Answer, StudySummary
from twin.report.findings.run_answer import goal_of, is_about_the_fabric
from twin.report.links import has_failed_links
from twin.report.runs import Runs
from twin.results.summary import caps_the_meter
from twin.scenario.goal import DEFAULT_GOAL

_Charts = Iterator[Chart | None]


def _run(summary: StudySummary, _: Answer, runs: Runs) -> _Charts:
    if runs:
        yield _goal_chart(runs) or gpu_time.utilization(runs)
    yield from variants.finish_times(summary)


def _goal_chart(runs: Runs) -> Chart | None:
    [(_, run)] = runs
    goal = goal_of(run)
    if goal == "throughput":
        if not is_about_the_fabric(run):
            return idle.waterfall(runs)
        if has_failed_links(run.links):  # their cost shows over time
            return gpu_time.utilization(runs)
        return fabric.allreduce_rates(runs)
    if goal == "cost":
        return idle.waterfall(runs)
    if goal == "wait":
        return waits.wait_causes(runs) or jobs.timeline(runs)
    # A close-up would miss a change of cap, and does not show the meter.
    if len(series.cap_steps(run)) > 1 or caps_the_meter(run.summary):
        return power.power(runs)
    return power.waveform(runs) or power.power(runs)


def _comparison(study: StudySummary, answer: Answer, runs: Runs) -> _Charts:
    policies_differ = len({run.summary["policy"] for _, run in runs}) > 1
    # With several seeds, the first one's picture could contradict the means in the answer.
    has_one_seed = len(study["variants"][0]["runs"]) == 1
    is_about_output = study.get("goal", DEFAULT_GOAL) == "throughput"
    ranking = variants.ranking(answer)
    picture = gpu_map(runs) if policies_differ else None
    if has_one_seed and is_about_output:
        yield from (picture, ranking)
    else:
        yield from (ranking, picture)
    yield from variants.differences(study)


def _sweep(study: StudySummary, answer: Answer, _: Runs) -> _Charts:
    yield from sweep.sweep_charts(study, answer)


def _sizing(study: StudySummary, _: Answer, __: Runs) -> _Charts:
    if study.get("cures"):
        yield cures.cure_costs(study["cures"])
    yield from sizing.sizing_charts(study)


def _advice(study: StudySummary, answer: Answer, runs: Runs) -> _Charts:
    if "limits" in study:
        yield cures.cure_costs(study) or variants.remedy_gains(study, answer)
        return
    if study["goal"] == "swing":
        yield cures.swing_costs(study)
    yield variants.remedy_gains(study, answer) or idle.waterfall(runs[:1])


# By the kind of result. Each takes its summary, its answer, and those of its runs that are drawn.
OPENING_CHARTS: dict[str, Callable[[StudySummary, Answer, Runs], _Charts]] = {
    "run": _run,
    "comparison": _comparison,
    "sweep": _sweep,
    "sizing": _sizing,
    "advice": _advice,
}
