"""Adds the job of a PyTorch profiler trace to a draft, so that a run reproduces its mean step."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from twin.core.errors import counted
from twin.core.text import InputFile
from twin.core.units import seconds
from twin.importers.profiles import torch_trace
from twin.importers.profiles.job_profile import JobProfile
from twin.study.init.draft import Draft, Source, present
from twin.study.init.job.collectives import collective_keys
from twin.study.init.job.hardware import add_hardware
from twin.study.init.job.values import rounded_time, share

JOB_NAME = "train"

_ITERATIONS = 1000  # so many that the wait for the first batch does not show in the mean step
_ASSUMED_WORKERS = 4
# Of a step. A loader with workers that is waited for less keeps up, and only hands batches over.
_STARVED_SHARE = 0.02
_COMMENTS = {
    "gpus": "with more, each computes as much, and only the collectives change",
    "host": "the GPU waits for launches; profiling makes this longer",
    "copy_input": "the share that brings the batch from the host",
    "overlap": "the share of the compute that runs beside communication",
    "collective_overhead": "measured, less the fabric's model; it does not scale",
}


def _add(files: Sequence[InputFile], draft: Draft) -> None:
    profile = torch_trace.read_traces(files)
    job: dict[str, Any] = {"name": JOB_NAME, "gpus": profile.world_size or 1}
    job |= add_hardware(profile, draft)
    job |= {"iterations": _ITERATIONS, "compute": rounded_time(profile.part_s("compute"))}
    job |= _host_side_keys(profile, draft)
    job |= collective_keys(profile, job, draft)
    draft.append("jobs", job)
    index = len(draft.get("jobs")) - 1
    draft.comments |= {("jobs", index, key): text for key, text in _COMMENTS.items() if key in job}
    what = f"the job {JOB_NAME}, on {counted(job['gpus'], 'GPU')}, with a step of"
    what += f" {seconds(profile.step_s)}"
    if len(files) > 1:
        what += f", the mean of this trace and {len(files) - 1:,} more"
    draft.took(files[0].path, f"{what}.")
    draft.not_modelled.append("Reads from storage, checkpoints and failures. A trace shows none.")
    draft.warnings += profile.warnings


def _host_side_keys(profile: JobProfile, draft: Draft) -> dict[str, Any]:
    host_s = profile.part_s("host")
    wait_s = profile.part_s("data_wait")
    data = None
    if not any(each.loader_has_workers for each in profile.ranks):
        if wait_s:
            data = {"workers": 0, "cpu": rounded_time(wait_s)}
            draft.guessed.append("The wait for data is CPU time, and none of it is storage's.")
    elif profile.shares["data_wait"] < _STARVED_SHARE:
        host_s += wait_s
        draft.not_modelled.append(
            f"The loader, which keeps up. The wait for it, {seconds(wait_s)}, is part of host."
        )
    else:  # the workers together deliver one batch in each step
        data = {"workers": _ASSUMED_WORKERS, "cpu": rounded_time(_ASSUMED_WORKERS * profile.step_s)}
        draft.guessed.append(
            f"The loader has {_ASSUMED_WORKERS} workers, and their CPU time, not storage, holds up"
            " the GPU. Set data.workers to your num_workers, and data.cpu to that many steps."
        )
    copy_s = profile.part_s("copy")
    input_copy_s = fmean(each.input_copy_s for each in profile.ranks)
    return present(
        host=rounded_time(host_s),
        copy=rounded_time(copy_s),
        copy_input=share(input_copy_s, copy_s) if copy_s else None,
        data=data,
    )


SOURCE = Source(
    description="a PyTorch profiler trace, or one for each rank",
    recognises=lambda file: torch_trace.is_trace(file.text),
    add=_add,
)
