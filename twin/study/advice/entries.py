"""Candidates as the items of a study's summary."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from twin.analysis.paired import paired
from twin.core.time import DAY, SECOND
from twin.core.units import seconds
from twin.report.scorecard import Measure, leading
from twin.scenario.scenario import Scenario
from twin.study.advice.cure_search import CureSearch, own_remedies
from twin.study.advice.side_effects import side_effects
from twin.study.advice.trials import Candidate, Trials
from twin.study.load import command, option

Values = Sequence[float | None]  # the goal's figure on each seed


def run_command(candidate: Candidate, scenario: Scenario) -> str:
    return command("run", scenario.replace(candidate.settings), seeds=len(candidate.runs))


def mean_of(values: Values) -> float | None:
    """The mean over the seeds, or None if any run lacks the figure."""
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def remedy_entry(
    candidate: Candidate, trials: Trials, measure: Measure, before: Values, after: Values
) -> dict[str, Any]:
    """Describe a candidate, given the goal's figure without it and with it."""
    remedies = own_remedies(candidate)
    settings = candidate.settings
    unchanged = trials.baseline.summaries
    summaries = candidate.summaries
    return {
        "title": "; ".join(remedy.title for remedy in remedies),
        "parts": [remedy.name for remedy in remedies],
        "settings": settings,
        "set": " ".join(option("--set", key, value) for key, value in settings.items()),
        "command": run_command(candidate, trials.scenario),
        "value": mean_of(after),
        "gain": _gain(measure, mean_of(before), mean_of(after)),
        "gain_interval": _gain_interval(measure, before, after),
        "needs": list(dict.fromkeys(remedy.needs for remedy in remedies if remedy.needs)),
        "bounds": [remedy.bound for remedy in remedies if remedy.bound],
        "slurm": [line for remedy in remedies for line in remedy.slurm],
        "side_effects": side_effects(unchanged, summaries, leading(unchanged), measure.key),
        "summary": summaries[0],
        "runs": summaries,
    }


def _gain(measure: Measure, before: float | None, after: float | None) -> float | None:
    """Find the improvement as a share of the baseline. A change from zero has no such share."""
    if before is None or after is None:
        return None
    if before:
        old, new = (float(f"{value:.9g}") for value in (before, after))  # rounding is no gain
        return measure.better * (new - old) / abs(old) + 0.0  # the sum turns -0.0 into 0.0
    return None if after else 0.0


def _gain_interval(measure: Measure, before: Values, after: Values) -> list[float] | None:
    mean = mean_of(before)
    difference = paired(before, after)
    if not mean or not difference:
        return None
    if difference["low"] is None or difference["high"] is None:  # there is only one seed
        return None
    ends = (difference["low"], difference["high"])
    return sorted(measure.better * end / abs(mean) for end in ends)


def cure_entries(
    search: CureSearch, candidates: Sequence[Candidate], trials: Trials, swing: Measure
) -> dict[str, Any]:
    """Describe a search for cures: `remedies`, best first, and under `limits` what they meet."""

    def point(candidate: Candidate) -> dict[str, Any]:
        return {
            "meets": search.is_enough(candidate),
            "fault": search.fault(candidate),
            "grid_use": search.use(candidate),
            "yearly_cost": search.cost(candidate).as_json(),
        }

    unchanged = point(trials.baseline)
    before = swing.values(trials.baseline.summaries)
    remedies = []
    for candidate in candidates:
        entry = remedy_entry(candidate, trials, swing, before, swing.values(candidate.summaries))
        entry |= point(candidate)
        entry["worthwhile"] = entry["meets"] and (
            not unchanged["meets"] or _saves(entry, unchanged)
        )
        remedies.append(entry)
    grid = trials.baseline.summaries[0]["facility"]["grid"]
    limits = {
        "limit_w": {name: limit["limit_w"] for name, limit in grid.items()},
        "unchanged": unchanged,
        "without_battery": point(search.reference) if search.reference.remedies else None,
        "sizes": {name: list(map(point, sizes)) for name, sizes in search.sizes.items()},
    }
    return {"remedies": remedies, "limits": limits}


def _saves(entry: dict[str, Any], unchanged: dict[str, Any]) -> bool:
    new, old = (each["yearly_cost"]["total"] for each in (entry, unchanged))
    return new is not None and old is not None and bool(new < old)


def pricing_warnings(trials: Trials) -> list[str]:
    """Warn if the run is too short to see the prices that a year would."""
    tariff = trials.scenario.tariff
    summary = trials.baseline.summaries[0]
    measured_s = summary["gpu_seconds"]["total"] / summary["gpus"]
    varies = tariff and tariff.energy and len(set(tariff.energy.prices or ())) != 1
    if not varies or measured_s * SECOND >= DAY:
        return []
    return [
        f"The price of energy varies, and costs are scaled from only {seconds(measured_s)} of it."
        " Run for a day or more, or give a flat price."
    ]
