"""Remedies in a job's training code. Each title names the PyTorch setting.

twin simulates the best case of each, since a job's keys do not say what else the change slows.
"""

import math
from collections.abc import Iterator

from twin.scenario.jobs import Profile
from twin.study.advice.remedy import Remedy
from twin.study.advice.run_facts import RunFacts

_WORKER_MARGIN = 2  # over the workers that just keep up, since real batches vary
_MOST_WORKERS = 64  # for each GPU; no common node has more cores
_LEAST_PREFETCH = 2  # PyTorch's default prefetch_factor
_BACKWARD_SHARE = 0.67  # of the compute: the backward pass does twice the forward pass's FLOPs
_LEAST_ALLREDUCE_SHARE = 0.25  # of the bytes sent; under FSDP only the loss and norms are reduced


def training_remedies(facts: RunFacts) -> Iterator[Remedy]:
    profiles = {
        facts.dotted(keys): value
        for keys, value in facts.values.items()
        if isinstance(value, Profile)
    }
    if facts.loses_time_to("data_wait"):
        yield _more_workers(facts, profiles)
    if facts.loses_time_to("copy"):
        yield _overlapped_copies(profiles)
    if facts.loses_time_to("communication"):
        yield _overlapped_allreduce(profiles)


def _more_workers(facts: RunFacts, profiles: dict[str, Profile]) -> Remedy:
    settings = {}
    counts = set()
    for key, profile in profiles.items():
        workers = _enough_workers(facts, profile)
        if workers and profile.data:
            counts.add(workers)
            settings[f"{key}.data.workers"] = workers
            if not profile.data.prefetch:
                settings[f"{key}.data.prefetch"] = _LEAST_PREFETCH
    count = " or ".join(map(str, sorted(counts)))
    title = f"add loader workers (DataLoader num_workers={count})"
    bound = "workers need free CPU cores, and can slow the process that launches the kernels"
    return Remedy("workers", title, settings, bound=bound)


def _enough_workers(facts: RunFacts, profile: Profile) -> int | None:
    """A power of two of workers that keeps up with the GPU, or None if more cannot help."""
    data = profile.data
    if not data or not (data.cpu_ns or data.workers == 0):
        return None
    workers = data.workers or 0
    if profile.compute_ns:
        least_step_ns = profile.compute_ns + (profile.host_ns or 0)
        needed = (data.cpu_ns or 0) / least_step_ns
    else:  # the step time follows from a model or a preset
        needed = max(workers, 1) * facts.speedup_for("data_wait")
    if workers and needed <= workers:
        return None
    wanted = max(_WORKER_MARGIN * needed, _WORKER_MARGIN)
    enough = min(1 << math.ceil(math.log2(wanted)), _MOST_WORKERS)
    return enough if enough > workers else None


def _overlapped_copies(profiles: dict[str, Profile]) -> Remedy:
    settings = {
        f"{key}.copy_overlap": True
        for key, profile in profiles.items()
        if profile.copy_ns and not profile.copy_overlap and profile.copy_input != 0
    }
    title = "overlap copies (pin_memory=True, non_blocking=True)"
    bound = "a copy hides behind compute only on a second CUDA stream"
    return Remedy("copies", title, settings, bound=bound)


def _overlapped_allreduce(profiles: dict[str, Profile]) -> Remedy:
    settings = {
        f"{key}.overlap": _BACKWARD_SHARE
        for key, profile in profiles.items()
        if _allreduce_matters(profile) and profile.overlap < _BACKWARD_SHARE
    }
    title = "overlap the all-reduce (DistributedDataParallel, bucket_cap_mb)"
    bound = "the backward pass hides neither the last bucket nor a job's other collectives"
    return Remedy("overlap", title, settings, bound=bound)


def _allreduce_matters(profile: Profile) -> bool:
    """`overlap` hides all of a job's collectives, which a faster all-reduce would not do."""
    sent_bytes = 2 * (profile.allreduce_bytes or 0)  # it reduces, and then gathers
    other_bytes = sum(size for kind, size in profile.collectives if kind != "allreduce")
    return sent_bytes > _LEAST_ALLREDUCE_SHARE * (sent_bytes + other_bytes)
