"""`twin inspect`: recognise a file by its content, and say what is in it."""

import os
from pathlib import Path
from typing import Any

from twin.core.errors import InputError
from twin.importers.profiles import job_profile, torch_trace
from twin.importers.registry import find_format, open_file


def inspect(path: Path) -> dict[str, Any]:
    """Read a file of any known format, and return its kind, its main figures and warnings."""
    if os.path.isdir(path):  # noqa: PTH112 - it does not raise on a name that is too long
        return {"kind": torch_trace.KIND, **job_profile.summarize(torch_trace.read_folder(path))}
    file = open_file(path)
    file_format = find_format(file.text)
    if file_format is None:
        remedy = (
            "Give a job trace, a PyTorch profiler trace, a Hugging Face config.json, a log of "
            "requests, faults, power or step times, a topology, or the output of nccl-tests or "
            "nvidia-smi topo -m. For a table of jobs, name the columns submit, gpus and duration."
        )
        raise InputError("its format is not one that twin knows.", remedy, str(path))
    content = file_format.read(file)
    return {"kind": file_format.kind, **file_format.summarize(content)}
