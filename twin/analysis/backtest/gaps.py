"""What a trace's record shows and its scenario lacks, with the lines that would add it.

These are inferences from when jobs started. They are offered to the user, and never applied.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twin.analysis.backtest.agreement import DAY_S
from twin.analysis.steps import Steps, sum_of_spans
from twin.core import masks
from twin.core.errors import counted
from twin.core.time import SECOND
from twin.core.units import TIME, exactly, seconds
from twin.results.summary import Gap
from twin.scenario.scenario import Scenario
from twin.scenario.site import Site
from twin.scenario.yaml_writer import inline

_LONG_WAIT_S = 3600  # a job that waits so long beside free GPUs was kept off them
_FEWEST_WITNESSES = 2  # jobs; a single one may simply have been held
_FOLLOWS_WITHIN_S = 120  # a start so soon after an end of the same user was waiting for that end
_NOTABLE_SHARE = 0.05  # of all recorded waiting
_LEAD_IN_DAYS = 7  # Slurm's default half-life of usage
_DAYS_FOR_LEAD_IN = 28


class Record(NamedTuple):
    """A trace's jobs as they really ran.

    `runs` has a row for each attempt: `start_s`, `end_s`, `gpus`, and the index of its allowed
    nodes in `node_sets` as `node_set`. `jobs` has each job's first attempt, with its `eligible_s`,
    `limit_s`, `user`, `qos`, whether it was `preempted`, `simulated_start_s` and `simulated_end_s`.
    """

    jobs: pd.DataFrame
    runs: pd.DataFrame
    node_sets: Sequence[int]


def gaps(record: Record, scenario: Scenario, site: Site) -> list[Gap]:
    """Find the gaps, those that usually matter most first."""
    in_use = sum_of_spans(record.runs.start_s, record.runs.end_s, record.runs.gpus)
    jobs = record.jobs.assign(follows_own=_follows_own_job(record.jobs))
    jobs = jobs.assign(beside_free_s=_waits_beside_free_gpus_s(jobs, in_use, site.gpus))
    outages = _outages(jobs, in_use, scenario)
    return [
        *_too_few_gpus(in_use, scenario, site),
        *_describe_outages(outages),
        *_idle_nodes(record._replace(jobs=jobs), scenario, site, outages),
        *_user_limit(jobs),
        *_chains(jobs),
        *_preemptions(jobs, scenario),
        *_lead_in(jobs, scenario),
    ]


def _follows_own_job(jobs: pd.DataFrame) -> "pd.Series[bool]":
    follows = pd.Series(False, index=jobs.index)
    for _, own in jobs.groupby("user"):
        ends_s = np.concatenate([[-np.inf], np.sort(own.end_s)])
        last_end_s = ends_s[ends_s.searchsorted(own.start_s, side="right") - 1]
        is_soon = own.start_s - last_end_s <= _FOLLOWS_WITHIN_S
        follows.loc[own.index] = is_soon & (last_end_s > own.eligible_s)
    return follows


def _waits_beside_free_gpus_s(jobs: pd.DataFrame, in_use: Steps, gpus: int) -> "pd.Series[float]":
    waits_s = pd.Series(0.0, index=jobs.index)
    for _, alike in jobs.groupby("gpus"):
        has_room = in_use.values + alike.gpus.iloc[0] <= gpus
        waits_s.loc[alike.index] = in_use.time_where_s(has_room, alike.eligible_s, alike.start_s)
    return waits_s


def _too_few_gpus(in_use: Steps, scenario: Scenario, site: Site) -> Iterator[Gap]:
    peak = round(in_use.peak())
    if peak > site.gpus:
        nodes = math.ceil(peak * site.node_count / site.gpus)
        finding = f"Up to {peak:,} GPUs were in use at once, and the scenario has {site.gpus:,}."
        lines = f"cluster:\n  nodes: {nodes}" if _grows_by_one_key(scenario) else ""
        yield Gap(finding=finding, lines=lines)


def _grows_by_one_key(scenario: Scenario) -> bool:
    """Whether a higher `cluster.nodes` is all that it takes to give jobs more nodes."""
    pools = scenario.cluster.pools or {}
    has_counted_pools = any(pool.nodes is not None for pool in pools.values())
    return not (scenario.cluster.groups or has_counted_pools or scenario.fabric.file)


class _Outage(NamedTuple):
    start_s: float
    end_s: float
    drain: bool
    nodes: tuple[int, ...] = ()  # empty for all

    def as_keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = {
            "at": _time_text(self.start_s),
            "lasts": _time_text(self.end_s - self.start_s),
        }
        if self.nodes:
            keys["nodes"] = list(self.nodes)
        if self.drain:
            keys["drain"] = True
        return keys


def _time_text(time_s: float) -> str:
    return exactly(math.floor(time_s) * SECOND, TIME)


def _maintenance_lines(outages: Sequence[_Outage]) -> str:
    return "\n".join(["maintenance:", *(f"  - {inline(each.as_keys())}" for each in outages)])


def _closed_nodes(scenario: Scenario, site_nodes: int, start_s: float, end_s: float) -> int:
    """The nodes that the scenario already has in maintenance for some of this time."""
    closed = 0
    for entry in scenario.maintenance:
        until_s = (entry.at_ns + entry.lasts_ns) / SECOND if entry.lasts_ns else np.inf
        if entry.at_ns / SECOND < end_s and until_s > start_s:
            closed |= masks.of(np.array(entry.nodes)) if entry.nodes else site_nodes
    return closed


def _outages(jobs: pd.DataFrame, in_use: Steps, scenario: Scenario) -> list[_Outage]:
    """Find the times in which nothing ran while jobs waited."""
    all_nodes = masks.span(0, scenario.cluster.node_count)
    is_long_and_idle = (in_use.values[:-1] == 0) & (np.diff(in_use.times_s) >= _LONG_WAIT_S)
    is_long_and_idle[:1] = False  # before the trace's first start, other jobs ran unseen
    found = []
    for step in np.flatnonzero(is_long_and_idle):
        idle_from_s, end_s = in_use.times_s[step : step + 2].tolist()
        waiting = jobs[(jobs.eligible_s <= end_s - _LONG_WAIT_S) & (jobs.start_s >= end_s)]
        if len(waiting) < _FEWEST_WITNESSES:
            continue
        if _closed_nodes(scenario, all_nodes, idle_from_s, end_s) == all_nodes:
            continue
        # If it was announced, no job before it had a time limit that reached into it.
        earlier = jobs[jobs.start_s < end_s]
        clear_from_s = max((earlier.start_s + earlier.limit_s).max(), idle_from_s)
        if earlier.limit_s.notna().any() and clear_from_s < end_s - 1:
            found.append(_Outage(math.ceil(clear_from_s), end_s, drain=False))
        else:
            found.append(_Outage(max(idle_from_s, waiting.eligible_s.min()), end_s, drain=True))
    return found


def _describe_outages(outages: Sequence[_Outage]) -> Iterator[Gap]:
    if outages:
        total = seconds(sum(each.end_s - each.start_s for each in outages))
        finding = (
            f"Nothing ran while jobs waited, {counted(len(outages), 'time')} and for {total} in"
            " all. That looks like maintenance."
        )
        yield Gap(finding=finding, lines=_maintenance_lines(outages))


def _idle_nodes(
    record: Record, scenario: Scenario, site: Site, outages: Sequence[_Outage]
) -> Iterator[Gap]:
    """Find days on which some nodes stayed unused throughout, while jobs that fit them waited."""
    drains = []
    for index, nodes in enumerate(record.node_sets):
        is_shared = sum(bool(nodes & other) for other in record.node_sets) > 1
        if is_shared or not nodes:  # then it is not known whose nodes were idle
            continue
        jobs = record.jobs[record.jobs.node_set == index]
        runs = record.runs[record.runs.node_set == index]
        in_use = sum_of_spans(runs.start_s, runs.end_s, runs.gpus)
        kept_off = jobs[(jobs.beside_free_s >= _LONG_WAIT_S) & ~jobs.follows_own]
        per_node = site.gpus_in(nodes) / nodes.bit_count()
        # Before a trace's first start and after its last submission, other jobs ran unseen.
        for day in range(int(jobs.start_s.min() // DAY_S) + 1, int(jobs.eligible_s.max() // DAY_S)):
            start_s, end_s = day * DAY_S, (day + 1) * DAY_S
            waited_s = kept_off.start_s.clip(upper=end_s) - kept_off.eligible_s.clip(lower=start_s)
            sizes = kept_off.gpus[waited_s >= _LONG_WAIT_S]
            has_outage = any(
                each.start_s < end_s + DAY_S and each.end_s > start_s for each in outages
            )
            if len(sizes) < _FEWEST_WITNESSES or has_outage:
                continue
            open_nodes = nodes & ~_closed_nodes(scenario, nodes, start_s, end_s + 1)
            unused = site.gpus_in(open_nodes) - in_use.peak(start_s, end_s)
            if unused >= per_node and (sizes <= unused).sum() >= _FEWEST_WITNESSES:
                last_nodes = masks.indices(open_nodes)[-int(unused // per_node) :].tolist()
                drains.append(_Outage(start_s, end_s, True, tuple(last_nodes)))
    if drains:
        finding = (
            f"On {counted(len({each.start_s for each in drains}), 'day')}, some nodes stayed unused"
            " while jobs that would fit on them waited. They may have been drained or reserved."
        )
        yield Gap(finding=finding, lines=_maintenance_lines(drains))


def _user_limit(jobs: pd.DataFrame) -> Iterator[Gap]:
    """Find a ceiling that users waited at in the record and never passed, but pass in twin."""
    by_user = [own for _, own in jobs.groupby("user")]
    total_wait_s = (jobs.start_s - jobs.eligible_s).sum()
    found = []
    for key, unit in (("max_jobs_per_user", "job"), ("max_gpus_per_user", "GPU")):
        amounts = [own.gpus if unit == "GPU" else pd.Series(1, own.index) for own in by_user]
        held = [
            sum_of_spans(own.start_s, own.end_s, each)
            for own, each in zip(by_user, amounts, strict=True)
        ]
        ceiling = round(max((level.peak() for level in held), default=0))
        at_ceiling_s = 0.0
        twin_passes_it = False
        for own, amount, level in zip(by_user, amounts, held, strict=True):
            if amount.sum() <= ceiling:
                continue
            is_full = level.values + amount.min() > ceiling
            waited_s = level.time_where_s(is_full, own.eligible_s, own.start_s)
            at_ceiling_s += np.minimum(waited_s, own.beside_free_s).sum()
            ran = own.dropna(subset="simulated_start_s")
            simulated = sum_of_spans(ran.simulated_start_s, ran.simulated_end_s, amount[ran.index])
            twin_passes_it |= simulated.peak() > ceiling
        if twin_passes_it and at_ceiling_s > _NOTABLE_SHARE * total_wait_s:
            found.append((at_ceiling_s / total_wait_s, key, unit, ceiling))
    if found:
        share, key, unit, ceiling = max(found)
        finding = (
            f"No user ever had over {counted(ceiling, unit)} running. {share:.0%} of all waiting"
            " was by users at that ceiling, beside free GPUs. That looks like a limit."
        )
        lines = (f"  {inline(name)}: {inline({key: ceiling})}" for name in jobs.qos.unique())
        yield Gap(finding=finding, lines="\n".join(["qos:", *lines]))


def _chains(jobs: pd.DataFrame) -> Iterator[Gap]:
    """Find jobs that waited beside free GPUs for their user's last job, and do not in twin."""
    waits_s = jobs.start_s - jobs.eligible_s
    starts_sooner = jobs.simulated_start_s - jobs.eligible_s < waits_s / 2
    is_chained = jobs.follows_own & (jobs.beside_free_s > waits_s / 2) & starts_sooner
    is_chained &= waits_s > _FOLLOWS_WITHIN_S
    chained_s = waits_s[is_chained].sum()
    total_s = waits_s.sum()
    if chained_s > _NOTABLE_SHARE * total_s:
        share = chained_s / total_s
        finding = (
            f"{counted(int(is_chained.sum()), 'job')} waited beside free GPUs until another job of"
            f" the same user ended. They hold {share:.0%} of all waiting, and look like"
            " dependencies or limits. For Slurm, export Eligible and SubmitLine too, and give"
            " twin init the files of sacctmgr."
        )
        yield Gap(finding=finding, lines="")


def _preemptions(jobs: pd.DataFrame, scenario: Scenario) -> Iterator[Gap]:
    preempted = int(jobs.preempted.sum())
    if preempted and not scenario.scheduler.preemption:
        finding = (
            f"The record shows preemptions of {counted(preempted, 'job')}, and the scenario has"
            " no preemption. Also say under qos which preempts which."
        )
        yield Gap(finding=finding, lines="scheduler:\n  preemption: {by: qos}")


def _lead_in(jobs: pd.DataFrame, scenario: Scenario) -> Iterator[Gap]:
    first_day = int(jobs.start_s.min() // DAY_S)
    if not scenario.warmup_ns and jobs.eligible_s.max() > (first_day + _DAYS_FOR_LEAD_IN) * DAY_S:
        finding = (
            "The twin starts with no job running and no past usage, and the real cluster did not."
            " A warm-up leaves those first days out of the backtest."
        )
        yield Gap(finding=finding, lines=f"warmup: {first_day + _LEAD_IN_DAYS} d")
