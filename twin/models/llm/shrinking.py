"""A layout that goes on with fewer replicas, as an elastic job does after a failure."""

from dataclasses import replace

from twin.models.llm.layout import ModelLayout, divide_rounding_up
from twin.models.llm.segments import block_gpus


def shrinking_step(layout: ModelLayout) -> int:
    """Count the fewest GPUs that the layout can lose: whole replicas and whole expert groups."""
    return block_gpus(layout) * layout.pp


def with_fewer_replicas(layout: ModelLayout, gpus: int) -> ModelLayout:
    """Deal the same batch out among the replicas that fit on so many GPUs.

    If it does not divide evenly, all wait for the replicas that get one more sequence.
    """
    dp = gpus // (layout.gpus // layout.dp)
    sequences = divide_rounding_up(layout.global_batch, dp)
    sizes = range(layout.micro_batch, 0, -1)
    micro_batch = next(size for size in sizes if sequences % size == 0)
    return replace(layout, dp=dp, micro_batch=micro_batch)
