"""One job of a trace, and how a row becomes one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from twin.core.errors import InputError, shown
from twin.core.table import Row, Table
from twin.core.time import LONGEST, SECOND
from twin.importers.missing import ABSENT
from twin.importers.skipped_rows import RowNotes
from twin.importers.time_columns import TimeColumns
from twin.importers.traces.contradictions import Contradictions
from twin.models.jobs import RecordedAttempt, Throttle

_MOST_GPUS = 10**9  # a larger number is surely something else, such as a Unix time
_NO_TIME_LIMIT = ABSENT | {"UNLIMITED", "unlimited", "inf"}
_TIME_COLUMNS = ("submit", "start", "end", "wait", "duration", "time_limit")


@dataclass(slots=True)
class TraceJob:
    """One job as a trace recorded it. Its instants are on the file's own clock."""

    name: str
    gpus: int
    submit_ns: int
    duration_ns: int  # of its last attempt
    start_ns: int | None  # of its first attempt
    time_limit_ns: int | None
    user: str | None
    pool: str | None
    kind: str | None
    account: str | None
    qos: str | None
    nodes: int | None = None
    # Only Slurm's records have the rest.
    gpu_type: str | None = None  # as the site names it
    hosts: str | None = None  # as a host list
    cpus: int | None = None
    billing: int | None = None
    reservation: str | None = None
    nice: int | None = None
    eligible_ns: int | None = None
    after: tuple[str, ...] = ()
    throttle: Throttle | None = None
    earlier_attempts: tuple[RecordedAttempt, ...] = ()
    withdrawn_ns: int | None = None  # if it never ran: when it was last seen waiting

    @property
    def total_ns(self) -> int:
        """The run time of all its attempts."""
        return self.duration_ns + sum(each.duration_ns for each in self.earlier_attempts)

    @property
    def end_ns(self) -> int:
        """When it left the cluster. A job with no recorded start is taken not to have waited."""
        if self.withdrawn_ns is not None:
            return self.withdrawn_ns
        if self.earlier_attempts:
            return self.earlier_attempts[-1].next_start_ns + self.duration_ns
        if self.start_ns is None:
            return self.submit_ns + self.duration_ns
        return self.start_ns + self.duration_ns


@dataclass(frozen=True, slots=True)
class _GpuCount:
    gpus: int
    rounded_up: bool


class RowParser:
    """Turns the rows of one table into jobs, and notes those that it skips or corrects."""

    def __init__(self, table: Table, notes: RowNotes) -> None:
        self._table = table
        self._notes = notes
        self.times = TimeColumns(table)
        self.contradictions = Contradictions(table, self.times, notes)
        # If the start also serves as the submit time, it says nothing about the wait.
        self._start_shows_wait = table.names.get("start") != table.names["submit"]
        # Few different counts occur, so each is parsed once.
        self._gpu_counts = dict.fromkeys(ABSENT, _GpuCount(0, rounded_up=False))

    def parse_all(self, rows: Iterable[Row]) -> list[TraceJob]:
        """Make a job of each row that has one."""
        parsed = (self.parse(row, number) for number, row in enumerate(rows, start=1))
        return [job for job in parsed if job is not None]

    def parse(self, row: Row, number: int) -> TraceJob | None:
        """Make the row's job, or skip the row. A job without an id is named by `number`."""
        count = self._gpu_counts.get(row["gpus"])
        if count is None:
            count = self._table.read(row, "gpus", self._parse_gpus)
            self._gpu_counts[row["gpus"]] = count
        gpus = count.gpus
        if not gpus:
            if number == 1:
                self.times.refuse_units_row(row, _TIME_COLUMNS)
            self._notes.skip_row("without GPUs")
            return None

        start_ns = None
        if "start" in row and row["start"] not in ABSENT:
            start_ns = self.times.instant_ns(row, "start")
        if "duration" in row and row["duration"] not in ABSENT:
            duration_ns = self.times.duration_ns(row, "duration")
            if start_ns is not None:
                self.contradictions.check_span(row, duration_ns, start_ns)
        elif start_ns is None and "start" in row:
            self._notes.skip_row("that never started")
            return None
        else:
            duration_ns = self._time_until_end_ns(row, start_ns)
            if duration_ns < 0:
                self._notes.skip_row("that end before they start")
                return None
        if duration_ns <= 0:
            self._notes.skip_row("without a positive duration")
            return None

        name = row["name"] if "name" in row else str(number)
        if not name:
            remedy = "Give each job an id, and remove rows of totals."
            raise self._table.error(f"{self._table.names['name']} is empty.", remedy)
        submit_ns = self.times.instant_ns(row, "submit")
        self.contradictions.check_job(row, gpus, submit_ns, start_ns, duration_ns)
        if start_ns is not None or "wait" in row:
            start_ns = self._recorded_start_ns(row, submit_ns, start_ns)
        if count.rounded_up:
            self._notes.note_row("a fraction of a GPU is rounded up")
        job = self._job(row, name, gpus, submit_ns, duration_ns, start_ns)
        if "nodes" in row and row["nodes"].removesuffix(".0").isdecimal():
            job.nodes = self._table.read(row, "nodes", self._table.count)
        return job

    def parse_never_ran(self, row: Row, withdrawn_ns: int) -> TraceJob:
        """Make the job of a row that waited until this time, and never started."""
        gpus = self._table.read(row, "gpus", self._parse_gpus).gpus
        job = self._job(row, row["name"], gpus, self.times.instant_ns(row, "submit"), 0, None)
        job.duration_ns = job.time_limit_ns or SECOND
        job.withdrawn_ns = max(withdrawn_ns, job.submit_ns)
        return job

    def _job(
        self, row: Row, name: str, gpus: int, submit_ns: int, duration_ns: int, start_ns: int | None
    ) -> TraceJob:
        time_limit_ns = None
        if "time_limit" in row and row["time_limit"] not in _NO_TIME_LIMIT:
            time_limit_ns = self._time_limit_ns(row, duration_ns)
        user = row.get("user") or None
        pool = row.get("pool") or None
        kind = row.get("kind") or None
        account = row.get("account") or None
        qos = row.get("qos") or None
        return TraceJob(
            name,
            gpus,
            submit_ns,
            duration_ns,
            start_ns,
            time_limit_ns,
            user,
            pool,
            kind,
            account,
            qos,
        )

    def _parse_gpus(self, cell: str) -> _GpuCount:
        gpus = self._table.number(cell)
        if not 0 <= gpus <= _MOST_GPUS:
            raise InputError(f"is {shown(cell)}, which is not a number of GPUs.", "Correct it.")
        return _GpuCount(math.ceil(gpus), rounded_up=gpus != int(gpus))

    def _time_until_end_ns(self, row: Row, start_ns: int | None) -> int:
        """Return the time from the start to the end, or 0 if either is missing."""
        if start_ns is None or row.get("end", "") in ABSENT:
            return 0
        duration_ns = self.times.instant_ns(row, "end") - start_ns
        if duration_ns > LONGEST:
            raise self._table.error("the job runs for over 100 years.", "Check its start and end.")
        return duration_ns

    def _recorded_start_ns(self, row: Row, submit_ns: int, start_ns: int | None) -> int | None:
        """Return when the job left the queue, by its start or its wait, if the trace shows it."""
        if start_ns is None or not self._start_shows_wait:
            has_wait = row.get("wait", "")[:1].isdigit()  # a column "queue" may also hold names
            if not has_wait:
                return None
            start_ns = submit_ns + self.times.duration_ns(row, "wait")
        if start_ns < submit_ns:
            self._notes.note_row(
                "the job started before its submission, and counts as not having waited"
            )
            return submit_ns
        return start_ns

    def _time_limit_ns(self, row: Row, duration_ns: int) -> int | None:
        limit_ns = self.times.duration_ns(row, "time_limit")
        if limit_ns <= 0:
            return None
        self.contradictions.check_time_limit(duration_ns, limit_ns)
        return limit_ns
