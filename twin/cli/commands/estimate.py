"""`twin estimate`: iteration times from the shapes of models and their hardware."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options, terminal
from twin.core.units import digits, seconds

_HEADINGS = (
    "run",
    "iteration",
    "compute",
    "bubble",
    "communication",
    "MFU",
    "tokens/s",
    "least memory",
    "recompute",
)


def estimate(
    source: Annotated[
        Path, typer.Argument(metavar="RUNS.csv", help="A model, layout and GPU in each row.")
    ],
    as_json: options.Json = False,
) -> None:
    """Predict iteration times from model shape and hardware."""
    import twin.study.estimate

    result = twin.study.estimate.estimate(source)
    rows = [_HEADINGS, *map(_row, result["runs"])]
    chosen = [_chosen_layout(run) for run in result["runs"] if "parallel" in run]
    terminal.print_result(result, as_json, [*terminal.table(rows), *chosen], result["warnings"])


def _chosen_layout(run: terminal.Result) -> str:
    choices = ", ".join(f"{key} {value}" for key, value in run["layout"].items())
    return f"The fastest layout of run {run['id']}: {choices}."


def _row(run: terminal.Result) -> tuple[str, ...]:
    from twin.scenario.accelerators import GIB

    iteration_s = run["step_s"]
    return (
        run["id"],
        seconds(iteration_s),
        f"{run['compute_s'] / iteration_s:.0%}",
        f"{run['bubble_s'] / iteration_s:.0%}",
        f"{run['communication_s'] / iteration_s:.0%}",
        f"{run['mfu']:.0%}",
        digits(run["tokens_per_s"]),
        f"{digits(run['memory_bytes'] / GIB)} GiB",
        run["layout"]["recompute"],
    )
