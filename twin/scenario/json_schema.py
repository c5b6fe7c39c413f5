"""Derives a JSON Schema from a section's fields.

pydantic's own schema would describe the validated values, such as nanoseconds. This one describes
what a user writes, such as "30 min". Each `title` says in a few words what kind of value is wanted.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BeforeValidator, PlainSerializer
from pydantic.fields import FieldInfo

from twin.core.errors import InputError
from twin.core.units import (
    ENERGY,
    LARGEST,
    POWER,
    RATE,
    RISE,
    SIZE,
    TEMPERATURE,
    TIME,
    Dimension,
    exactly,
)
from twin.scenario.catalog import CATALOG
from twin.scenario.cluster import GpuName
from twin.scenario.fields import Section, key_of
from twin.scenario.scheduler import Scheduler
from twin.scenario.tariff import CARBON_INTENSITY
from twin.scenario.validation_errors import written_limit

Schema = dict[str, Any]
RANGE = "$comment"  # the keyword under which a number or a quantity has its range, in words
_Metadata = tuple[Any, ...]  # what `Annotated` adds to a type: limits, validators and serializers


class Quantity(NamedTuple):
    """A kind of physical quantity, as it is written in a file."""

    dimension: Dimension
    example: str
    unit_pattern: str  # loose; `twin check` is the exact test


QUANTITIES = (
    Quantity(TIME, "30 min", "[nuµμm]?[sS].*|[mM]in.*|[hHdDw].*|(nano|micro|milli).*"),
    Quantity(POWER, "700 kW", "[A-Za-z]*[wW](atts?)?"),
    Quantity(RATE, "400 Gb/s", r"[A-Za-z]+\s*(/\s*s[a-z]*|ps)"),
    Quantity(SIZE, "14 GB", "[A-Za-z]*(B|[bB]ytes?|[bB]its?)"),
    Quantity(ENERGY, "50 kWh", "[A-Za-z]*([jJ](oules?)?|[wW] ?h)"),
    Quantity(TEMPERATURE, "20 C", "[^0-9]+"),
    Quantity(RISE, "15 K", "[^0-9]+"),
    Quantity(CARBON_INTENSITY, "400 g/kWh", "[A-Za-z].*/.*[wW] ?[hH]"),
)
_NUMBER_PATTERN = r"^\s*[-+]?[0-9.][0-9.,_' ]*([eE][-+]?[0-9]+)?\s*"
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_TEXT_TITLES = {str: "text", Path: "a file", date: "a date"}
_SHORT_FORM = {"type": ["string", "number", "array"], "title": "a short form"}
_PLUGIN = {"type": "string", "pattern": r"\.py:\w+$", "title": "`FILE.py:NAME`"}
_, _GPU_NAME_VALIDATOR = get_args(GpuName)


def section_schema(section: type[Section]) -> Schema:
    """Describe a section: a mapping of its keys, or its short form if it has one."""
    expands = inspect.getattr_static(section, "expand") is not vars(Section)["expand"]
    properties = {}
    required = []
    for name, field in section.model_fields.items():
        key = field.alias or key_of(name)
        properties[key] = _field_schema(section, name, field)
        if field.is_required() and not expands:  # `expand` may fill in what is missing
            required.append(key)
    mapping = {
        "type": "object",
        "title": "a mapping",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    if expands:
        return _any_of([mapping, _SHORT_FORM])
    return mapping


def _field_schema(section: type[Section], name: str, field: FieldInfo) -> Schema:
    schema = _type_schema(field.annotation, tuple(field.metadata))
    # A validator that sees the raw value accepts other forms, unless it only locates a file.
    is_file_or_untitled = "title" not in schema or "a file" in schema["title"]
    if name in _fields_with_raw_validators(section) and not is_file_or_untitled:
        schema = _any_of([schema, _SHORT_FORM])
    if section is Scheduler and name == "policy":
        schema = _any_of([schema, _PLUGIN])
    if not field.is_required():
        schema = _or_null(schema)
    description = _field_docstrings(section).get(name)
    if description:
        schema = schema | {"description": description}
    if isinstance(field.default, str | int | float):
        schema = schema | {"default": _written_default(field)}
    return schema


def _fields_with_raw_validators(section: type[Section]) -> set[str]:
    validators = section.__pydantic_decorators__.field_validators.values()
    raw = [validator.info for validator in validators if validator.info.mode != "after"]
    return {name for info in raw for name in info.fields}


@cache
def _field_docstrings(section: type) -> dict[str, str]:
    """Read the string under each field from the source, since Python does not keep it."""
    docstrings = {}
    for owner in reversed(section.__mro__):
        if not issubclass(owner, Section):
            continue
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        assert isinstance(definition, ast.ClassDef)
        for statement, next_statement in pairwise(definition.body):
            match statement, next_statement:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings


def _written_default(field: FieldInfo) -> Any:
    """Spell a field's default as a file would: 5000 nanoseconds is "5 us"."""
    metadata = list(field.metadata)
    for member_of_union in get_args(field.annotation):
        metadata += get_args(member_of_union)[1:]
    serializers = _serializers(metadata)
    if not serializers or isinstance(field.default, str):
        return field.default
    return serializers[0](field.default)


def _serializers(metadata: Iterable[Any]) -> list[Any]:
    return [item.func for item in metadata if isinstance(item, PlainSerializer)]


def _type_schema(annotation: Any, metadata: _Metadata = ()) -> Schema:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        inner_type, *added = arguments
        return _type_schema(inner_type, (*_flattened(added), *metadata))
    if origin in (Union, UnionType):
        members = [member for member in arguments if member is not NoneType]
        return _any_of([_type_schema(member, metadata) for member in members])
    if origin is Literal:
        return {"enum": list(arguments), "title": " or ".join(f"`{word}`" for word in arguments)}
    if origin in (tuple, list):
        item = _type_schema(arguments[0])
        title = f"list, each {item.get('title', 'a value')}"
        return {"type": "array", "items": item, "title": title}
    if origin in (dict, Mapping):
        item = _type_schema(arguments[1])
        title = f"names, each with {item.get('title', 'a value')}"
        return {"type": "object", "additionalProperties": item, "title": title}
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return section_schema(annotation)
    return _scalar_schema(annotation, metadata)


def _flattened(metadata: Iterable[Any]) -> list[Any]:
    """Replace each `Field(...)` by the limits that it holds."""
    flat = []
    for item in metadata:
        if isinstance(item, FieldInfo):
            flat += item.metadata
        else:
            flat.append(item)
    return flat


def _scalar_schema(annotation: Any, metadata: _Metadata) -> Schema:
    if annotation in (int, float):
        quantity = _quantity_of(metadata)
        if quantity:
            return _quantity_schema(quantity, _accepts_zero(metadata))
        return _number_schema(annotation, metadata)
    if annotation is bool:
        return {"enum": [True, False, "yes", "no", "on", "off"], "title": "true or false"}
    if _GPU_NAME_VALIDATOR in metadata:
        return {"type": "string", "examples": list(CATALOG), "title": "a GPU of the catalog"}
    if annotation in _TEXT_TITLES:
        return {"type": ["string", "number"], "title": _TEXT_TITLES[annotation]}
    return {}


def _quantity_of(metadata: _Metadata) -> Quantity | None:
    """Recognise a quantity by the unit with which its serializer writes the number 1."""
    written_ones = [serialize(1) for serialize in _serializers(metadata)]
    for quantity in QUANTITIES:
        if exactly(1, quantity.dimension) in written_ones:
            return quantity
    return None


def _accepts_zero(metadata: _Metadata) -> bool:
    """Ask a quantity's reader whether it takes 0."""
    readers: list[Any] = [item.func for item in metadata if isinstance(item, BeforeValidator)]
    try:
        readers[0](0)
    except InputError:
        return False
    return True


def _quantity_schema(quantity: Quantity, accepts_zero: bool) -> Schema:
    with_unit = {
        "type": "string",
        "pattern": rf"{_NUMBER_PATTERN}({quantity.unit_pattern})\s*$",
        "examples": [quantity.example],
    }
    dimension = quantity.dimension
    base_unit = next(iter(dimension.units))
    least = "above 0"
    most = f"below {written_limit(float(LARGEST))} {base_unit}"
    if dimension is TIME:
        least = "1 ns"
        most = "100 years"
    if accepts_zero:
        least = "0"
    return {
        "anyOf": [with_unit, {"const": 0}],
        "title": dimension.noun,
        RANGE: f"{least} to {most}",
    }


def _number_schema(number_type: type, metadata: _Metadata) -> Schema:
    pattern = rf"{_NUMBER_PATTERN}%?\s*$"
    schema: Schema
    if number_type is int:
        schema = {"type": ["integer", "string"], "pattern": pattern, "title": "a whole number"}
    else:
        schema = {"type": ["number", "string"], "pattern": pattern, "title": "a number"}
    for item in metadata:
        for attribute, keyword in _LIMITS.items():
            limit = getattr(item, attribute, None)
            if limit is not None:
                schema[keyword] = limit
    least = _limit_in_words(schema, "minimum", "exclusiveMinimum", "above")
    most = _limit_in_words(schema, "maximum", "exclusiveMaximum", "below")
    if least and most:
        schema[RANGE] = f"{least} to {most}"
    return schema


def _limit_in_words(schema: Schema, inclusive: str, exclusive: str, word: str) -> str | None:
    """Write one end of a number's range. An inclusive limit is the tighter, if it has both."""
    if inclusive in schema:
        return written_limit(schema[inclusive])
    if exclusive in schema:
        return f"{word} {written_limit(schema[exclusive])}"
    return None


def _any_of(choices: list[Schema]) -> Schema:
    if len(choices) == 1:
        return choices[0]
    titles = [choice["title"] for choice in choices if "title" in choice]
    return {"anyOf": choices, "title": " or ".join(dict.fromkeys(titles))}


def _or_null(schema: Schema) -> Schema:
    choices = schema.get("anyOf", [schema])
    nullable: Schema = {"anyOf": [*choices, {"type": "null"}]}
    if "title" in schema:
        nullable["title"] = schema["title"]
    if "anyOf" in schema and RANGE in schema:
        nullable[RANGE] = schema[RANGE]
    return nullable
