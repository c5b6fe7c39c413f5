"""Which jobs may preempt which, and what becomes of them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from twin.models.jobs import Job
from twin.policies.rules.accounts import Accounts
from twin.scenario.scheduler import Preemption
from twin.scenario.site_rules import DEFAULT_QOS


class PreemptionClass(NamedTuple):
    """How preemption treats the jobs of one QOS, or of one pool."""

    name: str | None
    rank: int  # above that of every class that it may preempt; 0 if there is none
    victims: frozenset[str | None]  # the classes that it may preempt
    importance: float  # of running jobs, the least important are preempted first
    requeues: bool  # otherwise a preempted job is cancelled
    grace_ns: int


class PreemptionRules:
    """The preemption class of each of a run's jobs."""

    def __init__(self, spec: Preemption, accounts: Accounts, jobs: Sequence[Job]) -> None:
        self._spec = spec
        self._accounts = accounts
        by_qos = spec.by == "qos"
        self._names = [(job.qos or DEFAULT_QOS) if by_qos else job.pool for job in jobs]
        self._in_use = set(self._names)
        self._class_named = cache(self._make_class)
        classes = map(self._class_named, self._in_use)
        self._preemptible = frozenset().union(*(each.victims for each in classes))

    def of(self, job: int) -> PreemptionClass:
        return self._class_named(self._names[job])

    def is_preemptible(self, job: int) -> bool:
        return self._names[job] in self._preemptible

    def _make_class(self, name: str | None) -> PreemptionClass:
        mode, grace_ns = self._fate(name)
        below = [other for other in self._in_use if self._outranks(name, other)]
        victims = frozenset(other for other in below if self._fate(other)[0] != "off")
        rank = max((self._class_named(other).rank + 1 for other in victims), default=0)
        if self._spec.by == "qos":
            importance = self._accounts.qos_named(name).priority
        else:
            importance = self._accounts.tier_of(name)
        return PreemptionClass(name, rank, victims, importance, mode == "requeue", grace_ns)

    def _outranks(self, name: str | None, other: str | None) -> bool:
        if self._spec.by == "qos":
            return other in self._accounts.qos_named(name).preempts
        return self._accounts.tier_of(name) > self._accounts.tier_of(other)

    def _fate(self, name: str | None) -> tuple[str, int]:
        """The mode and the grace time with which a class's jobs are preempted."""
        accounts = self._accounts
        own = accounts.qos_named(name) if self._spec.by == "qos" else accounts.pool_named(name)
        grace_ns = self._spec.grace_ns if own.grace_ns is None else own.grace_ns
        return own.preempt_mode or self._spec.mode, grace_ns
