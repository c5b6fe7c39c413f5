"""What the utility sees of a site's load, from before the work to after it, against its limits."""

import numpy as np

from twin.analysis.facility import Facility
from twin.analysis.grid_limits import GridMonitor, band_window_s
from twin.analysis.signals.waveform import Piece
from twin.core.arrays import Floats, Indices
from twin.core.time import LONGEST, SECOND
from twin.network.graph import Members
from twin.scenario.grid import Grid
from twin.scenario.power import Power

GridFigures = dict[str, dict[str, float | None]]  # by the name of the limit

_SMOOTHING_TIMES = 3  # after a step of the load, a battery has done all that it will do
_LONGEST_SETTLING_NS = 3600 * SECOND  # a floor's ramp takes ten steps for each second
_RESOLUTION = 2e-4  # of the site's highest power; a finer one costs more steps
_NO_TIMES = np.zeros(0, dtype=np.int64)


class GridCheck:
    """The grid's limits on one load, behind the floor, the cooling and the battery.

    It has those stages to itself, because here they start from the load before the run.
    """

    def __init__(self, spec: Power, busy_w: float, start_ns: int) -> None:
        """Only the time from `start_ns` on is judged."""
        assert spec.grid
        self._spec = spec
        self._grid = spec.grid
        self._start_ns = start_ns
        self._end_ns = 0
        self._highest_w = 0.0
        # A long step would turn the slow drift behind a battery into a jump.
        resolution_w = _RESOLUTION * busy_w
        self._facility = Facility(spec, busy_w, start_ns, span_ns=1, resolution_w=resolution_w)
        # Ramp limits act on swings that a fast-forwarded mean does not have.
        floor = spec.floor
        self._judges_means = not floor or not (floor.ramp_up_w or floor.ramp_down_w)
        self._windows = GridMonitor(spec.grid.model_copy(update={"band": None}), start_ns / SECOND)
        no_windows = dict.fromkeys(("ramp_up", "ramp_down", "swing"))
        self._band = GridMonitor(spec.grid.model_copy(update=no_windows), start_ns / SECOND)
        self._stepped_ns = 0
        self._failure: GridFigures = {}

    def add_history(self, load: Piece) -> None:
        """Take in load from before the start, which the first windows reach back into."""
        self._feed(self._facility.add(load, counts=False), _NO_TIMES)

    def settle(self, load_w: float) -> None:
        """Begin with stages that are in balance with this load."""
        self._facility.add(_constant(load_w, 0, 1), counts=False)

    def rest_before(self, load_w: float) -> None:
        """Take this load for all the time before the start."""
        span_ns = SECOND
        if self._grid.band:
            span_ns = round(band_window_s(self._grid.band) * SECOND)
        self.add_history(_constant(load_w, self._start_ns - span_ns, self._start_ns))

    def add(self, load: Piece, mixed_edges_ns: Indices = _NO_TIMES) -> None:
        """Take in the next piece of the load. Of a warm-up, only the last level counts.

        `mixed_edges_ns` has the start and the end of each time in which some jobs were stepped.
        """
        metered = self._facility.add(load, counts=False)
        self._end_ns = int(load.times[-1])
        self._highest_w = max(self._highest_w, float(load.levels.max()))
        if load.times[0] >= self._start_ns:
            self._stepped_ns += int(np.diff(load.times)[load.stepped].sum())
            self._feed(metered, mixed_edges_ns)
        elif self._end_ns == self._start_ns and metered.stepped[-1]:
            start_s = self._start_ns / SECOND
            self._windows.add([start_s - 1], metered.levels[-1:], start_s)

    def rest_after(self, load_w: float) -> None:
        """Take this load for all the time after the last piece."""
        span_ns = response_ns(self._spec, self._highest_w - load_w)
        if span_ns and self._end_ns > self._start_ns:
            self.add(_constant(load_w, self._end_ns, self._end_ns + span_ns))

    def add_failure(self, figures: GridFigures) -> None:
        """Take the figures of the failure test."""
        self._failure = figures

    def figures(self) -> GridFigures:
        """Return each limit's figures of the run, with `failure_w` and `failure_margin_w`."""
        figures = self._windows.figures()
        for limit in figures.values():
            if limit["breach_s"] is not None:  # a mean can show a breach, but not rule one out
                limit["judged_s"] = max(self._stepped_ns / SECOND, limit["breach_s"])
        figures |= self._band.figures()
        for name, limit in figures.items():
            failure = self._failure.get(name, {})
            limit["failure_w"] = failure.get("worst_w")
            limit["failure_margin_w"] = failure.get("margin_w")
        return figures

    def _feed(self, metered: Piece, mixed_edges_ns: Indices) -> None:
        for times_s, levels_w, end_s in _parts(metered, metered.stepped):
            self._band.add(times_s, levels_w, end_s)
            if not self._judges_means:
                self._windows.add(times_s, levels_w, end_s)
        if self._judges_means:
            # As jobs join or leave a sample, their true draws add up to a false ramp.
            metered = metered.cut(mixed_edges_ns)
            is_mixed = np.searchsorted(mixed_edges_ns, metered.times[:-1], side="right") % 2 == 1
            levels_w = np.where(is_mixed & ~metered.stepped, np.nan, metered.levels)
            times_s = metered.times / SECOND
            self._windows.add(times_s[:-1], levels_w, times_s[-1])


def longest_window_ns(grid: Grid) -> int:
    """The longest time over which any of the limits is judged."""
    windows_ns = [each.window_ns for each in (grid.ramp_up, grid.ramp_down, grid.swing) if each]
    if grid.band:
        windows_ns.append(round(band_window_s(grid.band) * SECOND))
    return max(windows_ns, default=0)


def response_ns(spec: Power, step_w: float) -> int:
    """The time after a step of the load in which the grid's limits can still be broken by it."""
    assert spec.grid
    settling_ns = 0.0
    if spec.floor:
        ramps_w = [each for each in (spec.floor.ramp_up_w, spec.floor.ramp_down_w) if each]
        settling_ns += max(step_w, 0) / min(ramps_w, default=np.inf) * SECOND
    if spec.battery:
        settling_ns += _SMOOTHING_TIMES * spec.battery.smoothing_ns
    settling_ns = min(settling_ns, _LONGEST_SETTLING_NS)
    return min(round(settling_ns) + longest_window_ns(spec.grid), LONGEST // 4)


def _constant(watts: float, start_ns: int, end_ns: int) -> Piece:
    return Piece(np.array([start_ns, end_ns]), np.array([watts]), np.array([True]), [])


def _parts(piece: Piece, wanted: Members) -> list[tuple[Floats, Floats, float]]:
    """Each unbroken run of wanted levels: their times, the levels, and when the last one ends."""
    edges = np.flatnonzero(np.diff(np.r_[False, wanted, False])).reshape(-1, 2).tolist()
    times_s = piece.times / SECOND
    return [(times_s[first:last], piece.levels[first:last], times_s[last]) for first, last in edges]
