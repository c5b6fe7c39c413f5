"""A real power sensor: the mean of a window, held from one update to the next."""

import math
from bisect import bisect_right

from twin.core.time import SECOND
from twin.engine.kernel.events import SENSOR, Environment, Timer
from twin.engine.power.domains import PowerDomain
from twin.policies.power.pi_control import Watts
from twin.scenario.sensor import Sensor

_SHORTEST_WINDOW_NS = SECOND // 1000  # a shorter one is lost in the rounding of the energy


class WindowSensor:
    """The readings that one controller's polls get from a `Sensor`.

    A reading is a difference of the domain's energy, which is noted only at the instants that some
    poll will need. While the controller sleeps it is noted at each change of load, and power counts
    as even in between.
    """

    def __init__(self, env: Environment, domain: PowerDomain, spec: Sensor, poll_ns: int) -> None:
        self._env = env
        self._domain = domain
        self.settings = (spec, poll_ns)
        self._window_ns = max(spec.window_ns, _SHORTEST_WINDOW_NS)
        self._poll_ns = poll_ns
        self._update_ns = spec.update_ns or poll_ns
        # A sensor keeps its own time. With this offset, a poll finds a reading that is half an
        # update old on average, as it would if the two clocks drifted.
        self._offset_ns = math.gcd(spec.update_ns, poll_ns) // 2 if spec.update_ns else 0
        self._timer = Timer(env, SENSOR, self._note_and_go_on)
        self._until_ns = 0  # the next poll; without it, the timer stops
        self.start_from(domain.power_w())

    def start_from(self, power_w: Watts) -> None:
        """Forget the past, and take it to have had this power."""
        now_ns = self._env.now_ns
        reach_ns = self._window_ns + self._update_ns
        energy_wns = self._domain.energy_wns()
        self._times_ns = [now_ns - reach_ns, now_ns]
        self._energies_wns = [energy_wns - power_w * float(reach_ns), energy_wns]

    def expect_poll(self) -> None:
        """Follow the power until the next poll."""
        self._until_ns = self._env.now_ns + self._poll_ns
        self._note_and_go_on()

    def read(self) -> Watts:
        """The mean of the window that ended at the latest update."""
        self.expect_poll()
        end_ns = self._latest_update_ns(self._env.now_ns)
        energy_wns = self._energy_at(end_ns) - self._energy_at(end_ns - self._window_ns)
        return energy_wns / self._window_ns

    def _note_energy(self) -> None:
        now_ns = self._env.now_ns
        times_ns = self._times_ns
        if now_ns == times_ns[-1]:
            return
        times_ns.append(now_ns)
        self._energies_wns.append(self._domain.energy_wns())
        half = len(times_ns) // 2
        if times_ns[half] < now_ns - self._window_ns - self._update_ns:
            del times_ns[:half]
            del self._energies_wns[:half]

    def _note_and_go_on(self) -> None:
        self._note_energy()
        now_ns = self._env.now_ns
        window_end_ns = self._next_read_update_ns(now_ns)
        window_start_ns = self._next_read_update_ns(now_ns + self._window_ns) - self._window_ns
        next_ns = min(window_end_ns, window_start_ns)
        if next_ns < self._until_ns:
            self._timer.set(next_ns - now_ns)

    def _latest_update_ns(self, time_ns: int) -> int:
        return time_ns - (time_ns - self._offset_ns) % self._update_ns

    def _next_read_update_ns(self, after_ns: int) -> int:
        """The first update after this time that a poll will read."""
        update_ns = self._latest_update_ns(after_ns) + self._update_ns
        poll_ns = update_ns + -update_ns % self._poll_ns
        return self._latest_update_ns(poll_ns)

    def _energy_at(self, time_ns: int) -> Watts:
        index = bisect_right(self._times_ns, time_ns) - 1
        before_ns = self._times_ns[index]
        before_wns = self._energies_wns[index]
        if before_ns == time_ns:
            return before_wns
        share = (time_ns - before_ns) / (self._times_ns[index + 1] - before_ns)
        return before_wns + share * (self._energies_wns[index + 1] - before_wns)
