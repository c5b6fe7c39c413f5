"""The causes of a wait as readers see them: the label and the colour of each."""

from typing import NamedTuple

from twin.results.record import Record


class WaitCause(NamedTuple):
    """How one cause is shown."""

    label: str
    colour: str


WAIT_CAUSES = {
    "no_free_gpus": WaitCause("too few free GPUs", "#1f5fa8"),
    "fragmented": WaitCause("free GPUs that are fragmented", "#6fb1e3"),
    "priority": WaitCause("a job of higher priority", "#e69f00"),
    "limit": WaitCause("a limit", "#d55e00"),
    "dependency": WaitCause("a dependency or hold", "#cc79a7"),
    "maintenance": WaitCause("maintenance or failed nodes", "#3d3d3d"),
    "services": WaitCause("services", "#009e73"),
    "power": WaitCause("the power cap", "#c0272d"),
    "unexplained": WaitCause("nothing that the record shows", "#b8bec6"),
}


def wait_shares(run: Record) -> dict[str, float]:
    """Each cause's share of all waiting, the largest first. Older run folders have none."""
    by_cause_s = run.summary["jobs"].get("wait_s_by_cause", {})
    total_s = sum(by_cause_s.values())
    largest_first = sorted(by_cause_s, key=lambda name: -by_cause_s[name])
    return {name: by_cause_s[name] / total_s for name in largest_first if by_cause_s[name]}
