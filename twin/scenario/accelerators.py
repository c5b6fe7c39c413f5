"""The compute rate and memory of each catalog GPU. docs/step-time.md gives the sources."""

from dataclasses import dataclass
from typing import Literal

GIB = 2**30


@dataclass(frozen=True)
class Accelerator:
    """The figures of one GPU that the step-time model needs."""

    name: str
    generation: Literal["volta", "ampere", "hopper"]  # whose fitted constants it uses
    flops_per_s: float  # dense, 16 bits: the rated figure, which MFU is counted against
    best_flops_per_s: float  # the best measured matrix product
    has_fp8: bool  # at twice the rate
    memory_bytes: float
    memory_bytes_per_s: float
    measured: bool = True  # whether the step-time model was fitted to runs on it


_TABLE = (
    # Name, generation, rated and best FLOP/s, FP8, memory and its rate.
    # No best product was found for the V100; it gets the A100's share of its rating.
    Accelerator("v100-sxm", "volta", 125e12, 109e12, False, 32 * GIB, 0.9e12),
    Accelerator("a100-sxm-40gb", "ampere", 312e12, 271e12, False, 40 * GIB, 1.555e12),
    Accelerator("a100-sxm-80gb", "ampere", 312e12, 271e12, False, 80 * GIB, 2.0e12),
    Accelerator("h100-sxm", "hopper", 989e12, 795e12, True, 80 * GIB, 3.35e12),
    # The H800 is an H100 with slower NVLink, so its kernels count as measured.
    Accelerator("h800-sxm", "hopper", 989e12, 795e12, True, 80 * GIB, 3.35e12),
    Accelerator("h200-sxm", "hopper", 989e12, 795e12, True, 141 * GIB, 4.8e12),
    Accelerator("b200-sxm", "hopper", 2250e12, 1745e12, True, 180 * GIB, 8e12, measured=False),
    Accelerator("gb200", "hopper", 2500e12, 1822e12, True, 186 * GIB, 8e12, measured=False),
    # No best product was found for the GB300; it has the GB200's rating, and gets its product.
    Accelerator("gb300", "hopper", 2500e12, 1822e12, True, 288 * GIB, 8e12, measured=False),
    Accelerator("mi300x", "hopper", 1307e12, 668e12, True, 192 * GIB, 5.3e12, measured=False),
    Accelerator("mi325x", "hopper", 1307e12, 785e12, True, 256 * GIB, 6e12, measured=False),
    Accelerator("mi355x", "hopper", 2500e12, 1565e12, True, 288 * GIB, 8e12, measured=False),
)
ACCELERATORS = {accelerator.name: accelerator for accelerator in _TABLE}
