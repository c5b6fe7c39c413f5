"""The `config.json` of a Hugging Face model, as a file on its own."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from twin.models.llm import counts
from twin.scenario.document import Document
from twin.scenario.model import Model, model_in
from twin.scenario.model_config import model_type_of

_NAMING_KEY = re.compile(r'"(model_type|architectures)"\s*:')
_HEAD_CHARACTERS = 100_000  # a config is smaller, and other JSON files can be huge


class ModelConfig(NamedTuple):
    """A model's family and its shape."""

    model_type: str
    model: Model


def is_model_config(text: str) -> bool:
    head = text[:_HEAD_CHARACTERS]
    return head.lstrip().startswith("{") and bool(_NAMING_KEY.search(head))


def read_model_config(path: Path, text: str) -> ModelConfig:
    config = Document.parse(path, text)
    return ModelConfig(model_type_of(config), model_in(config))


def summarize(config: ModelConfig) -> dict[str, Any]:
    """Give the model's size, and its shape under the keys of a scenario."""
    model = config.model
    return {
        "model_type": config.model_type,
        "parameters": counts.parameters(model),
        "active_parameters": counts.active_parameters(model),
        "checkpoint_bytes": counts.checkpoint_bytes(model),
        **model.model_dump(exclude_defaults=True),
        "warnings": [],
    }
