"""Terms that most tasks need. A term is any function from the environment to a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from abreast.env.task import Term

if TYPE_CHECKING:
    from abreast.env.env import Env


def joint_pos(env: Env) -> Tensor:
    """Of each actuator's joint, from where the first keyframe has it."""
    return env.sim.qpos[:, env.actuated.qpos] - env.default_qpos[env.actuated.qpos]


def joint_vel(env: Env) -> Tensor:
    return env.sim.qvel[:, env.actuated.dofs]


def last_action(env: Env) -> Tensor:
    return env.actions


def action_rate(env: Env) -> Tensor:
    return (env.actions - env.previous_actions).square().sum(1)


def rotate(quat: Tensor, vector: Tensor) -> Tensor:
    """Each row's vector, from the frame that its quaternion describes into the world."""
    twice = 2 * torch.linalg.cross(quat[:, 1:], vector)
    return vector + quat[:, :1] * twice + torch.linalg.cross(quat[:, 1:], twice)


def sensor(name: str) -> Term:
    return lambda env: env.sim.sensor(name)


def command(name: str) -> Term:
    return lambda env: env.commands[name]
