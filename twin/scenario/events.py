"""The `events` section: what changes during a run."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from twin.core.errors import InputError
from twin.scenario.document import Document
from twin.scenario.fabric import Fabric
from twin.scenario.fields import KeyedError, Section, Span, Time, validated
from twin.scenario.power import Power
from twin.scenario.storage import Storage

_SETTABLE_KEY = re.compile(
    r"""
      power\. ( gpu_limit | (domains\..+\.)? (cap | control(\.\w+){0,2}) )
    | storage\. ( read | write | per_node )
    | fabric\. ( nvlink | nic | link | efficiency | (pod_)?oversubscription | degraded(\.[\w.]+)? )
    """,
    re.VERBOSE,
)
_SETTABLE_KEYS_IN_WORDS = (
    "Events may set power.cap, gpu_limit and control, a domain's cap and control,"
    " storage.read, write and per_node, and fabric.nvlink, nic, link, efficiency,"
    " oversubscription, pod_oversubscription and degraded."
)


class Event(Section):
    """A change of settings, or a pause, at one time in the run."""

    at_ns: Time
    """The time of the event, from the start of the run."""
    set: dict[str, Any] | None = None
    """New values by dotted key: caps, control settings, storage rates, link rates, `degraded`."""
    pause_ns: Span | None = None
    """No iteration starts for this long."""

    @field_validator("set", mode="before")
    @classmethod
    def _as_dotted_keys(cls, given: Any) -> Any:
        """Turn `{power: {cap: X}}` into `{power.cap: X}`, and refuse keys that cannot change."""
        if not isinstance(given, Mapping):
            return given
        settings: dict[str, Any] = {}
        for key, value in given.items():
            if key in Conditions.model_fields and isinstance(value, Mapping):
                settings |= {f"{key}.{inner_key}": item for inner_key, item in value.items()}
            else:
                settings[key] = value
        for key in settings:
            if not _SETTABLE_KEY.fullmatch(str(key)):
                raise KeyedError(str(key), "cannot change during a run.", _SETTABLE_KEYS_IN_WORDS)
        return settings

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.set or self.pause_ns):
            raise InputError("does nothing.", "Add set or pause.")
        return self


class Conditions(Section):
    """The sections that events can change, as they stand at one time."""

    fabric: Fabric = Field(default_factory=Fabric)
    storage: Storage = Field(default_factory=Storage)
    power: Power = Field(default_factory=Power)


class Change(NamedTuple):
    """An event that sets something, and the conditions that hold after it."""

    event_index: int
    conditions: Conditions


def apply_events(start: Conditions, events: Sequence[Event]) -> list[Change]:
    """Work out the conditions after each event that sets something, in order of time."""
    changes = []
    conditions = start
    for index in sorted(range(len(events)), key=lambda index: events[index].at_ns):
        settings = events[index].set
        if not settings:
            continue
        for key, value in settings.items():
            try:
                conditions = _with_setting(conditions, key, value)
            except InputError as error:
                raise KeyedError(("events", index, "set", key), error.cause, error.remedy) from None
        changes.append(Change(index, conditions))
    return changes


def _with_setting(before: Conditions, key: str, value: object) -> Conditions:
    document = Document(Path(), before.model_dump(by_alias=True, mode="json"), text="")
    try:
        after = validated(Conditions, document.overridden({key: value}))
    except InputError as error:
        raise InputError(f"cannot be set: {error.cause}", error.remedy) from None
    if key.startswith("storage") and _absent_keys(after.storage) != _absent_keys(before.storage):
        cause = "would add or remove a limit of the storage."
        raise InputError(cause, "Give it a rate both in the storage section and here.")
    return after


def _absent_keys(storage: Storage) -> list[str]:
    return [name for name, value in storage if value is None]
