"""The record of one run, and the files in which it is stored."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

import pandas as pd

from twin.core.errors import InputError
from twin.core.text import read_text
from twin.results.csv_text import as_csv, unescape_formulas
from twin.results.folder import write_text
from twin.results.summary import Summary

FORMAT = 1  # the version of the stored files; twin reads this one and all earlier ones

_RUN_AGAIN = "Restore it, or run the folder's scenario.yaml again."

_TABLES = (
    "jobs",
    "power",
    "waveform",
    "coherence",
    "ledger",
    "services",
    "links",
    "spectrum",
    "raster",
    "facility",
    "temperatures",
)
_LATER_TABLES = ("breaches", "failures", "stability_map")  # older folders lack them
_TEXT_COLUMNS = (
    *("name", "state", "user", "account", "qos", "kind", "pool", "gpu", "nodes", "limit", "behind"),
    *("tail", "head"),
)


@dataclass(frozen=True, eq=False)
class Record:
    """Everything that a run produces: its summary, its full scenario and its tables."""

    summary: Summary = field(repr=False)
    scenario_yaml: str = field(repr=False)
    jobs: pd.DataFrame = field(repr=False)
    power: pd.DataFrame = field(repr=False)
    waveform: pd.DataFrame = field(repr=False)
    coherence: pd.DataFrame = field(repr=False)
    ledger: pd.DataFrame = field(repr=False)
    services: pd.DataFrame = field(repr=False)
    links: pd.DataFrame = field(repr=False)
    spectrum: pd.DataFrame = field(repr=False)
    raster: pd.DataFrame = field(repr=False)
    facility: pd.DataFrame = field(repr=False)
    temperatures: pd.DataFrame = field(repr=False)
    breaches: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    failures: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    stability_map: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)

    @classmethod
    def of(cls, record: "Record") -> Self:
        """Make an instance of this class, or of a subclass, that shares the record's data."""
        return cls(**vars(record))


def write_record(record: Record, folder: Path) -> None:
    """Write scenario.yaml, summary.json and a CSV file for each table."""
    write_text(folder / "scenario.yaml", record.scenario_yaml)
    write_text(folder / "summary.json", to_json(record.summary))
    for name in (*_TABLES, *_LATER_TABLES):
        table = getattr(record, name)
        if len(table.columns):
            write_text(folder / f"{name}.csv", as_csv(table))


def read_record(folder: Path) -> Record:
    """Read a folder that `write_record` wrote."""
    summary = cast(Summary, read_json(folder / "summary.json"))
    later = [name for name in _LATER_TABLES if (folder / f"{name}.csv").is_file()]
    tables = {name: _read_table(folder / f"{name}.csv") for name in (*_TABLES, *later)}
    return Record(summary, read_text(folder / "scenario.yaml"), **tables)


def _read_table(path: Path) -> pd.DataFrame:
    text = io.BytesIO(read_text(path).encode())  # a StringIO takes four bytes a character
    try:
        table = pd.read_csv(
            text,
            dtype=dict.fromkeys(_TEXT_COLUMNS, str),
            keep_default_na=False,
            na_values=[""],
        )
    except ValueError as error:
        raise damaged(path, error) from None
    for name in table.columns:
        if name in _TEXT_COLUMNS:
            table[name] = unescape_formulas(table[name])
        elif table.empty:  # no value shows that it is a column of numbers
            table[name] = table[name].astype(float)
    return table


def to_json(document: Mapping[str, Any]) -> str:
    """Format a document as twin stores it. NaN and infinity are refused."""
    return json.dumps(document, indent=2, allow_nan=False, default=str) + "\n"


def read_json(path: Path, remedy: str = _RUN_AGAIN) -> dict[str, Any]:
    """Read a document that twin stored, unless it is damaged or of a later format."""
    text = read_text(path)
    try:
        document = dict(json.loads(text, parse_float=_finite, parse_constant=_finite))
        if document["format"] <= FORMAT:
            return document
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error, remedy) from None
    cause = f"it has format {document['format']}, but this twin reads up to {FORMAT}."
    raise InputError(cause, "Upgrade twin.", str(path))


def _finite(text: str) -> float:
    """Parse a finite number. Comparisons with NaN are false, so it could pass a proof's checks."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def damaged(path: Path, error: Exception, remedy: str = _RUN_AGAIN) -> InputError:
    """Build the error for a stored result that can no longer be read."""
    cause = f"it is not as twin wrote it ({type(error).__name__}: {error})."
    return InputError(cause, remedy, str(path))
