"""Slurm's priority, backfill, preemption and time limits as the `scheduler` section."""

from typing import Any

from twin.core.errors import counted
from twin.core.time import LONGEST, MINUTE, SECOND
from twin.importers.slurm.settings import Setting, Settings
from twin.scenario.scheduler import Multifactor, SlurmBackfill
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.preemption import preempt_mode, preempts_by
from twin.study.init.cluster.unmodelled import LeftOut
from twin.study.init.draft import Draft, present, time_text

_WEIGHTS = {
    "age": "PriorityWeightAge",
    "fair_share": "PriorityWeightFairshare",
    "size": "PriorityWeightJobSize",
    "partition": "PriorityWeightPartition",
    "qos": "PriorityWeightQOS",
}
# The ranges that Slurm accepts. It replaces any other value by its default.
_DEPTHS = range(1, 1_000_001)
_INTERVALS_S = range(1, 10_801)
_WINDOWS_MIN = range(1, 43_201)
_KILLED_WITHIN_NS = 5 * MINUTE  # Slurm checks limits twice a minute, and then waits for KillWait
_CLEANUP = "0.5 s"  # the mean in recordings of Slurm 22.05 that had no epilog


def add_scheduler(files: ClusterFiles, draft: Draft, left_out: LeftOut) -> None:
    settings = files.config.settings
    draft.set("scheduler.policy", "slurm" if files.is_slurm else "backfill")
    _add_estimates(files, draft)
    if not files.is_slurm:
        draft.guessed.append("The scheduler is EASY backfill, in the order of submission.")
        return
    if not settings:
        draft.guessed.append(
            "Jobs go in the order of submission, with Slurm's default backfill. For your own "
            "rules, give slurm.conf or the output of scontrol show config."
        )
    draft.set("scheduler.priority", _priority(settings, draft, left_out))
    draft.set("scheduler.backfill", _backfill(settings, draft, left_out))
    by = preempts_by(settings)
    mode = preempt_mode(settings, settings)
    if by:
        draft.set("scheduler.preemption", {"by": by, "mode": mode or "off"})
    _add_killing(files, draft)
    draft.set("scheduler.cleanup", _CLEANUP, "from a job's end to the next start; add your epilog")


def _add_estimates(files: ClusterFiles, draft: Draft) -> None:
    pools = draft.get("cluster.pools") or {}
    limited = {name for name, keys in pools.items() if "time_limit" in keys}
    history = files.history
    if history and not any(run.time_limit_ns or run.pool in limited for run in history.runs):
        draft.set("scheduler.estimates", "learned")
        draft.guessed.append("No job has a time limit, so run times are learned from earlier jobs.")
    else:
        draft.set("scheduler.estimates", "requested", "every policy plans by the time limits")


def _priority(settings: Settings, draft: Draft, left_out: LeftOut) -> dict[str, Any] | None:
    kind = settings.peek("PriorityType")
    if kind and kind.value.lower() == "priority/basic":
        settings.take(*(each.name for each in settings if each.name.lower().startswith("priority")))
        return None
    weights: dict[str, float] = {}
    for key, name in _WEIGHTS.items():
        weight = settings.take(name)
        weights[key] = weight.count() if weight else 0
    weights["gpus"] = _gpu_weight(settings.take("PriorityWeightTRES"), left_out)
    weights = {key: weight for key, weight in weights.items() if weight}
    keys = _priority_times(settings)
    if kind is None and not weights:
        return None
    if kind is None:
        draft.guessed.append("PriorityType is priority/multifactor, the default since Slurm 23.11.")
    elif kind.value.lower() == "priority/multifactor":
        settings.take("PriorityType")
    if "fair_share" in weights:
        draft.guessed.append("Nobody has past usage at time 0, so fair share needs a lead-in.")
    small = settings.take("PriorityFavorSmall")
    return {"weights": weights, **keys, **present(favor_small=(small and small.flag()) or None)}


def _gpu_weight(setting: Setting | None, left_out: LeftOut) -> float:
    if not setting:
        return 0
    parts = setting.parts()
    weight = parts.take("gres/gpu")
    for other in parts.left():
        if other.value != "0":
            left_out.add(Setting(setting.name, str(other), other.place))
    number = weight.number() if weight else 0.0
    return int(number) if number.is_integer() else number


def _priority_times(settings: Settings) -> dict[str, Any]:
    defaults = Multifactor()
    times = {
        "max_age": ("PriorityMaxAge", defaults.max_age_ns),
        "half_life": ("PriorityDecayHalfLife", defaults.half_life_ns),
        "period": ("PriorityCalcPeriod", defaults.period_ns),
    }
    keys = {}
    for key, (name, default_ns) in times.items():
        setting = settings.take(name)
        time_ns = setting.whole_minutes_ns() if setting else default_ns
        if key == "half_life":
            time_ns = time_ns or 0  # usage never decays
        elif time_ns is None:
            time_ns = LONGEST
        else:
            time_ns = max(time_ns, SECOND)
        if time_ns != default_ns:
            keys[key] = time_text(time_ns)
    return keys


def _backfill(settings: Settings, draft: Draft, left_out: LeftOut) -> dict[str, Any]:
    kind = settings.peek("SchedulerType")
    name = kind.value.lower() if kind else "sched/backfill"
    if name in ("sched/backfill", "sched/builtin"):
        settings.take("SchedulerType")
    listed = settings.take("SchedulerParameters")
    parameters = listed.parts() if listed else Settings()
    interval = parameters.peek("bf_interval")
    if name == "sched/builtin" or (interval and interval.value == "-1"):
        parameters.take(*(each.name for each in parameters if each.name.lower().startswith("bf_")))
        keys: dict[str, Any] = {"depth": 0}
    else:
        defaults = SlurmBackfill()
        depth = _within(parameters.take("bf_max_job_test"), _DEPTHS, draft)
        interval_s = _within(parameters.take("bf_interval"), _INTERVALS_S, draft)
        window_min = _within(parameters.take("bf_window"), _WINDOWS_MIN, draft)
        keys = {
            "depth": depth or defaults.depth,
            "interval": time_text(interval_s * SECOND or defaults.interval_ns),
            "window": time_text(window_min * MINUTE or defaults.window_ns),
        }
    for parameter in parameters.left():
        left_out.add(parameter, "SchedulerParameters")
    return keys


def _within(setting: Setting | None, accepted: range, draft: Draft) -> int:
    """Read a number, or return 0 if the default applies."""
    if setting and setting.count() not in accepted:
        draft.warnings.append(f"{setting} ({setting.place}) is out of range, so Slurm ignores it.")
        return 0
    return setting.count() if setting else 0


def _add_killing(files: ClusterFiles, draft: Draft) -> None:
    over_ns = _over_time_limit_ns(files, draft)
    if not files.config.settings and files.history:
        overran = sum(
            run.duration_ns > run.time_limit_ns + _KILLED_WITHIN_NS
            for run in files.history.runs
            if run.time_limit_ns
        )
        if overran:
            over_ns = None
            draft.guessed.append(
                f"No job is killed at its time limit, since {counted(overran, 'job')} ran past it."
            )
    draft.set("scheduler.kill_at_time_limit", over_ns is not None)
    draft.set("scheduler.over_time_limit", time_text(over_ns or None))


def _over_time_limit_ns(files: ClusterFiles, draft: Draft) -> int | None:
    """Read the OverTimeLimit of the pools if they agree, and else that of the cluster."""
    config = files.config
    of_cluster = config.settings.take("OverTimeLimit")
    over_ns = of_cluster.time_ns() if of_cluster else 0
    pools = draft.get("cluster.pools") or {}
    by_pool = {}
    for name in pools.keys() & config.partitions.keys():
        own = config.partitions[name].settings.peek("OverTimeLimit")
        by_pool[name] = own.time_ns() if own else over_ns
    if len(set(by_pool.values())) == 1:
        over_ns = next(iter(by_pool.values()))
    for name, own_ns in by_pool.items():
        if own_ns == over_ns:
            config.partitions[name].settings.take("OverTimeLimit")
    return over_ns
