"""How much of each limit is in use during a run, and so what one more job may have."""

from collections.abc import Sequence

from twin.core.time import NEVER
from twin.policies.rules.limits import Limit


class Quota:
    """What the jobs that have the same limits may still take."""

    def __init__(self, tallies: Sequence["_Tally"]) -> None:
        self.tallies = tallies
        self.room = 0  # the most GPUs that one more job may have
        self.refresh()

    def refresh(self) -> bool:
        """Work out the room again. Return whether it has changed."""
        before = self.room
        self.room = min([tally.room for tally in self.tallies])
        return self.room != before


class _Tally:
    """What the running jobs have left of one limit."""

    def __init__(self, limit: Limit) -> None:
        self._counts_gpus = limit.counts_gpus
        self._left = limit.most
        self.room = 0
        self.quotas: list[Quota] = []
        self.count(0, 0)

    def count(self, jobs: int, gpus: int) -> None:
        if self._counts_gpus:
            self._left -= gpus
            self.room = self._left
        else:
            self._left -= jobs
            self.room = NEVER if self._left > 0 else 0


class Quotas:
    """All the quotas of one run."""

    def __init__(self) -> None:
        self._tallies: dict[Limit, _Tally] = {}
        self._quotas: dict[tuple[Limit, ...], Quota] = {}

    def under(self, limits: tuple[Limit, ...]) -> Quota | None:
        """The quota of the jobs that these limits bind."""
        if not limits:
            return None
        if limits not in self._quotas:
            tallies = [self._tallies.setdefault(limit, _Tally(limit)) for limit in limits]
            quota = Quota(tallies)
            self._quotas[limits] = quota
            for tally in tallies:
                tally.quotas.append(quota)
        return self._quotas[limits]


def count_job(quota: Quota, jobs: int, gpus: int) -> list[Quota]:
    """Count a job that starts (+1) or ends (-1). Return the quotas whose room has changed."""
    changed = []
    for tally in quota.tallies:
        before = tally.room
        tally.count(jobs, jobs * gpus)
        if tally.room != before:
            changed += [each for each in tally.quotas if each.refresh()]
    return changed
