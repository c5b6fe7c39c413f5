"""What a fabric offers one job, and what one of its collectives then costs."""

from collections.abc import Mapping
from typing import NamedTuple

from twin.core.errors import first_few
from twin.network.mesh_rates import InnerLinks
from twin.network.sharing import Link, Loads


class RateBounds(NamedTuple):
    """The two bounds on the rate of an all-reduce, in bytes of the array per second."""

    cut_set: float
    tree_packing: float


class Border(NamedTuple):
    """The way in and out of some of a job's GPUs: a host's NICs, or a switch's uplink."""

    inside: int  # GPUs
    capacity: float  # bytes per second, one way
    link: Link = ("", 0)  # if it is an uplink
    peers: int = 2  # the switches of its tier that have part of the job
    copies: int = 1  # the hosts that it stands for

    def limits(self, cut_set: float) -> bool:
        """Whether this border is a limiting cut of a job with this cut-set bound."""
        return self.capacity <= cut_set * (1 + 1e-9)


class Reach(NamedTuple):
    """The network as one job sees it from its GPUs: its rates, its distances and its borders.

    Rates are in bytes per second. Those of the bounds count the bytes of the array.
    """

    gpus: int
    cut_set: float
    tree_packing: float
    limit: tuple[Link, ...]  # the links of the limiting cut, if they are outside the nodes
    hops: int  # between the two GPUs that are farthest apart
    hosts: int
    per_host: int  # the most GPUs on one host
    nvlink: float  # the least cut-set of one host's GPUs alone
    nvls: float = 0.0  # the efficiency of a host's NVSwitch at reducing; 0 if it cannot
    nics: float = 0.0  # of the weakest host, with every NIC held to the slowest that works
    outlets: tuple[Border, ...] = ()  # the NICs of each distinct host
    uplinks: tuple[Border, ...] = ()
    routed: Mapping[str, Loads] = {}  # on direct links: each collective's traffic for one byte
    capacities: Mapping[Link, float] = {}
    meshes: Mapping[int, InnerLinks] = {}  # of hosts that have no switch, by their number of GPUs

    def named(self, names: Mapping[Link, Link]) -> "Reach":
        """Return a copy with other names for the uplinks."""
        return self._replace(
            limit=tuple(sorted(names[link] for link in self.limit)),
            uplinks=tuple(border._replace(link=names[border.link]) for border in self.uplinks),
            capacities={names[link]: rate for link, rate in self.capacities.items()},
        )

    def describe_limit(self, limit: tuple[Link, ...]) -> str:
        """Describe what limits the job, given the real names of the links in its `limit`."""
        if limit:
            return first_few(map(link_name, limit))
        if any(outlet.limits(self.cut_set) for outlet in self.outlets):
            return "a host's NICs"
        return "links within a host"


def link_name(link: Link) -> str:
    """Name a direct link or an uplink for a reader.

    >>> link_name(("a", "b")), link_name(("leaf", 3))
    ('a → b', 'leaf 3 uplink')
    """
    first, second = link
    if isinstance(second, str):
        return f"{first} → {second}"
    return f"{first} {second} uplink"


class Cost(NamedTuple):
    """The cost of a collective: it waits `latency_s`, and then moves its bytes at `rate`."""

    latency_s: float
    rate: float  # in bytes per second, unless other jobs slow it
    traffic: Loads  # on each link outside the nodes, for one byte

    def time_s(self, size: float) -> float:
        """Compute the time for this many bytes, with no other traffic."""
        return self.latency_s + size / self.rate
