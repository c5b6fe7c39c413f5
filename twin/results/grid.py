"""How to read the limits' figures under `facility.grid`."""

from collections.abc import Mapping

from twin.results.tidy import Summary

_ROUNDING = 1e-9  # of the limit
FULL_USE = 1 + _ROUNDING


def breaks_on_failure(limit: Mapping[str, float | None]) -> bool:
    """Whether a failure and restart of the largest job breaks the limit. Older runs do not say."""
    margin_w = limit.get("failure_margin_w") or 0
    return margin_w < -_ROUNDING * (limit["limit_w"] or 0)


def grid_use(summary: Summary) -> dict[str, float]:
    """The worst figure of each limit that was judged, as a share of that limit.

    That is the worse of the run itself, and of a failure and restart of its largest job.
    """
    use = {}
    for name, limit in (summary["facility"]["grid"] or {}).items():
        judged_w = [limit[key] for key in ("worst_w", "failure_w") if limit.get(key) is not None]
        if judged_w:
            use[name] = max(judged_w) / limit["limit_w"]
    return use


def broken_limits(summary: Summary) -> list[str]:
    """The names of the limits that the run breaks."""
    return [name for name, share in grid_use(summary).items() if share > FULL_USE]
