"""What a fabric offers one job, and what one of its collectives then costs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from twin.core.errors import some
from twin.network.sharing import Link, Loads


class Border(NamedTuple):
    """The way in and out of some of a job's GPUs."""

    inside: int  # GPUs
    capacity: float
    link: Link = ("", 0)  # of an uplink
    peers: int = 2  # switches of its tier that have part of the job


class Reach(NamedTuple):
    """Rates are bytes per second; those of the bounds count the array's bytes."""

    gpus: int
    cut_set: float
    tree_packing: float
    limit: tuple[Link, ...]  # the links of the limiting cut, if they are outside the nodes
    hops: int  # between the farthest two GPUs
    hosts: int
    per_host: int  # the most
    nvlink: float  # the cut-set of one host's GPUs alone
    nvls: float = 0.0  # the efficiency of its switch at reducing, if it can
    nics: float = 0.0  # of the weakest host, with every NIC held to the slowest that works
    outlets: tuple[Border, ...] = ()  # the NICs of each distinct host
    uplinks: tuple[Border, ...] = ()
    # On direct links: each collective's traffic for one byte, and the links' capacities.
    routed: Mapping[str, Loads] = {}
    capacities: Mapping[Link, float] = {}

    def named(self, names: Mapping[Link, Link]) -> "Reach":
        """With other names for its uplinks."""
        return self._replace(
            limit=tuple(sorted(names[link] for link in self.limit)),
            uplinks=tuple(border._replace(link=names[border.link]) for border in self.uplinks),
            capacities={names[link]: rate for link, rate in self.capacities.items()},
        )

    def in_words(self, limit: tuple[Link, ...]) -> str:
        """What limits it, given its `limit` by name."""
        if limit:
            return some(map(link_name, limit))
        outlet = min((border.capacity for border in self.outlets), default=math.inf)
        return "a host's NICs" if outlet <= self.cut_set * (1 + 1e-9) else "links within a host"


def link_name(link: Link) -> str:
    first, second = link
    return f"{first} → {second}" if isinstance(second, str) else f"{first} {second} uplink"


class Cost(NamedTuple):
    """A collective waits `latency_s`, and then moves its bytes at `rate` unless others slow it."""

    latency_s: float
    rate: float
    traffic: Loads  # on each link outside the nodes, for one byte

    def time_s(self, size: float) -> float:
        return self.latency_s + size / self.rate
