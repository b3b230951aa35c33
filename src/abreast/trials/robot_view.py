"""One robot of an episode's scene, as the `env` that terms are given. To them it is the only one there."""

from __future__ import annotations

from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.sim import Sim
from abreast.sim.sim import Body
from abreast.terms.context import Context


class Placed(NamedTuple):
    """A robot in the scene. The names of its elements begin with `prefix`."""

    prefix: str
    base: str
    start: np.ndarray
    """Its `qpos`, standing at the origin."""
    rest: np.ndarray
    """Its controls there."""
    first_actuator: int
    touches: list[str]
    """Sensors that count its contacts: all, those with itself, and those with each piece of ground."""
    model: mujoco.MjModel = None
    """Its own, without the scene."""


class _OwnPart:
    """What terms read of a `Sim`, for one robot, under that robot's own names."""

    def __init__(self, sim: Sim, placed: Placed) -> None:
        model = sim.model
        joints = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == model.body(placed.base).id)
        dofs = np.flatnonzero(np.isin(model.dof_jntid, joints))
        # The sum of at most one address is zero for a robot without joints.
        first = int(model.jnt_qposadr[joints[:1]].sum())
        self.qpos_columns = slice(first, first + len(placed.start))
        self.qpos = sim.qpos[:, self.qpos_columns]
        self.qvel = sim.qvel[:, int(dofs[:1].sum()) :][:, : len(dofs)]
        self.model = placed.model
        self.diverged = sim.diverged
        self._sim = sim
        self._prefix = placed.prefix

    def body(self, name: str) -> Body:
        return self._sim.body(self._prefix + name)

    def sensor(self, name: str, over: str = "last") -> Tensor:
        return self._sim.sensor(self._prefix + name, over)


class RobotView(Context):
    """Its clocks, its random numbers and its terms' state are those of `host`, the whole environment."""

    def __init__(self, host: Context, placed: Placed) -> None:
        self.num_envs = host.num_envs
        self.device = host.device
        self.dt = host.dt
        self.max_episode_steps = host.max_episode_steps
        self.buffers = host.buffers
        self.every_row = host.every_row
        self.streams = host.streams
        self.term_states = host.term_states
        self.age = host.age
        self.total_steps = host.total_steps
        self.is_training = host.is_training
        self.host = host
        self.placed = placed
        self.sim: Any = _OwnPart(host.sim, placed)
        self.default_qpos = self._tensor(placed.start)
        self.default_ctrl = self._tensor(placed.rest)
        self.ctrl = host.ctrl[:, placed.first_actuator :][:, : len(placed.rest)]
        self.frame = host.sim.body(placed.base)
        """The pose and the velocity of its base."""
        self.is_mounted = host.sim.model.body(placed.base).mocapid[0] >= 0
        """Whether its base stays where the episode puts it. If not, that has a free joint."""
        self.joint_pos = self.sim.qpos[:, 0 if self.is_mounted else 7 :]
        self.joint_vel = self.sim.qvel[:, 0 if self.is_mounted else 6 :]
        self.follow: Any = None
        """If it has a policy: the function from a velocity, in the rows that are on, to the controls."""
        self.commands = {}
        self.levels = {}
        self.contacts = {}
        self._constants = {}
        self._actuator_columns = {}

    @property
    def being_declared(self) -> str | None:
        """As the host's."""
        return self.host.being_declared

    @being_declared.setter
    def being_declared(self, owner: str | None) -> None:
        self.host.being_declared = owner

    def buffer(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """State to change in place. Here it is zero as each episode begins."""
        if (key := self.placed.prefix + name) not in self.buffers.state:
            self.buffers.declare(key, *shape, dtype=dtype)
        return self.buffers.state[key]

    def touches(self) -> tuple[Tensor, Tensor]:
        """Whether it touched the ground in the last step, and whether it touched anything else."""
        every, own, *ground = (self.host.sim.sensor(name, "mean")[:, 0] for name in self.placed.touches)
        on_ground = sum(ground, 0 * own)
        return on_ground > 0, every - own - on_ground > 1e-3
