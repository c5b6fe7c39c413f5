"""The engine's entry point: simulate, run the side simulations, and summarise."""

from dataclasses import replace
from functools import partial

from twin.analysis.stability.belief import belief
from twin.engine.failure_test import run_failure_test
from twin.engine.fixed_load import FixedLoad, conditions_from, site_cap_w
from twin.engine.rerun import waits_if_moved_ns
from twin.engine.settings import DEFAULT_SETTINGS, Settings
from twin.engine.simulation import Progress, Simulation
from twin.engine.site_load import HeaviestLoad
from twin.engine.stability_map import stability_map
from twin.engine.stress_test import StressTest, with_lowest_cap
from twin.engine.summary.backtest import backtest, can_backtest
from twin.engine.summary.record import make_record
from twin.models.jobs import Job
from twin.policies.scheduling.admission import PreparedRun
from twin.results.outcomes import JobState
from twin.results.record import Record
from twin.results.summary import Summary
from twin.scenario.site import Placement

_TRIAL_POLLS = 3  # for each iteration of the budget; a few jobs need many periods to lock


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
    _complete_grid_check(simulation, settings)
    record = _stress_tested_record(simulation, settings)
    if has_record and (figures := backtest(simulation, waits_ns)):
        record.summary["backtest"] = figures
    return record


def _stress_tested_record(simulation: Simulation, settings: Settings) -> Record:
    """The run's record, with what theory and side simulations say of its heaviest load."""
    prepared = simulation.prepared
    heaviest = simulation.datacenter.load.heaviest
    if not heaviest:
        return make_record(simulation, None, None)

    time_ns = max(heaviest.time_ns, prepared.scenario.warmup_ns)
    conditions = with_lowest_cap(prepared.scenario, time_ns)
    test = StressTest(prepared, _jobs_of(heaviest, prepared), conditions, heaviest.services)
    iterations = settings.stress_test_iterations
    record = make_record(simulation, test.predict_stability(), test.run_worst_case(iterations))
    _add_belief(record.summary, test, iterations)
    if settings.stability_map_iterations and not simulation.interrupted:
        table = stability_map(test, settings.stability_map_iterations)
        record = replace(record, stability_map=table)
    return record


def _add_belief(summary: Summary, test: StressTest, iterations: int) -> None:
    """If the theory and the run disagree, say which to believe."""
    power = summary["power"]
    theory = power["stability"]
    if not theory:
        return
    run_trial = partial(test.run_from_random_phases, iterations, _TRIAL_POLLS * iterations)
    decision = belief(theory, power["verdict"], summary["simulated_s"], run_trial)
    if decision:
        theory["belief"] = decision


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
