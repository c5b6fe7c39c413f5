"""Refuse a run that would take days of computing, which is nearly always a slip in a unit."""

from collections.abc import Iterator
from typing import NamedTuple

from twin.core.errors import InputError
from twin.core.time import LONGEST, SECOND
from twin.engine.settings import DEFAULT_SETTINGS
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.plain_data import KeyPath
from twin.scenario.power import Power
from twin.scenario.scenario import changes, located

# Each of these is some hours of computing.
MOST_ITERATIONS = 2 * 10**9
MOST_POLLS = 2 * 10**9
MOST_PREFETCHED = 2 * 10**9
MOST_SERVICE_STEPS = 10**8
MOST_FAILURES = 10**7
_SETTLING_NS = 60 * SECOND  # that a loop goes on polling after a steady load has changed


class Need(NamedTuple):
    """The events of one kind that a run would take, and the key that decides their number."""

    keys: KeyPath
    events: int
    most: int
    what: str
    remedy: str


def require_feasible(prepared: PreparedRun) -> None:
    """Raise an `InputError` if the run would pass one of the limits."""
    if _span_ns(prepared) > LONGEST:
        error = InputError("is missing, and the work would last over 100 years.", "Add a duration.")
        raise located(prepared.scenario, ("duration",), error)
    for need in _needs(prepared):
        if need.events > need.most:
            count = int(float(f"{need.events:.2g}"))
            cause = f"would take about {count:,} {need.what}; the limit is {need.most:,}."
            raise located(prepared.scenario, need.keys, InputError(cause, need.remedy))


def _needs(prepared: PreparedRun) -> Iterator[Need]:
    scenario = prepared.scenario
    span_ns = _span_ns(prepared)
    longer = "Check its unit. Lengthen it, or shorten the run."
    if scenario.detail == "step":
        remedy = 'Use "detail: auto", or shorten the run.'
        iterations = prepared.expected_iterations
        yield Need(("detail",), iterations, MOST_ITERATIONS, "stepped iterations", remedy)
    remedy = "Lower data.prefetch. A few batches hide the reads."
    yield Need(("jobs",), _prefetched(prepared), MOST_PREFETCHED, "reads ahead", remedy)
    polled_ns = min(_polled_ns(prepared) + _paused_ns(prepared), span_ns)
    for keys, poll_ns in _polls(scenario.power):
        yield Need(("power", *keys, "poll"), polled_ns // poll_ns, MOST_POLLS, "polls", longer)
    for index, after in changes(scenario):
        left_ns = min(polled_ns, span_ns - scenario.events[index].at_ns)
        for _, poll_ns in _polls(after.power):
            remedy = "Lengthen the poll that holds after it, or shorten the run."
            yield Need(("events", index), left_ns // poll_ns, MOST_POLLS, "polls", remedy)
    for index, service in enumerate(scenario.services):
        for keys, gap_ns in (
            (("scheduler", "step"), scenario.scheduler.step_ns),
            (("services", index, "demand", "every"), service.demand.every_ns),
        ):
            yield Need(keys, span_ns // gap_ns, MOST_SERVICE_STEPS, "steps of a service", longer)
    failures = scenario.failures
    if failures and failures.node_mtbf_ns:
        cycle_ns = failures.node_mtbf_ns + failures.detection_ns + failures.repair_ns
        count = prepared.site.node_count * span_ns // cycle_ns
        yield Need(("failures", "node_mtbf"), count, MOST_FAILURES, "node failures", longer)


def _span_ns(prepared: PreparedRun) -> int:
    """The run's duration, or else the time that its work and its pauses take."""
    return prepared.scenario.duration_ns or prepared.expected_ns + _paused_ns(prepared)


def _paused_ns(prepared: PreparedRun) -> int:
    """The time for which pauses hold up jobs. Loops go on polling through it."""
    if not prepared.expected_iterations:
        return 0
    paused_ns = 0
    resumed_ns = 0
    for event in sorted(prepared.scenario.events, key=lambda event: event.at_ns):
        if event.pause_ns and event.at_ns < prepared.expected_ns + paused_ns:
            end_ns = max(event.at_ns + event.pause_ns, resumed_ns)
            paused_ns += end_ns - max(event.at_ns, resumed_ns)
            resumed_ns = end_ns
    return paused_ns


def _prefetched(prepared: PreparedRun) -> int:
    """The batches that fill the buffers of all the jobs' data loaders."""
    return sum(job.profile.data.batches_ahead for job in prepared.jobs if job.profile.data)


def _polled_ns(prepared: PreparedRun) -> int:
    """Loops poll while iterations are stepped, and for a while after other jobs start and end."""
    iterating_ns = 0
    steady_loads = len(prepared.scenario.services)
    for request in prepared.requests_to_run:
        if prepared.jobs[request.id].profile.iterates:
            iterating_ns += request.run_ns
        else:
            steady_loads += 1
    polled_ns = min(iterating_ns + steady_loads * _SETTLING_NS, prepared.expected_ns)
    if prepared.scenario.detail == "step":
        return polled_ns
    stepped = DEFAULT_SETTINGS.step_all_up_to
    return polled_ns * stepped // max(prepared.expected_iterations, stepped)


def _polls(power: Power) -> Iterator[tuple[KeyPath, int]]:
    if power.cap_w:
        yield ("control",), power.control.poll_ns
    for index, domain in enumerate(power.domains):
        yield ("domains", index, "control"), domain.control.poll_ns
    if power.droop:
        yield ("droop",), power.droop.poll_ns
    if power.cooling and power.cooling.limit_c is not None:
        yield ("cooling",), power.cooling.poll_ns
