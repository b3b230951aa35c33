"""How far apart two convex shapes are (GJK), or how deep in each other (EPA), for one lane alone.

Both search the set of differences between a point of the first shape and one of the second, in double
precision. Here a `vertex` is such a difference, then its point of the first shape, and then the two points'
rows in `Hulls`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abreast.jit.flow import Counter, Index, leave_unless, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Condition, Scalar, clip, double, maximum, minimum, negation, where
from abreast.lanes.collision.hints import is_clear
from abreast.lanes.collision.shapes import AnyOf
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.spatial import cross, join, norm, unit, vector, zeros

_ITERATIONS = 50
_TOLERANCE = 1e-8
"""In metres."""
_OVERLAP = 1e-7
"""Cores nearer than this give no direction."""
_TINY = 1e-60
_ASKEW = np.array([0.48, 0.6, 0.64])
"""A direction that few faces and edges lie along."""
_MOST_VERTICES = 3 + _ITERATIONS
_MOST_FACETS = 4 * _MOST_VERTICES

_Support = Callable[[Array], Array]


class Separation(NamedTuple):
    """Where the cores of two shapes are nearest, or deepest in each other."""

    distance: Scalar
    point: Array
    """On the first."""
    normal: Array
    """From the first to the second."""
    features: Array
    """For each shape, the rows of three vertices, maybe the same, that span the part of it that touches."""
    gap: Scalar = -NEVER
    """Between the two cores along the normal, or less."""


def separation(first: AnyOf, second: AnyOf, reach: Scalar, hint: Array) -> Separation:
    """The separation of two cores. If they are further apart than `reach`, only a `normal` and a `gap`.

    `hint` is a direction that may show as much at once. No other result depends on it.
    """

    def support(direction: Array) -> Array:
        first.expect(direction)
        second.expect(-direction)
        own, other = double(first.vertex(direction)), double(second.vertex(-direction))
        return join(own[:3] - other[:3], own[:3], own[3], other[3])

    gap = Variable(-NEVER, "double")
    with when(abs(hint @ hint - 1) < 1e-4):
        gap.value = -support(hint)[:3] @ hint
    result = Variable(Separation(NEVER, zeros(3), hint, zeros(2, 3), gap.value), "double")
    with when(negation(is_clear(gap.value, reach))):
        simplex = Buffer(5, 8, "double")
        nearest = _nearest(support, double(second.pos - first.pos) + 1e-9 * _ASKEW, reach, simplex, gap)
        apart = norm(nearest[:3])
        features = np.array([simplex[i][6:] for i in range(3)]).T
        result.value = Separation(apart, nearest[3:], -unit(nearest[:3], _ASKEW), features, gap.value)
        with when(apart < _OVERLAP):
            result.value = _deepest(support, simplex)
    return result.value


def _nearest(support: _Support, guess: Array, reach: Scalar, simplex: Buffer, gap: Variable) -> Array:
    """GJK: the vertex nearest to zero, or one whose direction shows that all are further than `reach`.

    It lies on the triangle that is left in `simplex`, some of whose corners may be the same. If
    the vertex is zero, the last row has the vertex that closes a tetrahedron around it, or else one of those.
    `gap` gets that between the shapes along it.
    """
    start = support(guess)
    nearest, count = Variable(start[:6]), Variable(1.0)
    for i in range(5):
        simplex[i] = start
    with loop(_ITERATIONS):
        old = nearest.value[:3]
        leave_unless((length := norm(old)) >= _OVERLAP)
        new = support(-old)
        least = gap.value = old @ new[:3] / length
        simplex[4] = new
        leave_unless((length - least > _TOLERANCE) & (least <= reach))

        # The least squared distance, the weights of two of the old corners there, and the first one's number.
        best = Variable(vector(np.inf, 0, 0, 0), "double")
        # The least and the greatest signed volume that a side spans with zero.
        volumes = Variable(vector(np.inf, -np.inf), "double")
        with loop(Index.of(count.value)) as side:
            apex, a, b = new[:3], simplex[side][:3], simplex[side + 1][:3]
            for (s, t), exists in (((_on_edge(apex, a), 0.0), True), _in_triangle(apex, a, b)):
                point = apex + (a - apex) * s + (b - apex) * t
                is_nearer = exists & (point @ point < best.value[0])
                best.value = where(is_nearer, vector(point @ point, s, t, side.real()), best.value)
            volume = apex @ cross(a, b)
            volumes.value = vector(minimum(volume, volumes.value[0]), maximum(volume, volumes.value[1]))
        base = simplex[0][:3] @ cross(simplex[1][:3], simplex[2][:3])
        encloses = ((volumes.value[0] > 1e-18) & (base < 0)) | ((volumes.value[1] < -1e-18) & (base > 0))
        nearest.value = where(encloses, 0.0, nearest.value)
        squared, s, t, number = best.value
        leave_unless(negation(encloses) & (squared < old @ old))

        a, b = simplex[Index.of(number)], simplex[Index.of(number) + 1]
        nearest.value = (new + (a - new) * s + (b - new) * t)[:6]
        gap.value = -NEVER
        count.value = where(t > 0, 3.0, where(s > 0, 2.0, 1.0))
        for row, vertex in enumerate([new, where(count.value > 1, a, new), where(t > 0, b, new), new]):
            simplex[row] = vertex
    return nearest.value


def _on_edge(a: Array, b: Array) -> Scalar:
    """The weight of `b` in the edge's point that is nearest to zero."""
    return clip(-(a @ (b - a)) / maximum((b - a) @ (b - a), _TINY), 0.0, 1.0)


def _in_triangle(a: Array, b: Array, c: Array) -> tuple[tuple[Scalar, Scalar], Condition]:
    """The weights of `b` and `c` in the plane's point that is nearest to zero, and whether that is within."""
    u, v = b - a, c - a
    normal = cross(u, v)
    inverse = 1 / maximum(normal @ normal, 1e-30)
    s, t = normal @ cross(v, a) * inverse, normal @ cross(a, u) * inverse
    return (s, t), (s >= 0) & (t >= 0) & (s + t <= 1)


def _deepest(support: _Support, simplex: Buffer) -> Separation:
    """EPA: the overlap of two cores, from a polytope that grows where it is thinnest."""
    a, b, c = (simplex[i][:3] for i in range(3))
    with when(norm(cross(b - a, c - a)) < 1e-12):
        _span_a_triangle(support, simplex)
        simplex[4] = simplex[0]
    polytope = _Polytope(simplex)
    thinnest = Variable(zeros(7), "double")
    new = Variable(simplex[4])
    with loop(_ITERATIONS):
        polytope.grow(new.value)
        thinnest.value = facet = polytope.thinnest()
        new.value = support(facet[1:4])
        leave_unless(new.value[:3] @ facet[1:4] - facet[0] > _TOLERANCE)

    height, normal, corners = thinnest.value[0], thinnest.value[1:4], thinnest.value[4:]
    a, b, c = vertices = np.array([polytope.vertices[Index.of(corner)] for corner in corners])
    (s, t), _ = _in_triangle(a[:3], b[:3], c[:3])
    return Separation(-height, (a + (b - a) * s + (c - a) * t)[3:6], normal, vertices[:, 6:].T)


def _span_a_triangle(support: _Support, simplex: Buffer) -> None:
    """Two opposite vertices, and whichever of two more lies further to the side of them."""

    def sideways() -> Array:
        return cross(simplex[1][:3] - simplex[0][:3], np.roll(_ASKEW, 1) * [1, -1, 1])

    with loop(4) as i:
        simplex[i] = support(where(i.real() < 2, _ASKEW, sideways()) * (1 - 2 * (i % 2).real()))
    a, c, other = simplex[0], simplex[2], simplex[3]
    simplex[2] = where((c - a)[:3] @ sideways() > (a - other)[:3] @ sideways(), c, other)


class _Polytope:
    """It starts as the two sides of a triangle, and need not hold zero yet.

    A facet is the height of its plane above zero, its normal, and the numbers of its corners.
    """

    def __init__(self, triangle: Buffer) -> None:
        self.vertices, self._vertex_count = Buffer(_MOST_VERTICES, 8, "double"), Counter()
        self._facets, self._facet_count = Buffer(_MOST_FACETS + 1, 7, "double"), Counter()
        self._is_gone = Buffer(_MOST_VERTICES**2, 1)
        """For each edge, from one vertex to another: whether the facet on its left has been taken away."""
        for i in range(3):
            self.vertices[i] = triangle[i]
        self._vertex_count.value = 3
        with loop(2) as side:
            self._add(vector(0.0, 1 + side.real(), 2 - side.real()))

    def thinnest(self) -> Array:
        """The facet whose plane is lowest."""
        lowest, number = Variable(np.inf, "double"), Variable(0.0, "double")
        with loop(self._facet_count.value) as row:
            height = self._facets[row][0]
            number.value = where(height < lowest.value, row.real(), number.value)
            lowest.value = minimum(height, lowest.value)
        return self._facets[Index.of(number.value)]

    def grow(self, new: Array) -> None:
        """Takes away the facets that `new` is above, and joins the rim of the hole to it."""
        apex, count = self._vertex_count.value, self._facet_count.value
        self.vertices[apex] = new
        self._vertex_count.increment()
        edges, edge_count = Buffer(3 * _MOST_FACETS, 2, "double"), Counter()
        with loop(count) as back:
            row = count - 1 - back
            facet = self._facets[row]
            with when(new[:3] @ facet[1:4] > facet[0] + 1e-12):
                for start, end in zip(facet[4:], np.roll(facet[4:], -1), strict=True):
                    self._is_gone[self._edge(start, end)] = [1.0]
                    edges[edge_count.value] = start, end
                    edge_count.increment()
                self._facet_count.value -= 1
                self._facets[row] = self._facets[self._facet_count.value]
        # Half of the edges are on the rim, so a branch would be guessed wrong half of the time.
        rim = Counter()
        with loop(edge_count.value) as row:
            start, end = edges[rim.value] = edges[row]
            rim.value += 1 - Index.of(self._is_gone[self._edge(end, start)][0])
        with loop(rim.value) as row:
            self._add(join(edges[row], apex.real()))

    def _edge(self, start: Scalar, end: Scalar) -> Index | int:
        return Index.of(start) * _MOST_VERTICES + Index.of(end)

    def _add(self, corners: Array) -> None:
        a, b, c = (self.vertices[Index.of(corner)][:3] for corner in corners)
        across = cross(b - a, c - a)
        normal = across / maximum(norm(across), 1e-30)
        self._facets[self._facet_count.value] = join(
            where(across @ across > _TINY, normal @ a, NEVER), normal, corners
        )
        self._facet_count.value = (self._facet_count.value + 1).at_most(_MOST_FACETS)
        for start, end in zip(corners, np.roll(corners, -1), strict=True):
            self._is_gone[self._edge(start, end)] = [0.0]
