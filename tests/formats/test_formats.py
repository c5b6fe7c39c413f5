"""Files that version 1 wrote. They are never regenerated: later releases must open them.

Their long tables were thinned to about 40 rows. The sweep is what Ctrl-C left of
`twin sweep sweep.yaml --vary "jobs.a.compute=1 s,2 s" --seeds 2`.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import twin
from twin.results.tidy import figures
from twin.study.bounds import verify
from twin.study.check import describe
from twin.study.report import rebuild_report

HERE = Path(__file__).parent


def rebuilt_page(folder):
    return rebuild_report(folder).read_text(encoding="utf-8")


@pytest.mark.parametrize("source", ["scenario.yaml", "run"])
def test_a_version_1_scenario_is_valid(source):
    found = describe(twin.load(HERE / source))
    assert found["gpus"] == 48
    assert found["services"] == 1
    assert found["jobs"]["rejected"] == 0


def test_a_format_1_run_folder_opens_whole(tmp_path):
    result = twin.read(HERE / "run")
    assert result.summary == json.loads((HERE / "run/summary.json").read_text())
    assert len(result.jobs) == result.summary["jobs"]["submitted"]
    page = rebuilt_page(shutil.copytree(HERE / "run", tmp_path / "run"))
    assert f"{result.summary['utilization']:.1%}" in page
    assert all(name in page for name in result.jobs.name)


def test_a_format_1_comparison_opens_whole(tmp_path):
    page = rebuilt_page(shutil.copytree(HERE / "comparison", tmp_path / "comparison"))
    for variant in json.loads((HERE / "comparison/comparison.json").read_text())["variants"]:
        assert variant["label"] in page
        assert f"{variant['runs'][0]['utilization']:.1%}" in page


def test_a_half_finished_sweep_resumes_and_gives_a_fresh_sweeps_results(tmp_path):
    """A sweep resumes only under the version of twin that began it: here, 0.1.0."""
    folder = shutil.copytree(HERE / "sweep", tmp_path / "sweep")
    stored = (folder / "runs.jsonl").read_text().splitlines()
    scenario = twin.load(HERE / "sweep.yaml")
    vary = {"jobs.a.compute": ["1 s", "2 s"]}
    shares_done = []

    resumed = twin.sweep(scenario, vary, seeds=2, folder=folder, progress=shares_done.append)

    assert resumed.summary["resumed"] == 2
    assert shares_done == [0.75, 1]
    journal = (folder / "runs.jsonl").read_text().splitlines()
    assert journal[: len(stored)] == stored
    assert [json.loads(line)["run"] for line in journal[len(stored) :]] == [2, 3]
    fresh = twin.sweep(scenario, vary, seeds=2)
    # The stored runs have every figure that their release knew.
    known = list(figures(json.loads(stored[1])["summary"]))
    assert len(known) > 60
    pd.testing.assert_frame_equal(resumed.table[known], fresh.table[known])
    page = rebuilt_page(folder)
    assert all(variant["label"] in page for variant in fresh.summary["variants"])


def test_a_sweep_ranks_stored_runs_that_lack_an_accuracy_beside_new_ones(tmp_path):
    folder = shutil.copytree(HERE / "sweep", tmp_path / "sweep")
    journal = folder / "runs.jsonl"
    scenario = twin.load(HERE / "sweep.yaml", {"question": "Which?", "goal": "throughput"})
    vary = {"jobs.a.compute": ["1 s", "2 s"]}
    newer = twin.run(scenario.replace({"jobs.a.compute": "2 s"})).summary
    newer = newer | {"accuracy": {"utilization": 0.01, "energy": 0.01}}
    with journal.open("a") as file:
        file.write("\n" + json.dumps({"run": 2, "summary": newer}))

    resumed = twin.sweep(scenario, vary, seeds=2, folder=folder)

    old, new = resumed.summary["variants"]
    assert resumed.summary["resumed"] == 3
    assert "accuracy" not in old["runs"][0]
    assert new["runs"][0]["accuracy"]["utilization"] == 0.01
    assert resumed.summary["best"] == {"index": 1, "measure": "utilization", "tied": []}
    assert list(resumed.table.utilization) == pytest.approx([1 / 2, 1 / 2, 2 / 3, 2 / 3])
    assert "Choose compute 2 s" in rebuilt_page(folder)


def test_a_format_1_proof_holds():
    assert verify(HERE / "proof.json")["tree_packing_bytes_per_s"] == pytest.approx(1.5e9)


def test_a_later_format_asks_for_an_upgrade(write):
    later = json.loads((HERE / "proof.json").read_text()) | {"format": 99}
    with pytest.raises(twin.InputError, match="Upgrade twin"):
        verify(write("proof.json", later))
