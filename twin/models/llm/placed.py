"""A model's step on the GPUs and links that its job was given.

Ranks fill the job's hosts in order, the fullest first. So a group's place among the hosts and the
switches follows from its stride.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from twin.core.arrays import Floats
from twin.models.llm.collectives import FatTree, Group, Kind, sent_bytes
from twin.models.llm.layout import ModelLayout
from twin.models.llm.step import Collective, Step, step
from twin.network.reach import Reach
from twin.scenario.fabric import Fabric

# The constants were fitted at FatTree's share of the line rate. The rates of a Reach already have
# fabric.efficiency in them. With this factor on top, a default fabric gives the fitted share.
_REMAINING_EFFICIENCY = FatTree.efficiency / Fabric.model_fields["efficiency"].default


class Uplink(NamedTuple):
    """The uplink of a switch that has some consecutive ranks of a job under it."""

    first_rank: int
    ranks: int
    bytes_per_s: float


@dataclass(frozen=True)
class Wiring:
    """A `Price` on a job's own links.

    It does not name the links, so jobs in similar places have equal ones. With no hosts, the job
    has no working links to be timed on.
    """

    hosts: tuple[FatTree, ...]  # each run of equal hosts, in the order of their ranks
    uplinks: tuple[Uplink, ...] = ()

    @classmethod
    def of(cls, reach: Reach | None, latency_s: float) -> "Wiring":
        if not reach or not reach.cut_set:
            return cls(hosts=())
        return cls(_hosts_of(reach, latency_s), _uplinks_of(reach))

    def __call__(self, kind: Kind, size_bytes: float, group: Group) -> float:
        if not self.hosts:
            return 0.0
        key = (kind, group)
        if key not in self._costs:
            self._costs[key] = self._cost(kind, group)
        latency_s, seconds_per_byte = self._costs[key]
        return latency_s + size_bytes * seconds_per_byte

    @cached_property
    def _costs(self) -> dict[tuple[Kind, Group], tuple[float, float]]:
        """A search for a layout asks about the same groups many thousand times."""
        return {}

    def _cost(self, kind: Kind, group: Group) -> tuple[float, float]:
        """The latency, and the time for each byte on the slowest host or uplink."""
        at_slowest_host_s = max(host.seconds_per_byte(kind, group) for host in self.hosts)
        _, _, uplink_rates = self._uplink_columns
        uplinks_s = self.crossing(kind, 1.0, group) / uplink_rates
        at_slowest_uplink_s = float(uplinks_s.max(initial=0)) / _REMAINING_EFFICIENCY
        return self.hosts[0](kind, 0.0, group), max(at_slowest_host_s, at_slowest_uplink_s)

    def crossing(self, kind: Kind, size_bytes: float, group: Group) -> Floats:
        """The bytes on each uplink, one way, while all such groups run one collective."""
        first_ranks, ranks_under, _ = self._uplink_columns
        # Groups fill blocks of `span` ranks. Only the blocks at a switch's two ends can be cut.
        in_first_block = np.minimum(-first_ranks % group.span, ranks_under)
        in_last_block = (ranks_under - in_first_block) % group.span
        inside = np.array([in_first_block, in_last_block])
        if kind == "all_to_all":
            peers_inside = np.maximum(inside / group.stride, 1)
            peers_in_host = min(max(self.hosts[0].gpus_per_host // group.stride, 1), group.ranks)
            merged_bytes = size_bytes * group.merged_share(peers_in_host)
            by_block = merged_bytes * inside * (1 - peers_inside / group.ranks)
        else:
            rings_cut = np.minimum(inside, group.span - inside).clip(0, group.stride)
            by_block = sent_bytes(kind, size_bytes, group.ranks) * rings_cut
        return np.asarray(by_block.sum(axis=0))

    @cached_property
    def _uplink_columns(self) -> Floats:
        """An array for each field of `Uplink`."""
        return np.array(self.uplinks, dtype=float).reshape(-1, len(Uplink._fields)).T


def _hosts_of(reach: Reach, latency_s: float) -> tuple[FatTree, ...]:
    def host(gpus: int, bytes_per_s: float) -> FatTree:
        nic_rate = bytes_per_s or math.inf  # a job on one host needs no NIC
        mesh = reach.meshes.get(gpus, ())
        return FatTree(gpus, reach.nvlink, nic_rate, _REMAINING_EFFICIENCY, latency_s, mesh)

    if not reach.outlets:  # the nodes are linked directly, and their narrowest cut stands in
        return (host(reach.per_host, reach.nics),)
    hosts = []
    first_rank = 0
    for outlet in sorted(reach.outlets, reverse=True):
        alike = host(outlet.inside, outlet.capacity)
        hosts.append(replace(alike, first_rank=first_rank, count=outlet.copies))
        first_rank += outlet.copies * outlet.inside
    return tuple(hosts)


def _uplinks_of(reach: Reach) -> tuple[Uplink, ...]:
    uplinks = []
    next_rank_by_tier = Counter[str]()
    for border in reach.uplinks:
        tier, _ = border.link
        uplinks.append(Uplink(next_rank_by_tier[tier], border.inside, border.capacity))
        next_rank_by_tier[tier] += border.inside
    return tuple(uplinks)


@dataclass(frozen=True)
class Placed:
    """A step whose collectives are split into shared ones, which others can slow, and the rest."""

    step: Step
    private_s: float = 0.0  # the exposed time of the rest
    shared_s: float = 0.0  # the time of the shared ones, when nothing slows them
    hidden_s: float = 0.0  # the part of shared_s that compute hides
    leaving_bytes: float = 0.0  # what the shared ones send out of one host
    uplink_bytes: tuple[float, ...] = ()  # on each of the wiring's uplinks

    def faster(self, pace: float) -> "Placed":
        """Divide the step's times and bytes by `pace`."""
        compute_s = self.step.compute_s / pace
        bubble_s = self.step.bubble_s / pace
        return Placed(
            step=replace(self.step, compute_s=compute_s, bubble_s=bubble_s),
            private_s=self.private_s / pace,
            shared_s=self.shared_s / pace,
            hidden_s=self.hidden_s / pace,
            leaving_bytes=self.leaving_bytes / pace,
            uplink_bytes=tuple(link_bytes / pace for link_bytes in self.uplink_bytes),
        )


def place(layout: ModelLayout, wiring: Wiring, nics_shared: bool) -> Placed:
    """Time a layout's step on a job's links, and find the collectives that others can slow.

    Those are the ones that cross an uplink. They are all that leave a host if none crosses one,
    or if `nics_shared` says that storage traffic uses the NICs too.
    """
    timed = step(layout, wiring)
    bytes_leaving_host = _bytes_leaving_host(timed, wiring)
    uplink_bytes = np.zeros(len(wiring.uplinks))
    on_uplinks = []
    for collective in timed.collectives:
        link_bytes = wiring.crossing(collective.kind, collective.size_bytes, collective.group)
        if link_bytes.any():
            uplink_bytes += collective.count * link_bytes
            on_uplinks.append(collective)

    shared = on_uplinks
    if nics_shared or not on_uplinks:
        shared = list(bytes_leaving_host)
    exposed_s = sum(collective.exposed_s for collective in shared)
    total_s = sum(collective.total_s for collective in shared)
    hidden_s = min(total_s - exposed_s, timed.compute_s)
    return Placed(
        step=timed,
        private_s=max(timed.communication_s - exposed_s, 0.0),
        shared_s=exposed_s + hidden_s,
        hidden_s=hidden_s,
        leaving_bytes=sum(bytes_leaving_host.get(collective, 0.0) for collective in shared),
        uplink_bytes=tuple(uplink_bytes.tolist()),
    )


def _bytes_leaving_host(timed: Step, wiring: Wiring) -> dict[Collective, float]:
    """The bytes that each collective sends out of the busiest host in a step, if it sends any."""
    leaving = {}
    for collective in timed.collectives:
        arguments = (collective.kind, collective.size_bytes, collective.group)
        each_time = max((host.leaving_bytes(*arguments) for host in wiring.hosts), default=0.0)
        if each_time:
            leaving[collective] = collective.count * each_time
    return leaving
