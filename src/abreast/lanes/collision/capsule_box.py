"""A capsule against a box: the sphere on its axis that is nearest, and a second where it lies along."""

import functools
from collections.abc import Iterator

import numpy as np

from abreast.jit.flow import when
from abreast.jit.values import Array, Condition, Scalar, clip, less, maximum, minimum, sign, where
from abreast.lanes.collision.round import sphere_box
from abreast.lanes.collision.solids import NEVER, Query, Solid, Touch
from abreast.lanes.core.spatial import cross, unit, zeros

_ROUNDING = 1e-6


def capsule_box(capsule: Solid, box: Solid, query: Query) -> Iterator[Touch]:
    """The contacts between a capsule and a box: at most two."""
    centre, axis = (capsule.pos - box.pos) @ box.rot, capsule.rot[:, 2] @ box.rot
    radius, half, _ = capsule.size
    gap, way_out = _widest_gap(centre, axis, half, box.size)
    with when(near := query.lanes & (gap <= radius + query.reach)):
        # An axis that passes through the box is moved clear of it, and the contacts are moved back.
        shift = where(gap < 0, radius - gap, 0.0)
        centre = centre + way_out * shift
        nearest = _nearest(centre, axis, half, box.size)
        further, has_second = _far_end(centre, axis, half, box.size, nearest)
        for rank, (along, exists) in enumerate([(nearest, True), (further, has_second)]):
            sphere = capsule._replace(pos=box.pos + box.rot @ (centre + axis * along))
            [touch] = sphere_box(sphere, box, query)
            pos = touch.pos - box.rot @ way_out * (shift / 2)
            yield Touch(touch.distance - shift, pos, touch.normal, rank).only_if(near & exists)


def _widest_gap(centre: Array, axis: Array, half: Scalar, size: Array) -> tuple[Scalar, Array]:
    """The widest gap between axis and box, of the six directions that could part them, and its direction."""
    widest, way_out = -NEVER, zeros(3)
    for direction in [*np.eye(3), *(unit(cross(edge, axis), edge, _ROUNDING) for edge in np.eye(3))]:
        offset = direction @ centre
        gap = abs(offset) - abs(direction) @ size - half * abs(direction @ axis)
        widest, way_out = maximum(gap, widest), where(gap > widest, direction * sign(offset), way_out)
    return widest, way_out


def _nearest(centre: Array, axis: Array, half: Scalar, size: Array) -> Scalar:
    """The place on the axis nearest to the box. The squared distance's slope is linear between faces."""

    def slope(along: Scalar) -> Scalar:
        point = centre + axis * along
        return axis @ (point - clip(point, -size, size))

    inverse = sign(axis) / maximum(abs(axis), 1e-12)
    (low, low_slope), (high, high_slope) = (-half, slope(-half)), (half, slope(half))
    for along in clip(np.concatenate([(size - centre) * inverse, (-size - centre) * inverse]), -half, half):
        own, between = slope(along), (low < along) & (along < high)
        low, low_slope = where(between & (own < 0), [along, own], [low, low_slope])
        high, high_slope = where(between & (own >= 0), [along, own], [high, high_slope])
    return low + (high - low) * clip(-low_slope / maximum(high_slope - low_slope, 1e-20), 0.0, 1.0)


def _far_end(
    centre: Array, axis: Array, half: Scalar, size: Array, nearest: Scalar
) -> tuple[Scalar, Condition]:
    """Where the axis leaves the face or the edge that it lies along, unless it points at the box."""
    point = centre + axis * nearest
    beyond = where(less(size - _ROUNDING, abs(point)), sign(point), 0.0)
    by_face, on_box = beyond @ beyond < 2, clip(point, -size, size)
    # MuJoCo takes an edge for its corner if the axis, drawn on, would pass nearest to it beyond that.
    passing = point - axis * ((point - on_box) @ axis / maximum(abs(beyond) @ (axis * axis), 1e-12))
    overshoots = less(size + where(by_face, NEVER, abs(beyond) * NEVER), abs(passing))
    beyond, on_box = where(overshoots, [sign(passing), sign(passing) * size], [beyond, on_box])
    inwards = -beyond * axis
    way = where(by_face, -sign(nearest), sign(inwards @ abs(inwards)))
    room = (size - sign(way * axis) * on_box) / maximum(abs(axis), 1e-12)
    room = where(less(0.0, way * axis * beyond), NEVER, room)
    room = where(less(abs(axis), _ROUNDING), NEVER, room)
    ways = where(less(0.0, abs(beyond)), inwards, NEVER), where(less(0.0, abs(beyond)), -inwards, NEVER)
    passes_by = maximum(*(functools.reduce(minimum, own) for own in ways)) <= _ROUNDING
    return nearest + way * functools.reduce(minimum, room, half - way * nearest), by_face | passes_by
