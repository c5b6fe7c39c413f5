"""A whole scenario: its sections, the rules between them, and how it is loaded and stored."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from twin.core.errors import InputError, shown, suggest
from twin.core.gc_tuning import rarely_collected
from twin.scenario import resolved
from twin.scenario.cluster import Cluster
from twin.scenario.document import Document
from twin.scenario.events import Change, Conditions, Event, apply_events
from twin.scenario.fabric import Fabric, with_racks
from twin.scenario.failures import Failures
from twin.scenario.fields import (
    Date,
    KeyedError,
    Section,
    Span,
    Text,
    Time,
    Whole,
    Word,
    require_distinct_names,
    validated,
)
from twin.scenario.goal import Goal, Purpose
from twin.scenario.jobs import MAX_JOBS, Job, Profile, check_dependencies
from twin.scenario.paths import find_scenario
from twin.scenario.plain_data import KeyPath
from twin.scenario.power import Power
from twin.scenario.scheduler import Scheduler
from twin.scenario.service import Service
from twin.scenario.site_rules import (
    DEFAULT_QOS,
    Account,
    Maintenance,
    Qos,
    check_accounts,
    check_preemption,
    without_nulls,
)
from twin.scenario.storage import Storage
from twin.scenario.tariff import Tariff, Zone
from twin.scenario.trace import Trace
from twin.scenario.workload import Kind, Workload
from twin.scenario.yaml_writer import to_yaml

VERSION = 1
_SEED_LIMIT = 1e30  # that of any number; a seed is only hashed


class Scenario(Section):
    """A datacenter and the work that it is given: the validated input of a simulation.

    Make one with `twin.load`, and run it with `twin.run`. A scenario is frozen; `replace` makes a
    variant of it.

    Its attributes are the keys of the file, which docs/scenario-reference.md lists. The name of a
    quantity ends in its unit, so the key `power.cap` is the attribute `power.cap_w`, in watts.
    Times are whole nanoseconds.

    >>> import twin
    >>> scenario = twin.load("phase-lock")
    >>> scenario.cluster.node_count
    128
    >>> scenario.power.cap_w
    900000.0
    """

    version: Annotated[Whole, Field(ge=1, le=VERSION)] = VERSION
    """The version of the file format."""
    name: Text = "scenario"
    """The scenario's name in reports. Default: the file's name."""
    question: Annotated[Text, Field(max_length=300)] | None = None
    """What the scenario is to answer. Reports open with it."""
    goal: Annotated[Goal, Word] | None = None
    """What `compare`, `sweep` and `advise` rank by, unless `--goal` says. Default: `throughput`."""
    seed: Annotated[Whole, Field(lt=_SEED_LIMIT)] = 0
    """The seed of every random draw."""
    start_date: Date | None = None
    """The day at whose midnight the run starts. Finish dates and the `tariff` use it."""
    timezone: Zone | None = None
    """The site's time zone, such as `Europe/Berlin`, for the `tariff` and a `sacct` export.
    Default: UTC."""
    duration_ns: Span | None = None
    """The length of the run. Default: until no batch job can run any more."""
    warmup_ns: Time = 0
    """Time at the start that is left out of utilization, the ledger, power and iterations."""
    detail: Annotated[Literal["auto", "step"], Word] = "auto"
    """`step` simulates every iteration. `auto` fast-forwards long runs."""
    cluster: Cluster
    """The GPUs, nodes and pools."""
    fabric: Fabric = Field(default_factory=Fabric, validate_default=True)
    """The network. Default: a non-blocking fat tree."""
    storage: Storage = Field(default_factory=Storage)
    """The shared storage. Default: never a bottleneck."""
    power: Power = Field(default_factory=Power)
    """Power caps, cooling and mitigations. Default: no cap."""
    tariff: Tariff | None = None
    """The price of power, and its carbon. Default: no bill."""
    failures: Failures | None = None
    """Node failures. Default: none."""
    scheduler: Scheduler = Field(default_factory=Scheduler)
    """How jobs are ordered and placed. Default: first in, first out."""
    accounts: Annotated[dict[Text, Account], BeforeValidator(without_nulls)] | None = None
    """Groups of users, with their fair shares and limits."""
    qos: Annotated[dict[Text, Qos], BeforeValidator(without_nulls)] | None = None
    """Qualities of service, with their priorities and limits."""
    maintenance: Annotated[tuple[Maintenance, ...], Field(max_length=100_000)] = ()
    """Times in which nodes start no job."""
    jobs: tuple[Job, ...] = ()
    """Batch jobs, listed one by one."""
    services: tuple[Service, ...] = ()
    """Real-time work, such as inference, whose demand cannot wait."""
    trace: Trace | None = None
    """Batch jobs from a job history."""
    workload: Workload | None = None
    """Batch jobs drawn at random."""
    events: Annotated[tuple[Event, ...], Field(max_length=10_000)] = ()
    """Changes during the run."""
    calibrated: dict[Text, Text] | None = None
    """The keys that `twin calibrate` fitted, each with the measurements that it used."""

    _document: Document = PrivateAttr()
    _changes: list[Change] = PrivateAttr()

    def replace(self, overrides: Mapping[str, object]) -> "Scenario":
        """Return a copy of this scenario with some values replaced, as `--set` does.

        Each key of `overrides` is a dotted key of the file. A list item goes by its index or its
        name, as in `jobs.0.gpus` or `jobs.llm.gpus`. Each value is written as in the file, so a
        quantity is text with a unit. None removes a key.

        The copy is validated again. If it is not valid, `InputError` names the override.

        >>> import twin
        >>> scenario = twin.load("phase-lock")
        >>> variant = scenario.replace({"power.cap": "1.5 MW", "seed": 7})
        >>> variant.power.cap_w, variant.seed
        (1500000.0, 7)
        >>> scenario.replace({"power.cap": None}).power.cap_w is None
        True
        """
        return from_document(self._document.overridden(overrides))

    @field_validator("fabric")
    @classmethod
    def _fill_in_racks(cls, fabric: Fabric, info: ValidationInfo) -> Fabric:
        cluster = info.data.get("cluster")  # absent if it is not valid
        return with_racks(fabric, cluster) if cluster else fabric

    @model_validator(mode="after")
    def _has_work_and_an_end(self) -> Self:
        if not (self.jobs or self.trace or self.workload or self.services):
            remedy = "Add jobs, a trace, a workload or services."
            raise InputError("gives the cluster no work.", remedy)
        if self.duration_ns is None:
            self._require_work_that_ends()
        elif self.warmup_ns >= self.duration_ns:
            raise KeyedError("warmup", "leaves nothing to measure.", "Keep it below duration.")
        return self

    def _require_work_that_ends(self) -> None:
        remedy = 'Add a duration to the scenario, such as "duration: 24 h".'
        if not (self.jobs or self.trace or self.workload):
            raise KeyedError("services", "never end, so the run would not end.", remedy)
        if self.workload and not self.workload.span_ns:
            raise KeyedError("workload", "has no span, so its jobs would never stop.", remedy)
        for index, job in enumerate(self.jobs):
            if not (job.iterations or job.duration_ns or job.tokens):
                cause = "has neither iterations nor a duration, so the run would not end."
                raise KeyedError(("jobs", index), cause, remedy)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if sum(job.count or 1 for job in self.jobs) > MAX_JOBS:
            raise KeyedError("jobs", f"has over {MAX_JOBS:,} jobs.", "Check their counts.")
        require_distinct_names("jobs", enumerate(job.name for job in self.jobs))
        copy_names = ((index, name) for index, job in enumerate(self.jobs) for name in job.names)
        require_distinct_names("jobs", copy_names)
        require_distinct_names("services", enumerate(service.name for service in self.services))
        return self

    @model_validator(mode="after")
    def _pools_exist(self) -> Self:
        self._require_known_pools(("jobs",), self.jobs)
        self._require_known_pools(("services",), self.services)
        if self.workload:
            self._require_known_pools(("workload", "kinds"), self.workload.kinds)
        return self

    def _require_known_pools(self, keys: KeyPath, items: Iterable[Job | Service | Kind]) -> None:
        pools = self.cluster.pools or {}
        for index, item in enumerate(items):
            _require_known((*keys, index, "pool"), item.pool, pools, "cluster.pools")

    @model_validator(mode="after")
    def _named_nodes_exist(self) -> Self:
        last_node = self.cluster.node_count - 1
        named = {
            "jobs": [job.nodes for job in self.jobs],
            "maintenance": [entry.nodes for entry in self.maintenance],
        }
        for key, node_lists in named.items():
            for index, nodes in enumerate(node_lists):
                if nodes and max(nodes) > last_node:
                    cause = f"names node {max(nodes)}, which does not exist."
                    raise KeyedError((key, index, "nodes"), cause, f"Count from 0 to {last_node}.")
        return self

    @model_validator(mode="after")
    def _rules_name_what_exists(self) -> Self:
        check_accounts(self.accounts or {})
        check_preemption(self.qos or {})
        check_dependencies(self.jobs)
        known_qos = [DEFAULT_QOS, *(self.qos or {})]
        # A QOS that is both preempted and used by jobs is no misspelling, and needs no entry.
        preempted = {other for qos in (self.qos or {}).values() for other in qos.preempts}
        known_qos += sorted(preempted.intersection(profile.qos for _, profile in profiles(self)))
        for keys, profile in profiles(self):
            _require_known((*keys, "qos"), profile.qos, known_qos, "qos")
            if self.accounts:
                _require_known((*keys, "account"), profile.account, self.accounts, "accounts")
        for name, pool in (self.cluster.pools or {}).items():
            _require_known(("cluster", "pools", name, "qos"), pool.qos, known_qos, "qos")
        for name, qos in (self.qos or {}).items():
            for other in qos.preempts:
                _require_known(("qos", name, "preempts"), other, known_qos, "qos")
        return self

    @model_validator(mode="after")
    def _optimal_intervals_have_failures(self) -> Self:
        if self.failures:
            return self
        for keys, profile in profiles(self):
            if profile.checkpoint and profile.checkpoint.every_ns == "optimal":
                cause = "is optimal, but without failures there is no optimal interval."
                remedy = 'Add failures, such as "failures: {node_mtbf: 150 d}", or give a time.'
                raise KeyedError((*keys, "checkpoint", "every"), cause, remedy)
        return self

    @model_validator(mode="after")
    def _fabric_fits_the_nodes(self) -> Self:
        nodes = self.cluster.node_count
        fabric = self.fabric
        if fabric.kind == "hypercube" and nodes.bit_count() != 1:
            cause = f"is hypercube, but {nodes} nodes are not a power of two."
            raise KeyedError(("fabric", "kind"), cause, "Change the kind or the number of nodes.")
        if fabric.kind == "torus" and (not fabric.shape or math.prod(fabric.shape) != nodes):
            cause = f"must multiply to the {nodes} nodes of the torus."
            raise KeyedError(("fabric", "shape"), cause, "For 24 nodes, say, write [4, 6].")
        return self

    @model_validator(mode="after")
    def _events_apply(self) -> Self:
        start = first_conditions(self)
        self._changes = apply_events(start, self.events)
        return self


def _require_known(keys: KeyPath, name: str | None, known: Collection[str], section: str) -> None:
    if name is not None and name not in known:
        cause = f"is {shown(name)}, which is not one of {section}."
        raise KeyedError(keys, cause, suggest(name, known))


def load(source: str | Path, overrides: Mapping[str, object] | None = None) -> Scenario:
    """Read a scenario file, a run folder's scenario, or a bundled scenario by its name.

    `overrides` replaces values by dotted key, as in `{"jobs.llm.gpus": 16}`; None removes a key.
    `twin.load` does the same, and also finds the plugins that the scenario names.
    """
    document = Document.read(find_scenario(source))
    return from_document(document.overridden(overrides or {}))


@rarely_collected()
def from_document(document: Document) -> Scenario:
    """Validate a document as a scenario. The scenario keeps the document: see `document_of`."""
    _require_known_version(document)
    scenario = validated(Scenario, document)
    if "name" not in scenario.model_fields_set:
        scenario = scenario.model_copy(update={"name": document.path.stem})
    scenario._document = document
    return scenario


def _require_known_version(document: Document) -> None:
    """This comes before validation, which would blame a newer file's keys instead."""
    if not isinstance(document.data, dict):
        return
    version = document.data.get("version")
    if str(version).strip() not in ("None", str(VERSION), f"{VERSION}.0"):
        cause = f"is {shown(version)}, but this twin reads version {VERSION}."
        raise document.error(("version",), InputError(cause, "Upgrade twin, or correct it."))


def document_of(scenario: Scenario) -> Document:
    """Return the document that a scenario was validated from, with its overrides applied."""
    return scenario._document


def located(scenario: Scenario, keys: KeyPath, error: InputError) -> InputError:
    """Add the file, line and key to an error that was found after loading."""
    return scenario._document.error(keys, error)


def purpose_of(scenario: Scenario) -> Purpose:
    """Return the question and the goal that a scenario states."""
    return Purpose(scenario.question, scenario.goal)


def fills_a_feed(scenario: Scenario) -> bool:
    """Whether a scenario asks what fits behind a cap at the meter. Its queue is then intended."""
    return scenario.goal == "swing" and scenario.power.caps_the_meter


def first_conditions(scenario: Scenario) -> Conditions:
    """Return the conditions that hold before any event."""
    return Conditions(fabric=scenario.fabric, storage=scenario.storage, power=scenario.power)


def changes(scenario: Scenario) -> list[Change]:
    """List the events that set something, in order of time, with the conditions after each."""
    return scenario._changes


def profiles(scenario: Scenario) -> Iterator[tuple[KeyPath, Profile]]:
    """Yield the profile of each listed job, of the trace and of each kind, with its keys."""
    for index, job in enumerate(scenario.jobs):
        yield ("jobs", index), job
    if scenario.trace:
        yield ("trace", "profile"), scenario.trace.profile
    if scenario.workload:
        for index, kind in enumerate(scenario.workload.kinds):
            yield ("workload", "kinds", index, "profile"), kind.profile


def resolved_yaml(scenario: Scenario) -> str:
    """Write a scenario with its defaults and catalog figures, so that it runs the same later."""
    data = resolved.section_data(scenario.model_copy(update={"jobs": ()}))
    data["cluster"] = resolved.cluster_data(scenario.cluster)
    data["fabric"] = resolved.fabric_data(scenario.fabric, scenario.cluster)
    if scenario.jobs:
        data["jobs"] = resolved.job_lines(scenario.jobs)
    return to_yaml({key: value for key, value in data.items() if value not in ((), {})})
