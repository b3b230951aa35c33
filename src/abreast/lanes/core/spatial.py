"""Vectors, rotations and spatial algebra.

Quaternions are wxyz. A spatial motion is (angular, linear) and a spatial force is (torque, force),
both along the world's axes and about the origin of their kinematic tree.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from abreast.jit.functions import acute_angle, sincos
from abreast.jit.values import Array, Real, Scalar, elementwise, maximum, sqrt, where

TINY = 1e-15
"""MuJoCo's floor under lengths and divisors."""
LOWER = np.tril_indices(6)
"""The 21 entries by which a symmetric 6x6 matrix is stored."""


def vector(*elements: Any) -> Array:
    """An array of these elements, which may be lane values."""
    return np.array(elements, object)


def zeros(*shape: int) -> Array:
    """An array of zeros, which lane values can be assigned into."""
    return np.full(shape, 0.0, object)


def join(*parts: Any) -> Array:
    """Scalars and vectors, end to end in one vector."""
    return np.concatenate([zeros(0), *map(np.atleast_1d, parts)])


def skew(v: Array) -> Array:
    """The matrix for which skew(a) @ b is the cross product of a and b."""
    x, y, z = v
    return vector([0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0])


def cross(a: Array, b: Array) -> Array:
    """The cross product."""
    return skew(a) @ b


def dot(a: Array, b: Array) -> Scalar:
    """The dot product of long vectors, in four sums side by side that need not wait for each other."""
    return vector(*(a[i::4] @ b[i::4] for i in range(min(4, len(a))))).sum()


def norm(v: Array) -> Scalar:
    """A vector's length."""
    return sqrt(v @ v)


def unit(v: Array, fallback: Any, shortest: float = TINY) -> Array:
    """`v` at length one, or `fallback` if it is too short to have a direction."""
    length = norm(v)
    return where(length < shortest, fallback, v / maximum(length, shortest))


def symmetric(matrix: Array) -> Array:
    """The lower triangle and its mirror image. The upper triangle then never gets computed."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def from_lower(entries: Array) -> Array:
    """The symmetric 6x6 matrix that has these `LOWER` entries."""
    matrix = zeros(6, 6)
    matrix[LOWER] = entries
    return symmetric(matrix)


def normalised_quat(quat: Array) -> Array:
    """A quaternion at length one, or no rotation if it is zero."""
    return unit(quat, vector(1.0, 0.0, 0.0, 0.0))


def quat_product(a: Array, b: Array) -> Array:
    """The Hamilton product: the rotation `b`, followed by `a`."""
    return join(a[0] * b[0] - a[1:] @ b[1:], a[0] * b[1:] + b[0] * a[1:] + cross(a[1:], b[1:]))


def quat_inverse(quat: Array) -> Array:
    """The opposite rotation to a unit quaternion."""
    return join(quat[0], -quat[1:])


def quat_exp(rotation: Array) -> Array:
    """The quaternion that turns about the vector `rotation` by its length."""
    angle = maximum(norm(rotation), TINY)
    sin, cos = sincos(angle / 2)
    return join(cos, rotation * (sin / angle))


def quat_log(quat: Array) -> Array:
    """The shortest rotation vector that gives `quat`."""
    sin = norm(quat[1:])
    angle = where(quat[0] < 0, -2.0, 2.0) * acute_angle(sin, abs(quat[0]))
    return quat[1:] * (angle / maximum(sin, TINY))


@elementwise
def _tidy(x: Scalar) -> Scalar:
    """Rounds a constant, so that a quarter turn's matrix is made of exact zeros and ones, which fold."""
    return x if isinstance(x, Real) else round(float(x), 14)


class Pose(NamedTuple):
    """A frame. The rotation is held in both forms, and the compiler drops whichever goes unused."""

    pos: Array
    rot: Array
    quat: Array

    @staticmethod
    def of(pos: Array, quat: Array) -> Pose:
        """The pose at a position and a unit quaternion."""
        w, k = quat[0], skew(quat[1:])
        return Pose(vector(*pos), _tidy(np.eye(3) + (2 * w) * k + (2 * k) @ k), vector(*quat))

    @staticmethod
    def turn(axis: Array, angle: Scalar) -> Pose:
        """The pose at the origin that is turned by `angle` about a unit `axis`."""
        half_sin, half_cos = sincos(angle / 2)
        sin, cos = 2 * half_sin * half_cos, 1 - 2 * half_sin * half_sin
        along = np.outer(axis, axis)
        rot = along + cos * (np.eye(3) - along) + sin * skew(axis)
        return Pose(zeros(3), rot, join(half_cos, half_sin * axis))

    def __matmul__(self, local: Pose) -> Pose:
        return Pose(self.point(local.pos), self.rot @ local.rot, quat_product(self.quat, local.quat))

    def point(self, local: Array) -> Array:
        """A point that is given in this frame, in the frame that this one is given in."""
        return self.pos + self.rot @ local

    def at(self, pos: Array) -> Pose:
        """The same rotation at another position."""
        return self._replace(pos=pos)


def rotation_about(axis: Array, point: Array) -> Array:
    """The motion of turning at unit rate about the line through `point`."""
    return join(axis, cross(point, axis))


def translation_along(axis: Array) -> Array:
    """The spatial motion of moving along `axis` without turning."""
    return join(zeros(3), axis)


def force_at(force: Array, point: Array) -> Array:
    """The spatial force of pushing at `point`."""
    return join(cross(point, force), force)


def linear_at(motion: Array, point: Array) -> Array:
    """The linear part of a motion, seen at `point`."""
    return motion[3:] + cross(motion[:3], point)


def cross_motion(velocity: Array, motion: Array) -> Array:
    """The rate of change of a motion that is carried along at `velocity`."""
    angular, linear = velocity[:3], velocity[3:]
    return join(cross(angular, motion[:3]), cross(angular, motion[3:]) + cross(linear, motion[:3]))


def cross_force(velocity: Array, force: Array) -> Array:
    """The rate of change of a force or momentum that is carried along at `velocity`."""
    angular, linear = velocity[:3], velocity[3:]
    return join(cross(angular, force[:3]) + cross(linear, force[3:]), cross(angular, force[3:]))


def spatial_inertia(mass: Scalar, centre: Array, rotational: Array) -> Array:
    """The 6x6 inertia of a body, from its 3x3 inertia about its centre of mass."""
    moment = skew(mass * centre)
    about_origin = symmetric(rotational - moment @ skew(centre))
    return np.block([[about_origin, moment], [moment.T, mass * np.eye(3)]])
