"""How an actuator's force reaches the joints: directly, by a tendon, at a site, or through contacts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from mujoco import mjtJoint, mjtTrn

from abreast.jit.values import Array, Scalar, is_zero
from abreast.lanes.core.spatial import Pose, force_at, join, quat_inverse, quat_log, quat_product, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import tendon


class Transmission(NamedTuple):
    """How an actuator acts on `dofs`: the `moment` arm on each, and its own `length` and `speed`."""

    dofs: list[int]
    is_ball: bool
    moment: Array
    length: Scalar
    speed: Scalar


def transmission(state: Kinematics, actuator: int, adhesion: Mapping[int, Array] = {}) -> Transmission:
    """How an actuator is geared at `state`. `adhesion` has the moments of those that act through contacts."""
    model = state.model
    (target, reference), gear = model.actuator_trnid[actuator], model.actuator_gear[actuator]
    is_ball = False
    length: Scalar = 0.0
    match mjtTrn(model.actuator_trntype[actuator]):
        case mjtTrn.mjTRN_TENDON:
            dofs, jacobian, length, _ = tendon(state, target)
            moment, length = gear[0] * jacobian, gear[0] * length
        case mjtTrn.mjTRN_BODY:
            dofs = [dof for dof, arm in enumerate(adhesion[actuator]) if not is_zero(arm)]
            moment = adhesion[actuator][dofs]
        case mjtTrn.mjTRN_SITE if reference < 0:
            body, pose = _site(state, target)
            dofs = sorted(model.dofs_moving(body))
            moment = state.axes[dofs] @ _wrench(gear, pose.rot, pose.pos)
        case mjtTrn.mjTRN_SITE:
            dofs, moment, length = _between_sites(state, target, reference, gear)
        case _:
            joint = model.joints[target]
            dofs, is_ball = list(range(model.nv)[joint.dofs]), joint.type == mjtJoint.mjJNT_BALL
            moment, length = _on_joint(state, actuator)
    return Transmission(dofs, is_ball, moment, length, moment @ state.qvel[dofs])


def _on_joint(state: Kinematics, actuator: int) -> tuple[Array, Scalar]:
    model = state.model
    joint, gear = model.joints[model.actuator_trnid[actuator, 0]], model.actuator_gear[actuator]
    if joint.is_scalar:
        return gear[:1], gear[0] * model.cast(state.qpos[joint.qpos.start])
    is_free, quat = joint.type == mjtJoint.mjJNT_FREE, state.quat(joint)
    axis = gear[3:] if is_free else gear[:3]
    if model.actuator_trntype[actuator] == mjtTrn.mjTRN_JOINTINPARENT.value:
        axis = axis @ Pose.of(zeros(3), quat).rot
    return (join(gear[:3], axis), 0.0) if is_free else (axis, quat_log(quat) @ axis)


def _site(state: Kinematics, site: int) -> tuple[int, Pose]:
    model, body = state.model, state.model.site_bodyid[site]
    return body, state.poses[body] @ Pose.of(model.site_pos[site], model.site_quat[site])


def _wrench(gear: Array, rot: Array, point: Array) -> Array:
    return force_at(rot @ gear[:3], point) + join(rot @ gear[3:], zeros(3))


def _between_sites(
    state: Kinematics, site: int, reference: int, gear: Array
) -> tuple[list[int], Array, Scalar]:
    """The length is the site's pose in the reference's frame, along the gear."""
    model = state.model
    body, pose = _site(state, site)
    base, frame = _site(state, reference)
    ours, theirs = model.dofs_moving(body), model.dofs_moving(base)
    push, pull = _wrench(gear, frame.rot, pose.pos), -_wrench(gear, frame.rot, frame.pos)
    dofs = sorted(ours ^ theirs)
    moment = np.array([state.axes[dof] @ (push if dof in ours else pull) for dof in dofs], object)
    apart = (pose.pos + state.offset(body, base) - frame.pos) @ frame.rot
    turn = quat_log(quat_product(quat_inverse(frame.quat), pose.quat))
    return dofs, moment, (join(apart, turn) * gear).sum()
