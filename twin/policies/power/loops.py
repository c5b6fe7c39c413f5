"""The control loops that a scenario's `power` section asks for, and the nodes of each domain."""

from typing import Any

from twin.core import masks
from twin.models.facility.cooling import sensed_rises_k
from twin.policies.power.pi_control import Loop, Speed
from twin.scenario.cluster import Gpu
from twin.scenario.power import Control, Cooling, Droop, Power
from twin.scenario.site import Site

NO_CAP_W = 1e30
_MIN_SPEED = 0.01  # so that jobs always make some progress
_MIN_THERMAL_SPEED = 0.2  # as a cap's default
_PROPORTIONAL = Control(integral_gain=0, min_speed=_MIN_SPEED)


def site_loops(power: Power, site: Site, ever_capped: bool) -> dict[str, Loop]:
    """The loops that act on the whole site. A cap that only an event sets needs its loop too."""
    loops = {}
    if ever_capped:
        cap_w = power.cap_w or NO_CAP_W
        loops["cap"] = Loop(cap_w, cap_w, power.control)
    if power.droop:
        loops["droop"] = _droop_loop(power.droop, site)
    if power.cooling and power.cooling.limit_c is not None:
        loops["cooling"] = _temperature_loop(power.cooling, power.cooling.limit_c, site)
    return loops


def _droop_loop(droop: Droop, site: Site) -> Loop:
    """Speed falls in proportion to the draw above idle."""
    control = _PROPORTIONAL.model_copy(update={"gain": droop.slowdown, "poll_ns": droop.poll_ns})
    range_w = busy_w(site) - site.idle_w
    return Loop(site.idle_w, range_w or 1.0, control)


def _temperature_loop(cooling: Cooling, limit_c: float, site: Site) -> Loop:
    """A temperature is a mix of lagged powers, so its limit is a cap with an error in kelvin."""
    stages = (cooling.chip, cooling.coolant, cooling.room)
    rises_k = sensed_rises_k(cooling)
    total_k = sum(rises_k) or 1e-9
    per_kelvin_w = busy_w(site) / total_k
    settings = {
        "gain": cooling.gain,
        "min_speed": _MIN_THERMAL_SPEED,
        "poll_ns": cooling.poll_ns,
        "delay_ns": cooling.delay_ns,
        "thermal_stages_ns": tuple(stage.time_ns for stage in stages),
    }
    return Loop(
        setpoint_w=(limit_c - cooling.ambient_c) * per_kelvin_w,
        scale_w=per_kelvin_w,
        control=_PROPORTIONAL.model_copy(update=settings),
        mix=tuple(rise_k / total_k for rise_k in rises_k),
    )


def limited_speed(gpu: Gpu, limit_w: float | None) -> float:
    """The speed at which a computing GPU draws its limit."""
    if not limit_w or limit_w >= gpu.compute_power_w:
        return 1.0
    swing_w = gpu.compute_power_w - gpu.communication_power_w
    share = (limit_w - gpu.communication_power_w) / swing_w
    return max(float(share ** (1 / gpu.power_exponent)), _MIN_SPEED)


def work_rate(speed: Speed, memory_bound: Any) -> Speed:
    """The rate of compute at a clock speed, if this share of it takes as long at any speed.

    >>> work_rate(0.25, memory_bound=0.5)
    0.4
    """
    return speed / (1 - memory_bound + memory_bound * speed)


def domain_nodes(power: Power, site: Site) -> list[list[range]]:
    """For each item of `power.domains`, the nodes of each of its domains."""
    by_group = dict(zip((group.name for group in site.groups), group_nodes(site), strict=True))
    by_name: dict[str, list[range]] = {}
    for kind in power.domains:
        if kind.within:
            parents = by_name[kind.within]
        elif kind.group:
            parents = [by_group[kind.group]]
        else:
            parents = [range(site.node_count)]
        domains = []
        for parent in parents:
            size = kind.nodes_each or len(parent)
            domains += [parent[start : start + size] for start in range(0, len(parent), size)]
        by_name[kind.name] = domains
    return list(by_name.values())


def group_nodes(site: Site) -> list[range]:
    """The nodes of each of the site's groups."""
    ranges = []
    first = 0
    for group in site.groups:
        ranges.append(range(first, first + (group.nodes or 0)))
        first = ranges[-1].stop
    return ranges


def idle_w(site: Site, nodes: range) -> float:
    """What these nodes draw with every GPU idle."""
    total_w = 0.0
    for group, own in zip(site.groups, group_nodes(site), strict=True):
        assert group.gpu and group.gpus_per_node and group.node_power_w is not None
        node_w = group.node_power_w + group.gpus_per_node * group.gpu.idle_power_w
        shared = range(max(own.start, nodes.start), min(own.stop, nodes.stop))
        total_w += node_w * len(shared)
    return total_w


def busy_w(site: Site) -> float:
    """What the site draws with every GPU computing."""
    rises = (kind.gpus * (kind.gpu.compute_power_w - kind.gpu.idle_power_w) for kind in site.kinds)
    return site.idle_w + sum(rises)


def mask_of(nodes: range) -> int:
    return masks.span(nodes.start, len(nodes))
