"""A job's profile: the mean of its ranks' steps, and the rank that the others wait for."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple

from twin.importers.profiles.rank_profile import CLASSES, RankProfile

_LEAST_STRAGGLE = 0.01  # of a step; a rank that costs the others less is not named
_LARGE_SHARE = 0.05  # of a step; a smaller class gets no note


class Straggler(NamedTuple):
    """The rank that reaches the collectives last."""

    rank: int
    wait_s: float  # how much longer the other ranks are in collectives, in each step
    cause: str  # the class in which it most exceeds them


@dataclass(frozen=True)
class JobProfile:
    """The traces of one job. Each figure is a mean over them, for one step."""

    ranks: tuple[RankProfile, ...]
    warnings: tuple[str, ...]

    @property
    def world_size(self) -> int | None:
        return self.ranks[0].world_size

    @property
    def gpu(self) -> str | None:
        return next((each.gpu for each in self.ranks if each.gpu), None)

    @property
    def step_s(self) -> float:
        return fmean(each.step_s for each in self.ranks)

    @property
    def shares(self) -> dict[str, float]:
        return {name: fmean(each.shares[name] for each in self.ranks) for name in CLASSES}

    @property
    def collective_bytes(self) -> dict[str, float]:
        kinds = dict.fromkeys(kind for each in self.ranks for kind in each.collective_bytes)
        return {
            kind: fmean(each.collective_bytes.get(kind, 0) for each in self.ranks) for kind in kinds
        }

    def part_s(self, name: str) -> float:
        """The time of one class in the mean step."""
        return self.shares[name] * self.step_s

    def straggler(self) -> Straggler | None:
        """A collective's kernel waits for the last rank, so that rank's kernels are shortest."""
        last = min(self.ranks, key=lambda each: each.collective_s)
        others = [each for each in self.ranks if each.rank != last.rank]
        if last.rank is None or not others:
            return None
        wait_s = median(each.collective_s for each in others) - last.collective_s
        if wait_s < _LEAST_STRAGGLE * self.step_s:
            return None

        def excess_s(name: str) -> float:
            usual_s = median(each.shares[name] * each.step_s for each in others)
            return last.shares[name] * last.step_s - usual_s

        cause = max((name for name in CLASSES if name != "communication"), key=excess_s)
        return Straggler(last.rank, wait_s, cause)


def summarize(profile: JobProfile) -> dict[str, Any]:
    """The figures that `twin inspect` gives."""
    ranks = profile.ranks
    steps = fmean(each.steps for each in ranks)
    straggler = profile.straggler()
    return {
        "gpu": profile.gpu,
        "rank": ranks[0].rank if len(ranks) == 1 else None,
        "world_size": profile.world_size,
        "steps": int(steps) if steps.is_integer() else steps,
        "mean_step_s": profile.step_s,
        "shares": profile.shares,
        "collective_bytes": profile.collective_bytes,
        "straggler": straggler.rank if straggler else None,
        "straggler_wait_s": straggler.wait_s if straggler else None,
        "straggler_cause": straggler.cause if straggler else None,
        "ranks": [
            {
                "rank": each.rank,
                "steps": each.steps,
                "mean_step_s": each.step_s,
                "shares": dict(each.shares),
                "collective_s": each.collective_s,
            }
            for each in ranks
        ],
        "notes": list(_notes(profile)),
        "warnings": list(profile.warnings),
    }


def _notes(profile: JobProfile) -> Iterator[str]:
    """What a trace cannot show, where that matters."""
    shares = profile.shares
    traced = len({each.rank for each in profile.ranks})
    if shares["communication"] > _LARGE_SHARE and traced == 1:
        yield (
            "Communication includes the wait for the slowest rank, so one rank cannot tell a slow"
            " link from a straggler. Give a folder with a trace of each rank."
        )
    if 1 < traced < (profile.world_size or 0):
        yield (
            f"These are {traced:,} of {profile.world_size:,} ranks. Communication includes the"
            " wait for the slowest rank, which may be another."
        )
    if shares["host"] > _LARGE_SHARE:
        yield "Profiling slows the host, so the wait for it is shorter in an unprofiled run."
        if all(each.loader_has_workers is None for each in profile.ranks):
            yield "The trace shows no DataLoader. A wait for another loader counts as the host's."
