"""The ideal settings that a result rests on, as sentences."""

from collections.abc import Iterator, Sequence

from twin.core.errors import counted
from twin.engine.summary.jobs import Outcomes
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.jobs import Profile
from twin.scenario.storage import Storage

_IGNORE_RUN_TIMES = ("fifo", "recorded")
_RESERVE_PEAKS = ("fifo", "recorded", "sjf")


def assumptions(prepared: PreparedRun, outcomes: Outcomes) -> list[str]:
    """Only those that touched a job which started."""
    profiles = [prepared.jobs[job].profile for job in outcomes]
    return [
        *_of_foresight(prepared, outcomes),
        *_of_fabric(prepared.scenario.fabric.collective, outcomes),
        *_of_storage(prepared.scenario.storage, profiles),
        *_of_jobs(profiles),
        *_of_slow_nodes(prepared, profiles),
    ]


def _of_foresight(prepared: PreparedRun, outcomes: Outcomes) -> Iterator[str]:
    spec = prepared.scenario.scheduler
    any_waited = any(each.start_ns > prepared.jobs[job].submit_ns for job, each in outcomes.items())
    knows_run_times = spec.estimates == "exact" and not spec.estimate_error
    if any_waited and knows_run_times and spec.policy not in _IGNORE_RUN_TIMES:
        yield "Run times are known in advance; real estimates are worse."
    if not prepared.scenario.services:
        return
    if spec.policy not in _RESERVE_PEAKS and spec.forecast == "exact":
        yield "Real-time demand is known in advance, exactly."
    if spec.policy in _RESERVE_PEAKS and spec.forecast != "exact":
        yield "Each service reserves its true peak, whatever the forecast."


def _of_fabric(collective: str, outcomes: Outcomes) -> Iterator[str]:
    is_used = any(outcome.reach and not outcome.layout for outcome in outcomes.values())
    if is_used and collective in ("tree_packing", "cut_set"):
        bound = collective.replace("_", "-")
        yield f"All-reduces run at the {bound} bound; a real library is slower."


def _of_storage(storage: Storage, profiles: Sequence[Profile]) -> Iterator[str]:
    if storage.per_node_bytes_per_s or storage.network == "fabric":
        return
    reads = any(each.data and (each.data.read_bytes or each.data.preset) for each in profiles)
    if reads and not storage.read_bytes_per_s:
        yield "Reading data takes no time, since storage has no rate for it."
    if any(each.checkpoint for each in profiles) and not storage.write_bytes_per_s:
        yield "Writing checkpoints takes no time, since storage has no rate for it."


def _of_jobs(profiles: Sequence[Profile]) -> Iterator[str]:
    if any(profile.model and not profile.speed_factor for profile in profiles):
        yield "Step times of models are those of tuned software; calibrate them to yours."
    if any(profile.model for profile in profiles):
        yield (
            "All of a model's GPUs wait and communicate together, in one block each step,"
            " which overstates its swing of power."
        )
    if any(profile.host_ns for profile in profiles):
        yield (
            "A job waits for the host in one block each step, and not between its kernels,"
            " which overstates its swing of power."
        )
    if any(profile.data and profile.data.workers for profile in profiles):
        yield "Each worker of a data loader has a CPU core to itself."
    plain = sum(not profile.iterates for profile in profiles)
    if plain:
        yield f"{counted(plain, 'job')} with no iterations given count as computing all the time."


def _of_slow_nodes(prepared: PreparedRun, profiles: Sequence[Profile]) -> Iterator[str]:
    scenario = prepared.scenario
    if not scenario.cluster.slow_nodes:
        return
    if scenario.services or not all(profile.iterates for profile in profiles):
        yield "Slow nodes slow neither services nor jobs that have no iterations."
