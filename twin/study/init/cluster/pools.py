"""Slurm's partitions as pools."""

from typing import Any

from twin.core.errors import first_few
from twin.importers.slurm.settings import Settings
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.nodes import Machines
from twin.study.init.cluster.preemption import preempt_mode, preempts_by
from twin.study.init.draft import Draft, present, time_text

_MOST_TIER = 65_535


def add_pools(files: ClusterFiles, machines: Machines, draft: Draft) -> None:
    """Add a pool for each partition that has GPUs, and for each other one that a job names."""
    named = (
        dict.fromkeys(run.pool for run in files.history.runs if run.pool) if files.history else {}
    )
    if not machines.partitions and not (files.config.partitions and named):
        if len(named) > 1:
            draft.guessed.append(f"The pools ({first_few(named)}) share all nodes, with no limits.")
        return
    pools = {}
    for name, hosts in machines.partitions.items():
        groups = [group for group, members in machines.groups.items() if members[0] in hosts]
        pools[name] = present(groups=groups if len(hosts) < len(machines.nodes) else None)
    unknown = [name for name in named if name not in pools]
    if unknown:
        draft.guessed.append(
            f"Jobs name partitions whose GPU nodes no file shows ({first_few(unknown)}). They may "
            "use all nodes."
        )
        pools |= {name: {} for name in unknown}
    for name, keys in pools.items():
        if name in files.config.partitions:
            keys |= _rules(files.config.partitions[name].settings, files.config.settings)
    draft.set("cluster.pools", pools)
    _take_what_the_history_shows(files, draft)


def _take_what_the_history_shows(files: ClusterFiles, draft: Draft) -> None:
    """Some settings need no key, as Slurm applied them to each job before it recorded the job."""
    if not files.history:
        return
    runs = files.history.runs
    partitions = [partition.settings for partition in files.config.partitions.values()]
    if "time_limit" in files.history.columns:
        for settings in partitions:
            settings.take("DefaultTime")
    is_billed = any(run.billing != run.cpus for run in runs)
    if is_billed and list(filter(None, [each.take("TRESBillingWeights") for each in partitions])):
        draft.guessed.append("Each job's billing in the history follows TRESBillingWeights.")


def _rules(settings: Settings, cluster: Settings) -> dict[str, Any]:
    limit = settings.take("MaxTime")
    both = settings.take("Priority")  # the old name
    tier = settings.take("PriorityTier") or both
    priority = settings.take("PriorityJobFactor") or both
    qos = settings.take("QOS")
    keys = present(
        time_limit=time_text(limit.whole_minutes_ns() or None) if limit else None,
        tier=min(tier.count(), _MOST_TIER) if tier and tier.count() != 1 else None,
        priority=priority.count() if priority and priority.count() != 1 else None,
        qos=qos.value.lower() if qos else None,
    )
    if preempts_by(cluster) != "pool":
        settings.take("PreemptMode", "GraceTime")  # Slurm does not use them either
        return keys
    grace = settings.take("GraceTime")
    mode = preempt_mode(settings, cluster)
    return keys | present(
        preempt_mode=mode if mode != preempt_mode(cluster, cluster) else None,
        grace=time_text(grace.seconds_ns() or None) if grace else None,
    )
