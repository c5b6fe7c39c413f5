"""Slurm's reservations and node events as the `maintenance` section."""

import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from twin.core.errors import counted, first_few
from twin.core.time import DAY, LONGEST, SECOND
from twin.importers.slurm.node_history import Period
from twin.importers.traces.clock_changes import on_first_clock
from twin.importers.traces.job_trace import JobTrace
from twin.study.init.cluster.files import ClusterFiles
from twin.study.init.cluster.nodes import Machines
from twin.study.init.draft import Draft, present, time_text

# A node that is only powered down starts jobs, as Slurm powers it up for them.
_OUT_OF_SERVICE = re.compile(
    r"(?<!POWER_)(?<!POWERED_)(?<!POWERING_)DOWN|DRAIN|DRNG|FAIL|BOOT|FUT|INVAL|MAINT"
)
_MOST_ITEMS = 100_000  # that a scenario may have
_EPOCH = datetime(1970, 1, 1)
_MARGIN_NS = 30 * DAY  # time limits reach past the last job, and a variant may run for longer


class _Window(NamedTuple):
    """A time on the run's clock."""

    start_ns: int
    end_ns: int  # LONGEST if it goes on


def add_maintenance(files: ClusterFiles, machines: Machines, draft: Draft) -> None:
    items = _Items(files, machines, draft)
    for path, periods in files.reservations.items():
        items.add_reservations(path, periods)
    for path, periods in files.events.items():
        items.add_events(path, periods)
    if not files.events:
        items.add_nodes_that_are_down()
    items.write()
    if files.history and files.is_slurm and not (files.reservations and files.events):
        lacking = [
            what
            for what, given in (("reservation", files.reservations), ("event", files.events))
            if not given
        ]
        draft.guessed.append(
            f"No {' or '.join(lacking)} kept jobs off nodes. "
            f"Give sacctmgr show {' and '.join(lacking)}."
        )


class _Clock:
    """Puts periods on the clock of the job history."""

    def __init__(self, history: JobTrace) -> None:
        self._history = history
        self._origin_ns = min(run.submit_ns for run in history.runs)
        self._last_ns = max(run.end_ns for run in history.runs) + _MARGIN_NS - self._origin_ns

    def agrees_with(self, period: Period) -> bool:
        return period.is_local == self._history.has_local_dates

    def window(self, period: Period) -> _Window | None:
        """Give the part of a period that is within the history."""
        start_ns = max(self._run_time_ns(period.start_ns, period.is_local), 0)
        end_ns = LONGEST
        if period.end_ns is not None:
            end_ns = min(self._run_time_ns(period.end_ns, period.is_local), LONGEST)
        if end_ns <= start_ns or start_ns > self._last_ns:
            return None
        return _Window(start_ns, end_ns)

    def _run_time_ns(self, instant_ns: int, is_local: bool) -> int:
        zone, first = self._history.zone, self._history.first_date
        if zone and first and is_local and abs(instant_ns - self._origin_ns) < LONGEST:
            date = _EPOCH + timedelta(seconds=instant_ns // SECOND)
            return (on_first_clock(date, zone, first) - first) // timedelta(seconds=1) * SECOND
        return instant_ns - self._origin_ns


class _Items:
    """The items of `maintenance`. Nodes that share a window share an item."""

    def __init__(self, files: ClusterFiles, machines: Machines, draft: Draft) -> None:
        self._files = files
        self._draft = draft
        self._numbers = {host: number for number, host in enumerate(machines.nodes)}
        self._clock = _Clock(files.history) if files.history else None
        self._reserved: dict[tuple[_Window, str], set[int]] = {}
        self._drained: dict[int, list[_Window]] = {}
        self._unplaced: list[str] = []  # reservations whose nodes are guessed
        self._unknown_hosts: dict[str, None] = {}

    def add_reservations(self, path: Path, periods: list[Period]) -> None:
        for_jobs = []
        unflagged = []
        taken = 0
        for period, window in self._within_history(path, periods):
            nodes = self._reserved_nodes(period)
            if not nodes:
                continue
            if self._is_for_jobs(period):
                for_jobs.append(period.name)
                continue
            if period.flags is None:
                unflagged.append(period.name)
            self._reserved.setdefault((window, period.name), set()).update(nodes)
            taken += 1
        self._took(path, counted(taken, "reservation"), len(periods))
        if unflagged:
            self._draft.guessed.append(
                f"No job could use the reservations {first_few(dict.fromkeys(unflagged))}. "
                "Their Flags would show that."
            )
        if for_jobs:
            self._draft.not_modelled.append(
                f"Reservations for some users' jobs ({first_few(dict.fromkeys(for_jobs))}). Their "
                "nodes are open to all."
            )

    def _is_for_jobs(self, period: Period) -> bool:
        """Say whether a reservation kept its nodes for some jobs, and not from all."""
        if period.flags is not None and "MAINT" in period.flags:
            return False
        history = self._files.history
        if history and "reservation" in history.columns:
            return period.name in self._used_reservations
        return period.flags is not None and "ALL_NODES" not in period.flags

    @cached_property
    def _used_reservations(self) -> set[str | None]:
        history = self._files.history
        return {run.reservation for run in history.runs} if history else set()

    def _reserved_nodes(self, period: Period) -> set[int]:
        if period.hosts == ["ALL"]:
            return set(self._numbers.values())
        if period.hosts is not None:
            return self._known(period.hosts)
        count = len(self._numbers)
        all_cpus = sum(node.cpus or 0 for node in self._files.config.nodes.values())
        if period.cpus and period.cpus < all_cpus:
            count = math.ceil(count * period.cpus / all_cpus)
        if not period.cpus or period.cpus != all_cpus:
            self._unplaced.append(period.name)
        return set(range(len(self._numbers) - count, len(self._numbers)))

    def add_events(self, path: Path, periods: list[Period]) -> None:
        taken = 0
        other_states = []
        for period, window in self._within_history(path, periods):
            nodes = self._known(period.hosts or [])
            if nodes and not _OUT_OF_SERVICE.search(period.name):
                other_states.append(period.name)
                continue
            for node in nodes:
                self._drained.setdefault(node, []).append(window)
            taken += bool(nodes)
        self._took(path, counted(taken, "node event"), len(periods))
        if other_states:
            states = ", ".join(dict.fromkeys(other_states))
            self._draft.not_modelled.append(
                f"Nodes in the states {states}. They start jobs at once."
            )

    def add_nodes_that_are_down(self) -> None:
        down = [host for host in self._files.config.down if host in self._numbers]
        for node in self._known(down):
            self._drained[node] = [_Window(0, LONGEST)]
        if down:
            self._draft.guessed.append(
                f"The nodes that slurm.conf marks as down ({first_few(down)}) are so all the time."
            )

    def _known(self, hosts: list[str]) -> set[int]:
        for host in hosts:
            if host not in self._numbers and host not in self._files.config.nodes:
                self._unknown_hosts[host] = None
        return {self._numbers[host] for host in hosts if host in self._numbers}

    def _within_history(
        self, path: Path, periods: list[Period]
    ) -> Iterator[tuple[Period, _Window]]:
        if self._clock is None:
            return
        if periods and not self._clock.agrees_with(periods[0]):
            self._draft.guessed.append(
                f"Dates without a zone are in UTC, as {path.name} and the job history differ in "
                "their form. Export both in the same way."
            )
        for period in periods:
            window = self._clock.window(period)
            if window:
                yield period, window

    def _took(self, path: Path, taken: str, in_all: int) -> None:
        if self._clock is None:
            self._draft.took(path, "nothing, as there is no job history to set its times against.")
        else:
            self._draft.took(path, f"{taken} that kept jobs off GPU nodes, of {in_all:,} in all.")

    def write(self) -> None:
        drained: dict[_Window, set[int]] = {}
        for node, windows in self._drained.items():
            for window in _joined(windows):
                drained.setdefault(window, set()).add(node)
        items = [(window, name, nodes) for (window, name), nodes in self._reserved.items()]
        items += [(window, "", nodes) for window, nodes in drained.items()]
        if len(items) > _MOST_ITEMS:
            items.sort(key=lambda item: item[0].start_ns - item[0].end_ns)
            self._draft.not_modelled.append(
                f"The {len(items) - _MOST_ITEMS:,} shortest node events."
            )
        hosts = list(self._numbers)
        for (start_ns, end_ns), name, nodes in sorted(
            items[:_MOST_ITEMS], key=lambda item: item[:2]
        ):
            keys = present(
                at=time_text(start_ns),
                lasts=time_text(end_ns - start_ns) if end_ns < LONGEST else None,
                nodes=sorted(nodes) if len(nodes) < len(hosts) else None,
                drain=None if name else True,
            )
            comment = name or first_few(hosts[node] for node in sorted(nodes))
            self._draft.append("maintenance", keys, comment)
        self._note_doubts()

    def _note_doubts(self) -> None:
        if self._unplaced:
            self._draft.guessed.append(
                f"The reservations {first_few(dict.fromkeys(self._unplaced))} hold the last nodes, "
                "in proportion to their CPUs. Add NodeName to sacctmgr's format."
            )
        if self._unknown_hosts:
            self._draft.not_modelled.append(
                "Reservations and events of nodes that are not in the cluster "
                f"({first_few(self._unknown_hosts)})."
            )


def _joined(windows: list[_Window]) -> list[_Window]:
    """Join the windows that touch, as those of a node that drains and then goes down do."""
    joined: list[_Window] = []
    for window in sorted(windows):
        if joined and window.start_ns <= joined[-1].end_ns:
            joined[-1] = _Window(joined[-1].start_ns, max(joined[-1].end_ns, window.end_ns))
        else:
            joined.append(window)
    return joined
