"""A finished simulation as a record: its summary and its tables."""

from twin.core.time import HOUR, SECOND
from twin.engine.simulation import Simulation
from twin.engine.summary import bill, jobs, power, tables
from twin.engine.summary.accuracy import accuracy
from twin.engine.summary.assumptions import assumptions
from twin.engine.summary.layouts import layout_rankings
from twin.engine.summary.warnings import warnings
from twin.models.ledger import CLASSES, DOWN, FREE, STRANDED, classes_left_out
from twin.results.outcomes import Balance
from twin.results.record import FORMAT, Record
from twin.results.summary import Cost, Stability, Summary, WorstCase
from twin.scenario.scenario import resolved_yaml
from twin.scenario.site import Site


def make_record(
    run: Simulation, stability: Stability | None, worst_case: WorstCase | None
) -> Record:
    """Read the results out of a simulation that has run, and add those of its stress test."""
    left_out = classes_left_out(job.profile for job in run.prepared.jobs)
    columns_left_out = [f"{name}_gpu_s" for name in left_out]
    summary = _summary(run, stability, worst_case)
    for name in left_out:
        del summary["gpu_seconds"][name]
    jobs_table = jobs.jobs_table(
        run.prepared, run.runner.outcomes, run.scheduler.waits, run.marks["end"].time_ns
    )
    power_tables = tables.power_tables(run.datacenter.trace)
    power_tables["power"] = bill.with_prices(power_tables["power"], run)
    return Record(
        bill.with_bill(summary, run),
        resolved_yaml(run.prepared.scenario),
        jobs=bill.with_job_bills(jobs_table, run).drop(columns=columns_left_out),
        ledger=tables.ledger_table(run.timeline).drop(columns=columns_left_out),
        services=tables.services_table(run.scheduler.services),
        links=tables.links_table(run),
        breaches=tables.breaches_table(run),
        failures=tables.failures_table(run),
        **power_tables,
    )


def _summary(run: Simulation, stability: Stability | None, worst_case: WorstCase | None) -> Summary:
    scenario = run.prepared.scenario
    site = run.prepared.site
    end = run.marks["end"]
    gpu_seconds = {"total": end.total_ns / SECOND}
    for name, time_ns in zip(CLASSES, end.gpu_ns, strict=True):
        gpu_seconds[name] = time_ns / SECOND
    unmet_ns = sum(service.ledger().unmet_ns for service in run.scheduler.services)
    job_figures = jobs.job_figures(run.prepared, run.runner.outcomes, run.scheduler.waits)
    power_figures = power.power_figures(run, stability, worst_case)
    facility_figures = power.facility_figures(run.datacenter)
    stated_error = accuracy(run)
    summary = Summary(
        format=FORMAT,
        name=scenario.name,
        partial=run.interrupted,
        seed=scenario.seed,
        policy=scenario.scheduler.policy,
        gpus=site.gpus,
        simulated_s=end.time_ns / SECOND,
        gpu_seconds=gpu_seconds,
        utilization=end.utilization,
        utilization_to_last_submit=run.marks["last_submit"].utilization,
        occupancy=_occupancy(end),
        priority_weighted_gpu_s=run.marks["horizon"].weighted_ns / SECOND,
        cost=_cost(site, end),
        jobs=job_figures,
        models=jobs.model_figures(run.runner.outcomes, end.total_ns / site.gpus / SECOND),
        recorded=jobs.recorded_waits(run.prepared, run.runner.outcomes),
        services={"unmet_gpu_s": unmet_ns / SECOND},
        failures=_failures(run),
        power=power_figures,
        facility=facility_figures,
        start_date=scenario.start_date.isoformat() if scenario.start_date else None,
        calibrated=scenario.calibrated or {},
        traced=scenario.trace is not None,
        assumptions=assumptions(run.prepared, run.runner.outcomes),
        warnings=warnings(run, job_figures, power_figures, facility_figures, stated_error),
        accuracy=stated_error,
    )
    if rankings := layout_rankings(run.prepared, run.runner.outcomes):
        summary["layouts"] = rankings
    return summary


def _failures(run: Simulation) -> dict[str, int] | None:
    if not run.failures:
        return None
    return {"nodes": run.failures.count, **run.scheduler.elastic.resizes}


def _occupancy(end: Balance) -> float | None:
    if not end.total_ns:
        return None
    unheld_ns = end.gpu_ns[FREE] + end.gpu_ns[STRANDED] + end.gpu_ns[DOWN]
    return 1 - unheld_ns / end.total_ns


def _cost(site: Site, end: Balance) -> Cost:
    cost = Cost(total=None, per_useful_gpu_hour=None)
    if site.price_per_hour is not None and end.total_ns:
        cost["total"] = site.price_per_hour * end.total_ns / site.gpus / HOUR
        if end.utilization:
            cost["per_useful_gpu_hour"] = site.price_per_hour / site.gpus / end.utilization
    return cost
