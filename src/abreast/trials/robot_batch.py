"""One of a model's robots, in every slot: what users' controllers and sensors are given, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
import torch

from abreast.terms.rotations import rotate
from abreast.trials.robot_view import Placed, RobotView  # noqa: F401 (Programs import `Placed` from here.)
from abreast.trials.world import World

_OWN_GROUP = 5
_SEEN_GROUPS = np.array([1, 1, 1, 1, 0, 0], np.uint8)


class RobotBatch:
    """One robot's state in every slot. Each array has a row for each slot, so index it with `rows`.

    Attributes:
        pos, quat, rot, yaw: The base's pose in the world: metres, wxyz, a 3 x 3 matrix, and radians.
        lin_vel, ang_vel, up: The base's velocities, and the world's z axis, in the base's frame.
        joint_pos, joint_vel: The joints' positions and speeds, without the free joint's.
        on_ground, colliding: Whether it touched the ground, and anything else, in the last step.
        steps: How many steps each episode has taken.
        rest: The controls at which it stands still. These are the same for all slots.
        setup: Its `RobotSetup`, with its type, its controllers and its sensors.
        batch: The `World` that it is in, with the `Sim`.
        view: The same robot, as terms see it.
    """

    pos: np.ndarray
    quat: np.ndarray
    rot: np.ndarray
    yaw: np.ndarray
    lin_vel: np.ndarray
    ang_vel: np.ndarray
    up: np.ndarray
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    on_ground: np.ndarray
    colliding: np.ndarray

    def __init__(self, batch: World, setup: Any, view: RobotView) -> None:
        model = batch.sim.model
        self.batch = batch
        self.setup = setup
        self.view = view
        self.placed = placed = view.placed
        self.rest = placed.rest
        self.base = model.body(placed.base).id
        self.steps = batch.steps
        self.qpos = np.arange(model.nq)[view.sim.qpos_columns]
        self.is_mounted = view.is_mounted
        self.actuators = placed.first_actuator + np.arange(len(placed.rest))
        self._geoms = model.body_rootid[model.geom_bodyid] == self.base
        self._memory: dict[str, np.ndarray] = {}

    def __getattr__(self, name: str) -> Any:
        """The state is read when it is first asked for, which with only built-in parts is never."""
        if name not in RobotBatch.__annotations__:
            raise AttributeError(name)
        self._read()
        return vars(self)[name]

    def refresh(self) -> None:
        """Has the state read from the `Sim` again. The batch calls it after each step and each start."""
        if "pos" in vars(self):
            for name in RobotBatch.__annotations__:
                delattr(self, name)

    def _read(self) -> None:
        self.pos, self.quat, linear, angular = (values.numpy().astype(float) for values in self.view.frame)
        axes = rotate(torch.from_numpy(self.quat)[:, None], torch.eye(3, dtype=torch.float64))
        self.rot = axes.numpy().transpose(0, 2, 1)
        self.lin_vel, self.ang_vel = ((self.rot * values[:, :, None]).sum(1) for values in (linear, angular))
        self.up = self.rot[:, 2]
        self.yaw = np.arctan2(self.rot[:, 1, 0].copy(), self.rot[:, 0, 0].copy())
        self.joint_pos = self.view.joint_pos.numpy().copy()
        self.joint_vel = self.view.joint_vel.numpy().copy()
        self.on_ground, self.colliding = (flags.numpy() for flags in self.view.touches())

    def control(self, controller: str, rows: np.ndarray, arguments: Sequence[Any] | np.ndarray) -> np.ndarray:
        """What the controller of this name makes of `arguments`, of which there is one for each row."""
        return self.setup.controllers[controller].control(self, rows, list(arguments))

    def memory(self, name: str, *shape: int, dtype: type = float) -> np.ndarray:
        """An array of shape (slots, *shape) to change in place. A row is zero as its episode begins."""
        if name not in self._memory:
            self._memory[name] = np.zeros((len(self.steps), *shape), dtype)
        return self._memory[name]

    def forget(self, row: int) -> None:
        """Zeroes this row of every `memory`."""
        for values in self._memory.values():
            values[row] = 0

    def sensor(self, name: str) -> np.ndarray:
        """The reading of a MuJoCo sensor that `Sensor.attach` added, of shape (slots, its size)."""
        return self.batch.sim.sensor(name).numpy()

    def noisy(self, rows: np.ndarray, values: np.ndarray, deviation: float) -> np.ndarray:
        """`values`, which has an entry for each of `rows`, plus normal noise from each episode's seed."""
        if not deviation:
            return values
        return values + [self.batch.random[row].normal(0, deviation, values.shape[1:]) for row in rows]

    def cast_rays(self, row: int, origin: np.ndarray, directions: np.ndarray, reach: float) -> np.ndarray:
        """Distances along unit vectors in the base's frame, to anything but the robot, up to `reach`."""
        model, data = self.batch.posed(row)
        distances = np.zeros(len(directions))
        rot = self.rot[row]
        model.geom_group[:] = np.where(self._geoms, _OWN_GROUP, self.batch.sim.model.geom_group)
        mujoco.mj_multiRay(
            model,
            data,
            self.pos[row] + rot @ origin,
            (directions @ rot.T).ravel(),
            _SEEN_GROUPS,
            True,
            -1,
            np.zeros(len(distances), np.int32),
            distances,
            None,
            len(distances),
            reach,
        )
        return np.where(distances < 0, reach, distances.clip(0, reach))
