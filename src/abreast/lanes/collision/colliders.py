"""Which way two shapes collide. They come in MuJoCo's order of geom types."""

from collections.abc import Iterator

from mujoco import mjtGeom as Type

from abreast.lanes.collision import boxes, patches
from abreast.lanes.collision.capsule_box import capsule_box
from abreast.lanes.collision.convex import ConvexCollider
from abreast.lanes.collision.round import (
    capsule_capsule,
    sphere_box,
    sphere_capsule,
    sphere_cylinder,
    sphere_sphere,
)
from abreast.lanes.collision.shapes import SHAPES
from abreast.lanes.collision.solids import Collider, Query, Solid, Touch

EXACT = {
    (Type.mjGEOM_SPHERE, Type.mjGEOM_SPHERE): Collider(sphere_sphere),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_CAPSULE): Collider(sphere_capsule),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_CYLINDER): Collider(sphere_cylinder),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_BOX): Collider(sphere_box),
    (Type.mjGEOM_CAPSULE, Type.mjGEOM_CAPSULE): Collider(capsule_capsule, 2),
    (Type.mjGEOM_CAPSULE, Type.mjGEOM_BOX): Collider(capsule_box, 2),
    (Type.mjGEOM_BOX, Type.mjGEOM_BOX): Collider(boxes.box_box, boxes.MOST_POINTS),
}
"""The pairs that have a formula. All others take a search."""


def collider(types: tuple[Type, Type], search: ConvexCollider) -> Collider:
    """The collider for two types of geom: a formula if there is one, else the search."""

    def searched(first: Solid, second: Solid, query: Query) -> Iterator[Touch]:
        shapes = SHAPES[types[0]](first, search.hulls), SHAPES[types[1]](second, search.hulls)
        return search.touches(*shapes, query)

    return EXACT.get(types) or Collider(searched, patches.MOST_POINTS)
