"""`twin compare`: several variants or stored runs, side by side."""

from pathlib import Path
from typing import Annotated

import typer

import twin
from twin.cli import options, terminal
from twin.cli.settings import variations


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SCENARIO...", help="Files, bundled scenarios or run folders."),
    ],
    vary: options.Vary = None,
    goal: options.Goal = None,
    settings: options.Settings = None,
    seed: options.Seed = None,
    seeds: options.Seeds = 1,
    workers: options.Workers = None,
    allow_code: options.AllowCode = False,
    out: options.Out = None,
    no_report: options.NoReport = False,
    open_report: options.Open = False,
    as_json: options.Json = False,
) -> None:
    """Compare variants of a scenario on the same random draws.

    One scenario without --vary is compared under fifo, backfill and constraint_aware.
    A slurm scenario is compared under recorded, slurm, fifo and constraint_aware.
    """
    from twin.core import interrupt

    # A run folder is simulated again if it stands alone, or if an option changes its scenario.
    changed = bool(vary or settings) or seed is not None or seeds > 1
    use_stored_runs = len(sources) > 1 and not changed
    by_source: dict[str, twin.Scenario | twin.RunResult] = {}
    for source in sources:
        if use_stored_runs and Path(source, "summary.json").is_file():
            by_source[source] = twin.read(source)
        else:
            by_source[source] = options.load_scenario(source, settings, seed, allow_code)
    if len(by_source) < len(sources):
        raise twin.InputError("a scenario is named twice.", "Name each once.")

    first = by_source[sources[0]]
    folder = options.output_folder(out, f"{_name(first)}-compare")
    compared: twin.Scenario | dict[str, twin.Scenario | twin.RunResult] = by_source
    if len(sources) == 1 and isinstance(first, twin.Scenario):
        compared = first
    processes = options.worker_count(workers)
    with terminal.progress_bar() as progress, interrupt.deferred():
        result = twin.compare(
            compared, variations(vary), goal=goal, seeds=seeds, workers=processes, progress=progress
        )
    result.save(folder, report=not no_report)
    terminal.study(result, as_json, options.deliver(folder, no_report, open_report))
    simulated = any(isinstance(each, twin.Scenario) for each in by_source.values())
    if simulated and result.summary["partial"]:
        raise KeyboardInterrupt  # the Ctrl-C that was deferred


def _name(source: "twin.Scenario | twin.RunResult") -> str:
    if isinstance(source, twin.Scenario):
        return source.name
    return str(source.summary["name"])
