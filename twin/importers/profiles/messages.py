"""The sizes of the collectives and gradients in a trace."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from twin.importers.profiles.intervals import Span

# A scenario's kinds of collective, by a part of PyTorch's names without their underscores.
_KINDS = {
    "allreduce": "allreduce",
    "reducescatter": "reduce_scatter",
    "allgather": "all_gather",
    "alltoall": "all_to_all",
    "send": "point_to_point",
}
# Tensors' types, by their names in C++ and in PyTorch.
_TYPES_BY_BYTES = {
    1: ("bool", "byte", "char", "signed char", "unsigned char"),
    2: ("half", "bfloat16", "short", "short int"),
    4: ("float", "int"),
    8: ("double", "long", "long int"),
}
_BYTES_BY_TYPE = {name: size for size, names in _TYPES_BY_BYTES.items() for name in names}
_MOST_ELEMENTS = 10**15

# The events that give sizes. One collective can be in all of the first three, and the first of
# them that a trace has is used.
_RECORD = "record_param_comms"
_KERNEL = "kernel"
_ANNOTATION = "nccl:"
_GRADIENT = "torch::autograd::AccumulateGrad"
HOST_EVENT_PREFIXES = (_RECORD, _ANNOTATION, _GRADIENT)


class _Series(NamedTuple):
    source: str
    kind: str
    group_size: int | None  # None if the event does not say


class Messages:
    """The time and size of each message, from the events that say them."""

    def __init__(self) -> None:
        self._pairs: dict[_Series, array[float]] = defaultdict(lambda: array("d"))

    def add_host_event(self, name: str, time_us: float, args: Mapping[str, Any]) -> None:
        if name == _RECORD:
            self._add_described(_RECORD, time_us, args)
        elif name == _GRADIENT:
            self._add(_Series(_GRADIENT, "allreduce", None), time_us, _input_bytes(args))
        elif kind := _kind(name):
            self._add(_Series(_ANNOTATION, kind, None), time_us, _input_bytes(args))

    def add_kernel(self, time_us: float, args: Mapping[str, Any]) -> None:
        self._add_described(_KERNEL, time_us, args)

    def collective_bytes(self, span: Span, world_size: int) -> dict[str, float]:
        """The total of each kind of collective among all the ranks, as a scenario counts sizes."""
        totals: dict[str, float] = defaultdict(float)
        for series in self._collectives():
            if series.group_size in (None, world_size):
                size = self._bytes_within(series, span)
                if series.source == _ANNOTATION and series.kind == "all_gather":
                    size *= world_size  # the input is one rank's part of the array
                totals[series.kind] += size
        return {kind: size for kind, size in totals.items() if size}

    def has_subgroups(self, world_size: int) -> bool:
        """Whether some collectives join only a part of the ranks, as in tensor parallelism."""
        return any(1 < (series.group_size or 1) < world_size for series in self._collectives())

    def gradient_bytes(self, span: Span) -> float:
        return sum(
            self._bytes_within(each, span) for each in self._pairs if each.source == _GRADIENT
        )

    def _collectives(self) -> list[_Series]:
        for source in (_RECORD, _KERNEL, _ANNOTATION):
            if found := [series for series in self._pairs if series.source == source]:
                return found
        return []

    def _bytes_within(self, series: _Series, span: Span) -> float:
        times_us, sizes = np.frombuffer(self._pairs[series]).reshape(-1, 2).T
        return float(sizes[(span.start_us <= times_us) & (times_us < span.end_us)].sum())

    def _add_described(self, source: str, time_us: float, args: Mapping[str, Any]) -> None:
        kind = _kind(str(args.get("Collective name")))
        if not kind:
            return
        elements = args.get("Out msg nelems" if kind == "all_gather" else "In msg nelems")
        group_size = args.get("Group size")
        series = _Series(source, kind, group_size if isinstance(group_size, int) else None)
        self._add(series, time_us, _tensor_bytes([elements], args.get("dtype")))

    def _add(self, series: _Series, time_us: float, size: int) -> None:
        if size:
            self._pairs[series].extend((time_us, size))


def _kind(name: str) -> str | None:
    letters = name.lower().replace("_", "")
    if "barrier" in letters:  # NCCL's barrier is named as an all-reduce
        return None
    return next((kind for part, kind in _KINDS.items() if part in letters), None)


def _input_bytes(args: Mapping[str, Any]) -> int:
    """The size of an operator's first input, which only `record_shapes=True` gives."""
    match args:
        case {"Input Dims": [list(shape), *_], "Input type": [type_name, *_]}:
            return _tensor_bytes(shape, type_name)
    return 0


def _tensor_bytes(shape: list[Any], type_name: object) -> int:
    """0 if the trace does not say."""
    if not all(isinstance(length, int) for length in shape):
        return 0
    elements: int = math.prod(shape)
    if not 0 < elements < _MOST_ELEMENTS:
        return 0
    name = str(type_name).lower().removeprefix("c10::")
    if name.startswith("float8"):
        return elements
    return elements * _BYTES_BY_TYPE.get(name, 0)
