"""Equalities: a joint or tendon that follows another, and two bodies held together at a point or as one."""

import math
from typing import NamedTuple

import numpy as np
from mujoco import mjtEq, mjtObj

from abreast.jit.values import Array, Scalar, is_zero, maximum, single
from abreast.lanes.constraints.conditioning import bounded_inverse_mass
from abreast.lanes.constraints.joint_constraints import Row, span_or_list
from abreast.lanes.constraints.softness import Softness
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import (
    TINY,
    Pose,
    cross,
    join,
    linear_at,
    norm,
    quat_inverse,
    quat_product,
    zeros,
)
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import tendon

_NO_TURN = np.eye(4)[0]


def equality_rows(state: Kinematics, island: Tree) -> list[Row]:
    """The constraints of the active equalities on an island."""
    model, rows = state.model, []
    for i in model.equalities:
        if any(body in island.bodies and model.body_treeid[body] >= 0 for body in model.equality_bodies(i)):
            softness = Softness.of(model, model.eq_solref[i], model.eq_solimp[i])
            follows = mjtEq(model.eq_type[i]) in (mjtEq.mjEQ_JOINT, mjtEq.mjEQ_TENDON)
            rows += (_following if follows else _held)(state, i, softness)
    return rows


def _coordinate(state: Kinematics, equality: int, index: int) -> tuple[Scalar, Array, Scalar]:
    """A joint's or a tendon's displacement from rest, its Jacobian and its inverse mass."""
    model, jacobian = state.model, zeros(state.model.nv)
    if model.eq_type[equality] == mjtEq.mjEQ_TENDON.value:
        own = tendon(state, index)
        jacobian[own.dofs] = own.jacobian
        return own.length - model.tendon_length0[index], jacobian, model.tendon_invweight0[index]
    position, dof = model.jnt_qposadr[index], model.jnt_dofadr[index]
    jacobian[dof] = 1.0
    return state.qpos[position] - model.qpos0[position], jacobian, model.dof_invweight0[dof]


def _following(state: Kinematics, equality: int, softness: Softness) -> list[Row]:
    """One joint or tendon is a polynomial of another, or a constant."""
    model = state.model
    follower, jacobian, inverse_mass = _coordinate(state, equality, model.eq_obj1id[equality])
    second = model.eq_obj2id[equality]
    leader, other, more = _coordinate(state, equality, second) if second >= 0 else (0.0, zeros(model.nv), 0.0)
    value: Scalar = 0.0
    slope: Scalar = 0.0
    for coefficient in model.eq_data[equality, 4::-1]:
        value, slope = value * leader + coefficient, slope * leader + value
    jacobian = jacobian - single(slope) * other
    dofs = [dof for dof, entry in enumerate(jacobian) if not is_zero(entry)]
    stiffness, pull = softness.at(single(follower - value), inverse_mass + more)
    target = pull - softness.damper * (jacobian @ state.qvel)
    return [Row(span_or_list(dofs), jacobian[dofs], target, stiffness, -math.inf, math.inf)] if dofs else []


class _End(NamedTuple):
    """A frame on a body. Its motions are linear, and then angular."""

    pose: Pose
    jacobian: Array
    drift: Array
    """Its acceleration when `qacc` is zero."""
    spin: Array


def _end(state: Kinematics, body: int, local: Pose) -> _End:
    pose, jacobian = state.poses[body] @ local, zeros(state.model.nv, 6)
    for dof in state.model.dofs_moving(body):
        jacobian[dof] = join(linear_at(state.axes[dof], pose.pos), state.axes[dof, :3])
    velocity, drift = state.velocities[body], state.drifts[body]
    linear = linear_at(drift, pose.pos) + cross(velocity[:3], linear_at(velocity, pose.pos))
    return _End(pose, jacobian, join(linear, drift[:3]), velocity[:3])


def _anchors(model: Model, equality: int) -> list[Pose]:
    data = model.eq_data[equality]
    objects = model.eq_obj1id[equality], model.eq_obj2id[equality]
    if model.eq_objtype[equality] == mjtObj.mjOBJ_SITE.value:
        return [Pose.of(model.site_pos[site], model.site_quat[site]) for site in objects]
    if model.eq_type[equality] == mjtEq.mjEQ_WELD.value:
        return [Pose.of(data[3:6], data[6:10]), Pose.of(data[:3], _NO_TURN)]
    return [Pose.of(data[:3], _NO_TURN), Pose.of(data[3:6], _NO_TURN)]


def anchor_inverse_masses(model: Model, equality: int) -> tuple[Scalar, Scalar]:
    """The inverse mass that scales a connection's or a weld's stiffness, and how easily turning moves its
    anchors.
    """
    bodies, by_turning = model.equality_bodies(equality), 0.0
    for body, anchor in zip(bodies, _anchors(model, equality), strict=True):
        arm = anchor.pos - model.body_ipos[body]
        by_turning += model.body_inverse_inertia[body] * (arm @ arm)
    return bounded_inverse_mass(model.body_inverse_mass[bodies].sum(), by_turning), by_turning


def _held(state: Kinematics, equality: int, softness: Softness) -> list[Row]:
    """Three rows for a connection, and three more for a weld."""
    model, bodies = state.model, state.model.equality_bodies(equality)
    first, second = (_end(state, *end) for end in zip(bodies, _anchors(model, equality), strict=True))
    jacobian, drift = first.jacobian - second.jacobian, first.drift - second.drift
    errors = single(first.pose.pos + state.origins[bodies[0]] - (second.pose.pos + state.origins[bodies[1]]))
    inverse_masses = [anchor_inverse_masses(model, equality)[0]] * 3
    if model.eq_type[equality] == mjtEq.mjEQ_WELD.value:
        scale = model.eq_data[equality, 10]
        back = quat_inverse(second.pose.quat)
        slip = first.spin - second.spin

        def twist(*rates: Array) -> Array:
            """The error's vector part, with these angular rates between the two orientations."""
            product = back
            for factor in [*(join(0.0, rate) / 2 for rate in rates), first.pose.quat]:
                product = quat_product(product, factor)
            return scale * product[1:]

        errors = join(errors, twist())
        drift[3:] = twist(drift[3:]) + twist(slip, first.spin) - twist(second.spin, slip)
        jacobian[:, 3:] = [twist(axis) for axis in jacobian[:, 3:]]
        inverse_masses += [model.body_inverse_inertia[bodies].sum()] * 3

    # How far off the whole constraint is sets each row's impedance.
    size = maximum(norm(errors), TINY)
    dofs = sorted({dof for body in bodies for dof in model.dofs_moving(body)})
    rows = []
    for error, own, bias, inverse_mass in zip(errors, jacobian[dofs].T, drift, inverse_masses, strict=False):
        stiffness, pull = softness.at(size, inverse_mass)
        target = pull * error / size - softness.damper * (own @ state.qvel[dofs]) - bias
        rows.append(Row(dofs, own, target, stiffness, -math.inf, math.inf))
    return rows
