"""Side simulations of one set of jobs, and what theory says of them.

In the worst case, all the jobs start at the same instant, as they do after a site-wide pause.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from twin.analysis.stability.prediction import Prediction, predict
from twin.core.time import LONGEST, SECOND
from twin.engine.datacenter import Datacenter
from twin.engine.fixed_load import (
    FixedLoad,
    PlacedJob,
    conditions_from,
    polls_per_period,
    site_cap_w,
    start_coarsely,
)
from twin.engine.jobs.state import StopReason
from twin.engine.jobs.training import Training
from twin.engine.power.system import ControllerKey
from twin.engine.site_load import ServiceLoad
from twin.engine.stability_inputs import IteratingJob, StabilityProblem, stability_problems
from twin.models.jobs import Job
from twin.policies.placement.packing import all_free, take
from twin.policies.power.pi_control import Loop
from twin.policies.scheduling.admission import PreparedRun
from twin.results.summary import Stability, Swing, Trial, WorstCase, defined
from twin.scenario.events import Conditions
from twin.scenario.power import Control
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


class WeakestLoop(NamedTuple):
    """The control loop that has the least margin, with what theory says of it."""

    key: ControllerKey
    control: Control
    problem: StabilityProblem
    prediction: Prediction

    @property
    def jobs(self) -> int:
        """The iterating jobs behind it."""
        return sum(group.jobs for group in self.problem.job_groups if group.other_s)


class Retuning(NamedTuple):
    """Another delay for a loop, and a factor on both of its gains."""

    delay_s: float
    gain_factor: float

    def applied_to(self, loop: Loop) -> Loop:
        control = loop.control
        settings = {
            "delay_ns": round(self.delay_s * SECOND),
            "gain": control.gain * self.gain_factor,
            "integral_gain": control.integral_gain * self.gain_factor,
        }
        return replace(loop, control=control.model_copy(update=settings))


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
        by_submission = sorted(prepared.requests_to_run, key=lambda request: request.submit_ns)
        for request in by_submission[:_MOST_JOBS_TRIED]:
            gpus, _ = request.estimates[0]
            placement = prepared.placer(free, request, gpus, -1)
            if placement:
                free = take(free, placement)
                placements.append((prepared.jobs[request.id], placement))
        scenario = prepared.scenario
        return cls(prepared, placements, with_lowest_cap(scenario, scenario.warmup_ns))

    @cached_property
    def weakest_loop(self) -> WeakestLoop | None:
        """The loop with the least margin in theory; None if none can bind."""
        jobs = [
            IteratingJob(training.ledger, training.plan, training.job.profile.jitter)
            for training in self._trainings
            if training.plan.iterations
        ]
        power = self._at_rest.power
        loops = [
            WeakestLoop(key, power.controllers[key].loop.control, problem, predict(*problem))
            for key, problem in stability_problems(jobs, power)
        ]
        return min(loops, key=lambda loop: _margin(loop.prediction.margin), default=None)

    def predict_stability(self) -> Stability | None:
        """The theory's prediction for the weakest loop."""
        weakest = self.weakest_loop
        if not weakest:
            return None
        key = weakest.key
        figures = {
            "loop": self._power_spec.domains[key].name if isinstance(key, int) else key,
            "jobs": weakest.jobs,
            "scattered": self._power_spec.scatter is not None,
            **asdict(weakest.prediction),
            "growth_per_s": list(weakest.prediction.growth_per_s),
            "attracting": list(weakest.prediction.attracting),
        }
        return cast(Stability, figures)

    def run_worst_case(self, usual_iterations: int) -> WorstCase | None:
        """Start all the jobs at one instant; None unless two or more iterate.

        The peak is of the whole test. The other figures are of its second half.
        """
        if sum(placed.plan.iterations > 0 for placed in self._jobs) < 2:
            return None
        period_ns, end_ns, jobs = self._size(usual_iterations, _MOST_POLLS)
        if self._is_coupled:
            jobs = [_with_least_jitter(placed) for placed in jobs]
        datacenter, trainings = self._load.build(jobs, end_ns)
        swing = _measure(datacenter, trainings, period_ns, end_ns)
        levels = datacenter.trace.levels()
        return {
            "mean_w": levels["mean_w"],
            "peak_w": datacenter.trace.peak_w,
            "std_w": levels["std_w"],
            "swing_w": levels["swing_w"],
            **swing,
            "cap_w": self._power_spec.cap_w,
        }

    def run_from_random_phases(
        self, iterations: int, polls: int, wanted_s: float = 0, retuning: Retuning | None = None
    ) -> Trial:
        """Run as long as the worst case, or for `wanted_s`, if the iterations and polls suffice.

        The figures are of the second half. `retuning` changes the weakest loop.
        """
        period_ns, end_ns, jobs = self._size(iterations, polls, wanted_s)
        jobs = [placed.with_phase(is_random=True) for placed in jobs]
        datacenter, trainings = self._load.build(jobs, end_ns)
        if retuning:
            controller = datacenter.power.controllers[defined(self.weakest_loop).key]
            controller.tune(retuning.applied_to(controller.loop))
            datacenter.power.load_changed(is_steady=False)
        swing = _measure(datacenter, trainings, period_ns, end_ns)
        coherences = [swing["r1"], swing["r2"], swing["r3"], swing["r4"]]
        return Trial(
            verdict=swing["verdict"],
            amplification=swing["amplification"],
            coherence=max(filter(None, coherences), default=None),
            r_floor=swing["r_floor"],
            simulated_s=end_ns / SECOND,
        )

    @property
    def _is_coupled(self) -> bool:
        return bool(self._at_rest.power.can_bind or self._power_spec.scatter)

    def _size(
        self, usual_iterations: int, most_polls: int, wanted_s: float = 0
    ) -> tuple[int, int, list[PlacedJob]]:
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

        periods = float(fewest)  # if nothing holds the jobs in step, the start is the worst
        if self._is_coupled:
            wanted_ns = max(wanted_s * SECOND, _LOOP_LAGS * self._longest_lag_ns())
            affordable = min(
                usual_iterations / costs[fastest],
                most_polls / polls_per_period(self._at_rest, typical_ns),
                max(_MOST_PERIODS, wanted_ns / typical_ns),
            )
            periods = max(affordable, fewest)
        end_ns = round(periods * typical_ns)

        jobs = []
        for placed in self._jobs:
            if not periods_ns[fastest] <= placed.plan.period_ns <= end_ns / (fewest / 2):
                placed = placed.always_computing()
            jobs.append(placed)
        return int(typical_ns), min(end_ns, LONGEST), jobs

    def _longest_lag_ns(self) -> int:
        controls = [each.loop.control for each in self._at_rest.power.controllers.values()]
        return max((control.delay_ns + control.poll_ns for control in controls), default=0)


def _with_least_jitter(placed: PlacedJob) -> PlacedJob:
    job = placed.job
    if job.profile.jitter >= _LEAST_JITTER:
        return placed
    profile = job.profile.model_copy(update={"jitter": _LEAST_JITTER})
    return placed._replace(job=replace(job, profile=profile))


def _measure(
    datacenter: Datacenter, trainings: list[Training], period_ns: int, end_ns: int
) -> Swing:
    """Run the jobs, and judge their phases in the second half of the time."""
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
    return trace.swing(datacenter.jobs_were_coupled)


def _margin(margin: float | None) -> float:
    """None means that no gain makes the loop unstable."""
    return np.inf if margin is None else margin


def with_lowest_cap(scenario: Scenario, time_ns: int) -> Conditions:
    """Of the conditions that hold from this time on, those with the lowest site cap."""
    return min(conditions_from(scenario, time_ns), key=site_cap_w)
