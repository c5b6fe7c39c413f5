"""Which nodes are in maintenance now, and which will be before a job would end."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from twin.core import masks
from twin.core.time import NEVER
from twin.policies.placement.packing import Request, all_free, fits
from twin.scenario.site import Site
from twin.scenario.site_rules import Maintenance


class Window(NamedTuple):
    """Some nodes, and a time in which they start no job."""

    start_ns: int
    end_ns: int
    nodes: int


class Calendar:
    """A run's maintenance. The scheduler calls `advance` at each of `changes_ns`."""

    def __init__(self, entries: Sequence[Maintenance], site: Site) -> None:
        self._all_free = all_free(site)
        windows = [(_window(entry, site), entry.drain) for entry in entries]
        self._to_come = sorted((window for window, _ in windows), reverse=True)
        self._begun: list[Window] = []
        # Those that are known ahead and not yet over, the earliest first.
        self.planned = sorted(window for window, is_drain in windows if not is_drain)
        self.closed = 0  # the nodes that are in maintenance now
        edges_ns = {time_ns for window, _ in windows for time_ns in window[:2]}
        self.changes_ns = sorted(edges_ns - {NEVER})

    def advance(self, now_ns: int) -> None:
        while self._to_come and self._to_come[-1].start_ns <= now_ns:
            self._begun.append(self._to_come.pop())
        self._begun = [window for window in self._begun if window.end_ns > now_ns]
        self.planned = [window for window in self.planned if window.end_ns > now_ns]
        self.closed = 0
        for window in self._begun:
            self.closed |= window.nodes

    def ends_later(self) -> bool:
        """Whether any maintenance that has begun, or is planned, will come to an end."""
        return any(window.end_ns < NEVER for window in (*self._begun, *self.planned))

    def planned_before(self, time_ns: int) -> Iterator[Window]:
        for window in self.planned:
            if window.start_ns >= time_ns:
                return
            yield window

    def confine(self, request: Request, end_ns: int) -> Request | None:
        """Keep a job to the nodes that stay open until its end. None if they are too few."""
        closing = 0
        for window in self.planned_before(end_ns):
            closing |= window.nodes
        closed = (closing | self.closed) & request.nodes
        if not closed:
            return request
        if not fits(self._all_free, request, request.min_gpus, ~closed):
            return None
        if not closed & ~self.closed:  # no policy is offered those nodes anyway
            return request
        kinds = tuple((per_node, nodes & ~closed) for per_node, nodes in request.kinds)
        return request._replace(nodes=request.nodes & ~closed, kinds=kinds)


def _window(entry: Maintenance, site: Site) -> Window:
    nodes = masks.span(0, site.node_count)
    if entry.nodes:
        nodes = masks.of(np.array(entry.nodes))
    end_ns = entry.at_ns + entry.lasts_ns if entry.lasts_ns else NEVER
    return Window(entry.at_ns, end_ns, nodes)
