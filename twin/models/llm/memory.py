"""The least memory that a layout needs on its fullest GPU.

Norms and activation functions are taken to be recomputed, and workspace is left out. So a layout
that fails here cannot run as given, while one that nearly fills the GPU may still fail.
"""

from dataclasses import dataclass

from twin.models.llm.layout import VALUE_BYTES, ModelLayout
from twin.scenario.model import Layer

_OPTIMIZER_BYTES = 12  # per parameter: 32-bit weights and two Adam moments
_STATE_BYTES = _OPTIMIZER_BYTES + 2 * VALUE_BYTES  # with the working weight and its gradient
_SCORE_BYTES = 5  # per stored attention score (Korthikanti et al., arXiv 2205.05198, 4.1)


@dataclass(frozen=True)
class Memory:
    """The memory that one GPU needs, and the memory that it has."""

    state_bytes: float  # weights, gradients and optimizer state
    activation_bytes: float
    capacity_bytes: float

    @property
    def total_bytes(self) -> float:
        return self.state_bytes + self.activation_bytes

    @property
    def share(self) -> float:
        """The share of the GPU's memory that is needed. Above 1, the layout does not fit."""
        return self.total_bytes / self.capacity_bytes


def memory(layout: ModelLayout) -> Memory:
    """Work out the least memory that a layout needs on its fullest GPU."""
    return Memory(_state_bytes(layout), _activation_bytes(layout), layout.gpu.memory_bytes)


def _state_bytes(layout: ModelLayout) -> float:
    sharded = _sharded_bytes_per_parameter(layout)
    replicated = _STATE_BYTES - sharded
    return sum(size * (replicated + sharded / copies) for size, copies in layout.parameter_sets)


def _sharded_bytes_per_parameter(layout: ModelLayout) -> int:
    if layout.sharding == "none":
        return 0
    if not layout.shards_each_pass:
        return _OPTIMIZER_BYTES
    if layout.sharding == "gradients":
        return _OPTIMIZER_BYTES + VALUE_BYTES
    return _STATE_BYTES


def _activation_bytes(layout: ModelLayout) -> float:
    # Sizes are for one token, until the last line.
    kept_in_stage = 0.0
    temporary = 0.0  # the rest of the layer that is being recomputed
    for layer, count in layout.stage_layer_counts:
        kept_by_recompute = _kept_bytes(layout, layer)
        kept = kept_by_recompute[layout.recompute]
        kept_in_stage += count * kept
        temporary = max(temporary, kept_by_recompute["none"] - kept)
    if layout.pp == 1:  # the first stage of a pipeline has no logits
        temporary = max(temporary, VALUE_BYTES * layout.model.vocab / layout.tp)
    return layout.pass_tokens * (_passes_in_flight(layout) * kept_in_stage + temporary)


def _kept_bytes(layout: ModelLayout, layer: Layer) -> dict[str, float]:
    """What one token leaves in one layer for the backward pass, under each `recompute`."""
    model = layout.model
    residual = VALUE_BYTES * model.hidden / layout.residual_split
    inner_width = layer.mlp_width + layer.active_experts * model.mlp_width
    other_values = model.value_width + (model.mlp_matrices - 1) * inner_width

    def with_attention_inputs(values: int) -> float:
        return 2 * residual + VALUE_BYTES * (values + other_values) / layout.tp

    whole_layer = with_attention_inputs(model.query_width + model.kv_values)
    selective = whole_layer
    if model.kv_lora_rank:  # the heads are expanded again from their compressed form
        selective = with_attention_inputs(model.latent_values)
    if not layout.flash_attention:
        whole_layer += _SCORE_BYTES * model.head_count * layout.seq_len / layout.tp
    return {"none": whole_layer, "selective": selective, "full": residual}


def _passes_in_flight(layout: ModelLayout) -> float:
    """The first stage holds the activations of a pass for each stage, and more if interleaved."""
    passes: float = layout.pp
    if layout.virtual_pp > 1:
        passes += (layout.pp - 1) / layout.virtual_pp
    return min(passes, layout.passes)
