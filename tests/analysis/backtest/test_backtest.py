"""The backtest: its figures, its verdict, and what it finds in a record."""

import random

import pandas as pd
import pytest
import yaml
from scipy.stats import spearmanr

import twin

HOUR = 3600
COLUMNS = ["name", "submit", "start", "gpus", "duration", "time_limit", "user"]


@pytest.fixture
def replay(simulate, tmp_path):
    """Run a trace, given as rows, on two nodes."""

    def replay(rows, **sections):
        pd.DataFrame(rows, columns=COLUMNS).to_csv(tmp_path / "jobs.csv", index=False)
        site = {"cluster": {"nodes": 2}, "scheduler": {"policy": "slurm"}}
        return simulate(site | {"trace": {"file": "jobs.csv"}} | sections)

    return replay


def busy_days(days=12):
    """Jobs with a load that differs from day to day. Each starts as soon as it is submitted."""
    draw = random.Random(0)
    rows = []
    for day in range(days):
        for _ in range(draw.randint(5, 25)):
            submit_s = 24 * HOUR * day + draw.randrange(8 * HOUR)
            size = draw.choice([8, 16])
            rows.append([len(rows), submit_s, submit_s, size, draw.randint(600, HOUR), HOUR, "a"])
    return sorted(rows, key=lambda row: row[1])


def as_run(rows, result):
    first_s = min(row[1] for row in rows)
    starts_s = result.jobs.start_s + first_s
    return [[*row[:2], start_s, *row[3:]] for row, start_s in zip(rows, starts_s, strict=True)]


def lines_of(result, word):
    [gap] = [gap for gap in result.summary["backtest"]["gaps"] if word in gap["finding"]]
    return yaml.safe_load(gap["lines"])


def test_recorded_starts_never_change_the_schedule(replay):
    rows = busy_days(3)
    later = [[*row[:2], row[2] + 977 * (row[0] % 7), *row[3:]] for row in rows]
    assert list(replay(rows).jobs.start_s) == list(replay(later).jobs.start_s)


def test_a_twin_of_its_own_record_is_close_and_lacks_nothing(replay):
    rows = busy_days()
    test = replay(as_run(rows, replay(rows))).summary["backtest"]
    assert (test["trust"], test["gaps"], test["days"]) == ("close", [], 12)
    assert test["mean_wait_ratio"] == pytest.approx(1)
    assert test["daily_rank_correlation"] == pytest.approx(1)
    assert test["with_itself"]["mean_wait_ratio"] != 1
    assert test["with_itself"]["mean_wait_ratio"] == pytest.approx(1, abs=0.1)


def test_the_figures_are_those_of_the_jobs_after_the_warmup(replay):
    rows = busy_days()
    record = as_run(rows, replay(rows, cluster={"nodes": 2}, scheduler={"policy": "sjf"}))
    result = replay(record, warmup="2 d", cluster={"nodes": 3})
    jobs = result.jobs[result.jobs.submit_s >= 48 * HOUR]
    recorded_s = jobs.recorded_start_s - jobs.submit_s
    test = result.summary["backtest"]
    assert test["recorded_mean_wait_s"] == pytest.approx(recorded_s.mean())
    assert test["simulated_mean_wait_s"] == pytest.approx(jobs.wait_s.mean())
    assert test["rank_correlation"] == pytest.approx(spearmanr(recorded_s, jobs.wait_s).statistic)
    assert test["trust"] != "close"


def test_a_record_without_waits_tests_nothing_and_may_need_more_gpus(replay):
    result = replay([[index, 0, 0, 8, 60, 60, "a"] for index in range(3)])
    assert result.summary["backtest"]["trust"] == "untested"
    assert lines_of(result, "in use at once") == {"cluster": {"nodes": 3}}


@pytest.mark.parametrize(
    ("word", "rule"),
    [
        ("Nothing ran", {"maintenance": [{"at": "26 h", "lasts": "9 h"}]}),
        ("Nothing ran", {"maintenance": [{"at": "26 h", "lasts": "9 h", "drain": True}]}),
        ("ceiling", {"qos": {"normal": {"max_jobs_per_user": 2}}}),
    ],
)
def test_the_offered_lines_bring_back_the_record(replay, word, rule):
    rows = busy_days(3)
    site = {"cluster": {"nodes": 8}}
    record = as_run(rows, replay(rows, **site, **rule))
    without = replay(record, **site)
    assert without.summary["backtest"]["mean_wait_ratio"] < 0.1
    mended = replay(record, **site, **lines_of(without, word)).summary["backtest"]
    assert mended["mean_wait_ratio"] == pytest.approx(1, abs=0.1)
    assert not any(word in gap["finding"] for gap in mended["gaps"])


def test_a_limit_is_offered_for_the_qos_that_the_jobs_have(replay):
    rows = busy_days(3)
    site = {"cluster": {"nodes": 8}, "trace": {"file": "jobs.csv", "profile": {"qos": "long"}}}
    rule = {"qos": {"long": {"max_jobs_per_user": 2}}}
    record = as_run(rows, replay(rows, **site, **rule))
    assert lines_of(replay(record, **site, qos={"long": {}}), "ceiling") == rule


def test_more_nodes_are_not_offered_where_no_pool_would_get_them(replay):
    rows = [[index, 0, 0, 8, 60, 60, "a"] for index in range(3)]
    assert lines_of(replay(rows, cluster={"pools": {"p": 2}}), "in use at once") is None


def test_the_verdict_counts_the_jobs_that_start_only_in_the_record(replay, tmp_path):
    result = replay([[0, 0, 0, 8, 60, 60, "a"], [1, 0, 60, 32, 60, 60, "a"]])
    page = (result.save(tmp_path / "out") / "report.html").read_text()
    assert "leaves out 1 job that started in the record" in page


def test_a_node_that_stayed_unused_for_a_day_is_found(replay):
    rows = [[n, n * HOUR, 0, 8, 2 * HOUR - 60, 2 * HOUR, f"u{n}"] for n in range(100)]
    drained = {"at": "1 d", "lasts": "1 d", "nodes": [1], "drain": True}
    record = as_run(rows, replay(rows, maintenance=[drained | {"at": "22 h", "lasts": "26 h"}]))
    assert lines_of(replay(record), "stayed unused") == {"maintenance": [drained]}


def test_a_slurm_site_is_compared_with_its_record_by_user(replay, write, tmp_path):
    rows = [[*row[:6], f"u{row[0] % 3}"] for row in busy_days(2)]
    scenario_yaml = replay(as_run(rows, replay(rows)), goal="wait").scenario_yaml
    comparison = twin.compare(twin.load(write("site.yaml", scenario_yaml)))
    labels = [variant.label for variant in comparison.variants]
    assert labels == ["recorded", "slurm", "fifo", "constraint_aware"]
    assert 0 not in (comparison.summary["best"]["index"], *comparison.summary["best"]["tied"])
    page = (comparison.save(tmp_path / "out") / "report.html").read_text()
    for text in ("Mean wait by user", "The backtest", "within 25% of the record", "of all waiting"):
        assert text in page


@pytest.mark.parametrize(("limit", "estimates"), [("2 h", "requested"), (None, "exact")])
def test_no_policy_knows_more_of_run_times_than_slurm(write, limit, estimates):
    jobs = [{"name": "j", "count": 2, "gpus": 8, "duration": "1 h", "time_limit": limit}]
    site = {"cluster": {"nodes": 1}, "scheduler": {"policy": "slurm"}, "jobs": jobs}
    _, *others = twin.compare(twin.load(write("site.yaml", site))).variants
    assert all(f"estimates: {estimates}" in each.runs[0].scenario_yaml for each in others)


def test_advice_reaches_a_user_with_any_name_and_keeps_the_time_limits(write):
    job = {"name": "j", "count": 2, "gpus": 1, "duration": "1 h", "time_limit": "2 h"}
    site = {"cluster": {"nodes": 1}, "scheduler": {"policy": "slurm"}}
    site["jobs"] = [job | {"user": "o'x"}]
    site["accounts"] = {"lab": {"users": {"o'x": {"max_jobs": 1}}}}
    summary = twin.advise(twin.load(write("site.yaml", site)), goal="wait").summary
    assert summary["remedies"][0]["title"] == "double the limits of the users"
    assert "scheduler.estimates=requested" in summary["command"]
