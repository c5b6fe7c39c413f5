"""A draft as the text of a scenario file."""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from twin.scenario.yaml_writer import inline
from twin.study.init.draft import Draft, Keys

_WIDTH = 100
_FIRST = ("question", "goal", "duration", "cluster", "fabric", "scheduler", "trace", "workload")
_LAST = ("jobs", "qos", "accounts", "maintenance")  # these may be long


def _notes(draft: Draft) -> dict[str, list[str]]:
    """Give the draft's notes under their headings."""
    by_heading = {
        "Taken from": [f"{path.name}: {what}" for path, what in draft.taken],
        "Guessed": draft.guessed,
        "Not modelled": draft.not_modelled,
    }
    return {heading: lines for heading, lines in by_heading.items() if lines}


def scenario_text(draft: Draft, name_of: Callable[[Path], str]) -> str:
    """Write the scenario. `name_of` says how it names a file."""
    middle = [key for key in draft.data if key not in (*_FIRST, *_LAST)]
    data = {key: draft.data[key] for key in (*_FIRST, *middle, *_LAST) if key in draft.data}
    writer = _Writer(draft.comments)
    lines = ["# Written by twin init. Check the guesses, and correct them here."]
    for heading, sentences in _notes(draft).items():
        lines += ["#", f"# {heading}:"]
        for sentence in sentences:
            lines += _wrapped(sentence)
    lines.append("")
    lines += writer.mapping(_with_names(data, name_of), ())
    return "\n".join([*lines, ""])


def _wrapped(sentence: str) -> list[str]:
    return textwrap.wrap(
        _printable(sentence),
        _WIDTH,
        initial_indent="# - ",
        subsequent_indent="#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _printable(text: str) -> str:
    """Keep a name from the user's files from ending the comment that it stands in."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _with_names(value: Any, name_of: Callable[[Path], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_names(item, name_of) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_names(item, name_of) for item in value]
    return name_of(value) if isinstance(value, Path) else value


class _Writer:
    """Writes a value on one line if it fits there and has no comments inside, else as a block."""

    def __init__(self, comments: dict[Keys, str]) -> None:
        self._comments = comments
        self._with_comments_inside = {keys[:end] for keys in comments for end in range(len(keys))}

    def mapping(self, data: dict[Any, Any], keys: Keys) -> Iterator[str]:
        for key, value in data.items():
            yield from self._entry(f"{inline(key)}:", value, (*keys, key))

    def _entry(self, label: str, value: Any, keys: Keys) -> Iterator[str]:
        comment = f"  # {_printable(self._comments[keys])}" if keys in self._comments else ""
        line = f"{label} {inline(value)}"
        if not self._is_block(value, keys, len(line)):
            yield line + comment
        elif isinstance(value, list):
            yield label + comment
            for index, item in enumerate(value):
                yield from _indented(self._entry("-", item, (*keys, index)))
        elif label == "-" and not comment:
            first, *rest = self.mapping(value, keys)
            yield f"- {first}"
            yield from _indented(iter(rest))
        else:
            yield label + comment
            yield from _indented(self.mapping(value, keys))

    def _is_block(self, value: Any, keys: Keys, length: int) -> bool:
        has_sections = isinstance(value, list) and any(isinstance(each, dict) for each in value)
        if not value or not (isinstance(value, dict) or has_sections):
            return False
        if len(keys) == 1 or keys in self._with_comments_inside:
            return True
        return 2 * len(keys) + length > _WIDTH and keys[0] != "maintenance"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
