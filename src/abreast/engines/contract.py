"""What an engine does. It knows its arena, and nothing of where that lives or who reads it."""

from collections.abc import Mapping, Sequence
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
        """Advances every row that is not paused. One that diverges stays as it was, until it restarts."""

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes `fields` (`qpos`, `qvel`, parameters) from the first `count` reset rows, whose ids ascend.

        A restart comes with both `qpos` and `qvel`, and clears all else but the parameters.
        """

    def save(self) -> dict[str, np.ndarray]:
        """A copy of all the state that is not in the arena."""

    def load(self, saved: Mapping[str, np.ndarray]) -> None: ...

    def close(self) -> None: ...


class UnsupportedSceneError(ValueError):
    def __init__(self, backend: str, reasons: list[str]) -> None:
        super().__init__(f"{backend} cannot run this scene: {'; '.join(reasons)}. Use the mujoco backend.")


def out_of_bounds(*arrays: np.ndarray) -> np.ndarray:
    """Which rows hold a value that is not finite, or is beyond `MAX_VALUE`."""
    return ~np.all([(np.abs(array) <= MAX_VALUE).all(axis=1) for array in arrays], axis=0)


class ResetRows:
    """What `set_rows` is given. A state that is out of bounds is replaced by the initial one, and flagged."""

    def __init__(self, model: mujoco.MjModel, arena: Arena, count: int, fields: Sequence[str]) -> None:
        self.ids = arena["reset_ids"][:count].astype(np.int32)
        self.params = {name: arena[f"reset_{name}"][:count] for name in fields}
        self.state = {name: self.params.pop(name) for name in ("qpos", "qvel") if name in fields}
        self.diverged = out_of_bounds(np.zeros((count, 0)), *self.state.values())
        if self.diverged.any():
            for name, values in self.state.items():
                values[self.diverged] = initial_state(model)[name]


class SensorColumns:
    """What each column of the arena's sensors holds."""

    def __init__(self, model: mujoco.MjModel, request: Request) -> None:
        columns = [
            (*reading, i) for reading in request.readings for i in range(model.sensor_dim[reading.sensor])
        ]
        sensors = np.array([sensor for sensor, _, _ in columns], int)
        over = np.array([over for _, over, _ in columns], str)
        self.addresses = model.sensor_adr[sensors] + np.array([i for _, _, i in columns], int)
        self.is_force = force_sensors(model)[sensors]
        self.is_peak, self.is_mean = over == "peak", over == "mean"
        self.of_last_step = self.is_force | self.is_peak | self.is_mean
        """The columns that a change of state in mid-episode leaves as they are."""


def force_sensors(model: mujoco.MjModel) -> np.ndarray:
    """Which sensors tell of the last substep. Every contact sensor does, whether it reads a force or not."""
    is_contact = model.sensor_type == mujoco.mjtSensor.mjSENS_CONTACT.value
    return is_contact | (model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value)
