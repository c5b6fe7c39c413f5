"""The layouts that `parallel: auto` chose, and their runners-up."""

from collections.abc import Iterator, Mapping
from typing import Any

from twin.core.units import digits, seconds
from twin.report.formatting import percent
from twin.report.scorecard import Rows
from twin.results.record import Record
from twin.results.summary import LayoutRanking, RankedLayout
from twin.scenario.accelerators import GIB

_DEGREES = ("tp", "cp", "pp", "dp", "ep", "etp")
_OTHER_CHOICES = ("virtual_pp", "sharding", "micro_batch", "recompute")
_MOST_SENTENCES = 3  # the table has all jobs


def _rankings(run: Record) -> list[LayoutRanking]:
    return run.summary.get("layouts", [])


def layout_findings(run: Record) -> Iterator[str]:
    """Name each chosen layout, and say how far behind the next one is."""
    for ranking in _rankings(run)[:_MOST_SENTENCES]:
        best, *others = ranking["layouts"]
        text = (
            f"The fastest layout of {ranking['job']} on {ranking['gpus']:,} GPUs is"
            f" {_degrees(best['layout'])}, at {seconds(best['step_s'])} a step."
        )
        if others and _slower(others[0], best) == percent(0):
            text += " The next is as fast."
        elif others:
            text += f" The next is {_slower(others[0], best)} slower."
        yield text


def _slower(other: RankedLayout, best: RankedLayout) -> str:
    return percent(other["step_s"] / best["step_s"] - 1)


def layout_table(run: Record) -> Rows:
    """A row for each ranked layout, with the keys that give it."""
    rows = []
    for ranking in _rankings(run):
        for ranked in ranking["layouts"]:
            choices = ranked["layout"]
            memory_share = ranked["memory_bytes"] / ranking["gpu_memory_bytes"]
            rows.append(
                [
                    f"{ranking['job']}: {_degrees(choices)}",
                    seconds(ranked["step_s"]),
                    f"{digits(ranked['memory_bytes'] / GIB)} GiB ({memory_share:.0%})",
                    *(str(choices[name]) for name in _OTHER_CHOICES),
                ]
            )
    if not rows:
        return []
    return [["Layout", "Step", "Least memory", *_OTHER_CHOICES], *rows]


def _degrees(choices: Mapping[str, Any]) -> str:
    """Write the degrees that differ from their defaults, and always `dp`."""
    defaults = {"tp": 1, "cp": 1, "pp": 1, "ep": 1, "etp": choices["tp"]}
    named = [name for name in _DEGREES if choices[name] != defaults.get(name)]
    return ", ".join(f"{name} {choices[name]}" for name in named)
