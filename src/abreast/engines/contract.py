"""What an engine does. It knows its arena, and nothing of where that lives or who reads it."""

from typing import Protocol

import mujoco
import numpy as np

from abreast.arena import MAX_VALUE, Arena, Request
from abreast.scene import initial_state


class Engine(Protocol):
    """Keeps its state to itself: outputs are copies, and every call rewrites them for its rows."""

    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None: ...

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        """What this engine cannot do in the scene, by name."""

    def step(self, substeps: int) -> None:
        """Advances every row. One that diverges stays as it was before the call, until its reset."""

    def reset(self, count: int) -> None:
        """Restarts from the first `count` reset rows, whose ids ascend."""

    def close(self) -> None: ...


class UnsupportedSceneError(ValueError):
    def __init__(self, backend: str, reasons: list[str]) -> None:
        super().__init__(f"{backend} cannot run this scene: {'; '.join(reasons)}. Use the mujoco backend.")


def out_of_bounds(*arrays: np.ndarray) -> np.ndarray:
    """Which rows hold a value that is not finite, or is beyond `MAX_VALUE`."""
    return ~np.all([(np.abs(array) <= MAX_VALUE).all(axis=1) for array in arrays], axis=0)


def reset_rows(model: mujoco.MjModel, arena: Arena, count: int) -> tuple[np.ndarray, ...]:
    """Ids, `qpos`, `qvel`, and which rows start diverged. Those get the initial state, which is finite."""
    qpos, qvel = arena.reset_qpos[:count], arena.reset_qvel[:count]
    diverged = out_of_bounds(qpos, qvel)
    qpos[diverged], qvel[diverged] = initial_state(model)
    return arena.reset_ids[:count].astype(np.int32), qpos, qvel, diverged
