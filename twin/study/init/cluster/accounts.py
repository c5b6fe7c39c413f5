"""Slurm's associations and QOS as the `accounts` and `qos` sections."""

from collections import Counter
from typing import Any

from twin.core.errors import counted, first_few
from twin.importers.slurm.accounting import ROOT, Account, Association
from twin.importers.slurm.settings import Settings
from twin.scenario.site_rules import DEFAULT_QOS
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.limits import (
    GROUP_LIMITS,
    INHERITED_LIMITS,
    QOS_LIMITS,
    LimitReader,
    Limits,
)
from twin.study.init.cluster.nodes import Machines
from twin.study.init.cluster.preemption import preempt_mode, preempts_by
from twin.study.init.cluster.unmodelled import LeftOut
from twin.study.init.draft import Draft, present, time_text

_ENFORCES_LIMITS = {"limits", "safe", "all", "2"}
_PARENT_SHARES = ("parent", "2147483647")  # a dump has the number
# They describe, or they decide what may be submitted, and the history has only what was.
_HARMLESS = (
    *("AdminLevel", "Comment", "Coordinator", "DefaultAccount", "DefaultQOS", "DefaultWCKey"),
    *("DefQOS", "Descr", "Description", "ID", "Lineage", "Organization", "ParentID", "QOS"),
    *("QOSLevel", "WCKeys"),
)
_HARMLESS_QOS_FLAGS = ("denyonlimit", "deleted")
_NO_EFFECT = {"priority": ("0",), "preemptexempttime": ("0", "00:00:00")}


def add_accounts_and_qos(
    files: ClusterFiles, machines: Machines, draft: Draft, left_out: LeftOut
) -> None:
    cluster = files.config.settings
    enforce = cluster.take("AccountingStorageEnforce")
    is_enforced = not cluster or bool(enforce and _ENFORCES_LIMITS.intersection(enforce.words()))
    limits = LimitReader(is_enforced, machines, left_out)
    accounts, qos = _merged(files, draft)
    qos_keys = {name: _qos(name, each, cluster, limits, left_out) for name, each in qos.items()}
    draft.set("qos", _with_named_qos(qos_keys, files, draft))
    draft.set("accounts", _AccountTree(accounts, limits, left_out).section())
    if limits.has_dropped_some:
        draft.not_modelled.append(
            "The limits of accounts and QOS. Slurm ignores them too, as AccountingStorageEnforce "
            "lacks limits."
        )
    if (accounts or qos) and not cluster:
        draft.guessed.append("The limits of accounts and QOS are enforced.")
    _note_missing_files(files, bool(accounts), bool(qos), is_enforced and bool(cluster), draft)


def _merged(files: ClusterFiles, draft: Draft) -> tuple[dict[str, Account], dict[str, Settings]]:
    accounts: dict[str, Account] = {}
    qos: dict[str, Settings] = {}
    shows_parents = True
    for path, content in files.accounting.items():
        gave = []
        if len(content.accounts) > 1 or any(each.users for each in content.accounts.values()):
            accounts, shows_parents = content.accounts, content.shows_parents
            users = {user for account in accounts.values() for user in account.users} - {ROOT}
            gave.append(f"{counted(len(accounts) - 1, 'account')}, {counted(len(users), 'user')}")
        if content.qos:
            qos |= {name.lower(): settings for name, settings in content.qos.items()}
            gave.append(f"{len(content.qos):,} QOS")
        draft.took(path, f"{', '.join(gave) or 'nothing, as it has no rows'}.")
    if len(accounts) > 2 and not shows_parents:
        draft.guessed.append("No account is within another. sacctmgr dump would show that.")
    return accounts, qos


def _note_missing_files(
    files: ClusterFiles, has_accounts: bool, has_qos: bool, is_enforced: bool, draft: Draft
) -> None:
    weights = draft.get("scheduler.priority.weights") or {}
    if not has_accounts and (is_enforced or "fair_share" in weights):
        draft.guessed.append(
            "Accounts and users have equal shares and no limits. Give sacctmgr dump."
        )
    uses_qos = "qos" in weights or preempts_by(files.config.settings) == "qos"
    if not has_qos and (is_enforced or uses_qos):
        draft.guessed.append(
            "No QOS has a priority, a limit or the right to preempt. Give sacctmgr show qos."
        )
    history = files.history
    if history and files.is_slurm:
        needed = {
            "user": has_accounts,
            "account": has_accounts,
            "qos": len(draft.get("qos") or ()) > 0,
        }
        for column in (name for name, is_needed in needed.items() if is_needed):
            if column not in history.columns:
                draft.guessed.append(
                    f"Each job has the default {column}, as the history shows none."
                )


def _qos(
    name: str, settings: Settings, cluster: Settings, limits: LimitReader, left_out: LeftOut
) -> dict[str, Any]:
    priority = settings.take("Priority")
    factor = settings.take("UsageFactor")
    keys = present(
        priority=(priority.count() or None) if priority else None,
        usage_factor=factor.number() if factor and factor.number() != 1 else None,
    )
    flags = settings.take("Flags")
    words = flags.words() if flags else []
    for flag in flags.parts() if flags else ():
        if flag.name.lower() not in _HARMLESS_QOS_FLAGS:
            left_out.add_of(name, "QOS", f"Flags={flag.name}")
    if "relative" not in words:  # its limits are then percentages, and are listed as left out
        keys |= limits.read(settings, QOS_LIMITS, name, "QOS")
    preempts = settings.take("Preempt")
    grace = settings.take("GraceTime")
    if preempts_by(cluster) == "qos":
        keys |= present(
            preempts=preempts.words() if preempts else None,
            preempt_mode=preempt_mode(settings, cluster),
            grace=time_text(grace.seconds_ns() or None) if grace else None,
        )
    elif cluster:
        settings.take("PreemptMode", "PreemptExemptTime")  # Slurm does not use them either
    else:
        settings.take("PreemptMode")
        if preempts:
            left_out.add_of(name, "QOS", "Preempt, as no file shows PreemptType")
    _note_left(settings, name, "QOS", left_out)
    return keys


def _with_named_qos(qos: dict[str, Any], files: ClusterFiles, draft: Draft) -> dict[str, Any]:
    """Keep the QOS that set something, and those that a pool or another QOS names."""
    pools = draft.get("cluster.pools") or {}
    named = [pool["qos"] for pool in pools.values() if "qos" in pool]
    named += [other for keys in qos.values() for other in keys.get("preempts", ())]
    traced = [run.qos for run in files.history.runs if run.qos] if files.history and qos else []
    unknown = [name for name in dict.fromkeys([*named, *traced]) if name not in (*qos, DEFAULT_QOS)]
    if unknown:
        draft.guessed.append(f"No file defines the QOS {first_few(unknown)}, so it sets nothing.")
    kept = {name: keys for name, keys in qos.items() if keys or name != DEFAULT_QOS}
    return kept | {name: {} for name in named if name in unknown}


def _note_left(settings: Settings, owner: str, kind: str, left_out: LeftOut) -> None:
    settings.take(*_HARMLESS)
    for setting in settings.left():
        has_no_effect = setting.value in _NO_EFFECT.get(setting.name.lower(), ())
        if not (setting.is_empty or setting.is_unlimited or has_no_effect):
            left_out.add_of(owner, kind, setting.name)


class _AccountTree:
    """Turns Slurm's tree, in which a limit is a default for those below, into twin's."""

    def __init__(
        self, accounts: dict[str, Account], limits: LimitReader, left_out: LeftOut
    ) -> None:
        self._accounts = accounts
        self._limits = limits
        self._left_out = left_out
        self._sub_accounts = Counter(account.parent for account in accounts.values())

    def section(self) -> dict[str, Any]:
        inherited: dict[str | None, Limits] = {None: {}}
        section = {}
        for name, account in self._accounts.items():
            own = self._limits.read(account.settings, INHERITED_LIMITS, name, "accounts")
            inherited[name] = inherited[account.parent] | own
            section[name] = self._account(name, account, inherited[name])
        root = section.get(ROOT, {})
        root.pop("shares", None)  # it has no siblings
        if not root:  # then the scenario does without it
            section.pop(ROOT, None)
            for keys in section.values():
                if keys["parent"] == ROOT:
                    del keys["parent"]
        return section

    def _account(self, name: str, account: Account, inherited: Limits) -> dict[str, Any]:
        keys = present(parent=account.parent, shares=_shares(account.settings))
        keys |= self._limits.read(account.settings, GROUP_LIMITS, name, "accounts")
        _note_left(account.settings, name, "accounts", self._left_out)
        users = {user: self._user(user, each) for user, each in account.users.items()}
        if name == ROOT:
            users.pop(ROOT, None)  # the Fair Tree always counts that user
        # An account's limit binds all below it, so it can stand there only if none of them differs.
        for key, limit in inherited.items():
            is_shared = all(each.get(key, limit) == limit for each in users.values())
            if is_shared and not self._sub_accounts[name]:
                keys[key] = limit
                for each in users.values():
                    each.pop(key, None)
            else:
                for each in users.values():
                    each.setdefault(key, limit)
        for each in users.values():
            if "max_jobs_per_user" in each:
                limit = each.pop("max_jobs_per_user")
                each["max_jobs"] = min(limit, each.get("max_jobs", limit))
        return keys | present(users=users)

    def _user(self, name: str, associations: list[Association]) -> dict[str, Any]:
        """Take the association that is for every partition, or else the first."""
        first, *others = sorted(associations, key=lambda each: bool(each.partition))
        keys = present(shares=_shares(first.settings))
        keys |= self._limits.read(
            first.settings, {**GROUP_LIMITS, **INHERITED_LIMITS}, name, "users"
        )
        _note_left(first.settings, name, "users", self._left_out)
        if others or (first.partition and keys):
            self._left_out.add_of(name, "users", "shares and limits by Partition, taken as one set")
        return keys


def _shares(settings: Settings) -> int | str | None:
    """Read the shares, or return None if they are the default."""
    setting = settings.take("Fairshare", "Share", "Shares")
    if not setting or setting.is_unlimited:
        return None
    if setting.value.lower() in _PARENT_SHARES:
        return "parent"
    return setting.count() if setting.count() != 1 else None
