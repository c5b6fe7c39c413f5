"""Bounds on the rate of an all-reduce, for a graph, a node or a scenario; and their proofs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from twin.core import masks
from twin.core.errors import InputError
from twin.core.text import read_text
from twin.importers.topology import topo_matrix, tree_files
from twin.importers.topology.node_link import is_node_link, read_node_link
from twin.network import verifier
from twin.network.bounds import Bounds, proof, solve
from twin.network.graph import Network, Topology
from twin.network.reach import Reach
from twin.network.topology import mesh_graph
from twin.policies.placement.packing import all_free
from twin.policies.scheduling.admission import PreparedRun
from twin.results.folder import write_new
from twin.results.record import damaged, read_json
from twin.scenario.document import Document
from twin.scenario.paths import find_scenario
from twin.scenario.scenario import Scenario, load, located
from twin.scenario.site import Placement, nodes_of
from twin.study.run import fabric_errors_located, prepare

_ALWAYS_PROVED_SIZE = 4_000  # terminals times links: about a second's work
_MAYBE_BLACKWELL_NVLINKS = 18  # Hopper and Blackwell both have so many, at different rates
_WARNING_BY_STANDING = {
    "best_found": "With reducing switches the best packing is hard to find. This rate is"
    " achievable, but other trees may do better.",
    "guaranteed": "The graph is too large or too slow for the LP. This rate is the floor that"
    " theory guarantees, half the cut-set; the LP's may be up to twice as high.",
}


class _PlacedJob(NamedTuple):
    name: str
    gpus: int
    placement: Placement
    reach: Reach


def bounds(source: str | Path, overrides: Mapping[str, object], out: Path | None) -> dict[str, Any]:
    """Find the bounds for a node-link graph, an `nvidia-smi topo -m` matrix or a scenario.

    The proof is written to `out`. For a scenario, it is the proof for the slowest job.
    """
    path = find_scenario(source)
    text = read_text(path)
    if topo_matrix.is_topo_matrix(text):
        return _node_bounds(path, text, out)
    if tree_files.is_tree_file(text):
        remedy = "Name it as fabric.file in a scenario, and give that to twin bounds."
        raise InputError("it gives no link rates or GPUs.", remedy, str(path))
    document = Document.read(path)
    if is_node_link(document):
        return _graph_bounds(path, read_node_link(document.overridden(overrides)), [], out)
    return _scenario_bounds(load(source, overrides), out)


def verify(path: Path) -> dict[str, Any]:
    """Check a stored proof, and return the rates that it proves."""
    remedy = "Restore it, or write it again with twin bounds --proof."
    document = read_json(path, remedy)
    try:
        faults = verifier.faults(document)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error, remedy) from None
    if faults:
        raise InputError(f"the proof fails: {faults[0]}.", "Do not rely on its bounds.", str(path))
    rates = {key: rate for key, rate in document.items() if key.endswith("_per_s")}
    return {**rates, "verified_trees": len(document["trees"])}


def _node_bounds(path: Path, text: str, out: Path | None) -> dict[str, Any]:
    wiring = topo_matrix.read_topo_matrix(path, text)
    if wiring.gpus < 2:
        raise InputError("it has one GPU.", "An all-reduce needs two participants.", str(path))
    warnings = list(wiring.warnings)
    if any(links >= _MAYBE_BLACKWELL_NVLINKS for _, _, links, _ in wiring.mesh):
        warnings.append("Each NVLink counts as 25 GB/s. On Blackwell GPUs, double the rates.")
    graph = mesh_graph(wiring.mesh, topo_matrix.NVLINK_BYTES_PER_S)
    return _graph_bounds(path, graph, warnings, out)


def _graph_bounds(
    path: Path, graph: Topology, warnings: list[str], out: Path | None
) -> dict[str, Any]:
    verified_trees = None
    try:
        network = Network.of(graph)
        found = solve(network)
        is_small = len(network.terminals) * len(network.tails) <= _ALWAYS_PROVED_SIZE
        if out or (is_small and found.standing != "guaranteed"):
            verified_trees = _prove(found, out)
    except InputError as error:
        if error.place:
            raise
        raise error.at(str(path), "it") from None
    if found.standing in _WARNING_BY_STANDING:
        warnings = [*warnings, _WARNING_BY_STANDING[found.standing]]
    return {
        "cut_set_bytes_per_s": found.cut.rate,
        "tree_packing_bytes_per_s": found.rate,
        "standing": found.standing,
        "cut": network.ends(network.leaving(found.cut.inside)),
        "verified_trees": verified_trees,
        "warnings": warnings,
    }


def _scenario_bounds(scenario: Scenario, out: Path | None) -> dict[str, Any]:
    prepared = prepare(scenario)
    verified_trees = None
    with fabric_errors_located(scenario):
        jobs = _place_each_alone(prepared)
        if not jobs:
            cause = "hold none that fits the cluster and has two GPUs or more."
            raise located(scenario, ("jobs",), InputError(cause, "Add one."))
        descriptions = [_describe(job) for job in jobs]
        slowest = min(jobs, key=lambda job: job.reach.tree_packing)
        if out:
            graph = prepared.planner.routes.graph(slowest.placement)
            verified_trees = _prove(solve(Network.of(graph)), out)
    return {
        "cut_set_bytes_per_s": slowest.reach.cut_set,
        "tree_packing_bytes_per_s": slowest.reach.tree_packing,
        "jobs": descriptions,
        "verified_trees": verified_trees,
        "warnings": prepared.warnings,
    }


def _place_each_alone(prepared: PreparedRun) -> list[_PlacedJob]:
    """Place each job on the empty cluster. Leave out those that do not communicate."""
    free = all_free(prepared.site)
    jobs = []
    for request in prepared.requests_to_run:
        gpus, _ = request.estimates[0]
        placement = prepared.placer(free, request, gpus, -1)
        if not placement:
            continue
        reach = prepared.planner.routes.of(placement)
        if reach:
            jobs.append(_PlacedJob(prepared.jobs[request.id].name, gpus, placement, reach))
    return jobs


def _describe(job: _PlacedJob) -> dict[str, Any]:
    return {
        "name": job.name,
        "gpus": job.gpus,
        "nodes": masks.describe(nodes_of(job.placement)),
        "cut_set_bytes_per_s": job.reach.cut_set,
        "tree_packing_bytes_per_s": job.reach.tree_packing,
        "limit": job.reach.describe_limit(job.reach.limit),
    }


def _prove(found: Bounds, out: Path | None) -> int:
    """Build the proof, verify it and write it to `out`. Return its number of trees."""
    document = proof(found)
    faults = verifier.faults(document)
    if faults:
        raise InputError(f"gives a proof that fails: {faults[0]}.", "Do not rely on its bounds.")
    if out:
        write_new(out, json.dumps(document) + "\n")
    return len(document["trees"])
