"""A side simulation of one set of jobs: what theory says of them, and their worst case.

In the worst case, all the jobs start at the same instant, as they do after a site-wide pause.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import cast

import numpy as np

from twin.analysis.stability.prediction import predict
from twin.core.time import LONGEST, SECOND
from twin.engine.fixed_load import (
    FixedLoad,
    PlacedJob,
    conditions_from,
    polls_per_period,
    site_cap_w,
    start_coarsely,
)
from twin.engine.jobs.state import StopReason
from twin.engine.site_load import ServiceLoad
from twin.engine.stability_inputs import IteratingJob, stability_problems
from twin.models.jobs import Job
from twin.policies.placement.packing import all_free, take
from twin.policies.scheduling.admission import PreparedRun
from twin.results.summary import Stability, WorstCase
from twin.scenario.events import Conditions
from twin.scenario.scenario import Scenario
from twin.scenario.site import Placement, gpus_of

# These bound the test's cost to about a second.
_FEWEST_PERIODS = 16
_MOST_PERIODS = 160
_HALF_AS_LONG_FROM = 1_000  # jobs; so many show their phases sooner
_MOST_POLLS = 12_000  # of all controllers together
_ITERATIONS_PER_JOB = 3  # in a period, that are afforded however many the jobs are
_MOST_JOBS_TRIED = 20_000  # to fill an empty cluster

_LOOP_LAGS = 8  # that the test may last, even if they take more than the most periods
_LEAST_JITTER = 0.01  # exactly aligned jobs stay so, whether the loop pulls them or pushes


class StressTest:
    """Some jobs that run for ever, under given conditions."""

    def __init__(
        self,
        prepared: PreparedRun,
        placements: Iterable[tuple[Job, Placement]],
        conditions: Conditions,
        services: Sequence[ServiceLoad] = (),
    ) -> None:
        self._load = FixedLoad(prepared, placements, conditions, services)
        self._power_spec = conditions.power
        self._jobs = [placed.with_phase(is_random=False) for placed in self._load.jobs]
        self._at_rest, self._trainings = self._load.build(self._jobs, SECOND)  # it is never run

    @classmethod
    def of_first_jobs(cls, prepared: PreparedRun) -> "StressTest":
        """The test of the jobs that fill the empty cluster, in order of submission."""
        free = all_free(prepared.site)
        placements = []
        by_submission = sorted(prepared.requests, key=lambda request: request.submit_ns)
        for request in by_submission[:_MOST_JOBS_TRIED]:
            gpus, _ = request.estimates[0]
            placement = prepared.placer(free, request, gpus, -1)
            if placement:
                free = take(free, placement)
                placements.append((prepared.jobs[request.id], placement))
        scenario = prepared.scenario
        return cls(prepared, placements, with_lowest_cap(scenario, scenario.warmup_ns))

    def predict_stability(self) -> Stability | None:
        """The theory's prediction for the loop with the least margin; None if none can bind."""
        jobs = [
            IteratingJob(training.ledger, training.plan, training.job.profile.jitter)
            for training in self._trainings
            if training.plan.iterations
        ]
        predictions = [
            (name, problem, predict(*problem))
            for name, problem in stability_problems(jobs, self._at_rest.power)
        ]
        if not predictions:
            return None
        name, problem, least = min(predictions, key=lambda each: _margin(each[2].margin))
        figures = {
            "loop": name,
            "jobs": sum(job_group.jobs for job_group in problem.job_groups if job_group.other_s),
            "scattered": self._power_spec.scatter is not None,
            **asdict(least),
            "growth_per_s": list(least.growth_per_s),
            "attracting": list(least.attracting),
        }
        return cast(Stability, figures)

    def run_worst_case(self, usual_iterations: int) -> WorstCase | None:
        """Start all the jobs at one instant; None unless two or more iterate.

        The peak is of the whole test. The other figures are of its second half.
        """
        if sum(placed.plan.iterations > 0 for placed in self._jobs) < 2:
            return None
        period_ns, end_ns, jobs = self._size(usual_iterations)
        datacenter, trainings = self._load.build(jobs, end_ns)
        start_coarsely(datacenter, trainings, period_ns)
        trace = datacenter.trace
        datacenter.env.run(until=trace.start_ns)
        datacenter.end_warmup()
        for training in trainings:
            training.end_warmup()
        datacenter.env.run(until=end_ns)
        for training in trainings:
            training.stop(StopReason.END_OF_RUN)
        trace.flush()
        levels = trace.levels()
        return {
            "mean_w": levels["mean_w"],
            "peak_w": trace.peak_w,
            "std_w": levels["std_w"],
            "swing_w": levels["swing_w"],
            **trace.swing(datacenter.jobs_were_coupled),
            "cap_w": self._power_spec.cap_w,
        }

    def _size(self, usual_iterations: int) -> tuple[int, int, list[PlacedJob]]:
        """The typical period, the test's length, and its jobs.

        A job too slow to show a phase in that time, or too fast to afford, computes throughout.
        """
        iterating = [placed for placed in self._jobs if placed.plan.iterations]
        rows = sorted((each.plan.period_ns, gpus_of(each.placement) ** 2) for each in iterating)
        periods_ns, weights = np.array(rows, dtype=float).T
        typical_ns = periods_ns[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
        fewest = _FEWEST_PERIODS
        if len(iterating) > _HALF_AS_LONG_FROM:
            fewest //= 2
        # The iterations, in one typical period, of each job and all that are slower.
        costs = np.cumsum(typical_ns / periods_ns[::-1])[::-1]
        most_cost = max(usual_iterations / fewest, _ITERATIONS_PER_JOB * len(iterating))
        fastest = int(np.argmax(costs <= most_cost))

        is_coupled = bool(self._at_rest.power.can_bind or self._power_spec.scatter)
        periods = float(fewest)  # if nothing holds the jobs in step, the start is the worst
        if is_coupled:
            affordable = min(usual_iterations / costs[fastest], self._periods_to_poll(typical_ns))
            periods = max(affordable, fewest)
        end_ns = round(periods * typical_ns)

        jobs = []
        for placed in self._jobs:
            job = placed.job
            if not periods_ns[fastest] <= placed.plan.period_ns <= end_ns / (fewest / 2):
                placed = placed.always_computing()
            elif is_coupled and job.profile.jitter < _LEAST_JITTER:
                profile = job.profile.model_copy(update={"jitter": _LEAST_JITTER})
                placed = placed._replace(job=replace(job, profile=profile))
            jobs.append(placed)
        return int(typical_ns), min(end_ns, LONGEST), jobs

    def _periods_to_poll(self, period_ns: float) -> float:
        """The periods for which the controllers need to be polled, as far as is affordable."""
        needed = float(_MOST_PERIODS)
        for controller in self._at_rest.power.controllers.values():
            control = controller.loop.control
            needed = max(needed, _LOOP_LAGS * (control.delay_ns + control.poll_ns) / period_ns)
        return min(_MOST_POLLS / polls_per_period(self._at_rest, period_ns), needed)


def _margin(margin: float | None) -> float:
    """None means that no gain makes the loop unstable."""
    return np.inf if margin is None else margin


def with_lowest_cap(scenario: Scenario, time_ns: int) -> Conditions:
    """Of the conditions that hold from this time on, those with the lowest site cap."""
    return min(conditions_from(scenario, time_ns), key=site_cap_w)
