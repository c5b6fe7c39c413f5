"""The `power` section: caps and their controllers, voltage droop, cooling, and mitigations."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from twin.core.errors import InputError, shown, suggest
from twin.core.time import SECOND
from twin.scenario.fields import (
    ANY_AMOUNT,
    Amount,
    Celsius,
    Count,
    Energy,
    Flag,
    Kelvin,
    KeyedError,
    Number,
    Positive,
    PositiveAmount,
    PositiveWatts,
    Section,
    Share,
    Span,
    Text,
    Time,
    Watts,
    Word,
    folded,
    require_distinct_names,
)
from twin.scenario.grid import Grid
from twin.scenario.sensor import SensorChoice

# The timings are measured: arXiv 2508.14318 and 2312.06902 in band, and POLCA (arXiv 2308.12908)
# out of band. The gains are chosen so that each loop settles.
_CONTROL_PRESETS: dict[str, dict[str, object]] = {
    "in_band": {"poll": "100 ms", "delay": "10 ms"},
    "out_of_band": {"poll": "2 s", "delay": "40 s", "integral_gain": 0.005},
}
_DEFAULT_STAGES = {
    "chip": {"time": "350 ms", "rise": "26 K"},
    "coolant": {"time": "10 s", "rise": "15 K"},
    "room": {"time": "2 min", "rise": "10 K"},
}


class Control(Section):
    """The settings of a controller that slows compute to keep power under a cap."""

    base: Annotated[Literal["in_band", "out_of_band"], Word] | None = None
    """A preset that gives the other keys their defaults. Short form: `control: NAME`."""
    gain: Amount = 0.1
    """Proportional gain: the speed falls by this times (power − cap) / cap."""
    integral_gain: Amount = 0.2
    """Integral gain: each second, the speed falls further by this times (power − cap) / cap."""
    min_speed: Share = 0.2
    """The controller never slows compute below this share of full speed."""
    poll_ns: Span = SECOND // 10
    """The time between power readings."""
    sensor: SensorChoice = "instant"
    """A reading is the present power, the mean since the last poll, or a real sensor's: `nvml`."""
    delay_ns: Time = 0
    """The time from a reading until the new speed takes effect."""
    thermal_stages_ns: tuple[Time, ...] = ()
    """The time constants of first-order lags that each reading passes through."""
    custom: Text | None = None
    """Instead of the gains: a plugin with your own controller, as `file.py:Name`."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Fill in the preset's settings. A name alone stands for `{base: NAME}`."""
        if isinstance(data, str):
            if folded(data) not in _CONTROL_PRESETS:
                cause = f"is {shown(data)}, which is not a preset."
                raise InputError(cause, suggest(data, _CONTROL_PRESETS))
            data = {"base": data}
        if not isinstance(data, Mapping):
            return data
        base = str(folded(data.get("base")))
        return {**_CONTROL_PRESETS.get(base, {}), **data}


class Domain(Section):
    """One level of power domains, such as all the racks. Each has its own cap and controller."""

    name: Text
    """The name of this level, such as rack. Events and `within` refer to it."""
    group: Text | None = None
    """Divide only this group's nodes into domains. Default: all nodes."""
    within: Text | None = None
    """Instead of `group`: divide each domain of this earlier item."""
    nodes_each: Annotated[Count, ANY_AMOUNT] | None = None
    """The number of consecutive nodes in each domain. Default: all of them."""
    cap_w: PositiveWatts
    """The cap on the total power of each domain's GPUs and nodes."""
    control: Control = Field(default_factory=Control)
    """The controller of each domain: a preset's name, or a mapping."""


class Scatter(Section):
    """Phase scattering: iterations are delayed so that jobs do not compute in step."""

    method: Annotated[Literal["gate", "detune", "slots"], Word]
    """`gate` spaces starts out, `detune` gives each job a different wait, `slots` a time slot."""
    spacing: Annotated[Number, Field(le=1000)] = 0.95
    """For `gate`: the time between starts, in mean iteration times divided by the job count."""
    padding: Annotated[Number, Field(le=1000)] = 0.1
    """For `detune`: the longest wait, as a share of the mean iteration time."""
    stretch: Annotated[Positive, Field(le=1000)] = 1.03
    """For `slots`: the time from a job's slot to its next, in mean iteration times."""


class Droop(Section):
    """Voltage droop: the more the site draws, the slower all its GPUs compute."""

    slowdown: Annotated[Number, Field(lt=1)]
    """The share of speed that is lost at the site's highest power. None is lost at idle."""
    poll_ns: Span = SECOND // 20
    """The time between updates of the slowdown."""


class Stage(Section):
    """One stage of the path that heat takes, as a first-order lag."""

    time_ns: Time
    """The stage's thermal time constant."""
    rise_k: Kelvin
    """Its temperature above the next stage, at the site's highest power."""


def _default_stage(name: str) -> Any:
    return Field(default_factory=lambda: Stage.model_validate(_DEFAULT_STAGES[name]))


class Cooling(Section):
    """The path of heat from chip to coolant to room, its cost, and a temperature limit."""

    cop: PositiveAmount = 5.0
    """The coefficient of performance: watts of heat removed for each watt of cooling power."""
    ambient_c: Celsius = 20.0
    """The temperature of every stage with no load."""
    chip: Stage = _default_stage("chip")
    """The chip above its coolant. The default is an H200 at 700 W."""
    coolant: Stage = _default_stage("coolant")
    """The coolant above the room. The default is assumed."""
    room: Stage = _default_stage("room")
    """The room above ambient. The default is assumed."""
    limit_c: Celsius | None = None
    """Compute slows above this temperature."""
    sensor: Annotated[Literal["chip", "coolant", "room"], Word] = "chip"
    """The stage that `limit` applies to."""
    gain: Amount = 0.05
    """The share of speed that is lost for each kelvin above the limit."""
    poll_ns: Span = SECOND // 10
    """The time between temperature readings."""
    delay_ns: Time = 0
    """The time from a reading until the new speed takes effect."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Fill in the default for a key that a stage leaves out."""
        if not isinstance(data, Mapping):
            return data
        expanded = dict(data)
        for name, defaults in _DEFAULT_STAGES.items():
            if isinstance(data.get(name), Mapping):
                expanded[name] = {**defaults, **data[name]}
        return expanded

    @model_validator(mode="after")
    def _limit_can_be_met(self) -> Self:
        if self.limit_c is not None and self.limit_c <= self.ambient_c:
            raise KeyedError("limit", "is not above ambient.", "Raise it.")
        return self


class Floor(Section):
    """A minimum for the site's power, and limits on how fast the power changes."""

    level_w: Watts = 0.0
    """The site burns extra power to stay above this."""
    ramp_down_w: PositiveWatts | None = None
    """The site burns extra power so that it falls by at most this much in a second."""
    ramp_up_w: PositiveWatts | None = None
    """Compute is slowed so that power rises by at most this much in a second."""


class Battery(Section):
    """A battery that smooths the power at the utility's meter."""

    energy_j: Energy
    """The usable capacity. The battery starts half full."""
    power_w: PositiveWatts
    """The highest power of charging and of discharging."""
    efficiency: Share = 0.9
    """The round-trip efficiency."""
    smoothing_ns: Span = 30 * SECOND
    """The battery keeps the meter near the load's mean over about this long."""
    yearly_price: Amount | None = None
    """What it costs in a year. `advise` scales this to price other sizes."""


class Power(Section):
    """Everything that limits or shapes the site's power."""

    cap_w: PositiveWatts | None = None
    """The cap on the site's total power."""
    cap_at: Annotated[Literal["it", "meter"], Word] | None = None
    """What `cap` holds. Default: `it`, the GPUs and nodes. `meter` adds cooling, floor, battery."""
    gpu_limit_w: PositiveWatts | None = None
    """A fixed power limit on each GPU."""
    control: Control = Field(default_factory=Control)
    """The controller of the site's cap: a preset's name, or a mapping."""
    domains: Annotated[tuple[Domain, ...], Field(max_length=64)] = ()
    """Rows, racks or nodes with caps of their own, inside the site's cap."""
    throttle_by_priority: Flag = False
    """Caps slow the lowest priority down to `min_speed` before they slow the next."""
    scatter: Scatter | None = None
    """Phase scattering: delay iterations to keep the jobs out of step."""
    droop: Droop | None = None
    """Voltage droop: a higher load slows all compute, with no delay."""
    cooling: Cooling | None = None
    """Temperatures, cooling power and PUE, and a temperature limit."""
    floor: Floor | None = None
    """A minimum power, and limits on how fast power changes."""
    battery: Battery | None = None
    """A battery that smooths the power at the meter."""
    grid: Grid | None = None
    """The utility's limits, checked at the meter. `{}` gives an example of each."""

    @property
    def meter_differs(self) -> bool:
        """Whether the utility's meter sees anything other than the draw of the GPUs and nodes."""
        return any((self.floor, self.cooling, self.battery))

    @property
    def caps_the_meter(self) -> bool:
        """Whether the site's cap holds something other than the draw of the GPUs and nodes."""
        return self.cap_at == "meter" and self.meter_differs

    @property
    def steady_pue(self) -> float:
        """The power at the meter for each watt of heat, once cooling has caught up."""
        if not self.cooling:
            return 1.0
        return 1 + 1 / self.cooling.cop

    @model_validator(mode="after")
    def _domains_nest(self) -> Self:
        names = [domain.name for domain in self.domains]
        require_distinct_names("domains", enumerate(names))
        for index, domain in enumerate(self.domains):
            if not domain.within:
                continue
            if domain.group:
                cause = "cannot be given beside within."
                raise KeyedError(("domains", index, "group"), cause, "Keep one of them.")
            earlier_names = names[:index]
            if domain.within not in earlier_names:
                cause = f"is {shown(domain.within)}, which is not an earlier domain."
                remedy = suggest(domain.within, earlier_names)
                raise KeyedError(("domains", index, "within"), cause, remedy)
        return self
