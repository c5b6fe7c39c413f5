"""Quantities as people write them. A spelling that could mean two things is refused."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, DecimalException

from twin.core.errors import InputError, shown
from twin.core.time import HOUR, SECOND

_LARGEST = Decimal("1e30")
_QUANTITY = re.compile(r"([-+]?[\d.][\d.,_' ]*(?:[eE][-+]?\d+)?)\s*(.*)", re.DOTALL)
_GROUPED = re.compile(
    r"([-+]?[1-9]\d{0,2})(([,. '])\d{3}(?:\3\d{3})*)(?:(?!\3)[.,](\d+))?", re.ASCII
)


@dataclass(frozen=True)
class Dimension:
    noun: str
    units: Mapping[str, int]  # as written out, smallest first
    spellings: Mapping[str, Decimal]  # in lower case, but for the B of bytes
    remedy: str


def _spell(**words: int) -> dict[str, Decimal]:
    return {word: Decimal(size) for names, size in words.items() for word in names.split("_")}


def _data_spellings() -> dict[str, Decimal]:
    sizes = {"": 1}
    for power, name in enumerate(("kilo", "mega", "giga", "tera", "peta"), start=1):
        sizes |= {name: 1000**power, name[0]: 1000**power, f"{name[0]}i": 1024**power}
    per_word = {"B": 1, "byte": 1, "bytes": 1, "b": 8, "bit": 8, "bits": 8}
    return {
        prefix + word: Decimal(size) / divisor
        for prefix, size in sizes.items()
        for word, divisor in per_word.items()
    }


_DATA = _data_spellings()
_BYTES = {f"{prefix}B": 1000**power for power, prefix in enumerate(["", *"kMGTP"])}

TIME = Dimension(
    "a time",
    {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": 24 * HOUR},
    _spell(
        ns_nanosecond_nanoseconds=1,
        us_μs_usec_microsecond_microseconds=10**3,
        ms_msec_millisecond_milliseconds=10**6,
        s_sec_secs_second_seconds=SECOND,
        min_mins_minute_minutes=60 * SECOND,
        h_hr_hrs_hour_hours=HOUR,
        d_day_days=24 * HOUR,
        w_wk_week_weeks=7 * 24 * HOUR,
    ),
    'Write a number and one of ns, us, ms, s, min, h or d, such as "{n} s".',
)
POWER = Dimension(
    "a power",
    {"W": 1, "kW": 10**3, "MW": 10**6},
    _spell(
        w_watt_watts=1,
        kw_kilowatt_kilowatts=10**3,
        mw_megawatt_megawatts=10**6,
        gw_gigawatt_gigawatts=10**9,
    ),
    'Write a number and one of W, kW or MW, such as "{n} W".',
)
SIZE = Dimension(
    "a size",
    _BYTES,
    # "14 Gb" is nearly always a slip for gigabytes, so a size in bits must spell them out.
    {word: size for word, size in _DATA.items() if not word.endswith("b")},
    'Write a number and a unit of bytes, with a capital B, such as "{n} GB" or "{n} MiB".',
)
RATE = Dimension(
    "a data rate",
    {f"{unit}/s": size for unit, size in _BYTES.items()},
    {word + per: size for word, size in _DATA.items() for per in ("/s", "/sec", "/second", "ps")},
    'Write "{n} Gb/s" for gigabits or "{n} GB/s" for gigabytes.',
)
ENERGY = Dimension(
    "an energy",
    {"J": 1, "kJ": 10**3, "MJ": 10**6, "GJ": 10**9},
    _spell(j=1, kj=10**3, mj=10**6, gj=10**9, wh=3600, kwh=3_600_000, mwh=3_600_000_000),
    'Write a number and one of J, kJ, MJ, Wh, kWh or MWh, such as "{n} kWh".',
)
_CELSIUS = {"c": Decimal(1), "°c": Decimal(1), "degc": Decimal(1)}
TEMPERATURE = Dimension("a temperature", {"C": 1}, _CELSIUS, 'Write degrees Celsius, as "{n} C".')
RISE = Dimension("a rise in temperature", {"K": 1}, _CELSIUS | _spell(k=1), 'Write it as "{n} K".')
# In these the case is the meaning: milli or mega, bits or bytes, watts or weeks.
_AMBIGUOUS = {
    POWER.noun: r"m[wW]",
    RATE.noun: r"[kmgtp]i?b/s(ec)?",
    TIME.noun: r"W",
    ENERGY.noun: "m.*",
}


def parse_number(value: object, comma: str = "") -> Decimal:
    """Read a finite number. `comma` is "thousands" or "decimal" where the file's form tells."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("−", "-")
    if grouped := _GROUPED.fullmatch(text):
        head, groups, mark, fraction = grouped.groups()
        lone = len(groups) == 4 and not fraction
        if lone and ((mark == "," and comma != "thousands") or (mark, comma) == (".", "decimal")):
            raise InputError(
                f"is {shown(value)}, in which the {mark!r} could mark thousands or decimals.",
                f"Write {head}{groups[1:]} or {head}.{groups[1:]}0.",
            )
        if not (lone and mark == "."):
            text = f"{head}{groups.replace(mark, '')}.{fraction or 0}"
    elif text.count(",") == 1 and "." not in text:
        text = text.replace(",", ".")
    try:
        number = Decimal(text)
        if number.is_finite() and abs(number) < _LARGEST:
            return number
    except DecimalException:
        pass
    raise InputError(f"is {shown(value)}, which is not a usable number.", "Write it like 8 or 0.5.")


def parse_quantity(value: object, dimension: Dimension) -> Decimal:
    """Read a number with its unit, as nanoseconds, watts, bytes or bytes per second."""
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", str(value)).strip().replace("−", "-"))
    remedy = dimension.remedy.format(n=match[1].strip().lstrip("-") if match else 10)
    if match:
        number, unit = parse_number(match[1]), match[2].replace(" ", "")
        if not unit:
            if number:
                raise InputError(f"is {value}, which has no unit.", remedy)
            return number
        if unit in dimension.units:
            return number * dimension.units[unit]
        if re.fullmatch(_AMBIGUOUS.get(dimension.noun, ""), unit):
            raise InputError(f"is {shown(value)}, whose unit is ambiguous.", remedy)
        folded = re.sub(r"B(?![iIyY])|(.)", lambda char: (char[1] or "").lower() or "B", unit)
        if folded in dimension.spellings:
            return number * dimension.spellings[folded]
    raise InputError(f"is {shown(value)}, which is not {dimension.noun}.", remedy)


def exactly(amount: float, dimension: Dimension) -> str:
    """The shortest text that `parse_quantity` reads back as the same amount."""
    number = Decimal(repr(amount))
    texts = [
        f"{(number / size).normalize():f} {unit}"
        for unit, size in reversed(list(dimension.units.items()))
        if size <= number or size == 1
    ]
    return min(texts, key=len) if number else f"0 {unit_for(0, dimension)[0]}"


def unit_for(amount: float, dimension: Dimension) -> tuple[str, int]:
    """The unit in which an amount reads best, and its size."""
    least = 2 if dimension is TIME else 1  # "90 s" and "36 h" read better than 1.5 of the next
    fitting = [
        unit
        for unit in dimension.units.items()
        if (least if unit[1] > SECOND else 1) * unit[1] <= abs(amount)
    ]
    if fitting:
        return fitting[-1]
    return ("s", SECOND) if dimension is TIME else next(iter(dimension.units.items()))


def roughly(amount: float, dimension: Dimension) -> str:
    """An amount to three digits, for people to read."""
    unit, size = unit_for(amount, dimension)
    return f"{digits(amount / size)} {unit}"


def seconds(amount_s: float) -> str:
    return roughly(amount_s * SECOND, TIME)


def digits(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
