"""The building blocks of the schema: the base class of its sections, and the types of its keys."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from twin.core.errors import InputError, shown, suggest
from twin.core.units import ENERGY, POWER, RATE, RISE, SIZE, TEMPERATURE, TIME, Dimension, exactly
from twin.scenario import scalars
from twin.scenario.document import Document
from twin.scenario.plain_data import KeyPath
from twin.scenario.validation_errors import as_input_error

AnyModel = TypeVar("AnyModel", bound=BaseModel)


class KeyedError(InputError):
    """An error in a key below the section that found it. Its cause follows the key's name."""

    def __init__(self, keys: KeyPath | str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        if isinstance(keys, str):
            keys = (keys,)
        self.keys: KeyPath = keys


def key_of(name: str) -> str:
    """Turn a field's name into its key in a file by dropping the unit: `cap_w` is `cap`."""
    return re.sub(r"_(ns|w|j|c|k|bytes|bytes_per_s)$", "", name)


class Section(BaseModel):
    """A frozen mapping of known keys. A field's name is its key plus its unit.

    A key that is null counts as absent. The docstring under each field is that key's text in the
    scenario reference and in the JSON Schema.
    """

    model_config = ConfigDict(frozen=True, alias_generator=key_of, defer_build=True)

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a short form into the mapping that it stands for."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        known = _keys_of(cls)
        if isinstance(data, Mapping):
            for key in data:
                if key not in known:
                    raise _unknown_key_error(str(key), known)
            data = {key: value for key, value in data.items() if value is not None}
        data = cls.expand(data)
        if not isinstance(data, Mapping):
            remedy = f'Write "key: value" pairs, with keys from: {", ".join(known)}.'
            raise InputError(f"is {shown(data)}, but must be a mapping.", remedy)
        return data


@cache
def _keys_of(section: type[Section]) -> Collection[str]:
    """A section's keys, in order and quick to search."""
    fields = section.model_fields
    return dict.fromkeys(field.alias or key_of(name) for name, field in fields.items())


def _unknown_key_error(key: str, known: Collection[str]) -> KeyedError:
    if ":" in key:
        remedy = "Put a space after the colon."
    elif key[:1].isdigit():
        remedy = "Write numbers without commas, which separate keys here."
    else:
        remedy = suggest(key, known)
    return KeyedError(key, "is not a known key.", remedy)


def validated(section: type[AnyModel], document: Document) -> AnyModel:
    """Validate a document as a section, or raise an `InputError` at the line of its first error."""
    try:
        return section.model_validate(document.data, context={"document": document})
    except ValidationError as errors:
        first = errors.errors()[0]
        error = as_input_error(first)
        keys = tuple(key for key in first["loc"] if key != "[key]")  # pydantic's mark on a key
        if isinstance(error, KeyedError):
            keys += error.keys
        raise document.error(keys, error) from None


def require_distinct_names(list_key: str, names: Iterable[tuple[int, str]]) -> None:
    """Refuse a list in which two items have one name. Each name comes with its item's index."""
    seen = set()
    for index, name in names:
        if name in seen:
            cause = f"repeats the name {shown(name)}."
            raise KeyedError((list_key, index, "name"), cause, "Give each its own name.")
        seen.add(name)


def circle_in(links: Mapping[str, Iterable[str]]) -> list[str]:
    """Find names that lead back to themselves through their links. Empty if there are none."""
    try:
        TopologicalSorter(links).prepare()
    except CycleError as error:
        return list(error.args[1][1:])
    return []


def conflict_error(key: str, other_key: str) -> KeyedError:
    """Make the error for two keys of which only one may be given."""
    return KeyedError(key, f"cannot be given beside {other_key}.", "Keep one of them.")


def folded(value: object) -> object:
    """Normalise the spelling of a choice: "Fat-Tree" is `fat_tree`."""
    if not isinstance(value, str):
        return value
    return re.sub(r"[ -]", "_", value.strip().lower())


def _zero_or_more(dimension: Dimension) -> BeforeValidator:
    return BeforeValidator(scalars.quantity_reader(dimension, allow_zero=True))


def _positive(dimension: Dimension) -> BeforeValidator:
    return BeforeValidator(scalars.quantity_reader(dimension, allow_zero=False))


def _written_as(dimension: Dimension) -> PlainSerializer:
    return PlainSerializer(lambda amount: exactly(amount, dimension))


_read_span = scalars.quantity_reader(TIME, allow_zero=False)


def _read_interval(value: object) -> object:
    if folded(value) == "optimal":
        return "optimal"
    return _read_span(value)


def _write_interval(interval: int | Literal["optimal"]) -> str:
    if interval == "optimal":
        return interval
    return exactly(interval, TIME)


# Quantities. A file gives them with a unit. They are kept as nanoseconds, watts, bytes, bytes per
# second, joules or degrees.
Time = Annotated[int, _zero_or_more(TIME), _written_as(TIME)]
Span = Annotated[int, _positive(TIME), _written_as(TIME)]
Watts = Annotated[float, _zero_or_more(POWER), _written_as(POWER)]
PositiveWatts = Annotated[float, _positive(POWER), _written_as(POWER)]
Size = Annotated[float, _zero_or_more(SIZE), _written_as(SIZE)]
Rate = Annotated[float, _positive(RATE), _written_as(RATE)]
Energy = Annotated[float, _positive(ENERGY), _written_as(ENERGY)]
Celsius = Annotated[float, _zero_or_more(TEMPERATURE), _written_as(TEMPERATURE)]
Kelvin = Annotated[float, _zero_or_more(RISE), _written_as(RISE)]
Interval = Annotated[
    int | Literal["optimal"], BeforeValidator(_read_interval), PlainSerializer(_write_interval)
]

# Numbers without a unit. Each key of the first four types adds its own upper limit.
Whole = Annotated[int, Field(ge=0), BeforeValidator(scalars.read_whole_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(scalars.read_whole_number)]
Number = Annotated[float, Field(ge=0), BeforeValidator(scalars.read_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(scalars.read_number)]
Share = Annotated[float, Field(gt=0, le=1), BeforeValidator(scalars.read_number)]

# For a key that has no natural limit, and whose size costs no time. It still fits in 64 bits.
MOST_AMOUNT = 10**18
ANY_AMOUNT = Field(le=MOST_AMOUNT)
Amount = Annotated[Number, ANY_AMOUNT]
PositiveAmount = Annotated[Positive, ANY_AMOUNT]

Date = Annotated[
    date, BeforeValidator(scalars.read_date), PlainSerializer(lambda day: day.isoformat())
]
Flag = Annotated[bool, BeforeValidator(scalars.read_flag)]
Text = Annotated[str, BeforeValidator(scalars.read_text)]
Word = BeforeValidator(folded)  # annotates a `Literal` of choices
