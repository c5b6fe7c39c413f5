"""Which GPUs are free, what a waiting job asks for, and the default rule for placing it."""

from typing import NamedTuple

from twin.core import masks
from twin.policies.rules.quotas import Quota
from twin.scenario.site import Placement, Site, nodes_of

ALL_NODES = -1  # the mask with every bit set

FreeGpus = tuple[int, ...]
"""The free GPUs. Entry k is the mask of the nodes that have exactly k free GPUs."""

Size = tuple[int, int]
"""A number of GPUs that a job can run on, and its estimated run time on them in ns."""


class Request(NamedTuple):
    """A waiting job, as a policy sees it."""

    id: int
    submit_ns: int
    priority: float
    estimates: tuple[Size, ...]  # largest first; only a moldable job has several
    nodes: int  # where it may run
    # The same nodes, as (GPUs per node, nodes) of each kind, the preferred first. The job runs
    # within one entry. Cut links divide the entries further.
    kinds: tuple[tuple[int, int], ...]
    pinned: bool  # it runs on all of `nodes`
    requeued: bool = False  # it has failed, and goes first
    # The shares of its time in compute, in communication and waiting for data.
    duty: tuple[float, float, float] = (1, 0, 0)
    time_limit_ns: int | None = None
    rank: int = 0  # in preemption; a job goes ahead of those that it may preempt
    quota: Quota | None = None  # live: it shrinks as soon as a policy yields a job under it

    @property
    def run_ns(self) -> int:
        """Its estimated run time at its largest size."""
        return self.estimates[0][1]

    @property
    def min_gpus(self) -> int:
        """Its smallest size."""
        return self.estimates[-1][0]

    @property
    def longest_ns(self) -> int:
        """Its time limit or, without one, its estimated run time at its smallest size."""
        return self.time_limit_ns or self.estimates[-1][1]

    def kind_of(self, placement: Placement) -> tuple[int, int]:
        """The first entry of `kinds` that holds a placement of this job."""
        if len(self.kinds) == 1:
            return self.kinds[0]
        placed_nodes = nodes_of(placement)
        for per_node, nodes in self.kinds:
            if nodes & placed_nodes == placed_nodes:
                return per_node, nodes
        raise ValueError("the placement is not on the job's nodes")


def all_free(site: Site) -> FreeGpus:
    """The free GPUs of a site on which nothing runs."""
    most_per_node = max(kind.gpus_per_node for kind in site.kinds)
    free = [0] * (most_per_node + 1)
    for kind in site.kinds:
        free[kind.gpus_per_node] |= kind.nodes
    return tuple(free)


def take(free: FreeGpus, placement: Placement) -> FreeGpus:
    """What is free once a job holds this placement."""
    after = list(free)
    for gpus, nodes in placement:
        for count in range(gpus, len(free)):
            moved = free[count] & nodes
            if moved:
                after[count] ^= moved
                after[count - gpus] |= moved
                nodes ^= moved
                if not nodes:
                    break
    return tuple(after)


def release(free: FreeGpus, placement: Placement) -> FreeGpus:
    """What is free once a job has given this placement back."""
    after = list(free)
    for gpus, nodes in placement:
        for count in range(len(free) - gpus):
            moved = free[count] & nodes
            if moved:
                after[count] ^= moved
                after[count + gpus] |= moved
                nodes ^= moved
                if not nodes:
                    break
    return tuple(after)


def free_gpus(free: FreeGpus, within: int) -> int:
    """Count the free GPUs on the nodes in `within`."""
    return sum(count * (nodes & within).bit_count() for count, nodes in enumerate(free))


def has_room(free: FreeGpus, placement: Placement, within: int) -> bool:
    """Whether a placement's GPUs are all free, and on the nodes in `within`."""
    return all(sum(free[gpus:]) & within & nodes == nodes for gpus, nodes in placement)


def packed(
    free: FreeGpus, request: Request, gpus: int, within: int = ALL_NODES
) -> Placement | None:
    """Place a job on the nodes in `within`, on the first kind of node that has room.

    A job that fits on one node gets the fullest node with room. A larger job gets the lowest
    vacant nodes, and its remainder goes to the emptiest other node. A pinned job is spread evenly
    over its own nodes. Returns None if there is no room.
    """
    if request.pinned:
        return _spread_evenly(free, request.nodes, gpus, within)
    for per_node, nodes in request.kinds:
        nodes &= within
        if gpus <= per_node:
            for count in range(gpus, per_node + 1):
                fitting = free[count] & nodes
                if fitting:
                    return ((gpus, fitting & -fitting),)  # x & -x is the lowest node of x
            continue
        vacant = free[per_node] & nodes
        whole_count = gpus // per_node
        if vacant.bit_count() < whole_count:
            continue
        whole = masks.lowest(vacant, whole_count)
        remainder = gpus % per_node
        if not remainder:
            return ((per_node, whole),)
        for count in range(per_node, remainder - 1, -1):
            fitting = free[count] & nodes & ~whole
            if fitting:
                return ((per_node, whole), (remainder, fitting & -fitting))
    return None


def fits(free: FreeGpus, request: Request, gpus: int, within: int = ALL_NODES) -> bool:
    """Whether `packed` finds room, without the cost of choosing the nodes."""
    if request.pinned:
        return bool(_spread_evenly(free, request.nodes, gpus, within))
    for per_node, nodes in request.kinds:
        nodes &= within
        vacant = free[per_node] & nodes
        if vacant and gpus <= per_node:
            return True
        vacant_left = vacant.bit_count() - gpus // per_node
        if vacant_left > 0:
            return True
        if vacant_left == 0:
            remainder = gpus % per_node
            if not remainder:
                return True
            for partly_free in free[remainder:per_node]:
                if partly_free & nodes:
                    return True
    return False


def _spread_evenly(free: FreeGpus, nodes: int, gpus: int, within: int) -> Placement | None:
    """Use all of `nodes`. If the GPUs do not divide evenly, the lowest nodes get one more."""
    per_node, extra = divmod(gpus, nodes.bit_count())
    fuller = masks.lowest(nodes, extra)
    placement = []
    for count, part in ((per_node + 1, fuller), (per_node, nodes ^ fuller)):
        if not part:
            continue
        with_room = sum(free[count:]) & within
        if part & with_room != part:
            return None
        placement.append((count, part))
    return tuple(placement)
