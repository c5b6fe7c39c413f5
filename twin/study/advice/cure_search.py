"""The search for the least size of each cure that is enough, and for the cheapest of them."""

import math
from collections.abc import Callable, Sequence

from twin.results.grid import FULL_USE, grid_use
from twin.results.tidy import Summary
from twin.scenario.site import Site
from twin.study.advice.cures import Cures, Search
from twin.study.advice.remedies import find_remedies
from twin.study.advice.remedy import Remedy
from twin.study.advice.trials import Candidate, Combination, Trials
from twin.study.advice.yearly_cost import YearlyCost, yearly_cost

_HALVINGS = 7  # of each range of sizes; every one costs a run
# Without a limit to meet, the sizes only show what each cure can do.
_ROUGH_HALVINGS = 4
_SWING_SHARE = 0.5  # that such a cure leaves
_HELPFUL_CUT = 0.9  # a setting that leaves less than this share of the worst figure is combined

_NO_BATTERY = Remedy("no battery", "do without the battery", {"power.battery": None})


def halve_the_swing(trials: Trials) -> list[Candidate]:
    """Find about the least floor, battery and GPU limit that halve the swing at the meter."""
    swings_w = [run["facility"]["swing_w"] for run in trials.baseline.summaries]
    if not all(swings_w):
        return []

    def is_enough(candidate: Candidate) -> bool:
        after_w = [run["facility"]["swing_w"] for run in candidate.summaries]
        return None not in after_w and sum(after_w) <= _SWING_SHARE * sum(swings_w)

    power = trials.scenario.power
    cures = Cures(power, Site.of(trials.scenario.cluster), power.battery, _ROUGH_HALVINGS)
    tried = _size_together(trials, (), cures.searches(broken=()), is_enough)
    return [_last_that(is_enough, sizes) for sizes in tried.values()]


def has_limits_to_meet(trials: Trials) -> bool:
    """Whether the site breaks a grid limit, or pays for a battery so as not to."""
    use = _worst_use(trials.baseline)
    battery = trials.scenario.power.battery
    pays_for_battery = battery is not None and battery.yearly_price is not None
    return bool(use) and (pays_for_battery or max(use.values()) > FULL_USE)


class CureSearch:
    """The search for the cheapest way to meet the grid's limits.

    A battery with a price is taken as an offer, not as installed. The cures, and their costs, then
    start from the site without it.
    """

    def __init__(
        self, trials: Trials, other_fault: Callable[[Summary], str | None] = lambda _: None
    ) -> None:
        """`other_fault` says why a run will not do, even if it meets the limits."""
        self._trials = trials
        self._other_fault = other_fault
        self._judged = _worst_use(trials.baseline).keys()
        self.reference = trials.baseline
        battery = trials.scenario.power.battery
        if battery and battery.yearly_price is not None:
            [without] = trials.run([(_NO_BATTERY,)])
            self.reference = without or trials.baseline
        self.sizes: dict[str, list[Candidate]] = {}  # every one that was tried, by its cure

    def use(self, candidate: Candidate) -> dict[str, float]:
        """The worst figure of each limit on any seed, as a share of that limit."""
        return _worst_use(candidate)

    def fault(self, candidate: Candidate) -> str | None:
        """Say why a candidate is not enough, or return None if it is."""
        use = _worst_use(candidate)
        for name in self._judged:
            if name not in use:
                return f"leaves power.grid.{name} unjudged"
        broken = [f"power.grid.{name}" for name, share in use.items() if share > FULL_USE]
        if broken:
            return f"breaks {' and '.join(broken)}"
        if _passes_its_feed(candidate) and not _passes_its_feed(self._trials.baseline):
            return "passes power.cap"
        return next(filter(None, map(self._other_fault, candidate.summaries)), None)

    def is_enough(self, candidate: Candidate) -> bool:
        return self.fault(candidate) is None

    def _meets_limits(self, candidate: Candidate) -> bool:
        use = _worst_use(candidate)
        return all(use.get(name, math.inf) <= FULL_USE for name in {*self._judged, *use})

    def cost(self, candidate: Candidate) -> YearlyCost:
        return yearly_cost(self._trials.scenario, candidate, self.reference)

    def ranked_candidates(self) -> list[Candidate]:
        """Search, and list first the cures that are enough, the cheapest first."""
        reference = self.reference
        if self.is_enough(reference):
            return [reference] if reference.remedies else []
        scenario = self._trials.scenario.replace(reference.settings)
        remedies = find_remedies(scenario, reference.summaries[0], "swing")
        tried = self._trials.run([(*reference.remedies, remedy) for remedy in remedies])
        unsized = [candidate for candidate in tried if candidate]
        sized = sorted(self._sized_after(reference), key=self._merit)
        found = [*unsized, *sized]

        helper = self._best_helper(unsized, sized[0]) if sized else None
        if helper:
            found += self._sized_after(helper, only=sized[0].remedies[-1].name)
        return sorted(found, key=self._merit)

    def _best_helper(self, unsized: Sequence[Candidate], rival: Candidate) -> Candidate | None:
        """A setting that is not enough alone, but with a smaller cure may undercut `rival`."""
        to_beat = self.cost(rival).total if self.is_enough(rival) else None
        most_use = _HELPFUL_CUT * self._highest_use(self.reference)
        helpers = [
            candidate
            for candidate in unsized
            if not candidate.remedies[-1].needs
            and FULL_USE < self._highest_use(candidate) < most_use
            and (to_beat is None or self.cost(candidate).known < to_beat)
        ]
        return min(helpers, key=self._highest_use, default=None)

    def _sized_after(self, start: Candidate, only: str | None = None) -> list[Candidate]:
        """Add each cure to a candidate, at the least size that is enough, or else the greatest."""
        scenario = self._trials.scenario
        power = scenario.replace(start.settings).power
        cures = Cures(power, Site.of(scenario.cluster), scenario.power.battery, _HALVINGS)
        broken = [name for name, share in _worst_use(start).items() if share > FULL_USE]
        searches = cures.searches(broken)
        if only:
            searches = {name: search for name, search in searches.items() if name == only}
        tried = _size_together(self._trials, start.remedies, searches, self._meets_limits)
        found = {name: _last_that(self._meets_limits, sizes) for name, sizes in tried.items()}

        # More of a cure may mend the other fault too. It may also have caused it, so this is a
        # second search: in the first, such a fault would have led away from the sizes that do.
        faulty = [name for name, candidate in found.items() if not self.is_enough(candidate)]
        searches = {name: each for name, each in cures.searches(broken).items() if name in faulty}
        again = _size_together(self._trials, start.remedies, searches, self.is_enough)
        for name, sizes in again.items():
            if any(map(self.is_enough, sizes)):
                tried[name] = sizes
                found[name] = _last_that(self.is_enough, sizes)

        for sizes in tried.values():
            self.sizes[" + ".join(each.name for each in own_remedies(sizes[0]))] = sizes
        return list(found.values())

    def _highest_use(self, candidate: Candidate) -> float:
        return max(_worst_use(candidate).values(), default=math.inf)

    def _merit(self, candidate: Candidate) -> tuple[float, ...]:
        """The least goes first. A cure that lacks a price cannot be called cheaper than another."""
        if not self.is_enough(candidate):
            return (2, self._highest_use(candidate))
        cost = self.cost(candidate)
        if cost.total is not None:
            return (0, cost.total, len(candidate.remedies))
        if cost.gpu_time is None:  # GPU time nearly always costs more than its energy
            return (1, round(cost.gpu_hours), cost.kwh)
        return (1, cost.known)


def own_remedies(candidate: Candidate) -> Combination:
    """A candidate's remedies, without the removal of the offered battery unless that is all."""
    return tuple(each for each in candidate.remedies if each != _NO_BATTERY) or candidate.remedies


def _passes_its_feed(candidate: Candidate) -> bool:
    """Whether the meter is ever over a cap that applies there."""
    powers = [summary["power"] for summary in candidate.summaries]
    return any(power["cap_at"] == "meter" and power["over_cap_s"] for power in powers)


def _worst_use(candidate: Candidate) -> dict[str, float]:
    by_seed = [grid_use(summary) for summary in candidate.summaries]
    names = dict.fromkeys(name for use in by_seed for name in use)
    return {name: max(use.get(name, 0.0) for use in by_seed) for name in names}


def _size_together(
    trials: Trials,
    start: Combination,
    searches: dict[str, Search],
    is_enough: Callable[[Candidate], bool],
) -> dict[str, list[Candidate]]:
    """Run the searches side by side, and list the candidates that each one tried, in order."""
    tried: dict[str, list[Candidate]] = {name: [] for name in searches}
    wanted = {name: remedy for name, search in searches.items() if (remedy := next(search, None))}
    while wanted:
        candidates = trials.run([(*start, remedy) for remedy in wanted.values()])
        for name, candidate in zip(list(wanted), candidates, strict=True):
            if candidate:
                tried[name].append(candidate)
            try:
                wanted[name] = searches[name].send(candidate is not None and is_enough(candidate))
            except StopIteration:
                del wanted[name]
    return {name: sizes for name, sizes in tried.items() if sizes}


def _last_that(is_enough: Callable[[Candidate], bool], sizes: Sequence[Candidate]) -> Candidate:
    """A search ends on the least size that is enough or, if there is none, on the greatest."""
    return next(filter(is_enough, reversed(sizes)), sizes[-1])
