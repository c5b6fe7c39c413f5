"""Everything that running jobs share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twin.engine.flows.links import Links
from twin.engine.kernel.events import Environment
from twin.engine.metrics.power_trace import PowerTrace
from twin.engine.power.meter import Meter
from twin.engine.power.start_gate import StartGate
from twin.engine.power.system import PowerSystem
from twin.engine.site_load import SiteLoad
from twin.network.sharing import Link
from twin.policies.power.loops import busy_w
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.power import Power


@dataclass(frozen=True, slots=True)
class Datacenter:
    """The shared parts of one simulation: its clock, its links and its power."""

    env: Environment
    seed: int
    links: Links
    meter: Meter
    power: PowerSystem
    start_gate: StartGate
    load: SiteLoad
    trace: PowerTrace

    @classmethod
    def build(
        cls,
        prepared: PreparedRun,
        capacities: Mapping[Link, float],
        power_specs: Sequence[Power],
        metered_as: Power,
        measured_ns: tuple[int, int],
    ) -> "Datacenter":
        """Build an empty datacenter.

        `power_specs` has the settings at the start and after each event. `metered_as` says what
        stands between the nodes and the utility. `measured_ns` is the span that should count.
        """
        env = Environment()
        site = prepared.site
        meter = Meter(env, site.idle_w)
        trace = PowerTrace(meter, metered_as, busy_w(site), *measured_ns)
        power = PowerSystem(meter, site, power_specs, prepared.plugins, trace.swing_losses)
        has_pauses = any(event.pause_ns for event in prepared.scenario.events)
        return cls(
            env=env,
            seed=prepared.scenario.seed,
            links=Links(env, capacities),
            meter=meter,
            power=power,
            start_gate=StartGate(power.spec.scatter, has_pauses),
            load=SiteLoad(site, power, trace.stretches),
            trace=trace,
        )

    @property
    def jobs_were_coupled(self) -> bool:
        """Whether one job's timing has acted on another's, through power, scattering or a link."""
        return self.power.has_acted or bool(self.start_gate.scatterer) or self.links.contended

    def end_warmup(self) -> None:
        self.trace.end_warmup()
        self.power.end_warmup()
        self.links.end_warmup()
