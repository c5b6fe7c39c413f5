"""The bounds and the reach of a job's shape, by the quickest exact method."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from twin.network.bounds import solve, too_large
from twin.network.graph import Network
from twin.network.hosts import Host
from twin.network.mesh_rates import InnerLinks
from twin.network.reach import Border, RateBounds, Reach
from twin.network.sharing import Link
from twin.network.switched import tree_bounds
from twin.network.switched.graph import switched_graph
from twin.network.switched.shapes import HostGroup, Shape, Switch, hosts_under, shape_of
from twin.network.switched.tree_bounds import Branch

_CACHED_SHAPES = 4096  # more take memory, and save solving a shape again
_SAME_RATE = 1e-9  # relative


@lru_cache(maxsize=_CACHED_SHAPES)
def reach_of(groups: tuple[HostGroup, ...], rails: int, nvls: float) -> Reach:
    """Compute the reach of a job on these hosts, under leaves that have this many rails."""
    shape, uplinks = shape_of(groups, rails)
    bounds = shape_bounds(shape)
    hosts = Counter[Host]()
    for host, count, _ in groups:
        hosts[host] += count

    nic_bytes_per_s = 0.0
    outlets: tuple[Border, ...] = ()
    if hosts.total() > 1:
        nic_bytes_per_s = min(map(_evenly_used_nic_bytes_per_s, hosts))
        outlets = tuple(
            Border(len(host.gpus), host.nic_bytes_per_s, copies=count)
            for host, count in hosts.items()
        )
    capacities: dict[Link, float] = {}
    if uplinks:
        capacities = {link: rate for _, _, path in groups for link, rate in path}
    crossed_tiers = {uplink.link[0] for uplink in uplinks}
    return Reach(
        gpus=sum(len(host.gpus) * count for host, count in hosts.items()),
        cut_set=bounds.cut_set,
        tree_packing=bounds.tree_packing,
        limit=tuple(uplink.link for uplink in uplinks if uplink.limits(bounds.cut_set)),
        hops=2 + 2 * len(crossed_tiers),
        hosts=hosts.total(),
        per_host=max(len(host.gpus) for host in hosts),
        nvlink=min(host_bounds(host).cut_set for host in hosts),
        nvls=nvls,
        nics=nic_bytes_per_s,
        outlets=outlets,
        uplinks=tuple(uplinks),
        capacities=capacities,
        meshes=meshes_of(hosts),
    )


def meshes_of(hosts: Iterable[Host]) -> dict[int, InnerLinks]:
    """Collect the links of the hosts that have no switch, by their number of GPUs."""
    return {len(host.gpus): host.mesh for host in hosts if host.mesh}


def host_bounds(host: Host) -> RateBounds:
    """Compute the bounds among one host's GPUs alone. They are infinite for a single GPU."""
    if len(host.gpus) > 1:
        return shape_bounds(host)
    return RateBounds(math.inf, math.inf)


@lru_cache(maxsize=_CACHED_SHAPES)
def shape_bounds(shape: Shape) -> RateBounds:
    """Compute the bounds of a job of two GPUs or more."""
    if isinstance(shape, Host) and not shape.mesh:  # a star on a plain switch
        gpus = len(shape.gpus)
        rate = shape.nvlink_bytes_per_s
        return RateBounds(rate, rate * gpus / (2 * (gpus - 1)))
    if isinstance(shape, Switch) and _has_equivalent_tree(shape):
        found = _bounds_as_a_tree(shape)
        if found:
            return found
    network = Network.of(switched_graph(shape))
    bounds = solve(network)
    if bounds.standing != "optimal":
        raise too_large(network)
    return RateBounds(bounds.cut.rate, bounds.rate)


def _bounds_as_a_tree(spine: Switch) -> RateBounds | None:
    """Compute the bounds with a switch in each host; None if a mesh may have other bounds.

    A mesh is no slower than a switch at the rate of its cut-set, and no faster than one at the
    rate of its best-linked GPU. If the two give the same bounds, those are the mesh's too.
    """
    at_least = _tree_bounds(spine, _least_nvlink_bytes_per_s)
    if not any(host.mesh for host, _ in hosts_under(spine)):
        return at_least
    at_most = _tree_bounds(spine, lambda host: host.most_nvlink_bytes_per_s)
    for low, high in zip(at_least, at_most, strict=True):
        if not math.isclose(low, high, rel_tol=_SAME_RATE):
            return None
    return at_least


def _tree_bounds(spine: Switch, nvlink_of: Callable[[Host], float]) -> RateBounds:
    root = _without_stem(_as_tree(spine, nvlink_of, holds_whole_job=True))
    return RateBounds(tree_bounds.cut_set(root), tree_bounds.tree_packing(root))


def _least_nvlink_bytes_per_s(host: Host) -> float:
    if host.mesh:
        return host_bounds(host).cut_set
    return host.nvlink_bytes_per_s


def _evenly_used_nic_bytes_per_s(host: Host) -> float:
    """The host's NIC total, with every NIC held to the slowest that works."""
    working = [gpu.nic_bytes_per_s for gpu in host.gpus if gpu.nic_bytes_per_s]
    return len(working) * min(working, default=0.0)


def _has_equivalent_tree(spine: Switch) -> bool:
    """Whether `_as_tree` has the same bounds. Slow NVLink, uneven NICs or rails can lower them."""
    hosts = {host for host, _ in hosts_under(spine)}
    if not all(map(_acts_as_one_switch, hosts)):
        return False
    if _rails_per_leaf(spine) == 1:
        return True
    # The rails act as one switch if all hosts are equal, with as many GPUs on each rail.
    if len(hosts) > 1:
        return False
    gpus_per_rail = Counter(gpu.position for gpu in hosts.pop().gpus)
    return len(set(gpus_per_rail.values())) == 1


def _acts_as_one_switch(host: Host) -> bool:
    """Whether the host's NICs are equal, and each GPU can reach them all at their rate."""
    nic_rates = {gpu.nic_bytes_per_s for gpu in host.gpus}
    if len(nic_rates) > 1:
        return False
    return len(host.gpus) == 1 or _least_nvlink_bytes_per_s(host) >= max(nic_rates)


def _rails_per_leaf(switch: Switch) -> int:
    first_child, _ = switch.children[0]
    if isinstance(first_child, Switch):
        return _rails_per_leaf(first_child)
    return switch.rails


def _as_tree(switch: Switch, nvlink_of: Callable[[Host], float], holds_whole_job: bool) -> Branch:
    """Make a tree in which each host is a switch, and a GPU's NVLink and NIC are one link to it."""
    uplink_rate = math.inf if holds_whole_job else switch.uplink_bytes_per_s
    has_one_child = [count for _, count in switch.children] == [1]
    used_rails = 1
    branches = []
    for child, count in switch.children:
        if isinstance(child, Switch):
            branches.append((_as_tree(child, nvlink_of, holds_whole_job and has_one_child), count))
            continue
        gpus = len(child.gpus)
        nic_rate = child.gpus[0].nic_bytes_per_s
        used_rails = min(switch.rails, len({gpu.position for gpu in child.gpus}))
        if has_one_child:  # its NICs lead only to the uplink, so they are no faster than that
            rail_rate = uplink_rate / switch.rails
            if switch.rails > 1:
                rail_rate /= gpus / used_rails  # the GPUs on one rail share it
            nic_rate = min(nic_rate, rail_rate)
        gpu = Branch(nvlink_of(child) + nic_rate)
        branches.append((Branch(gpus * nic_rate, ((gpu, gpus),)), count))
    return Branch(uplink_rate * used_rails / switch.rails, tuple(branches))


def _without_stem(root: Branch) -> Branch:
    """Descend to the first switch at which the tree branches. No traffic goes above it."""
    while [count for _, count in root.children] == [1]:
        root, _ = root.children[0]
    return root
