"""Places rows that give a date and the number of an hour, a half hour or a quarter, from 1.

On a day when the clocks change, most markets count on: the day has 23 or 25 hours. Others follow
the clock, and leave out or repeat a number. The day's highest number shows which it is.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo

from twin.core.errors import InputError

_HOUR = timedelta(hours=1)
_DAY = timedelta(days=1)
_LENGTHS = (_HOUR, _HOUR / 2, _HOUR / 4, _HOUR / 12)
_HOURS_IN_A_DAY = (23, 24, 25)


def period_length(highest: int, names_hours: bool) -> timedelta:
    """How long a period is, given the file's highest number and whether its label says hours."""
    if names_hours and highest <= max(_HOURS_IN_A_DAY):
        return _HOUR
    for length in _LENGTHS:
        if highest * length / _HOUR in _HOURS_IN_A_DAY:
            return length
    raise InputError(
        f"counts up to {highest}, which is no whole day of hours, half hours or quarters.",
        'Give whole days, or give each row a time, like "2027-03-01 00:30".',
    )


def period_starts(
    midnights: Sequence[datetime], numbers: Sequence[int], length: timedelta, zone: tzinfo
) -> list[datetime]:
    """When each period begins: in UTC on a day that is counted through, and else by the clock."""
    numbers_by_day = defaultdict[datetime, list[int]](list)
    for midnight, number in zip(midnights, numbers, strict=True):
        numbers_by_day[midnight].append(number)
    _refuse_longer_periods(numbers_by_day, length)
    origins = {day: _origin(day, of_day, length, zone) for day, of_day in numbers_by_day.items()}
    rows = zip(midnights, numbers, strict=True)
    return [origins[midnight] + (number - 1) * length for midnight, number in rows]


def _refuse_longer_periods(numbers_by_day: Mapping[datetime, list[int]], length: timedelta) -> None:
    """A market can change from hours to quarters. Only the last day may simply be cut short."""
    longer = [each for each in _LENGTHS if each > length]
    for midnight, numbers in numbers_by_day.items():
        is_whole = any(max(numbers) * each / _HOUR in _HOURS_IN_A_DAY for each in longer)
        if is_whole and any(day.date() > midnight.date() for day in numbers_by_day):
            raise InputError(
                f"counts only up to {max(numbers)} on {midnight:%Y-%m-%d}, and further on others.",
                "Keep only days with periods of one length, or give each row a time.",
            )


def _origin(midnight: datetime, numbers: list[int], length: timedelta, zone: tzinfo) -> datetime:
    """The time from which one day's periods are counted."""
    zone = midnight.tzinfo or zone
    start, end = (each.replace(tzinfo=zone).astimezone(UTC) for each in (midnight, midnight + _DAY))
    periods = (end - start) // length
    distinct = list(dict.fromkeys(numbers))
    in_order = list(range(1, periods + 1))
    # Some markets give the repeated hour the number 25, and list it among the early hours.
    if distinct in (in_order, in_order[::-1]):
        return start
    if max(numbers) * length <= _DAY:
        return midnight
    day = f"{midnight:%Y-%m-%d}"
    if max(numbers) == periods:
        cause = f"skips a number on {day}, or is out of order, and the clocks change on that day."
        raise InputError(cause, 'Give each row a whole time, like "2027-10-31T02:00+01:00".')
    cause = f"counts up to {max(numbers)} on {day}, but that day has only {periods} in {zone}."
    raise InputError(cause, "Give the file's zone in the key timezone, beside file.")
