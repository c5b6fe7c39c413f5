"""`twin init`: a scenario from the user's own files."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options, terminal


def init(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Your files, or folders, in any order.")
    ],
    out: Annotated[
        Path, typer.Option("--out", metavar="SCENARIO", help="Where to write the new scenario.")
    ],
    as_json: options.Json = False,
) -> None:
    """Write a scenario from Slurm's files, a trace or a model's config."""
    from twin.study.init import scenario

    result = scenario.init(paths, out)
    terminal.print_result(result, as_json, _lines(result), result["warnings"])


def _lines(result: terminal.Result) -> Iterator[str]:
    notes = {
        "Taken from": [f"{Path(each['file']).name}: {each['gave']}" for each in result["taken"]],
        "Guessed": result["guessed"],
        "Not modelled": result["not_modelled"],
    }
    for heading, sentences in notes.items():
        if sentences:
            yield f"{heading}:"
            yield from (f"  {sentence}" for sentence in sentences)
    yield ""
    yield f"Scenario: {result['scenario']}"
    yield f"Next: twin run {shlex.quote(result['scenario'])}"
