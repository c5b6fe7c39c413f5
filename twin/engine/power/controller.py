"""Where a power cap is applied: a process that polls a domain and, after a delay, sets its speed.

The control law is in `policies/power/pi_control.py`. Voltage droop and a temperature limit use the
same process with other settings.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from twin.analysis.signals.breaches import Breaches
from twin.core.time import NEVER
from twin.engine.kernel.events import SENSOR, SPEED, Environment, Process, Timer
from twin.engine.power.domains import PowerDomain
from twin.engine.power.sensor import WindowSensor
from twin.policies.plugins import Plugins
from twin.policies.power.pi_control import Loop, PiControl, Speed, Watts
from twin.scenario.sensor import Sensor

_SETTLED = 1e-8  # a smaller change of speed or state in one poll counts as none
_CAUGHT_UP = 1e-6  # of the loop's scale; a sensor's reading is then the present power
_ROUNDING = 1 + 1e-12


class PowerController:
    """One polled control loop. It sleeps while polling could change nothing."""

    def __init__(self, env: Environment, domain: PowerDomain, loop: Loop, plugins: Plugins) -> None:
        self._env = env
        self.domain = domain
        self._law = PiControl(loop, domain.count, plugins)
        self._commanded = domain.speed
        self._in_transit: deque[tuple[int, Speed]] = deque()  # commands, with when each is due
        self._next_poll = Timer(env, SENSOR)
        self._next_command = Timer(env, SPEED, self._apply_next_command)
        self._can_bind = False
        self._load_is_steady = True
        self._read_ns = 0
        self._read_energy_wns = 0.0
        self._sensor: WindowSensor | None = None
        self._last_state: list[Speed] = []
        self.peak_reading_w: Watts = 0.0  # kept only for a `DomainArray`
        self.end_warmup()
        self.tune(loop)
        env.start(self._run())

    def _run(self) -> Process:
        while True:
            yield self._next_poll
            reading_w = self._read_sensor()
            speed = self._law.poll(reading_w, self._env.now_ns)
            self._command(speed)
            if self._may_sleep():
                self._mean_since_last_read()  # the next mean starts here; `load_changed` wakes it
            else:
                self._next_poll.set(self._poll_ns)

    def _read_sensor(self) -> Watts:
        if self._averages:
            reading_w = self._mean_since_last_read()
        else:
            reading_w = self.domain.power_w()
        if self.domain.count:
            highest_w = float(reading_w.max())
            self.peak_reading_w = max(self.peak_reading_w, highest_w)
            self.breaches.read(self._env.now_ns, highest_w, self.loop.setpoint_w)
        if self._sensor:  # the breaches above are of the true power, which its window would hide
            return self._sensor.read()
        return reading_w

    def _command(self, speed: Speed) -> None:
        """Send a speed to the GPUs. It takes effect after the loop's delay."""
        differs = speed != self._commanded
        if self.domain.count:
            differs = differs.any()
        if not differs:
            return
        self._commanded = speed
        self.has_acted = True
        due_ns = self._env.now_ns + self._delay_ns
        if self._in_transit:
            # If an event has shortened the delay, commands must still arrive in order.
            self._in_transit.append((max(due_ns, self._in_transit[-1][0]), speed))
        elif self._delay_ns:
            self._in_transit.append((due_ns, speed))
            self._next_command.set(self._delay_ns)
        else:
            self.domain.set_speed(speed)

    def _apply_next_command(self) -> None:
        now_ns, speed = self._in_transit.popleft()
        if self._in_transit:
            next_ns, _ = self._in_transit[0]
            self.domain.set_speed(speed, next_ns)
            self._next_command.set(next_ns - now_ns)
        else:
            self.domain.set_speed(speed, NEVER)

    def _mean_since_last_read(self) -> Watts:
        energy_wns = self.domain.energy_wns()
        span_ns = self._env.now_ns - self._read_ns
        if span_ns:
            mean_w = (energy_wns - self._read_energy_wns) / span_ns
        else:
            mean_w = self.domain.power_w()
        self._read_ns = self._env.now_ns
        self._read_energy_wns = energy_wns
        return mean_w

    def _may_sleep(self) -> bool:
        if not self._can_bind:
            return self._is_released()
        return self._load_is_steady and self._has_settled() and self._sensor_has_caught_up()

    def _sensor_has_caught_up(self) -> bool:
        if not self._sensor:
            return True
        lag_w = self._sensor.read() - self.domain.power_w()
        return bool(np.max(abs(lag_w)) < _CAUGHT_UP * self.loop.scale_w)

    def _is_released(self) -> bool:
        """Whether the GPUs are at full speed, and will stay so under the setpoint."""
        return not self._in_transit and bool(np.all(self._commanded == 1)) and self._law.at_rest

    def _has_settled(self) -> bool:
        """Whether this poll changed nothing, so that under a steady load no later one would."""
        before = self._last_state
        remembered = [watts / self.loop.scale_w for watts in self.domain.remembered_w()]
        self._last_state = [self._commanded, *self._law.state, *remembered]
        if len(before) != len(self._last_state) or self.loop.control.custom:
            return False
        changes = [old - new for old, new in zip(before, self._last_state, strict=True)]
        changes.append(self.domain.speed - self._commanded)
        changes += [speed - self._commanded for _, speed in self._in_transit]
        if self.domain.count:
            return all(np.max(abs(change)) < _SETTLED for change in changes)
        return all(abs(change) < _SETTLED for change in changes)

    @property
    def loop(self) -> Loop:
        return self._law.loop

    def can_bind(self) -> bool:
        """Whether the running work could make this controller slow anything."""
        if self.loop.control.custom:
            return True
        over = self.domain.highest_reading_w() > self.loop.setpoint_w * _ROUNDING
        return bool(over.any() if self.domain.count else over)

    def load_changed(self, is_steady: bool) -> None:
        """Wake up, if the new load needs it. The load is steady if no job iterates."""
        self._can_bind = self.can_bind()
        self._load_is_steady = is_steady
        if not self._can_bind:
            self.breaches.end(self._env.now_ns)
        if self._next_poll.is_set:
            return
        if self._sensor:
            self._sensor.expect_poll()
        slept_ns = self._env.now_ns - self._read_ns
        if slept_ns and self.loop.control.thermal_stages_ns:
            self._law.coast(self._mean_since_last_read(), slept_ns)
        if self._can_bind or not self._is_released():
            self._last_state = []
            if self._averages:
                self._mean_since_last_read()
            self._next_poll.set(-self._env.now_ns % self._poll_ns)  # polls keep to their grid

    def tune(self, loop: Loop) -> None:
        """Take new settings, and sleep until the next `load_changed`."""
        if self._next_poll.is_set:
            self._mean_since_last_read()  # the thermal stages are up to date, and must not coast
        self._next_poll.cancel()
        self._law.tune(loop)
        self._poll_ns = loop.control.poll_ns
        self._delay_ns = loop.control.delay_ns
        self._averages = loop.control.sensor == "average"
        sensor = loop.control.sensor
        if not isinstance(sensor, Sensor):
            self._sensor = None
        elif not self._sensor or self._sensor.settings != (sensor, self._poll_ns):
            self._sensor = WindowSensor(self._env, self.domain, sensor, self._poll_ns)
        self.domain.set_min_speed(loop.control.min_speed)

    def coarsen(self, poll_ns: int) -> None:
        """Poll no more often than this. The delay shrinks, so that the total lag stays the same."""
        control = self.loop.control
        added_ns = poll_ns - control.poll_ns
        if added_ns > 0 and not control.custom:
            timing = {"poll_ns": poll_ns, "delay_ns": max(control.delay_ns - added_ns // 2, 0)}
            self.tune(replace(self.loop, control=control.model_copy(update=timing)))
            self._next_poll.set(0)

    def pause(self) -> None:
        """Stop polling and drop the commands in transit, while fast-forwarding sets the speed."""
        self._next_poll.cancel()
        self._next_command.cancel()
        self._in_transit.clear()
        self.breaches.end(self._env.now_ns)
        self.domain.set_speed(self.domain.speed)  # no next change is promised any more

    def resume(self, mean_w: Watts) -> None:
        """Take the state in which this mean load gets the present speed."""
        self._commanded = self.domain.speed
        self._mean_since_last_read()
        if self._sensor:
            self._sensor.start_from(mean_w)
        self._law.resume(mean_w, self._commanded)

    def end_warmup(self) -> None:
        self.peak_reading_w = 0.0
        self.breaches = Breaches()  # of any domain in a `DomainArray`, as the polls read it
        self.has_acted = False
        self._measured_from_ns = self._env.now_ns
        self._warmup_energy_wns = self.domain.energy_wns()

    def mean_w(self) -> Watts:
        """The domain's mean power since the warm-up."""
        span_ns = max(self._env.now_ns - self._measured_from_ns, 1)
        return (self.domain.energy_wns() - self._warmup_energy_wns) / span_ns
