"""All of a scenario's jobs and services, with their files read."""

from collections.abc import Mapping, Sequence

from twin.core.errors import InputError, first_few
from twin.core.time import HOUR, SECOND
from twin.core.units import seconds
from twin.importers.traces.demand import read_demand
from twin.models.generator import generate
from twin.models.jobs import Job, listed
from twin.models.offered_load import offered_load
from twin.scenario.scenario import Scenario, fills_a_feed, located
from twin.scenario.service import Service
from twin.scenario.site import Site
from twin.scenario.workload import Workload
from twin.study.prepare.traced_jobs import traced_jobs


def read_work(scenario: Scenario, warnings: list[str]) -> tuple[Scenario, list[Job]]:
    """Return the scenario with its services' demand read, and all its batch jobs."""
    site = Site.of(scenario.cluster)
    jobs = list(listed(scenario.jobs))
    if scenario.trace:
        jobs += traced_jobs(scenario, scenario.trace, site, warnings)
    if scenario.workload:
        jobs += _generated_jobs(scenario, scenario.workload, site)
        if not jobs and not scenario.services:
            error = InputError("draws no job with this seed.", "Raise a rate, or the span.")
            raise located(scenario, ("workload",), error)
    if any(service.demand.file for service in scenario.services):
        scenario = _with_demand_read(scenario, jobs, warnings)
    if not fills_a_feed(scenario):
        warnings += _overload_warnings(offered_load(scenario, site, jobs))
    return scenario, jobs


def _generated_jobs(scenario: Scenario, workload: Workload, site: Site) -> list[Job]:
    span_ns = workload.span_ns
    if not span_ns:
        span_ns = scenario.duration_ns
    assert span_ns  # a scenario with neither is refused when it is loaded
    try:
        return list(generate(workload, span_ns, site.gpus, scenario.seed))
    except InputError as error:
        raise located(scenario, ("workload",), error) from None


def _with_demand_read(scenario: Scenario, jobs: Sequence[Job], warnings: list[str]) -> Scenario:
    end_ns = scenario.duration_ns
    if not end_ns:
        end_ns = max(job.submit_ns for job in jobs)
    indexes = range(len(scenario.services))
    services = tuple(_read_service(scenario, index, end_ns, warnings) for index in indexes)
    return scenario.model_copy(update={"services": services})


def _read_service(scenario: Scenario, index: int, end_ns: int, warnings: list[str]) -> Service:
    """Return a service with a list of GPU counts in place of its demand file."""
    service = scenario.services[index]
    demand = service.demand
    if not demand.file:
        return service
    traffic = read_demand(demand.file)
    try:
        gpus = traffic.gpus(demand.every_ns, demand.per_request_ns)
    except InputError as error:
        raise located(scenario, ("services", index, "demand"), error) from None
    warnings += traffic.warnings
    cycle_ns = len(gpus) * demand.every_ns
    if end_ns > cycle_ns:
        warning = (
            f"{demand.file.name} covers {seconds(traffic.span_s)}, so the demand of "
            f"{service.name} repeats every {seconds(cycle_ns / SECOND)}"
        )
        if cycle_ns % (24 * HOUR):
            warning += ", out of step with the day"
        warnings.append(f"{warning}.")
    demand = demand.model_copy(update={"gpus": gpus, "file": None, "per_request_ns": None})
    return service.model_copy(update={"demand": demand})


def _overload_warnings(loads: Mapping[str | None, float]) -> list[str]:
    """Warn if work arrives faster than it can be done. `loads` is by pool; None is the cluster."""
    overloads = {pool: load for pool, load in loads.items() if round(load, 2) > 1}
    if not overloads:
        return []
    if None in overloads:
        where = f"the cluster: the work asks for {overloads[None]:.0%} of its GPU time"
    else:
        worst_first = sorted(overloads, key=lambda pool: -overloads[pool])
        pools = first_few(f"{pool} ({overloads[pool]:.0%})" for pool in worst_first)
        where = f"the GPU time of a pool: {pools}"
    return [f"The offered load exceeds {where}. The backlog grows, so waits depend on the span."]
