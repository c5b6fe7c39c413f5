"""Preemptions in progress: victims in their grace time, and the jobs that wait for their GPUs.

`policies/scheduling/preempting.py` chooses them.
"""

from collections.abc import Iterator
from functools import partial

from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.partition import Partition
from twin.engine.cluster.site_rules import SiteRules
from twin.engine.cluster.wait_log import WaitLog
from twin.engine.jobs.runner import JobRunner
from twin.engine.kernel.events import MARK, Environment
from twin.models.waits import NO_FREE_GPUS
from twin.policies.placement.packing import ALL_NODES, FreeGpus, has_room, take
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.rules.preemption import PreemptionRules
from twin.policies.rules.quotas import count_job
from twin.policies.scheduling.expected_ends import RunningJob
from twin.policies.scheduling.preempting import Claim, claims, without
from twin.policies.scheduling.snapshot import Snapshot, Start
from twin.scenario.site import gpus_of, nodes_of


class Preemptions:
    """A run's preemptions.

    A job that has claimed GPUs leaves the queue. Its nodes are closed to others until its victims
    have gone, and it counts against its limits meanwhile.
    """

    def __init__(
        self,
        env: Environment,
        classes: PreemptionRules,
        rules: SiteRules,
        pool: NodePool,
        runner: JobRunner,
        waits: WaitLog,
    ) -> None:
        self._env = env
        self._classes = classes
        self._rules = rules
        self._pool = pool
        self._runner = runner
        self._waits = waits
        self._preemptible: dict[int, RunningJob] = {}  # running, and not yet chosen
        self._leaving: dict[int, RunningJob] = {}  # in their grace time or their cleanup
        self._claims: list[Claim] = []

    def job_started(self, job: RunningJob) -> None:
        if self._classes.is_preemptible(job.job):
            self._preemptible[job.job] = job

    def job_is_leaving(self, job: RunningJob) -> None:
        """Note that a job's GPUs will soon be free, so that no other is preempted for them."""
        self._preemptible.pop(job.job, None)
        self._leaving[job.job] = job

    def job_ended(self, job: int) -> None:
        self._preemptible.pop(job, None)
        self._leaving.pop(job, None)

    def begin(self, partition: Partition, snapshot: Snapshot) -> bool:
        """Begin the preemptions that are due. Return whether some have no grace time."""
        if not self._preemptible:
            return False
        planned = []
        has_no_grace = False
        preemptible = self._preemptible.values()
        claimed = self._pool.claimed & ~self._pool.out_of_use
        for claim in claims(snapshot, self._classes, preemptible, self._soon_free(), claimed):
            planned.append(claim)
            _count_for_now(claim, +1)  # so that no job preempts which those ahead will hold back
            if claim.victims:
                graces_ns = [self._give_notice(victim) for victim in claim.victims]
                has_no_grace |= not any(graces_ns)
        for claim in planned:
            _count_for_now(claim, -1)
        for claim in planned:
            if claim.victims:
                self._hold(partition, claim)
        return has_no_grace

    def _hold(self, partition: Partition, claim: Claim) -> None:
        """Take a job out of the queue, and keep its nodes and its part of the limits for it."""
        job = claim.request.id
        self._claims.append(claim._replace(request=partition.queue.by_id[job]))
        self._pool.claimed |= nodes_of(claim.placement)
        self._rules.count(claim.request, +1, claim.placement)
        partition.remove(job)
        self._waits.waits_for(job, NO_FREE_GPUS)

    def _soon_free(self) -> FreeGpus:
        """What is free once the jobs that are leaving have gone, and the claims are met."""
        free = without(self._pool.free, self._leaving.values())
        for claim in self._claims:
            free = take(free, claim.placement)
        return free

    def _give_notice(self, victim: int) -> int:
        running = self._preemptible[victim]
        self.job_is_leaving(running)
        fate = self._classes.of(victim)
        evict = partial(self._runner.preempt, victim, running.start_ns, fate.requeues)
        self._env.call_at(self._env.now_ns + fate.grace_ns, MARK, evict)
        return fate.grace_ns

    def starts(self, partition: Partition, budget: PowerBudget | None) -> Iterator[Start]:
        """Yield the jobs whose victims have gone. One that no longer may start goes on waiting."""
        for claim in list(self._claims):
            request, placement, victims = claim
            if not request.nodes & partition.nodes or self._must_wait(claim):
                continue
            self._claims.remove(claim)
            self._pool.claimed &= ~nodes_of(placement)
            self._rules.count(request, -1, placement)
            self._waits.pause(request.id, behind=victims[0])
            partition.queue.add(request)
            partition.causes.join(request)
            allowed = partition.queue.admit(request)
            nodes = allowed.nodes & ~self._pool.out_of_use if allowed else 0
            is_over_cap = budget and budget.overfull(request, placement)
            if has_room(self._pool.free, placement, nodes) and not is_over_cap:
                yield request, placement

    def _must_wait(self, claim: Claim) -> bool:
        """Whether some of the claimed GPUs are still held by jobs that are leaving."""
        if has_room(self._pool.free, claim.placement, ALL_NODES):
            return False
        nodes = nodes_of(claim.placement)
        return any(nodes & nodes_of(job.placement) for job in self._leaving.values())


def _count_for_now(claim: Claim, jobs: int) -> None:
    """Count a job against its limits within one pass. The log of waits is not told."""
    if claim.request.quota:
        count_job(claim.request.quota, jobs, gpus_of(claim.placement))
