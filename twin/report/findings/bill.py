"""Findings on a run's electricity bill, its carbon, and the cost of its useful work."""

from collections.abc import Iterator

from twin.report.findings.answer import KeyFigure
from twin.report.formatting import carbon, duration, money, percent, watts
from twin.report.scorecard import Rows
from twin.results.record import Record
from twin.results.summary import BillFigures, defined

_MOST_KEY_FIGURES = 5
_KWH_PER_MWH = 1000


def bill_findings(run: Record) -> Iterator[str]:
    """Give the bill with its charges, who caused it, and the carbon."""
    summary = run.summary
    bill = summary.get("bill")
    if not bill:
        return
    if bill["total"] is not None:
        yield f"{_charges(run, bill)} {_payers(bill)}"
    if summary.get("carbon_kg") is not None:
        text = f"The energy emitted {carbon(summary['carbon_kg'])} of CO2"
        per_hour_kg = summary["carbon_kg_per_useful_gpu_hour"]
        if per_hour_kg is not None:
            text += f", or {carbon(per_hour_kg)} for each useful GPU-hour"
        yield f"{text}."


def _charges(run: Record, bill: BillFigures) -> str:
    parts = []
    if bill["energy"] is not None:
        parts.append(f"{money(bill['energy'])} for {money(bill['kwh'] / _KWH_PER_MWH)} MWh")
    if bill["demand"] is not None:
        peak_w = max(month["peak_w"] for month in bill["months"])
        parts.append(f"{money(bill['demand'])} for a peak demand of {watts(peak_w)}")
    return f"Power cost {money(bill['total'])} in {_length(run)}: {' and '.join(parts)}."


def _payers(bill: BillFigures) -> str:
    parts = [f"Jobs account for {money(bill['jobs'])}"]
    if bill["services"]:
        parts.append(f"services for {money(bill['services'])}")
    return f"{', '.join(parts)}, and idle power for {money(bill['idle'])}."


def _length(run: Record) -> str:
    return duration(run.summary["gpu_seconds"]["total"] / run.summary["gpus"])


def cost_sentence(run: Record) -> str:
    """Say what a useful GPU-hour costs, and name the prices that this leaves out."""
    summary = run.summary
    gpus = summary["cost"]["per_useful_gpu_hour"]
    all_in = summary["cost"].get("all_in_per_useful_gpu_hour")
    power = summary["bill"]["per_useful_gpu_hour"] if "bill" in summary else None
    if not summary["utilization"]:
        return "No GPU time does useful work, so useful work has no cost."
    if gpus is None and power is None:
        return "The cost of useful work is unknown: give cluster.price and a tariff."
    if gpus is None:
        return f"A useful GPU-hour costs {money(power)} in power; the GPUs lack cluster.price."
    if power is None:
        return f"A useful GPU-hour costs {money(all_in or gpus)}; power lacks tariff.energy."
    return (
        f"A useful GPU-hour costs {money(all_in)}, of which {money(gpus)} is for the GPUs"
        f" and {money(power)} for power."
    )


def with_bill_figure(figures: list[KeyFigure], run: Record) -> list[KeyFigure]:
    """Add the bill, or else the carbon. If there is no room, the last figure but one goes."""
    summary = run.summary
    bill = summary.get("bill")
    if not bill:
        return figures
    if len(figures) >= _MOST_KEY_FIGURES:
        figures = [*figures[: _MOST_KEY_FIGURES - 2], figures[-1]]
    if bill["total"] is None:
        return [*figures, KeyFigure("CO2", carbon(summary["carbon_kg"]), f"in {_length(run)}")]
    note = f"in {_length(run)}"
    if bill["per_useful_gpu_hour"] is not None:
        note += f"; {money(bill['per_useful_gpu_hour'])} a useful GPU-hour"
    if summary["carbon_kg"] is not None:
        note += f"; {carbon(summary['carbon_kg'])} of CO2"
    return [*figures, KeyFigure("Power bill", money(bill["total"]), note)]


def demand_table(run: Record) -> Rows:
    """List each month's demand charge. The table is empty if the tariff has none."""
    bill = run.summary.get("bill")
    if not bill or bill["demand"] is None:
        return []
    rows = [["Month", "Share that the run covers", "Highest quarter of an hour", "Charge"]]
    for month in bill["months"]:
        charge = money(defined(month["demand"]))
        rows.append([month["name"], percent(month["share"]), watts(month["peak_w"]), charge])
    return rows
