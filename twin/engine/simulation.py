"""One run: it builds the parts, runs the events, and stops."""

from collections.abc import Callable
from functools import partial

from twin.core import interrupt
from twin.core.errors import InputError
from twin.core.time import LONGEST
from twin.engine.billing import Billing
from twin.engine.cluster.failures import NodeFailures
from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.scheduler import Scheduler
from twin.engine.datacenter import Datacenter
from twin.engine.fast_forward.budget import needs_fast_forward
from twin.engine.fast_forward.fleet import FluidFleet
from twin.engine.fast_forward.fluid_job import FluidJob
from twin.engine.fast_forward.sampling import Sampler
from twin.engine.jobs.runner import JobRunner
from twin.engine.jobs.state import StopReason
from twin.engine.jobs.training import Training
from twin.engine.kernel.events import FIRST, MARK
from twin.engine.metrics.site_ledger import SiteLedger
from twin.engine.settings import Settings
from twin.policies.scheduling.admission import PreparedRun
from twin.results.outcomes import Balance
from twin.scenario.events import Conditions
from twin.scenario.scenario import changes, located

Progress = Callable[[float], None]  # is told the share of the run that is done

_PLOTTED_BALANCES = 160  # up to twice as many are kept
# A balance visits every running job, so a large fleet gets fewer of them.
_JOBS_PER_WIDER_GAP = 400
_WIDEST_GAP = 4


class Simulation:
    """One run of a prepared scenario. After `run`, its parts hold the results."""

    def __init__(self, prepared: PreparedRun, settings: Settings) -> None:
        self.prepared = prepared
        self._settings = settings
        scenario = prepared.scenario
        prepared.planner.change(scenario.fabric, scenario.storage)  # undo an earlier run's events
        self.datacenter = Datacenter.build(
            prepared,
            prepared.planner.capacities,
            power_specs=[scenario.power, *(after.power for _, after in changes(scenario))],
            metered_as=scenario.power,
            measured_ns=(scenario.warmup_ns, prepared.expected_ns),
        )
        self.env = self.datacenter.env

        may_lose_work = (
            scenario.failures
            or prepared.preemption
            or prepared.kills_at_time_limit
            or any(job.earlier_attempts for job in prepared.jobs)
        )
        self.ledger = SiteLedger(self.env, prepared.site.gpus, bool(may_lose_work))
        self.sampler: Sampler | None = None
        if needs_fast_forward(prepared, settings):
            fleet = FluidFleet(prepared, self.datacenter, settings)
            self.runner = JobRunner(
                prepared, self.datacenter, self.ledger, partial(FluidJob, fleet)
            )
            self.sampler = Sampler(prepared, self.datacenter, fleet, self.runner.running, settings)
        else:
            self.runner = JobRunner(prepared, self.datacenter, self.ledger, Training)
        self.billing: Billing | None = None
        if prepared.rates:
            self.billing = Billing(prepared.rates, prepared.site, self.datacenter, self.runner)
        pool = NodePool(prepared.site, prepared.spares, self.ledger)
        self.scheduler = Scheduler(
            prepared, self.datacenter, pool, self.runner, self.ledger, self._on_drained
        )

        self.interrupted = False
        self.marks: dict[str, Balance] = {}  # the ledger at "last_submit", "horizon" and "end"
        self.timeline: list[Balance] = []  # the ledger over time, for its plot
        self._timeline_gap_ns = max(
            (prepared.expected_ns - scenario.warmup_ns) // _PLOTTED_BALANCES, 1
        )
        self._schedule_marks()
        self.failures: NodeFailures | None = None
        if scenario.failures:
            self.failures = NodeFailures(
                self.env, prepared, pool, self.scheduler, self.runner, self.ledger, self._stop_soon
            )
        self._schedule_events()

    def run(self, progress: Progress | None = None) -> None:
        """Simulate to the end, or until Ctrl-C."""
        while not self.env.stopped:
            self.env.advance(self._settings.events_per_batch)
            if self.env.now_ns > LONGEST:  # work that slowed down after it was admitted
                error = InputError("is missing, and the run passed 100 years.", "Add a duration.")
                raise located(self.prepared.scenario, ("duration",), error)
            self.datacenter.trace.flush_if_full()
            if progress:
                progress(self._share_done())
            if interrupt.stop_requested() and not self.env.stopped and not self.interrupted:
                self.interrupted = True
                self._stop_soon()
        self._close()

    def _schedule_marks(self) -> None:
        scenario = self.prepared.scenario
        self.env.call_at(scenario.warmup_ns, MARK, self._end_warmup)
        last_submit_ns = max((job.submit_ns for job in self.prepared.jobs), default=0)
        horizon_ns = scenario.duration_ns or last_submit_ns + scenario.scheduler.horizon_ns
        for name, time_ns in (("last_submit", last_submit_ns), ("horizon", horizon_ns)):
            self.env.call_at(max(time_ns, scenario.warmup_ns), MARK, partial(self._mark, name))
        if scenario.duration_ns:
            self.env.call_at(scenario.duration_ns, MARK, self.env.stop)

    def _schedule_events(self) -> None:
        scenario = self.prepared.scenario
        for index, conditions in changes(scenario):
            time_ns = scenario.events[index].at_ns
            self.env.call_at(time_ns, MARK, partial(self._change_conditions, conditions))
        for event in scenario.events:
            if event.pause_ns:
                until_ns = event.at_ns + event.pause_ns
                self.env.call_at(event.at_ns, FIRST, partial(self._pause, until_ns))

    def _change_conditions(self, conditions: Conditions) -> None:
        if conditions.power != self.datacenter.power.spec:
            self.datacenter.trace.set_cap(conditions.power.cap_w)
            self.datacenter.power.change(conditions.power)
            self.scheduler.power_changed()
        if self.prepared.planner.change(conditions.fabric, conditions.storage):
            self.runner.replan()
        if self.sampler:
            self.sampler.conditions_changed(conditions)

    def _pause(self, until_ns: int) -> None:
        self.datacenter.start_gate.pause_until(until_ns)
        if self.sampler:
            self.sampler.step_through_pause()

    def _end_warmup(self) -> None:
        """Forget everything that has been measured so far."""
        self.datacenter.end_warmup()
        self.ledger.end_warmup()
        self.runner.end_warmup()
        for service in self.scheduler.services:
            service.ledger().end_warmup()
        if self.sampler:
            self.sampler.end_warmup()
        if self.billing:
            self.billing.end_warmup()
        self._extend_timeline()

    def _balance(self) -> Balance:
        jobs = {job: training.ledger for job, training in self.runner.running.items()}
        return self.ledger.balance(jobs, [service.ledger() for service in self.scheduler.services])

    def _mark(self, name: str) -> None:
        self.marks[name] = self._balance()

    def _extend_timeline(self) -> None:
        self.timeline.append(self._balance())
        if len(self.timeline) > 2 * _PLOTTED_BALANCES:
            self.timeline = self.timeline[::2]
            self._timeline_gap_ns *= 2
        gaps = min(1 + len(self.runner.running) // _JOBS_PER_WIDER_GAP, _WIDEST_GAP)
        next_ns = self.env.now_ns + gaps * self._timeline_gap_ns
        self.env.call_at(next_ns, MARK, self._extend_timeline)

    def _on_drained(self) -> None:
        if not self.prepared.scenario.duration_ns:
            self.env.stop()

    def _stop_soon(self) -> None:
        self.env.call_at(self.env.now_ns, MARK, self.env.stop)

    def _share_done(self) -> float:
        prepared = self.prepared
        share_of_time = min(self.env.now_ns / prepared.expected_ns, 1)
        if prepared.scenario.duration_ns:
            return share_of_time
        share_of_jobs = len(self.runner.outcomes) / max(len(prepared.requests), 1)
        return (share_of_time + share_of_jobs) / 2

    def _close(self) -> None:
        if not self.ledger.is_measuring:  # the run ended within its warm-up
            self._end_warmup()
        for job in list(self.runner.running):
            self.runner.stop(job, StopReason.END_OF_RUN)
        self.scheduler.waits.close()
        if self.billing:
            self.billing.close()
        self.datacenter.trace.flush()
        final = self._balance()
        reached = {name: self.ledger.in_hindsight(mark) for name, mark in self.marks.items()}
        self.marks = {"last_submit": final, "horizon": final, "end": final, **reached}
        earlier = [balance for balance in self.timeline if balance.time_ns < final.time_ns]
        self.timeline = [*map(self.ledger.in_hindsight, earlier), final]
