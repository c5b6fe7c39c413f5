"""A single batch job, whether it was listed in the scenario, read from a trace or generated."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from statistics import NormalDist
from typing import NamedTuple

from twin.core.time import NEVER
from twin.models.llm.layout import ModelLayout
from twin.models.llm.planning import lay_out
from twin.models.llm.search import Timed
from twin.models.llm.shrinking import with_fewer_replicas
from twin.scenario.jobs import Job as JobSection
from twin.scenario.jobs import Profile, Spread
from twin.scenario.site import NodeKind, Placement, gpus_of

_MAX_PACE_OFFSET = 0.9  # keeps a pace positive, however long the distribution's tails
_profile_values = attrgetter(*Profile.model_fields)

Rankings = dict[tuple[int, int], list[Timed]]
"""A model's fastest layouts, by the number of GPUs and the mask of their kind of node."""


class Throttle(NamedTuple):
    """The most jobs of one array that may run at one time."""

    array: str
    max_running: int


class RecordedAttempt(NamedTuple):
    """An attempt after which the traced cluster requeued the job."""

    duration_ns: int
    preempted: bool  # otherwise a node failed, or somebody requeued it
    next_start_ns: int  # when the next attempt started there


@dataclass(slots=True)  # never changed; freezing would treble the cost of making one
class Job:
    """One batch job as it is submitted."""

    name: str
    profile: Profile
    sizes: tuple[int, ...]  # the numbers of GPUs that it accepts, largest first
    full_size: int  # the size that the times are given for
    submit_ns: int
    duration_ns: int | None
    iterations: int | None = None
    pace: float = 1.0  # divides all the job's times
    random_phase: bool = False  # whether its start is delayed by part of an iteration
    pool: str | None = None
    nodes: tuple[int, ...] | None = None  # that it is pinned to
    user: str | None = None
    kind: str | None = None
    time_limit_ns: int | None = None  # as requested
    recorded_start_ns: int | None = None  # when it first started in the traced cluster
    clock_origin: datetime | None = None  # the date of time 0, if its trace has dates
    account: str | None = None
    qos: str | None = None
    nice: int = 0
    cpus: int | None = None
    billing: float | None = None  # what a second of it adds to its user's usage
    eligible_ns: int = 0  # it does not start earlier
    after: tuple[str, ...] = ()  # the names of the jobs that must have ended first
    throttle: Throttle | None = None
    earlier_attempts: tuple[RecordedAttempt, ...] = ()  # `duration_ns` is that of the last
    # A traced job that never ran holds a place in the queue until this time, or until its turn.
    withdrawn_ns: int | None = None
    rankings: Rankings | None = None  # of a job with `parallel: auto`
    min_gpus: int | None = None  # if it accepts fewer than the least of `sizes`, after a failure

    @property
    def least_gpus(self) -> int:
        """The fewest GPUs on which it can go on, if it is elastic."""
        return self.min_gpus or self.sizes[-1]

    @property
    def is_moldable(self) -> bool:
        return self.least_gpus < self.sizes[0]

    def size_at_least(self, gpus: int) -> int:
        """The least of `sizes` that has so many GPUs."""
        return min(size for size in self.sizes if size >= gpus)

    def work_ns(self, gpus: int) -> int:
        """Scale its duration to so many GPUs and to its pace. `NEVER` if it has no duration."""
        if not self.duration_ns:
            return NEVER
        if gpus == self.full_size and self.pace == 1:
            return self.duration_ns
        stretch = self.full_size / gpus / self.pace
        return max(round(self.duration_ns * stretch), 1)

    def layout_on(self, gpus: int, kind: NodeKind) -> ModelLayout:
        """Lay its model out on so many GPUs of a kind of node."""
        if gpus not in self.sizes:  # an elastic job that has shrunk
            return with_fewer_replicas(self.layout_on(self.size_at_least(gpus), kind), gpus)
        if self.rankings is None:
            return lay_out(self.profile, gpus, kind.gpu.base)
        return self.rankings[gpus, kind.nodes][0].layout

    def size_on(self, placement: Placement) -> int:
        """The number of GPUs that it has on this placement."""
        if len(self.sizes) == 1 and not self.min_gpus:  # most jobs; counting nodes is slow
            return self.sizes[0]
        return gpus_of(placement)


def listed(sections: Sequence[JobSection]) -> Iterator[Job]:
    """Turn the items of a scenario's `jobs` into single jobs, one for each copy.

    Jobs with equal profiles get the same object, so that they can share their job plans.
    """
    profiles: dict[Hashable, Profile] = {}
    by_name = {section.name: section for section in sections}
    for section in sections:
        profile: Profile = section
        # A message about a model finds its job by the profile, so such a profile is not shared.
        if not section.model:
            profile = profiles.setdefault(_profile_values(section), section)
        after = tuple(name for other in section.after or () for name in by_name[other].names)
        yield from _copies(section, profile, after)


def _copies(section: JobSection, profile: Profile, after: tuple[str, ...]) -> Iterator[Job]:
    names = section.names
    sizes = section.gpus.sizes
    random_by_default = section.phase is None and len(names) > 1
    throttle = Throttle(section.name, section.max_running) if section.max_running else None
    for index, name in enumerate(names):
        yield Job(
            name=name,
            profile=profile,
            sizes=sizes,
            min_gpus=section.gpus.min if section.gpus.min < sizes[-1] else None,
            full_size=section.gpus.max,
            submit_ns=section.submit_ns,
            duration_ns=section.duration_ns,
            iterations=section.iterations,
            pace=_pace(section.spread, quantile=(index + 0.5) / len(names)),
            random_phase=section.phase == "random" or random_by_default,
            pool=section.pool,
            nodes=section.nodes,
            user=section.user,
            kind=section.kind,
            account=section.account,
            qos=section.qos,
            nice=section.nice or 0,
            eligible_ns=section.eligible_ns or 0,
            after=after,
            throttle=throttle,
        )


def _pace(spread: Spread | None, quantile: float) -> float:
    """The pace of the copy at this quantile of the spread."""
    if spread is None:
        return 1.0
    if spread.kind == "normal":
        widths_from_centre = NormalDist().inv_cdf(quantile)
    elif spread.kind == "uniform":
        widths_from_centre = 2 * quantile - 1
    else:
        widths_from_centre = math.tan(math.pi * (quantile - 0.5))
    offset = spread.width * widths_from_centre
    return 1 + min(max(offset, -_MAX_PACE_OFFSET), _MAX_PACE_OFFSET)
