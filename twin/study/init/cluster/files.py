"""A cluster's files, recognised and read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from twin.core.errors import InputError
from twin.core.text import InputFile
from twin.importers.slurm import accounting, node_history
from twin.importers.slurm.accounting import Accounting
from twin.importers.slurm.config import Config, read_config
from twin.importers.slurm.config_lines import is_config
from twin.importers.slurm.node_history import Period
from twin.importers.topology.switch_tree import SwitchTree
from twin.importers.topology.tree_files import is_tree_file, read_tree_file
from twin.importers.traces.formats import SACCT
from twin.importers.traces.job_trace import JobTrace, is_trace, read_trace
from twin.scenario.paths import is_file

# gres.conf, cgroup.conf, and the outputs of squeue, sprio and sshare.
_NOT_NEEDED = re.compile(
    r"^[ \t]*(?:(?:NodeName=\S+[ \t]+)?(?:AutoDetect|Name)=|(?:Cgroup|Constrain)\w+=\w)|"
    r"^\W*JOBID\W+(?:PARTITION|NAME|USER)\b.*\b(?:ST|STATE|PRIORITY)\b|"
    r"^\W*Account\W+User\W+RawShares",
    re.MULTILINE,
)
_CHARACTERS_SEARCHED = 20_000


def _is_not_needed(text: str) -> bool:
    return bool(_NOT_NEEDED.search(text[:_CHARACTERS_SEARCHED]))


# The first that fits is taken. A list of resources in sacctmgr's tables looks like sacct's.
_KINDS: dict[str, Callable[[str], bool]] = {
    "reservations": node_history.is_reservation_table,
    "events": node_history.is_event_table,
    "associations": accounting.is_association_table,
    "qos": accounting.is_qos_table,
    "trace": is_trace,
    "not needed": _is_not_needed,
    "dump": accounting.is_dump,
    "topology": is_tree_file,
    "config": is_config,
}


def kind_of(file: InputFile) -> str | None:
    return next((kind for kind, detect in _KINDS.items() if detect(file.text)), None)


@dataclass
class ClusterFiles:
    """The content of the files. Any of them may be missing."""

    config: Config
    trace: tuple[Path, JobTrace] | None = None
    topology: tuple[Path, SwitchTree] | None = None
    accounting: dict[Path, Accounting] = field(default_factory=dict)  # the later ones win
    reservations: dict[Path, list[Period]] = field(default_factory=dict)
    events: dict[Path, list[Period]] = field(default_factory=dict)
    not_needed: list[Path] = field(default_factory=list)

    @property
    def history(self) -> JobTrace | None:
        return self.trace[1] if self.trace else None

    @property
    def is_slurm(self) -> bool:
        """Whether anything shows that the cluster runs Slurm."""
        is_sacct = self.history is not None and self.history.format == SACCT.name
        return is_sacct or bool(self.config.contents or self.accounting)


def read_files(files: Sequence[InputFile]) -> ClusterFiles:
    by_kind: dict[str | None, list[InputFile]] = {kind: [] for kind in _KINDS}
    for file in files:
        by_kind[kind_of(file)].append(file)
    found = ClusterFiles(read_config(by_kind["config"]))
    name = found.config.settings.peek("ClusterName")
    cluster = name.value.lower() if name else None

    for file in _at_most_one(by_kind["trace"], "job history", "Give one, or join them with cat."):
        if not is_file(file.path):
            cause = "the scenario must name the job history, and this is not a file that stays."
            raise InputError(cause, "Save it, and give that file.", str(file.path))
        found.trace = (file.path, read_trace(file))
    for file in _at_most_one(by_kind["topology"], "topology", "Give the one that Slurm uses."):
        found.topology = (file.path, read_tree_file(file))
    for file in _at_most_one(by_kind["associations"], "list of associations", "Give one."):
        found.accounting[file.path] = accounting.read_association_table(file, cluster)
    for file in _at_most_one(by_kind["dump"], "dump of sacctmgr", "Give that of one cluster."):
        found.accounting[file.path] = accounting.read_dump(file)
    for file in _at_most_one(by_kind["qos"], "list of QOS", "Give one."):
        found.accounting[file.path] = accounting.read_qos_table(file)
    for file in by_kind["reservations"]:
        found.reservations[file.path] = node_history.read_reservations(file, cluster)
    for file in by_kind["events"]:
        found.events[file.path] = list(node_history.read_events(file, cluster))
    found.not_needed = [file.path for file in by_kind["not needed"]]
    return found


def _at_most_one(files: list[InputFile], kind: str, remedy: str) -> list[InputFile]:
    if len(files) > 1:
        cause = f"this is a second {kind}, beside {files[0].path}."
        raise InputError(cause, remedy, str(files[1].path))
    return files
