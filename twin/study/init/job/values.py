"""Measured values as a scenario gives them, with no more digits than mean something."""

import numpy as np

_DIGITS = 4


def _rounded(number: float) -> str:
    return np.format_float_positional(number, _DIGITS, fractional=False, trim="-")


def rounded_time(time_s: float) -> str:
    return f"{_rounded(round(time_s * 1e3, 6))} ms"  # to whole nanoseconds


def rounded_size(size_bytes: float) -> str:
    return f"{_rounded(size_bytes / 1e6)} MB"


def share(part: float, whole: float) -> float:
    return round(min(max(part / whole, 0.0), 1.0), _DIGITS)
