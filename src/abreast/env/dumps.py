"""Dumps: the last steps of an environment that went bad, in a folder that replays on its own."""

from __future__ import annotations

import itertools
import logging
import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import safetensors.torch
import torch
from torch import Tensor

from abreast import storage
from abreast.scene.store import save_scene, saved_scene
from abreast.terms.context import Context

log = logging.getLogger(__name__)


class _Facts(TypedDict):
    env: int
    cause: str
    backend: str
    substeps: int
    first_step: int


FORMAT = storage.Format("dump", 1, _Facts)
_STEPS = ("qpos", "qvel", "actions", "ctrl", "wrench", "mocap")
_PARAM = "params/"


@dataclass(frozen=True)
class Dumps:
    """Asks the NaN guard to write dumps."""

    folder: str | os.PathLike[str]
    steps: int = 20
    """How many steps each holds, the bad one included."""
    limit: int = 5
    """How many to write at most."""

    def __post_init__(self) -> None:
        if self.steps < 1 or self.limit < 0:
            raise ValueError(f"{self} needs at least one step, and a limit of zero or more")


class Recorder:
    """Keeps the last states and inputs of every environment."""

    def __init__(self, env: Context, dumps: Dumps, lengths: Tensor, substeps: int, calls: int) -> None:
        """A step makes so many `calls` of the engine, of `substeps` each. A dump has a row for each call.

        `lengths` is live, with the steps that each episode has taken. A dump holds nothing from before those.
        """
        self._env = env
        self._dumps = dumps
        self._lengths = lengths
        self._substeps = substeps
        self._calls = calls
        self._steps: deque[dict[str, Tensor]] = deque(maxlen=dumps.steps * calls)
        self.remaining = dumps.limit
        self.written: list[Path] = []

    def record(self, actions: Tensor, ctrl: Tensor) -> None:
        """Keeps the state and the inputs of the step that is about to be taken."""
        if self.remaining:
            sim = self._env.sim
            state = {"qpos": sim.qpos, "qvel": sim.qvel, "actions": actions, "ctrl": ctrl}
            self._steps.append(sim.inputs() | {name: values.clone() for name, values in state.items()})

    def forget(self) -> None:
        """Drops all that it has kept, since the state has jumped."""
        self._steps.clear()

    def dump(self, row: int, cause: str) -> None:
        """Writes a row's last steps, and logs where. A failure to write stops nothing."""
        self.remaining -= 1
        try:
            self.written.append(self._write(row, cause))
            log.warning("Environment %d diverged (%s). See: abreast replay %s", row, cause, self.written[-1])
        except OSError as error:
            log.warning(
                "Environment %d diverged (%s), and its dump could not be written: %s", row, cause, error
            )

    def _write(self, row: int, cause: str) -> Path:
        env = self._env
        steps = list(self._steps)[-int(self._lengths[row]) * self._calls :]
        tensors = {name: torch.stack([step[name][row] for step in steps]) for name in steps[0]}
        tensors |= {_PARAM + name: env.sim.param(name)[row].clone() for name in env.sim.params}
        tensors = {name: values.cpu() for name, values in tensors.items()}
        facts = {"env": row, "cause": cause, "backend": env.sim.backend, "substeps": self._substeps}
        facts["first_step"] = int(env.age[row]) * self._calls - len(steps) + 1
        free = (Path(self._dumps.folder, f"dump-{number}") for number in itertools.count(1))
        path = next(path for path in free if not path.exists())
        with storage.new_folder(path) as folder:
            FORMAT.write(folder, facts)
            (folder / "steps.safetensors").write_bytes(safetensors.torch.save(tensors))
            save_scene(env.sim.source, env.sim.model, folder)
        return path


@dataclass(frozen=True)
class Dump:
    """A dump that has been read back."""

    facts: dict[str, Any]
    scene: Path
    steps: dict[str, Tensor]
    """With a row for each step: the state before it, and its actions, ctrl, wrench and mocap."""
    params: dict[str, Tensor]

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Dump:
        """From its folder."""
        folder = Path(path)
        facts = FORMAT.read(folder)
        steps = storage.read_tensors(file := folder / "steps.safetensors")
        with storage.parsing(file):
            if len(lengths := {len(steps[name]) for name in _STEPS}) > 1 or 0 in lengths:
                raise ValueError("its arrays differ in length, or are empty")
        params = {
            name.removeprefix(_PARAM): steps.pop(name) for name in list(steps) if name.startswith(_PARAM)
        }
        return Dump(facts, saved_scene(folder), steps, params)
