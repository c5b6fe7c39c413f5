"""The `accounts`, `qos` and `maintenance` sections: a site's rules, which bind every policy."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from twin.core.errors import first_few, shown, suggest
from twin.scenario.cluster import NodeNumber
from twin.scenario.fields import (
    Amount,
    Flag,
    KeyedError,
    Section,
    Span,
    Text,
    Time,
    Whole,
    circle_in,
    folded,
)
from twin.scenario.scheduler import PreemptMode

DEFAULT_QOS = "normal"  # of a job that names none, as in Slurm

Limit = Annotated[Whole, Field(le=10**12)]
_AMOUNT: TypeAdapter[float] = TypeAdapter(Amount)


def _read_shares(value: object) -> object:
    """Check a number here, so that its error is not that of the union."""
    return "parent" if folded(value) == "parent" else _AMOUNT.validate_python(value)


Shares = Annotated[Amount | Literal["parent"], BeforeValidator(_read_shares)]


def without_nulls(sections: Any) -> Any:
    """Read a name with nothing after it as a section with no keys."""
    if not isinstance(sections, Mapping):
        return sections
    return {name: {} if keys is None else keys for name, keys in sections.items()}


class Limits(Section):
    """What a set of jobs may hold at one time, and what one of them may ask for."""

    max_gpus: Limit | None = None
    """The most GPUs that its running jobs may hold together."""
    max_jobs: Limit | None = None
    """The most jobs that it may run at one time."""
    max_gpus_per_job: Limit | None = None
    """A larger job is rejected."""
    time_limit_ns: Span | None = None
    """A job is rejected if its time limit or, without one, its run time is longer than this."""


class User(Limits):
    """One user within one account."""

    shares: Shares = 1.0
    """The user's fair share, relative to the account's other users and sub-accounts.
    With `parent`, the user ranks first in the account, whatever the user's own usage."""


class _SharedLimits(Limits):
    """The limits of a set of jobs that several users submit."""

    max_gpus_per_user: Limit | None = None
    """The most GPUs that each user may hold in it."""
    max_jobs_per_user: Limit | None = None
    """The most jobs that each user may run in it."""


class Account(_SharedLimits):
    """A group of users with a fair share and limits. Its limits cover its sub-accounts too."""

    shares: Shares = 1.0
    """The account's fair share, relative to the others under its parent.
    With `parent`, its users and sub-accounts take its place among those."""
    parent: Text | None = None
    """The account that this one is a part of. Default: none."""
    users: Annotated[dict[Text, User], BeforeValidator(without_nulls)] | None = None
    """Its users, by name. One that is not listed has one share, and no limits of its own."""


class Qos(_SharedLimits):
    """A quality of service: a class of jobs with a priority, limits and the right to preempt."""

    priority: Amount = 0.0
    """Over the highest of any QOS, this is a job's QOS factor."""
    usage_factor: Amount = 1.0
    """Multiplies the usage that its jobs add to the fair share."""
    preempts: tuple[Text, ...] = ()
    """The QOS whose jobs it may preempt, if `scheduler.preemption` is by QOS."""
    preempt_mode: PreemptMode | None = None
    """What becomes of its own jobs when preempted. Default: `scheduler.preemption.mode`."""
    grace_ns: Time | None = None
    """How long its jobs run on once preempted. Default: `scheduler.preemption.grace`."""
    max_gpus_per_account: Limit | None = None
    """The most GPUs that each account may hold in it."""
    max_jobs_per_account: Limit | None = None
    """The most jobs that each account may run in it."""


class Maintenance(Section):
    """A time in which some nodes start no job. Jobs that are running on them go on."""

    at_ns: Time
    """When it begins."""
    lasts_ns: Span | None = None
    """How long it lasts. Default: until the end of the run."""
    nodes: Annotated[tuple[NodeNumber, ...], Field(min_length=1)] | None = None
    """The nodes, counted from 0. Default: all."""
    drain: Flag = False
    """It comes without notice. Otherwise no job starts whose time limit reaches into it."""


def check_accounts(accounts: Mapping[str, Account]) -> None:
    """Refuse parents that do not exist, or that lead in a circle."""
    for name, account in accounts.items():
        keys = ("accounts", name, "parent")
        if account.parent is not None and account.parent not in accounts:
            cause = f"is {shown(account.parent)}, which is not one of the accounts."
            raise KeyedError(keys, cause, suggest(account.parent, accounts))
    circle = circle_in({name: [each.parent] for name, each in accounts.items() if each.parent})
    if circle:
        cause = f"leads in a circle ({first_few(circle)})."
        raise KeyedError(("accounts", circle[0], "parent"), cause, "Remove one of the parents.")


def check_preemption(qos: Mapping[str, Qos]) -> None:
    """Refuse a QOS that can preempt itself, directly or through others, as Slurm does."""
    circle = circle_in({name: each.preempts for name, each in qos.items()})
    if circle:
        cause = f"leads in a circle ({first_few(circle)}), so these jobs could preempt for ever."
        raise KeyedError(("qos", circle[0], "preempts"), cause, "Remove one.")
