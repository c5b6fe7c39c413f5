"""Which running jobs give way to which waiting ones. This pass comes before every policy's own.

It goes through the jobs that may preempt, in the queue's order. One that does not fit takes the
GPUs of the least important and smallest jobs that it may preempt, and of no more than it needs.
GPUs that are already on their way back count as free, so several jobs can share one victim.
Once one cannot start even so, later jobs preempt on its nodes only if they end before it can start.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from twin.core.time import NEVER
from twin.policies.placement.packing import FreeGpus, Request, fits, release, take
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.rules.preemption import PreemptionRules
from twin.policies.scheduling.expected_ends import RunningJob
from twin.policies.scheduling.reservation import earliest_reservation
from twin.policies.scheduling.snapshot import Snapshot
from twin.scenario.site import Placement, nodes_of

_MOST_TRIED = 500  # Slurm's backfill, which may also preempt, tries so many by default


class Claim(NamedTuple):
    """A waiting job, the GPUs that it will get, and the jobs that must leave them first."""

    request: Request
    placement: Placement
    victims: list[int]


def claims(
    snapshot: Snapshot,
    rules: PreemptionRules,
    preemptible: Collection[RunningJob],
    free: FreeGpus,
    claimed: int,
) -> Iterator[Claim]:
    """Yield the preemptions that begin now, and claims with no victim for the jobs that need none.

    The caller counts each job against its limits, and takes the victims out of `preemptible`.
    `free` is what the preemptions in progress will leave free, and `claimed` has their nodes.
    """
    unclaimed = snapshot.nodes
    nodes = unclaimed | claimed
    blocked: Request | None = None
    blocked_until_ns = NEVER
    # By class: the jobs that it may preempt, in order, and what is free without them.
    options: dict[str | None, tuple[list[RunningJob], FreeGpus]] = {}
    for request in islice(snapshot.queue.admitted(snapshot.queue.requests), _MOST_TRIED):
        if not request.rank and not request.requeued:  # those that may preempt go first
            return
        within = unclaimed
        if blocked and snapshot.now_ns + request.run_ns > blocked_until_ns:
            within &= ~blocked.nodes
        gpus = request.min_gpus
        if fits(free, request, gpus, nodes):  # the policy decides, now or soon
            placement = snapshot.place(free, request, gpus, nodes)
            if placement and not blocked:
                yield Claim(request, placement, victims=[])
                free = take(free, placement)
                options.clear()
            continue

        own = rules.of(request.id)
        if own.name not in options:
            candidates = [job for job in preemptible if rules.of(job.job).name in own.victims]
            candidates.sort(key=lambda job: _victim_order(rules, job))
            options[own.name] = (candidates, without(free, candidates))
        candidates, free_without_all = options[own.name]
        if fits(free_without_all, request, gpus, within):
            victims = _fewest_victims(free, request, within, candidates)
            free_without_victims = without(free, victims)
            placement = snapshot.place(free_without_victims, request, gpus, within)
            assert placement
            if snapshot.power and _is_over_cap(snapshot.power, request, placement, victims):
                continue
            yield Claim(request, placement, [victim.job for victim in victims])
            free = take(free_without_victims, placement)
            unclaimed &= ~nodes_of(placement)
            options.clear()
        elif not blocked:
            blocked = request
            reservation = earliest_reservation(snapshot, None, request, *request.estimates[-1])
            if reservation:
                blocked_until_ns = reservation.start_ns


def _victim_order(rules: PreemptionRules, job: RunningJob) -> tuple[float, int, int]:
    return rules.of(job.job).importance, nodes_of(job.placement).bit_count(), job.job


def _is_over_cap(
    budget: PowerBudget, request: Request, placement: Placement, victims: list[RunningJob]
) -> bool:
    """Whether a power cap would hold the job back even once its victims have gone."""
    for victim in victims:
        budget.set_load(victim.job)
    overfull = budget.overfull(request, placement)
    for victim in victims:
        gpu_w = budget.gpu_w(victim.request, victim.placement)
        budget.set_load(victim.job, victim.placement, gpu_w)
    return bool(overfull)


def without(free: FreeGpus, jobs: Iterable[RunningJob]) -> FreeGpus:
    """What is free once these jobs have gone."""
    for job in jobs:
        free = release(free, job.placement)
    return free


def _fewest_victims(
    free: FreeGpus, request: Request, within: int, candidates: list[RunningJob]
) -> list[RunningJob]:
    """Take candidates in order until the job fits, then spare each that it can do without."""
    taken = []
    for job in candidates:
        if nodes_of(job.placement) & request.nodes & within:
            taken.append(job)
            free = release(free, job.placement)
            if fits(free, request, request.min_gpus, within):
                break
    victims = []
    for job in reversed(taken):
        if_spared = take(free, job.placement)
        if fits(if_spared, request, request.min_gpus, within):
            free = if_spared
        else:
            victims.append(job)
    return victims
