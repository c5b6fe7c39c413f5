"""Fitting `memory_bound` to a sweep of the power limit."""

import pytest
from examples import ONE_JOB, real_data
from pytest import approx

import twin
from twin.core.errors import InputError
from twin.study.calibrate.scenario_fit import calibrate
from twin.study.inspect import inspect


@pytest.fixture
def fit(write, tmp_path):
    def fit(*tables, overrides=None):
        scenario = twin.load(write("site.yaml", ONE_JOB), overrides)
        paths = [write(f"table-{number}.csv", text) for number, text in enumerate(tables)]
        return calibrate(scenario, paths, tmp_path / "fitted.yaml")

    return fit


# The clock runs at 1/2 under 300 W, and at 3/4 under 425 W. With a share of 0.4, compute then
# takes 4.8 s and 3.6 s, and communication adds 1 s.
STEPS = "gpu_limit,step_time_s\n300,5.8\n425,4.6\n600,4\n"


@pytest.mark.parametrize(
    "table",
    [
        STEPS,
        "Job;Power Limit (W);tokens/s\na;600;1000\na;300;689,66\n",
        "power_cap,step_time_ms\n0.3 kW,5.8 s\n700 W,3900\n700 W,4000\n700 W,4100\n425 W,\n",
    ],
)
def test_the_share_is_recovered_beside_the_job_s_communication(fit, table):
    result = fit(table)
    assert result["settings"] == {"jobs.0.memory_bound": 0.4}
    [errors] = result["measurements"]
    assert (errors["error_before"], errors["error"]) == approx((1 - 5.8 / 7, 0), abs=1e-4)


def test_a_step_that_was_logged_under_a_limit_is_fitted_together_with_the_sweep(fit, tmp_path):
    keys = {"power.gpu_limit": "300 W", "jobs.a.compute": "2 s"}
    settings = fit(STEPS, "step_time_s\n5.8\n", overrides=keys)["settings"]
    assert settings["jobs.0.memory_bound"] == approx(0.4, abs=0.002)
    assert twin.load(tmp_path / "fitted.yaml").jobs[0].compute_ns == approx(3e9, rel=0.002)


def test_a_table_with_one_limit_for_each_job_is_a_log_of_steps(write):
    steps = write("steps.csv", "job,power_limit,step_time_s\na,300,5\nb,400,4\n")
    assert inspect(steps)["kind"] == "log of step times"
    runs = write("runs.csv", "gpus,layers,power_limit,step_time_s\n8,32,300,5\n8,80,400,4\n")
    assert inspect(runs)["kind"] == "log of step times"
    assert inspect(write("sweep.csv", STEPS))["least_throughput"] == approx(4 / 5.8)


def test_what_the_fit_leaves_out_or_misses_is_warned_of(fit):
    rows = "job,gpu_limit,throughput\na,150,1\na,300,4\na,600,10\nb,300,1\nb,600,2\n"
    result = fit(rows)
    assert result["settings"] == {"jobs.0.memory_bound": 0}
    other_job, too_low, miss, *_ = result["warnings"]
    assert "sweeps of b" in other_job
    assert "150 W" in too_low
    assert "300 W by 17 points" in miss


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("gpu_limit,throughput\n600,1\n700,1\n", "no two limits"),
        ("gpu_limit,throughput\n600,1\n", "two limits or more"),
        ("gpu_limit,throughput\n600,1\n300,0\n", "line 3.* must be above 0"),
        ("gpu_limit,throughput\n600,1\n600,3\n300,1\n", "differ 3.0-fold"),
        ("job,gpu_limit,throughput\nb,600,1\nb,300,1\n", "not a job of the scenario"),
    ],
)
def test_a_sweep_that_cannot_be_fitted_is_refused(fit, table, message):
    with pytest.raises(InputError, match=message):
        fit(table)


@pytest.mark.parametrize("workload", ["ft_llama_8b_dolly", "pt_mpt_13b_lg"])
def test_two_measured_limits_predict_the_others_within_five_points(fit, tmp_path, workload):
    header, *rows = (
        real_data("measurements/powercap/a100-llm-cap-sweep.csv").read_text().split("\n")
    )
    own = {int(row.split(",")[1]): row for row in rows if row.startswith(workload)}
    job = {"name": workload, "gpus": 8, "duration": "100 s"}
    fit(
        f"{header}\n{own[200]}\n{own[400]}\n",
        overrides={"cluster": {"gpu": "a100-sxm-80gb", "nodes": 1}, "jobs": [job]},
    )
    for limit_w in (250, 300, 350):
        fitted = twin.load(tmp_path / "fitted.yaml", {"power.gpu_limit": f"{limit_w} W"})
        measured = float(own[limit_w].split(",")[4])
        assert twin.run(fitted).summary["utilization"] == approx(measured, abs=0.05)
