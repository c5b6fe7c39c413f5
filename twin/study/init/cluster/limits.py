"""The limits of Slurm's associations and QOS, as the keys of a scenario."""

from collections.abc import Mapping

from twin.importers.slurm.settings import Setting, Settings
from twin.scenario.cluster import MOST_NODES
from twin.study.init.cluster.nodes import Machines
from twin.study.init.cluster.unmodelled import LeftOut
from twin.study.init.draft import time_text

Limits = dict[str, int | str]
Names = Mapping[str, tuple[str, ...]]  # for each key, its names in sacctmgr's table and in its dump

GROUP_LIMITS: Names = {"max_gpus": ("GrpTRES",), "max_jobs": ("GrpJobs",)}
JOB_LIMITS: Names = {
    "max_gpus_per_job": ("MaxTRES", "MaxTRESPerJob"),
    "time_limit": ("MaxWall", "MaxWallDurationPerJob"),
}
INHERITED_LIMITS: Names = {**JOB_LIMITS, "max_jobs_per_user": ("MaxJobs",)}
QOS_LIMITS: Names = {
    **GROUP_LIMITS,
    **JOB_LIMITS,
    "max_gpus_per_user": ("MaxTRESPU", "MaxTRESPerUser"),
    "max_jobs_per_user": ("MaxJobsPU", "MaxJobsPerUser", "MaxJobs"),
    "max_gpus_per_account": ("MaxTRESPA", "MaxTRESPerAccount"),
    "max_jobs_per_account": ("MaxJobsPA", "MaxJobsPerAccount"),
}
_LIMIT_NAMES = ("grp", "max", "min", "limitfactor", "usagethres")


class LimitReader:
    """Reads limits, and lists those that are not modelled. It drops all if none is enforced."""

    def __init__(self, is_enforced: bool, machines: Machines, left_out: LeftOut) -> None:
        self._is_enforced = is_enforced
        self._left_out = left_out
        nodes = set(machines.nodes.values())
        self._most_gpus_per_node = max((node.gpus for node in nodes), default=0)
        self._gpu_names = ["gres/gpu"]
        types = {gpu_type for node in nodes for gpu_type in node.gpu_types or ("",)}
        if len(types) == 1:  # a limit on that type is then one on all GPUs
            self._gpu_names.append(f"gres/gpu:{types.pop()}")
        self.has_dropped_some = False

    def read(self, settings: Settings, names: Names, owner: str, kind: str) -> Limits:
        if not self._is_enforced:
            dropped = [each.name for each in settings if each.name.lower().startswith(_LIMIT_NAMES)]
            self.has_dropped_some |= settings.take(*dropped) is not None
            return {}
        limits: Limits = {}
        for key, spellings in names.items():
            setting = settings.take(*spellings)
            if not setting or setting.is_unlimited:
                continue
            limit: int | str | None
            if key == "time_limit":
                limit = time_text(setting.whole_minutes_ns() or None)
            elif key.startswith("max_gpus"):
                limit = self._gpus(setting, owner, kind)
            else:
                limit = setting.count()
            if limit is not None:
                limits[key] = limit
        return limits

    def _gpus(self, setting: Setting, owner: str, kind: str) -> int | None:
        resources = setting.parts()
        if not all(each.value for each in resources):
            raise setting.error("a list of resources", "Write it like cpu=64,gres/gpu=8.")
        limits = [each for name in self._gpu_names if (each := resources.take(name))]
        counts = [each.count() for each in limits if not each.is_unlimited]
        nodes = resources.take("node") if self._most_gpus_per_node else None
        if nodes and not nodes.is_unlimited:
            counts.append(min(nodes.count(), MOST_NODES) * self._most_gpus_per_node)
            self._left_out.add_of(owner, kind, f"{setting.name} of node, taken as their GPUs")
        for other in resources.left():
            if not other.is_unlimited:
                self._left_out.add_of(owner, kind, f"{setting.name} of {other.name}")
        return min(counts, default=None)
