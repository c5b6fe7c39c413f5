"""The host's part of an iteration: loader workers, copies and launches."""

import pytest
from pytest import approx

import twin

ITERATIONS = 200


def one_job(**keys):
    job = {"name": "a", "gpus": 8, "iterations": ITERATIONS, "compute": "100 ms"}
    return {"cluster": {"nodes": 1}, "storage": {"read": "1 GB/s"}, "jobs": [job | keys]}


def ms_per_iteration(result, name):
    return result.summary["gpu_seconds"][name] / 8 / ITERATIONS * 1000


@pytest.mark.parametrize("detail", ["step", "auto"])
@pytest.mark.parametrize(
    ("data", "first_ms", "period_ms"),
    [
        ({"cpu": "60 ms"}, 60, 160),
        ({"cpu": "60 ms", "workers": 0, "read": "30 MB"}, 90, 190),
        ({"workers": 0, "read": "30 MB"}, 30, 130),
        ({"cpu": "60 ms", "workers": 1}, 60, 100),
        ({"cpu": "600 ms", "workers": 1}, 600, 600),
        ({"cpu": "600 ms", "workers": 4}, 600, 150),
        ({"cpu": "600 ms", "workers": 8}, 600, 100),
        ({"cpu": "600 ms", "workers": 4, "read": "120 MB"}, 720, 150),
        ({"cpu": "600 ms", "workers": 8, "read": "120 MB"}, 720, 120),
        ({"cpu": "150 ms", "workers": 1, "read": "50 MB", "prefetch": 1}, 200, 200),
        ({"cpu": "60 ms", "workers": 4, "prefetch": 0}, 60, 160),
    ],
)
def test_the_slowest_of_storage_workers_and_gpu_sets_the_pace(
    simulate, detail, data, first_ms, period_ms
):
    scenario = one_job(data=data) | {"detail": detail}
    result = simulate(scenario, step_all_up_to=0, sampling_budget=30)
    total_ms = first_ms + (ITERATIONS - 1) * period_ms + 100
    assert result.summary["simulated_s"] == approx(total_ms / 1000)
    assert ms_per_iteration(result, "data_wait") == approx(total_ms / ITERATIONS - 100)


@pytest.mark.parametrize("detail", ["step", "auto"])
def test_a_cap_slows_compute_but_neither_copies_nor_the_host(simulate, detail):
    scenario = one_job(host="18 ms", copy="2 ms") | {"detail": detail}
    result = simulate(scenario, {"power.gpu_limit": "400 W"}, step_all_up_to=0)
    assert ms_per_iteration(result, "throttle") > 20
    for name, time_ms in {"compute": 100, "host": 18, "copy": 2}.items():
        assert ms_per_iteration(result, name) == approx(time_ms)


def test_a_gpu_draws_its_stall_power_while_it_copies_or_waits_for_the_host(simulate):
    gpu = {"compute_power": "600 W", "stall_power": "100 W"}
    result = simulate(one_job(host="30 ms", copy="20 ms"), {"cluster.gpu": gpu})
    assert result.jobs.energy_j[0] == approx(8 * ITERATIONS * (0.1 * 600 + 0.05 * 100))


def test_the_loader_works_while_the_gpu_copies_and_waits_for_the_host(simulate):
    job = one_job(host="30 ms", copy="20 ms", data={"cpu": "150 ms", "workers": 1})
    assert ms_per_iteration(simulate(job), "data_wait") == approx(150 / ITERATIONS)


@pytest.mark.parametrize(
    ("keys", "exposed_ms"),
    [
        ({"copy": "20 ms"}, 0),
        ({"copy": "20 ms", "copy_input": 0.25}, 15),
        ({"copy": "130 ms"}, 30),
    ],
)
def test_overlap_hides_the_inputs_copy_for_as_long_as_compute_lasts(simulate, keys, exposed_ms):
    result = simulate(one_job(copy_overlap=True, **keys))
    assert ms_per_iteration(result, "copy") == approx(exposed_ms)


def test_a_duration_is_the_run_time_with_copies_and_the_host(simulate):
    job = one_job(iterations=None, duration="1.53 s", host="30 ms", copy="20 ms")
    summary = simulate(job).summary
    assert (summary["simulated_s"], summary["jobs"]["iterations"]) == (approx(1.53), 10)
    assert summary["gpu_seconds"]["host"] == approx(8 * (10 * 0.03 + 0.01))


def test_the_overhead_of_collectives_adds_to_the_fabrics_time(simulate):
    plain = simulate(one_job(allreduce="1 GB"))
    slower = simulate(one_job(allreduce="1 GB", collective_overhead="7 ms"))
    extra_ms = ms_per_iteration(slower, "communication") - ms_per_iteration(plain, "communication")
    assert extra_ms == approx(7)


def test_only_runs_with_the_keys_list_the_classes(simulate):
    for keys, is_listed in (({}, False), ({"host": "1 ms"}, True)):
        result = simulate(one_job(**keys))
        assert ("host" in result.summary["gpu_seconds"]) == is_listed
        assert ("copy_gpu_s" in result.jobs) == ("host_gpu_s" in result.ledger) == is_listed


def test_runs_with_and_without_the_classes_share_a_report(write, tmp_path):
    scenario = twin.load(write("job.yaml", one_job(iterations=20)))
    twin.compare(scenario, {"jobs.a.host": [None, "50 ms"]}).save(tmp_path / "out")
    assert "waiting for the host" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_stability_theory_counts_the_hosts_time_in_the_period(simulate):
    """The theory knows only a job's time outside compute, whatever fills it."""

    def predicted(**keys):
        job = {"name": "j", "count": 8, "gpus": 8, "compute": "5 s", "jitter": 0.01, **keys}
        power = {"cap": "52 kW", "control": {"delay": "6 s", "poll": "500 ms"}}
        scenario = {"duration": "1 min", "cluster": {"nodes": 8}, "power": power, "jobs": [job]}
        return simulate(scenario, stress_test_iterations=0).summary["power"]["stability"]

    with_host = predicted(host="2 s", copy="1 s")
    assert with_host == predicted(data={"cpu": "3 s"})
    assert with_host != predicted(host="1 s")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"collective_overhead": "1 ms"}, "needs a collective"),
        ({"copy_overlap": True}, "copy is missing"),
        ({"compute": None, "iterations": None, "host": "1 ms"}, "only to a job with compute"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(simulate, keys, message):
    with pytest.raises(twin.InputError, match=message):
        simulate(one_job(**keys))
