"""A set of nodes is an integer with bit i set for node i, so its size hardly affects cost."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def span(first: int, count: int) -> int:
    return ((1 << count) - 1) << first


def first(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def lowest(mask: int, count: int) -> int:
    """The `count` lowest members."""
    if count <= 1:
        return mask & -mask if count > 0 else 0
    # Halve the part in which the last of them lies, so that each step costs half as much.
    part, start, width = mask, 0, mask.bit_length()
    while width > 1:
        width = (width + 1) >> 1
        if (below := (low := part & ((1 << width) - 1)).bit_count()) >= count:
            part = low
        else:
            part, start, count = part >> width, start + width, count - below
    return mask & ((2 << start) - 1)


def runs(mask: int) -> Iterator[range]:
    """The members, as ranges of consecutive nodes."""
    edges, changes = [], mask ^ mask << 1
    while changes:
        edges.append(edge := changes.bit_length() - 1)
        changes ^= 1 << edge
    return map(range, edges[::-2], edges[-2::-2])


def members(mask: int) -> Iterator[int]:
    for run in runs(mask):
        yield from run


def indices(mask: int) -> NDArray[np.int64]:
    packed = np.frombuffer(mask.to_bytes(mask.bit_length() // 8 + 1, "little"), dtype=np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool))


def of(nodes: NDArray[np.int64]) -> int:
    bits = np.zeros(nodes.max() + 1, dtype=bool)
    bits[nodes] = True
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def describe(mask: int) -> str:
    """Such as "0-3 7"."""
    if (last := mask.bit_length() - 1) >= 0 and mask == 1 << last:
        return str(last)
    return " ".join([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs(mask)])
