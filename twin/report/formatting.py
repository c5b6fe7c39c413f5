"""Figures as text for people to read. A figure that was not measured is shown as a dash."""

from datetime import timedelta

from twin.core.units import POWER, digits, roughly, seconds

ABSENT = "–"
_CLOCK_FROM_S = 1000  # a later moment is hard to picture in seconds


def percent(share: float | None) -> str:
    """Format 0.5 as "50.0%"."""
    if share is None:
        return ABSENT
    return f"{share:.1%}"


def more_or_less(change: float) -> str:
    """Format a relative change, such as -0.93, as "93.0% less"."""
    size = percent(abs(change))
    if change >= 0:
        return f"{size} more"
    if change == -1:
        return "100% less"
    if size == percent(1):  # it has not gone altogether
        return "over 99.9% less"
    return f"{size} less"


def gpu_hours(gpu_s: float | None) -> str:
    """Format GPU-seconds as a number of GPU-hours, without the unit."""
    if gpu_s is None:
        return ABSENT
    return digits(gpu_s / 3600)


def duration(time_s: float | None) -> str:
    """Format a time in the unit that suits it, from nanoseconds to days."""
    if time_s is None:
        return ABSENT
    return seconds(time_s)


def moment(time_s: float) -> str:
    """Format a time since the start of a run: "327 s" or, if it is later, "2 d 3:05:00"."""
    if time_s < _CLOCK_FROM_S:
        return f"{digits(time_s)} s"
    elapsed = timedelta(seconds=round(time_s))
    clock = str(timedelta(seconds=elapsed.seconds))
    if elapsed.days:
        return f"{elapsed.days} d {clock}"
    return clock


def watts(power_w: float | None) -> str:
    """Format a power in the unit that suits it, such as kW."""
    if power_w is None:
        return ABSENT
    return roughly(power_w, POWER)


def number(value: float | None) -> str:
    """Format a number with two decimals, or with none from 100 up."""
    if value is None:
        return ABSENT
    if abs(value) < 100:
        return f"{value:,.2f}"
    return digits(value)


def money(amount: float | None) -> str:
    """Format an amount in the scenario's currency. A small one keeps three significant digits."""
    if amount and abs(amount) < 1:
        return f"{amount:#.3g}"
    return number(amount)


def carbon(mass_kg: float | None) -> str:
    """Format a mass in grams, kilograms or tonnes."""
    if mass_kg is None:
        return ABSENT
    if mass_kg >= 1000:
        return f"{digits(mass_kg / 1000)} t"
    if mass_kg >= 1:
        return f"{digits(mass_kg)} kg"
    return f"{digits(mass_kg * 1000)} g"


def count(value: float | None) -> str:
    """Format a count, which has a fraction if it is a mean over seeds."""
    if value is None:
        return ABSENT
    if float(value).is_integer():
        return f"{value:,.0f}"
    return digits(value)


def with_label(text: str, label: str) -> str:
    """Say which variant a figure belongs to, as in "5 kW with fifo", unless there is no label."""
    if not label:
        return text
    return f"{text} with {label}"
