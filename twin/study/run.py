"""Run one scenario."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from twin.core.errors import InputError
from twin.core.gc_tuning import rarely_collected
from twin.engine import run as engine
from twin.engine.settings import DEFAULT_SETTINGS, WITH_STABILITY_MAP, Settings
from twin.policies.plugins import Plugins
from twin.policies.scheduling.admission import PreparedRun
from twin.results.record import Record, write_record
from twin.scenario.scenario import Scenario, located
from twin.scenario.scheduler import POLICY_NAMES
from twin.study.execution.plugins import require_permission
from twin.study.load import origin_of
from twin.study.prepare.fabric import read_layout
from twin.study.prepare.model_jobs import lay_out_models
from twin.study.prepare.outages import read_outages
from twin.study.prepare.power import check_power, service_limit_warnings
from twin.study.prepare.run_limits import require_feasible
from twin.study.prepare.tariff import read_rates
from twin.study.prepare.workload import read_work
from twin.study.report import Reported

Progress = Callable[[float], None]  # told now and then what share is done


class RunResult(Record, Reported):
    """The result of one run: a `summary` mapping, and `jobs` and `power` as DataFrames.

    `save` writes it as a folder with a report.

    >>> import twin
    >>> result = twin.run(twin.load("replay"))
    >>> len(result.jobs) == result.summary["jobs"]["submitted"]
    True
    """

    summary: dict[str, Any]  # type: ignore[assignment]  # a plain dict, for users' type checkers

    def _write(self, folder: Path) -> None:
        write_record(self, folder)


@rarely_collected()
def run(
    scenario: Scenario, *, progress: Progress | None = None, stability_map: bool = False
) -> RunResult:
    """Simulate a scenario. `progress` is called now and then with the share that is done.

    `stability_map` adds the map of stable delays and gains, which takes a second or two.

    >>> import twin
    >>> result = twin.run(twin.load("replay"))
    >>> result.summary["jobs"]["completed"]
    240
    >>> list(result.jobs.columns[:4])
    ['name', 'gpus', 'submit_s', 'start_s']
    """
    settings = WITH_STABILITY_MAP if stability_map else DEFAULT_SETTINGS
    return simulate(prepare(scenario), progress, settings)


@rarely_collected()
def prepare(scenario: Scenario) -> PreparedRun:
    """Read the scenario's trace and check its jobs: all that can fail before a run."""
    warnings: list[str] = []
    plugins = origin_of(scenario).plugins  # none of them runs before `simulate`
    _check_policy(scenario, plugins)
    check_power(scenario, plugins)
    warnings += service_limit_warnings(scenario)
    rates = read_rates(scenario, warnings)
    scenario = read_outages(scenario, warnings)
    layout = read_layout(scenario, warnings)
    scenario, jobs = read_work(scenario, warnings)
    with fabric_errors_located(scenario):
        jobs = lay_out_models(scenario, layout, jobs, warnings)
        prepared = PreparedRun(scenario, layout, jobs, warnings, plugins, rates)
    require_feasible(prepared)
    return prepared


def _check_policy(scenario: Scenario, plugins: Plugins) -> None:
    policy = scenario.scheduler.policy
    if policy not in POLICY_NAMES and policy not in plugins:
        cause = f"is {policy}, a function that a Python program gave."
        remedy = "Give the function again as an override, or name its file as FILE.py:NAME."
        raise located(scenario, ("scheduler", "policy"), InputError(cause, remedy))


def simulate(
    prepared: PreparedRun, progress: Progress | None, settings: Settings = DEFAULT_SETTINGS
) -> RunResult:
    require_permission(prepared.plugins)
    with fabric_errors_located(prepared.scenario), rarely_collected():
        return RunResult.of(engine.run(prepared, progress, settings))


@contextmanager
def fabric_errors_located(scenario: Scenario) -> Iterator[None]:
    """Give the `fabric` key as the place of a solver's error. The solvers see only a graph."""
    try:
        yield
    except InputError as error:
        if error.place:
            raise
        raise located(scenario, ("fabric",), error) from None
