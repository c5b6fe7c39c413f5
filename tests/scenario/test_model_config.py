"""Hugging Face configs, against the sizes that their makers publish."""

import json

import pytest
from pytest import approx

import twin
from twin.study.estimate import estimate
from twin.study.inspect import inspect


def config(model_type, layers, hidden, mlp, heads, kv_heads, vocab, **keys):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocab,
        **keys,
    }


def experts(count_key, count, per_token, width, **keys):
    return {
        count_key: count,
        "num_experts_per_tok": per_token,
        "moe_intermediate_size": width,
    } | keys


LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
LLAMA = config("llama", 32, 4096, 14336, 32, 8, 128256, max_position_embeddings=131072)
QWEN_EXPERTS = config("qwen3_moe", 48, 2048, 6144, 32, 4, 151936, head_dim=128)
QWEN_EXPERTS |= experts("num_experts", 128, 8, 768)
DEEPSEEK_LITE = config("deepseek_v2", 27, 2048, 10944, 16, 16, 102400, q_lora_rank=None, **LATENT)
DEEPSEEK_LITE |= experts("n_routed_experts", 64, 6, 1408, n_shared_experts=2)
DEEPSEEK_LITE |= {"first_k_dense_replace": 1}
DEEPSEEK = config("deepseek_v3", 61, 7168, 18432, 128, 128, 129280, q_lora_rank=1536, **LATENT)
DEEPSEEK |= experts("n_routed_experts", 256, 8, 2048, n_shared_experts=1, n_group=8, topk_group=4)
DEEPSEEK |= {"first_k_dense_replace": 3}
QWEN2_EXPERTS = config("qwen2_moe", 24, 2048, 5632, 16, 16, 151936)
QWEN2_EXPERTS |= experts("num_experts", 60, 4, 1408, shared_expert_intermediate_size=5632)

SCENARIO = """\
cluster: {nodes: 8}
jobs: [{name: a, gpus: 64, model: config.json, global_batch: 128, iterations: 2}]
"""


@pytest.mark.parametrize(
    ("keys", "billions", "active_billions"),
    [
        (LLAMA, 8.03, None),
        (config("mistral", 40, 5120, 14336, 32, 8, 131072, head_dim=128), 12.2, None),  # NeMo
        (config("qwen2", 24, 896, 4864, 14, 2, 151936, tie_word_embeddings=True), 0.494, None),
        (config("qwen3", 64, 5120, 25600, 64, 8, 151936), 32.8, None),  # its heads are 128 wide
        (QWEN2_EXPERTS, 14.3, 2.7),
        (QWEN_EXPERTS, 30.5, 3.3),
        (DEEPSEEK_LITE, 15.7, None),
        (DEEPSEEK, 671, 37),
    ],
)
def test_a_config_has_its_published_size(write, keys, billions, active_billions):
    found = inspect(write("config.json", keys))
    assert found["parameters"] / 1e9 == approx(billions, rel=0.005)
    if active_billions:  # published to two digits
        assert found["active_parameters"] / 1e9 == approx(active_billions, rel=0.02)


def test_layers_without_experts_have_the_dense_mlp(write):
    keys = QWEN_EXPERTS | {"decoder_sparse_step": 2, "mlp_only_layers": [0, 1]}
    whole, mixed = (inspect(write("config.json", each)) for each in (QWEN_EXPERTS, keys))
    experts_and_router = 128 * (3 * 768 + 1) * 2048
    assert whole["parameters"] - mixed["parameters"] == 25 * (experts_and_router - 3 * 6144 * 2048)


def test_a_config_runs_as_its_preset_and_its_folder_needs_no_file(simulate, write):
    path = write("config.json", LLAMA)
    result = simulate(SCENARIO)
    assert result.jobs.equals(simulate(SCENARIO, {"jobs.a.model": "llama-3-8b"}).jobs)
    [row] = estimate(write("r.csv", "gpu,gpus,model,gbs\nh100-sxm,64,config.json,128\n"))["runs"]
    assert row["step_s"] == approx(result.jobs.mean_step_s[0])
    path.unlink()
    assert simulate(result.scenario_yaml).jobs.equals(result.jobs)


def test_an_override_changes_one_key_of_a_config(write):
    write("config.json", LLAMA)
    model = twin.load(write("s.yaml", SCENARIO), {"jobs.a.model.layers": 4}).jobs[0].model
    assert (model.layers, model.hidden) == (4, 4096)


def without(keys, key):
    return {name: value for name, value in keys.items() if name != key}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (LLAMA | {"model_type": "gemma2"}, r'config.json, line 2: .* model_type is "gemma2"'),
        (LLAMA | {"architectures": ["LlavaForConditionalGeneration"]}, "LlavaFor"),
        (without(LLAMA, "vocab_size"), "vocab_size is missing"),
        (without(DEEPSEEK, "kv_lora_rank"), "kv_lora_rank is missing"),
        (LLAMA | {"hidden_size": "wide"}, 'hidden_size is "wide"'),
        (LLAMA | {"num_key_value_heads": 5}, "does not divide the 32 heads"),
        ({"hidden_size": 4096}, "neither model_type nor architectures"),
    ],
)
def test_a_config_that_is_not_understood_is_refused(write, keys, words):
    write("config.json", json.dumps(keys, indent=1))
    with pytest.raises(twin.InputError, match=words):
        twin.load(write("s.yaml", SCENARIO))
