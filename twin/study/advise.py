"""Advice: the remedies that fit a scenario, simulated and ranked by a goal."""

from typing import Any

import pandas as pd

from twin.analysis.paired import paired
from twin.results.comparison import Variant, entries
from twin.results.record import FORMAT
from twin.results.tidy import tidy
from twin.scenario.scenario import Scenario, purpose_of
from twin.study.advice.search import Candidate, RemedySearch
from twin.study.advice.side_effects import side_effects
from twin.study.load import command, option
from twin.study.run import Progress, RunResult
from twin.study.study_result import Study
from twin.study.variants import check_run_count

_MOST_REMEDIES_IN_A_ROUND = 25  # an estimate, used only to limit the number of seeds


class Advice(Study):
    """The result of `advise`: remedies, ranked by their simulated gain.

    Attributes:
        summary: What `twin advise --json` prints. Its `remedies` come best first. Each has a
            `title`, the `settings` that apply it, a `command` that runs it, its relative `gain`,
            whether that is `worthwhile`, what it `needs` beyond a setting, and its `side_effects`.
            If it has `bounds`, the gain is an upper bound, and they say why.
        table: A DataFrame with a row for each run, starting with the unchanged scenario.
        variants: The unchanged scenario, then the best remedy if one is worthwhile.

    Example:
        >>> import twin
        >>> advice = twin.advise(twin.load("size-storage", {"duration": "1 min"}))
        >>> [variant.label for variant in advice.variants]
        ['no change', 'the best remedy']
        >>> advice.variants[1].settings["storage.read"]
        '150 GB/s'
    """

    KIND = "advice"

    @property
    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each run of each remedy."""
        unchanged = {"title": "no change", "gain": 0.0, "set": "", **self.summary["variants"][0]}
        rows = []
        for remedy in (unchanged, *self.summary["remedies"]):
            columns = {"remedy": remedy["title"], "gain": remedy["gain"], "set": remedy["set"]}
            rows += [(columns, run) for run in remedy["runs"]]
        return tidy(rows)


def advise(
    scenario: Scenario,
    goal: str | None = None,
    *,
    seeds: int = 1,
    workers: int = 1,
    progress: Progress | None = None,
) -> Advice:
    """Simulate the remedies that fit a scenario, and rank them by their gain.

    Each remedy is first tried alone. Then the best is kept and others are added to it, because
    removing one bottleneck uncovers the next. The same is done with only the remedies that need
    nothing bought.

    Args:
        scenario: The scenario to improve.
        goal: "throughput" to raise the GPU utilization, "wait" to cut the jobs' mean wait, or
            "swing" to cut the power swing. Default: the scenario's goal, or else "throughput".
        seeds: How many seeds each remedy runs on. With two or more, a gain that may be noise is
            not called worthwhile.
        workers: How many processes to use. It does not change the results.
        progress: A function that is called now and then with the share that is done.

    Returns:
        The `Advice`.

    Raises:
        InputError: If the goal is unknown, or the unchanged scenario fails.

    Example:
        >>> import twin
        >>> advice = twin.advise(twin.load("idle-gpus", {"duration": "1 min"}))
        >>> best = advice.summary["remedies"][0]
        >>> best["settings"]
        {'storage.read': '90 GB/s', 'jobs.video.data.prefetch': 2, 'jobs.video.overlap': 0.67}
        >>> best["worthwhile"]
        True
    """
    question, goal = purpose_of(scenario).for_study(goal)
    check_run_count(_MOST_REMEDIES_IN_A_ROUND, seeds)
    search = RemedySearch(scenario, goal, seeds, workers, progress)
    candidates = search.ranked_candidates()
    variants = [_variant("no change", search.baseline, scenario)]
    worthwhile = [candidate for candidate in candidates if search.is_worthwhile(candidate)]
    if worthwhile:
        variants.append(_variant("the best remedy", worthwhile[0], scenario))
    measure_names = {
        "throughput": search.utilization.title.lower(),
        "wait": "the mean wait",
        "swing": "the power swing",
    }
    summary = {
        "format": FORMAT,
        "name": scenario.name,
        "command": command("advise", scenario, f"--goal {goal}", seeds=seeds),
        "question": question,
        "goal": goal,
        "measure": measure_names[goal],
        "value": search.baseline.value,
        "remedies": [_describe(candidate, search, scenario) for candidate in candidates],
        "variants": entries(tuple(variants)),
        "warnings": list(dict.fromkeys(search.warnings)),
    }
    return Advice(summary, tuple(variants))


def _variant(label: str, candidate: Candidate, scenario: Scenario) -> Variant[RunResult]:
    return Variant(label, candidate.settings, tuple(candidate.runs), _command(candidate, scenario))


def _command(candidate: Candidate, scenario: Scenario) -> str:
    return command("run", scenario.replace(candidate.settings), seeds=len(candidate.runs))


def _describe(candidate: Candidate, search: RemedySearch, scenario: Scenario) -> dict[str, Any]:
    """Write a candidate as an item of the summary's `remedies`."""
    remedies = candidate.remedies
    settings = candidate.settings
    before = search.baseline.summaries
    after = candidate.summaries
    return {
        "title": "; ".join(remedy.title for remedy in remedies),
        "parts": [remedy.name for remedy in remedies],
        "settings": settings,
        "set": " ".join(option("--set", key, value) for key, value in settings.items()),
        "command": _command(candidate, scenario),
        "value": candidate.value and candidate.value / candidate.work_factor,
        "work_factor": candidate.work_factor,
        "gain": _gain(candidate, search),
        "gain_interval": _gain_interval(candidate, search),
        "worthwhile": search.is_worthwhile(candidate),
        "needs": list(dict.fromkeys(remedy.needs for remedy in remedies if remedy.needs)),
        "bounds": [remedy.bound for remedy in remedies if remedy.bound],
        "side_effects": side_effects(before, after, search.utilization, search.goal_key),
        "summary": after[0],
        "runs": after,
    }


def _gain(candidate: Candidate, search: RemedySearch) -> float | None:
    """Find the improvement as a share of the baseline. A change from zero has no such share."""
    baseline = search.baseline
    if baseline.value:
        ratio = abs(search.score(candidate)) / abs(search.score(baseline))
        return search.sign * (ratio - 1) + 0.0  # the sum turns -0.0 into 0.0
    if candidate.value == baseline.value:
        return 0.0
    return None


def _gain_interval(candidate: Candidate, search: RemedySearch) -> list[float] | None:
    before = search.baseline.value
    difference = paired(search.baseline.values, candidate.values)
    if not before or not difference:
        return None
    if difference["low"] is None or difference["high"] is None:  # there is only one seed
        return None
    return sorted(search.sign * end / before for end in (difference["low"], difference["high"]))
