"""A second run with every submission moved by a few seconds, to show how chaotic the queue is."""

import copy
from dataclasses import replace

from twin.core import random_streams
from twin.core.time import SECOND
from twin.engine.kernel.events import MARK
from twin.engine.settings import Settings
from twin.engine.simulation import Simulation
from twin.policies.scheduling.admission import PreparedRun

MOVED_BY_NS = 5 * SECOND  # at most


def waits_if_moved_ns(prepared: PreparedRun, settings: Settings) -> dict[int, int]:
    """The wait of each job that starts in that run. A long run is cut short, to bound the cost."""
    submits_ns = sorted(job.submit_ns for job in prepared.jobs)
    moved = _moved(prepared, latest_ns=submits_ns[: settings.rerun_jobs][-1])
    simulation = Simulation(moved, settings)
    if len(submits_ns) > settings.rerun_jobs:
        simulation.env.call_at(submits_ns[settings.rerun_jobs - 1], MARK, simulation.env.stop)
    simulation.run()
    outcomes = simulation.runner.outcomes
    return {job: each.start_ns - moved.jobs[job].submit_ns for job, each in outcomes.items()}


def _moved(prepared: PreparedRun, latest_ns: int) -> PreparedRun:
    moved = copy.copy(prepared)
    moved.jobs = list(prepared.jobs)
    moved.requests = []
    for request in prepared.requests:
        job = prepared.jobs[request.id]
        if job.submit_ns > latest_ns:
            continue
        # Jobs that came in one instant, such as the tasks of an array, stay together.
        share = random_streams.uniform(prepared.scenario.seed, "moved", str(job.submit_ns))
        shift_ns = round(share * MOVED_BY_NS)
        moved.jobs[request.id] = replace(
            job, submit_ns=job.submit_ns + shift_ns, eligible_ns=job.eligible_ns + shift_ns
        )
        moved.requests.append(request._replace(submit_ns=job.submit_ns + shift_ns))
    return moved
