"""The cures for swing that come in sizes: a floor, ramp limits, a GPU limit and a battery.

Each is a search for its least size that is enough. A search yields the remedy that it wants tried,
and is sent whether that was enough. So several searches can share a batch of runs.
"""

import math
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from functools import partial

from twin.core.time import SECOND
from twin.core.units import POWER, TIME, digits, exactly, roughly
from twin.models.tariff import JOULES_PER_KWH
from twin.policies.power.loops import busy_w
from twin.scenario.grid import Grid
from twin.scenario.power import Battery, Floor, Power
from twin.scenario.resolved import section_data
from twin.scenario.site import Site
from twin.study.advice.remedy import Remedy

# Its result is the size that it found, if any.
Search = Generator[Remedy, bool, float | None]

_FLOOR_SHARE_OF_CAP = 0.99  # with a floor at the cap itself, the controller would never let go
_LEAST_SWING_SHARE = 0.1  # that a GPU limit leaves; by default, a GPU then runs at 40% speed
_RAMP_RANGE = 128  # the fastest ramp that is tried, over the slowest
# Of the rate that a limit allows. Cooling, and a job that starts to communicate, take a part of it.
_SLOWEST_RAMP_SHARE = 1 / 8
_BATTERY_POWER_RANGE = 128  # the most that is tried, over the least
_BATTERY_ENERGY_RANGE = 4096
_BATTERY_UNITS_RANGE = 1024
_SMOOTHING_FACTORS = (1, 2, 4, 8, 16, 32)  # a slow ramp needs a battery that smooths for longer


@dataclass(frozen=True)
class Cures:
    """The searches for one site."""

    power: Power  # as it stands, before any cure
    site: Site
    quote: Battery | None  # the battery whose price, efficiency and proportions are scaled
    halvings: int  # of each range

    def searches(self, broken: Collection[str]) -> dict[str, Search]:
        """Start each search that can apply. `broken` names the grid's limits that are broken."""
        searches = {
            "floor": self._floor(),
            "battery": self._battery(),
            "GPU limit": self._gpu_limit(),
        }
        if self.power.grid and broken:
            searches["ramp limits"] = self._ramps(self.power.grid, broken)
        return searches

    def _least(
        self, remedy: Callable[[float], Remedy], weak: float, strong: float, by_ratio: bool = False
    ) -> Search:
        """Bisect between a size that is too weak and one that should be enough."""
        found = None
        strongest = strong
        for _ in range(self.halvings):
            middle = math.sqrt(weak * strong) if by_ratio else (weak + strong) / 2
            middle = _rounded(middle)
            if (yield remedy(middle)):
                found = strong = middle
            else:
                weak = middle
        if found is None and (yield remedy(strongest)):
            return strongest
        return found

    def _floor(self) -> Search:
        power = self.power
        highest_w = busy_w(self.site)
        if power.cap_w:
            pue = power.steady_pue if power.caps_the_meter else 1
            highest_w = min(highest_w, _FLOOR_SHARE_OF_CAP * power.cap_w / pue)
        lowest_w = max((power.floor or Floor()).level_w, self.site.idle_w)
        if highest_w <= lowest_w:
            return None
        return (yield from self._least(_floor_remedy, lowest_w, math.floor(highest_w)))

    def _ramps(self, grid: Grid, broken: Collection[str]) -> Search:
        directions = [
            each for each in ("ramp_up", "ramp_down") if {each, "swing", "band"} & {*broken}
        ]
        windows = [each for each in (grid.ramp_up, grid.ramp_down, grid.swing) if each]
        rates_w = [each.limit_w * SECOND / each.window_ns for each in windows]
        if grid.band:
            rates_w.append(grid.band.limit_w * grid.band.low_hz)
        slowest_w = _rounded(_SLOWEST_RAMP_SHARE * min(rates_w))
        remedy = partial(_ramp_remedy, self.power.floor or Floor(), directions)
        return (yield from self._least(remedy, _RAMP_RANGE * slowest_w, slowest_w, by_ratio=True))

    def _gpu_limit(self) -> Search:
        gpus = [kind.gpu for kind in self.site.kinds]
        if not all(gpu.power_exponent for gpu in gpus):  # such a GPU draws the same at any speed
            return None
        highest_w = min(
            max(gpu.compute_power_w for gpu in gpus), self.power.gpu_limit_w or math.inf
        )
        lowest_w = max(
            gpu.communication_power_w
            + _LEAST_SWING_SHARE * (gpu.compute_power_w - gpu.communication_power_w)
            for gpu in gpus
        )
        if lowest_w >= highest_w:
            return None
        return (yield from self._least(gpu_limit_remedy, highest_w, _rounded(lowest_w)))

    def _battery(self) -> Search:
        """Find a smoothing time with which an ample battery is enough, and then shrink that."""
        model = self.quote or Battery.model_construct(energy_j=0.0, power_w=0.0)
        ample_w = _rounded(self.power.steady_pue * busy_w(self.site))
        for factor in _SMOOTHING_FACTORS:
            smoothing_ns = factor * model.smoothing_ns
            # A step of the load takes its size times the smoothing time, in either direction.
            ample_j = 2 * ample_w * smoothing_ns / SECOND
            sizes = {"smoothing_ns": smoothing_ns, "power_w": ample_w, "energy_j": ample_j}
            ample = model.model_copy(update=sizes)
            if self.quote:
                units = _rounded(max(ample_w / model.power_w, ample_j / model.energy_j, 1))
                remedy = partial(_in_units, model.model_copy(update={"smoothing_ns": smoothing_ns}))
                if (yield remedy(units)):
                    # A battery that is already installed can only grow.
                    fewest = 1 if self.power.battery else units / _BATTERY_UNITS_RANGE
                    return (yield from self._least(remedy, fewest, units, by_ratio=True))
            elif (yield _battery_remedy(ample)):
                return (yield from self._least_power_and_energy(ample))
        return None

    def _least_power_and_energy(self, ample: Battery) -> Search:
        least_w = ample.power_w / _BATTERY_POWER_RANGE
        by_power = partial(_resized, ample, "power_w")
        power_w = yield from self._least(by_power, least_w, ample.power_w, by_ratio=True)
        least_j = ample.energy_j / _BATTERY_ENERGY_RANGE
        by_energy = partial(_resized, ample.model_copy(update={"power_w": power_w}), "energy_j")
        return (yield from self._least(by_energy, least_j, ample.energy_j, by_ratio=True))


def _rounded(amount: float) -> float:
    """Keep three digits, so that a setting is easy to read and to type."""
    return float(f"{amount:.3g}")


def _floor_remedy(level_w: float) -> Remedy:
    title = f"keep a floor of {roughly(level_w, POWER)}"
    return Remedy("floor", title, {"power.floor.level": exactly(level_w, POWER)})


def _ramp_remedy(floor: Floor, directions: Collection[str], rate_w: float) -> Remedy:
    settings = {}
    for direction in directions:
        present_w = getattr(floor, f"{direction}_w") or math.inf
        settings[f"power.floor.{direction}"] = exactly(min(rate_w, present_w), POWER)
    return Remedy("ramp limits", f"limit ramps to {roughly(rate_w, POWER)} a second", settings)


def gpu_limit_remedy(limit_w: float) -> Remedy:
    limit = exactly(limit_w, POWER)
    return Remedy("GPU limit", f"limit each GPU to {limit}", {"power.gpu_limit": limit})


def _resized(battery: Battery, field: str, amount: float) -> Remedy:
    return _battery_remedy(battery.model_copy(update={field: amount}))


def _in_units(unit: Battery, units: float) -> Remedy:
    """So many of the quoted battery, at so many times its price."""
    sizes = {"power_w": units * unit.power_w, "energy_j": units * unit.energy_j}
    if unit.yearly_price is not None:
        sizes["yearly_price"] = float(f"{units * unit.yearly_price:.9g}")
    return _battery_remedy(unit.model_copy(update=sizes))


def _battery_remedy(battery: Battery) -> Remedy:
    kwh = battery.energy_j / JOULES_PER_KWH
    keys = section_data(battery) | {"energy": f"{kwh:.4g} kWh"}
    keys["power"] = exactly(float(f"{battery.power_w:.4g}"), POWER)
    title = f"use a battery of {roughly(battery.power_w, POWER)} and {digits(kwh)} kWh"
    if battery.smoothing_ns != Battery.model_fields["smoothing_ns"].default:
        title += f" that smooths over {exactly(battery.smoothing_ns, TIME)}"
    return Remedy("battery", title, {"power.battery": keys}, "a battery")
