"""Estimates of step time for a table of training runs, each alone on a non-blocking fat tree."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from twin.importers.benchmarks.training_runs import Setup, TrainingRun, read_runs
from twin.models.llm import counts
from twin.models.llm.collectives import FatTree, Price
from twin.models.llm.layout import ModelLayout
from twin.models.llm.memory import memory
from twin.models.llm.placed import Wiring
from twin.models.llm.planning import lay_out, layout_warnings
from twin.models.llm.search import fastest_layouts
from twin.models.llm.segments import segment_sizes
from twin.models.llm.step import step
from twin.network.hosts import inner_links
from twin.network.topology import board_mesh
from twin.policies.power.loops import limited_speed
from twin.scenario.catalog import CATALOG, GPUS_PER_NODE
from twin.scenario.cluster import Gpu
from twin.scenario.fabric import Fabric
from twin.scenario.fields import KeyedError
from twin.study.prepare.model_jobs import warning_about

_MEMORY_ALLOWANCE = 2.0  # 8-bit optimizers and offloading can halve the memory that a run needs
_BYTES_PER_GIGABIT = 1e9 / 8
_NO_BATCH_WARNING = "has no global_batch, so about four million tokens are assumed."
_NO_BOARD_WARNING = "has more GPUs in a node than their links can join, so a switch is assumed."


@dataclass(frozen=True)
class Case:
    """All that a run's step time depends on."""

    layout: ModelLayout
    price: Price  # gives the time of each collective
    speed: float  # as a share of the GPU's full speed


def estimate(path: Path) -> dict[str, Any]:
    """Estimate each run of a table. Return each row's figures as `runs`, and `warnings`."""
    runs, warnings = read_runs(path)
    figures = []
    ids_by_doubt = defaultdict[str, list[str]](list)
    for run in runs:
        case = case_of(run)
        figures.append({"id": run.id, **_figures(case, run.setup)})
        if run.setup.parallel == "auto":
            figures[-1]["parallel"] = "auto"
        for doubt in layout_warnings(case.layout):
            ids_by_doubt[doubt].append(run.id)
        if CATALOG[run.setup.gpu].is_never_built_with(_Machine(run.setup).gpus_per_node):
            ids_by_doubt[_NO_BOARD_WARNING].append(run.id)
        if run.setup.global_batch is None:
            ids_by_doubt[_NO_BATCH_WARNING].append(run.id)
    for doubt, ids in ids_by_doubt.items():
        warnings.append(warning_about("run", ids, doubt))
    return {"runs": figures, "warnings": warnings}


def case_of(run: TrainingRun) -> Case:
    """Lay out a run's model on its GPUs. An error names the run's row."""
    setup = run.setup
    machine = _Machine(setup)
    try:
        speed = _speed(setup.gpu, setup.power_limit_w)
        if setup.parallel == "auto":
            layout = fastest_layouts(setup, setup.gpus, setup.gpu, machine.wiring, speed)[0].layout
        else:
            layout = lay_out(setup, setup.gpus, setup.gpu, _MEMORY_ALLOWANCE)
    except KeyedError as error:
        raise run.row.error(error.keys, error) from None
    return Case(layout, machine.wiring(layout), speed)


class _Machine:
    """The nodes of a run, of which there are as many as its best placement needs."""

    def __init__(self, setup: Setup) -> None:
        self._hardware = hardware = CATALOG[setup.gpu]
        self.gpus_per_node = setup.gpus_per_node or hardware.gpus_per_node
        nodes_per_domain = setup.nodes_per_domain or hardware.nodes_per_rack(self.gpus_per_node)
        fabric = Fabric(nodes_per_domain=nodes_per_domain)
        self._mesh = board_mesh(fabric.catalog_board(setup.gpu, self.gpus_per_node))
        self._nodes_per_domain = 1 if self._mesh else nodes_per_domain
        self._gpu_nic_bytes_per_s = hardware.nic_bytes_per_s * hardware.nics / GPUS_PER_NODE
        if setup.node_net_gbps:
            node_bytes_per_s = setup.node_net_gbps * _BYTES_PER_GIGABIT
            self._gpu_nic_bytes_per_s = node_bytes_per_s / self.gpus_per_node

    def wiring(self, layout: ModelLayout) -> Wiring:
        """Fill each NVLink domain with whole segments of the job, as placement does."""
        sizes = segment_sizes(layout, self.gpus_per_node, self._nodes_per_domain)
        domain_gpus = self.gpus_per_node * self._nodes_per_domain
        gpus_per_host = domain_gpus - domain_gpus % max(sizes, default=1)
        full_hosts, rest = divmod(layout.gpus, gpus_per_host)
        hosts = []
        if full_hosts:
            hosts.append(replace(self._host(gpus_per_host), count=full_hosts))
        if rest:
            hosts.append(replace(self._host(rest), first_rank=layout.gpus - rest, count=1))
        return Wiring(tuple(hosts))

    def _host(self, gpus: int) -> FatTree:
        nvlink_bytes_per_s = self._hardware.nvlink_bytes_per_s
        mesh = inner_links(self._mesh, gpus, nvlink_bytes_per_s)
        return FatTree(gpus, nvlink_bytes_per_s, gpus * self._gpu_nic_bytes_per_s, mesh=mesh)


def _speed(name: str, limit_w: float | None) -> float:
    """Find the speed at which a GPU's draw meets its limit, as under `power.gpu_limit`."""
    gpu = Gpu.model_validate(name)
    floor_w = gpu.communication_power_w
    if limit_w is not None and limit_w <= floor_w:
        cause = f"is {limit_w:g}, but {name} is taken to draw over {floor_w:g} W at any speed."
        remedy = "Give a higher limit for one GPU in watts, or leave it empty."
        raise KeyedError("power_limit", cause, remedy)
    return limited_speed(gpu, limit_w)


def _figures(case: Case, setup: Setup) -> dict[str, Any]:
    layout = case.layout
    times = step(layout, case.price, case.speed)
    step_s = times.step_s + setup.host_s + setup.copy_s
    return {
        "step_s": step_s,
        "compute_s": times.compute_s,
        "bubble_s": times.bubble_s,
        "communication_s": times.communication_s,
        "mfu": layout.mfu(step_s),
        "tokens_per_s": layout.tokens_per_step / step_s,
        "memory_bytes": memory(layout).total_bytes,
        "checkpoint_bytes": counts.checkpoint_bytes(layout.model),
        "layout": layout.choices,
    }
