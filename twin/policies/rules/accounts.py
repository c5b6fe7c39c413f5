"""The account, the QOS and the pool that a job belongs to."""

from collections.abc import Iterator

from twin.models.jobs import Job
from twin.scenario.cluster import Pool
from twin.scenario.scenario import Scenario
from twin.scenario.site_rules import DEFAULT_QOS, Account, Qos, User

_DEFAULT_TIER = 1  # as in Slurm


class Accounts:
    """Looks up a scenario's rules by name. A name that it lacks has the default of every key."""

    def __init__(self, scenario: Scenario) -> None:
        self.accounts = scenario.accounts or {}
        self.qos = scenario.qos or {}
        self.pools = scenario.cluster.pools or {}
        self._default_account: dict[str | None, str] = {}
        for name, account in self.accounts.items():
            for user in account.users or {}:
                self._default_account.setdefault(user, name)
        self._plain_account = Account()
        self._plain_user = User()
        self._plain_qos = Qos()
        self._plain_pool = Pool.model_construct()

    def account_of(self, job: Job) -> str | None:
        return job.account or self._default_account.get(job.user)

    def account_named(self, name: str) -> Account:
        return self.accounts.get(name, self._plain_account)

    def user_named(self, account: str | None, user: str | None) -> User:
        if account is None or user is None:
            return self._plain_user
        users = self.account_named(account).users or {}
        return users.get(user, self._plain_user)

    def lineage(self, account: str | None) -> Iterator[str]:
        """Yield an account, then its parent, and so on to the top."""
        while account is not None:
            yield account
            account = self.account_named(account).parent

    def qos_named(self, name: str | None) -> Qos:
        return self.qos.get(name or DEFAULT_QOS, self._plain_qos)

    def pool_named(self, name: str | None) -> Pool:
        if name is None:
            return self._plain_pool
        return self.pools.get(name, self._plain_pool)

    def tier_of(self, pool: str | None) -> int:
        tier = self.pool_named(pool).tier
        return _DEFAULT_TIER if tier is None else tier
