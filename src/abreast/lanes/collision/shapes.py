"""Convex shapes, as the general collider sees them. A sphere or a capsule is a core with a radius."""

from typing import NamedTuple

import numpy as np
from mujoco import mjtGeom

from abreast.jit.memory import Variable
from abreast.jit.values import Array, Scalar, sign, where
from abreast.lanes.collision.hulls import CAPS, CUBE, Hulls
from abreast.lanes.collision.solids import Solid
from abreast.lanes.core.spatial import cross, join, unit, vector, zeros

_X, _Z = np.eye(3)[[0, 2]]


class Face(NamedTuple):
    """A flat face of a shape: its normal, and where its outline lies in the table of points."""

    normal: Array
    first: Scalar
    length: Scalar


class Convex:
    """A convex shape in its pose, known by its furthest point in each direction."""

    has_edges = False

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        self.pos, self.rot, self.size, self._mesh = solid
        self.radius: Scalar = 0.0
        self._hulls = hulls

    def support(self, direction: Array) -> Array:
        """The furthest point of the shape's core along `direction`."""
        return self.pos + self.rot @ self._support(direction @ self.rot)

    def _support(self, direction: Array) -> Array:
        raise NotImplementedError

    def extent(self, direction: Array) -> Scalar:
        """How far the whole shape reaches along a unit vector."""
        return self.support(direction) @ direction + self.radius

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and the highest corner of a box around the shape, along the world's axes."""
        return -vector(*map(self.extent, -np.eye(3))), vector(*map(self.extent, np.eye(3)))

    def edge(self, direction: Array) -> Array:
        """The ends of the edge that is furthest along `direction`, and lies most nearly across it."""
        return self.pos + self._edge(direction @ self.rot) @ self.rot.T

    def _edge(self, direction: Array) -> Array:
        raise NotImplementedError


class Sphere(Convex):
    """A point with a radius."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.radius = solid.size[0]

    def _support(self, direction: Array) -> Array:
        return zeros(3)


class Capsule(Sphere):
    """A segment along its own z axis, with a radius."""

    has_edges = True

    def _support(self, direction: Array) -> Array:
        return _Z * (sign(direction[2]) * self.size[1])

    def edge(self, direction: Array) -> Array:
        """The ends of the straight line on the capsule's surface that faces `direction`."""
        return self.pos + direction * self.radius + np.outer([-1, 1], self.rot[:, 2] * self.size[1])


class Ellipsoid(Convex):
    """An ellipsoid, whose `size` is its three radii."""

    def _support(self, direction: Array) -> Array:
        return self.size * unit(self.size * direction, _X)


class Faceted(Convex):
    """A convex shape with flat faces."""

    has_edges = True

    def face(self, direction: Array) -> Face:
        """The face that looks most nearly along `direction`."""
        raise NotImplementedError

    def corner(self, face: Face, number: Scalar) -> Array:
        """A face's corner, counted anticlockwise from zero up to the face's length, which is the
        first again.
        """
        raise NotImplementedError


class Mesh(Faceted):
    """The convex hull of a mesh."""

    @property
    def _hull(self) -> Scalar:
        return self._mesh

    @property
    def _scale(self) -> Array:
        return np.ones(3)

    def _support(self, direction: Array) -> Array:
        return self._hulls.furthest(self._hull, direction).pos

    def face(self, direction: Array) -> Face:
        """The face at the furthest vertex that looks most nearly along `direction`."""
        local = direction @ self.rot
        corner = self._hulls.face(self._hulls.furthest(self._hull, local), local)
        return Face(self.rot @ corner.normal, *corner.outline)

    def corner(self, face: Face, number: Scalar) -> Array:
        """A face's corner, read from the hull's table."""
        return self.pos + self.rot @ (self._scale * self._hulls.point(face.first + number))

    def _edge(self, direction: Array) -> Array:
        vertex, best = self._hulls.furthest(self._hull, direction), Variable(join(np.inf, zeros(3)))
        with self._hulls.corners(vertex) as (has, _, corner):
            slope = abs(unit(self._scale * (corner.neighbour - vertex.pos), _X) @ direction)
            best.value = where(has & (slope < best.value[0]), join(slope, corner.neighbour), best.value)
        return self._scale * np.array([vertex.pos, best.value[1:]])


class Box(Mesh):
    """A box, which is the cube's hull scaled by its half sizes."""

    @property
    def _hull(self) -> Scalar:
        return self._hulls.numbers[CUBE]

    @property
    def _scale(self) -> Array:
        return self.size

    def _support(self, direction: Array) -> Array:
        return self.size * sign(direction)


class Cylinder(Mesh):
    """A cylinder along its own z axis. As faces, its caps are polygons."""

    @property
    def _hull(self) -> Scalar:
        return self._hulls.numbers[CAPS]

    @property
    def _scale(self) -> Array:
        return self.size[[0, 0, 1]]

    def _support(self, direction: Array) -> Array:
        return self._scale * join(unit(direction[:2], zeros(2)), sign(direction[2]))

    def _edge(self, direction: Array) -> Array:
        side = self.size[0] * unit(direction[:2], _X[:2])
        return np.array([join(side, -self.size[1]), join(side, self.size[1])])


class Prism(Faceted):
    """A triangle of a height field, and all that is under it, down to `bottom`."""

    def __init__(self, top: Array, bottom: Scalar) -> None:
        self.top, self.bottom, self.pos, self.radius = top, bottom, top.sum(0) / 3, 0.0
        self.up = unit(cross(top[1] - top[0], top[2] - top[0]), _Z)

    def face(self, direction: Array) -> Face:
        """The top face, which is the only one that counts."""
        return Face(self.up, 0.0, 3.0)

    def corner(self, face: Face, number: Scalar) -> Array:
        """A corner of the top face."""
        return where(abs(number - 1.5) > 1, self.top[0], where(number < 1.5, self.top[1], self.top[2]))

    def edge(self, direction: Array) -> Array:
        """The ends of the top face's edge that is furthest along `direction`."""
        a, b, c = self.top @ direction
        rest = where(a < b, self.top[[1, 2]], self.top[[2, 0]])
        return where((c < a) & (c < b), self.top[[0, 1]], rest)

    def support(self, direction: Array) -> Array:
        """The prism's furthest corner along `direction`."""
        best, *others = (join(xyz[:2], where(direction[2] < 0, self.bottom, xyz[2])) for xyz in self.top)
        for other in others:
            best = where(other @ direction > best @ direction, other, best)
        return vector(*best)


SHAPES: dict[mjtGeom, type[Convex]] = {
    mjtGeom.mjGEOM_SPHERE: Sphere,
    mjtGeom.mjGEOM_CAPSULE: Capsule,
    mjtGeom.mjGEOM_ELLIPSOID: Ellipsoid,
    mjtGeom.mjGEOM_CYLINDER: Cylinder,
    mjtGeom.mjGEOM_BOX: Box,
    mjtGeom.mjGEOM_MESH: Mesh,
}
