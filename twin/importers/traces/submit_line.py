"""The options in the command that submitted a job, as sacct's SubmitLine shows it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_DEFAULT_NICE = 100  # of --nice without a value
_MAY_MATTER = re.compile(r" -(?:[dabH]|-(?:dep|ar|beg|hol|nic))")
_SHORT_NAMES = {"d": "dependency", "a": "array", "b": "begin", "H": "hold"}
# Slurm takes any unique start of a long option's name.
_LONG_NAMES = {"dep": "dependency", "ar": "array", "beg": "begin", "hol": "hold", "nic": "nice"}
# After these the next word is not a value: they take none, or only after an equals sign.
_SHORT_FLAGS = "EhHIkKlOQsuvVWXZ"
_LONG_FLAGS = (
    *("contiguous", "exact", "exclusive", "get-user-env", "hold", "ignore-pbs", "immediate"),
    *("kill-on-bad-exit", "label", "nice", "no-kill", "no-requeue", "no-shell", "overcommit"),
    *("overlap", "oversubscribe", "parsable", "propagate", "pty", "quiet", "reboot", "requeue"),
    *("spread-job", "unbuffered", "use-min-nodes", "verbose", "wait", "x11"),
)


class SubmitOptions(NamedTuple):
    """The options that decide when a job may start."""

    dependency: str = ""
    max_running: int = 0  # of its array; 0 is no limit
    nice: int | None = None
    is_deferred: bool = False  # by --begin or --hold


NO_OPTIONS = SubmitOptions()


def parse_submit_line(line: str) -> SubmitOptions:
    """Read a command of sbatch, srun or salloc. Slurm has dropped its quotes."""
    if not _MAY_MATTER.search(line):
        return NO_OPTIONS
    options = dict(_options(line.split()[1:]))
    throttle = re.search(r"%([0-9]{1,9})$", options.get("array", ""))
    nice = None
    if options.get("nice") == "":
        nice = _DEFAULT_NICE
    elif re.fullmatch(r"[-+]?[0-9]{1,10}", options.get("nice", "")):
        nice = int(options["nice"])
    return SubmitOptions(
        dependency=options.get("dependency", "").lower(),
        max_running=int(throttle[1]) if throttle else 0,
        nice=nice,
        is_deferred="begin" in options or "hold" in options,
    )


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Give each option's name and value. They end at the script, whose own options follow."""
    is_wrapped = False  # the command of --wrap has no visible end, so only long options count
    remaining = iter(words)
    for word in remaining:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = _full_name(name)
            is_wanted = name in _LONG_NAMES.values()
            if not equals and name not in _LONG_FLAGS and (is_wanted or not is_wrapped):
                value = next(remaining, "")
            is_wrapped = is_wrapped or name == "wrap"
            yield name, value.strip("'\"")
        elif is_wrapped:
            continue
        elif word.startswith("-") and len(word) > 1:
            letter, value = word[1], word[2:]
            if not value and letter not in _SHORT_FLAGS:
                value = next(remaining, "")
            yield _SHORT_NAMES.get(letter, letter), value.strip("'\"")
        else:
            return


def _full_name(name: str) -> str:
    for shortest, full in _LONG_NAMES.items():
        if name.startswith(shortest) and full.startswith(name):
            return full
    return name
