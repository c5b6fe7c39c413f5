"""Reads a Chrome trace's JSON a few events at a time, so that its size does not matter."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from twin.core.errors import InputError

EVENTS = "traceEvents"

_PIECE_CHARACTERS = 2**17
_LONGEST_VALUE = 2**25  # in characters; a value that has not ended by then is taken as damaged
_LOOKAHEAD = 32  # a value that ends this near the end of a piece may be the start of a number
_NOT_SPACE = re.compile(r"\S")
_UP_TO_LAST_MAPPING = re.compile(r"(.*\})\s*,\s*\{", re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)  # PyTorch writes control characters into some names
_DAMAGED_REMEDY = (
    "Copy the whole file again. If PyTorch wrote it so, record it without with_stack=True."
)


def members(file: TextIO) -> Iterator[tuple[str, Any]]:
    """Yield each key of the trace with its value, and `EVENTS` with some events at a time."""
    text = _Text(file)
    if text.peek() == "[":  # the format's short form, which has only events
        yield from _events(text)
    else:
        for _ in text.items("{", "}"):
            key = text.value()
            text.expect(":")
            if key == EVENTS:
                yield from _events(text)
            else:
                yield key, text.value()
    if text.peek():
        raise text.error("more text follows the trace.", "Keep one trace in each file.")


def _events(text: "_Text") -> Iterator[tuple[str, Any]]:
    for _ in text.items("[", "]"):
        yield EVENTS, text.next_items()


class _Text:
    """A position in JSON text, of which only the piece around that position is in memory."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._piece = ""
        self._position = 0
        self._lines_before = 0
        self._piece_is_new = False

    def peek(self) -> str:
        """Skip white space, and return the next character, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._piece, self._position)):
            self._position = len(self._piece)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def expect(self, characters: str) -> str:
        """Take the next character, which must be one of these."""
        character = self.peek()
        if not character:
            raise self.error("the trace is cut short.", _DAMAGED_REMEDY)
        if character not in characters:
            raise self._not_json(f"Expecting {' or '.join(map(repr, characters))}")
        self._position += 1
        return character

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each item of a list or mapping, for the caller to take it."""
        self.expect(opening)
        while self.peek() != closing:
            yield
            if self.expect("," + closing) == closing:
                return
        self.expect(closing)

    def next_items(self) -> list[Any]:
        """Take at least one item of a list of mappings.

        Decoding all that a piece holds in one call is twice as fast. Their end is a guess, and
        a wrong one leaves a bracket or a quote open, so that it cannot go unnoticed.
        """
        if self._piece_is_new:
            self._piece_is_new = False
            guess = _UP_TO_LAST_MAPPING.match(self._piece, self._position)
            if guess:
                with suppress(RecursionError, ValueError):
                    items: list[Any] = _DECODER.decode(f"[{guess[1]}]")
                    self._position = guess.end(1)
                    return items
        return [self.value()]

    def value(self) -> Any:
        """Take the next value, whole."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._piece, self._position)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    self._position = error.pos
                    raise self._not_json(error.msg.removesuffix(" starting at")) from None
            except (RecursionError, ValueError):
                raise self._not_json("A value is too deep or too long") from None
            else:
                if end + _LOOKAHEAD < len(self._piece) or not self._read_more():
                    self._position = end
                    return value

    def error(self, cause: str, remedy: str) -> InputError:
        line = self._lines_before + self._piece.count("\n", 0, self._position) + 1
        return InputError(f"at line {line:,}, {cause}", remedy)

    def _not_json(self, reason: str) -> InputError:
        return self.error(f"the JSON is damaged or cut short ({reason}).", _DAMAGED_REMEDY)

    def _read_more(self) -> bool:
        """Drop what has been taken and add more, or return False and change nothing."""
        left = len(self._piece) - self._position
        if left > _LONGEST_VALUE:
            return False
        more = self._file.read(max(left, _PIECE_CHARACTERS))
        if not more:
            return False
        self._lines_before += self._piece.count("\n", 0, self._position)
        self._piece = self._piece[self._position :] + more
        self._position = 0
        self._piece_is_new = True
        return True
