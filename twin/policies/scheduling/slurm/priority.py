"""Slurm's multifactor priority: a sum of weighted factors, less the job's nice value."""

import math
from collections.abc import Sequence

import numpy as np

from twin.core.arrays import Floats, Indices
from twin.models.jobs import Job
from twin.policies.placement.packing import Request
from twin.policies.rules.accounts import Accounts
from twin.policies.scheduling.slurm.fair_tree import FairTree
from twin.policies.scheduling.slurm.usage import Usage
from twin.scenario.scheduler import Multifactor
from twin.scenario.site import Site

_HIGHEST = 2**32 - 1  # Slurm keeps a priority in 32 bits, and 0 means a hold
_DEFAULT_POOL_PRIORITY = 1.0


class Priorities:
    """The priority of each waiting job. Age and fair share change only once in a period.

    A score is a priority with the pool's tier in front of it: the higher score goes first.
    """

    def __init__(
        self,
        spec: Multifactor,
        accounts: Accounts,
        jobs: Sequence[Job],
        site: Site,
        cpus_per_node: float | None,
    ) -> None:
        self._spec = spec
        self._weights = spec.weights
        self._accounts = accounts
        self._jobs = jobs
        self._site = site
        self._cpus = site.node_count * cpus_per_node if cpus_per_node else None
        self.changes = bool(spec.weights.age or spec.weights.fair_share)

        pools = [None, *accounts.pools]
        tiers = sorted({accounts.tier_of(pool) for pool in pools})
        self._tier_score = {
            pool: tiers.index(accounts.tier_of(pool)) * (_HIGHEST + 1) for pool in pools
        }
        self._top_pool = max(map(self._pool_priority, accounts.pools), default=1.0)
        self._top_qos = max((qos.priority for qos in accounts.qos.values()), default=0.0)

        associations = [(accounts.account_of(job), job.user) for job in jobs]
        self._tree = FairTree(accounts, associations)
        self._usage = Usage(len(self._tree.index), spec.period_ns, spec.half_life_ns)
        self._fair_share = np.zeros(len(self._tree.index))  # times its weight
        self._fair_share_ns = -1  # the period that it is of
        # By job.
        self._association = np.array([self._tree.index[each] for each in associations], dtype=int)
        self._tier = np.zeros(len(jobs))
        self._fixed = np.zeros(len(jobs))  # the part of its priority that never changes
        self._eligible_ns = np.zeros(len(jobs), dtype=np.int64)

    def period_start_ns(self, now_ns: int) -> int:
        """Bring usage and fair shares up to date, and return the time that they are of."""
        usage = self._usage
        usage.advance(now_ns)
        if self._weights.fair_share and self._fair_share_ns != usage.as_of_ns:
            self._fair_share_ns = usage.as_of_ns
            self._fair_share = self._weights.fair_share * self._tree.factors(usage.counted)
        return usage.as_of_ns

    def join(self, request: Request, now_ns: int) -> None:
        """Note that a job has become eligible. Its age counts from now."""
        job = self._jobs[request.id]
        self._tier[request.id] = self._tier_score[job.pool]
        self._fixed[request.id] = self._fixed_part(job, request)
        self._eligible_ns[request.id] = now_ns
        self.period_start_ns(now_ns)

    def score(self, job: int) -> float:
        """As `scores`, for one job; array operations would cost ten times as much."""
        waited_ns = max(self._usage.as_of_ns - self._eligible_ns.item(job), 0)
        age = self._weights.age * min(waited_ns / self._spec.max_age_ns, 1)
        total = self._fixed.item(job) + self._fair_share.item(self._association.item(job)) + age
        return float(self._tier.item(job) + min(max(math.floor(total), 1), _HIGHEST))

    def scores(self, jobs: Indices) -> Floats:
        waited_ns = (self._usage.as_of_ns - self._eligible_ns[jobs]).clip(0)
        age = self._weights.age * np.minimum(waited_ns / self._spec.max_age_ns, 1)
        total = self._fixed[jobs] + self._fair_share[self._association[jobs]] + age
        return np.asarray(self._tier[jobs] + np.floor(total).clip(1, _HIGHEST))

    def count_running(self, job_id: int, gpus: int, now_ns: int) -> None:
        """Note that a job starts on so many GPUs or, if they are negative, ends."""
        if not self._weights.fair_share:
            return
        job = self._jobs[job_id]
        per_gpu = 1.0
        if job.billing is not None:
            per_gpu = job.billing / job.full_size
        elif self._cpus:  # so that it compares with traced jobs, which are billed by the CPU
            per_gpu = self._cpus / self._site.gpus
        billing = gpus * per_gpu * self._accounts.qos_named(job.qos).usage_factor
        self._usage.add_running(self._association.item(job_id), billing, now_ns)

    def _fixed_part(self, job: Job, request: Request) -> float:
        weights = self._weights
        gpus = request.min_gpus
        total = -float(job.nice)
        if weights.size:
            total += weights.size * self._size_factor(job, request)
        if weights.gpus:
            total += weights.gpus * gpus / self._site.gpus_in(self._site.allowed(job.pool, None))
        if weights.partition and self._top_pool:
            total += weights.partition * min(self._pool_priority(job.pool) / self._top_pool, 1)
        if weights.qos and self._top_qos:
            total += weights.qos * self._accounts.qos_named(job.qos).priority / self._top_qos
        return total

    def _size_factor(self, job: Job, request: Request) -> float:
        """Where the CPUs are not known, the job's share of the GPUs stands in for theirs."""
        per_node, _ = request.kinds[0]
        of_nodes = math.ceil(request.min_gpus / per_node) / self._site.node_count
        of_cpus = request.min_gpus / self._site.gpus
        if job.cpus and self._cpus:
            of_cpus = job.cpus / self._cpus
        size = min((of_nodes + of_cpus) / 2, 1)
        return 1 - size if self._spec.favor_small else size

    def _pool_priority(self, pool: str | None) -> float:
        priority = self._accounts.pool_named(pool).priority
        return _DEFAULT_POOL_PRIORITY if priority is None else priority
