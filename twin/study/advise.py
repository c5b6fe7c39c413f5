"""Advice: the remedies that fit a scenario, simulated and ranked by a goal."""

from typing import Any

import pandas as pd

from twin.core.errors import InputError
from twin.report.scorecard import lower
from twin.results.comparison import Variant, entries
from twin.results.record import FORMAT
from twin.results.tidy import tidy
from twin.scenario.scenario import Scenario, located, purpose_of
from twin.scenario.site import Site
from twin.study.advice.cure_search import CureSearch, halve_the_swing, has_limits_to_meet
from twin.study.advice.entries import cure_entries, pricing_warnings, remedy_entry, run_command
from twin.study.advice.search import RemedySearch
from twin.study.advice.trials import Candidate, Trials
from twin.study.advice.yearly_cost import yearly_cost
from twin.study.load import command
from twin.study.run import Progress, RunResult
from twin.study.same_estimates import with_same_estimates
from twin.study.study_result import Study
from twin.study.variants import check_run_count

_MOST_REMEDIES_IN_A_ROUND = 25  # an estimate, used only to limit the number of seeds
_PRICED_GOALS = ("swing", "cost")


class Advice(Study):
    """The result of `advise`: remedies, ranked by their simulated gain.

    Attributes:
        summary: What `twin advise --json` prints. Its `remedies` come best first. Each has a
            `title`, the `settings` that apply it, a `command` that runs it, its relative `gain`,
            whether that is `worthwhile`, what it `needs` beyond a setting, and its `side_effects`.
            If it has `bounds`, the gain is an upper bound, and they say why. Under `slurm` are
            the lines of slurm.conf and the sacctmgr commands that apply it.
            For the goals "swing" and "cost", each also has its `yearly_cost`.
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

    If the goal is "swing" and the site has grid limits to meet, each cure is sized to just meet
    them, and the cures are ranked by their yearly cost.

    Args:
        scenario: The scenario to improve.
        goal: "throughput" to raise the GPU utilization, "wait" to cut the jobs' mean wait,
            "swing" to cut the power swing, or "cost" to cut the cost of a useful GPU-hour.
            Default: the scenario's goal, or else "throughput".
        seeds: How many seeds each remedy runs on. With two or more, a gain that may be noise is
            not called worthwhile.
        workers: How many processes to use. It does not change the results.
        progress: A function that is called now and then with the share that is done.

    Returns:
        The `Advice`.

    Raises:
        InputError: If the goal is unknown or lacks its prices, or the unchanged scenario fails.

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
    if goal == "cost":
        _require_a_price(scenario)
    scenario = with_same_estimates(scenario)
    trials = Trials(scenario, seeds, workers, progress)
    search = RemedySearch(trials, goal)
    if goal == "swing" and has_limits_to_meet(trials):
        cures = CureSearch(trials)
        candidates = cures.ranked_candidates()
        found = cure_entries(cures, candidates, trials, search.measure)
    else:
        candidates = search.ranked_candidates(halve_the_swing(trials) if goal == "swing" else ())
        found = {"remedies": [_describe(each, search, trials, goal) for each in candidates]}

    variants = [_variant("no change", trials.baseline, scenario)]
    described = zip(candidates, found["remedies"], strict=True)
    best = next((candidate for candidate, entry in described if entry["worthwhile"]), None)
    if best:
        variants.append(_variant("the best remedy", best, scenario))
    warnings = trials.warnings
    if goal in _PRICED_GOALS:
        warnings += pricing_warnings(trials)
    measure_names = {
        "throughput": search.measure.title.lower(),
        "wait": "the mean wait",
        "swing": "the power swing",
        "cost": f"the {lower(search.measure.title)}",
    }
    summary = {
        "format": FORMAT,
        "name": scenario.name,
        "command": command("advise", scenario, f"--goal {goal}", seeds=seeds),
        "question": question,
        "goal": goal,
        "measure": measure_names[goal],
        "measure_key": search.measure.key,
        "value": search.value(trials.baseline),
        **found,
        "variants": entries(tuple(variants)),
        "warnings": list(dict.fromkeys(warnings)),
    }
    return Advice(summary, tuple(variants))


def _require_a_price(scenario: Scenario) -> None:
    tariff = scenario.tariff
    has_bill = tariff is not None and tariff.has_prices
    if Site.of(scenario.cluster).price_per_hour is None and not has_bill:
        error = InputError(
            "is missing, and so is tariff.energy. The goal cost needs a price.",
            "Give the price of a GPU-hour, the price of a kWh, or both.",
        )
        raise located(scenario, ("cluster", "price"), error)


def _variant(label: str, candidate: Candidate, scenario: Scenario) -> Variant[RunResult]:
    own_command = run_command(candidate, scenario)
    return Variant(label, candidate.settings, tuple(candidate.runs), own_command)


def _describe(
    candidate: Candidate, search: RemedySearch, trials: Trials, goal: str
) -> dict[str, Any]:
    """Write a candidate as an item of the summary's `remedies`."""
    before = search.values(trials.baseline)
    entry = remedy_entry(candidate, trials, search.measure, before, search.values(candidate))
    entry["value"] /= search.work_weight(candidate)  # as its runs show it; only the gain is weighed
    entry["work_factor"] = candidate.work_factor
    entry["worthwhile"] = search.is_worthwhile(candidate)
    if goal in _PRICED_GOALS:
        # The cost of useful work already counts the idle GPUs, so using them adds nothing to it.
        cost = yearly_cost(trials.scenario, candidate, trials.baseline, idle_is_free=goal == "cost")
        entry["yearly_cost"] = cost.as_json()
    return entry
