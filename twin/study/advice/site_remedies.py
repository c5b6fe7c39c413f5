"""Remedies for long waits that change a site's rules or Slurm's settings, with Slurm's lines."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from twin.core.time import DAY, MINUTE, SECOND
from twin.core.units import TIME, exactly
from twin.policies.rules.accounts import Accounts
from twin.scenario.plain_data import KeyPath
from twin.scenario.scheduler import Multifactor, SlurmBackfill
from twin.scenario.site_rules import DEFAULT_QOS, Qos
from twin.study.advice.remedy import Remedy
from twin.study.advice.run_facts import RunFacts

_NOTICEABLE_SHARE = 0.01  # of all waiting
_MOST_QOS = 3  # whose limits are tried one by one; any others are raised together
# How far each remedy goes.
_DEPTH_FACTOR = 4
_LONG_WINDOW_NS = 7 * DAY
_FIRST_WEIGHT = 1000  # where no factor has one
_LIMIT_FACTOR = 2

_WEIGHT_NAMES = {"age": "Age", "fair_share": "Fairshare", "size": "JobSize"}
_SACCTMGR_LIMITS = {
    "max_gpus": "GrpTRES=gres/gpu=",
    "max_jobs": "GrpJobs=",
    "max_gpus_per_user": "MaxTRESPerUser=gres/gpu=",
    "max_jobs_per_user": "MaxJobsPerUser=",
    "max_gpus_per_account": "MaxTRESPerAccount=gres/gpu=",
    "max_jobs_per_account": "MaxJobsPerAccount=",
}


def site_remedies(facts: RunFacts) -> Iterator[Remedy]:
    scheduler = facts.scenario.scheduler
    if not facts.summary["jobs"]["waited"] or scheduler.policy == "recorded":
        return
    if scheduler.policy == "slurm":
        yield from _backfill(facts, scheduler.backfill or SlurmBackfill())
        yield from _weights(scheduler.priority)
    yield from _limits(facts)
    yield from _preemption(facts)
    if scheduler.estimates == "requested" and scheduler.policy != "fifo":
        yield Remedy(
            "time limits",
            "have users ask for the time that their jobs need",
            {"scheduler.estimates": "exact"},
            needs="truer time limits",
            bound="it takes every time limit to be exact",
        )


def _backfill(facts: RunFacts, spec: SlurmBackfill) -> Iterator[Remedy]:
    key = "scheduler.backfill.depth"
    if not spec.depth:
        settings = {key: SlurmBackfill().depth}
        yield Remedy("depth", "turn on backfill", settings, slurm=("SchedulerType=sched/backfill",))
        return
    if facts.summary["jobs"]["waited"] > spec.depth:
        depth = _DEPTH_FACTOR * spec.depth
        line = _scheduler_parameter(f"bf_max_job_test={depth}")
        yield Remedy("depth", f"let backfill try {depth:,} jobs", {key: depth}, slurm=(line,))
    longest_wait_s = facts.summary["jobs"]["p99_wait_s"]
    if spec.window_ns < _LONG_WINDOW_NS and longest_wait_s * SECOND > spec.window_ns:
        window = exactly(_LONG_WINDOW_NS, TIME)
        line = _scheduler_parameter(f"bf_window={_LONG_WINDOW_NS // MINUTE}")
        settings_of_window = {"scheduler.backfill.window": window}
        yield Remedy(
            "window", f"let backfill plan {window} ahead", settings_of_window, slurm=(line,)
        )


def _scheduler_parameter(setting: str) -> str:
    return f"SchedulerParameters={setting}  # beside its other parameters"


def _weights(spec: Multifactor | None) -> Iterator[Remedy]:
    """Make each factor count twice as much as the weightiest does now, or not at all."""
    weights = (spec or Multifactor()).weights
    weight = round(2 * max(dict(weights).values())) or _FIRST_WEIGHT
    first_lines = () if spec else ("PriorityType=priority/multifactor",)

    def remedy(title: str, factor: str, value: int, small_first: bool = False) -> Remedy:
        settings: dict[str, Any] = {f"scheduler.priority.weights.{factor}": value}
        lines = [*first_lines, f"PriorityWeight{_WEIGHT_NAMES[factor]}={value}"]
        if small_first:
            settings["scheduler.priority.favor_small"] = True
            lines.append("PriorityFavorSmall=YES")
        return Remedy("weights", title, settings, slurm=tuple(lines))

    yield remedy(f"weigh fair share by {weight:,}", "fair_share", weight)
    yield remedy(f"favor small jobs, with a weight of {weight:,}", "size", weight, small_first=True)
    if spec:  # otherwise the order is by age already
        yield remedy(f"weigh age by {weight:,}", "age", weight)
    if weights.size:
        yield remedy("stop weighing a job's size", "size", 0)


def _limits(facts: RunFacts) -> Iterator[Remedy]:
    by_cause_s = facts.summary["jobs"]["wait_s_by_cause"]
    if by_cause_s["limit"] <= _NOTICEABLE_SHARE * sum(by_cause_s.values()):
        return
    limits_by_owner: dict[str, dict[KeyPath, int]] = defaultdict(dict)
    named_qos: list[Any] = []
    for keys, most in facts.values.items():
        is_limit = keys[:1] in (("qos",), ("accounts",)) and keys[-1] in _SACCTMGR_LIMITS
        if not is_limit or not isinstance(most, int) or not most:
            continue
        owner = "the users" if len(keys) > 3 else "the accounts"
        if keys[0] == "qos":
            named_qos = list(dict.fromkeys([*named_qos, keys[1]]))[:_MOST_QOS]
            owner = f"QOS {keys[1]}" if keys[1] in named_qos else "the other QOS"
        limits_by_owner[owner][keys] = _LIMIT_FACTOR * most
    for owner, limits in limits_by_owner.items():
        settings = {facts.dotted(keys): most for keys, most in limits.items()}
        lines = filter(None, (_sacctmgr_line(keys, most) for keys, most in limits.items()))
        title = f"double the limits of {owner}"
        yield Remedy(f"limits of {owner}", title, settings, slurm=tuple(lines))


def _sacctmgr_line(keys: KeyPath, most: int) -> str:
    section, name, *_, limit = (str(key) for key in keys)
    name = shlex.quote(name)
    setting = f"{_SACCTMGR_LIMITS[limit]}{most}"
    if section == "qos":
        return f"sacctmgr modify qos {name} set {setting}"
    if len(keys) > 3:
        user = shlex.quote(str(keys[3]))
        setting = setting.replace("GrpJobs", "MaxJobs")
        return f"sacctmgr modify user {user} where account={name} set {setting}"
    if limit == "max_gpus_per_user":  # an account of Slurm's has no such limit
        return ""
    return f"sacctmgr modify account {name} set {setting.replace('MaxJobsPerUser', 'MaxJobs')}"


def _preemption(facts: RunFacts) -> Iterator[Remedy]:
    scenario = facts.scenario
    if scenario.scheduler.preemption:
        lines = ("PreemptType=preempt/none", "PreemptMode=OFF")
        yield Remedy("preemption", "stop preempting", {"scheduler.preemption": None}, slurm=lines)
        return
    accounts = Accounts(scenario)
    if len({accounts.tier_of(pool) for pool in accounts.pools}) > 1:
        lines = ("PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE")
        settings: dict[str, Any] = {"scheduler.preemption": {"by": "pool"}}
        yield Remedy("preemption", "let higher tiers preempt lower ones", settings, slurm=lines)
    priorities = {name: qos.priority for name, qos in {DEFAULT_QOS: Qos(), **accounts.qos}.items()}
    highest = max(priorities, key=priorities.__getitem__)
    lowest = [name for name, each in priorities.items() if each == min(priorities.values())]
    if highest not in lowest:
        settings = {
            "scheduler.preemption": {"by": "qos"},
            facts.dotted(("qos", highest, "preempts")): lowest,
        }
        victims = shlex.quote(",".join(lowest))
        command = f"sacctmgr modify qos {shlex.quote(highest)} set Preempt={victims}"
        title = f"let QOS {highest} preempt {' and '.join(lowest)}"
        slurm = ("PreemptType=preempt/qos", "PreemptMode=REQUEUE", command)
        yield Remedy("preemption", title, settings, slurm=slurm)
