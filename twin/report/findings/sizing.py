"""The findings of a sizing: the value that just meets the targets, and the next that does not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from twin.core.errors import counted
from twin.report.findings.answer import Answer, KeyFigure, NextStep, StudySummary
from twin.report.findings.cures import CureRanking, cost_table
from twin.report.formatting import count
from twin.report.runs import Runs
from twin.report.scorecard import Entry, Rows, lower, measure_of
from twin.results.labels import written
from twin.results.tidy import figure

Target = Mapping[str, Any]  # its text, the key of its measure, its sign and its limit

_SIGN_WORDS = {"<=": "at or under", ">=": "at or over", "<": "under", ">": "over"}
_EXTREMES = {"least": "least", "most": "greatest"}
_MOST_SHOWN_TARGETS = 2  # as large figures
_BRIEF_NEIGHBOURS = 3  # values on each side of the answer, in the terminal's table


def sizing_answer(study: StudySummary, _: Runs) -> Answer:
    """Give the value that was found, and a table of all the values tried."""
    variants = study["variants"]
    chosen: int | None = 0
    if not variants:  # no value met the targets
        variants = [tried | {"label": written(tried["value"])} for tried in study["trials"]]
        chosen = None
    question = f"What is the {_EXTREMES[study['find']]} {study['key']} that {_keeps(study)}?"
    answer = Answer(
        list(_findings(study)),
        {"The values tried": _table(study, study["trials"])},
        variants,
        question=study.get("question") or question,
        key_figures=list(_key_figures(study)),
        next_step=_next_step(study),
        brief=_table(study, _near_the_answer(study)),
        measure=measure_of(study["targets"][0]["key"]),
        chosen=chosen,
    )
    if study.get("cures"):
        return _with_cures(answer, study)
    return answer


def _with_cures(answer: Answer, study: StudySummary) -> Answer:
    """Add the cheapest way to meet the grid's limits at the value that was found."""
    [variant] = study["variants"]
    cures = CureRanking(study["cures"], variant)
    first, *outcomes = answer.findings
    if study["key"].startswith("cluster."):
        first = f"{first.removesuffix('.')}, which is {counted(variant['runs'][0]['gpus'], 'GPU')}."
    story = " ".join([*cures.feed(), *cures.story()])
    next_step = answer.next_step
    if cures.best:
        outcomes.append("The size is that of the scenario as it is. With a cure, size it again.")
    if cures.best and cures.best["command"]:
        next_step = NextStep("Run that size with the best cure", cures.best["command"])
    tables = {
        "The cures": cures.table(),
        "What each cure adds in a year": cost_table(cures.remedies),
    }
    return replace(
        answer,
        findings=list(
            filter(None, [f"{first} {cures.sentence()}", story, *outcomes, *cures.details()])
        ),
        tables=answer.tables | tables,
        key_figures=[
            answer.key_figures[0],
            cures.peak_figure(),
            cures.cost_figure(),
            cures.limit_figure(),
        ],
        next_step=next_step,
        brief=cures.table() or answer.brief,
    )


def worst_figure(target: Target, tried: Entry) -> float | None:
    """Give a target's figure on the seed that decides, since the target must hold on each."""
    values = [figure(run, target["key"]) for run in tried["runs"]]
    if None in values:
        return None
    if target["sign"].startswith("<"):
        return float(max(values))
    return float(min(values))


def _keeps(study: StudySummary) -> str:
    limits = [
        f"{lower(measure_of(target['key']).title)} {_limit(target)}" for target in study["targets"]
    ]
    return f"keeps {' and '.join(limits)}"


def _limit(target: Target) -> str:
    """The limit as its user wrote it, as in "at or under 1 MW"."""
    _, _, limit = target["text"].partition(f" {target['sign']} ")
    return f"{_SIGN_WORDS[target['sign']]} {limit}"


def _best_first(study: StudySummary) -> Sequence[Entry]:
    ascending: Sequence[Entry] = study["trials"]
    if study["find"] == "least":
        return ascending
    return ascending[::-1]


def _position(study: StudySummary, trials: Sequence[Entry]) -> int:
    return [tried["value"] for tried in trials].index(study["value"])


def _decisive(study: StudySummary) -> Entry:
    """The answer's trial or, if there is no answer, the most generous one."""
    best_first = _best_first(study)
    if study["value"] is None:
        return best_first[-1]
    return best_first[_position(study, best_first)]


def _findings(study: StudySummary) -> Iterator[str]:
    key = study["key"]
    if study["value"] is None:
        low = written(study["trials"][0]["value"])
        high = written(study["trials"][-1]["value"])
        yield f"None of the values of {key} tried from {low} to {high} {_keeps(study)}."
        yield _outcome(study, _decisive(study))
        return

    value = written(study["value"])
    yield f"The {_EXTREMES[study['find']]} {key} that {_keeps(study)} is {value}."
    best_first = _best_first(study)
    position = _position(study, best_first)
    outcomes = [_outcome(study, best_first[position])]
    if position > 0:
        outcomes.append(_outcome(study, best_first[position - 1]))
    seeds = len(study["trials"][0]["runs"])
    if seeds > 1:
        outcomes.append(f"Figures are the worst of {seeds} seeds: the target holds on each.")
    else:
        outcomes.append("This is one seed; with --seeds 5, the target must hold on each.")
    yield " ".join(outcomes)


def _outcome(study: StudySummary, tried: Entry) -> str:
    figures = ", ".join(
        f"{lower(measure_of(target['key']).title)} is {_figure_text(target, tried)}"
        for target in study["targets"]
    )
    text = f"At {written(tried['value'])}, {figures}"
    if tried["meets"]:
        return f"{text}."
    return f"{text}; that {_fault(study, tried)}."


def _figure_text(target: Target, tried: Entry) -> str:
    """Format a figure. If rounding makes it look like the limit, say on which side it is."""
    write = measure_of(target["key"]).write
    value = worst_figure(target, tried)
    if value is None or value == target["limit"] or write(value) != write(target["limit"]):
        return write(value)
    side = "over" if value > target["limit"] else "under"
    return f"just {side} {write(value)}"


def _fault(study: StudySummary, tried: Entry) -> str:
    """Say why a value fails and, if it misses a limit, by how much."""
    for target in study["targets"]:
        value = worst_figure(target, tried)
        if tried["fault"] == f"misses {target['text']}" and value is not None:
            distance = measure_of(target["key"]).write_size(value - target["limit"])
            return f"misses the limit by {distance}"
    return str(tried["fault"])


def _key_figures(study: StudySummary) -> Iterator[KeyFigure]:
    tried = _decisive(study)
    note = f"the {_EXTREMES[study['find']]} that meets the target"
    if study["value"] is None:
        note = "even this misses the target"
    yield KeyFigure(study["key"], written(tried["value"]), note)
    for target in study["targets"][:_MOST_SHOWN_TARGETS]:
        measure = measure_of(target["key"])
        value = measure.write(worst_figure(target, tried))
        yield KeyFigure(measure.short_title, value, f"target: {_limit(target)}")
    yield KeyFigure("Values tried", count(len(study["trials"])), "each one simulated")


def _next_step(study: StudySummary) -> NextStep | None:
    tried = _decisive(study)
    if not tried.get("command"):  # older folders have none
        return None
    value = written(tried["value"])
    if study["value"] is None:
        return NextStep(f"See why even {value} misses the target", tried["command"])
    return NextStep(f"Look closer at {study['key']} = {value}", tried["command"])


def _near_the_answer(study: StudySummary) -> Sequence[Entry]:
    trials: Sequence[Entry] = study["trials"]
    if study["value"] is None:
        return trials
    position = _position(study, trials)
    return trials[max(position - _BRIEF_NEIGHBOURS, 0) : position + _BRIEF_NEIGHBOURS + 1]


def _table(study: StudySummary, trials: Sequence[Entry]) -> Rows:
    targets = study["targets"]
    rows = [[study["key"], *(measure_of(target["key"]).title for target in targets), "Verdict"]]
    for tried in trials:
        cells = [_figure_text(target, tried) for target in targets]
        rows.append([written(tried["value"]), *cells, _verdict(study, tried)])
    return rows


def _verdict(study: StudySummary, tried: Entry) -> str:
    if not tried["meets"]:
        return _fault(study, tried)
    if tried["value"] == study["value"]:
        return "the answer"
    return "meets it"
