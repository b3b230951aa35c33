"""One time step by Euler's method or implicitfast, which both treat damping implicitly."""

import numpy as np
from mujoco import mjtDisableBit, mjtIntegrator, mjtJoint

from abreast.lanes.jit.values import Array, is_zero
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.linalg import solve
from abreast.lanes.model import Tree
from abreast.lanes.solver import Smooth
from abreast.lanes.spatial import cross, join, quat_exp, quat_product, skew, zeros


def next_velocity(smooth: Smooth, actuator_damping: Array, qacc: Array) -> Array:
    model = smooth.state.model
    step, qacc = model.opt.timestep, qacc.copy()
    implicit = model.opt.integrator == mjtIntegrator.mjINT_IMPLICITFAST.value
    for tree in model.trees:
        dofs = tree.dofs
        lone_free_body = [joint.type for joint in tree.joints] == [mjtJoint.mjJNT_FREE]
        damping = np.diag(model.dof_damping[dofs])
        if implicit and lone_free_body:
            damping = damping + actuator_damping[dofs, dofs] + _gyroscopic_damping(smooth, tree)
        elif implicit:
            # MuJoCo keeps only the diagonal where it knows that the mass matrix is diagonal.
            stored = np.eye(len(damping), dtype=bool) | (model.dof_simplenum[dofs] == 0)
            damping = damping + np.where(stored, actuator_damping[dofs, dofs], 0.0)
        elif model.disabled(mjtDisableBit.mjDSBL_EULERDAMP):
            continue
        if not is_zero(damping):
            # (M + h D) a' = M a, solved for the small difference a - a'.
            system = smooth.mass[dofs, dofs] + step * damping
            qacc[dofs] -= solve(system, step * damping @ qacc[dofs], not (implicit and lone_free_body))
    return smooth.state.qvel + step * qacc


def _gyroscopic_damping(smooth: Smooth, tree: Tree) -> Array:
    """The derivative of a lone free body's bias force by its velocity."""
    state, root = smooth.state, tree.bodies[0]
    inertia = smooth.inertias[tree.bodies].sum(axis=0)
    rotational, moment = inertia[:3, :3], inertia[:3, 3:]
    rot, spin = state.poses[root].rot, state.velocities[root, :3]
    first_moment = moment[[2, 0, 1], [1, 2, 0]]
    force = -skew(cross(spin, first_moment)) - skew(spin) @ moment
    torque = skew(spin) @ rotational - skew(rotational @ spin)
    return np.block([[zeros(3, 3), force @ rot], [zeros(3, 3), rot.T @ torque @ rot]])


def next_position(state: Kinematics, qvel: Array) -> Array:
    step, qpos = state.model.opt.timestep, state.qpos.copy()
    for joint in state.model.joints:
        position, move = qpos[joint.qpos], step * qvel[joint.dofs]
        if joint.is_scalar:
            qpos[joint.qpos] = position + move
        else:
            turned = quat_product(state.quat(joint), quat_exp(move[-3:]))
            qpos[joint.qpos] = join(position[:-4] + move[:-3], turned)
    return qpos
