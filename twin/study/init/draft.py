"""A scenario in the making, and the kinds of file that add to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twin.core.text import InputFile
from twin.core.units import TIME, exactly

Keys = tuple[str | int, ...]


@dataclass
class Draft:
    """The keys of a scenario, with comments and with notes on where they came from.

    Values are written as in a scenario file, but a file's name is a `Path`. A note is a sentence.
    """

    out: Path  # where the scenario will be
    data: dict[str, Any] = field(default_factory=dict)
    comments: dict[Keys, str] = field(default_factory=dict)
    taken: list[tuple[Path, str]] = field(default_factory=list)  # what each file gave
    guessed: list[str] = field(default_factory=list)
    not_modelled: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    side_files: dict[Path, str] = field(default_factory=dict)  # to write beside the scenario

    def set(self, key: str, value: object, comment: str = "") -> None:
        """Set a dotted key, unless the value is None or an empty mapping."""
        if value is None or value == {}:
            return
        *parents, last = key.split(".")
        section = self.data
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
        if comment:
            self.comments[(*parents, last)] = comment

    def get(self, key: str) -> Any:
        """Return the value of a dotted key, or None."""
        value: Any = self.data
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def append(self, key: str, item: dict[str, Any], comment: str = "") -> None:
        """Add an item to a list, such as `jobs`."""
        if self.get(key) is None:
            self.set(key, [])
        items = self.get(key)
        if comment:
            self.comments[(*key.split("."), len(items))] = comment
        items.append(item)

    def took(self, path: Path, what: str) -> None:
        """Say what a file gave, in words that follow its name and a colon."""
        self.taken.append((path, what))


@dataclass(frozen=True)
class Source:
    """A kind of file that adds to a scenario."""

    description: str  # for the list of what can be given, such as "a job trace"
    recognises: Callable[[InputFile], bool]
    add: Callable[[Sequence[InputFile], Draft], None]  # takes all such files at once


def time_text(time_ns: int | None) -> str | None:
    """Write a time as a scenario does."""
    return None if time_ns is None else exactly(time_ns, TIME)


def present(**keys: object) -> dict[str, Any]:
    """Make a section of the keys that have a value."""
    return {key: value for key, value in keys.items() if value not in (None, {}, [])}
