"""Jobs of a sacct export that have several rows, share a row, never ran or were held."""

from datetime import datetime, timedelta

import pytest

import twin
from twin import InputError
from twin.core.time import SECOND
from twin.importers.traces.submit_line import parse_submit_line
from twin.study.check import describe
from twin.study.inspect import inspect
from twin.study.prepare.workload import read_work

HEADER = (
    "JobID|JobName|User|Account|QOS|Partition|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|"
    "State|ReqTRES|AllocTRES|SubmitLine\n"
)
TWO_KINDS = [
    {"name": "old", "nodes": 1, "gpu": "a100-sxm-80gb"},
    {"name": "new", "nodes": 1, "gpu": "h100-sxm"},
]


def date(time_s):
    if time_s is None:
        return "Unknown"
    return (datetime(2026, 6, 1) + timedelta(seconds=time_s)).isoformat()


def row(name, submit, start, end, state="COMPLETED", **other):
    """A row whose times are given in seconds."""
    tres = other.get("tres", "billing=20,cpu=8,gres/gpu=2,node=1")
    times = map(date, (submit, other.get("eligible", submit), start, end))
    elapsed = 0 if start is None else end - start
    cells = [name, "train", other.get("user", "u"), "lab", "low", other.get("pool", "p"), *times]
    cells += [
        elapsed,
        "01:00:00",
        state,
        tres,
        "" if start is None else tres,
        other.get("line", ""),
    ]
    return "|".join(map(str, cells)) + "\n"


@pytest.fixture
def read(write):
    """Give the jobs of some rows by name, as a run gets them, and the warnings."""

    def read(*rows, **overrides):
        write("jobs.txt", HEADER + "".join(rows))
        scenario = write("s.yaml", {"cluster": {"nodes": 2}, "trace": {"file": "jobs.txt"}})
        warnings = []
        _, jobs = read_work(twin.load(scenario, overrides), warnings)
        return {job.name: job for job in jobs}, " ".join(warnings)

    return read


def test_a_job_has_its_account_qos_billing_and_eligible_time(read):
    jobs, _ = read(row(1, 100, 100, 200), row(2, 110, 150, 200, eligible=140, line="sbatch --nice"))
    job = jobs["2"]
    assert (job.account, job.qos, job.cpus, job.billing, job.nice) == ("lab", "low", 8, 20, 100)
    assert (job.submit_ns, job.eligible_ns) == (10 * SECOND, 40 * SECOND)


def test_a_requeued_job_is_one_job_with_its_attempts(read, tmp_path):
    rows = [
        row(1, 0, 10, 30, "PREEMPTED"),
        row(1, 32, 200, 250, "NODE_FAIL", eligible=152),
        row(1, 251, 400, 500),
    ]
    for order in (rows, rows[::-1]):
        (job,) = read(*order)[0].values()
        assert (job.submit_ns, job.eligible_ns) == (0, 0)
        assert (job.recorded_start_ns, job.duration_ns) == (10 * SECOND, 100 * SECOND)
        assert job.earlier_attempts == (
            (20 * SECOND, True, 200 * SECOND),
            (50 * SECOND, False, 400 * SECOND),
        )
    found = inspect(tmp_path / "jobs.txt")
    assert (found["rows"], found["jobs"], found["requeues"]) == (3, 1, 2)
    assert found["gpu_hours"] == pytest.approx(2 * 170 / 3600)


def test_a_resized_job_keeps_its_gpu_time(read):
    jobs, _ = read(row(1, 0, 0, 100, "RESIZING", tres="gres/gpu=4"), row(1, 100, 100, 200))
    assert (jobs["1"].sizes, jobs["1"].duration_ns) == ((4,), 150 * SECOND)


@pytest.mark.parametrize("later", [row(1, 10**6, 10**6, 10**6 + 5), row(1, 20, 20, 30, user="v")])
def test_an_id_that_was_reused_is_another_job(read, later):
    last = row(2, 10**6 + 1, 10**6 + 9, 10**6 + 20, line="sbatch -d afterok:1 x")
    jobs, warnings = read(row(1, 0, 0, 10), later, last)
    assert list(jobs) == ["1", "1#2", "2"]
    assert jobs["2"].after == ("1#2",)
    assert "same id" in warnings


def test_jobs_that_never_ran_wait_until_they_were_last_seen(read, tmp_path):
    jobs, _ = read(
        row(1, 0, None, 50, "CANCELLED by 7"),
        row(2, 5, 10, 300),
        row(3, 20, None, None, "PENDING", pool="p,q"),
        row(4, 30, None, 60, "CANCELLED", eligible=None),
        row(5, 40, None, 70, "CANCELLED").replace("Unknown", date(70)),  # as old versions show it
    )
    withdrawn_s = {name: job.withdrawn_ns / SECOND for name, job in jobs.items() if name != "2"}
    assert withdrawn_s == {"1": 50, "3": 300, "4": 60, "5": 70}
    assert (jobs["1"].recorded_start_ns, jobs["1"].duration_ns) == (None, 3600 * SECOND)
    assert (jobs["1"].eligible_ns, jobs["4"].eligible_ns) == (0, 60 * SECOND)
    found = inspect(tmp_path / "jobs.txt")
    assert (found["jobs"], found["jobs_that_never_ran"], found["recorded_mean_wait_s"]) == (1, 4, 5)


def test_a_waiting_array_stands_for_its_tasks(read):
    jobs, _ = read(row("7_0", 0, 0, 90), row("7_[3-7:2,9%2]", 0, None, None, "PENDING"))
    assert list(jobs) == ["7_0", "7_3", "7_5", "7_7", "7_9"]
    assert {job.throttle for job in jobs.values()} == {("7_0", 2)}


def test_a_list_of_tasks_that_was_cut_short_is_noted(read):
    jobs, warnings = read(row(1, 0, 0, 9), row("7_[1,3,1...]", 0, None, None, "PENDING"))
    assert list(jobs) == ["1", "7_1", "7_3"]
    assert "--array" in warnings


@pytest.mark.parametrize("tasks", ["1-x", "1-999999999"])
def test_an_impossible_list_of_tasks_gets_its_line(read, tasks):
    with pytest.raises(InputError, match="line 3"):
        read(row(1, 0, 0, 9), row(f"7_[{tasks}]", 0, None, None, "PENDING"))


@pytest.mark.parametrize("line", ["sbatch -a 0-4%2 x", "sbatch x"])
def test_a_throttle_replaces_the_eligible_times_that_it_explains(read, line):
    times = [(0, 0, 100), (0, 5, 200), (101, 130, 400), (200, 200, 300), (5000, 5000, 5100)]
    rows = [
        row(f"1_{task}", 0, start, end, eligible=eligible, line=line)
        for task, (eligible, start, end) in enumerate(times)
    ]
    jobs = read(*rows)[0].values()
    assert [job.throttle.max_running for job in jobs] == [2] * 5
    assert [job.eligible_ns for job in jobs] == [0, 0, 0, 0, 5000 * SECOND]


def test_tasks_that_only_waited_for_gpus_get_no_throttle(read):
    jobs, _ = read(row("1_0", 0, 0, 100), row("1_1", 0, 100, 200))
    assert jobs["1_1"].throttle is None


@pytest.mark.parametrize(
    ("options", "eligible_s", "after", "is_kept"),
    [
        ("-d afterok:1", 101, ("1",), False),
        ("--dependency=afterany:1:2_0,afterok:99", 60 + 41, ("1", "2_0"), False),
        ("--depend afterok:2", 80, ("2_0", "2_1"), False),
        ("-daftercorr:2", 80, ("2_1",), False),
        ("-d singleton", 80, ("2_0", "2_1"), False),
        ("-d afterok:1", 900, ("1",), True),
        ("-d afterok:1 --begin=now+90", 101, ("1",), True),
        ("-d afterok:99", 101, (), True),
        ("-d after:1", 50, (), True),
        ("-d afterok:1?afterok:2", 80, (), True),
        ("-d afterok:1", 50, (), True),  # it started before job 1 ended
        ("-d afterok:3", 50, (), True),
    ],
)
def test_a_dependency_replaces_the_eligible_time_that_it_explains(
    read, options, eligible_s, after, is_kept
):
    jobs, _ = read(
        row(1, 0, 0, 100),
        row("2_0", 1, 1, 60),
        row("2_1", 1, 1, 80),
        row("3_1", 2, eligible_s, 1000, eligible=eligible_s, line=f"sbatch {options} job.sh"),
    )
    assert (jobs["3_1"].after, jobs["3_1"].eligible_ns) == (after, is_kept * eligible_s * SECOND)


@pytest.mark.parametrize(("eligible_s", "expected_s"), [(501, 501), (2, 500)])
def test_a_job_that_waited_for_one_that_never_ran_waits_until_that_left(
    read, eligible_s, expected_s
):
    jobs, _ = read(
        row(1, 0, 0, 100),
        row(2, 1, None, 500, "CANCELLED"),
        row(3, 2, 501, 600, eligible=eligible_s, line="sbatch -d afterany:1:2 job.sh"),
    )
    assert (jobs["3"].after, jobs["3"].eligible_ns) == (("1",), expected_s * SECOND)


def test_jobs_that_never_ran_are_no_work_and_take_no_other_jobs_bill(write):
    large = "gres/gpu=16"
    rows = [row(f"9{n}", n, None, 500, "CANCELLED", tres=large) for n in range(12)]
    write("jobs.txt", HEADER + "".join([*rows, row(1, 20, 20, 120), row(2, 20, 20, 320)]))
    site = {"cluster": {"nodes": 2}, "trace": {"file": "jobs.txt"}, "tariff": {"energy": 0.1}}
    scenario = twin.load(write("s.yaml", site))
    assert describe(scenario)["jobs"]["gpu_s"] == 2 * 100 + 2 * 300
    result = twin.run(scenario)
    assert not any("offered load" in warning for warning in result.summary["warnings"])
    assert result.jobs.bill[0] > 0
    assert result.jobs.bill[1] == pytest.approx(3 * result.jobs.bill[0])


@pytest.mark.parametrize(
    ("line", "nice", "dependency"),
    [
        ("sbatch -J a --parsable --nice=-5 -d 7 job.sh", -5, "7"),
        ("sbatch job.sh --nice=5 -d data", None, ""),
        ("sbatch --exclusive job.sh -d data", None, ""),
        ("sbatch --wrap python x.py -d data --nice=3", 3, ""),
        ("sbatch --dependency= --nice job.sh", 100, ""),
    ],
)
def test_the_options_of_the_script_are_not_those_of_sbatch(line, nice, dependency):
    options = parse_submit_line(line)
    assert (options.nice, options.dependency) == (nice, dependency)


def test_the_components_of_a_heterogeneous_job_start_together(read):
    jobs, _ = read(row("1+0", 0, 5, 50), row("1+1", 0, 5, 50, tres="cpu=4,gres/gpu=8,node=1"))
    assert [(name, job.sizes, job.cpus) for name, job in jobs.items()] == [("1", (10,), 12)]


def test_components_in_two_partitions_are_two_jobs(read):
    jobs, warnings = read(row("1+0", 0, 5, 50), row("1+1", 0, 5, 50, pool="q"))
    assert list(jobs) == ["1+0", "1+1"]
    assert "need not start together" in warnings


def test_a_typed_gpu_binds_a_job_where_the_cluster_has_several_kinds(read):
    types = ("a100", "nvidia_h100_80gb_hbm3", "l40s")
    rows = [row(name, 0, 0, 9, tres=f"gres/gpu:{each}=1") for name, each in enumerate(types)]

    def gpus(**overrides):
        return [job.profile.gpu for job in read(*rows, **overrides)[0].values()]

    assert gpus() == [None] * 3
    assert gpus(cluster={"groups": TWO_KINDS}) == ["a100-sxm-80gb", "h100-sxm", None]
    named = {"trace.gpu_types": {"L40S": "a100-sxm-80gb"}}
    assert gpus(cluster={"groups": TWO_KINDS}, **named)[2] == "a100-sxm-80gb"


def test_jobs_that_had_more_nodes_than_they_fill_are_counted(read):
    sizes = [(8, 2), (9, 2), (16, 2), (2, 2)]
    rows = [row(i, 0, 0, 9, tres=f"gres/gpu={g},node={n}") for i, (g, n) in enumerate(sizes)]
    assert "2 jobs of jobs.txt had more nodes than their GPUs fill (0, 3)" in read(*rows)[1]


def test_faster_arrivals_keep_the_length_of_each_hold(read):
    rows = [row(1, 0, 0, 9), row(2, 100, None, 170, "CANCELLED", eligible=130)]
    job = read(*rows, **{"trace.scale.arrivals": 2})[0]["2"]
    times_ns = (job.submit_ns, job.eligible_ns, job.withdrawn_ns)
    assert times_ns == (50 * SECOND, 80 * SECOND, 120 * SECOND)
