"""A finished simulation's bill and carbon: of the site, of each job, and of a useful GPU-hour."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from twin.analysis.bill import Bill, Charge
from twin.core.errors import counted
from twin.core.time import DAY, HOUR, SECOND
from twin.core.units import seconds
from twin.engine.simulation import Simulation
from twin.models.tariff import JOULES_PER_KWH, YEAR, FlatRate, Rates
from twin.results.summary import BillFigures, MonthFigures, Summary

_WATTS_PER_KW = 1000
_ROUNDING = 1e-9  # of the bill; a smaller remainder is none


class _Shares(NamedTuple):
    """How a job's own draw becomes its part of the bill."""

    pue: float  # the metered energy for each joule of heat
    demand_per_j: float  # the demand charge is shared in proportion to the metered energy

    def cost(self, charge: Charge) -> float:
        return self.pue * (charge.cost + self.demand_per_j * charge.energy_j)

    def carbon_kg(self, charge: Charge) -> float:
        return self.pue * charge.carbon_kg


def with_bill(summary: Summary, run: Simulation) -> Summary:
    """Add the bill, the carbon and the whole cost to a summary, as far as they have prices."""
    summary = summary.copy()
    bill = run.datacenter.trace.bill
    useful_gpu_h = (summary["utilization"] or 0) * summary["gpu_seconds"]["total"] * SECOND / HOUR
    if bill:
        start_ns, end_ns = _measured_ns(run)
        if end_ns > start_ns:
            for listed in bill.rates.files:
                listed.require_cover(start_ns, end_ns)
        summary["bill"] = _bill_figures(run, bill, useful_gpu_h)
        carbon_kg = bill.charge.carbon_kg if bill.rates.carbon else None
        summary["carbon_kg"] = carbon_kg
        summary["carbon_kg_per_useful_gpu_hour"] = _per_hour(carbon_kg, useful_gpu_h)
        summary["warnings"] = [*summary["warnings"], *_gap_warnings(bill.rates, start_ns, end_ns)]
        summary["assumptions"] = [*summary["assumptions"], *_assumptions(bill.rates)]

    gpus_cost = summary["cost"]["total"]
    other_costs = [summary["bill"]["total"] if bill else None, _battery_cost(run)]
    if gpus_cost is not None:
        all_in = gpus_cost + sum(cost or 0.0 for cost in other_costs)
        summary["cost"] = {
            **summary["cost"],
            "all_in": all_in,
            "all_in_per_useful_gpu_hour": _per_hour(all_in, useful_gpu_h),
        }
    return summary


def with_job_bills(jobs: pd.DataFrame, run: Simulation) -> pd.DataFrame:
    """Add each job's part of the bill and of the carbon to the table of jobs."""
    bill = run.datacenter.trace.bill
    if not bill or not run.billing:
        return jobs
    shares = _shares(run, bill)
    nothing = Charge()
    listed = [index for index, job in enumerate(run.prepared.jobs) if job.withdrawn_ns is None]
    charges = [run.billing.jobs.get(job, nothing) for job in listed]
    if _has_prices(bill.rates):
        jobs = jobs.assign(bill=[shares.cost(charge) for charge in charges])
    if bill.rates.carbon:
        jobs = jobs.assign(carbon_kg=[shares.carbon_kg(charge) for charge in charges])
    return jobs


def with_prices(power: pd.DataFrame, run: Simulation) -> pd.DataFrame:
    """Add the mean price of energy in each row to the table of power, if that price varies."""
    rate = run.prepared.rates.energy if run.prepared.rates else None
    if not rate or isinstance(rate, FlatRate) or power.empty:
        return power
    start_ns, end_ns = _measured_ns(run)
    changes_ns = [start_ns]
    while changes_ns[-1] < end_ns:
        changes_ns.append(min(rate.next_change_ns(changes_ns[-1]), end_ns))
    changes_s = np.array(changes_ns) / SECOND
    integrals = np.cumsum(np.diff(changes_s) * [rate.at(each) for each in changes_ns[:-1]])
    at_edges = np.interp(np.r_[power.time_s, changes_s[-1]], changes_s, np.r_[0, integrals])
    return power.assign(price_per_kwh=np.diff(at_edges) / power.span_s)


def _bill_figures(run: Simulation, bill: Bill, useful_gpu_h: float) -> BillFigures:
    assert run.billing
    rates = bill.rates
    months = _months(bill)
    figures = BillFigures(
        energy=bill.charge.cost if rates.energy else None,
        demand=None if rates.demand_per_kw is None else _demand_charge(bill),
        total=None,
        jobs=None,
        services=None,
        idle=None,
        per_useful_gpu_hour=None,
        kwh=bill.charge.energy_j / JOULES_PER_KWH,
        months=months,
    )
    if not _has_prices(rates):
        return figures
    shares = _shares(run, bill)
    total = bill.charge.cost + _demand_charge(bill)
    jobs = sum(map(shares.cost, run.billing.jobs.values()), 0.0)
    services = shares.cost(run.billing.services)
    idle = total - jobs - services
    figures["total"] = total
    figures["jobs"] = jobs
    figures["services"] = services
    figures["idle"] = idle if abs(idle) > _ROUNDING * abs(total) else 0.0
    figures["per_useful_gpu_hour"] = _per_hour(total, useful_gpu_h)
    return figures


def _months(bill: Bill) -> list[MonthFigures]:
    per_kw = bill.rates.demand_per_kw
    return [
        MonthFigures(
            name=each.month.name,
            share=each.share,
            peak_w=each.peak_w,
            demand=None if per_kw is None else per_kw * each.peak_w / _WATTS_PER_KW * each.share,
        )
        for each in bill.months
    ]


def _demand_charge(bill: Bill) -> float:
    return sum((month["demand"] or 0.0 for month in _months(bill)), 0.0)


def _shares(run: Simulation, bill: Bill) -> _Shares:
    trace = run.datacenter.trace
    metered_j = bill.charge.energy_j
    heat_j = (trace.levels()["energy_j"] or 0.0) + trace.facility.burned_j
    if not metered_j or not heat_j:
        return _Shares(1.0, 0.0)
    return _Shares(metered_j / heat_j, _demand_charge(bill) / metered_j)


def _has_prices(rates: Rates) -> bool:
    return bool(rates.energy) or rates.demand_per_kw is not None


def _per_hour(amount: float | None, useful_gpu_h: float) -> float | None:
    if amount is None or not useful_gpu_h:
        return None
    return amount / useful_gpu_h


def _measured_ns(run: Simulation) -> tuple[int, int]:
    end_ns = run.marks["end"].time_ns
    return min(run.prepared.scenario.warmup_ns, end_ns), end_ns


def _battery_cost(run: Simulation) -> float | None:
    battery = run.prepared.scenario.power.battery
    if not battery or battery.yearly_price is None:
        return None
    start_ns, end_ns = _measured_ns(run)
    return battery.yearly_price * (end_ns - start_ns) / YEAR


def _gap_warnings(rates: Rates, start_ns: int, end_ns: int) -> Iterator[str]:
    for listed in rates.files:
        clipped = [(max(old, start_ns), min(new, end_ns)) for old, new in listed.gaps_ns]
        gaps_ns = [(old, new) for old, new in clipped if new > old]
        if gaps_ns:
            total = seconds(sum(new - old for old, new in gaps_ns) / SECOND)
            yield (
                f"{listed.file.name} has no value for {total} of the run, in"
                f" {counted(len(gaps_ns), 'gap')} from {rates.clock.written(gaps_ns[0][0])} on."
                " The value before a gap holds through it."
            )


def _assumptions(rates: Rates) -> Iterator[str]:
    yield from rates.assumptions
    if rates.demand_per_kw and not rates.clock.first_day:
        yield f"With no start_date, the demand charge takes a month as {YEAR / 12 / DAY:.1f} days."
