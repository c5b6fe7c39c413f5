from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

import twin
from twin.scenario.yaml_text import parse_yaml
from twin.study.init.scenario import init


class Written(NamedTuple):
    """A scenario that init wrote, with its keys as text, and its notes."""

    path: Path
    keys: dict
    guessed: str
    not_modelled: str
    warnings: str

    @property
    def scenario(self):
        return twin.load(self.path)


@pytest.fixture
def site():
    return Path(__file__).parent / "site"


@pytest.fixture
def init_from(write, tmp_path):
    """Run init on files, each given by its path or its text."""
    numbers = count()

    def init_from(*files):
        paths = [
            each if isinstance(each, Path) else write(f"file-{next(numbers)}.txt", each)
            for each in files
        ]
        out = tmp_path / f"site-{next(numbers)}.yaml"
        result = init(paths, out)
        notes = (" ".join(result[key]) for key in ("guessed", "not_modelled", "warnings"))
        return Written(out, parse_yaml(out.read_text(), ""), *notes)

    return init_from
