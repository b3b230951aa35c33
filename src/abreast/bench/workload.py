"""Seeded states and controls that make sense for any scene."""

import copy

import mujoco
import numpy as np

from abreast.scene import initial_state

SUBSTEPS = 4
_ITERATIONS = 50


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """The model with enough solver iterations for one right answer, to compare engines on."""
    model = copy.copy(model)
    model.opt.iterations = max(model.opt.iterations, _ITERATIONS)
    model.opt.ls_iterations = max(model.opt.ls_iterations, _ITERATIONS)
    return model


def starting_poses(model: mujoco.MjModel, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of `qpos`: the initial pose, with each hinge a little off."""
    qpos = np.tile(initial_state(model)["qpos"], (count, 1))
    hinges = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value]
    qpos[:, hinges] += rng.uniform(-0.05, 0.05, (count, len(hinges)))
    return qpos


def random_controls(
    model: mujoco.MjModel, count: int, rng: np.random.Generator, vigour: float = 0.25
) -> np.ndarray:
    """`count` rows of controls near the first keyframe's.

    They differ from it by `vigour` radians for a servo, or by that share of a motor's range.
    """
    is_servo = np.repeat(model.actuator_biastype != mujoco.mjtBias.mjBIAS_NONE.value, model.actuator_ctrlnum)
    reach = np.where(is_servo | ~model.actuator_ctrllimited, 1, np.ptp(model.actuator_ctrlrange, axis=1))
    resting = model.key_ctrl[0] if model.nkey else 0
    return (resting + vigour * reach * rng.uniform(-1, 1, (count, model.nu))).astype(np.float32)
