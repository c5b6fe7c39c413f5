"""The labels of a price or carbon file's columns, as words."""

import re
import unicodedata
from collections.abc import Sequence

from twin.core.errors import InputError, shown, suggest

_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def plain(text: str) -> str:
    """Fold a label or a cell for comparison: "gCO₂eq/kWh" becomes "gco2eq/kwh"."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def words(label: str) -> set[str]:
    """Split "HourUTC" or "datetime_beginning_utc" into its words, in lower case."""
    return set(re.findall(r"[^\W_]+", plain(_CAMEL_CASE_GAP.sub(" ", label))))


def find_column(name: str, labels: Sequence[str], key: str) -> int:
    """Find the column that a key of the scenario names, in full or by a part that only it has."""
    exact = [index for index, label in enumerate(labels) if plain(label) == plain(name)]
    partial = [index for index, label in enumerate(labels) if plain(name) in plain(label)]
    found = exact or partial
    if len(found) == 1:
        return found[0]
    how_many = "several columns match" if found else "no column matches"
    choices = [labels[index] for index in found] or [label for label in labels if label]
    raise InputError(f"{how_many} {shown(name)}, which {key} names.", suggest(name, choices))
