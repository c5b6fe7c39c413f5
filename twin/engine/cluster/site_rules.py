"""A site's limits and maintenance, as they stand during a run."""

from collections.abc import Callable

from twin.engine.cluster.node_pool import NodePool
from twin.engine.cluster.wait_log import NOBODY, WaitLog
from twin.engine.kernel.events import MARK, Environment
from twin.policies.placement.packing import Request
from twin.policies.rules.maintenance import Calendar
from twin.policies.rules.quotas import Quotas, count_job
from twin.policies.scheduling.admission import PreparedRun
from twin.scenario.site import Placement, gpus_of


class SiteRules:
    """Counts jobs against their limits, and closes and opens nodes for maintenance.

    `on_maintenance` is told the nodes that have just closed, whenever some close or open.
    """

    def __init__(
        self,
        env: Environment,
        prepared: PreparedRun,
        pool: NodePool,
        waits: WaitLog,
        on_maintenance: Callable[[int], None],
    ) -> None:
        self._env = env
        self._prepared = prepared
        self._pool = pool
        self._waits = waits
        self._on_maintenance = on_maintenance
        self._quotas = Quotas()
        maintenance = prepared.scenario.maintenance if prepared.has_rules else ()
        self.calendar = Calendar(maintenance, prepared.site)
        for time_ns in self.calendar.changes_ns:
            env.call_at(time_ns, MARK, self._change_maintenance)

    def with_quota(self, request: Request) -> Request:
        limits = self._prepared.limits_of(self._prepared.jobs[request.id]).shared
        if not limits:
            return request
        return request._replace(quota=self._quotas.under(limits))

    def count(self, request: Request, jobs: int, placement: Placement) -> None:
        """Count a job that takes GPUs (+1), or gives them back (-1), against its limits."""
        if request.quota:
            changed = count_job(request.quota, jobs, gpus_of(placement))
            self._waits.quotas_changed(changed, request.id if jobs < 0 else NOBODY)

    def clear_of_maintenance(self, request: Request) -> Request | None:
        return self.calendar.confine(request, self._env.now_ns + request.longest_ns)

    def _change_maintenance(self) -> None:
        closed_before = self.calendar.closed
        self.calendar.advance(self._env.now_ns)
        self._on_maintenance(self.calendar.closed & ~closed_before)
        self._pool.set_maintenance(self.calendar.closed)
