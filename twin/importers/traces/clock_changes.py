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
    zones = [zone] if zone else [ZoneInfo(name) for name in _USUAL_ZONES]
    changes = {each: found for each in zones if (found := export.changes_in(each))}
    if not changes:
        return None
    support = {each: sum(map(export.support, found)) for each, found in changes.items()}
    best = max(support, key=lambda each: support[each])
    days = ", ".join(change.low[:10] for change in changes[best])
    if zone and support[best] < 0:
        notes.note_file(f"the clock did not change on {days}, as that of {zone} did")
        return None
    if not zone and support[best] <= 0:
        _note_possible_change(
            export, [changes[each] for each in changes if not support[each]], notes
        )
        return None
    if not zone:
        is_tied = list(support.values()).count(support[best]) > 1
        doubt = ", though not at which hour (set timezone)" if is_tied else ""
        notes.note_file(
            f"the jobs show that the clock changed on {days}{doubt}; times allow for it"
        )
    unclear = export.rewrite(best, changes[best])
    if unclear:
        notes.note_file(
            f"{counted(unclear, 'job')} may be in either of the hours that the clock showed twice, "
            "and got the shorter wait. Export with TZ=UTC to avoid that"
        )
    return best


def _note_possible_change(
    export: "_Export", unrefuted: list[list[_Change]], notes: RowNotes
) -> None:
    for changes in unrefuted:
        for change in changes:
            if export.has_wait_across(change):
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

    def support(self, change: _Change) -> int:
        """Count the rows that speak for a change, less those that speak against it."""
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

    def rewrite(self, zone: ZoneInfo, changes: list[_Change]) -> int:
        """Rewrite all dates, and count the rows for which that is a guess."""
        assert self._first is not None  # or there would be no changes
        repeated = [change for change in changes if change.shift < _NO_SHIFT]
        second_hour_ids = {change: self._first_id_in_second_hour(change) for change in repeated}
        unclear = 0
        for row in self._rows:
            dates = {column: date for column in self._columns if (date := _date(row[column]))}
            choices = {column: _readings(date, zone, self._first) for column, date in dates.items()}
            for change, first_id in second_hour_ids.items():
                is_in_doubt = change.low <= row["submit"] < change.high and "submit" in choices
                if is_in_doubt and first_id is not None and self._is_in_id_order(row):
                    is_second = _id_number(row) >= first_id
                    choices["submit"] = [choices["submit"][-1 if is_second else 0]]
            readings = [
                dict(zip(choices, each, strict=True)) for each in product(*choices.values())
            ]
            if len(readings) > 1:
                readings = [each for each in readings if self._is_possible(row, each)] or readings
                readings.sort(key=_wait)
                unclear += len({(each.get("submit"), each.get("start")) for each in readings}) > 1
            for column, date in readings[0].items():
                if date != dates[column]:
                    row[column] = self._text(date)
        return unclear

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
        if any(later < earlier for earlier, later in pairwise(dates.values())):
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


def _readings(date: datetime, zone: ZoneInfo, first: datetime) -> list[datetime]:
    """List what a local date may mean. In the hour that comes twice, it has two meanings."""
    earlier = on_first_clock(date, zone, first)
    later = on_first_clock(date.replace(fold=1), zone, first)
    return [earlier, later] if later > earlier else [earlier]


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
