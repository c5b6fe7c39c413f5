"""The outside formats that twin recognises by their content.

To add a format, write its detector, reader and summary in one module, and list them here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from twin.core.text import InputFile, read_file
from twin.importers import model_config
from twin.importers.benchmarks import limit_sweep, nccl_log, step_log
from twin.importers.profiles import job_profile, torch_trace
from twin.importers.telemetry import power_log
from twin.importers.topology import (
    host_table,
    node_link,
    switch_tree,
    topo_matrix,
    topology_conf,
    topology_yaml,
)
from twin.importers.traces import demand, fault_log, job_trace

Content = TypeVar("Content")


@dataclass(frozen=True)
class Format(Generic[Content]):
    """An outside format: how to recognise a file of it, read it, and say what is in it."""

    kind: str  # its name for users; a summary may give a more exact one under "kind"
    detect: Callable[[str], bool]  # takes the file's text
    read: Callable[[InputFile], Content]
    summarize: Callable[[Content], dict[str, Any]]  # includes a list of "warnings"


def _by_text(read: Callable[[Path, str], Content]) -> Callable[[InputFile], Content]:
    """Adapt the reader of a format that is never Parquet."""
    return lambda file: read(file.path, file.text)


# The first that fits is taken, so the formats with looser detectors come last.
FORMATS: tuple[Format[Any], ...] = (
    Format(
        "Hugging Face model config",
        model_config.is_model_config,
        _by_text(model_config.read_model_config),
        model_config.summarize,
    ),
    Format(
        "nvidia-smi topo -m",
        topo_matrix.is_topo_matrix,
        _by_text(topo_matrix.read_topo_matrix),
        topo_matrix.summarize,
    ),
    Format(
        "Slurm topology.conf",
        topology_conf.is_topology_conf,
        _by_text(topology_conf.read_topology_conf),
        switch_tree.summarize,
    ),
    Format(
        "Slurm topology.yaml",
        topology_yaml.is_topology_yaml,
        _by_text(topology_yaml.read_topology_yaml),
        switch_tree.summarize,
    ),
    Format(
        "nccl-tests log", nccl_log.is_nccl_log, _by_text(nccl_log.read_nccl_log), nccl_log.summarize
    ),
    Format(
        "table of hosts and switches",
        host_table.is_host_table,
        host_table.read_host_table,
        switch_tree.summarize,
    ),
    Format(torch_trace.KIND, torch_trace.is_trace, torch_trace.read_trace, job_profile.summarize),
    Format(
        "node-link graph",
        node_link.is_node_link_json,
        _by_text(node_link.read_node_link_text),
        node_link.summarize,
    ),
    Format("fault log", fault_log.is_fault_log, fault_log.read_fault_log, fault_log.summarize),
    Format("job trace", job_trace.is_trace, job_trace.read_trace, job_trace.summarize),
    Format(
        "sweep of the power limit",
        limit_sweep.is_limit_sweep,
        limit_sweep.read_limit_sweeps,
        limit_sweep.summarize,
    ),
    Format("log of step times", step_log.is_step_log, step_log.read_step_log, step_log.summarize),
    Format("power log", power_log.is_power_log, power_log.read_power_log, power_log.summarize),
    Format("demand", demand.is_demand, demand.read_demand, demand.summarize),
)


def open_file(path: Path) -> InputFile:
    """Read a file for `find_format`: whole, or only its start if its reader streams it."""
    return torch_trace.head_of_trace(path) or read_file(path)


def find_format(text: str) -> Format[Any] | None:
    """Recognise the format of a file from its text."""
    return next((each for each in FORMATS if each.detect(text)), None)
