"""`parallel: auto`, against timing every layout that a user could write."""

from itertools import product

import pytest
from pytest import approx

import twin
from twin.models.llm.collectives import FatTree
from twin.models.llm.memory import memory
from twin.models.llm.planning import lay_out
from twin.models.llm.search import fastest_layouts
from twin.models.llm.step import step
from twin.scenario.fields import KeyedError
from twin.scenario.model import ModelKeys, Parallel
from twin.study.estimate import estimate

DENSE = {"layers": 6, "hidden": 8192, "heads": 4, "vocab": 64_000, "context": 16_384}
SPARSE = DENSE | {"layers": 3, "experts": 4, "ffn_hidden": 16_384, "context": 8192, "heads": 2}
LATENT = SPARSE | {"head_dim": 8192, "kv_lora_rank": 512, "dense_layers": 1, "context": 32_768}
JOB = """\
cluster: {nodes: 4}
jobs: [{name: a, gpus: 32, model: llama-3-8b, parallel: auto, global_batch: 64, iterations: 3}]
"""


def divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


def every_layout(keys, gpus, gpu):
    """Try every value of every key, and keep what `lay_out` accepts."""
    has_experts = keys.model.experts > 1
    for tp, cp, pp, ep in product(divisors(gpus), repeat=4):
        if gpus % (tp * cp * pp) or keys.model.experts % ep:
            continue
        for etp, virtual_pp, sharding, micro_batch, recompute in product(
            [None, 1] if has_experts else [None],
            range(1, -(-keys.model.layers // pp) + 1) if pp > 1 else [1],
            ["none", "optimizer", "gradients", "full"],
            [keys.micro_batch] if keys.micro_batch else divisors(keys.global_batch),
            [keys.recompute] if keys.recompute else ["none", "selective", "full"],
        ):
            parallel = Parallel(
                tp=tp, cp=cp, pp=pp, ep=ep, etp=etp, virtual_pp=virtual_pp, sharding=sharding
            )
            choices = {"parallel": parallel, "micro_batch": micro_batch, "recompute": recompute}
            try:
                yield lay_out(keys.model_copy(update=choices), gpus, gpu)
            except KeyedError:
                continue


@pytest.mark.parametrize(
    ("keys", "gpus", "gpu", "nic_bytes_per_s"),
    [
        ({"model": DENSE, "global_batch": 8}, 8, "a100-sxm-40gb", 1e9),
        ({"model": DENSE, "global_batch": 12, "software": "nemo"}, 12, "h100-sxm", 100e9),
        ({"model": DENSE, "global_batch": 8, "software": "torchtitan"}, 4, "a100-sxm-40gb", 5e9),
        ({"model": DENSE, "global_batch": 8, "seq_len": 8192}, 8, "v100-sxm", 5e9),
        ({"model": DENSE, "global_batch": 8, "micro_batch": 2}, 8, "h100-sxm", 20e9),
        ({"model": SPARSE, "global_batch": 8, "precision": "fp8"}, 8, "h100-sxm", 10e9),
        ({"model": SPARSE, "global_batch": 8, "recompute": "full"}, 8, "a100-sxm-40gb", 1e9),
        ({"model": LATENT, "global_batch": 4}, 4, "a100-sxm-40gb", 20e9),
    ],
)
def test_the_search_ranks_as_brute_force_does(keys, gpus, gpu, nic_bytes_per_s):
    keys = ModelKeys.model_validate(keys)
    price = FatTree(2, 300e9, nic_bytes_per_s)
    layouts = list(every_layout(keys, gpus, gpu))
    with_room = [layout for layout in layouts if memory(layout).share <= 0.9]
    best_by_split = {}
    for layout in with_room or layouts:
        split = (layout.tp, layout.cp, layout.pp, layout.ep, layout.etp)
        step_s = step(layout, price).step_s
        best_by_split[split] = min(step_s, best_by_split.get(split, step_s))
    expected = sorted(best_by_split.values())[:5]
    found = fastest_layouts(keys, gpus, gpu, lambda _: price)
    assert [each.step_s for each in found] == approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("model", "gpus", "is_tight"),
    [("gpt-3-175b", 128, False), ({"base": "llama-2-7b", "layers": 23}, 1, True)],
)
def test_a_layout_nearly_fills_the_memory_only_if_all_do(model, gpus, is_tight):
    keys = ModelKeys.model_validate({"model": model})
    ranked = fastest_layouts(keys, gpus, "a100-sxm-80gb", lambda _: FatTree(8, 450e9, 400e9))
    assert {memory(each.layout).share > 0.9 for each in ranked} == {is_tight}


def test_each_ranked_layout_runs_at_its_listed_step(simulate, write):
    result = simulate(JOB)
    [ranking] = result.summary["layouts"]
    assert result.jobs.mean_step_s[0] == approx(ranking["layouts"][0]["step_s"])
    for ranked in ranking["layouts"]:
        keys = dict(ranked["layout"])
        parallel = {key: keys.pop(key) for key in ("tp", "cp", "pp", "virtual_pp", "sharding")}
        settings = {f"jobs.a.{key}": keys[key] for key in ("micro_batch", "recompute")}
        written = simulate(JOB, settings | {"jobs.a.parallel": parallel})
        assert written.jobs.mean_step_s[0] == approx(ranked["step_s"])
    table = "gpu,gpus,model,global_batch,parallel\nh100-sxm,32,llama-3-8b,64,auto\n"
    [row] = estimate(write("runs.csv", table))["runs"]
    assert row["step_s"] == approx(result.jobs.mean_step_s[0])


def test_thin_uplinks_get_a_pipeline_across_them(simulate):
    def stages(fabric):
        [ranking] = simulate(JOB, {"fabric": fabric}).summary["layouts"]
        return ranking["layouts"][0]["layout"]["pp"]

    assert stages({"nodes_per_leaf": 2}) == 1
    assert stages({"nodes_per_leaf": 2, "oversubscription": 200}) > 1


def test_the_report_lists_the_runners_up(simulate, tmp_path):
    result = simulate(JOB)
    result.save(tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "The fastest layout of a on 32 GPUs" in page
    assert page.count('<th scope="row">a: ') == len(result.summary["layouts"][0]["layouts"]) > 1


def test_advice_counts_a_layouts_gain_in_tokens_although_utilization_falls(write):
    wasteful = {"jobs.a.parallel": None, "jobs.a.recompute": "full"}
    advice = twin.advise(twin.load(write("job.yaml", JOB), wasteful)).summary
    [remedy] = [each for each in advice["remedies"] if each["parts"] == ["layout"]]
    before = advice["variants"][0]["runs"][0]
    speedup = before["jobs"]["mean_step_s"] / remedy["summary"]["jobs"]["mean_step_s"]
    assert remedy["settings"] == {"jobs.a.parallel": "auto", "jobs.a.recompute": None}
    assert remedy["gain"] == approx(speedup - 1)
    assert speedup > 1.25
    assert remedy["value"] == approx(remedy["summary"]["utilization"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"jobs.a.model": "llama-3-405b"}, "model does not fit in memory in any layout on 32 GPUs"),
        ({"jobs.a.micro_batch": 3}, "no layout on 32 GPUs divides"),
        ({"jobs.a.parallel": "best"}, "Write auto, or a layout"),
    ],
)
def test_a_search_that_cannot_succeed_says_why(simulate, settings, words):
    with pytest.raises(twin.InputError, match=words):
        simulate(JOB, settings)
