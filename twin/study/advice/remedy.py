"""One change to a scenario, as `advise` tries it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """One change to a scenario that may improve it."""

    name: str  # a combination holds at most one remedy of each name
    title: str
    settings: dict[str, Any]  # by dotted key; None removes a key
    needs: str = ""  # what must be bought or arranged, if it is more than a setting
    bound: str = ""  # why the real gain may be smaller, if the simulated one is an upper bound
    slurm: tuple[str, ...] = ()  # the lines of slurm.conf, or the commands, that make it so
