"""What holds for any jobs under any mixture of rules, checked on the table of jobs alone."""

import random

import numpy as np
import pytest
from policies.batch_jobs import job, scenario

POLICIES = ["fifo", "sjf", "backfill", "priority_backfill", "constraint_aware", "slurm"]
MAINTENANCE_S = (300, 360)


def random_site(draw, policy):
    jobs = []
    for index in range(40):
        keys = {"user": draw.choice("abcd"), "time_limit": f"{draw.choice([30, 60, 120])} s"}
        if draw.random() < 0.2:
            keys["eligible"] = f"{draw.randint(0, 400)} s"
        if index and draw.random() < 0.2:
            keys["after"] = [f"j{draw.randrange(index)}"]
        gpus = draw.choice([1, 2, 4, 8, 12, 16, {"min": 2, "max": 16}])
        jobs.append(job(gpus, draw.randint(0, 300), draw.randint(1, 80), **keys))
    document = scenario(policy, jobs, nodes=4)
    document["scheduler"] |= {
        "kill_at_time_limit": True,
        "priority": {"weights": {"age": 50, "fair_share": 100, "size": 50}, "period": "20 s"},
        "backfill": {"interval": "7 s"},
    }
    start_s, end_s = MAINTENANCE_S
    return document | {
        "accounts": {"x": {"max_gpus": 20, "users": {"a": None, "b": {"max_jobs": 2}}}},
        "qos": {"normal": {"max_gpus_per_user": 16}},
        "maintenance": [
            {"at": f"{start_s} s", "lasts": f"{end_s - start_s} s"},
            {"at": f"{draw.randint(0, 500)} s", "lasts": "100 s", "nodes": [1], "drain": True},
        ],
    }


def most_at_once(jobs, amounts):
    starts, ends = jobs.start_s.to_numpy(), jobs.end_s.to_numpy()
    running = (starts <= starts[:, None]) & (starts[:, None] < ends)
    return (running @ np.asarray(amounts)).max(initial=0)


def assert_causes_sum_to_waits(result):
    jobs = result.jobs[result.jobs.start_s.notna()]
    causes = jobs.filter(regex="^wait_.+_s$")
    assert (causes >= 0).all(axis=None)
    assert list(causes.sum(axis=1)) == pytest.approx(list(jobs.wait_s), abs=1e-6)
    by_cause_s = result.summary["jobs"]["wait_s_by_cause"]
    assert sum(by_cause_s.values()) == pytest.approx(jobs.wait_s.sum())


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(5))
def test_no_rule_is_broken_and_causes_sum_to_the_wait(simulate, policy, seed):
    document = random_site(random.Random(seed), policy)
    result = simulate(document)
    jobs = result.jobs.set_index("name")
    assert set(jobs.state) <= {"completed", "timed_out"}
    for _, own in jobs.groupby("user"):
        assert most_at_once(own, own.gpus) <= 16
    of_b, of_account = jobs[jobs.user == "b"], jobs[jobs.account == "x"]
    assert most_at_once(of_b, [1] * len(of_b)) <= 2
    assert most_at_once(of_account, of_account.gpus) <= 20
    for given in document["jobs"]:
        row = jobs.loc[given["name"]]
        limit_s = float(given["time_limit"][:-2])
        assert row.start_s >= float(given.get("eligible", "0 s")[:-2])
        assert all(row.start_s >= jobs.end_s[other] for other in given.get("after", ()))
        assert row.run_s <= limit_s
        assert row.start_s + limit_s <= MAINTENANCE_S[0] or row.start_s >= MAINTENANCE_S[1]
    assert_causes_sum_to_waits(result)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(4))
def test_with_preemption_failures_and_a_service_every_job_ends(simulate, policy, seed):
    draw = random.Random(seed)
    document = random_site(draw, policy)
    for each in document["jobs"]:
        each["qos"] = draw.choice(["normal", "low", "low", "high"])
    document["qos"] |= {"low": {"grace": "5 s"}, "high": {"preempts": ["low", "normal"]}}
    document["scheduler"]["preemption"] = {"by": "qos"}
    document["cluster"]["nodes"] = 5
    document["failures"] = {"node_mtbf": "2000 s", "repair": "30 s", "detection": "3 s"}
    if seed % 2:
        document["failures"]["elastic"] = True
        document["scheduler"]["cleanup"] = "2 s"
        for each in document["jobs"]:
            each |= {"compute": "2 s", "checkpoint": {"size": "1 GB", "every": "10 s"}}
    document["services"] = [{"name": "chat", "demand": {"gpus": [2, 6], "every": "100 s"}}]
    result = simulate(document)
    assert set(result.jobs.state) <= {"completed", "timed_out"}
    assert result.summary["jobs"]["preemptions"]
    classes = dict(result.summary["gpu_seconds"])
    assert min(classes.values()) >= 0
    assert classes.pop("total") == pytest.approx(sum(classes.values()))
    assert_causes_sum_to_waits(result)
