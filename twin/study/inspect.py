"""`twin inspect`: recognise a file by its content, and say what is in it."""

from pathlib import Path
from typing import Any

from twin.core.errors import InputError
from twin.core.text import read_file
from twin.importers.profiles.torch_trace import is_profile, read_profile
from twin.importers.registry import PROFILER_TRACE, find_format


def inspect(path: Path) -> dict[str, Any]:
    """Read a file of any known format, and return its kind, its main figures and warnings."""
    if is_profile(path):
        return {"kind": PROFILER_TRACE.kind, **PROFILER_TRACE.summarize(read_profile(path))}
    if path.is_dir():
        remedy = "Give a file, or the folder that holds a .json or .json.gz trace of each rank."
        raise InputError("this folder has no readable profiler trace.", remedy, str(path))
    file = read_file(path)
    file_format = find_format(file.text)
    if file_format is None:
        remedy = (
            "Give a job trace, a PyTorch profiler trace, a log of requests, faults, power or step "
            "times, a topology, or the output of nccl-tests or nvidia-smi topo -m. For a table of "
            "jobs, name the columns submit, gpus and duration."
        )
        raise InputError("its format is not one that twin knows.", remedy, str(path))
    content = file_format.read(file)
    return {"kind": file_format.kind, **file_format.summarize(content)}
