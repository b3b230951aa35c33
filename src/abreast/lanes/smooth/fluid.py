"""Drag and lift in a fluid, by MuJoCo's two models: a box for a body, or an ellipsoid for a geom."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from abreast.jit.values import Array, Scalar, maximum, minimum, sqrt
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, Pose, cross, force_at, join, norm, zeros
from abreast.lanes.smooth.dynamics import mass_matrix
from abreast.lanes.smooth.kinematics import Kinematics


def fluid_force(state: Kinematics) -> Array:
    """The joint forces of the fluid that the scene's `density`, `viscosity` and `wind` describe."""
    model, wrenches = state.model, zeros(state.model.nbody, 6)
    for body, geoms in _immersed(model):
        for geom in geoms:
            axes = _axes(state.poses[body] @ Pose.of(model.geom_pos[geom], model.geom_quat[geom]))
            wrenches[body] += _on_ellipsoid(model, geom, _flow(state, body, axes)) @ axes
        if not geoms:
            axes = _principal_axes(state, body)
            flow, (linear, quadratic) = _flow(state, body, axes), _box_drag(model, body)
            wrenches[body] -= (linear + quadratic * abs(flow)) * flow @ axes
    return state.generalised(wrenches)


def fluid_damping(state: Kinematics) -> Array:
    """Minus the derivative of `fluid_force` by `qvel`, where no geom has the ellipsoid model."""
    model, dampers = state.model, zeros(state.model.nbody, 6, 6)
    for body, _ in _immersed(model):
        axes, (linear, quadratic) = _principal_axes(state, body), _box_drag(model, body)
        dampers[body] = axes.T * (linear + 2 * quadratic * abs(_flow(state, body, axes))) @ axes
    return mass_matrix(state, dampers, armature=False)


def _immersed(model: Model) -> Iterator[tuple[int, list[int]]]:
    """Each body that the fluid acts on, and those of its geoms that have the ellipsoid model."""
    if model.has_fluid:
        for body in np.flatnonzero((model.body_treeid >= 0) & (model.source.body_mass >= TINY)).tolist():
            yield body, np.flatnonzero((model.geom_bodyid == body) & (model.geom_fluid[:, 0] > 0)).tolist()


def _axes(pose: Pose) -> Array:
    """From a spatial motion to the angular and the linear velocity of a frame, along its own axes."""
    return np.array(
        [join(axis, zeros(3)) for axis in pose.rot.T] + [force_at(x, pose.pos) for x in pose.rot.T]
    )


def _principal_axes(state: Kinematics, body: int) -> Array:
    model = state.model
    return _axes(state.poses[body] @ Pose.of(model.body_ipos[body], model.body_iquat[body]))


def _flow(state: Kinematics, body: int, axes: Array) -> Array:
    return axes @ (state.velocities[body] - join(zeros(3), state.model.opt.wind))


def _box_drag(model: Model, body: int) -> tuple[Array, Array]:
    """The coefficients of speed and of its square, for turning about and for moving along each axis."""
    inertia = model.body_inertia[body]
    viscosity = max(model.opt.viscosity, 0)
    density = max(model.opt.density, 0)
    sides = sqrt(maximum(inertia.sum() - 2 * inertia, TINY) * (6 / maximum(model.body_mass[body], TINY)))
    diameter, left, right = sides.sum() / 3, np.roll(sides, 1), np.roll(sides, 2)
    linear = np.repeat(join(diameter * diameter * diameter, 3 * diameter) * (math.pi * viscosity), 3)
    return linear, density * join(sides * (_fourth(left) + _fourth(right)) / 64, left * right / 2)


def _on_ellipsoid(model: Model, geom: int, flow: Array) -> Array:
    """The torque and the force in the geom's frame: of added mass, Magnus's and Kutta's lift, and drag."""
    share, blunt, slender, angular, kutta, magnus = model.geom_fluid[geom, :6]
    virtual_mass, virtual_inertia = model.geom_fluid[geom, 6:].reshape(2, 3)
    spin, velocity = flow.reshape(2, 3)
    density = model.opt.density
    viscosity = model.opt.viscosity
    radii = model.half_size(geom)
    longest, shortest = functools.reduce(maximum, radii), functools.reduce(minimum, radii)
    middle = radii.sum() - longest - shortest
    left = np.roll(radii, 1)
    right = np.roll(radii, 2)

    momentum = density * virtual_mass * velocity
    torque = cross(momentum, velocity) + cross(density * virtual_inertia * spin, spin)
    force = cross(momentum, spin) + cross(spin, velocity) * (
        magnus * density * 4 / 3 * math.pi * radii.prod()
    )

    # The normal of the section that the flow meets, and the area that it sees.
    normal = left * left * right * right * velocity
    area = math.pi * sqrt(normal @ normal / maximum(normal @ velocity, TINY))
    cosine = normal @ velocity / maximum(norm(velocity) * (normal @ normal), TINY)
    force += cross(cross(normal, velocity), velocity) * (kutta * density * cosine * area)

    diameter, widest = 2 / 3 * radii.sum(), math.pi * longest * middle
    moments, most = radii * _fourth(maximum(left, right)), middle * _fourth(longest)
    swirl = 8 / 15 * math.pi * norm(spin * (angular * moments + slender * (most - moments)))
    drag = density * norm(velocity) * (blunt * area + slender * (widest - area))
    force -= velocity * (3 * math.pi * viscosity * diameter + drag)
    torque -= spin * (math.pi * viscosity * diameter * diameter * diameter + density * swirl)
    return share * join(torque, force)


def _fourth(x: Array | Scalar) -> Array | Scalar:
    return (x * x) * (x * x)
