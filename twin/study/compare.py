"""Comparing variants of a scenario on the same random draws, or stored results side by side."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from twin.analysis.paired import Difference, paired
from twin.core.errors import InputError
from twin.report.ranking import rank
from twin.report.scorecard import MEASURES
from twin.results.comparison import Variant, entries
from twin.results.labels import fitted, labels_of
from twin.results.record import FORMAT, damaged, read_record
from twin.results.tidy import Summary
from twin.scenario.goal import Purpose
from twin.scenario.paths import is_file
from twin.scenario.scenario import Scenario, purpose_of
from twin.study.execution.workers import run_all
from twin.study.load import command, goal_option, source_name
from twin.study.prepare.workload import read_work
from twin.study.run import Progress, RunResult
from twin.study.same_estimates import with_same_estimates
from twin.study.study_result import Study
from twin.study.variants import (
    Grid,
    check_run_count,
    count_points,
    grid_points,
    vary_options,
    with_seeds,
)

Source = Scenario | RunResult  # of a variant's figures: a scenario to run, or a finished run

_REQUIRED_KEYS = ("name", "seed", "gpu_seconds", "jobs", "power", "warnings", "assumptions")


class Comparison(Study):
    """The result of `compare`: several variants, ranked by a goal.

    Attributes:
        summary: What `twin compare --json` prints. `best` has the `index` of the winner, the key
            of the `measure` that ranks, and the indexes of the others that are `tied` with it.
            Each of `variants` after the first has `differences` from the first: for each main
            figure the `mean`, and with two seeds or more a 95% interval (`low`, `high`) and
            whether it may be `noise`.
        table: A DataFrame with a row for each run and a column for each figure.
        variants: Each has a `label`, its `settings`, and `runs`: a `RunResult` for each seed.

    Example:
        >>> import twin
        >>> scenario = twin.load("oversubscription", {"duration": "1 min"})
        >>> comparison = twin.compare(scenario, {"fabric.oversubscription": [1, 16]})
        >>> [variant.label for variant in comparison.variants]
        ['oversubscription 1', 'oversubscription 16']
        >>> difference = comparison.summary["variants"][1]["differences"]["utilization"]
        >>> round(difference["mean"], 2)
        -0.11
    """

    KIND = "comparison"


class _PlannedVariant(NamedTuple):
    label: str
    settings: dict[str, Any]
    source: Source
    command: str


def read(folder: str | Path) -> RunResult:
    """Open the folder of one run, as `twin run` or `RunResult.save` wrote it.

    Returns:
        The stored result. Nothing is simulated.

    Raises:
        InputError: If the folder is missing or damaged, or a later version of twin wrote it.

    Example:
        >>> import twin
        >>> result = twin.run(twin.load("topology", {"duration": "1 min"}))
        >>> folder = result.save("my-run", report=False)
        >>> list(twin.read(folder).jobs.name)
        ['one-leaf', 'two-leaves', 'scattered-a', 'scattered-b']
    """
    record = read_record(Path(folder))
    for key in _REQUIRED_KEYS:
        if key not in record.summary:
            raise damaged(Path(folder, "summary.json"), KeyError(key))
    return RunResult.of(record)


def compare(
    scenario: Scenario | Mapping[str, Source],
    vary: Grid | None = None,
    *,
    goal: str | None = None,
    seeds: int = 1,
    workers: int = 1,
    progress: Progress | None = None,
) -> Comparison:
    """Run variants of a scenario on the same random draws, and rank them by a goal.

    Args:
        scenario: A scenario, or a mapping from labels to scenarios and finished runs. A finished
            run is not run again.
        vary: The values to try, by dotted key. Every combination is a variant; the last key
            varies fastest. Without it, one scenario is compared under the scheduling policies
            fifo, backfill and constraint_aware. One whose policy is slurm is compared under
            recorded (if its trace has starts), slurm, fifo and constraint_aware.
        goal: "throughput", "wait", "swing" or "cost". Default: the scenario's, or "throughput".
        seeds: How many seeds each variant runs on. Two or more give confidence intervals.
        workers: How many processes to use. It does not change the results.
        progress: A function that is called now and then with the share that is done.

    Returns:
        A `Comparison`, which holds the whole result of every run.

    Raises:
        InputError: If a variant is invalid or fails, or there would be over 1,000 runs.

    Example:
        >>> import twin
        >>> scenario = twin.load("oversubscription", {"duration": "1 min"})
        >>> comparison = twin.compare(scenario, {"fabric.oversubscription": [1, 16]})
        >>> comparison.table["utilization"].round(2).tolist()
        [0.68, 0.57]
    """
    sources: dict[str, Source]
    if isinstance(scenario, Scenario):
        vary = vary or {"scheduler.policy": _default_policies(scenario)}
        sources = {"": with_same_estimates(scenario) if "scheduler.policy" in vary else scenario}
    else:
        sources = dict(scenario)
        vary = vary or {}
    planned = _plan(sources, vary, seeds)
    purposes = [_purpose(source) for source in sources.values()]
    question, ranking_goal = _shared(purposes).for_study(goal)
    variants, partial = _run(planned, seeds, workers, progress)

    listed = entries(variants)
    for other in listed[1:]:
        other["differences"] = differences(listed[0]["runs"], other["runs"])
    names = dict.fromkeys(variant.runs[0].summary["name"] for variant in variants)
    warnings = []
    if partial:
        warnings.append(_partial_warning(variants, len(planned) * seeds))
    if "seed" not in vary:
        warnings += _seed_warnings(variants)
    if goal is None and len({purpose.goal for purpose in purposes} - {None}) > 1:
        warnings.append("The scenarios state different goals, so throughput ranks. Use --goal.")
    best = rank(listed, ranking_goal).as_json()
    if partial:
        best |= {"index": None, "tied": []}
    summary = {
        "format": FORMAT,
        "name": " and ".join(names),
        "partial": partial,
        "command": _command(sources, vary, goal, seeds),
        "question": question,
        "goal": ranking_goal,
        "best": best,
        "variants": listed,
        "warnings": warnings,
    }
    return Comparison(summary, variants)


def _default_policies(scenario: Scenario) -> tuple[str, ...]:
    if scenario.scheduler.policy != "slurm":
        return ("fifo", "backfill", "constraint_aware")
    _, jobs = read_work(scenario, warnings=[])
    has_record = any(job.recorded_start_ns is not None for job in jobs)
    return (*(["recorded"] if has_record else []), "slurm", "fifo", "constraint_aware")


def _purpose(source: Source) -> Purpose:
    if isinstance(source, Scenario):
        return purpose_of(source)
    return Purpose.stored_in(source.scenario_yaml)


def _shared(purposes: Sequence[Purpose]) -> Purpose:
    """The question and the goal on which all that state one agree, whatever their order."""
    return Purpose(
        _only({purpose.question for purpose in purposes}),
        _only({purpose.goal for purpose in purposes}),
    )


def _only(stated: set[str | None]) -> str | None:
    stated = stated - {None}
    if len(stated) == 1:
        return stated.pop()
    return None


def differences(base: Sequence[Summary], other: Sequence[Summary]) -> dict[str, Difference | None]:
    """Subtract `base` from `other`, seed by seed, for each figure of the scorecard."""
    if any(_is_partial(run) for run in (*base, *other)):  # they cover different times
        return {measure.key: None for measure in MEASURES}
    return {each.key: paired(each.values(base), each.values(other)) for each in MEASURES}


def _is_partial(summary: Summary) -> bool:
    return bool(summary.get("partial"))


def _plan(sources: Mapping[str, Source], vary: Grid, seeds: int) -> list[_PlannedVariant]:
    check_run_count(len(sources) * count_points(vary), seeds)
    if not sources:
        raise InputError("there is nothing to compare.", "Give scenarios or results.")
    has_finished_run = any(not isinstance(source, Scenario) for source in sources.values())
    if has_finished_run and (vary or seeds > 1):
        raise InputError("a finished run cannot be varied or reseeded.", "Give its scenario.")
    points = grid_points(vary)
    point_labels = labels_of(points)
    planned = []
    for name, source in sources.items():
        for settings, point_label in zip(points, point_labels, strict=True):
            label = ", ".join(part for part in (name, point_label) if part)
            if isinstance(source, Scenario):
                changed = source.replace(settings)
                own_command = command("run", changed, seeds=seeds)
                planned.append(_PlannedVariant(label, settings, changed, own_command))
            else:
                planned.append(_PlannedVariant(label, settings, source, _report_command(name)))
    labels = fitted([variant.label for variant in planned])
    return [each._replace(label=label) for each, label in zip(planned, labels, strict=True)]


def _report_command(name: str) -> str:
    """The command that shows a finished run, if its name is that of its folder."""
    if is_file(Path(name, "summary.json")):
        return f"twin report {shlex.quote(name)}"
    return ""


def _run(
    planned: Sequence[_PlannedVariant], seeds: int, workers: int, progress: Progress | None
) -> tuple[tuple[Variant[RunResult], ...], bool]:
    """Run what is not finished yet. Return the variants, and whether any run is cut or missing."""
    scenarios = []
    for variant in planned:
        if isinstance(variant.source, Scenario):
            scenarios += with_seeds(variant.source, seeds)
    results = run_all(scenarios, workers, progress)
    partial = len(results) < len(scenarios)

    unassigned = iter(results)
    variants = []
    for label, settings, source, own_command in planned:
        if isinstance(source, Scenario):
            variant_runs = tuple(islice(unassigned, seeds))
        else:
            variant_runs = (source,)
        if any(_is_partial(run.summary) for run in variant_runs):
            partial = True
            label += " (partial)"
        variants.append(Variant(label, settings, variant_runs, own_command))
    # After a Ctrl-C, some variants have too few runs to be paired with the first.
    comparable = tuple(each for each in variants if len(each.runs) == len(variants[0].runs))
    return comparable, partial


def _partial_warning(variants: Sequence[Variant[RunResult]], planned_runs: int) -> str:
    whole = sum(not _is_partial(run.summary) for variant in variants for run in variant.runs)
    return f"This comparison holds {whole} of its {planned_runs} runs in full."


def _seed_warnings(variants: Sequence[Variant[RunResult]]) -> list[str]:
    first_seeds = {variant.runs[0].summary["seed"] for variant in variants}
    if len(first_seeds) == 1:
        return []
    return [
        "The variants have different seeds, so their random draws differ."
        " Use --seed to give them the same one."
    ]


def _command(sources: Mapping[str, Source], vary: Grid, goal: str | None, seeds: int) -> str:
    """Write the command line that makes the same comparison."""
    names = []
    for label, source in sources.items():
        if isinstance(source, Scenario):
            names.append(shlex.quote(source_name(source)))
        else:
            names.append(shlex.quote(label))
    first = next(iter(sources.values()))
    if isinstance(first, Scenario):
        options = [*names[1:], *vary_options(vary), goal_option(goal)]
        return command("compare", first, *options, seeds=seeds)
    return " ".join(["twin compare", *names, goal_option(goal)]).rstrip()
