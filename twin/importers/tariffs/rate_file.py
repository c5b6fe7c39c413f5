"""Reads a file of prices or carbon intensities over time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from itertools import pairwise, zip_longest
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, first_few, shown
from twin.core.table import Header, Table, holds_values, names_total, widest_header
from twin.core.text import opened
from twin.importers.missing import ABSENT
from twin.importers.tariffs.labels import find_column, plain
from twin.importers.tariffs.row_times import Row, RowError, RowTimes, names_a_time
from twin.importers.tariffs.value_column import CARBON, Subject, Unit, choose_column, unit_of
from twin.scenario.tariff import RateFile

_NO_VALUE = ABSENT | {"n/e", "–"}  # ENTSO-E writes n/e for "not expected"
_CURRENCY_SIGN = re.compile(r"[$€£¥]")
_STARTS_AS_NUMBER = re.compile(r"[-+−(]?\.?\d")
_GAP_STEPS = 1.5  # a row that holds this many times as long as usual is followed by a gap
_HIGH_PRICE_PER_KWH = 5  # in euros or dollars, this much is nearly always the price of a MWh
_LOW_CARBON_KG_PER_KWH = 0.002  # cleaner than any grid, so the values are not in grams


@dataclass(frozen=True)
class RateSeries:
    """A file's values in order of time. Each holds from its edge to the next."""

    edges: list[datetime]  # in UTC; one more than the values
    per_kwh: list[float]  # money, or kilograms
    gaps: list[tuple[datetime, datetime]]  # in which the file has no value, so the one before holds
    warnings: list[str]
    assumptions: list[str]


class _Entry(NamedTuple):
    value: float | None
    row: Row


def read_rate_file(
    spec: RateFile, subject: Subject, per: str | None, site_zone: tzinfo, first_day: date
) -> RateSeries:
    """Read the file that `spec` names. `per` is the energy that its prices are for, if given."""
    try:
        return _RateTable(spec, subject).read(per, site_zone, first_day)
    except RowError as error:
        raise error.at(f"{spec.file}, line {error.line}") from None
    except InputError as error:
        raise error.at(str(spec.file)) from None


def _header_score(header: Header) -> int:
    labels = [label for label in header.labels if label]
    if holds_values(header) or len(header.labels) < 2 or not labels:
        return 0
    return 1 + any(map(names_a_time, labels))


class _RateTable:
    """The rows of one file, and the steps that turn them into a series."""

    def __init__(self, spec: RateFile, subject: Subject) -> None:
        assert spec.file
        self._spec = spec
        self._subject = subject
        self._key = f"tariff.{subject.key}"
        file = opened(spec.file)
        header = widest_header(file.text, _header_score)
        if not header:
            remedy = f'Start it with a line like "time,value", above the times and {subject.noun}.'
            raise InputError("it has no header with two columns.", remedy)
        self._table = Table(file, {}, (), header)
        self._table.has_ids = False
        self._labels = header.labels

    def read(self, per: str | None, site_zone: tzinfo, first_day: date) -> RateSeries:
        rows = self._selected(self._rows())
        times = RowTimes(self._labels, rows, first_day)
        column = self._value_column(rows, times)
        unit = unit_of(self._labels[column], self._subject, per)
        zone = ZoneInfo(self._spec.timezone) if self._spec.timezone else times.zone() or site_zone
        entries = self._entries(rows, times.starts(rows, zone), column, zone)
        edges, values, gaps = _in_order({start: each.value for start, each in entries.items()})
        per_kwh = [value * unit.size for value in values]

        name = self._table.path.name
        assumptions = [
            f"In {name}, the column {shown(self._labels[column])} is read as {unit.name}."
        ]
        if times.order_is_guessed:
            assumptions.append(
                f"{name} does not show whether its day or its month comes first."
                " Its dates are read so that they hold start_date."
            )
        warnings = [*self._table.all_warnings(), *self._doubts_of_unit(unit, per_kwh)]
        return RateSeries(edges, per_kwh, gaps, warnings, assumptions)

    def _rows(self) -> list[Row]:
        table = self._table
        width = len(self._labels)
        least_cells = 0  # the first row sets it, since ENTSO-E's header has a label too many
        rows: list[Row] = []
        for cells in table.records():
            if names_total(cells[0]):
                continue
            if not rows and not any(_STARTS_AS_NUMBER.match(cell.strip()) for cell in cells):
                self._add_units(cells)
                continue
            least_cells = least_cells or max(i for i, cell in enumerate(cells) if cell.strip()) + 1
            table.require_width(cells, min(least_cells, width))
            cells = [cell.strip() for cell in cells[:width]] + [""] * (width - len(cells))
            repeats_header = cells == list(table.header.labels)  # in files that were joined
            if not repeats_header:
                rows.append(Row(table.line, cells))
        if not rows:
            raise InputError("it has no rows.", f"Add the times and the {self._subject.noun}.")
        return rows

    def _add_units(self, cells: Sequence[str]) -> None:
        """Take a row of words under the header as the rest of its labels."""
        pairs = zip_longest(self._labels, cells[: len(self._labels)], fillvalue="")
        self._labels = [f"{label} {cell}".strip() for label, cell in pairs]

    def _selected(self, rows: list[Row]) -> list[Row]:
        for name, wanted in (self._spec.where or {}).items():
            column = find_column(name, self._labels, f"{self._key}.where")
            matching = [row for row in rows if plain(row.cells[column]) == plain(wanted)]
            if not matching:
                cause = f"no row has {shown(wanted)} under {self._labels[column]}."
                raise InputError(cause, f"Choose from: {_distinct_cells(rows, column)}.")
            rows = matching
        return rows

    def _value_column(self, rows: Sequence[Row], times: RowTimes) -> int:
        if self._spec.column:
            return find_column(self._spec.column, self._labels, f"{self._key}.column")
        numeric = {
            column: label
            for column, label in enumerate(self._labels)
            if label and column not in times.columns and _holds_numbers(rows, column)
        }
        return choose_column(numeric, self._subject)

    def _entries(
        self, rows: Sequence[Row], starts: Sequence[datetime | None], column: int, zone: tzinfo
    ) -> dict[datetime, _Entry]:
        entries: dict[datetime, _Entry] = {}
        for row, start in zip(rows, starts, strict=True):
            value = self._value(row, column)
            if start is None and value is None:  # some files keep an empty row for the lost hour
                continue
            if start is None:
                cause = f"the row's time does not exist in {zone}, where the clocks skip it."
                remedy = f"Give the file's zone in {self._key}.timezone, or its times an offset."
                raise RowError(row, InputError(cause, remedy))
            earlier = entries.setdefault(start, _Entry(value, row))
            if earlier.value is None:
                entries[start] = _Entry(value, row)
            elif value is not None and value != earlier.value:
                raise RowError(row, self._two_values_error(earlier.row, row, rows, column))
        return entries

    def _value(self, row: Row, column: int) -> float | None:
        cell = _CURRENCY_SIGN.sub("", row.cells[column]).strip()
        if cell in _NO_VALUE:
            return None
        if cell.startswith("(") and cell.endswith(")"):  # as accountants write a negative amount
            cell = f"-{cell[1:-1]}"
        try:
            value = float(self._table.number(cell))
            if value < 0 and self._subject is CARBON:
                raise InputError(
                    f"is {shown(cell)}, which is negative.", "Leave a missing value empty."
                )
        except InputError as error:
            raise RowError(row, error.at("", self._labels[column])) from None
        return value

    def _two_values_error(
        self, earlier: Row, row: Row, rows: Sequence[Row], value_column: int
    ) -> InputError:
        cause = f"the row has the same time as line {earlier.line}, but another value."
        differing = [
            column
            for column, label in enumerate(self._labels)
            if column != value_column and label and earlier.cells[column] != row.cells[column]
        ]
        names = [column for column in differing if not _holds_numbers(rows, column)]
        if not names:
            remedy = (
                f"Remove one. If the clocks go back then, give the zone in {self._key}.timezone."
            )
            return InputError(cause, remedy)
        column = names[0]
        example = f"{self._labels[column]}: {row.cells[column]}"
        return InputError(
            f"{cause} The file has rows for {_distinct_cells(rows, column)}.",
            f"Choose one, as in {self._key}.where: {{{example}}}.",
        )

    def _doubts_of_unit(self, unit: Unit, per_kwh: Sequence[float]) -> list[str]:
        if not unit.is_assumed:
            return []
        typical = median(map(abs, per_kwh))
        doubt = f"{self._table.path.name} gives no unit, so its values are read as {unit.name}."
        if self._subject is CARBON and 0 < typical < _LOW_CARBON_KG_PER_KWH:
            return [f"{doubt} They look like kg/kWh: if so, end the column's name with that."]
        if self._subject is not CARBON and typical > _HIGH_PRICE_PER_KWH:
            return [f"{doubt} They look like prices per MWh: if so, set tariff.energy.per: MWh."]
        return []


def _holds_numbers(rows: Sequence[Row], column: int) -> bool:
    cells = (_CURRENCY_SIGN.sub("", row.cells[column]).strip() for row in rows)
    return any(map(_STARTS_AS_NUMBER.match, cells))


def _distinct_cells(rows: Sequence[Row], column: int) -> str:
    return first_few(dict.fromkeys(shown(row.cells[column]) for row in rows), most=8)


def _in_order(
    by_start: Mapping[datetime, float | None],
) -> tuple[list[datetime], list[float], list[tuple[datetime, datetime]]]:
    """The edges, the values and the gaps. Rows without a value at either end are left out."""
    starts = sorted(by_start)
    known = {start: value for start in starts if (value := by_start[start]) is not None}
    if len(starts) < 2 or not known:
        remedy = "A row holds until the next one, so give at least two."
        raise InputError("it has too few rows with a value.", remedy)
    steps = [new - old for old, new in pairwise(starts)]
    steps.append(steps[-1])  # the last row holds for as long as the one before it
    usual = sorted(steps)[(len(steps) - 1) // 2]
    covered_until = {}
    for index, (start, step) in enumerate(zip(starts, steps, strict=True)):
        # A market can change from hours to quarters, so a step that repeats is no gap.
        neighbours = steps[max(index - 1, 0) : index] + steps[index + 1 : index + 2]
        is_gap = step > _GAP_STEPS * usual and step not in neighbours
        covered_until[start] = start + (usual if is_gap else step)
    last = max(known)
    edges = [*known, last + steps[starts.index(last)]]
    gaps = [(covered_until[old], new) for old, new in pairwise(edges) if covered_until[old] < new]
    return edges, list(known.values()), gaps
