"""How the commands print. Results go to stdout; progress and warnings go to stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twin.report.findings.answer import Answer
    from twin.study.study_result import Study

Result = Mapping[str, Any]  # what --json prints

_MOST_SLURM_LINES = 4
_BAR_DELAY_S = 1.0  # a shorter run needs no progress bar


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """Give a function that takes the share of the work done, and shows it on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Simulating", total=1)
    start_s = time.monotonic()

    def update(share: float) -> None:
        bar.update(task, completed=share)
        if time.monotonic() - start_s > _BAR_DELAY_S:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def print_result(
    result: Result, as_json: bool, lines: Iterable[str], warnings: Iterable[str] = ()
) -> None:
    """Print each warning once, then either the result as JSON or the lines of text."""
    for warning in dict.fromkeys(warnings):
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps(result, indent=2, default=str))
    else:
        print("\n".join(lines))


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Format rows as lines, with the first column aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()


def study(result: "Study", as_json: bool, last_line: str) -> None:
    """Print a study's answer."""
    from twin.report.findings.studies import ANSWERS

    summary = result.summary
    runs = [(variant.label, variant.runs[0]) for variant in result.variants]
    answer = ANSWERS[result.KIND](summary, runs)
    print_result(summary, as_json, [*answer_lines(answer), last_line], answer.warnings(summary))


def answer_lines(answer: "Answer") -> list[str]:
    """Write the first screen of a report as text: the answer, a small table, and the next step."""
    lines = [answer.question, *answer.findings[:2], ""]
    if answer.brief:
        lines += [*table(answer.brief), ""]
    elif answer.key_figures:
        figures = table([(each.label, each.value) for each in answer.key_figures])
        notes = (each.note for each in answer.key_figures)
        lines += [*map("  ".join, zip(figures, notes, strict=True)), ""]
    for title, slurm_lines in answer.slurm_lines.items():
        lines += [f"To {title}:", *(f"  {line}" for line in slurm_lines[:_MOST_SLURM_LINES])]
        if len(slurm_lines) > _MOST_SLURM_LINES:
            lines.append(f"  The report has {len(slurm_lines) - _MOST_SLURM_LINES:,} more lines.")
    if answer.slurm_lines:
        lines.append("")
    if answer.accuracy:
        lines.append(answer.accuracy)
    if answer.next_step and answer.next_step.command:
        lines += [f"Next: {answer.next_step.purpose}", f"  {answer.next_step.command}"]
    return lines
