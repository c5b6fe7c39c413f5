"""What a remedy makes worse."""

from collections.abc import Sequence

from twin.report.ranking import worsened
from twin.report.scorecard import BY_KEY, Measure, lower
from twin.results.grid import broken_limits
from twin.results.summary import UNSTABLE_VERDICTS
from twin.results.tidy import Summary

_WATCHED_KEYS = (
    "priority_weighted_gpu_s",
    "jobs.unstarted",
    "jobs.rejected",
    "jobs.timed_out",
    "jobs.preemptions",
    "jobs.mean_wait_s",
    "jobs.p99_wait_s",
    "services.unmet_gpu_s",
    "power.peak_w",
    "power.swing_w",
    "power.over_cap_s",
)


def side_effects(
    before: Sequence[Summary], after: Sequence[Summary], utilization: Measure, goal_key: str
) -> list[str]:
    """Describe each watched figure that got noticeably worse, other than the goal's own."""
    watched = [utilization, *(BY_KEY[key] for key in _WATCHED_KEYS)]
    effects = [
        f"{lower(measure.title)} {measure.write_mean(before)} → {measure.write_mean(after)}"
        for measure in worsened(watched, before, after)
        if measure.key != goal_key
    ]
    broken_before = {name for run in before for name in broken_limits(run)}
    broken_after = dict.fromkeys(name for run in after for name in broken_limits(run))
    effects += [
        f"power.grid.{name} met → broken" for name in broken_after if name not in broken_before
    ]
    old_verdict = before[0]["power"]["verdict"]
    new_verdict = after[0]["power"]["verdict"]
    if new_verdict != old_verdict and new_verdict in UNSTABLE_VERDICTS:
        effects.append(f"power verdict {old_verdict.replace('_', ' ')} → {new_verdict}")
    return effects
