"""A contact with one prism of a height field, which must not catch on the seams between prisms.

The rules and their figures are those that reproduce MuJoCo's contacts.
"""

from typing import NamedTuple

import numpy as np

from abreast.jit.values import Array, Condition, Scalar, clip, less, maximum, minimum, negation, where
from abreast.lanes.collision.shapes import Convex, Prism
from abreast.lanes.collision.solids import NEVER, Touch, choose
from abreast.lanes.core.spatial import cross, join, norm, unit, vector, zeros

_Z = np.eye(3)[2]
_SAME = 2e-5
"""The squared difference below which two normals are one."""
_RIDGE = 1e-5
"""The least angle of a ridge."""
_ON = 2e-6
"""In metres: a point this near to a side is on it."""
_DEEPER = 7
"""A contact is not turned to its triangle's normal if the shape is this many times deeper in that plane."""


class Side(NamedTuple):
    """A side of a height field's triangle, from one corner to the next."""

    beyond: Array
    """The far corner of the triangle across it."""
    is_shared: Condition


def smoothed(touch: Touch, prism: Prism, sides: list[Side], shape: Convex, reach: Scalar) -> Touch:
    """Keeps a contact from catching on a seam: one with a face, ridge or border stays, and any other turns
    upwards or goes.
    """
    a, up, normal = prism.top[0], prism.up, touch.normal
    # The other shape counts as grown by half the reach.
    ours = touch.pos - normal * (touch.distance / 2)
    theirs = touch.pos + normal * ((touch.distance - reach) / 2)
    stays, is_flat, is_within = _same(normal, up), False, True
    for start, end, side in zip(prism.top, np.roll(prism.top, -1, 0), sides, strict=True):
        along, other = unit(end - start, _Z), unit(cross(start - end, side.beyond - end), _Z)
        is_ridge, offset = cross(up, other) @ along > _RIDGE, cross(along, ours - start)
        is_on = (offset @ offset < _ON**2) & side.is_shared
        is_between = is_on & is_ridge & (minimum(normal @ up, normal @ other) >= up @ other)
        stays |= is_between | (negation(side.is_shared) & (abs(offset[2]) < _ON))
        is_flat |= is_on & negation(is_ridge) & _same(up, other)
        is_within &= less(-_ON, cross(along, theirs - start) @ up)
    is_shallow = shape.extent(-up) + a @ up + reach <= _DEEPER * (reach - touch.distance)
    depth = (theirs - a) @ up - reach / 2
    turned = Touch(reach + depth, theirs - up * (depth / 2), up)
    turned = turned.only_if(is_within & is_shallow & negation(is_flat))
    return choose(stays, touch, turned)


def _same(first: Array, second: Array) -> Condition:
    return (first - second) @ (first - second) < _SAME


def sphere_prism(prism: Prism, sphere: Convex) -> Touch:
    """The contact between a prism and a sphere. Feet are mostly spheres, so they skip the general search."""
    centre, up = sphere.pos, prism.up
    height = (centre - prism.top[0]) @ up
    # From outside, the nearest point. From within, the nearest plane.
    away, is_over = join(NEVER, zeros(2)), height > 0
    under = prism.bottom - centre[2]
    gap, way_out = maximum(height, under), where(height > under, up, -_Z)
    for start, end in zip(prism.top, np.roll(prism.top, -1, 0), strict=True):
        run, offset = end - start, centre - start
        to_rim = offset - run * clip(offset @ run / maximum(run @ run, 1e-20), 0.0, 1.0)
        to_wall = offset - run * clip(offset[:2] @ run[:2] / maximum(run[:2] @ run[:2], 1e-20), 0.0, 1.0)
        for own in (to_rim, join(to_wall[:2], maximum(to_wall[2], minimum(centre[2] - prism.bottom, 0.0)))):
            away = where(own @ own < away @ away, own, away)
        is_over &= cross(run, offset) @ up >= 0
        outwards = join(unit(vector(run[1], -run[0]), zeros(2)), 0.0)
        gap, way_out = maximum(offset @ outwards, gap), where(offset @ outwards > gap, outwards, way_out)
    by_plane = gap <= maximum(under, 0.0)
    distance = where(is_over, height, where(by_plane, gap, norm(away))) - sphere.radius
    normal = where(is_over, up, where(by_plane, way_out, unit(away, up)))
    return Touch(distance, centre - normal * (sphere.radius + distance / 2), normal)
