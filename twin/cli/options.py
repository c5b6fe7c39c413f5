"""The arguments and options that several commands share, and what they mean."""

from pathlib import Path
from typing import Annotated

import typer

import twin
from twin.cli.settings import overrides

_MAX_DEFAULT_WORKERS = 16  # each holds a whole run in memory

Source = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a bundled scenario's name.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Replace a value, as in jobs.llm.gpus=16. Repeatable."
    ),
]
Vary = Annotated[
    list[str] | None,
    typer.Option("--vary", metavar="KEY=A,B", help="A key and the values to try. Repeatable."),
]
Goal = Annotated[
    str | None,
    typer.Option(
        "--goal",
        metavar="GOAL",
        help="What to improve: throughput, wait, swing or cost. Default: the scenario's goal.",
    ),
]
Seed = Annotated[int | None, typer.Option("--seed", help="Replace the scenario's seed.")]
Seeds = Annotated[
    int,
    typer.Option("--seeds", min=1, metavar="N", help="Run N seeds, starting at the scenario's."),
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=1,
        metavar="N",
        help=f"Processes to use. Default: one for each core, up to {_MAX_DEFAULT_WORKERS}.",
    ),
]
AllowCode = Annotated[
    bool, typer.Option("--allow-code", help="Run the plugins (Python files) in the scenario.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="FOLDER", help="A new or empty folder. Default: one under reports/."
    ),
]
NoReport = Annotated[
    bool, typer.Option("--no-report", help="Store the results without the HTML report.")
]
Open = Annotated[bool, typer.Option("--open", help="Show the report in the browser.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def load_scenario(
    source: str, settings: list[str] | None, seed: int | None, allow_code: bool = False
) -> "twin.Scenario":
    """Load SCENARIO with --set and --seed applied."""
    return twin.load(source, overrides(settings, seed), allow_code=allow_code)


def worker_count(workers: int | None) -> int:
    """Apply the default to --workers."""
    from twin.study.execution.processes import usable_cores

    if workers is not None:
        return workers
    return min(usable_cores(), _MAX_DEFAULT_WORKERS)


def output_folder(out: Path | None, default_name: str) -> Path:
    """Apply the default to --out, and check the folder now, so that a long run is not wasted."""
    from twin.results.folder import default_folder, require_vacant

    folder = out or default_folder(default_name)
    require_vacant(folder)
    return folder


def deliver(folder: Path, no_report: bool, open_report: bool) -> str:
    """Open the report if --open asks for it, and return the line that says where the result is."""
    if no_report:
        return f"Results: {folder}"
    report = folder / "report.html"
    if open_report:
        import webbrowser

        webbrowser.open(report.resolve().as_uri())
    return f"Report: {report}"
