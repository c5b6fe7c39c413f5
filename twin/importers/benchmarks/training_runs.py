"""A table of training runs: one model, layout and machine in each row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from twin.core.errors import InputError, first_few, shown
from twin.core.table import Row, Table
from twin.scenario.cluster import GpuName
from twin.scenario.document import Document
from twin.scenario.fields import MOST_AMOUNT, Amount, Count, Positive, PositiveAmount, validated
from twin.scenario.model import Extent, Model, ModelKeys, Parallel, is_config_name, preset_named
from twin.scenario.plain_data import KeyPath


class Setup(ModelKeys):
    """The model, layout and machine of one training run, under a job's keys."""

    gpu: GpuName
    gpus: Extent
    gpus_per_node: Annotated[Count, Field(le=1024)] | None = None
    nodes_per_domain: Annotated[Count, Field(le=1024)] | None = None
    node_net_gbps: Annotated[Positive, Field(ge=0.001, le=MOST_AMOUNT)] | None = None
    power_limit_w: PositiveAmount | None = None
    host_s: Amount = 0.0
    copy_s: Amount = 0.0


# Where each column's value goes in a `Setup`.
_KEYS: dict[str, KeyPath] = {
    **{name: (name,) for name in ("gpu", "gpus", "gpus_per_node", "nodes_per_domain")},
    **{name: (name,) for name in ModelKeys.model_fields if name != "tokens"},
    **{name: ("model", name) for name in Model.model_fields if name not in ("base", "context")},
    **{name: ("parallel", name) for name in Parallel.model_fields if name != "sharding"},
    "model": ("model", "base"),
    "dp_mode": ("parallel", "sharding"),
    "node_net_gbps": ("node_net_gbps",),
    "power_limit_w": ("power_limit",),
    "host_s": ("host_s",),
    "copy_s": ("copy_s",),
}
_COLUMN_OF = {keys: column for column, keys in _KEYS.items()} | {("parallel",): "the layout"}
_OTHER_NAMES = {  # as the frameworks call these settings
    "gpus": "num_gpus",
    "layers": "num_layers n_layers",
    "hidden": "hidden_size d_model",
    "ffn_hidden": "ffn_hidden_size intermediate_size",
    "heads": "num_attention_heads n_heads",
    "kv_heads": "num_key_value_heads num_query_groups",
    "vocab": "vocab_size",
    "seq_len": "seq_length sequence_length",
    "global_batch": "global_batch_size gbs",
    "micro_batch": "micro_batch_size mbs",
    "virtual_pp": "vp vpp",
    "dp_mode": "sharding",
}
_COLUMNS = {name: (name, *_OTHER_NAMES.get(name, "").split()) for name in ("id", *_KEYS)}
_WORD_COLUMNS = {
    "gpu",
    "model",
    "mlp",
    "dp_mode",
    "precision",
    "recompute",
    "software",
    "dispatcher",
}
_FLAG_COLUMNS = {"sequence_parallel", "flash_attention", "tied_embeddings"}
_COLUMNS_WITH_CHOICE_NONE = {"recompute", "dp_mode"}  # elsewhere "none" means no value
_FLAGS_BY_DIGIT = {"0": "false", "1": "true"}
_ABSENT = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"}
_LEAST_SIMILARITY = 0.75  # lower values catch more misspellings, but also more unrelated columns


class _RowDocument(Document):
    """A row as a document, whose errors name a line and a column. Its text is the row's place."""

    def error(self, keys: KeyPath, error: InputError) -> InputError:
        if keys in _COLUMN_OF:
            return error.at(self.text, _COLUMN_OF[keys])
        return error.at(self.text, str(keys[-1]))


@dataclass(frozen=True)
class TrainingRun:
    """One row of a table of training runs."""

    id: str
    setup: Setup
    row: Document  # gives errors about the setup their line and column


def read_runs(path: Path) -> tuple[list[TrainingRun], list[str]]:
    """Read the runs in the file's order. Return them, and warnings."""
    table = Table(path, _COLUMNS, ("gpu", "gpus"))
    runs = []
    for number, row in enumerate(table, start=1):
        document = _RowDocument(path, _setup_keys(table, row), table.place)
        if not document.data["model"]:
            remedy = "Give layers and hidden, or a preset or a config.json as model."
            raise table.error("the row has no model.", remedy)
        run_id = row.get("id") or str(number)
        runs.append(TrainingRun(run_id, validated(Setup, document), document))
    if not runs:
        raise InputError("it has no runs.", "Add a row for each below the header.", str(path))
    warnings = [*table.all_warnings(), *_warn_of_misspellings(table)]
    id_counts = Counter(run.id for run in runs)
    repeated = [run_id for run_id, count in id_counts.items() if count > 1]
    if repeated:
        warnings.append(f"Ids repeat in {path.name} ({first_few(repeated)}); each row is a run.")
    return runs, warnings


def _setup_keys(table: Table, row: Row) -> dict[str, Any]:
    """Arrange a row's values as the nested keys of a `Setup`."""
    given = {column: cell for column, cell in row.items() if cell.lower() not in _ABSENT}
    given.pop("id", None)
    has_own_shape = "layers" in given and "hidden" in given
    model = given.get("model")
    if has_own_shape and not (preset_named(model) or is_config_name(model)):
        given.pop("model", None)  # it is only a label
    is_auto = given.pop("parallel", "").lower() == "auto"  # any other text is only a label
    data: dict[str, Any] = {"model": {}, "parallel": {}}
    for column in given:
        value = _value(table, given, column)
        if value is None:
            continue
        *sections, key = map(str, _KEYS[column])
        if sections:
            data[sections[0]][key] = value
        else:
            data[key] = value
    if is_auto:
        if data["parallel"]:
            remedy = "Leave tp, pp and the rest of the layout empty in this row."
            raise table.error("parallel is auto, but the row has a layout too.", remedy)
        data["parallel"] = "auto"
    return data


def _value(table: Table, row: Row, column: str) -> str | None:
    """Write a cell as a scenario file would have it. Return None if it holds no value."""
    cell = row[column]
    if column in _FLAG_COLUMNS:
        digit = cell.removesuffix(".0").removesuffix(",0")
        return _FLAGS_BY_DIGIT.get(digit, cell)
    if cell.lower() == "none" and column not in _COLUMNS_WITH_CHOICE_NONE:
        return None
    if column in _WORD_COLUMNS:
        return cell
    return str(table.read(row, column, table.number))


def _warn_of_misspellings(table: Table) -> Iterator[str]:
    """Warn of each unknown column whose name is close to that of a missing one."""
    columns_by_name = {name: column for column, names in _COLUMNS.items() for name in names}
    missing_names = [name for name, column in columns_by_name.items() if column not in table.names]
    for name in table.header.names:
        if name in columns_by_name:
            continue
        nearest = get_close_matches(name, missing_names, n=1, cutoff=_LEAST_SIMILARITY)
        if nearest:
            yield f"Ignored the column {shown(name)}. Did you mean {columns_by_name[nearest[0]]}?"
