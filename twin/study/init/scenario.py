"""Recognises the user's files, drafts a scenario from them, checks it and writes it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from twin.core.errors import InputError, first_few
from twin.core.text import InputFile
from twin.importers.registry import find_format, open_file
from twin.results.folder import require_absent, write_new, writing
from twin.study.init.cluster import source as cluster
from twin.study.init.draft import Draft, Source
from twin.study.init.draft_text import scenario_text
from twin.study.init.gaps import fill_gaps
from twin.study.init.job import model, profile
from twin.study.load import load
from twin.study.run import prepare

# They add to the draft in this order. The first that recognises a file takes it.
SOURCES: tuple[Source, ...] = (cluster.SOURCE, profile.SOURCE, model.SOURCE)


def init(paths: Sequence[Path], out: Path) -> dict[str, Any]:
    """Write a new scenario from files, or folders of them, and return the notes on it."""
    require_absent(out)
    draft = Draft(out)
    files = _recognise(paths, draft)
    for source in SOURCES:
        if source in files:
            source.add(files[source], draft)
    fill_gaps(draft)
    warnings = [*draft.warnings, *_try_out(draft)]
    _write(draft)
    return {
        "scenario": str(out),
        "side_files": [str(path) for path in draft.side_files],
        "taken": [{"file": str(path), "gave": what} for path, what in draft.taken],
        "guessed": draft.guessed,
        "not_modelled": draft.not_modelled,
        "warnings": list(dict.fromkeys(warnings)),
    }


def _recognise(paths: Sequence[Path], draft: Draft) -> dict[Source, list[InputFile]]:
    """Sort the files by their source. Their order, and a file given twice, change nothing."""
    found: dict[Source, list[InputFile]] = {}
    for path in sorted({_resolved(path): path for path in paths}.values()):
        if os.path.isdir(path):  # noqa: PTH112 - it does not raise on a name that is too long
            files = list(_known_files_in(path, draft))
        else:
            file = open_file(path)
            files = [(_source_of(file), file)]
        for source, file in files:
            of_source = found.setdefault(source, [])
            if all(_resolved(each.path) != _resolved(file.path) for each in of_source):
                of_source.append(file)
    return found


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def _known_files_in(folder: Path, draft: Draft) -> Iterator[tuple[Source, InputFile]]:
    paths = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    unknown = []
    for path in paths:
        try:
            file = open_file(path)
            yield _source_of(file), file
        except InputError:
            unknown.append(path.name)
    if len(unknown) == len(paths):
        raise InputError("the folder has no file that init reads.", _what_to_give(), str(folder))
    if unknown:
        draft.warnings.append(f"Skipped what init does not read in {folder}: {first_few(unknown)}.")


def _source_of(file: InputFile) -> Source:
    for source in SOURCES:
        if source.recognises(file):
            return source
    other = find_format(file.text)
    cause = f"init does not read its format ({other.kind})." if other else "its format is unknown."
    raise InputError(cause, _what_to_give(), str(file.path))


def _what_to_give() -> str:
    return f"Give {'; or '.join(source.description for source in SOURCES)}."


def _try_out(draft: Draft) -> list[str]:
    """Prepare a run of the draft, so that none is written that fails. Return its warnings."""
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        copies = {path: Path(folder, path.name) for path in draft.side_files}
        for path, copy in copies.items():
            write_new(copy, draft.side_files[path])
        trial = Path(folder, draft.out.name)
        write_new(trial, scenario_text(draft, lambda path: str(_resolved(copies.get(path, path)))))
        try:
            return prepare(load(trial)).warnings
        except InputError as error:
            if not error.place.startswith(str(trial)):
                raise
            cause = f"the files give a scenario in which {error.cause}"
            raise InputError(cause, error.remedy, str(draft.out)) from None


def _write(draft: Draft) -> None:
    """Write the scenario and the files beside it, or none of them."""
    folder = _resolved(draft.out.parent)
    texts = {**draft.side_files, draft.out: scenario_text(draft, lambda path: _name(path, folder))}
    written = []
    try:
        for path, text in texts.items():
            write_new(path, text)
            written.append(path)
    except InputError:
        for path in written:
            path.unlink()
        raise


def _name(path: Path, folder: Path) -> str:
    """Name a file that is near the scenario from its folder, so that they can move together."""
    path = _resolved(path.parent) / path.name
    is_near = path.is_relative_to(folder.parent) and folder.parent != Path(folder.anchor)
    if not is_near and not path.is_relative_to(folder):
        return path.as_posix()
    name = Path(os.path.relpath(path, folder)).as_posix()
    return name if name[0].isalnum() or name[0] == "." else f"./{name}"  # not ~ for a home
