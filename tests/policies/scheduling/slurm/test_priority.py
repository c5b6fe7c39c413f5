"""The multifactor priority, the Fair Tree and the decay of usage."""

import numpy as np
import pytest
from policies.batch_jobs import job, scenario

import twin
from twin.core.time import HOUR, MINUTE
from twin.policies.rules.accounts import Accounts
from twin.policies.scheduling.slurm.fair_tree import FairTree
from twin.policies.scheduling.slurm.usage import Usage

ACCOUNTS = {"a": {"users": {"a1": None, "a2": None}}, "b": {"users": {"b1": None, "b2": None}}}


def order(simulate, waiting, priority, first=None, **sections):
    """The order in which jobs start that wait behind one that fills the cluster for an hour."""
    document = scenario("slurm", [first or job(16, 0, 3600), *waiting]) | sections
    document["scheduler"] |= {"priority": priority, "backfill": {"depth": 0}}
    return list(simulate(document).jobs.start_s[1:].argsort(kind="stable"))


def test_without_weights_the_earlier_job_goes_first(simulate):
    assert order(simulate, [job(16, 2, 9), job(16, 1, 9)], None) == [1, 0]


@pytest.mark.parametrize(("submit_s", "expected"), [(1500, [1, 0]), (2100, [0, 1])])
def test_age_makes_up_for_a_lower_qos(simulate, submit_s, expected):
    # The QOS is worth 500 points, and so is a lead of 1,800 s.
    priority = {"weights": {"age": 1000, "qos": 500}, "max_age": "1 h"}
    jobs = [job(16, 1, 9), job(16, submit_s, 9, qos="high")]
    assert order(simulate, jobs, priority, qos={"high": {"priority": 7}}) == expected


@pytest.mark.parametrize("weight", ["size", "gpus"])
def test_the_larger_job_goes_first(simulate, weight):
    assert order(simulate, [job(12, 1, 9), job(16, 2, 9)], {"weights": {weight: 100}}) == [1, 0]


def test_the_smaller_job_goes_first_if_it_is_favored(simulate):
    priority = {"weights": {"size": 100}, "favor_small": True}
    assert order(simulate, [job(16, 1, 9), job(12, 2, 9)], priority) == [1, 0]


def test_nice_lowers_a_priority_but_not_below_one(simulate):
    jobs = [job(16, 1, 9, nice=5000), job(16, 2, 9, nice=200), job(16, 3, 9, nice=50)]
    assert order(simulate, jobs, {"weights": {"size": 100}}) == [2, 0, 1]


def test_a_higher_tier_beats_any_priority_and_a_pools_priority_counts_within_it(simulate):
    pools = {
        "low": {"groups": ["all"], "priority": 1},
        "liked": {"groups": ["all"], "priority": 9},
        "top": {"groups": ["all"], "priority": 0, "tier": 2},
    }
    cluster = {"groups": [{"name": "all", "nodes": 2}], "pools": pools}
    jobs = [job(16, index + 1, 9, pool=pool) for index, pool in enumerate(pools)]
    assert order(simulate, jobs, {"weights": {"partition": 10**6}}, cluster=cluster) == [2, 1, 0]


def test_the_account_counts_before_the_user(simulate):
    jobs = [job(16, index + 1, 1, user=user) for index, user in enumerate(["a1", "a2", "b1"])]
    first = job(16, 0, 3600, user="a1")
    priority = {"weights": {"fair_share": 1000}}
    assert order(simulate, jobs, priority, first, accounts=ACCOUNTS) == [2, 1, 0]


def factors(write, accounts, usage):
    document = scenario("slurm", [job(8, 0, 1)], accounts=accounts)
    tree = FairTree(Accounts(twin.load(write("tree.yaml", document))), [])
    users = [user for _, user in tree.index]
    return dict(zip(users, tree.factors(np.array([usage.get(u, 0.0) for u in users])), strict=True))


def test_the_fair_tree_gives_what_sshare_printed(write):
    # Slurm 22.05, with two accounts of two users and equal shares.
    found = factors(write, ACCOUNTS, {"a1": 870.0, "a2": 217.0, "b1": 435.0})
    assert found == pytest.approx({"root": 1, "b2": 0.8, "b1": 0.6, "a2": 0.4, "a1": 0.2})
    assert set(factors(write, ACCOUNTS, {}).values()) == {1}


def test_shares_and_sub_accounts_count_and_no_shares_go_last(write):
    accounts = {
        "big": {"shares": 9},
        "team": {"parent": "big", "users": {"t": None}},
        "other": {"parent": "big", "users": {"o": None}},
        "small": {"users": {"s": None}},
        "none": {"shares": 0, "users": {"n": None}},
    }
    found = factors(write, accounts, {"t": 50.0, "o": 30.0, "s": 20.0})
    assert sorted(found, key=found.get) == ["n", "s", "t", "o", "root"]


def test_usage_halves_in_a_half_life_however_often_it_is_read():
    often, once = (Usage(1, 5 * MINUTE, HOUR) for _ in range(2))
    for usage in (often, once):
        usage.add_running(0, 2.0, MINUTE)
        usage.add_running(0, -2.0, 4 * MINUTE)
    for minutes in range(5, 66):
        often.advance(minutes * MINUTE)
    once.advance(65 * MINUTE)
    assert [*often.counted, *once.counted] == pytest.approx([2 * 180 / 2] * 2)


def test_a_steady_job_tends_to_the_sum_of_a_geometric_series():
    usage = Usage(1, MINUTE, HOUR)
    usage.add_running(0, 1.0, 0)
    usage.advance(1000 * HOUR)
    assert usage.counted[0] == pytest.approx(60 / (1 - 0.5 ** (1 / 60)))
