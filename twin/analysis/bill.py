"""The electricity bill and the carbon, integrated exactly from pieces of the meter's power."""

from dataclasses import dataclass, field

import numpy as np

from twin.analysis.signals.waveform import Piece
from twin.core.time import SECOND
from twin.models.tariff import JOULES_PER_KWH, QUARTER_HOUR, Month, Rates, next_quarter_ns


@dataclass(slots=True)
class Charge:
    """Some energy, with what it cost and emitted at the times at which it was drawn."""

    energy_j: float = 0.0
    cost: float = 0.0
    carbon_kg: float = 0.0

    def add(self, energy_j: float, price: float, carbon_kg_per_kwh: float) -> None:
        kwh = energy_j / JOULES_PER_KWH
        self.energy_j += energy_j
        self.cost += price * kwh
        self.carbon_kg += carbon_kg_per_kwh * kwh


@dataclass(slots=True)
class _Draw:
    """The energy in the part of a span that the run covers."""

    energy_j: float = 0.0
    span_ns: int = 0

    def add(self, energy_j: float, span_ns: int) -> None:
        self.energy_j += energy_j
        self.span_ns += span_ns


@dataclass
class MonthlyDemand:
    """The part of one month that a run covers, by quarters of an hour."""

    month: Month
    _total: _Draw = field(default_factory=_Draw)
    _highest_quarter_j: float = 0.0
    _unfinished: dict[int, _Draw] = field(default_factory=dict)  # quarters, by their number

    def add(self, time_ns: int, span_ns: int, energy_j: float) -> None:
        """Take in a span that lies within one quarter."""
        self._total.add(energy_j, span_ns)
        number = time_ns // QUARTER_HOUR
        quarter = self._unfinished.setdefault(number, _Draw())
        quarter.add(energy_j, span_ns)
        if quarter.span_ns == QUARTER_HOUR:
            self._highest_quarter_j = max(self._highest_quarter_j, quarter.energy_j)
            del self._unfinished[number]

    @property
    def share(self) -> float:
        """How much of the month the run covers."""
        return self._total.span_ns / (self.month.end_ns - self.month.start_ns)

    @property
    def peak_w(self) -> float:
        """The highest mean over a quarter.

        A quarter that the run covers only in part is completed at the month's mean power. Otherwise
        the last second of a run could set the charge.
        """
        joules_per_ns = self._total.energy_j / self._total.span_ns
        completed_j = [
            quarter.energy_j + joules_per_ns * (QUARTER_HOUR - quarter.span_ns)
            for quarter in self._unfinished.values()
        ]
        return max([self._highest_quarter_j, *completed_j]) * SECOND / QUARTER_HOUR


class Bill:
    """What the power at the meter has cost and emitted so far."""

    def __init__(self, rates: Rates) -> None:
        self.rates = rates
        self.charge = Charge()
        self.months: list[MonthlyDemand] = []

    def add(self, metered: Piece) -> None:
        """Take in the next piece of the meter's power."""
        edges_ns = self._edges_ns(int(metered.times[0]), int(metered.times[-1]))
        piece = metered.cut(np.array(edges_ns))
        level_energies_j = piece.levels * np.diff(piece.times) / SECOND
        energies_j = np.add.reduceat(level_energies_j, np.searchsorted(piece.times, edges_ns[:-1]))
        spans = zip(edges_ns, edges_ns[1:], energies_j.tolist(), strict=False)
        for start_ns, end_ns, energy_j in spans:
            self.charge.add(energy_j, *self.rates.at(start_ns))
            if not self.months or start_ns >= self.months[-1].month.end_ns:
                self.months.append(MonthlyDemand(self.rates.clock.month_at(start_ns)))
            self.months[-1].add(start_ns, end_ns - start_ns, energy_j)

    def _edges_ns(self, start_ns: int, end_ns: int) -> list[int]:
        """The two ends, and each quarter of an hour and change of a rate between them."""
        edges_ns = {start_ns, end_ns, *range(next_quarter_ns(start_ns), end_ns, QUARTER_HOUR)}
        change_ns = self.rates.next_change_ns(start_ns)
        while change_ns < end_ns:
            edges_ns.add(change_ns)
            change_ns = self.rates.next_change_ns(change_ns)
        return sorted(edges_ns)
