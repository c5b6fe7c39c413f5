"""Before a run: the `power` section must suit the site's hardware, after each event too."""

from collections.abc import Iterator

from twin.core.errors import InputError, first_few, shown, suggest
from twin.core.units import POWER, roughly
from twin.policies.plugins import Plugins
from twin.policies.power.loops import NO_CAP_W, busy_w, domain_nodes, idle_w, limited_speed
from twin.scenario.plain_data import KeyPath
from twin.scenario.power import Control, Power
from twin.scenario.scenario import Scenario, changes, located
from twin.scenario.site import Site

Faults = Iterator[tuple[KeyPath, InputError]]  # each with its keys under `power`


def check_power(scenario: Scenario, plugins: Plugins) -> None:
    """Raise an `InputError` for the first power setting that no run could follow."""
    site = Site.of(scenario.cluster)
    groups = [group.name for group in site.groups]
    for index, domain in enumerate(scenario.power.domains):
        if domain.group and domain.group not in groups:
            cause = f"is {shown(domain.group)}, which is not a group."
            error = InputError(cause, suggest(domain.group, groups))
            raise located(scenario, ("power", "domains", index, "group"), error)
    for keys, error in _faults(scenario.power, site, plugins):
        raise located(scenario, ("power", *keys), error)
    for index, after in changes(scenario):
        for keys, error in _faults(after.power, site, plugins):
            dotted_key = ".".join(map(str, ("power", *keys)))
            raise located(scenario, ("events", index, "set"), error.at("", dotted_key))


def service_limit_warnings(scenario: Scenario) -> list[str]:
    """Warn if a GPU limit can lower what services draw, since twin knows no cost for that."""
    powers = [scenario.power, *(after.power for _, after in changes(scenario))]
    limit_w = min((power.gpu_limit_w for power in powers if power.gpu_limit_w), default=None)
    if not limit_w:
        return []
    site = Site.of(scenario.cluster)
    speeds = {}
    for service in scenario.services:
        nodes = site.allowed(service.pool, service.gpu)
        gpus = [kind.gpu for kind in site.kinds if kind.nodes & nodes]
        speed = min((limited_speed(gpu, limit_w) for gpu in gpus), default=1)
        if speed < 1:
            speeds[service.name] = speed
    if not speeds:
        return []
    return [
        f"power.gpu_limit lowers the power of services ({first_few(speeds)}), but twin does not"
        " slow serving, so the saving shows no cost in throughput or latency. A limit of"
        f" {roughly(limit_w, POWER)} slows training to {min(speeds.values()):.0%} of full speed."
        " Give each service the demand that it has under the limit."
    ]


def _faults(power: Power, site: Site, plugins: Plugins) -> Faults:
    idle_reading_w = site.idle_w * (power.steady_pue if power.caps_the_meter else 1)
    yield from _cap_faults((), power.cap_w, idle_reading_w, power.control, plugins)
    for index, domains in enumerate(domain_nodes(power, site)):
        kind = power.domains[index]
        most_idle_w = max(idle_w(site, nodes) for nodes in domains)
        yield from _cap_faults(("domains", index), kind.cap_w, most_idle_w, kind.control, plugins)
    yield from _floor_faults(power, site)
    yield from _gpu_limit_faults(power, site)


def _cap_faults(
    keys: KeyPath, cap_w: float | None, least_w: float, control: Control, plugins: Plugins
) -> Faults:
    only_measures = not (control.gain or control.integral_gain or control.custom)
    if cap_w and cap_w < least_w and not only_measures:
        cause = f"is {roughly(cap_w, POWER)}, below the idle power of {roughly(least_w, POWER)}."
        yield (*keys, "cap"), InputError(cause, "No throttling can meet it. Raise the cap.")
    if control.custom and control.custom not in plugins:
        remedy = "Code that a scenario names runs only if you allow it; see twin run --help."
        yield (*keys, "control", "custom"), InputError("has not been loaded.", remedy)


def _floor_faults(power: Power, site: Site) -> Faults:
    cap_w = power.cap_w or NO_CAP_W
    what = "the cap"
    if power.caps_the_meter and power.cooling:
        cap_w /= power.steady_pue
        what = "what the cap leaves after cooling"
    most_w = min(busy_w(site), cap_w)
    if power.floor and power.floor.level_w > most_w:
        if most_w < cap_w:
            what = "the most that the site can draw"
        cause = f"is {roughly(power.floor.level_w, POWER)}, above {what}, {roughly(most_w, POWER)}."
        yield ("floor", "level"), InputError(cause, "Lower the floor.")


def _gpu_limit_faults(power: Power, site: Site) -> Faults:
    limit_w = power.gpu_limit_w
    if not limit_w:
        return
    for gpu in (kind.gpu for kind in site.kinds):
        least_w = gpu.communication_power_w if gpu.power_exponent else gpu.compute_power_w
        if limit_w <= least_w and limit_w < gpu.compute_power_w:
            cause = (
                f"is {roughly(limit_w, POWER)}, but a computing {gpu.base} draws over"
                f" {roughly(least_w, POWER)} at any speed."
            )
            yield ("gpu_limit",), InputError(cause, "Raise it, or change the GPU's power levels.")
