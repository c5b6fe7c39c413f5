"""The search for a job's layout, on the GPUs and links that it would get on the empty cluster."""

from collections.abc import Sequence
from functools import cache

from twin.core.time import SECOND
from twin.models.jobs import Job
from twin.models.llm.layout import ModelLayout
from twin.models.llm.placed import Wiring
from twin.models.llm.search import Timed, fastest_layouts
from twin.models.llm.segments import block_gpus
from twin.network.fabric import Routes
from twin.network.topology import FabricLayout
from twin.policies.placement.domains import Domains
from twin.policies.placement.locality import Locality
from twin.policies.placement.packing import ALL_NODES, Request, all_free
from twin.policies.placement.spares import choose_spares
from twin.policies.power.loops import limited_speed, work_rate
from twin.scenario.scenario import Scenario
from twin.scenario.site import NodeKind, Placement, Site


class LayoutSearch:
    """Ranks the layouts of jobs that have `parallel: auto`."""

    def __init__(
        self, scenario: Scenario, site: Site, layout: FabricLayout, jobs: Sequence[Job]
    ) -> None:
        self._scenario = scenario
        self._free = all_free(site)
        # A cut link makes a job wait or go elsewhere, whatever its layout.
        slow_links = tuple(part for part in scenario.fabric.degraded if part.share)
        fabric = scenario.fabric.model_copy(update={"degraded": slow_links})
        self._routes = Routes(fabric, site, layout)
        self._rule = Locality(self._routes).placer(scenario.scheduler.placement)
        self._domains = Domains(self._routes, self._rule)
        self._wiring = cache(self._wiring_of)
        self._spares = 0
        if scenario.failures and scenario.failures.spares:
            spares = choose_spares(site, scenario.failures.spares, jobs, scenario.services)
            self._spares = spares.home

    def ranking(self, job: Job, gpus: int, kind: NodeKind, nodes: int) -> list[Timed]:
        """Rank a job's layouts on these nodes of one kind. It is empty if the job has no room."""
        request = Request(0, 0, 0, (), nodes, ((kind.gpus_per_node, nodes),), bool(job.nodes))
        for within in (~self._spares, ALL_NODES):  # a job that has failed may take spares
            placement = self._rule(self._free, request, gpus, within)
            if placement:
                break
        else:
            return []
        wirings: dict[tuple[int, int], Wiring] = {}

        def wiring_for(layout: ModelLayout) -> Wiring:
            key = (layout.tp, block_gpus(layout))  # all that its segments depend on
            if key not in wirings:
                segments = self._domains.segments(layout, kind)
                aligned = self._domains.align(placement, segments, self._free, request, within)
                wirings[key] = self._wiring(aligned)
            return wirings[key]

        speed = limited_speed(kind.gpu, self._scenario.power.gpu_limit_w)
        rate = work_rate(speed, job.profile.memory_bound or 0.0)
        return fastest_layouts(job.profile, gpus, kind.gpu.base, wiring_for, rate)

    def _wiring_of(self, placement: Placement) -> Wiring:
        return Wiring.of(self._routes.of(placement), self._routes.spec.latency_ns / SECOND)
