"""Finds the fastest layouts of a model that fit in memory, for `parallel: auto`.

A split is a choice of tp, cp, pp, ep and etp. Its tunings are the choices of micro batch, chunks,
sharding and recomputation. The search is best-first branch and bound over both, so it gives what
timing every layout would.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count, product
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
from twin.models.llm.step import least_step, step
from twin.scenario.fields import KeyedError
from twin.scenario.model import ModelKeys, Parallel, Recompute, Sharding

_RANKED = 5  # the fastest layout and its runners-up
_LEAST_CONTEXT_TOKENS = 128  # of a sequence on one GPU: flash attention works in tiles this long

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

    The memory figure is a lower bound. So layouts that nearly fill the GPU count only if no other
    fits.
    """
    splits = list(_splits(keys, gpus, gpu))
    for most_memory_share in (TIGHT_MEMORY_SHARE, 1.0):
        search = _Search(keys, price_of, speed, most_memory_share)
        ranked = _first_of_each_split(search.fastest_first(splits))
        if ranked:
            return ranked
    raise _no_layout_error(keys, gpus, splits)


def _first_of_each_split(fastest_first: Iterator[Timed]) -> list[Timed]:
    by_split: dict[tuple[int, ...], Timed] = {}
    for timed in fastest_first:
        layout = timed.layout
        by_split.setdefault((layout.tp, layout.cp, layout.pp, layout.ep, layout.etp), timed)
        if len(by_split) == _RANKED:
            break
    return list(by_split.values())


class _Branch(NamedTuple):
    """Some tunings of one split. Both lists are in rising order."""

    split: ModelLayout
    recomputes: list[Recompute]
    micro_batches: list[int]


class _Search:
    """A heap of branches under lower bounds on their steps, and of layouts under their steps."""

    def __init__(
        self, keys: ModelKeys, price_of: PriceOf, speed: float, most_memory_share: float
    ) -> None:
        self._keys = keys
        self._price_of = price_of
        self._speed = speed
        self._most_memory_share = most_memory_share
        self._heap: list[tuple[float, int, _Branch | ModelLayout]] = []
        self._order = count()  # of equal times, the first to be added wins

    def fastest_first(self, splits: list[ModelLayout]) -> Iterator[Timed]:
        """Yield every tuning of these splits that fits in memory."""
        keys = self._keys
        for split in splits:
            self._add(_Branch(split, _recomputes(keys, split), _micro_batches(keys, split)))
        while self._heap:
            time_s, _, lowest = heappop(self._heap)
            if isinstance(lowest, _Branch):
                self._divide(lowest)
            else:
                yield Timed(time_s, lowest)

    def _add(self, branch: _Branch) -> None:
        split, recomputes, sizes = branch
        if not sizes:
            return
        ideal = replace(
            split,
            recompute=recomputes[0],
            micro_batch=sizes[-1],
            virtual_pp=_chunk_counts(split)[-1],
            sharding="optimizer",
        )
        only_chunks_vary = split.pp > 1 and len(recomputes) == len(sizes) == 1
        least = least_step(ideal, self._price_of(split), self._speed, not only_chunks_vary)
        least_s = least.busy_s + least.filling_s * sizes[0] / sizes[-1]
        heappush(self._heap, (least_s, next(self._order), branch))

    def _divide(self, branch: _Branch) -> None:
        """Divide a branch by recomputation, then into halves by micro batch, then into layouts."""
        split, recomputes, sizes = branch
        if len(recomputes) > 1:
            for recompute in recomputes:
                fitting = self._sizes_that_fit(split, recompute, sizes)
                self._add(_Branch(split, [recompute], fitting))
        elif len(sizes) > 1:
            middle = len(sizes) // 2
            self._add(branch._replace(micro_batches=sizes[:middle]))
            self._add(branch._replace(micro_batches=sizes[middle:]))
        else:
            sized = replace(split, recompute=recomputes[0], micro_batch=sizes[0])
            for chunks, sharding in product(_chunk_counts(split), _shardings(split)):
                layout = replace(sized, virtual_pp=chunks, sharding=sharding)
                if memory(layout).share <= self._most_memory_share:
                    step_s = step(layout, self._price_of(split), self._speed).step_s
                    heappush(self._heap, (step_s, next(self._order), layout))

    def _sizes_that_fit(
        self, split: ModelLayout, recompute: Recompute, sizes: list[int]
    ) -> list[int]:
        """A larger micro batch never needs less memory."""

        def least_share(size: int) -> float:
            return memory(_leanest(split, recompute, size)).share

        return sizes[: bisect_right(sizes, self._most_memory_share, key=least_share)]


@lru_cache
def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def _splits(keys: ModelKeys, gpus: int, gpu: str) -> Iterator[ModelLayout]:
    """Yield each split that divides the model and the batch."""
    alone = {"parallel": None, "global_batch": None}
    one_gpu = base_layout(keys.model_copy(update=alone), 1, gpu)
    model = one_gpu.model
    keys = keys.model_copy(update={"global_batch": _global_batch(keys, gpus, one_gpu.seq_len)})
    for tp in _divisors(math.gcd(gpus, model.heads or model.hidden)):
        for cp in _divisors(math.gcd(gpus // tp, one_gpu.seq_len)):
            if cp > 1 and one_gpu.seq_len // cp < _LEAST_CONTEXT_TOKENS:
                break
            for pp in _divisors(gpus // tp // cp):
                parallel = Parallel.model_construct(tp=tp, cp=cp, pp=pp)
                try:
                    split = base_layout(keys.model_copy(update={"parallel": parallel}), gpus, gpu)
                except KeyedError:
                    continue
                yield from _expert_splits(split)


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


def _chunk_counts(split: ModelLayout) -> range:
    most = split.stage_layers if split.pp > 1 else 1
    return range(1, most + 1)


def _shardings(split: ModelLayout) -> list[Sharding]:
    """The usual one comes first, to win ties. A pipeline shards no more than its optimizer."""
    if split.pp > 1:
        return ["optimizer", "none"]
    return ["optimizer", "none", "gradients", "full"]


def _leanest(split: ModelLayout, recompute: Recompute, micro_batch: int) -> ModelLayout:
    """Choose the chunks and the sharding that need least memory."""
    return replace(
        split, recompute=recompute, micro_batch=micro_batch, virtual_pp=1, sharding="full"
    )


def _no_layout_error(keys: ModelKeys, gpus: int, splits: list[ModelLayout]) -> KeyedError:
    on_gpus = f"on {counted(gpus, 'GPU')}"
    if not splits:
        cause = f"is auto, but no layout {on_gpus} divides the model and the batch."
        return KeyedError("parallel", cause, "Change global_batch, or the number of GPUs.")
    lean = [_leanest(split, keys.recompute or "full", keys.micro_batch or 1) for split in splits]
    leanest = min(lean, key=lambda layout: memory(layout).share)
    cause = f"does not fit in memory in any layout {on_gpus}: at best, {describe_memory(leanest)}."
    return KeyedError("model", cause, "Split it over more GPUs.")
