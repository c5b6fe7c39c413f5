"""A controller's `sensor`: what it reads when it polls."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from twin.core.errors import InputError, shown, suggest
from twin.scenario.fields import Section, Time, Word, folded

# NVML's reference for nvmlDeviceGetPowerUsage gives the window, for Ampere (except GA100) and
# later. The update period was measured on an H200, by benchmarks/fit_silicon.py.
_PRESETS = {"nvml": {"window": "1 s", "update": "100 ms"}}
_IDEAL_SENSORS = ("instant", "average")


class Sensor(Section):
    """A power sensor that reports the mean of a window, and holds it until its next update."""

    base: Annotated[Literal["instant", "nvml"], Word] | None = None
    """A preset that gives the other keys their defaults. `nvml` is 1 s, updated every 100 ms."""
    window_ns: Time = 0
    """A reading is the mean power over this long. It lags by half of that."""
    update_ns: Time = 0
    """The time between new readings. 0 gives a new one at every poll."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Fill in the preset's settings. A name alone stands for `{base: NAME}`."""
        if isinstance(data, str):
            if folded(data) not in _PRESETS:
                cause = f"is {shown(data)}, which is not a sensor."
                raise InputError(cause, suggest(data, [*_IDEAL_SENSORS, *_PRESETS]))
            data = {"base": data}
        if not isinstance(data, Mapping):
            return data
        return {**_PRESETS.get(str(folded(data.get("base"))), {}), **data}


def _read_sensor(given: object) -> object:
    if folded(given) in _IDEAL_SENSORS:
        return folded(given)
    return Sensor.model_validate(given)


SensorChoice = Annotated[Literal["instant", "average"] | Sensor, BeforeValidator(_read_sensor)]
