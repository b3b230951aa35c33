"""A tendon's way around a sphere or a cylinder, between two sites."""

import math
from typing import NamedTuple

import numpy as np

from abreast.jit.functions import acute_angle
from abreast.jit.values import Array, Condition, Scalar, clip, maximum, negation, sqrt, where
from abreast.lanes.core.spatial import TINY, cross, norm, unit, vector, zeros

_X, _Y = np.eye(3)[:2]
_NEWTON_STEPS = 8


class Wrap(NamedTuple):
    """Where a tendon meets a shape and where it leaves it, and its length in between, if it `touches`."""

    touches: Condition
    points: Array
    length: Scalar


def wrap(ends: Array, radius: Scalar, is_sphere: bool, side: Array | None) -> Wrap:
    """In the shape's frame. The tendon passes by the point `side`, or through the shape if that is in it."""
    plane = np.array([_X, _Y])
    if is_sphere:
        first = unit(ends[0], _X)
        normal = unit(cross(*ends), unit(cross(first, vector(0.48, 0.6, 0.64)), _Y), 1e-9)
        plane = np.array([first, cross(normal, first)])
    flat = ends @ plane.T
    found = _around(flat, radius, None if side is None else plane @ side)
    if side is not None and (is_inside := norm(side) < radius) is not np.False_:
        inner = _through(flat, radius)
        touches = (is_inside & inner.touches) | (negation(is_inside) & found.touches)
        found = Wrap(touches, *(where(is_inside, x, y) for x, y in zip(inner[1:], found[1:], strict=True)))
    points, length = found.points @ plane, found.length
    if not is_sphere:  # Unrolled, the way is straight.
        before, after = (norm(end - point) for end, point in zip(flat, found.points, strict=True))
        slope = (ends[1, 2] - ends[0, 2]) / maximum(before + length + after, TINY)
        points[:, 2] = ends[0, 2] + slope * vector(before, before + length)
        length = length * sqrt(1 + slope * slope)
    return Wrap(found.touches, points, length)


def _turn(a: Array, b: Array) -> Scalar:
    return a[0] * b[1] - a[1] * b[0]


def _left_of(v: Array) -> Array:
    return vector(-v[1], v[0])


def _nearest_to_centre(ends: Array) -> Array:
    run = ends[1] - ends[0]
    return ends[0] + run * clip(-(ends[0] @ run) / maximum(run @ run, TINY), 0.0, 1.0)


def _are_outside(ends: Array, radius: Scalar) -> Condition:
    return (norm(ends[0]) > radius) & (norm(ends[1]) > radius)


def _around(ends: Array, radius: Scalar, side: Array | None) -> Wrap:
    """In a plane. Of the two ways round a circle, the one nearer to `side`, or else the shorter."""
    nearest = _nearest_to_centre(ends)
    is_clear = (norm(nearest) > radius) & (side is None or side @ nearest >= 0)

    def tangent_point(end: Array, turn: int) -> Array:
        straight = sqrt(maximum(end @ end - radius * radius, 0.0))
        return (end * radius + _left_of(end) * (turn * straight)) * (radius / maximum(end @ end, TINY))

    def merit(points: Array) -> Scalar:
        chord = points[1] - points[0]
        own = -(chord @ chord) if side is None else unit(points.sum(0), zeros(2)) @ unit(side, zeros(2))
        return where(_strands_cross(ends, points), -1e4, own)

    clockwise, anticlockwise = (
        np.array([tangent_point(ends[0], turn), tangent_point(ends[1], -turn)]) for turn in (-1, 1)
    )
    is_clockwise = merit(clockwise) > merit(anticlockwise)
    points = where(is_clockwise, clockwise, anticlockwise)
    sin, cos = where(is_clockwise, -1.0, 1.0) * _turn(*points), points[0] @ points[1]
    angle = acute_angle(abs(sin), maximum(abs(cos), TINY))
    angle = where(cos < 0, math.pi - angle, angle)
    touches = _are_outside(ends, radius) & negation(is_clear) & negation(_strands_cross(ends, points))
    return Wrap(touches, points, radius * where(sin < 0, math.tau - angle, angle))


def _strands_cross(ends: Array, points: Array) -> Condition:
    first, second = points - ends
    across, apart = _turn(first, second), ends[1] - ends[0]
    shares = vector(_turn(apart, second), _turn(apart, first)) * across
    within = [(share >= 0) & (share <= across * across) for share in shares]
    return (across * across > TINY**2) & within[0] & within[1]


def _through(ends: Array, radius: Scalar) -> Wrap:
    """In a plane: through a ring, at the point of its rim that makes the way shortest, by Newton's method."""
    pulls = [unit(end, zeros(2)) / maximum(norm(end) - radius, TINY) for end in ends]
    outwards = unit(pulls[0] + pulls[1], _X[:2])
    for _ in range(_NEWTON_STEPS):
        along, slope, curvature = _left_of(outwards), 0.0, 0.0
        for end in ends:
            strand = end - outwards * radius
            length = maximum(norm(strand), TINY)
            sin, cos = along @ strand / length, outwards @ strand / length
            slope, curvature = slope + sin, curvature + radius * cos * cos / length + cos
        outwards = unit(outwards + along * clip(slope / maximum(curvature, 1e-3), -0.3, 0.3), outwards)
    touches = _are_outside(ends, radius) & (norm(_nearest_to_centre(ends)) > radius)
    return Wrap(touches, np.array([outwards * radius] * 2), 0.0)
