"""What a robot type, a controller, a sensor and a metric are. Subclass one to make your own.

A part is shared by many slots, and holds only its options. One that needs state keeps it in `robots.memory`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.env import Normal, Observation
from abreast.trials.data import Episode
from abreast.trials.robot_batch import RobotBatch
from abreast.trials.robot_view import RobotView

DT = 0.02
"""The seconds in a step."""

Observations = dict[str, dict[str, Any]]
"""By robot, and then by sensor."""
Action = Mapping[str, Mapping[str, Any]]
"""By robot, a controller's name and its arguments."""


class RobotType(ABC):
    """A kind of robot: its model, and the controllers that can drive it."""

    @abstractmethod
    def spec(self) -> mujoco.MjSpec:
        """Its first body is the base, which faces along x. Its first keyframe, if any, stands on z = 0."""

    @abstractmethod
    def controllers(self) -> dict[str, Controller]:
        """The robot rests under the one named "velocity", at zero, or else under its keyframe's controls."""


class Controller(ABC):
    """Turns a command's arguments into the robot's controls, at each step until the next command.

    class Spin(Controller):  # The action is {"rex": {"spin": 0.5}}
        def control(self, robots, rows, arguments):
            return robots.control("velocity", rows, [(0, 0, rate) for rate in arguments])
    """

    def parse(self, robots: RobotBatch, arguments: Any) -> Any:
        """Checks one slot's arguments, before anything moves. Raise `ValueError` to refuse them.

        What it returns is that slot's entry in the `arguments` of `control`.
        """
        return arguments

    @abstractmethod
    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """The controls, of shape (rows, actuators). `robots.control` hands on to another controller."""


Via = Callable[[str, Tensor], Tensor]
"""Hands arguments on to the robot's controller of this name, and gives that one's controls."""


class TermController(Controller):
    """A controller in torch, which is compiled with the episodes' task. It works on every row at once.

    class Spin(TermController):
        takes = 1, "a rate of turn"
        via = "velocity"

        def drive(self, robot, arguments, is_on, via):
            return via(self.via, arguments * robot.constant((0, 0, 1)))
    """

    takes: tuple[int, str]
    """How many numbers, and what they are."""

    @abstractmethod
    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """The controls of every row. It may change a `robot.buffer`, but only in the rows of `is_on`."""

    def arguments_for(self, robot: RobotView) -> tuple[int, str]:
        """`takes`, for a controller in which that depends on the robot."""
        return self.takes

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes so many finite numbers."""
        count, wanted = self.arguments_for(robots.view)
        return finite_numbers(arguments, (count,), wanted)

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """`drive`, for a controller in NumPy to call."""

        def in_rows(values: Any) -> Tensor:
            every = torch.zeros(len(robots.steps), np.shape(values)[1])
            every[rows] = torch.tensor(np.array(values), dtype=torch.float32)
            return every

        def via(name: str, given: Tensor) -> Tensor:
            return in_rows(robots.control(name, rows, given[rows].double().numpy()))

        is_on = in_rows(np.ones((len(rows), 1)))[:, 0] > 0
        return self.drive(robots.view, in_rows(arguments), is_on, via)[rows].double().numpy()


class Sensor(ABC):
    """Gives a part of a robot's observation, as an episode begins and after each step.

    class Height(Sensor):
        def read(self, robots, rows, name):
            return robots.pos[rows, 2]
    """

    def attach(self, spec: mujoco.MjSpec, base: mujoco.MjsBody, name: str) -> None:  # noqa: B027
        """Adds what it needs to the scene. A MuJoCo sensor called `name` is then `robots.sensor(name)`."""

    @abstractmethod
    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> Sequence[Any]:
        """An observation for each of `rows`."""


class TermSensor(Sensor):
    """A sensor that is made of terms, which are compiled with the episodes' task.

    class Height(TermSensor):
        def terms(self, robot, name):
            return {"z": Observation(lambda _: robot.frame.pos[:, 2], noise=Normal(0, 0.01))}
    """

    @abstractmethod
    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """By the name of each of its readings. They are given the whole environment."""

    def shaped(self, field: str, values: np.ndarray) -> np.ndarray:
        """One reading as an agent gets it, from its term's columns."""
        return values.astype(float)

    def readings(self, robots: RobotBatch, rows: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """Each reading, with a row for each of `rows`."""
        env: Any = robots.batch.env
        if env.sensors.get(name) is not self:
            return {field: self.shaped(field, own) for field, own in self.measure(robots, rows, name).items()}
        return {field: self.shaped(field, values[rows]) for field, values in env.sensed[name].items()}

    def measure(self, robots: RobotBatch, rows: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """Its terms' columns, worked out now. A sensor that another one calls is not part of the task."""
        columns = {}
        for field, observation in self.terms(robots.view, name).items():
            values = observation.term(robots.batch.env).numpy()[rows]
            deviation: Any = observation.noise.std if isinstance(observation.noise, Normal) else 0
            columns[field] = robots.noisy(rows, values[:, None] if values.ndim == 1 else values, deviation)
        return columns

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """The same, as a dictionary for each row."""
        columns = self.readings(robots, rows, name)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Progress(NamedTuple):
    """An episode so far, as a `Metric` sees it. Each dictionary is by robot, and lengths are in metres."""

    episode: Episode
    seconds: float
    success: bool
    observations: Observations
    path_lengths: dict[str, float]
    shortest_paths: dict[str, float]
    collisions: dict[str, int]
    fallen: dict[str, bool]


class Metric(ABC):
    """Sums an episode up in one number. Each episode gets a copy of its own, so a metric may keep state.

    class MeanSpeed(Metric):
        def result(self, progress):
            return sum(progress.path_lengths.values()) / progress.seconds
    """

    def step(self, progress: Progress) -> None:  # noqa: B027
        """Called after each step, for a metric that has something to add up."""

    @abstractmethod
    def result(self, progress: Progress) -> float:
        """The number for the episode's result. It is asked once, after the last `step`."""


def finite_numbers(arguments: Any, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    """`arguments` as an array of this shape, or a `ValueError` that says what is `wanted`.

    A size of -1 in `shape` is any but zero.
    """
    try:
        values = np.asarray(arguments, float).copy()
    except (TypeError, ValueError):
        values = np.zeros(0)
    fits = values.ndim == len(shape) and all(
        own in (size, -1) for own, size in zip(shape, values.shape, strict=True)
    )
    if not (fits and values.size and np.isfinite(values).all()):
        raise ValueError(f"it takes {wanted}, not {arguments!r}")
    return values
