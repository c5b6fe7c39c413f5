"""The step-time model, against published figures and closed forms."""

from dataclasses import replace
from itertools import product

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from twin.models.llm import counts
from twin.models.llm.collectives import FatTree, Group, Routing
from twin.models.llm.memory import memory
from twin.models.llm.planning import lay_out, layout_warnings
from twin.models.llm.step import step
from twin.scenario.fields import KeyedError
from twin.scenario.model import Model, ModelKeys

DGX = FatTree(8, 450e9, 400e9)
IDEAL = FatTree(8, 400e9, 80e9, efficiency=1, latency_s=0)
HEADLESS = {"layers": 24, "hidden": 2048, "heads": 16, "vocab": 1, "context": 2048}


def layout(model, gpus, gpu="h100-sxm", **keys):
    return lay_out(ModelKeys.model_validate({"model": model, **keys}), gpus, gpu)


def free_network(kind, size_bytes, group):
    return 0.0


def bytes_by_kind(timed_step, purpose):
    return {
        collective.kind: collective.count * collective.size_bytes
        for collective in timed_step.collectives
        if collective.purpose == purpose
    }


def test_flops_follow_the_megatron_formula():
    seq_len = 2048
    layers = 96
    hidden = 12288
    vocab = 50257
    # arXiv 2104.04473, without recomputation
    correction = 1 + seq_len / (6 * hidden) + vocab / (12 * layers * hidden)
    found = counts.flops_per_token(Model.model_validate("gpt-3-175b"), seq_len)
    assert found == pytest.approx(72 * layers * hidden**2 * correction)


@pytest.mark.parametrize(("name", "size"), [("llama-3-8b", 105), ("llama-3-70b", 912)])
def test_checkpoints_are_the_size_that_mlperf_storage_writes(name, size):
    found = counts.checkpoint_bytes(Model.model_validate(name))
    assert found / 2**30 == pytest.approx(size, rel=0.02)


def test_llama_3_405b_runs_on_uneven_stages_near_its_published_rate():
    plan = layout("llama-3-405b", 8192, parallel={"tp": 8, "pp": 16}, global_batch=2048)
    assert (plan.dp, plan.stage_layers, plan.recompute) == (64, 8, "none")
    assert plan.mfu(step(plan, DGX).step_s) == pytest.approx(0.43, rel=0.1)
    assert plan.steps_for(15 * 10**12) == 894_070


def simulate_pipeline(stages, passes, chunks):
    """The time of all forward passes, in chunks. The backward half mirrors it."""
    stage_free_at = [0] * stages
    pass_ready_at = [0] * passes
    for first in range(0, passes, stages):  # in rounds of one pass for each stage
        passes_of_round = range(first, min(first + stages, passes))
        for _, number, stage in product(range(chunks), passes_of_round, range(stages)):
            end = max(stage_free_at[stage], pass_ready_at[number]) + 1
            stage_free_at[stage] = end
            pass_ready_at[number] = end
    return max(pass_ready_at)


@pytest.mark.parametrize(("passes", "chunks"), [(8, 1), (8, 3), (32, 2), (2, 1), (2, 3), (1, 6)])
def test_the_bubble_is_that_of_a_simulated_pipeline(passes, chunks):
    stages = 4
    idle_passes = simulate_pipeline(stages, passes, chunks) / chunks - passes
    parallel = {"pp": stages, "virtual_pp": chunks}
    plan = layout(HEADLESS, stages, parallel=parallel, global_batch=passes)
    found = step(plan, free_network)
    pass_s = step(replace(plan, global_batch=passes + 1), free_network).compute_s - found.compute_s
    assert found.bubble_s / pass_s == pytest.approx(idle_passes, rel=1e-3)


@pytest.mark.parametrize(
    ("sharding", "state", "volume"),
    [  # bytes per parameter, and transfers of the weights (ZeRO, arXiv 1910.02054, 5 and 7)
        ("none", 16, {"allreduce": 1}),
        ("optimizer", 4 + 12 / 8, {"all_gather": 1, "reduce_scatter": 1}),
        ("gradients", 2 + 14 / 8, {"all_gather": 1, "reduce_scatter": 1}),
        ("full", 16 / 8, {"all_gather": 2, "reduce_scatter": 1}),
    ],
)
def test_sharding_holds_and_moves_what_zero_says(sharding, state, volume):
    plan = layout("mpt-1b", 8, parallel={"sharding": sharding}, global_batch=8)
    count = counts.parameters(plan.model)
    assert memory(plan).state_bytes == pytest.approx(state * count)
    expected = {kind: 2 * count * times for kind, times in volume.items()}
    assert bytes_by_kind(step(plan, DGX), "data") == pytest.approx(expected)


def test_tensor_parallelism_all_reduces_the_residual_stream_four_times_a_layer():
    plan = layout(HEADLESS, 4, parallel={"tp": 4, "sequence_parallel": False}, global_batch=8)
    assert bytes_by_kind(step(plan, DGX), "tensor") == {"allreduce": 4 * 24 * (8 * 2048 * 2048 * 2)}


def test_groups_follow_the_order_of_the_gpus():
    plan = layout("mixtral-8x7b", 256, parallel={"tp": 2, "cp": 2, "pp": 4, "ep": 8})
    assert {(each.purpose, each.group) for each in step(plan, DGX).collectives} == {
        ("tensor", Group(2, 1)),
        ("context", Group(2, 2)),
        ("expert", Group(8, 2, Routing(2))),
        ("data", Group(32, 2)),
        ("data", Group(4, 16)),
        ("pipeline", Group(4, 64)),
    }
    assert "experts" in layout_warnings(plan)[0]


@pytest.mark.parametrize(
    ("kind", "group", "seconds"),
    [
        ("allreduce", Group(8, 1), 2 * 7 / 8 / 400),
        ("all_gather", Group(16, 1), 15 / 16 / 80),
        ("reduce_scatter", Group(4, 8), 3 / 4 / 10),  # eight groups share each node's NICs
        ("all_to_all", Group(16, 1), 1 / 2 / 10),
        ("point_to_point", Group(2, 4), 1 / 400),
        ("point_to_point", Group(4, 8), 1 / 10),
        ("allreduce", Group(1, 1), 0),
    ],
)
def test_a_gigabyte_takes_what_its_slowest_link_needs(kind, group, seconds):
    assert IDEAL(kind, 1e9, group) == pytest.approx(seconds)


def test_open_choices_are_the_cheapest_that_fit():
    chosen = [layout(name, 64) for name in ("mpt-1b", "llama-3-70b")]
    assert [(each.sharding, each.recompute) for each in chosen] == [
        ("optimizer", "none"),
        ("full", "full"),
    ]


@pytest.mark.parametrize(
    ("gpus", "keys", "words"),
    [
        (60, {"parallel": {"tp": 8}}, "= 8, which does not divide 60 GPUs"),
        (64, {"parallel": {"tp": 8, "dp": 4}}, "32 GPUs, not 64"),
        (48, {"parallel": {"tp": 6}}, "is 6, which does not divide the 64 heads"),
        (96, {"parallel": {"pp": 96}}, "is 96, but the model has only 80 layers"),
        (64, {"parallel": {"pp": 8, "virtual_pp": 11}}, "only 10 layers"),
        (64, {"parallel": {"ep": 2}}, "dense model"),
        (64, {"global_batch": 64, "micro_batch": 2}, "dp 64 × micro_batch 2 does not divide"),
        (8, {}, r"131 GiB of weights.*has 80 GiB"),
        (64, {"gpu": "a100-sxm-80gb", "precision": "fp8"}, "does not have"),
    ],
)
def test_an_impossible_layout_is_refused_with_its_numbers(gpus, keys, words):
    with pytest.raises(KeyedError, match=words):
        layout("llama-3-70b", gpus, **keys)


@given(
    model=st.sampled_from(["mpt-1b", "llama-3-8b", "mixtral-8x7b"]),
    degrees=st.tuples(*[st.sampled_from([1, 2, 4, 8])] * 4),
    sharding=st.sampled_from(["none", "optimizer", "gradients", "full"]),
    software=st.sampled_from([None, "nemo", "llm-foundry"]),
)
def test_worse_hardware_never_makes_a_step_shorter(model, degrees, sharding, software):
    tp, cp, dp, pp = degrees
    parallel = {"tp": tp, "cp": cp, "pp": pp, "sharding": sharding}
    try:
        plan = layout(model, tp * cp * dp * pp, parallel=parallel, software=software)
    except KeyedError:
        assume(False)
    found = step(plan, DGX)
    assert 0 < plan.mfu(found.step_s) < 0.8
    assert all(0 < each.exposed_s <= each.total_s for each in found.collectives)
    assert (
        step(plan, free_network).step_s <= found.step_s <= step(plan, FatTree(8, 50e9, 5e9)).step_s
    )
    slowed = step(plan, DGX, speed=0.5)
    assert slowed.compute_s == pytest.approx(2 * found.compute_s)
    assert slowed.step_s > found.step_s
