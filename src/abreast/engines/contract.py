"""What an engine does. It knows its arena, and nothing of where that lives or who reads it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Mapping, Sequence

import numpy as np

from abreast.arena import MAX_VALUE, Arena, Request, initial_state


class Engine(ABC):
    """The physics behind a `Sim`: it reads controls from an arena, and writes its results there.

    To add one, subclass this, or `RowwiseEngine` for a simulator that steps one environment at a time.
    Pass "module:Class" as the backend, and check it with `abreast.conformance`.

    It keeps its state to itself: outputs are copies, and every call rewrites them for its rows.
    """

    takes: ClassVar[str] = "MjModel"
    """Or "arrays" for a `PlainModel`, or "mjcf" for one that has the scene's MJCF and assets too."""
    needs_worker: ClassVar[bool] = False
    on_device: ClassVar[bool] = False
    """Whether its arena is torch tensors on the caller's device. Masks then stay there too, so it must skip
    a reset row whose id is -1, and flag as diverged one that is `refused`, taking none of its values."""
    on_cuda: ClassVar[str | None] = None
    """As "module:Class", an engine with the same physics to use where the caller's tensors are on a GPU."""
    bit_exact: ClassVar[bool] = False
    """Whether a row's result is the same to the bit, whatever the other rows do."""
    approximations: ClassVar[tuple[str, ...]] = ()
    """Where its physics is not MuJoCo's."""

    @abstractmethod
    def __init__(self, model: Any, request: Request, arena: Arena, threads: int) -> None: ...

    @staticmethod
    @abstractmethod
    def unsupported(model: Any, request: Request) -> list[str]:
        """What it cannot do in the scene, by name. This gets an `MjModel`, in the caller's process."""

    @abstractmethod
    def step(self, substeps: int) -> None:
        """Advances every row that is not paused. One that diverges stays as it was, until it restarts."""

    @abstractmethod
    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes `fields` (`qpos`, `qvel`, parameters) from the first `count` reset rows, whose ids ascend.

        A restart comes with both `qpos` and `qvel`, and clears all else but the parameters.
        """

    @abstractmethod
    def save(self) -> dict[str, np.ndarray]:
        """A copy of all the state that is not in the arena."""

    @abstractmethod
    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Takes back what `save` gave. The arena's inputs and outputs have been restored already."""

    def inline(self, arena: Arena) -> Any:
        """If other kernels can drive this engine, its `InlineLanes`. `arena` is the caller's, of tensors."""
        return None

    def close(self) -> None:  # noqa: B027 (most engines have nothing to close)
        """Frees threads and the like. No call follows it."""


class UnsupportedSceneError(ValueError):
    """An engine cannot run a scene. The message names what it does not cover."""


class DeviceLostError(OSError):
    """A kernel has faulted on a GPU, which this process then cannot use again, not even for torch."""


def out_of_bounds(*arrays: np.ndarray) -> np.ndarray:
    """Which rows hold a value that is not finite, or is beyond `MAX_VALUE`."""
    return ~np.all([(np.abs(array) <= MAX_VALUE).all(axis=1) for array in arrays], axis=0)


class ResetRows:
    """What `set_rows` is given. A state that is out of bounds is replaced by the initial one, and flagged."""

    def __init__(self, model: Any, arena: Arena, count: int, fields: Sequence[str]) -> None:
        self.ids = arena["reset_ids"][:count].astype(np.int32)
        self.params = {name: arena[f"reset_{name}"][:count] for name in fields}
        self.state = {name: self.params.pop(name) for name in ("qpos", "qvel") if name in fields}
        self.diverged = out_of_bounds(np.zeros((count, 0)), *self.state.values())
        if self.diverged.any():
            for name, values in self.state.items():
                values[self.diverged] = initial_state(model)[name]


class SensorColumns:
    """What each column of the arena's sensors holds."""

    def __init__(self, model: Any, request: Request) -> None:
        columns = [(r, i) for r in request.readings for i in range(model.sensor_dim[r.sensor])]
        self.addresses = np.array([model.sensor_adr[reading.sensor] + i for reading, i in columns], int)
        self.is_force = np.array([reading.of_forces for reading, _ in columns], bool)
        self.is_peak = np.array([reading.over == "peak" for reading, _ in columns], bool)
        self.is_mean = np.array([reading.over == "mean" for reading, _ in columns], bool)
        self.of_last_step = self.is_force | self.is_peak | self.is_mean
        """The columns that a change of state in mid-episode leaves as they are."""
        self.needs_every_substep = bool((self.is_peak | self.is_mean).any())

    def reduce(self, substeps: Sequence[np.ndarray]) -> np.ndarray:
        """From the readings after each substep, those of the step."""
        if not self.needs_every_substep:
            return substeps[-1]
        stacked = np.array(substeps)
        peak = np.take_along_axis(stacked, np.abs(stacked).argmax(0)[None], 0)[0]
        return np.select([self.is_peak, self.is_mean], [peak, stacked.mean(0)], stacked[-1])

    def without_a_step(self, now: np.ndarray, before: np.ndarray, restart: bool) -> np.ndarray:
        """The readings of rows whose state has been set."""
        return np.where(self.is_force, 0, now) if restart else np.where(self.of_last_step, before, now)
