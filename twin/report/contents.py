"""The charts that follow a report's timeline, in order. To add one, list its function here."""

from collections.abc import Callable

from twin.report.charts import (
    allocation,
    bill,
    fabric,
    facility,
    gpu_time,
    idle,
    jobs,
    phases,
    power,
    waits,
)
from twin.report.charts.canvas import Chart
from twin.report.charts.stability_map import stability_map
from twin.report.runs import Runs

# By heading. A function returns None when it has nothing to show.
SECTIONS: dict[str, tuple[Callable[[Runs], Chart | None], ...]] = {
    "Where the GPU time went": (
        gpu_time.utilization,
        idle.waterfall,
        gpu_time.idle_time,
        idle.iteration_breakdown,
    ),
    "Jobs and services": (
        jobs.output_and_waits,
        waits.wait_causes,
        waits.waits_by_day,
        jobs.timeline,
        gpu_time.services,
        allocation.waits_by_size,
        allocation.waits_by_pool,
        allocation.waits_by_account,
        allocation.waits_by_user,
        allocation.unmet_demand,
    ),
    "Power": (
        power.power,
        power.waveform,
        phases.spectrum,
        phases.coherence,
        phases.raster,
        stability_map,
        facility.domains,
        facility.temperatures,
        bill.prices,
    ),
    "Fabric": (fabric.link_loads, fabric.allreduce_rates),
}

# A comparison of policies is about the queue. It leaves these slow charts to each policy's report.
NOT_FOR_POLICIES = (
    idle.iteration_breakdown,
    phases.spectrum,
    phases.raster,
    fabric.link_loads,
    fabric.allreduce_rates,
)
