"""The runs of ranks that a job should have in one NVLink domain.

Tensor, context and expert groups communicate in every layer. They fill blocks of consecutive
ranks. A segment is such a block or, if that does not fit in a domain, an equal part of it.
"""

import math

from twin.models.llm.layout import ModelLayout


def block_gpus(layout: ModelLayout) -> int:
    """Count the fewest consecutive ranks that hold only whole groups of those three kinds."""
    return math.lcm(layout.tp * layout.cp, layout.etp * layout.ep)


def segment_sizes(layout: ModelLayout, gpus_per_node: int, nodes_per_domain: int) -> list[int]:
    """List the numbers of GPUs that a segment can have. The first is the best.

    A domain of several nodes is given out in whole nodes.
    """
    domain_gpus = gpus_per_node * nodes_per_domain
    block = block_gpus(layout)
    unit = layout.tp if layout.tp <= domain_gpus else 1
    sizes = [size for size in range(unit, domain_gpus + 1, unit) if block % size == 0]
    if nodes_per_domain > 1:
        sizes = [math.lcm(size, gpus_per_node) for size in sizes]
    possible = {size for size in sizes if size <= domain_gpus and layout.gpus % size == 0}
    return sorted(possible, reverse=True)
