"""Recognises and reads PyTorch profiler traces: one file, or a folder with one for each rank."""

import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from twin.core.errors import InputError, counted, first_few
from twin.core.text import GZIP_SIGNATURE, InputFile
from twin.importers.profiles.events import TraceEvents
from twin.importers.profiles.job_profile import JobProfile
from twin.importers.profiles.json_stream import EVENTS, members
from twin.importers.profiles.rank_profile import RankProfile, rank_profile

KIND = "PyTorch profiler trace"

_HEAD_CHARACTERS = 2**16
_STARTS_AS_JSON = re.compile(r"\s*[{\[]")
_KEY_OF_A_TRACE = re.compile(rf'"({EVENTS}|deviceProperties|distributedInfo)"\s*:|"ph"\s*:\s*"\w"')
_SUFFIXES = (".json", ".gz")


def is_trace(text: str) -> bool:
    return bool(_STARTS_AS_JSON.match(text) and _KEY_OF_A_TRACE.search(text, 0, _HEAD_CHARACTERS))


def head_of_trace(path: Path) -> InputFile | None:
    """Read just enough of a file to recognise a trace. A pipe, or any other file, gives None."""
    if not os.path.isfile(path):  # noqa: PTH113 - it does not raise on a name that is too long
        return None
    with _opened(path) as file:
        head = file.read(_HEAD_CHARACTERS)
    return InputFile(path, head) if is_trace(head) else None


def read_trace(file: InputFile) -> JobProfile:
    """Read one rank's trace. Only a little of it is in memory at a time, unless it is a pipe."""
    if file.path.is_file():
        with _opened(file.path) as text:
            rank = _read(text)
    else:
        with _errors_located(file.path):
            rank = _read(io.StringIO(file.text))
    return JobProfile((rank,), rank.warnings)


def read_traces(files: Sequence[InputFile]) -> JobProfile:
    """Read the traces of one job's ranks."""
    if len(files) == 1:
        return read_trace(files[0])
    by_path = {file.path: read_trace(file).ranks[0] for file in files}
    _require_one_job(by_path)
    ranks = sorted(by_path.values(), key=lambda each: each.rank or 0)
    return JobProfile(tuple(ranks), tuple(_warnings(by_path)))


def read_folder(folder: Path) -> JobProfile:
    """Read the traces in a folder, but not those in folders below it."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    heads = {path: head_of_trace(path) for path in paths}
    if not any(heads.values()):
        remedy = (
            "Give one file, such as a model's config.json, or the folder that holds a .json or"
            " .json.gz trace of each rank."
        )
        raise InputError("this folder has no profiler trace.", remedy, str(folder))
    profile = read_traces([head for head in heads.values() if head])
    skipped = [path.name for path, head in heads.items() if not head]
    if not skipped:
        return profile
    warning = f"Files that are not traces were skipped: {first_few(skipped)}."
    return replace(profile, warnings=(warning, *profile.warnings))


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
    """The text of a plain or gzipped file."""
    with _errors_located(path), path.open("rb") as raw:
        content = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_SIGNATURE) else raw
        encoding = json.detect_encoding(content.peek(4))
        # PyTorch writes stray bytes into some names.
        with io.TextIOWrapper(content, encoding, errors="replace") as text:
            yield text


@contextmanager
def _errors_located(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error):
        cause = "the gzip file is damaged or cut short."
        raise InputError(cause, "Copy or pack it again.", str(path)) from None
    except OSError as error:
        cause = f"cannot be read ({error.strerror})."
        raise InputError(cause, "Give the path of a readable file.", str(path)) from None
    except InputError as error:
        raise error.at(str(path)) from None


def _require_one_job(by_path: dict[Path, RankProfile]) -> None:
    path_by_size = {each.world_size or 1: path for path, each in by_path.items()}
    if len(path_by_size) > 1:
        (size, path), (other_size, other), *_ = path_by_size.items()
        cause = (
            f"its job has {counted(size, 'rank')}, but that of {other.name} has {other_size:,},"
            " so they are of different jobs."
        )
        raise InputError(cause, "Give the traces of one job at a time.", str(path))


def _warnings(by_path: dict[Path, RankProfile]) -> Iterator[str]:
    traces_by_rank = Counter(each.rank for each in by_path.values())
    repeats = [path.name for path, each in by_path.items() if traces_by_rank[each.rank] > 1]
    if repeats:
        yield (
            f"Some traces are of the same rank, or name none: {first_few(repeats)}. Each counts"
            " once in the means. If they are of different runs, give one run at a time."
        )
    with_warnings = [path for path, each in by_path.items() if each.warnings]
    if with_warnings:
        first, *others = with_warnings
        yield from (f"{first.name}: {warning}" for warning in by_path[first].warnings)
        if others:
            yield f"These have warnings too: {first_few(path.name for path in others)}."
