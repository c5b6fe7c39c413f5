"""Finds the fastest layouts of a model that fit in memory, for `parallel: auto`.

A split is a choice of tp, cp, pp, ep and etp. Its tunings are the choices of micro batch, chunks,
sharding and recomputation. The search is branch and bound over both, so it gives what timing every
layout would.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from twin.core.errors import counted
from twin.models.llm.collectives import Price
from twin.models.llm.layout import ModelLayout
from twin.models.llm.memory import memory
from twin.models.llm.planning import (
    DEFAULT_STEP_TOKENS,
    TIGHT_MEMORY_SHARE,
    base_layout,
    describe_memory,
)
from twin.models.llm.step import least_step_s, step
from twin.scenario.fields import KeyedError
from twin.scenario.model import ModelKeys, Parallel, Recompute, Sharding

_RANKED = 5  # the fastest layout and its runners-up

PriceOf = Callable[[ModelLayout], Price]
"""Gives the price of collectives where a job with this split would be placed."""


class Timed(NamedTuple):
    """A layout, and its step time."""

    step_s: float
    layout: ModelLayout


def fastest_layouts(
    keys: ModelKeys, gpus: int, gpu: str, price_of: PriceOf, speed: float = 1.0
) -> list[Timed]:
    """Rank the fastest splits, each with its best tuning. Choices that the keys make are kept.

    The memory figure is a lower bound. So if all of them nearly fill the GPU, the list ends with
    the fastest layout that leaves room.
    """
    splits = list(_splits(keys, gpus, gpu))
    search = _Search(keys, splits, price_of, speed)
    ranked = search.fastest(_RANKED, memory_share=1.0)
    if not ranked:
        raise _no_layout_error(keys, gpus, splits)
    if all(memory(each.layout).share > TIGHT_MEMORY_SHARE for each in ranked):
        ranked += search.fastest(1, TIGHT_MEMORY_SHARE)
    return ranked


class _Search:
    """The splits that can fit in memory, in the order of a lower bound on their step."""

    def __init__(
        self, keys: ModelKeys, splits: list[ModelLayout], price_of: PriceOf, speed: float
    ) -> None:
        self._keys = keys
        self._price_of = price_of
        self._speed = speed
        # With the largest micro batch and no bubble, a split is faster than with any tuning.
        bounds = []
        for split in splits:
            if memory(_leanest(keys, split)).share <= 1:
                largest = replace(split, micro_batch=_micro_batches(keys, split)[-1])
                bounds.append(Timed(self._least_s(largest, bubble=False), split))
        self._bounds = sorted(bounds, key=_step_s)

    def fastest(self, count: int, memory_share: float) -> list[Timed]:
        ranked: list[Timed] = []
        to_beat_s = math.inf
        for least_s, split in self._bounds:
            if least_s >= to_beat_s:
                break
            best = self._best_tuning(split, to_beat_s, memory_share)
            if best:
                ranked = sorted([*ranked, best], key=_step_s)[:count]
            if len(ranked) == count:
                to_beat_s = ranked[-1].step_s
        return ranked

    def _best_tuning(
        self, split: ModelLayout, to_beat_s: float, memory_share: float
    ) -> Timed | None:
        keys = self._keys
        price = self._price_of(split)
        best = None
        for recompute in _recomputes(keys, split):
            for micro_batch in _micro_batches(keys, split):
                sized = replace(split, micro_batch=micro_batch, recompute=recompute)
                if memory(replace(sized, virtual_pp=1, sharding="full")).share > memory_share:
                    break  # a larger micro batch needs more still
                if self._least_s(sized) >= to_beat_s:
                    continue
                for chunks, sharding in product(_chunk_counts(split), _shardings(split)):
                    layout = replace(sized, virtual_pp=chunks, sharding=sharding)
                    if memory(layout).share > memory_share:
                        continue
                    step_s = step(layout, price, self._speed).step_s
                    if step_s < to_beat_s:
                        to_beat_s = step_s
                        best = Timed(step_s, layout)
        return best

    def _least_s(self, layout: ModelLayout, bubble: bool = True) -> float:
        ideal = replace(layout, virtual_pp=_chunk_counts(layout)[-1], sharding="optimizer")
        return least_step_s(ideal, self._price_of(layout), self._speed, bubble)


def _step_s(timed: Timed) -> float:
    return timed.step_s


def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def _splits(keys: ModelKeys, gpus: int, gpu: str) -> Iterator[ModelLayout]:
    """Yield each split that divides the model and the batch, with the least recomputation."""
    alone = {"parallel": None, "global_batch": None}
    one_gpu = base_layout(keys.model_copy(update=alone), 1, gpu)
    model = one_gpu.model
    keys = keys.model_copy(update={"global_batch": _global_batch(keys, gpus, one_gpu.seq_len)})
    for tp in _divisors(math.gcd(gpus, model.heads or model.hidden)):
        for cp in _divisors(math.gcd(gpus // tp, one_gpu.seq_len)):
            for pp in _divisors(gpus // tp // cp):
                parallel = Parallel.model_construct(tp=tp, cp=cp, pp=pp)
                try:
                    split = base_layout(keys.model_copy(update={"parallel": parallel}), gpus, gpu)
                except KeyedError:
                    continue
                yield from _expert_splits(replace(split, recompute=keys.recompute or "none"))


def _expert_splits(split: ModelLayout) -> Iterator[ModelLayout]:
    """Each expert is whole, or shared by the tensor group."""
    if split.model.experts == 1:
        yield split
        return
    stage_gpus = split.gpus // split.pp
    for ep in _divisors(math.gcd(stage_gpus, split.model.experts)):
        for etp in sorted({1, math.gcd(split.tp, stage_gpus // ep)}):
            yield replace(split, ep=ep, etp=etp)


def _global_batch(keys: ModelKeys, gpus: int, seq_len: int) -> int:
    """The job's batch, or one near the default that many splits of its GPUs divide."""
    if keys.global_batch:
        return keys.global_batch
    odd_factor = gpus // (gpus & -gpus)
    unit = odd_factor * (keys.micro_batch or 1)
    doublings = round(math.log2(DEFAULT_STEP_TOKENS / seq_len / unit))
    return unit << max(doublings, 0)


def _micro_batches(keys: ModelKeys, split: ModelLayout) -> list[int]:
    if keys.micro_batch:
        return [keys.micro_batch]
    return _divisors(split.global_batch // split.dp)


def _recomputes(keys: ModelKeys, split: ModelLayout) -> list[Recompute]:
    if keys.recompute:
        return [keys.recompute]
    if split.flash_attention and not split.model.kv_lora_rank:  # `selective` is then `none`
        return ["none", "full"]
    return ["none", "selective", "full"]


def _chunk_counts(split: ModelLayout) -> list[int]:
    """Chunks of equal length, and the default."""
    if split.pp == 1:
        return [1]
    return sorted({*_divisors(split.stage_layers), split.virtual_pp})


def _shardings(split: ModelLayout) -> list[Sharding]:
    """The usual one comes first, to win ties. A pipeline shards no more than its optimizer."""
    if split.pp > 1:
        return ["optimizer", "none"]
    return ["optimizer", "none", "gradients", "full"]


def _leanest(keys: ModelKeys, split: ModelLayout) -> ModelLayout:
    """The tuning that needs least memory."""
    return replace(
        split,
        micro_batch=keys.micro_batch or 1,
        recompute=keys.recompute or "full",
        virtual_pp=1,
        sharding="full",
    )


def _no_layout_error(keys: ModelKeys, gpus: int, splits: list[ModelLayout]) -> KeyedError:
    on_gpus = f"on {counted(gpus, 'GPU')}"
    if not splits:
        cause = f"is auto, but no layout {on_gpus} divides the model and the batch."
        return KeyedError("parallel", cause, "Change global_batch, or the number of GPUs.")
    leanest = min((_leanest(keys, split) for split in splits), key=lambda each: memory(each).share)
    cause = f"does not fit in memory in any layout {on_gpus}: at best, {describe_memory(leanest)}."
    return KeyedError("model", cause, "Split it over more GPUs.")
