"""The columns of a table that hold instants or durations, read as nanoseconds."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

from twin.core.errors import InputError, shown
from twin.core.table import Table
from twin.core.time import DAY, HOUR, LONGEST, MINUTE, SECOND
from twin.core.units import TIME, parse_quantity
from twin.importers import timestamps
from twin.importers.missing import ABSENT

_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _UTC_EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
_LATEST_NUMBER_NS = 10**11 * SECOND  # a Unix time above this is probably in milliseconds
# Whole numbers up to these lengths take a shortcut past the general parser.
_SHORT_DURATION_DIGITS = 15
_SHORT_INSTANT_DIGITS = 10
LOCAL_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)  # so does this

# Slurm's "1-02:30:00" and Python's "1 day, 2:30:00".
_CLOCK_DURATION = re.compile(
    r"(?:(?P<days>\d{1,9})(?:-| days?,? ))?"
    r"(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d{1,9})?)"
)
_SPREADSHEET_DATE = re.compile(r"[345]\d{4}([.,]\d+)?")  # days since 1900, from 1982 to 2064
_UNITS = ("s", "sec", "seconds", "ms", "min", "minutes", "h", "hours", "days")

# The forms of an instant. One file keeps to one, or its instants could not be compared.
_NUMBER = "a number"
_DATE_WITH_ZONE = "a date with a zone"
_DATE_WITHOUT_ZONE = "a date without a zone"


def with_units(*names: str) -> tuple[str, ...]:
    """List the names of a time column, also with each unit: `runtime_min`, `runtime_(min)`."""
    spellings = list(names)
    for name in names:
        for unit in _UNITS:
            spellings += [
                f"{name}_{unit}",
                f"{name}_({unit})",
                f"{name}({unit})",
                f"{name}_[{unit}]",
            ]
    return tuple(spellings)


class TimeColumns:
    """A reader of a table's instants and durations, in nanoseconds.

    A plain number is in seconds, unless its column's name ends in a unit.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._form: str | None = None  # of the instants read so far
        self._clock_durations_ns: dict[str, int] = {}  # time limits repeat
        self._units_ns = {
            column: _unit_in_name_ns(name) or SECOND for column, name in table.names.items()
        }

    @property
    def has_local_dates(self) -> bool:
        """Whether the instants read so far are dates without a zone."""
        return self._form == _DATE_WITHOUT_ZONE

    def date_of(self, instant_ns: int) -> datetime | None:
        """Return an instant's date, if the table has dates. It is in UTC if they have a zone."""
        if self._form not in (_DATE_WITH_ZONE, _DATE_WITHOUT_ZONE):
            return None
        try:
            return _NAIVE_EPOCH + instant_ns // 1000 * _MICROSECOND
        except OverflowError:  # its zone moves it out of the years 1 to 9999
            return None

    def largest_unit_ns(self, *columns: str) -> int:
        """Return the largest of the units in which these columns count plain numbers."""
        return max(self._units_ns.get(column, SECOND) for column in columns)

    def refuse_units_row(self, row: Mapping[str, str], columns: Iterable[str]) -> None:
        """Refuse a row that gives a column another unit than that in which it is read."""
        for column in columns:
            unit = row.get(column, "").strip("()[]").lower()
            if unit in TIME.spellings and TIME.spellings[unit] != self._units_ns[column]:
                name = self._table.names[column]
                cause = f"the row gives {name} the unit {unit}, but units are not read from a row."
                raise self._table.error(cause, f"Remove it, and name the column {name}_{unit}.")

    def duration_ns(self, row: Mapping[str, str], column: str) -> int:
        """Read a number, a quantity such as "10 min", or hours:minutes:seconds."""
        cell = row[column]
        unit_ns = self._units_ns[column]
        if len(cell) <= _SHORT_DURATION_DIGITS and cell.isdecimal():
            duration_ns = int(cell) * unit_ns
            if duration_ns <= LONGEST:
                return duration_ns
        if cell in self._clock_durations_ns:
            return self._clock_durations_ns[cell]
        return self._table.read(row, column, partial(self._parse_duration, unit_ns))

    def instant_ns(self, row: Mapping[str, str], column: str) -> int:
        """Read a number, a quantity or a date. Dates count from 1970."""
        cell = row[column]
        unit_ns = self._units_ns[column]
        if self._form == _NUMBER and len(cell) <= _SHORT_INSTANT_DIGITS and cell.isdecimal():
            return int(cell) * unit_ns
        if self._form == _DATE_WITHOUT_ZONE and LOCAL_ISO_DATE.fullmatch(cell):
            try:
                return (datetime.fromisoformat(cell) - _NAIVE_EPOCH) // _MICROSECOND * 1000
            except ValueError:
                pass  # the general parser words the error
        if self._form is None and _SPREADSHEET_DATE.fullmatch(cell):
            self._refuse_spreadsheet_dates(column)
        return self._table.read(row, column, partial(self._parse_instant, unit_ns))

    def _refuse_spreadsheet_dates(self, column: str) -> None:
        """A spreadsheet may save dates as days since 1900, which look like seconds."""
        name = self._table.names[column]
        if _unit_in_name_ns(name):
            return
        cells = {row[column] for row in copy(self._table)} - ABSENT  # a copy keeps our line
        all_whole = all(cell.isdecimal() for cell in cells)
        if not all_whole and all(map(_SPREADSHEET_DATE.fullmatch, cells)):
            raise self._table.error(
                f"{name} could hold seconds, or a spreadsheet's dates as numbers of days.",
                f"Save the dates as text, or rename the column to {name}_s or {name}_days.",
            )

    def _parse_duration(self, unit_ns: int, cell: str) -> int:
        if ":" in cell:
            duration_ns = _parse_clock_duration(cell)
        elif _has_unit(cell):
            duration_ns = round(parse_quantity(cell, TIME))
        else:
            duration_ns = round(self._table.number(cell) * unit_ns)
        if duration_ns > LONGEST:
            raise InputError(f"is {shown(cell)}, which is over 100 years.", "Give it in seconds.")
        if ":" in cell:
            self._clock_durations_ns[cell] = duration_ns
        return duration_ns

    def _parse_instant(self, unit_ns: int, cell: str) -> int:
        moment = timestamps.parse_datetime(cell, lambda: self._date_order)
        if moment is None:
            form = _NUMBER
            time_ns = self._parse_numeric_instant(unit_ns, cell)
        elif moment.tzinfo:
            form = _DATE_WITH_ZONE
            time_ns = (moment - _UTC_EPOCH) // _MICROSECOND * 1000
        else:
            form = _DATE_WITHOUT_ZONE
            time_ns = (moment - _NAIVE_EPOCH) // _MICROSECOND * 1000
        if self._form is None:
            self._form = form
        elif form != self._form:
            cause = f"is {form}, but earlier rows have {self._form}."
            raise InputError(cause, "Use one form throughout.")
        return time_ns

    def _parse_numeric_instant(self, unit_ns: int, cell: str) -> int:
        if _has_unit(cell):
            return round(parse_quantity(cell, TIME))
        time_ns = round(self._table.number(cell) * unit_ns)
        if abs(time_ns) >= _LATEST_NUMBER_NS:
            remedy = "If it is in milliseconds, end the column's name with _ms."
            raise InputError(f"is {shown(cell)}, which is over 3,000 years.", remedy)
        return time_ns

    @cached_property
    def _date_order(self) -> timestamps.Order | None:
        return timestamps.shown_order(self._table.find_all(timestamps.YEAR_LAST))


def _unit_in_name_ns(name: str) -> int | None:
    """Return the size of the unit that a column's name ends in, if it ends in one."""
    if name == "timelimitraw":  # Slurm gives it in minutes
        return MINUTE
    words = re.findall(r"[^\W_]+", name)
    if not words or words[-1] not in TIME.spellings:
        return None
    if len(words) == 1 and len(words[0]) <= 2:  # a column named "d" or "w" may be anything
        return None
    return int(TIME.spellings[words[-1]])


def _has_unit(cell: str) -> bool:
    return cell[-1:].isalpha() and cell[0].isdigit()


def _parse_clock_duration(cell: str) -> int:
    match = _CLOCK_DURATION.fullmatch(cell)
    if not match:
        cause = f"is {shown(cell)}, which is not hours:minutes:seconds."
        raise InputError(cause, 'Write it like "1-02:30:00", or as seconds.')
    days, hours, minutes, seconds = match.groups("0")
    whole_minutes_ns = int(days) * DAY + int(hours) * HOUR + int(minutes) * MINUTE
    return whole_minutes_ns + round(float(seconds) * SECOND)
