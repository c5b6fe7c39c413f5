"""Recognises and reads PyTorch profiler traces: one file, or a folder with one for each rank."""

import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from twin.core.errors import InputError, counted, first_few
from twin.core.text import GZIP_SIGNATURE, InputFile
from twin.importers.profiles.events import TraceEvents
from twin.importers.profiles.job_profile import JobProfile
from twin.importers.profiles.json_stream import EVENTS, members
from twin.importers.profiles.rank_profile import RankProfile, rank_profile

_HEAD_CHARACTERS = 2**16
_STARTS_AS_JSON = re.compile(r"\s*[{\[]")
_KEY_OF_A_TRACE = re.compile(rf'"({EVENTS}|deviceProperties|distributedInfo)"\s*:|"ph"\s*:\s*"\w"')
_SUFFIXES = (".json", ".gz")


def is_trace_text(text: str) -> bool:
    return bool(_STARTS_AS_JSON.match(text) and _KEY_OF_A_TRACE.search(text, 0, _HEAD_CHARACTERS))


def is_profile(path: Path) -> bool:
    """Tell a trace, or a folder with traces, from the start of each file. A pipe is not read."""
    try:
        if path.is_dir():
            return any(map(_is_trace_file, _json_files(path)))
        return path.is_file() and _is_trace_file(path)
    except (InputError, OSError):  # the reader of all other files says what is wrong
        return False


def read_profile(path: Path) -> JobProfile:
    """Read a trace, or those in a folder. Only a little of a file is in memory at a time."""
    if not path.is_dir():
        return _of_one_rank(_read_file(path))
    files = _json_files(path)
    by_name = {file.name: _read_file(file) for file in files if _is_trace_file(file)}
    _require_one_job(by_name, path)
    ranks = sorted(by_name.values(), key=lambda each: each.rank or 0)
    skipped = [file.name for file in files if file.name not in by_name]
    return JobProfile(tuple(ranks), tuple(_folder_warnings(by_name, skipped)))


def read_profile_text(file: InputFile) -> JobProfile:
    """Read a trace that is in memory already, as one from a pipe is."""
    try:
        return _of_one_rank(_read(io.StringIO(file.text)))
    except InputError as error:
        raise error.at(str(file.path)) from None


def _of_one_rank(rank: RankProfile) -> JobProfile:
    return JobProfile((rank,), rank.warnings)


def _json_files(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in visible if path.suffix.lower() in _SUFFIXES and path.is_file()]


def _is_trace_file(path: Path) -> bool:
    with _opened(path) as file:
        return is_trace_text(file.read(_HEAD_CHARACTERS))


def _read_file(path: Path) -> RankProfile:
    with _opened(path) as file:
        return _read(file)


def _read(file: TextIO) -> RankProfile:
    events = TraceEvents()
    header = {}
    for key, value in members(file):
        if key == EVENTS:
            for event in value:
                events.add(event)
        elif key in ("deviceProperties", "distributedInfo"):
            header[key] = value
    return rank_profile(events, header)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    """The text of a plain or gzipped file. Any error while it is open names the file."""
    try:
        with path.open("rb") as raw:
            content = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_SIGNATURE) else raw
            encoding = json.detect_encoding(content.peek(4))
            # PyTorch writes stray bytes into some names.
            with io.TextIOWrapper(content, encoding, errors="replace") as text:
                yield text
    except (gzip.BadGzipFile, EOFError, zlib.error):
        cause = "the gzip file is damaged or cut short."
        raise InputError(cause, "Copy or pack it again.", str(path)) from None
    except OSError as error:
        cause = f"cannot be read ({error.strerror})."
        raise InputError(cause, "Give the path of a readable file.", str(path)) from None
    except InputError as error:
        raise error.at(str(path)) from None


def _require_one_job(by_name: dict[str, RankProfile], folder: Path) -> None:
    name_by_size = {each.world_size or 1: name for name, each in by_name.items()}
    if len(name_by_size) > 1:
        sizes = (f"{name} has {counted(size, 'rank')}" for size, name in name_by_size.items())
        cause = f"its traces are of different jobs: {first_few(sizes)}."
        raise InputError(cause, "Give one trace, or a folder with those of one job.", str(folder))


def _folder_warnings(by_name: dict[str, RankProfile], skipped: Sequence[str]) -> Iterator[str]:
    if skipped:
        yield f"Files that are not traces were skipped: {first_few(skipped)}."
    traces_by_rank = Counter(each.rank for each in by_name.values())
    repeats = [name for name, each in by_name.items() if traces_by_rank[each.rank] > 1]
    if repeats:
        yield (
            f"Some traces are of the same rank, or name none: {first_few(repeats)}. Each counts"
            " once in the means. If they are of different runs, give one run at a time."
        )
    with_warnings = [name for name, each in by_name.items() if each.warnings]
    if with_warnings:
        first, *others = with_warnings
        yield from (f"{first}: {warning}" for warning in by_name[first].warnings)
        if others:
            yield f"Inspect these alone for their own warnings: {first_few(others)}."
