"""Describes the running jobs and each control loop in the terms of the stability theory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from twin.analysis.stability.job_groups import JobGroup
from twin.analysis.stability.loop_response import LinearLoop
from twin.core.arrays import Floats
from twin.core.time import SECOND
from twin.engine.metrics.job_ledger import JobLedger
from twin.engine.power.controller import PowerController
from twin.engine.power.speed_groups import GPU_LIMIT, SpeedGroup
from twin.engine.power.system import ControllerKey, PowerSystem
from twin.models.job_plan import JobPlan
from twin.policies.power.loops import work_rate
from twin.policies.power.pi_control import Loop
from twin.scenario.sensor import Sensor

_NEGLIGIBLE_SWING_W = 1e-6
_LEAST_CAP = 1e-3  # of a loop's scale; the theory divides by the cap, and droop's can be zero


class IteratingJob(NamedTuple):
    """A running job that has iterations."""

    ledger: JobLedger
    plan: JobPlan
    jitter: float


class StabilityProblem(NamedTuple):
    """The arguments of `prediction.predict`, for one loop."""

    job_groups: list[JobGroup]
    base_w: float
    cap_w: float
    loop: LinearLoop


def stability_problems(
    jobs: Sequence[IteratingJob], power: PowerSystem
) -> Iterator[tuple[ControllerKey, StabilityProblem]]:
    """A problem for each loop that can bind, with the loop's key. Each is taken on its own."""
    groups = power.groups.all
    for key, controller in power.controllers.items():
        loop = controller.domain.loop_on_nodes(controller.loop)
        if not loop or loop.control.custom or not controller.can_bind():
            continue
        if isinstance(key, int):
            worst_w, shares = _busiest_domain(jobs, groups, controller, kind=key)
        else:
            worst_w = controller.domain.worst_w()
            shares = np.ones(len(groups))
        inside = [group for group in groups if group.gpus and shares[group.index]]
        top_speed = max((group.limits[GPU_LIMIT] for group in inside), default=1.0)
        job_groups, base_w = _job_groups(jobs, groups, shares, worst_w, top_speed)
        if job_groups:
            cap_w = max(loop.setpoint_w, _LEAST_CAP * loop.scale_w)
            yield (
                key,
                StabilityProblem(job_groups, base_w, cap_w, _linear_loop(loop, cap_w, top_speed)),
            )


def _busiest_domain(
    jobs: Sequence[IteratingJob], groups: list[SpeedGroup], controller: PowerController, kind: int
) -> tuple[float, Floats]:
    """The worst draw of the domain with most jobs that can bind, and each group's share of it."""
    worst_w = controller.domain.worst_w()
    jobs_by_group = np.bincount([job.ledger.group.index for job in jobs], minlength=len(groups))
    jobs_by_domain = controller.domain.total(jobs_by_group.astype(float), share_exponent=0)
    domain = int(np.argmax((jobs_by_domain + 1) * (worst_w > controller.loop.setpoint_w)))
    parts = [group.shares[kind] for group in groups]
    return worst_w[domain], np.array([part.shares[part.domains == domain].sum() for part in parts])


def _job_groups(
    jobs: Sequence[IteratingJob],
    groups: list[SpeedGroup],
    shares: Floats,
    worst_w: float,
    top_speed: float,
) -> tuple[list[JobGroup], float]:
    """The kinds of job in a domain, and the draw while none computes.

    The theory has one top speed. Kinds of GPU that the limit slows further count as slower GPUs.
    """
    counts = Counter[tuple[float, ...]]()  # by a `JobGroup`'s other fields
    for group in groups:  # work without iterations is one job that always computes
        swing_w = group.steady_swing_w * shares[group.index]
        drawn = (group.limits[GPU_LIMIT] / top_speed) ** group.exponent
        worst_w -= swing_w * (1 - drawn)
        counts[swing_w * drawn, group.exponent, 1.0, 0.0, 0.0] += 1
    for ledger, plan, jitter in jobs:
        group = ledger.group
        speed = group.limits[GPU_LIMIT] / top_speed
        swing_w = ledger.swing_w * shares[group.index]
        drawn = speed**group.exponent
        worst_w -= swing_w * (1 - drawn + ledger.gpu.overshoot_share)
        compute_s = plan.compute_ns / SECOND
        other_s = plan.period_ns / SECOND - compute_s
        rate = work_rate(speed, group.memory_bound)
        memory_bound = group.memory_bound * rate  # of the compute as the limit has lengthened it
        counts[
            swing_w * drawn, group.exponent, compute_s / rate, other_s, jitter, memory_bound
        ] += 1
    job_groups = [JobGroup(count, *fields) for fields, count in counts.items()]
    job_groups = [job_group for job_group in job_groups if job_group.swing_w > _NEGLIGIBLE_SWING_W]
    return job_groups, float(
        worst_w - sum(job_group.jobs * job_group.swing_w for job_group in job_groups)
    )


def _linear_loop(loop: Loop, cap_w: float, top_speed: float) -> LinearLoop:
    control = loop.control
    window_ns = control.poll_ns if control.sensor == "average" else 0
    update_ns = 0
    if isinstance(control.sensor, Sensor):
        window_ns = control.sensor.window_ns
        update_ns = control.sensor.update_ns
    return LinearLoop(
        gain=control.gain * cap_w / loop.scale_w,
        integral_gain=control.integral_gain,
        min_speed=min(control.min_speed, top_speed),
        top_speed=top_speed,
        poll_s=control.poll_ns / SECOND,
        window_s=window_ns / SECOND,
        update_s=update_ns / SECOND,
        delay_s=control.delay_ns / SECOND,
        stages_s=tuple(lag_ns / SECOND for lag_ns in control.thermal_stages_ns),
        mix=loop.mix,
    )
