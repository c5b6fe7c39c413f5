"""The part of a report in which the reader looks closer: the timeline and the table of jobs."""

from dataclasses import dataclass

from twin.report.job_table import FIRST_ROWS, JobTable
from twin.report.page_data import packed
from twin.report.runs import Runs
from twin.report.scorecard import Rows
from twin.report.time_classes import TIME_CLASSES
from twin.report.timeline import bokeh_scripts, timeline_data
from twin.report.wait_causes import WAIT_CAUSES

_MAX_JOBS = 50_000  # in all variants together; more make the page slow to open


@dataclass(frozen=True)
class Explorer:
    """What the page needs to show any of some runs."""

    labels: list[str]
    first: int  # the index of the run that is shown at first
    job_rows: Rows  # of that run, for readers without scripts
    job_count: int
    data: str  # of all the runs, packed
    libraries: list[str]


def explorer(runs: Runs, first: int, room_bytes: int) -> Explorer:
    """Pack runs that have GPU time, with as many of their jobs as there is room for."""
    libraries = bokeh_scripts()
    room_bytes -= sum(map(len, libraries))
    tables = [JobTable(run) for _, run in runs]
    timelines = [timeline_data(run) | {"label": label} for label, run in runs]
    classes = [{"name": name, **each._asdict()} for name, each in TIME_CLASSES.items()]
    causes = [{"name": f"wait_{name}_s", **each._asdict()} for name, each in WAIT_CAUSES.items()]

    def pack(max_jobs: int) -> str:
        with_jobs = [
            timeline | {"jobs": table.data(max_jobs)}
            for timeline, table in zip(timelines, tables, strict=True)
        ]
        return packed(
            {
                "runs": with_jobs,
                "classes": classes,
                "causes": causes,
                "first": first,
                "page_rows": FIRST_ROWS,
            }
        )

    max_jobs = _MAX_JOBS // len(runs)
    data = pack(max_jobs)
    while len(data) > room_bytes and max_jobs > FIRST_ROWS:
        max_jobs //= 2
        data = pack(max_jobs)
    shown = tables[first]
    labels = [label for label, _ in runs]
    return Explorer(labels, first, shown.first_rows(), shown.job_count, data, libraries)
