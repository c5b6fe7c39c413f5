"""Sizing: the least or the greatest value of a key that meets a target."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import pandas as pd

from twin.core.errors import InputError, suggest
from twin.report.scorecard import BY_KEY
from twin.results.comparison import Variant, entries
from twin.results.labels import written
from twin.results.record import FORMAT
from twin.results.tidy import Summary, tidy
from twin.scenario.scenario import Scenario
from twin.study.advice.cure_search import CureSearch, has_limits_to_meet
from twin.study.advice.entries import cure_entries, pricing_warnings
from twin.study.advice.trials import Trials
from twin.study.load import command, option
from twin.study.run import Progress, RunResult
from twin.study.sizing.search import SCAN_POINTS, SizeSearch
from twin.study.sizing.target import Target
from twin.study.sizing.value_range import ValueRange
from twin.study.study_result import Study
from twin.study.variants import check_run_count

_DIRECTIONS = ("least", "most")


class Sizing(Study):
    """The result of `size`: the value that was found, and every value that was tried.

    Attributes:
        summary: What `twin size --json` prints. `value` is the answer, or None if no value meets
            the targets. Each of `trials` has its `value`, whether it `meets` the targets, and if
            not, the `fault`. `cures` ranks the ways to meet the grid's limits there.
        table: A DataFrame with a row for each run, in rising order of the value.
        variants: The answer with its whole results, or nothing if there is no answer.

    Example:
        >>> import twin
        >>> scenario = twin.load("size-wait", {"duration": "6 h"})
        >>> sizing = twin.size(
        ...     scenario, "least", "cluster.nodes", (10, 13), "jobs.mean_wait_s <= 10 min"
        ... )
        >>> sizing.table[["cluster.nodes", "meets"]]
           cluster.nodes  meets
        0             10  False
        1             11  False
        2             12   True
        3             13   True
    """

    KIND = "sizing"

    @property
    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each run of each trial."""
        rows = []
        for trial in self.summary["trials"]:
            columns = {self.summary["key"]: trial["value"], "meets": trial["meets"]}
            rows += [(columns, run) for run in trial["runs"]]
        return tidy(rows)


def size(
    scenario: Scenario,
    find: Literal["least", "most"],
    key: str,
    between: Sequence[object],
    target: str | Sequence[str],
    *,
    seeds: int = 1,
    workers: int = 1,
    progress: Progress | None = None,
) -> Sizing:
    """Find the least or the greatest value of a key that meets a target.

    The range is scanned, and then bisected to 1%, or exactly for a key that takes whole numbers.
    A value that rejects more jobs than another value does not count as meeting the target.

    Args:
        scenario: The scenario to size.
        find: "least" or "most".
        key: The dotted key of a number or a quantity, such as "cluster.nodes".
        between: The two ends of the range, written as in a scenario.
        target: A figure of the summary and its limit, such as "utilization >= 90%", or a list of
            such targets.
        seeds: How many seeds each value runs on. It must meet every target on every seed.
        workers: How many processes to use. It does not change the results.
        progress: A function that is called now and then with the share that is done.

    Returns:
        A `Sizing`.

    Raises:
        InputError: If the key, the range or a target is invalid, or a run fails.

    Example:
        >>> import twin
        >>> scenario = twin.load("size-storage", {"duration": "2 min"})
        >>> between = ("10 GB/s", "400 GB/s")
        >>> sizing = twin.size(scenario, "least", "storage.read", between, "utilization >= 80%")
        >>> sizing.summary["value"]
        '86.8 GB/s'
    """
    if find not in _DIRECTIONS:
        raise InputError(f'"{find}" is not what to find.', suggest(find, _DIRECTIONS))
    targets = _parse_targets(target)
    check_run_count(SCAN_POINTS, seeds)
    values = ValueRange(scenario, key, between)
    search = SizeSearch(scenario, values, targets, seeds, workers, progress)
    amount = search.find(least=find == "least")

    value = None
    variants: tuple[Variant[RunResult], ...] = ()
    if amount is not None:
        value = values.value(amount)
        own_command = _command(scenario, key, value, seeds)
        runs = tuple(search.trials[amount])
        variants = (Variant(written(value), {key: value}, runs, own_command),)
    warnings: list[str] = []
    cures = None
    if variants and scenario.power.grid:
        trials = Trials(scenario.replace({key: value}), seeds, workers, None, variants[0].runs)
        cures = _cures(trials, key, targets, warnings)
    if key.startswith("cluster.") and scenario.workload and scenario.workload.load:
        warnings.append(
            "workload.load makes the work grow with the cluster. Remove it to size the cluster."
        )
    options = [option(f"--{find}", key, *between)]
    options += [f"--target {shlex.quote(each.text)}" for each in targets]
    summary = {
        "format": FORMAT,
        "name": scenario.name,
        "command": command("size", scenario, *options, seeds=seeds),
        "question": scenario.question,
        "find": find,
        "key": key,
        "targets": [asdict(each) for each in targets],
        "value": value,
        "trials": _describe_trials(search, values, scenario),
        "cures": cures,
        "variants": entries(variants),
        "warnings": warnings + search.warnings,
    }
    return Sizing(summary, variants)


def _cures(
    trials: Trials, key: str, targets: Sequence[Target], warnings: list[str]
) -> dict[str, Any] | None:
    """Rank the ways to meet the grid's limits at the answer, without missing a target."""
    sizes_a_cure = key.startswith(("power.floor", "power.battery", "power.gpu_limit"))
    if sizes_a_cure or not has_limits_to_meet(trials):
        return None

    def missed_target(summary: Summary) -> str | None:
        return next(filter(None, (target.why_missed(summary) for target in targets)), None)

    search = CureSearch(trials, missed_target)
    cures = cure_entries(search, search.ranked_candidates(), trials, BY_KEY["facility.swing_w"])
    warnings += [*trials.warnings, *pricing_warnings(trials)]
    return cures


def _parse_targets(texts: str | Sequence[str]) -> list[Target]:
    if isinstance(texts, str):
        texts = [texts]
    targets = [Target.parse(text) for text in texts]
    if not targets:
        raise InputError("there is no target.", 'Add one, such as --target "utilization>=90%".')
    return targets


def _command(scenario: Scenario, key: str, value: object, seeds: int) -> str:
    return command("run", scenario.replace({key: value}), seeds=seeds)


def _describe_trials(
    search: SizeSearch, values: ValueRange, scenario: Scenario
) -> list[dict[str, Any]]:
    return [
        {
            "value": values.value(amount),
            "meets": search.meets_targets(amount),
            "fault": search.why_missed(amount),
            "command": _command(scenario, values.key, values.value(amount), len(runs)),
            "runs": search.summaries(amount),
        }
        for amount, runs in sorted(search.trials.items())
    ]
