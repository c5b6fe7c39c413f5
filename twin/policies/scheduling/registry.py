"""The scheduling policies by name: each is an order for the queue, and a rule that starts jobs."""

from functools import partial

from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Calendar
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.backfill import Backfill
from twin.policies.scheduling.constraint_aware import priority_then_shortest
from twin.policies.scheduling.custom import CustomBackfill
from twin.policies.scheduling.in_order import as_recorded, in_order
from twin.policies.scheduling.queue import Key
from twin.policies.scheduling.rolling_horizon import RollingHorizon
from twin.policies.scheduling.slurm.policy import Slurm
from twin.policies.scheduling.snapshot import Policy


def _by_arrival(request: Request) -> Key:
    return (request.submit_ns,)


def _by_run_time(request: Request) -> Key:
    return (request.run_ns,)


def _by_priority(request: Request) -> Key:
    return (-request.priority, request.submit_ns)


BUILT_IN_POLICIES = {
    "fifo": Policy(_by_arrival, in_order, reserves_peak=True),
    "sjf": Policy(_by_run_time, in_order, reserves_peak=True),
    "backfill": Policy(_by_arrival, Backfill),
    "priority_backfill": Policy(_by_priority, Backfill),
    "constraint_aware": Policy(
        priority_then_shortest, RollingHorizon, decides_each_step=True, ages=True
    ),
    "recorded": Policy(_by_arrival, as_recorded, reserves_peak=True),
}


def policy_of(prepared: PreparedRun, calendar: Calendar) -> Policy:
    """The policy for one run: a built-in one, or a user's allocator."""
    name = prepared.scenario.scheduler.policy
    if name in BUILT_IN_POLICIES:
        return BUILT_IN_POLICIES[name]
    if name == "slurm":  # unlike the others, it remembers the run so far
        slurm = Slurm(prepared, calendar)
        return Policy(slurm.order, in_order, reserves_peak=True, timetable=slurm)
    decide = partial(CustomBackfill, name, prepared.plugins[name], prepared.jobs)
    return Policy(_by_arrival, decide, decides_each_step=True)
