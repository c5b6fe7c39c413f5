"""A target of sizing, such as "utilization >= 90%"."""

import operator
import re
from dataclasses import dataclass
from typing import Self

from twin.core.errors import InputError, counted, suggest
from twin.core.scale import plain_number
from twin.core.time import SECOND
from twin.core.units import POWER, TIME, parse_quantity
from twin.results.tidy import Summary, figures

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_KEY_SIGN_LIMIT = re.compile(r"\s*([\w.-]+)\s*([<>]=?)\s*(\S.*?)\s*")
_FLATTERED_BY_AN_EARLY_END = (
    *("simulated_s", "utilization", "jct_s", "energy_j", "cost.total", "cost.all_in"),
    *("bill.total", "bill.energy", "bill.demand", "bill.kwh", "carbon_kg"),
)


@dataclass(frozen=True)
class Target:
    """A limit on one figure of a run's summary."""

    text: str
    key: str  # the figure's dotted key
    sign: str
    limit: float  # in the figure's own unit

    @classmethod
    def parse(cls, text: str) -> Self:
        place = f"--target {text}"
        match = _KEY_SIGN_LIMIT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
        if not match:
            remedy = 'Write it in quotes, like "utilization>=90%" or "power.peak_w<=2 MW".'
            raise InputError("it is not a figure, >= or <=, and a limit.", remedy, place)
        key, sign, limit_text = match.groups()
        try:
            limit = _parse_limit(key, limit_text)
        except InputError as error:
            raise error.at(place, "the limit") from None
        if key.startswith(("utilization", "occupancy")) and limit > 1:
            raise InputError("the limit is over 100%.", "Write it like 90% or 0.9.", place)
        return cls(f"{key} {sign} {limit_text}", key, sign, limit)

    def figure_in(self, summary: Summary) -> float | None:
        """Look up the target's figure in a summary. Refuse a key that names no number."""
        numbers: dict[str, float | None] = {
            key: value
            for key, value in figures(summary).items()
            if not isinstance(value, str | bool)
        }
        if self.key not in numbers:
            remedy = suggest(self.key, numbers)
            raise InputError("the summary has no such figure.", remedy, f"--target {self.key}")
        return numbers[self.key]

    def why_missed(self, summary: Summary) -> str | None:
        """Say how a run misses the target, or return None if it meets it."""
        value = self.figure_in(summary)
        if value is None:
            return f"leaves {self.key} undefined"
        if not _COMPARISONS[self.sign](value, self.limit):
            return f"misses {self.text}"
        # Waits and completion times leave out the jobs that never start.
        unstarted = summary["jobs"]["unstarted"]
        if unstarted and self.key.endswith(("wait_s", "jct_s")):
            return f"leaves {counted(unstarted, 'job')} unstarted"
        aborted = summary["jobs"]["aborted"]
        if aborted and self.key.endswith(_FLATTERED_BY_AN_EARLY_END):
            return f"gives up {counted(aborted, 'job')}"
        return None


def _parse_limit(key: str, text: str) -> float:
    """Read a limit in the unit that the key's suffix gives."""
    if key.endswith("_w"):
        return float(parse_quantity(text, POWER))
    if key.endswith("_s") and not key.endswith(("gpu_s", "per_s")):
        return float(parse_quantity(text, TIME) / SECOND)
    return plain_number(text)
