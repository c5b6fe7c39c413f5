"""A job's model on its GPUs, with every choice made."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from twin.models.llm import counts
from twin.scenario.accelerators import Accelerator
from twin.scenario.model import Dispatcher, Layer, Model, Precision, Recompute, Sharding, Software

VALUE_BYTES = 2  # activations, working weights and gradients are 16 bits wide
_CHOICES = (
    *("tp", "cp", "dp", "pp", "ep", "etp", "virtual_pp", "sharding"),
    *("global_batch", "micro_batch", "seq_len", "recompute"),
)


class LayerParameters(NamedTuple):
    """One GPU's part of one layer's parameters, before sharding."""

    dense: float  # outside the experts
    experts: float


class ParameterSet(NamedTuple):
    """Parameters on one GPU, before sharding, that several GPUs hold copies of."""

    size: float  # the number of parameters
    copies: int


def divide_rounding_up(total: int, parts: int) -> int:
    return -(-total // parts)


@dataclass(frozen=True)
class ModelLayout:
    """A model, its GPU, its parallelism and its batch.

    The fields are the keys of `Parallel` and `ModelKeys`, with their defaults filled in.
    """

    model: Model
    gpu: Accelerator
    tp: int
    cp: int
    dp: int
    pp: int
    ep: int
    etp: int
    virtual_pp: int
    sharding: Sharding
    sequence_parallel: bool
    global_batch: int
    micro_batch: int
    seq_len: int
    precision: Precision
    recompute: Recompute
    flash_attention: bool
    software: Software | None
    dispatcher: Dispatcher
    speed_factor: float

    @property
    def choices(self) -> dict[str, int | str]:
        """The keys that give this layout, with every default filled in."""
        return {name: getattr(self, name) for name in _CHOICES}

    @property
    def gpus(self) -> int:
        return self.tp * self.replicas * self.pp

    @property
    def replicas(self) -> int:
        """The number of GPUs that hold the same weights, experts aside."""
        return self.cp * self.dp

    @property
    def tokens_per_step(self) -> int:
        return self.global_batch * self.seq_len

    @property
    def flops_per_step(self) -> int:
        return self.tokens_per_step * counts.flops_per_token(self.model, self.seq_len)

    @property
    def passes(self) -> int:
        """The number of micro batches that the busiest replica works through in a step."""
        return divide_rounding_up(self.global_batch, self.dp * self.micro_batch)

    @property
    def mean_passes(self) -> float:
        """The same for the average replica. It is less if `dp` does not divide the batch."""
        return self.global_batch / (self.dp * self.micro_batch)

    @property
    def pass_tokens(self) -> int:
        """The tokens of one micro batch on one GPU."""
        return self.micro_batch * self.seq_len // self.cp

    @property
    def forward_runs(self) -> int:
        """How many times a pass computes a whole layer forward."""
        return 2 if self.recompute == "full" else 1

    @property
    def stage_layers(self) -> int:
        """The number of layers in the fullest pipeline stage. Others may have one less."""
        return divide_rounding_up(self.model.layers, self.pp)

    @cached_property
    def stage_layer_counts(self) -> list[tuple[Layer, int]]:
        """Each kind of layer in the fullest stage, with its number. Dense ones are dealt evenly."""
        *dense, (last_kind, _) = self.model.layer_counts
        counts = [(layer, count // self.pp) for layer, count in dense if count >= self.pp]
        return [*counts, (last_kind, self.stage_layers - sum(count for _, count in counts))]

    @property
    def routed_tokens(self) -> float:
        """The inputs that one GPU's experts get in a pass: a token counts once for each expert."""
        return self.pass_tokens * self.model.active_experts * self.etp / self.tp

    @property
    def residual_split(self) -> int:
        """The number of GPUs that share the work between matrix products."""
        return self.tp if self.sequence_parallel else 1

    @property
    def pure_pytorch(self) -> bool:
        """Whether it uses PyTorch's own sharding and kernels, rather than Megatron's."""
        return self.software in ("llm_foundry", "torchtitan")

    @property
    def shards_each_pass(self) -> bool:
        """Whether gradients, and under full sharding weights too, are sharded after every pass.

        A pipeline keeps them whole until its last micro batch is through.
        """
        return self.sharding in ("gradients", "full") and self.pp == 1

    def layer_parameters(self, layer: Layer) -> LayerParameters:
        expert = counts.expert_parameters(self.model)
        return LayerParameters(
            dense=counts.dense_parameters(self.model, layer) / self.tp,
            experts=expert * layer.experts / self.ep / self.etp,
        )

    @cached_property
    def parameter_sets(self) -> tuple[ParameterSet, ParameterSet]:
        """The parameters of the fullest GPU: those outside the experts, and those in them."""
        model = self.model
        embedding_tables = 1  # a pipeline has its two tables on different stages
        if self.pp == 1 and not model.tied_embeddings:
            embedding_tables = 2
        dense = embedding_tables * model.vocab * model.hidden / self.tp
        experts = 0.0
        for layer, count in self.stage_layer_counts:
            of_one = self.layer_parameters(layer)
            dense += count * of_one.dense
            experts += count * of_one.experts
        expert_copies = self.tp * self.replicas // (self.etp * self.ep)
        return ParameterSet(dense, self.replicas), ParameterSet(experts, expert_copies)

    def steps_for(self, tokens: int) -> int:
        """Count the steps that it takes to train on so many tokens."""
        return divide_rounding_up(tokens, self.tokens_per_step)

    def mfu(self, step_s: float) -> float:
        """The model FLOPs utilization, against the rated 16-bit rate whatever the precision."""
        return self.flops_per_step / (step_s * self.gpus * self.gpu.flops_per_s)
