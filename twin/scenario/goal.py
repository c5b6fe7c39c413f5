"""What a scenario is for: its question, and the goal by which its variants are ranked."""

import re
from typing import Literal, NamedTuple, Self, get_args

from twin.core.errors import InputError, shown, suggest
from twin.scenario.yaml_text import parse_yaml

Goal = Literal["throughput", "wait", "swing", "cost"]
GOALS: tuple[str, ...] = get_args(Goal)
DEFAULT_GOAL = "throughput"

_PURPOSE_LINE = re.compile(r"^(?:question|goal): .*$", re.MULTILINE)


class Purpose(NamedTuple):
    """A scenario's `question` and `goal`. Each is None if the scenario does not state it."""

    question: str | None
    goal: str | None

    @classmethod
    def stored_in(cls, scenario_yaml: str) -> Self:
        """Read them from a run folder's scenario, without parsing its long list of jobs."""
        lines = _PURPOSE_LINE.findall(scenario_yaml)
        if not lines:
            return cls(None, None)
        stated = parse_yaml("\n".join(lines), "scenario.yaml")
        return cls(stated.get("question"), stated.get("goal"))

    def for_study(self, goal: str | None) -> tuple[str | None, str]:
        """Give a study's question and goal, where `goal` is what its user asked for.

        A study with another goal than the scenario's does not answer the scenario's question.
        """
        own_goal = self.goal or DEFAULT_GOAL
        if goal is None:
            return self.question, own_goal
        if goal not in GOALS:
            raise InputError(f"{shown(goal)} is not a goal.", suggest(goal, GOALS), "--goal")
        if self.goal in (None, goal):
            return self.question, goal
        return None, goal
