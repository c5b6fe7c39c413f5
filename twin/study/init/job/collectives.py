"""A traced job's collectives: sizes that the fabric's model scales, and a fixed remainder.

A collective's kernel also waits for the slowest rank. That wait would be a wrong guide to the
links' rate, so what the model does not explain is added, and not made a factor.
"""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from twin.core.errors import InputError
from twin.core.time import SECOND
from twin.core.units import seconds
from twin.importers.profiles.job_profile import JobProfile
from twin.policies.placement.packing import all_free
from twin.scenario.document import Document
from twin.scenario.scenario import from_document
from twin.study.init.draft import Draft, present
from twin.study.init.job.values import rounded_size, rounded_time, share
from twin.study.run import prepare

_TRIAL_BYTES = 1e9  # any size will do, since a collective's time is linear in it
_HARDWARE_KEYS = ("gpu", "nodes", "gpus_per_node", "groups")


def collective_keys(profile: JobProfile, job: Mapping[str, Any], draft: Draft) -> dict[str, Any]:
    """The keys with which the job communicates for as long as it did, on the draft's cluster."""
    measured_s = fmean(each.collective_s for each in profile.ranks)
    if not measured_s:
        return _keys_for_more_gpus(profile, job["gpus"], draft)
    hidden_s = measured_s - profile.part_s("communication")
    overlap = share(hidden_s, profile.part_s("compute"))
    if any(each.has_subgroups for each in profile.ranks):
        draft.not_modelled.append(
            "Collectives among only some of the ranks, as in tensor or pipeline parallelism. Their"
            " time is kept, but not their sizes. To try other layouts, give a config.json instead."
        )
    straggler = profile.straggler()
    if straggler:
        draft.not_modelled.append(
            f"The straggler, rank {straggler.rank}. The wait for it counts as communication."
        )
    keys = _sizes_and_overhead(profile, measured_s, job, draft) if job["gpus"] > 1 else {}
    if not keys:
        keys = {"communication": rounded_time(measured_s)}
        draft.not_modelled.append("How communication changes with gpus. It is a fixed time.")
    return keys | present(overlap=overlap or None)


def _keys_for_more_gpus(profile: JobProfile, gpus: int, draft: Draft) -> dict[str, Any]:
    """A job on one GPU has no collectives yet. On more, it would all-reduce its gradients."""
    gradient_bytes = profile.ranks[0].gradient_bytes
    if gpus == 1 and gradient_bytes:
        draft.guessed.append("On more GPUs, the job all-reduces its gradients after its compute.")
        return {"allreduce": rounded_size(gradient_bytes)}
    draft.not_modelled.append(
        "Communication, as the trace has none. Before you raise gpus, add allreduce: the size of"
        " the gradients."
    )
    return {}


def _sizes_and_overhead(
    profile: JobProfile, measured_s: float, job: Mapping[str, Any], draft: Draft
) -> dict[str, str]:
    """Empty if no size fits, because the model's latency alone exceeds the measured time."""
    sizes = profile.collective_bytes or {"allreduce": _TRIAL_BYTES}
    modelled_s = _modelled_s(sizes, job, draft)
    if profile.collective_bytes and modelled_s <= measured_s:
        overhead_s = measured_s - modelled_s
        if overhead_s > modelled_s:
            draft.guessed.append(
                f"The fabric's model explains {seconds(modelled_s)} of the {seconds(measured_s)}"
                " in collectives. The rest counts as waiting for other ranks, the same on more"
                " GPUs. If your links are slower instead, larger jobs take longer than twin says."
            )
        return _size_keys(sizes, 1) | {"collective_overhead": rounded_time(overhead_s)}

    moving_s = _modelled_s({kind: 2 * size for kind, size in sizes.items()}, job, draft)
    moving_s -= modelled_s
    latency_s = modelled_s - moving_s
    if measured_s <= latency_s or moving_s <= 0:
        return {}
    factor = (measured_s - latency_s) / moving_s
    if profile.collective_bytes:
        draft.guessed.append(
            f"The collectives have {factor:.0%} of their traced sizes, which would take"
            f" {seconds(modelled_s)} on this fabric and took {seconds(measured_s)}. Your links are"
            " faster, or the collectives join only some of the ranks."
        )
    else:
        draft.guessed.append(
            "The trace has no sizes of collectives among all ranks, so allreduce is the size that"
            " takes the measured time. That includes waits for other ranks, so the time on more"
            " GPUs comes out too long. Record with record_shapes=True."
        )
    return _size_keys(sizes, factor)


def _size_keys(sizes: Mapping[str, float], factor: float) -> dict[str, str]:
    return {kind: rounded_size(factor * size) for kind, size in sizes.items()}


def _modelled_s(sizes: Mapping[str, float], job: Mapping[str, Any], draft: Draft) -> float:
    """The time of these collectives, for the job alone on the cluster's nodes.

    The draft's switches are left out. They have no oversubscription, so they change only latency.
    """
    hardware = {key: draft.get(f"cluster.{key}") for key in _HARDWARE_KEYS}
    trial_job = {**job, **{kind: f"{size:.0f} B" for kind, size in sizes.items()}}
    trial = Document(draft.out, {"cluster": hardware, "jobs": [trial_job]}, text="{}")
    try:
        prepared = prepare(from_document(trial))
    except InputError as error:  # its line would be that of a file which is not written
        cause = f"the trace gives a scenario in which {error.cause}"
        raise InputError(cause, error.remedy, str(draft.out)) from None
    placement = prepared.placer(all_free(prepared.site), prepared.requests[0], job["gpus"], -1)
    assert placement  # an admitted job fits the empty cluster
    collective = prepared.plan(prepared.jobs[0], placement).collective
    return collective.alone_ns / SECOND if collective else 0.0
