"""Findings on the site's meter, cooling, the grid's limits, and what each mitigation cost."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from twin.core.errors import counted
from twin.report.findings.breaches import time_over_cap
from twin.report.findings.run import MIN_SHOWN_SHARE
from twin.report.findings.stability import SITE_LOOPS
from twin.report.formatting import duration, number, percent, watts
from twin.results.grid import breaks_on_failure, broken_limits, grid_use
from twin.results.record import Record
from twin.results.summary import caps_the_meter, defined

_SLOWED_BY = SITE_LOOPS | {
    "domains": "the domains' caps",
    "gpu_limit": "the GPU limit",
    "floor": "the limit on ramping up",
}
GRID_LIMITS = {"ramp_up": "rise", "ramp_down": "fall", "swing": "swing", "band": "oscillation"}
_ENERGY_COSTS: dict[Literal["floor_j", "battery_loss_j"], str] = {
    "floor_j": "The power floor used",
    "battery_loss_j": "The battery lost",
}
_JOULES_PER_KWH = 3.6e6


def meter_findings(run: Record) -> Iterator[str]:
    """Describe power at the site's meter, the temperatures, and each of the grid's limits."""
    facility = run.summary["facility"]
    if len(run.facility):
        yield _meter(facility) + _cap_at_meter(run)
    change_j = facility.get("battery_change_j")
    if change_j and abs(change_j) > MIN_SHOWN_SHARE * defined(facility["energy_j"]):
        yield _battery_change(change_j)
    if facility["pue"]:
        yield _cooling(facility)
    yield from grid_findings(run)


def grid_findings(run: Record) -> Iterator[str]:
    """Say how the site stands against each of the grid's limits."""
    for name, limit in (run.summary["facility"]["grid"] or {}).items():
        yield _grid_limit(name, limit) + _grid_failure(limit)


def _meter(facility: Mapping[str, Any]) -> str:
    text = (
        f"At the meter, power averaged {watts(facility['mean_w'])}"
        f" and peaked at {watts(facility['peak_w'])}"
    )
    if facility["swing_w"] is not None:
        text += f", with a typical swing of {watts(facility['swing_w'])}"
    return f"{text}."


def _cap_at_meter(run: Record) -> str:
    power = run.summary["power"]
    if not caps_the_meter(run.summary):
        return ""
    if power["over_cap_s"]:
        return f" The cap applies there, and was exceeded for {time_over_cap(run)}."
    return " The cap applies there, and was not exceeded."


def feed_sentence(run: Record) -> str:
    """Say whether the site's GPUs fit behind its cap at the meter, and within the grid's limits."""
    summary = run.summary
    power = summary["power"]
    gpus = counted(summary["gpus"], "GPU")
    peak = watts(summary["facility"]["peak_w"])
    cap = f"the {watts(power['cap_w'])} cap" if has_one_cap(run) else "its cap"
    text = f"With {gpus}, the meter peaks at {peak}, within {cap}"
    if power["over_cap_s"]:
        text = (
            f"With {gpus}, the meter is over its cap for {time_over_cap(run)}, and peaks at {peak}"
        )
    broken = broken_limits(summary)
    if broken:
        return f"{text}; the site breaks the grid's {limit_names(broken)}."
    unjudged = [name for name in summary["facility"]["grid"] or () if name not in grid_use(summary)]
    if unjudged:
        return f"{text}; the grid's {limit_names(unjudged)} could not be judged."
    if summary["facility"]["grid"]:
        return f"{text}; the site breaks none of the grid's limits."
    return f"{text}."


def has_one_cap(run: Record) -> bool:
    """Whether the site's cap is the same all through the run."""
    return bool(run.power.cap_w.round().nunique(dropna=False) == 1)


def limit_names(names: Sequence[str]) -> str:
    """Name some of the grid's limits, as in "limits on rise and swing"."""
    *first, last = (GRID_LIMITS[name] for name in names)
    if not first:
        return f"limit on {last}"
    return f"limits on {', '.join(first)} and {last}"


def _battery_change(change_j: float) -> str:
    direction = "fell" if change_j < 0 else "rose"
    return (
        f"The battery's charge {direction} by {number(abs(change_j) / _JOULES_PER_KWH)} kWh."
        " The energy and the battery's loss count the return to its first charge."
    )


def _cooling(facility: Mapping[str, Any]) -> str:
    hottest_c = facility["hottest_c"]
    return (
        f"PUE was {number(facility['pue'])}. The mean chip reached {hottest_c['chip']:.1f} °C,"
        f" the coolant {hottest_c['coolant']:.1f} °C and the room {hottest_c['room']:.1f} °C."
    )


def _grid_limit(name: str, limit: Mapping[str, Any]) -> str:
    subject = f"The grid's limit of {watts(limit['limit_w'])} on {GRID_LIMITS[name]}"
    if limit["worst_w"] is None:
        return f"{subject} was not judged: too little time was simulated iteration by iteration."
    if limit["breach_s"]:
        return (
            f"{subject} was broken for {duration(limit['breach_s'])} of the"
            f" {duration(limit['judged_s'])} judged; the worst was {watts(limit['worst_w'])}."
        )
    return f"{subject} was met, with a margin of {watts(max(limit['margin_w'], 0))}."


def _grid_failure(limit: Mapping[str, Any]) -> str:
    if limit.get("failure_w") is None:  # older folders lack it
        return ""
    outcome = "breaks it" if breaks_on_failure(limit) else "meets it"
    return f" A failure and restart of the largest job {outcome}, at {watts(limit['failure_w'])}."


def mitigation_costs(run: Record) -> Iterator[str]:
    """Give the energy or GPU time that the floor, the battery, scattering and throttling cost."""
    yield from _energy_costs(run)
    yield from _time_costs(run)


def _energy_costs(run: Record) -> Iterator[str]:
    total_j = run.summary["power"]["energy_j"]
    for key, subject in _ENERGY_COSTS.items():
        cost_j = run.summary["facility"][key]
        if cost_j is not None and total_j:
            kwh = number(cost_j / _JOULES_PER_KWH)
            yield f"{subject} {kwh} kWh, which adds {cost_j / total_j:.2%} to the energy."


def _time_costs(run: Record) -> Iterator[str]:
    power = run.summary["power"]
    gpu_s = run.summary["gpu_seconds"]
    slowed_gpu_s = gpu_s["throttle"]
    scatter_gpu_s = power["scatter_gpu_s"]
    if scatter_gpu_s is not None:
        yield f"Waiting under scattering cost the jobs {_share_of_held(scatter_gpu_s, run)}."
        slowed_gpu_s -= scatter_gpu_s  # the ledger counts that waiting as throttling
    if power["slowed_by"] and slowed_gpu_s > MIN_SHOWN_SHARE * gpu_s["total"]:
        causes = " and ".join(_SLOWED_BY[key] for key in power["slowed_by"])
        yield f"Slowing compute for {causes} cost the jobs {_share_of_held(slowed_gpu_s, run)}."


def _share_of_held(gpu_s: float, run: Record) -> str:
    held_gpu_s = run.summary["gpu_seconds"]["total"] * defined(run.summary["occupancy"])
    if not held_gpu_s:
        return f"{percent(0)} of their GPU time"
    return f"{percent(gpu_s / held_gpu_s)} of their GPU time"
