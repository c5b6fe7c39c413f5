"""How long one GPU computes: arithmetic at a sustained rate, plus traffic to its memory."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from twin.models.llm import counts
from twin.models.llm.constants import Constants
from twin.models.llm.layout import VALUE_BYTES, ModelLayout
from twin.scenario.model import Layer

# The backward pass, as a multiple of the forward pass.
_BACKWARD = 2
_FLASH_BACKWARD = 2.5  # five products against two: it rebuilds the scores (arXiv 2307.08691)

# Memory traffic in bytes.
_UPDATE_BYTES = 32  # per parameter: Adam reads and writes its state, and the gradient is clipped
_ACCUMULATE_BYTES = 8  # per parameter and pass: a 32-bit gradient is read and written
_CAST_BYTES = 3  # per value that goes to 8 bits: read in 16, written in 8

# Reads and writes of each value of the residual stream, in one layer's forward pass.
_NORM_AND_RESIDUAL_ACCESSES = 10  # two for each of two norms, three for each of two sums
_ROUTING_ACCESSES = 4  # for each expert that a token visits: it is sorted, and put back


@dataclass(frozen=True)
class KernelTimes:
    """The compute times from which a step is put together, on one GPU."""

    layer_s: float  # one pass through one layer: the mean of the fullest stage
    all_layers_s: float  # one pass through the layers of all stages
    attention_s: float  # the part of layer_s that is attention
    head_s: float  # one pass through the output head and the loss
    update_s: float  # the optimizer's update, once in a step


class _Product(NamedTuple):
    """`repeats` products of an input of `rows` tokens with a weight of `depth` × `width`."""

    repeats: int
    rows: float
    depth: int
    width: float


def kernel_times(layout: ModelLayout, constants: Constants, speed: float) -> KernelTimes:
    """Time a layout's kernels on GPUs that compute at `speed`, where 1 is full speed."""
    flops_per_s = _sustained_flops_per_s(layout, constants)
    attention_s = _attention_s(layout, constants, flops_per_s)
    layer_counts = layout.model.layer_counts
    seconds_by_layer = {
        layer: _layer_s(layout, layer, constants, flops_per_s) + attention_s
        for layer, _ in layer_counts
    }
    stage_s = sum(count * seconds_by_layer[layer] for layer, count in layout.stage_layer_counts)
    all_layers_s = sum(count * seconds_by_layer[layer] for layer, count in layer_counts)
    straggling = 1 + constants.straggling * math.log2(layout.gpus)
    stretch = straggling / (speed * layout.speed_factor)
    return KernelTimes(
        layer_s=stretch * stage_s / layout.stage_layers,
        all_layers_s=stretch * all_layers_s,
        attention_s=stretch * attention_s,
        head_s=stretch * _head_s(layout, constants, flops_per_s),
        update_s=stretch * _update_s(layout),
    )


def _sustained_flops_per_s(layout: ModelLayout, constants: Constants) -> float:
    share_of_best = {
        "volta": constants.matmul_volta,
        "ampere": constants.matmul_ampere,
        "hopper": constants.matmul_hopper,
    }
    return layout.gpu.best_flops_per_s * share_of_best[layout.gpu.generation]


def _layer_s(layout: ModelLayout, layer: Layer, constants: Constants, flops_per_s: float) -> float:
    """One pass through a layer, without the attention scores."""
    memory_bytes_per_s = layout.gpu.memory_bytes_per_s
    products_s = _products_s(layout, _products(layout, layer), constants, flops_per_s)
    pointwise_bytes = _traffic_factor(layout, layer, constants) * _pointwise_bytes(layout, layer)
    forward_s = sum(products_s) + constants.launch_s + pointwise_bytes / memory_bytes_per_s

    layer_s = forward_s * (layout.forward_runs + _BACKWARD)
    if layout.recompute == "full" and layout.pure_pytorch:
        layer_s -= products_s[-1]  # PyTorch's recomputation stops before the last product
    if layout.recompute == "selective":
        expansions = _with_each_token(layout, counts.latent_up_matrices(layout.model))
        layer_s += sum(_products_s(layout, expansions, constants, flops_per_s))

    bytes_per_parameter: float = _ACCUMULATE_BYTES
    if layout.shards_each_pass and layout.replicas > 1:  # cast, copied and freed in each pass
        bytes_per_parameter = constants.fsdp_bytes
    return layer_s + bytes_per_parameter * sum(layout.layer_parameters(layer)) / memory_bytes_per_s


def _products_s(
    layout: ModelLayout, products: list[_Product], constants: Constants, flops_per_s: float
) -> list[float]:
    """Time each product, forward. Narrow ones move relatively more bytes."""
    value_bytes = VALUE_BYTES
    if layout.precision == "fp8":
        flops_per_s *= constants.fp8_speedup
        value_bytes = _CAST_BYTES
    value_s = value_bytes / layout.gpu.memory_bytes_per_s

    times_s = []
    for repeats, rows, depth, width in products:
        arithmetic_s = 2 * rows * width * depth / flops_per_s
        values_moved = rows * width + (rows + width) * depth  # the input, weight and output
        times_s.append(repeats * (arithmetic_s + values_moved * value_s))
    return times_s


def _products(layout: ModelLayout, layer: Layer) -> list[_Product]:
    """List the products with a layer's weights, in their order."""
    model = layout.model
    products = _with_each_token(layout, counts.attention_matrices(model))
    if layer.mlp_width:
        products += _mlp_products(layout, 1, layout.pass_tokens, layer.mlp_width / layout.tp)
    if layer.experts:
        experts = layer.experts // layout.ep
        rows = layout.routed_tokens / experts
        products += _mlp_products(layout, experts, rows, model.mlp_width / layout.etp)
    return products


def _with_each_token(layout: ModelLayout, matrices: list[counts.Matrix]) -> list[_Product]:
    return [_Product(1, layout.pass_tokens, whole, split / layout.tp) for whole, split in matrices]


def _mlp_products(layout: ModelLayout, repeats: int, rows: float, width: float) -> list[_Product]:
    model = layout.model
    up = _Product(repeats, rows, model.hidden, (model.mlp_matrices - 1) * width)
    down = _Product(repeats, rows, model.hidden, width)
    return [up, down]


def _pointwise_bytes(layout: ModelLayout, layer: Layer) -> float:
    """The least memory traffic of a layer's norms, residual sums and activation, forward."""
    model = layout.model
    accesses = _NORM_AND_RESIDUAL_ACCESSES + _ROUTING_ACCESSES * layer.active_experts
    residual_values = accesses * model.hidden / layout.residual_split
    inner_width = layer.mlp_width + layer.active_experts * model.mlp_width
    activation_values = model.mlp_matrices * inner_width / layout.tp
    return VALUE_BYTES * layout.pass_tokens * (residual_values + activation_values)


def _traffic_factor(layout: ModelLayout, layer: Layer, constants: Constants) -> float:
    """The software's memory traffic between matrix products, as a multiple of the least."""
    if layer.experts:  # the lower factors come from fused kernels for dense layers
        return constants.traffic_megatron_lm
    if layout.software == "llm_foundry":
        return constants.traffic_llm_foundry
    if layout.software == "torchtitan":
        return constants.traffic_torchtitan
    if not layout.flash_attention:
        return constants.traffic_unfused_megatron
    if layout.software == "nemo":
        return constants.traffic_nemo
    return constants.traffic_megatron_lm


def _attention_s(layout: ModelLayout, constants: Constants, flops_per_s: float) -> float:
    model = layout.model
    token_pairs = layout.pass_tokens * layout.seq_len / layout.tp
    forward_flops = 2 * token_pairs * (model.query_width + model.value_width)
    if layout.flash_attention:
        flash_flops_per_s = flops_per_s * _flash_attention_share(layout, constants)
        forward_s = forward_flops * _unmasked_share(layout) / flash_flops_per_s
        return forward_s * (_FLASH_BACKWARD + layout.forward_runs)

    score_bytes = constants.score_bytes * token_pairs * model.head_count
    forward_s = forward_flops / flops_per_s + score_bytes / layout.gpu.memory_bytes_per_s
    forward_runs = 1 if layout.recompute == "none" else 2  # selective recomputes attention too
    return forward_s * (forward_runs + _BACKWARD)


def _unmasked_share(layout: ModelLayout) -> float:
    """The share of all pairs of tokens that are in causal order, and within the window."""
    window = min(layout.model.sliding_window or layout.seq_len, layout.seq_len)
    beyond_window = 1 - window / layout.seq_len
    return (1 - beyond_window**2) / 2


def _flash_attention_share(layout: ModelLayout, constants: Constants) -> float:
    """The rate of flash attention, as a share of that of matrix products."""
    share = constants.attention
    if layout.software == "llm_foundry":
        share = constants.attention_llm_foundry
    if layout.gpu.generation == "hopper" and layout.pure_pytorch:
        share *= constants.attention_ported
    return share


def _head_s(layout: ModelLayout, constants: Constants, flops_per_s: float) -> float:
    logits = layout.pass_tokens * layout.model.vocab / layout.tp
    flops_per_logit = 2 * layout.model.hidden * (1 + _BACKWARD)
    memory_s_per_logit = constants.logit_bytes / layout.gpu.memory_bytes_per_s
    return logits * (flops_per_logit / flops_per_s + memory_s_per_logit)


def _update_s(layout: ModelLayout) -> float:
    if layout.sharding == "none":
        updated = sum(size for size, _ in layout.parameter_sets)
    else:
        updated = sum(size / copies for size, copies in layout.parameter_sets)
    return _UPDATE_BYTES * updated / layout.gpu.memory_bytes_per_s
