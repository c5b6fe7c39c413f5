"""The cluster as numbered nodes, with the catalog's figures filled in.

A set of nodes is a bit mask: an `int` whose bit n stands for node n.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twin.core import masks
from twin.scenario.catalog import CATALOG, GPUS_PER_NODE
from twin.scenario.cluster import Cluster, Gpu, Group, Pool

Placement = tuple[tuple[int, int], ...]
"""The GPUs that a job holds, as pairs of (GPUs on each node, mask of those nodes)."""

_ALL_NODES = -1  # every bit is set


@dataclass(frozen=True)
class NodeKind:
    """All the nodes that have the same type and number of GPUs. A job runs on one kind."""

    gpu: Gpu
    gpus_per_node: int
    nodes: int  # a mask

    @property
    def gpus(self) -> int:
        return self.gpus_per_node * self.nodes.bit_count()

    @property
    def nodes_per_rack(self) -> int:
        """The number of such nodes that one NVLink domain joins, as the catalog has them."""
        return CATALOG[self.gpu.base].nodes_per_rack(self.gpus_per_node)


@dataclass(frozen=True)
class Site:
    """A `Cluster` with its defaults filled in and its nodes numbered."""

    groups: tuple[Group, ...]  # with every key filled in
    kinds: tuple[NodeKind, ...]
    pools: dict[str, int]  # a mask of nodes each
    node_count: int
    gpus: int
    idle_w: float  # with no job running
    price_per_hour: float | None  # of all GPUs, if each has a price

    @classmethod
    def of(cls, cluster: Cluster) -> "Site":
        """Number a cluster's nodes. A cluster without groups becomes one group."""
        groups = _number_groups(cluster)
        kinds = _node_kinds(groups)
        idle_w = 0.0
        for group in groups:
            idle_w += group.node_count * group.idle_node_w
        return cls(
            groups=tuple(group.spec for group in groups),
            kinds=kinds,
            pools=_pool_masks(cluster.pools or {}, groups),
            node_count=cluster.node_count,
            gpus=sum(kind.gpus for kind in kinds),
            idle_w=idle_w,
            price_per_hour=_price_per_hour(groups),
        )

    def kind_of(self, nodes: int) -> NodeKind:
        """Find the kind of these nodes, which are all of one kind."""
        for kind in self.kinds[:-1]:
            if kind.nodes & nodes:
                return kind
        return self.kinds[-1]

    def allowed(self, pool: str | None, gpu: str | None) -> int:
        """Find the nodes that are in this pool and have this GPU. None stands for any."""
        nodes = sum(kind.nodes for kind in self.kinds if gpu in (None, kind.gpu.base))
        if pool is None:
            return nodes
        return nodes & self.pools.get(pool, 0)

    def gpus_in(self, nodes: int) -> int:
        """Count the GPUs of these nodes."""
        return sum(kind.gpus_per_node * (kind.nodes & nodes).bit_count() for kind in self.kinds)


def nodes_of(placement: Placement) -> int:
    """The mask of a placement's nodes."""
    if len(placement) == 1:  # the usual case
        return placement[0][1]
    return sum(nodes for _, nodes in placement)


def gpus_of(placement: Placement, within: int = _ALL_NODES) -> int:
    """Count a placement's GPUs, or only those on the nodes `within`."""
    gpus = 0
    for gpus_per_node, nodes in placement:  # a generator would cost several times as much
        gpus += gpus_per_node * (nodes & within).bit_count()
    return gpus


class _NumberedGroup:
    """A group of nodes with its mask, and with defaults from the cluster and the catalog."""

    def __init__(self, group: Group, cluster: Cluster, first_node: int) -> None:
        self.node_count = group.nodes or 0
        self.nodes = masks.span(first_node, self.node_count)
        self.gpu = group.gpu or cluster.gpu or Gpu.model_validate({})
        usual_gpus = CATALOG[self.gpu.base].gpus_per_node
        self.gpus_per_node = group.gpus_per_node or cluster.gpus_per_node or usual_gpus

        if group.node_power_w is not None:
            node_w = group.node_power_w
        elif cluster.node_power_w is not None:
            node_w = cluster.node_power_w
        else:
            node_w = CATALOG[self.gpu.base].node_w * self.gpus_per_node / GPUS_PER_NODE
        self.idle_node_w = node_w + self.gpus_per_node * self.gpu.idle_power_w

        filled_in = {"gpu": self.gpu, "gpus_per_node": self.gpus_per_node, "node_power_w": node_w}
        self.spec = group.model_copy(update=filled_in)
        if group.price is None:
            self.spec = self.spec.model_copy(update={"price": cluster.price})


def _number_groups(cluster: Cluster) -> list[_NumberedGroup]:
    whole_cluster = Group.model_validate({"name": "cluster", "nodes": cluster.node_count})
    numbered = []
    first_node = 0
    for group in cluster.groups or (whole_cluster,):
        numbered.append(_NumberedGroup(group, cluster, first_node))
        first_node += numbered[-1].node_count
    return numbered


def _node_kinds(groups: Sequence[_NumberedGroup]) -> tuple[NodeKind, ...]:
    nodes_by_kind: dict[tuple[Gpu, int], int] = {}
    for group in groups:
        kind = (group.gpu, group.gpus_per_node)
        nodes_by_kind[kind] = nodes_by_kind.get(kind, 0) | group.nodes
    return tuple(NodeKind(*kind, nodes) for kind, nodes in nodes_by_kind.items())


def _pool_masks(pools: Mapping[str, Pool], groups: Sequence[_NumberedGroup]) -> dict[str, int]:
    nodes_by_pool = {}
    first_node = 0
    for name, pool in pools.items():
        if pool.nodes is None:
            members = [each for each in groups if not pool.groups or each.spec.name in pool.groups]
            nodes_by_pool[name] = sum(group.nodes for group in members)
        else:
            nodes_by_pool[name] = masks.span(first_node, pool.nodes)
            first_node += pool.nodes
    return nodes_by_pool


def _price_per_hour(groups: Sequence[_NumberedGroup]) -> float | None:
    prices = []
    for group in groups:
        if group.spec.price is None:
            return None
        prices.append(group.spec.price * group.node_count * group.gpus_per_node)
    return sum(prices)
