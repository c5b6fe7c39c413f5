"""The findings of `twin advise`: the best remedies, and what they gain and cost."""

from collections.abc import Iterable, Iterator, Sequence

from twin.report.findings.answer import Answer, KeyFigure, NextStep, StudySummary
from twin.report.findings.backtest import chaos_findings, trust_findings
from twin.report.findings.cures import (
    CureRanking,
    action,
    amount,
    cost_table,
    cost_text,
    missing_prices,
    priced_sum,
    remedy_label,
)
from twin.report.findings.run import largest_losses
from twin.report.formatting import more_or_less, percent
from twin.report.runs import Runs
from twin.report.scorecard import BY_KEY, Entry, Measure, Rows, leading, scorecard
from twin.results.grid import broken_limits, grid_use
from twin.results.record import Record
from twin.results.tidy import figure

_MEASURE_BY_GOAL = {
    "wait": BY_KEY["jobs.mean_wait_s"],
    "swing": BY_KEY["power.swing_w"],
}
_COST = BY_KEY["cost.per_useful_gpu_hour"]
_QUESTIONS = {
    "throughput": "What would get more useful work from these GPUs?",
    "wait": "What would shorten the jobs' waits?",
    "swing": "What would calm the swing in power?",
    "cost": "What would make useful work cheaper?",
}
# What a relative gain is a share of. Utilization itself is a share, so its name would mislead.
_GAINED = {"throughput": "useful work", "wait": "waiting", "swing": "swing", "cost": "cost"}
_MOST_BRIEF_ROWS = 10


def advice_answer(study: StudySummary, runs: Runs) -> Answer:
    """Name the best remedies. The first of `runs` is the scenario without any."""
    variants = study["variants"]
    worthwhile = [remedy for remedy in study["remedies"] if remedy["worthwhile"]]
    tables = {"What each remedy adds in a year": cost_table(study["remedies"])}
    chosen = None
    if worthwhile:
        tables["Before and after"] = scorecard(variants)
        chosen = 1
    if "limits" in study:
        return _cures_answer(study, tables, chosen)
    return Answer(
        list(_findings(study, worthwhile, runs)),
        tables,
        variants,
        question=study.get("question") or _QUESTIONS[study["goal"]],
        key_figures=list(_key_figures(study, worthwhile)),
        next_step=_next_step(study, worthwhile),
        brief=_brief(study),
        slurm_lines=_slurm_lines(study),
        measure=_measure(study),
        chosen=chosen,
    )


def _cures_answer(study: StudySummary, tables: dict[str, Rows], chosen: int | None) -> Answer:
    """Name the cheapest way to meet the grid's limits."""
    variants = study["variants"]
    cures = CureRanking(study, variants[0])
    story = " ".join([*cures.feed(), *cures.story()])
    utilization = leading(variants[0]["runs"])
    note = f"against {utilization.write_mean(variants[0]['runs'])} with no change"
    return Answer(
        list(filter(None, [cures.sentence(), story, *cures.details()])),
        {"The cures": cures.table(), **tables},
        variants,
        question=study.get("question") or "What is the cheapest way to meet the grid's limits?",
        key_figures=[
            cures.cost_figure(),
            cures.limit_figure(),
            cures.peak_figure(),
            KeyFigure(utilization.short_title, utilization.write_mean(variants[-1]["runs"]), note),
        ],
        next_step=_next_step(study, [cures.best] if cures.best else []),
        brief=cures.table(),
        measure=_measure(study),
        chosen=chosen,
    )


def gain_text(study: StudySummary, remedy: Entry) -> str:
    """Say how a remedy changes the goal's measure, as a share of it: "93.0% less swing".

    A cure for the grid's limits is described by its verdict and its cost.
    """
    if "limits" in study:
        return f"{remedy['fault'] or 'meets the limits'}, and {cost_text(remedy['yearly_cost'])}"
    gain = remedy["gain"]
    if gain is None:
        return "up from zero"
    if not gain:
        return "no change"
    change = gain * _measure(study).better
    text = f"{more_or_less(change)} {_GAINED[study['goal']]}"
    if remedy.get("bounds") and gain > 0:  # older folders have none
        text = f"at most {text}"
    if not remedy["gain_interval"]:
        return text
    low, high = remedy["gain_interval"]
    if low == high:
        return text
    noise = ", noise" if low <= 0 <= high else ""
    return f"{text} (± {percent((high - low) / 2)}{noise})"


def _measure(study: StudySummary) -> Measure:
    if "measure_key" in study:  # older folders lack it
        return BY_KEY[study["measure_key"]]
    if study["goal"] == "throughput":
        return leading(study["variants"][0]["runs"])
    return _MEASURE_BY_GOAL[study["goal"]]


def _findings(study: StudySummary, worthwhile: Sequence[Entry], runs: Runs) -> Iterator[str]:
    _, unchanged = runs[0]
    if study["value"] is None:
        yield f"No remedy can be judged: this scenario does not measure {study['measure']}."
    elif worthwhile:
        yield from _best_remedies(study, worthwhile, _cause(study, unchanged))
    else:
        yield _no_remedy(study)
        yield from _cause(study, unchanged)

    if study["goal"] == "swing" and unchanged.summary["power"]["verdict"] == "dominant_job":
        yield "One job causes most of the swing. A floor or a battery can hide it from the grid."
    if study["goal"] == "wait":
        yield from chaos_findings([("", unchanged)])
    if worthwhile and len(worthwhile[0]["runs"]) == 1:
        yield "This is one seed. Use --seeds 5 to separate real gains from noise."


def _cause(study: StudySummary, unchanged: Record) -> Iterator[str]:
    lost = largest_losses(unchanged)
    if lost and study["goal"] == "throughput":
        yield f"With no change, the largest losses of GPU time are {lost}."
    if study["goal"] == "swing":
        if grid_use(unchanged.summary) and not broken_limits(unchanged.summary):
            yield "The site already meets the grid's limits."
        yield from missing_prices([each for each in study["remedies"] if each["worthwhile"]])
    if study["goal"] == "cost":
        yield from _unpriced_costs(unchanged)
    if study["goal"] == "wait":
        yield from trust_findings([("", unchanged)])


def _slurm_lines(study: StudySummary) -> dict[str, list[str]]:
    """The lines of each single remedy that gains. Older folders have none."""
    return {
        remedy["title"]: remedy["slurm"]
        for remedy in study["remedies"]
        if remedy.get("slurm") and len(remedy["parts"]) == 1 and (remedy["gain"] or 0) > 0
    }


def _unpriced_costs(unchanged: Record) -> Iterator[str]:
    summary = unchanged.summary
    prices = {
        "cluster.price": summary["cost"]["total"],
        "tariff.energy": figure(summary, "bill.energy"),
    }
    missing = [key for key, cost in prices.items() if cost is None]
    if "battery_change_j" in summary["facility"] and "yearly_price" not in unchanged.scenario_yaml:
        missing.append("power.battery.yearly_price")
    if missing:
        yield f"The cost leaves out what has no price: give {' and '.join(missing)}."


def _no_remedy(study: StudySummary) -> str:
    value = _measure(study).write(study["value"])
    reason = "twin knows no remedy that applies"
    if study["remedies"]:
        reason = f"none of the remedies tried ({len(study['remedies'])}) improves it clearly"
    return f"There is little to win: {study['measure']} is {value}, and {reason}."


def _best_remedies(
    study: StudySummary, worthwhile: Sequence[Entry], causes: Iterable[str]
) -> Iterator[str]:
    """The best, its price, the best that is free and the best single change. None comes twice."""
    best = worthwhile[0]
    single = next((remedy for remedy in worthwhile if len(remedy["parts"]) == 1), best)
    free = next((remedy for remedy in worthwhile if not remedy["needs"]), best)
    what = action(best)
    yield f"{what[0].upper()}{what[1:]}: {_effect(study, best)}."
    price = _price(best)
    if free is not best:
        price += f" With nothing to buy, {action(free)}: {_effect(study, free)}."
    yield " ".join([price, *causes])
    if single is not best and single is not free:
        yield f"As a single change, {action(single)}: {_effect(study, single)}. {_price(single)}"
    if free is not best and free["side_effects"]:
        yield f"The side effects with nothing to buy: {'; '.join(free['side_effects'])}."
    if any(remedy["needs"] for remedy in worthwhile):
        yield "Costs leave out anything that you must buy for a remedy, unless it has a price."


def _effect(study: StudySummary, remedy: Entry) -> str:
    write = _measure(study).write
    change = f"{study['measure']} goes from {write(study['value'])} to {write(remedy['value'])}"
    factor = remedy.get("work_factor", 1)  # older folders have none
    if factor != 1:
        change += f" and a token takes {more_or_less(1 / factor - 1)} compute"
    return f"{change}, which is {gain_text(study, remedy)}"


def _price(remedy: Entry) -> str:
    text = "There is nothing to buy."
    if remedy["needs"]:
        text = f"That needs {' and '.join(remedy['needs'])}."
    if remedy.get("bounds"):
        text += f" The gain is an upper bound: {'; '.join(remedy['bounds'])}."
    cost = remedy.get("yearly_cost")
    if cost and cost["total"] is not None:
        text += f" It {cost_text(cost)}."
    elif cost and remedy["needs"] and priced_sum(cost) < 0:
        saving = amount(-priced_sum(cost))
        text += f" Its price is missing: it pays if that is under {saving} a year."
    if remedy["side_effects"]:
        text += f" Side effects: {'; '.join(remedy['side_effects'])}."
    return text


def _key_figures(study: StudySummary, worthwhile: Sequence[Entry]) -> Iterator[KeyFigure]:
    measure = _measure(study)
    before = study["variants"][0]["runs"]
    others = [leading(before), _COST, BY_KEY["power.peak_w"], BY_KEY["power.mean_w"]]
    shown = [each for each in others if each != measure and each.mean(before) is not None]
    yield KeyFigure(measure.short_title, measure.write(study["value"]), "with no change")
    if not worthwhile:
        for each in shown[:2]:
            yield KeyFigure(each.short_title, each.write_mean(before), "with no change")
        return
    best = worthwhile[0]
    yield KeyFigure("With the best remedy", measure.write(best["value"]), gain_text(study, best))
    free = next((remedy for remedy in worthwhile if not remedy["needs"]), best)
    if free is not best:
        yield KeyFigure("With nothing to buy", measure.write(free["value"]), gain_text(study, free))
    for each in shown[:1]:
        note = f"against {each.write_mean(before)} with no change"
        yield KeyFigure(each.short_title, each.write_mean(best["runs"]), note)


def _next_step(study: StudySummary, worthwhile: Sequence[Entry]) -> NextStep | None:
    purpose = "Look closer at the scenario as it is"
    entry = study["variants"][0]
    if worthwhile:
        purpose = "Run the best remedy"
        entry = worthwhile[0]
    if not entry.get("command"):  # older folders have none
        return None
    return NextStep(purpose, entry["command"])


def _brief(study: StudySummary) -> Rows:
    if not study["remedies"]:
        return []
    measure = _measure(study)
    remedies = study["remedies"][:_MOST_BRIEF_ROWS]
    rows = [["", measure.short_title, "Change", "To buy"]]
    for remedy in remedies:
        to_buy = "yes" if remedy["needs"] else "no"
        value = measure.write(remedy["value"])
        rows.append([remedy_label(remedy), value, gain_text(study, remedy), to_buy])
    costs = [figure(remedy, "yearly_cost.total") for remedy in remedies]
    if any(costs):
        for row, cell in zip(rows, ["Yearly cost", *map(amount, costs)], strict=True):
            row.append(cell)
    return rows
