"""How much computing a run may spend on detail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The engine's budgets. Users get the defaults; tests and benchmarks pass smaller ones."""

    step_all_up_to: int = 200_000
    """A run with no more iterations than this is stepped throughout, in a few seconds."""
    write_all_up_to: int = 30_000
    """In a run with no more checkpoints than this, none is averaged."""
    sampling_budget: int = 300_000
    """The iterations that a longer run steps, in all its samples."""
    samples: int = 24
    """The budget is divided into this many, unless the jobs are too many for that."""
    tolerance: float = 0.025
    """The change of load, as a share, after which the mean rates are solved again."""
    stress_test_iterations: int = 12_000
    """The usual size of the stress test."""
    rerun_jobs: int = 10_000
    """A backtest runs so many jobs again, with their submissions moved."""
    stability_map_iterations: int = 0
    """The size of all the stability map's simulations together. 0 leaves the map out."""
    events_per_batch: int = 20_000
    """Between batches, the run reports progress and looks for Ctrl-C."""


DEFAULT_SETTINGS = Settings()
WITH_STABILITY_MAP = Settings(stability_map_iterations=60_000)
