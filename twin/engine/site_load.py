"""The most that the running work could draw, and the moment at which that was highest."""

from collections.abc import Callable
from typing import NamedTuple

from twin.engine.metrics.job_ledger import RELEASED, JobLedger
from twin.engine.metrics.phase_probe import iteration_swing_w
from twin.engine.metrics.stretches import SteadyStretches
from twin.engine.power.speed_groups import SpeedGroup
from twin.engine.power.system import PowerSystem
from twin.models.job_plan import JobPlan
from twin.models.ledger import COMPUTE
from twin.scenario.site import Placement, Site, gpus_of

_ROUNDING = 1 + 1e-9
_ABOVE_ALL_JOBS = float("inf")  # the priority of a service's GPUs


class ServiceLoad(NamedTuple):
    """The GPUs that a service holds, and the share of them that are serving."""

    placement: Placement
    busy_share: float


class HeaviestLoad(NamedTuple):
    """The work that was running when the site could draw most."""

    worst_w: float
    time_ns: int
    services: list[ServiceLoad]
    jobs: list[tuple[int, Placement]]  # each is added when its attempt ends


class _ServicePart(NamedTuple):
    group: SpeedGroup
    gpus: int
    extra_w: float  # above idle


class SiteLoad:
    """Hears of every job and service that starts or ends, and tells the power controllers."""

    def __init__(self, site: Site, power: PowerSystem, stretches: SteadyStretches) -> None:
        self._site = site
        self._power = power
        self._stretches = stretches
        self._worst_w = site.idle_w
        self._iterating_jobs = 0
        self._services: dict[object, ServiceLoad] = {}
        self._service_parts: dict[object, list[_ServicePart]] = {}
        self._listeners: list[Callable[[float], None]] = []
        self.heaviest: HeaviestLoad | None = None  # while some job iterated
        self.with_largest_job: HeaviestLoad | None = None  # the heaviest while such a job ran
        self._largest_job_w = 0.0  # above idle, while it computes
        self._largest_jobs = 0  # that are running, of that size
        self._service_listeners: list[Callable[[list[Placement], float], None]] = []
        self._add(0.0)

    def listen(self, listener: Callable[[float], None]) -> None:
        """Call `listener` with the most that the site can draw, now and at every change."""
        self._listeners.append(listener)
        listener(self._worst_w)

    def listen_to_services(self, listener: Callable[[list[Placement], float], None]) -> None:
        """Call `listener` with the services' GPUs and their draw above idle, at every change."""
        self._service_listeners.append(listener)

    def count_job(self, change: int, ledger: JobLedger, plan: JobPlan) -> None:
        """Note that a job gets (+1) or gives back (−1) its GPUs."""
        base_w = change * (ledger.levels_w[COMPUTE] - ledger.levels_w[RELEASED])
        swing_w = change * ledger.swing_w
        self._count_if_largest(change, abs(base_w + swing_w))
        if plan.iterations:
            self._iterating_jobs += change
            worst_w = base_w + swing_w * (1 + ledger.gpu.overshoot_share)
        else:
            ledger.group.add_steady_load(base_w, swing_w)
            worst_w = base_w + swing_w
        self._power.groups.add_load(ledger.group, change * ledger.gpus, worst_w)
        if self._stretches.swinging_jobs:
            has_probe = plan.iterations and iteration_swing_w(ledger, plan)  # which counts its GPUs
            self._stretches.note_step(0 if has_probe else change * ledger.gpus)
        self._add(worst_w)

    def _count_if_largest(self, change: int, job_w: float) -> None:
        if job_w > self._largest_job_w:
            self._largest_job_w = job_w
            self._largest_jobs = 0
            self.with_largest_job = None
        if job_w == self._largest_job_w:
            self._largest_jobs += change

    def set_service(self, service: object, load: ServiceLoad) -> float:
        """Make a service draw for this load from now on. Return what that is above idle."""
        old_parts = self._service_parts.get(service, [])
        new_parts = self._parts_by_gpu_kind(load)
        self._services[service] = load
        self._service_parts[service] = new_parts
        for change, parts in ((+1, new_parts), (-1, old_parts)):
            for group, gpus, extra_w in parts:
                group.add_steady_load(change * extra_w)
                group.add_watts(change * extra_w)
                self._power.groups.add_load(group, change * gpus, change * extra_w)
        self._stretches.end_stretch()
        new_w = sum(part.extra_w for part in new_parts)
        self._add(new_w - sum(part.extra_w for part in old_parts))
        for listener in self._service_listeners:
            all_w = sum(part.extra_w for parts in self._service_parts.values() for part in parts)
            listener([each.placement for each in self._services.values()], all_w)
        return new_w

    def _parts_by_gpu_kind(self, load: ServiceLoad) -> list[_ServicePart]:
        """A serving GPU draws as if computing, and a reserved one as if stalled."""
        parts = []
        busy = load.busy_share
        for kind in self._site.kinds:
            placement = tuple(
                (gpus, nodes & kind.nodes) for gpus, nodes in load.placement if nodes & kind.nodes
            )
            if not placement:
                continue
            gpu = kind.gpu
            gpus = gpus_of(placement)
            top_w = min(gpu.compute_power_w, self._power.spec.gpu_limit_w or gpu.compute_power_w)
            extra_w = gpus * (busy * top_w + (1 - busy) * gpu.stall_power_w - gpu.idle_power_w)
            group = self._power.speed_group(gpu, _ABOVE_ALL_JOBS, placement)
            parts.append(_ServicePart(group, gpus, extra_w))
        return parts

    def _add(self, worst_w: float) -> None:
        self._worst_w += worst_w
        if self._iterating_jobs:
            self.heaviest = self._heavier(self.heaviest)
        if self._largest_jobs:
            self.with_largest_job = self._heavier(self.with_largest_job)
        self._power.load_changed(is_steady=not self._iterating_jobs)
        for listener in self._listeners:
            listener(self._worst_w)

    def _heavier(self, record: HeaviestLoad | None) -> HeaviestLoad:
        """The present load, unless the record is as heavy."""
        if record and self._worst_w <= record.worst_w * _ROUNDING:
            return record
        now_ns = self._power.groups.env.now_ns
        return HeaviestLoad(self._worst_w, now_ns, list(self._services.values()), [])

    def note_attempt(self, job: int, placement: Placement, start_ns: int, end_ns: int) -> None:
        """Add a job to the heaviest load, if it ran then. That is cheaper than copying all jobs."""
        for record in (self.heaviest, self.with_largest_job):
            if record and start_ns <= record.time_ns < end_ns:
                record.jobs.append((job, placement))
