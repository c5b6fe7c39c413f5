"""The stability prediction against the simulation, over delays, gains, duty cycles and sensors.

Usage: python benchmarks/stability.py [JOBS [SEED]]
"""

import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import twin
from twin.analysis.stability.prediction import JobGroup, LinearLoop, growth_rate, predict

FLEET = Path(__file__).with_name("fleet.yaml")
# These repeat what that file says, for the prediction.
PERIOD_S = 4.0
LOW_W = 250
SWING_W = 750
POWER_EXPONENT = 2.5
JITTER = 0.02
SPREAD = 0.005
MIN_SPEED = 0.2
POLL_S = 0.2

DELAYS_S = [round(0.1 + 0.3 * step, 1) for step in range(18)]
GAINS = (0.05, 0.1, 0.2, 0.4)
DUTIES = (0.4, 0.6, 0.8)
CAP_SHARE = 0.85  # of the mean draw at full speed
COHERENT = 0.35  # above this coherence, jobs are in groups; chance gives 128 jobs 0.08
STABLE = ("calm", "ringing")


class Sensor(NamedTuple):
    """A sensor's window and update period."""

    window_s: float
    update_s: float

    def __str__(self) -> str:
        return f"window {self.window_s} s, update {self.update_s} s"


INSTANT = Sensor(0, 0)
# The first is nvml. They are five, so that each meets every gain and duty cycle.
REAL_SENSORS = (Sensor(1, 0.1), Sensor(0.5, 0), Sensor(1, 1), Sensor(2, 0.5), Sensor(3, 0.1))


class Verdicts(NamedTuple):
    """The prediction and the simulation at one point of the grid."""

    predicted: str
    predicted_without_sensor: str
    simulated: str
    coherence: float  # the simulated r of the strongest harmonic

    @property
    def predicted_unstable(self) -> bool:
        return self.predicted not in STABLE

    @property
    def simulated_unstable(self) -> bool:
        return self.coherence > COHERENT or self.simulated == "hunting"


def cycles(duty: float, jobs: int) -> list[JobGroup]:
    """Jobs whose rates are evenly spaced quantiles of the fleet's spread."""
    rates = NormalDist(1, SPREAD)
    periods_s = [PERIOD_S / rates.inv_cdf((index + 0.5) / jobs) for index in range(jobs)]
    return [
        JobGroup(1, SWING_W, POWER_EXPONENT, duty * period_s, (1 - duty) * period_s, JITTER)
        for period_s in periods_s
    ]


def compare(
    delay_s: float, gain: float, duty: float, sensor: Sensor, jobs: int, seed: int
) -> Verdicts:
    cap_w = round(CAP_SHARE * jobs * (LOW_W + SWING_W * duty))
    settings = {
        "seed": seed,
        "cluster.nodes": jobs,
        "jobs.0.count": jobs,
        "power.cap": f"{cap_w} W",
        "power.control.gain": gain,
        "power.control.delay": f"{delay_s} s",
        "jobs.0.compute": f"{duty * PERIOD_S:.3f} s",
        "jobs.0.communication": f"{(1 - duty) * PERIOD_S:.3f} s",
    }
    if sensor != INSTANT:
        settings["power.control.sensor.window"] = f"{sensor.window_s} s"
        settings["power.control.sensor.update"] = f"{sensor.update_s} s"
    power = twin.run(twin.load(FLEET, settings)).summary["power"]
    coherence = max(power[f"r{harmonic}"] for harmonic in (1, 2, 3, 4))
    loop = LinearLoop(gain, integral_gain=0, min_speed=MIN_SPEED, poll_s=POLL_S, delay_s=delay_s)
    with_sensor = replace(loop, window_s=sensor.window_s, update_s=sensor.update_s)
    predicted, blind = (
        predict(cycles(duty, jobs), jobs * LOW_W, cap_w, each).verdict
        for each in (with_sensor, loop)
    )
    return Verdicts(predicted, blind, power["verdict"], coherence)


def print_agreement(jobs: int = 128, seed: int = 3) -> None:
    """Run every point with an instant sensor, and again with one of the real sensors in turn."""
    points = list(product(DELAYS_S, GAINS, DUTIES))
    sensors = [INSTANT] * len(points) + list(islice(cycle(REAL_SENSORS), len(points)))
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for (delay_s, gain, duty), sensor in zip(points * 2, sensors, strict=True):
        found = compare(delay_s, gain, duty, sensor, jobs, seed)
        agree = found.predicted_unstable == found.simulated_unstable
        blind_is_unstable = found.predicted_without_sensor not in STABLE
        counts = {
            "runs": 1,
            "agree on stable or unstable": agree,
            "agree on calm or not": (found.predicted == "calm") == (found.simulated == "calm"),
            "unstable in the simulation": found.simulated_unstable,
            "unstable, but predicted stable": found.simulated_unstable and not agree,
            "would agree without the sensor": blind_is_unstable == found.simulated_unstable,
        }
        for name in (str(sensor), "all sensors"):
            tallies[name].update({key: int(count) for key, count in counts.items()})
        if not agree:
            print(
                f"delay {delay_s} s, gain {gain}, duty {duty}, {sensor}:"
                f" predicted {found.predicted},"
                f" simulated {found.simulated} with r = {found.coherence:.2f}"
            )
    for name, tally in sorted(tallies.items()):
        runs = tally.pop("runs")
        print(name)
        for key, count in tally.items():
            print(f"  {key}: {count} of {runs} ({count / runs:.1%})")


def print_cost() -> None:
    loop = LinearLoop(0.2, integral_gain=0, min_speed=MIN_SPEED, poll_s=0.1, delay_s=3)
    for jobs in (2, 64, 4096):
        fleet = cycles(0.6, jobs)
        cap_w = jobs * 600
        for function, rounds in ((growth_rate, 100), (predict, 2)):
            began_s = time.process_time()
            for _ in range(rounds):
                function(fleet, jobs * LOW_W, cap_w, loop)
            spent_ms = (time.process_time() - began_s) / rounds * 1e3
            print(f"{function.__name__} of {jobs} different jobs: {spent_ms:.1f} ms")


if __name__ == "__main__":
    print_cost()
    print_agreement(*map(int, sys.argv[1:]))
