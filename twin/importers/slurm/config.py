"""A cluster's configuration: its settings, nodes and partitions."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from twin.core.errors import InputError, shown
from twin.core.text import InputFile
from twin.importers.slurm.config_lines import ConfReader, Line, is_from_scontrol, shown_lines
from twin.importers.slurm.settings import Setting, Settings
from twin.importers.topology.host_list import expand

_MOST_GPUS_PER_NODE = 1024
_MOST_CPUS_PER_NODE = 65_535
_GPU_GRES = re.compile(
    r"gpu(?::(?![0-9]+$)(?P<type>[^:]+))?(?::no_consume)?(?::(?P<count>[0-9]{1,9}))?"
)
_OUT_OF_SERVICE = ("down", "drain", "fail", "failing")


@dataclass(frozen=True)
class Node:
    """The hardware of a node."""

    gpus: int
    gpu_types: tuple[str, ...] = ()  # the most numerous first
    cpus: int | None = None
    features: tuple[str, ...] = ()
    is_named: bool = True  # otherwise its name is made up


@dataclass
class Partition:
    """A partition's nodes and settings."""

    hosts: list[str]
    settings: Settings


@dataclass
class Config:
    """What one or more files say about a cluster."""

    settings: Settings = field(default_factory=Settings)
    nodes: dict[str, Node] = field(default_factory=dict)
    node_settings: list[Settings] = field(default_factory=list)  # of each line with GPUs
    partitions: dict[str, Partition] = field(default_factory=dict)
    down: list[str] = field(default_factory=list)  # nodes that slurm.conf takes out of service
    contents: dict[Path, Counter[str]] = field(default_factory=dict)  # each file's lines, by kind
    warnings: list[str] = field(default_factory=list)


def read_config(files: Sequence[InputFile]) -> Config:
    """Read any of slurm.conf and scontrol's outputs. The latter show what is in force, and win."""
    files = sorted(files, key=lambda file: file.path)
    written = [file for file in files if not is_from_scontrol(file.text)]
    reader = ConfReader(files)
    lines = {file.path: list(reader.lines(file)) for file in written}
    outermost = {
        path: each for path, each in lines.items() if path.resolve() not in reader.included
    }
    _require_one_cluster(outermost)
    builder = _Builder()
    for path, of_file in outermost.items():
        builder.add_file(path, of_file, is_shown=False)
    for file in files:
        if file.path not in lines:
            builder.add_file(file.path, shown_lines(file), is_shown=True)
    config = builder.finish()
    for path in reader.included.values():
        config.contents[path] = Counter()
    return config


def _require_one_cluster(lines: dict[Path, list[Line]]) -> None:
    """Refuse two whole configurations, such as slurm.conf and its backup. Parts may be several."""
    whole = [
        path
        for path, of_file in lines.items()
        if any(line[0].name.lower() == "clustername" for line in of_file)
    ]
    if len(whole) > 1:
        cause = f"this is a second slurm.conf, beside {whole[0]}."
        raise InputError(cause, "Give only the one that is in use.", str(whole[1]))


class _Builder:
    """Takes the lines in order, as a DEFAULT line applies to the lines after it."""

    def __init__(self) -> None:
        self._config = Config()
        self._defaults: dict[str, Line] = {}
        self._node_sets: dict[str, Settings] = {}
        self._future: set[str] = set()
        self._is_shown = False
        self._hosts_of_file: set[str] = set()

    def add_file(self, path: Path, lines: list[Line], is_shown: bool) -> None:
        self._is_shown = is_shown
        self._defaults = {"nodename": [], "partitionname": []}
        self._hosts_of_file = set()
        earlier = Settings(self._config.settings)
        contents = self._config.contents[path] = Counter()
        for line in lines:
            contents[self._add_line(line)] += 1
        for old in earlier:
            new = self._config.settings.peek(old.name)
            if new and new.value.lower() != old.value.lower() and not is_shown:
                self._config.warnings.append(f"{new} ({new.place}) replaces {old} ({old.place}).")

    def _add_line(self, line: Line) -> str:
        first, *rest = line
        kind = first.name.lower()
        if kind in self._defaults and first.is_empty:
            raise first.error("a name", "Complete the line.")
        if kind in self._defaults and first.value.upper() == "DEFAULT":
            self._defaults[kind] += rest
        elif kind == "nodename":
            self._add_nodes(first, Settings([*self._defaults[kind], *rest]))
        elif kind == "partitionname":
            settings = Settings([*self._defaults[kind], *rest])
            self._config.partitions[first.value] = Partition([], settings)
        elif kind == "nodeset":
            self._node_sets[first.value] = Settings(rest)
        elif kind == "downnodes":
            self._set_state(expand(first.value, first.place), Settings(rest), default="down")
        else:
            for setting in line if kind not in ("frontendname", "poweraction") else [first]:
                self._config.settings.add(setting)
            return "setting"
        return kind

    def _add_nodes(self, names: Setting, settings: Settings) -> None:
        node = _node(settings)
        hosts = _hosts(names)
        for host in hosts:
            if host in self._hosts_of_file:
                cause = f"the node {shown(host)} is defined twice."
                raise InputError(cause, "Keep one of its lines.", names.place)
            self._hosts_of_file.add(host)
            self._config.nodes[host] = node
        self._set_state(hosts, settings, default="")
        if node.gpus:
            self._config.node_settings.append(settings)

    def _set_state(self, hosts: list[str], settings: Settings, default: str) -> None:
        setting = settings.peek("State")
        state = setting.value.lower() if setting else default
        if state == "future":
            self._future.update(hosts)
        elif state in _OUT_OF_SERVICE and not self._is_shown:  # scontrol shows only a moment
            self._config.down += hosts

    def finish(self) -> Config:
        config = self._config
        for partition in config.partitions.values():
            partition.settings.take("NodeSets")  # scontrol shows their nodes too
            listed = partition.settings.take("Nodes")
            hosts = self._members(listed) if listed else []
            partition.hosts = [host for host in hosts if host not in self._future]
        for host in self._future:
            config.nodes.pop(host, None)
        return config

    def _members(self, listed: Setting) -> list[str]:
        nodes = self._config.nodes
        hosts: list[str] = []
        for name in _hosts(listed):
            if name.upper() == "ALL":
                hosts += nodes or ["ALL"]
            elif name in self._node_sets:
                hosts += self._members_of_set(self._node_sets[name])
            elif name in nodes or not nodes:
                hosts.append(name)
            else:
                cause = f"Nodes has {shown(name)}, which is no node and no NodeSet."
                remedy = "Correct it, or add the file with its NodeName line."
                raise InputError(cause, remedy, listed.place)
        return list(dict.fromkeys(hosts))

    def _members_of_set(self, settings: Settings) -> list[str]:
        nodes = self._config.nodes
        listed = settings.peek("Nodes")
        feature = settings.peek("Feature")
        hosts = _hosts(listed) if listed else []
        if hosts == ["ALL"]:
            return list(nodes)
        if feature:
            hosts += [
                host for host, node in nodes.items() if feature.value.lower() in node.features
            ]
        return hosts


def _hosts(setting: Setting) -> list[str]:
    return expand(re.sub(r"\s*,\s*|\s+", ",", setting.value), setting.place)


def _node(settings: Settings) -> Node:
    gres = settings.take("Gres")
    by_type = _gpus_by_type(gres) if gres else Counter()
    features = settings.take("Feature", "Features", "AvailableFeatures")
    return Node(
        gpus=by_type.total(),
        gpu_types=tuple(gpu_type for gpu_type, _ in by_type.most_common() if gpu_type),
        cpus=_cpus(settings),
        features=tuple(features.words()) if features else (),
    )


def _gpus_by_type(gres: Setting) -> Counter[str]:
    """Count the GPUs in a list such as gpu:a100:4(S:0-1),mps:400."""
    by_type: Counter[str] = Counter()
    for entry in re.sub(r"\(.*?\)", "", gres.value.lower()).split(","):
        if not re.match(r"gpu\b", entry.strip()):
            continue
        match = _GPU_GRES.fullmatch(entry.strip())
        if not match or " " in entry.strip():
            raise gres.error("a list of resources", "Write it like gpu:8 or gpu:h100:8.")
        by_type[match["type"] or ""] += int(match["count"] or 1)
    if by_type.total() > _MOST_GPUS_PER_NODE:
        raise gres.error(f"at most {_MOST_GPUS_PER_NODE:,} GPUs", "Give the GPUs of one node.")
    return +by_type


def _cpus(settings: Settings) -> int | None:
    total = settings.take("CPUs", "Procs", "CPUTot")
    sockets = [settings.take("Sockets")]
    if not sockets[0] or settings.peek("SocketsPerBoard"):
        sockets = [settings.take("Boards"), settings.take("SocketsPerBoard") or sockets[0]]
    layout = [*sockets, settings.take("CoresPerSocket"), settings.take("ThreadsPerCore")]
    factors = [total] if total else [each for each in layout if each]
    if not factors:
        return None
    cpus = math.prod(each.count() for each in factors)
    if not 0 < cpus <= _MOST_CPUS_PER_NODE:
        raise factors[0].error(f"from 1 to {_MOST_CPUS_PER_NODE:,} CPUs", "Correct the line.")
    return cpus
