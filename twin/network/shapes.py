"""What a switched fabric offers a job depends on the job's shape, not on which switches it has."""

import math
from collections import Counter
from functools import lru_cache

from twin.network.reach import Border, Reach
from twin.network.sharing import Link
from twin.network.switched import Host, Switch, hosts_under, switched_bounds

# Equal hosts, how many, and the link and rate of each uplink above them, from the leaf's on.
Part = tuple[Host, int, tuple[tuple[Link, float], ...]]


def inner_bounds(host: Host) -> tuple[float, float]:
    return switched_bounds(host) if len(host.gpus) > 1 else (math.inf, math.inf)


def shape_of(parts: tuple[Part, ...], rails: int) -> tuple[Host | Switch, list[Border]]:
    """The job as a tree of switches, and the uplinks that its traffic crosses."""
    if len(parts) == 1 == parts[0][1]:
        return parts[0][0], []
    groups: dict[tuple[tuple[Link, float], ...], Counter[Host | Switch]] = {}
    for host, count, above in parts:
        groups.setdefault(above, Counter())[host] += count
    uplinks = []
    while () not in groups:
        below, groups = groups, {}
        for above, children in below.items():
            link, rate = above[0]
            switch = Switch(rate, tuple(sorted(children.items())), rails)
            groups.setdefault(above[1:], Counter())[switch] += 1
            if len(below) > 1:
                hosts = list(hosts_under(switch))
                used = len({position % rails for host, _ in hosts for position, _ in host.gpus})
                gpus = sum(len(host.gpus) * count for host, count in hosts)
                uplinks.append(Border(gpus, rate * used / rails, link, len(below)))
        rails = 1
    return Switch(math.inf, tuple(sorted(groups[()].items()))), uplinks


@lru_cache(maxsize=4096)
def reach_of(parts: tuple[Part, ...], rails: int, nvls: float) -> Reach:
    shape, uplinks = shape_of(parts, rails)
    hosts = Counter[Host]()
    for host, count, _ in parts:
        hosts[host] += count
    cut, packed = switched_bounds(shape)
    working = [[nic for _, nic in host.gpus if nic] for host in hosts]
    outward = [Border(len(host.gpus), sum(nic for _, nic in host.gpus)) for host in hosts]
    return Reach(
        sum(len(host.gpus) * count for host, count in hosts.items()),
        cut,
        packed,
        limit=tuple(border.link for border in uplinks if border.capacity <= cut * (1 + 1e-9)),
        hops=2 + 2 * len({border.link[0] for border in uplinks}),
        hosts=hosts.total(),
        per_host=max(len(host.gpus) for host in hosts),
        nvlink=min(inner_bounds(host)[0] for host in hosts),
        nvls=nvls,
        nics=min(len(nics) * min(nics, default=0) for nics in working) * (hosts.total() > 1),
        outlets=tuple(outward) if hosts.total() > 1 else (),
        uplinks=tuple(uplinks),
        capacities=dict(uplink for *_, above in parts for uplink in above) if uplinks else {},
    )
