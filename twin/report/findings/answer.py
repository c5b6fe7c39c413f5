"""The form in which a run or a study answers its question, for the terminal and for the page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from twin.core.errors import first_few
from twin.report.scorecard import Entry, Measure, Rows
from twin.results.tidy import figure

StudySummary = Mapping[str, Any]  # as in comparison.json, sweep.json and so on

_MAX_NOTES = 12  # more would push the charts off the first screens


class KeyFigure(NamedTuple):
    """One of the large figures on a first screen."""

    label: str  # "Mean wait"
    value: str  # "12 min"
    note: str = ""  # "against 40 min with fifo"


class NextStep(NamedTuple):
    """What the reader should do next, and a whole command that does it."""

    purpose: str
    command: str


@dataclass(frozen=True)
class Answer:
    """What a run or a study found, as sentences, figures and tables."""

    findings: list[str]  # the first is one sentence that answers the question
    tables: dict[str, Rows]  # by heading
    variants: Sequence[Entry]  # whose warnings and assumptions apply
    question: str = ""
    key_figures: Sequence[KeyFigure] = ()  # three to five
    next_step: NextStep | None = None
    brief: Rows = field(default_factory=list)  # the terminal's table; by default, the key figures
    measure: Measure | None = None  # by which the variants are ranked
    chosen: int | None = None  # the index in `variants` of the one that the answer names
    tied: Sequence[int] = ()  # the others that cannot be told from it
    barred: Mapping[int, str] = field(default_factory=dict)  # those that cannot win, and why
    slurm_lines: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by remedy

    @property
    def accuracy(self) -> str:
        """Say how far fast-forwarding may have moved the figures. It is empty if it cannot have."""
        runs = [run for variant in self.variants for run in variant["runs"] if run]
        errors = []
        for name in ("utilization", "energy"):
            worst = max((figure(run, f"accuracy.{name}") or 0 for run in runs), default=0)
            if worst:
                errors.append(f"{name} by {_error_text(worst)}")
        if not errors:
            return ""
        return f"Fast-forwarding may have changed {' and '.join(errors)} of the value shown."

    def warnings(self, study: StudySummary) -> list[str]:
        """List the study's own warnings, then those of its runs."""
        return [*study.get("warnings", ()), *notes(self.variants, "warnings")]


def _error_text(share: float) -> str:
    """Round up, so that a small error is not shown as none."""
    return f"up to {math.ceil(round(share * 10_000, 6)) / 100:g}%"


def notes(variants: Sequence[Entry], key: str) -> list[str]:
    """List the runs' "warnings" or "assumptions", each once.

    A note that applies to only some of the variants names them.
    """
    variants = [variant for variant in variants if any(variant["runs"])]
    labels_by_note: dict[str, list[str]] = {}
    for variant in variants:
        runs = [run for run in variant["runs"] if run]
        for note in dict.fromkeys(note for run in runs for note in run[key]):
            labels_by_note.setdefault(note, []).append(variant["label"])
    lines = []
    for note, labels in labels_by_note.items():
        if len(labels) == len(variants):
            lines.append(note)
        else:
            lines.append(f"With {first_few(labels)}: {note}")
    if len(lines) <= _MAX_NOTES:
        return lines
    return [*lines[:_MAX_NOTES], f"The summaries have {len(lines) - _MAX_NOTES:,} more {key}."]
