"""The reservations of a backfill pass, against a search of every second on every node."""

import random

import numpy as np
import pytest

from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Window
from twin.policies.scheduling.slurm.node_plan import NodePlan

NODES = 6
WINDOW = 150


@pytest.mark.parametrize("seed", range(8))
def test_each_reservation_is_the_earliest_that_is_left(seed):
    draw = random.Random(seed)
    ready = np.sort([[draw.randrange(40) for _ in range(NODES)] for _ in range(4)], axis=0)
    taken = np.zeros((NODES, 400), dtype=bool)
    plan = NodePlan(2**NODES - 1, NODES, now_ns=0, window_ns=WINDOW)
    plan.close(Window(50, 60, nodes=0b11))
    taken[:2, 50:60] = True
    for index in range(40):
        gpus, length = draw.choice([1, 3, 4, 8, 12, 20]), draw.randint(1, 30)
        allowed = draw.choice([0b111111, 0b111110])
        request = Request(index, 0, 1, ((gpus, length),), allowed, ((4, allowed),), False)
        count = -(-gpus // 4)
        options = {
            start: [
                node
                for node in range(NODES)
                if allowed >> node & 1
                and ready[min(gpus, 4) - 1, node] <= start
                and not taken[node, start : start + length].any()
            ]
            for start in range(WINDOW + 1)
        }
        first = next((start for start, nodes in options.items() if len(nodes) >= count), None)
        slot = plan.earliest(request, ready)
        assert (slot.start_ns if slot else None) == first
        if slot:
            nodes = plan.reserve(slot)
            assert len(set(nodes) & set(options[first])) == len(nodes) == count
            taken[nodes, first : first + length] = True
