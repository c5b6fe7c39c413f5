"""The causes of a wait. Every nanosecond from a job's submission to its start has exactly one."""

CAUSES = (
    "no_free_gpus",
    "fragmented",
    "priority",
    "limit",
    "dependency",
    "maintenance",
    "services",
    "power",
    "unexplained",  # only under `recorded`: GPUs were free, and a record does not say why
)
(
    NO_FREE_GPUS,
    FRAGMENTED,
    PRIORITY,
    LIMIT,
    DEPENDENCY,
    MAINTENANCE,
    SERVICES,
    POWER,
    UNEXPLAINED,
) = range(len(CAUSES))

WAIT_COLUMNS = tuple(f"wait_{cause}_s" for cause in CAUSES)
