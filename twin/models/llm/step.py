"""One training step, as parts that add up to its time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from twin.models.llm.collectives import Group, Kind, Price
from twin.models.llm.constants import FITTED, Constants
from twin.models.llm.kernels import KernelTimes, kernel_times
from twin.models.llm.layout import ModelLayout
from twin.models.llm.traffic import Purpose, Traffic, step_traffic


@dataclass(frozen=True)
class Collective:
    """A collective that a step repeats, with the time that all its repeats take."""

    purpose: Purpose
    kind: Kind
    size_bytes: float  # of each
    count: int  # in a step
    group: Group
    total_s: float
    exposed_s: float  # the part that compute does not hide


@dataclass(frozen=True)
class Step:
    """The time of one training step: compute, the pipeline bubble and exposed communication."""

    compute_s: float  # of the average GPU
    bubble_s: float  # waiting for the pipeline to fill and drain, and for the busiest GPUs
    collectives: tuple[Collective, ...]

    @property
    def communication_s(self) -> float:
        """The time of the collectives that compute does not hide."""
        return sum(collective.exposed_s for collective in self.collectives)

    @property
    def step_s(self) -> float:
        return self.compute_s + self.bubble_s + self.communication_s


class LeastStep(NamedTuple):
    """Two parts of a lower bound on the step time."""

    busy_s: float  # no less with a smaller micro batch
    filling_s: float  # of the pipeline; no less for each sequence of a smaller micro batch


def step(
    layout: ModelLayout, price: Price, speed: float = 1.0, constants: Constants = FITTED
) -> Step:
    """Time the step of a job that runs alone, on GPUs at `speed`, where 1 is full speed."""
    times = kernel_times(layout, constants, speed)
    collectives: list[Collective] = []
    for traffic in step_traffic(layout, times, constants):
        collectives += _timed(traffic, price)
    return Step(
        compute_s=_compute_s(layout, times),
        bubble_s=_bubble_s(layout, times, collectives) + _uneven_batch_s(layout, times),
        collectives=tuple(collectives),
    )


def compute_s(layout: ModelLayout) -> float:
    """The compute of one step on the average GPU, at full speed."""
    return _compute_s(layout, kernel_times(layout, FITTED, speed=1.0))


def _compute_s(layout: ModelLayout, times: KernelTimes) -> float:
    return layout.mean_passes * _mean_stage_s(layout, times) + times.update_s


def _uneven_batch_s(layout: ModelLayout, times: KernelTimes) -> float:
    """The average replica's wait for those with more sequences, after an elastic job has shrunk."""
    return (layout.passes - layout.mean_passes) * _mean_stage_s(layout, times)


def least_step(layout: ModelLayout, price: Price, speed: float, ideal_overlap: bool) -> LeastStep:
    """Bound the step from below, for a layout with `optimizer` sharding and some of its variants.

    The bound holds for fewer chunks in a stage, and for no sharding. With `ideal_overlap`, compute
    hides all that it could. Then it also holds for any sharding, for more recomputation, and for a
    smaller micro batch.
    """
    times = kernel_times(layout, FITTED, speed)
    in_layers_s = 0.0
    of_replicas_s = 0.0
    for traffic in step_traffic(layout, times, FITTED):
        if traffic.purpose == "pipeline":  # fewer chunks send less
            continue
        total_s = sum(_seconds_by_kind(traffic, price).values())
        exposed_s = traffic.least_exposed * total_s
        if not ideal_overlap:
            exposed_s = max(exposed_s, total_s - traffic.overlap_s)
        if traffic.purpose == "data":
            of_replicas_s += exposed_s
        else:
            in_layers_s += exposed_s
    stage_s = max(_slowest_stage_s(layout, times), _mean_stage_s(layout, times))
    pass_s = times.all_layers_s / layout.pp + in_layers_s / layout.passes
    return LeastStep(
        busy_s=layout.passes * stage_s + times.update_s + in_layers_s + of_replicas_s,
        filling_s=(layout.pp - 1) * pass_s / layout.virtual_pp,
    )


def _seconds_by_kind(traffic: Traffic, price: Price) -> dict[Kind, float]:
    return {
        kind: count * price(kind, traffic.size_bytes, traffic.group)
        for kind, count in traffic.counts.items()
    }


def _timed(traffic: Traffic, price: Price) -> list[Collective]:
    seconds_by_kind = _seconds_by_kind(traffic, price)
    total_s = sum(seconds_by_kind.values())
    exposed_share = 0.0
    if total_s:
        exposed_share = max(traffic.least_exposed, 1 - traffic.overlap_s / total_s)
    return [
        Collective(
            purpose=traffic.purpose,
            kind=kind,
            size_bytes=traffic.size_bytes,
            count=traffic.counts[kind],
            group=traffic.group,
            total_s=time_s,
            exposed_s=exposed_share * time_s,
        )
        for kind, time_s in seconds_by_kind.items()
    ]


def _mean_stage_s(layout: ModelLayout, times: KernelTimes) -> float:
    """The compute of one pass on the average pipeline stage."""
    return (times.all_layers_s + times.head_s) / layout.pp


def _slowest_stage_s(layout: ModelLayout, times: KernelTimes) -> float:
    """The last stage also runs the output head, and is the first to get fewer layers."""
    last_stage_s = layout.model.layers // layout.pp * times.layer_s + times.head_s
    return max(layout.stage_layers * times.layer_s, last_stage_s)


def _bubble_s(layout: ModelLayout, times: KernelTimes, collectives: Sequence[Collective]) -> float:
    stages = layout.pp
    if stages == 1:
        return 0.0
    in_layers = [collective for collective in collectives if collective.purpose != "data"]
    pass_communication_s = sum(collective.exposed_s for collective in in_layers) / layout.passes
    pass_compute_s = times.all_layers_s / stages
    chunk_s = (pass_compute_s + pass_communication_s) / layout.virtual_pp

    # Filling and draining takes pp - 1 chunks (Narayanan et al., arXiv 2104.04473, 2.2).
    idle_chunks = stages - 1
    # With fewer passes than stages, the first stage also waits for each pass to come round again.
    idle_chunks += max(stages - layout.passes, 0) * (layout.virtual_pp - 1)
    uneven_stages_s = max(_slowest_stage_s(layout, times) - _mean_stage_s(layout, times), 0)
    return idle_chunks * chunk_s + layout.passes * uneven_stages_s
