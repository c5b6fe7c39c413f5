"""The first screen of a comparison or a sweep: which variant to choose, and at what cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from twin.analysis.paired import paired
from twin.core.errors import counted, first_few
from twin.report.findings.answer import Answer, KeyFigure, NextStep, StudySummary
from twin.report.formatting import count, more_or_less
from twin.report.ranking import (
    TOKEN_RATE,
    Ranking,
    compute_per_token_differs,
    differ,
    rank,
    worsened,
)
from twin.report.scorecard import BY_KEY, LOWER, Entry, Measure, Rows, leading, lower
from twin.scenario.goal import DEFAULT_GOAL

_QUESTIONS = {
    "throughput": "Which variant does the most useful work?",
    "wait": "Which variant keeps the jobs' waits shortest?",
    "swing": "Which variant has the smallest swing in power?",
    "cost": "Which variant does useful work at the least cost?",
}
# What the jobs do under each verdict that warns of a swing.
_SWINGING = {
    "locked": "the jobs lock in phase",
    "clustered": "the jobs lock into groups",
    "hunting": "the power controller oscillates",
}
_GPUS = Measure("Number of GPUs", "gpus", count, LOWER)
# What a winner may pay for its lead, the gravest first. Utilization follows the first two.
_GRAVE_COSTS = ("services.unmet_gpu_s", "jobs.unstarted")
_OTHER_COSTS = (
    "priority_weighted_gpu_s",
    "jobs.mean_wait_s",
    "power.swing_w",
    "jobs.p99_wait_s",
    "power.peak_w",
    "power.over_cap_s",
)
_SHOWN_KEYS = ("jobs.mean_wait_s", "power.swing_w", "power.peak_w", "jobs.completed")
_MOST_SHOWN_MEASURES = 4
_MOST_BRIEF_ROWS = 10


class Choice:
    """The variants of a study, ranked by its goal, and the words for that ranking."""

    def __init__(self, study: StudySummary, variants: Sequence[Entry]) -> None:
        self._study = study
        self._variants = variants
        self._goal = study.get("goal", DEFAULT_GOAL)  # older folders have none
        self.ranking: Ranking = rank(variants, self._goal)
        self._measure = self.ranking.measure
        self._ranked = [variants[index] for index in self.ranking.order]
        self._tied = set(self.ranking.tied)
        self._all_runs = [run for variant in variants for run in variant["runs"] if run]

    def answer(self, details: list[str], tables: dict[str, Rows], doubt: str = "") -> Answer:
        """Build the answer. `doubt` limits what it claims, and `details` come after it."""
        story = self._phases() or self._worst()
        caveats = [doubt, self._layouts(), self._barred_leader(), story, self._seeds()]
        findings = [self._sentence(doubted=bool(doubt)), " ".join(filter(None, caveats)), *details]
        answer = Answer(
            list(filter(None, findings)),
            tables,
            self._variants,
            question=self._study.get("question") or _QUESTIONS[self._goal],
            brief=self._brief(),
            measure=self._measure,
            chosen=self.ranking.best,
            tied=self.ranking.tied,
            barred=self.ranking.barred,
        )
        if not self._ranked:
            return answer
        return replace(answer, key_figures=list(self._key_figures()), next_step=self._next_step())

    def _sentence(self, doubted: bool) -> str:
        if not self._ranked:
            return (
                f"No variant can be ranked by {lower(self._measure.title)}: {self._why_barred()}."
            )
        best = self._ranked[0]
        if self.ranking.tied:
            return self._tie()
        if len(self._variants) == 1:
            return f"With {best['label']}, {self._measure.stated(best['runs'])}."
        choice = f"Choose {best['label']}"
        if doubted:
            choice = f"As simulated, {best['label']} is best"
        stated = self._measure.stated(best["runs"])
        if len(self._ranked) == 1:
            return f"{choice}: {stated}, and {self._why_barred()}."
        runner_up = self._ranked[1]
        margin = f"{self._margin(best, runner_up)} than with {runner_up['label']}"
        return f"{choice}: {stated}, {margin}; {self._trade_off(best, runner_up)}."

    def _why_barred(self) -> str:
        return first_few(
            (
                f"{self._variants[index]['label']} {reason}"
                for index, reason in self.ranking.barred.items()
            ),
            most=2,
        )

    def _tie(self) -> str:
        best = self._ranked[0]
        tied = [self._variants[index] for index in self.ranking.order if index in self._tied]
        if len(tied) == 1:
            names = f"{best['label']} and {tied[0]['label']}"
        else:
            names = f"{best['label']} and {len(tied):,} others"
        text = f"It is a tie between {names}: {self._measure.stated(best['runs'])}"
        last = tied[-1]
        if self._measure.mean(last["runs"]) == self._measure.mean(best["runs"]):
            return f"{text} with each."
        last_value = self._measure.write_mean(last["runs"])
        return f"{text} against {last_value}, and {self._why_tied(best, last)}."

    def _why_tied(self, best: Entry, other: Entry) -> str:
        errors = self._measure.error(best["runs"]) + self._measure.error(other["runs"])
        if abs(self._mean(best) - self._mean(other)) <= errors:
            return "the difference is within the error of fast-forwarding"
        difference = paired(self._measure.values(best["runs"]), self._measure.values(other["runs"]))
        if difference and difference["noise"]:
            return "the difference cannot be told from noise"
        return "the difference is too small to matter"

    def _mean(self, variant: Entry) -> float:
        mean = self._measure.mean(variant["runs"])
        assert mean is not None  # only variants that have it are ranked
        return mean

    def _margin(self, variant: Entry, other: Entry) -> str:
        """Say how a variant's measure differs from another's, as in "7.7% more"."""
        change = self._mean(variant) - self._mean(other)
        if self._measure.is_share or not self._mean(other):
            return f"{self._measure.write_size(change)} {'more' if change > 0 else 'less'}"
        return more_or_less(change / self._mean(other))

    def _trade_off(self, best: Entry, other: Entry) -> str:
        candidates = [
            *(BY_KEY[key] for key in _GRAVE_COSTS),
            _GPUS,
            leading(self._all_runs),
            *(BY_KEY[key] for key in _OTHER_COSTS),
        ]
        if self._measure == TOKEN_RATE:  # less compute for the same tokens is no cost
            of_compute = (leading(self._all_runs).key, "priority_weighted_gpu_s")
            candidates = [each for each in candidates if each.key not in of_compute]
        costs = worsened(candidates, other["runs"], best["runs"])
        if not costs:
            costs = worsened(candidates, other["runs"], best["runs"], least_share=0)
        if not costs:
            return "no main figure is clearly worse"
        cost = costs[0]
        return f"in return, {cost.stated(best['runs'])} against {cost.write_mean(other['runs'])}"

    def _layouts(self) -> str:
        """Say so if utilization, and the cost of a useful hour, flatter the slower variants."""
        if self._goal not in ("throughput", "cost") or not compute_per_token_differs(self._ranked):
            return ""
        text = "The compute for a token can differ here, and all compute counts as useful"
        if self._goal == "cost":
            return f"{text}, so the cheapest useful hour may not give the cheapest token."
        return f"{text}, so utilization does not rank the variants."

    def _barred_leader(self) -> str:
        """Explain why a variant with a better figure than the winner's has not won."""
        if len(self._ranked) < 2:  # the answer itself explains it
            return ""
        best_score = self._measure.better * self._mean(self._ranked[0])
        leaders = []
        for index, reason in self.ranking.barred.items():
            variant = self._variants[index]
            mean = self._measure.mean(variant["runs"])
            if mean is not None and self._measure.better * mean > best_score:
                leaders.append((-self._measure.better * mean, variant["label"], reason))
        if not leaders:
            return ""
        _, name, reason = min(leaders)
        return f"The figure looks better with {name}, but that {reason}, so it cannot win."

    def _phases(self) -> str:
        """Say so if the choice decides whether the jobs swing together."""
        if not self._ranked:
            return ""
        best = self._ranked[0]
        worst_first = [*reversed(self._ranked), *(self._variants[i] for i in self.ranking.barred)]
        others = [each for each in worst_first if self._measure.mean(each["runs"]) is not None]
        calm = next((each for each in others if _verdict(each) == "calm"), None)
        swinging = next((each for each in others if _verdict(each) in _SWINGING), None)
        if _verdict(best) == "calm" and swinging:
            return (
                f"With {swinging['label']}, {_SWINGING[_verdict(swinging)]};"
                f" with {best['label']}, the site is calm: {_swings(best, swinging)}."
            )
        if _verdict(best) not in _SWINGING or calm is None:
            return ""
        effect = _SWINGING[_verdict(best)]
        swings = f"{_swings(best, calm)} with {calm['label']}, which is calm"
        if not differ(self._measure, best["runs"], calm["runs"]):
            return f"With {best['label']}, {effect}: {swings}."
        lead = f"{self._measure.subject} is {self._margin(best, calm)}"
        return f"Compared with {calm['label']}, {lead}, but {effect}: {swings}."

    def _worst(self) -> str:
        """Say what is at stake, if the answer itself does not name the worst variant."""
        if len(self._ranked) < 3 or self.ranking.order[-1] in self._tied:
            return ""
        worst = self._ranked[-1]
        subject = "Of those that can win, the worst" if self.ranking.barred else "The worst"
        return f"{subject} is {worst['label']}: {self._measure.stated(worst['runs'])}."

    def _seeds(self) -> str:
        if len(self._ranked) < 2:
            return ""
        seeds = len(self._ranked[0]["runs"])
        if seeds > 1:
            return f"Figures are means of {seeds} seeds."
        return "This is one seed. To tell a real difference from noise, add --seeds 5."

    def _shown_measures(self) -> list[Measure]:
        """The ranking's measure, then the main figures, those that differ first."""
        main = [leading(self._all_runs), *(BY_KEY[key] for key in _SHOWN_KEYS)]
        texts = {}
        for measure in main:
            means = [measure.mean(variant["runs"]) for variant in self._variants]
            if any(means) and measure != self._measure:
                texts[measure] = set(map(measure.write, means))
        others = sorted(texts, key=lambda measure: len(texts[measure]) == 1)
        return [self._measure, *others][:_MOST_SHOWN_MEASURES]

    def _key_figures(self) -> Iterator[KeyFigure]:
        best, *others = self._ranked
        for measure in self._shown_measures():
            note = ""
            if others:
                note = f"against {measure.write_mean(others[0]['runs'])} with {others[0]['label']}"
            yield KeyFigure(measure.short_title, measure.write_mean(best["runs"]), note)

    def _brief(self) -> Rows:
        measures = self._shown_measures()
        indexes = [*self.ranking.order, *self.ranking.barred]
        rows = [["", *(measure.short_title for measure in measures), ""]]
        for index in indexes[:_MOST_BRIEF_ROWS]:
            variant = self._variants[index]
            cells = [measure.write_mean(variant["runs"]) for measure in measures]
            rows.append([variant["label"], *cells, self.standing(index)])
        if len(indexes) > _MOST_BRIEF_ROWS:
            rest = counted(len(indexes) - _MOST_BRIEF_ROWS, "other")
            rows.append([f"and {rest}", *[""] * (len(measures) + 1)])
        return rows

    def standing(self, index: int) -> str:
        """Say in a word or three how a variant fared. It is empty for one that simply lost."""
        if index in self._tied or (index == self.ranking.best and self._tied):
            return "tied"
        if index == self.ranking.best:
            return "best"
        return self.ranking.barred.get(index, "")

    def _next_step(self) -> NextStep | None:
        best = self._ranked[0]
        command = best.get("command", "")  # older folders have none
        if not command:
            return None
        if _verdict(best) in _SWINGING and command.startswith("twin run "):
            advise = command.replace("twin run ", "twin advise ", 1)
            return NextStep(
                f"Find what calms the power with {best['label']}", f"{advise} --goal swing"
            )
        return NextStep(f"Look closer at {best['label']}", command)


def _verdict(variant: Entry) -> str:
    """The power verdict of over half of a variant's seeds, or else "unknown"."""
    verdicts: list[str] = [run["power"]["verdict"] for run in variant["runs"]]
    for verdict in verdicts:
        if 2 * verdicts.count(verdict) > len(verdicts):
            return verdict
    return "unknown"


def _swings(variant: Entry, other: Entry) -> str:
    swing = BY_KEY["power.swing_w"]
    own = swing.write_mean(variant["runs"])
    return f"the power swings by {own}, against {swing.write_mean(other['runs'])}"
