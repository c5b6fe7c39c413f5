"""A side simulation in which the largest job fails and restarts, judged by the grid's limits.

It has three stages of equal length. All the jobs run, until the controllers have settled. Then the
largest one drops to idle while it computes. Then it starts again.
"""

from collections import defaultdict

import numpy as np

from twin.analysis.grid_check import GridCheck, GridFigures, longest_window_ns, response_ns
from twin.analysis.signals.waveform import Piece
from twin.core.time import SECOND
from twin.engine.datacenter import Datacenter
from twin.engine.fixed_load import FixedLoad, PlacedJob, polls_per_period, start_coarsely
from twin.engine.jobs.state import StopReason
from twin.engine.jobs.training import Training
from twin.models.ledger import COMPUTE
from twin.policies.power.loops import busy_w
from twin.scenario.cluster import Gpu
from twin.scenario.site import gpus_of

_STAGES = 3
_FEWEST_PERIODS = 4  # of the largest job, in a stage
# These bound the test's cost to a few seconds.
_MOST_POLLS = 40_000  # in a stage
_LONGEST_CONTROL_NS = 120 * SECOND  # for which the test waits for the controllers
_LOOP_LAGS = 4  # in which a controller settles
_RAMP_TICKS_PER_S = 50  # of the ramp limiter, each of which costs as much as a poll
_MOST_EVENTS_TO_COMPUTE = 200_000  # while waiting for the largest job's next compute


def run_failure_test(load: FixedLoad, in_phase: bool, most_iterations: int) -> GridFigures:
    """Return each limit's figures from the failure on. They are empty if there is no job.

    The jobs start together if they are `in_phase`, and otherwise at random phases.
    """
    if not load.jobs:
        return {}
    spec = load.power_spec
    assert spec.grid
    by_size = sorted(load.jobs, key=_rise_w, reverse=True)
    by_size = [placed.with_phase(is_random=not in_phase) for placed in by_size]
    period_ns = by_size[0].plan.period_ns if by_size[0].plan.iterations else SECOND
    stage_ns = _stage_ns(load, period_ns)
    jobs = _affordable(by_size, _STAGES * stage_ns, most_iterations)

    datacenter, trainings = load.build(jobs, _STAGES * stage_ns)
    env = datacenter.env
    start_coarsely(datacenter, trainings, period_ns)
    env.run(until=stage_ns)
    _run_into_compute(datacenter, trainings[0])
    before = _take_load(datacenter)
    failure_ns = env.now_ns
    trainings[0].stop(StopReason.NODE_FAILURE)
    trainings[0].release_gpus()
    env.run(until=failure_ns + stage_ns + 1)  # a poll in the same instant would hide the rise
    jobs[0].with_phase(is_random=False).train_in(datacenter).start(on_finished=lambda: None)
    env.run(until=failure_ns + 2 * stage_ns)

    check = GridCheck(spec, busy_w(load.prepared.site), failure_ns)
    history_ns = min(max(longest_window_ns(spec.grid), period_ns), stage_ns - period_ns)
    history = before.between(failure_ns - history_ns, failure_ns)
    check.settle(history.moments().mean_w)
    check.add_history(history)
    check.add(_take_load(datacenter))
    return check.figures()


def _rise_w(placed: PlacedJob) -> float:
    """What the job draws above idle while it computes."""
    return gpus_of(placed.placement) * (placed.gpu.compute_power_w - placed.gpu.idle_power_w)


def _stage_ns(load: FixedLoad, period_ns: int) -> int:
    """The time in which the controllers, and then the meter and its windows, answer a step."""
    at_rest, _ = load.build(load.jobs, SECOND)
    control_ns = 0.0
    polls_per_ns = 0.0
    if at_rest.power.can_bind:
        polls_per_ns = polls_per_period(at_rest, period_ns) / period_ns
    for controller in at_rest.power.controllers.values():
        control = controller.loop.control
        lag_ns = control.delay_ns + control.poll_ns + sum(control.thermal_stages_ns)
        if control.integral_gain:
            lag_ns += round(SECOND / control.integral_gain)
        if controller.can_bind():
            control_ns = max(control_ns, min(_LOOP_LAGS * lag_ns, _LONGEST_CONTROL_NS))

    floor = load.power_spec.floor
    step_w = max(map(_rise_w, load.jobs))
    if floor and floor.ramp_up_w:  # all the jobs must ramp up before the failure
        step_w = sum(map(_rise_w, load.jobs))
        polls_per_ns += _RAMP_TICKS_PER_S / SECOND
    needed_ns = control_ns + response_ns(load.power_spec, step_w)
    if polls_per_ns:
        needed_ns = min(needed_ns, _MOST_POLLS / polls_per_ns)
    return round(needed_ns) + _FEWEST_PERIODS * period_ns


def _affordable(by_size: list[PlacedJob], span_ns: int, most_iterations: int) -> list[PlacedJob]:
    """Step as many of the larger jobs as is affordable. The others draw their mean power."""
    left = float(most_iterations)
    stepped = []
    averaged: dict[Gpu, list[PlacedJob]] = defaultdict(list)
    for placed in by_size:
        iterations = span_ns / placed.plan.period_ns if placed.plan.iterations else 0
        if iterations <= left:
            left -= iterations
            stepped.append(placed)
        elif placed is by_size[0]:  # it must fail from its highest power
            stepped.append(placed.always_computing())
        else:
            averaged[placed.gpu].append(placed)
    for gpu, jobs in averaged.items():
        duties = [placed.plan.compute_ns / placed.plan.period_ns for placed in jobs]
        duty = np.average(duties, weights=[gpus_of(placed.placement) for placed in jobs])
        swing_w = gpu.compute_power_w - gpu.communication_power_w
        mean_w = gpu.communication_power_w + float(duty) * swing_w
        mean_gpu = gpu.model_copy(update={"compute_power_w": mean_w})
        stepped += [placed.always_computing()._replace(gpu=mean_gpu) for placed in jobs]
    return stepped


def _run_into_compute(datacenter: Datacenter, training: Training) -> None:
    """Run to the middle of the job's next compute."""
    if not training.plan.iterations:
        return
    env = datacenter.env
    done = training.progress.done
    for _ in range(_MOST_EVENTS_TO_COMPUTE):
        if training.progress.done > done and training.ledger.state == COMPUTE:
            break
        env.step()
    first_part_ns = training.plan.compute_ns - training.plan.overlap_ns
    env.run(until=env.now_ns + max(first_part_ns // 2, 1))


def _take_load(datacenter: Datacenter) -> Piece:
    return datacenter.trace.stretches.annotate(*datacenter.meter.take_log())
