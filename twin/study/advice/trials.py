"""The runs of a scenario with combinations of remedies. Each combination is run only once."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean
from typing import Any

from twin.core.errors import InputError
from twin.scenario.scenario import Scenario
from twin.study.advice.layouts import work_factor
from twin.study.advice.remedy import Remedy
from twin.study.execution.workers import attempt_all, ignore_progress, run_all
from twin.study.run import Progress, RunResult
from twin.study.variants import with_seeds

# The number of runs is not known in advance, so each takes this share of the progress that is left.
_PROGRESS_PER_RUN = 0.05

Combination = tuple[Remedy, ...]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A combination of remedies, with its run on each seed. The baseline has no remedies."""

    remedies: Combination
    runs: Sequence[RunResult]
    work_factor: float = 1.0  # above 1 if a new layout needs less compute for each token

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.remedies)

    @property
    def summaries(self) -> list[dict[str, Any]]:
        return [run.summary for run in self.runs]


class Trials:
    """All that has been tried on one scenario."""

    def __init__(
        self,
        scenario: Scenario,
        seeds: int,
        workers: int,
        progress: Progress | None,
        unchanged: Sequence[RunResult] = (),
    ) -> None:
        """`unchanged` has the runs of the scenario as it is, if they have been made already."""
        self.scenario = scenario
        self.warnings: list[str] = []
        self._seeds = seeds
        self._workers = workers
        self._progress: Progress = progress or ignore_progress
        self._share_done = 0.0
        runs = unchanged or run_all(with_seeds(scenario, seeds), workers, self._next_stage(1))
        self.baseline = Candidate((), runs)
        self._tried: dict[str, Candidate | None] = {_key(()): self.baseline}  # None if it failed

    def run(self, combinations: Sequence[Combination]) -> list[Candidate | None]:
        """Run the new combinations as one batch. One that cannot be run gives None."""
        by_key = {_key(combination): combination for combination in combinations}
        self._try({key: each for key, each in by_key.items() if key not in self._tried})
        return [self.earlier(combination) for combination in combinations]

    def earlier(self, combination: Combination) -> Candidate | None:
        """The candidate of a combination, if it has been run."""
        candidate = self._tried.get(_key(combination))
        return replace(candidate, remedies=combination) if candidate else None

    def _try(self, combinations: Mapping[str, Combination]) -> None:
        scenarios: dict[str, list[Scenario]] = {}
        for key, combination in combinations.items():
            self._tried[key] = None
            with suppress(InputError):  # it does not apply to this scenario
                changed = self.scenario.replace(settings_of(combination))
                scenarios[key] = with_seeds(changed, self._seeds)
        if not scenarios:
            return
        batch = list(chain.from_iterable(scenarios.values()))
        progress = self._next_stage(len(scenarios))
        with closing(attempt_all(batch, self._workers, progress)) as ending:
            outcomes = dict(ending)
        for index, key in enumerate(scenarios):
            numbers = range(index * self._seeds, (index + 1) * self._seeds)
            self._tried[key] = self._assess(combinations[key], [outcomes[n] for n in numbers])

    def _assess(
        self, combination: Combination, outcomes: Sequence[RunResult | Exception]
    ) -> Candidate | None:
        """Make a candidate, unless a run failed."""
        runs = []
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                why = getattr(outcome, "cause", repr(outcome))
                self.warnings.append(f"Could not {combination[-1].title}: {why}")
            else:
                runs.append(outcome)
        if len(runs) < len(outcomes):
            return None
        return Candidate(combination, runs, fmean(work_factor(self.scenario, run) for run in runs))

    def _next_stage(self, combinations: int) -> Progress:
        """Give the next batch of runs its part of the overall progress."""
        start = self._share_done
        width = (1 - start) * (1 - (1 - _PROGRESS_PER_RUN) ** combinations)
        self._share_done += width
        return lambda share: self._progress(start + share * width)


def settings_of(combination: Combination) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for remedy in combination:
        settings |= remedy.settings
    return settings


def _key(combination: Combination) -> str:
    """Identify a combination by its settings, whatever their order."""
    return repr(sorted(settings_of(combination).items()))
