"""From the policy's actions to the actuators' controls."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.env.guard import bad_rows, tamed
from abreast.env.random import Draw
from abreast.env.signals import Channel
from abreast.scene import describe

if TYPE_CHECKING:
    from abreast.env.env import Env

_ON_JOINT = mujoco.mjtTrn.mjTRN_JOINT.value


class Controls:
    def __init__(self, env: Env) -> None:
        self._env, self._action = env, env.task.action
        self.channel = Channel(env, "action", self._action, env.num_actions)

    def check(self) -> None:
        env = self._env
        if self._action.to_ctrl is None and env.num_actions != env.sim.model.nu:
            raise ValueError("an action with a size of its own needs Action.to_ctrl")
        if self._ctrl(env.actions).shape != (env.num_envs, env.sim.model.nu):
            raise ValueError(
                f"the action must give {env.sim.model.nu} controls for each environment: see Action.to_ctrl"
            )

    def take(self, draw: Draw, actions: Tensor) -> dict[str, Tensor]:
        env, limit = self._env, self._action.clip or math.inf
        env.previous_actions.copy_(env.actions)
        env.actions.copy_(tamed(actions).clamp(-limit, limit))
        ctrl = self._ctrl(self.channel.push(env.actions, draw.shares(self.channel.noise_size), slice(None)))
        # Neither clipping nor a delay may hide a bad action from the engine.
        return {"ctrl": ctrl.masked_fill(bad_rows([actions])[:, None], math.nan)}

    def names(self) -> list[str]:
        model = self._env.sim.model
        if self._action.to_ctrl is not None or model.nu != model.nactuator:
            return [str(i) for i in range(self._env.num_actions)]
        targets = zip(model.actuator_trnid[:, 0], model.actuator_trntype, strict=True)
        joints = [model.joint(joint).name if kind == _ON_JOINT else "" for joint, kind in targets]
        return [model.actuator(i).name or joint or str(i) for i, joint in enumerate(joints)]

    def _ctrl(self, action: Tensor) -> Tensor:
        to_ctrl = self._action.to_ctrl
        return self._env.default_ctrl + action if to_ctrl is None else to_ctrl(self._env, action)


class Actuated(NamedTuple):
    """Where each actuator's joint is in `qpos` and in `qvel`."""

    qpos: Tensor | slice
    dofs: Tensor | slice

    @staticmethod
    def of(model: mujoco.MjModel, device: torch.device) -> Actuated:
        for actuator, joint in enumerate(joints := model.actuator_trnid[:, 0]):
            if model.actuator_trntype[actuator] != _ON_JOINT or len(model.joint(joint).qpos0) != 1:
                raise ValueError(
                    f"{describe(model, mujoco.mjtObj.mjOBJ_ACTUATOR, actuator)} drives no hinge or slide"
                )
        return Actuated(*(_columns(at[joints], device) for at in (model.jnt_qposadr, model.jnt_dofadr)))


def _columns(indices: np.ndarray, device: torch.device) -> Tensor | slice:
    """A slice where one will do, since it costs nothing to take."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return torch.tensor(indices, device=device).long()
