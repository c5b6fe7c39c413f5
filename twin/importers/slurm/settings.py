"""Slurm's settings as they are written: a name, a value in one of its formats, and a place."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from twin.core.errors import InputError, shown
from twin.core.time import DAY, HOUR, LONGEST, MINUTE, SECOND

_NO_VALUE = ("", "(null)", "n/a", "none")
_UNLIMITED = ("-1", "infinite", "unlimited", "4294967295")
_MOST = 2**32  # Slurm holds nearly every number in 32 bits
_TIME = re.compile(r"(?:(?P<days>[0-9]{1,9})-)?(?P<rest>[0-9]{1,9}(?::[0-9]{1,9}){0,2})(?: min)?")
_TIME_REMEDY = "Write minutes, hours:minutes:seconds, days-hours, or UNLIMITED."
_WORDS_FOR = {True: ("yes", "up", "true", "1"), False: ("no", "down", "false", "0")}


@dataclass(frozen=True)
class Setting:
    """One NAME=VALUE."""

    name: str
    value: str
    place: str  # the file and the line

    def __str__(self) -> str:
        return f"{self.name}={self.value}" if self.value else self.name

    @property
    def is_empty(self) -> bool:
        return self.value.lower() in _NO_VALUE

    @property
    def is_unlimited(self) -> bool:
        return self.value.lower() in _UNLIMITED

    def error(self, what_it_is_not: str, remedy: str) -> InputError:
        cause = f"{self.name} is {shown(self.value)}, which is not {what_it_is_not}."
        return InputError(cause, remedy, self.place)

    def count(self) -> int:
        """Read a whole number."""
        if not re.fullmatch(r"[0-9]{1,10}", self.value) or int(self.value) > _MOST:
            raise self.error(f"a whole number up to {_MOST:,}", "Correct it.")
        return int(self.value)

    def number(self) -> float:
        """Read a number that may have a fraction."""
        if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]*)?|\.[0-9]+", self.value):
            raise self.error("a number", "Write it like 0.5.")
        return float(self.value)

    def flag(self) -> bool:
        for flag, words in _WORDS_FOR.items():
            if self.value.lower() in words:
                return flag
        raise self.error("YES or NO", "Correct it.")

    def time_ns(self) -> int | None:
        """Read a time in which a number alone is minutes. Return None if it is unlimited."""
        if self.is_unlimited:
            return None
        match = _TIME.fullmatch(self.value)
        if not match:
            raise self.error("a time", _TIME_REMEDY)
        parts = [int(part) for part in match["rest"].split(":")]
        starts_with_hours = match["days"] is not None or len(parts) == 3
        units_ns = (HOUR, MINUTE, SECOND) if starts_with_hours else (MINUTE, SECOND)
        time_ns = int(match["days"] or 0) * DAY
        time_ns += sum(part * unit_ns for part, unit_ns in zip(parts, units_ns, strict=False))
        return time_ns if time_ns <= LONGEST else None

    def whole_minutes_ns(self) -> int | None:
        """Read a time that Slurm rounds up to minutes, as it does time limits."""
        time_ns = self.time_ns()
        return None if time_ns is None else -(-time_ns // MINUTE) * MINUTE

    def seconds_ns(self) -> int:
        """Read a time in which a number alone is seconds."""
        time_ns = self.time_ns() if ":" in self.value else self.count() * SECOND
        if time_ns is None or time_ns > LONGEST:
            raise self.error("a time of up to 100 years", "Give it in seconds.")
        return time_ns

    def words(self) -> list[str]:
        """Read a list such as limits,qos, in lower case."""
        return [word.strip() for word in self.value.lower().split(",") if word.strip()]

    def parts(self) -> "Settings":
        """Read a list of settings, such as bf_continue,bf_window=60 or cpu=8,gres/gpu=2."""
        pairs = (part.partition("=") for part in self.value.split(",") if part.strip())
        return Settings(
            Setting(name.strip(), value.strip(), self.place) for name, _, value in pairs
        )


class Settings:
    """Settings by name, in any case. It remembers which were taken, so that none goes unnoticed."""

    def __init__(self, settings: Iterable[Setting] = ()) -> None:
        self._by_name = {setting.name.lower(): setting for setting in settings}  # the last counts
        self._taken: set[str] = set()

    def __iter__(self) -> Iterator[Setting]:
        return iter(self._by_name.values())

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def add(self, setting: Setting) -> None:
        self._by_name[setting.name.lower()] = setting

    def peek(self, *names: str) -> Setting | None:
        """Find the setting that has a value under one of these names."""
        for name in names:
            setting = self._by_name.get(name.lower())
            if setting and not setting.is_empty:
                return setting
        return None

    def take(self, *names: str) -> Setting | None:
        """Find a setting as `peek` does, and count it as modelled."""
        self._taken.update(name.lower() for name in names)
        return self.peek(*names)

    def left(self) -> list[Setting]:
        """List the settings that were not taken."""
        return [setting for name, setting in self._by_name.items() if name not in self._taken]
