"""Who holds the GPUs at each instant, against the engine's own ledger."""

import numpy as np
from pytest import approx

import twin
from twin.report import occupancy
from twin.report.charts.gpu_map import gpu_map


def test_the_held_gpus_add_up_to_the_ledger_and_the_picture_says_what_is_idle(
    compare_policies, styled
):
    runs = compare_policies(twin.load("alloc-mixed"))
    svg = gpu_map(runs).svg
    for _, run in runs:
        gpu_s = run.summary["gpu_seconds"]
        end_s = run.summary["simulated_s"]
        for steps, expected_gpu_s in (
            (occupancy.job_gpus(run.jobs), gpu_s["compute"]),
            (occupancy.serving_gpus(run), gpu_s["serving"]),
            (occupancy.service_gpus(run), gpu_s["serving"] + gpu_s["reserved"]),
        ):
            assert steps.values @ np.diff(steps.times_s, append=end_s) == approx(expected_gpu_s)
        assert f"{1 - run.summary['utilization']:.1%} idle" in svg
