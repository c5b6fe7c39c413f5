"""Lays out every job that is given as a model, on any GPUs that it may get."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from twin.core.errors import InputError, first_few
from twin.models.jobs import Job, Rankings
from twin.models.llm.layout import ModelLayout
from twin.models.llm.planning import lay_out, layout_warnings
from twin.network.topology import FabricLayout
from twin.scenario.fields import KeyedError
from twin.scenario.scenario import Scenario, located, profiles
from twin.scenario.site import NodeKind, Site
from twin.study.prepare.auto_layouts import LayoutSearch


class _Allocation(NamedTuple):
    gpus: int
    kind: NodeKind
    nodes: int  # of that kind, that the job may use


def lay_out_models(
    scenario: Scenario, fabric: FabricLayout, jobs: list[Job], warnings: list[str]
) -> list[Job]:
    """Check each job's layout on every allocation that it may get, and add to `warnings`.

    Return the jobs. Those with `parallel: auto` now have their fastest layouts.
    """
    keys_by_profile = {id(profile): keys for keys, profile in profiles(scenario) if profile.model}
    if not keys_by_profile:
        return jobs
    site = Site.of(scenario.cluster)
    search = LayoutSearch(scenario, site, fabric, jobs)
    rankings_by_profile = defaultdict[int, Rankings](dict)
    names_by_doubt = defaultdict[str, list[str]](list)
    for job in _distinct_model_jobs(jobs):
        name = getattr(job.profile, "name", job.name)
        rankings = rankings_by_profile[id(job.profile)]
        allocations = _possible_allocations(job, site)
        for allocation in allocations:
            try:
                layout = _layout(job, allocation, search, rankings)
            except KeyedError as error:
                keys = (*keys_by_profile[id(job.profile)], *error.keys)
                raise located(scenario, keys, _explained(error, allocation, allocations)) from None
            for doubt in layout_warnings(layout) if layout else ():
                names_by_doubt[doubt].append(name)
    for doubt, names in names_by_doubt.items():
        warnings.append(warning_about("job", dict.fromkeys(names), doubt))
    return [
        replace(job, rankings=rankings_by_profile[id(job.profile)])
        if job.profile.parallel == "auto"
        else job
        for job in jobs
    ]


def _layout(
    job: Job, allocation: _Allocation, search: LayoutSearch, rankings: Rankings
) -> ModelLayout | None:
    """The job's own layout, or the fastest. A search adds its result to `rankings`."""
    gpus, kind, nodes = allocation
    if job.profile.parallel != "auto":
        return lay_out(job.profile, gpus, kind.gpu.base)
    key = (gpus, kind.nodes)
    if not rankings.get(key):
        rankings[key] = search.ranking(job, gpus, kind, nodes)
    return rankings[key][0].layout if rankings[key] else None


def warning_about(noun: str, names: Collection[str], predicate: str) -> str:
    """Write "Job a has ..." for one name, or "Each of jobs a, b has ..." for several."""
    if len(names) == 1:
        return f"{noun.capitalize()} {first_few(names)} {predicate}"
    return f"Each of {noun}s {first_few(names)} {predicate}"


def _distinct_model_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Keep the first of each set of jobs that share a profile, sizes and a pool."""
    first_of_set = {
        (id(job.profile), job.sizes, job.pool): job for job in reversed(jobs) if job.profile.model
    }
    return list(reversed(first_of_set.values()))


def _possible_allocations(job: Job, site: Site) -> list[_Allocation]:
    """List each size that the job may get, with each kind of node that there is enough of."""
    nodes = site.allowed(job.pool, job.profile.gpu)
    if job.nodes:
        nodes &= sum(1 << node for node in job.nodes)
    return [
        _Allocation(gpus, kind, nodes & kind.nodes)
        for gpus in job.sizes
        for kind in site.kinds
        if site.gpus_in(nodes & kind.nodes) >= gpus
    ]


def _explained(
    error: KeyedError, failed: _Allocation, allocations: Sequence[_Allocation]
) -> InputError:
    """Add to an error which allocation failed, if the job may get several."""
    remedy = error.remedy
    if len({allocation.gpus for allocation in allocations}) > 1:
        remedy += f" The job may get {failed.gpus:,} GPUs; each of its sizes must work."
    if len({allocation.kind.gpu.base for allocation in allocations}) > 1:
        remedy += f" The job may run on {failed.kind.gpu.base}; its key gpu keeps it to one kind."
    return InputError(error.cause, remedy)
