"""`twin inspect`: the format of a file, and what it holds."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options, terminal
from twin.core.units import POWER, RATE, SIZE, digits, roughly, seconds

# A key ends in its unit. The first suffix that matches is used.
_FORMATS: dict[str, Callable[[float], str]] = {
    "_bytes_per_s": lambda rate: roughly(rate, RATE),
    "_bytes": lambda size: roughly(size, SIZE),
    "_s": seconds,
    "_w": lambda watts: roughly(watts, POWER),
}
_PROFILE_HEADING = ("kind", "gpu", "rank", "world_size", "steps", "mean_step_s")
_STEP_PARTS = {
    "compute": "compute",
    "communication": "exposed communication",
    "copy": "memory copies",
    "data_wait": "waiting for data",
    "host": "waiting for the host",
}


def inspect(
    path: Annotated[Path, typer.Argument(metavar="FILE")], as_json: options.Json = False
) -> None:
    """Say what is in a trace, a config, a topology file or a log."""
    import twin.study.inspect

    result = twin.study.inspect.inspect(path)
    lines = _profile_lines(result) if "shares" in result else _lines(result)
    terminal.print_result(result, as_json, lines, result["warnings"])


def _lines(result: terminal.Result) -> Iterator[str]:
    """A line for each single value. Only --json shows the lists and mappings."""
    for key, value in result.items():
        if isinstance(value, str | int | float):
            name, text = _name_and_text(key, value)
            yield f"{name.replace('_', ' ')}: {text}"


def _profile_lines(profile: terminal.Result) -> Iterator[str]:
    """Where the mean step of a profiler trace goes, and which rank the others wait for."""
    yield from _lines({key: profile[key] for key in _PROFILE_HEADING})
    rows = [
        (_STEP_PARTS[name], seconds(share * profile["mean_step_s"]), f"{share:.1%}")
        for name, share in profile["shares"].items()
    ]
    yield from ("", *terminal.table(rows), "")
    if profile["straggler"] is not None:
        yield (
            f"Rank {profile['straggler']} is the straggler: the others are in collectives for"
            f" {seconds(profile['straggler_wait_s'])} longer each step. It exceeds them most in"
            f" {_STEP_PARTS[profile['straggler_cause']]}."
        )
    elif len({each["rank"] for each in profile["ranks"]}) > 1:
        yield "None of these ranks keeps the others waiting."
    yield from profile["notes"]


def _name_and_text(key: str, value: str | float) -> tuple[str, str]:
    if isinstance(value, str):
        return key, value
    for suffix, write in _FORMATS.items():
        if key.endswith(suffix):
            return key.removesuffix(suffix), write(value)
    if isinstance(value, int):
        return key, f"{value:,}"
    return key, digits(value)
