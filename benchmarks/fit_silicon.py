"""Fit a GPU's heating, overshoot, sensor and speed under a limit, and check the fits on other data.

Usage: python benchmarks/fit_silicon.py FOLDER
FOLDER holds waveform/h200-*.csv and powercap/a100-llm-cap-sweep.csv.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares
from scipy.signal import lfilter

from twin.core.arrays import Floats
from twin.importers.telemetry.power_log import read_power_log

# The H200's logs.
READING_INTERVAL_S = 0.1
COMPUTING_ABOVE_W = 400  # between the power of copying and that of computing
SETTLING_READINGS = 10  # of compute, before its power is steady
WARM_UP_READINGS = 100  # before the model's temperature no longer depends on its start
OVERSHOOT_READINGS = 4  # shown after each start of compute
# The first guesses for one thermal stage and for two. Each stage is (seconds, K per W).
STAGE_GUESSES = ([0.3, 0.03], [0.2, 0.03, 3, 0.005])
REST_GUESS_C = 43
SENSOR_GUESS_S = (0.8, 0.02)  # the window of power.draw, and how long before a reading it ends
RAMP_READINGS = 8  # after a start of compute, in which all of the step is still entering the window

# The A100s' sweeps.
FULL_LIMIT_W = 400
LOWEST_LIMIT_W = 200
MIN_SPEED = 0.2


class Waveform(NamedTuple):
    """One log's readings of power and of the chip's temperature."""

    watts: Floats
    celsius: Floats
    averaged_w: Floats  # power.draw, beside power.draw.instant


def read_waveform(folder: Path, name: str) -> Waveform:
    path = folder / "waveform" / f"h200-{name}.csv"
    table = pd.read_csv(path, skipinitialspace=True)
    celsius = table["temperature.gpu"].to_numpy(float)
    averaged_w = table["power.draw [W]"].str.removesuffix(" W").to_numpy(float)
    return Waveform(read_power_log(path).channels[0].watts, celsius, averaged_w)


def modelled_celsius(watts: Floats, parameters: Floats, rest_w: float) -> Floats:
    """Model the chip's temperature as its value at rest, plus the sum of first-order stages.

    `parameters` has the temperature at rest, and then (seconds, K per W) for each stage.
    """
    rise_k = np.zeros(len(watts))
    for time_constant_s, k_per_w in parameters[1:].reshape(-1, 2):
        weight = -np.expm1(-READING_INTERVAL_S / time_constant_s)
        # Each reading of power heats the chip until the next reading.
        rise_k += k_per_w * lfilter([0, weight], [1, weight - 1], watts - rest_w)
    return parameters[0] + rise_k


def errors_by_skew_k(modelled_c: Floats, measured_c: Floats) -> dict[float, float]:
    """Find the RMS error for each shift of the model by up to one reading.

    The sensors of power and temperature refresh at different moments, which vary between logs.
    """
    readings = np.arange(WARM_UP_READINGS, len(modelled_c) - 2)
    errors_k = {}
    for skew in np.arange(-10, 11) / 10:
        shifted_c = np.interp(readings - skew, readings, modelled_c[readings])
        errors_k[skew] = np.sqrt(np.mean((shifted_c - measured_c[readings]) ** 2))
    return errors_k


def report_heating(folder: Path) -> None:
    step = read_waveform(folder, "step")
    rest_w = step.watts[0]

    def residuals_k(parameters: Floats) -> Floats:
        return modelled_celsius(step.watts, parameters, rest_w) - step.celsius

    for guess in STAGE_GUESSES:
        fit = least_squares(residuals_k, [REST_GUESS_C, *guess], bounds=(0, 99))
        stages = ", ".join(
            f"{time_constant_s:.2f} s with {k_per_w:.4f} K/W"
            for time_constant_s, k_per_w in fit.x[1:].reshape(-1, 2)
        )
        print(f"Thermal, fitted on the step: {stages}; error {fit.fun.std():.2f} K")
        for name in ("period-4s", "period-1s"):
            other = read_waveform(folder, name)
            errors_k = errors_by_skew_k(modelled_celsius(other.watts, fit.x, rest_w), other.celsius)
            best_skew = min(errors_k, key=errors_k.__getitem__)
            print(
                f"  checked on {name}: error {errors_k[0]:.2f} K, or {errors_k[best_skew]:.2f} K"
                f" with the sensors {best_skew * READING_INTERVAL_S:+.2f} s apart"
            )


def report_overshoot(folder: Path) -> None:
    step_w = read_waveform(folder, "step").watts
    steady_w = step_w[step_w > COMPUTING_ABOVE_W][SETTLING_READINGS:].mean()
    for name, role in (("period-4s", "fitted"), ("period-1s", "checked")):
        watts = read_waveform(folder, name).watts
        is_computing = watts[: -OVERSHOOT_READINGS - 1] > COMPUTING_ABOVE_W
        starts = np.flatnonzero(np.diff(is_computing.astype(int)) > 0) + 1
        excess = watts[starts[:, None] + np.arange(OVERSHOOT_READINGS)] / steady_w - 1
        readings = ", ".join(f"{share:+.1%}" for share in excess.mean(axis=0))
        print(
            f"Overshoot, {role} on {name}: {len(starts)} starts; readings {readings}"
            f" of {steady_w:.0f} W; the highest {excess.max():+.1%}"
        )


def sensor_errors_w(log: Waveform, window_s: float, age_s: float) -> Floats:
    """Subtract power.draw from the mean of power.draw.instant over a window."""
    times_s = READING_INTERVAL_S * np.arange(len(log.watts))
    energy_j = cumulative_trapezoid(log.watts, times_s, initial=0)
    ends_s = times_s - age_s
    in_window_j = np.interp(ends_s, times_s, energy_j)
    in_window_j -= np.interp(ends_s - window_s, times_s, energy_j)
    return np.asarray(in_window_j / window_s - log.averaged_w)[WARM_UP_READINGS:]


def report_sensor(folder: Path) -> None:
    periodic = read_waveform(folder, "period-4s")
    window_s, age_s = least_squares(lambda fit: sensor_errors_w(periodic, *fit), SENSOR_GUESS_S).x
    print(f"Sensor, fitted on period-4s: a window of {window_s:.3f} s that ends {age_s:.3f} s ago")
    for name in ("period-4s", "period-1s", "step"):
        log = read_waveform(folder, name)
        with_window_w, without_w = (
            np.sqrt(np.mean(sensor_errors_w(log, each_s, 0) ** 2)) for each_s in (1.0, 1e-3)
        )
        print(f"  {name}: error {with_window_w:.1f} W with a 1 s window, {without_w:.1f} W without")

    # While a step enters the window, each update adds an equal part of it.
    is_computing = periodic.watts[: -RAMP_READINGS - 1] > COMPUTING_ABOVE_W
    starts = np.flatnonzero(np.diff(is_computing.astype(int)) > 0) + 1
    rises_w = np.diff(periodic.averaged_w)[starts[:, None] + np.arange(RAMP_READINGS)]
    step_w = np.ptp(np.percentile(periodic.averaged_w, [10, 70]))
    updates = np.bincount(np.rint(rises_w / np.median(rises_w)).astype(int).ravel())
    print(
        f"  an update adds {np.median(rises_w) / step_w * window_s:.3f} s to the window;"
        f" readings with 0, 1, 2 updates since the last: {updates.tolist()}"
    )


class PowerCurve(NamedTuple):
    """How a GPU's power depends on its speed. At full speed it draws its full limit."""

    exponent: float
    communication_level: float  # as a share of the full limit


CATALOG_CURVE = PowerCurve(exponent=2.5, communication_level=0.3)
CURVE_GUESS = PowerCurve(exponent=2, communication_level=0.3)
CURVE_BOUNDS = (PowerCurve(1, 0.15), PowerCurve(5, 0.49))


class Sweep(NamedTuple):
    """One workload's measured throughput at each limit, relative to that at the full limit."""

    workload: str
    limits_w: Floats
    throughputs: Floats
    mean_level: float  # its mean power at the full limit, as a share of that limit


# An assumption about the share of an unthrottled iteration that is communication.
CommunicationShare = Callable[[Sweep, PowerCurve], float]


def share_from_mean_power(sweep: Sweep, curve: PowerCurve) -> float:
    """Infer the share from power alone, without the throughput that is to be predicted."""
    return (1 - sweep.mean_level) / (1 - curve.communication_level)


ASSUMPTIONS: dict[str, CommunicationShare] = {
    "pure compute": lambda sweep, curve: 0.0,
    "15% communication": lambda sweep, curve: 0.15,
    "communication from each job's draw": share_from_mean_power,
}


def read_sweeps(folder: Path) -> list[Sweep]:
    table = pd.read_csv(folder / "powercap" / "a100-llm-cap-sweep.csv")
    sweeps = []
    for workload, rows in table[table["GPU power cap"] >= LOWEST_LIMIT_W].groupby("Workload"):
        limits_w = rows["GPU power cap"].to_numpy()
        throughputs = rows["normalized throughput"].to_numpy()
        mean_w = rows["power per GPU"][limits_w == FULL_LIMIT_W].item()
        sweeps.append(Sweep(workload, limits_w, throughputs, mean_w / FULL_LIMIT_W))
    return sweeps


def errors_in_points(sweep: Sweep, curve: PowerCurve, assumption: CommunicationShare) -> Floats:
    """Subtract the measured throughput from the predicted one, at each limit."""
    above_communication = np.maximum(sweep.limits_w / FULL_LIMIT_W - curve.communication_level, 0)
    power_share = above_communication / (1 - curve.communication_level)
    speeds = np.clip(power_share ** (1 / curve.exponent), MIN_SPEED, 1)
    communication = assumption(sweep, curve)
    predicted = 1 / ((1 - communication) / speeds + communication)
    return 100 * (predicted - sweep.throughputs)


def fit_curve(
    sweeps: Sequence[Sweep], assumption: CommunicationShare, fit_communication: bool
) -> PowerCurve:
    """Fit the exponent and, if asked, the level of power during communication."""

    def curve_of(parameters: Floats) -> PowerCurve:
        if fit_communication:
            return PowerCurve(*parameters)
        return CATALOG_CURVE._replace(exponent=parameters[0])

    def residuals(parameters: Floats) -> Floats:
        curve = curve_of(parameters)
        return np.concatenate([errors_in_points(sweep, curve, assumption) for sweep in sweeps])

    return curve_of(least_squares(residuals, CURVE_GUESS, bounds=CURVE_BOUNDS).x)


def print_curve(
    label: str, curve: PowerCurve, sweeps: Sequence[Sweep], assumption: CommunicationShare
) -> None:
    worst = ", ".join(
        f"{sweep.workload} {np.abs(errors_in_points(sweep, curve, assumption)).max():.1f}"
        for sweep in sweeps
    )
    print(
        f"  {label}: exponent {curve.exponent:.2f},"
        f" communication {curve.communication_level:.0%}; {worst}"
    )


def report_speed_under_a_limit(folder: Path) -> None:
    sweeps = read_sweeps(folder)
    each_alone = [[sweep] for sweep in sweeps]
    for name, assumption in ASSUMPTIONS.items():
        print(f"Speed under a limit, {name}; worst miss in points")
        print_curve("unfitted", CATALOG_CURVE, sweeps, assumption)
        for fitted_on in (*each_alone, sweeps):
            label = f"fitted on {' and '.join(sweep.workload for sweep in fitted_on)}"
            for fit_communication in (False, True):
                curve = fit_curve(fitted_on, assumption, fit_communication)
                print_curve(label, curve, sweeps, assumption)


def main(folder: Path) -> None:
    report_heating(folder)
    report_overshoot(folder)
    report_sensor(folder)
    report_speed_under_a_limit(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
