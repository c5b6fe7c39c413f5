"""Sweeps: large grids of runs that survive interruptions and failed points."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pandas as pd

import twin
from twin.core.errors import InputError, counted
from twin.report.ranking import rank
from twin.results import journal
from twin.results.folder import write_text
from twin.results.labels import fitted, labels_of
from twin.results.record import FORMAT
from twin.results.tidy import tidy
from twin.scenario.scenario import Scenario, purpose_of, resolved_yaml
from twin.scenario.yaml_writer import inline
from twin.study.execution import dask_cluster, remote
from twin.study.execution.plugins import require_permission
from twin.study.execution.processes import on_processes
from twin.study.execution.tasks import Outcomes, Task
from twin.study.load import command, goal_option, origin_of
from twin.study.report import write_report
from twin.study.run import Progress, run
from twin.study.study_result import Study
from twin.study.variants import (
    Grid,
    check_run_count,
    count_points,
    grid_points,
    plain_grid,
    vary_options,
)

MOST_RUNS = 100_000  # their summaries are all held in memory


class Sweep(Study):
    """The result of `sweep`: the summary of every run of a grid.

    Attributes:
        summary: What `twin sweep --json` prints. Each of its `variants` has `seeds`, `runs` and
            `errors`; a run that failed is None. `failed` and `resumed` count runs. `best` is as
            in a `Comparison`.
        table: A DataFrame with a row for each run: its settings, `seed`, `error` and figures.
        variants: Empty, since a sweep keeps only summaries.

    Example:
        >>> import twin
        >>> scenario = twin.load("size-storage", {"duration": "1 min"})
        >>> result = twin.sweep(scenario, {"storage.read": ["50 GB/s", "100 GB/s"]}, seeds=2)
        >>> result.table[["storage.read", "seed"]]
          storage.read  seed
        0      50 GB/s     0
        1      50 GB/s     1
        2     100 GB/s     0
        3     100 GB/s     1
        >>> result.summary["failed"]
        0
    """

    KIND = "sweep"

    @property
    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each run, failed or not."""
        rows = []
        for variant in self.summary["variants"]:
            runs = zip(variant["seeds"], variant["runs"], variant["errors"], strict=True)
            for seed, summary, error in runs:
                rows.append(({**variant["settings"], "seed": seed, "error": error}, summary))
        return tidy(rows)

    def _write(self, folder: Path) -> None:
        write_text(folder / "scenario.yaml", self.summary["scenario"])
        super()._write(folder)


def sweep(
    scenario: Scenario,
    vary: Grid,
    *,
    goal: str | None = None,
    seeds: int = 1,
    workers: int = 1,
    dask: str | None = None,
    folder: str | Path | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Run every combination of some values, and keep each run's summary.

    A run that fails is recorded with its error, and the sweep goes on.

    Args:
        scenario: The scenario to vary.
        vary: The values to try, by dotted key. The last key varies fastest.
        goal: "throughput", "wait", "swing" or "cost". Default: the scenario's, or "throughput".
        seeds: How many seeds each combination runs on.
        workers: How many processes to use. It does not change the results.
        dask: The address of a Dask scheduler, to use in place of `workers`.
        folder: Where to store each run as it ends, and at last the table and the report. The
            same call with the same folder resumes the sweep: stored runs are not run again.
        progress: A function that is called after each run with the share that is done.

    Returns:
        A `Sweep`.

    Raises:
        InputError: If a value is invalid in every combination, every run fails, the folder holds
            something else, or there would be over 100,000 runs.

    Example:
        >>> import twin
        >>> scenario = twin.load("size-storage", {"duration": "1 min"})
        >>> result = twin.sweep(scenario, {"storage.read": ["25 GB/s", "50 GB/s", "100 GB/s"]})
        >>> result.table["utilization"].round(2).tolist()
        [0.2, 0.4, 0.84]
    """
    plan = SweepPlan(scenario, vary, seeds, goal)
    if folder is not None:
        folder = Path(folder)
    return plan.run(folder, processes=workers, dask=dask, progress=progress)


class SweepPlan:
    """A sweep that has been checked and not yet run.

    A point is one combination of values. Runs are numbered by point, and within a point by seed.
    """

    def __init__(self, scenario: Scenario, vary: Grid, seeds: int, goal: str | None = None) -> None:
        if not vary:
            raise InputError("a sweep needs keys to vary.", "Add --vary KEY=A,B.")
        check_run_count(count_points(vary), seeds, MOST_RUNS)
        self._scenario = scenario
        self._asked_goal = goal
        self._question, self._goal = purpose_of(scenario).for_study(goal)
        self._vary = plain_grid(vary)
        self._seeds = seeds
        self._points = grid_points(vary)
        self._labels = fitted(labels_of(self._points))
        self._commands = [""] * len(self._points)
        self._invalid_points: dict[int, InputError] = {}
        self._first_seeds = [scenario.seed] * len(self._points)
        self._fingerprint = self._check_points()

    def resumes(self, folder: Path) -> bool:
        """Tell whether a folder holds runs of this same sweep."""
        return journal.holds(folder, self._fingerprint)

    def run(
        self,
        folder: Path | None,
        report: bool = True,
        processes: int = 1,
        dask: str | None = None,
        progress: Progress | None = None,
    ) -> Sweep:
        """Do the runs that `folder` does not hold yet, and store each there as it ends."""
        total = (len(self._points) - len(self._invalid_points)) * self._seeds
        summaries: dict[int, dict[str, Any]] = {}
        errors: dict[int, Exception] = {}
        with ExitStack() as stack:
            client = None
            if dask is not None:
                client = stack.enter_context(dask_cluster.connect(dask))
            if folder:
                summaries = journal.stored(folder, self._fingerprint)
            resumed = len(summaries)
            tasks = self._tasks(skipped=set(summaries))
            outcomes = _execute(tasks, client, min(processes, total - resumed))
            for number, outcome in stack.enter_context(closing(outcomes)):
                if isinstance(outcome, Exception):
                    errors[number] = outcome
                else:
                    summaries[number] = outcome
                    if folder:
                        journal.add(folder, self._fingerprint, number, outcome)
                if progress:
                    progress((len(summaries) + len(errors)) / total)
        if not summaries:
            raise _all_failed(errors[min(errors)])
        result = Sweep(self._summary(summaries, errors, resumed))
        if folder:
            result._write(folder)
            if report:
                write_report(folder)
        return result

    def _check_points(self) -> str:
        """Note each point's seed and command, or its error. Hash all that the results depend on.

        Stored sweeps hold this hash. If what goes into it changes, they no longer resume.
        """
        digest = hashlib.sha256(f"{twin.__version__} {self._seeds}".encode())
        files: dict[Path, None] = {}  # an ordered set
        for point, settings in enumerate(self._points):
            digest.update(inline(settings).encode())
            try:
                scenario = self._scenario.replace(settings)
            except InputError as error:
                self._invalid_points[point] = error
                continue
            self._first_seeds[point] = scenario.seed
            self._commands[point] = command("run", scenario, seeds=self._seeds)
            plugins = origin_of(scenario).plugins
            require_permission(plugins)
            simulated = scenario.model_copy(update={"question": None, "goal": None})
            digest.update(f"{resolved_yaml(simulated)} {plugins}".encode())
            files |= dict.fromkeys(remote.named_files(scenario))
        self._refuse_values_that_never_work()
        for path in files:
            digest.update(remote.read_bytes(path))
        return digest.hexdigest()

    def _refuse_values_that_never_work(self) -> None:
        """Treat a value that is invalid in every point as a typing mistake."""
        working = set()
        for point, settings in enumerate(self._points):
            if point not in self._invalid_points:
                working |= _hashable(settings)
        for point, error in self._invalid_points.items():
            if _hashable(self._points[point]) - working:
                raise error

    def _seeds_by_run(self, point: int) -> dict[int, int]:
        """Map the number of each run of a point to its seed."""
        first_number = point * self._seeds
        first_seed = self._first_seeds[point]
        return {first_number + offset: first_seed + offset for offset in range(self._seeds)}

    def _tasks(self, skipped: Collection[int]) -> Iterator[Task]:
        for point, settings in enumerate(self._points):
            if point in self._invalid_points:
                continue
            for number, seed in self._seeds_by_run(point).items():
                if number not in skipped:
                    yield Task(number, self._scenario.replace({**settings, "seed": seed}))

    def _summary(
        self, summaries: Mapping[int, dict[str, Any]], errors: Mapping[int, Exception], resumed: int
    ) -> dict[str, Any]:
        variants = [self._variant(point, summaries, errors) for point in range(len(self._points))]
        failures = []
        for variant in variants:
            failures += [f"With {variant['label']}: {why}" for why in variant["errors"] if why]
        warnings = []
        if failures:
            runs = counted(len(variants) * self._seeds, "run")
            warnings.append(
                f"{len(failures):,} of {runs} failed; table.csv says why. {failures[0]}"
            )
        options = [*vary_options(self._vary), goal_option(self._asked_goal)]
        return {
            "format": FORMAT,
            "name": self._scenario.name,
            "command": command("sweep", self._scenario, *options, seeds=self._seeds),
            "question": self._question,
            "goal": self._goal,
            "best": rank(variants, self._goal).as_json(),
            "vary": self._vary,
            "resumed": resumed,
            "failed": len(failures),
            "variants": variants,
            "warnings": warnings,
            "scenario": resolved_yaml(self._scenario),
        }

    def _variant(
        self, point: int, summaries: Mapping[int, dict[str, Any]], errors: Mapping[int, Exception]
    ) -> dict[str, Any]:
        seeds = self._seeds_by_run(point)
        if point in self._invalid_points:
            errors = dict.fromkeys(seeds, self._invalid_points[point])
        return {
            "label": self._labels[point],
            "settings": self._points[point],
            "command": self._commands[point],
            "seeds": list(seeds.values()),
            "runs": [summaries.get(number) for number in seeds],
            "errors": [_one_line(errors.get(number)) for number in seeds],
        }


def _hashable(settings: Mapping[str, Any]) -> set[tuple[str, str]]:
    return {(key, inline(value)) for key, value in settings.items()}


def _execute(tasks: Iterable[Task], dask_client: Any, processes: int) -> Outcomes[dict[str, Any]]:
    if dask_client:
        return dask_cluster.on_dask(tasks, dask_client)
    if processes > 1:
        return on_processes(_summarize, tasks, processes)
    return _in_this_process(tasks)


def _summarize(scenario: Scenario) -> dict[str, Any]:
    return run(scenario).summary


def _in_this_process(tasks: Iterable[Task]) -> Outcomes[dict[str, Any]]:
    for number, scenario in tasks:
        try:
            yield number, _summarize(scenario)
        except Exception as error:
            yield number, error


def _all_failed(first_error: Exception) -> InputError:
    if isinstance(first_error, InputError):
        return first_error
    return InputError(f"every run failed: {_one_line(first_error)}", "Try one with twin run.")


def _one_line(error: Exception | None) -> str | None:
    if error is None:
        return None
    text = str(error)
    if not isinstance(error, InputError):
        text = f"{type(error).__name__}: {text}"
    return " ".join(text.split())
