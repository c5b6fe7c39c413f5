"""The ledger's classes of GPU time, as a report names and colours them."""

from typing import NamedTuple

from twin.results.record import Record


class TimeClass(NamedTuple):
    """The name and colour of one class of GPU time."""

    label: str
    colour: str


# Useful time is blue, time lost inside jobs has warm colours, and GPUs that no job holds are grey.
TIME_CLASSES = {
    "compute": TimeClass("training", "#1f5fa8"),
    "serving": TimeClass("serving", "#6fb1e3"),
    "communication": TimeClass("communication", "#e69f00"),
    "data_wait": TimeClass("waiting for data", "#d55e00"),
    "copy": TimeClass("memory copies", "#7b52ab"),
    "host": TimeClass("waiting for the host", "#f4a582"),
    "checkpoint": TimeClass("checkpoints", "#cc79a7"),
    "throttle": TimeClass("power throttling", "#8c1d40"),
    "straggler": TimeClass("stragglers", "#8a6d3b"),
    "lost_work": TimeClass("lost work", "#000000"),
    "restart": TimeClass("starting up", "#f0e442"),
    "reserved": TimeClass("idle service reservations", "#009e73"),
    "stranded": TimeClass("free while jobs wait", "#7d8590"),
    "free": TimeClass("free with no job waiting", "#dde1e6"),
    "down": TimeClass("nodes that are down", "#3d3d3d"),
}
USEFUL = ("compute", "serving")


class Loss(NamedTuple):
    """A class of GPU time that did no useful work, and its share of all GPU time."""

    name: str
    share: float

    @property
    def label(self) -> str:
        return TIME_CLASSES[self.name].label


def gpu_seconds(run: Record, name: str) -> float:
    """The run's GPU time in a class. Most runs list neither `copy` nor `host`."""
    return run.summary["gpu_seconds"].get(name, 0.0)


def losses(run: Record) -> list[Loss]:
    """List the run's losses, the largest first."""
    gpu_s = run.summary["gpu_seconds"]
    found = [
        Loss(name, gpu_s[name] / gpu_s["total"])
        for name in TIME_CLASSES
        if name not in USEFUL and gpu_seconds(run, name)
    ]
    return sorted(found, key=lambda loss: -loss.share)
