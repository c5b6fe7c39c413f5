"""Which limits of its QOS, its user and its accounts bind a job.

As in Slurm, a limit of the pool's QOS replaces the same limit of the job's QOS, and either replaces
that of the user and the accounts. The nearest limit on a single job replaces those above it.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from twin.core.time import NEVER
from twin.models.jobs import Job
from twin.policies.rules.accounts import Accounts
from twin.scenario.site_rules import DEFAULT_QOS, Limits


class Limit(NamedTuple):
    """One limit. All the jobs that have an equal `Limit` count against it together."""

    key: str  # in the scenario
    most: int
    counts_gpus: bool = False  # otherwise jobs, or nanoseconds
    member: str | None = None  # the user or the account, if each has this limit for itself


class JobLimits(NamedTuple):
    """The limits that bind one job."""

    shared: tuple[Limit, ...]  # on the jobs that run at one time
    gpus: Limit | None  # the tightest of those on its own size
    time: Limit | None


class _Candidate(NamedTuple):
    limit: Limit
    kind: str  # a limit of a QOS replaces later ones of its kind


class SiteLimits:
    """The limits of a scenario's `qos` and `accounts`, and the throttles of its job arrays."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._find = cache(self._limits_of)

    def of(self, job: Job) -> JobLimits:
        limits = self._find(job.user, self._accounts.account_of(job), job.qos, job.pool)
        if not job.throttle:
            return limits
        throttle = Limit("max_running", job.throttle.max_running, member=job.throttle.array)
        return limits._replace(shared=(*limits.shared, throttle))

    def _limits_of(
        self, user: str | None, account: str | None, qos: str | None, pool: str | None
    ) -> JobLimits:
        of_qos: dict[str, Limit] = {}
        for name in (self._accounts.pool_named(pool).qos, qos or DEFAULT_QOS):
            if name is not None:
                for limit, kind in self._of_qos(name, user, account):
                    of_qos.setdefault(kind, limit)
        found = [_Candidate(limit, kind) for kind, limit in of_qos.items()]
        replaced = set(of_qos)
        if "max_jobs_per_account" in replaced:  # Slurm counts it as the user's MaxJobs too
            replaced.add("max_jobs_per_user")
        found += [each for each in self._of_accounts(user, account) if each.kind not in replaced]

        size = next((limit for limit, kind in found if kind == "max_gpus_per_job"), None)
        time = next((limit for limit, kind in found if kind == "time_limit"), None)
        shared = tuple(limit for limit, kind in found if kind not in _OF_ONE_JOB)
        on_size = [limit for limit in (size, *shared) if limit]
        tightest = min(on_size, key=most_gpus_of_one_job, default=None)
        return JobLimits(shared, tightest, time)

    def _of_qos(self, name: str, user: str | None, account: str | None) -> Iterator[_Candidate]:
        qos = self._accounts.qos_named(name)
        path = f"qos.{name}"
        yield from _common(path, qos)
        yield from _per_member(path, "user", user, qos.max_gpus_per_user, qos.max_jobs_per_user)
        yield from _per_member(
            path, "account", account, qos.max_gpus_per_account, qos.max_jobs_per_account
        )

    def _of_accounts(self, user: str | None, account: str | None) -> Iterator[_Candidate]:
        own = self._accounts.user_named(account, user)
        for limit, kind in _common(f"accounts.{account}.users.{user}", own):
            yield _Candidate(limit, "max_jobs_per_user" if kind == "max_jobs" else kind)
        for name in self._accounts.lineage(account):
            above = self._accounts.account_named(name)
            path = f"accounts.{name}"
            yield from _common(path, above)
            yield from _per_member(
                path, "user", user, above.max_gpus_per_user, above.max_jobs_per_user
            )


_OF_ONE_JOB = ("max_gpus_per_job", "time_limit")


def most_gpus_of_one_job(limit: Limit) -> int:
    """The largest job that a limit on GPUs or on jobs can ever let run."""
    if limit.counts_gpus or not limit.most:
        return limit.most
    return NEVER


def _common(path: str, limits: Limits) -> Iterator[_Candidate]:
    values = {
        "max_gpus": limits.max_gpus,
        "max_jobs": limits.max_jobs,
        "max_gpus_per_job": limits.max_gpus_per_job,
        "time_limit": limits.time_limit_ns,
    }
    return _those_set(path, values, member=None)


def _per_member(
    path: str, per: str, member: str | None, max_gpus: int | None, max_jobs: int | None
) -> Iterator[_Candidate]:
    values = {f"max_gpus_per_{per}": max_gpus, f"max_jobs_per_{per}": max_jobs}
    return _those_set(path, values, member)


def _those_set(
    path: str, values: dict[str, int | None], member: str | None
) -> Iterator[_Candidate]:
    for key, most in values.items():
        if most is not None:
            yield _Candidate(Limit(f"{path}.{key}", most, "gpus" in key, member), key)
