"""The nodes of a cluster whose files do not list them, from the jobs that ran on it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate

import networkx as nx

from twin.core.errors import InputError, counted
from twin.importers.slurm.config import Node
from twin.importers.topology.host_list import expand
from twin.importers.traces.trace_job import TraceJob
from twin.scenario.catalog import GPUS_PER_NODE
from twin.scenario.cluster import MOST_NODES
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.draft import Draft

Partitions = dict[str, list[str]]  # the nodes of each

_MOST_GPUS_PER_NODE = 1024
_REMEDY = "For the real ones, give slurm.conf or the output of scontrol show node."


def guess_nodes(files: ClusterFiles, draft: Draft) -> tuple[dict[str, Node], Partitions]:
    """Guess the GPU nodes and the partitions. There are none if no file hints at any."""
    listed = {name: each.hosts for name, each in files.config.partitions.items()}
    runs = [run for run in files.history.runs if run.withdrawn_ns is None] if files.history else []
    if runs and all(run.hosts for run in runs):
        nodes, partitions = _from_node_lists(runs, listed, files)
        basis = "those that the jobs ran on"
        if listed:
            basis += ", and the others of their partitions"
    else:
        used = {run.pool for run in runs} & listed.keys() or listed.keys()
        hosts = [host for name in listed if name in used for host in listed[name] if host != "ALL"]
        basis = "those of the partitions"
        if not hosts and files.topology:
            hosts, basis = files.topology[1].hosts, "those of the topology"
        if hosts:
            nodes = dict.fromkeys(hosts, Node(_gpus_per_node(runs)))
        else:
            nodes, basis = _from_peak_use(runs, files), "the fewest that hold the busiest moment"
            if not any(run.start_ns for run in runs):
                basis += " if no job waited"
        partitions = listed
    if nodes:
        gpus = sum(node.gpus for node in nodes.values())
        draft.guessed.append(
            f"The cluster has {counted(len(nodes), 'node')} with {counted(gpus, 'GPU')}: {basis}. "
            f"Every wait depends on this. {_REMEDY if files.is_slurm else 'Correct it.'}"
        )
    return nodes, {
        name: list(nodes) if "ALL" in each else each for name, each in partitions.items()
    }


def _from_node_lists(
    runs: Sequence[TraceJob], listed: Partitions, files: ClusterFiles
) -> tuple[dict[str, Node], Partitions]:
    """Take the nodes that jobs ran on. Partitions that shared one are taken to share all."""
    assert files.trace
    place = f"{files.trace[0]}, NodeList"
    hosts_in = cache(lambda host_list: expand(host_list, place))
    on_host: dict[str, list[TraceJob]] = {}
    for run in runs:
        for host in hosts_in(run.hosts):
            on_host.setdefault(host, []).append(run)
    sharing: nx.utils.UnionFind[str] = nx.utils.UnionFind()
    for of_host in on_host.values():
        sharing.union(*{run.pool or "" for run in of_host})

    # The nodes of one type in one set of partitions are taken to be as large as the largest.
    kinds = {
        host: (sharing[each[0].pool or ""], _usual_type(each)) for host, each in on_host.items()
    }
    sizes: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for host, of_host in on_host.items():
        shares = ((run, run.gpus // len(hosts_in(run.hosts))) for run in of_host)
        largest = max(math.ceil(run.gpus / len(hosts_in(run.hosts))) for run in of_host)
        on_one_node = ((run, gpus) for run, gpus in shares if not run.earlier_attempts)
        size = max(sizes[kinds[host]], largest, _peak(on_one_node))
        sizes[kinds[host]] = min(size, _MOST_GPUS_PER_NODE)
    nodes = {host: Node(sizes[kind], kind[1]) for host, kind in kinds.items()}

    partitions = dict(listed)
    for pool in dict.fromkeys(run.pool for run in runs if run.pool):
        seen = [host for host, (shared, _) in kinds.items() if shared == sharing[pool]]
        partitions.setdefault(pool, seen)
        for host in partitions[pool]:
            if seen and host != "ALL":
                nodes.setdefault(host, nodes[seen[0]])
    return nodes, partitions


def _from_peak_use(runs: Sequence[TraceJob], files: ClusterFiles) -> dict[str, Node]:
    """Make up as many nodes of each GPU type as its jobs held at one time."""
    by_type: dict[str | None, list[TraceJob]] = {}
    usual_type = next(iter(_usual_type(runs)), None)
    for run in runs:
        by_type.setdefault(run.gpu_type or usual_type, []).append(run)
    nodes: dict[str, Node] = {}
    for gpu_type, of_type in by_type.items():
        size = _gpus_per_node(of_type)
        # A job that needs several nodes has them whole.
        held = (
            (run, run.gpus if run.gpus < size else -(-run.gpus // size) * size) for run in of_type
        )
        count = math.ceil(_peak(held) / size)
        if count > MOST_NODES:
            assert files.trace
            cause = f"its jobs would need over {MOST_NODES:,} nodes."
            raise InputError(cause, "Check its column of GPUs.", str(files.trace[0]))
        node = Node(size, (gpu_type,) if gpu_type else (), is_named=False)
        nodes |= {f"{gpu_type or 'node'}-{number}": node for number in range(count)}
    return nodes


def _usual_type(runs: Sequence[TraceJob]) -> tuple[str, ...]:
    types = Counter(run.gpu_type for run in runs if run.gpu_type)
    return tuple(gpu_type for gpu_type, _ in types.most_common(1))


def _gpus_per_node(runs: Sequence[TraceJob]) -> int:
    """The most GPUs that a job had on a node, if a job on several nodes shows that to be all."""
    shares = [(math.ceil(run.gpus / run.nodes), run.nodes > 1) for run in runs if run.nodes]
    most, has_several_nodes = max(shares, default=(GPUS_PER_NODE, False))
    return min(most if has_several_nodes else max(most, GPUS_PER_NODE), _MOST_GPUS_PER_NODE)


def _peak(held: Iterable[tuple[TraceJob, int]]) -> int:
    """The most GPUs that jobs held at one time, in their last attempts."""
    changes = []
    for run, gpus in held:
        changes += [(run.end_ns - run.duration_ns, gpus), (run.end_ns, -gpus)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
