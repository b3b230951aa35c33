"""Terms about the actuated joints. Each has a value for each actuator, in their order, or sums those.

`joints` is a regular expression for the joints' names, such as ".*_hip_joint".
"""

import mujoco
import numpy as np
import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.scene import describe
from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.memory import Rate
from abreast.terms.options import configurable


def joint_pos(env: Context) -> Tensor:
    """Each joint's position, from where the first keyframe has it."""
    return env.sim.qpos[:, env.actuated.qpos] - env.default_qpos[env.actuated.qpos]


def joint_vel(env: Context) -> Tensor:
    """Each joint's velocity."""
    return env.sim.qvel[:, env.actuated.dofs]


joint_acc = Rate(joint_vel)
"""Each joint's mean acceleration over the last step."""


def joint_torque(env: Context) -> Tensor:
    """The torque that each motor or servo puts on its joint as the step ends, with its gains and limits."""
    model = env.sim.model
    _require_plain_actuators(model)
    joints = model.actuator_trnid[:, 0]
    gear = _constant(env, model.actuator_gear[:, 0])
    length = gear * env.sim.qpos[:, env.actuated.qpos]
    gain = _parameter(env, "actuator_gainprm", model.actuator_gainprm)
    bias = _parameter(env, "actuator_biasprm", model.actuator_biasprm)
    has_bias = _constant(env, model.actuator_biastype != 0)

    ctrl = _within(env, env.ctrl, _constant(env, model.actuator_ctrlrange), model.actuator_ctrllimited)
    restoring = bias[..., 0] + bias[..., 1] * length + bias[..., 2] * gear * joint_vel(env)
    force = gain[..., 0] * ctrl + has_bias * restoring
    force_limits = _parameter(env, "actuator_forcerange", model.actuator_forcerange)
    force = _within(env, force, force_limits, model.actuator_forcelimited)
    joint_limits = _constant(env, model.jnt_actfrcrange[joints])
    return _within(env, gear * force, joint_limits, model.jnt_actfrclimited[joints])


@configurable
def of_joints(env: Context, /, term: Term, joints: str) -> Tensor:
    """The columns of some joints, from a term that has one for each actuator."""
    return term(env)[:, env.actuators_of(joints)]


@configurable
def joint_deviation_l1(env: Context, /, joints: str = ".*") -> Tensor:
    """How far in all the joints are from the first keyframe's pose."""
    return of_joints(env, joint_pos, joints).abs().sum(1)


@configurable
def joint_deviation_l2(env: Context, /, joints: str = ".*") -> Tensor:
    """The sum of the squares of those distances."""
    return of_joints(env, joint_pos, joints).square().sum(1)


@configurable
def joint_vel_l2(env: Context, /, joints: str = ".*") -> Tensor:
    """The sum of the squares of the joints' velocities."""
    return of_joints(env, joint_vel, joints).square().sum(1)


@configurable
def joint_acc_l2(env: Context, /, joints: str = ".*") -> Tensor:
    """The sum of the squares of the joints' accelerations."""
    return of_joints(env, joint_acc, joints).square().sum(1)


@configurable
def joint_torques_l2(env: Context, /, joints: str = ".*") -> Tensor:
    """The sum of the squares of the joints' torques."""
    return of_joints(env, joint_torque, joints).square().sum(1)


@configurable
def joint_power(env: Context, /, joints: str = ".*") -> Tensor:
    """The mechanical power that the actuators put in, in watts. Braking gives none back."""
    return (of_joints(env, joint_torque, joints) * of_joints(env, joint_vel, joints)).clamp(min=0).sum(1)


@configurable
def joint_pos_limits(env: Context, /, share: float = 0.9, joints: str = ".*") -> Tensor:
    """How far in all the joints are beyond the middle `share` of their ranges."""
    model = env.sim.model
    driven = model.actuator_trnid[:, 0]
    low, high = model.jnt_range[driven].T
    reach = _constant(env, np.where(model.jnt_limited[driven], (high - low) / 2, np.inf))
    from_middle = env.sim.qpos[:, env.actuated.qpos] - _constant(env, (low + high) / 2)
    return (from_middle.abs() - share * reach).clamp(min=0)[:, env.actuators_of(joints)].sum(1)


@configurable
def joint_vel_limits(env: Context, /, limit: float, joints: str = ".*") -> Tensor:
    """By how much in all the joints are faster than a limit."""
    return (of_joints(env, joint_vel, joints).abs() - limit).clamp(min=0).sum(1)


@configurable
def joint_torque_limits(env: Context, /, limit: float, joints: str = ".*") -> Tensor:
    """By how much in all the joints' torques are above a limit."""
    return (of_joints(env, joint_torque, joints).abs() - limit).clamp(min=0).sum(1)


def _constant(env: Context, values: np.ndarray) -> Tensor:
    return env.constant(tuple(values.astype(float).flat)).view(values.shape)


def _parameter(env: Context, name: str, nominal: np.ndarray) -> Tensor:
    """Each environment's own, if the task randomises it."""
    return env.sim.param(name) if name in env.sim.params else _constant(env, nominal)


def _within(env: Context, values: Tensor, ranges: Tensor, is_limited: np.ndarray) -> Tensor:
    clamped = values.clamp(ranges[..., 0], ranges[..., 1])
    return torch.where(_constant(env, is_limited) > 0, clamped, values)


def _require_plain_actuators(model: mujoco.MjModel) -> None:
    is_plain = (
        (model.actuator_dyntype == mujoco.mjtDyn.mjDYN_NONE.value)
        & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED.value)
        & (model.actuator_biastype <= mujoco.mjtBias.mjBIAS_AFFINE.value)
    )
    if not is_plain.all():
        what = describe(model, mjtObj.mjOBJ_ACTUATOR, int(is_plain.argmin()))
        raise ValueError(f"joint_torque knows motors and servos, but not {what}: read an actuatorfrc sensor")
