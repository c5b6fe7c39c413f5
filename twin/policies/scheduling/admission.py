"""Before a run: what each job asks of the scheduler, and which jobs can never be given it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from twin.core import masks
from twin.core.errors import InputError, counted, first_few
from twin.core.time import LONGEST, NEVER, SECOND
from twin.core.units import seconds
from twin.models.job_plan import JobPlan
from twin.models.job_planner import JobPlanner
from twin.models.jobs import Job
from twin.models.tariff import Rates
from twin.network.topology import FabricLayout
from twin.policies.placement.domains import Domains
from twin.policies.placement.kinds import fastest_first
from twin.policies.placement.locality import Locality
from twin.policies.placement.packing import Request, all_free
from twin.policies.placement.spares import Spares, choose_spares
from twin.policies.plugins import Plugins
from twin.policies.rules.accounts import Accounts
from twin.policies.rules.limits import JobLimits, SiteLimits, most_gpus_of_one_job
from twin.policies.rules.preemption import PreemptionRules
from twin.policies.scheduling.estimates import requested_ns
from twin.scenario.scenario import Scenario, changes, located
from twin.scenario.site import Placement, Site

_ALWAYS_COMPUTING = (1.0, 0.0, 0.0)
_NO_LIMITS = JobLimits((), None, None)


class PreparedRun:
    """A scenario that is ready to simulate: its site, its jobs, and their requests.

    `jobs` has those that are submitted within the run. Each that can ever fit has a request, whose
    id is its index in `jobs`. `submitted` and `rejected` count them, without the traced jobs that
    never ran: those only hold a place in the queue.
    """

    def __init__(
        self,
        scenario: Scenario,
        layout: FabricLayout,
        jobs: Sequence[Job],
        warnings: Sequence[str],
        plugins: Plugins,
        rates: Rates | None = None,
    ) -> None:
        self.scenario = scenario
        self.rates = rates
        self.plugins = plugins
        self.warnings = list(warnings)
        self.site = Site.of(scenario.cluster)
        self.planner = JobPlanner(scenario, self.site, layout)
        self.locality = Locality(self.planner.routes)
        self._kinds = fastest_first(self.site)
        self._on_empty_cluster = cache(self._place_on_each_kind)
        self.jobs = self._within_duration(jobs)
        self.accounts = Accounts(scenario)
        # A replay of recorded starts has none of the site's rules, since the record shows them.
        self.has_rules = scenario.scheduler.policy != "recorded"
        self.kills_at_time_limit = self.has_rules and bool(scenario.scheduler.kill_at_time_limit)
        self.over_time_limit_ns = scenario.scheduler.over_time_limit_ns or 0
        self._limits = SiteLimits(self.accounts)
        self._has_limits = bool(scenario.accounts or scenario.qos)
        self.preemption: PreemptionRules | None = None
        if self.has_rules and scenario.scheduler.preemption:
            spec = scenario.scheduler.preemption
            self.preemption = PreemptionRules(spec, self.accounts, self.jobs)
        rule = self.locality.placer(scenario.scheduler.placement)
        domains = Domains(self.planner.routes, rule)
        self.align = domains.aligner(self.jobs)
        self.placer = domains.placer(self.jobs)
        self._best_domains = Domains(self.planner.routes, self.locality.at_best)
        self._check_scheduler(jobs)
        self.spares = self._choose_spares()

        self.requests: list[Request] = []
        self.submitted = sum(job.withdrawn_ns is None for job in self.jobs)
        self.rejected = 0
        self.expected_iterations = 0
        self.expected_checkpoints = 0
        self._last_end_ns = 0  # if no job waited
        self._gpu_ns = 0
        self._admit_jobs()
        # Only a guess, for spacing samples and plots.
        work_ns = max(self._last_end_ns, self._gpu_ns // self.site.gpus, 1)
        self.expected_ns = scenario.duration_ns or work_ns

    @property
    def requests_to_run(self) -> list[Request]:
        """The requests without those that only hold a place in the queue."""
        return [each for each in self.requests if self.jobs[each.id].withdrawn_ns is None]

    def plan(self, job: Job, placement: Placement, planner: JobPlanner | None = None) -> JobPlan:
        """What a job will do on these GPUs, under the run's present conditions or a planner's."""
        gpus = job.size_on(placement)
        if not job.profile.iterates:
            work_ns = job.work_ns(gpus)
            return JobPlan(0, work_ns, work_ns)  # no iterations, and all tail
        _, ideal = self._ideal(job, gpus)
        return (planner or self.planner).of(job, placement, ideal or placement, gpus)

    def limits_of(self, job: Job) -> JobLimits:
        if self.has_rules and (self._has_limits or job.throttle):
            return self._limits.of(job)
        return _NO_LIMITS

    def _longest_allowed_ns(self, job: Job) -> int | None:
        """The longest time limit that the job's pool, QOS and account allow."""
        of_pool_ns = self.accounts.pool_named(job.pool).time_limit_ns
        limit = self.limits_of(job).time
        if limit:
            return min(limit.most, of_pool_ns or NEVER)
        return of_pool_ns

    def time_limit_ns(self, job: Job) -> int | None:
        return requested_ns(job) or self._longest_allowed_ns(job)

    def _within_duration(self, jobs: Sequence[Job]) -> list[Job]:
        end_ns = self.scenario.duration_ns
        within = [job for job in jobs if end_ns is None or job.submit_ns < end_ns]
        if len(within) < len(jobs):
            late = counted(len(jobs) - len(within), "job")
            self.warnings.append(f"Left out {late} submitted after the run's duration.")
        return within

    def _check_scheduler(self, jobs: Sequence[Job]) -> None:
        scenario = self.scenario
        spec = scenario.scheduler
        if spec.policy == "recorded" and all(job.recorded_start_ns is None for job in jobs):
            error = InputError(
                "is recorded, but no job has a recorded start.",
                "Give a trace with start times, such as a sacct export, or choose another policy.",
            )
            raise located(scenario, ("scheduler", "policy"), error)
        powers = [scenario.power, *(after.power for _, after in changes(scenario))]
        if spec.power_aware and not any(power.cap_w or power.domains for power in powers):
            self.warnings.append("scheduler.power_aware holds nothing back, since there is no cap.")
        if spec.estimates == "requested":
            self._check_time_limits(jobs)

    def _check_time_limits(self, jobs: Sequence[Job]) -> None:
        without = [job.name for job in jobs if not self.time_limit_ns(job)]
        if not without:
            return
        if self.scenario.scheduler.policy == "slurm":
            self.warnings.append(
                f"Backfill knows the true run time of {counted(len(without), 'job')} with no time"
                f" limit ({first_few(without)}). Real Slurm does not."
            )
            return
        if len(without) == len(jobs):
            error = InputError(
                "is requested, but no job or pool has a time limit.",
                "Add time_limit to them, or choose learned or exact.",
            )
            raise located(self.scenario, ("scheduler", "estimates"), error)
        self.warnings.append(
            f"Run times are learned for {counted(len(without), 'job')} with no time limit"
            f" ({first_few(without)})."
        )

    def _choose_spares(self) -> Spares:
        failures = self.scenario.failures
        if not failures or not failures.spares:
            return Spares()
        spares = choose_spares(self.site, failures.spares, self.jobs, self.scenario.services)
        for kind in spares.kinds_without():
            self.warnings.append(
                f"No spare is of the kind of node {masks.first(kind.nodes)}"
                f" ({kind.gpus_per_node} × {kind.gpu.base}). A spare replaces only its own kind."
            )
        return spares

    def _ideal(self, job: Job, gpus: int) -> tuple[Request, Placement | None]:
        """A request that has only the job's constraints, and its best placement, if it has any.

        The request prefers the kinds of node on which the job's iterations are shortest.
        """
        constraints, placements = self._on_empty_cluster(job.pool, job.profile.gpu, job.nodes, gpus)
        if not placements:
            return constraints, None
        if job.profile.model:
            align = self._best_domains.on_empty_cluster
            placements = [align(job, each, constraints, ~self.spares.home) for each in placements]
        if len(placements) == 1 or not job.profile.iterates:
            return constraints, placements[0]
        ranked = sorted(placements, key=lambda each: self.planner.best_iteration_ns(job, each))
        kinds = dict.fromkeys([*map(constraints.kind_of, ranked), *constraints.kinds])
        return constraints._replace(kinds=tuple(kinds)), ranked[0]

    def _place_on_each_kind(
        self, pool: str | None, gpu: str | None, pins: tuple[int, ...] | None, gpus: int
    ) -> tuple[Request, list[Placement]]:
        """A request that has only these constraints, and its best placement on each kind."""
        allowed = self.site.allowed(pool, gpu)
        nodes = sum(1 << node for node in pins) if pins else allowed
        kinds = tuple(
            (kind.gpus_per_node, kind.nodes & nodes) for kind in self._kinds if kind.nodes & nodes
        )
        constraints = Request(0, 0, 0, (), nodes, kinds, pinned=bool(pins))
        if pins and len(kinds) > 1:  # a job runs on one kind of node
            return constraints, []
        place = self.locality.at_best
        free = all_free(self.site)
        within = allowed & ~self.spares.home
        placements = [place(free, constraints, gpus, within & of_kind) for _, of_kind in kinds]
        return constraints, [placement for placement in placements if placement]

    def _admit_jobs(self) -> None:
        rejected = defaultdict(list)
        for index, job in enumerate(self.jobs):
            request = self._request(index, job)
            if request:
                self.requests.append(request)
            elif job.withdrawn_ns is None:
                self.rejected += 1
                rejected[self._why_rejected(job)].append(job.name)
        for reason, names in rejected.items():
            jobs = counted(len(names), "job")
            self.warnings.append(f"Rejected {jobs} ({first_few(names)}): {reason}.")

    def _request(self, index: int, job: Job) -> Request | None:
        """The job's request, with each of its sizes that can run; None if none can."""
        end_ns = self.scenario.duration_ns
        allowed_ns = self._longest_allowed_ns(job)
        limit_ns = requested_ns(job) or allowed_ns
        size_limit = self.limits_of(job).gpus
        estimates: list[tuple[int, int]] = []
        duty = _ALWAYS_COMPUTING
        for gpus in job.sizes:
            at_this_size, ideal = self._ideal(job, gpus)
            if not ideal or (size_limit and gpus > most_gpus_of_one_job(size_limit)):
                continue
            plan = None
            if job.profile.iterates:
                plan = self.planner.planned(job, ideal, gpus)
                run_ns = plan.alone_ns
            else:
                run_ns = min(job.work_ns(gpus), NEVER)
            if limit_ns and self.kills_at_time_limit:
                run_ns = min(run_ns, limit_ns + self.over_time_limit_ns)
            simulated_ns = min(run_ns, end_ns - job.submit_ns) if end_ns else run_ns
            asked_ns = limit_ns if self.kills_at_time_limit else requested_ns(job)
            if allowed_ns and (asked_ns or simulated_ns) > allowed_ns:
                continue
            if end_ns is None and run_ns > LONGEST:
                raise self._too_long(job)
            if not estimates:  # this is the largest size, at which the job is expected to run
                constraints = at_this_size
                if job.withdrawn_ns is None:
                    self._last_end_ns = max(self._last_end_ns, job.submit_ns + run_ns)
                    self._gpu_ns += gpus * run_ns
                    if plan:
                        self._expect_iterations(plan, simulated_ns)
                if plan and self.scenario.scheduler.power_aware:
                    duty = _duty(plan)
            estimates.append((gpus, run_ns))
        if not estimates:
            return None
        return Request(
            index,
            job.submit_ns,
            job.profile.priority,
            tuple(estimates),
            constraints.nodes,
            constraints.kinds,
            constraints.pinned,
            duty=duty,
            time_limit_ns=limit_ns,
            rank=self._rank(index, job),
        )

    def _rank(self, index: int, job: Job) -> int:
        if self.preemption and job.withdrawn_ns is None:  # a job that never ran preempts nobody
            return self.preemption.of(index).rank
        return 0

    def _expect_iterations(self, plan: JobPlan, simulated_ns: int) -> None:
        iterations = min(plan.iterations, simulated_ns // plan.period_ns)
        self.expected_iterations += iterations
        if plan.checkpoints:
            self.expected_checkpoints += iterations // plan.checkpoints.interval(plan.period_ns)

    def _too_long(self, job: Job) -> InputError:
        cause = f"hold {job.name}, which would run for over 100 years."
        error = InputError(cause, "Shorten it, or give the scenario a duration.")
        return located(self.scenario, ("jobs",), error)

    def _why_rejected(self, job: Job) -> str:
        gpu = job.profile.gpu
        site = self.site
        _, smallest_placement = self._ideal(job, job.sizes[-1])
        if smallest_placement:
            return self._broken_limit(job)
        if job.nodes:
            return "the pinned nodes are too small, of mixed kinds, or not in the pool"
        if job.pool is not None and job.pool not in site.pools:
            return f'there is no pool "{job.pool}"'
        where = f'pool "{job.pool}"' if job.pool else "the cluster"
        allowed = site.allowed(job.pool, gpu)
        most = max(site.gpus_in(allowed & ~self.spares.home & kind.nodes) for kind in site.kinds)
        reason = f"{where} has only {counted(most, f'{gpu} GPU' if gpu else 'GPU')}"
        if len(site.kinds) > 1:
            reason += " of one kind"
        if allowed & self.spares.home:
            reason += " besides the spares"
        return reason

    def _broken_limit(self, job: Job) -> str:
        _, size_limit, time_limit = self.limits_of(job)
        if size_limit and job.sizes[-1] > most_gpus_of_one_job(size_limit):
            return f"{size_limit.key} is {size_limit.most:,}"
        allowed_ns = self._longest_allowed_ns(job)
        assert allowed_ns
        if time_limit and time_limit.most == allowed_ns:
            return f"{time_limit.key} is {seconds(allowed_ns / SECOND)}"
        return f'pool "{job.pool}" has a time limit of {seconds(allowed_ns / SECOND)}'


def _duty(plan: JobPlan) -> tuple[float, float, float]:
    """The shares of computing, communicating and waiting, rounded so that like jobs stay alike."""
    computing = round(plan.compute_ns / plan.period_ns, 4)
    waiting = round(plan.stalled_ns / plan.period_ns, 4)
    return computing, max(1 - computing - waiting, 0), waiting
