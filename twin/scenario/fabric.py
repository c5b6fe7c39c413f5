"""The `fabric` section: how GPUs are linked, and how collectives use the links."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from twin.core.errors import InputError
from twin.scenario.catalog import CATALOG, GPUS_PER_NODE, Board
from twin.scenario.cluster import MOST_NODES, Cluster, NodeNumber
from twin.scenario.fields import (
    Count,
    Flag,
    KeyedError,
    Number,
    Positive,
    PositiveAmount,
    Rate,
    Section,
    Share,
    Text,
    Time,
    Whole,
    Word,
    folded,
)
from twin.scenario.paths import locate_file_field
from twin.scenario.site import Site

_DEFAULT_NODES_PER_LEAF = 16
_MOST_NICS = 10_000  # in a node; each is divided among the GPUs
_Width = Annotated[Count, Field(le=MOST_NODES)]


class Nccl(Section):
    """The settings of the NCCL model. `twin calibrate` fits them to nccl-tests logs."""

    algorithm: Annotated[Literal["auto", "ring", "tree"], Word] = "auto"
    """NCCL's algorithm. `auto` takes the fastest one for each message size."""
    nvls: Flag = True
    """Whether NVSwitches do the reduction, on GPUs that support it."""
    sharp: Flag = False
    """Whether the network's switches do the reduction."""
    nvlink_share: Annotated[Positive, Field(le=2)] = 0.835
    """The share of the usable NVLink rate that a ring achieves."""
    nic_share: Annotated[Positive, Field(le=2)] = 1.0
    """The share of the usable NIC rate that a ring achieves."""
    tree_share: Annotated[Positive, Field(le=2)] = 0.854
    """A tree's rate on each link, as a share of a ring's."""
    pair_load: Annotated[Number, Field(ge=1, le=2)] = 1.0
    """How many times a tree sends the array when there are only two hosts. With more, twice."""
    fill: Annotated[Number, Field(le=10_000)] = 5.0
    """The time to fill one step of the pipeline, as a multiple of `fabric.latency`."""
    hidden: Annotated[Number, Field(le=1)] = 0.3
    """How much filling the pipeline and sending overlap, as a share of the shorter one."""


class Degraded(Section):
    """A part of the fabric that is slow or cut."""

    node: NodeNumber | None = None
    """The NICs of this node or, if nodes are linked directly, its links."""
    nic: Annotated[Whole, Field(lt=_MOST_NICS)] | None = None
    """Only this NIC of that node, counted from 0."""
    leaf: NodeNumber | None = None
    """The uplink of this leaf."""
    pod: NodeNumber | None = None
    """The uplink of this pod."""
    link: Annotated[tuple[Text, ...], Field(min_length=2, max_length=2)] | None = None
    """The direct link between these two nodes, or these two vertices of a graph, both ways."""
    share: Annotated[Number, Field(le=1)]
    """The share of its rate that is left. 0 cuts it."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        named = [part for part in (self.node, self.leaf, self.pod, self.link) if part is not None]
        if len(named) != 1:
            raise InputError("must name one node, leaf, pod or link.", "Give each its own item.")
        if self.nic is not None and self.node is None:
            raise KeyedError("nic", "needs a node.", "Add node.")
        return self


class Fabric(Section):
    """The network within and between the nodes."""

    kind: Annotated[
        Literal["fat_tree", "rail", "ring", "cycle", "complete", "hypercube", "torus"], Word
    ] = "fat_tree"
    """The topology. `fat_tree` and `rail` have switches; the others link nodes directly."""
    file: Path | None = None
    """Slurm's `topology.conf` or `topology.yaml`, a CSV of hosts and switches, or a graph."""
    node: Literal["nvswitch", "cube_mesh"] | Path | None = None
    """The links within every node, or a file from `nvidia-smi topo -m`. Default: the catalog's."""
    nvlink_bytes_per_s: Rate | None = None
    """The total rate of each GPU's links within a node, one way. Default: from the catalog."""
    nic_bytes_per_s: Rate | None = None
    """The rate of each NIC, one way. Default: from the catalog."""
    nics_per_node: Annotated[Count, Field(le=_MOST_NICS)] | None = None
    """NICs in each node. Default: from the catalog."""
    nodes_per_domain: _Width = 1
    """Nodes that share one NVLink switch. With GB200s or GB300s, the default is a rack of 18."""
    nodes_per_leaf: _Width | None = None
    """Nodes under each leaf switch. Default: 16, or one NVLink domain."""
    oversubscription: PositiveAmount = 1.0
    """The total rate of a leaf's NICs, divided by that of its uplinks."""
    leaves_per_pod: _Width | None = None
    """Leaves in each pod. This adds a third tier of switches."""
    pod_oversubscription: PositiveAmount = 1.0
    """The total rate of a pod's leaf uplinks, divided by that of its own uplinks."""
    link_bytes_per_s: Rate | None = None
    """The rate of each direct link, one way. Default: that of one NIC."""
    shape: Annotated[tuple[_Width, ...], Field(min_length=1)] | None = None
    """Nodes along each axis of a torus. Consecutive nodes lie along the last axis."""
    latency_ns: Time = 5_000
    """Per hop; 0 s removes every fixed cost of a collective."""
    efficiency: Share = 0.95
    """The usable share of each link's rate, including NVLink."""
    collective: Annotated[Literal["tree_packing", "cut_set", "ring", "nccl"], Word] = "tree_packing"
    """The model that gives the rate of collectives."""
    nccl: Nccl = Field(default_factory=Nccl)
    """The settings for `collective: nccl`."""
    degraded: tuple[Degraded, ...] = ()
    """Links that are slow or cut."""

    @property
    def switched(self) -> bool:
        """Whether nodes are linked through switches, and not directly."""
        return self.kind in ("fat_tree", "rail")

    @property
    def leaf_width(self) -> int:
        """`nodes_per_leaf`, or its default."""
        if self.nodes_per_leaf:
            return self.nodes_per_leaf
        if self.nodes_per_domain > 1:
            return self.nodes_per_domain
        return _DEFAULT_NODES_PER_LEAF

    def catalog_board(self, gpu: str, gpus_per_node: int) -> Board:
        """Choose the board that such a node has, unless `node` is given.

        A node in an NVLink domain is on a switch, if its GPU usually is. So is a node that has
        more GPUs than any mesh joins.
        """
        hardware = CATALOG[gpu]
        on_a_switch = Board(gpus_per_node, "nvswitch")
        if self.nodes_per_domain > 1 and hardware.wirings[GPUS_PER_NODE] == "nvswitch":
            return on_a_switch
        board = hardware.board(gpus_per_node)
        if board.gpus < gpus_per_node:
            return on_a_switch
        return board

    @field_validator("file", mode="before")
    @classmethod
    def _locate_file(cls, name: object, info: ValidationInfo) -> object:
        return locate_file_field(name, ("fabric", "file"), info)

    @field_validator("node", mode="before")
    @classmethod
    def _choice_or_file(cls, name: object, info: ValidationInfo) -> object:
        if folded(name) in ("nvswitch", "cube_mesh"):
            return folded(name)
        return locate_file_field(name, ("fabric", "node"), info)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if not self.switched:
            for key in ("file", "leaves_per_pod", "nodes_per_domain"):
                if getattr(self, key) != Fabric.model_fields[key].default:
                    raise KeyedError(key, f"does not apply to a {self.kind}.", "Remove it.")
        if self.file and self.leaves_per_pod:
            raise KeyedError("leaves_per_pod", "cannot be given beside file.", "Remove it.")
        if self.nodes_per_domain > 1 and self.node not in (None, "nvswitch"):
            raise KeyedError("nodes_per_domain", "needs NVSwitch nodes.", "Remove fabric.node.")
        _require_whole_domains(self)
        return self


def _require_whole_domains(fabric: Fabric) -> None:
    if fabric.leaf_width % fabric.nodes_per_domain and not fabric.file:
        cause = "is not a whole number of NVLink domains."
        remedy = f"Make it a multiple of nodes_per_domain, which is {fabric.nodes_per_domain}."
        raise KeyedError("nodes_per_leaf", cause, remedy)


def with_racks(fabric: Fabric, cluster: Cluster) -> Fabric:
    """Give `nodes_per_domain` the catalog's default, if the cluster's GPUs come in racks."""
    can_have_domains = fabric.switched and fabric.node in (None, "nvswitch")
    if "nodes_per_domain" in fabric.model_fields_set or not can_have_domains:
        return fabric
    nodes_per_rack = max(kind.nodes_per_rack for kind in Site.of(cluster).kinds)
    if nodes_per_rack == 1:
        return fabric
    in_racks = fabric.model_copy(update={"nodes_per_domain": nodes_per_rack})
    _require_whole_domains(in_racks)
    return in_racks
