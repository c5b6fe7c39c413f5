"""Keeps the parallel groups of a model inside NVLink domains."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from twin.core import masks
from twin.models.jobs import Job
from twin.models.llm.layout import ModelLayout
from twin.models.llm.segments import segment_sizes
from twin.network.fabric import Routes
from twin.network.topology import Tier
from twin.policies.placement.locality import Placer
from twin.policies.placement.packing import FreeGpus, Request, all_free, packed
from twin.scenario.jobs import Profile
from twin.scenario.site import NodeKind, Placement, gpus_of, nodes_of

Aligner = Callable[[Placement, FreeGpus, Request, int], Placement]
"""Corrects a placement, given the free GPUs, the job and the nodes that it may use."""


class Domains:
    """Corrects a rule's placements, so that each NVLink domain has whole segments of a model.

    It never makes a job wait. If the free GPUs allow nothing better, the rule's placement stays.
    """

    def __init__(self, routes: Routes, rule: Placer) -> None:
        self._routes = routes
        self._rule = rule
        # Profiles are slow to hash, so they go by identity; each entry keeps its own alive.
        self._segments: dict[tuple[int, int, int], tuple[tuple[int, ...], Profile]] = {}
        self._on_empty_cluster = cache(self._align_on_empty_cluster)

    def aligner(self, jobs: Sequence[Job]) -> Aligner:
        """Return the correction for any of these jobs. A request's id is its index in `jobs`."""

        def align(placement: Placement, free: FreeGpus, request: Request, within: int) -> Placement:
            job = jobs[request.id]
            if not job.profile.model:
                return placement
            return self.align(placement, self._segments_of(job, placement), free, request, within)

        return align

    def placer(self, jobs: Sequence[Job]) -> Placer:
        """Return the rule with that correction."""
        if not any(job.profile.model for job in jobs):
            return self._rule
        align = self.aligner(jobs)

        def place(free: FreeGpus, request: Request, gpus: int, within: int) -> Placement | None:
            placement = self._rule(free, request, gpus, within)
            return placement and align(placement, free, request, within)

        return place

    def on_empty_cluster(
        self, job: Job, placement: Placement, request: Request, within: int
    ) -> Placement:
        """Correct a placement that the rule made while nothing runs."""
        segments = self._segments_of(job, placement)
        return self._on_empty_cluster(placement, segments, request, within)

    def segments(self, layout: ModelLayout, kind: NodeKind) -> tuple[int, ...]:
        """List the sizes of segment for a layout on a kind of node, the best first."""
        nodes_per_domain = 1
        if self._routes.domains_of(kind):
            nodes_per_domain = self._routes.spec.nodes_per_domain
        return tuple(segment_sizes(layout, kind.gpus_per_node, nodes_per_domain))

    def align(
        self,
        placement: Placement,
        segments: Sequence[int],
        free: FreeGpus,
        request: Request,
        within: int,
    ) -> Placement:
        """Move a job, within its kind of node, for the best of the segments that finds room."""
        if request.pinned:
            return placement
        per_node, nodes = request.kind_of(placement)
        domains = self._routes.domains_of(self._kind_of(placement))
        for segment in segments:
            if _holds_whole_segments(placement, domains, segment):
                break
            # The rule sees only the free GPUs that make whole segments.
            if domains:
                usable = free
                vacant = free[per_node] & nodes & within
                kind = (per_node, _nodes_of_segments(vacant, domains, segment // per_node))
            else:
                usable = _gpus_of_segments(free, segment)
                kind = (per_node - per_node % segment, nodes)
            narrowed = request._replace(kinds=(kind,))
            for rule in (self._rule, packed):  # `spread` deals out single nodes
                moved = rule(usable, narrowed, gpus_of(placement), within)
                if moved and _holds_whole_segments(moved, domains, segment):
                    return moved
        return placement

    def _align_on_empty_cluster(
        self, placement: Placement, segments: tuple[int, ...], request: Request, within: int
    ) -> Placement:
        return self.align(placement, segments, all_free(self._routes.site), request, within)

    def _segments_of(self, job: Job, placement: Placement) -> tuple[int, ...]:
        kind = self._kind_of(placement)
        gpus = job.size_on(placement)
        key = (id(job.profile), gpus, id(kind))
        if key not in self._segments:
            self._segments[key] = (self.segments(job.layout_on(gpus, kind), kind), job.profile)
        return self._segments[key][0]

    def _kind_of(self, placement: Placement) -> NodeKind:
        return self._routes.site.kind_of(nodes_of(placement))


def _holds_whole_segments(placement: Placement, domains: Tier | None, segment: int) -> bool:
    """Without `domains`, each node is one."""
    if not domains:
        return all(gpus % segment == 0 for gpus, _ in placement)
    gpus_by_domain = Counter[int]()
    for gpus, nodes in placement:
        for first_node, count in domains.counts(nodes):
            gpus_by_domain[first_node] += gpus * count
    return all(gpus % segment == 0 for gpus in gpus_by_domain.values())


def _nodes_of_segments(vacant: int, domains: Tier, segment_nodes: int) -> int:
    """Keep as many vacant nodes of each domain as make whole segments."""
    kept = 0
    for first_node, count in domains.counts(vacant):
        kept |= masks.lowest(vacant >> first_node, count - count % segment_nodes) << first_node
    return kept


def _gpus_of_segments(free: FreeGpus, segment: int) -> FreeGpus:
    """Keep as many free GPUs of each node as make whole segments."""
    rounded = [0] * len(free)
    for gpus, nodes in enumerate(free):
        rounded[gpus - gpus % segment] |= nodes
    return tuple(rounded)
