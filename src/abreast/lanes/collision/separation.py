"""How far apart two convex shapes are (GJK), or how deep in each other (EPA), in double precision.

Both search the set of differences between a point of the first shape and one of the second. Here a
`vertex` is such a difference, followed by its point of the first shape.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abreast.jit.flow import leave_unless, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.pile import Pile
from abreast.jit.values import (
    Array,
    Condition,
    Scalar,
    clip,
    double,
    maximum,
    minimum,
    negation,
    single,
    where,
)
from abreast.lanes.collision.shapes import Convex
from abreast.lanes.collision.solids import NEVER, Query, Touch
from abreast.lanes.core.spatial import cross, join, norm, unit, vector, zeros

_ITERATIONS = 50
_TOLERANCE = 1e-8
"""In metres."""
_OVERLAP = 1e-7
"""Cores nearer than this give no direction."""
_TINY = 1e-60
_ASKEW = np.array([0.48, 0.6, 0.64])
"""A direction that few faces and edges lie along."""

_Support = Callable[[Array], Array]


def deepest_touch(first: Convex, second: Convex, query: Query) -> Touch:
    """The contact where two convex shapes are nearest, or deepest in each other."""

    def support(direction: Array) -> Array:
        own = double(first.support(direction))
        return join(own - second.support(-direction), own)

    radii = first.radius + second.radius
    nearest = _nearest(
        support, double(second.pos - first.pos) + 1e-9 * _ASKEW, radii + query.reach, query.lanes
    )
    apart = norm(nearest[:3])
    result = Variable(join(apart, nearest[3:], -unit(nearest[:3], _ASKEW)))
    with when(overlapping := query.lanes & (apart < _OVERLAP)):
        result.value = where(overlapping, _deepest(support, overlapping), result.value)
    distance, (point, normal) = single(result.value[0]) - radii, single(result.value[1:]).reshape(2, 3)
    return Touch(distance, point + normal * (first.radius + distance / 2), normal)


def _nearest(support: _Support, guess: Array, reach: Scalar, lanes: Condition) -> Array:
    """The vertex nearest to zero, or any that is further than `reach` if all are."""
    start = support(guess)
    nearest, triangle, searching = Variable(start), Buffer(4, 6, "double"), Variable(where(lanes, 1.0, 0.0))
    for i in range(4):
        triangle[i] = start
    with loop(_ITERATIONS):
        old = nearest.value
        new, length = support(-old[:3]), norm(old[:3])
        least = old[:3] @ new[:3] / maximum(length, _TINY)
        active = (
            (searching.value > 0) & (length >= _OVERLAP) & (length - least > _TOLERANCE) & (least <= reach)
        )
        leave_unless(active)

        best, volumes = (
            Variable(join(old, triangle[0], triangle[1])),
            Variable(vector(np.inf, -np.inf), "double"),
        )
        with loop(3) as side:
            a, b = triangle[side], triangle[side + 1]
            for point, exists in ((_on_edge(new, a), True), _in_triangle(new, a, b)):
                nearer = exists & (point[:3] @ point[:3] < best.value[:3] @ best.value[:3])
                best.value = where(nearer, join(point, a, b), best.value)
            volume = new[:3] @ cross(a[:3], b[:3])
            volumes.value = vector(minimum(volume, volumes.value[0]), maximum(volume, volumes.value[1]))
        base = triangle[0][:3] @ cross(triangle[1][:3], triangle[2][:3])
        encloses = ((volumes.value[0] > 1e-18) & (base < 0)) | ((volumes.value[1] < -1e-18) & (base > 0))
        point, a, b = best.value.reshape(3, 6)
        searching.value = where(active & (point[:3] @ point[:3] < old[:3] @ old[:3]), 1.0, 0.0)
        nearest.value = where(active, where(encloses, 0.0, point), old)
        for row, vertex in enumerate([new, a, b, new]):
            triangle[row] = vertex
    return nearest.value


def _on_edge(a: Array, b: Array) -> Array:
    run = b - a
    return a + run * clip(-(a[:3] @ run[:3]) / maximum(run[:3] @ run[:3], _TINY), 0.0, 1.0)


def _in_triangle(a: Array, b: Array, c: Array) -> tuple[Array, Condition]:
    """The point of its plane that is nearest to zero, and whether that is within it."""
    u, v = b - a, c - a
    normal = cross(u[:3], v[:3])
    inverse = 1 / maximum(normal @ normal, 1e-30)
    s, t = normal @ cross(v[:3], a[:3]) * inverse, normal @ cross(a[:3], u[:3]) * inverse
    return a + u * s + v * t, (s >= 0) & (t >= 0) & (s + t <= 1)


class _Facet(NamedTuple):
    height: Scalar
    """Of its plane above zero, or `NEVER` once it is gone."""
    normal: Array
    corners: Array


def _deepest(support: _Support, lanes: Condition) -> Array:
    """The distance, the first shape's point and the normal, from a polytope that grows where it is thinnest.

    It starts as the two sides of a triangle, and need not hold zero yet.
    """
    vertices = Pile(zeros(6), 3 + _ITERATIONS, "double")
    facets = Pile(_Facet(0.0, zeros(3), zeros(3)), 10 * _ITERATIONS, "double")
    a, b = support(_ASKEW), support(-_ASKEW)
    sideways = cross(b[:3] - a[:3], np.roll(_ASKEW, 1) * [1, -1, 1])
    c, other = support(sideways), support(-sideways)
    c = where((c - a)[:3] @ sideways > (a - other)[:3] @ sideways, c, other)
    for vertex in (a, b, c):
        vertices.append(vertex, lanes)
    facets.append(_facet([a, b, c], vector(0.0, 1.0, 2.0)), lanes)
    facets.append(_facet([a, c, b], vector(0.0, 2.0, 1.0)), lanes)

    thinnest, growing = Variable(zeros(7), "double"), Variable(where(lanes, 1.0, 0.0))
    with loop(_ITERATIONS):
        lowest = Variable(vector(NEVER, 0.0), "double")
        with facets.each() as (row, has, facet):
            lowest.value = where(
                has & (facet.height < lowest.value[0]), join(facet.height, row.real()), lowest.value
            )
        facet = facets.at(lowest.value[1])
        thinnest.value = where(growing.value > 0, join(*facet), thinnest.value)
        new = support(facet.normal)
        active = (growing.value > 0) & (new[:3] @ facet.normal - facet.height > _TOLERANCE)
        growing.value = where(active, 1.0, 0.0)
        leave_unless(active)
        _grow(vertices, facets, new, active)

    height, normal, corners = thinnest.value[0], thinnest.value[1:4], thinnest.value[4:]
    return join(-height, _in_triangle(*map(vertices.at, corners))[0][3:], normal)


def _facet(vertices: list[Array], corners: Array) -> _Facet:
    a, b, c = (vertex[:3] for vertex in vertices)
    across = cross(b - a, c - a)
    normal = unit(across, _ASKEW, 1e-30)
    return _Facet(where(across @ across > _TINY, normal @ a, NEVER), normal, corners)


def _grow(vertices: Pile, facets: Pile, new: Array, lanes: Condition) -> None:
    """Takes away the facets that `new` is above, and joins the rim of the hole to it."""
    seen, number = Pile(zeros(3), facets.capacity), vertices.count
    vertices.append(new, lanes)
    with (
        facets.each() as (row, has, facet),
        when(goes := lanes & has & (new[:3] @ facet.normal > facet.height + 1e-12)),
    ):
        seen.append(single(facet.corners), goes)
        facets[row] = facet._replace(height=where(goes, NEVER, facet.height))
    ends = Buffer(4, 1)
    with seen.each() as (_, has, corners):
        for k in range(4):
            ends[k] = [corners[k % 3]]
        with loop(3) as side:
            start, end, shared = ends[side][0], ends[side + 1][0], Variable(0.0)
            with seen.each() as (_, _, other):
                runs_back = [abs(other[i] - end) + abs(other[(i + 1) % 3] - start) < 0.5 for i in range(3)]
                shared.value = where(functools.reduce(operator.or_, runs_back), 1.0, shared.value)
            with when(on_rim := has & negation(shared.value > 0)):
                facet = _facet([vertices.at(start), vertices.at(end), new], vector(start, end, number))
                facets.append(facet, on_rim)
