"""A box against a box: the axis along which they overlap least, then a face's overlap or two edges."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abreast.jit.flow import loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.pile import Pile
from abreast.jit.values import (
    Array,
    Condition,
    Scalar,
    clip,
    maximum,
    minimum,
    negation,
    sign,
    sqrt,
    where,
)
from abreast.lanes.collision.solids import NEVER, Query, Solid, Touch
from abreast.lanes.core.spatial import cross, join, vector, zeros

MOST_POINTS = 8
_AXES = np.eye(3)
_CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_PARALLEL = 1e-7
"""The squared sine below which two edges give no direction."""
_SLACK = 2e-6
"""A face grows by this share, so that an equal face on top of it keeps its own corners."""


class _Face(NamedTuple):
    gap: Scalar
    is_second: Scalar
    axis: Array
    """Which of its box's, as a unit vector."""


class _Edges(NamedTuple):
    gap: Scalar
    first: Array
    second: Array


def box_box(first: Solid, second: Solid, query: Query) -> Iterator[Touch]:
    """The contacts between two boxes. `pos` and `rot` place the second in the first one's frame."""
    pos = (second.pos - first.pos) @ first.rot
    rot = first.rot.T @ second.rot
    sizes = first.size, second.size
    face = _widest_face(pos, rot, *sizes)
    with when(query.lanes & (face.gap <= query.reach)):
        edges = _widest_edges(pos, rot, *sizes)
        touching = query.lanes & (maximum(face.gap, edges.gap) <= query.reach)
        with when(touching):
            across = cross(edges.first, rot @ edges.second)
            across = across / sqrt(maximum(across @ across, _PARALLEL))
            # A face gives several points, so it wins against edges that point nearly its way.
            is_alike = abs(across @ where(face.is_second > 0, rot @ face.axis, face.axis)) > 0.99
            by_edges = edges.gap > face.gap + where(is_alike, 0.05, 1e-6) * abs(face.gap)
            found, normal = Pile(zeros(4), MOST_POINTS), Variable(across * sign(across @ pos))
            with when(touching & by_edges):
                found.append(_crossing(pos, rot, *sizes, edges, normal.value), touching & by_edges)
            with when(by_face := touching & negation(by_edges)):
                own = _overlap(pos, rot, *sizes, face, query._replace(lanes=by_face), found)
                normal.value = where(by_face, own, normal.value)
            with found.each() as (row, has, point):
                world = first.pos + first.rot @ point[1:]
                yield Touch(point[0], world, first.rot @ normal.value, row.real()).only_if(has)


def _widest_face(pos: Array, rot: Array, first: Array, second: Array) -> _Face:
    gaps = abs(pos) - first - abs(rot) @ second, abs(pos @ rot) - second - first @ abs(rot)
    best = vector(-NEVER, 0.0, *zeros(3))
    for box, axis in itertools.product(range(2), range(3)):
        best = where(gaps[box][axis] > best[0], join(gaps[box][axis], float(box), _AXES[axis]), best)
    return _Face(best[0], best[1], best[2:])


def _widest_edges(pos: Array, rot: Array, first: Array, second: Array) -> _Edges:
    best = vector(-NEVER, *zeros(6))
    for i, j in itertools.product(range(3), range(3)):
        across = cross(_AXES[i], rot[:, j])
        reach = abs(across) @ first + abs(cross(rot[i], _AXES[j])) @ second
        gap = (abs(across @ pos) - reach) / sqrt(maximum(across @ across, _PARALLEL))
        best = where((across @ across > _PARALLEL) & (gap > best[0]), join(gap, _AXES[i], _AXES[j]), best)
    return _Edges(best[0], best[1:4], best[4:])


def _crossing(pos: Array, rot: Array, first: Array, second: Array, edges: _Edges, normal: Array) -> Array:
    """The distance of the two edges, and the point between them."""
    ours, theirs = sign(normal) * first * (1 - edges.first), -sign(normal @ rot) * second * (1 - edges.second)
    a, half_a = edges.first, edges.first @ first
    b, half_b = rot @ edges.second, edges.second @ second
    apart, cos = pos + rot @ theirs - ours, a @ b
    along_a = clip((a @ apart - cos * (b @ apart)) / maximum(1 - cos * cos, _PARALLEL), -half_a, half_a)
    along_b = clip(cos * along_a - b @ apart, -half_b, half_b)
    along_a = clip(a @ apart + cos * along_b, -half_a, half_a)
    between = apart + b * along_b - a * along_a
    return join(between @ normal, ours + a * along_a + between / 2)


def _overlap(
    pos: Array, rot: Array, first: Array, second: Array, face: _Face, query: Query, found: Pile
) -> Array:
    """Finds the corners of the other box's nearest face, as far as it lies over `face`. Gives the normal."""
    swap = face.is_second > 0
    own, other = where(swap, [second, first], [first, second])
    turn = where(swap, rot.T, rot)
    middle = where(swap, -pos @ rot, pos)
    # Rows: the face's two sides, and the way out of it.
    frame = _led_by(face.axis) * [[1], [1], [sign(face.axis @ middle)]]
    own, turn, middle = abs(frame) @ own, frame @ turn, frame @ middle
    steepest = _AXES[0]
    for axis in _AXES[1:]:
        steepest = where(abs(turn[2] @ axis) > abs(turn[2] @ steepest), axis, steepest)
    u, v, out = _led_by(steepest) @ (turn * other).T
    centre = middle - out * sign(out[2]) - _AXES[2] * own[2]
    extent = own[:2] * (1 + _SLACK)
    back = where(swap, frame @ rot.T, frame)

    def keep(point: Array, exists: Condition) -> None:
        with when(wanted := query.lanes & exists & (point[2] <= query.reach)):
            between = join(point[:2], own[2] + point[2] / 2) @ back + where(swap, pos, 0.0)
            found.append(join(point[2], between), wanted)

    corners = Buffer(5, 5)
    for i, signs in enumerate([*_CORNERS, _CORNERS[0]]):
        corners[i] = join(centre + signs[0] * u + signs[1] * v, signs * extent)
    area = u[0] * v[1] - u[1] * v[0]
    inverse = sign(area) / maximum(abs(area), 1e-20)
    with loop(4) as k:
        start = corners[k][:3]
        run = corners[k + 1][:3] - corners[k][:3]
        corner = corners[k][3:]
        enters, leaves = _within(start[:2], run[:2], extent)
        keep(start + run * enters, enters < leaves)
        keep(start + run * leaves, (enters < leaves) & (leaves < 1))
        x, y = corner - centre[:2]
        a, b = (x * v[1] - y * v[0]) * inverse, (y * u[0] - x * u[1]) * inverse
        keep(join(corner, centre[2] + a * u[2] + b * v[2]), maximum(abs(a), abs(b)) < 1)
    return where(swap, -back[2], back[2])


def _led_by(axis: Array) -> Array:
    """The three axes in turn, ending with this one."""
    return np.array([np.roll(axis, 1), np.roll(axis, 2), axis])


def _within(start: Array, run: Array, extent: Array) -> tuple[Scalar, Scalar]:
    """The part of a segment that is inside a rectangle, as shares of its length."""
    pace, ahead = 1 / maximum(abs(run), 1e-20), start * sign(run)
    enters = maximum(maximum(*((-extent - ahead) * pace)), 0.0)
    leaves = minimum(minimum(*((extent - ahead) * pace)), 1.0)
    return enters, leaves
