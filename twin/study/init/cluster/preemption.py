"""Slurm's settings of preemption, which the cluster, its partitions and its QOS share."""

from twin.importers.slurm.settings import Settings

_BY_TYPE = {"preempt/qos": "qos", "preempt/partition_prio": "pool"}
_MODES = ("off", "cancel", "requeue")


def preempts_by(cluster: Settings) -> str | None:
    """Give the value of `scheduler.preemption.by`, or None if there is no preemption."""
    setting = cluster.peek("PreemptType")
    name = setting.value.lower() if setting else "preempt/none"
    if name in (*_BY_TYPE, "preempt/none"):
        cluster.take("PreemptType")
    return _BY_TYPE.get(name)


def preempt_mode(settings: Settings, cluster: Settings) -> str | None:
    """Read a PreemptMode, or return None if that of the cluster applies.

    A mode with more to it, such as SUSPEND, is not taken, so that it is listed as not modelled.
    """
    setting = settings.peek("PreemptMode")
    words = setting.words() if setting else []
    if set(words) <= {*_MODES, "cluster"}:
        settings.take("PreemptMode")
    mode = next((word for word in words if word in _MODES), None)
    if mode is None and {"suspend", "on"} & set(words):
        return "off"
    requeue = cluster.take("JobRequeue")
    if mode == "requeue" and requeue and not requeue.flag():  # Slurm then cancels the job
        return "cancel"
    return mode
