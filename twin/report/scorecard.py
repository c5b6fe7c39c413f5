"""The headline figures of one run or several, and tables of them as text."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from twin.report.formatting import (
    ABSENT,
    carbon,
    count,
    duration,
    gpu_hours,
    money,
    number,
    percent,
    watts,
)
from twin.results.tidy import Summary, figure

Entry = Mapping[str, Any]  # a variant, remedy or tried value, as a study's summary lists it
Difference = Mapping[str, Any]  # between two variants: mean, low, high, and whether it is noise
Rows = list[list[str]]  # a header, then the rest

# Which values of a measure are better. Multiplying by one of these makes higher better.
HIGHER = 1
LOWER = -1
NEITHER = 0


class Measure(NamedTuple):
    """One figure of a run's summary: its title, its dotted key, and how it is formatted."""

    title: str
    key: str
    write: Callable[[float | None], str]
    better: int  # HIGHER, LOWER or NEITHER

    @property
    def short_title(self) -> str:
        """A title that fits above a column or a large figure."""
        return _SHORT_TITLES.get(self.key, self.title)

    @property
    def is_share(self) -> bool:
        """Whether the figure is a percentage, whose changes are given in points."""
        return self.write is percent

    def values(self, runs: Sequence[Summary | None]) -> list[Any]:
        """List the figure of each seed, with None where a run lacks it."""
        return [figure(run, self.key) for run in runs]

    def mean(self, runs: Sequence[Summary | None]) -> float | None:
        """Average the figure over the seeds. The result is None if any seed lacks it."""
        values = self.values(runs)
        if not values or None in values:
            return None
        return fmean(values)

    def error(self, runs: Sequence[Summary]) -> float:
        """How far fast-forwarding may have moved the mean. Older runs do not say, and give 0.

        Power shares the relative error of energy. All else follows the jobs' speed, and so shares
        that of utilization.
        """
        of_power = self.key.startswith(("power.", "facility.", "bill.total", "carbon_kg"))
        error_key = "accuracy.energy" if of_power else "accuracy.utilization"
        return fmean(
            abs(figure(run, self.key) or 0) * (figure(run, error_key) or 0) for run in runs
        )

    @property
    def subject(self) -> str:
        """Its name within a sentence."""
        return _SUBJECTS.get(self.key, lower(self.title))

    def stated(self, runs: Sequence[Summary]) -> str:
        """State the mean as a clause, such as "mean wait is 3 min"."""
        unit = " GPU-hours" if self.write is gpu_hours else ""
        return f"{self.subject} is {self.write_mean(runs)}{unit}"

    def write_mean(self, runs: Sequence[Summary | None]) -> str:
        """Format the mean over the seeds."""
        return self.write(self.mean(runs))

    def write_change(self, change: float) -> str:
        """Format a change in the figure, with its sign."""
        sign = "−" if change < 0 else "+"
        return sign + self.write_size(change)

    def write_difference(self, difference: Difference) -> str:
        """Format a mean difference and half the width of its interval, as in "+3 s ± 1 s"."""
        text = self.write_change(difference["mean"])
        half_width = difference["high"] - difference["mean"]
        if not half_width:
            return text
        return f"{text.removesuffix(' points')} ± {self.write_size(half_width)}"

    def write_size(self, change: float) -> str:
        """Format a change in the figure, without its sign."""
        if self.is_share:
            return f"{abs(change) * 100:.2f} points"
        return self.write(abs(change))


MEASURES = (
    Measure("Utilization", "utilization", percent, HIGHER),
    Measure("Utilization to the last submission", "utilization_to_last_submit", percent, HIGHER),
    Measure("Occupancy", "occupancy", percent, NEITHER),
    Measure("Priority-weighted GPU-hours", "priority_weighted_gpu_s", gpu_hours, HIGHER),
    Measure("Cost per useful GPU-hour", "cost.per_useful_gpu_hour", number, LOWER),
    Measure("All-in cost per useful GPU-hour", "cost.all_in_per_useful_gpu_hour", money, LOWER),
    Measure("Power bill", "bill.total", money, LOWER),
    Measure("Power bill per useful GPU-hour", "bill.per_useful_gpu_hour", money, LOWER),
    Measure("CO2", "carbon_kg", carbon, LOWER),
    Measure("CO2 per useful GPU-hour", "carbon_kg_per_useful_gpu_hour", carbon, LOWER),
    Measure("Jobs completed", "jobs.completed", count, HIGHER),
    Measure("Jobs never started", "jobs.unstarted", count, LOWER),
    Measure("Jobs rejected", "jobs.rejected", count, LOWER),
    Measure("Jobs timed out", "jobs.timed_out", count, LOWER),
    Measure("Preemptions", "jobs.preemptions", count, LOWER),
    Measure("Mean wait", "jobs.mean_wait_s", duration, LOWER),
    Measure("99th percentile wait", "jobs.p99_wait_s", duration, LOWER),
    Measure("Mean iteration", "jobs.mean_step_s", duration, LOWER),
    Measure("Tokens a second", "models.tokens_per_s", number, HIGHER),
    Measure("Unmet demand, GPU-hours", "services.unmet_gpu_s", gpu_hours, LOWER),
    Measure("Mean power", "power.mean_w", watts, NEITHER),
    Measure("Peak power", "power.peak_w", watts, LOWER),
    Measure("Typical swing", "power.swing_w", watts, LOWER),
    Measure("Mean power at the meter", "facility.mean_w", watts, NEITHER),
    Measure("Peak power at the meter", "facility.peak_w", watts, LOWER),
    Measure("Typical swing at the meter", "facility.swing_w", watts, LOWER),
    Measure("Time over the cap", "power.over_cap_s", duration, LOWER),
    Measure("Amplification", "power.amplification", number, LOWER),
    Measure("Simulated time", "simulated_s", duration, NEITHER),
)
BY_KEY = {measure.key: measure for measure in MEASURES}

_SHORT_TITLES = {
    "utilization_to_last_submit": "Utilization to last job",
    "priority_weighted_gpu_s": "Weighted GPU-hours",
    "facility.swing_w": "Swing at the meter",
    "cost.all_in_per_useful_gpu_hour": "Cost per useful hour",
    "bill.per_useful_gpu_hour": "Power per useful hour",
}
# For the figures whose titles do not fit "TITLE is VALUE".
_SUBJECTS = {
    "carbon_kg": "CO2",
    "carbon_kg_per_useful_gpu_hour": "CO2 per useful GPU-hour",
    "priority_weighted_gpu_s": "priority-weighted output",
    "models.tokens_per_s": "the number of tokens a second",
    "services.unmet_gpu_s": "unmet demand",
    "jobs.unstarted": "the count of unstarted jobs",
    "jobs.timed_out": "the count of jobs that time out",
    "jobs.preemptions": "the count of preemptions",
}
_HIDDEN_IF_ZERO = (
    "jobs.unstarted",
    "jobs.rejected",
    "jobs.timed_out",
    "jobs.preemptions",
    "services.unmet_gpu_s",
)


def measure_of(key: str) -> Measure:
    """Find the measure of any key of the summary. An unlisted key is formatted by its unit."""
    if key in BY_KEY:
        return BY_KEY[key]
    if key.endswith("gpu_s") or key.startswith("gpu_seconds"):
        return Measure(f"{key}, GPU-hours", key, gpu_hours, NEITHER)
    if key.endswith("_s") and not key.endswith("per_s"):
        return Measure(key, key, duration, NEITHER)
    if key.endswith("_w"):
        return Measure(key, key, watts, NEITHER)
    return Measure(key, key, number, NEITHER)


def lower(title: str) -> str:
    """Lower the first letter, for use in the middle of a sentence."""
    return title[0].lower() + title[1:]


def leading(runs: Sequence[Summary]) -> Measure:
    """Choose the utilization by which these runs are compared.

    For traces it stops at the last submission: see `runs.stops_at_last_submission`.
    """
    to_last_submission = BY_KEY["utilization_to_last_submit"]
    if all(run["traced"] for run in runs) and to_last_submission.mean(runs) is not None:
        return to_last_submission
    return BY_KEY["utilization"]


def meter_differs(runs: Sequence[Summary]) -> bool:
    """Tell whether the utility's meter sees other power than that of the GPUs and nodes."""
    return any(figure(run, "facility.std_w") != figure(run, "power.std_w") for run in runs)


def all_in_differs(runs: Sequence[Summary]) -> bool:
    """Tell whether a bill or a battery's price adds to the cost of the GPUs."""
    return any(figure(run, "cost.all_in") not in (None, figure(run, "cost.total")) for run in runs)


def scorecard(variants: Sequence[Entry]) -> Rows:
    """Build a table of each figure that some variant has, as its mean over the seeds."""
    rows = [["", *(variant["label"] for variant in variants)]]
    for measure in _measures_to_list(variants):
        means = [measure.mean(variant["runs"]) for variant in variants]
        has_zero_to_show = 0 in means and measure.key not in _HIDDEN_IF_ZERO
        if any(means) or has_zero_to_show:
            rows.append([measure.title, *map(measure.write, means)])
    rows.append(["Power verdict", *map(_verdicts, variants)])
    return rows


def _verdicts(variant: Entry) -> str:
    distinct = dict.fromkeys(run["power"]["verdict"] for run in variant["runs"])
    return " or ".join(distinct).replace("_", " ")


def differences_table(variants: Sequence[Entry]) -> Rows:
    """Build a table of each variant's differences from the first. It needs several seeds."""
    base, *others = variants
    rows = []
    for measure in _measures_to_list(variants):
        cells = [_difference_cell(measure, variant, base) for variant in others]
        if any(cell != ABSENT for cell in cells):
            rows.append([measure.title, *cells])
    if not rows:
        return []
    header = [f"Against {base['label']}", *(variant["label"] for variant in others)]
    return [header, *rows]


def _difference_cell(measure: Measure, variant: Entry, base: Entry) -> str:
    difference = variant.get("differences", {}).get(measure.key)
    if not difference or difference["noise"] is None:
        return ABSENT
    if not difference["mean"] and not difference["high"]:  # the same on every seed
        return ABSENT
    text = measure.write_difference(difference)
    if difference["noise"]:
        text += " (noise)"
    elif abs(difference["mean"]) <= measure.error(variant["runs"]) + measure.error(base["runs"]):
        text += " (a tie)"
    return text


def _measures_to_list(variants: Sequence[Entry]) -> Sequence[Measure]:
    """All the measures, less those of the meter or the all-in cost if they only repeat others."""
    runs = [run for variant in variants for run in variant["runs"]]
    repeated: tuple[str, ...] = ()
    if not meter_differs(runs):
        repeated += ("facility.",)
    if not all_in_differs(runs):
        repeated += ("cost.all_in",)
    return [measure for measure in MEASURES if not measure.key.startswith(repeated)]
