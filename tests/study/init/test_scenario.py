"""`twin init` as a whole: the files that it takes, and the files that it writes."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import twin
from twin import InputError
from twin.cli.main import app
from twin.study.init.scenario import init

CONF = "NodeName=n[1-2] Gres=gpu:8\nPartitionName=p Nodes=ALL MaxTime=60\n"
TRACE = "submit,gpus,duration\n0,8,100\n10,16,100\n200,4,50\n"


def test_a_whole_site_replays_as_it_ran(init_from, site):
    """Job 5 needs two more H100 nodes, and one of them is out of service for half an hour."""
    jobs = twin.run(init_from(site).scenario).jobs
    assert list(jobs.start_s) == list(jobs.recorded_start_s) == [0, 60, 120, 1800]


def test_the_order_of_the_files_changes_nothing(site, tmp_path):
    paths = [path for path in site.rglob("*") if path.is_file()]
    init(paths, tmp_path / "a/site.yaml")
    init([*reversed(paths), paths[0]], tmp_path / "b/site.yaml")
    assert (tmp_path / "a/site.yaml").read_text() == (tmp_path / "b/site.yaml").read_text()


def test_the_scenario_moves_with_its_files(site, tmp_path, monkeypatch):
    shutil.copytree(site, tmp_path / "here/files")
    monkeypatch.chdir(tmp_path / "here")
    result = CliRunner().invoke(app, ["init", "files", "--out", "new/site.yaml", "--json"])
    assert json.loads(result.stdout)["side_files"] == [str(Path("new/site-topology.conf"))]
    monkeypatch.chdir(tmp_path)
    Path("here").rename("there")
    assert twin.load("there/new/site.yaml").trace.file == tmp_path / "there/files/jobs.txt"


@pytest.mark.parametrize("name", ["site.yaml", "site-topology.conf"])
def test_an_existing_file_is_kept_and_nothing_is_written(site, write, tmp_path, name):
    write(name, "mine")
    with pytest.raises(InputError, match="already exists"):
        init([site], tmp_path / "site.yaml")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_configuration_alone_gets_made_up_jobs_that_fit(init_from):
    written = init_from(CONF)
    assert "made up" in written.guessed
    jobs = twin.run(written.scenario.replace({"workload.span": "6 h"})).jobs
    assert len(jobs) > 10
    assert jobs.start_s.notna().all()


def test_any_trace_gets_the_nodes_that_its_busiest_moment_needs(init_from):
    written = init_from(TRACE)
    assert written.scenario.cluster.nodes == 3
    assert (written.keys["scheduler"]["estimates"], written.keys["goal"]) == ("learned", "wait")


def test_a_slurm_export_alone_gives_the_nodes_that_it_names(init_from, site):
    cluster = init_from(site / "jobs.txt").scenario.cluster
    found = [(group.nodes, group.gpus_per_node, group.gpu.base) for group in cluster.groups]
    assert found == [(1, 4, "a100-sxm-40gb"), (1, 2, "a100-sxm-40gb"), (4, 8, "h100-sxm")]


def test_the_number_of_nodes_can_be_set(init_from):
    scenario = init_from(CONF, TRACE.replace("duration", "duration,pool").replace("0\n", "0,p\n"))
    assert twin.run(scenario.scenario).jobs.start_s[1] == 100.5
    assert twin.run(scenario.scenario.replace({"cluster.nodes": 3})).jobs.start_s[1] == 10


def test_names_stay_text(init_from):
    dump = "Account - 'null':Fairshare=2\nParent - 'null'\nUser - '{a: #b}':Fairshare=3\n"
    assert init_from(CONF, dump).scenario.accounts["null"].users["{a: #b}"].shares == 3


def test_thousands_of_users_come_last_with_a_line_each(init_from):
    users = "".join(f"User - 'u{number}':Fairshare=1\n" for number in range(2000))
    lines = init_from(CONF, f"Account - 'a'\nParent - 'a'\n{users}").path.read_text().splitlines()
    assert lines[-2000:] == [f"      u{number}: {{}}" for number in range(2000)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["Dear diary\n"], "its format is unknown"),
        (["time_s,rps\n0,1\n60,4\n"], r"does not read its format \(demand\)"),
        (["NodeName=n1 Name=gpu File=/dev/nvidia0\n"], "takes nothing from this file"),
        (["ClusterName=a\n" + CONF] * 2, "a second slurm.conf"),
        ([TRACE, TRACE], "a second job history"),
        ([CONF, "SwitchName=s Nodes=other[1-2]\n"], "none of the cluster's GPU nodes"),
    ],
)
def test_files_that_do_not_fit_are_refused(init_from, files, message):
    with pytest.raises(InputError, match=message):
        init_from(*files)
