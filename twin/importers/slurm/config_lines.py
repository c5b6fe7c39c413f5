"""The lines of slurm.conf, and of `scontrol show config`, `show partition` and `show node`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from twin.core.errors import InputError, shown
from twin.core.text import InputFile, read_file
from twin.importers.slurm.settings import Setting
from twin.scenario.paths import is_file

Line = list[Setting]  # the settings of one line, or of one record that scontrol printed

_CONFIG_LINE = re.compile(
    r"^[ \t]*(?:(?:ClusterName|SlurmctldHost|ControlMachine|NodeName|NodeSet|PartitionName|"
    r"DownNodes|GresTypes|Licenses|OverTimeLimit|TopologyPlugin|"
    r"(?:Scheduler|Priority|Preempt|SelectType|AccountingStorage)\w*)[ \t]*=|"
    r"include[ \t]+\S+[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_SHOWN_CONFIG = re.compile(r"^Configuration data as of|^BOOT_TIME +=", re.MULTILINE)
_SHOWN_RECORD = re.compile(r"\s(?:TotalCPUs|CPUTot)=")
_SHOWN_SETTING = re.compile(r"(?P<name>\w+)(?:\[\d+\])? +=(?P<value>.*)")
_SETTING = re.compile(
    r"(?P<name>[\w.]+)\s*="
    r"(?:(?<=\s=)\s+|\s+(?![A-Z][A-Za-z]*=))?"  # but in "Nodes= Default=NO" the value is empty
    r'(?:"(?P<quoted>[^"]*)"|(?P<plain>.*?))'
    r"(?:\s+(?=[\w.]+\s*=)|$)"
)
_INCLUDE = re.compile(r'include\s+"?(?P<path>[^"=\s][^"]*)"?', re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\\)#.*")


def is_config(text: str) -> bool:
    return bool(_CONFIG_LINE.search(text) or _SHOWN_CONFIG.search(text))


def is_from_scontrol(text: str) -> bool:
    return bool(_SHOWN_CONFIG.search(text) or _SHOWN_RECORD.search(text))


def shown_lines(file: InputFile) -> list[Line]:
    """Read what scontrol printed. Several of its outputs may follow each other."""
    lines: list[Line] = []
    record: Line | None = None
    is_of_a_plugin = False  # the sections after the main one
    for number, text in enumerate(file.text.split("\n"), start=1):
        place = f"{file.path}, line {number}"
        setting = _SHOWN_SETTING.fullmatch(text.strip())
        if text.strip().startswith(("NodeName=", "PartitionName=")):
            record = _settings(text.strip(), place)
            lines.append(record)
        elif setting and not is_of_a_plugin:
            lines.append([Setting(setting["name"], setting["value"].strip(), place)])
        elif record and text[:1].isspace() and _SETTING.match(text.strip()):
            record += _settings(text.strip(), place)
        elif text.rstrip().endswith("Configuration:"):
            is_of_a_plugin = True
    _require_whole(file, lines)
    return lines


def _require_whole(file: InputFile, lines: list[Line]) -> None:
    """scontrol prints the settings by their names, and SchedulerType is the last that counts."""
    if _SHOWN_CONFIG.search(file.text) and all(line[0].name != "SchedulerType" for line in lines):
        last = file.text.rstrip().count("\n") + 1
        raise InputError(
            "the configuration ends here, before SchedulerType.",
            "Save all of it: scontrol show config > config.txt",
            f"{file.path}, line {last}",
        )


class ConfReader:
    """Reads slurm.conf with the files that it includes."""

    def __init__(self, given: Sequence[InputFile]) -> None:
        self._given = given
        self._cluster_name = "%c"
        self.included: dict[Path, Path] = {}  # each path as it is shown, by its resolved form

    def lines(self, file: InputFile, includers: tuple[Path, ...] = ()) -> Iterator[Line]:
        chain = (*includers, file.path.resolve())
        for number, text in logical_lines(file.text):
            place = f"{file.path}, line {number}"
            include = _INCLUDE.fullmatch(text)
            if include:
                yield from self._included_lines(include["path"], file, chain, place)
                continue
            line = _settings(text, place)
            if line[0].name.lower() == "clustername":
                self._cluster_name = line[0].value.lower()
            yield line

    def _included_lines(
        self, name: str, includer: InputFile, chain: tuple[Path, ...], place: str
    ) -> Iterator[Line]:
        written = Path(name.replace("%c", self._cluster_name))
        path = self._find(written, includer.path.parent, chain[0].parent)
        if path is None:
            cause = f"it includes {shown(written)}, which is not here."
            remedy = f"Copy that file beside {includer.path.name}, or remove the line."
            raise InputError(cause, remedy, place)
        if path.resolve() in chain:
            raise InputError(f"{shown(written)} includes itself.", "Remove the line.", place)
        self.included[path.resolve()] = path
        if path.stat().st_size:  # sites keep empty files for generated settings
            yield from self.lines(read_file(path), chain)

    def _find(self, written: Path, folder: Path, top_folder: Path) -> Path | None:
        """Look for a copy first, since the files may come from another machine."""
        parts = written.parts[1:] if written.is_absolute() else written.parts
        endings = [Path(*parts[start:]) for start in range(len(parts))]
        candidates = [each / ending for ending in endings for each in (folder, top_folder)]
        candidates += [file.path for file in self._given if file.path.name == written.name]
        if written.is_absolute():
            candidates.append(written)
        return next(filter(is_file, candidates), None)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Give the lines that are more than comments, and join one that ends in \\ to the next."""
    joined = ""
    first_number = 1
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if not joined:
            first_number = number
        line = _COMMENT.sub("", line).rstrip()
        joined += line.lstrip() if joined.endswith(",") else line
        if joined.endswith("\\"):
            joined = joined[:-1]
            continue
        if joined.strip():
            yield first_number, joined.strip()
        joined = ""


def _settings(text: str, place: str) -> Line:
    """Split a line into its settings. A value reaches up to the next name."""
    settings = []
    position = 0
    while position < len(text):
        match = _SETTING.match(text, position)
        if not match:
            cause = f"{shown(text[position:])} is not a setting."
            raise InputError(cause, "Write it as Name=Value, or put # before the line.", place)
        value = match["plain"] if match["quoted"] is None else match["quoted"]
        settings.append(Setting(match["name"], value.strip(), place))
        position = match.end()
    return settings
