"""Rules that start jobs in the queue's order, without looking at run times.

`fifo`, `sjf` and the main pass of `slurm` use `in_order`, and `recorded` uses `as_recorded`.
"""

from collections.abc import Iterator

from twin.core import masks
from twin.policies.placement.packing import FreeGpus, Request, free_gpus, take
from twin.policies.scheduling.queue import ANY_LENGTH
from twin.policies.scheduling.snapshot import Snapshot, Start
from twin.scenario.site import Placement


def in_order(snapshot: Snapshot) -> Iterator[Start]:
    """Start jobs in order. None takes a node that a job ahead of it is waiting for."""
    free = snapshot.free
    unclaimed = snapshot.nodes
    placement = None

    def longest_worth_trying() -> int:
        """Once a job has not fitted, the queue can skip the others of its shape."""
        return ANY_LENGTH if placement else 0

    for request in snapshot.queue.scan(longest_worth_trying):
        placement, claimed = largest_that_fits(snapshot, free, request, unclaimed)
        if placement:
            free = take(free, placement)
            yield request, placement
        else:
            unclaimed &= ~claimed
            if not unclaimed:
                return


def largest_that_fits(
    snapshot: Snapshot, free: FreeGpus, request: Request, nodes: int
) -> tuple[Placement | None, int]:
    """Place a job at its largest size that fits. Also give the nodes that it waits for, if none."""
    budget = snapshot.power
    claimed = request.nodes
    for gpus, _ in request.estimates:
        within = nodes
        while True:
            placement = snapshot.place(free, request, gpus, within)
            if not placement:
                break
            short_of_power = budget.nodes_to_avoid(request, placement) if budget else 0
            if not budget or not short_of_power:
                return placement, claimed
            claimed |= budget.overfull(request, placement)
            within &= ~short_of_power
    return None, claimed


def as_recorded(snapshot: Snapshot) -> Iterator[Start]:
    """Start every job that is due. The record names no nodes, so any free GPUs will do."""
    free = snapshot.free
    placement = None

    def longest_worth_trying() -> int:
        return ANY_LENGTH if placement else 0

    for request in snapshot.queue.scan(longest_worth_trying):
        gpus, _ = request.estimates[0]
        placement = snapshot.place(free, request, gpus, snapshot.nodes)
        if not placement and not request.pinned:
            placement = _on_any_gpus(free, request, gpus, snapshot.nodes)
        if placement:
            free = take(free, placement)
            yield request, placement


def _on_any_gpus(free: FreeGpus, request: Request, gpus: int, within: int) -> Placement | None:
    """Take free GPUs of one kind, from the freest nodes first."""
    for gpus_per_node, nodes in request.kinds:
        if free_gpus(free, nodes & within) < gpus:
            continue
        nodes_by_gpus: dict[int, int] = {}
        for count in range(gpus_per_node, 0, -1):
            candidates = free[count] & nodes & within
            emptied = min(gpus // count, candidates.bit_count())
            if emptied:
                nodes_by_gpus[count] = masks.lowest(candidates, emptied)
                candidates ^= nodes_by_gpus[count]
                gpus -= emptied * count
            if gpus and candidates:  # the rest fits on one more node
                nodes_by_gpus[gpus] = masks.lowest(candidates, 1)
                gpus = 0
        return tuple(nodes_by_gpus.items())
    return None
