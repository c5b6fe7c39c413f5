"""The `cluster` section: GPUs, nodes, groups and pools."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from twin.core.errors import InputError, shown, suggest
from twin.core.table import Table
from twin.core.time import SECOND
from twin.core.units import POWER, exactly
from twin.scenario import catalog, overshoot_fit
from twin.scenario.fields import (
    Amount,
    Count,
    KeyedError,
    Number,
    Positive,
    Section,
    Span,
    Text,
    Time,
    Watts,
    Whole,
    require_distinct_names,
)
from twin.scenario.paths import named_file
from twin.scenario.scheduler import PreemptMode

MOST_NODES = 1_000_000
_LEAST_NODE_SPEED = 1e-12  # at which a millisecond of compute takes over 30 years

NodeNumber = Annotated[Whole, Field(lt=MOST_NODES)]
NodeCount = Annotated[Whole, Field(le=MOST_NODES)]
_NodeSpeed = Annotated[Number, Field(ge=_LEAST_NODE_SPEED, le=1)]


def _catalog_name(name: object) -> str:
    """Find the catalog's spelling of a GPU's name: "H100 SXM" is `h100-sxm`."""
    spelling = str(name).strip().lower().replace("_", "-").replace(" ", "-")
    if spelling in ("gb200-nvl72", "gb300-nvl72"):  # as the racks are sold
        return spelling.removesuffix("-nvl72")
    if spelling not in catalog.CATALOG:
        cause = f"is {shown(name)}, which is not in the catalog."
        raise InputError(cause, suggest(name, catalog.CATALOG))
    return spelling


GpuName = Annotated[str, BeforeValidator(_catalog_name)]


class Overshoot(Section):
    """A brief extra power draw at the start of each compute phase."""

    share: Annotated[Number, Field(le=10)] = overshoot_fit.OVERSHOOT_SHARE
    """The extra power, as a share of `compute_power`."""
    time_ns: Span = round(overshoot_fit.OVERSHOOT_S * SECOND)
    """How long it lasts."""


class Gpu(Section):
    """The power that one GPU draws in each of its states."""

    base: GpuName
    """The catalog GPU that gives the other keys their defaults. Short form: `gpu: NAME`."""
    idle_power_w: Watts
    """Power while no job holds the GPU."""
    stall_power_w: Watts
    """Power while its job waits."""
    communication_power_w: Watts
    """Power during a collective."""
    compute_power_w: Watts
    """Power while computing at full speed."""
    power_exponent: Annotated[Number, Field(le=10)]
    """Power above `communication_power` is proportional to the speed raised to this exponent."""
    overshoot: Overshoot | None = None
    """A brief extra draw at the start of each compute phase. `{}` gives an H200's."""

    @property
    def overshoot_share(self) -> float:
        """The overshoot's extra power, as a share of the swing from communication to compute."""
        swing_w = self.compute_power_w - self.communication_power_w
        if not self.overshoot or not swing_w:
            return 0.0
        return self.overshoot.share * self.compute_power_w / swing_w

    def overshoot_full_power_ns(self, compute_ns: int) -> float:
        """The time at the full swing that draws as much energy as one overshoot."""
        if not self.overshoot:
            return 0.0
        return self.overshoot_share * min(self.overshoot.time_ns, compute_ns)

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Fill in the catalog's figures. A name alone stands for `{base: NAME}`."""
        if not isinstance(data, Mapping):
            return _catalog_keys(_catalog_name(data))
        try:
            base = _catalog_name(data.get("base", catalog.DEFAULT_GPU))
        except InputError as error:
            raise KeyedError("base", error.cause, error.remedy) from None
        return {**_catalog_keys(base), **data}

    @model_validator(mode="after")
    def _compute_draws_most(self) -> Self:
        lower_levels_w = {
            "idle_power": self.idle_power_w,
            "stall_power": self.stall_power_w,
            "communication_power": self.communication_power_w,
        }
        for key, level_w in lower_levels_w.items():
            if level_w > self.compute_power_w:
                cause = f"is {exactly(level_w, POWER)}, which is more than compute_power."
                raise KeyedError(key, cause, "Set it to compute_power or less.")
        return self


def _catalog_keys(base: str) -> dict[str, object]:
    """The keys of `Gpu` for a catalog GPU, as a file would give them."""
    hardware = catalog.CATALOG[base]
    return {
        "base": base,
        "idle_power": f"{hardware.idle_w} W",
        "stall_power": f"{hardware.limit_w * catalog.STALL_SHARE:.0f} W",
        "communication_power": f"{hardware.limit_w * catalog.COMMUNICATION_SHARE:.0f} W",
        "compute_power": f"{hardware.limit_w} W",
        "power_exponent": catalog.POWER_EXPONENT,
    }


class _Nodes(Section):
    """The keys that the whole cluster and each of its groups have in common."""

    gpu: Gpu | None = None
    """The GPU: a catalog name, or a mapping. Default: h100-sxm."""
    nodes: Annotated[Count, Field(le=MOST_NODES)] | None = None
    """The number of nodes. Nodes are numbered from 0, group after group."""
    gpus_per_node: Annotated[Count, Field(le=1024)] | None = None
    """GPUs in each node. Default: 8, or 4 for a GB200 or GB300."""
    node_power_w: Watts | None = None
    """Power of one node without its GPUs. Default: from the catalog."""
    price: Amount | None = None
    """Price of one GPU-hour, in any currency."""


class Group(_Nodes):
    """Consecutive nodes with the same hardware."""

    name: Text
    """The name by which pools and power domains refer to the group."""


class Pool(Section):
    """A set of nodes that jobs can be restricted to, like a Slurm partition."""

    nodes: NodeCount | None = None
    """The number of nodes in the pool. They follow the nodes of the pools before it."""
    groups: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    """Instead of `nodes`: the groups whose nodes it uses. Such pools may overlap.
    A pool with neither has every node."""
    time_limit_ns: Span | None = None
    """A job is rejected if its time limit or, without one, its run time is longer than this."""
    tier: Annotated[Whole, Field(le=10**9)] | None = None
    """Under `slurm`, the jobs of a higher tier go first, whatever their priority. Default: 1."""
    priority: Amount | None = None
    """Over the highest of any pool, this is a job's partition factor. Default: 1."""
    qos: Text | None = None
    """A QOS whose limits bind the pool's jobs, in place of the same limits of their own QOS."""
    preempt_mode: PreemptMode | None = None
    """What becomes of its jobs when preempted by pool. Default: `scheduler.preemption.mode`."""
    grace_ns: Time | None = None
    """How long its jobs run on once preempted by pool. Default: `scheduler.preemption.grace`."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """A number alone stands for `{nodes: NUMBER}`."""
        if isinstance(data, Mapping):
            return data
        return {"nodes": data}

    @model_validator(mode="after")
    def _has_not_both_nodes_and_groups(self) -> Self:
        if self.nodes is not None and self.groups is not None:
            raise InputError("has both a number of nodes and groups.", "Give one of the two.")
        return self


class Cluster(_Nodes):
    """The machines of the datacenter, as the scenario gives them. See also `Site`."""

    pools: dict[Text, Pool] | None = None
    """Named sets of nodes that jobs can be restricted to, or a CSV of names and node counts."""
    groups: Annotated[tuple[Group, ...], Field(min_length=1)] | None = None
    """Groups of nodes with different hardware. The cluster's own keys are their defaults."""
    slow_nodes: dict[NodeNumber, _NodeSpeed] | None = None
    """The speed of each slow node, by node number. A job runs at its slowest node's speed."""
    cpus_per_node: Annotated[Positive, Field(le=10**6)] | None = None
    """The mean number of CPUs in a node. Only the size factor of `slurm` uses it."""

    @property
    def node_count(self) -> int:
        if self.nodes:
            return self.nodes
        if self.groups:
            return sum(group.nodes or 0 for group in self.groups)
        return self._pooled_node_count()

    def _pooled_node_count(self) -> int:
        pools = self.pools or {}
        return sum(pool.nodes or 0 for pool in pools.values())

    @field_validator("pools", mode="before")
    @classmethod
    def _read_pools(cls, pools: Any, info: ValidationInfo) -> Any:
        if isinstance(pools, str | Path) and info.context:
            path = named_file(info.context["document"], ("cluster", "pools"), pools)
            return _read_pools_file(path)
        if isinstance(pools, Mapping):
            present = {name: pool for name, pool in pools.items() if pool is not None}
            return present or None
        return pools

    @model_validator(mode="after")
    def _has_nodes(self) -> Self:
        groups = self.groups or ()
        if groups and self.nodes:
            cause = "cannot be given beside groups."
            raise KeyedError("nodes", cause, "Give each group its nodes.")
        if not (groups or self.nodes or self._pooled_node_count()):
            raise KeyedError("nodes", "is missing.", "Give nodes, pools or groups.")
        require_distinct_names("groups", enumerate(group.name for group in groups))
        for index, group in enumerate(groups):
            if not group.nodes:
                raise KeyedError(("groups", index, "nodes"), "is missing.", "Add it.")
        if self.node_count > MOST_NODES:
            raise InputError(f"has over {MOST_NODES:,} nodes.", "Check the counts.")
        return self

    @model_validator(mode="after")
    def _pools_add_up(self) -> Self:
        pooled = self._pooled_node_count()
        contradicts_nodes = pooled > 0 and self.nodes not in (None, pooled)
        if pooled > self.node_count or contradicts_nodes:
            cause = f"add up to {pooled} nodes, but the cluster has {self.node_count}."
            raise KeyedError("pools", cause, "Make them agree; pools can replace nodes.")
        return self

    @model_validator(mode="after")
    def _slow_nodes_exist(self) -> Self:
        if self.slow_nodes and max(self.slow_nodes) >= self.node_count:
            cause = f"names node {max(self.slow_nodes)}, which does not exist."
            raise KeyedError("slow_nodes", cause, f"Count from 0 to {self.node_count - 1}.")
        return self

    @model_validator(mode="after")
    def _pools_name_groups_that_exist(self) -> Self:
        known = [group.name for group in self.groups or ()]
        pools = self.pools or {}
        for name, pool in pools.items():
            for group in pool.groups or ():
                if group not in known:
                    cause = f"names {shown(group)}, which is not a group."
                    raise KeyedError(("pools", name, "groups"), cause, suggest(group, known))
        return self


def _read_pools_file(path: Path) -> dict[str, int]:
    """Read each pool's number of nodes from a table."""
    columns = {"pool": ("pool", "vc", "partition", "name"), "nodes": ("nodes", "node_num")}
    table = Table(path, columns, required=("pool", "nodes"))
    pools = {}
    for row in table:
        name = row["pool"]
        if name in pools or name.lower() in ("", "total"):
            cause = f"{shown(name)} is not the name of a new pool."
            raise table.error(cause, "Keep one row for each pool, and no total.")
        pools[name] = table.read(row, "nodes", table.count)
    if not pools:
        raise table.error("there are no rows under the header.", "Add a row for each pool.")
    return pools
