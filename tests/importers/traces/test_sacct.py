"""Slurm's accounting records."""

import pytest

from twin import InputError
from twin.core.time import SECOND
from twin.importers.traces.job_trace import read_trace
from twin.study.inspect import inspect

T = "2026-03-02T10:"
HEADER = "JobID|JobName|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n"
ROWS = f"""\
1|a|COMPLETED|{T}00:00|{T}01:00|{T}11:00|00:10:00|1-00:00:00|cpu=8,gres/gpu:h100=2,gres/gpu=2,node=1
1.0|s|COMPLETED|{T}01:00|{T}01:00|{T}11:00|00:10:00||cpu=8,gres/gpu=2,node=1
2_4|b|RUNNING|{T}02:00|{T}03:00|Unknown|1-00:15:56|UNLIMITED|cpu=8,gres/gpu:a=8,gres/gpu:b=8,node=2
3_[0-23%3]|c|PENDING|{T}04:00|Unknown|Unknown|00:00:00|01:00:00|
4|d|CANCELLED by 1000|{T}05:00|None|{T}06:00|00:00:00|01:00:00|
5|e|FAILED|{T}05:00|{T}05:00|{T}06:00|00:01:00|01:00:00|cpu=1,gres/gpumem=8G,node=1
"""
CLEAN = HEADER + ROWS
JOBS = [("1", 2, 600, 60), ("2_4", 16, 87356, 60)]


def jobs(history):
    """Each job's name, GPUs, duration and wait."""
    return [
        (run.name, run.gpus, run.duration_ns / SECOND, (run.start_ns - run.submit_ns) / SECOND)
        for run in history.runs
    ]


def each_line(text, change):
    return "".join(change(line.split("|")) + "\n" for line in text.splitlines())


def fixed_width(width):
    """The export as sacct prints it without --parsable2."""

    def fit(cell):
        if len(cell) > width:
            return cell[: width - 1] + "+"
        return cell.rjust(width)

    ruler = "|".join(["-" * width] * 9) + "\n"
    return each_line(HEADER + ruler + ROWS, lambda cells: " ".join(map(fit, cells)))


def with_submit_line(position, command):
    """The export with a SubmitLine column at this position."""

    def change(cells):
        if cells[0] == "JobID":
            cells.insert(position, "SubmitLine")
        else:
            cells.insert(position, command)
        return "|".join(cells)

    return each_line(CLEAN, change)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        ROWS,
        CLEAN.replace("\n", "|\n"),
        CLEAN.replace("|", "|#"),
        CLEAN.replace("|", "\t"),
        CLEAN.replace("|a|", '|"a|b|'),
        CLEAN.replace("|a|", "|é|").encode("latin-1"),
        CLEAN + CLEAN,
        each_line(CLEAN, lambda cells: "|".join(reversed(cells))),
        each_line(CLEAN, lambda cells: ",".join(f'"{cell}"' for cell in cells)),
        fixed_width(50),
        *(with_submit_line(at, "sbatch --wrap 'x | y\n\nz || w'") for at in (1, 4, 9)),
    ],
)
def test_an_export_gives_the_same_jobs_however_it_was_printed(write, text):
    assert jobs(read_trace(write("jobs.txt", text))) == JOBS


def test_every_row_is_a_job_or_is_counted_by_its_reason(write):
    history = read_trace(write("jobs.txt", CLEAN))
    reasons = {"that are steps of a job": 1, "that never started": 2, "without GPUs": 1}
    assert history.skipped == reasons
    assert [run.time_limit_ns for run in history.runs] == [86400 * SECOND, None]


def test_a_mig_slice_counts_as_a_gpu(write):
    again = f"6|a|REQUEUED|{T}20:00|{T}21:00|{T}22:00|00:01:00|1:00:00|gres/gpu:a100_3g.20gb=1\n"
    history = read_trace(write("jobs.txt", CLEAN + again))
    assert jobs(history) == [*JOBS, ("6", 1, 60, 60)]
    assert any("MIG" in warning for warning in history.warnings)


def test_without_submit_no_wait_is_recorded_and_a_raw_limit_is_in_minutes(write):
    text = f"JobID|Start|ElapsedRaw|TimelimitRaw|AllocTRES\n1|{T}00:00|5|90|gres/gpu=1\n"
    (run,) = read_trace(write("jobs.txt", text)).runs
    assert (run.start_ns, run.time_limit_ns) == (None, 5400 * SECOND)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("|RUNNING", ""), "line 4: the row has 8 fields"),
        (with_submit_line(1, "x").replace("|RUNNING", ""), "line 4: the row has 9 fields"),
        (CLEAN.replace("1-00:15:56", "soon"), "line 4: elapsed"),
        (CLEAN[: CLEAN.index("s/gpu:a=8")], "line 4: alloctres .* not a list of resources"),
        (CLEAN.replace("|", ","), "line 2: the row has"),
        (CLEAN.replace("AllocTRES", "ExitCode"), "no column named alloctres"),
        (fixed_width(20), "line 3: sacct has cut alloctres short"),
    ],
)
def test_a_damaged_export_is_refused_by_its_line(write, text, message):
    with pytest.raises(InputError, match=message):
        read_trace(write("jobs.txt", text))


@pytest.mark.parametrize(
    "text",
    [
        '{"jobs": [{"job_id": 1, "tres": {"allocated": []}}]}',
        '{"meta": {"plugin": {"data_parser": "v0.0.41"}}, "jobs": []}',
        '[{"job_id": 1, "tres": {}}]',
        '{\n "jobs": [\n  {"job_id": 1, "tres": {"allo',
        "%YAML 1.1\n---\njobs:\n- job_id: 1\n  tres:\n    allocated: []\n",
    ],
)
@pytest.mark.parametrize("read", [read_trace, inspect])
def test_json_and_yaml_are_refused_with_the_export_that_works(write, read, text):
    with pytest.raises(InputError, match=r"sacct .* --parsable2"):
        read(write("jobs", text))


def test_a_cut_cell_that_a_job_can_do_without_is_noted(write):
    text = fixed_width(50).replace("JobName", "Account").replace("  a ", " a+ ")
    history = read_trace(write("jobs.txt", text))
    assert [run.account for run in history.runs] == [None, "b"]
    assert "cut cells of account" in history.warnings[0]


def test_a_job_whose_name_starts_with_a_hash_is_no_comment(write):
    text = each_line(CLEAN.replace("|a|", "|#a|"), lambda cells: "|".join([*cells[1:], cells[0]]))
    assert jobs(read_trace(write("jobs.txt", text))) == JOBS
