"""How to read one limit's figures under `facility.grid`."""

from collections.abc import Mapping

_ROUNDING = 1e-9  # of the limit


def breaks_on_failure(limit: Mapping[str, float | None]) -> bool:
    """Whether a failure and restart of the largest job breaks the limit. Older runs do not say."""
    margin_w = limit.get("failure_margin_w") or 0
    return margin_w < -_ROUNDING * (limit["limit_w"] or 0)
