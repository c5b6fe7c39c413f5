"""Slurm's Fair Tree: each user's fair-share factor, from shares and past usage.

An association is a user within an account. Siblings in the tree of accounts are ranked by their
share of the shares over their share of the usage, and the tree is walked depth first. That is the
order of the associations' paths, compared level by level.
"""

from collections.abc import Iterable

import numpy as np

from twin.core.arrays import Floats
from twin.policies.rules.accounts import Accounts
from twin.scenario.site_rules import Shares

Association = tuple[str | None, str | None]
"""An account and a user. Without an account, the user stands at the top of the tree."""

_ROOT_USER: Association = (None, "root")  # Slurm always has it, and counts it among the users
_TOP = 0  # the tree's own root; it also pads short paths


class FairTree:
    """The tree of a scenario's accounts, with the users that it lists and those in `others`."""

    def __init__(self, accounts: Accounts, others: Iterable[Association]) -> None:
        listed = [
            (name, user) for name, each in accounts.accounts.items() for user in each.users or {}
        ]
        associations = dict.fromkeys([*listed, *others])
        if not any(user == "root" for _, user in associations):
            associations[_ROOT_USER] = None
        self.index = {association: index for index, association in enumerate(associations)}

        # Accounts and associations are the tree's nodes, numbered from 1.
        named = [*accounts.accounts, *(name for name, _ in associations if name is not None)]
        node_of = {name: node for node, name in enumerate(dict.fromkeys(named), start=1)}

        def ranked(account: str | None) -> list[int]:
            """An account and those above it, but for any whose members take its place."""
            lineage = accounts.lineage(account)
            return [node_of[up] for up in lineage if accounts.account_named(up).shares != "parent"]

        given: list[Shares] = [1.0]
        parents = [_TOP]
        for name in node_of:
            account = accounts.account_named(name)
            given.append(account.shares)
            parents.append(next(iter(ranked(account.parent)), _TOP))
        paths = []
        for owner, user in associations:
            above = ranked(owner)
            paths.append([*reversed(above), len(given)])
            given.append(accounts.user_named(owner, user).shares)
            parents.append(above[0] if above else _TOP)

        shares = [0.0 if each == "parent" else each for each in given]
        self._always_first = np.array([each == "parent" for each in given])
        depth = max(map(len, paths))
        self._paths = np.array([path + [_TOP] * (depth - len(path)) for path in paths])
        self._parents = np.array(parents)
        of_siblings = np.bincount(parents[1:], shares[1:], len(shares))[self._parents]
        self._share = np.array(shares) / np.where(of_siblings > 0, of_siblings, 1)

    def factors(self, usage: Floats) -> Floats:
        """Each association's rank over their number. Ties share the higher rank."""
        count, depth = self._paths.shape
        used = np.bincount(self._paths.ravel(), np.repeat(usage, depth), len(self._share))
        used[_TOP] = usage.sum()
        level = np.full(len(used), np.inf)  # with no usage, nobody is ahead
        np.divide(self._share * used[self._parents], used, out=level, where=used > 0)
        level[self._share == 0] = 0
        level[self._always_first] = np.inf
        level[_TOP] = np.inf

        levels = level[self._paths]
        order = np.lexsort(-levels.T[::-1])  # the last key sorts first
        in_order = levels[order]
        differs = np.concatenate([[True], (in_order[1:] != in_order[:-1]).any(axis=1)])
        ahead = np.maximum.accumulate(np.where(differs, np.arange(count), 0))
        factors = np.empty(count)
        factors[order] = 1 - ahead / count
        return factors
