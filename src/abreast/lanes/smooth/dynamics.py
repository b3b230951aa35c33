"""The terms of the equation of motion, M qacc + bias = passive + actuator + constraint."""

import numpy as np
from mujoco import mjtJoint

from abreast.jit.values import Array, is_zero
from abreast.lanes.core.spatial import (
    Pose,
    cross_force,
    force_at,
    join,
    quat_inverse,
    quat_log,
    quat_product,
    spatial_inertia,
    symmetric,
    translation_along,
    zeros,
)
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import passive_tendon_force


def rotational_inertia(state: Kinematics, body: int) -> Array:
    """A body's 3x3 inertia about its centre of mass, along the world's axes."""
    model, rot = state.model, state.poses[body].rot
    principal = Pose.of(zeros(3), model.body_iquat[body]).rot
    local = symmetric(principal * model.body_inertia[body] @ principal.T)
    # Taking a sphere's worth out first leaves less to rotate.
    sphere = local[2, 2] * np.eye(3)
    return symmetric(rot @ (local - sphere) @ rot.T + sphere)


def body_inertias(state: Kinematics) -> Array:
    """Each body's 6x6 spatial inertia, about its tree's origin."""
    model, inertias = state.model, zeros(state.model.nbody, 6, 6)
    for tree in model.trees:
        for body in tree.bodies:
            rotational = model.cast(rotational_inertia(state, body))
            inertias[body] = spatial_inertia(
                model.cast(model.body_mass[body]), state.centre(body), rotational
            )
    return inertias


def mass_matrix(state: Kinematics, inertias: Array, armature: bool = True) -> Array:
    """The mass matrix M, by the composite rigid body algorithm. Dampers on the bodies add up the same way."""
    model, composite = state.model, inertias.copy()
    mass = np.diag(model.dof_armature).astype(object) if armature else zeros(model.nv, model.nv)
    for body in reversed(range(1, model.nbody)):
        for dof in range(model.body_dofadr[body], model.body_dofadr[body] + model.body_dofnum[body]):
            momentum, ancestor = composite[body] @ state.axes[dof], dof
            while ancestor >= 0:
                mass[dof, ancestor] += state.axes[ancestor] @ momentum
                ancestor = model.dof_parentid[ancestor]
        composite[model.body_parentid[body]] += composite[body]
    return symmetric(mass)


def bias_force(state: Kinematics, inertias: Array) -> Array:
    """Gravity, Coriolis and centrifugal forces, by recursive Newton-Euler."""
    lift = translation_along(-state.model.gravity)
    wrenches = [
        inertia @ (drift + lift) + cross_force(velocity, inertia @ velocity)
        for inertia, velocity, drift in zip(inertias, state.velocities, state.drifts, strict=True)
    ]
    return state.generalised(np.array(wrenches))


def applied_force(state: Kinematics, wrenches: Array) -> Array:
    """The joint forces that equal a force and a torque at each body's centre of mass."""
    spatial = [force_at(w[:3], state.centre(body)) + join(w[3:], zeros(3)) for body, w in enumerate(wrenches)]
    return state.generalised(np.array(spatial))


def gravity_compensation(state: Kinematics) -> Array:
    """The joint forces that bear the share `gravcomp` of each body's weight."""
    model = state.model
    masses = model.body_gravcomp * model.cast(model.body_mass)
    return applied_force(state, np.outer(masses, join(-model.gravity, zeros(3))))


def spring_force(state: Kinematics) -> Array:
    """The forces of the joints' springs."""
    model, force = state.model, zeros(state.model.nv)
    for joint in model.joints:
        if is_zero(stiffness := model.jnt_stiffness[joint.id]):
            continue
        rest = model.qpos_spring[joint.qpos]
        stretch = model.cast(state.qpos[joint.qpos] - rest)
        if not joint.is_scalar:
            twist = quat_log(quat_product(quat_inverse(rest[-4:]), state.quat(joint)))
            stretch = join(stretch[:3], twist) if joint.type == mjtJoint.mjJNT_FREE else twist
        force[joint.dofs] = -stiffness * stretch
    return force


def passive_force(state: Kinematics) -> Array:
    """The forces of springs and dampers, and the gravity compensation that doesn't go through actuators."""
    model = state.model
    compensation = np.where(model.jnt_actgravcomp[model.dof_jntid], 0.0, gravity_compensation(state))
    return spring_force(state) - model.dof_damping * state.qvel + compensation + passive_tendon_force(state)
