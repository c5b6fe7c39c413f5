"""Draws a workload's jobs: Poisson arrivals with a daily cycle, and log-normal durations.

Each kind has its own random streams. Its nth job keeps its size, duration and user when the rate
or the span changes, or when another kind is added.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twin.core.arrays import Floats
from twin.core.errors import InputError
from twin.core.random_streams import stream
from twin.core.time import HOUR
from twin.models.jobs import Job
from twin.scenario.jobs import MAX_JOBS
from twin.scenario.workload import Daily, Kind, Workload

_DAY_NS = 24 * HOUR
_MINUTES_PER_DAY = 24 * 60
_NORMAL = NormalDist()


class _Durations(NamedTuple):
    """A log-normal distribution of run times, in which longer ones are cut to `longest_ns`."""

    median_ns: int
    sigma: float  # the standard deviation of the logarithm
    longest_ns: int

    @classmethod
    def of(cls, kind: Kind) -> "_Durations":
        median_ns = kind.duration.median_ns
        p90_ns = kind.duration.p90_ns or median_ns
        sigma = math.log(p90_ns / median_ns) / _NORMAL.inv_cdf(0.9)
        default_longest_ns = kind.profile.time_limit_ns or max(365 * _DAY_NS, median_ns)
        return cls(median_ns, sigma, kind.duration.max_ns or default_longest_ns)

    @property
    def mean_ns(self) -> float:
        median_ns, sigma, longest_ns = self
        if not sigma:
            return min(median_ns, longest_ns)
        cut = math.log(longest_ns / median_ns) / sigma  # in standard deviations
        uncut_mean_ns = median_ns * math.exp(sigma**2 / 2)
        from_shorter_ns = uncut_mean_ns * math.erfc((sigma - cut) / math.sqrt(2)) / 2
        return from_shorter_ns + longest_ns * _NORMAL.cdf(-cut)

    def draw_ns(self, count: int, random: np.random.Generator) -> list[int]:
        uncut_ns = self.median_ns * random.lognormal(0, self.sigma, count)
        return list(np.clip(np.rint(uncut_ns), 1, self.longest_ns).astype(np.int64).tolist())


def generate(workload: Workload, span_ns: int, cluster_gpus: int, seed: int) -> list[Job]:
    """Draw the jobs that arrive within `span_ns`, in order of submission."""
    rate_factor = _rate_factor(workload, cluster_gpus)
    expected = rate_factor * sum(kind.per_day for kind in workload.kinds) * span_ns / _DAY_NS
    if expected > MAX_JOBS:
        cause = f"would make about {expected:,.0f} jobs, which is over {MAX_JOBS:,}."
        raise InputError(cause, "Shorten the span, or lower the rates or the load.")
    jobs: list[Job] = []
    for kind in workload.kinds:
        random = stream(seed, "arrivals", kind.name)
        submits_ns = _arrivals_ns(kind.per_day * rate_factor, workload.daily, span_ns, random)
        jobs += _jobs_of_kind(kind, submits_ns.tolist(), seed)
    return sorted(jobs, key=lambda job: job.submit_ns)


def _rate_factor(workload: Workload, cluster_gpus: int) -> float:
    """The factor on every arrival rate that gives the workload its `load`."""
    if not workload.load:
        return 1.0
    gpu_ns_per_day = sum(kind.per_day * _mean_gpu_ns(kind) for kind in workload.kinds)
    return workload.load * cluster_gpus * _DAY_NS / gpu_ns_per_day


def _mean_gpu_ns(kind: Kind) -> float:
    mean_gpus = sum(size * weight for size, weight in kind.gpus.items()) / sum(kind.gpus.values())
    return mean_gpus * _Durations.of(kind).mean_ns


def _arrivals_ns(
    per_day: float, daily: Daily | None, span_ns: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Draw arrivals at a constant rate, and then move them within each day to follow its cycle."""
    time_of_day = np.linspace(0, 1, _MINUTES_PER_DAY + 1)
    share_arrived = _share_arrived_by(time_of_day, daily)
    whole_days, last_day = divmod(span_ns / _DAY_NS, 1)
    expected = per_day * (whole_days + np.interp(last_day, time_of_day, share_arrived))

    # Ten standard deviations above the mean, so that the draws all but surely cover the span.
    enough = int(expected + 10 * math.sqrt(expected)) + 50
    at_unit_rate = np.cumsum(random.exponential(size=enough))
    days, shares = np.divmod(at_unit_rate[at_unit_rate < expected] / per_day, 1)
    arrival_days = days + np.interp(shares, share_arrived, time_of_day)
    return np.asarray(arrival_days * _DAY_NS, dtype=np.int64)


def _share_arrived_by(time_of_day: Floats, daily: Daily | None) -> Floats:
    """The share of a day's jobs that have arrived by each time of day, from 0 to 1."""
    if daily is None:
        return time_of_day
    wave = np.sin(2 * np.pi * (time_of_day - daily.peak_ns / _DAY_NS))
    return np.asarray(time_of_day + daily.swing * (wave - wave[0]) / (2 * np.pi))


def _jobs_of_kind(kind: Kind, submits_ns: list[int], seed: int) -> Iterator[Job]:
    count = len(submits_ns)
    sizes = _draw_sizes(kind, count, stream(seed, "sizes", kind.name))
    users = _draw_users(kind, count, stream(seed, "users", kind.name))
    durations_ns = _Durations.of(kind).draw_ns(count, stream(seed, "durations", kind.name))
    sizes_of_job = {size: (size,) for size in kind.gpus}  # shared, to save memory
    for index, size in enumerate(sizes):
        yield Job(
            name=f"{kind.name}-{index}",
            profile=kind.profile,
            sizes=sizes_of_job[size],
            full_size=size,
            submit_ns=submits_ns[index],
            duration_ns=durations_ns[index],
            random_phase=kind.profile.phase == "random",
            pool=kind.pool,
            user=users[index],
            kind=kind.name,
            account=kind.profile.account,
            qos=kind.profile.qos,
            nice=kind.profile.nice or 0,
        )


def _draw_sizes(kind: Kind, count: int, random: np.random.Generator) -> list[int]:
    sizes = sorted(kind.gpus)
    weights = np.array([kind.gpus[size] for size in sizes])
    return [sizes[index] for index in _draw_indices(weights, count, random)]


def _draw_users(kind: Kind, count: int, random: np.random.Generator) -> list[str | None]:
    if not kind.users:
        return [None] * count
    weights = 1 / np.arange(1, kind.users + 1)
    return [f"user-{index + 1}" for index in _draw_indices(weights, count, random)]


def _draw_indices(weights: Floats, count: int, random: np.random.Generator) -> list[int]:
    return list(random.choice(len(weights), count, p=weights / weights.sum()).tolist())
