"""Past reservations and node events, from `sacctmgr show reservation` and `show event`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from twin.core.table import Row
from twin.core.text import InputFile
from twin.importers.missing import ABSENT
from twin.importers.slurm.accounting import rows_of_cluster
from twin.importers.slurm.sacctmgr_table import SacctmgrTable, has_fields
from twin.importers.time_columns import TimeColumns
from twin.importers.topology.host_list import expand

_CPUS = re.compile(r"(?:^|,)cpu=([0-9]{1,12})(?:,|$)")


@dataclass(frozen=True)
class Period:
    """A reservation, or a time in which a node was in some state."""

    name: str  # of the reservation, or of the state
    start_ns: int  # since 1970, on the file's clock
    end_ns: int | None  # None if it goes on
    is_local: bool  # whether that clock has no zone
    hosts: list[str] | None  # None if the file does not show them
    cpus: int | None = None
    flags: str | None = None  # None if the file does not show them


def is_reservation_table(text: str) -> bool:
    return has_fields(text, "name", "timestart", "timeend")


def is_event_table(text: str) -> bool:
    return has_fields(text, "nodename", "timestart", "timeend") and not is_reservation_table(text)


def read_reservations(file: InputFile, cluster: str | None) -> list[Period]:
    table = SacctmgrTable(file)
    times = TimeColumns(table)
    periods = []
    for row in rows_of_cluster(table, cluster):
        if not row["name"]:
            raise table.error("the reservation has no name.", "Complete or remove the row.")
        cpus = _CPUS.search(row.get("tres", ""))
        hosts = None
        if "nodename" in row:
            hosts = expand(row["nodename"], table.place)
        elif "tres" in row and not cpus:  # it holds only licences
            hosts = []
        start_ns, end_ns = _times_ns(times, row)
        count = int(cpus[1]) if cpus else None
        flags = row["flags"].upper() if "flags" in row else None
        is_local = times.has_local_dates
        periods.append(Period(row["name"], start_ns, end_ns, is_local, hosts, count, flags))
    return periods


def read_events(file: InputFile, cluster: str | None) -> Iterator[Period]:
    """Read the events of nodes. Those of the whole cluster only count its resources."""
    table = SacctmgrTable(file)
    times = TimeColumns(table)
    for row in rows_of_cluster(table, cluster):
        if row["nodename"]:
            start_ns, end_ns = _times_ns(times, row)
            hosts = expand(row["nodename"], table.place)
            state = row.get("state", "DOWN").upper()
            yield Period(state, start_ns, end_ns, times.has_local_dates, hosts)


def _times_ns(times: TimeColumns, row: Row) -> tuple[int, int | None]:
    start_ns = times.instant_ns(row, "timestart")
    if row["timeend"] in ABSENT:
        return start_ns, None
    return start_ns, times.instant_ns(row, "timeend")
