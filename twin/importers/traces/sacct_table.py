"""The text that Slurm's sacct prints, as a table. sacct quotes nothing, and may print no header."""

import re
from collections.abc import Iterator, Sequence

from twin.core.errors import InputError
from twin.core.table import (
    Columns,
    Header,
    Table,
    best_header,
    column_name,
    first_lines,
    has_columns,
)
from twin.core.text import InputFile
from twin.importers.traces.sacct import DETAILS
from twin.importers.traces.sacct_fields import DATE, infer_header, look_right

EXPORT = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime=now-30days "
    "--format=JobID,JobName,User,Account,Partition,QOS,Reservation,Submit,Eligible,Start,End,"
    "ElapsedRaw,Timelimit,State,NodeList,ReqTRES,AllocTRES,SubmitLine"
)
_EXPORT_AGAIN = f"Export it with: {EXPORT}"
# A header is sacct's if it has one column of each kind.
_SACCT_COLUMNS = {
    "id": ("jobid", "jobidraw"),
    "slurm": ("alloctres", "reqtres", "exitcode", "alloccpus"),
}
# Users write these fields, so they can hold the delimiter. SubmitLine can hold line breaks too.
_FREE_TEXT = ("submitline", "constraints", "jobname", "comment", "admincomment", "workdir", "extra")
_HEADER_LINE = re.compile(r"[A-Za-z]+(?P<delimiter>[^\w\"]+)[A-Za-z].*")
_RESOURCES_CELL = re.compile(r"(^|\|)(billing=\d+,)?cpu=\d+,[^|\n]*node=\d", re.MULTILINE)
# Keys of Slurm's JSON and YAML. A scenario has jobs too, but none of the others.
_DUMP_KEY = re.compile(r"""\b(jobs|job_id|tres|tres_alloc_str|data_parser)["']? ?:""")
_DUMP_STARTS = ("{", "[", "%YAML", "---", "meta:", "jobs:", "errors:", "sacct:")
_RULER = re.compile(r"-+( -+)+ *")
_CHARACTERS_SEARCHED = 100_000


def is_sacct(text: str) -> bool:
    if _unquoted_header(text) or has_columns(text, _SACCT_COLUMNS, list(_SACCT_COLUMNS)):
        return True
    return _is_dump(text) or bool(_RESOURCES_CELL.search(text[:_CHARACTERS_SEARCHED]))


def _is_dump(text: str) -> bool:
    """Say whether the text is from `sacct --json` or `sacct --yaml`."""
    start = text[:_CHARACTERS_SEARCHED]
    if not start.lstrip().startswith(_DUMP_STARTS):
        return False
    return len(set(_DUMP_KEY.findall(start))) > 1


def sacct_table(file: InputFile, columns: Columns, required: Sequence[str]) -> Table:
    """Open an export in the form in which it was printed or saved."""
    header = _unquoted_header(file.text)
    if header is None and has_columns(file.text, _SACCT_COLUMNS, list(_SACCT_COLUMNS)):
        quoted_header = best_header(file.text, _SACCT_COLUMNS, list(_SACCT_COLUMNS))
        return Table(file, columns, required, quoted_header)
    if header is None and _is_dump(file.text):
        cause = "this is Slurm's JSON or YAML, which twin does not read."
        raise InputError(cause, _EXPORT_AGAIN, str(file.path))
    if header is None:
        header = infer_header(file.text)
    if header is None:
        cause = "this sacct export has no header, and its columns cannot be told from their values."
        remedy = f"Add a first line that names the fields. {_EXPORT_AGAIN}"
        raise InputError(cause, remedy, str(file.path))

    missing = header.lacks(columns, required)
    if missing:
        cause = f"this sacct export has no column named {columns[missing[0]][0]}."
        raise InputError(cause, _EXPORT_AGAIN, str(file.path))
    saved_by_spreadsheet = header.delimiter in (",", ";", "\t") and '"' in file.text
    if saved_by_spreadsheet:
        return Table(file, columns, required, header)
    if header.delimiter == " ":
        return _FixedWidthTable(file, columns, required, header)
    return _ParsableTable(file, columns, required, header)


def _unquoted_header(text: str) -> Header | None:
    """Find sacct's own header. Its delimiter may be any text, or spaces."""
    for number, line in first_lines(text):
        match = _HEADER_LINE.fullmatch(line.strip())
        if not match:
            continue
        delimiter = match["delimiter"].strip()
        if not delimiter:
            delimiter = match["delimiter"][0]  # a space or a tab
        labels = line.split() if delimiter == " " else line.split(delimiter)
        header = Header(number, delimiter, labels)
        if not header.lacks(_SACCT_COLUMNS, list(_SACCT_COLUMNS)):
            return header
    return None


class _FixedWidthTable(Table):
    """sacct's default output, in which a ruler under the header shows the columns."""

    allows_repeated_columns = True  # sacct prints a field as often as it is asked for

    def records(self) -> Iterator[list[str]]:
        ruler, *lines = self.body().read().split("\n")
        if not _RULER.fullmatch(ruler):
            raise self.error("nothing shows where the columns end.", _EXPORT_AGAIN)
        spans = [dashes.span() for dashes in re.finditer("-+", ruler)]
        for number, line in enumerate(lines, start=self.header.line + 2):
            self.line = number
            cells = [line[start:end].strip() for start, end in spans]
            self._require_uncut(cells)
            if any(cells) and not _RULER.fullmatch(line):
                yield cells

    def _require_uncut(self, cells: list[str]) -> None:
        """Refuse a needed cell that ends in "+", and empty one that a job can do without.

        A step's id may be cut, as steps are skipped. The start of a state is enough.
        """
        for index, name in enumerate(self.header.names[: len(cells)]):
            cell = cells[index]
            if not cell.endswith("+") or "." in cell or name == "state":
                continue
            columns = {column for column, wanted in self.names.items() if wanted == name}
            if columns - DETAILS:
                raise self.error(f"sacct has cut {name} short, to {cell}.", _EXPORT_AGAIN)
            if columns:
                cells[index] = ""
                self.warnings.append(
                    f"In {self.path.name} sacct has cut cells of {name} short, and they are taken "
                    "as empty. Export it with --parsable2."
                )


class _ParsableTable(Table):
    """The output of `sacct --parsable`, in which free text may hold delimiters and line breaks."""

    allows_repeated_columns = True

    def records(self) -> Iterator[list[str]]:
        names = self.header.names
        can_span_lines = "submitline" in names
        record: list[str] = []  # is given out only when the next line does not continue it
        for number, line in enumerate(self.body(), start=self.header.line + 1):
            cells = line.rstrip("\n").split(self.header.delimiter)
            if record and can_span_lines and self._continues(record, cells):
                record[-1] += f" {cells[0]}"
                record += cells[1:]
                continue
            if not "".join(cells).strip() or line.startswith("sacct: ") or self.is_comment(cells):
                continue
            if record:
                yield self._one_cell_per_column(record)
            self.line = number
            is_header_again = [column_name(cell) for cell in cells[:2]] == names[:2]
            record = [] if is_header_again else cells
        if record:
            yield self._one_cell_per_column(record)

    def is_comment(self, cells: list[str]) -> bool:
        starts_with_free_text = self.header.names[0] in _FREE_TEXT
        if starts_with_free_text and self._align(cells):
            return False
        return super().is_comment(cells)

    def _continues(self, record: list[str], cells: list[str]) -> bool:
        """Say whether a line's cells go on with the SubmitLine of the record before it."""
        names = self.header.names
        if not self._align(record):
            has_reached_submit_line = len(record) > names.index("submitline")
            return has_reached_submit_line and not self._align(cells)
        # The record looks complete, so it can go on only if SubmitLine is its last field.
        if names[-1] != "submitline":
            return False
        starts_a_job = len(cells) > 1 and any(map(DATE.fullmatch, cells))
        return not starts_a_job and not self._align(cells)

    def _one_cell_per_column(self, record: list[str]) -> list[str]:
        width = len(self.header.names)
        if len(record) == width:
            return record
        aligned = self._align(record)
        if not aligned:
            cause = f"the row has {len(record)} fields, but the export has {width} columns."
            raise self.error(cause, f"Correct or remove the row. {_EXPORT_AGAIN}")
        return aligned

    def _align(self, cells: list[str]) -> list[str] | None:
        """Drop the extra cells that delimiters in free text made, so that all fields look right.

        The columns are cut into groups after each free-text field. Each group is shifted right
        until it looks right. The first group cannot shift, and the last must end with the row.
        """
        names = self.header.names
        extra = len(cells) - len(names)
        if extra < 0:
            return None
        if extra and self.header.delimiter == ",":  # AllocTRES holds commas too
            return None
        starts = [0, *(index + 1 for index, name in enumerate(names) if name in _FREE_TEXT)]
        ends = [*starts[1:], len(names)]
        aligned: list[str] = []
        shift = 0
        for start, end in zip(starts, ends, strict=True):
            if start == starts[-1]:
                shift = extra
            most_shift = 0 if start == 0 else extra
            while shift <= most_shift:
                if look_right(names[start:end], cells[start + shift : end + shift]):
                    break
                shift += 1
            if shift > most_shift:
                return None
            aligned += cells[start + shift : end + shift]
        return aligned
