"""Fitting each job's `memory_bound` to its throughput under several power limits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from twin.core.arrays import Floats
from twin.core.errors import InputError, first_few, shown, suggest
from twin.importers.benchmarks.limit_sweep import LimitSweep
from twin.policies.power.loops import limited_speed
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.jobs import MOST_MEMORY_BOUND
from twin.scenario.scenario import Scenario
from twin.study.calibrate.step_fit import FittedSetting, IsolatedJob

_DECIMALS = 3
_LARGE_MISS = 0.05  # of the throughput at the highest limit


class MeasuredSweep(NamedTuple):
    """A sweep from a file, matched to a job of the scenario."""

    path: Path
    job_index: int  # in the scenario's list
    throughputs: dict[float, float]


def match_jobs(
    scenario: Scenario, path: Path, sweeps: Sequence[LimitSweep], warnings: list[str]
) -> list[MeasuredSweep]:
    """Match a file's sweeps to jobs by name. A sweep that names none is of the only job."""
    jobs = list(enumerate(scenario.jobs))
    if not jobs:
        cause = "it is a sweep of the power limit, but the scenario lists no jobs."
        raise InputError(cause, "Fit a scenario that lists the job that was measured.", str(path))
    index_by_name: dict[str | None, int] = {
        name: index for index, job in jobs for name in (job.name, *job.names)
    }
    if len(jobs) == 1:
        index_by_name[None] = 0
    names = [job.name for job in scenario.jobs]
    unknown = [sweep.job for sweep in sweeps if sweep.job not in index_by_name]
    if None in unknown:
        cause = f"it does not say which job it is of: {first_few(names)}."
        raise InputError(cause, "Name each row's job in a column job.", str(path))
    if len(unknown) == len(sweeps):
        cause = f"it names {shown(unknown[0])}, which is not a job of the scenario."
        raise InputError(cause, suggest(unknown[0], names), str(path))
    if unknown:
        left_out = first_few(map(str, unknown))
        warnings.append(f"{path.name} also has sweeps of {left_out}, which the scenario lacks.")
    known = [sweep for sweep in sweeps if sweep.job in index_by_name]
    return [MeasuredSweep(path, index_by_name[sweep.job], sweep.throughputs) for sweep in known]


class SweptJob:
    """A job alone on the cluster, at those limits of a sweep that its GPU can follow."""

    def __init__(self, prepared: PreparedRun, sweep: MeasuredSweep) -> None:
        self.sweep = sweep
        self.job = IsolatedJob(prepared, sweep.path, sweep.job_index)
        gpu = self.job.gpu
        least_w = gpu.communication_power_w if gpu.power_exponent else np.inf
        self.limits_w = [limit_w for limit_w in sweep.throughputs if limit_w > least_w]
        self._speeds = [limited_speed(gpu, limit_w) for limit_w in self.limits_w]
        if len(set(self._speeds)) < 2:
            raise self.job.error(
                "has no two limits at which twin gives its GPUs different speeds.",
                f"Measure at a limit between their communication_power of"
                f" {gpu.communication_power_w:g} W and their compute_power of"
                f" {gpu.compute_power_w:g} W, and at a higher one.",
            )
        self.measured = np.array([sweep.throughputs[limit_w] for limit_w in self.limits_w])

    def misses(self, memory_bound: float | None = None) -> Floats:
        """The predicted throughput less the measured one, at each limit."""
        steps_s = np.array([self.job.step_s_at(speed, memory_bound) for speed in self._speeds])
        return np.asarray(steps_s[-1] / steps_s - self.measured)


def fit(
    prepared: PreparedRun, sweeps: Sequence[MeasuredSweep], warnings: list[str]
) -> Iterator[FittedSetting]:
    """Fit each measured job to all its sweeps, by least squares."""
    by_job = defaultdict[int, list[SweptJob]](list)
    for sweep in sweeps:
        by_job[sweep.job_index].append(SweptJob(prepared, sweep))
    for index, swept in by_job.items():
        memory_bound = _best_share(swept)
        for each in swept:
            warnings += _doubts(each, memory_bound)
        paths = [each.sweep.path for each in swept]
        yield FittedSetting(f"jobs.{index}.memory_bound", memory_bound, paths)


def _best_share(swept: Sequence[SweptJob]) -> float:
    def sum_squares(memory_bound: float) -> float:
        return sum(float((each.misses(memory_bound) ** 2).sum()) for each in swept)

    best = minimize_scalar(sum_squares, bounds=(0, MOST_MEMORY_BOUND), method="bounded")
    return round(float(best.x), _DECIMALS)


def _doubts(swept: SweptJob, memory_bound: float) -> Iterator[str]:
    file = swept.sweep.path.name
    too_low = [f"{each:g} W" for each in swept.sweep.throughputs if each not in swept.limits_w]
    if too_low:
        yield (
            f"{file}: twin has no speed for {swept.job.name} at {first_few(too_low)}, which is not"
            " above communication_power. The fit leaves that out."
        )
    misses = np.abs(swept.misses(memory_bound))
    if misses.max() > _LARGE_MISS:
        yield (
            f"{file}: the fit misses the throughput of {swept.job.name} at"
            f" {swept.limits_w[misses.argmax()]:g} W by {100 * misses.max():.0f} points."
            " Check the job's communication, and the GPU's compute_power and power_exponent."
        )
