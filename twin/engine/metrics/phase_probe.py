"""Records one iterating job's phase and swing, for the analysis of power."""

from twin.analysis.signals.coherence import Track
from twin.engine.metrics.job_ledger import JobLedger
from twin.engine.metrics.power_trace import PowerTrace
from twin.models.job_plan import JobPlan
from twin.models.jobs import Job
from twin.models.ledger import (
    COMMUNICATION,
    COMPUTE,
    COPY,
    DATA_WAIT,
    HOST,
    STRAGGLER,
    draw_moments,
)


def iteration_swing_w(ledger: JobLedger, plan: JobPlan) -> float:
    """The job's draw while it computes, less its draw in the rest of an iteration, if any."""
    gpu = ledger.gpu
    if plan.communication_ns:
        return (gpu.compute_power_w - gpu.communication_power_w) * ledger.gpus
    if plan.read or plan.straggle_ns or plan.stalled_ns:
        return (gpu.compute_power_w - gpu.stall_power_w) * ledger.gpus
    return 0.0


class PhaseProbe:
    """Notes the middle of each of a job's computes, and the variance of its draw."""

    def __init__(
        self, trace: PowerTrace, job: Job, plan: JobPlan, ledger: JobLedger, began_ns: int
    ) -> None:
        self._env = ledger.group.env
        self._stretches = trace.stretches
        self._ledger = ledger
        self._period_ns = plan.period_ns
        deviation_ns = plan.compute_deviation(job.profile.jitter) * plan.compute_ns
        self._track = Track(
            name=job.name,
            swing_w=iteration_swing_w(ledger, plan),
            first_middle_ns=began_ns + plan.copy_ns + plan.host_ns + plan.compute_ns // 2,
            period_ns=plan.period_ns,
            jitter_turns=deviation_ns / plan.period_ns,
            begin_ns=self._env.now_ns,
        )
        trace.coherence.follow(self._track)
        self.note_middle = self._track.middles.append  # it takes the time of a compute's middle
        self._is_iterating = False
        self.resume()

    def resume(self) -> None:
        """Note that the job iterates from now on."""
        if self._is_iterating:
            return
        self._stretches.count_swinging(+1, self._ledger.gpus, self._period_ns)
        self._is_iterating = True
        self._judged_before_ns = self._stretches.weighted_ns
        self._spent_before_ns = self._time_by_level_ns()

    def pause(self) -> None:
        """Note that the job stops iterating, as for a checkpoint."""
        if not self._is_iterating:
            return
        self._is_iterating = False
        self._stretches.count_swinging(-1, self._ledger.gpus, self._period_ns)
        judged_ns = self._stretches.weighted_ns - self._judged_before_ns
        if judged_ns > 0:
            # Its shares of time are measured and not planned, since contention changes them.
            pairs = zip(self._time_by_level_ns(), self._spent_before_ns, strict=True)
            spent_ns = [after - before for after, before in pairs]
            _, variance = draw_moments(self._ledger.gpu, self._ledger.gpus, *spent_ns)
            self._stretches.add_independent(variance, judged_ns)

    def close(self) -> None:
        self.pause()
        self._track.close(self._env.now_ns)

    def end_warmup(self) -> None:
        if self._is_iterating:
            self._judged_before_ns = 0.0
            self._spent_before_ns = self._time_by_level_ns()

    def _time_by_level_ns(self) -> list[int]:
        """The time at each level of power: computing, communicating and waiting."""
        spent = self._ledger.time_by_state_ns()
        waiting_ns = spent[DATA_WAIT] + spent[STRAGGLER] + spent[COPY] + spent[HOST]
        return [spent[COMPUTE], spent[COMMUNICATION], waiting_ns]
