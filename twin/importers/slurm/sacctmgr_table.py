"""The tables that `sacctmgr --parsable2 show` prints."""

import re
from collections.abc import Iterator

from twin.core.errors import InputError
from twin.core.table import Header, Table, candidate_headers, first_lines
from twin.core.text import InputFile

_RULER = re.compile(r"^-+( -+)+ *$", re.MULTILINE)
# The labels of sacctmgr's fields. The longer ones are cut short where they are not parsable.
_FIELD = re.compile(
    r"(grp|max|min|preempt|usage|time|par|def|node|unused|grace|limitf|state|prio)\w*|"
    r"cluster\w*|account|user|share|qos\w*|name|flags|tres|reason|id|descr|assocs|duration|event|"
    r"comment|lineage"
)


def sacctmgr_header(text: str) -> Header | None:
    """Find a line that has nothing but the names of sacctmgr's fields."""
    for number, line in first_lines(text):
        spaced = Header(number, " ", line.replace("Def QOS", "DefQOS").split())
        for header in (*candidate_headers(number, line), spaced):
            names = [name for name in header.names if name]
            known = [name for name in names if _FIELD.fullmatch(name)]
            if len(known) > 1 and len(known) > 0.75 * len(names):  # newer versions add fields
                return header
    return None


def has_fields(text: str, *fields: str) -> bool:
    header = sacctmgr_header(text)
    return header is not None and set(fields) <= set(header.names)


class SacctmgrTable(Table):
    """Such a table, whose rows have every column. sacctmgr quotes nothing."""

    allows_repeated_columns = True

    def __init__(self, file: InputFile) -> None:
        header = sacctmgr_header(file.text)
        assert header is not None  # the file was recognised by it
        if header.delimiter == " " or _RULER.search(file.text):
            cause = "sacctmgr cuts the cells of this form short."
            place = f"{file.path}, line {header.line}"
            raise InputError(cause, "Run it again with --parsable2.", place)
        super().__init__(file, {name: (name,) for name in header.names if name}, (), header)

    def split_rows(self) -> Iterator[list[str]]:
        if self.header.delimiter != "|" or '"|"' in self.file.text:  # a spreadsheet saved it
            yield from super().split_rows()
            return
        names = self.header.names
        for number, line in enumerate(self.body(), start=self.header.line + 1):
            self.line = number
            cells = line.rstrip("\n").split("|")
            extra = len(cells) - len(names)
            if extra > 0 and "reason" in names:  # free text, which may hold the delimiter
                at = names.index("reason")
                cells[at : at + extra + 1] = ["|".join(cells[at : at + extra + 1])]
            if not line.startswith("sacctmgr: "):
                yield cells
