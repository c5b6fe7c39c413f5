"""The classes of GPU time. Every GPU-nanosecond is in exactly one."""

from collections.abc import Iterable

from twin.scenario.cluster import Gpu
from twin.scenario.jobs import Profile

CLASSES = (
    "compute",
    "throttle",
    "communication",
    "straggler",
    "data_wait",
    "checkpoint",
    "lost_work",
    "restart",
    "copy",
    "host",
    "serving",
    "reserved",
    "stranded",
    "free",
    "down",
)
(
    COMPUTE,
    THROTTLE,
    COMMUNICATION,
    STRAGGLER,
    DATA_WAIT,
    CHECKPOINT,
    LOST_WORK,
    RESTART,
    COPY,
    HOST,
    SERVING,
    RESERVED,
    STRANDED,
    FREE,
    DOWN,
) = range(len(CLASSES))
JOB_CLASSES = CLASSES[:SERVING]
HOST_SIDE_CLASSES = ("copy", "host")  # results have them only if some job has one of these keys


def classes_left_out(profiles: Iterable[Profile]) -> tuple[str, ...]:
    """The classes that the results of jobs with these profiles do not list."""
    if any(each.host_ns is not None or each.copy_ns is not None for each in profiles):
        return ()
    return HOST_SIDE_CLASSES


def job_draw_w(gpu: Gpu, gpus: int) -> list[float]:
    """What a job's GPUs draw in each of its classes. Computing adds `swing_w` × speed^exponent."""
    levels = [gpu.stall_power_w * gpus] * len(JOB_CLASSES)
    busy_w = gpu.communication_power_w * gpus
    for busy in (COMPUTE, THROTTLE, LOST_WORK, COMMUNICATION):
        levels[busy] = busy_w
    return levels


def swing_w(gpu: Gpu, gpus: int) -> float:
    """What GPUs draw while they compute at full speed, above what they draw to communicate."""
    return (gpu.compute_power_w - gpu.communication_power_w) * gpus


def draw_moments(
    gpu: Gpu, gpus: int, computing: float, communicating: float, waiting: float
) -> tuple[float, float]:
    """The mean and variance of a job's draw at full speed, from its time in each state."""
    total = computing + communicating + waiting
    if total <= 0:
        return 0.0, 0.0
    mean_w = (
        computing * gpu.compute_power_w
        + communicating * gpu.communication_power_w
        + waiting * gpu.stall_power_w
    ) / total
    sum_squares = (
        computing * (gpu.compute_power_w - mean_w) ** 2
        + communicating * (gpu.communication_power_w - mean_w) ** 2
        + waiting * (gpu.stall_power_w - mean_w) ** 2
    )
    return mean_w * gpus, sum_squares / total * gpus**2
