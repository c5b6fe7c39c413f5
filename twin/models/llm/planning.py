"""Turns a job's keys into its layout: the defaults, and the checks that it divides and fits."""

import math
from dataclasses import replace
from itertools import product

from twin.core.errors import counted
from twin.core.units import digits
from twin.models.llm.layout import ModelLayout, divide_rounding_up
from twin.models.llm.memory import memory
from twin.scenario.accelerators import ACCELERATORS, GIB
from twin.scenario.fields import KeyedError
from twin.scenario.model import Model, ModelKeys, Parallel, Recompute, Sharding

DEFAULT_STEP_TOKENS = 4 * 2**20  # the batch of Llama 2, and of Llama 3 at its start
_DEFAULT_PASS_TOKENS = 8192  # enough for matrix products to run near their best rate
_MAX_DEFAULT_CHUNKS = 8  # more chunks make the bubble shorter, and add messages between stages
TIGHT_MEMORY_SHARE = 0.9  # above this, what the estimate leaves out may not fit


def lay_out(keys: ModelKeys, gpus: int, gpu: str, max_memory_share: float = 1.0) -> ModelLayout:
    """Lay a job out on `gpus` of a catalog GPU, or raise a `KeyedError` for one of its keys.

    The keys must not say `parallel: auto`; `search.fastest_layouts` resolves that. Choices that
    they leave open are the first that fit in memory. A layout is refused if it
    needs more than `max_memory_share` of the GPU's memory.
    """
    candidates = _candidates(keys, base_layout(keys, gpus, gpu))
    layout = _first_that_fits(candidates)
    if memory(layout).share > max_memory_share:
        cause = f"does not fit in memory: {describe_memory(layout)}."
        raise KeyedError("model", cause, _memory_remedy(layout))
    return layout


def layout_warnings(layout: ModelLayout) -> list[str]:
    """List the warnings about a layout's step time. Each follows the name of its job."""
    warnings = []
    if memory(layout).share > TIGHT_MEMORY_SHARE:
        warnings.append(f"may not fit in memory: {describe_memory(layout)}.")
    if not layout.gpu.measured:
        warnings.append(f"is extrapolated: no run on {layout.gpu.name} was fitted.")
    if layout.model.experts > 1:
        warnings.append(
            "is uncertain: published runs with experts differ widely with their software,"
            " and even loads are assumed."
        )
    return warnings


def base_layout(keys: ModelKeys, gpus: int, gpu: str) -> ModelLayout:
    """Make every choice but sharding, recomputation and the micro batch, which depend on memory."""
    model = keys.model
    if model is None:
        raise KeyedError("model", "is missing.", "Add it, such as llama-3-70b.")
    accelerator = ACCELERATORS[gpu]
    if keys.precision == "fp8" and not accelerator.has_fp8:
        raise KeyedError("precision", f"is fp8, which {gpu} does not have.", "Use bf16 or fp16.")

    parallel = keys.parallel or Parallel()
    assert isinstance(parallel, Parallel)
    dp = _data_parallelism(parallel, gpus)
    seq_len = keys.seq_len or model.context
    _check_splits(model, parallel, seq_len)
    _check_pipeline(model, parallel)

    flash_attention = keys.flash_attention
    if flash_attention is None:
        flash_attention = accelerator.generation != "volta"
    sequence_parallel = parallel.sequence_parallel
    if sequence_parallel is None:
        sequence_parallel = flash_attention
    layout = ModelLayout(
        model=model,
        gpu=accelerator,
        tp=parallel.tp,
        cp=parallel.cp,
        dp=dp,
        pp=parallel.pp,
        ep=parallel.ep,
        etp=_expert_tensor_parallelism(model, parallel, dp),
        virtual_pp=_chunks_per_stage(model, parallel, flash_attention),
        sharding="none",
        sequence_parallel=sequence_parallel,
        global_batch=_global_batch(keys, dp, parallel.pp, seq_len),
        micro_batch=1,
        seq_len=seq_len,
        precision=keys.precision or "bf16",
        recompute="none",
        flash_attention=flash_attention,
        software=keys.software,
        dispatcher=keys.dispatcher or "deepep",
        speed_factor=keys.speed_factor or 1.0,
    )
    if not keys.dispatcher and (layout.pure_pytorch or not flash_attention):
        return replace(layout, dispatcher="all_to_all")
    return layout


def _data_parallelism(parallel: Parallel, gpus: int) -> int:
    replica_gpus = parallel.tp * parallel.cp * parallel.pp
    factors = f"tp {parallel.tp} × cp {parallel.cp} × pp {parallel.pp}"
    if parallel.dp and parallel.dp * replica_gpus != gpus:
        needed = counted(parallel.dp * replica_gpus, "GPU")
        cause = f"needs {factors} × dp {parallel.dp} = {needed}, not {gpus:,}."
        raise KeyedError("parallel", cause, "Make them agree, or leave dp out.")
    if gpus % replica_gpus:
        cause = f"has {factors} = {replica_gpus:,}, which does not divide {counted(gpus, 'GPU')}."
        remedy = f"Use a multiple of {replica_gpus:,} GPUs, or change the layout."
        raise KeyedError("parallel", cause, remedy)
    return gpus // replica_gpus


def _check_splits(model: Model, parallel: Parallel, seq_len: int) -> None:
    if model.heads:
        _require_divisor("tp", parallel.tp, model.heads, "heads")
    else:
        _require_divisor("tp", parallel.tp, model.hidden, "hidden units")
    # Key and value heads can also be repeated, if they divide tp.
    if model.kv_heads and parallel.tp % model.kv_heads:
        _require_divisor("tp", parallel.tp, model.kv_heads, "key and value heads")
    _require_divisor("cp", parallel.cp, seq_len, "tokens of a sequence")
    if model.experts > 1:
        _require_divisor("ep", parallel.ep, model.experts, "experts")
    else:
        _require_divisor("ep", parallel.ep, 1, "expert of a dense model")


def _expert_tensor_parallelism(model: Model, parallel: Parallel, dp: int) -> int:
    """The GPUs of a stage are divided anew for its experts: into etp × ep × copies."""
    stage_gpus = parallel.tp * parallel.cp * dp
    _require_divisor("ep", parallel.ep, stage_gpus, "GPUs of a stage (tp × cp × dp)")
    if not parallel.etp:
        return math.gcd(parallel.tp, stage_gpus // parallel.ep)
    if model.experts == 1:
        raise KeyedError(("parallel", "etp"), "needs a model with experts.", "Remove it.")
    _require_divisor("etp", parallel.etp, stage_gpus // parallel.ep, "GPUs that have each expert")
    return parallel.etp


def _require_divisor(key: str, degree: int, total: int, noun: str) -> None:
    if total % degree:
        cause = f"is {degree}, which does not divide the {total:,} {noun}."
        raise KeyedError(("parallel", key), cause, f"Use a divisor of {total:,}.")


def _check_pipeline(model: Model, parallel: Parallel) -> None:
    stage_layers = divide_rounding_up(model.layers, parallel.pp)
    if parallel.pp > model.layers:
        cause = f"is {parallel.pp}, but the model has only {counted(model.layers, 'layer')}."
        raise KeyedError(("parallel", "pp"), cause, f"Use {model.layers} or less.")
    if parallel.virtual_pp and parallel.virtual_pp > stage_layers:
        cause = f"is {parallel.virtual_pp}, but a stage has only {counted(stage_layers, 'layer')}."
        raise KeyedError(("parallel", "virtual_pp"), cause, f"Use {stage_layers} or less.")


def _chunks_per_stage(model: Model, parallel: Parallel, flash_attention: bool) -> int:
    if parallel.pp == 1:
        return 1
    if parallel.virtual_pp:
        return parallel.virtual_pp
    if not flash_attention:  # early software is taken not to interleave
        return 1
    return min(divide_rounding_up(model.layers, parallel.pp), _MAX_DEFAULT_CHUNKS)


def _global_batch(keys: ModelKeys, dp: int, pp: int, seq_len: int) -> int:
    sequences_per_pass = dp * (keys.micro_batch or 1)  # of all replicas
    if keys.global_batch is None:
        full_pipeline = sequences_per_pass * pp  # a pass for each stage
        return max(round(DEFAULT_STEP_TOKENS / (seq_len * full_pipeline)), 1) * full_pipeline
    if keys.global_batch % sequences_per_pass:
        factors = f"dp {dp:,}"
        if keys.micro_batch:
            factors += f" × micro_batch {keys.micro_batch}"
        cause = f"is {keys.global_batch:,}, which {factors} does not divide."
        raise KeyedError("global_batch", cause, f"Use a multiple of {sequences_per_pass:,}.")
    return keys.global_batch


def _candidates(keys: ModelKeys, base: ModelLayout) -> list[ModelLayout]:
    """List the layouts that the keys allow, the preferred one first."""
    choices = product(_recomputes(keys, base), _shardings(keys, base), _micro_batches(keys, base))
    return [
        replace(base, recompute=recompute, sharding=sharding, micro_batch=micro_batch)
        for recompute, sharding, micro_batch in choices
    ]


def _recomputes(keys: ModelKeys, base: ModelLayout) -> list[Recompute]:
    if keys.recompute:
        return [keys.recompute]
    if base.model.kv_lora_rank:  # elsewhere flash attention leaves `selective` nothing to save
        return ["none", "selective", "full"]
    return ["none", "full"]


def _shardings(keys: ModelKeys, base: ModelLayout) -> list[Sharding]:
    if isinstance(keys.parallel, Parallel) and keys.parallel.sharding:
        return [keys.parallel.sharding]
    if base.pure_pytorch:
        return ["full"]
    if base.flash_attention:
        return ["optimizer", "full"]
    return ["none", "optimizer", "full"]


def _micro_batches(keys: ModelKeys, base: ModelLayout) -> list[int]:
    if keys.micro_batch:
        return [keys.micro_batch]
    if base.pp > 1:
        return [1]
    largest = max(_DEFAULT_PASS_TOKENS // base.pass_tokens, 1)
    return [size for size in range(largest, 0, -1) if base.passes % size == 0]


def _first_that_fits(candidates: list[ModelLayout]) -> ModelLayout:
    """Choose the first layout that fits in memory or, if none does, the one that needs least."""
    for layout in candidates:
        if memory(layout).share <= 1:
            return layout
    return min(candidates, key=lambda layout: memory(layout).share)


def describe_memory(layout: ModelLayout) -> str:
    needed = memory(layout)
    return (
        f"a GPU needs at least {_in_gib(needed.total_bytes)}"
        f" ({_in_gib(needed.state_bytes)} of weights, gradients and optimizer state,"
        f" {_in_gib(needed.activation_bytes)} of activations),"
        f" and {layout.gpu.name} has {_in_gib(needed.capacity_bytes)}"
    )


def _in_gib(size_bytes: float) -> str:
    return f"{digits(size_bytes / GIB)} GiB"


def _memory_remedy(layout: ModelLayout) -> str:
    """Suggest what would shrink the larger part of the memory."""
    needed = memory(layout)
    remedies = ["Split it over more GPUs"]
    if needed.state_bytes > needed.activation_bytes:
        if layout.sharding != "full" and layout.replicas > 1:
            remedies.append("shard the state (sharding: full)")
    else:
        if layout.micro_batch > 1:
            remedies.append("lower micro_batch")
        if layout.recompute != "full":
            remedies.append("set recompute to full")
    return ", or ".join(remedies) + "."
