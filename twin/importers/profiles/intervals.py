"""Intervals of time in compact arrays, and the time that they cover together."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from twin.core.arrays import Floats


class Span(NamedTuple):
    """A stretch of a trace's clock."""

    start_us: float
    end_us: float

    @property
    def length_us(self) -> float:
        return self.end_us - self.start_us


class Intervals:
    """Intervals that may overlap, in any order. Each takes 16 bytes."""

    def __init__(self) -> None:
        self.starts_us = array("d")
        self.ends_us = array("d")

    def add(self, span: Span) -> None:
        self.starts_us.append(span.start_us)
        self.ends_us.append(span.end_us)


def covered_us(parts: Iterable[Intervals], span: Span) -> float:
    """The time within the span that lies in at least one interval."""
    parts = list(parts)
    starts_us = _sorted_within(span, [part.starts_us for part in parts])
    ends_us = _sorted_within(span, [part.ends_us for part in parts])
    # Which end belongs to which start does not change what is covered. With both in order, each
    # interval adds what lies beyond the end of the one before.
    np.maximum(starts_us[1:], ends_us[:-1], out=starts_us[1:])
    ends_us -= starts_us
    return float(ends_us.sum())


def _sorted_within(span: Span, parts: "list[array[float]]") -> Floats:
    times_us = np.concatenate([np.zeros(0), *map(np.frombuffer, parts)])
    times_us.clip(*span, out=times_us)
    times_us.sort()
    return times_us
