"""Adds a cluster's files to a draft. They are taken together, as each needs the others."""

from collections.abc import Sequence

from twin.core.errors import InputError, counted
from twin.core.text import InputFile
from twin.core.time import SECOND
from twin.core.units import seconds
from twin.study.init.cluster import unmodelled
from twin.study.init.cluster.accounts import add_accounts_and_qos
from twin.study.init.cluster.fabric import add_fabric
from twin.study.init.cluster.files import ClusterFiles, kind_of, read_files
from twin.study.init.cluster.maintenance import add_maintenance
from twin.study.init.cluster.nodes import add_nodes
from twin.study.init.cluster.pools import add_pools
from twin.study.init.cluster.scheduler import add_scheduler
from twin.study.init.draft import Draft, Source


def _add(given: Sequence[InputFile], draft: Draft) -> None:
    files = read_files(given)
    if len(files.not_needed) == len(given):
        cause = "init takes nothing from this file."
        raise InputError(cause, f"Give {SOURCE.description}.", str(files.not_needed[0]))
    left_out = unmodelled.LeftOut()
    _add_trace(files, draft)
    _note_config(files, draft)
    machines = add_nodes(files, draft)
    add_pools(files, machines, draft)
    add_fabric(files, machines, draft)
    add_scheduler(files, draft, left_out)
    add_accounts_and_qos(files, machines, draft, left_out)
    add_maintenance(files, machines, draft)
    unmodelled.note_config(files.config, draft, left_out)
    draft.not_modelled += left_out.sentences()
    for path in files.not_needed:
        draft.took(path, "nothing, as init does not use this kind of file.")


def _add_trace(files: ClusterFiles, draft: Draft) -> None:
    if not files.trace:
        return
    path, history = files.trace
    draft.set("trace.file", path)
    submits_ns = [run.submit_ns for run in history.runs]
    span = seconds((max(submits_ns) - min(submits_ns)) / SECOND)
    what = f"{counted(len(history.runs), 'job')} ({history.format}), submitted over {span}"
    if history.first_date:
        what += f" from {history.first_date:%Y-%m-%d %H:%M:%S}, which is time 0"
    draft.took(path, f"{what}.")


def _note_config(files: ClusterFiles, draft: Draft) -> None:
    words = {"setting": "scheduling settings", "nodename": "nodes", "partitionname": "partitions"}
    for path, contents in files.config.contents.items():
        gave = ", ".join(word for kind, word in words.items() if contents[kind])
        draft.took(path, f"{gave or 'the lines that an Include asks for'}.")
    draft.warnings += files.config.warnings


SOURCE = Source(
    description=(
        "a job history such as sacct's, slurm.conf, topology.conf, or what these print, with "
        "their headers: scontrol show config, partition or node; sacctmgr dump; "
        "sacctmgr --parsable2 show qos, assoc, reservation or event"
    ),
    recognises=lambda file: kind_of(file) is not None,
    add=_add,
)
