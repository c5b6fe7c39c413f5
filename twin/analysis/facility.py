"""Power at the utility's meter, with the energy and temperatures of the stages before it."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from twin.analysis.signals.buckets import Buckets
from twin.analysis.signals.waveform import Piece, Waveform
from twin.core.time import SECOND
from twin.models.facility.chain import NO_SWING_LOSSES, StageChain, SwingLosses
from twin.models.facility.cooling import THERMAL_STAGES
from twin.scenario.power import Power


@dataclass(slots=True)
class _SampleTotals:
    """Sums over the steady stretches of the latest sample."""

    span_s: float = 0.0
    load_j: float = 0.0
    burned_j: float = 0.0
    battery_loss_j: float = 0.0


@dataclass(slots=True)
class _Steps:
    """The steps in which one piece went through the stages."""

    spans_ns: list[int] = field(default_factory=list)
    metered_w: list[float] = field(default_factory=list)
    stepped: list[bool] = field(default_factory=list)
    heat_flows_w: list[float] = field(default_factory=list)  # one per thermal stage in each step


class Facility:
    """The site as the utility's meter sees it, behind the power floor, cooling and battery."""

    def __init__(
        self,
        power: Power,
        busy_w: float,
        start_ns: int,
        span_ns: int,
        resolution_w: float = math.inf,
    ) -> None:
        self._chain = StageChain(power, busy_w, resolution_w)
        self.differs = power.meter_differs
        self.waveform = Waveform(start_ns, span_ns)
        self.burned_j = 0.0
        self.battery_loss_j = 0.0
        self.battery_change_j = 0.0  # of its charge
        self.hottest_c = [-math.inf] * len(THERMAL_STAGES)
        # The columns are the time, and its product with each temperature.
        self._temperatures = Buckets(start_ns, span_ns, columns=1 + len(THERMAL_STAGES))
        self._sample = _SampleTotals()
        self._sample_has_ended = False

    def add(self, piece: Piece, counts: bool, cap_w: float | None = None) -> Piece:
        """Pass a piece of the load through the stages, and return what the meter sees.

        A piece that does not count, such as one in the warm-up, only advances the stages.
        """
        if not self.differs:
            return piece
        chain = self._chain
        burned_before_j = chain.burned_j
        lost_before_j = chain.battery_loss_j
        charge_before_j = chain.charge_j
        steps = self._pass_through_stages(piece)
        metered = Piece(
            times=piece.times[0] + np.cumsum([0, *steps.spans_ns]),
            levels=np.array(steps.metered_w),
            stepped=np.array(steps.stepped),
            stretches=piece.stretches,
        )
        if counts:
            self.burned_j += chain.burned_j - burned_before_j
            self.battery_loss_j += chain.battery_loss_j - lost_before_j
            self.battery_change_j += chain.charge_j - charge_before_j
            self.waveform.add(metered, cap_w)
            self._record_temperatures(metered, steps.heat_flows_w)
        return metered

    def passed_variance_share(self, load: Waveform) -> float:
        """The share of the load's variance that reached the meter."""
        if not load.judged_sum_squares:
            return 1.0
        return self.waveform.judged_sum_squares / load.judged_sum_squares

    def temperatures(self) -> pd.DataFrame:
        """A table of each thermal stage's mean temperature over time."""
        sums = self._temperatures.sums
        used = sums[:, 0] > 0
        columns = [f"{stage}_c" for stage in THERMAL_STAGES]
        table = pd.DataFrame(sums[used, 1:] / sums[used, :1], columns=columns)
        table.insert(0, "time_s", self._temperatures.starts_s()[used])
        return table

    def _pass_through_stages(self, piece: Piece) -> _Steps:
        edges_ns = np.array(
            [(stretch.start_ns, stretch.end_ns) for stretch in piece.stretches], dtype=np.int64
        ).ravel()
        piece = piece.cut(edges_ns)
        in_stretch = np.searchsorted(edges_ns, piece.times[:-1], side="right") % 2 == 1
        levels = zip(
            np.diff(piece.times).tolist(),
            piece.levels.tolist(),
            piece.stepped.tolist(),
            in_stretch.tolist(),
            strict=True,
        )
        chain = self._chain
        steps = _Steps()
        for span_ns, load_w, stepped, steady in levels:
            burned_before_j = chain.burned_j
            lost_before_j = chain.battery_loss_j
            hidden = None if stepped else self.swing_losses()
            for step_ns, metered_w in chain.hold(load_w, span_ns, hidden):
                steps.spans_ns.append(step_ns)
                steps.metered_w.append(metered_w)
                steps.stepped.append(stepped)
                if chain.cooling:
                    steps.heat_flows_w += chain.cooling.heat_flows_w
            if steady:
                if self._sample_has_ended:
                    self._sample = _SampleTotals()
                    self._sample_has_ended = False
                span_s = span_ns / SECOND
                self._sample.span_s += span_s
                self._sample.load_j += load_w * span_s
                self._sample.burned_j += chain.burned_j - burned_before_j
                self._sample.battery_loss_j += chain.battery_loss_j - lost_before_j
            if not stepped:
                self._sample_has_ended = True
        return steps

    def swing_losses(self) -> SwingLosses:
        """What the floor burned and the battery lost in the latest sample, because the load swung.

        A fast-forwarded load is a mean. It has no troughs to fill, and does not cycle the battery.
        """
        sample = self._sample
        if not sample.span_s:
            return NO_SWING_LOSSES
        burn_at_mean_w = 0.0
        if self._chain.floor:
            burn_at_mean_w = max(self._chain.floor.level_w - sample.load_j / sample.span_s, 0)
        burn_w = max(sample.burned_j / sample.span_s - burn_at_mean_w, 0)
        return SwingLosses(burn_w, sample.battery_loss_j / sample.span_s)

    def _record_temperatures(self, metered: Piece, heat_flows_w: list[float]) -> None:
        cooling = self._chain.cooling
        if not cooling:
            return
        flows_by_stage_w = np.array(heat_flows_w).reshape(-1, len(THERMAL_STAGES)).T
        temperatures_c = cooling.temperatures_c(flows_by_stage_w)
        self.hottest_c = np.maximum(self.hottest_c, temperatures_c.max(axis=1)).tolist()

        series = self._temperatures
        series.extend_to(int(metered.times[-1]))
        buckets = (metered.times[1:] - 1 - series.start_ns) // series.width_ns
        spans_ns = np.diff(metered.times)
        rows = np.vstack([spans_ns, temperatures_c * spans_ns])
        np.add.at(series.sums, buckets, rows.T)
