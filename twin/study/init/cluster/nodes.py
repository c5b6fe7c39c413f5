"""The cluster's GPU nodes: their hardware, their numbers and their groups."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from twin.core.errors import InputError, counted, first_few
from twin.importers.slurm.config import Node
from twin.importers.slurm.gpu_types import catalog_gpus
from twin.scenario.catalog import CATALOG, DEFAULT_GPU
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.guessed_nodes import guess_nodes
from twin.study.init.draft import Draft


@dataclass
class Machines:
    """The GPU nodes, in the order in which the scenario numbers them."""

    nodes: dict[str, Node] = field(default_factory=dict)
    partitions: dict[str, set[str]] = field(default_factory=dict)  # those that have GPU nodes
    groups: dict[str, list[str]] = field(default_factory=dict)  # empty if all nodes are alike


def add_nodes(files: ClusterFiles, draft: Draft) -> Machines:
    """Add the nodes that have GPUs. Where no file lists them, guess them from the others."""
    nodes = files.config.nodes
    partitions = {name: each.hosts for name, each in files.config.partitions.items()}
    if nodes:
        nodes = _with_gpus(files, draft)
    else:
        nodes, partitions = guess_nodes(files, draft)
    if not nodes:
        return Machines()
    machines = Machines({host: nodes[host] for host in _ordered(nodes, files)})
    for name, hosts in partitions.items():
        if with_gpus := nodes.keys() & hosts:
            machines.partitions[name] = with_gpus
    gpus = _catalog_gpus(files, machines, draft)
    _add_hardware(machines, gpus, draft)
    cpus = [node.cpus for node in nodes.values() if node.cpus]
    if cpus:
        mean = round(sum(cpus) / len(cpus), 2)
        draft.set("cluster.cpus_per_node", int(mean) if mean.is_integer() else mean)
    return machines


def _with_gpus(files: ClusterFiles, draft: Draft) -> dict[str, Node]:
    nodes = files.config.nodes
    with_gpus = {host: node for host, node in nodes.items() if node.gpus}
    if not with_gpus:
        path = next(path for path, lines in files.config.contents.items() if lines["nodename"])
        remedy = "Add Gres=gpu:COUNT to the GPU nodes, or give the output of scontrol show node."
        raise InputError("none of its nodes has GPUs.", remedy, str(path))
    without = [host for host in nodes if host not in with_gpus]
    if without:
        draft.not_modelled.append(
            f"{counted(len(without), 'node')} without GPUs ({first_few(without)}), and the "
            "jobs without GPUs, though Slurm counts them in fair share and in a job's size."
        )
    mixed = [host for host, node in with_gpus.items() if len(node.gpu_types) > 1]
    if mixed:
        draft.not_modelled.append(
            f"Several GPU types, or MIG slices, in one node ({first_few(mixed)}). Each counts as "
            "a whole GPU of the node's most numerous type."
        )
    return with_gpus


def _ordered(nodes: dict[str, Node], files: ClusterFiles) -> list[str]:
    """Order the nodes by their switches or, as Slurm does, by their names."""
    by_name = sorted(nodes, key=_natural_order)
    if not files.topology:
        return by_name
    _, tree = files.topology
    return list(dict.fromkeys([*(host for host in tree.hosts if host in nodes), *by_name]))


def _natural_order(host: str) -> list[str]:
    """Put n2 before n10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", host)]


def _type_of(node: Node) -> str:
    """The type in a node's Gres, or else a feature that names a GPU."""
    return next(iter([*node.gpu_types, *filter(catalog_gpus, node.features)]), "")


def _catalog_gpus(files: ClusterFiles, machines: Machines, draft: Draft) -> dict[str, str]:
    """Choose a catalog GPU for each type. They differ if they can, so jobs keep to theirs."""
    types = Counter(_type_of(node) for node in machines.nodes.values())
    traced = {run.gpu_type for run in files.history.runs} - {None} if files.history else set()
    gpus: dict[str, str] = {}
    for gpu_type in sorted(types, key=lambda each: len(catalog_gpus(each)) or len(CATALOG)):
        name = gpu_type
        if len(types) == 1 and len(traced) == 1:
            name = gpu_type or str(next(iter(traced)))
        suggested = catalog_gpus(name)
        candidates = suggested or (DEFAULT_GPU, *CATALOG)
        gpu = next((each for each in candidates if each not in gpus.values()), candidates[0])
        if gpu in gpus.values():
            draft.not_modelled.append(f"The difference between {name} and other {gpu} GPUs.")
        gpus[gpu_type] = gpu
        if not name:
            draft.guessed.append(f"GPUs of no stated type are {gpu}. That sets power, not waits.")
        elif not suggested:
            draft.guessed.append(
                f"The catalog has no {name}, so {gpu} stands in. Its power and speed are not yours."
            )
        elif name != gpu:
            draft.guessed.append(f"The GPU type {name} is the catalog's {gpu}.")
    if len(set(gpus.values())) > 1 and files.trace:
        of_nodes = set(machines.nodes.values())
        by_type = {name: gpus[_type_of(node)] for node in of_nodes for name in node.gpu_types[1:]}
        by_type |= {name: gpu for name, gpu in gpus.items() if name}
        draft.set(
            "trace.gpu_types", {name: by_type[name] for name in sorted(by_type.keys() & traced)}
        )
    return gpus


def _add_hardware(machines: Machines, gpus: dict[str, str], draft: Draft) -> None:
    """Add the nodes, as groups if they differ in their GPUs or their partitions."""

    def hardware(host: str) -> dict[str, Any]:
        node = machines.nodes[host]
        return {"gpu": gpus[_type_of(node)], "gpus_per_node": node.gpus}

    def likeness(host: str) -> tuple[object, ...]:
        return hardware(host), [host in hosts for hosts in machines.partitions.values()]

    runs = [list(hosts) for _, hosts in groupby(machines.nodes, likeness)]
    firsts = [hardware(hosts[0]) for hosts in runs]
    shared = {
        key: value for key, value in firsts[0].items() if all(each[key] == value for each in firsts)
    }
    for key, value in shared.items():
        draft.set(f"cluster.{key}", value)
    is_named = machines.nodes[runs[0][0]].is_named
    if len(runs) == 1:
        draft.set("cluster.nodes", len(runs[0]), _span(runs[0]) if is_named else "a guess")
        return
    for hosts, keys in zip(runs, firsts, strict=True):
        own = {key: value for key, value in keys.items() if key not in shared}
        name = hosts[0].replace(".", "-")  # a dot would split the key in --set
        machines.groups[name] = hosts
        group = {"name": name, "nodes": len(hosts), **own}
        draft.append("cluster.groups", group, _span(hosts) if is_named and hosts[1:] else "")


def _span(hosts: list[str]) -> str:
    if len(hosts) > 2 and hosts == sorted(hosts, key=_natural_order):
        return f"{hosts[0]} to {hosts[-1]}"
    return first_few(hosts)
