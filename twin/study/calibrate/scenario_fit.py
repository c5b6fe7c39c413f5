"""Fitting a whole scenario to logs of any known kind, and measuring the fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from twin.core.errors import InputError
from twin.core.text import InputFile, read_file
from twin.core.time import SECOND
from twin.importers.benchmarks.limit_sweep import is_limit_sweep, read_limit_sweeps
from twin.importers.benchmarks.nccl_log import NcclLog, is_nccl_log, read_nccl_log
from twin.importers.benchmarks.step_log import is_step_log, read_step_log
from twin.importers.telemetry.power_log import is_power_log
from twin.results.folder import require_absent, write_new
from twin.scenario.scenario import Scenario, resolved_yaml
from twin.study.calibrate import limit_fit, nccl_fit, power_fit, step_fit
from twin.study.calibrate.limit_fit import MeasuredSweep, SweptJob
from twin.study.calibrate.step_fit import IsolatedJob, MeasuredStep
from twin.study.run import prepare

_LARGE_BYTES = 2**24  # jobs move large arrays, so an all-reduce's error is taken from this size up
_POOR_FIT_ERROR = 0.3  # a larger relative error is warned of
_ROUNDS = 8  # of fitting steps and sweeps in turn, where each depends on the other


@dataclass
class _Measurements:
    nccl_logs: list[NcclLog] = field(default_factory=list)
    steps: list[MeasuredStep] = field(default_factory=list)
    sweeps: list[MeasuredSweep] = field(default_factory=list)
    power_logs: list[InputFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def calibrate(scenario: Scenario, paths: Sequence[Path], out: Path) -> dict[str, Any]:
    """Fit a scenario to logs, and write the fitted scenario to `out`.

    Return the new `settings`, the errors of the `measurements` before and after, and `warnings`.
    """
    require_absent(out)
    measurements = _read_measurements(scenario, paths)
    warnings = list(measurements.warnings)
    settings, sources = _fit(scenario, measurements, warnings)
    if scenario.calibrated:
        sources = {**scenario.calibrated, **sources}
    fitted = scenario.replace({**settings, "calibrated": sources if sources else None})

    errors_before = _worst_errors(scenario, measurements)
    errors = []
    for path, error in _worst_errors(fitted, measurements).items():
        errors.append({"file": path.name, "error_before": errors_before[path], "error": error})
        if error > _POOR_FIT_ERROR:
            warnings.append(f"The fit misses {path.name} by up to {error:.0%}.")
    write_new(out, resolved_yaml(fitted))
    return {"settings": settings, "measurements": errors, "warnings": warnings}


def _read_measurements(scenario: Scenario, paths: Sequence[Path]) -> _Measurements:
    measurements = _Measurements()
    for path in paths:
        file = read_file(path)
        if is_nccl_log(file.text):
            nccl_log = read_nccl_log(path, file.text)
            measurements.nccl_logs.append(nccl_log)
            measurements.warnings += nccl_log.warnings
        elif is_limit_sweep(file.text):
            content = read_limit_sweeps(file)
            warnings = measurements.warnings
            measurements.sweeps += limit_fit.match_jobs(scenario, path, content.sweeps, warnings)
            warnings += content.warnings
        elif is_step_log(file.text):
            step_log = read_step_log(file)
            measurements.steps += step_fit.match_jobs(scenario, path, step_log.times)
            measurements.warnings += step_log.warnings
        elif is_power_log(file.text):
            measurements.power_logs.append(file)
        else:
            remedy = (
                "Give an nccl-tests log, a training log with step times, a GPU power log, or a"
                " table with the columns gpu_limit and throughput at two limits or more."
            )
            raise InputError("it is not a known measurement.", remedy, str(path))
    return measurements


def _fit(
    scenario: Scenario, measurements: _Measurements, warnings: list[str]
) -> tuple[dict[str, object], dict[str, str]]:
    """Return the fitted settings, and for each the names of the logs that it rests on."""
    settings: dict[str, object] = {}
    sources: dict[str, str] = {}

    def adopt(fitted: Mapping[str, object], logs: Iterable[Path]) -> None:
        names = ", ".join(dict.fromkeys(log.name for log in logs))
        settings.update(fitted)
        sources.update(dict.fromkeys(fitted, names))

    if measurements.nccl_logs:
        fabric_settings, fabric_warnings = nccl_fit.fit(scenario, measurements.nccl_logs)
        adopt(fabric_settings, [log.path for log in measurements.nccl_logs])
        warnings += fabric_warnings
    if measurements.power_logs:
        power_settings, power_warnings = power_fit.fit(scenario, measurements.power_logs)
        adopt(power_settings, [file.path for file in measurements.power_logs])
        warnings += power_warnings
    # A step's time depends on the fabric and on the GPU's power, and a sweep's on the step. Under a
    # limit, the step also depends on the sweep.
    is_circular = measurements.steps and measurements.sweeps and scenario.power.gpu_limit_w
    for _ in range(_ROUNDS if is_circular else 1):
        job_warnings: list[str] = []
        if measurements.steps:
            prepared = prepare(scenario.replace(settings))
            for fitted in step_fit.fit(prepared, measurements.steps, job_warnings):
                adopt({fitted.key: fitted.value}, fitted.logs)
        if measurements.sweeps:
            prepared = prepare(scenario.replace(settings))
            for fitted in limit_fit.fit(prepared, measurements.sweeps, job_warnings):
                adopt({fitted.key: fitted.value}, fitted.logs)
    warnings += job_warnings
    return settings, sources


def _worst_errors(scenario: Scenario, measurements: _Measurements) -> dict[Path, float]:
    """Find the scenario's worst relative error against each log, except those of power."""
    errors = {log.path: _all_reduce_error(log, scenario) for log in measurements.nccl_logs}
    if measurements.steps or measurements.sweeps:
        prepared = prepare(scenario)
        for step in measurements.steps:
            error = abs(IsolatedJob(prepared, step.path, step.job_index).step_s() / step.step_s - 1)
            errors[step.path] = max(error, errors.get(step.path, 0))
        for sweep in measurements.sweeps:
            swept = SweptJob(prepared, sweep)
            error = float(np.abs(swept.misses() / swept.measured).max())
            errors[sweep.path] = max(error, errors.get(sweep.path, 0))
    return errors


def _all_reduce_error(log: NcclLog, scenario: Scenario) -> float:
    fabric = scenario.fabric
    sizes_bytes, measured_s = np.array(log.times_s).T
    reach = nccl_fit.reach_of(log, scenario)
    predicted_s = nccl_fit.predicted_s(log, reach, fabric.nccl, fabric.latency_ns / SECOND)
    errors = np.abs(predicted_s / measured_s - 1)
    is_large = sizes_bytes >= min(_LARGE_BYTES, sizes_bytes.max())
    return float(errors[is_large].max())
