"""A greedy search for the best combination of remedies."""

from collections.abc import Sequence

from twin.analysis.paired import paired
from twin.report.ranking import cost_measure
from twin.report.scorecard import BY_KEY, Measure, leading
from twin.results.grid import broken_limits
from twin.results.tidy import Summary
from twin.scenario.scenario import Scenario
from twin.scenario.site import Site
from twin.study.advice.cures import gpu_limit_remedy
from twin.study.advice.entries import Values, mean_of
from twin.study.advice.remedies import find_remedies
from twin.study.advice.remedy import Remedy
from twin.study.advice.trials import Candidate, Trials
from twin.study.run import RunResult

# For each goal, the least relative gain that is worth a change.
WORTHWHILE_GAIN = {"throughput": 0.02, "wait": 0.10, "swing": 0.10, "cost": 0.01}
_FREE_GAIN_SHARE = 0.25  # of that gain: enough to add a remedy that needs nothing bought
_HARMFUL_LOSS = 0.005  # a remedy that loses this share when alone is not combined with others
_MOST_COMBINED = 4  # each further remedy costs another round of runs
_GPU_LIMIT_SHARES = (0.9, 0.8, 0.7, 0.6)  # of a GPU's full power; the cheapest lies among these


def goal_measure(goal: str, runs: Sequence[Summary]) -> Measure:
    """The figure that advice for this goal improves."""
    if goal == "throughput":
        return leading(runs)
    if goal == "cost":
        return cost_measure(runs)
    return BY_KEY["jobs.mean_wait_s" if goal == "wait" else "facility.swing_w"]


class RemedySearch:
    """The search for one goal in one scenario."""

    def __init__(self, trials: Trials, goal: str) -> None:
        self._trials = trials
        self._goal = goal
        self._baseline = trials.baseline
        self.measure = goal_measure(goal, trials.baseline.summaries)

    def values(self, candidate: Candidate) -> Values:
        """The goal's figure in each run, with useful time weighed by the tokens that it trains."""
        if self._goal == "wait":
            return [_mean_wait_s(run) for run in candidate.runs]
        weight = self.work_weight(candidate)
        return [value and value * weight for value in self.measure.values(candidate.summaries)]

    def work_weight(self, candidate: Candidate) -> float:
        """What a layout that does more work in each useful hour multiplies the goal's figure by."""
        if self._goal == "throughput":
            return candidate.work_factor
        if self._goal == "cost":
            return 1 / candidate.work_factor
        return 1.0

    def value(self, candidate: Candidate) -> float | None:
        return mean_of(self.values(candidate))

    def ranked_candidates(self, others: Sequence[Candidate] = ()) -> list[Candidate]:
        """Search, and list each single remedy, each good combination and `others`, best first."""
        if self.value(self._baseline) is None:
            return []
        found = [
            *self._extensions(self._baseline, free_only=False),
            *self._add_greedily(free_only=False),
            *self._add_greedily(free_only=True),
            *others,
        ]
        # The same remedies in another order share their runs.
        distinct: dict[int, Candidate] = {}
        for candidate in found:
            distinct.setdefault(id(candidate.runs), candidate)
        return self._best_first(list(distinct.values()))

    def _best_first(self, candidates: Sequence[Candidate | None]) -> list[Candidate]:
        """Rounding keeps floating-point error out of ties."""
        scores = {
            candidate: self.measure.better * float(f"{value:.9g}")
            for candidate in candidates
            if candidate and (value := self.value(candidate)) is not None
        }
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def is_worthwhile(self, candidate: Candidate) -> bool:
        return self._improves(candidate, self._baseline, WORTHWHILE_GAIN[self._goal])

    def _improves(self, candidate: Candidate, other: Candidate, least_gain: float) -> bool:
        """Breaking one of the grid's limits is no way to save money."""
        if self._goal == "cost" and _broken(candidate) - _broken(other):
            return False
        return self._beats(candidate, other, least_gain)

    def _beats(self, candidate: Candidate, other: Candidate, least_gain: float) -> bool:
        """Tell whether a candidate is better than another by over this share, and not by chance."""
        difference = paired(self.values(other), self.values(candidate))
        other_value = self.value(other)
        if not difference or difference["noise"] or other_value is None:
            return False
        measure = self.measure
        errors = measure.error(candidate.summaries) + measure.error(other.summaries)
        return measure.better * difference["mean"] > max(least_gain * abs(other_value), errors)

    def _add_greedily(self, free_only: bool) -> list[Candidate]:
        """Add the best remedy again and again while that gains enough, and list each stage."""
        stages = []
        current = self._baseline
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
            if self._improves(candidate, start, least_gain):
                return candidate
        return None

    def _extensions(self, start: Candidate, free_only: bool) -> list[Candidate]:
        """Try `start` with each further remedy that fits it, and list the results, best first."""
        scenario = self._trials.scenario.replace(start.settings)
        remedies = find_remedies(scenario, start.runs[0].summary, self._goal)
        if self._goal == "cost":
            remedies += _power_savers(scenario)
        names_taken = {remedy.name for remedy in start.remedies}
        combinations = []
        for remedy in remedies:
            if remedy.name in names_taken:
                continue
            if free_only and remedy.needs:
                continue
            if start.remedies and self._harms_alone(remedy):
                continue
            combinations.append((*start.remedies, remedy))
        return self._best_first(self._trials.run(combinations))

    def _harms_alone(self, remedy: Remedy) -> bool:
        alone = self._trials.earlier((remedy,))
        return alone is not None and self._beats(self._baseline, alone, _HARMFUL_LOSS)


def _power_savers(scenario: Scenario) -> list[Remedy]:
    """The remedies that can lower the bill by more than they cost in GPU time."""
    power = scenario.power
    tariff = scenario.tariff
    has_bill = tariff is not None and tariff.has_prices
    remedies = []
    if power.gpu_limit_w:
        remedies.append(Remedy("GPU limit", "lift the GPU limit", {"power.gpu_limit": None}))
    if power.floor:
        remedies.append(Remedy("floor", "do without the floor", {"power.floor": None}))
    if power.battery:
        remedies.append(Remedy("battery", "do without the battery", {"power.battery": None}))
    # A limit would seem free without a price for GPU time, or for a service, which it never slows.
    site = Site.of(scenario.cluster)
    if has_bill and site.price_per_hour is not None and not scenario.services:
        full_w = max(kind.gpu.compute_power_w for kind in site.kinds)
        least_w = max(kind.gpu.communication_power_w for kind in site.kinds)
        limits_w = [round(share * full_w) for share in _GPU_LIMIT_SHARES]
        remedies += [gpu_limit_remedy(limit_w) for limit_w in limits_w if limit_w > least_w]
    return remedies


def _broken(candidate: Candidate) -> set[str]:
    return {name for summary in candidate.summaries for name in broken_limits(summary)}


def _mean_wait_s(run: RunResult) -> float | None:
    """Average the waits. A job that never starts waits to the end, so starving it is no gain."""
    jobs = run.jobs[run.jobs.state != "rejected"]
    if len(jobs) == 0:
        return None
    waits_s = jobs.start_s.fillna(run.summary["simulated_s"]) - jobs.submit_s
    return float(waits_s.clip(lower=0).mean())
