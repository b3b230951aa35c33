"""Actuators, whose force is affine in control or activation, length and speed."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from mujoco import mjtBias, mjtDisableBit, mjtDyn, mjtGain

from abreast.arena.implied import lacks_range
from abreast.jit.values import Array, Condition, Scalar, clip, is_zero, maximum, nearest_integer, where
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, norm, vector, zeros
from abreast.lanes.smooth.dynamics import gravity_compensation
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.transmissions import Transmission, transmission


class Actuation(NamedTuple):
    """What all the actuators do at one state."""

    forces: Array
    """Of each actuator."""
    joint_force: Array
    damping: Array
    """Minus the derivative of `joint_force` by `qvel`."""
    act_dot: Array


def actuate(state: Kinematics, ctrl: Array, act: Array, adhesion: Mapping[int, Array]) -> Actuation:
    """The actuators' forces for the controls `ctrl` and activations `act`, within their limits.

    `adhesion` is as for `transmission`.
    """
    model = state.model
    forces = zeros(model.nu)
    joint_force = zeros(model.nv)
    damping = zeros(model.nv, model.nv)
    if model.disabled(mjtDisableBit.mjDSBL_ACTUATION):
        return Actuation(forces, joint_force, damping, zeros(model.na))

    inputs = np.where(model.actuator_ctrllimited, clip(ctrl, *model.actuator_ctrlrange.T), ctrl)
    stateful = np.flatnonzero(model.actuator_actnum)
    is_integrator = model.actuator_dyntype[stateful] == mjtDyn.mjDYN_INTEGRATOR.value
    lags = np.maximum(model.actuator_dynprm[stateful, 0], TINY)
    act_dot = np.where(is_integrator, inputs[stateful], (inputs[stateful] - act) / lags)
    inputs[stateful] = np.where(model.actuator_actearly[stateful], next_activation(model, act, act_dot), act)

    # A joint at its force limit stops its own actuators' damping, but not that of tendons and sites.
    indirect = zeros(model.nv, model.nv)
    for actuator in range(model.nu):
        drive = transmission(state, actuator, adhesion)
        forces[actuator], resistance = _force(state, actuator, drive, inputs[actuator])
        joint_force[drive.dofs] += drive.moment * forces[actuator]
        if not is_zero(resistance) and model.is_one_chain(drive.dofs):
            matrix = damping if model.drives_joint(actuator) else indirect
            matrix[np.ix_(drive.dofs, drive.dofs)] += np.outer(drive.moment * resistance, drive.moment)

    joint_force += np.where(model.jnt_actgravcomp[model.dof_jntid], gravity_compensation(state), 0.0)
    for joint in model.joints:
        if model.jnt_actfrclimited[joint.id]:
            dof = joint.dofs.start
            limits = model.jnt_actfrcrange[joint.id]
            joint_force[dof], damping[dof, dof] = _saturate(joint_force[dof], damping[dof, dof], limits)
    return Actuation(forces, joint_force, damping + indirect, act_dot)


def next_activation(model: Model, act: Array, act_dot: Array) -> Array:
    """The activations one time step later, given their rates of change."""
    if model.disabled(mjtDisableBit.mjDSBL_ACTUATION):
        return act
    stateful, step = np.flatnonzero(model.actuator_actnum), model.opt.timestep
    lags = np.maximum(model.actuator_dynprm[stateful, 0], TINY)
    is_exact = model.actuator_dyntype[stateful] == mjtDyn.mjDYN_FILTEREXACT.value
    moved = act + act_dot * np.where(is_exact, -lags * np.expm1(-step / lags), step)
    return np.where(
        model.actuator_actlimited[stateful], clip(moved, *model.actuator_actrange[stateful].T), moved
    )


def _force(state: Kinematics, actuator: int, drive: Transmission, control: Scalar) -> tuple[Scalar, Scalar]:
    """An actuator's force, and minus its derivative by speed."""
    model = state.model
    gain, bias = model.actuator_gainprm[actuator, :3], model.actuator_biasprm[actuator, :3]
    if model.actuator_gaintype[actuator] == mjtGain.mjGAIN_FIXED.value:
        gain = gain * [1, 0, 0]
    if model.actuator_biastype[actuator] == mjtBias.mjBIAS_NONE.value:
        bias = zeros(3)
    if drive.is_ball:
        # The length wraps around, so the servo takes the shorter way to its target.
        period = math.tau * norm(model.actuator_gear[actuator, :3])
        turns = nearest_integer((control - drive.length) / maximum(period, TINY))
        control = where(_is_servo(model, actuator), control - period * turns, control)

    coefficients = gain * control + bias
    force = coefficients @ vector(1.0, drive.length, drive.speed)
    resistance = -coefficients[2]
    if model.actuator_forcelimited[actuator]:
        return _saturate(force, resistance, model.actuator_forcerange[actuator])
    if "actuator_forcerange" in model.varying and lacks_range(model.source)[actuator]:
        low, high = limits = model.actuator_forcerange[actuator]
        has_range = abs(low) + abs(high) > 0
        return _saturate(force, resistance, where(has_range, limits, vector(-math.inf, math.inf)))
    return force, resistance


def _is_servo(model: Model, actuator: int) -> Condition:
    fixed_gain = model.actuator_gaintype[actuator] == mjtGain.mjGAIN_FIXED.value
    affine_bias = model.actuator_biastype[actuator] == mjtBias.mjBIAS_AFFINE.value
    mismatch = model.actuator_gainprm[actuator, 0] + model.actuator_biasprm[actuator, 1]
    return (abs(mismatch) <= 0) & bool(fixed_gain and affine_bias)


def _saturate(force: Scalar, resistance: Scalar, limits: Array) -> tuple[Scalar, Scalar]:
    """A force at its limit no longer depends on speed."""
    low, high = limits
    return clip(force, low, high), where((low < force) & (force < high), resistance, 0.0)
