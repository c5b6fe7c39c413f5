"""Takes changes to and from daylight saving time out of the local dates of a sacct export.

Every date is rewritten as the clock of the file's first date would have shown it. Elapsed is true
whatever the clock did, so it shows whether the clock changed. In autumn an hour comes twice, and
Elapsed, the order of a job's times and the order of the ids show which one a date is in.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, counted
from twin.core.table import Row, Table
from twin.core.time import SECOND
from twin.importers.skipped_rows import RowNotes
from twin.importers.time_columns import LOCAL_ISO_DATE, TimeColumns
from twin.importers.traces.sacct import Line

# One zone for each of the common rules, which are alike in local time over a whole region.
_USUAL_ZONES = (
    *("America/New_York", "Europe/Berlin", "Europe/London", "Europe/Helsinki", "Asia/Jerusalem"),
    *("Australia/Sydney", "Pacific/Auckland", "America/Santiago"),
)
_DATE_COLUMNS = ("submit", "eligible", "start", "end")  # in the order in which they happen
_YEARS = range(2000, 2100)  # a date outside them is no Slurm's
_WEEK = timedelta(days=7)  # no clock changes twice in this time
_TICK = timedelta(minutes=15)  # clocks change at a multiple of this
_SLACK = timedelta(seconds=2)  # dates and Elapsed are cut to seconds
_NO_SHIFT = timedelta()
_ID_NUMBER = re.compile(r"[0-9]{1,18}")

_Choices = dict[str, list[datetime]]  # what each date of a row may mean


class _Change(NamedTuple):
    """A change of the clock. The local times from `low` to `high` never come, or come twice."""

    low: str
    high: str
    shift: timedelta  # forward in spring


def remove_clock_changes(
    lines: list[Line], table: Table, notes: RowNotes, zone: ZoneInfo | None
) -> ZoneInfo | None:
    """Rewrite the rows' dates, and return the zone whose changes they had, if they had any."""
    if not lines or not LOCAL_ISO_DATE.fullmatch(lines[0].row["submit"]):
        return None
    export = _Export(lines, table)
    best = _zone_if_it_fits(export, zone, notes) or _likeliest_zone(export, notes)
    if best is None:
        if zone is None:
            _note_possible_change(export, notes)
        return None
    unclear = export.rewrite(best)
    if unclear:
        notes.note_file(
            f"{counted(unclear, 'job')} may be in either of the hours that the clock showed twice, "
            "and got the shorter wait. Export with TZ=UTC to avoid that"
        )
    return best


def _zone_if_it_fits(export: "_Export", zone: ZoneInfo | None, notes: RowNotes) -> ZoneInfo | None:
    if zone is None or not export.changes_in(zone):
        return None
    if export.support(zone) >= 0:
        return zone
    notes.note_file(f"the clock did not change on {export.days(zone)}, though that of {zone} did")
    return None


def _likeliest_zone(export: "_Export", notes: RowNotes) -> ZoneInfo | None:
    support = {zone: export.support(zone) for zone in map(ZoneInfo, _USUAL_ZONES)}
    best = max(support, key=lambda zone: support[zone])
    if support[best] <= 0:
        return None
    is_tied = list(support.values()).count(support[best]) > 1
    doubt = ", though not at which hour (set timezone)" if is_tied else ""
    days = export.days(best)
    notes.note_file(f"the jobs show that the clock changed on {days}{doubt}; times allow for it")
    return best


def _note_possible_change(export: "_Export", notes: RowNotes) -> None:
    for zone in map(ZoneInfo, _USUAL_ZONES):
        for change in export.changes_in(zone):
            if export.support(zone) == 0 and export.has_wait_across(change):
                notes.note_file(
                    f"jobs waited through {change.low[:10]}, when some clocks changed. "
                    "If yours did, set timezone, or their waits are wrong by an hour"
                )
                return


class _Export:
    """The dates of an export. They are compared as text, which is fast and keeps their order."""

    def __init__(self, lines: list[Line], table: Table) -> None:
        self._rows = [line.row for line in lines]
        self._times = TimeColumns(table)
        self._support: dict[ZoneInfo, int] = {}
        self._columns = [column for column in _DATE_COLUMNS if column in table.names]
        self._separator = self._rows[0]["submit"][10]
        cells = [row[column] for column in self._columns for row in self._rows]
        low, high = str(_YEARS.start), str(_YEARS.stop)
        dates = [cell for cell in cells if low < cell < high]
        self._first = _date(min(dates, default=""))
        self._last = _date(max(dates, default=""))

    def changes_in(self, zone: ZoneInfo) -> list[_Change]:
        """List the changes of a zone's clock in the time of the export."""
        if self._first is None or self._last is None:
            return []
        changes = []
        for before, shift in _changes(zone, self._first - _WEEK, self._last + _WEEK):
            low, high = sorted([before, before + shift])
            if self._first < high and low <= self._last:
                changes.append(_Change(self._text(low), self._text(high), shift))
        return changes

    def days(self, zone: ZoneInfo) -> str:
        return ", ".join(change.low[:10] for change in self.changes_in(zone))

    def support(self, zone: ZoneInfo) -> int:
        """Count the rows that speak for a zone's changes, less those that speak against them."""
        if zone not in self._support:
            self._support[zone] = sum(map(self._votes, self.changes_in(zone)))
        return self._support[zone]

    def _votes(self, change: _Change) -> int:
        low, high, shift = change
        votes = 0
        for row in self._rows:
            if row["submit"] >= high or row.get("end", high) < low:
                continue
            start, end = row.get("start", ""), row.get("end", "")
            excess = self._excess(row, _date(start), _date(end))
            if excess is not None and start < high and abs(excess - shift) <= _SLACK:
                votes += 1
            elif excess is not None and start < low and end >= high and abs(excess) <= _SLACK:
                votes -= 1
            within = [row[column] for column in self._columns if low <= row[column] < high]
            if shift > _NO_SHIFT:
                votes -= bool(within)
            else:
                votes += low <= start < row["submit"] < high
        if shift < _NO_SHIFT:
            votes += self._first_id_in_second_hour(change) is not None
        return votes

    def has_wait_across(self, change: _Change) -> bool:
        return any(
            row["submit"] < change.low and change.high <= row.get("start", "") < str(_YEARS.stop)
            for row in self._rows
        )

    def rewrite(self, zone: ZoneInfo) -> int:
        """Rewrite all dates, and count the rows for which that is a guess."""
        changes = self.changes_in(zone)
        repeated = [change for change in changes if change.shift < _NO_SHIFT]
        second_hour_ids = {change: self._first_id_in_second_hour(change) for change in repeated}
        unclear = 0
        for row in self._rows:
            cells = [row[column] for column in self._columns]
            if max(cells) < changes[0].low:
                continue
            choices = {
                column: self._readings(date, zone)
                for column, cell in zip(self._columns, cells, strict=True)
                if (date := _date(cell))
            }
            if any(len(each) > 1 for each in choices.values()):
                self._order_by_id(row, choices, second_hour_ids)
                likeliest, *others = self._possible_dates(row, choices)
                unclear += any(_queue_times(each) != _queue_times(likeliest) for each in others)
                choices = {column: [date] for column, date in likeliest.items()}
            for column, (date,) in choices.items():
                row[column] = self._text(date)
        return unclear

    def _readings(self, date: datetime, zone: ZoneInfo) -> list[datetime]:
        """List what a local date may mean. In the hour that comes twice, it has two meanings."""
        assert self._first is not None  # or there would be no changes
        earlier = on_first_clock(date, zone, self._first)
        later = on_first_clock(date.replace(fold=1), zone, self._first)
        return [earlier, later] if later > earlier else [earlier]

    def _order_by_id(
        self, row: Row, choices: _Choices, second_hour_ids: dict[_Change, int | None]
    ) -> None:
        """Keep the one reading of the submit time that the order of the ids allows."""
        for change, first_id in second_hour_ids.items():
            is_in_doubt = change.low <= row["submit"] < change.high and "submit" in choices
            if is_in_doubt and first_id is not None and self._is_in_id_order(row):
                choices["submit"] = [choices["submit"][-1 if _id_number(row) >= first_id else 0]]

    def _possible_dates(self, row: Row, choices: _Choices) -> list[dict[str, datetime]]:
        """List the ways to read a row that agree with it, those with the shortest wait first."""
        ways = [dict(zip(choices, each, strict=True)) for each in product(*choices.values())]
        return sorted([each for each in ways if self._is_possible(row, each)] or ways, key=_wait)

    def _first_id_in_second_hour(self, change: _Change) -> int | None:
        """Find where the submit times go back as the ids go up, if they do so just once."""
        rows = [row for row in self._rows if change.low <= row["submit"] < change.high]
        submits = sorted(
            (_id_number(row), row["submit"]) for row in rows if self._is_in_id_order(row)
        )
        turns = [later[0] for earlier, later in pairwise(submits) if later[1] < earlier[1]]
        return turns[0] if len(turns) == 1 else None

    def _is_in_id_order(self, row: Row) -> bool:
        """Say whether a row's id was given at its submit time. That of a requeued job was not."""
        return self._first_rows[row["name"]] is row

    @cached_property
    def _first_rows(self) -> dict[str, Row]:
        return {row["name"]: row for row in reversed(self._rows)}

    def _is_possible(self, row: Row, dates: dict[str, datetime]) -> bool:
        # A job that was cancelled while it waited may have an eligible time after its end.
        in_order = [
            date for column, date in dates.items() if column != "eligible" or "start" in dates
        ]
        if any(later < earlier for earlier, later in pairwise(in_order)):
            return False
        excess = self._excess(row, dates.get("start"), dates.get("end"))
        return excess is None or abs(excess) <= _SLACK

    def _excess(self, row: Row, start: datetime | None, end: datetime | None) -> timedelta | None:
        """The time from start to end, less the time that the row says passed."""
        if start is None or end is None or "duration" not in row:
            return None
        try:
            passed_ns = self._times.duration_ns(row, "duration")
            if row.get("suspended"):
                passed_ns += self._times.duration_ns(row, "suspended")
        except InputError:  # the row gets its message later
            return None
        return end - start - timedelta(seconds=max(passed_ns, 0) // SECOND)

    def _text(self, date: datetime) -> str:
        return date.isoformat(self._separator)


def on_first_clock(date: datetime, zone: ZoneInfo, first: datetime) -> datetime:
    """Give a local date as the clock of the local date `first` would have shown it."""
    return date - (_offset(date, zone) - _offset(first, zone))


def _offset(date: datetime, zone: ZoneInfo) -> timedelta:
    return zone.utcoffset(date) or _NO_SHIFT


def _changes(
    zone: ZoneInfo, first: datetime, last: datetime
) -> Iterator[tuple[datetime, timedelta]]:
    """Give what the clock showed just as it changed, and how far it moved."""

    def offset(utc: datetime) -> timedelta:
        return utc.replace(tzinfo=UTC).astimezone(zone).utcoffset() or _NO_SHIFT

    moment = first.replace(minute=0, second=0)
    while moment < last:
        before = offset(moment)
        if offset(moment + _WEEK) == before:
            moment += _WEEK
            continue
        while offset(moment) == before:
            moment += _TICK
        yield moment + before, offset(moment) - before


def _date(cell: str) -> datetime | None:
    if not LOCAL_ISO_DATE.fullmatch(cell) or int(cell[:4]) not in _YEARS:
        return None
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        return None


def _id_number(row: Row) -> int:
    match = _ID_NUMBER.match(row["name"])
    return int(match[0]) if match else 0


def _wait(dates: dict[str, datetime]) -> timedelta:
    if "start" not in dates or "submit" not in dates:
        return _NO_SHIFT
    return abs(dates["start"] - dates["submit"])


def _queue_times(dates: dict[str, datetime]) -> tuple[datetime | None, datetime | None]:
    return dates.get("submit"), dates.get("start")
