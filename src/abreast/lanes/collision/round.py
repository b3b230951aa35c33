"""Spheres and capsules against each other, and spheres against boxes and cylinders."""

from collections.abc import Iterator

import numpy as np

from abreast.jit.flow import when
from abreast.jit.values import Array, Scalar, clip, less, maximum, where
from abreast.lanes.collision.solids import NEVER, Query, Solid, Touch
from abreast.lanes.core.spatial import TINY, cross, join, norm, unit, vector

_X, _Z = np.eye(3)[[0, 2]]
_PARALLEL = 1e-8
"""The squared sine below which two capsules lie along each other, and touch at two points."""


def _balls(first: Solid, centre: Array, second: Solid, other: Array) -> Touch:
    """The contact of a ball of the first shape's radius at `centre` with one of the second's at `other`."""
    radii = first.size[0] + second.size[0]
    if_concentric = unit(cross(first.rot[:, 2], second.rot[:, 2]), _X, 1e-4)
    normal = unit(other - centre, if_concentric, 1e-7)
    distance = norm(other - centre) - radii
    return Touch(distance, centre + normal * (first.size[0] + distance / 2), normal)


def sphere_sphere(first: Solid, second: Solid, _: Query) -> list[Touch]:
    """The contact between two spheres."""
    return [_balls(first, first.pos, second, second.pos)]


def sphere_capsule(sphere: Solid, capsule: Solid, _: Query) -> list[Touch]:
    """The contact between a sphere and a capsule."""
    axis, half = capsule.rot[:, 2], capsule.size[1]
    nearest = capsule.pos + axis * clip(axis @ (sphere.pos - capsule.pos), -half, half)
    return [_balls(sphere, sphere.pos, capsule, nearest)]


def capsule_capsule(first: Solid, second: Solid, _: Query) -> Iterator[Touch]:
    """The contact between two capsules, and a second if they are parallel."""
    (a, b), (half_a, half_b) = (first.rot[:, 2], second.rot[:, 2]), (first.size[1], second.size[1])
    apart, across = second.pos - first.pos, cross(a, b)

    def nearest(guess: Scalar) -> Touch:
        """From a place along the first axis, to the second, and back if that ran off its end."""
        wanted = guess * (a @ b) - b @ apart
        along_b = clip(wanted, -half_b, half_b)
        along_a = where(abs(wanted) > half_b, clip(a @ apart + along_b * (a @ b), -half_a, half_a), guess)
        return _balls(first, first.pos + a * along_a, second, second.pos + b * along_b)

    is_parallel = across @ across <= _PARALLEL
    crossing = clip(across @ cross(apart, b) / maximum(across @ across, TINY), -half_a, half_a)
    yield nearest(where(is_parallel, -half_a, crossing))
    with when(is_parallel):
        yield nearest(half_a).only_if(is_parallel)._replace(rank=1.0)


def _sphere_against(
    sphere: Solid, solid: Solid, outside: Array, depth: Scalar, way_out: Array
) -> list[Touch]:
    """In the solid's frame: how the centre lies beyond it, or else how deep within, and the way out."""
    beyond = norm(outside)
    distance = where(beyond > 0, beyond, -depth) - sphere.size[0]
    normal = solid.rot @ -unit(outside, way_out)
    return [Touch(distance, sphere.pos + normal * (sphere.size[0] + distance / 2), normal)]


def sphere_box(sphere: Solid, box: Solid, _: Query) -> list[Touch]:
    """The contact between a sphere and a box."""
    centre = (sphere.pos - box.pos) @ box.rot
    depth, way_out = NEVER, _X
    rooms = box.size - abs(centre)
    sides = where(less(0.0, centre), 1.0, -1.0)
    for axis, room, side in zip(np.eye(3), rooms, sides, strict=True):
        depth, way_out = where(room < depth, room, depth), where(room < depth, side * axis, way_out)
    return _sphere_against(sphere, box, centre - clip(centre, -box.size, box.size), depth, way_out)


def sphere_cylinder(sphere: Solid, cylinder: Solid, _: Query) -> list[Touch]:
    """The contact between a sphere and a cylinder."""
    centre = (sphere.pos - cylinder.pos) @ cylinder.rot
    outwards = join(unit(centre[:2], _X[:2]), 0.0)
    upwards = _Z * where(centre[2] > 0, 1.0, -1.0)
    to_side, to_cap = cylinder.size[:2] - vector(norm(centre[:2]), abs(centre[2]))
    outside = outwards * maximum(-to_side, 0.0) + upwards * maximum(-to_cap, 0.0)
    by_cap = to_cap < to_side
    return _sphere_against(
        sphere, cylinder, outside, where(by_cap, to_cap, to_side), where(by_cap, upwards, outwards)
    )
