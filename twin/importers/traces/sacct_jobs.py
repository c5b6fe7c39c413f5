"""The jobs in a sacct export. A job may have several rows, and a row may stand for many jobs."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from twin.core.errors import InputError, counted, first_few, shown
from twin.core.table import Row, Table
from twin.core.time import HOUR, MINUTE
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes
from twin.importers.traces import sacct
from twin.importers.traces.clock_changes import remove_clock_changes
from twin.importers.traces.sacct import Line, Resources
from twin.importers.traces.sacct_holds import Submitted, add_holds
from twin.importers.traces.trace_job import RowParser, TraceJob
from twin.models.jobs import RecordedAttempt
from twin.scenario.jobs import MAX_JOBS

# Slurm submits a requeued job again once its processes and its epilog have ended.
_REQUEUED_WITHIN_NS = HOUR
_TOGETHER_NS = MINUTE  # the parts of a heterogeneous job start and end within this time
_WAITING_TASKS = re.compile(r"(?P<array>\d+)_\[(?P<tasks>[^%\]]*)(?:%(?P<most>[0-9]{1,9}))?\]?")
_TASK_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")
_NO_HOSTS = ABSENT | {"None assigned"}


class SacctJobs(NamedTuple):
    """The result of reading an export."""

    jobs: list[TraceJob]
    rows: int
    zone: ZoneInfo | None  # whose clock changes were taken out


def sacct_jobs(
    table: Table, notes: RowNotes, parser: RowParser, zone: ZoneInfo | None
) -> SacctJobs:
    """Read the jobs that had GPUs or waited for some, in the order of their first rows."""
    lines = sacct.job_lines(table, notes)
    rows = len(lines) + notes.skipped.total()
    zone = remove_clock_changes(lines, table, notes, zone)
    reader = _LineReader(table, notes, parser, lines)
    records = [record for line in lines for record in reader.read(line)]
    records = _with_attempts_joined(records, notes)
    _note_cut_short(records, notes)
    records = _with_components_joined(records, notes)
    add_holds(records, notes)
    return SacctJobs([record.job for record in records], rows, zone)


class _LineReader:
    """Makes a job of each row, as if the row stood alone."""

    def __init__(self, table: Table, notes: RowNotes, parser: RowParser, lines: list[Line]) -> None:
        self._table = table
        self._notes = notes
        self._parser = parser
        self._times = parser.times
        self._lines = lines
        self._resources: dict[str, Resources] = {}  # few different lists occur
        self._waiting_tasks = 0

    def read(self, line: Line) -> list[Submitted]:
        self._table.line, row = line  # so that notes and errors name this row
        if sacct.never_started(row):
            return self._read_never_started(row)
        sacct.clean_times(row, self._table)
        resources = self._read_resources(row, "gpus")
        if row.get("end") in ABSENT and "duration" in row and row["gpus"] != "0":
            self._notes.note_row("the job was still running, and counts for its time so far")
        job = self._parser.parse(row, line.number)
        if job is None:
            return []
        self._add_details(job, row, resources)
        return [Submitted(job, row)]

    def _read_never_started(self, row: Row) -> list[Submitted]:
        resources = self._read_resources(row, "requested" if row.get("requested") else "gpus")
        if not resources.gpus.strip("0") or row["submit"] in ABSENT or not row["name"]:
            self._notes.skip_row("that never started")
            return []
        sacct.clean_times(row, self._table)
        if row.get("end", "") in ABSENT:
            withdrawn_ns = self._last_ns
        else:
            withdrawn_ns = self._times.instant_ns(row, "end")
        job = self._parser.parse_never_ran(row, withdrawn_ns)
        self._add_details(job, row, resources)
        if row.get("eligible") in ("Unknown", "None"):  # it was held all the time
            job.eligible_ns = job.withdrawn_ns
        array = _WAITING_TASKS.fullmatch(job.name)
        if not array:
            return [Submitted(job, row)]
        most = int(array["most"] or 0)
        names = (f"{array['array']}_{task}" for task in self._tasks(array["tasks"]))
        return [Submitted(replace(job, name=name), row, most) for name in names]

    def _read_resources(self, row: Row, column: str) -> Resources:
        """Read a list of resources, and put its number of GPUs in the row."""
        resources = self._resources.get(row[column])
        if resources is None:
            resources = self._table.read(row, column, partial(sacct.parse_resources, self._table))
            self._resources[row[column]] = resources
        for note in resources.notes:
            self._notes.note_row(note)
        row["gpus"] = resources.gpus
        return resources

    def _add_details(self, job: TraceJob, row: Row, resources: Resources) -> None:
        _, job.gpu_type, job.nodes, job.cpus, job.billing, _ = resources
        job.reservation = row.get("reservation") or None
        if row.get("hosts", "") not in _NO_HOSTS:
            job.hosts = row["hosts"]
        eligible = row.get("eligible", "")
        if eligible != row["submit"] and eligible not in ABSENT:
            job.eligible_ns = self._times.instant_ns(row, "eligible")
        if job.pool and "," in job.pool:
            self._notes.note_row("the job names several partitions, and goes to the first")
            job.pool = job.pool.partition(",")[0] or None

    def _tasks(self, text: str) -> Iterator[int]:
        """Give the numbers in a list of tasks such as 3-9:2,12."""
        parts = text.split(",")
        if text.endswith("..."):
            self._notes.note_row(
                "sacct has cut the list of waiting tasks short; export it with --array"
            )
            parts.pop()
        for part in parts:
            match = _TASK_RANGE.fullmatch(part)
            if not match:
                cause = f"the id has the tasks {shown(text)}, which is not a list of numbers."
                raise self._table.error(cause, "It should look like 7_[3-9,12].")
            first, last, step = match.groups()
            tasks = range(int(first), int(last or first) + 1, int(step or 1))
            self._waiting_tasks += len(tasks)
            if self._waiting_tasks > MAX_JOBS:
                cause = f"over {MAX_JOBS:,} tasks of arrays never started."
                raise self._table.error(cause, "Remove the rows of the largest arrays.")
            yield from tasks

    @cached_property
    def _last_ns(self) -> int:
        """The latest time in the export, which stands for the time at which it was made."""
        last_ns = 0
        for _, row in self._lines:
            try:
                last_ns = max(last_ns, self._last_of_row_ns(row))
            except InputError:  # the row gets its own message, if it is needed
                continue
        return last_ns

    def _last_of_row_ns(self, row: Row) -> int:
        if row.get("end", "") not in ABSENT:
            return self._times.instant_ns(row, "end")
        if row.get("start", "") in ABSENT:
            return self._times.instant_ns(row, "submit")
        ran_ns = self._times.duration_ns(row, "duration") if "duration" in row else 0
        return self._times.instant_ns(row, "start") + ran_ns


def _with_attempts_joined(records: list[Submitted], notes: RowNotes) -> list[Submitted]:
    """Make one job of the rows of a requeued job. Give a job whose id was reused its own name."""
    by_id: dict[str, list[Submitted]] = {}
    counts = Counter(record.job.name for record in records)
    for record in records:
        if counts[record.job.name] > 1:
            by_id.setdefault(record.job.name, []).append(record)
    absorbed: set[int] = set()
    reused = []
    for name, same_id in by_id.items():
        jobs = _split_into_jobs(same_id)
        for number, (first, *later) in enumerate(jobs, start=1):
            absorbed.update(map(id, later))
            _join_attempts(first, later)
            if number > 1:
                first.job.name = f"{name}#{number}"
        if len(jobs) > 1:
            reused.append(name)
    if reused:
        notes.note_file(
            f"other jobs have the same id ({first_few(reused)}); the later ones are named "
            f"like {reused[0]}#2"
        )
    return [record for record in records if id(record) not in absorbed]


def _split_into_jobs(same_id: list[Submitted]) -> list[list[Submitted]]:
    """Sort the rows of one id into the jobs that they belong to."""

    def order(record: Submitted) -> tuple[str, int, bool, int]:
        job = record.job
        has_run = job.withdrawn_ns is None
        return record.row.get("cluster", ""), job.submit_ns, has_run, job.end_ns

    jobs: list[list[Submitted]] = []
    for record in sorted(same_id, key=order):
        if jobs and _follows(jobs[-1][-1], record):
            jobs[-1].append(record)
        else:
            jobs.append([record])
    return jobs


def _follows(earlier: Submitted, later: Submitted) -> bool:
    """Say whether two rows with one id are of the same job."""
    if any(earlier.row.get(column) != later.row.get(column) for column in ("user", "cluster")):
        return False
    if earlier.state.startswith("REQUEUE"):
        return True
    return later.job.submit_ns - earlier.job.end_ns <= _REQUEUED_WITHIN_NS


def _join_attempts(first: Submitted, later: list[Submitted]) -> None:
    """Add the later rows of a job to its first. A wait after its last attempt is left out."""
    previous = first
    for record in later:
        job = first.job
        attempt = record.job
        if job.withdrawn_ns is not None:  # an earlier export saw it waiting
            first.job = replace(attempt, submit_ns=job.submit_ns)
        elif attempt.withdrawn_ns is not None:
            continue
        elif previous.state == "RESIZING":  # it ran on, and keeps its first size and its GPU time
            job.duration_ns += attempt.duration_ns * attempt.gpus // job.gpus
        else:
            next_start_ns = attempt.end_ns - attempt.duration_ns
            ended = RecordedAttempt(job.duration_ns, previous.state == "PREEMPTED", next_start_ns)
            job.earlier_attempts += (ended,)
            job.duration_ns = attempt.duration_ns
            if job.time_limit_ns and attempt.time_limit_ns:  # it may have been changed
                job.time_limit_ns = max(job.time_limit_ns, attempt.time_limit_ns)
        previous = record
    first.row["state"] = previous.state


def _note_cut_short(records: list[Submitted], notes: RowNotes) -> None:
    cut_short = [each.job.name for each in records if each.state in ("PREEMPTED", "REQUEUED")]
    if cut_short:
        notes.note_file(
            f"{counted(len(cut_short), 'job')} ({first_few(cut_short)}) did not run again after "
            "being preempted or requeued; the last attempt counts as the whole job"
        )


def _with_components_joined(records: list[Submitted], notes: RowNotes) -> list[Submitted]:
    """Make one job of the components of a heterogeneous job, so that they start together."""
    by_leader: dict[str, list[Submitted]] = {}
    for record in records:
        if "+" in record.job.name:
            leader = re.sub(r"\+\d+", "", record.job.name)
            by_leader.setdefault(leader, []).append(record)
    absorbed: set[int] = set()
    apart = []
    for leader, (first, *others) in by_leader.items():
        job = first.job
        if not all(_run_alike(job, other.job) for other in others):
            apart.append(leader)
            continue
        job.name = leader
        for other in others:
            _add_component(job, other.job)
            absorbed.add(id(other))
    if apart:
        notes.note_file(
            f"the components of heterogeneous jobs ({first_few(apart)}) differ in partition, GPU "
            "type or run time, so each is a job of its own, and they need not start together"
        )
    return [record for record in records if id(record) not in absorbed]


def _run_alike(job: TraceJob, other: TraceJob) -> bool:
    return (
        (job.pool, job.gpu_type) == (other.pool, other.gpu_type)
        and (job.withdrawn_ns is None) == (other.withdrawn_ns is None)
        and abs(job.total_ns - other.total_ns) <= _TOGETHER_NS
    )


def _add_component(job: TraceJob, other: TraceJob) -> None:
    gpu_ns = job.gpus * job.duration_ns + other.gpus * other.duration_ns
    job.gpus += other.gpus
    job.duration_ns = gpu_ns // job.gpus
    for field in ("nodes", "cpus", "billing"):
        if getattr(job, field) is not None:
            setattr(job, field, getattr(job, field) + (getattr(other, field) or 0))
    if job.hosts and other.hosts:
        job.hosts += f",{other.hosts}"
    if job.time_limit_ns and other.time_limit_ns:
        job.time_limit_ns = max(job.time_limit_ns, other.time_limit_ns)
