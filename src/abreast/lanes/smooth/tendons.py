"""Tendons: weighted sums of joint positions, or strings that run through sites and around geoms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from mujoco import mjtWrap

from abreast.jit.values import Array, Scalar, clip, is_zero, where
from abreast.lanes.core.spatial import Pose, linear_at, norm, unit, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.wrapping import wrap


class Tendon(NamedTuple):
    """A tendon at one state: its `jacobian` over its `dofs`, its length and its speed."""

    dofs: list[int]
    jacobian: Array
    length: Scalar
    speed: Scalar


def tendon(state: Kinematics, index: int) -> Tendon:
    """A tendon's Jacobian, length and speed at `state`."""
    model = state.model
    dofs, wraps = model.tendon_dofs(index), model.wraps_of(index)
    if model.wrap_type[wraps[0]] == mjtWrap.mjWRAP_JOINT.value:
        joints, weights = model.wrap_objid[wraps], model.wrap_prm[wraps]
        jacobian = np.bincount(model.jnt_dofadr[joints], weights, model.nv)[dofs]
        length = model.cast(jacobian @ state.qpos[model.jnt_qposadr[model.dof_jntid[dofs]]])
    else:
        length, whole = 0.0, zeros(model.nv)
        for divisor, (own_length, own_jacobian) in _stretches(state, wraps):
            length, whole = length + own_length / divisor, whole + own_jacobian / divisor
        jacobian = whole[dofs]
    return Tendon(dofs, jacobian, length, jacobian @ state.qvel[dofs])


def passive_tendon_force(state: Kinematics) -> Array:
    """The joint forces of the tendons' springs and dampers. A spring is slack between its rest lengths."""
    model, force = state.model, zeros(state.model.nv)
    for i in range(model.ntendon):
        if not is_zero(vector(model.tendon_stiffness[i], model.tendon_damping[i])):
            dofs, jacobian, length, speed = tendon(state, i)
            stretch = length - clip(length, *model.tendon_lengthspring[i])
            force[dofs] -= jacobian * (model.tendon_stiffness[i] * stretch + model.tendon_damping[i] * speed)
    return force


class _Point(NamedTuple):
    """On a body, about the origin of its tree."""

    body: int
    pos: Array


def _stretches(state: Kinematics, wraps: range) -> Iterator[tuple[float, tuple[Scalar, Array]]]:
    """From each site to the next: what the last pulley divides by, the length, and its Jacobian."""
    model, divisor = state.model, 1.0
    types = [*map(mjtWrap, model.wrap_type[wraps]), mjtWrap.mjWRAP_PULLEY]
    for i, type_, following in zip(wraps, types, types[1:], strict=False):
        if type_ == mjtWrap.mjWRAP_PULLEY:
            divisor = model.wrap_prm[i]
        elif type_ == following == mjtWrap.mjWRAP_SITE:
            yield divisor, _straight(state, *(_site(state, site) for site in model.wrap_objid[i : i + 2]))
        elif type_ != mjtWrap.mjWRAP_SITE:
            yield divisor, _wrapped(state, i)


def _site(state: Kinematics, site: int) -> _Point:
    body = state.model.site_bodyid[site]
    return _Point(body, state.poses[body].point(state.model.site_pos[site]))


def _straight(state: Kinematics, start: _Point, end: _Point) -> tuple[Scalar, Array]:
    run = end.pos + state.offset(end.body, start.body) - start.pos
    jacobian = zeros(state.model.nv)
    direction = unit(run, vector(1.0, 0.0, 0.0))
    for own, other, side in ((end, start, 1), (start, end, -1)):
        for dof in state.model.dofs_moving(own.body) - state.model.dofs_moving(other.body):
            jacobian[dof] = side * (linear_at(state.axes[dof], own.pos) @ direction)
    return norm(run), jacobian


def _wrapped(state: Kinematics, i: int) -> tuple[Scalar, Array]:
    model = state.model
    geom, side_site = model.wrap_objid[i], round(model.wrap_prm[i])
    body = model.geom_bodyid[geom]
    start, end = (_site(state, model.wrap_objid[i + k]) for k in (-1, 1))
    pose = state.poses[body] @ Pose.of(model.geom_pos[geom], model.geom_quat[geom])

    def seen(point: _Point) -> Array:
        return (point.pos + state.offset(point.body, body) - pose.pos) @ pose.rot

    side = seen(_site(state, side_site)) if side_site >= 0 else None
    is_sphere = model.wrap_type[i] == mjtWrap.mjWRAP_SPHERE.value
    touches, points, arc = wrap(np.array([seen(start), seen(end)]), model.geom_size[geom, 0], is_sphere, side)
    meets, leaves = (_Point(body, pose.point(point)) for point in points)
    before = _straight(state, start, meets)
    after = _straight(state, leaves, end)
    direct = _straight(state, start, end)
    length = where(touches, before[0] + arc + after[0], direct[0])
    return length, where(touches, before[1] + after[1], direct[1])
