"""Hands the meter's log and the jobs' phases to the analyses, a piece at a time."""

import math

import pandas as pd

from twin.analysis.bill import Bill
from twin.analysis.facility import Facility
from twin.analysis.grid_check import GridCheck
from twin.analysis.signals.breaches import Breaches
from twin.analysis.signals.coherence import Coherence
from twin.analysis.signals.waveform import Piece, Waveform
from twin.analysis.verdict import verdict
from twin.core.time import SECOND
from twin.engine.metrics.stretches import SteadyStretches
from twin.engine.power.meter import Meter
from twin.models.facility.chain import SwingLosses
from twin.models.tariff import Rates
from twin.results.summary import PowerLevels, Swing
from twin.scenario.power import Power

# The meter's log is analysed when it has this many entries. The second figure keeps several
# iterations of a large fleet in one piece.
_LOG_ENTRIES = 60_000
_LOG_ENTRIES_PER_JOB = 100
_GLIMPSE = 10  # if the stepped time is this many times the judged time, the latter proves little


class PowerTrace:
    """The record of a run's power, in bounded memory. Only the time from `start_ns` on counts."""

    def __init__(
        self, meter: Meter, spec: Power, busy_w: float, start_ns: int, expected_end_ns: int
    ) -> None:
        self._meter = meter
        self._cap_w = spec.cap_w
        self._caps_the_meter = spec.caps_the_meter
        self.start_ns = start_ns
        span_ns = max(expected_end_ns - start_ns, 1)
        self.stretches = SteadyStretches(meter.env)
        self.waveform = Waveform(start_ns, span_ns)
        self.breaches = Breaches()
        self.coherence = Coherence(start_ns, span_ns)
        self.facility = Facility(spec, busy_w, start_ns, span_ns)
        self.grid = GridCheck(spec, busy_w, start_ns) if spec.grid else None
        if self.grid and not start_ns:
            self.grid.rest_before(meter.power_w)
        self.bill: Bill | None = None
        self.raster = pd.DataFrame({"name": [], "time_s": []})
        self.peak_w = 0.0  # in the warm-up too

    def open_bill(self, rates: Rates) -> None:
        self.bill = Bill(rates)

    def set_cap(self, cap_w: float | None) -> None:
        self.flush()
        self._cap_w = cap_w

    def set_weight(self, weight: float) -> None:
        """Let the time from now on count so many times in the figures of swing and phase."""
        if weight != self.stretches.weight:
            self.flush()
            self.stretches.set_weight(weight)

    def end_warmup(self) -> None:
        self.flush()
        self.stretches.end_warmup()

    def flush_if_full(self) -> None:
        most_entries = _LOG_ENTRIES + _LOG_ENTRIES_PER_JOB * self.stretches.swinging_jobs
        if self._meter.log_length > most_entries or self.coherence.is_full:
            self.flush()

    def flush(self) -> None:
        """Analyse the meter's log and the jobs' phases so far."""
        piece = self.stretches.annotate(*self._meter.take_log())
        mixed_edges_ns = self.stretches.take_stepping_edges()
        if self.grid and len(piece.levels):
            self.grid.add(piece, mixed_edges_ns)
        largest_before = self.waveform.largest_swing
        if len(piece.levels):
            self._analyse(piece)
        if self.waveform.largest_swing is not largest_before:
            zoom = self.waveform.zoom()
            assert zoom
            self.raster = self.coherence.raster(int(zoom.times[0]), int(zoom.times[-1]))
        self.coherence.digest(self._meter.env.now_ns, self.stretches.weight)

    def _analyse(self, piece: Piece) -> None:
        counts = piece.times[0] >= self.start_ns
        self.peak_w = max(self.peak_w, float(piece.levels.max()))
        at_the_utility = self.facility.add(piece, counts, self._cap_w)
        if counts:
            self.waveform.add(piece, self._cap_w)
            self.breaches.add(at_the_utility if self._caps_the_meter else piece, self._cap_w)
            if self.bill:
                self.bill.add(at_the_utility)

    @property
    def capped(self) -> Waveform:
        """The power that the site's cap applies to."""
        return self.facility.waveform if self._caps_the_meter else self.waveform

    def swing_losses(self) -> SwingLosses:
        """What the swings of the latest sample cost in the floor and the battery."""
        self.flush()
        return self.facility.swing_losses()

    @property
    def amplification(self) -> float | None:
        """The deviation of power over that of independent jobs; None if nothing was judged."""
        expected = self.stretches.independent_sum_squares
        if expected <= 0:
            return None
        return math.sqrt(self.waveform.judged_sum_squares / expected)

    @property
    def fast_forward_sum_squares(self) -> float:
        """The ripple that fast-forwarding left out, amplified as it was in the samples."""
        amplification = self.amplification
        if amplification is None:
            return self.stretches.fast_forward_sum_squares
        return self.stretches.fast_forward_sum_squares * amplification**2

    def levels(self) -> PowerLevels:
        """The figures of the GPUs and nodes."""
        return _levels(self.waveform, self.fast_forward_sum_squares)

    def facility_levels(self) -> PowerLevels:
        """The figures at the utility's meter."""
        if not self.facility.differs:
            return self.levels()
        sum_squares = self.fast_forward_sum_squares * self.facility.passed_variance_share(
            self.waveform
        )
        return _levels(self.facility.waveform, sum_squares)

    def swing(self, coupled: bool) -> Swing:
        """How far the jobs swing together. They are coupled if a controller or a link acted."""
        coherence = self.coherence.means()
        swings = bool(self.levels()["swing_w"])
        glimpsed = _GLIMPSE * self.stretches.judged_ns < self.waveform.stepped_ns
        halves = self.coherence.halves()
        return Swing(
            stepped_s=self.waveform.stepped_ns / SECOND,
            r1=coherence.get("r1"),
            r2=coherence.get("r2"),
            r3=coherence.get("r3"),
            r4=coherence.get("r4"),
            r_floor=coherence.get("floor"),
            amplification=self.amplification,
            verdict=verdict(coherence, self.amplification, swings, coupled, halves, glimpsed),
        )


def _levels(waveform: Waveform, more_sum_squares: float) -> PowerLevels:
    figures = waveform.figures(more_sum_squares)
    return PowerLevels(
        mean_w=figures["mean_w"],
        peak_w=figures["peak_w"],
        std_w=figures["std_w"],
        energy_j=figures["energy_j"],
        swing_w=figures["swing_w"],
    )
