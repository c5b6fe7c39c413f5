"""The remedies that change a site's rules or Slurm's settings."""

import pytest
from policies.batch_jobs import job, scenario

import twin
from twin.study.advice.remedies import find_remedies


def remedies(write, document):
    loaded = twin.load(write("site.yaml", document))
    found = find_remedies(loaded, twin.run(loaded).summary, "wait")
    return loaded, {remedy.title: remedy for remedy in found}


def test_a_limit_that_binds_is_found_with_its_command(write):
    accounts = {"lab": {"users": {"a.b": {"max_jobs": 1}}}}
    document = scenario("slurm", [job(1, 0, 10, user="a.b", count=2)], accounts=accounts)
    best = twin.advise(twin.load(write("site.yaml", document)), "wait").summary["remedies"][0]
    assert (best["value"], best["gain"]) == (0, 1)
    assert best["slurm"] == ["sacctmgr modify user a.b where account=lab set MaxJobs=2"]


@pytest.mark.parametrize(
    ("title", "lines", "starts_s"),
    [
        ("turn on backfill", ["SchedulerType=sched/backfill"], [0, 100, 30]),
        (
            "favor small jobs, with a weight of 1,000",
            [
                "PriorityType=priority/multifactor",
                "PriorityWeightJobSize=1000",
                "PriorityFavorSmall=YES",
            ],
            [0, 100, 2],
        ),
        (
            "let QOS high preempt normal",
            [
                "PreemptType=preempt/qos",
                "PreemptMode=REQUEUE",
                "sacctmgr modify qos high set Preempt=normal",
            ],
            [0, 1, 11],
        ),
    ],
)
def test_each_remedy_has_slurms_lines_and_does_what_it_says(write, title, lines, starts_s):
    jobs = [job(8, 0, 100), job(16, 1, 10, qos="high"), job(4, 2, 10)]
    document = scenario("slurm", jobs, qos={"high": {"priority": 5}})
    document["scheduler"]["backfill"] = {"depth": 0}
    loaded, found = remedies(write, document)
    assert list(found[title].slurm) == lines
    assert list(twin.run(loaded.replace(found[title].settings)).jobs.start_s) == starts_s


def test_exact_time_limits_are_a_bound_and_other_policies_need_another_scheduler(write):
    _, found = remedies(write, scenario("slurm", [job(16, 0, 9, time_limit="1 h", count=2)]))
    assert found["have users ask for the time that their jobs need"].bound
    assert "Slurm" in found["schedule by constraint_aware"].needs
