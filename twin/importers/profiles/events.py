"""Sorts the events of a trace into steps, the GPU's work and the host's waits for data."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from twin.core.errors import InputError, shown
from twin.importers.profiles.intervals import Intervals, Span
from twin.importers.profiles.messages import HOST_EVENT_PREFIXES, Messages

# What a GPU can be doing. An input copy goes from the host to the GPU.
COMPUTE, COMMUNICATION, INPUT_COPY, OTHER_COPY = range(4)

_STEP = "ProfilerStep#"
_LOADER = "enumerate(DataLoader)"
_HOST_PREFIXES = (_STEP, _LOADER, *HOST_EVENT_PREFIXES)
_COPY_CATEGORIES = ("memcpy", "memset", "gpu_memcpy", "gpu_memset")
_GPU_CATEGORIES = ("kernel", *_COPY_CATEGORIES)
_REPEATED_ON_THE_GPU = "gpu_user_annotation"
# Only at the start of a word: "FuncClamp" has the same letters. RCCL also runs MSCCL's kernels.
_COLLECTIVE_KERNEL = re.compile(r"(?<![a-z])(nccl|rccl|msccl)", re.IGNORECASE)
_INPUT_COPY = re.compile("HtoD|HostToDevice")
_LATEST_US = 1e19  # beyond any clock


class TraceEvents:
    """What twin keeps of one rank's events."""

    def __init__(self) -> None:
        self.steps: dict[str, Span] = {}  # by name, since several threads may mark one step
        self.data_waits = Intervals()
        self.loader_has_workers: bool | None = None
        self.messages = Messages()
        # By the GPU's number, which is None if an event has none, and by what it does.
        self.gpu_work: dict[tuple[int | None, int], Intervals] = defaultdict(Intervals)

    def add(self, event: object) -> None:
        if not isinstance(event, dict) or event.get("ph") != "X":  # "X" has a duration
            return
        category = str(event.get("cat")).lower()
        name = str(event.get("name"))
        if category in _GPU_CATEGORIES:
            self._add_gpu_work(category, name, _span(event), _args(event))
        elif name.startswith(_HOST_PREFIXES) and category != _REPEATED_ON_THE_GPU:
            self._add_host_work(name, _span(event), _args(event))

    def _add_gpu_work(self, category: str, name: str, span: Span, args: Mapping[str, Any]) -> None:
        activity = _activity(category, name)
        device = args.get("device")
        self.gpu_work[device if isinstance(device, int) else None, activity].add(span)
        if activity == COMMUNICATION:
            self.messages.add_kernel(span.start_us, args)

    def _add_host_work(self, name: str, span: Span, args: Mapping[str, Any]) -> None:
        if name.startswith(_STEP):
            known = self.steps.get(name, span)
            self.steps[name] = Span(
                min(known.start_us, span.start_us), max(known.end_us, span.end_us)
            )
        elif name.startswith(_LOADER):
            self.data_waits.add(span)
            if "MultiProcessing" in name:
                self.loader_has_workers = True
            elif "SingleProcess" in name:
                self.loader_has_workers = False
        else:
            self.messages.add_host_event(name, span.start_us, args)


@lru_cache(maxsize=4096)  # kernels' names are long, and few
def _activity(category: str, name: str) -> int:
    if category in _COPY_CATEGORIES:
        return INPUT_COPY if _INPUT_COPY.search(name) else OTHER_COPY
    return COMMUNICATION if _COLLECTIVE_KERNEL.search(name) else COMPUTE


def _span(event: Mapping[str, Any]) -> Span:
    try:
        start_us = float(event["ts"])
        length_us = float(event["dur"])
        if abs(start_us) < _LATEST_US and abs(length_us) < _LATEST_US:
            # The profiler gives a negative duration to an event whose end it missed.
            return Span(start_us, start_us + max(length_us, 0))
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    cause = f"the event {shown(event.get('name'))} has no usable ts and dur."
    raise InputError(cause, "Give the trace as PyTorch wrote it.")


def _args(event: Mapping[str, Any]) -> Mapping[str, Any]:
    args = event.get("args")
    return args if isinstance(args, dict) else {}
