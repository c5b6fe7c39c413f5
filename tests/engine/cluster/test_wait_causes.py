"""The causes of waits, on schedules that are worked out on paper."""

import pytest
from policies.batch_jobs import job, scenario


def causes(result, index):
    row = result.jobs.filter(regex="^wait_.+_s$").iloc[index]
    return {name[5:-2]: value for name, value in row.items() if value}


def test_a_job_lacks_gpus_and_then_stands_behind_another(simulate):
    jobs = [job(8, 0, 30), job(8, 0, 100), job(16, 1, 10), job(8, 2, 10)]
    result = simulate(scenario("fifo", jobs))
    assert causes(result, 2) == {"no_free_gpus": 99}
    assert causes(result, 3) == {"no_free_gpus": 28 + 10, "priority": 70}
    assert list(result.jobs.behind[2:]) == ["j1", "j2"]


def test_free_gpus_on_two_nodes_are_fragmented(simulate):
    result = simulate(scenario("backfill", [job(5, 0, 50), job(5, 0, 90), job(6, 10, 1)]))
    assert causes(result, 2) == {"fragmented": 40}
    assert result.jobs.behind[2] == "j0"


@pytest.mark.parametrize("policy", ["backfill", "constraint_aware"])
def test_a_job_waits_for_a_service_that_holds_gpus_or_soon_will(simulate, policy):
    service = {"name": "chat", "demand": {"gpus": [0, 12, 0, 0, 0, 0], "every": "100 s"}}
    result = simulate(scenario(policy, [job(8, 0, 150)], services=[service], duration="600 s"))
    assert causes(result, 0) == {"services": 200}


def test_a_job_waits_for_power(simulate):
    document = scenario("fifo", [job(8, 0, 50), job(8, 5, 10)], power={"cap": "14 kW"})
    result = simulate(document, {"scheduler.power_aware": True})
    assert causes(result, 1) == {"power": 45}


def test_one_drained_node_of_many_is_not_blamed_for_a_full_cluster(simulate):
    maintenance = [{"at": "0 s", "nodes": [0], "drain": True}]
    result = simulate(scenario("fifo", [job(24, 0, 50), job(8, 0, 9)], 4, maintenance=maintenance))
    assert causes(result, 1) == {"no_free_gpus": 50}


def test_a_job_that_never_starts_has_its_causes_up_to_the_end(simulate):
    result = simulate(scenario("fifo", [job(16, 0, 500), job(8, 10, 9)], duration="100 s"))
    assert causes(result, 1) == {"no_free_gpus": 90}
    assert not any(result.summary["jobs"]["wait_s_by_cause"].values())


def test_a_recorded_wait_beside_free_gpus_is_unexplained(simulate, write):
    write("jobs.csv", "name,submit,start,gpus,duration\na,0,0,16,20\nb,5,50,8,10\n")
    result = simulate(scenario("recorded", [], trace={"file": "jobs.csv"}))
    assert causes(result, 1) == {"no_free_gpus": 15, "unexplained": 30}
