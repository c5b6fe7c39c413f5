"""Keeps a comparison with `slurm` fair, where another policy would know the true run times."""

from twin.scenario.scenario import Scenario
from twin.study.run import prepare


def with_same_estimates(scenario: Scenario) -> Scenario:
    """Write down the estimates that `slurm` has by default, so that other policies get them too."""
    scheduler = scenario.scheduler
    if scheduler.policy != "slurm":
        return scenario
    if scenario.replace({"scheduler.policy": "fifo"}).scheduler.estimates == scheduler.estimates:
        return scenario
    prepared = prepare(scenario)
    if not any(map(prepared.time_limit_ns, prepared.jobs)):  # then `slurm` knows the run times too
        return scenario
    return scenario.replace({"scheduler.estimates": scheduler.estimates})
