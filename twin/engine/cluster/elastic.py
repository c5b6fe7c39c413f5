"""Jobs that restart on fewer GPUs after a failure, and grow back: `failures.elastic`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from twin.core.time import SECOND
from twin.engine.cluster.eligibility import Eligibility
from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.partition import Partition
from twin.engine.jobs.runner import JobRunner
from twin.engine.jobs.training import Training
from twin.engine.metrics.site_ledger import SiteLedger
from twin.models.job_plan import JobPlan
from twin.models.job_planner import has_failure_rate
from twin.models.jobs import Job
from twin.models.llm.memory import memory
from twin.models.llm.shrinking import shrinking_step
from twin.policies.placement.packing import FreeGpus, Request, Size, free_gpus, release
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.rules.quotas import count_job
from twin.policies.scheduling.admission import PreparedRun
from twin.policies.scheduling.estimates import scaled
from twin.policies.scheduling.expected_ends import RunningJob
from twin.policies.scheduling.snapshot import Start
from twin.scenario.site import NodeKind, gpus_of, nodes_of


@dataclass(slots=True)
class _Resizable:
    """An elastic job that has been stopped at least once."""

    request: Request  # kept to the kind of node on which it began
    sizes: list[int]  # largest first; that is the size at which it began
    run_ns: int  # its estimate for the whole job at that size
    gpus: int  # of its latest attempt


class ElasticJobs:
    """Chooses the sizes at which elastic jobs restart, and the moments at which they grow."""

    def __init__(
        self,
        prepared: PreparedRun,
        pool: NodePool,
        runner: JobRunner,
        ledger: SiteLedger,
        eligibility: Eligibility,
        budget: PowerBudget | None,
    ) -> None:
        self._prepared = prepared
        self._pool = pool
        self._runner = runner
        self._ledger = ledger
        self._eligibility = eligibility
        self._budget = budget
        failures = prepared.scenario.failures
        self._is_on = bool(failures and failures.elastic)
        self._node_mtbf_s = math.inf
        if failures and has_failure_rate(failures):
            self._node_mtbf_s = prepared.planner.node_mtbf_s
        self._jobs: dict[int, _Resizable] = {}
        self.shrunk: dict[int, RunningJob] = {}  # the running jobs that could grow
        self.resizes = {"shrinks": 0, "growths": 0} if self._is_on else {}  # since the warm-up

    def __contains__(self, job: int) -> bool:
        return job in self._jobs

    def job_started(self, started: RunningJob) -> None:
        job = self._jobs.get(started.job)
        if not job:
            return
        gpus = gpus_of(started.placement)
        if gpus != job.gpus and self._ledger.is_measuring:
            self.resizes["shrinks" if gpus < job.gpus else "growths"] += 1
        job.gpus = gpus
        if gpus < job.sizes[0]:
            self.shrunk[started.job] = started

    def job_ended(self, job: int) -> None:
        self.shrunk.pop(job, None)

    def request_again(self, request: Request, ran: RunningJob) -> Request | None:
        """Make the request with which a stopped job waits; None if the job is not elastic.

        A policy is offered only its first, its latest and its least size. `largest_start` has all.
        """
        spec = self._prepared.jobs[request.id]
        gpus = gpus_of(ran.placement)
        if request.id not in self._jobs:
            if not self._is_on or not spec.is_moldable or request.pinned:
                return None
            kind = self._prepared.site.kind_of(nodes_of(ran.placement))
            kinds = tuple(each for each in request.kinds if each[1] & kind.nodes)
            sizes = _sizes(spec, gpus, kind)
            run_ns = dict(request.estimates)[gpus]
            self._jobs[request.id] = _Resizable(request._replace(kinds=kinds), sizes, run_ns, gpus)
        job = self._jobs[request.id]
        offered = sorted({job.sizes[0], gpus, job.sizes[-1]}, reverse=True)
        return job.request._replace(estimates=tuple(self._estimate(job, each) for each in offered))

    def largest_start(self, partition: Partition, request: Request, free: FreeGpus) -> Start | None:
        """Place a job at the largest of its sizes that the nodes, its limits and the caps allow."""
        job = self._jobs[request.id]
        within = ~(self._pool.out_of_use | self._pool.claimed)
        most_gpus = sum(free_gpus(free, nodes & within) for _, nodes in request.kinds)
        for gpus in job.sizes:
            if gpus > most_gpus:
                continue
            sized = partition.queue.admit(request._replace(estimates=(self._estimate(job, gpus),)))
            if not sized:
                continue
            placement = self._prepared.placer(free, sized, gpus, within)
            if placement and not (self._budget and self._budget.overfull(sized, placement)):
                return sized, placement
        return None

    def stop_one_to_grow(self, partition: Partition) -> None:
        """Stop a job that would gain from restarting on more GPUs. It then goes first."""
        waiting = partition.queue.requests
        if waiting and waiting[0].requeued:  # a job that is down comes before one that is slow
            return
        for running in self.shrunk.values():
            if running.request.nodes & partition.nodes and self._should_grow(partition, running):
                self._runner.stop_to_grow(running.job)
                return

    def _should_grow(self, partition: Partition, running: RunningJob) -> bool:
        training = self._runner.running[running.job]
        if training.stop_reason or not training.plan.checkpoints:
            return False
        job = self._jobs[running.job]
        request = job.request._replace(estimates=running.request.estimates, requeued=True)
        eligible = self._eligibility.to_queue(partition, request)
        if not eligible:
            return False
        with self._as_if_ended(running):
            free = release(self._pool.free, running.placement)
            start = self.largest_start(partition, eligible, free)
        if not start or gpus_of(start[1]) <= job.gpus:
            return False
        placement = self._pool.stand_ins.on_nodes(start[1])
        return self._growth_pays(training, self._prepared.plan(training.job, placement))

    def _growth_pays(self, training: Training, grown: JobPlan) -> bool:
        """Compare the restart with the time saved until the job ends, or is expected to fail.

        After a failure it takes the free nodes at no further cost.
        """
        plan = training.plan
        assert plan.checkpoints and self._prepared.scenario.failures
        if grown.cut_off or not grown.checkpoints:
            return False
        restart_ns = self._prepared.scenario.failures.restart_ns
        cost_ns = plan.checkpoints.write.alone_ns + restart_ns + grown.checkpoints.read.alone_ns

        progress = training.progress
        # A job that is fast-forwarded has done more than it has counted.
        uncounted_ns = training.env.now_ns - max(progress.last_end_ns, training.attempt.start_ns)
        left_ns = (plan.iterations - progress.done) * plan.period_ns - uncounted_ns
        nodes = nodes_of(training.attempt.placement).bit_count()
        horizon_ns = min(left_ns, self._node_mtbf_s * SECOND / nodes)
        return horizon_ns * (1 - grown.period_ns / plan.period_ns) > cost_ns

    @contextmanager
    def _as_if_ended(self, running: RunningJob) -> Iterator[None]:
        """Leave a job out of its limits and of the power budget for a moment."""
        request, placement = running.request, running.placement
        if request.quota:
            count_job(request.quota, -1, gpus_of(placement))
        if self._budget:
            self._budget.set_load(running.job)
        yield
        if request.quota:
            count_job(request.quota, +1, gpus_of(placement))
        if self._budget:
            self._budget.set_load(running.job, placement, self._budget.gpu_w(request, placement))

    def _estimate(self, job: _Resizable, gpus: int) -> Size:
        retries = self._runner.retries.get(job.request.id)
        share_left = retries.share_left if retries else 1
        return gpus, scaled(job.run_ns, share_left * job.sizes[0] / gpus)


def _sizes(job: Job, first_gpus: int, kind: NodeKind) -> list[int]:
    """List the sizes at which a job can go on, from its first size down.

    It loses whole nodes. A model loses whole replicas, and must keep its batch and fit in memory.
    """
    step = kind.gpus_per_node
    layout = job.layout_on(first_gpus, kind) if job.profile.model else None
    if layout and step % shrinking_step(layout):
        step = shrinking_step(layout)
    sizes = {*range(first_gpus, job.least_gpus - 1, -step), *job.sizes}

    def is_possible(gpus: int) -> bool:
        if not layout:
            return True
        if gpus % shrinking_step(job.layout_on(job.size_at_least(gpus), kind)):
            return False
        smaller = job.layout_on(gpus, kind)
        return smaller.global_batch == layout.global_batch and memory(smaller).share <= 1

    return sorted(
        (gpus for gpus in sizes if gpus <= first_gpus and is_possible(gpus)), reverse=True
    )
