"""One rank's mean step, and its exact split into five classes of time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from twin.core.errors import InputError
from twin.core.units import seconds
from twin.importers.profiles.events import (
    COMMUNICATION,
    COMPUTE,
    INPUT_COPY,
    OTHER_COPY,
    TraceEvents,
)
from twin.importers.profiles.intervals import Intervals, Span, covered_us

# Each instant goes to the first of these that applies.
CLASSES = ("compute", "communication", "copy", "data_wait", "host")

_MICROSECOND_S = 1e-6
_NOTICEABLE_SHARE = 0.1  # of the steps' span; a smaller flaw in a trace gets no warning
# Of the usual step. A loop that ends while the profiler records leaves a last step without work.
_CUT_STEP_SHARE = 0.1
_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(\.0)?")
_ACTIVITIES = "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]"
_SEE_GUIDE = "docs/profiles.md has the ten lines that record a trace."


@dataclass(frozen=True)
class RankProfile:
    """What one trace says of a step. Times and sizes are means for one step."""

    rank: int | None
    world_size: int | None
    gpu: str | None
    gpu_memory_bytes: int | None
    gpus_in_node: int | None  # that the process could see
    steps: int
    step_s: float
    shares: Mapping[str, float]  # of the step, in each of `CLASSES`
    collective_s: float  # in collectives' kernels, whether or not compute hides them
    input_copy_s: float  # the part of `copy` that goes from the host to the GPU
    loader_has_workers: bool | None
    collective_bytes: Mapping[str, float]  # by kind, of those that join all the ranks
    has_subgroups: bool  # whether other collectives join only some of the ranks
    gradient_bytes: float  # 0 if the trace does not say
    warnings: tuple[str, ...]


def rank_profile(events: TraceEvents, header: Mapping[str, Any]) -> RankProfile:
    """Split the span of the steps. `header` has the trace's keys other than its events."""
    _require_steps_and_gpu_work(events)
    steps = len(events.steps)
    span = Span(
        min(step.start_us for step in events.steps.values()),
        max(step.end_us for step in events.steps.values()),
    )
    devices = _devices_busiest_first(events, span)
    work = _GpuWork(events, devices[0] if devices else None, span)
    shares = _shares(work, events.data_waits)
    if not shares["compute"]:
        cause = "no kernel computes on the GPU during its steps."
        raise InputError(cause, f"Record whole training steps with {_ACTIVITIES}. {_SEE_GUIDE}")

    distributed = header.get("distributedInfo")
    world_size = _whole_number(distributed, "world_size") or None
    collective_bytes = events.messages.collective_bytes(span, world_size or 1)
    gpus = _gpus(header)
    gpu = gpus.get(work.device) or next(iter(gpus.values()), None)
    step_s = fmean(step.length_us for step in events.steps.values()) * _MICROSECOND_S
    kernels_us = work.covered_us(COMPUTE, COMMUNICATION)
    input_copy_us = work.covered_us(COMPUTE, COMMUNICATION, INPUT_COPY) - kernels_us
    return RankProfile(
        rank=_whole_number(distributed, "rank"),
        world_size=world_size,
        gpu=gpu["name"].encode(errors="replace").decode() if gpu else None,
        gpu_memory_bytes=_whole_number(gpu, "totalGlobalMem"),
        gpus_in_node=len(gpus) or None,
        steps=steps,
        step_s=step_s,
        shares=shares,
        collective_s=work.covered_us(COMMUNICATION) / span.length_us * step_s,
        input_copy_s=input_copy_us / span.length_us * step_s,
        loader_has_workers=events.loader_has_workers,
        collective_bytes={kind: size / steps for kind, size in collective_bytes.items()},
        has_subgroups=events.messages.has_subgroups(world_size or 1),
        gradient_bytes=events.messages.gradient_bytes(span) / steps,
        warnings=tuple(_warnings(events, work, len(devices))),
    )


@dataclass(frozen=True)
class _GpuWork:
    """The work of one GPU, on all its streams."""

    events: TraceEvents
    device: int | None
    span: Span

    def intervals(self, *activities: int) -> list[Intervals]:
        return [
            intervals
            for (device, activity), intervals in self.events.gpu_work.items()
            if device in (self.device, None) and activity in activities
        ]

    def covered_us(self, *activities: int) -> float:
        return covered_us(self.intervals(*activities), self.span)


def _shares(work: _GpuWork, data_waits: Intervals) -> dict[str, float]:
    """Each class has the time that it adds to what the classes before it cover."""
    all_work = work.intervals(COMPUTE, COMMUNICATION, INPUT_COPY, OTHER_COPY)
    totals_us = (
        work.covered_us(COMPUTE),
        work.covered_us(COMPUTE, COMMUNICATION),
        covered_us(all_work, work.span),
        covered_us([*all_work, data_waits], work.span),
        work.span.length_us,
    )
    shares = {}
    before_us = 0.0
    for name, total_us in zip(CLASSES, totals_us, strict=True):
        shares[name] = max(total_us - before_us, 0) / work.span.length_us
        before_us = total_us
    return shares


def _require_steps_and_gpu_work(events: TraceEvents) -> None:
    lacks = []
    remedies = []
    if not any(step.length_us for step in events.steps.values()):
        lacks.append("no steps (ProfilerStep#)")
        remedies.append(
            "Give torch.profiler.profile a schedule, record the CPU too, and call prof.step()"
            " after each training step."
        )
    if not events.gpu_work:
        lacks.append("no GPU events")
        remedies.append(f"Record with {_ACTIVITIES}, on AMD GPUs too.")
    if lacks:
        raise InputError(f"the trace has {' and '.join(lacks)}.", " ".join([*remedies, _SEE_GUIDE]))


def _devices_busiest_first(events: TraceEvents, span: Span) -> list[int]:
    devices = {
        device for device, activity in events.gpu_work if device is not None and activity == COMPUTE
    }
    return sorted(devices, key=lambda each: -_GpuWork(events, each, span).covered_us(COMPUTE))


def _whole_number(section: object, key: str) -> int | None:
    value = section.get(key) if isinstance(section, dict) else None
    found = _WHOLE_NUMBER.fullmatch(str(value))  # a tool that rewrote the trace may give "8" or 8.0
    return int(found[1]) if found else None


def _gpus(header: Mapping[str, Any]) -> dict[int | None, dict[str, Any]]:
    """The properties of each GPU that has a name, by its number."""
    devices = header.get("deviceProperties")
    if not isinstance(devices, list):
        return {}
    return {
        _whole_number(device, "id"): device
        for device in devices
        if isinstance(device, dict) and isinstance(device.get("name"), str)
    }


def _warnings(events: TraceEvents, work: _GpuWork, device_count: int) -> Iterator[str]:
    span = work.span
    noticeable_us = _NOTICEABLE_SHARE * span.length_us
    if device_count > 1:
        yield (
            f"The process computes on {device_count} GPUs. The figures are those of the busiest,"
            f" GPU {work.device}."
        )
    between_steps_us = span.length_us - sum(step.length_us for step in events.steps.values())
    if between_steps_us > noticeable_us:
        yield (
            f"{seconds(between_steps_us * _MICROSECOND_S)} lies between the steps, and counts in"
            " the shares. Record consecutive steps, with repeat=1."
        )
    *earlier, last = sorted(events.steps.values())
    usual_us = median(step.length_us for step in earlier) if earlier else 0
    if last.length_us < _CUT_STEP_SHARE * usual_us:
        yield (
            f"The last step takes only {seconds(last.length_us * _MICROSECOND_S)}, against"
            f" {seconds(usual_us * _MICROSECOND_S)} for the others, so the mean step is too short."
            " Train on until the profiler's schedule has ended."
        )
    last_end_us = max(max(each.ends_us) for each in work.intervals(COMPUTE, COMMUNICATION))
    if last_end_us - span.end_us > noticeable_us:
        yield (
            f"The GPU works on for {seconds((last_end_us - span.end_us) * _MICROSECOND_S)} after"
            " the last step, which is left out. The host runs ahead of the GPU, so real steps may"
            " be longer than these. Record more steps."
        )
