"""Counts a model's parameters, its arithmetic and the size of its checkpoint."""

from functools import lru_cache
from typing import NamedTuple

from twin.scenario.model import Layer, Model

_CHECKPOINT_BYTES_PER_PARAMETER = 14  # 16-bit weights, and 32-bit weights and two Adam moments


class Matrix(NamedTuple):
    """The two sides of a weight. Tensor parallelism divides the second."""

    whole: int
    split: int


def attention_matrices(model: Model) -> list[Matrix]:
    """List the weights of one layer's attention, in the order of their use."""
    output = Matrix(model.hidden, model.value_width)
    if not model.kv_lora_rank:
        return [Matrix(model.hidden, model.query_width + model.kv_values), output]
    down = Matrix(model.hidden, model.latent_values)
    return [down, *latent_up_matrices(model), output]


def latent_up_matrices(model: Model) -> list[Matrix]:
    """List the weights that expand latent attention's vectors into its heads."""
    if not model.kv_lora_rank:
        return []
    shared_key_values = model.head_count * (model.rope_head_dim or 0)  # they are not expanded
    key_value = Matrix(model.kv_lora_rank, model.kv_values - round(shared_key_values))
    if not model.q_lora_rank:
        return [key_value]
    return [Matrix(model.q_lora_rank, model.query_width), key_value]


@lru_cache  # a search for a layout asks many thousand times
def dense_parameters(model: Model, layer: Layer) -> int:
    """Count the parameters of a layer that every token uses: all but its routed experts."""
    attention = sum(whole * split for whole, split in attention_matrices(model))
    mlp = model.mlp_matrices * model.hidden * layer.mlp_width
    router = model.hidden * layer.experts
    return attention + mlp + router


def expert_parameters(model: Model) -> int:
    """Count the parameters of one routed expert."""
    return model.mlp_matrices * model.hidden * model.mlp_width


def parameters(model: Model) -> int:
    """Count the parameters of all matrices, without norms, biases and position tables."""
    experts = sum(count * layer.experts for layer, count in model.layer_counts)
    return _dense_in_layers(model) + experts * expert_parameters(model) + _embeddings(model)


def active_parameters(model: Model) -> int:
    """Count the parameters that one token passes through, with both embeddings."""
    return _active_in_layers(model) + _embeddings(model)


def flops_per_token(model: Model, seq_len: int) -> int:
    """Count forward and backward FLOPs as MFU does: no recomputation, no discount for the mask."""
    scores = model.layers * seq_len * (model.query_width + model.value_width)
    output_head = model.vocab * model.hidden
    forward = 2 * (_active_in_layers(model) + scores + output_head)
    return 3 * forward  # the backward pass is twice the forward pass


def checkpoint_bytes(model: Model) -> int:
    return _CHECKPOINT_BYTES_PER_PARAMETER * parameters(model)


def _dense_in_layers(model: Model) -> int:
    return sum(count * dense_parameters(model, layer) for layer, count in model.layer_counts)


def _active_in_layers(model: Model) -> int:
    experts = sum(count * layer.active_experts for layer, count in model.layer_counts)
    return _dense_in_layers(model) + experts * expert_parameters(model)


def _embeddings(model: Model) -> int:
    tables = 1 if model.tied_embeddings else 2
    return tables * model.vocab * model.hidden
