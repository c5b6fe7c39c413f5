"""Adds a job that trains the model of a Hugging Face config.json to a draft."""

import math
from collections.abc import Sequence
from pathlib import Path

from twin.core.errors import counted
from twin.core.text import InputFile
from twin.importers.model_config import is_model_config, read_model_config
from twin.models.llm import counts
from twin.scenario.accelerators import ACCELERATORS
from twin.scenario.catalog import DEFAULT_GPU, GPUS_PER_NODE
from twin.scenario.model import is_config_name
from twin.scenario.paths import is_file
from twin.study.init.draft import Draft, Source, present
from twin.study.init.job import profile
from twin.study.init.job.hardware import gpus_by_name

_ITERATIONS = 100
# 16 for the weights, gradients and optimizer state, and the rest for activations and replicas.
_MEMORY_BYTES_PER_PARAMETER = 40


def _add(files: Sequence[InputFile], draft: Draft) -> None:
    if any(job["name"] == profile.JOB_NAME for job in draft.get("jobs") or ()):
        for file in files:
            draft.took(file.path, "nothing, as the trace has the job's measured times.")
        return
    available = gpus_by_name(draft)
    gpu = max(available, key=available.__getitem__, default=DEFAULT_GPU)
    if not available:
        draft.set("cluster.gpu", gpu, "a guess")
    for number, file in enumerate(files, start=1):
        name = "llm" if len(files) == 1 else f"llm{number}"
        model_type, model = read_model_config(file.path, file.text)
        parameters = counts.parameters(model)
        gpus = _enough_gpus(parameters, gpu, available.get(gpu))
        job = present(
            name=name,
            gpus=gpus,
            gpu=gpu if len(available) > 1 else None,
            iterations=_ITERATIONS,
            model=_config_path(file, name, draft),
            parallel="auto",
        )
        draft.append("jobs", job)
        size = f"{parameters / 1e9:,.1f} billion parameters"
        draft.took(file.path, f"the job {name}, a {model_type} model of {size}.")
        draft.guessed.append(
            f"The job {name} has {counted(gpus, f'{gpu} GPU')}, and the default batch. Set its"
            " gpus, seq_len and global_batch, and tokens in place of iterations."
        )


def _enough_gpus(parameters: int, gpu: str, most_gpus: int | None) -> int:
    """A power of two of GPUs that holds the model with room to spare, if the cluster has them."""
    needed = _MEMORY_BYTES_PER_PARAMETER * parameters / ACCELERATORS[gpu].memory_bytes
    exponent = math.ceil(math.log2(max(needed, GPUS_PER_NODE)))
    if most_gpus:
        exponent = min(exponent, most_gpus.bit_length() - 1)
    return 1 << exponent


def _config_path(file: InputFile, job_name: str, draft: Draft) -> Path:
    """The config or, if a scenario could not name it, a copy beside the scenario."""
    if is_config_name(file.path) and is_file(file.path):
        return file.path
    copy = draft.out.parent / f"{draft.out.stem}-{job_name}.json"
    draft.side_files[copy] = file.text
    return copy


SOURCE = Source(
    description="a Hugging Face config.json",
    recognises=lambda file: is_model_config(file.text),
    add=_add,
)
