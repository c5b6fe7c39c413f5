"""One set of jobs and services that never ends, for the side simulations to run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from twin.core.time import NEVER
from twin.engine.datacenter import Datacenter
from twin.engine.jobs.state import Attempt
from twin.engine.jobs.training import Training
from twin.engine.site_load import ServiceLoad
from twin.models.job_plan import JobPlan
from twin.models.jobs import Job
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.cluster import Gpu
from twin.scenario.events import Conditions
from twin.scenario.scenario import Scenario, changes, first_conditions
from twin.scenario.site import Placement, nodes_of

_ARRAY_POLL_COST = 4  # what a poll of many domains counts as
FINEST_POLLS = 200  # in a period; a finer poll adds only cost
_COARSE_LINKS_FROM = 250  # jobs


class PlacedJob(NamedTuple):
    """A job on its GPUs."""

    job: Job
    plan: JobPlan
    placement: Placement
    gpu: Gpu

    def always_computing(self) -> "PlacedJob":
        """The same job without iterations, which costs no events."""
        plan = replace(self.plan, iterations=0, tail_ns=NEVER // 2, compute_ns=NEVER // 2)
        return self._replace(plan=plan)

    def with_phase(self, is_random: bool) -> "PlacedJob":
        return self._replace(job=replace(self.job, random_phase=is_random))

    def train_in(self, datacenter: Datacenter) -> Training:
        return Training(datacenter, Attempt(self.job, self.placement, self.gpu), self.plan)


class FixedLoad:
    """Some jobs that run for ever and write no checkpoints, under given conditions."""

    def __init__(
        self,
        prepared: PreparedRun,
        placements: Iterable[tuple[Job, Placement]],
        conditions: Conditions,
        services: Sequence[ServiceLoad] = (),
    ) -> None:
        self.prepared = prepared
        self.power_spec = conditions.power
        self._planner = prepared.planner.under(conditions.fabric, conditions.storage)
        self._services = services
        self.jobs: list[PlacedJob] = []
        for job, placement in placements:
            plan = prepared.plan(job, placement, self._planner)
            if plan.cut_off:
                continue
            placed = PlacedJob(job, plan, placement, prepared.site.kind_of(nodes_of(placement)).gpu)
            if plan.iterations:
                endless = replace(plan, iterations=NEVER, checkpoints=None)
                self.jobs.append(placed._replace(plan=endless))
            else:
                self.jobs.append(placed.always_computing())

    def build(self, jobs: Sequence[PlacedJob], end_ns: int) -> tuple[Datacenter, list[Training]]:
        """A new datacenter with the services, and these jobs ready to start.

        Its trace measures the second half of the time.
        """
        no_facility = dict.fromkeys(("floor", "cooling", "battery", "grid"))
        datacenter = Datacenter.build(
            self.prepared,
            self._planner.capacities,
            power_specs=[self.power_spec],
            metered_as=self.power_spec.model_copy(update=no_facility),
            measured_ns=(end_ns // 2, end_ns),
        )
        for service, load in enumerate(self._services):
            datacenter.load.set_service(service, load)
        return datacenter, [placed.train_in(datacenter) for placed in jobs]


def start_coarsely(datacenter: Datacenter, trainings: Sequence[Training], period_ns: int) -> None:
    """Start the jobs, with no more detail than iterations of this period need."""
    for controller in datacenter.power.controllers.values():
        controller.coarsen(period_ns // FINEST_POLLS)
    if len(trainings) > _COARSE_LINKS_FROM:
        datacenter.links.coarsen(period_ns // FINEST_POLLS)
    for training in trainings:
        training.start(on_finished=lambda: None)


def polls_per_period(datacenter: Datacenter, period_ns: float) -> float:
    """What all the controllers' polls cost in one period, after `start_coarsely`."""
    polls = 1e-9
    for controller in datacenter.power.controllers.values():
        cost = _ARRAY_POLL_COST if controller.domain.count else 1
        polls += cost * min(period_ns / controller.loop.control.poll_ns, FINEST_POLLS)
    return polls


def conditions_from(scenario: Scenario, time_ns: int) -> list[Conditions]:
    """All the conditions that hold at some time from this one on."""
    ahead = [first_conditions(scenario)]
    for index, after in changes(scenario):
        at_ns = scenario.events[index].at_ns
        if at_ns >= (scenario.duration_ns or NEVER):
            continue
        if at_ns <= time_ns:
            ahead.clear()
        ahead.append(after)
    return ahead


def site_cap_w(conditions: Conditions) -> float:
    """The site's cap; infinite if there is none."""
    return conditions.power.cap_w or float("inf")
