"""The power floor, the cooling and the battery, each alone against its closed form."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from twin.models.facility.battery import BatteryStage
from twin.models.facility.cooling import CoolingStage
from twin.models.facility.floor import FloorStage
from twin.scenario.power import Battery, Cooling, Floor


def test_the_floor_ramps_the_draw_down_to_its_level():
    floor = FloorStage(Floor.model_validate({"level": "500 W", "ramp_down": "200 W"}))
    draws_w = [floor.step(load_w, 1) for load_w in (1000, 100, 100, 100, 900)]
    assert draws_w == [1000, 800, 600, 500, 900]


def test_cooling_starts_in_equilibrium_and_draws_the_heat_over_its_cop():
    cooling = CoolingStage(Cooling.model_validate({"cop": 4}), busy_w=1000)
    assert cooling.step(1000, 1) == 1250
    chip_coolant_room_c = cooling.temperatures_c(np.array(cooling.heat_flows_w))
    assert chip_coolant_room_c == approx([20 + 10 + 15 + 26, 20 + 10 + 15, 20 + 10])


def test_the_chip_follows_a_step_of_load_with_its_time_constant():
    cooling = CoolingStage(Cooling.model_validate({"chip": {"time": "2 s"}}), busy_w=1000)
    cooling.step(1000, 1)
    cooling.step(0, 2)
    assert cooling.heat_flows_w[0] == approx(1000 / math.e)


def test_the_battery_keeps_to_its_power_and_loses_energy_only_while_charging():
    spec = Battery.model_validate({"energy": "1 kWh", "power": "300 W", "efficiency": 0.9})
    battery = BatteryStage(spec)
    assert battery.step(1000, 1) == 1000
    assert battery.step(2000, 1) == 1700
    assert battery.step_loss_j == 0
    assert battery.step(100, 1) == 400
    assert battery.step_loss_j == approx(30)


@given(
    steps=st.lists(st.tuples(st.floats(1, 5000), st.floats(1e-3, 300)), min_size=1, max_size=60),
    efficiency=st.floats(0.5, 1),
)
def test_a_battery_gives_no_more_than_it_took(steps, efficiency):
    spec = Battery.model_validate({"energy": "20 kJ", "power": "2 kW", "efficiency": efficiency})
    battery = BatteryStage(spec)
    given_j = 0.0
    taken_j = 0.0
    for load_w, seconds in steps:
        supplied_w = load_w - battery.step(load_w, seconds)
        given_j += max(supplied_w, 0) * seconds
        taken_j += max(-supplied_w, 0) * seconds
        held_j = 10_000 + efficiency * taken_j - given_j  # it starts half full
        assert -1e-6 <= held_j <= 20_000 + 1e-6
        assert abs(supplied_w) <= 2000 + 1e-6
