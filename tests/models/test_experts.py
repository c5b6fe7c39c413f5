"""Experts, latent attention and uneven stages, against counting and drawing at random."""

import random
from collections import Counter

import pytest
from pytest import approx

from twin.models.llm.collectives import FatTree, Group, Routing
from twin.models.llm.memory import memory
from twin.models.llm.placed import Wiring
from twin.models.llm.planning import lay_out
from twin.models.llm.step import step
from twin.scenario.model import ModelKeys

DGX = FatTree(8, 450e9, 400e9)
SMALL = {"layers": 8, "hidden": 1024, "heads": 8, "vocab": 1, "context": 1024}
EXPERTS = SMALL | {"experts": 32, "experts_per_token": 4, "ffn_hidden": 512}


def layout(model, gpus, **keys):
    return lay_out(ModelKeys.model_validate({"model": model, **keys}), gpus, "h100-sxm")


def free_network(kind, size_bytes, group):
    return 0.0


@pytest.mark.parametrize(("groups", "groups_per_token", "margin"), [(1, 1, 0.03), (8, 4, 0.12)])
def test_a_token_goes_to_as_many_nodes_as_random_routing_gives(groups, groups_per_token, margin):
    draw = random.Random(0)
    per_group = 256 // groups
    visits = 0
    for _ in range(2000):
        chosen = draw.sample(range(groups), groups_per_token)
        allowed = [group * per_group + expert for group in chosen for expert in range(per_group)]
        visits += len({expert // 32 for expert in draw.sample(allowed, 8)})
    found = 8 * Routing(8, groups, groups_per_token).merged_share(1 / 8)
    assert found == approx(visits / 2000, rel=margin)


@pytest.mark.parametrize("hosts", [(72, 72, 72, 40), (64, 64, 64, 64), (100, 92, 60, 4)])
@pytest.mark.parametrize(("ranks", "stride"), [(64, 1), (16, 4), (128, 1), (8, 1)])
def test_an_all_to_all_takes_as_long_as_its_busiest_gpu_sends(hosts, ranks, stride):
    host_of = [host for host, gpus in enumerate(hosts) for _ in range(gpus)]
    leaving = Counter()
    for rank, host in enumerate(host_of):
        block, place = divmod(rank, ranks * stride)
        peers = range(block * ranks * stride + place % stride, (block + 1) * ranks * stride, stride)
        leaving[rank] = sum(host_of[peer] != host for peer in peers) / ranks
    wiring = Wiring(
        tuple(
            FatTree(gpus, 1e12, gpus, 1, 0, first_rank=sum(hosts[:index]), count=1)
            for index, gpus in enumerate(hosts)
        )
    )
    found = wiring("all_to_all", 1.0, Group(ranks, stride))
    assert found == approx(max(leaving.values()), abs=1e-9)


def test_a_plain_all_to_all_sends_every_copy_and_hides_nothing():
    plan = layout(EXPERTS, 32, parallel={"ep": 32}, global_batch=64, micro_batch=1)
    plain = layout(
        EXPERTS, 32, parallel={"ep": 32}, global_batch=64, micro_batch=1, dispatcher="all_to_all"
    )
    [tuned_all_to_all], [all_to_all] = (
        [each for each in step(chosen, DGX).collectives if each.purpose == "expert"]
        for chosen in (plan, plain)
    )
    # Two passes through 8 layers, out and back, forward and backward; 4 copies of each token.
    assert (all_to_all.count, all_to_all.size_bytes) == (2 * 8 * 4, 4 * 1024 * 1024 * 2)
    assert all_to_all.exposed_s == all_to_all.total_s
    assert tuned_all_to_all.exposed_s < tuned_all_to_all.total_s < all_to_all.total_s


def test_experts_take_the_gpus_of_the_tensor_group_if_the_replicas_are_too_few():
    plan = layout(EXPERTS, 32, parallel={"tp": 2, "ep": 32})
    assert (plan.dp, plan.etp) == (16, 1)
    _, experts = plan.parameter_sets
    assert experts == (8 * 2 * 1024 * 512, 1)  # one whole expert in each layer, with no copy


def test_an_uneven_pipeline_goes_at_the_pace_of_its_fullest_stage():
    def pass_s(layers):
        keys = {"parallel": {"pp": 4, "virtual_pp": 1}}
        plans = [layout(SMALL | {"layers": layers}, 4, global_batch=n, **keys) for n in (8, 9)]
        shorter, longer = (step(plan, free_network).step_s for plan in plans)
        return longer - shorter

    assert pass_s(9) == approx(pass_s(12), rel=1e-3)
    assert pass_s(9) == approx(pass_s(8) * 3 / 2, rel=1e-3)


def test_dense_layers_cost_what_a_dense_model_does_and_send_no_tokens():
    def timed(model):
        return step(layout(model, 8, parallel={"ep": 8 if "experts" in model else 1}), DGX)

    mixed = timed(EXPERTS | {"dense_layers": 2, "dense_ffn_hidden": 4096})
    sparse = timed(EXPERTS)
    assert mixed.compute_s == approx(sparse.compute_s * 3 / 4 + timed(SMALL).compute_s / 4)
    assert mixed.collectives[0].count == sparse.collectives[0].count * 3 / 4


def test_selective_recomputation_keeps_only_the_compressed_heads():
    latent = SMALL | {"head_dim": 192, "rope_head_dim": 64, "v_head_dim": 128}
    latent |= {"q_lora_rank": 384, "kv_lora_rank": 128}
    none, selective = (
        layout(latent, 1, global_batch=1, recompute=each) for each in ("none", "selective")
    )
    saved_values = 8 * (192 + 192 + 128) - (384 + 128 + 64)
    saved_bytes = memory(none).activation_bytes - memory(selective).activation_bytes
    # One of the 8 layers is expanded at a time.
    assert saved_bytes == approx(2 * saved_values * 1024 * 7, rel=1e-3)
    assert step(selective, DGX).step_s > step(none, DGX).step_s


def test_attention_within_a_window_costs_in_proportion_to_the_pairs_of_tokens():
    def compute_s(window):
        return step(layout(SMALL | {"sliding_window": window}, 1), DGX).compute_s

    def pairs(window):
        return sum(min(token + 0.5, window) for token in range(1024))

    ratio = (compute_s(None) - compute_s(128)) / (compute_s(None) - compute_s(512))
    assert ratio == approx((pairs(1024) - pairs(128)) / (pairs(1024) - pairs(512)))
