"""Slurm's backfill pass."""

import random

import pytest
from policies.batch_jobs import job, scenario, starts_s


def slurm(jobs, nodes=2, **backfill):
    document = scenario("slurm", jobs, nodes)
    document["scheduler"]["backfill"] = {"interval": "1 s", **backfill}
    return document


def asks(gpus, submit_s, run_s, limit_s):
    return job(gpus, submit_s, run_s, time_limit=f"{limit_s} s")


def test_a_job_passes_only_if_its_time_limit_ends_before_the_reservation(simulate):
    jobs = [asks(8, 0, 90, 100), asks(16, 1, 10, 10), asks(8, 2, 5, 200), asks(8, 3, 5, 50)]
    assert starts_s(simulate(slurm(jobs))) == [0, 90, 100, 3]


def test_the_second_waiting_job_has_a_reservation_too(simulate):
    jobs = [job(24, 0, 100), job(24, 1, 100), job(32, 2, 100), job(8, 3, 500)]
    assert starts_s(simulate(slurm(jobs, nodes=4))) == [0, 100, 200, 300]
    assert starts_s(simulate(scenario("backfill", jobs, nodes=4))) == [0, 100, 503, 3]


def test_a_reservation_holds_its_whole_node(simulate):
    jobs = [job(4, 0, 100), job(6, 1, 100), job(2, 2, 500)]
    assert starts_s(simulate(slurm(jobs, nodes=1))) == [0, 100, 100]
    assert starts_s(simulate(scenario("backfill", jobs, nodes=1))) == [0, 100, 2]


def test_a_job_passes_only_on_the_interval(simulate):
    jobs = [job(8, 0, 100), job(16, 1, 10), job(8, 2, 10)]
    assert starts_s(simulate(slurm(jobs, interval="30 s"))) == [0, 100, 30]


@pytest.mark.parametrize(("depth", "start_s"), [(0, 110), (1, 110), (2, 2)])
def test_a_job_beyond_the_depth_does_not_pass(simulate, depth, start_s):
    jobs = [job(8, 0, 100), job(16, 1, 10), job(8, 2, 10)]
    assert starts_s(simulate(slurm(jobs, depth=depth)))[2] == start_s


def test_a_job_beyond_the_window_has_no_reservation(simulate):
    jobs = [job(8, 0, 100), job(16, 1, 10), job(8, 2, 500)]
    assert starts_s(simulate(slurm(jobs, window="50 s"))) == [0, 502, 2]


def test_a_reservation_waits_for_the_end_of_maintenance(simulate):
    # The large job cannot end before the maintenance, so nothing is kept for it until then.
    jobs = [job(8, 0, 50), job(16, 1, 100), job(8, 2, 90)]
    document = slurm(jobs) | {"maintenance": [{"at": "100 s", "lasts": "20 s"}]}
    assert starts_s(simulate(document)) == [0, 120, 2]


def test_reservations_leave_a_service_its_gpus(simulate):
    service = {"name": "chat", "demand": {"gpus": [4], "every": "1 h"}}
    jobs = [job(8, 0, 100), job(8, 1, 50), job(4, 2, 500)]
    document = slurm(jobs) | {"services": [service], "duration": "1000 s"}
    assert starts_s(simulate(document)) == [0, 100, 2]


def conservative_backfill(jobs, nodes):
    """Second by second, for jobs of whole nodes that run as long as they say."""
    busy = [0] * 5000
    starts = []
    for gpus, submit_s, run_s in jobs:
        start_s = submit_s
        while max(busy[start_s : start_s + run_s]) + gpus // 8 > nodes:
            start_s += 1
        for second in range(start_s, start_s + run_s):
            busy[second] += gpus // 8
        starts.append(start_s)
    return starts


@pytest.mark.parametrize("seed", range(12))
def test_on_two_nodes_it_equals_conservative_backfilling(simulate, seed):
    # On more nodes, Slurm differs: it keeps a reservation to the same nodes throughout.
    draw = random.Random(seed)
    jobs = [(draw.choice([8, 8, 16]), 3 * index, draw.randint(1, 60)) for index in range(30)]
    result = simulate(slurm([job(*each) for each in jobs]))
    assert starts_s(result) == conservative_backfill(jobs, nodes=2)
