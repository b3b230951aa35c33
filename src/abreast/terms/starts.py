"""Functions for `Task.start`. Each gives `qpos` and `qvel` for the new episodes in `draw.ids`."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from abreast.terms.context import Context
from abreast.terms.options import configurable
from abreast.terms.random import Bound, Draw
from abreast.terms.rotations import quat_from_euler, quat_multiply

Start = Callable[[Any, Draw], tuple[Tensor, Tensor]]


@configurable
def start_near_keyframe(
    env: Context, draw: Draw, /, joint_pos: float = 0.1, joint_vel: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The first keyframe at rest, with each actuated joint up to so far off, and up to so fast."""
    count = len(env.default_qpos[env.driven_joints.qpos])
    qpos = env.default_qpos.repeat(len(draw.ids), 1)
    qvel = qpos.new_zeros(len(draw.ids), env.sim.model.nv)
    qpos[:, env.driven_joints.qpos] += draw.uniform(-joint_pos, joint_pos, count)
    qvel[:, env.driven_joints.dofs] += draw.uniform(-joint_vel, joint_vel, count)
    return qpos, qvel


@configurable
def start_base_anywhere(
    env: Context,
    draw: Draw,
    /,
    pos: Bound = (0.5, 0.5, 0.0),
    roll_pitch_yaw: Bound = (0.0, 0.0, math.pi),
    lin_vel: Bound = 0.0,
    ang_vel: Bound = 0.0,
    start: Start = start_near_keyframe,
) -> tuple[Tensor, Tensor]:
    """Another start, with the base moved, turned and set going by up to so much either way."""

    def up_to(most: Bound) -> Tensor:
        return draw.uniform(-1.0, 1.0, 3) * torch.as_tensor(most, dtype=torch.float32, device=env.device)

    qpos, qvel = start(env, draw)
    qpos[:, env.base.pos] += up_to(pos)
    qpos[:, env.base.quat] = quat_multiply(quat_from_euler(up_to(roll_pitch_yaw)), qpos[:, env.base.quat])
    qvel[:, env.base.lin_vel] += up_to(lin_vel)
    qvel[:, env.base.ang_vel] += up_to(ang_vel)
    return qpos, qvel


@configurable
def start_standing(
    env: Context, draw: Draw, /, joint_pos: float = 0.1, speed: float = 0.2
) -> tuple[Tensor, Tensor]:
    """The first keyframe, facing any way, with the joints and every velocity up to so far off."""
    sizes = [1, len(env.default_qpos[env.driven_joints.qpos]), env.sim.model.nv]
    turn, joints, speeds = draw.uniform(-1.0, 1.0, sum(sizes)).split(sizes, 1)
    half_yaw = turn * math.pi / 2
    heading = torch.cat([half_yaw.cos(), turn.new_zeros(len(turn), 2), half_yaw.sin()], 1)
    qpos = env.default_qpos.repeat(len(draw.ids), 1)
    qpos[:, env.base.quat] = quat_multiply(heading, qpos[:, env.base.quat])
    qpos[:, env.driven_joints.qpos] += joint_pos * joints
    return qpos, speed * speeds
