"""The nodes on which a traced job runs: the cluster's, or else just enough of the trace's kind."""

from typing import Any

from twin.core.errors import InputError, counted
from twin.importers.profiles.job_profile import JobProfile
from twin.importers.slurm.gpu_types import catalog_gpus
from twin.scenario.accelerators import GIB
from twin.scenario.catalog import CATALOG, DEFAULT_GPU
from twin.scenario.cluster import MOST_NODES, Cluster
from twin.scenario.site import Site
from twin.study.init.draft import Draft


def gpus_by_name(draft: Draft) -> dict[str, int]:
    """For each GPU of the draft's cluster, the most that one job can get. Empty if it has none."""
    if not (draft.get("cluster.nodes") or draft.get("cluster.groups")):
        return {}
    site = Site.of(Cluster.model_validate(draft.get("cluster")))
    kinds = sorted(site.kinds, key=lambda kind: site.gpus_in(kind.nodes))
    return {kind.gpu.base: site.gpus_in(kind.nodes) for kind in kinds}


def add_hardware(profile: JobProfile, draft: Draft) -> dict[str, Any]:
    """Add nodes if the draft has none. Return the job's keys that choose among the nodes."""
    gpus = profile.world_size or 1
    memory_bytes = profile.ranks[0].gpu_memory_bytes or 0
    suggested = catalog_gpus(f"{profile.gpu} {round(memory_bytes / GIB)}GB")
    available = gpus_by_name(draft)
    if not available:
        _add_nodes(profile, suggested, draft)
        return {}
    large_enough = [name for name, count in available.items() if count >= gpus]
    if not large_enough:
        cause = (
            f"the traced job has {counted(gpus, 'GPU')}, but the cluster has only"
            f" {max(available.values()):,} of one kind."
        )
        raise InputError(cause, "Give the trace without the cluster's files.", str(draft.out))
    gpu = next((name for name in suggested if name in large_enough), large_enough[-1])
    if gpu not in suggested:
        draft.warnings.append(
            f"The job runs on {gpu}, with the times that were measured on"
            f" {profile.gpu or 'a GPU that the trace does not name'}. twin does not convert them."
        )
    return {"gpu": gpu} if len(available) > 1 else {}


def _add_nodes(profile: JobProfile, suggested: tuple[str, ...], draft: Draft) -> None:
    gpus = profile.world_size or 1
    gpu = suggested[0] if suggested else DEFAULT_GPU
    if suggested:
        draft.guessed.append(f"{profile.gpu} is the catalog's {gpu}, with its links and power.")
    else:
        draft.guessed.append(
            f"{gpu} stands in for {profile.gpu or 'the unnamed GPU'}. The times are yours, but its"
            " links and power are not."
        )
    most_in_node = profile.ranks[0].gpus_in_node or 1
    if most_in_node == 1:  # a launcher often hides the other GPUs from a process
        most_in_node = CATALOG[gpu].gpus_per_node
    gpus_per_node = max(size for size in range(1, most_in_node + 1) if gpus % size == 0)
    nodes = gpus // gpus_per_node
    if nodes > MOST_NODES:
        cause = f"the trace's world_size, {gpus:,}, needs over {MOST_NODES:,} nodes."
        raise InputError(cause, "Give the trace as PyTorch wrote it.", str(draft.out))
    draft.set("cluster.gpu", gpu)
    draft.set("cluster.nodes", nodes, "just enough for the job; raise it with the job's gpus")
    comment = ""
    if gpus_per_node < most_in_node:
        comment = f"the job's part of a node; for a larger job, set {most_in_node}"
    draft.set("cluster.gpus_per_node", gpus_per_node, comment)
    if nodes > 1:
        draft.guessed.append(f"Nodes have {counted(gpus_per_node, 'GPU')}, on a full-rate fabric.")
