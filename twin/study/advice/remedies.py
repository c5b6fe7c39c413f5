"""The remedies that fit a run's ledger and power verdict. Only a simulation says if they help."""

from collections.abc import Iterator
from typing import Any

from twin.core.time import SECOND
from twin.core.units import POWER, RATE, TIME, exactly, roughly
from twin.results.summary import UNSTABLE_VERDICTS
from twin.results.tidy import Summary
from twin.scenario.catalog import CATALOG
from twin.scenario.scenario import Scenario
from twin.scenario.site import Site
from twin.study.advice.layouts import auto_layout_settings
from twin.study.advice.remedy import Remedy
from twin.study.advice.run_facts import RunFacts
from twin.study.advice.site_remedies import site_remedies
from twin.study.advice.training_remedies import training_remedies

_POLICIES = ("backfill", "priority_backfill", "constraint_aware", "sjf")
_SCATTER_METHODS = ("gate", "detune", "slots")
# Each rate of `storage`, its name in a title, and the ledger classes that it can shorten.
_STORAGE_RATES = (
    ("read", "shared reads", ("data_wait", "restart")),
    ("write", "shared writes", ("checkpoint",)),
    ("per_node", "each node's storage rate", ("data_wait", "checkpoint", "restart")),
)

# How far each remedy goes. A larger change shows a clearer gain, and is harder to make.
_FIRST_PREFETCH = 2  # batches, for a loader that reads none ahead
_NODES_PER_SPARE = 100  # for a cluster that has no spares
_POWER_LIMIT_FACTOR = 1.1
_GAIN_DIVISOR = 4
_FAST_LOOP_NS = SECOND // 10  # the delay and poll of a cap loop in the nodes themselves


def find_remedies(scenario: Scenario, summary: Summary, goal: str) -> list[Remedy]:
    """List the remedies that fit a run. Those that need nothing bought come first, to win ties."""
    facts = RunFacts(scenario, summary)
    if goal == "swing":
        found = list(_power_swing(facts))
    else:
        found = [
            *_checkpoints(facts),
            *_data_loading(facts),
            *training_remedies(facts),
            *_storage(facts),
            Remedy("layout", "use the fastest parallel layout", auto_layout_settings(facts)),
            *_fabric(facts),
            *_scheduling(facts),
            *_failures(facts),
            *_throttling(facts),
        ]
    if goal == "wait":
        found += site_remedies(facts)
    changes = [remedy for remedy in found if remedy.settings]
    return sorted(changes, key=lambda remedy: bool(remedy.needs))


def _checkpoints(facts: RunFacts) -> Iterator[Remedy]:
    if not facts.loses_time_to("checkpoint", "lost_work", "restart"):
        return
    sharded = {}
    in_background = {}
    optimal: dict[str, Any] = {}
    for key, checkpoint in facts.sections("checkpoint").items():
        if checkpoint["mode"] == "single":
            sharded[f"{key}.mode"] = "sharded"
        if not checkpoint.get("async"):
            in_background[f"{key}.async"] = True
        if checkpoint.get("every") != "optimal":
            if "every_iterations" in checkpoint:
                optimal[f"{key}.every_iterations"] = None
            optimal[f"{key}.every"] = "optimal"
    yield Remedy("sharding", "shard the checkpoints", sharded)
    yield Remedy("async", "write checkpoints in the background", in_background)
    if facts.scenario.failures:  # without failures, the optimum is never to checkpoint
        yield Remedy("interval", "checkpoint at the optimal interval", optimal)


def _data_loading(facts: RunFacts) -> Iterator[Remedy]:
    deeper = {}
    balanced = {}
    for key, data in facts.sections("data").items():
        loads_within_the_step = data.get("workers", 0 if "cpu" in data else None) == 0
        if data.keys() & {"read", "preset", "cpu"} and not loads_within_the_step:
            deeper[f"{key}.prefetch"] = max(2 * data["prefetch"], _FIRST_PREFETCH)
        costs_vary = data["cost_cv"] or "costs" in data
        if costs_vary and not data["balanced"]:
            balanced[f"{key}.balanced"] = True
    if facts.loses_time_to("data_wait"):
        yield Remedy("prefetch", "read more batches ahead", deeper)
    if facts.loses_time_to("straggler"):
        yield Remedy("balancing", "balance the samples across GPUs by their cost", balanced)


def _storage(facts: RunFacts) -> Iterator[Remedy]:
    if facts.get("storage.network") == "fabric":
        title = "take storage traffic off the fabric"
        yield Remedy("network", title, {"storage.network": "own"}, "a storage network")
    for name, description, ledger_classes in _STORAGE_RATES:
        key = f"storage.{name}"
        bytes_per_s = facts.get(key)
        if bytes_per_s and facts.loses_time_to(*ledger_classes):
            speedup = max(facts.speedup_for(each) for each in ledger_classes)
            faster = roughly(bytes_per_s * speedup, RATE).replace(",", "")
            yield Remedy(name, f"raise {description} to {faster}", {key: faster}, "faster storage")


def _fabric(facts: RunFacts) -> Iterator[Remedy]:
    if not facts.loses_time_to("communication") or not _uses_fabric(facts):
        return
    yield from _placement(facts)
    ratios = ("fabric.oversubscription", "fabric.pod_oversubscription")
    non_blocking = {key: 1 for key in ratios if facts.get(key) > 1}
    yield Remedy("uplinks", "remove the oversubscription", non_blocking, "more uplinks")
    if facts.scenario.fabric.degraded:
        yield Remedy("mending", "repair the degraded links", {"fabric.degraded": None}, "repairs")
    key, bytes_per_s = _link_rate(facts.scenario)
    doubled = f"{bytes_per_s * 2 * 8 / 1e9:.10g} Gb/s"
    yield Remedy("links", f"raise the links to {doubled}", {key: doubled}, "a faster network")


def _uses_fabric(facts: RunFacts) -> bool:
    """Tell whether any job's communication depends on the fabric, and is not a fixed time."""
    return any(
        keys[-1:] == ("model",) or getattr(value, "collectives", None)
        for keys, value in facts.values.items()
    )


def _placement(facts: RunFacts) -> Iterator[Remedy]:
    settings: dict[str, Any] = {"scheduler.placement": "topology"}
    pinned = [index for index, job in enumerate(facts.scenario.jobs) if job.nodes]
    for index in pinned:
        settings[facts.dotted(("jobs", index, "nodes"))] = None
    if pinned:
        yield Remedy("placement", "unpin jobs and place them by the fabric's topology", settings)
    elif facts.scenario.scheduler.placement != "topology":
        yield Remedy("placement", "place jobs by the fabric's topology", settings)


def _link_rate(scenario: Scenario) -> tuple[str, float]:
    """Find the key that sets the rate of the fabric's links, and that rate in bytes per second."""
    fabric = scenario.fabric
    if fabric.link_bytes_per_s:
        return "fabric.link", fabric.link_bytes_per_s
    if fabric.nic_bytes_per_s:
        return "fabric.nic", fabric.nic_bytes_per_s
    kinds = Site.of(scenario.cluster).kinds
    return "fabric.nic", max(CATALOG[kind.gpu.base].nic_bytes_per_s for kind in kinds)


def _scheduling(facts: RunFacts) -> Iterator[Remedy]:
    jobs = facts.summary["jobs"]
    has_queue = jobs["waited"] or jobs["unstarted"] or facts.loses_time_to("reserved")
    if not has_queue:
        return
    scheduler = facts.scenario.scheduler
    needs = "another scheduler than Slurm's" if scheduler.policy == "slurm" else ""
    for policy in _POLICIES:
        if policy != scheduler.policy:
            yield Remedy("policy", f"schedule by {policy}", {"scheduler.policy": policy}, needs)
    if scheduler.placement == "spread":
        yield Remedy("placement", "pack jobs onto few nodes", {"scheduler.placement": "packed"})
    cluster = facts.scenario.cluster
    if cluster.pools and len(cluster.pools) > 1 and not cluster.groups:
        merged = {"cluster.pools": None, "cluster.nodes": cluster.node_count}
        for keys in facts.values:
            if keys[-1:] == ("pool",) and keys[0] in ("jobs", "services"):
                merged[facts.dotted(keys)] = None
        yield Remedy("pools", "merge the pools", merged)


def _failures(facts: RunFacts) -> Iterator[Remedy]:
    failures = facts.scenario.failures
    if not failures or not facts.loses_time_to("lost_work", "restart", "down"):
        return
    delays = ["detection", "restart"]
    if not failures.file:  # a fault log has its own repair times
        delays.append("repair")
    for name in delays:
        key = f"failures.{name}"
        delay_ns = facts.get(key)
        if delay_ns:
            half = exactly(delay_ns // 2, TIME)
            yield Remedy(name, f"cut {name} to {half}", {key: half}, f"faster {name}")
    if facts.loses_time_to("stranded"):
        spares = 2 * failures.spares
        if spares == 0:
            spares = max(facts.scenario.cluster.node_count // _NODES_PER_SPARE, 1)
        yield Remedy("spares", f"keep {spares} of the nodes spare", {"failures.spares": spares})


def _throttling(facts: RunFacts) -> Iterator[Remedy]:
    if not facts.loses_time_to("throttle"):
        return
    if facts.get("power.scatter"):
        yield Remedy("scatter", "stop scattering the phases", {"power.scatter": None})
    elif facts.power_verdict != "calm":
        yield from _power_swing(facts)
    limits = {}
    for keys, limit_w in facts.values.items():
        if keys[:1] == ("power",) and keys[-1] in ("cap", "gpu_limit"):
            raised_w = float(f"{_POWER_LIMIT_FACTOR * limit_w:.3g}")
            limits[facts.dotted(keys)] = exactly(raised_w, POWER)
    title = f"raise the power limits to {', '.join(limits.values())}"
    yield Remedy("cap", title, limits, "more power")


def _power_swing(facts: RunFacts) -> Iterator[Remedy]:
    if facts.power_verdict == "unknown":
        return
    loops = facts.sections("control")
    if not facts.get("power.cap"):  # the site's loop has nothing to hold
        loops.pop("power.control", None)
    faster: dict[str, Any] = {}
    gentler = {}
    for key, loop in loops.items():
        for name in ("delay", "poll"):
            if loop[name] > _FAST_LOOP_NS:
                faster[f"{key}.{name}"] = exactly(_FAST_LOOP_NS, TIME)
        if loop["thermal_stages"]:
            faster[f"{key}.thermal_stages"] = []
        for name in ("gain", "integral_gain"):
            if loop[name] and "custom" not in loop:
                gentler[f"{key}.{name}"] = loop[name] / _GAIN_DIVISOR
    yield Remedy("cap loop", "make the cap loop fast", faster, "a cap loop in the nodes")
    if facts.power_verdict in UNSTABLE_VERDICTS:
        yield Remedy("gain", "lower the cap loop's gain", gentler)
    for method in _SCATTER_METHODS:
        if method != facts.get("power.scatter.method"):
            settings = {"power.scatter": {"method": method}}
            yield Remedy("scatter", f"scatter the phases by {method}", settings)
