"""What a scene's steps are like, from a short seeded run on MuJoCo. It counts, and times nothing."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtConstraint, mjtGeom

from abreast.arena import initial_state
from abreast.scene.pairs import moves

_ROLLOUTS = 4
_STEPS = 240
_HELD = 30
"""How many steps a control lasts."""
_DIRECT = [mjtGeom.mjGEOM_SPHERE.value, mjtGeom.mjGEOM_CAPSULE.value, mjtGeom.mjGEOM_BOX.value]
"""Any two of these collide with no search."""


class Typical(NamedTuple):
    """The means over the steps of a scene under random controls."""

    contacts: float = 0.0
    constraint_rows: float = 0.0
    joining_rows: float = 0.0
    """Of equalities, of tendons over several joints, and of contacts between two moving bodies."""
    coupled_contacts: float = 0.0
    """Between two moving bodies."""
    coupled_pairs: float = 0.0
    iterations: float = 0.0
    """Of Newton's method."""
    searched_pairs: float = 0.0
    """Those that touch, with a mesh, a cylinder or an ellipsoid in them, and no plane."""

    @property
    def patch_size(self) -> float:
        """How many contacts a pair of moving geoms has when it touches."""
        return self.coupled_contacts / (self.coupled_pairs or 1)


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


def typical(source: mujoco.MjModel) -> Typical:
    """Runs a few episodes, from the initial pose. It takes a fraction of a second."""
    model, rng, samples = copy.copy(source), np.random.default_rng(0), []
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations = 50
    model.opt.ls_iterations = 50
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR.value
    data, warn = mujoco.MjData(model), mujoco.get_mju_user_warning()
    # The user has not asked for this run, so its explosions are nothing to tell them of.
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        for qpos in starting_poses(model, _ROLLOUTS, rng):
            mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
            data.qpos = qpos
            for ctrl in random_controls(model, _STEPS // _HELD, rng):
                data.ctrl = ctrl
                mujoco.mj_step(model, data, _HELD)
                samples.append(_counts(model, data))
    finally:
        mujoco.set_mju_user_warning(warn)
    return Typical(*np.mean(samples, 0).tolist())


def _counts(model: mujoco.MjModel, data: mujoco.MjData) -> Typical:
    """Those of the step that `data` has just taken."""
    geoms = data.contact.geom
    is_coupled = moves(model)[geoms].all(1) & (data.contact.efc_address >= 0)
    of_tendons = [mjtConstraint.mjCNSTR_LIMIT_TENDON.value, mjtConstraint.mjCNSTR_FRICTION_TENDON.value]
    tendons = data.efc_id[np.isin(data.efc_type, of_tendons)]
    types = model.geom_type[geoms]
    is_searched = (types[:, 0] != mjtGeom.mjGEOM_PLANE.value) & ~np.isin(types, _DIRECT).all(1)
    is_searched &= (types != [mjtGeom.mjGEOM_HFIELD.value, mjtGeom.mjGEOM_SPHERE.value]).any(1)
    return Typical(
        contacts=data.ncon,
        constraint_rows=data.nefc,
        joining_rows=data.ne + (model.tendon_num[tendons] > 1).sum() + data.contact.dim[is_coupled].sum(),
        coupled_contacts=is_coupled.sum(),
        coupled_pairs=len(np.unique(geoms[is_coupled], axis=0)),
        iterations=data.solver_niter[: max(data.nisland, 1)].max(),
        searched_pairs=len(np.unique(geoms[is_searched], axis=0)),
    )
