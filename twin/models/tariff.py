"""A tariff on the run's clock: the site's calendar, and the price and carbon at each time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

from twin.core.errors import InputError
from twin.core.time import DAY, HOUR, MINUTE, NEVER

QUARTER_HOUR = 15 * MINUTE
YEAR = 365 * DAY
MONTHS_IN_A_YEAR = 12
JOULES_PER_KWH = 3.6e6
_MICROSECOND = timedelta(microseconds=1)


class Month(NamedTuple):
    """A month of the site's calendar, on the run's clock."""

    name: str  # such as "2027-03"
    start_ns: int
    end_ns: int


class SiteClock:
    """The local time at the site. A run begins at midnight, and so at the start of a quarter hour.

    Without a first day, the clock never changes, and each month is a twelfth of a year.
    """

    def __init__(self, first_day: date | None, zone: str) -> None:
        self.first_day = first_day
        self.zone = ZoneInfo(zone)

    @property
    def _start(self) -> datetime:
        assert self.first_day
        return datetime.combine(self.first_day, time(), self.zone).astimezone(UTC)

    def time_ns(self, moment: datetime) -> int:
        """How long after the start of the run a moment is."""
        return (moment - self._start) // _MICROSECOND * 1000

    def local(self, time_ns: int) -> datetime:
        return (self._start + time_ns // 1000 * _MICROSECOND).astimezone(self.zone)

    def written(self, time_ns: int) -> str:
        """Write a time for a message, as in "2027-03-29 00:00 CEST"."""
        return f"{self.local(time_ns):%Y-%m-%d %H:%M %Z}"

    def hour_of_day(self, time_ns: int) -> int:
        if not self.first_day:
            return time_ns % DAY // HOUR
        return self.local(time_ns).hour

    def month_at(self, time_ns: int) -> Month:
        if not self.first_day:
            length_ns = YEAR // MONTHS_IN_A_YEAR
            index = time_ns // length_ns
            return Month(f"month {index + 1}", index * length_ns, (index + 1) * length_ns)
        first = self.local(time_ns).date().replace(day=1)
        next_first = (first + timedelta(days=31)).replace(day=1)
        start_ns, end_ns = (
            self.time_ns(datetime.combine(day, time(), self.zone)) for day in (first, next_first)
        )
        return Month(f"{first:%Y-%m}", start_ns, end_ns)


class Rate(Protocol):
    """An amount for each kWh, of money or of kilograms of carbon, that changes in steps."""

    def at(self, time_ns: int) -> float:
        """The amount from this time on."""

    def next_change_ns(self, time_ns: int) -> int:
        """A later time, before which the amount stays the same."""


@dataclass(frozen=True)
class FlatRate:
    """A rate that never changes."""

    per_kwh: float

    def at(self, time_ns: int) -> float:
        return self.per_kwh

    def next_change_ns(self, time_ns: int) -> int:
        return NEVER


@dataclass(frozen=True)
class HourlyRate:
    """A rate for each hour of the local day."""

    per_kwh: Sequence[float]
    clock: SiteClock

    def at(self, time_ns: int) -> float:
        return self.per_kwh[self.clock.hour_of_day(time_ns)]

    def next_change_ns(self, time_ns: int) -> int:
        # Some clocks change by half an hour, so a local hour can begin at any quarter.
        now = self.at(time_ns)
        first_ns = next_quarter_ns(time_ns)
        quarters_ns = range(first_ns, first_ns + DAY, QUARTER_HOUR)
        return next((each for each in quarters_ns if self.at(each) != now), quarters_ns[-1])


@dataclass(frozen=True)
class ListedRate:
    """A rate from a file. Each value holds from its time to the next; the last time is the end."""

    times_ns: Sequence[int]
    per_kwh: Sequence[float]
    gaps_ns: Sequence[tuple[int, int]]  # in which the file has no value, so the one before holds
    file: Path
    clock: SiteClock

    def at(self, time_ns: int) -> float:
        """Outside the file this is its nearest value. `require_cover` refuses such a run."""
        index = bisect_right(self.times_ns, time_ns) - 1
        return self.per_kwh[min(max(index, 0), len(self.per_kwh) - 1)]

    def next_change_ns(self, time_ns: int) -> int:
        index = bisect_right(self.times_ns, time_ns)
        return self.times_ns[index] if index < len(self.times_ns) else NEVER

    def require_cover(self, start_ns: int, end_ns: int) -> None:
        """Refuse a span that the file does not cover, and name what is missing."""
        first_ns, last_ns = self.times_ns[0], self.times_ns[-1]
        missing_ns = []
        if start_ns < first_ns:
            missing_ns.append((start_ns, min(first_ns, end_ns)))
        if end_ns > last_ns:
            missing_ns.append((max(last_ns, start_ns), end_ns))
        if not missing_ns:
            return
        written = self.clock.written
        missing = " or ".join(f"from {written(old)} to {written(new)}" for old, new in missing_ns)
        raise InputError(
            f"it does not cover the run {missing}."
            f" It starts at {written(first_ns)}, and ends at {written(last_ns)}.",
            "Add the missing rows, or change start_date, timezone or duration.",
            str(self.file),
        )


@dataclass(frozen=True)
class Rates:
    """A scenario's tariff, with its files read. What the tariff leaves out is None."""

    clock: SiteClock
    energy: Rate | None  # money
    carbon: Rate | None  # kilograms
    demand_per_kw: float | None  # for each month
    assumptions: Sequence[str] = ()  # with which the files were read

    @property
    def files(self) -> list[ListedRate]:
        return [rate for rate in (self.energy, self.carbon) if isinstance(rate, ListedRate)]

    def at(self, time_ns: int) -> tuple[float, float]:
        """The price and the carbon of a kWh."""
        price = self.energy.at(time_ns) if self.energy else 0.0
        carbon_kg = self.carbon.at(time_ns) if self.carbon else 0.0
        return price, carbon_kg

    def next_change_ns(self, time_ns: int) -> int:
        rates = [rate for rate in (self.energy, self.carbon) if rate]
        return min((rate.next_change_ns(time_ns) for rate in rates), default=NEVER)


def next_quarter_ns(time_ns: int) -> int:
    """The end of the clock's quarter of an hour that holds this time."""
    return (time_ns // QUARTER_HOUR + 1) * QUARTER_HOUR
