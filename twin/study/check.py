"""What a scenario holds, without running it."""

from typing import Any

from twin.core.time import NEVER, SECOND
from twin.engine.stress_test import StressTest
from twin.policies.power.loops import busy_w
from twin.policies.scheduling.admission import PreparedRun
from twin.results.summary import Stability
from twin.scenario.scenario import Scenario, changes
from twin.study.run import fabric_errors_located, prepare


def describe(scenario: Scenario) -> dict[str, Any]:
    """Validate a scenario, and give its size, its work and its predicted stability."""
    prepared = prepare(scenario)
    site = prepared.site
    sizes_and_times = [request.estimates[0] for request in prepared.requests_to_run]
    gpu_s = None
    if all(run_ns < NEVER for _, run_ns in sizes_and_times):
        gpu_s = sum(gpus * run_ns for gpus, run_ns in sizes_and_times) / SECOND
    return {
        "name": scenario.name,
        "nodes": site.node_count,
        "gpus": site.gpus,
        "groups": [
            {
                "name": group.name,
                "nodes": group.nodes,
                "gpus_per_node": group.gpus_per_node,
                "gpu": group.gpu.base if group.gpu else None,
            }
            for group in site.groups
        ],
        "pools": {name: nodes.bit_count() for name, nodes in site.pools.items()},
        "fabric": scenario.fabric.kind,
        "policy": scenario.scheduler.policy,
        "duration_s": scenario.duration_ns / SECOND if scenario.duration_ns else None,
        "jobs": {
            "submitted": prepared.submitted,
            "rejected": prepared.rejected,
            "gpu_s": gpu_s,
        },
        "services": len(scenario.services),
        "power": {
            "idle_w": site.idle_w,
            "busy_w": busy_w(site),
            "cap_w": scenario.power.cap_w,
            "stability": _stability(prepared),
        },
        "warnings": prepared.warnings,
    }


def _stability(prepared: PreparedRun) -> Stability | None:
    scenario = prepared.scenario
    powers = [scenario.power, *(after.power for _, after in changes(scenario))]
    if not any(power.cap_w or power.domains or power.droop or power.cooling for power in powers):
        return None
    with fabric_errors_located(scenario):
        return StressTest.of_first_jobs(prepared).predict_stability()
