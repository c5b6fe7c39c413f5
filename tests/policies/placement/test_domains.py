"""A model's groups in NVLink domains, however the machine is written."""

import pytest
from pytest import approx

from twin.study.estimate import estimate

SHAPE = {"layers": 8, "hidden": 4096, "heads": 32, "experts": 128, "experts_per_token": 8}
SHAPE |= {"ffn_hidden": 1024}
JOB = {"name": "a", "gpus": 256, "model": SHAPE, "parallel": {"ep": 64}, "iterations": 2}
JOB |= {"global_batch": 1024, "dispatcher": "all_to_all"}


def as_trays(racks):
    return {"cluster": {"gpu": "gb200", "nodes": 18 * racks}, "jobs": [JOB]}


def as_racks(racks):
    return {"cluster": {"gpu": "gb200", "nodes": racks, "gpus_per_node": 72}, "jobs": [JOB]}


def step_s(result):
    return result.jobs.mean_step_s.iloc[-1]


def is_split(result):
    return any("split between NVLink domains" in each for each in result.summary["warnings"])


@pytest.fixture
def estimated_s(write):
    def estimated_s(**columns):
        row = {"gpu": "gb200", "gpus": 256, "ep": 64, "global_batch": 1024, **SHAPE, **columns}
        row["dispatcher"] = "all_to_all"
        table = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
        return estimate(write("runs.csv", table))["runs"][0]["step_s"]

    return estimated_s


@pytest.mark.parametrize("machine", [as_trays, as_racks])
@pytest.mark.parametrize(
    "scheduler",
    [
        *({"placement": rule} for rule in ("packed", "topology", "spread")),
        *({"policy": name} for name in ("backfill", "constraint_aware", "slurm")),
    ],
)
def test_every_rule_keeps_expert_groups_in_racks(simulate, estimated_s, machine, scheduler):
    result = simulate(machine(6), {"scheduler": scheduler})
    assert step_s(result) == approx(estimated_s(), rel=1e-6)
    assert not is_split(result)


def test_estimate_reads_both_spellings(estimated_s):
    assert estimated_s(gpus_per_node=72) == approx(estimated_s())
    trays = estimated_s(gpu="b200-sxm", gpus_per_node=4, nodes_per_domain=18)
    assert trays == approx(estimated_s(gpu="b200-sxm", gpus_per_node=72))
    assert estimated_s(nodes_per_domain=1) > 1.5 * estimated_s()


def test_groups_that_must_straddle_racks_pay_for_it_in_both_spellings(simulate, estimated_s):
    full = {"jobs.a.gpus": 576, "jobs.a.global_batch": 4 * 576}
    trays, racks = (simulate(machine(8), full) for machine in (as_trays, as_racks))
    assert step_s(trays) == approx(step_s(racks), rel=1e-6)
    assert step_s(trays) > 1.5 * estimated_s(gpus=576, global_batch=4 * 576)
    assert is_split(trays) and is_split(racks)


def test_a_job_avoids_a_rack_that_has_too_few_nodes_left(simulate, estimated_s):
    other = {"name": "b", "gpus": 12, "duration": "1 h"}
    result = simulate(as_trays(5), {"jobs": [other, JOB]})
    assert result.jobs.nodes.iloc[-1] == "18-33 36-51 54-69 72-87"
    assert step_s(result) == approx(estimated_s(), rel=1e-6)


def test_other_nodes_beside_racks_stay_out_of_the_domains(simulate):
    groups = [{"name": "new", "gpu": "GB200 NVL72", "nodes": 18}, {"name": "old", "nodes": 32}]
    on_old = {"jobs.a.gpu": "h100-sxm"}
    mixed = simulate(as_trays(1), on_old | {"cluster": {"groups": groups}})
    assert step_s(mixed) == approx(step_s(simulate(as_trays(1), {"cluster": {"nodes": 32}})))
    shifted = simulate(as_trays(1), on_old | {"cluster": {"groups": groups[::-1]}})
    assert any("racks are cut" in each for each in shifted.summary["warnings"])
