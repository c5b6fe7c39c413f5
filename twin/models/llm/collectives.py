"""The kinds of collective, and the time that one takes on a fat tree."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from twin.network.mesh_rates import InnerLinks, sending_rate

Kind = Literal["allreduce", "reduce_scatter", "all_gather", "all_to_all", "point_to_point"]

_CACHED_CUTS = 4096  # a search for a layout asks about a few hundred


class Routing(NamedTuple):
    """How tokens choose their experts: at random, but within a few of the experts' groups."""

    experts_per_token: int
    groups: int = 1
    groups_per_token: int = 1

    def merged_share(self, expert_share: float) -> float:
        """The share of the bytes for some of the experts that is left if a token goes there once.

        >>> Routing(experts_per_token=2).merged_share(0.5)
        0.75
        """
        any_expert_chosen = 1 - (1 - expert_share) ** self.experts_per_token
        any_group_chosen = self.groups_per_token * max(expert_share, 1 / self.groups)
        return min(any_expert_chosen, any_group_chosen) / (self.experts_per_token * expert_share)


class Group(NamedTuple):
    """A process group: `ranks` GPUs that are `stride` apart in the job's order.

    All such groups of the job run their collective at once.
    """

    ranks: int
    stride: int
    routing: Routing | None = None  # of an all-to-all that sends a token to each place only once

    @property
    def span(self) -> int:
        """The size of the block of consecutive GPUs that `stride` such groups fill."""
        return self.ranks * self.stride

    def merged_share(self, ranks: int) -> float:
        """The share of an all-to-all's bytes for so many ranks that must travel to their place."""
        if not self.routing:
            return 1.0
        return self.routing.merged_share(ranks / self.ranks)


Price = Callable[[Kind, float, Group], float]
"""Gives the seconds for one collective of a size in bytes.

The size is the whole buffer of one rank, as nccl-tests counts it: after gathering, and before
scattering. In point_to_point, each rank sends that much to the next.
"""


def _phases(kind: Kind) -> int:
    """An all-reduce is a reduce-scatter and then an all-gather."""
    return 2 if kind == "allreduce" else 1


def sent_bytes(kind: Kind, size_bytes: float, ranks: int) -> float:
    """The bytes that each rank sends in one collective."""
    if kind == "point_to_point":
        return size_bytes
    return _phases(kind) * size_bytes * (ranks - 1) / ranks


def _hops(kind: Kind, ranks: int) -> int:
    if kind == "point_to_point":
        return 1
    return _phases(kind) * (ranks - 1).bit_length()


@dataclass(frozen=True)
class FatTree:
    """A `Price` for ring collectives on equal hosts, whose GPUs share their NICs evenly.

    A host is a node, or an NVLink domain of several. The hosts hold consecutive ranks.
    """

    gpus_per_host: int  # that the job holds
    nvlink_bytes_per_s: float  # of one GPU
    host_bytes_per_s: float  # of those GPUs' NICs
    efficiency: float = 0.9  # the share of the line rate that is achieved
    latency_s: float = 5e-6  # per hop
    mesh: InnerLinks = ()  # if given, these links replace the host's switch
    first_rank: int = 0
    count: int | None = None  # of the hosts; by default, as many as the job needs

    def __call__(self, kind: Kind, size_bytes: float, group: Group) -> float:
        if group.ranks == 1:
            return 0.0
        latency_s = _hops(kind, group.ranks) * self.latency_s
        return latency_s + size_bytes * self.seconds_per_byte(kind, group)

    def seconds_per_byte(self, kind: Kind, group: Group) -> float:
        """The time that each byte of a collective takes on the slowest link."""
        if group.ranks == 1:
            return 0.0
        nvlink_s = 0.0
        if self.gpus_per_host >= 2 * group.stride:
            nvlink_bytes = sent_bytes(kind, 1.0, group.ranks) * group.merged_share(1)
            nvlink_s = nvlink_bytes / self._nvlink_rate(kind, group)
        # A group has only the NICs of its own GPUs, so its smallest part is the slowest.
        smallest = min((min(parts) for parts in self._cut_parts(group)), default=0)
        nic_s = 0.0
        if smallest:
            nic_bytes_per_s = self.host_bytes_per_s / self.gpus_per_host
            nic_s = _nic_bytes(kind, 1.0, group, smallest) / nic_bytes_per_s
        return max(nvlink_s, nic_s) / self.efficiency

    def leaving_bytes(self, kind: Kind, size_bytes: float, group: Group) -> float:
        """The bytes that leave the busiest host while all such groups run one collective."""
        by_host = (
            sum(gpus * _nic_bytes(kind, size_bytes, group, gpus) for gpus in parts)
            for parts in self._cut_parts(group)
        )
        return max(by_host, default=0.0)

    def _nvlink_rate(self, kind: Kind, group: Group) -> float:
        """The bytes per second that a GPU sends to the others of its group in the host."""
        if self.mesh:
            return sending_rate(self.mesh, kind, group.ranks, group.stride)
        return self.nvlink_bytes_per_s

    def _cut_parts(self, group: Group) -> frozenset[tuple[int, ...]]:
        return _cut_parts(self.gpus_per_host, self.first_rank, self.count, group.span)


@lru_cache(maxsize=_CACHED_CUTS)
def _cut_parts(
    gpus: int, first_rank: int, hosts: int | None, span: int
) -> frozenset[tuple[int, ...]]:
    """Find the parts of blocks of `span` ranks that a host has, if the rest is on other hosts.

    Only the blocks at a host's two ends can be cut. Hosts with equal parts are listed once.

    >>> sorted(_cut_parts(gpus=72, first_rank=0, hosts=2, span=64))
    [(8,), (56, 16)]
    """
    until_repeated = span // math.gcd(span, gpus)
    found = set()
    host = 0
    while host < min(hosts or until_repeated, until_repeated):
        to_next_block = -(first_rank + host * gpus) % span
        in_first_block = min(to_next_block, gpus)
        in_last_block = (gpus - in_first_block) % span
        found.add(tuple(part for part in (in_first_block, in_last_block) if part))
        host += max(to_next_block // gpus, 1)  # the hosts within one block are all alike
    return frozenset(found - {()})


def _nic_bytes(kind: Kind, size_bytes: float, group: Group, part_gpus: int) -> float:
    """The bytes on the NIC of each GPU, in a part of a block that is alone on its host."""
    local_ranks = max(part_gpus // group.stride, 1)
    if kind == "all_to_all":
        remote_share = 1 - local_ranks / group.ranks
        return size_bytes * remote_share * group.merged_share(local_ranks)
    # A ring leaves the host once for all its ranks there.
    return sent_bytes(kind, size_bytes, group.ranks) / local_ranks
