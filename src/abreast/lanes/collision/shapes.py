"""Convex shapes, as the general collider sees them. A sphere or a capsule is a core with a radius."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mujoco import mjtGeom

from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Scalar, less, sign, where
from abreast.lanes.collision.hulls import CAP_CORNERS, CAPS, CUBE, TRIANGLE, Hulls
from abreast.lanes.collision.solids import Solid
from abreast.lanes.core.spatial import cross, join, unit, vector, zeros

_X, _Z = np.eye(3)[[0, 2]]
FLAT, CYLINDER, CAPSULE = 0.0, 1.0, 2.0
"""What a shape's sides are like."""


class Faceted(NamedTuple):
    """A shape as a patch needs it. Its vertices are those in `Hulls`, scaled, turned and moved."""

    pos: Array
    rot: Array
    scale: Array
    sides: Scalar = FLAT

    def place(self, point: Array) -> Array:
        """Where a vertex of the table is."""
        return self.pos + self.rot @ (self.scale * point)


class Convex:
    """A convex shape in its pose, known by its furthest point in each direction."""

    faceted: Faceted | None = None
    """None for a shape with no straight line on it, which touches at one point."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        self.solid = solid
        self.pos, self.rot, self.size, self._mesh = solid
        self.radius: Scalar = 0.0
        self._hulls = hulls

    def vertex(self, direction: Array) -> Array:
        """The furthest point of the shape's core along `direction`, and then its row in `Hulls`."""
        local = self._vertex(direction @ self.rot)
        return join(self.pos + self.rot @ local[:3], local[3])

    def _vertex(self, direction: Array) -> Array:
        raise NotImplementedError

    def feature(self, direction: Array) -> Array:
        """The rows of three vertices, maybe the same, that span what is furthest along `direction`."""
        return self.vertex(direction)[[3, 3, 3]]

    def extent(self, direction: Array) -> Scalar:
        """How far the whole shape reaches along a unit vector."""
        return self.vertex(direction)[:3] @ direction + self.radius

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and the highest corner of a box around the shape, along the world's axes."""
        return -vector(*map(self.extent, -np.eye(3))), vector(*map(self.extent, np.eye(3)))


class Sphere(Convex):
    """A point with a radius."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.radius = solid.size[0]

    def _vertex(self, direction: Array) -> Array:
        return zeros(4)


class Capsule(Sphere):
    """A segment along its own z axis, with a radius."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.faceted = Faceted(self.pos, self.rot, self.size[[0, 0, 1]], CAPSULE)

    def _vertex(self, direction: Array) -> Array:
        return join(_Z * (sign(direction[2]) * self.size[1]), 0.0)


class Ellipsoid(Convex):
    """An ellipsoid, whose `size` is its three radii."""

    def _vertex(self, direction: Array) -> Array:
        return join(self.size * unit(self.size * direction, _X), 0.0)


class Mesh(Convex):
    """The convex hull of a mesh."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.faceted = Faceted(self.pos, self.rot, np.ones(3))

    def _vertex(self, direction: Array) -> Array:
        return self._hulls.furthest(self._mesh, direction)


class Box(Convex):
    """A box, whose `size` is half of its own."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.faceted = Faceted(self.pos, self.rot, self.size)

    def _vertex(self, direction: Array) -> Array:
        is_behind = less(direction, 0.0)
        row = self._hulls.first_vertex[CUBE] + where(is_behind, 0.0, [1.0, 2.0, 4.0]).sum()
        return join(where(is_behind, -self.size, self.size), row)


class Cylinder(Convex):
    """A cylinder along its own z axis. A cap's first corner stands for all of its rim."""

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.faceted = Faceted(self.pos, self.rot, self.size[[0, 0, 1]], CYLINDER)

    def _vertex(self, direction: Array) -> Array:
        row = self._hulls.first_vertex[CAPS] + where(direction[2] < 0, float(CAP_CORNERS), 0.0)
        return join(self.size[0] * unit(direction[:2], zeros(2)), self.size[1] * sign(direction[2]), row)


class Prism(Convex):
    """A triangle of a height field, and all that is under it.

    Its solid has the triangle's corners for `rot`, and the height of its bottom for `size`.
    """

    def __init__(self, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self.top, self.bottom = solid.rot, solid.size[0]
        sides = self.top[1:] - self.top[0]
        self.up = unit(cross(*sides), _Z)
        self.faceted = Faceted(self.top[0], np.column_stack([*sides, self.up]), np.ones(3))

    @staticmethod
    def under(top: Array, bottom: Scalar, hulls: Hulls) -> "Prism":
        """The prism from a triangle's corners, anticlockwise, down to the height `bottom`."""
        return Prism(Solid(top.sum(0) / 3, top, join(bottom, 0.0, 0.0)), hulls)

    def vertex(self, direction: Array) -> Array:
        """The prism's furthest corner along `direction`."""
        best, *others = (join(xyz[:2], where(direction[2] < 0, self.bottom, xyz[2])) for xyz in self.top)
        for other in others:
            best = where(other @ direction > best @ direction, other, best)
        return join(best, 0.0)

    def feature(self, direction: Array) -> Array:
        """The top face's edge that is furthest along `direction`. No other face counts."""
        a, b, c = self.top @ direction
        ends = where((c < a) & (c < b), [0.0, 1.0], where(a < b, [1.0, 2.0], [2.0, 0.0]))
        return self._hulls.first_vertex[TRIANGLE] + ends[[0, 1, 1]]


class AnyOf(Convex):
    """In a `Solo`: the shape whose place among `kinds` is `number`, so that one search serves them all."""

    def __init__(self, kinds: Sequence[type[Convex]], number: Scalar, solid: Solid, hulls: Hulls) -> None:
        super().__init__(solid, hulls)
        self._number = number
        self._shapes = [kind(solid, hulls) for kind in kinds]

    def expect(self, direction: Array) -> None:
        """Says that `vertex` will be asked for this direction soon."""
        if any(isinstance(shape, Mesh) for shape in self._shapes):
            self._hulls.expect(self._mesh, direction @ self.rot)

    def vertex(self, direction: Array) -> Array:
        """That shape's furthest point."""
        found = Variable(zeros(4), "double")
        for number, shape in enumerate(self._shapes):
            with when(len(self._shapes) == 1 or abs(self._number - number) < 0.5):
                found.value = shape.vertex(direction)
        return found.value


SHAPES: dict[mjtGeom, type[Convex]] = {
    mjtGeom.mjGEOM_SPHERE: Sphere,
    mjtGeom.mjGEOM_CAPSULE: Capsule,
    mjtGeom.mjGEOM_ELLIPSOID: Ellipsoid,
    mjtGeom.mjGEOM_CYLINDER: Cylinder,
    mjtGeom.mjGEOM_BOX: Box,
    mjtGeom.mjGEOM_MESH: Mesh,
}
