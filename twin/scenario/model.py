"""The keys of a job that is given as a language model and a parallel layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from twin.core.errors import InputError, shown, suggest
from twin.scenario import model_config
from twin.scenario.document import Document
from twin.scenario.fields import Count, Flag, KeyedError, Positive, Section, Word, folded, validated
from twin.scenario.model_presets import HEAD_WIDTH, PRESETS
from twin.scenario.paths import named_file

# The range of `speed_factor`.
SLOWEST = 0.01
FASTEST = 10.0

Extent = Annotated[Count, Field(le=10**9)]


def _simplified(name: object) -> str:
    """Drop case, spaces, hyphens and underscores, in which spellings of one name differ."""
    return re.sub(r"[\s_-]", "", str(name).lower())


def preset_named(name: object) -> str | None:
    """Find the preset that a name such as "Llama 3.1 70B" stands for."""
    wanted = _simplified(name).replace("llama3.1", "llama3")  # the same shapes
    for preset in PRESETS:
        if _simplified(preset) == wanted:
            return preset
    return None


def _read_preset(name: object) -> str:
    preset = preset_named(name)
    if preset is None:
        remedy = f"{suggest(name, PRESETS)} Or give the path of a Hugging Face config.json."
        raise InputError(f"is {shown(name)}, which is not a known model.", remedy)
    return preset


def is_config_name(name: object) -> bool:
    """Whether a value of `model` is the path of a config, and not the name of a preset."""
    return isinstance(name, str | Path) and str(name).strip().lower().endswith(".json")


def _with_synonyms(**synonyms: Sequence[str]) -> BeforeValidator:
    """Accept each choice also by the other names that training frameworks give it."""
    choice_by_name = {}
    for choice, other_names in synonyms.items():
        for name in (choice, *other_names):
            choice_by_name[_simplified(name)] = choice
    return BeforeValidator(lambda value: choice_by_name.get(_simplified(value), folded(value)))


Sharding = Annotated[
    Literal["none", "optimizer", "gradients", "full"],
    _with_synonyms(
        none=["ddp", "zero0", "no_shard"],
        optimizer=["zero1", "distributed_optimizer"],
        gradients=["zero2", "shard_grad_op", "fsdp_shard_grad_op"],
        full=["zero3", "fsdp", "full_shard", "fsdp_full_shard"],
    ),
]
Precision = Annotated[
    Literal["bf16", "fp16", "fp8"],
    _with_synonyms(
        bf16=["amp_bf16", "bfloat16", "bf16_mixed"],
        fp16=["amp_fp16", "float16"],
        fp8=["amp_fp8", "float8"],
    ),
]
Recompute = Annotated[
    Literal["none", "selective", "full"],
    _with_synonyms(none=["false", "no", "off", "0"], full=["true", "yes", "on", "1"]),
]
Software = Annotated[
    Literal["llm_foundry", "megatron_lm", "nemo", "torchtitan"],
    _with_synonyms(
        llm_foundry=[], megatron_lm=["megatron", "megatron_core"], nemo=[], torchtitan=[]
    ),
]
Dispatcher = Annotated[
    Literal["deepep", "all_to_all"], _with_synonyms(deepep=["flex", "hybridep"], all_to_all=[])
]


class Layer(NamedTuple):
    """What follows attention in one layer."""

    mlp_width: int  # of the MLP that every token passes: a dense one, or the shared experts
    experts: int = 0  # that tokens are routed to
    active_experts: int = 0


class Model(Section):
    """The shape of a decoder-only transformer."""

    base: Annotated[str, BeforeValidator(_read_preset)] | None = None
    """A preset or config.json that gives the other keys their defaults. Short: `model: NAME`."""
    layers: Annotated[Count, Field(le=100_000)]
    """The number of transformer layers."""
    hidden: Extent
    """The hidden size: the width of the residual stream."""
    ffn_hidden: Extent | None = None
    """The inner width of the MLP, or of each expert. Default: 4 × hidden, or 8/3 × for swiglu."""
    mlp: Annotated[Literal["plain", "swiglu"], Word] = "plain"
    """The MLP has two matrices (`plain`) or three (`swiglu`)."""
    heads: Extent | None = None
    """The number of attention heads. Default: hidden / 128."""
    kv_heads: Extent | None = None
    """The number of key and value heads. Default: the same as `heads`."""
    head_dim: Extent | None = None
    """The width of one head's queries and keys. Default: hidden / heads."""
    kv_lora_rank: Extent | None = None
    """Gives the model latent attention: the width to which keys and values are compressed."""
    q_lora_rank: Extent | None = None
    """In latent attention, the width to which queries are compressed. Default: they are not."""
    rope_head_dim: Extent | None = None
    """In latent attention, the part of `head_dim` whose keys all heads share. Default: none."""
    v_head_dim: Extent | None = None
    """In latent attention, the width of one head's values. Default: `head_dim`."""
    sliding_window: Extent | None = None
    """How many earlier tokens each token attends to. Default: all."""
    vocab: Extent = 50_257
    """The number of tokens in the vocabulary."""
    tied_embeddings: Flag = False
    """Whether the input and output embeddings are one matrix."""
    experts: Extent = 1
    """The number of experts in each layer's MLP."""
    experts_per_token: Extent | None = None
    """How many experts each token is routed to. Default: 2, if there are several."""
    expert_groups: Extent | None = None
    """The number of equal groups that the experts form, if routing is limited by group."""
    groups_per_token: Extent | None = None
    """The most groups that one token's experts may be in. Default: all."""
    shared_ffn_hidden: Extent | None = None
    """The total inner width of the shared experts, which every token passes. Default: none."""
    dense_layers: Annotated[Count, Field(le=100_000)] | None = None
    """How many of the layers have one MLP in place of experts. Default: none."""
    dense_ffn_hidden: Extent | None = None
    """The inner width of the MLP in those layers. Default: `ffn_hidden`."""
    context: Extent = 4096
    """The sequence length of a job that gives no `seq_len`."""

    @property
    def mlp_width(self) -> int:
        """`ffn_hidden`, or its default."""
        if self.ffn_hidden:
            return self.ffn_hidden
        if self.mlp == "swiglu":
            return self.hidden * 8 // 3
        return self.hidden * 4

    @property
    def mlp_matrices(self) -> int:
        return 3 if self.mlp == "swiglu" else 2

    @property
    def head_width(self) -> int:
        """`head_dim`, or its default."""
        if not self.heads:
            return HEAD_WIDTH
        return self.head_dim or self.hidden // self.heads

    @property
    def head_count(self) -> float:
        return self.query_width / self.head_width

    @property
    def query_width(self) -> int:
        """The width of a token's queries, over all heads."""
        if not self.heads:
            return self.hidden
        return self.heads * self.head_width

    @property
    def value_width(self) -> int:
        """The width of what attention gives for a token, over all heads."""
        if self.heads and self.v_head_dim:
            return self.heads * self.v_head_dim
        return self.query_width

    @property
    def kv_width(self) -> int:
        """The width of a token's keys."""
        if not self.kv_heads or self.kv_lora_rank:
            return self.query_width
        return min(self.kv_heads * self.head_width, self.query_width)

    @property
    def kv_values(self) -> int:
        """The width of a token's keys and values together."""
        if self.kv_lora_rank:
            return self.kv_width + self.value_width
        return 2 * self.kv_width

    @property
    def latent_values(self) -> int:
        """The width of all that latent attention derives directly from the residual stream."""
        queries = self.q_lora_rank or self.query_width
        return queries + (self.kv_lora_rank or 0) + (self.rope_head_dim or 0)

    @property
    def layer_counts(self) -> list[tuple[Layer, int]]:
        """Each kind of layer, with its number. Dense layers come first."""
        if self.experts == 1:
            return [(Layer(self.mlp_width), self.layers)]
        dense_layers = self.dense_layers or 0
        dense = Layer(self.dense_ffn_hidden or self.mlp_width)
        sparse = Layer(self.shared_ffn_hidden or 0, self.experts, self.active_experts)
        both = [(dense, dense_layers), (sparse, self.layers - dense_layers)]
        return [(layer, count) for layer, count in both if count]

    @property
    def active_experts(self) -> int:
        """`experts_per_token`, or its default."""
        return self.experts_per_token or min(self.experts, 2)

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Fill in the preset's shape. A name alone stands for `{base: NAME}`."""
        if not isinstance(data, Mapping):
            return {**PRESETS[_read_preset(data)], "base": data}
        if "base" not in data:
            return data
        try:
            preset = _read_preset(data["base"])
        except InputError as error:
            raise KeyedError("base", error.cause, error.remedy) from None
        return {**PRESETS[preset], **data}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.heads and not self.head_dim and self.hidden % self.heads:
            cause = f"is {self.heads}, which does not divide hidden, {self.hidden}."
            raise KeyedError("heads", cause, "Check both.")
        if self.heads and self.kv_heads and self.heads % self.kv_heads:
            cause = f"is {self.kv_heads}, which does not divide the {self.heads} heads."
            raise KeyedError("kv_heads", cause, "Check both.")
        if self.active_experts > self.experts:
            cause = f"is {self.active_experts}, but experts is {self.experts}."
            raise KeyedError("experts_per_token", cause, "Check both.")
        return self

    @model_validator(mode="after")
    def _keys_have_what_they_need(self) -> Self:
        for key, needed in _NEEDED_KEYS.items():
            if getattr(self, key) and not getattr(self, needed):
                raise KeyedError(key, f"needs {needed}.", f"Add {needed}, or remove {key}.")
        for key in ("expert_groups", "shared_ffn_hidden", "dense_layers"):
            if getattr(self, key) and self.experts == 1:
                raise KeyedError(key, "needs several experts.", f"Add experts, or remove {key}.")
        for key, whole_key in _WHOLE_BY_PART.items():
            part = getattr(self, key)
            whole = getattr(self, whole_key)
            if part and part > whole:
                raise KeyedError(key, f"is {part}, but {whole_key} is {whole}.", "Check both.")
        return self


_NEEDED_KEYS = {
    "head_dim": "heads",
    "kv_lora_rank": "head_dim",
    "q_lora_rank": "kv_lora_rank",
    "rope_head_dim": "kv_lora_rank",
    "v_head_dim": "kv_lora_rank",
    "groups_per_token": "expert_groups",
    "dense_ffn_hidden": "dense_layers",
}
_WHOLE_BY_PART = {
    "rope_head_dim": "head_dim",
    "expert_groups": "experts",
    "groups_per_token": "expert_groups",
    "dense_layers": "layers",
}


def model_in(config: Document) -> Model:
    """Read the model that a Hugging Face config describes."""
    shape = model_config.shape_of(config)
    try:
        return validated(Model, Document(config.path, shape, text="{}"))
    except InputError as error:  # its line would be that of twin's key, which the file lacks
        cause = f"its shape is impossible: {error.cause}"
        raise InputError(cause, error.remedy, str(config.path)) from None


class Parallel(Section):
    """How the model and batch are split. The job's GPUs are tp × cp × dp × pp, in that order."""

    tp: Extent = 1
    """Tensor parallelism: the number of GPUs that share each matrix."""
    pp: Extent = 1
    """Pipeline parallelism: the number of stages."""
    cp: Extent = 1
    """Context parallelism: the number of GPUs that share each sequence."""
    dp: Extent | None = None
    """Data parallelism: the number of replicas. Default: as many as fit on the job's GPUs."""
    ep: Extent = 1
    """Expert parallelism: the number of parts into which a layer's experts are divided."""
    etp: Extent | None = None
    """The number of GPUs that share each expert's matrices. Default: `tp`, or what `ep` leaves."""
    virtual_pp: Extent | None = None
    """Interleaved chunks of layers in each stage. Default: one for each layer, up to 8."""
    sharding: Sharding | None = None
    """What the replicas split: none, optimizer (ZeRO-1), gradients (ZeRO-2) or full (FSDP)."""
    sequence_parallel: Flag | None = None
    """Whether the tp GPUs also split norms and residuals. Default: as `flash_attention`."""


class ModelKeys(Section):
    """The keys from which a job's iteration is derived."""

    model: Model | None = None
    """A preset, a Hugging Face config.json, or a shape. Replaces `compute` and collectives."""
    parallel: Parallel | Literal["auto"] | None = None
    """How the model is split over the GPUs; `auto` finds the fastest. Default: only by data."""
    global_batch: Extent | None = None
    """Sequences in one iteration. Default: about four million tokens."""
    micro_batch: Extent | None = None
    """Sequences in one pass of a replica. Default: 1 in a pipeline, else up to 8,192 tokens."""
    seq_len: Extent | None = None
    """Tokens in a sequence. Default: the model's `context`."""
    precision: Precision | None = None
    """The precision of the matrix products. Default: bf16."""
    recompute: Recompute | None = None
    """Which activations are recomputed; `selective` is attention. Default: none if it fits."""
    flash_attention: Flag | None = None
    """False for early software, which stores attention scores. Default: true, except on V100."""
    software: Software | None = None
    """The training framework. Default: a typical one."""
    dispatcher: Dispatcher | None = None
    """How tokens get to their experts. Default: `deepep`, if the software has it."""
    tokens: Annotated[Count, Field(le=10**18)] | None = None
    """Instead of `iterations`: the number of tokens to train on."""
    speed_factor: Annotated[Positive, Field(ge=SLOWEST, le=FASTEST)] | None = None
    """Multiplies the predicted compute speed. `twin calibrate` fits it. Default: 1."""

    @field_validator("model", mode="before")
    @classmethod
    def _read_config(cls, data: Any, info: ValidationInfo) -> Any:
        """Replace a config's path by its shape, so that a stored scenario needs no file."""
        keys = dict(data) if isinstance(data, Mapping) else {"base": data}
        name = keys.pop("base", None)
        if not is_config_name(name) or not info.context:
            return data
        path = named_file(info.context["document"], None, str(name).strip())
        try:
            model = model_in(Document.read(path))
        except InputError as error:
            raise InputError(f"cannot be read: {error.cause}", error.remedy, error.place) from None
        return model.model_dump(exclude_none=True) | keys

    @field_validator("parallel", mode="before")
    @classmethod
    def _auto_or_layout(cls, data: Any, info: ValidationInfo) -> Any:
        """Choose the union's member here, so that an error is about that member alone."""
        if data is None or isinstance(data, Mapping | Parallel):
            return data and Parallel.model_validate(data, context=info.context)
        if folded(data) != "auto":
            remedy = "Write auto, or a layout such as {tp: 8, pp: 4}."
            raise InputError(f"is {shown(data)}, which is not a layout.", remedy)
        return "auto"

    @model_validator(mode="after")
    def _keys_have_a_model(self) -> Self:
        if self.model is not None:
            return self
        for name in _MODEL_FIELDS:
            if getattr(self, name) is not None:
                remedy = "Add model, such as llama-3-70b, or remove this key."
                raise KeyedError(name, "needs a model to apply to.", remedy)
        return self


_MODEL_FIELDS = tuple(ModelKeys.model_fields)
