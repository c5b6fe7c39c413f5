"""Findings on waits: their causes, and who gains and who loses under each variant."""

from collections.abc import Iterator

import pandas as pd

from twin.core.errors import counted, first_few
from twin.report.findings.backtest import baseline
from twin.report.formatting import count, duration, percent
from twin.report.runs import Runs
from twin.report.scorecard import Rows
from twin.report.wait_causes import WAIT_CAUSES, wait_shares
from twin.results.record import Record

_MOST_NAMED_CAUSES = 3
_LEAST_NAMED_SHARE = 0.005
_NOTICEABLE_CHANGE = 0.1  # of a group's mean wait
_GROUPS = ("account", "user")


def cause_findings(run: Record) -> Iterator[str]:
    """Name the largest causes of waiting."""
    shares = list(wait_shares(run).items())[:_MOST_NAMED_CAUSES]
    parts = [
        f"{WAIT_CAUSES[name].label} ({percent(share)})"
        for name, share in shares
        if share >= _LEAST_NAMED_SHARE
    ]
    if len(parts) > 1:
        yield f"Jobs wait most for {parts[0]}, then for {' and '.join(parts[1:])}."
    elif parts:
        yield f"Jobs wait for {parts[0]}."


def _mean_waits_s(runs: Runs, group: str) -> pd.DataFrame:
    """A row for each user or account, and a column for each run. The longest total is first."""
    if any(group not in run.jobs for _, run in runs):
        return pd.DataFrame()
    waits_s = [(run.jobs.start_s - run.jobs.submit_s).groupby(run.jobs[group]) for _, run in runs]
    table = pd.concat([each.mean() for each in waits_s], axis=1, keys=[label for label, _ in runs])
    totals_s = pd.concat([each.sum() for each in waits_s], axis=1).sum(axis=1)
    table = table.loc[totals_s.sort_values(ascending=False, kind="stable").index]
    if len(table) < 2 or not totals_s.any():
        return pd.DataFrame()
    return table


def group_tables(runs: Runs) -> dict[str, Rows]:
    """The mean wait of each account and of each user under each variant, by heading."""
    tables = {}
    for group in _GROUPS:
        table = _mean_waits_s(runs, group)
        if len(table):
            _, first = runs[0]
            jobs = first.jobs[group].value_counts()
            rows = [[group.capitalize(), "Jobs", *table.columns]]
            for name, *waits_s in table.itertuples():
                cells = [duration(None if pd.isna(wait_s) else wait_s) for wait_s in waits_s]
                rows.append([str(name), count(jobs.get(name, 0)), *cells])
            tables[f"Mean wait by {group}"] = rows
    return tables


def gainers_and_losers(runs: Runs, best_label: str) -> Iterator[str]:
    """Say whom the best variant would serve better, and whom worse, than the baseline does."""
    base_label, _ = baseline(runs) or runs[0]
    if base_label == best_label:
        return
    for group in _GROUPS:
        table = _mean_waits_s(runs, group)
        if table.empty or best_label not in table:
            continue
        before_s = table[base_label]
        change_s = table[best_label] - before_s
        gainers = change_s[change_s < -_NOTICEABLE_CHANGE * before_s]
        losers = change_s[change_s > _NOTICEABLE_CHANGE * before_s].sort_values(ascending=False)
        text = (
            f"With {best_label} rather than {base_label}, the mean wait falls by over"
            f" {_NOTICEABLE_CHANGE:.0%} for {len(gainers):,} of {counted(len(table), group)}, and"
            f" rises by that much for {count(len(losers)) if len(losers) else 'none'}"
        )
        if len(losers):
            rises = (f"{name} by {duration(rise_s)}" for name, rise_s in losers.items())
            text += f": {first_few(rises)}"
        yield f"{text}."
