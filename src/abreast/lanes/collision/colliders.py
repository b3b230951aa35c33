"""The formula for each two types of geom that have one. They come in MuJoCo's order of types."""

from mujoco import mjtGeom as Type

from abreast.lanes.collision import boxes
from abreast.lanes.collision.capsule_box import capsule_box
from abreast.lanes.collision.round import (
    capsule_capsule,
    sphere_box,
    sphere_capsule,
    sphere_cylinder,
    sphere_sphere,
)
from abreast.lanes.collision.solids import Collider

EXACT = {
    (Type.mjGEOM_SPHERE, Type.mjGEOM_SPHERE): Collider(sphere_sphere),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_CAPSULE): Collider(sphere_capsule),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_CYLINDER): Collider(sphere_cylinder),
    (Type.mjGEOM_SPHERE, Type.mjGEOM_BOX): Collider(sphere_box),
    (Type.mjGEOM_CAPSULE, Type.mjGEOM_CAPSULE): Collider(capsule_capsule, 2),
    (Type.mjGEOM_CAPSULE, Type.mjGEOM_BOX): Collider(capsule_box, 2),
    (Type.mjGEOM_BOX, Type.mjGEOM_BOX): Collider(boxes.box_box, boxes.MOST_POINTS),
}
"""The pairs that have a formula. All others take the search in `convex.py`."""
