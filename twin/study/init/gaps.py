"""Fills in what a scenario needs and none of the user's files gave: work, nodes and a question."""

import math
from typing import Any

from twin.core.time import DAY
from twin.scenario.catalog import GPUS_PER_NODE
from twin.scenario.cluster import Cluster
from twin.scenario.site import Site
from twin.study.init.draft import Draft, present, time_text

_NODES = 16  # if nothing hints at the cluster's size
_LOAD = 0.8  # busy enough for a queue to form
_SIZES = {1: 40, 2: 15, 4: 15, 8: 20, 16: 6, 32: 4}  # each with its weight
_USERS = 20
_LONGEST_JOB_NS = DAY
_WAIT_QUESTION = "Why do jobs wait on this cluster, and what would shorten their waits?"


def fill_gaps(draft: Draft) -> None:
    if not (draft.get("cluster.nodes") or draft.get("cluster.groups")):
        _add_nodes(draft)
    if not (draft.get("trace") or draft.get("jobs")):
        _add_random_jobs(draft)
    if draft.get("trace") or draft.get("workload"):
        draft.set("question", _WAIT_QUESTION)
        draft.set("goal", "wait")


def _add_nodes(draft: Draft) -> None:
    jobs = draft.get("jobs") or []
    gpus_per_node = draft.get("cluster.gpus_per_node") or GPUS_PER_NODE
    nodes = sum(math.ceil(job["gpus"] / gpus_per_node) for job in jobs) or _NODES
    draft.set("cluster.nodes", nodes, "a guess")
    enough = ", enough for the jobs" if jobs else ""
    draft.guessed.append(f"No file shows the nodes, so there are {nodes:,}{enough}.")


def _add_random_jobs(draft: Draft) -> None:
    cluster = Cluster.model_validate(draft.get("cluster"))
    site = Site.of(cluster)
    pools = cluster.pools or {}
    kinds = []
    covered = 0
    for name in sorted(pools, key=lambda name: -site.gpus_in(site.pools[name])):
        new_nodes = site.pools[name] & ~covered
        if new_nodes:
            covered |= new_nodes
            kinds.append(_kind(site, name, site.gpus_in(new_nodes), pools[name].time_limit_ns))
    kinds = kinds or [_kind(site, None, site.gpus, None)]
    draft.set("workload", {"span": "7 d", "load": _LOAD, "kinds": kinds}, "made up")
    draft.guessed.append(
        f"There is no job history, so the jobs are made up: a week at {_LOAD:.0%} load. Their "
        "waits say nothing about yours. Give the output of sacct too."
    )


def _kind(site: Site, pool: str | None, gpus: int, limit_ns: int | None) -> dict[str, Any]:
    """Make up jobs that fit a pool, and whose work is in proportion to `gpus`."""
    allowed = site.allowed(pool, None)
    most_gpus = max(site.gpus_in(allowed & kind.nodes) for kind in site.kinds)
    sizes = {size: weight for size, weight in _SIZES.items() if size <= max(most_gpus / 4, 1)}
    mean_size = sum(size * weight for size, weight in sizes.items()) / sum(sizes.values())
    longest_ns = min(limit_ns or _LONGEST_JOB_NS, _LONGEST_JOB_NS)
    longest = time_text(longest_ns)
    return present(
        name=pool or "jobs",
        pool=pool,
        per_day=math.ceil(10 * gpus / mean_size * _LONGEST_JOB_NS / longest_ns),
        gpus=sizes,
        duration={
            "median": time_text(longest_ns // 12),
            "p90": time_text(longest_ns // 2),
            "max": longest,
        },
        users=_USERS,
        profile={"time_limit": longest},
    )
