"""Charges each job, and the services, for their own draw at the rates of the time."""

from collections import defaultdict

from twin.analysis.bill import Charge
from twin.core.time import NEVER, SECOND
from twin.engine.datacenter import Datacenter
from twin.engine.jobs.runner import JobRunner
from twin.engine.jobs.training import Training
from twin.engine.kernel.events import MARK
from twin.models.tariff import Rates
from twin.policies.power.loops import group_nodes, mask_of
from twin.scenario.site import Placement, Site, gpus_of


class Billing:
    """The accounts of the jobs and of the services, from the end of the warm-up on.

    Each pays for its GPUs, and for their share of their nodes. The accounts are settled whenever
    a rate changes, so all the energy in one settlement has one price.
    """

    def __init__(self, rates: Rates, site: Site, datacenter: Datacenter, runner: JobRunner) -> None:
        self._rates = rates
        self._env = datacenter.env
        self._load = datacenter.load
        self._runner = runner
        self._groups = list(zip(site.groups, map(mask_of, group_nodes(site)), strict=True))
        self.jobs = defaultdict[int, Charge](Charge)
        self.services = Charge()
        self._present_rates: tuple[float, float] | None = None  # None in the warm-up
        self._settled_j: dict[int, float] = {}  # of each running job's present attempt
        self._services_w = 0.0
        self._services_settled_ns = 0
        datacenter.trace.open_bill(rates)
        runner.listen_to_attempts(self._close_attempt)
        self._load.listen_to_services(self._services_changed)

    def end_warmup(self) -> None:
        self._services_settled_ns = self._env.now_ns
        self._take_new_rates()

    def close(self) -> None:
        """Settle the services at the end of the run. The jobs' attempts have all ended by then."""
        self._settle_services()

    def _take_new_rates(self) -> None:
        now_ns = self._env.now_ns
        rates = self._rates.at(now_ns)
        if self._present_rates and rates != self._present_rates:
            for job, training in self._runner.running.items():
                self._settle_job(job, training)
            self._settle_services()
        self._present_rates = rates
        change_ns = self._rates.next_change_ns(now_ns)
        if change_ns < NEVER:
            self._env.call_at(change_ns, MARK, self._take_new_rates)

    def _close_attempt(self, job: int, training: Training) -> None:
        self._settle_job(job, training)
        self._settled_j.pop(job, None)

    def _settle_job(self, job: int, training: Training) -> None:
        if not self._present_rates:
            return
        held_s = sum(training.ledger.time_by_class_ns()) / SECOND
        nodes_w, _ = self._draws_w(training.attempt.placement)
        energy_j = training.ledger.energy_j() + nodes_w * held_s
        self.jobs[job].add(energy_j - self._settled_j.get(job, 0.0), *self._present_rates)
        self._settled_j[job] = energy_j

    def _services_changed(self, placements: list[Placement], above_idle_w: float) -> None:
        self._settle_services()
        self._services_w = above_idle_w + sum(sum(self._draws_w(each)) for each in placements)

    def _settle_services(self) -> None:
        span_s = (self._env.now_ns - self._services_settled_ns) / SECOND
        self._services_settled_ns = self._env.now_ns
        if self._present_rates:
            self.services.add(self._services_w * span_s, *self._present_rates)

    def _draws_w(self, placement: Placement) -> tuple[float, float]:
        """These GPUs' share of their nodes' own power, and what the GPUs draw when idle."""
        nodes_w = 0.0
        idle_gpus_w = 0.0
        for group, group_mask in self._groups:
            assert group.gpu and group.gpus_per_node and group.node_power_w is not None
            gpus = gpus_of(placement, group_mask)
            nodes_w += gpus * group.node_power_w / group.gpus_per_node
            idle_gpus_w += gpus * group.gpu.idle_power_w
        return nodes_w, idle_gpus_w
