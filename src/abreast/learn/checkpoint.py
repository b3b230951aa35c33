"""Nested state in one safetensors file: tensors as they are, and the rest as JSON. Nothing is pickled."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from abreast import storage

VERSION = 1
FILE = "checkpoint.safetensors"


def write(path: Path, state: dict[str, Any]) -> None:
    """Stores nested dictionaries and lists of tensors and plain values, whole or not at all."""
    storage.write_atomically(path, content(state))


def content(state: dict[str, Any]) -> bytes:
    """What `write` puts into the file."""
    tensors: dict[str, torch.Tensor] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name := str(len(tensors))] = value.detach().cpu().contiguous().clone()
            return {"tensor": name}
        if isinstance(value, dict):
            # As pairs, since an optimiser's keys are numbers.
            return {"items": [[key, plain(item)] for key, item in value.items()]}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    metadata = {"format": "abreast-checkpoint", "version": str(VERSION), "state": json.dumps(plain(state))}
    return safetensors.torch.save(tensors, metadata)


def read(path: Path) -> dict[str, Any]:
    """What `write` stored. Tuples come back as lists."""
    tensors = storage.read_tensors(path)
    with safetensors.safe_open(path, "pt") as opened:
        metadata = opened.metadata() or {}
    if metadata.get("format") != "abreast-checkpoint":
        raise ValueError(f"{path} is not an Abreast checkpoint")
    if (version := metadata.get("version")) != str(VERSION):
        raise ValueError(f"{path} has version {version}; upgrade Abreast, which reads {VERSION}")

    def revived(value: dict[str, Any]) -> Any:
        return tensors[value["tensor"]] if "tensor" in value else dict(value["items"])

    with storage.parsing(path):
        return json.loads(metadata["state"], object_hook=revived)
