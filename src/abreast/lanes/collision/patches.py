"""Where a face lies on a face or an edge: up to four contacts in place of the deepest, for one lane alone.

The rules and their figures are those that reproduce MuJoCo's contacts.
"""

import math
from typing import NamedTuple

import numpy as np

from abreast.jit.flow import Counter, Index, leave_unless, loop, when
from abreast.jit.memory import Buffer, Lookup, Variable
from abreast.jit.values import Array, Condition, Scalar, negation, where
from abreast.lanes.collision.hulls import Hulls
from abreast.lanes.collision.polygons import Outline, clip_polygon, clip_segment, widest_four
from abreast.lanes.collision.shapes import CAPSULE, CYLINDER, Faceted
from abreast.lanes.collision.solids import NEVER, Touch
from abreast.lanes.core.spatial import join, unit, vector, zeros

MOST_POINTS = 4
_FACES_ALIGNED = math.acos(0.996)
"""The angle within which two faces lie on each other."""
_ALIGNED = math.asin(0.0888)
"""Likewise for an edge and a face."""


class Patch(NamedTuple):
    """Contacts with one normal."""

    normal: Array
    points: Array
    """Four rows of a distance and a position. Those that are not there come last, at `NEVER`."""

    @staticmethod
    def of(touch: Touch) -> "Patch":
        """The patch of a single contact."""
        absent = [join(NEVER, zeros(3))] * (MOST_POINTS - 1)
        return Patch(touch.normal, np.array([join(touch.distance, touch.pos), *absent]))


class _Side(NamedTuple):
    shape: Faceted
    feature: Array
    """Its distinct vertices first."""
    vertices: Scalar
    """How many are distinct."""
    outwards: Array


class _Match(NamedTuple):
    """A face, and what lies on it."""

    side: Scalar
    """Whose face it is: 0 for the first shape's, 1 for the second's, and -1 if there is no match."""
    polygon: Scalar
    normal: Array
    down: Array
    """The normal of what lies on it."""


def patch(hulls: Hulls, shapes: list[Faceted], features: Array, deepest: Touch, reach: Scalar) -> Patch:
    """The contacts around the `deepest`. `features` are as in a `Separation`."""
    search = _Search(hulls, shapes, features, deepest.normal)
    search.face_on_face()
    with when(search.match.value.side < 0):
        search.edge_on_face()
    result = Variable(Patch.of(deepest))
    side, polygon, normal, down = search.match.value
    points = search.subject
    with when(side >= 0):
        face = Outline(hulls.longest_outline)
        search.read_outline(side, polygon, face)
        is_edge = points.count.value.real() < 3
        with when(is_edge):
            clip_segment(points, face, normal)
        with when(negation(is_edge)):
            clip_polygon(points, face, normal)
        points.keep_below(face[0], normal, reach)
        with when((count := points.count.value.real()) > 0):
            found = []
            for rank, place in enumerate(widest_four(points, points.count.value)):
                point = points[Index.of(place)]
                height = (point - face[0]) @ normal
                distance = -height * (normal @ down)
                pos = point - normal * height - down * (distance / 2)
                found.append(join(where(rank < count, distance, NEVER), pos))
            result.value = Patch(down * (2 * side - 1), np.array(found))
    return result.value


def _side(shape: Faceted, feature: Array, outwards: Array) -> _Side:
    a, b, c = feature
    second = where(_differ(a, b), b, c)
    count = where(_differ(a, b) & _differ(b, c) & _differ(a, c), 3.0, where(_differ(a, second), 2.0, 1.0))
    return _Side(shape, vector(a, second, c), count, outwards)


def _differ(row: Scalar, other: Scalar) -> Condition:
    return abs(row - other) > 0.5


class _Search:
    """Seeks a `match` among the faces that hold each shape's feature. What lies on it is the `subject`."""

    def __init__(self, hulls: Hulls, shapes: list[Faceted], features: Array, normal: Array) -> None:
        self._hulls = hulls
        self._sides = Lookup(list(map(_side, shapes, features, (normal, -normal))))
        self.match = Variable(_Match(-1.0, 0.0, zeros(3), zeros(3)))
        self.subject = Outline(2 * hulls.longest_outline)
        # Each face's number and normal, for one shape and then for the other.
        self._faces, self._face_counts = Buffer(2 * hulls.most_corners, 4), Buffer(2, 1)
        with loop(2) as side:
            shape, (a, b, c), vertices, _ = self._sides[side]
            count = Counter()
            with when(shape.sides < CAPSULE), hulls.corners(a) as (polygon, _, _):
                has_all = hulls.holds(polygon, b) & hulls.holds(polygon, c)
                with when((vertices < 2) | has_all):
                    facing = shape.rot @ hulls.polygon(polygon).normal
                    self._faces[side * hulls.most_corners + count.value] = join(polygon, facing)
                    count.increment()
            self._face_counts[side] = [count.value.real()]

    def read_outline(self, side: Scalar, number: Scalar, into: Outline) -> None:
        """Puts the corners of one of a shape's polygons into a list."""
        shape, polygon = self._sides[Index.of(side)].shape, self._hulls.polygon(number)
        into.count.value = Index.of(polygon.length)
        with loop(into.count.value) as place:
            into[place] = shape.place(self._hulls.point_of(polygon, place.real()))

    def face_on_face(self) -> None:
        """Finds the two faces that are most nearly opposite."""
        normal = self._sides[0].outwards
        best = Variable(-math.cos(_FACES_ALIGNED))
        theirs = Variable(0.0)
        with loop(self._face_count(0)) as i, loop(self._face_count(1)) as j:
            own, other = self._face(0, i), self._face(1, j)
            face_each_other = (own[1:] @ normal > math.sin(_ALIGNED)) & (
                other[1:] @ normal < -math.sin(_ALIGNED)
            )
            with when(face_each_other & (own[1:] @ other[1:] < best.value)):
                best.value, theirs.value = own[1:] @ other[1:], other[0]
                self.match.value = _Match(0.0, own[0], own[1:], other[1:])
        with when(self.match.value.side >= 0):
            self.read_outline(1.0, theirs.value, self.subject)

    def edge_on_face(self) -> None:
        """Finds an edge that lies along a face of the other shape. The smaller feature's edges come first."""
        first, second = self._sides[0], self._sides[1]
        has_no_face = [self._face_counts[side][0] < 1 for side in (0, 1)]
        second_first = ((second.vertices < first.vertices) | has_no_face[1]) & negation(has_no_face[0])
        with loop(2) as turn:
            side = where(second_first, 1 - turn.real(), turn.real())
            with when(self._sides[Index.of(side)].vertices < 3):
                self._edges_on_faces(Index.of(side), 1 - side)
            leave_unless(self.match.value.side < 0)

    def _edges_on_faces(self, side: Index | int, other: Scalar) -> None:
        shape, (a, b, _), vertices, outwards = self._sides[side]
        best, start = Variable(math.cos(_ALIGNED)), shape.place(self._hulls.point(a))

        with loop(self._face_count(Index.of(other))) as i:
            face = self._face(Index.of(other), i)
            facing, normal = -(face[1:] @ outwards), face[1:]

            def try_edge(start: Array, end: Array) -> None:
                lies_flat = abs(unit(end - start, normal) @ normal) < math.sin(_ALIGNED)
                with when(lies_flat & (facing > best.value)):
                    best.value, self.match.value = facing, _Match(other, face[0], normal, -normal)
                    self.subject[0], self.subject[1], self.subject.count.value = start, end, 2

            with when(facing > best.value):
                with when(shape.sides >= CYLINDER):
                    try_edge(*_straight_line(shape, -normal))
                with when(shape.sides < CYLINDER), self._hulls.corners(a) as corner:
                    try_edge(start, shape.place(self._hulls.point(where(vertices > 1, b, corner.neighbour))))

    def _face_count(self, side: Index | int) -> Index | int:
        return Index.of(self._face_counts[side][0])

    def _face(self, side: Index | int, number: Index) -> Array:
        return self._faces[number + side * self._hulls.most_corners]


def _straight_line(shape: Faceted, direction: Array) -> tuple[Array, Array]:
    """The ends of the line on a cylinder's or a capsule's side that faces `direction`."""
    axis, (radius, _, half) = shape.rot[:, 2], shape.scale
    outwards = where(shape.sides < CAPSULE, unit(direction - axis * (direction @ axis), direction), direction)
    middle = shape.pos + outwards * radius
    return middle - axis * half, middle + axis * half
