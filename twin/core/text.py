"""Input files as people save them: text in the usual encodings or Parquet, gzipped or not."""

import gzip
import io
import zlib
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from twin.core.errors import InputError
from twin.core.parquet import ParquetTable

MOST_BYTES = 2**30  # a file is held in memory whole
_PIECE_BYTES = 2**22
GZIP_SIGNATURE = b"\x1f\x8b"
_PARQUET_SIGNATURE = b"PAR1\x15"
_DOS_END_OF_FILE = "\x1a"
# Latin-1 takes any bytes, so a job name in some other encoding does not make a file unreadable.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_SHORTEN = "Export a shorter period, or fewer columns."


@dataclass(frozen=True)
class InputFile:
    """The content of a file that the user gave.

    Formats are recognised by `text`. For a Parquet file it shows only the first rows, and the
    data is in `parquet`.
    """

    path: Path
    text: str
    parquet: ParquetTable | None = None


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    """Read a file's text, with plain newlines and without a byte-order mark."""
    return read_file(path, most_bytes).text


def opened(source: Path | InputFile) -> InputFile:
    """Read a file, unless that was done already. A pipe can be read only once."""
    if isinstance(source, InputFile):
        return source
    return read_file(source)


def read_file(path: Path, most_bytes: int = MOST_BYTES) -> InputFile:
    """Read a text or Parquet file, and unpack it if it is gzipped."""
    try:
        content = _read_bytes(path, most_bytes)
        if content.startswith(GZIP_SIGNATURE):
            content = _unzip(content, most_bytes)
        if content.startswith(_PARQUET_SIGNATURE):
            parquet = ParquetTable(content, most_bytes)
            return InputFile(path, parquet.preview(), parquet)
        return InputFile(path, _plain_text(content))
    except InputError as error:
        raise error.at(str(path)) from None


def _read_bytes(path: Path, most_bytes: int) -> bytes:
    content = None
    try:
        with path.open("rb") as file:
            if path.stat().st_size <= most_bytes:
                content = _read_at_most(file, most_bytes)
    except FileNotFoundError:
        raise InputError("there is no such file.", "Check the path.") from None
    except (OSError, ValueError) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', error)})."
        raise InputError(cause, "Give the path of a readable file.") from None
    if content is None:
        raise InputError(f"it holds over {most_bytes:,} bytes.", _SHORTEN)
    return content


def _unzip(packed: bytes, most_bytes: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            content = _read_at_most(file, most_bytes)
    except (OSError, EOFError, zlib.error):
        cause = "the gzip file is damaged or cut short."
        raise InputError(cause, "Copy or pack it again.") from None
    if content is None:
        raise InputError(f"it unpacks to over {most_bytes:,} bytes.", _SHORTEN)
    return content


def _read_at_most(file: io.BufferedIOBase, most_bytes: int) -> bytes | None:
    """Read to the end, or return None if that is too far. Pipes and gzip files tell no size."""
    pieces: list[bytes] = []
    size = 0
    while size <= most_bytes:
        piece = file.read(_PIECE_BYTES)
        if not piece:
            return b"".join(pieces)
        pieces.append(piece)
        size += len(piece)
    return None


def _plain_text(content: bytes) -> str:
    text = _decode(content)
    if "\0" in text:
        remedy = "Unpack it, or save it as plain text (CSV for a table, not a workbook)."
        raise InputError("this is not a text file.", remedy)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip(_DOS_END_OF_FILE)
    if not text.strip():
        raise InputError("the file is empty.", "Check that it was saved.")
    return text


def _decode(content: bytes) -> str:
    """Decode as the byte-order mark says, or else in the first encoding that fits every byte."""
    # The library normally also scores samples of the text by how much they look like prose.
    # That misreads short files and tables, so its sample is empty here.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    return str(matches[0])
