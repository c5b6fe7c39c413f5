"""Gives each iterating job its plan, under the site's present conditions."""

from collections.abc import Mapping

from twin.core.time import SECOND
from twin.models.iteration import IterationModel, Risks
from twin.models.job_plan import JobPlan, Transfer
from twin.models.jobs import Job
from twin.models.transfers import Transfers
from twin.network.fabric import Routes
from twin.network.sharing import Link
from twin.network.topology import FabricLayout
from twin.scenario.fabric import Fabric
from twin.scenario.failures import Failures
from twin.scenario.scenario import Scenario, changes
from twin.scenario.site import Placement, Site, gpus_of
from twin.scenario.storage import Storage

_MOST_PLANS_KEPT = 16_384
_FEW_OUTAGES = 9  # with no more, their own span says little of how often nodes fail

LinkNames = dict[Link, Link]  # from the numbered uplinks of a shape to one job's own


class JobPlanner:
    """Makes job plans. Jobs of one shape share the work of that, which matters in a long trace."""

    def __init__(self, scenario: Scenario, site: Site, layout: FabricLayout) -> None:
        self._scenario = scenario
        self._site = site
        self._layout = layout
        self.node_mtbf_s = node_mtbf_s(scenario, site)
        stops_jobs = scenario.scheduler.preemption or scenario.scheduler.kill_at_time_limit
        self._risks = Risks(self.node_mtbf_s, bool(stops_jobs))
        self._may_change = any(
            after.fabric != scenario.fabric or after.storage != scenario.storage
            for _, after in changes(scenario)
        )
        self.capacities: dict[Link, float] = {}  # of the links that plans have named so far
        self._slow_nodes = scenario.cluster.slow_nodes or {}
        self._present = self._plans_for(scenario.fabric, scenario.storage)
        self._healthy = self._present
        if scenario.fabric.degraded or self._slow_nodes or self._may_change:
            routes = Routes(scenario.fabric.model_copy(update={"degraded": ()}), site, layout)
            transfers = Transfers(routes, scenario.storage, {}, self._may_change)
            self._healthy = _SharedPlans(routes, transfers, {}, self._risks)

    def _plans_for(self, fabric: Fabric, storage: Storage) -> "_SharedPlans":
        routes = Routes(fabric, self._site, self._layout)
        transfers = Transfers(routes, storage, self.capacities, self._may_change)
        return _SharedPlans(routes, transfers, self._slow_nodes, self._risks)

    @property
    def routes(self) -> Routes:
        return self._present.routes

    @property
    def healthy_routes(self) -> Routes:
        return self._healthy.routes

    def change(self, fabric: Fabric, storage: Storage) -> bool:
        """Make plans for this fabric and storage from now on. Return whether they differ."""
        if self._is_for(fabric, storage):
            return False
        self._present = self._plans_for(fabric, storage)
        return True

    def under(self, fabric: Fabric, storage: Storage) -> "JobPlanner":
        """A planner for this fabric and storage. This one stays as it is."""
        if self._is_for(fabric, storage):
            return self
        other = JobPlanner(self._scenario, self._site, self._layout)
        other.change(fabric, storage)
        return other

    def _is_for(self, fabric: Fabric, storage: Storage) -> bool:
        return fabric == self.routes.spec and storage == self._present.transfers.storage

    def planned(self, job: Job, ideal: Placement, gpus: int) -> JobPlan:
        """What the job expects: its plan on its best placement, with nothing slow or broken."""
        best = self._healthy.at_best(job, ideal)
        return best.lasting(*_length(job, gpus, best))

    def best_iteration_ns(self, job: Job, ideal: Placement) -> int:
        """An iteration on this placement, with nothing slow or broken and no wait for storage."""
        return self._healthy.at_best(job, ideal).busy_ns

    def of(self, job: Job, placement: Placement, ideal: Placement, gpus: int) -> JobPlan:
        """The job's plan on the GPUs that it got."""
        shared, names = self._present.shared_plan(job, placement, gpus)
        best = self._healthy.at_best(job, ideal) if job.duration_ns else shared
        iterations, tail_ns = _length(job, gpus, best)
        reach = shared.reach
        if not names or not reach:
            return shared.lasting(iterations, tail_ns)
        collective = shared.collective
        if collective and collective.loads:
            for link, _ in collective.loads:
                self.capacities[names[link]] = reach.capacities[link]
            loads = tuple([(names[link], load) for link, load in collective.loads])
            collective = Transfer(collective.latency_ns, collective.size, collective.rate, loads)
        limit = tuple(sorted([names[link] for link in reach.limit]))
        traffic = tuple([(names[link], size) for link, size in shared.traffic])
        return shared.on_links(iterations, tail_ns, collective, limit, traffic)


class _SharedPlans:
    """The plans that have been made for one fabric and storage.

    Keys go by identity, which is fast. Each entry keeps the objects of its key alive.
    """

    def __init__(
        self, routes: Routes, transfers: Transfers, slow_nodes: Mapping[int, float], risks: Risks
    ) -> None:
        self.routes = routes
        self.transfers = transfers
        self._has_slow_nodes = bool(slow_nodes)
        self._model = IterationModel(routes, transfers, slow_nodes, risks)
        self._plans: dict[object, tuple[JobPlan, object]] = {}

    def at_best(self, job: Job, ideal: Placement) -> JobPlan:
        key = (id(job.profile), id(ideal), job.full_size, job.pace)
        entry = self._plans.get(key)
        if not entry:
            plan, _ = self.shared_plan(job, ideal, gpus_of(ideal))
            entry = (plan, (job, ideal))
            self._plans[key] = entry
        return entry[0]

    def shared_plan(self, job: Job, placement: Placement, gpus: int) -> tuple[JobPlan, LinkNames]:
        """The plan of the job's shape (see `Routes.shape`), unless that must name its nodes."""
        profile = job.profile
        kind = self.routes.site.kind_of(placement[0][1])
        uses_storage = bool(profile.data or profile.checkpoint)
        by_node = self._has_slow_nodes or self.transfers.names_nodes(placement, kind, uses_storage)
        reach = None
        names: LinkNames = {}
        where: object = placement
        if not by_node:
            if profile.communicates:
                reach, names = self.routes.shape(placement)
            where = (gpus, id(reach), *[gpus_each for gpus_each, _ in placement])
            if len(placement) > 1:
                where = (where, *[nodes.bit_count() for _, nodes in placement])
        key = (id(profile), id(kind), where, job.full_size, job.pace)
        entry = self._plans.get(key)
        if not entry:
            if len(self._plans) >= _MOST_PLANS_KEPT:
                self._plans.clear()
            if by_node and profile.communicates:
                reach = self.routes.of(placement)
            entry = (self._model.plan(job, placement, reach), (profile, reach))
            self._plans[key] = entry
        return entry[0], names


def _length(job: Job, gpus: int, best: JobPlan) -> tuple[int, int]:
    """Iterations and a tail. A `duration` is the work that the job would do in it at best."""
    if job.duration_ns:
        return divmod(job.work_ns(gpus), best.busy_ns)
    return job.iterations or best.iterations, 0


def has_failure_rate(failures: Failures) -> bool:
    """Whether the section says how often nodes fail, and not only when a few do."""
    return bool(failures.node_mtbf_ns) or len(failures.outages) > _FEW_OUTAGES


def node_mtbf_s(scenario: Scenario, site: Site) -> float:
    """The mean time between a node's failures, as given or as its outages show; 0 for never."""
    failures = scenario.failures
    if not failures:
        return 0.0
    if failures.node_mtbf_ns:
        return failures.node_mtbf_ns / SECOND
    span_ns = max((outage.at_ns for outage in failures.outages), default=0)
    if not has_failure_rate(failures):
        span_ns = max(span_ns, scenario.duration_ns or 0)
    return max(span_ns, 1) * site.node_count / max(len(failures.outages), 1) / SECOND
