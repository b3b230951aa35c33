"""Where a shape touches a plane."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mujoco import mjtGeom

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Variable
from abreast.jit.solo import Solo
from abreast.jit.trace import current
from abreast.jit.values import Array, Condition, Scalar, less, where
from abreast.lanes.collision.hulls import Hulls
from abreast.lanes.collision.polygons import Outline, widest_four
from abreast.lanes.core.spatial import TINY, Pose, cross, join, norm, unit, vector, zeros

_PARALLEL = 1e-6
"""The sine of an angle at which an axis counts as lying along the plane's normal."""


class Point(NamedTuple):
    """A point on a shape that may touch a plane."""

    pos: Array
    rank: Scalar
    """Its place among the pair's contacts."""
    exists: Condition = True


class Primitive(NamedTuple):
    """How one type of geom, other than a mesh, meets a plane."""

    points: Callable[[Array, Pose, Array], list[Point]]
    """From the size, the pose and the plane's normal: the points on the surface that may touch."""
    most_points: int
    radius: Callable[[Array], Scalar]
    """From the size: the radius of a sphere that holds the shape."""


def _sphere(size: Array, pose: Pose, normal: Array) -> list[Point]:
    return [Point(pose.pos - size[0] * normal, 0)]


def _capsule(size: Array, pose: Pose, normal: Array) -> list[Point]:
    lowest, half = pose.pos - size[0] * normal, size[1] * pose.rot[:, 2]
    return [Point(lowest + half, 0), Point(lowest - half, 1)]


def _ellipsoid(size: Array, pose: Pose, normal: Array) -> list[Point]:
    stretched = size * (normal @ pose.rot)
    return [Point(pose.point(-size * stretched / norm(stretched)), 0)]


def _cylinder(size: Array, pose: Pose, normal: Array) -> list[Point]:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    radius, half_height, _ = size
    up = normal @ pose.rot
    # The slightest tilt turns the triangle, but in float32 that would be rounding noise.
    x, y = radius * unit(-up[:2], vector(1.0, 0.0), TINY if current().real == "double" else _PARALLEL)
    down = where(up[2] > 0, -1.0, 1.0)
    rim, cap = pose.rot @ vector(x, y, 0.0), pose.rot[:, 2] * (down * half_height)
    side = pose.rot @ vector(y, -x, 0.0) * (down * math.sqrt(3) / 2)
    offsets = [cap + rim, rim - cap, cap - rim / 2 + side, cap - rim / 2 - side]
    return [Point(pose.pos + offset, rank) for rank, offset in enumerate(offsets)]


def _box(size: Array, pose: Pose, normal: Array) -> list[Point]:
    """The lower corner of each diagonal. The lowest comes first, so lanes that touch with one share a row."""
    rise = size * (normal @ pose.rot)
    lowest = where(less(rise, 0.0), 1.0, -1.0)
    corners = [lowest]
    for flip in 1 - 2 * np.eye(3):
        corners.append(lowest * flip * where((lowest * flip) @ rise > 0, -1.0, 1.0))
    return [Point(pose.point(signs * size), signs @ [0.5, 1, 2] + 3.5) for signs in corners]


class MeshPoints:
    """Where a mesh may touch a plane: its lowest vertex, and up to three more of its flattest face there."""

    MOST_POINTS = 4

    def __init__(self, hulls: Hulls) -> None:
        self._hulls = hulls
        self._search = Solo(self._search_alone)

    def __call__(
        self, hull: Scalar, pose: Pose, normal: Array, depth: Scalar, lanes: Condition
    ) -> list[Point]:
        """The contacts, in those of `lanes` where a vertex is `depth` or more below the mesh's centre."""
        found = self._search(lanes, zeros(4, 4), hull, -normal @ pose.rot, depth)
        return [Point(pose.point(own[1:]), rank, own[0] > 0) for rank, own in enumerate(found)]

    def _search_alone(self, hull: Scalar, down: Array, depth: Scalar) -> Array:
        hulls, found = self._hulls, Variable(zeros(4, 4))
        lowest = hulls.furthest(hull, down)
        with when(lowest[:3] @ down >= depth):
            flattest = Variable(vector(-np.inf, 0.0, 0.0))
            with hulls.corners(lowest[3]) as (number, place, _):
                facing = hulls.polygon(number).normal @ down
                flattest.value = where(
                    facing > flattest.value[0], vector(facing, number, place), flattest.value
                )
            polygon, anchor = hulls.polygon(flattest.value[1]), flattest.value[2]
            anticlockwise = Outline(hulls.longest_outline)
            with loop(Index.of(polygon.length)) as i:
                place = anchor - i.real()
                anticlockwise.append(hulls.point_of(polygon, where(place < 0, place + polygon.length, place)))
            rows = [join(1.0, lowest[:3])]
            for rank, place in enumerate(widest_four(anticlockwise, anchors=1)[1:], 1):
                point = anticlockwise[Index.of(place)]
                rows.append(join(where((rank < polygon.length) & (point @ down >= 0), 1.0, 0.0), point))
            found.value = np.array(rows)
        return found.value


PRIMITIVES = {
    mjtGeom.mjGEOM_SPHERE: Primitive(_sphere, 1, lambda size: size[0]),
    mjtGeom.mjGEOM_CAPSULE: Primitive(_capsule, 2, lambda size: size[0] + size[1]),
    mjtGeom.mjGEOM_ELLIPSOID: Primitive(_ellipsoid, 1, norm),
    mjtGeom.mjGEOM_CYLINDER: Primitive(_cylinder, 4, lambda size: norm(size[:2])),
    mjtGeom.mjGEOM_BOX: Primitive(_box, 4, norm),
}


def contact_frame(normal: Array, capsule: Pose | None = None) -> Array:
    """A contact's axes as rows: the normal and two tangents.

    On a plane, a capsule's first tangent follows its axis.
    """
    x, y, z = np.eye(3)

    def flattened(direction: Array, fallback: Array) -> Array:
        return unit(cross(normal, cross(direction, normal)), fallback, _PARALLEL)

    if capsule is not None:
        tangent = flattened(capsule.rot[:, 2], flattened(x, y))
    else:
        tangent = flattened(where(abs(normal[1]) < 0.5, y, z), x)
    return join(normal, tangent, cross(normal, tangent)).reshape(3, 3)
