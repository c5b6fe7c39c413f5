"""The engine's entry point: simulate, run the side simulations, and summarise."""

from twin.engine.failure_test import run_failure_test
from twin.engine.fixed_load import FixedLoad, conditions_from, site_cap_w
from twin.engine.rerun import waits_if_moved_ns
from twin.engine.settings import DEFAULT_SETTINGS, Settings
from twin.engine.simulation import Progress, Simulation
from twin.engine.site_load import HeaviestLoad
from twin.engine.stress_test import StressTest, with_lowest_cap
from twin.engine.summary.backtest import backtest, can_backtest
from twin.engine.summary.record import make_record
from twin.models.jobs import Job
from twin.policies.scheduling.admission import PreparedRun
from twin.results.outcomes import JobState
from twin.results.record import Record
from twin.scenario.site import Placement


def run(
    prepared: PreparedRun, progress: Progress | None = None, settings: Settings = DEFAULT_SETTINGS
) -> Record:
    """Simulate a prepared scenario, and return everything that the run leaves behind."""
    has_record = can_backtest(prepared)
    waits_ns = None
    # This comes first, since the summary reads the fabric as the last run left it. Users' own
    # functions may remember what they have seen, so they get one run only.
    if has_record and not prepared.plugins:
        waits_ns = waits_if_moved_ns(prepared, settings)
    simulation = Simulation(prepared, settings)
    simulation.run(progress)
    stability = None
    worst_case = None
    heaviest = simulation.datacenter.load.heaviest
    if heaviest:
        time_ns = max(heaviest.time_ns, prepared.scenario.warmup_ns)
        conditions = with_lowest_cap(prepared.scenario, time_ns)
        test = StressTest(prepared, _jobs_of(heaviest, prepared), conditions, heaviest.services)
        stability = test.predict_stability()
        worst_case = test.run_worst_case(settings.stress_test_iterations)
    _complete_grid_check(simulation, settings)
    record = make_record(simulation, stability, worst_case)
    if has_record and (figures := backtest(simulation, waits_ns)):
        record.summary["backtest"] = figures
    return record


def _complete_grid_check(simulation: Simulation, settings: Settings) -> None:
    """Add what the utility would see after the last job, and if the largest job failed."""
    prepared = simulation.prepared
    datacenter = simulation.datacenter
    grid = datacenter.trace.grid
    if not grid:
        return
    outcomes = simulation.runner.outcomes.values()
    if not any(outcome.state is JobState.RUNNING for outcome in outcomes):
        grid.rest_after(datacenter.meter.power_w)

    moment = datacenter.load.with_largest_job
    if moment:
        time_ns = max(moment.time_ns, prepared.scenario.warmup_ns)
        conditions = max(conditions_from(prepared.scenario, time_ns), key=site_cap_w)
        load = FixedLoad(prepared, _jobs_of(moment, prepared), conditions, moment.services)
        verdict = datacenter.trace.swing(datacenter.jobs_were_coupled)["verdict"]
        in_phase = verdict in ("locked", "started_together")
        grid.add_failure(run_failure_test(load, in_phase, settings.stress_test_iterations))


def _jobs_of(moment: HeaviestLoad, prepared: PreparedRun) -> list[tuple[Job, Placement]]:
    return [(prepared.jobs[job], placement) for job, placement in sorted(moment.jobs)]
