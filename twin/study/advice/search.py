"""A greedy search for the best combination of remedies."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Any

from twin.analysis.paired import paired
from twin.core.errors import InputError
from twin.report.scorecard import BY_KEY, leading
from twin.results.tidy import figure
from twin.scenario.scenario import Scenario
from twin.study.advice.layouts import work_factor
from twin.study.advice.remedies import find_remedies
from twin.study.advice.remedy import Remedy
from twin.study.execution.workers import attempt_all, ignore_progress, run_all
from twin.study.run import Progress, RunResult
from twin.study.variants import with_seeds

# For each goal, the least relative gain that is worth a change.
WORTHWHILE_GAIN = {"throughput": 0.02, "wait": 0.10, "swing": 0.10}
_FREE_GAIN_SHARE = 0.25  # of that gain: enough to add a remedy that needs nothing bought
_HARMFUL_LOSS = 0.005  # a remedy that loses this share when alone is not combined with others
_MOST_COMBINED = 4  # each further remedy costs another round of runs

# The number of rounds is not known in advance, so each takes a share of the progress that is left.
_BASELINE_PROGRESS = 0.1
_ROUND_PROGRESS = 1 / 3

Combination = tuple[Remedy, ...]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A combination of remedies, with its run on each seed. The baseline has no remedies."""

    remedies: Combination
    runs: Sequence[RunResult]
    values: list[float | None]  # the goal's figure in each run, times `work_factor`
    work_factor: float = 1.0  # above 1 if a new layout needs less compute for each token

    @property
    def value(self) -> float | None:
        """The mean of the goal's figure, or None if any run lacks it."""
        known = [value for value in self.values if value is not None]
        if len(known) < len(self.values):
            return None
        return fmean(known)

    @property
    def settings(self) -> dict[str, Any]:
        return _settings(self.remedies)

    @property
    def summaries(self) -> list[dict[str, Any]]:
        return [run.summary for run in self.runs]


class RemedySearch:
    """The search for one goal in one scenario. Creating it runs the baseline."""

    def __init__(
        self, scenario: Scenario, goal: str, seeds: int, workers: int, progress: Progress | None
    ) -> None:
        self._scenario = scenario
        self._goal = goal
        self._seeds = seeds
        self._workers = workers
        self._progress: Progress = ignore_progress
        if progress:
            self._progress = progress
        self._share_done = 0.0
        self._tried: dict[str, Candidate | None] = {}  # by `_key`; None if it could not be run
        self.warnings: list[str] = []
        self.sign = 1 if goal == "throughput" else -1  # the direction in which the goal improves

        runs = run_all(with_seeds(scenario, seeds), workers, self._next_stage(_BASELINE_PROGRESS))
        self.utilization = leading([run.summary for run in runs])
        self.goal_key = {
            "throughput": self.utilization.key,
            "wait": "jobs.mean_wait_s",
            "swing": "power.swing_w",
        }[goal]
        self.baseline = self._candidate((), runs)

    def ranked_candidates(self) -> list[Candidate]:
        """Search, and list each single remedy and each good combination, best first."""
        if self.baseline.value is None:
            return []
        found = [
            *self._extensions(self.baseline, free_only=False),
            *self._add_greedily(free_only=False),
            *self._add_greedily(free_only=True),
        ]
        return sorted(dict.fromkeys(found), key=self.score, reverse=True)

    def score(self, candidate: Candidate) -> float:
        """Rate a candidate; higher is better. Rounding keeps floating-point error out of ties."""
        assert candidate.value is not None
        return self.sign * float(f"{candidate.value:.9g}")

    def is_worthwhile(self, candidate: Candidate) -> bool:
        return self._beats(candidate, self.baseline, WORTHWHILE_GAIN[self._goal])

    def _beats(self, candidate: Candidate, other: Candidate, least_gain: float) -> bool:
        """Tell whether a candidate is better than another by over this share, and not by chance."""
        difference = paired(other.values, candidate.values)
        if not difference or difference["noise"] or other.value is None:
            return False
        measure = BY_KEY[self.goal_key]
        errors = measure.error(candidate.summaries) + measure.error(other.summaries)
        return self.sign * difference["mean"] > max(least_gain * abs(other.value), errors)

    def _add_greedily(self, free_only: bool) -> list[Candidate]:
        """Add the best remedy again and again while that gains enough, and list each stage."""
        stages = []
        current = self.baseline
        for _ in range(_MOST_COMBINED):
            better = self._best_extension(current, free_only)
            if better is None:
                break
            stages.append(better)
            current = better
        return stages

    def _best_extension(self, start: Candidate, free_only: bool) -> Candidate | None:
        for candidate in self._extensions(start, free_only):
            least_gain = WORTHWHILE_GAIN[self._goal]
            if not candidate.remedies[-1].needs:
                least_gain *= _FREE_GAIN_SHARE
            if self._beats(candidate, start, least_gain):
                return candidate
        return None

    def _extensions(self, start: Candidate, free_only: bool) -> list[Candidate]:
        """Try `start` with each further remedy that fits it, and list the results, best first."""
        scenario = self._scenario.replace(start.settings)
        names_taken = {remedy.name for remedy in start.remedies}
        combinations = {}
        for remedy in find_remedies(scenario, start.runs[0].summary, self._goal):
            if remedy.name in names_taken:
                continue
            if free_only and remedy.needs:
                continue
            if start.remedies and self._harms_alone(remedy):
                continue
            combination = (*start.remedies, remedy)
            combinations[_key(combination)] = combination
        self._try({key: each for key, each in combinations.items() if key not in self._tried})
        candidates = [self._tried[key] for key in combinations]
        return sorted(filter(None, candidates), key=self.score, reverse=True)

    def _harms_alone(self, remedy: Remedy) -> bool:
        alone = self._tried.get(_key((remedy,)))
        return alone is not None and self._beats(self.baseline, alone, _HARMFUL_LOSS)

    def _try(self, combinations: Mapping[str, Combination]) -> None:
        """Run the combinations as one batch, and note what came of each."""
        scenarios: dict[str, list[Scenario]] = {}
        for key, combination in combinations.items():
            self._tried[key] = None
            with suppress(InputError):  # it does not apply to this scenario
                changed = self._scenario.replace(_settings(combination))
                scenarios[key] = with_seeds(changed, self._seeds)
        if not scenarios:
            return
        batch = list(chain.from_iterable(scenarios.values()))
        progress = self._next_stage(_ROUND_PROGRESS)
        with closing(attempt_all(batch, self._workers, progress)) as ending:
            outcomes = dict(ending)
        for index, key in enumerate(scenarios):
            numbers = range(index * self._seeds, (index + 1) * self._seeds)
            self._tried[key] = self._assess(combinations[key], [outcomes[n] for n in numbers])

    def _assess(
        self, combination: Combination, outcomes: Sequence[RunResult | Exception]
    ) -> Candidate | None:
        """Make a candidate, unless a run failed or lacks the goal's figure."""
        runs = []
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                why = getattr(outcome, "cause", repr(outcome))
                self.warnings.append(f"Could not {combination[-1].title}: {why}")
            else:
                runs.append(outcome)
        if len(runs) < len(outcomes):
            return None
        candidate = self._candidate(combination, runs)
        if candidate.value is None:
            return None
        return candidate

    def _candidate(self, combination: Combination, runs: Sequence[RunResult]) -> Candidate:
        if self._goal == "wait":
            values = [_mean_wait_s(run) for run in runs]
        else:
            values = [figure(run.summary, self.goal_key) for run in runs]
        factor = 1.0
        if self._goal == "throughput":
            factor = fmean(work_factor(self._scenario, run) for run in runs)
        return Candidate(combination, runs, [value and value * factor for value in values], factor)

    def _next_stage(self, share_of_rest: float) -> Progress:
        """Give the next batch of runs its part of the overall progress."""
        start = self._share_done
        width = (1 - start) * share_of_rest
        self._share_done += width
        return lambda share: self._progress(start + share * width)


def _settings(combination: Combination) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for remedy in combination:
        settings |= remedy.settings
    return settings


def _key(combination: Combination) -> str:
    """Identify a combination by its settings, whatever their order."""
    return repr(sorted(_settings(combination).items()))


def _mean_wait_s(run: RunResult) -> float | None:
    """Average the waits. A job that never starts waits to the end, so starving it is no gain."""
    jobs = run.jobs[run.jobs.state != "rejected"]
    if len(jobs) == 0:
        return None
    waits_s = jobs.start_s.fillna(run.summary["simulated_s"]) - jobs.submit_s
    return float(waits_s.clip(lower=0).mean())
