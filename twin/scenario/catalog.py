"""The power and the links of each catalog GPU and its node. docs/hardware.md gives the sources."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

DEFAULT_GPU = "h100-sxm"
GPUS_PER_NODE = 8  # the figures below are for so many, also where the usual node is smaller
POWER_EXPONENT = 2.5  # assumed
STALL_SHARE = 0.22  # of the limit: 155 W of 700 W on H100s that wait for a checkpoint
COMMUNICATION_SHARE = 0.3  # of the limit; assumed

NodeWiring = Literal[
    "nvswitch",  # each GPU has all its links to one switch
    "cube_mesh",  # two groups of four, joined as a cube
    "full_mesh",  # each GPU divides its links equally among all the others
]


class Board(NamedTuple):
    """The GPUs that a vendor wires together. A smaller node holds the first of them."""

    gpus: int
    wiring: NodeWiring


@dataclass(frozen=True)
class Hardware:
    """One model of GPU, and what goes with eight of them in their usual nodes."""

    limit_w: float  # of one GPU
    idle_w: float  # of one GPU
    node_w: float  # of everything in the nodes but the GPUs
    nvlink_bytes_per_s: float  # of one GPU
    nic_bytes_per_s: float  # of one NIC
    nics: int
    wirings: Mapping[int, NodeWiring]  # by the number of GPUs, for each size that is built
    nvls: float = 0.0  # efficiency of reducing in the NVSwitch, from NCCL's own tuning tables
    gpus_per_node: int = GPUS_PER_NODE  # unless the scenario says otherwise
    gpus_per_rack: int = 0  # if one NVLink domain joins the nodes of a rack

    def board(self, gpus_per_node: int) -> Board:
        """Choose the board of a node: the one of its size, or else the usual or the largest one."""
        gpus = gpus_per_node
        if gpus not in self.wirings:
            gpus = GPUS_PER_NODE
        if gpus < gpus_per_node:
            gpus = max(self.wirings)
        return Board(gpus, self.wirings[gpus])

    def nodes_per_rack(self, gpus_per_node: int) -> int:
        """Count the nodes of this size in one NVLink domain. It is 1 for most GPUs."""
        return max(self.gpus_per_rack // gpus_per_node, 1)

    def is_never_built_with(self, gpus_per_node: int) -> bool:
        """Whether a node has more GPUs than the largest board, and that board has no switch."""
        board = self.board(gpus_per_node)
        return board.gpus < gpus_per_node and board.wiring != "nvswitch"


_DGX_1_OR_2: dict[int, NodeWiring] = {8: "cube_mesh", 16: "nvswitch"}
_HGX: dict[int, NodeWiring] = {4: "full_mesh", 8: "nvswitch"}
_HGX_B200: dict[int, NodeWiring] = {8: "nvswitch"}
_INSTINCT: dict[int, NodeWiring] = {8: "full_mesh"}


def _in_nvl72(limit_w: float, idle_w: float, node_w: float, nic_bytes_per_s: float) -> Hardware:
    """A GPU in a rack of 18 trays of four. It has a B200's NVLink, and its own NIC."""
    tray = Hardware(limit_w, idle_w, node_w, 900e9, nic_bytes_per_s, nics=8, wirings=_HGX_B200)
    return replace(tray, nvls=0.74, gpus_per_node=4, gpus_per_rack=72)


# A node's own draw is 2.8 kW for the H100: the highest measured in training (8.4 kW, arXiv
# 2412.08602) less eight GPUs at their limit. That is 61% of what its rating leaves beside the
# GPUs, and the other nodes get the same share of theirs.
CATALOG = {
    "v100-sxm": Hardware(300, 40, 670, 150e9, 100e9 / 8, nics=4, wirings=_DGX_1_OR_2),
    "a100-sxm-40gb": Hardware(400, 52, 2000, 300e9, 200e9 / 8, nics=8, wirings=_HGX),
    "a100-sxm-80gb": Hardware(400, 63, 2000, 300e9, 200e9 / 8, nics=8, wirings=_HGX),
    "h100-sxm": Hardware(700, 73, 2800, 450e9, 400e9 / 8, nics=8, wirings=_HGX, nvls=0.85),
    "h800-sxm": Hardware(700, 73, 2800, 200e9, 400e9 / 8, nics=8, wirings=_HGX, nvls=0.85),
    "h200-sxm": Hardware(700, 75, 2800, 450e9, 400e9 / 8, nics=8, wirings=_HGX, nvls=0.85),
    "b200-sxm": Hardware(1000, 140, 3800, 900e9, 400e9 / 8, nics=8, wirings=_HGX_B200, nvls=0.74),
    "gb200": _in_nvl72(1200, 140, 2300, 400e9 / 8),
    "gb300": _in_nvl72(1400, 184, 2300, 800e9 / 8),
    "mi300x": Hardware(750, 140, 2800, 448e9, 400e9 / 8, nics=8, wirings=_INSTINCT),
    "mi325x": Hardware(1000, 140, 2800, 448e9, 400e9 / 8, nics=8, wirings=_INSTINCT),
    "mi355x": Hardware(1400, 140, 2800, 535.5e9, 400e9 / 8, nics=8, wirings=_INSTINCT),
}
