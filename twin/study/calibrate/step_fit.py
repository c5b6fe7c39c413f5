"""Fitting each job's `speed_factor` or `compute` to its measured step time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from scipy.optimize import brentq

from twin.core.errors import InputError, first_few, shown, suggest
from twin.core.time import SECOND
from twin.core.units import TIME, exactly, seconds
from twin.importers.benchmarks.step_log import StepTime
from twin.models.job_plan import JobPlan
from twin.models.llm.layout import ModelLayout
from twin.policies.placement.packing import all_free
from twin.policies.power.loops import limited_speed, work_rate
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.model import FASTEST, SLOWEST
from twin.scenario.scenario import Scenario
from twin.scenario.site import nodes_of

_MOST_USUAL_FACTOR = 1.5  # either way; no published run is that far from its prediction
_MOST_USUAL_MFU = 0.75  # published runs reach 0.65
_MOST_USUAL_COMPUTE_FACTOR = 10  # either way; `compute` may be a rough guess, but not by a unit
_FP8_SPEEDUP = 2  # over the rated 16-bit FLOP/s
_MISMATCH_REMEDY = (
    "Check that the job's GPUs, batch, sequence length and fabric are those of the run."
)


class MeasuredStep(NamedTuple):
    """A step time from a log, matched to a job of the scenario."""

    path: Path
    job_index: int  # in the scenario's list
    step_s: float


class FittedSetting(NamedTuple):
    """A fitted value, with its dotted key and the logs that it rests on."""

    key: str
    value: object
    logs: list[Path]


class IsolatedJob:
    """A measured job, alone on the empty cluster, under `power.gpu_limit` but no cap."""

    def __init__(self, prepared: PreparedRun, log_path: Path, job_index: int) -> None:
        self._prepared = prepared
        self._log_path = log_path
        self._profile = prepared.scenario.jobs[job_index]
        self.name = self._profile.name
        if self._profile.parallel == "auto":
            remedy = "Give it the layout of the run that wrote the log."
            raise self.error("has parallel: auto, so its layout may not be the log's.", remedy)
        for request in prepared.requests:
            self._job = prepared.jobs[request.id]
            if self._job.profile is self._profile:
                break
        else:
            raise self.error("never runs in this scenario.", "Run twin check to see why.")
        gpus, _ = request.estimates[0]
        placement = prepared.placer(all_free(prepared.site), request, gpus, -1)
        assert placement  # an admitted job fits the empty cluster
        self._placement = placement
        self.gpu = prepared.site.kind_of(nodes_of(placement)).gpu
        self._speed = limited_speed(self.gpu, prepared.scenario.power.gpu_limit_w)
        if self.plan().cut_off:
            raise self.error("cannot reach all its nodes.", "Check fabric.degraded.")

    def error(self, cause: str, remedy: str) -> InputError:
        """Make an error that names the job and its log."""
        return InputError(f"job {self.name} {cause}", remedy, str(self._log_path))

    def plan(self, **changes: float) -> JobPlan:
        """Plan the job, with these fields of its profile changed."""
        job = replace(self._job, profile=self._profile.model_copy(update=changes), pace=1.0)
        return self._prepared.plan(job, self._placement)

    def step_s(self, **changes: float) -> float:
        """Predict the step time, with these fields of the job's profile changed.

        Checkpoints are left out, as they are from the median of a log.
        """
        return self.step_s_at(self._speed, None, **changes)

    def step_s_at(self, speed: float, memory_bound: float | None, **changes: float) -> float:
        """The same at a clock speed, with a memory-bound share or else the job's own."""
        if memory_bound is None:
            memory_bound = self._profile.memory_bound or 0.0
        rate = work_rate(speed, memory_bound)
        plan = self.plan(**changes)
        limited = replace(
            plan,
            compute_ns=round(plan.compute_ns / rate),
            straggle_ns=round(plan.straggle_ns / rate),
            overlap_ns=round(plan.overlap_ns / rate),
        )
        return limited.period_ns / SECOND


def match_jobs(scenario: Scenario, path: Path, times: Sequence[StepTime]) -> Iterator[MeasuredStep]:
    """Match each step time of a log to a job of the scenario.

    A time that names no job is of the only job with a model, or else of the only one to iterate.
    """
    jobs = {index: job for index, job in enumerate(scenario.jobs) if job.iterates}
    if not jobs:
        cause = "it holds step times, but no job of the scenario has iterations."
        raise InputError(cause, "Give a job a model, or compute.", str(path))
    index_by_name = {name: index for index, job in jobs.items() for name in (job.name, *job.names)}
    likely = [index for index, job in jobs.items() if job.model]
    if not likely:
        likely = list(jobs)
    for time in times:
        if time.job is None:
            if len(likely) > 1:
                names = first_few(jobs[index].name for index in likely)
                remedy = "Give a CSV with the columns job and step_time_s."
                raise InputError(f"it does not say which job it is of: {names}.", remedy, str(path))
            yield MeasuredStep(path, likely[0], time.step_s)
        elif time.job in index_by_name:
            yield MeasuredStep(path, index_by_name[time.job], time.step_s)
        else:
            cause = f"it names {shown(time.job)}, which is not a job with iterations."
            remedy = suggest(time.job, [job.name for job in jobs.values()])
            raise InputError(cause, remedy, str(path))


def fit(
    prepared: PreparedRun, measured: Sequence[MeasuredStep], warnings: list[str]
) -> Iterator[FittedSetting]:
    """Fit each measured job to the median of its step times."""
    steps_by_job = defaultdict[int, list[MeasuredStep]](list)
    for step in measured:
        steps_by_job[step.job_index].append(step)
    for index, steps in steps_by_job.items():
        job = IsolatedJob(prepared, steps[0].path, index)
        step_s = median(step.step_s for step in steps)
        logs = [step.path for step in steps]
        layout = job.plan().layout
        if layout:
            factor = _fit_speed_factor(job, layout, step_s, warnings)
            yield FittedSetting(f"jobs.{index}.speed_factor", factor, logs)
        else:
            compute = exactly(_fit_compute_ns(job, step_s, warnings), TIME)
            yield FittedSetting(f"jobs.{index}.compute", compute, logs)


def _fit_compute_ns(job: IsolatedJob, step_s: float, warnings: list[str]) -> int:
    def predict_s(compute_ns: float) -> float:
        return job.step_s(compute_ns=compute_ns)

    compute_ns = round(_solve(job, predict_s, step_s, fastest=1, slowest=2 * SECOND * step_s))
    if not 1 / _MOST_USUAL_COMPUTE_FACTOR <= step_s / job.step_s() <= _MOST_USUAL_COMPUTE_FACTOR:
        warnings.append(_far_from_prediction(job.name, step_s, job.step_s()))
    return compute_ns


def _far_from_prediction(name: str, step_s: float, predicted_s: float) -> str:
    return (
        f"A step of {seconds(step_s)} is far from the {seconds(predicted_s)} predicted for {name}."
        f" {_MISMATCH_REMEDY}"
    )


def _fit_speed_factor(
    job: IsolatedJob, layout: ModelLayout, step_s: float, warnings: list[str]
) -> float:
    def predict_s(speed_factor: float) -> float:
        return job.step_s(speed_factor=speed_factor)

    mfu = layout.mfu(step_s)
    most_mfu = _FP8_SPEEDUP if layout.precision == "fp8" else 1
    if mfu > most_mfu:
        need = f"{mfu:.0%} of the GPUs' rated 16-bit FLOP/s"
        raise job.error(f"would need {need} for a step of {seconds(step_s)}.", _MISMATCH_REMEDY)
    factor = _solve(job, predict_s, step_s, FASTEST, SLOWEST)
    if not 1 / _MOST_USUAL_FACTOR <= factor <= _MOST_USUAL_FACTOR:
        warnings.append(_far_from_prediction(job.name, step_s, predict_s(1)))
    elif mfu > _MOST_USUAL_MFU * most_mfu:
        warnings.append(
            f"A step of {seconds(step_s)} gives {job.name} an MFU of {mfu:.0%}, far above that of"
            f" published runs. {_MISMATCH_REMEDY}"
        )
    return factor


def _solve(
    job: IsolatedJob,
    predict_s: Callable[[float], float],
    step_s: float,
    fastest: float,
    slowest: float,
) -> float:
    """Find, to six digits, the argument at which `predict_s` gives `step_s`."""
    least_s = predict_s(fastest)
    most_s = predict_s(slowest)
    out_of_reach = f"at any speed, so a step of {seconds(step_s)} is out of reach."
    if step_s > most_s:
        raise job.error(f"takes at most {seconds(most_s)} {out_of_reach}", _MISMATCH_REMEDY)
    if step_s <= least_s:
        raise job.error(f"takes over {seconds(least_s)} {out_of_reach}", _MISMATCH_REMEDY)
    root = brentq(lambda argument: predict_s(argument) - step_s, fastest, slowest, rtol=1e-8)
    return float(f"{root:.6g}")
