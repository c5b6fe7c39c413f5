"""The `twin` command, as a user runs it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from examples import ONE_JOB

from twin import __version__
from twin.cli.main import main


class Ending(NamedTuple):
    """What a command returned and printed."""

    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def twin(tmp_path, monkeypatch, capsys, write):
    """Run the command in a folder that holds s.yaml."""
    write("s.yaml", ONE_JOB)
    monkeypatch.chdir(tmp_path)

    def twin(*words):
        monkeypatch.setattr(sys, "argv", ["twin", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ending(ending.value.code, *capsys.readouterr())

    return twin


def files(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_version_prints_the_name_and_the_packages_version(twin):
    assert twin("--version") == (0, f"twin {__version__}\n", "")


def test_help_lists_the_commands_by_task_each_on_one_line(twin, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ending = twin("--help")
    assert ending.status == 0
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", ending.out, re.MULTILINE))
    assert "--version" in sections.pop("Options")
    listed = [
        (task, [line.split()[0] for line in text.splitlines()]) for task, text in sections.items()
    ]
    assert listed == [
        ("Write a scenario", ["examples", "check", "schema"]),
        ("Run a scenario", ["run", "report", "timeline"]),
        ("Answer a question with many runs", ["compare", "sweep", "advise", "size"]),
        ("Use data from your own cluster", ["init", "inspect", "analyze", "calibrate"]),
        ("Calculate without a simulation", ["estimate", "plan", "bounds", "verify"]),
    ]
    for line in "".join(sections.values()).splitlines():
        assert re.fullmatch(r"  \w+ +[A-Z][^.]+\.", line)


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_no_slow_library(flag):
    def imported_by(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    imported = imported_by("-m", "twin", flag)
    slow = {"matplotlib", "networkx", "numpy", "pandas", "pydantic", "rich", "scipy", "simpy"}
    assert "typer" in imported
    unavoidable = imported_by("-c", "import typer")  # older versions import rich
    assert not (imported - unavoidable) & slow


def test_run_prints_the_summary_that_it_stores(twin):
    ending = twin("run", "s.yaml", "--json", "--no-report", "--set", "jobs.a.gpus=99")
    assert ending.status == 0
    assert ending.json() == json.loads(Path("reports/s/summary.json").read_text())
    assert "Rejected 1 job" in ending.err
    assert ending.json()["utilization"] is None


def test_the_same_seed_gives_the_same_bytes_in_another_process(tmp_path):
    def run(name, seed, *more):
        command = [sys.executable, "-m", "twin", "run", "everything", "--set", "duration=40 min"]
        subprocess.run([*command, "--seed", seed, "--out", tmp_path / name, *more], check=True)
        return files(tmp_path / name)

    first = run("a", "1")
    assert first == run("b", "1")
    assert first["jobs.csv"] != run("c", "2", "--no-report")["jobs.csv"]


def test_report_builds_the_page_that_the_run_would_have(twin):
    twin("run", "s.yaml", "--out", "a")
    twin("run", "s.yaml", "--out", "b", "--no-report")
    assert twin("report", "b").status == 0
    assert files("a") == files("b")


@pytest.mark.parametrize(
    "words",
    [
        ["compare", "s.yaml", "--vary", "name='a, b',$c", "--seeds", "2"],
        ["sweep", "s.yaml", "--vary", "jobs.a.gpus={min: 1, max: 4},2"],
        ["size", "s.yaml", "--most", "jobs.a.compute=1 s,9 s", "--target", "simulated_s<1 min"],
        ["advise", "s.yaml", "--goal", "wait", "--set", "jobs.a.count=3"],
    ],
    ids=lambda words: words[0],
)
def test_a_studys_command_reproduces_it(twin, words):
    quiet = ["--json", "--no-report", "--workers", "1", "--out"]
    first = twin(*words, "--set", "jobs.a.jitter=0.1", "--seed", "7", *quiet, "a").json()
    _, *stored_words = shlex.split(first["command"])
    assert twin(*stored_words, *quiet, "b").json() == first


def test_compare_takes_several_scenarios_and_stored_runs(twin):
    twin("run", "s.yaml", "--set", "jobs.a.iterations=1", "--out", "old", "--no-report")
    variants = twin("compare", "old", "s.yaml", "--json", "--no-report").json()["variants"]
    lengths = {variant["label"]: variant["runs"][0]["simulated_s"] for variant in variants}
    assert lengths == {"old": 4, "s.yaml": 80}


def test_the_same_sweep_finds_its_own_folder_and_another_does_not(twin):
    def sweep(values):
        return twin("sweep", "s.yaml", "--vary", f"seed={values}", "--no-report", "--workers", "1")

    sweep("1,2")
    assert "Resuming" in sweep("1,2").err
    assert "s-sweep-2" in sweep("1,3").out


def test_a_run_folder_runs_again_to_the_same_result(twin):
    twin("run", "topology", "--set", "duration=1 min", "--seed", "5", "--out", "a", "--no-report")
    twin("run", "a", "--out", "b", "--no-report")
    assert files("a") == files("b")


def test_an_earlier_result_is_never_replaced(twin):
    twin("run", "s.yaml", "--no-report")
    before = files("reports/s")
    assert twin("run", "s.yaml", "--seed", "1", "--out", "reports/s").status == 2
    assert "s-2" in twin("run", "s.yaml", "--seed", "1", "--no-report").out
    assert files("reports/s") == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "gone.yaml"], "no such file"),
        (["run", "phaselock"], '"phase-lock"'),
        (["run", "s.yaml", "--set", "nodes"], "KEY=VALUE"),
        (["run", "s.yaml", "--set", "jobs.b.gpus=1"], 'no item "b"'),
        (["run", "s.yaml", "--set", "jobs.a.nodes=[1"], "not valid YAML"),
        (["run", "s.yaml", "--set", "jobs.a.iterations=1e12"], "100 years"),
        (["run", "s.yaml", "--out", "s.yaml/out"], "s.yaml"),
        (["compare", "s.yaml", "--vary", "scheduler.policy=fifo,lifo"], "lifo"),
        (["compare", "s.yaml", "--seeds", "1000"], "3,000 runs"),
        (["sweep", "s.yaml"], "--vary"),
        (["sweep", "s.yaml", "--vary", "jobs.a.gpus=1,many"], "many"),
        (["sweep", "s.yaml", "--vary", "jobs.a.iterations=1e12,1e13"], "100 years"),
        (["advise", "s.yaml", "--goal", "waits"], '"wait"'),
        (["size", "s.yaml", "--target", "utilization>0.5"], "--least"),
        (["examples", "replai"], '"replay"'),
        (["report", "."], "summary.json"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(twin, words, cause):
    ending = twin(*words)
    assert cause in ending.err
    assert ending.status == 2
    assert ending.out == ""
    assert [path.name for path in Path().iterdir()] == ["s.yaml"]


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(28, "No space"), 2), (KeyboardInterrupt, 130)]
)
def test_a_failure_while_writing_leaves_no_folder(twin, monkeypatch, fault, status):
    def fail(_):
        raise fault

    monkeypatch.setattr("twin.report.page.render", fail)
    assert twin("run", "s.yaml", "--out", "out").status == status
    assert [path.name for path in Path().iterdir()] == ["s.yaml"]


def test_a_damaged_folder_is_refused_and_keeps_its_report(twin):
    twin("run", "s.yaml", "--out", "out")
    Path("out/power.csv").write_text("a,b\n1,2\n")
    assert twin("report", "out").status == 2
    assert Path("out/report.html").stat().st_size


def test_compare_varies_the_last_key_fastest(twin):
    vary = ["--vary", "jobs.a.compute=1 s,2 s", "--vary", "jobs.a.iterations=1,10"]
    variants = twin("compare", "s.yaml", *vary, "--json", "--no-report").json()["variants"]
    assert [variant["runs"][0]["simulated_s"] for variant in variants] == [2, 20, 3, 30]
    assert variants[1]["settings"] == {"jobs.a.compute": "1 s", "jobs.a.iterations": 10}


def test_check_describes_without_running(twin):
    ending = twin("check", "s.yaml")
    assert ending.status == 0
    assert "8 GPUs in 2 nodes" in ending.out
    assert "5.8 kW" in ending.out
    assert not Path("reports").exists()


def test_bounds_gives_each_jobs_rates_on_its_own_nodes(twin):
    jobs = twin("bounds", "topology", "--json").json()["jobs"]
    uplink = 4 * 8 * 50e9 * 0.95 / 8
    assert [job["cut_set_bytes_per_s"] for job in jobs[:2]] == pytest.approx([380e9, uplink])
