"""What a scheduling policy is, what it sees, and what it answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from twin.models.demand import Counts
from twin.policies.placement.domains import Aligner
from twin.policies.placement.locality import NodeChooser, Placer
from twin.policies.placement.packing import FreeGpus, Request
from twin.policies.placement.power_budget import PowerBudget
from twin.policies.scheduling.expected_ends import ExpectedEnds, RunningJob
from twin.policies.scheduling.queue import Key, Queue
from twin.scenario.site import Placement


class Snapshot(NamedTuple):
    """What a policy sees of one partition during one decision. Only a part of it is a copy.

    `queue`, `running` and `power` are the scheduler's own live objects. A policy must not change
    them, or keep them after the decision. A job joins `running` and `power` as soon as the policy
    yields it, but it leaves `queue` only when the policy has finished.

    The other fields are fixed when the snapshot is made. So `free` does not shrink as jobs start:
    the policy must subtract each placement that it yields, with `take`.
    """

    now_ns: int
    step_ns: int
    horizon_ns: int
    nodes: int  # the partition's nodes, without those that are out of use, claimed or spare
    place: Placer  # the rule that `scheduler.placement` names
    nearest: NodeChooser  # chooses vacant nodes that are close together in the fabric
    align: Aligner  # corrects a model's placement for the NVLink domains, as `place` does
    free: FreeGpus  # on the whole site, also outside `nodes`
    queue: Queue
    running: ExpectedEnds
    # For each set of nodes that has a service: the GPUs that services will not want, at each step
    # from the present one. Empty if there is no service, or if services hold their peak.
    left_by_services: tuple[tuple[int, Counts], ...]
    power: PowerBudget | None  # None unless the caps are to hold jobs back


Start = tuple[Request, Placement]
"""A job that is to start now, and its GPUs."""


class Timetable(Protocol):
    """The part of a policy that follows the run's jobs, and acts at times of its own."""

    def joins(self, request: Request, now_ns: int) -> None:
        """A job is about to join the queue."""

    def started(self, job: RunningJob) -> None: ...

    def ended(self, job: RunningJob, now_ns: int) -> None: ...

    def sort(self, queue: Queue, now_ns: int) -> None:
        """Bring the queue's order up to date, before a decision."""

    def next_sort_ns(self, now_ns: int) -> int:
        """When the order may next change, or `NEVER`."""

    def next_pass_ns(self, now_ns: int) -> int:
        """When `timed_pass` is next due: now, later or `NEVER`."""

    def timed_pass(self, snapshot: Snapshot) -> Iterable[Start]:
        """A second pass over the queue, after `Policy.decide`."""


@dataclass(frozen=True)
class Policy:
    """A scheduling policy: the order of its queue, and how it chooses jobs from that queue."""

    order: Callable[[Request], Key]  # the least key goes first; ties keep the scenario's order
    # Lazy: the scheduler starts each job that this yields before it asks for the next.
    decide: Callable[[Snapshot], Iterable[Start]]
    reserves_peak: bool = False  # services hold their peak demand all the time
    decides_each_step: bool = False  # it decides again at every step, even if nothing has changed
    ages: bool = False  # a job's priority rises while it waits
    timetable: Timetable | None = None
