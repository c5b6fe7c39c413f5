"""What one iteration of a job takes: its compute, collectives, loading and checkpoints."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from twin.core import masks
from twin.core.time import NEVER, SECOND
from twin.models.checkpointing import optimal_interval_s
from twin.models.imbalance import unevenness
from twin.models.job_plan import CheckpointPlan, JobPlan, Transfer
from twin.models.jobs import Job
from twin.models.llm import counts
from twin.models.llm.layout import ModelLayout
from twin.models.llm.placed import Wiring, place
from twin.models.transfers import Transfers
from twin.network import collectives
from twin.network.fabric import Routes
from twin.network.reach import Reach
from twin.network.sharing import Loads
from twin.scenario.job_io import PRESETS, Checkpoint
from twin.scenario.jobs import Profile
from twin.scenario.site import Placement, gpus_of, nodes_of

_PLACED_MODELS_KEPT = 1024


class _Work(NamedTuple):
    """An iteration's compute and collectives."""

    compute_ns: int
    bubble_ns: int = 0
    overlap_ns: int = 0
    collective: Transfer | None = None
    traffic: Loads = ()


class Risks(NamedTuple):
    """What can stop a job before its end, and so makes its checkpoints matter."""

    node_mtbf_s: float  # 0 if no node fails
    site_stops_jobs: bool  # by preemption, or at their time limit


class IterationModel:
    """Works out what one iteration of a job takes, on a given fabric and storage."""

    def __init__(
        self, routes: Routes, transfers: Transfers, slow_nodes: Mapping[int, float], risks: Risks
    ) -> None:
        self._site = routes.site
        self._routes = routes
        self._transfers = transfers
        self._slow_nodes = slow_nodes
        self._node_mtbf_s = risks.node_mtbf_s
        self._may_be_stopped = bool(risks.node_mtbf_s) or risks.site_stops_jobs
        # Profiles are slow to hash, so they go by identity; each entry keeps its own alive.
        self._layouts: dict[tuple[int, int, int], tuple[ModelLayout, Profile]] = {}
        self._place = lru_cache(maxsize=_PLACED_MODELS_KEPT)(
            lambda key, wiring, converged: place(self._layouts[key][0], wiring, converged)
        )

    def plan(self, job: Job, placement: Placement, reach: Reach | None) -> JobPlan:
        """The job's plan. It has no end, unless the job is a model with a number of tokens."""
        profile = job.profile
        ranks = gpus_of(placement)
        iterations = NEVER
        layout = None
        checkpoint_bytes = profile.checkpoint.size_bytes if profile.checkpoint else None
        if profile.model:
            layout, work = self._work_of_model(job, placement, reach)
            ranks = layout.dp
            if profile.tokens:
                iterations = layout.steps_for(profile.tokens)
            if checkpoint_bytes is None:
                checkpoint_bytes = counts.checkpoint_bytes(profile.model)
        else:
            work = self._work_as_given(job, placement, reach)
        read = self._read(job, placement)
        uneven = unevenness(profile.data, ranks) if profile.data else None
        slowest_rank = 1 + uneven.excess if uneven else 1.0  # its time, over the mean
        slowest_rank /= self._slowest_node_speed(placement)
        straggle_ns = round((work.compute_ns + work.bubble_ns) * (slowest_rank - 1))
        checkpoints = None
        if profile.checkpoint:
            checkpoints = self._checkpoints(profile.checkpoint, checkpoint_bytes or 0, placement)
        stretch = _stretch(job, placement)
        data = profile.data
        cpu_ns = round((data.cpu_ns or 0) * stretch) if data else 0
        workers = data.workers if data and data.workers else 1  # else the training process itself
        return JobPlan(
            iterations=iterations,
            tail_ns=0,
            compute_ns=work.compute_ns,
            straggle_ns=min(work.bubble_ns + straggle_ns, NEVER),
            uneven=uneven,
            collective=work.collective,
            overlap_ns=work.overlap_ns,
            reach=reach,
            limit=reach.limit if reach else (),
            traffic=work.traffic,
            read=read,
            prefetch=data.batches_ahead if data else 0,
            cpu_ns=cpu_ns,
            worker_turn_ns=cpu_ns // workers,
            copy_ns=_exposed_copy_ns(profile, stretch, work.compute_ns),
            host_ns=round((profile.host_ns or 0) * stretch),
            checkpoints=checkpoints,
            layout=layout,
        )

    def _slowest_node_speed(self, placement: Placement) -> float:
        if not self._slow_nodes:
            return 1
        nodes = nodes_of(placement)
        speeds = [speed for node, speed in self._slow_nodes.items() if nodes >> node & 1]
        return min(speeds, default=1)

    def _read(self, job: Job, placement: Placement) -> Transfer | None:
        """The read of one batch, if that takes any time."""
        data = job.profile.data
        if not data:
            return None
        size = data.read_bytes
        if size is None and data.preset:
            size = PRESETS[data.preset][0] * job.full_size
        if not size:
            return None
        read = self._transfers.storage_transfer("read", size, placement)
        return read if read.alone_ns else None

    def _work_as_given(self, job: Job, placement: Placement, reach: Reach | None) -> _Work:
        profile = job.profile
        stretch = _stretch(job, placement)
        compute_ns = profile.compute_ns or 0
        if not compute_ns and profile.data and profile.data.preset:
            _, older_gpu_ns, newer_gpu_ns = PRESETS[profile.data.preset]
            gpu = self._site.kind_of(nodes_of(placement)).gpu
            compute_ns = older_gpu_ns if gpu.base.startswith(("v100", "a100")) else newer_gpu_ns
        compute_ns = max(round(compute_ns * stretch), 1)
        overlap_ns = round(profile.overlap * compute_ns)
        if profile.communication_ns:
            fixed = Transfer(round(profile.communication_ns * stretch))
            return _Work(compute_ns, 0, overlap_ns, fixed)
        if not reach:
            return _Work(compute_ns)
        parts = []
        for kind, size in profile.collectives:
            size /= job.pace
            parts.append((size, collectives.cost(kind, size, reach, self._routes.spec)))
        collective, traffic = self._transfers.collective(parts, reach, placement)
        if profile.collective_overhead_ns:
            overhead_ns = round(profile.collective_overhead_ns / job.pace)
            collective = replace(collective, latency_ns=collective.latency_ns + overhead_ns)
        return _Work(compute_ns, 0, overlap_ns, collective, traffic)

    def _work_of_model(
        self, job: Job, placement: Placement, reach: Reach | None
    ) -> tuple[ModelLayout, _Work]:
        gpus = gpus_of(placement)
        kind = self._site.kind_of(nodes_of(placement))
        key = (id(job.profile), gpus, id(kind))
        if key not in self._layouts:
            self._layouts[key] = (job.layout_on(gpus, kind), job.profile)
        layout, _ = self._layouts[key]
        wiring = Wiring.of(reach, self._routes.spec.latency_ns / SECOND)
        placed = self._place(key, wiring, self._transfers.converged)
        if job.pace != 1:
            placed = placed.faster(job.pace)
        compute_ns = max(round(placed.step.compute_s * SECOND), 1)
        bubble_ns = round(placed.step.bubble_s * SECOND)
        overlap_ns = min(round(placed.hidden_s * SECOND), compute_ns)
        if not reach:
            return layout, _Work(compute_ns, bubble_ns, overlap_ns)
        collective, traffic = self._transfers.of_model(placed, reach, placement)
        return layout, _Work(compute_ns, bubble_ns, overlap_ns, collective, traffic)

    def _checkpoints(
        self, spec: Checkpoint, size: float, placement: Placement
    ) -> CheckpointPlan | None:
        """None if checkpoints neither cost time nor protect from anything."""
        nodes = nodes_of(placement)
        writers = placement
        if spec.mode == "single":
            first = 1 << masks.first(nodes)
            writers = tuple((gpus, first) for gpus, part in placement if part & first)
        write = self._transfers.storage_transfer("write", size, writers)
        if not (write.alone_ns or spec.asynchronous or self._may_be_stopped):
            return None
        copy_ns = None
        if spec.asynchronous:
            copy_ns = round(size / gpus_of(placement) / spec.host_copy_bytes_per_s * SECOND)
        read = Transfer(0)
        if self._may_be_stopped:
            read = self._transfers.storage_transfer("read", size, writers)
            if spec.reassembly_bytes_per_s:
                reassembly_ns = round(size / spec.reassembly_bytes_per_s * SECOND)
                read = replace(read, latency_ns=read.latency_ns + reassembly_ns)
        every_ns = spec.every_ns or NEVER
        if isinstance(every_ns, str):  # "optimal"
            if not self._node_mtbf_s:
                return None
            every_ns = self._optimal_interval_ns(write, copy_ns, nodes.bit_count())
        return CheckpointPlan(every_ns, spec.every_iterations or NEVER, write, read, copy_ns)

    def _optimal_interval_ns(self, write: Transfer, copy_ns: int | None, nodes: int) -> int:
        blocked_ns = write.alone_ns if copy_ns is None else copy_ns
        best_s = optimal_interval_s(blocked_ns / SECOND, self._node_mtbf_s / nodes)
        best_ns = min(round(best_s * SECOND), NEVER)
        if copy_ns is None:
            return best_ns
        return max(best_ns, write.alone_ns)  # a background write must end before the next


def _stretch(job: Job, placement: Placement) -> float:
    """The factor on a job's given times, for its pace and for having fewer than its most GPUs."""
    return job.full_size / gpus_of(placement) / job.pace


def _exposed_copy_ns(profile: Profile, stretch: float, compute_ns: int) -> int:
    """The copies, less the part of the input's copy that runs during compute."""
    copy_ns = (profile.copy_ns or 0) * stretch
    if profile.copy_overlap:
        input_share = 1.0 if profile.copy_input is None else profile.copy_input
        copy_ns -= min(input_share * copy_ns, compute_ns)
    return round(copy_ns)
