"""What held the jobs of a sacct export back: dependencies, and the throttles of arrays.

Eligible gives only the time at which a job was free to start. Where the cause is known, the job
gets the cause instead, so that the time moves with the simulated schedule.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from twin.core.errors import first_few
from twin.core.table import Row
from twin.core.time import SECOND
from twin.importers.skipped_rows import RowNotes
from twin.importers.traces.array_throttles import FREED_WITHIN_NS, add_throttle
from twin.importers.traces.submit_line import NO_OPTIONS, SubmitOptions, parse_submit_line
from twin.importers.traces.trace_job import TraceJob

_AFTER_AN_END = ("afterany", "afterok", "afternotok", "afterburstbuffer", "aftercorr")
_ID = re.compile(r"(?P<job>[0-9]{1,18})(?:_(?P<task>[0-9]+))?")


@dataclass(slots=True)
class Submitted:
    """A job with its first row, whose state is that of its last attempt once they are joined."""

    job: TraceJob
    row: Row
    max_running: int = 0  # of its array, if the row's id shows it
    options: SubmitOptions = NO_OPTIONS

    @property
    def state(self) -> str:
        return self.row.get("state", "").upper()


def add_holds(records: list[Submitted], notes: RowNotes) -> None:
    """Give the jobs their nice values, dependencies and throttles."""
    parse = cache(parse_submit_line)
    for record in records:
        record.options = parse(record.row.get("submit_line", ""))
        record.job.nice = record.options.nice
    dependent = [record for record in records if record.options.dependency]
    tasks = [record for record in records if "_" in record.job.name]
    submissions = _Submissions(records if dependent else tasks)
    exceeded = []
    for array, max_running in _arrays(tasks, submissions):
        if not add_throttle(array.all_jobs, max_running):
            exceeded.append(str(array.number))
    if exceeded:
        notes.note_file(
            f"more tasks of an array ran at once than its throttle allows ({first_few(exceeded)}), "
            "as they do after scontrol has raised it; the throttle counts"
        )
    for record in dependent:
        _add_dependencies(record, submissions)


@dataclass
class _Submission:
    """The jobs that one command submitted: one job, or the tasks of an array."""

    number: int
    order: tuple[int, int]  # by time, then by number
    jobs: dict[str | None, list[TraceJob]]  # by task
    previous: "_Submission | None" = None  # the last with the same user and name that ran

    @property
    def all_jobs(self) -> list[TraceJob]:
        return [job for jobs in self.jobs.values() for job in jobs]


class _Awaited(NamedTuple):
    """The jobs that a dependency waits for."""

    names: tuple[str, ...] = ()  # of those that ran
    last_end_ns: int = 0  # of the same
    last_withdrawn_ns: int = 0  # of the others; a user chose that time, so it does not move


class _Submissions:
    """Finds the jobs that an id stands for. Slurm may have used the id more than once."""

    def __init__(self, records: list[Submitted]) -> None:
        self._by_number: dict[int, list[_Submission]] = {}
        self.of_job: dict[str, _Submission] = {}
        self._awaited: dict[tuple[object, ...], _Awaited] = {}
        numbered = [(match, each) for each in records if (match := _ID.match(each.job.name))]
        numbered.sort(key=lambda pair: (pair[1].job.submit_ns, int(pair[0]["job"])))
        last_to_run: dict[tuple[str | None, str], _Submission] = {}
        for match, record in numbered:
            job = record.job
            namesakes = (job.user, record.row.get("job_name", ""))
            number = int(match["job"])
            same_number = self._by_number.setdefault(number, [])
            if not same_number or _is_reuse(job, match["task"], same_number[-1]):
                same_number.append(_Submission(number, (job.submit_ns, number), {}))
                same_number[-1].previous = last_to_run.get(namesakes)
            submission = same_number[-1]
            submission.jobs.setdefault(match["task"], []).append(job)
            self.of_job[job.name] = submission
            if job.withdrawn_ns is None and record.row.get("job_name"):
                last_to_run[namesakes] = submission

    def awaited(self, job: TraceJob, dependency: str) -> _Awaited:
        """Find the traced jobs whose ends a dependency waits for."""
        own = self.of_job.get(job.name)
        match = _ID.match(job.name)
        if own is None or match is None or "?" in dependency:  # any one of several will do
            return _Awaited()
        task = match["task"] if "aftercorr" in dependency else None
        key = (own.order, dependency, task)  # the tasks of an array share the answer
        if key not in self._awaited:
            jobs = [each for part in dependency.split(",") for each in self._jobs(own, task, part)]
            ran = [each for each in jobs if each.withdrawn_ns is None]
            self._awaited[key] = _Awaited(
                names=tuple(dict.fromkeys(each.name for each in ran)),
                last_end_ns=max((each.end_ns for each in ran), default=0),
                last_withdrawn_ns=max((each.withdrawn_ns or 0 for each in jobs), default=0),
            )
        return self._awaited[key]

    def _jobs(self, own: _Submission, own_task: str | None, condition: str) -> list[TraceJob]:
        kind, *ids = condition.split(":")
        if kind == "singleton":
            previous = own.previous
            return previous.all_jobs if previous and previous.order < own.order else []
        if _ID.fullmatch(kind):
            kind, ids = "afterany", [kind, *ids]
        if kind not in _AFTER_AN_END:
            return []
        jobs = []
        for match in filter(None, (_ID.fullmatch(each.removesuffix("_*")) for each in ids)):
            same_number = self._by_number.get(int(match["job"]), [])
            earlier = [each for each in same_number if each.order < own.order]
            if not earlier:
                continue
            other = earlier[-1]
            task = match["task"]
            if kind == "aftercorr" and None not in other.jobs:
                task = own_task
            jobs += other.all_jobs if task is None else other.jobs.get(task, [])
        return jobs


def _is_reuse(job: TraceJob, task: str | None, last: _Submission) -> bool:
    """Say whether a job has the number of an earlier submission, but is no part of it."""
    if task is None:
        return job.submit_ns != last.order[0]
    return task in last.jobs or None in last.jobs


def _arrays(tasks: list[Submitted], submissions: _Submissions) -> list[tuple[_Submission, int]]:
    """List the arrays, each with its stated throttle or 0."""
    arrays: dict[tuple[int, int], tuple[_Submission, int]] = {}
    for record in tasks:
        array = submissions.of_job.get(record.job.name)
        if array is None:
            continue
        if record.max_running:  # the id has the present value, which may have been changed
            arrays[array.order] = (array, record.max_running)
        else:
            arrays.setdefault(array.order, (array, record.options.max_running))
    return list(arrays.values())


def _add_dependencies(record: Submitted, submissions: _Submissions) -> None:
    job = record.job
    options = record.options
    names, last_end_ns, last_withdrawn_ns = submissions.awaited(job, options.dependency)
    if job.start_ns is not None and job.start_ns + SECOND < max(last_end_ns, last_withdrawn_ns):
        return  # the dependency was lifted, and Eligible says when
    job.after = names
    is_held = options.is_deferred or job.eligible_ns == job.withdrawn_ns
    is_explained = job.eligible_ns and job.eligible_ns - last_end_ns <= FREED_WITHIN_NS
    if names and is_explained and not is_held:
        job.eligible_ns = None
    if last_withdrawn_ns > (job.eligible_ns or job.submit_ns):
        job.eligible_ns = last_withdrawn_ns
