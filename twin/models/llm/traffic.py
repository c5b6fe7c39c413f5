"""The collectives that a layout needs in a step, and the compute that each can overlap with."""

from dataclasses import dataclass, replace
from typing import Literal

from twin.models.llm.collectives import Group, Kind, Routing
from twin.models.llm.constants import Constants
from twin.models.llm.kernels import KernelTimes
from twin.models.llm.layout import VALUE_BYTES, ModelLayout

Purpose = Literal["tensor", "context", "expert", "pipeline", "data"]  # the kind of parallelism

_BACKWARD_SHARE = 2 / 3  # of a pass
_FP8_DISPATCH_SHARE = 3 / 4  # tokens go out in 8 bits, and come back in 16 (arXiv 2412.19437)


@dataclass(frozen=True)
class Traffic:
    """The collectives of one purpose and one size that the fullest stage runs in a step."""

    purpose: Purpose
    group: Group
    size_bytes: float  # of each
    counts: dict[Kind, int]
    overlap_s: float = 0.0  # the compute that runs beside them
    least_exposed: float = 1.0  # their share that delays compute, however long the overlap


def step_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> list[Traffic]:
    """List the collectives of one step, for each kind of parallelism that the layout uses."""
    candidates = [
        _tensor_traffic(layout, times, constants),
        _context_traffic(layout, times, constants),
    ]
    if _expert_runs(layout):
        candidates += [_expert_tensor_traffic(layout), _expert_traffic(layout, times, constants)]
    candidates.append(_pipeline_traffic(layout, times, constants))
    candidates += _data_traffic(layout, times, constants)
    return [traffic for traffic in candidates if traffic.group.ranks > 1 and traffic.size_bytes]


def _layer_passes(layout: ModelLayout) -> int:
    """How many times in a step the fullest stage takes a micro batch through a layer."""
    return layout.passes * layout.stage_layers


def _layer_runs(layout: ModelLayout) -> int:
    """Like `_layer_passes`, but forward, backward and recomputation each count as one."""
    return _layer_passes(layout) * (layout.forward_runs + 1)


def _expert_runs(layout: ModelLayout) -> int:
    """Those of `_layer_runs` that go through routed experts."""
    layers = sum(count for layer, count in layout.stage_layer_counts if layer.experts)
    return _layer_runs(layout) // layout.stage_layers * layers


def _residual_bytes(layout: ModelLayout) -> int:
    """The size of one micro batch's residual stream."""
    return VALUE_BYTES * layout.pass_tokens * layout.model.hidden


def _compute_outside_attention_s(layout: ModelLayout, times: KernelTimes) -> float:
    return _layer_passes(layout) * (times.layer_s - times.attention_s)


def _tensor_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> Traffic:
    """Attention, and an MLP that every token passes, each end in a sum over the tensor group."""
    group = Group(layout.tp, stride=1)
    mlps = sum(count for layer, count in layout.stage_layer_counts if layer.mlp_width)
    sums = _layer_runs(layout) // layout.stage_layers * (layout.stage_layers + mlps)
    if not layout.sequence_parallel:
        return Traffic("tensor", group, _residual_bytes(layout), {"allreduce": sums})
    counts: dict[Kind, int] = {"all_gather": sums, "reduce_scatter": sums}
    traffic = Traffic("tensor", group, _residual_bytes(layout), counts)
    if not (layout.flash_attention and layout.software in ("megatron_lm", "nemo")):
        return traffic
    overlap_s = _compute_outside_attention_s(layout, times) / 2
    return replace(traffic, overlap_s=overlap_s, least_exposed=constants.tensor_exposed)


def _context_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> Traffic:
    """Attention gathers the keys and values of the whole sequence, and scatters their gradients."""
    tokens = layout.micro_batch * layout.seq_len
    return Traffic(
        "context",
        Group(layout.cp, stride=layout.tp),
        size_bytes=VALUE_BYTES * tokens * layout.model.kv_values / layout.tp,
        counts={"all_gather": _layer_runs(layout), "reduce_scatter": _layer_passes(layout)},
        overlap_s=_layer_passes(layout) * times.attention_s,
        least_exposed=constants.overlap_exposed,
    )


def _expert_tensor_traffic(layout: ModelLayout) -> Traffic:
    """The GPUs that share an expert gather its tokens, and sum its outputs."""
    size_bytes = _residual_bytes(layout) * layout.etp / layout.tp
    if layout.ep > 1:  # a token has arrived once for each of its experts
        size_bytes *= layout.model.active_experts
    runs = _expert_runs(layout)
    counts: dict[Kind, int] = {"all_gather": runs, "reduce_scatter": runs}
    return Traffic("tensor", Group(layout.etp, stride=1), size_bytes, counts)


def _expert_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> Traffic:
    """Each token goes to its experts, and comes back."""
    model = layout.model
    size_bytes = _residual_bytes(layout) * model.active_experts / layout.tp
    counts: dict[Kind, int] = {"all_to_all": 2 * _expert_runs(layout)}
    if layout.dispatcher == "all_to_all":
        return Traffic("expert", Group(layout.ep, layout.etp), size_bytes, counts)

    groups = model.expert_groups or 1
    routing = Routing(model.active_experts, groups, model.groups_per_token or groups)
    if layout.precision == "fp8":
        size_bytes *= _FP8_DISPATCH_SHARE
    # One micro batch computes while another's tokens travel. A pipeline must interleave for that.
    overlap_s = 0.0
    if layout.passes > 1 and (layout.pp == 1 or layout.virtual_pp > 1):
        overlap_s = _layer_passes(layout) * times.layer_s
    group = Group(layout.ep, layout.etp, routing)
    return Traffic("expert", group, size_bytes, counts, overlap_s, constants.overlap_exposed)


def _pipeline_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> Traffic:
    """Each chunk of layers sends activations to the next stage, and gradients to the previous."""
    overlap_s = 0.0
    if layout.flash_attention and layout.virtual_pp > 1:
        overlap_s = _compute_outside_attention_s(layout, times) / 2
    return Traffic(
        "pipeline",
        Group(layout.pp, stride=layout.tp * layout.replicas),
        size_bytes=_residual_bytes(layout) / layout.tp,
        counts={"point_to_point": 2 * layout.passes * layout.virtual_pp},
        overlap_s=overlap_s,
        least_exposed=constants.overlap_exposed,
    )


def _data_traffic(layout: ModelLayout, times: KernelTimes, constants: Constants) -> list[Traffic]:
    """Gradients are summed, and sharded weights are gathered, in one bucket for each layer."""
    replicated = [parameters for parameters in layout.parameter_sets if parameters.copies > 1]
    total_size = sum(parameters.size for parameters in replicated)
    overlap_s = _data_overlap_s(layout, times)
    return [
        Traffic(
            "data",
            Group(copies, stride=layout.tp * layout.replicas // copies),
            size_bytes=VALUE_BYTES * size / layout.stage_layers,
            counts=_data_counts(layout),
            overlap_s=overlap_s * size / total_size,
            least_exposed=constants.overlap_exposed,
        )
        for size, copies in replicated
    ]


def _data_counts(layout: ModelLayout) -> dict[Kind, int]:
    buckets = layout.stage_layers
    if layout.sharding == "none":
        return {"allreduce": buckets}
    if not layout.shards_each_pass:
        return {"all_gather": buckets, "reduce_scatter": buckets}
    buckets_in_all_passes = buckets * layout.passes
    gathers = buckets_in_all_passes
    if layout.sharding == "full":  # weights are freed after the forward pass, and gathered again
        gathers *= 2
    return {"all_gather": gathers, "reduce_scatter": buckets_in_all_passes}


def _data_overlap_s(layout: ModelLayout, times: KernelTimes) -> float:
    pass_s = layout.stage_layers * times.layer_s
    if layout.shards_each_pass:
        return pass_s * layout.passes
    if layout.sharding != "none":
        return pass_s
    # Only the last backward pass has gradients to send, and early software waits for its end.
    if layout.flash_attention:
        return pass_s * _BACKWARD_SHARE
    return 0.0
