"""A scenario's settings and its run's figures, in the form in which remedies look them up."""

import math
import re
from typing import Any

from twin.models.ledger import JOB_CLASSES
from twin.results.tidy import Summary
from twin.scenario.plain_data import KeyPath
from twin.scenario.scenario import Scenario
from twin.study.load import walk

_NOTICEABLE_SHARE = 0.001  # of all GPU time; a smaller loss is not worth a simulation
_DEFAULT_SPEEDUP = 2
_MOST_SPEEDUP = 16  # a limit on how much faster hardware a remedy asks for
_SIMPLE_NAME = re.compile(r"[A-Za-z][\w-]*")


class RunFacts:
    """A scenario, together with the summary of its run."""

    def __init__(self, scenario: Scenario, summary: Summary) -> None:
        self.scenario = scenario
        self.summary = summary
        self.values = dict(walk(scenario))  # every section and value, by its path of keys

    @property
    def power_verdict(self) -> str:
        return str(self.summary["power"]["verdict"])

    def get(self, dotted_key: str) -> Any:
        return self.values.get(tuple(dotted_key.split(".")))

    def loses_time_to(self, *ledger_classes: str) -> bool:
        """Tell whether these classes together take a noticeable share of the GPU time."""
        gpu_s = self.summary["gpu_seconds"]
        lost_gpu_s = sum(gpu_s.get(name, 0) for name in ledger_classes)
        return bool(lost_gpu_s > _NOTICEABLE_SHARE * gpu_s["total"])

    def speedup_for(self, ledger_class: str) -> int:
        """Choose a factor for a rate, from how this class compares with the jobs' other time."""
        gpu_s = self.summary["gpu_seconds"]
        lost_gpu_s = gpu_s[ledger_class]
        other_gpu_s = sum(gpu_s.get(name, 0) for name in JOB_CLASSES if name != ledger_class)
        if not lost_gpu_s or not other_gpu_s:
            return _DEFAULT_SPEEDUP
        speedup: int = 1 + math.ceil(lost_gpu_s / other_gpu_s)
        return min(speedup, _MOST_SPEEDUP)

    def sections(self, name: str) -> dict[str, dict[str, Any]]:
        """Find every section of this name, at any depth. Map its dotted key to its values."""
        found: dict[KeyPath, dict[str, Any]] = {}
        for keys, value in self.values.items():
            is_in_section = len(keys) > 1 and keys[-2] == name
            if is_in_section and keys[0] not in ("events", "calibrated"):
                section = found.setdefault(keys[:-1], {})
                section[str(keys[-1])] = value
        return {self.dotted(keys): section for keys, section in found.items()}

    def dotted(self, keys: KeyPath) -> str:
        """Write a path as a dotted key. A list's item goes by its name, if that is easy to type."""
        parts = []
        for depth, key in enumerate(keys, start=1):
            name = self.values.get((*keys[:depth], "name"), "")
            if isinstance(key, int) and _SIMPLE_NAME.fullmatch(name):
                parts.append(name)
            elif '"' in str(key):
                parts.append(f"'{key}'")
            elif "." in str(key) or "'" in str(key):  # as in a user's name
                parts.append(f'"{key}"')
            else:
                parts.append(str(key))
        return ".".join(parts)
