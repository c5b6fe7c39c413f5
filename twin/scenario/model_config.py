"""Reads a model's shape from a Hugging Face `config.json`.

The keys and their defaults are those of the configuration classes in `transformers`.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from twin.core.errors import InputError, shown
from twin.scenario.document import Document
from twin.scenario.fields import Count, Flag, Whole, validated
from twin.scenario.model_presets import Shape

# A config gives the longest context that the model accepts. Most of its training has shorter ones.
_LONGEST_DEFAULT_SEQUENCE = 8192

_Size = Annotated[Count, Field(le=10**9)]
_SizeOrZero = Annotated[Whole, Field(le=10**9)]


class _RopeScaling(BaseModel):
    original_max_position_embeddings: _Size | None = None


class _Llama(BaseModel):
    """The keys that all the families have. Keys that do not change the shape are ignored."""

    num_hidden_layers: Annotated[Count, Field(le=100_000)]
    hidden_size: _Size
    intermediate_size: _Size
    num_attention_heads: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    vocab_size: _Size
    tie_word_embeddings: Flag = False
    max_position_embeddings: _Size | None = None
    rope_scaling: _RopeScaling | None = Field(
        None, validation_alias=AliasChoices("rope_scaling", "rope_parameters")
    )

    def shape(self) -> dict[str, Any]:
        return {
            "layers": self.num_hidden_layers,
            "hidden": self.hidden_size,
            "ffn_hidden": self.intermediate_size,
            "mlp": "swiglu",
            "heads": self.num_attention_heads,
            "kv_heads": self.num_key_value_heads,
            "head_dim": self.head_dim,
            "vocab": self.vocab_size,
            "tied_embeddings": self.tie_word_embeddings,
            "context": self._context(),
        }

    def _context(self) -> int | None:
        scaling = self.rope_scaling or _RopeScaling()
        trained_on = scaling.original_max_position_embeddings or self.max_position_embeddings
        return trained_on and min(trained_on, _LONGEST_DEFAULT_SEQUENCE)

    def _experts(self, count: int, per_token: int, width: int, layers: int) -> dict[str, Any]:
        """The keys for so many layers with experts. The other layers are dense."""
        if not layers:
            return {}
        keys = {"experts": count, "experts_per_token": per_token, "ffn_hidden": width}
        if layers < self.num_hidden_layers:
            keys["dense_layers"] = self.num_hidden_layers - layers
            keys["dense_ffn_hidden"] = self.intermediate_size
        return keys


class _Mistral(_Llama):
    num_key_value_heads: _Size | None = 8
    sliding_window: _Size | None = 4096

    def shape(self) -> dict[str, Any]:
        return super().shape() | {"sliding_window": self.sliding_window}


class _Mixtral(_Mistral):
    sliding_window: _Size | None = None
    num_local_experts: _Size
    num_experts_per_tok: _Size

    def shape(self) -> dict[str, Any]:
        experts = {"experts": self.num_local_experts, "experts_per_token": self.num_experts_per_tok}
        return super().shape() | experts


class _Qwen2(_Llama):
    num_key_value_heads: _Size | None  # its default differs from class to class


class _Qwen3(_Qwen2):
    head_dim: _Size | None = 128


class _Qwen3Moe(_Qwen2):
    num_experts: _Size = Field(validation_alias=AliasChoices("num_experts", "num_local_experts"))
    num_experts_per_tok: _Size
    moe_intermediate_size: _Size
    decoder_sparse_step: _Size = 1
    mlp_only_layers: list[_SizeOrZero] | None = None

    def shape(self) -> dict[str, Any]:
        every = self.decoder_sparse_step
        sparse = set(range(every - 1, self.num_hidden_layers, every))
        sparse -= set(self.mlp_only_layers or ())
        return super().shape() | self._experts(
            self.num_experts, self.num_experts_per_tok, self.moe_intermediate_size, len(sparse)
        )


class _Qwen2Moe(_Qwen3Moe):
    shared_expert_intermediate_size: _SizeOrZero

    def shape(self) -> dict[str, Any]:
        shape = super().shape()
        if "experts" in shape:
            shape["shared_ffn_hidden"] = self.shared_expert_intermediate_size or None
        return shape


class _DeepseekMoe(_Llama):
    n_routed_experts: _Size
    n_shared_experts: _SizeOrZero | None
    num_experts_per_tok: _Size
    moe_intermediate_size: _Size
    first_k_dense_replace: _SizeOrZero
    moe_layer_freq: _Size = 1
    n_group: _Size | None = None
    topk_group: _Size | None = None
    topk_method: str | None = None

    def shape(self) -> dict[str, Any]:
        after_dense = range(self.first_k_dense_replace, self.num_hidden_layers)
        sparse_layers = sum(layer % self.moe_layer_freq == 0 for layer in after_dense)
        width = self.moe_intermediate_size
        keys = self._experts(self.n_routed_experts, self.num_experts_per_tok, width, sparse_layers)
        if keys and self.n_shared_experts:
            keys["shared_ffn_hidden"] = self.n_shared_experts * width
        if keys and self.n_group and self.topk_group and self.topk_method != "greedy":
            keys["expert_groups"] = self.n_group
            keys["groups_per_token"] = self.topk_group
        return super().shape() | keys


class _DeepseekLatent(_DeepseekMoe):
    q_lora_rank: _Size | None
    kv_lora_rank: _Size
    qk_nope_head_dim: _Size
    qk_rope_head_dim: _SizeOrZero
    v_head_dim: _Size

    def shape(self) -> dict[str, Any]:
        return super().shape() | {
            "kv_heads": None,
            "head_dim": self.qk_nope_head_dim + self.qk_rope_head_dim,
            "rope_head_dim": self.qk_rope_head_dim or None,
            "v_head_dim": self.v_head_dim,
            "q_lora_rank": self.q_lora_rank,
            "kv_lora_rank": self.kv_lora_rank,
        }


# By `model_type`: the class that `architectures` names, and its keys.
_FAMILIES: dict[str, tuple[str, type[_Llama]]] = {
    "llama": ("LlamaForCausalLM", _Llama),
    "mistral": ("MistralForCausalLM", _Mistral),
    "mixtral": ("MixtralForCausalLM", _Mixtral),
    "qwen2": ("Qwen2ForCausalLM", _Qwen2),
    "qwen2_moe": ("Qwen2MoeForCausalLM", _Qwen2Moe),
    "qwen3": ("Qwen3ForCausalLM", _Qwen3),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _Qwen3Moe),
    "deepseek": ("DeepseekForCausalLM", _DeepseekMoe),
    "deepseek_v2": ("DeepseekV2ForCausalLM", _DeepseekLatent),
    "deepseek_v3": ("DeepseekV3ForCausalLM", _DeepseekLatent),
    "kimi_k2": ("DeepseekV3ForCausalLM", _DeepseekLatent),
}
_UNKNOWN_REMEDY = (
    f"twin reads {', '.join(_FAMILIES)}. For another decoder-only transformer, give its shape"
    " under model."
)


class _Names(BaseModel):
    model_config = ConfigDict(protected_namespaces=())  # an older pydantic warns of `model_type`

    model_type: str | None = None
    architectures: list[str] | None = None


def model_type_of(config: Document) -> str:
    """Find a config's family. Refuse it if either of its names is not known."""
    if not isinstance(config.data, Mapping):
        raise _not_a_config(config)
    names = validated(_Names, config)
    if not (names.model_type or names.architectures):
        raise _not_a_config(config)
    families = list(_FAMILIES)
    if names.model_type:
        if names.model_type not in _FAMILIES:
            raise _unknown(config, "model_type", names.model_type)
        families = [names.model_type]
    for architecture in names.architectures or ():
        families = [name for name in families if _FAMILIES[name][0].lower() == architecture.lower()]
        if not families:
            raise _unknown(config, "architectures", architecture)
    return families[0]


def shape_of(config: Document) -> Shape:
    """Translate a config into the keys of the `model` section."""
    _, family = _FAMILIES[model_type_of(config)]
    shape = validated(family, config).shape()
    return {key: value for key, value in shape.items() if value is not None}


def _not_a_config(config: Document) -> InputError:
    cause = "it has neither model_type nor architectures."
    return InputError(cause, "Give the config.json of a Hugging Face model.", str(config.path))


def _unknown(config: Document, key: str, name: str) -> InputError:
    cause = f"is {shown(name)}, an architecture that twin does not know."
    return config.error((key,), InputError(cause, _UNKNOWN_REMEDY))
