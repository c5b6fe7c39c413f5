"""The manual's commands print what it shows, and everything that it points to exists."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from twin.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCE_FOLDERS = (".ci", "benchmarks", "docs", "scenarios", "tests", "twin")
READERS_OWN_FILES = {"mine.py", "file.py", "FILE.py"}

FENCED_BLOCK = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)
SAVED_FILE = re.compile(r"Save\sthis\sas\s`(?P<name>[^`]+)`:\s+```\w+\n(?P<text>.*?)```", re.DOTALL)
# A command can go on over several lines, each ended by a backslash.
CONSOLE_BLOCK = re.compile(r"```console\n\$ (?P<command>.*?[^\\])\n(?P<output>.*?)```", re.DOTALL)
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
PYTHON_FILE = re.compile(r"[\w./-]*\w\.py\b")
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, SOURCE_FOLDERS))})/[\w./-]*")


class Example(NamedTuple):
    """A command on a page, as its words, and the output that the page shows."""

    words: list[str]
    output: str


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED_BLOCK.sub("", read(page))


def examples(page):
    for block in CONSOLE_BLOCK.finditer(read(page)):
        yield Example(shlex.split(block["command"].replace("\\\n", "")), block["output"])


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = HEADING.findall(prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link or picture of a page, as a path and an anchor, which may be empty."""
    for target in LINK_TARGET.findall(prose(page)):
        if "://" in target:
            continue
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        yield path.resolve(), anchor


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages(
    [
        ROOT / "README.md",
        ROOT / "docs/tutorial.md",
        ROOT / "docs/step-time.md",
        ROOT / "docs/profiles.md",
    ]
)
def test_the_commands_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for saved in SAVED_FILE.finditer(read(page)):
        Path(saved["name"]).write_text(saved["text"], encoding="utf-8")
    shown = list(examples(page))
    assert len(shown) == read(page).count("\n$ ") > 0
    for example in shown:
        program, *arguments = example.words
        assert program == "twin"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0
        assert result.output == example.output, shlex.join(example.words)


@pages(PAGES)
def test_every_link_and_picture_exists(page):
    assert [path for path, _ in links(page) if not path.exists()] == []


@pages(PAGES)
def test_every_anchor_names_a_heading(page):
    wrong = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if anchor and anchor not in anchors(path)
    ]
    assert wrong == []


@pages(PAGES)
def test_every_named_source_path_exists(page):
    named = {path.rstrip(".") for path in SOURCE_PATH.findall(read(page))}
    assert [path for path in named if not (ROOT / path).exists()] == []


@pages(PAGES)
def test_every_named_python_file_exists(page):
    """A page may give only the end of a path, such as `jobs/training.py`."""
    sources = [
        path.as_posix()
        for folder in (*SOURCE_FOLDERS, "reports")
        for path in (ROOT / folder).rglob("*.py")
    ]
    named = {name.lstrip("./") for name in PYTHON_FILE.findall(read(page))} - READERS_OWN_FILES
    missing = [name for name in named if not any(path.endswith(f"/{name}") for path in sources)]
    assert missing == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    linked = {path for path, _ in links(readme)}
    assert {page.resolve() for page in PAGES if page != readme} <= linked
