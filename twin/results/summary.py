"""The shape of a run's summary: `summary.json`, and what `twin run --json` prints.

Names end in their SI unit, and what is undefined is None. docs/scenarios.md explains the figures.
"""

from typing import Any, NotRequired, TypedDict, TypeVar

T = TypeVar("T")

UNSTABLE_VERDICTS = ("hunting", "locked", "clustered")


class PowerLevels(TypedDict):
    """The level and the ripple of a power signal."""

    mean_w: float | None
    peak_w: float | None
    std_w: float | None
    energy_j: float | None
    swing_w: float | None


class Swing(TypedDict):
    """How far the jobs' phases agree, and one word for what that does."""

    stepped_s: float
    r1: float | None
    r2: float | None
    r3: float | None
    r4: float | None
    r_floor: float | None
    amplification: float | None
    verdict: str


class WorstCase(Swing):
    """The stress test: the jobs of the heaviest load, all started at one instant."""

    mean_w: float | None
    peak_w: float
    std_w: float | None
    swing_w: float | None
    cap_w: float | None


class Trial(TypedDict):
    """A side simulation of the heaviest load, from random phases."""

    verdict: str
    amplification: float | None
    coherence: float | None  # the highest of r1 to r4
    r_floor: float | None
    simulated_s: float


class Belief(TypedDict):
    """Which to believe, when only one of the theory and the run finds an oscillation."""

    side: str  # "theory" or "run"
    reason: str
    time_to_show_s: float | None  # that the predicted growth needs
    trial: Trial | None


class Stability(TypedDict):
    """The theory's `Prediction` for the control loop that has the least margin."""

    loop: str
    jobs: int
    scattered: bool
    verdict: str
    speed: float
    period_s: float | None
    mean_w: float
    headroom_w: float
    acting_share: float
    saturated_share: float
    growth_per_s: list[float]
    attracting: list[int]
    hunts: bool
    amplification: float | None
    critical_delay_s: float | None
    locking_delay_s: float | None
    critical_gain: float | None
    critical_integral_gain: float | None
    margin: float | None
    belief: NotRequired[Belief]  # only in a run that disagrees


class DomainFigures(TypedDict):
    """One kind of power domain, such as the racks."""

    name: str
    count: int
    cap_w: float
    highest_mean_w: float | None
    peak_reading_w: float | None


class PowerFigures(PowerLevels, Swing):
    """The total power of the GPUs and nodes."""

    cap_w: float | None
    over_cap_s: float | None
    scatter_gpu_s: float | None
    slowed_by: list[str]
    stability: Stability | None
    worst_case: WorstCase | None
    domains: list[DomainFigures]
    cap_at: NotRequired[str]  # "it" or "meter": the power that the cap holds; older runs lack it


class FacilityFigures(PowerLevels):
    """The power at the utility's meter."""

    pue: float | None
    floor_j: float | None
    battery_loss_j: float | None
    hottest_c: dict[str, float] | None
    grid: dict[str, dict[str, float | None]] | None
    battery_change_j: NotRequired[float]  # with a battery: its last charge, less its first


class JobFigures(TypedDict):
    """Counts and times over the batch jobs."""

    submitted: int
    completed: int
    rejected: int
    unstarted: int
    aborted: int
    # Older run folders lack these six.
    timed_out: NotRequired[int]
    preempted: NotRequired[int]  # and cancelled
    withdrawn: NotRequired[int]  # traced jobs that never ran; no other figure counts them
    preemptions: NotRequired[int]
    requeues: NotRequired[int]
    wait_s_by_cause: NotRequired[dict[str, float]]  # the total of the jobs that started
    interruptions: int
    waited: int
    mean_wait_s: float | None
    p99_wait_s: float | None
    mean_jct_s: float | None
    iterations: int
    mean_step_s: float | None


class RecordedWaits(TypedDict):
    """The waits that a trace recorded, of the jobs that started in the run."""

    mean_wait_s: float | None
    p99_wait_s: float | None


class ModelFigures(TypedDict):
    """The jobs that are given as models: tokens over the whole run, and MFU within iterations."""

    tokens: int
    tokens_per_s: float
    mfu: float


class RankedLayout(TypedDict):
    """One layout of a model, alone on the empty cluster."""

    step_s: float
    compute_s: float  # at full speed
    memory_bytes: float  # the least that it needs on its fullest GPU
    layout: dict[str, int | str]


class LayoutRanking(TypedDict):
    """The fastest layouts of a job with `parallel: auto`. It ran with the first."""

    job: str
    gpus: int
    gpu: str
    gpu_memory_bytes: float
    layouts: list[RankedLayout]


class Cost(TypedDict):
    """The price of the GPUs' time."""

    total: float | None
    per_useful_gpu_hour: float | None
    # With the bill and the battery's price, as far as the scenario has them.
    all_in: NotRequired[float]
    all_in_per_useful_gpu_hour: NotRequired[float | None]


class MonthFigures(TypedDict):
    """The part of one calendar month that a run covers."""

    name: str
    share: float  # of the month
    peak_w: float  # the highest mean over a quarter of an hour
    demand: float | None


class BillFigures(TypedDict):
    """The electricity bill: by its charges, and by who caused it. Each set sums to `total`."""

    energy: float | None
    demand: float | None
    total: float | None
    jobs: float | None
    services: float | None
    idle: float | None
    per_useful_gpu_hour: float | None
    kwh: float
    months: list[MonthFigures]


class Accuracy(TypedDict):
    """The relative error that fast-forwarding may have caused. It is 0 for a stepped run."""

    utilization: float
    energy: float


class Agreement(TypedDict):
    """How well the waits of a second schedule agree with those of a first."""

    jobs: int
    days: int
    mean_wait_ratio: float | None  # the second's over the first's
    rank_correlation: float | None  # of the single jobs' waits
    daily_rank_correlation: float | None  # of each day's mean wait


class Gap(TypedDict):
    """Something that a trace's record shows and the scenario lacks."""

    finding: str
    lines: str  # of YAML that would add it; empty if there are none


class Backtest(Agreement):
    """The simulated waits against the recorded ones."""

    trust: str
    lead_in_s: float
    never_started: int  # in twin, though they did in the record
    recorded_mean_wait_s: float
    simulated_mean_wait_s: float
    recorded_p90_wait_s: float
    simulated_p90_wait_s: float
    moved_by_s: float
    with_itself: Agreement | None  # a run whose submissions are moved by up to `moved_by_s`
    gaps: list[Gap]


class Summary(TypedDict):
    """Everything that a run reports, apart from its tables."""

    format: int
    name: str
    partial: bool
    seed: int
    policy: str
    gpus: int
    simulated_s: float
    gpu_seconds: dict[str, float]  # "total", and each class of the ledger
    utilization: float | None
    utilization_to_last_submit: float | None
    occupancy: float | None
    priority_weighted_gpu_s: float
    cost: Cost
    jobs: JobFigures
    models: ModelFigures | None
    recorded: RecordedWaits
    services: dict[str, float]
    failures: dict[str, int] | None
    power: PowerFigures
    facility: FacilityFigures
    start_date: str | None
    calibrated: dict[str, str]
    traced: bool
    assumptions: list[str]
    warnings: list[str]
    accuracy: NotRequired[Accuracy]  # older run folders lack it
    backtest: NotRequired[Backtest]  # if a policy schedules jobs that have recorded starts
    layouts: NotRequired[list[LayoutRanking]]  # if a job with `parallel: auto` ran
    bill: NotRequired[BillFigures]  # only a run with a tariff has these three
    carbon_kg: NotRequired[float | None]
    carbon_kg_per_useful_gpu_hour: NotRequired[float | None]
    seeds: NotRequired[dict[str, Any]]  # `repeat` adds the figures over all seeds


def caps_the_meter(summary: Summary) -> bool:
    """Whether the site's cap, and the time over it, are of the power at the meter."""
    power = summary["power"]
    return power.get("cap_at") == "meter" and power["cap_w"] is not None


def defined(figure: T | None) -> T:
    """A figure that is known to exist, such as the utilization of a run with GPU time."""
    assert figure is not None
    return figure


def unfinished_jobs(jobs: JobFigures) -> int:
    """Count the admitted jobs that neither completed nor were ended by the site's rules."""
    ended = jobs["completed"] + jobs.get("timed_out", 0) + jobs.get("preempted", 0)
    return jobs["submitted"] - jobs["rejected"] - ended
