"""The queue's index, against trying every job."""

import random

import pytest

from twin.core.masks import lowest
from twin.core.time import HOUR, SECOND
from twin.policies.placement.packing import Request, packed, release, take
from twin.policies.scheduling.expected_ends import ExpectedEnds, RunningJob
from twin.policies.scheduling.queue import Queue
from twin.policies.scheduling.registry import BUILT_IN_POLICIES
from twin.policies.scheduling.snapshot import Snapshot

NODES = 0b11111
POOLS = [NODES, 0b00111, 0b11000]
ALL_FREE = (0,) * 8 + (NODES,)
JOBS = 120


def random_requests(seed):
    draw = random.Random(seed)
    requests = []
    for index in range(JOBS):
        gpus = draw.choice([1, 2, 8, 16])
        submit_ns = draw.randint(0, 300) * SECOND
        run_ns = draw.randint(1, 200) * SECOND
        nodes = draw.choice(POOLS)
        request = Request(index, submit_ns, 1, ((gpus, run_ns),), nodes, ((8, nodes),), False)
        requests.append(request)
    return requests


def schedule(policy, queue, requests):
    """Ask the policy at each submission and each end. Return every job's start and placement."""
    arrivals = sorted(requests, key=lambda request: request.submit_ns)
    running = ExpectedEnds(ALL_FREE)
    free = ALL_FREE
    starts = {}
    while arrivals or running.jobs:
        next_submit_ns = [request.submit_ns for request in arrivals[:1]]
        now_ns = min([running.next_end(-1), *next_submit_ns])
        while running.next_end(-1) == now_ns:
            free = release(free, running.remove(running.jobs[0].job).placement)
        while arrivals and arrivals[0].submit_ns == now_ns:
            queue.add(arrivals.pop(0))

        snapshot = Snapshot(
            now_ns=now_ns,
            step_ns=HOUR,
            horizon_ns=HOUR,
            nodes=NODES,
            place=packed,
            nearest=lowest,
            align=lambda placement, *_: placement,
            free=free,
            queue=queue,
            running=running,
            left_by_services=(),
            power=None,
        )
        started = []
        for request, placement in policy.decide(snapshot):
            running.add(RunningJob(now_ns + request.run_ns, request.id, now_ns, placement, request))
            free = take(free, placement)
            starts[request.id] = (now_ns, placement)
            started.append(request.id)
        for job in started:
            queue.remove(job)
    return starts


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["fifo", "backfill", "constraint_aware"])
def test_skipping_through_a_long_queue_gives_what_trying_every_job_does(name, seed):
    policy = BUILT_IN_POLICIES[name]
    requests = random_requests(seed)
    skipping = schedule(policy, Queue(policy.order), requests)
    trying_all = schedule(policy, Queue(policy.order, never_skipped=JOBS), requests)
    assert len(skipping) == JOBS
    assert skipping == trying_all
