"""A check of power against the utility's limits, made piece by piece in bounded memory.

At each instant, a ramp is how far power stands above the lowest (or below the highest) level of the
window that ends there, and the swing is that window's range. Both are exact. A band is judged on
overlapping windows. No window reaches across a gap in the series. A level of NaN is not known:
ramps and swing are judged on the levels around it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from twin.analysis.signals import spectrum
from twin.core.arrays import Floats
from twin.core.time import SECOND
from twin.scenario.grid import Band, Grid

_BATCH_SIZE = 1 << 15  # changes of level that are judged at once; more is faster and takes memory
_BAND_SAMPLES_PER_CHANGE = 4  # a batch of band samples is this many times as long
_BAND_CYCLES = 6  # of the band's lowest frequency, in one window
_SAMPLES_PER_CYCLE = 8  # of the band's highest frequency
_HOPS_PER_WINDOW = 4  # a hop is the time from the start of one band window to that of the next
_ROUNDING = 1e-9


@dataclass
class _Tally:
    """The worst value found for one limit, and the time for which it was broken."""

    limit_w: float
    worst_w: float = 0.0
    breach_s: float = 0.0
    judged_s: float = 0.0
    needed_s: float = 0.0  # less judged time than this says nothing

    def add(self, values_w: Floats, spans_s: Floats) -> None:
        is_known = ~np.isnan(values_w)
        values_w = values_w[is_known]
        spans_s = spans_s[is_known]
        in_breach = values_w > self.limit_w * (1 + _ROUNDING)
        self.worst_w = float(values_w.max(initial=self.worst_w))
        self.breach_s += float(spans_s[in_breach].sum())
        self.judged_s += float(spans_s.sum())

    def figures(self) -> dict[str, float | None]:
        found: dict[str, float | None] = {
            "worst_w": self.worst_w,
            "margin_w": self.limit_w - self.worst_w,
            "breach_s": self.breach_s,
        }
        judged_s = self.judged_s
        if judged_s <= self.needed_s * (1 - _ROUNDING) and not self.breach_s:
            found = dict.fromkeys(found)
            judged_s = 0.0
        return {"limit_w": self.limit_w, **found, "judged_s": judged_s}


class GridMonitor:
    """A running check of a power series against limits on its ramps, swing and frequency band."""

    def __init__(
        self, grid: Grid, from_s: float = -math.inf, batch_size: int = _BATCH_SIZE
    ) -> None:
        """Levels before `from_s` are not judged, but windows reach back into them."""
        self._from_s = from_s
        self._batch_size = batch_size
        self._band = grid.band
        self._tallies: dict[str, _Tally] = {}
        self._windows_s: dict[str, float] = {}
        limits = {"ramp_up": grid.ramp_up, "ramp_down": grid.ramp_down, "swing": grid.swing}
        for name, limit in limits.items():
            if limit:
                self._tallies[name] = _Tally(limit.limit_w)
                self._windows_s[name] = limit.window_ns / SECOND
        if grid.band:
            self._tallies["band"] = _Tally(grid.band.limit_w, needed_s=band_window_s(grid.band))
        self._end_s = -math.inf
        self._unjudged_changes = 0
        self._start_series(-math.inf)

    def add(self, times_s: ArrayLike, levels_w: ArrayLike, end_s: float) -> None:
        """Append levels, of which each holds from its time to the next, and the last to `end_s`.

        A piece that starts after the end of the one before leaves a gap.
        """
        piece = np.array([times_s, levels_w], dtype=float)
        has_duration = np.diff(piece[0], append=end_s) > 0
        piece = piece[:, has_duration]
        if not piece.size or not self._tallies:
            return
        starts_s = piece[0]
        if starts_s[0] > self._end_s + _ROUNDING:
            self._judge()
            self._start_series(starts_s[0])
        for first in range(0, len(starts_s), self._batch_size):
            after = first + self._batch_size
            batch = piece[:, first:after]
            self._pieces.append(batch)
            self._unjudged_changes += batch.shape[1]
            self._end_s = starts_s[after] if after < len(starts_s) else end_s
            # Judging reads the history again, so wait for at least as many new changes.
            history_length = self._pieces[0].shape[1]
            if self._unjudged_changes >= max(self._batch_size, history_length):
                self._judge()

    def figures(self) -> dict[str, dict[str, float | None]]:
        """Return limit_w, worst_w, margin_w, breach_s and judged_s for each limit."""
        self._judge()
        return {name: tally.figures() for name, tally in self._tallies.items()}

    def _start_series(self, start_s: float) -> None:
        """Forget the history, so that no window reaches back before this time."""
        # Each piece has a row of times and a row of levels. The first piece is the history.
        self._pieces: list[Floats] = []
        self._judged_until_s = max(start_s, self._from_s)
        self._band_judged_until_s = self._judged_until_s
        self._next_band_window_s = start_s

    def _judge(self) -> None:
        """Judge the waiting changes, and keep only the history that later windows need."""
        if not self._unjudged_changes:
            return
        series = np.concatenate(self._pieces, axis=1)
        times_s, levels_w = series
        for window_s in set(self._windows_s.values()):
            self._judge_windows(times_s, levels_w, window_s)
        needed_from_s = self._end_s - max(self._windows_s.values(), default=0)
        if self._band:
            self._judge_band(times_s, levels_w, self._band)
            needed_from_s = min(needed_from_s, self._next_band_window_s)
        first_needed = max(int(np.searchsorted(times_s, needed_from_s)) - 1, 0)
        self._pieces = [series[:, first_needed:].copy()]
        self._unjudged_changes = 0
        self._judged_until_s = max(self._end_s, self._from_s)

    def _judge_windows(self, times_s: Floats, levels_w: Floats, window_s: float) -> None:
        """Judge the ramps and the swing whose windows have this length."""
        # The values change only when a level enters the window or leaves it.
        changes_s = np.sort(np.concatenate([times_s, times_s + window_s]), kind="stable")
        is_new = (changes_s > self._judged_until_s) & (changes_s < self._end_s)
        edges_s = np.concatenate([[self._judged_until_s], changes_s[is_new], [self._end_s]])
        spans_s = np.diff(edges_s)
        above_rounding = spans_s > 4 * np.spacing(self._end_s)
        middles_s = (edges_s[:-1] + spans_s / 2)[above_rounding]
        spans_s = spans_s[above_rounding]

        first = np.maximum(np.searchsorted(times_s, middles_s - window_s) - 1, 0)
        last = np.searchsorted(times_s, middles_s) - 1
        low_w = _range_extremes(levels_w, first, last, np.fmin)
        high_w = _range_extremes(levels_w, first, last, np.fmax)
        now_w = levels_w[last]
        values_w = {"ramp_up": now_w - low_w, "ramp_down": high_w - now_w, "swing": high_w - low_w}
        values_w["swing"][np.isnan(now_w)] = np.nan
        for name, own_window_s in self._windows_s.items():
            if own_window_s == window_s:
                self._tallies[name].add(values_w[name], spans_s)

    def _judge_band(self, times_s: Floats, levels_w: Floats, band: Band) -> None:
        """Judge every band window that the series now covers in full."""
        hop_s = band_window_s(band) / _HOPS_PER_WINDOW
        hop_samples = math.ceil(hop_s * band.high_hz * _SAMPLES_PER_CYCLE)
        window_samples = _HOPS_PER_WINDOW * hop_samples
        most_hops = _HOPS_PER_WINDOW + _BAND_SAMPLES_PER_CHANGE * self._batch_size // hop_samples
        while True:
            hops = int((self._end_s - self._next_band_window_s) / hop_s + _ROUNDING)
            if hops < _HOPS_PER_WINDOW:
                return
            hops = min(hops, most_hops)
            offsets_s = np.linspace(0, hops * hop_s, hops * hop_samples + 1)
            edges_s = self._next_band_window_s + offsets_s
            samples_w = spectrum.means(times_s, levels_w, edges_s)
            windows_w = sliding_window_view(samples_w, window_samples)[::hop_samples]
            spectra = spectrum.of_samples(windows_w, hop_s / hop_samples)
            ends_s = np.maximum(edges_s[window_samples::hop_samples], self._from_s)
            self._tallies["band"].add(
                spectra.band_amplitude_w(band.low_hz, band.high_hz),
                np.diff(ends_s, prepend=self._band_judged_until_s),
            )
            self._next_band_window_s = edges_s[len(windows_w) * hop_samples]
            self._band_judged_until_s = ends_s[-1]


def band_window_s(band: Band) -> float:
    """The length of the windows in which a band is judged."""
    return _BAND_CYCLES / band.low_hz


def _range_extremes(
    levels: Floats,
    first: NDArray[np.intp],
    last: NDArray[np.intp],
    pick: Callable[[Floats, Floats], Floats],
) -> Floats:
    """The minimum or maximum of each range `levels[first : last + 1]`.

    This is a sparse table, built one row at a time: any range is covered by two runs whose length
    is a power of 2.
    """
    found = np.empty(len(first))
    powers = np.frexp(last - first + 1)[1] - 1
    runs = levels  # the extreme of the run of `length` levels that starts at each index
    for power in range(powers.max(initial=0) + 1):
        length = 1 << power
        ranges = np.flatnonzero(powers == power)
        found[ranges] = pick(runs[first[ranges]], runs[last[ranges] - length + 1])
        runs = pick(runs[:-length], runs[length:])
    return found
