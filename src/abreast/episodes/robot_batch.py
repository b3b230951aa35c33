"""One of a model's robots, in every slot: what controllers and sensors are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from abreast.episodes.setup import Placed, RobotSetup

if TYPE_CHECKING:
    from abreast.episodes.batch import Batch

_OWN_GROUP = 5
_SEEN_GROUPS = np.array([1, 1, 1, 1, 0, 0], np.uint8)


class RobotBatch:
    """Each array has a row for every slot. `lin_vel`, `ang_vel` and `up` are in the base's frame."""

    def __init__(self, batch: Batch, setup: RobotSetup, placed: Placed) -> None:
        self.batch, self.setup, self.placed, self.rest, model = (
            batch,
            setup,
            placed,
            placed.rest,
            batch.sim.model,
        )
        self.base, self.steps = model.body(placed.base).id, batch.steps
        joints = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == self.base)
        self.qpos = model.jnt_qposadr[joints[:1]].sum() + np.arange(len(placed.start))
        self.is_mounted = model.body_mocapid[self.base] >= 0
        if not self.is_mounted and model.jnt_type[joints[0]] != mujoco.mjtJoint.mjJNT_FREE.value:
            raise ValueError(f"the base of a {type(setup.type).__name__} needs a free joint, or none")
        free = int(not self.is_mounted)
        self.actuators = placed.first_actuator + np.arange(len(placed.rest))
        self._joint_at, self._joint_dofs = (
            self.qpos[7 * free :],
            np.flatnonzero(np.isin(model.dof_jntid, joints[free:])),
        )
        self._geoms = model.body_rootid[model.geom_bodyid] == self.base
        self._memory: dict[str, np.ndarray] = {}
        self.refresh()

    def refresh(self) -> None:
        sim = self.batch.sim
        self.pos, self.quat, linear, angular = (
            values.numpy().astype(float) for values in sim.body(self.placed.base)
        )
        w, x, y, z = self.quat.T
        self.rot = 2 * np.array(
            [
                [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
                [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
                [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
            ]
        ).transpose(2, 0, 1)
        self.lin_vel, self.ang_vel = ((self.rot * values[:, :, None]).sum(1) for values in (linear, angular))
        self.up, self.yaw = self.rot[:, 2], np.arctan2(self.rot[:, 1, 0].copy(), self.rot[:, 0, 0].copy())
        self.joint_pos, self.joint_vel = (
            sim.qpos.numpy()[:, self._joint_at],
            sim.qvel.numpy()[:, self._joint_dofs],
        )
        every, own, *ground = (sim.sensor(name, "mean").numpy()[:, 0] for name in self.placed.touches)
        on_ground = sum(ground, 0 * own)
        self.on_ground, self.colliding = on_ground > 0, every - own - on_ground > 1e-3

    def control(self, controller: str, rows: np.ndarray, arguments: Sequence[Any] | np.ndarray) -> np.ndarray:
        return self.setup.controllers[controller].control(self, rows, list(arguments))

    def memory(self, name: str, *shape: int, dtype: type = float) -> np.ndarray:
        """State to change in place, which is zero as an episode begins."""
        if name not in self._memory:
            self._memory[name] = np.zeros((len(self.steps), *shape), dtype)
        return self._memory[name]

    def forget(self, row: int) -> None:
        for values in self._memory.values():
            values[row] = 0

    def sensor(self, name: str) -> np.ndarray:
        return self.batch.sim.sensor(name).numpy()

    def noisy(self, rows: np.ndarray, values: np.ndarray, deviation: float) -> np.ndarray:
        """With normal noise from each row's episode's seed."""
        if not deviation:
            return values
        return values + [self.batch.random[row].normal(0, deviation, values.shape[1:]) for row in rows]

    def cast_rays(self, row: int, origin: np.ndarray, directions: np.ndarray, reach: float) -> np.ndarray:
        """Distances along unit vectors in the base's frame, to anything but the robot, up to `reach`."""
        model, data = self.batch.posed(row)
        distances, rot = np.zeros(len(directions)), self.rot[row]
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
