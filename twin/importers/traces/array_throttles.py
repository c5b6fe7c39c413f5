"""The throttle of a job array, as it was stated or as its tasks' times show it.

A throttle is usually set in the script, which sacct does not show. But Slurm makes a further task
eligible only when one ends, and so the record shows how many could run at once.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from twin.core.time import MINUTE, SECOND
from twin.importers.traces.trace_job import TraceJob
from twin.models.jobs import Throttle

# Slurm frees a job in a pass after the end that it waited for. By default one runs each minute.
FREED_WITHIN_NS = 2 * MINUTE


def add_throttle(tasks: Sequence[TraceJob], stated: int) -> bool:
    """Give an array's tasks their throttle, in place of the eligible times that it explains.

    `stated` is 0 if the export does not say. Return whether the record keeps to the throttle.
    """
    first_ns = min(task.eligible_ns or task.submit_ns for task in tasks)
    held = [task for task in tasks if (task.eligible_ns or 0) > first_ns]
    if not (stated or held):
        return True
    running = _running_before_each_end(tasks)
    most = max((count for _, count in running), default=0)
    max_running = stated or most
    freeing_ns = [end_ns for end_ns, count in running if count >= max_running]
    held_and_ran = [task for task in held if task.withdrawn_ns is None]
    explained = [task for task in held_and_ran if _follows(task.eligible_ns or 0, freeing_ns)]
    if not stated and 2 * len(explained) <= len(held_and_ran):
        return True
    never_freed = [task for task in held if task.eligible_ns == task.withdrawn_ns]
    for task in (*explained, *never_freed):
        task.eligible_ns = first_ns if first_ns > task.submit_ns else None
    throttle = Throttle(tasks[0].name, max_running)
    for task in tasks:
        task.throttle = throttle
    return most <= max_running


def _running_before_each_end(tasks: Sequence[TraceJob]) -> list[tuple[int, int]]:
    """List the ends in order, each with the number of tasks that ran just before it."""
    ran = [task for task in tasks if task.withdrawn_ns is None]
    ends_ns = sorted(task.end_ns for task in ran)
    starts_ns = sorted(task.end_ns - task.duration_ns for task in ran)
    return [(end, bisect_left(starts_ns, end) - bisect_left(ends_ns, end)) for end in ends_ns]


def _follows(eligible_ns: int, ends_ns: list[int]) -> bool:
    ended = bisect_right(ends_ns, eligible_ns + SECOND)  # times are cut to seconds
    return ended > 0 and eligible_ns - ends_ns[ended - 1] <= FREED_WITHIN_NS
