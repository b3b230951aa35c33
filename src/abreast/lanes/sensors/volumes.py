"""Whether a site's volume holds a point, or lies in the path of a ray."""

import functools
import math
import operator
from collections.abc import Callable

from mujoco import mjtGeom

from abreast.jit.values import Array, Condition, Scalar, maximum, minimum, sign, sqrt, where
from abreast.lanes.core.spatial import vector

Span = tuple[Scalar, Scalar]
"""Where a line enters and leaves a convex volume. It misses if it would leave first."""


def pace_of(direction: Array) -> Array:
    """How far along a ray each of its coordinates grows by one. It is huge where that never does."""
    return sign(direction) / maximum(abs(direction), 1e-15)


def _ball(radii: Array | Scalar, start: Array, direction: Array) -> Span:
    """An ellipsoid in as many dimensions as it is given: a slab in one, an endless cylinder in two."""
    start, direction = start / radii, direction / radii
    speed = maximum(direction @ direction, 1e-20)
    nearest = -(start @ direction) / speed
    closest = start + nearest * direction
    room = 1 - closest @ closest
    half = where(room < 0, -math.inf, sqrt(maximum(room, 0.0) / speed))
    return nearest - half, nearest + half


def _overlap(*spans: Span) -> Span:
    entries, exits = zip(*spans, strict=True)
    return functools.reduce(maximum, entries), functools.reduce(minimum, exits)


def _cylinder(size: Array, start: Array, direction: Array) -> list[Span]:
    return [_overlap(_ball(size[0], start[:2], direction[:2]), _ball(size[1], start[2:], direction[2:]))]


def _capsule(size: Array, start: Array, direction: Array) -> list[Span]:
    ends = [_ball(size[0], start + vector(0.0, 0.0, side * size[1]), direction) for side in (1, -1)]
    return ends + _cylinder(size, start, direction)


def _box(size: Array, start: Array, direction: Array) -> list[Span]:
    pace = pace_of(direction)
    centres, reaches = -start * pace, size * abs(pace)
    return [_overlap(*zip(centres - reaches, centres + reaches, strict=True))]


VOLUMES: dict[mjtGeom, Callable[[Array, Array, Array], list[Span]]] = {
    mjtGeom.mjGEOM_SPHERE: lambda size, start, direction: [_ball(size[0], start, direction)],
    mjtGeom.mjGEOM_ELLIPSOID: lambda size, start, direction: [_ball(size, start, direction)],
    mjtGeom.mjGEOM_CYLINDER: _cylinder,
    mjtGeom.mjGEOM_CAPSULE: _capsule,
    mjtGeom.mjGEOM_BOX: _box,
}


def meets(type_: mjtGeom, size: Array, start: Array, direction: Array, length: float) -> Condition:
    """Whether a ray, given in the volume's frame, meets it within `length`. Zero asks about `start`."""
    spans = VOLUMES[type_](size, start, direction)
    hits = ((maximum(enter, 0.0) <= leave) & (enter <= length) for enter, leave in spans)
    return functools.reduce(operator.or_, hits)
