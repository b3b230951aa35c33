"""Clips in a run folder, as they were after reading, so that the run needs none of their files."""

import json
from pathlib import Path

import safetensors.torch
import torch

from abreast import storage
from abreast.motion.clips import Clip
from abreast.motion.reference import Reference

VERSION = 1
_FILE = "clips.safetensors"


def save_clips(reference: Reference, folder: Path) -> None:
    """Writes all of a reference's frames."""
    tensors = {
        "qpos": reference.qpos(torch.arange(len(reference.clip_of_row))),
        "frames": reference.last_frame[torch.arange(len(reference.names))] + 1,
    }
    facts = {"version": str(VERSION), "names": json.dumps(reference.names)}
    storage.write_atomically(folder / _FILE, safetensors.torch.save(tensors, facts))


def saved_clips(folder: Path) -> list[Clip]:
    """Reads what `save_clips` wrote."""
    tensors = storage.read_tensors(path := folder / _FILE)
    with storage.parsing(path), safetensors.safe_open(path, "pt") as opened:
        facts = opened.metadata() or {}
        if int(facts["version"]) > VERSION:
            raise ValueError(f"it is of version {facts['version']}, which needs a newer Abreast")
        each = tensors["qpos"].split(tensors["frames"].tolist())
        return [Clip(name, qpos.numpy()) for name, qpos in zip(json.loads(facts["names"]), each, strict=True)]
