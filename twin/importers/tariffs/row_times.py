"""Finds when each row of a price or carbon file begins, in UTC.

Publishers give a start, an interval, an end, or a date beside an hour or a period's number. They
write it in UTC, with an offset, or in local time, where one hour a year comes twice.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, shown
from twin.importers import timestamps
from twin.importers.tariffs.labels import plain, words
from twin.importers.tariffs.numbered_periods import period_length, period_starts

_TIME_WORDS = re.compile(r"time|date|datum|zeit|mtu|hour|heure|period|interval|start|from|utc|day")
_END_WORDS = re.compile(r"(?<![a-z])(end|ending|ende|bis|to|until|he)(?![a-z])|endtime|hourending")
_HOUR_WORDS = {"hour", "hours", "hr", "he", "hora", "ora", "heure", "stunde"}
_PERIOD_WORDS = {"period", "periodo", "periode", "interval", "quarter", "sp"}
_PERIOD_NUMBER = re.compile(r"0{0,2}[1-9]\d{0,2}")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::00)?(?: ?([ap]m))?", re.IGNORECASE)
_INTERVAL_GAP = re.compile(r" [-–] |(?<=^\d\d:\d\d)[-–]|(?<=[\dZ])/(?=\d{4}-)")
_ZONE_NAME = re.compile(
    r" ?\(?\b(?:(?P<europe>[CEW]E)(?P<summer>S)?|(?P<america>[ECMP])(?:S|(?P<daylight>D)))T\)?$"
    r"| ?\(CET/CEST\)$"  # which says no more than the header
)
_END_OF_DAY = re.compile(r"(?<=[T ])24(?=:00)")
_UNIX_TIME = re.compile(r"\d{10}(\d{3})?")  # in seconds, or in milliseconds
_OFFSET_IN_LABEL = re.compile(r"(?:utc|gmt) ?([-+])(\d\d?)(?::?(\d\d))?")
_ZONES_IN_LABELS = {
    "cet": "Europe/Brussels",
    "eet": "Europe/Athens",
    "wet": "Europe/Lisbon",
    "ept": "America/New_York",
}
_STANDARD_HOURS_FROM_UTC = {"WE": 0, "CE": 1, "EE": 2, "E": -5, "C": -6, "M": -7, "P": -8}
# Australia's market dates each row by its end, on a clock that never changes.
_AEMO_LABELS = {"settlementdate", "rrp"}
_AEMO_ZONE = timezone(timedelta(hours=10))
_YEARS = range(1900, 5900)  # beyond these, the end of the last row could overflow
_HOUR = timedelta(hours=1)


class Row(NamedTuple):
    """The cells of one line of a file."""

    line: int
    cells: Sequence[str]


class RowError(InputError):
    """An error in one row, from code that does not know the file's name."""

    def __init__(self, row: Row, error: InputError) -> None:
        super().__init__(error.cause, error.remedy)
        self.line = row.line


def names_a_time(label: str) -> bool:
    return bool(_TIME_WORDS.search(plain(label)))


class RowTimes:
    """The columns of a file that give its rows' times."""

    def __init__(self, labels: Sequence[str], rows: Sequence[Row], first_day: date) -> None:
        """`first_day` is the run's. It settles whether 01/03/2027 is in January or in March."""
        self._labels = labels
        first = rows[0].cells
        dated = [index for index, cell in enumerate(first) if _is_dated(cell, labels[index])]
        if not dated:
            error = InputError("the row has no date.", 'Write times like "2027-03-01 00:00".')
            raise RowError(rows[0], error)
        self._date_column = min(dated, key=lambda index: self._drawbacks(index, rows))
        self._hour_column = None
        if not _has_time_of_day(self._date_column, rows):
            self._hour_column = self._find_hour_column(rows)
        self.columns = {*dated, self._hour_column}
        self._is_aemo = set(map(plain, labels)) >= _AEMO_LABELS
        self._order, self.order_is_guessed = _date_order(self._date_column, rows, first_day)

    def _drawbacks(self, column: int, rows: Sequence[Row]) -> tuple[bool, bool, bool]:
        """A time of day is better than none, a start than an end, and UTC than local time."""
        label = self._labels[column]
        is_utc = _zone_in(label) is UTC
        return not _has_time_of_day(column, rows), _marks_end(label), not is_utc

    def _find_hour_column(self, rows: Sequence[Row]) -> int | None:
        """The column with the time of day, or else with the number of a period in the day."""
        found = [
            index
            for index, (label, cell) in enumerate(zip(self._labels, rows[0].cells, strict=True))
            if _CLOCK.fullmatch(_start_of(cell))
            or (words(label) & _HOUR_WORDS and _start_of(cell).isdecimal())
        ]
        if found:
            return min(found, key=lambda index: _marks_end(self._labels[index]))
        periods = (
            index
            for index, label in enumerate(self._labels)
            if words(label) & _PERIOD_WORDS and _counts_from_one(index, rows)
        )
        return next(periods, None)

    def zone(self) -> tzinfo | None:
        """The zone that the header gives for times without an offset."""
        if self._is_aemo:
            return _AEMO_ZONE
        columns = (self._hour_column, self._date_column)
        zones = [_zone_in(self._labels[index]) for index in columns if index is not None]
        return next(filter(None, zones), None)

    def starts(self, rows: Sequence[Row], zone: tzinfo) -> list[datetime | None]:
        """When each row begins. It is None for a local time that the clocks skip."""
        if self._hour_column is not None and _counts_from_one(self._hour_column, rows):
            return _all_in_utc(self._period_starts(rows, self._hour_column, zone), zone)
        readings = [self._reading(row) for row in rows]
        if not self._marks_ends():
            return _all_in_utc(readings, zone)
        # When the clocks change, the hour before it may end at 02:00 or at 03:00, by publisher.
        # The wrong reading loses a row: it falls in the skipped hour, or on another row.
        step = _usual_step(readings)
        by_old_clock = _all_in_utc([reading - step for reading in readings], zone)
        by_new_clock = [end and end - step for end in _all_in_utc(readings, zone)]
        return max(by_old_clock, by_new_clock, key=lambda starts: len(set(starts) - {None}))

    def _marks_ends(self) -> bool:
        if self._hour_column is None:
            return self._is_aemo or _marks_end(self._labels[self._date_column])
        return _marks_end(self._labels[self._hour_column])

    def _period_starts(self, rows: Sequence[Row], column: int, zone: tzinfo) -> list[datetime]:
        label = self._labels[column]
        midnights = [self._dated(row) for row in rows]
        numbers = [int(row.cells[column]) for row in rows]
        try:
            length = period_length(max(numbers), names_hours=bool(words(label) & _HOUR_WORDS))
            return period_starts(midnights, numbers, length, zone)
        except InputError as error:
            raise error.at("", label) from None

    def _dated(self, row: Row) -> datetime:
        """What the row's column of dates says."""
        try:
            return _parse_moment(row.cells[self._date_column], lambda: self._order)
        except InputError as error:
            label = self._labels[self._date_column] or "the time"
            raise RowError(row, error.at("", label)) from None

    def _reading(self, row: Row) -> datetime:
        """The row's time as the file writes it, with its offset if it has one."""
        reading = self._dated(row)
        if self._hour_column is None:
            return reading
        try:
            return reading + _parse_time_of_day(row.cells[self._hour_column])
        except InputError as error:
            label = self._labels[self._hour_column] or "the time"
            raise RowError(row, error.at("", label)) from None


def _start_of(cell: str) -> str:
    """The first half of an interval such as "00:00 - 01:00", or else the whole cell."""
    return _INTERVAL_GAP.split(cell)[0].strip()


def _is_dated(cell: str, label: str) -> bool:
    if _UNIX_TIME.fullmatch(cell):
        return names_a_time(label)
    try:
        _parse_moment(cell, lambda: "dmy")
    except InputError:
        return bool(timestamps.YEAR_LAST.match(cell))  # its month may come first
    return True


def _has_time_of_day(column: int, rows: Sequence[Row]) -> bool:
    """A spreadsheet may leave out midnight, or add it to every date."""
    cells = [row.cells[column] for row in rows]
    if _UNIX_TIME.fullmatch(cells[0]):
        return True
    return len({match[0] for match in map(_CLOCK.search, cells) if match}) > 1


def _counts_from_one(column: int, rows: Sequence[Row]) -> bool:
    cells = {row.cells[column] for row in rows}
    return all(map(_PERIOD_NUMBER.fullmatch, cells)) and {1, 2} <= set(map(int, cells))


def _marks_end(label: str) -> bool:
    is_interval = words(label) & {"from", "start", "von"}
    return not is_interval and bool(_END_WORDS.search(" ".join(words(label))))


def _zone_in(label: str) -> tzinfo | None:
    offset = _OFFSET_IN_LABEL.search(plain(label))
    if offset:
        sign, hours, minutes = offset.groups("0")
        size = timedelta(hours=int(hours) % 24, minutes=int(minutes) % 60)
        return timezone(-size if sign == "-" else size)
    if words(label) & {"utc", "gmt"}:
        return UTC
    names = [name for word, name in _ZONES_IN_LABELS.items() if word in words(label)]
    return ZoneInfo(names[0]) if names else None


def _date_order(
    column: int, rows: Sequence[Row], first_day: date
) -> tuple[timestamps.Order | None, bool]:
    """Whether the day or the month comes first, and whether only the run's date showed it."""
    found = (timestamps.YEAR_LAST.match(row.cells[column]) for row in rows)
    dates = {match[0]: match for match in found if match and match["mark"] != "."}
    order = timestamps.shown_order(dates.values())
    if order or not dates:
        return order, False
    spans: dict[timestamps.Order, timedelta] = {}
    orders: tuple[timestamps.Order, ...] = ("dmy", "mdy")
    for candidate in orders:
        days = [day for text in dates if (day := timestamps.parse_date(text, candidate))]
        if first_day in days and len(days) == len(dates):
            spans[candidate] = max(days) - min(days)
    return min(spans, key=spans.__getitem__, default=None), True


def _parse_moment(cell: str, order: Callable[[], timestamps.Order | None]) -> datetime:
    if _UNIX_TIME.fullmatch(cell):
        return datetime.fromtimestamp(int(cell[:10]), UTC)
    text = _start_of(cell)
    zone_name = _ZONE_NAME.search(text)
    text, is_end_of_day = _END_OF_DAY.subn("00", _ZONE_NAME.sub("", text))
    moment = timestamps.parse_datetime(text, order)
    if moment is None or moment.year not in _YEARS:
        cause = f"is {shown(cell)}, which is not a date and a time of day."
        raise InputError(cause, 'Write it like "2027-03-01 00:00".')
    if zone_name and not moment.tzinfo:
        moment = moment.replace(tzinfo=_named_offset(zone_name))
    return moment + timedelta(days=is_end_of_day)


def _named_offset(name: re.Match[str]) -> timezone | None:
    """The offset of a name such as CEST or PST."""
    region = name["europe"] or name["america"]
    if not region:
        return None
    is_summer = bool(name["summer"] or name["daylight"])
    return timezone((_STANDARD_HOURS_FROM_UTC[region] + is_summer) * _HOUR)


def _parse_time_of_day(cell: str) -> timedelta:
    text = _start_of(cell)
    clock = _CLOCK.fullmatch(f"{text}:00" if text.isdecimal() else text)
    if not clock or int(clock[1]) > 24 or int(clock[2]) > 59:
        cause = f"is {shown(cell)}, which is not a time of day."
        raise InputError(cause, 'Give each row a whole time, like "2027-10-31T02:00+01:00".')
    hour = int(clock[1])
    if clock[3]:
        hour = hour % 12 + (12 if clock[3].lower() == "pm" else 0)
    return timedelta(hours=hour, minutes=int(clock[2]))


def _usual_step(readings: Sequence[datetime]) -> timedelta:
    distinct = sorted({reading.replace(tzinfo=None) for reading in readings})
    return median_low([new - old for old, new in pairwise(distinct)] or [_HOUR])


def _all_in_utc(readings: Sequence[datetime], zone: tzinfo) -> list[datetime | None]:
    """A local time that comes twice is first the earlier one, unless the newest row comes first."""
    newest_first = readings[0].replace(tzinfo=None) > readings[-1].replace(tzinfo=None)
    direction = -1 if newest_first else 1
    seen = Counter[datetime]()
    moments = []
    for reading in readings[::direction]:
        moments.append(_in_utc(reading, zone, fold=seen[reading] % 2))
        seen[reading] += 1
    return moments[::direction]


def _in_utc(reading: datetime, zone: tzinfo, fold: int) -> datetime | None:
    """`fold` is 1 for the second of two equal local times."""
    if reading.tzinfo:
        return reading.astimezone(UTC)
    moment = reading.replace(tzinfo=zone, fold=fold).astimezone(UTC)
    if moment.astimezone(zone).replace(tzinfo=None) != reading:
        return None
    return moment
