"""Finds the column of prices or carbon intensities in a file, and the unit that its label gives."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from twin.core.errors import InputError, first_few, shown
from twin.importers.tariffs.labels import plain
from twin.scenario.tariff import GRAMS_PER_UNIT, KWH_PER_UNIT


class Subject(NamedTuple):
    """What a file's values are, and how their column is recognised."""

    key: str  # under `tariff`
    noun: str
    named: re.Pattern[str]  # in the label of such a column
    lesser: re.Pattern[str]  # in that of one which is read only if there is no other


PRICE = Subject(
    key="energy",
    noun="prices",
    named=re.compile(r"price|preis|prix|precio|prezzo|pris|lb?mp|rrp|/ ?[km]wh|per.?[km]wh"),
    lesser=re.compile(r"congestion|loss|system.energy|forecast"),  # such as parts of a nodal price
)
CARBON = Subject(
    key="carbon",
    noun="carbon intensities",
    named=re.compile(r"carbon|co2|intensity|emission|moer"),
    lesser=re.compile(r"forecast|life.?cycle|lca|percent|%|free|low.carbon"),
)

_PLAIN_VALUE = ("value", "mw")  # CAISO's day-ahead files have their prices under MW
_ENERGY_UNIT = re.compile(r"[km]wh")
_MASS_UNIT = re.compile(r"(?<![a-z])(g|kg|t|lbs?)(?=[ _]?co2|[ _]?/|[ _](per|[km]wh))")
_MASS_WORDS = {"gram": "g", "kilogram": "kg", "tonne": "t", "pound": "lb"}
_CENTS = re.compile(r"(?<![a-z])(c|ct|cents?|p|pence|¢|øre|öre|ore|rp)[ _]?(/|per|_)[ _]?kwh")
_CENTS_PER_UNIT = 100


class Unit(NamedTuple):
    """The unit of a column's values."""

    size: float  # in money or kilograms, for each kWh
    name: str
    is_assumed: bool  # because neither the label nor the scenario gives it


def choose_column(numeric: Mapping[int, str], subject: Subject) -> int:
    """Choose among the columns that hold numbers, given their labels by position."""
    named = [index for index, label in numeric.items() if subject.named.search(plain(label))]
    main = [index for index in named if not subject.lesser.search(plain(numeric[index]))]
    plainly = [index for index, label in numeric.items() if plain(label) in _PLAIN_VALUE]
    found = main or named or plainly or list(numeric)
    if len(found) == 1:
        return found[0]
    if not found:
        remedy = f"Give a column of times, and one of {subject.noun}."
        raise InputError(f"it has no column of {subject.noun}.", remedy)
    choices = first_few((shown(numeric[index]) for index in found), most=8)
    cause = f"several columns could hold the {subject.noun}: {choices}."
    raise InputError(cause, f"Name one in tariff.{subject.key}.column.")


def unit_of(label: str, subject: Subject, per: str | None) -> Unit:
    """Read the unit in a column's label. `per` is the scenario's own unit of energy, if any."""
    text = plain(label)
    match = _ENERGY_UNIT.search(text)
    labelled = next((unit for unit in KWH_PER_UNIT if match and unit.lower() == match[0]), None)
    if per and labelled and per != labelled:
        cause = f"the column {shown(label)} is per {labelled}, but tariff.energy.per is {per}."
        raise InputError(cause, "Correct the key, or remove it.")
    energy = per or labelled or "kWh"
    kwh = KWH_PER_UNIT[energy]
    if subject is PRICE:
        if _CENTS.search(text):
            return Unit(1 / _CENTS_PER_UNIT, "hundredths of the currency per kWh", False)
        return Unit(1 / kwh, f"prices per {energy}", not (per or labelled))

    for word, symbol in _MASS_WORDS.items():
        text = re.sub(rf"(?<![a-z]){word}s?", symbol, text)
    mass = _MASS_UNIT.search(text)
    if mass and labelled:
        kilograms = float(GRAMS_PER_UNIT[mass[1]] / GRAMS_PER_UNIT["kg"])
        return Unit(kilograms / kwh, f"{mass[1]}/{energy}", False)
    if labelled == "MWh" or (mass and mass[1] != "g"):
        cause = f"the column {shown(label)} gives only a part of its unit."
        raise InputError(cause, "End its name with g/kWh, kg/MWh or lb/MWh.")
    return Unit(float(1 / GRAMS_PER_UNIT["kg"]), "g/kWh", not (mass or labelled))
