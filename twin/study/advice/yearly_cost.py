"""What a remedy costs in a year: the same useful work, with the remedy and without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from twin.core.time import HOUR, SECOND
from twin.models.tariff import JOULES_PER_KWH, MONTHS_IN_A_YEAR, YEAR
from twin.results.tidy import Summary, figure
from twin.scenario.power import Battery
from twin.scenario.scenario import Scenario
from twin.study.advice.trials import Candidate

_NEGLIGIBLE_SHARE = 1e-4  # of the GPU time or the energy; a smaller change needs no price
_SHARE_DECIMALS = 7  # beyond these, a share holds only the rounding to nanoseconds
_DEMAND_KEY = "tariff.demand"


@dataclass(frozen=True)
class YearlyCost:
    """What a remedy adds in a year. A saving is negative, and a part without a price is None."""

    gpu_time: float | None
    energy: float | None
    demand: float | None
    battery: float | None
    gpu_hours: float  # that the same useful work takes more
    kwh: float
    missing_prices: list[str]  # keys of the scenario, or things that have no key

    @property
    def known(self) -> float:
        """The sum of the parts that have a price."""
        return sum(part or 0.0 for part in (self.gpu_time, self.energy, self.demand, self.battery))

    @property
    def total(self) -> float | None:
        """None if a price is missing. Many tariffs have no demand charge, so that one may be."""
        if any(name != _DEMAND_KEY for name in self.missing_prices):
            return None
        return self.known

    def as_json(self) -> dict[str, Any]:
        return {"total": self.total, **vars(self)}


def yearly_cost(
    scenario: Scenario, candidate: Candidate, reference: Candidate, idle_is_free: bool = False
) -> YearlyCost:
    """Scale both sets of runs to a year of the reference's useful work, and take the difference.

    A remedy that slows the jobs needs the GPUs for longer, and draws power all that time. If the
    jobs take that time from idle GPUs, it still counts as lost, unless `idle_is_free`.
    """
    before = reference.summaries
    after = candidate.summaries
    old_useful, new_useful = (_share(runs, "utilization") for runs in (before, after))
    new_useful *= candidate.work_factor
    years = old_useful / new_useful if old_useful and new_useful else 1.0
    lost_share = years - 1  # of the reference's GPU time
    if not idle_is_free:
        lost_share = max(
            lost_share, years * _share(after, "occupancy") - _share(before, "occupancy")
        )
    lost_share = round(lost_share, _SHARE_DECIMALS) + 0.0
    years = round(years, _SHARE_DECIMALS)

    def added(in_a_year: Callable[[Summary], float | None]) -> float | None:
        old = _mean(in_a_year, before)
        new = _mean(in_a_year, after)
        if old is None or new is None:
            return None
        return float(f"{years * new:.12g}") - float(f"{old:.12g}")  # rounding is no cost

    all_gpus = _mean(_gpu_cost, before)
    gpu_time = None if all_gpus is None else lost_share * all_gpus
    energy = added(_energy_cost)
    demand = added(_demand_charge)
    kwh = added(_kwh) or 0.0
    battery = _battery_price(*(_battery(scenario, each) for each in (reference, candidate)))

    missing = []
    if gpu_time is None and abs(lost_share) > _NEGLIGIBLE_SHARE:
        missing.append("cluster.price")
    if energy is None and abs(kwh) > _NEGLIGIBLE_SHARE * (_mean(_kwh, before) or 0):
        missing.append("tariff.energy")
    if demand is None:
        missing.append(_DEMAND_KEY)
    if battery is None:
        missing.append("power.battery.yearly_price")
    missing += [each.needs for each in candidate.remedies if each.needs and each.name != "battery"]
    gpu_hours = lost_share * before[0]["gpus"] * YEAR / HOUR
    return YearlyCost(gpu_time, energy, demand, battery, gpu_hours, kwh, missing)


def _share(runs: Sequence[Summary], key: str) -> float:
    return fmean(run[key] or 0.0 for run in runs)


def _mean(of_run: Callable[[Summary], float | None], runs: Sequence[Summary]) -> float | None:
    known = [value for value in map(of_run, runs) if value is not None]
    return fmean(known) if len(known) == len(runs) else None


def _scaled_to_a_year(amount: float | None, run: Summary) -> float | None:
    measured_s = run["gpu_seconds"]["total"] / run["gpus"]
    if amount is None or not measured_s:
        return None
    return float(amount * YEAR / SECOND / measured_s)


def _gpu_cost(run: Summary) -> float | None:
    return _scaled_to_a_year(run["cost"]["total"], run)


def _kwh(run: Summary) -> float | None:
    """With a battery's charge put back, since a year cannot live on what a short run took."""
    return _scaled_to_a_year((run["facility"]["energy_j"] or 0) / JOULES_PER_KWH, run)


def _energy_cost(run: Summary) -> float | None:
    cost = figure(run, "bill.energy")
    kwh = _kwh(run)
    if cost is None or kwh is None or not run["bill"]["kwh"]:
        return None
    return float(cost / run["bill"]["kwh"] * kwh)


def _demand_charge(run: Summary) -> float | None:
    charge = figure(run, "bill.demand")
    if charge is None or not run["bill"]["months"]:
        return None
    months = sum(month["share"] for month in run["bill"]["months"])
    return float(charge / months * MONTHS_IN_A_YEAR)


def _battery(scenario: Scenario, candidate: Candidate) -> Battery | None:
    settings = candidate.settings
    if "power.battery" not in settings:
        return scenario.power.battery
    keys = settings["power.battery"]
    return Battery.model_validate(keys) if keys else None


def _battery_price(old: Battery | None, new: Battery | None) -> float | None:
    if old == new:
        return 0.0
    old_price, new_price = (each.yearly_price if each else 0.0 for each in (old, new))
    if old_price is None or new_price is None:
        return None
    return new_price - old_price
