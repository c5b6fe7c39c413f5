"""Associations and QOS, from `sacctmgr dump` and from `sacctmgr show assoc` and `show qos`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from twin.core.errors import InputError, shown, suggest
from twin.core.table import Row
from twin.core.text import InputFile
from twin.importers.slurm.sacctmgr_table import SacctmgrTable, has_fields, sacctmgr_header
from twin.importers.slurm.settings import Setting, Settings

ROOT = "root"

_KINDS = "Cluster|Parent|Account|User|QOS"
_DUMP_LINE = re.compile(rf"^[ \t]*({_KINDS})[ \t]+-[ \t]+\S", re.IGNORECASE | re.MULTILINE)
# A colon ends a value, but not one in quotes, in gres/gpu:h100 or in a time.
_VALUE = r"""'(?P<single>.*?)'|"(?P<double>.*?)"|(?P<plain>(?!['"])(?:gres/\w+:|:\d|[^:])*+)"""
_ENTITY = re.compile(rf"(?P<name>\w+)\s+-\s+(?:{_VALUE})\s*(?::|$)")
_OPTION = re.compile(rf"\s*(?P<name>\w+)\s*[-+]?=\s*(?:{_VALUE})\s*(?::|$)")
_IDENTITY = ("cluster", "account", "user", "partition", "parentname", "par_name", "name")


@dataclass
class Association:
    """An account, or a user within one."""

    settings: Settings
    partition: str = ""  # if it applies to only one


@dataclass
class Account(Association):
    """An account, with its place in the tree and its users."""

    parent: str | None = None
    users: dict[str, list[Association]] = field(default_factory=dict)


@dataclass
class Accounting:
    """What one file says about accounts and QOS."""

    accounts: dict[str, Account] = field(default_factory=dict)  # each after its parent
    qos: dict[str, Settings] = field(default_factory=dict)
    shows_parents: bool = True


def is_dump(text: str) -> bool:
    return bool(_DUMP_LINE.search(text))


def is_association_table(text: str) -> bool:
    return has_fields(text, "account", "user")


def is_qos_table(text: str) -> bool:
    header = sacctmgr_header(text)
    return header is not None and "name" in header.names and "timestart" not in header.names


def read_dump(file: InputFile) -> Accounting:
    """Read the file that `sacctmgr dump` writes. Newer versions of Slurm put the QOS in it too."""
    accounts = {ROOT: Account(Settings())}
    qos = {}
    parent = ROOT
    for entity, settings in _dump_lines(file):
        kind, name = entity.name.lower(), entity.value
        if kind == "qos":
            qos[name] = settings
        elif kind == "cluster":
            _require_one_cluster(entity, accounts)
            accounts[ROOT].settings = settings
        elif kind == "parent":
            if name not in accounts:
                cause = f"the parent {shown(name)} is not an account of an earlier line."
                raise InputError(cause, suggest(name, accounts), entity.place)
            parent = name
        elif kind == "account":
            if name in accounts:
                cause = f"the account {shown(name)} is defined twice."
                raise InputError(cause, "Keep one of its lines.", entity.place)
            accounts[name] = Account(settings, parent=parent)
        elif kind == "user":
            partition = settings.take("Partition")
            association = Association(settings, partition.value if partition else "")
            accounts[parent].users.setdefault(name, []).append(association)
        else:
            cause = f"{shown(entity.name)} is no kind of line in a dump."
            raise InputError(cause, suggest(entity.name, _KINDS.split("|")), entity.place)
    return Accounting(accounts, qos)


def _require_one_cluster(entity: Setting, accounts: dict[str, Account]) -> None:
    if len(accounts) > 1:
        raise InputError("a second cluster begins.", "Give the dump of one cluster.", entity.place)


def _dump_lines(file: InputFile) -> Iterator[tuple[Setting, Settings]]:
    """Give the kind and the name of each line, with its options."""
    for number, line in enumerate(file.text.split("\n"), start=1):
        line = line.strip().removeprefix("sacctmgr: ")
        if not line or line.startswith("#"):
            continue
        place = f"{file.path}, line {number}"
        parts: list[Setting] = []
        position = 0
        while position < len(line):
            match = (_OPTION if parts else _ENTITY).match(line, position)
            value = match and (match["single"] or match["double"] or match["plain"] or "").strip()
            if not match or not (parts or value):
                cause = f"{shown(line[position:])} cannot be read. The file may be cut short."
                raise InputError(cause, "A line looks like User - 'name':Fairshare=1.", place)
            parts.append(Setting(match["name"], value or "", place))
            position = match.end()
        yield parts[0], Settings(parts[1:])


def read_qos_table(file: InputFile) -> Accounting:
    """Read the output of `sacctmgr --parsable2 show qos`."""
    table = SacctmgrTable(file)
    return Accounting(qos={_name(table, row, "name"): _settings(table, row) for row in table})


def read_association_table(file: InputFile, cluster: str | None) -> Accounting:
    """Read the output of `sacctmgr --parsable2 show assoc`."""
    table = SacctmgrTable(file)
    accounts = {ROOT: Account(Settings())}
    for row in rows_of_cluster(table, cluster):
        name = _name(table, row, "account")
        parent = row.get("parentname") or row.get("par_name") or ROOT
        if parent not in accounts:
            cause = f"the parent {shown(parent)} is not an account of an earlier row."
            raise table.error(cause, "Keep the order in which sacctmgr prints the rows.")
        account = accounts.setdefault(name, Account(Settings(), parent=parent))
        if row["user"]:
            association = Association(_settings(table, row), row.get("partition", ""))
            account.users.setdefault(row["user"], []).append(association)
        else:
            account.settings = _settings(table, row)
    return Accounting(accounts, shows_parents=bool({"parentname", "par_name"} & set(table.names)))


def rows_of_cluster(table: SacctmgrTable, cluster: str | None) -> Iterator[Row]:
    """Give the rows of one cluster, as sacctmgr prints those of all that share its database."""
    names = sorted({row.get("cluster", "").lower() for row in table} - {""})
    if len(names) > 1 and cluster not in names:
        cause = f"it has the rows of several clusters ({', '.join(names)})."
        raise InputError(cause, "Add cluster=NAME to the sacctmgr command.", str(table.path))
    for row in table:
        if len(names) <= 1 or row["cluster"].lower() == cluster:
            yield row


def _name(table: SacctmgrTable, row: Row, column: str) -> str:
    if not row[column]:
        raise table.error(f"{table.label(column)} is empty.", "Complete or remove the row.")
    return row[column]


def _settings(table: SacctmgrTable, row: Row) -> Settings:
    return Settings(
        Setting(table.label(column).replace(" ", ""), cell, table.place)
        for column, cell in row.items()
        if cell and column not in _IDENTITY
    )
