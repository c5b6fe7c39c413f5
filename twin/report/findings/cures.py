"""Findings on the cures that meet the grid's limits: the cheapest, and each one's yearly cost."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from twin.core.errors import counted
from twin.core.units import digits
from twin.report.findings.answer import KeyFigure
from twin.report.findings.power import limit_names
from twin.report.formatting import ABSENT, duration, percent, watts
from twin.report.scorecard import BY_KEY, Entry, Rows
from twin.results.grid import FULL_USE
from twin.results.summary import caps_the_meter

Cost = Mapping[str, Any]  # a remedy's `yearly_cost`

_PEAK = BY_KEY["facility.peak_w"]
_PARTS = {"gpu_time": "GPU time", "energy": "energy", "demand": "demand", "battery": "the battery"}
_BATTERY_PRICE = "power.battery.yearly_price"
_KWH_PER_MWH = 1000


def action(remedy: Entry) -> str:
    """What to do, as in "shard the checkpoints and read more batches ahead"."""
    return _listed(remedy["title"].split("; "))


def remedy_label(remedy: Entry) -> str:
    """Name a remedy briefly. A combination is named by a word for each of its parts."""
    if len(remedy["parts"]) > 1:
        return " + ".join(remedy["parts"])
    return str(remedy["title"])


def amount(money: float | None) -> str:
    """Write a yearly amount to three digits. A short run cannot support more."""
    if money is None:
        return ABSENT
    return digits(float(f"{money:.3g}") + 0.0).replace("-", "−")


def cost_text(cost: Cost) -> str:
    """Write a yearly cost as in "costs 90,000 a year"."""
    if cost["total"] is None:
        return f"lacks a price for {_listed(cost['missing_prices'])}"
    if cost["total"] < 0:
        return f"saves {amount(-cost['total'])} a year"
    return f"costs {amount(cost['total'])} a year"


def priced_sum(cost: Cost) -> float:
    """Add the parts of a yearly cost that have a price."""
    return sum(cost[part] or 0.0 for part in _PARTS)


def missing_prices(remedies: Sequence[Entry]) -> Iterator[str]:
    """Name the prices that the remedies' costs lack."""
    costs = [remedy["yearly_cost"] for remedy in remedies if "yearly_cost" in remedy]
    missing = list(dict.fromkeys(name for cost in costs for name in cost["missing_prices"]))
    if missing:
        yield f"Missing prices: {_listed(missing)}."


def cost_table(remedies: Sequence[Entry]) -> Rows:
    """List what each remedy adds in a year, in money and in kind."""
    priced = [remedy for remedy in remedies if "yearly_cost" in remedy]  # older folders have none
    if not priced:
        return []
    parts = [f"For {name}" for name in _PARTS.values()]
    rows = [["", "Yearly cost", *parts, "GPU-hours", "MWh"]]
    for remedy in priced:
        cost = remedy["yearly_cost"]
        in_kind = (cost["gpu_hours"], cost["kwh"] / _KWH_PER_MWH)
        amounts = (cost["total"], *(cost[part] for part in _PARTS), *in_kind)
        rows.append([action(remedy), *map(amount, amounts)])
    return rows


class CureRanking:
    """The result of a search for cures, and the words for it."""

    def __init__(self, cures: Mapping[str, Any], unchanged: Entry) -> None:
        """`cures` has the `remedies` and their `limits`. `unchanged` is the variant without any."""
        self.remedies: Sequence[Entry] = cures["remedies"]
        self._limits = cures["limits"]
        self._unchanged = {**unchanged, **self._limits["unchanged"]}
        self._start = self._limits["without_battery"] or self._unchanged
        self._enough = [remedy for remedy in self.remedies if remedy["meets"]]
        self.best = next((remedy for remedy in self._enough if remedy["worthwhile"]), None)

    @property
    def _chosen(self) -> Entry:
        return self.best or self._unchanged

    def sentence(self) -> str:
        """The answer: what to do, and what that costs."""
        best = self.best
        if not best:
            if self._unchanged["meets"]:
                cost = cost_text(self._unchanged["yearly_cost"])
                return (
                    f"The battery meets the grid's limits and {cost}{self._against};"
                    " no cure costs less."
                )
            return f"No cure that was tried meets the grid's limits{self._closest()}."
        cost = best["yearly_cost"]
        if cost["total"] is None:
            return f"To meet the grid's limits, {action(best)}; its cost is unknown."
        all_priced = all(each["yearly_cost"]["total"] is not None for each in self._enough)
        way = "way" if all_priced else "priced way"
        return (
            f"The cheapest {way} to meet the grid's limits is to {action(best)},"
            f" which {cost_text(cost)}{self._against}."
        )

    @property
    def _against(self) -> str:
        """What costs are relative to, if that is not the scenario as it is."""
        return " against a site with no battery" if self._limits["without_battery"] else ""

    def _closest(self) -> str:
        if not self.remedies:
            return ""
        closest = self.remedies[0]
        return f": the closest is to {action(closest)}, which {closest['fault']}"

    def feed(self) -> Iterator[str]:
        """Say how the site, with the answer, stands against a cap at its meter."""
        runs = self._chosen["runs"]
        if not caps_the_meter(runs[0]):
            return
        peak_w = max(_PEAK.values(runs))
        over_s = max(run["power"]["over_cap_s"] or 0 for run in runs)
        # The cap can change during the run, so its mean says nothing about the peak.
        where = f"and is over its cap for {duration(over_s)}" if over_s else "within its cap"
        gpus = counted(runs[0]["gpus"], "GPU")
        yield f"With {gpus}, the meter peaks at {watts(peak_w)}, {where}."

    def story(self) -> Iterator[str]:
        """The parts of the cost, the side effects, the runner-up, and the missing prices."""
        cost = self._chosen["yearly_cost"]
        parts = [f"{amount(cost[key])} for {name}" for key, name in _PARTS.items() if cost[key]]
        if len(parts) > 1:
            yield f"The yearly cost is {_listed(parts)}."
        if self.best and self.best["side_effects"]:
            yield f"Side effects: {'; '.join(self.best['side_effects'])}."
        broken = [name for name, share in self._start["grid_use"].items() if share > FULL_USE]
        if broken:
            yield f"With no cure, the site breaks the {limit_names(broken)}."
        others = [each for each in self._enough if each is not self.best]
        if self.best and others and others[0]["yearly_cost"]["total"] is not None:
            yield f"The next best, to {action(others[0])}, {cost_text(others[0]['yearly_cost'])}."
        yield from missing_prices(self._enough)
        yield from self._break_even()

    def _break_even(self) -> Iterator[str]:
        """The price below which a battery that has none would be the cheapest cure."""
        total = self._chosen["yearly_cost"]["total"]
        for remedy in self._enough:
            cost = remedy["yearly_cost"]
            lacks_only_that = set(cost["missing_prices"]) - {"tariff.demand"} == {_BATTERY_PRICE}
            margin = (total or 0) - priced_sum(cost)
            if self.best and total is not None and lacks_only_that and margin > 0:
                yield f"To {action(remedy)} is cheaper if that costs under {amount(margin)} a year."
                return

    def details(self) -> Iterator[str]:
        start = "the site without its battery" if self._limits["without_battery"] else "the site"
        yield (
            f"A yearly cost is what a cure adds to {start}, for the same useful work. It is scaled"
            " from the simulated time."
        )
        if len(self._unchanged["runs"]) == 1:
            yield "Each cure just meets the limits on one seed. With --seeds 5, it must on each."

    def cost_figure(self) -> KeyFigure:
        total = self._chosen["yearly_cost"]["total"]
        if self.best:
            return KeyFigure("Yearly cost of the cure", amount(total), remedy_label(self.best))
        if self._unchanged["meets"]:
            return KeyFigure("Yearly cost of the cure", amount(total), "the battery as it is")
        return KeyFigure("Yearly cost of the cure", ABSENT, "none is enough")

    def limit_figure(self) -> KeyFigure:
        note = f"of its limit, against {percent(_highest_use(self._start))} with no cure"
        return KeyFigure("Worst grid figure", percent(_highest_use(self._chosen)), note)

    def peak_figure(self) -> KeyFigure:
        runs = self._chosen["runs"]
        note = f"with {counted(runs[0]['gpus'], 'GPU')}"
        return KeyFigure("Peak at the meter", _PEAK.write_mean(runs), note)

    def table(self) -> Rows:
        """List the cures in order, each with its yearly cost and its verdict."""
        rows = [["", "Yearly cost", "Of the limit", "Peak at the meter", "Verdict"]]
        for remedy in self.remedies:
            total = remedy["yearly_cost"]["total"]
            cost = "no price" if total is None else amount(total)
            figures = (percent(_highest_use(remedy)), _PEAK.write_mean(remedy["runs"]))
            verdict = (remedy["fault"] or "enough").replace("power.grid.", "")
            rows.append([remedy_label(remedy), cost, *figures, verdict])
        return rows if self.remedies else []


def _highest_use(point: Entry) -> float | None:
    return max(point["grid_use"].values(), default=None)


def _listed(items: Sequence[str]) -> str:
    *first, last = items
    if not first:
        return last
    return f"{', '.join(first)} and {last}"
