"""Applies an override such as `jobs.llm.gpus=16` to plain data."""

import re
from typing import Any

from twin.core.errors import InputError, shown, suggest
from twin.scenario.plain_data import KeyPath

_KEY_PART = re.compile(
    r"""
    (?: "([^"]+)" | '([^']+)' | ([^."']+) )  # in either kind of quotes, or bare
    (?: \.(?!$) | $ )                        # then a dot that is not last, or the end
    """,
    re.VERBOSE,
)
# `gpu: NAME` is short for `gpu: {base: NAME}`.
_KEYS_WITH_PRESETS = ("gpu", "control", "sensor", "model")
_MAX_INDEX_DIGITS = 18  # `int` refuses a very long text, and no list is this long


def apply_override(data: dict[str, Any], dotted_key: str, value: object) -> KeyPath:
    """Set a value in place or, for None, remove it. Missing sections are created.

    Returns the value's path, with list items by their index.
    """
    parts = _split_key(dotted_key)
    path: list[str | int] = []
    container: Any = data
    for part in parts[:-1]:
        key = _key_in(container, part)
        path.append(key)
        child = _child_container(container, key)
        if child is None:
            if value is None:  # there is nothing to remove
                return (*path, *parts[len(path) :])
            child = {}
        container[key] = child
        container = child

    key = _key_in(container, parts[-1])
    if value is not None:
        container[key] = value
    elif _has(container, key):
        del container[key]
    else:
        container[key] = None  # stays, so that the schema still catches a misspelt key
    return (*path, key)


def _split_key(dotted_key: str) -> list[str]:
    dotted_key = dotted_key.strip()
    matches = list(_KEY_PART.finditer(dotted_key))
    matched_text = "".join(match[0] for match in matches)
    if not matches or matched_text != dotted_key:
        remedy = 'Join its parts by dots: jobs.0.gpus, jobs."a.b".gpus.'
        raise InputError("this is not a key.", remedy)
    return ["".join(match.groups(default="")) for match in matches]


def _key_in(container: Any, part: str) -> str | int:
    if isinstance(container, list):
        return _index_in(container, part)
    return part


def _has(container: Any, key: str | int) -> bool:
    return isinstance(container, list) or key in container  # `_index_in` has checked an index


def _index_in(items: list[Any], part: str) -> int:
    """Find a list item by its index or by its name."""
    if part.isdecimal() and len(part) <= _MAX_INDEX_DIGITS and int(part) < len(items):
        return int(part)
    names = [_name_of(item) for item in items]
    if part in names:
        return names.index(part)
    choices = [name or str(index) for index, name in enumerate(names)]
    raise InputError(f"the list has no item {shown(part)}.", suggest(part, choices))


def _name_of(item: object) -> str:
    if isinstance(item, dict):
        return str(item.get("name"))
    return ""


def _child_container(container: Any, key: str | int) -> dict[str, Any] | list[Any] | None:
    """The mapping or list under this key, if there is one."""
    if not _has(container, key):
        return None
    child = container[key]
    if key in _KEYS_WITH_PRESETS and isinstance(child, str):
        return {"base": child}
    if isinstance(child, dict | list):
        return child
    return None
