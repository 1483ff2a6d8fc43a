"""Finds a model's files, on disk or on the Hugging Face hub."""

import json
import os
from pathlib import Path
from typing import Any

from cinter._core import Error

_SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
# The first of these that a repository has is fetched.
_WEIGHTS = [
    ["model*.safetensors"],
    ["pytorch_model*.bin"],
    ["model.onnx*", "onnx/model.onnx*"],
]


def folder_of(model: str | os.PathLike[str]) -> Path:
    if (path := Path(model).expanduser()).is_dir():
        return path.resolve()
    if path.exists():
        raise Error(f"{path}: expected a model's folder, and this is a file")
    if not isinstance(model, str) or model.startswith((".", "/", "~")):
        raise Error(f"{path}: there is no such folder")
    from huggingface_hub import snapshot_download

    for weights in _WEIGHTS:
        try:
            folder = Path(snapshot_download(model, allow_patterns=_SMALL_FILES + weights))
        except (OSError, ValueError) as error:
            raise Error(f"'{model}' is no folder, and the hub can't give it: {error}") from error
        if any(any(folder.glob(pattern)) for pattern in weights):
            return folder
    raise Error(f"'{model}' has no weights that can be read")


def is_checkpoint(folder: Path) -> bool:
    return any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def settings_in(path: Path) -> dict[str, Any]:
    """Those of a JSON file, which need not exist."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise Error(f"{path}: {error}") from None
    if not isinstance(settings, dict):
        raise Error(f"{path}: expected a JSON object")
    return settings
