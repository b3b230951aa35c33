"""What a robot type, a controller, a sensor and a metric are. Subclass one to make your own.

A part is shared by many slots, and holds only its options. One that needs state keeps it in `robots.memory`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np

from abreast.episodes.data import Episode

if TYPE_CHECKING:
    from abreast.episodes.robot_batch import RobotBatch

DT = 0.02
"""The seconds in a step."""

Observations = dict[str, dict[str, Any]]
"""By robot, and then by sensor."""
Action = Mapping[str, Mapping[str, Any]]
"""By robot, a controller's name and its arguments."""


class RobotType(ABC):
    @abstractmethod
    def spec(self) -> mujoco.MjSpec:
        """Its first body is the base, which faces along x. Its first keyframe, if any, stands on z = 0."""

    @abstractmethod
    def controllers(self) -> dict[str, Controller]:
        """The robot rests under the one named "velocity", at zero, or else under its keyframe's controls."""


class Controller(ABC):
    def parse(self, robots: RobotBatch, arguments: Any) -> Any:
        """Checks one slot's arguments, before anything moves."""
        return arguments

    @abstractmethod
    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """The robot's controls in these rows. `robots.control` hands on to another controller."""


class Sensor(ABC):
    def attach(self, spec: mujoco.MjSpec, base: mujoco.MjsBody, name: str) -> None:  # noqa: B027
        """Adds what it needs to the scene. A MuJoCo sensor called `name` is then `robots.sensor(name)`."""

    @abstractmethod
    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> Sequence[Any]:
        """An observation for each of `rows`."""


class Progress(NamedTuple):
    """Of one episode so far. Each dictionary is by robot."""

    episode: Episode
    seconds: float
    success: bool
    observations: Observations
    path_lengths: dict[str, float]
    shortest_paths: dict[str, float]
    collisions: dict[str, int]
    fallen: dict[str, bool]


class Metric(ABC):
    """Each episode gets a copy of its own, so a metric may keep state."""

    def step(self, progress: Progress) -> None:  # noqa: B027
        pass

    @abstractmethod
    def result(self, progress: Progress) -> float: ...


def finite_numbers(arguments: Any, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    """A size of -1 in `shape` is any but zero."""
    try:
        values = np.array(arguments, float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    fits = values.ndim == len(shape) and all(
        own in (size, -1) for own, size in zip(shape, values.shape, strict=True)
    )
    if not (fits and values.size and np.isfinite(values).all()):
        raise ValueError(f"it takes {wanted}, not {arguments!r}")
    return values
