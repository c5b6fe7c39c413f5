"""The `twin` command: its subcommands, grouped by task, and `--version`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import twin
from twin.cli.commands.advise import advise
from twin.cli.commands.analyze import analyze
from twin.cli.commands.bounds import bounds, verify
from twin.cli.commands.calibrate import calibrate
from twin.cli.commands.check import check
from twin.cli.commands.compare import compare
from twin.cli.commands.estimate import estimate
from twin.cli.commands.examples import examples
from twin.cli.commands.init import init
from twin.cli.commands.inspect import inspect
from twin.cli.commands.plan import plan
from twin.cli.commands.report import report
from twin.cli.commands.run import run
from twin.cli.commands.schema import schema
from twin.cli.commands.size import size
from twin.cli.commands.sweep import sweep
from twin.cli.commands.timeline import timeline

# In the order in which a new user needs them. `--help` shows the first line of each docstring.
_COMMANDS_BY_TASK: dict[str, tuple[Callable[..., None], ...]] = {
    "Write a scenario": (examples, check, schema),
    "Run a scenario": (run, report, timeline),
    "Answer a question with many runs": (compare, sweep, advise, size),
    "Use data from your own cluster": (init, inspect, analyze, calibrate),
    "Calculate without a simulation": (estimate, plan, bounds, verify),
}


class _GroupedByTask(TyperGroup):
    """Help that lists the commands under headings.

    Typer's own headings need Rich, which is slow to import.
    """

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))
        for task, functions in _COMMANDS_BY_TASK.items():
            rows = []
            for function in functions:
                name = function.__name__
                description = self.commands[name].get_short_help_str(limit=formatter.width)
                rows.append((name.ljust(name_width), description))
            with formatter.section(task):
                formatter.write_dl(rows)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"twin {twin.__version__}")
        raise typer.Exit


def _twin(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Simulate an AI datacenter: its scheduler, storage, fabric and power."""


def _build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedByTask,
        callback=_twin,
        epilog="For the options of a command: twin COMMAND --help",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for functions in _COMMANDS_BY_TASK.values():
        for function in functions:
            app.command()(function)
    return app


app = _build_app()
