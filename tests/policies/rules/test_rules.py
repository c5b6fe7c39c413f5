"""Each of a site's rules, on schedules that are worked out on paper, under every policy."""

import pytest
from policies.batch_jobs import job, scenario, starts_s

import twin

POLICIES = ["fifo", "sjf", "backfill", "priority_backfill", "constraint_aware", "slurm"]
every_policy = pytest.mark.parametrize("policy", POLICIES)
QOS = {"low": None, "high": {"priority": 9, "preempts": ["low"]}}


def with_scheduler(document, **keys):
    document["scheduler"] |= keys
    return document


@every_policy
@pytest.mark.parametrize(
    "rules",
    [
        {"qos": {"normal": {"max_gpus_per_user": 6}}},
        {"qos": {"normal": {"max_jobs_per_user": 1}}},
        {"qos": {"normal": {"max_gpus_per_account": 6}}, "accounts": {"x": {"users": {"a": None}}}},
        {"accounts": {"x": {"users": {"a": {"max_jobs": 1}}}}},
        {"accounts": {"top": {"max_gpus": 7}, "x": {"parent": "top", "users": {"a": None}}}},
    ],
)
def test_a_job_over_a_limit_waits_and_blocks_nobody(simulate, policy, rules):
    jobs = [job(4, 0, 10, user="a"), job(4, 0, 20, user="a"), job(4, 0, 30, user="b")]
    result = simulate(scenario(policy, jobs, **rules))
    assert starts_s(result) == [0, 10, 0]
    assert (result.jobs.wait_limit_s[1], result.jobs.behind[1]) == (10, "j0")


def test_a_limit_reaches_across_pools(simulate):
    jobs = [job(8, 0, 10, pool="p"), job(8, 1, 10, pool="q")]
    rules = {"cluster": {"pools": {"p": 1, "q": 1}}, "qos": {"normal": {"max_jobs": 1}}}
    assert starts_s(simulate(scenario("fifo", jobs) | rules)) == [0, 10]


def test_a_limit_of_the_qos_replaces_the_same_limit_of_the_user(simulate):
    rules = {
        "accounts": {"x": {"users": {"a": {"max_jobs": 1}}}},
        "qos": {"normal": {"max_jobs_per_user": 2}},
    }
    result = simulate(scenario("fifo", [job(1, 0, 10, user="a", count=3)], **rules))
    assert starts_s(result) == [0, 0, 10]


def test_a_moldable_job_takes_the_size_that_its_limit_leaves(simulate):
    jobs = [job(4, 0, 100), job({"min": 2, "max": 8}, 1, 10)]
    result = simulate(scenario("backfill", jobs, qos={"normal": {"max_gpus": 9}}))
    assert list(result.jobs.gpus) == [4, 4]


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"max_gpus_per_user": 4}, "qos.normal.max_gpus_per_user is 4"),
        ({"max_gpus_per_job": 4}, "qos.normal.max_gpus_per_job is 4"),
        ({"time_limit": "1 min"}, "qos.normal.time_limit is 60 s"),
    ],
)
def test_a_job_that_is_over_a_limit_by_itself_is_rejected(simulate, limits, reason):
    result = simulate(scenario("fifo", [job(8, 0, 90), job(4, 0, 9)], qos={"normal": limits}))
    assert list(result.jobs.state) == ["rejected", "completed"]
    assert f"Rejected 1 job (j0): {reason}." in result.summary["warnings"]


@every_policy
def test_dependencies_eligible_times_and_throttles_hold_jobs(simulate, policy):
    jobs = [
        job(1, 0, 10, name="array", count=3, max_running=2),
        job(1, 1, 5, name="gather", after=["array"]),
        job(1, 2, 5, eligible="7 s"),
    ]
    result = simulate(scenario(policy, jobs))
    assert starts_s(result) == [0, 0, 10, 20, 7]
    assert list(result.jobs.wait_dependency_s) == [0, 0, 0, 19, 5]
    assert result.jobs.behind[3] == "array-2"


@every_policy
def test_a_job_is_killed_at_its_time_limit_only_if_the_scenario_says_so(simulate, policy):
    document = scenario(policy, [job(16, 0, 100, time_limit="60 s"), job(16, 1, 5)])
    assert starts_s(simulate(document)) == [0, 100]
    result = simulate(with_scheduler(document, kill_at_time_limit=True, over_time_limit="5 s"))
    assert starts_s(result) == [0, 65]
    assert list(result.jobs.state) == ["timed_out", "completed"]
    assert result.summary["jobs"]["timed_out"] == 1


def test_a_killed_job_loses_the_work_since_its_checkpoint(simulate):
    checkpoint = {"size": "1 B", "every": "40 s"}
    jobs = [job(8, 0, 100, compute="1 s", checkpoint=checkpoint, time_limit="60 s")]
    result = simulate(with_scheduler(scenario("fifo", jobs), kill_at_time_limit=True))
    assert result.summary["gpu_seconds"]["lost_work"] == pytest.approx(8 * 20, abs=0.01)


@every_policy
def test_no_job_starts_whose_time_limit_reaches_into_maintenance(simulate, policy):
    jobs = [job(8, 0, 10, time_limit="200 s"), job(8, 1, 10, time_limit="50 s")]
    result = simulate(scenario(policy, jobs, maintenance=[{"at": "100 s", "lasts": "50 s"}]))
    assert starts_s(result) == [150, 1]
    assert result.jobs.wait_maintenance_s[0] == 150
    assert result.summary["gpu_seconds"]["down"] == 16 * 50


@every_policy
def test_a_long_job_keeps_off_the_nodes_that_will_close(simulate, policy):
    maintenance = [{"at": "100 s", "lasts": "50 s", "nodes": [0]}]
    result = simulate(scenario(policy, [job(8, 0, 300), job(8, 1, 50)], maintenance=maintenance))
    assert starts_s(result) == [0, 1]
    assert list(result.jobs.nodes) == ["1", "0"]


@every_policy
def test_a_drained_node_finishes_its_job_and_takes_no_other(simulate, policy):
    maintenance = [{"at": "5 s", "lasts": "95 s", "nodes": [0], "drain": True}]
    jobs = [job(16, 0, 20), job(16, 1, 10), job(8, 21, 10)]
    result = simulate(scenario(policy, jobs, maintenance=maintenance))
    assert starts_s(result) == [0, 100, 21]
    assert result.summary["gpu_seconds"]["down"] == 8 * 80


def test_the_run_ends_if_a_node_never_comes_back(simulate):
    maintenance = [{"at": "0 s", "nodes": [0]}]
    result = simulate(scenario("slurm", [job(16, 0, 9), job(8, 0, 9)], maintenance=maintenance))
    assert list(result.jobs.state) == ["unstarted", "completed"]


@every_policy
def test_the_smallest_victim_is_requeued_and_loses_its_work(simulate, policy):
    jobs = [job(16, 0, 500, qos="low"), job(8, 0, 500, qos="low"), job(8, 30, 10, qos="high")]
    result = simulate(with_scheduler(scenario(policy, jobs, 3, qos=QOS), preemption={"by": "qos"}))
    assert starts_s(result) == [0, 0, 30]
    assert list(result.jobs.end_s) == [500, 30 + 120 + 500, 40]
    assert list(result.jobs.preemptions) == [0, 1, 0]
    assert result.summary["gpu_seconds"]["lost_work"] == 8 * 30
    assert result.summary["jobs"]["interruptions"] == 0


def test_a_preempted_job_goes_on_from_its_checkpoint(simulate):
    low = job(16, 0, 100, qos="low", compute="1 s", checkpoint={"size": "1 B", "every": "40 s"})
    document = scenario("fifo", [low, job(8, 50.5, 10, qos="high")], qos=QOS)
    result = simulate(with_scheduler(document, preemption={"by": "qos"}))
    assert result.jobs.end_s[0] == pytest.approx(50.5 + 120 + 60, abs=0.01)
    assert result.summary["gpu_seconds"]["lost_work"] == pytest.approx(16 * 10.5, abs=0.01)


@every_policy
def test_a_higher_tier_cancels_a_job_after_its_grace_time(simulate, policy):
    pools = {"own": {"groups": ["all"], "tier": 2}, "spare": {"groups": ["all"], "grace": "15 s"}}
    jobs = [job(8, 0, 500, pool="spare"), job(16, 10, 10, pool="own"), job(8, 12, 5, pool="spare")]
    document = scenario(policy, jobs)
    document["cluster"] = {"groups": [{"name": "all", "nodes": 2}], "pools": pools}
    result = simulate(with_scheduler(document, preemption={"by": "pool", "mode": "cancel"}))
    assert starts_s(result) == [0, 25, 35]
    assert list(result.jobs.state) == ["preempted", "completed", "completed"]
    assert result.jobs.behind[1] == "j0"


def test_nobody_is_preempted_in_vain_or_where_the_mode_is_off(simulate):
    jobs = [job(8, 0, 50), job(8, 0, 40, qos="low"), job(16, 10, 10, qos="high")]
    document = with_scheduler(scenario("slurm", jobs, qos=QOS), preemption={"by": "qos"})
    assert simulate(document).summary["jobs"]["preemptions"] == 0
    assert simulate(document, {"jobs.j2.gpus": 8}).summary["jobs"]["preemptions"] == 1
    protected = {"jobs.j2.gpus": 8, "qos.low": {"preempt_mode": False}}
    assert simulate(document, protected).summary["jobs"]["preemptions"] == 0


@every_policy
@pytest.mark.parametrize(("later_s", "grace_s", "cleanup_s"), [(0, 0, 0), (3, 5, 0), (3, 0, 5)])
def test_jobs_that_fit_in_one_victims_gpus_preempt_no_other(
    simulate, policy, later_s, grace_s, cleanup_s
):
    jobs = [job(8, 0, 100, qos="low", count=2), job(1, 10, 20, qos="high")]
    jobs.append(job(4, 10 + later_s, 20, qos="high"))
    preemption = {"by": "qos", "grace": f"{grace_s} s"}
    document = scenario(policy, jobs, qos={"high": {"preempts": ["low"]}})
    result = simulate(with_scheduler(document, preemption=preemption, cleanup=f"{cleanup_s} s"))
    assert starts_s(result)[2:] == [10 + grace_s + cleanup_s] * 2
    assert result.summary["jobs"]["preemptions"] == 1


@every_policy
def test_a_task_that_its_throttle_will_hold_back_preempts_nobody(simulate, policy):
    jobs = [job(8, 0, 100, qos="low"), job(8, 10, 20, qos="high", count=2, max_running=1)]
    result = simulate(with_scheduler(scenario(policy, jobs, qos=QOS), preemption={"by": "qos"}))
    assert (starts_s(result), result.summary["jobs"]["preemptions"]) == ([0, 10, 30], 0)


def test_nobody_is_preempted_for_gpus_that_a_cleanup_will_free(simulate):
    jobs = [job(8, 0, 100, qos="low"), job(8, 0, 10), job(8, 11, 20, qos="high")]
    document = scenario("slurm", jobs, qos=QOS)
    result = simulate(with_scheduler(document, preemption={"by": "qos"}, cleanup="5 s"))
    assert (starts_s(result), result.summary["jobs"]["preemptions"]) == ([0, 0, 15], 0)


def test_a_victims_cleanup_delays_no_job_that_fits_elsewhere(simulate):
    jobs = [job(8, 0, 100, qos="low"), job(4, 0, 100), job(8, 10, 20, qos="high"), job(1, 10, 20)]
    document = with_scheduler(scenario("fifo", jobs, qos=QOS), preemption={"by": "qos"})
    assert starts_s(simulate(with_scheduler(document, cleanup="5 s"))) == [0, 0, 15, 10]


@pytest.mark.parametrize(("cap", "start_s", "preemptions"), [("13 kW", 100, 0), ("30 kW", 10, 1)])
def test_nobody_is_preempted_for_a_job_that_a_cap_holds_back(simulate, cap, start_s, preemptions):
    jobs = [job(8, 0, 100), job(1, 0, 100, qos="low"), job(8, 10, 20, qos="high")]
    document = scenario("fifo", jobs, qos=QOS, power={"cap": cap})
    result = simulate(with_scheduler(document, preemption={"by": "qos"}, power_aware=True))
    assert (starts_s(result)[2], result.summary["jobs"]["preemptions"]) == (start_s, preemptions)


def test_a_shrunk_job_does_not_grow_in_its_cleanup(simulate):
    training = {"compute": "1 s", "checkpoint": {"size": "1 GB", "every": "5 s"}}
    failures = {"outages": [{"node": 1, "at": "10 s"}], "elastic": True}
    jobs = [job({"min": 8, "max": 16}, 0, 20, **training)]
    result = simulate(with_scheduler(scenario("fifo", jobs, failures=failures), cleanup="5 s"))
    assert list(result.jobs.state) == ["completed"]


def test_a_spare_of_another_pool_starts_no_job_during_its_maintenance(simulate):
    sections = {
        "cluster": {"pools": {"p": 1, "q": 2}},
        "failures": {"spares": 1, "outages": [{"node": 0, "at": "10 s"}]},
        "maintenance": [{"at": "0 s", "lasts": "50 s", "nodes": [2], "drain": True}],
    }
    jobs = [job(8, 0, 20, pool="p"), job(8, 0, 100, pool="q")]
    assert simulate(scenario("fifo", jobs) | sections).jobs.end_s[0] == 70


def test_a_users_allocator_cannot_break_a_limit(write):
    document = scenario("fifo", [job(1, 0, 10, count=3)], qos={"normal": {"max_jobs": 2}})
    loaded = twin.load(write("own.yaml", document), {"scheduler.policy": lambda jobs, _: jobs})
    assert starts_s(twin.run(loaded)) == [0, 0, 10]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"jobs": [job(1, 0, 1, name="a", after=["b"])]}, "not one of the jobs"),
        ({"jobs": [job(1, 0, 1, name="a", after=["a"])]}, "leads in a circle"),
        ({"jobs": [job(1, 0, 1, name="a", qos="hihg")], "qos": QOS}, "high"),
        ({"accounts": {"a": {"parent": "b"}, "b": {"parent": "a"}}}, "leads in a circle"),
        ({"qos": {"a": {"preempts": ["b"]}, "b": {"preempts": ["a"]}}}, "leads in a circle"),
        ({"maintenance": [{"at": "1 s", "nodes": [2]}]}, "node 2, which does not exist"),
    ],
)
def test_rules_that_name_nothing_or_go_round_are_refused(write, keys, message):
    with pytest.raises(twin.InputError, match=message):
        twin.load(write("bad.yaml", scenario("fifo", [job(1, 0, 1)]) | keys))


def test_gpus_come_back_after_the_cleanup(simulate):
    document = with_scheduler(scenario("fifo", [job(16, 0, 10), job(8, 0, 5)]), cleanup="3 s")
    result = simulate(document)
    assert starts_s(result) == [0, 13]
    assert result.jobs.end_s[0] == 10
