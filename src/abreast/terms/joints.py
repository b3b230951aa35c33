"""Terms about the actuated joints. Each has a value for each actuator, in their order, or sums those.

`joints` is a regular expression for the joints' names, such as ".*_hip_joint".
"""

import numpy as np
from torch import Tensor

from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.memory import Rate
from abreast.terms.options import configurable
from abreast.terms.servos import Servos


def joint_pos(env: Context) -> Tensor:
    """Each joint's position, from where the first keyframe has it."""
    return env.sim.qpos[:, env.actuated.qpos] - env.default_qpos[env.actuated.qpos]


def joint_vel(env: Context) -> Tensor:
    """Each joint's velocity."""
    return env.sim.qvel[:, env.actuated.dofs]


joint_acc = Rate(joint_vel)
"""Each joint's mean acceleration over the last step."""


def encoder_pos(env: Context) -> Tensor:
    """`joint_pos` as the encoders read it, with the offsets of the task's `Motors`."""
    return joint_pos(env) if env.motors is None else joint_pos(env) + env.motors.encoder_offset


def joint_torque(env: Context) -> Tensor:
    """The torque that each motor or servo puts on its joint as the step ends, with its gains and limits.

    If the task has `Motors`, it is theirs in the last substep.
    """
    if env.motors is not None:
        return env.motors.torque
    servos = Servos(env)
    return servos.torque(env.ctrl, *servos.joint_state()).clamp(*servos.limits())


def joint_effort(env: Context) -> Tensor:
    """Each torque's size as a share of its limit. If the task has `Motors`, it is the step's largest."""
    low, high = Servos(env).limits()
    return (joint_torque(env).abs() if env.motors is None else env.motors.peak_torque) / high.maximum(-low)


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
    reach = env.constant(np.where(model.jnt_limited[driven], (high - low) / 2, np.inf))
    from_middle = env.sim.qpos[:, env.actuated.qpos] - env.constant((low + high) / 2)
    return (from_middle.abs() - share * reach).clamp(min=0)[:, env.actuators_of(joints)].sum(1)


@configurable
def joint_vel_limits(env: Context, /, limit: float, joints: str = ".*") -> Tensor:
    """By how much in all the joints are faster than a limit."""
    return (of_joints(env, joint_vel, joints).abs() - limit).clamp(min=0).sum(1)


@configurable
def joint_torque_limits(env: Context, /, limit: float, joints: str = ".*") -> Tensor:
    """By how much in all the joints' torques are above a limit."""
    return (of_joints(env, joint_torque, joints).abs() - limit).clamp(min=0).sum(1)


@configurable
def joint_effort_limits(env: Context, /, share: float = 0.8, joints: str = ".*") -> Tensor:
    """By how much in all the joints' efforts are above a share of their own torque limits."""
    return (of_joints(env, joint_effort, joints) - share).clamp(min=0).sum(1)
