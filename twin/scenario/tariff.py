"""The `tariff` section: the price of energy, the demand charge, and the grid's carbon intensity."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from twin.core.errors import InputError, shown, suggest
from twin.core.units import Dimension, exactly
from twin.scenario import scalars
from twin.scenario.fields import MOST_AMOUNT, Amount, KeyedError, Section, Text, conflict_error
from twin.scenario.paths import locate_file_field

KWH_PER_UNIT = {"kWh": 1, "MWh": 1000}
GRAMS_PER_UNIT = {
    "g": Decimal(1),
    "kg": Decimal(1000),
    "t": Decimal(10**6),
    "lb": Decimal("453.59237"),
    "lbs": Decimal("453.59237"),
}
CARBON_INTENSITY = Dimension(
    noun="a carbon intensity",
    units={"g/kWh": 1},
    spellings={
        f"{mass}{gas}/{energy.lower()}": grams / kwh
        for mass, grams in GRAMS_PER_UNIT.items()
        for gas in ("", "co2", "co2e", "co2eq")
        for energy, kwh in KWH_PER_UNIT.items()
    },
    remedy='Write a number and one of g/kWh, kg/MWh or lb/MWh, such as "{n} g/kWh".',
)
_HOURS_IN_A_DAY = 24


@cache
def _zones_by_lower_case() -> dict[str, str]:
    # "localtime" is this computer's own zone, so another computer would give other results.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


def _read_zone(value: object) -> str:
    zones = _zones_by_lower_case()
    typed = scalars.read_text(value).lower().replace(" ", "_")
    if typed in zones:
        return zones[typed]
    cause = f"is {shown(value)}, which is not a time zone."
    same_city = [name for lower, name in zones.items() if lower.endswith(f"/{typed}")]
    example = next(iter(same_city), "Europe/Berlin")
    raise InputError(cause, f"Give its name in the IANA database, such as {example}.")


def _read_energy_unit(value: object) -> str:
    for unit in KWH_PER_UNIT:
        if str(value).strip().lower() == unit.lower():
            return unit
    cause = f"is {shown(value)}, which is not a unit that prices are given for."
    raise InputError(cause, suggest(value, KWH_PER_UNIT))


Zone = Annotated[str, BeforeValidator(_read_zone)]
Price = Annotated[
    float, Field(ge=-MOST_AMOUNT, le=MOST_AMOUNT), BeforeValidator(scalars.read_number)
]
Intensity = Annotated[
    float,
    BeforeValidator(scalars.quantity_reader(CARBON_INTENSITY, allow_zero=True)),
    PlainSerializer(lambda amount: exactly(amount, CARBON_INTENSITY)),
]


class RateFile(Section):
    """The keys that name a file of prices or carbon intensities, and say what to read in it."""

    file: Path | None = None
    """A table of values over time, as a market or a grid operator publishes it."""
    column: Text | None = None
    """The file's column of values, if it has several."""
    where: dict[Text, Text] | None = None
    """Read only the rows that have these values in these columns, such as `{PriceArea: DK1}`."""
    timezone: Zone | None = None
    """The zone of the file's times without an offset. Default: its header's, or the site's."""

    def _require_one_source(self, key: str, is_given: bool) -> None:
        if not self.file and not is_given:
            raise InputError(f"needs either {key} or file.", "Give one of them.")
        for file_key in RateFile.model_fields:
            if is_given and getattr(self, file_key):
                raise conflict_error(file_key, key)


class EnergyPrice(RateFile):
    """The price of energy: flat, by the hour of the day, or from a file."""

    prices: tuple[Price, ...] | None = None
    """Instead of `file`: one price, or 24 by local hour. Short form: `energy: PRICE` or a list."""
    per: Annotated[Literal["kWh", "MWh"], BeforeValidator(_read_energy_unit)] | None = None
    """The energy that a price is for. Default: what the file's header says, or else `kWh`."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """A price, or a list of them, stands for `{prices: [...]}`."""
        if not isinstance(data, Mapping):
            _refuse_bare_file_name(data)
            if not isinstance(data, list | tuple):
                scalars.read_number(data)  # so that an error names the key that the user wrote
            data = {"prices": data}
        if isinstance(data.get("prices"), str | int | float):
            return {**data, "prices": [data["prices"]]}
        return data

    @field_validator("file", mode="before")
    @classmethod
    def _locate_file(cls, name: object, info: ValidationInfo) -> object:
        return locate_file_field(name, ("tariff", "energy", "file"), info)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        self._require_one_source("prices", self.prices is not None)
        if self.prices is not None and len(self.prices) not in (1, _HOURS_IN_A_DAY):
            remedy = "Give one price, or 24: one for each hour from midnight on."
            raise InputError(f"has {len(self.prices)} prices.", remedy)
        return self


class Carbon(RateFile):
    """The carbon intensity of the grid's energy: flat, or from a file."""

    intensity_g_per_kwh: Intensity | None = Field(None, alias="intensity")
    """Instead of `file`: one intensity. Short form: `carbon: 400 g/kWh`."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """An intensity alone stands for `{intensity: ...}`."""
        if isinstance(data, Mapping):
            return data
        _refuse_bare_file_name(data)
        return {"intensity": data}

    @field_validator("file", mode="before")
    @classmethod
    def _locate_file(cls, name: object, info: ValidationInfo) -> object:
        return locate_file_field(name, ("tariff", "carbon", "file"), info)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        self._require_one_source("intensity", self.intensity_g_per_kwh is not None)
        return self


def _refuse_bare_file_name(value: object) -> None:
    if isinstance(value, str) and value.lower().endswith((".csv", ".parquet")):
        raise InputError(f"is {shown(value)}, the name of a file.", f"Write {{file: {value}}}.")


class Tariff(Section):
    """What the power at the meter costs, in the currency of `cluster.price`, and what it emits."""

    energy: EnergyPrice | None = None
    """The price of a kWh: a number, 24 numbers by local hour, or `{file: NAME, per: MWh}`."""
    demand: Amount | None = None
    """The charge for each kW of a month's highest mean over a quarter of an hour."""
    carbon: Carbon | None = None
    """The carbon intensity: such as `400 g/kWh`, or `{file: NAME}`."""

    @property
    def has_prices(self) -> bool:
        return self.energy is not None or self.demand is not None

    @model_validator(mode="after")
    def _gives_something(self) -> Self:
        if not (self.has_prices or self.carbon):
            raise KeyedError(
                "energy", "is missing.", "Give at least one of energy, demand and carbon."
            )
        return self
