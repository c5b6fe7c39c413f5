"""The HTML report of a run or a study, built from its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twin.core.errors import counted
from twin.report import contents
from twin.report.charts import canvas
from twin.report.charts.canvas import Chart
from twin.report.charts.opening import OPENING_CHARTS
from twin.report.downloads import downloads
from twin.report.explorer import explorer
from twin.report.findings.advice import gain_text
from twin.report.findings.answer import Answer, StudySummary, notes
from twin.report.findings.backtest import record_gaps
from twin.report.findings.run_answer import run_answer, run_command
from twin.report.findings.studies import ANSWERS
from twin.report.runs import Runs, has_gpu_time
from twin.report.templates import template
from twin.results.comparison import KINDS, read_first_runs
from twin.results.labels import written
from twin.results.record import read_json, read_record
from twin.results.tidy import Summary

# These keep a page under 5 MB and quick to open. The result's folder has everything.
_MAX_PAGE_BYTES = 4_500_000
_MAX_DRAWN_VARIANTS = 9
_MAX_TABLE_ROWS = 500
_MAX_SCENARIO_CHARACTERS = 40_000
_MAX_COMMAND_CHARACTERS = 300_000  # of all variants together

_SUBTITLES = {
    "comparison": "A comparison",
    "sweep": "A sweep",
    "advice": "Advice",
    "sizing": "Sizing",
}


@dataclass(frozen=True)
class _Result:
    """What a folder holds, in the same form for a single run and for a study."""

    kind: str  # "run", or one of KINDS
    summary: StudySummary
    runs: Runs  # the first seed of each variant; a sweep stores none
    answer: Answer
    subtitle: str
    command: str  # empty if no command reproduces the result
    files: list[Path]  # to offer for download
    drawn: list[int]  # the indexes of the runs that the charts show


def render(folder: Path) -> str:
    """Build the page of the run or study that is stored in `folder`."""
    result = _read_result(folder)
    runs = [result.runs[index] for index in result.drawn]
    first = 0
    if result.answer.chosen in result.drawn:
        first = result.drawn.index(result.answer.chosen)
    values = _text_values(result) | _chart_values(result, runs) | _scenario_values(result, first)
    page = template("page.html")

    def room_bytes() -> int:
        return _MAX_PAGE_BYTES - len(page.render(values).encode())

    # The jobs and the files take the room that is left, in that order.
    values |= {"explorer": None, "downloads": []}
    if runs:
        values["explorer"] = explorer(runs, first, room_bytes())
    values["downloads"] = downloads(folder, result.files, room_bytes())
    return page.render(values)


def _read_result(folder: Path) -> _Result:
    for kind in KINDS:
        if (folder / f"{kind}.json").is_file():
            return _read_study(folder, kind)
    return _read_run(folder)


def _read_run(folder: Path) -> _Result:
    run = read_record(folder)
    runs = [("", run)]
    answer = run_answer(run)
    options = []
    if "seeds" in run.summary:
        options.append(f"--seeds {run.summary['seeds']['count']}")
    return _Result(
        kind="run",
        summary=run.summary,
        runs=runs,
        answer=answer,
        subtitle=f"{counted(run.summary['gpus'], 'GPU')} under {run.summary['policy']}",
        command=run_command(run, "run", "scenario.yaml", *options),
        files=_data_files(folder),
        drawn=_drawn(runs, answer),
    )


def _read_study(folder: Path, kind: str) -> _Result:
    study = read_json(folder / f"{kind}.json")
    runs = read_first_runs(study, folder)
    files = _data_files(folder)
    answer = ANSWERS[kind](study, runs)
    drawn = _drawn(runs, answer)
    for index in drawn:
        run_folder = folder / study["variants"][index]["folders"][0]
        files += [run_folder / name for name in ("scenario.yaml", "jobs.csv", "power.csv")]
    return _Result(
        kind=kind,
        summary=study,
        runs=runs,
        answer=answer,
        subtitle=_SUBTITLES[kind],
        command=study.get("command", ""),
        files=files,
        drawn=drawn,
    )


def _drawn(runs: Runs, answer: Answer) -> list[int]:
    """The first runs that have GPU time. The one that the answer names is never left out."""
    measured = [index for index, (_, run) in enumerate(runs) if has_gpu_time(run)]
    chosen_first = sorted(measured, key=lambda index: index != answer.chosen)
    return sorted(chosen_first[:_MAX_DRAWN_VARIANTS])


def _data_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in (".csv", ".json", ".yaml")]


def _text_values(result: _Result) -> dict[str, Any]:
    answer = result.answer
    summaries = [run for variant in answer.variants for run in variant["runs"] if run]
    first_that_ran = next(variant for variant in answer.variants if any(variant["runs"]))
    remedies = result.summary.get("remedies", ())
    return {
        "name": result.summary.get("name") or summaries[0]["name"],
        "subtitle": result.subtitle,
        "seeds": [run["seed"] for run in first_that_ran["runs"] if run],
        "answer": answer,
        "warnings": list(dict.fromkeys(answer.warnings(result.summary))),
        "assumptions": notes(answer.variants, "assumptions"),
        "calibrated": _calibrated(summaries),
        "remedies": [remedy | {"gain": gain_text(result.summary, remedy)} for remedy in remedies],
        "gaps": record_gaps(result.runs),
        "tables": {heading: rows for heading, rows in answer.tables.items() if rows},
        "max_rows": _MAX_TABLE_ROWS,
        "command": result.command,
        "commands": _commands(result.summary),
    }


def _commands(summary: StudySummary) -> list[tuple[str, str]]:
    """The label and the command of each variant or tried value, as far as there is room."""
    commands = []
    characters = 0
    for entry in summary.get("trials") or summary.get("variants", ()):
        command = entry.get("command")  # older folders have none
        characters += len(command or "")
        if command and characters <= _MAX_COMMAND_CHARACTERS:
            commands.append((entry.get("label") or written(entry.get("value")), command))
    return commands


def _calibrated(summaries: list[Summary]) -> dict[str, str]:
    """The measurement to which each constant was fitted, by the constant's key."""
    sources: dict[str, str] = {}
    for summary in summaries:
        sources |= summary.get("calibrated") or {}
    return sources


def _chart_values(result: _Result, runs: Runs) -> dict[str, Any]:
    with canvas.styled():
        opening = OPENING_CHARTS[result.kind](result.summary, result.answer, runs)
        charts = [chart for chart in opening if chart]
        sections = _sections(runs, charts)
    measured = sum(has_gpu_time(run) for _, run in result.runs)
    return {"charts": charts, "sections": sections, "variants_not_drawn": measured - len(runs)}


def _sections(runs: Runs, opening: list[Chart]) -> dict[str, list[Chart]]:
    """The charts that have something to show and do not open the page, by heading."""
    if not runs:
        return {}
    policies = {run.summary["policy"] for _, run in runs}
    compares_policies = len(policies) == len(runs) > 1
    sections: dict[str, list[Chart]] = {}
    for heading, functions in contents.SECTIONS.items():
        for draw in functions:
            if compares_policies and draw in contents.NOT_FOR_POLICIES:
                continue
            chart = draw(runs)
            if chart and chart not in opening:
                sections.setdefault(heading, []).append(chart)
    return sections


def _scenario_values(result: _Result, first: int) -> dict[str, str]:
    """The scenario of the variant that the page shows first, and that variant's label."""
    if not result.runs:
        return {"label": "", "scenario": _shortened(result.summary.get("scenario", ""))}
    label, run = result.runs[result.drawn[first] if result.drawn else 0]
    return {"label": label, "scenario": _shortened(run.scenario_yaml)}


def _shortened(scenario_yaml: str) -> str:
    if len(scenario_yaml) <= _MAX_SCENARIO_CHARACTERS:
        return scenario_yaml
    return scenario_yaml[:_MAX_SCENARIO_CHARACTERS] + "\n# The rest is in scenario.yaml."
