"""A finished simulation's figures of power."""

from collections.abc import Iterator

import numpy as np

from twin.analysis.signals.waveform import CAP_TOLERANCE
from twin.core.time import SECOND
from twin.core.units import POWER, roughly, seconds
from twin.engine.datacenter import Datacenter
from twin.engine.power.system import PowerSystem
from twin.engine.simulation import Simulation
from twin.engine.summary.accuracy import could_be_chance
from twin.models.facility.cooling import THERMAL_STAGES
from twin.results.summary import (
    UNSTABLE_VERDICTS,
    DomainFigures,
    FacilityFigures,
    PowerFigures,
    Stability,
    WorstCase,
    defined,
)
from twin.scenario.scenario import changes

_LONGER = 1.01  # a meter that is over the cap only while the nodes are needs no warning of its own


def power_figures(
    run: Simulation, stability: Stability | None, worst_case: WorstCase | None
) -> PowerFigures:
    """The figures of the GPUs and nodes."""
    datacenter = run.datacenter
    power = datacenter.power
    figures: PowerFigures = {
        **datacenter.trace.levels(),
        **datacenter.trace.swing(datacenter.jobs_were_coupled),
        "cap_w": _mean_cap_w(datacenter),
        "cap_at": "meter" if power.spec.caps_the_meter else "it",
        "over_cap_s": None,
        "scatter_gpu_s": None,
        "slowed_by": _slowed_by(run),
        "stability": stability,
        "worst_case": worst_case,
        "domains": [_domain_figures(power, kind) for kind in range(len(power.spec.domains))],
    }
    if "cap" in power.controllers:
        figures["over_cap_s"] = datacenter.trace.capped.over_cap_ns / SECOND
    if power.spec.scatter:
        figures["scatter_gpu_s"] = run.ledger.scattered_ns / SECOND
    is_swinging = figures["verdict"] in UNSTABLE_VERDICTS
    if is_swinging and could_be_chance(run, defined(figures["amplification"])):
        figures["verdict"] = "unknown"
    return figures


def _mean_cap_w(datacenter: Datacenter) -> float | None:
    """Over the time in which there was a cap."""
    capped = datacenter.trace.waveform.series().dropna(subset="cap_w")
    if capped.empty:
        return datacenter.power.spec.cap_w
    mean_w = np.average(capped.cap_w, weights=capped.span_s)
    return float(f"{mean_w:.12g}")  # a constant cap must come out exactly


def meter_warnings(datacenter: Datacenter) -> Iterator[str]:
    """Say so if the cap holds only the GPUs and nodes, and the utility's meter passes it."""
    trace = datacenter.trace
    spec = datacenter.power.spec
    if not spec.meter_differs or spec.caps_the_meter:
        return
    metered = trace.facility.waveform
    capped = metered.series().dropna(subset="cap_w")
    if capped.empty:
        return
    mean_w = float(np.average(capped.mean_w, weights=capped.span_s))
    cap_w = defined(_mean_cap_w(datacenter))
    # Fast-forwarded time has no levels to count, only means.
    is_over = capped.mean_w > capped.cap_w * (1 + CAP_TOLERANCE)
    fast_forwarded_s = (capped.span_s - capped.stepped_s)[is_over].sum()
    over_s = metered.over_cap_ns / SECOND + fast_forwarded_s
    if mean_w > cap_w * (1 + CAP_TOLERANCE):
        how = (
            f"its mean is {roughly(mean_w, POWER)}, which is {roughly(mean_w - cap_w, POWER)} over"
        )
    elif over_s and (spec.cooling or over_s > trace.waveform.over_cap_ns / SECOND * _LONGER):
        how = f"it is over it for {seconds(over_s)}"
    else:
        return
    cap = "the cap" if capped.cap_w.round().nunique() == 1 else "the mean cap"
    yield (
        f"The meter passes {cap} of {roughly(cap_w, POWER)}: {how}. The cap holds only the GPUs"
        " and nodes. Set power.cap_at: meter to include cooling, the floor and the battery."
    )


def _domain_figures(power: PowerSystem, kind: int) -> DomainFigures:
    spec = power.spec.domains[kind]
    controller = power.controllers[kind]
    return DomainFigures(
        name=spec.name,
        count=len(power.groups.domain_nodes[kind]),
        cap_w=spec.cap_w,
        highest_mean_w=float(controller.mean_w().max()) or None,
        peak_reading_w=float(controller.peak_reading_w) or None,
    )


def _slowed_by(run: Simulation) -> list[str]:
    """The keys under `power` that slowed compute, or that may have."""
    power = run.datacenter.power
    scenario = run.prepared.scenario
    first_spec = scenario.power
    keys = []
    for key, controller in power.controllers.items():
        if controller.has_acted or np.any(controller.domain.speed < 1):
            keys.append(key if isinstance(key, str) else "domains")
    if first_spec.gpu_limit_w or any(after.power.gpu_limit_w for _, after in changes(scenario)):
        keys.append("gpu_limit")
    if first_spec.floor and first_spec.floor.ramp_up_w:
        keys.append("floor")
    return list(dict.fromkeys(keys))


def facility_figures(datacenter: Datacenter) -> FacilityFigures:
    """The figures at the utility's meter."""
    trace = datacenter.trace
    facility = trace.facility
    spec = datacenter.power.spec
    levels = trace.facility_levels()
    figures = FacilityFigures(
        mean_w=levels["mean_w"],
        peak_w=levels["peak_w"],
        std_w=levels["std_w"],
        energy_j=levels["energy_j"],
        swing_w=levels["swing_w"],
        pue=None,
        floor_j=facility.burned_j if spec.floor else None,
        battery_loss_j=None,
        hottest_c=None,
        grid=trace.grid.figures() if trace.grid else None,
    )
    if spec.battery:
        # Charge that the run has used is not free, and charge that it has left is not spent.
        refill_j = -facility.battery_change_j / spec.battery.efficiency
        refill_loss_j = refill_j * (1 - spec.battery.efficiency)
        figures["battery_change_j"] = facility.battery_change_j
        figures["battery_loss_j"] = max(facility.battery_loss_j + refill_loss_j, 0.0)
        if figures["energy_j"] is not None:
            figures["energy_j"] += refill_j
    nodes_j = trace.levels()["energy_j"]
    if spec.cooling and nodes_j and figures["energy_j"] is not None:
        figures["pue"] = figures["energy_j"] / (nodes_j + facility.burned_j)
        figures["hottest_c"] = dict(zip(THERMAL_STAGES, facility.hottest_c, strict=True))
    return figures
