"""Any two convex shapes: their deepest point, or up to four where a face meets a face or an edge."""

import math
from collections.abc import Iterator

import numpy as np

from abreast.jit.flow import loop, when, while_below
from abreast.jit.memory import Variable
from abreast.jit.pile import Pile
from abreast.jit.values import Array, Condition, Scalar, maximum, minimum, negation, sign, where
from abreast.lanes.collision.separation import deepest_touch
from abreast.lanes.collision.shapes import Convex, Face, Faceted
from abreast.lanes.collision.solids import Query, Touch
from abreast.lanes.core.spatial import cross, join, norm, unit, vector, zeros

MOST_POINTS = 4
_ALIGNED = 0.0889
"""The angle within which MuJoCo takes two faces, or a face and an edge, to lie on each other."""
_MOST_CORNERS = 128
_SLACK = 2e-7
"""In metres: what is this near to a face's outline is within it."""


def touches(first: Convex, second: Convex, query: Query, several: bool) -> Iterator[Touch]:
    """The contacts between two convex shapes: the deepest, or the corners of a patch if
    `several` are wanted.
    """
    return spread(first, second, deepest_touch(first, second, query), query, several)


def spread(first: Convex, second: Convex, deepest: Touch, query: Query, several: bool) -> Iterator[Touch]:
    """The corners of the patch around `deepest` if there is one and `several` are wanted, or else itself."""
    if not (several and first.has_edges and second.has_edges):
        yield deepest
        return
    with when(touching := query.lanes & (deepest.distance <= query.reach)):
        patch = _Patch(deepest, query._replace(lanes=touching))
        patch.find(first, second)
        with _four_of(patch.points, deepest.normal).each() as (row, has, point):
            yield Touch(point[0], point[1:], patch.normal.value, row.real()).only_if(has)


class _Patch:
    """Where two shapes lie on each other: the distance and the position of each of its corners."""

    def __init__(self, deepest: Touch, query: Query) -> None:
        self.points, self.normal = Pile(zeros(4), _MOST_CORNERS), Variable(deepest.normal)
        self._deepest, self._reach, self._left = deepest, query.reach, query.lanes

    def find(self, first: Convex, second: Convex) -> None:
        normal, wanted = self._deepest.normal, self._left
        sides = [(second, -1, first), (first, 1, second)]
        faces = {side: own.face(side * normal) for own, side, _ in sides if isinstance(own, Faceted)}
        if isinstance(first, Faceted) and isinstance(second, Faceted):
            self._face_on_face(first, faces[1], second, faces[-1])
        for own, side, other in sides:
            if isinstance(own, Faceted):
                self._edge_on_face(own, faces[side], side, other)
        has_none = wanted & (self.points.count < 1)
        self.points.append(join(self._deepest.distance, self._deepest.pos), has_none)
        self.normal.value = where(has_none, normal, self.normal.value)

    def _claim(self, condition: Condition, normal: Array) -> Condition:
        lanes = self._left & condition
        self._left &= negation(condition)
        self.normal.value = where(lanes, normal, self.normal.value)
        return lanes

    def _face_on_face(self, first: Faceted, ours: Face, second: Faceted, theirs: Face) -> None:
        facing = ours.normal @ self._deepest.normal > math.sin(_ALIGNED)
        lanes = self._claim(facing & (ours.normal @ theirs.normal < -math.cos(_ALIGNED)), -theirs.normal)
        with when(lanes):
            origin = first.corner(ours, 0.0)

            def keep(point: Array, exists: Condition) -> None:
                height = (point - origin) @ ours.normal
                distance = -height * (ours.normal @ theirs.normal)
                pos = point - ours.normal * height - theirs.normal * (distance / 2)
                self.points.append(join(distance, pos), lanes & exists & (height <= self._reach))

            with while_below(where(lanes, theirs.length, 0.0)) as (i, has):
                start, end = (second.corner(theirs, i.real() + k) for k in (0, 1))
                enters, leaves = _over(first, ours, start, end - start, _SLACK)
                keep(start + (end - start) * enters, has & (enters < leaves))
                keep(start + (end - start) * leaves, has & (enters < leaves) & (leaves < 1))
            with while_below(where(lanes, ours.length, 0.0)) as (i, has):
                corner, slant = first.corner(ours, i.real()), minimum(ours.normal @ theirs.normal, -0.5)
                point = corner + ours.normal * ((second.corner(theirs, 0.0) - corner) @ theirs.normal / slant)
                enters, leaves = _over(second, theirs, point, zeros(3), -2 * _SLACK)
                keep(point, has & (enters < leaves))

    def _edge_on_face(self, own: Faceted, face: Face, side: int, other: Convex) -> None:
        start, end = other.edge(-face.normal)
        lies_flat = abs(unit(end - start, face.normal) @ face.normal) < math.sin(_ALIGNED)
        facing = side * (face.normal @ self._deepest.normal) > math.cos(_ALIGNED)
        with when(lanes := self._claim(facing & lies_flat, side * face.normal)):
            enters, leaves = _over(own, face, start, end - start, _SLACK)
            for share in (enters, leaves):
                point = start + (end - start) * share
                distance = (point - own.corner(face, 0.0)) @ face.normal
                exists = lanes & (enters < leaves) & (distance <= self._reach)
                self.points.append(join(distance, point - face.normal * (distance / 2)), exists)


def _over(shape: Faceted, face: Face, start: Array, run: Array, slack: float) -> tuple[Scalar, Scalar]:
    """The part of a segment that lies over a face, as shares of its length."""
    part = Variable(vector(0.0, 1.0))
    with while_below(face.length) as (i, has):
        corner, following = (shape.corner(face, i.real() + k) for k in (0, 1))
        inwards = cross(face.normal, following - corner)
        within, rate = inwards @ (start - corner) + slack * norm(inwards), inwards @ run
        crossing, (enters, leaves) = -within * sign(rate) / maximum(abs(rate), 1e-20), part.value
        part.value = vector(
            where(has & (rate >= 0), maximum(enters, crossing), enters),
            where(has & (rate < 0), minimum(leaves, crossing), leaves),
        )
    return part.value[0], part.value[1]


def _four_of(points: Pile, normal: Array) -> Pile:
    """All of up to four, or else four that span a large area."""
    kept, many = Pile(zeros(4), MOST_POINTS), points.count > MOST_POINTS
    with points.each() as (_, has, point):
        kept.append(point, has & negation(many))
    with when(many):
        # Each diagonal in turn moves to the two points that are furthest to either side of the other.
        quad = Variable(np.array([points.at(i) for i in (0, 2, 1, 3)]))
        with loop(4):
            a, c = quad.value[:2]
            across, ends = cross(c[1:] - a[1:], normal), Variable(np.array([a, a]))
            with points.each() as (_, has, point):
                ends.value = np.array(
                    [
                        where(has & (side * (point - end)[1:] @ across > 0), point, end)
                        for side, end in zip((1, -1), ends.value, strict=True)
                    ]
                )
            quad.value = np.array([*ends.value, a, c])
        for point in quad.value:
            kept.append(point, many)
    return kept
