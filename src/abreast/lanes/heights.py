"""Finds the ground's height at a pattern of points, for one pose in each lane."""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import loop, when
from abreast.jit.memory import Buffer, Lookup, Variable
from abreast.jit.values import Array, Scalar, maximum, where
from abreast.lanes.collision.grid import BoxGrid
from abreast.lanes.collision.heightfield import HeightField
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.spatial import TINY, norm, vector
from abreast.scene.scenery import placements


class _Frame(NamedTuple):
    origin: Array
    ahead: Array
    left: Array


def covers(model: mujoco.MjModel, geoms: np.ndarray) -> bool:
    """Whether `heights_around` can read these geoms, which must all be boxes, planes and level
    height fields.
    """
    types, is_level = model.geom_type[geoms], placements(model)[1][geoms, 2, 2] == 1
    is_simple = np.isin(types, [mjtGeom.mjGEOM_BOX.value, mjtGeom.mjGEOM_PLANE.value])
    return bool((is_simple | (types == mjtGeom.mjGEOM_HFIELD.value) & is_level).all())


def heights_around(
    model: mujoco.MjModel, geoms: np.ndarray, points: np.ndarray, missing: float, poses: Array
) -> Array:
    """A row of heights for each pose, which is x, y and a quaternion. The points turn with its heading."""
    places, rotations = placements(model)
    planes, fields, boxes = (
        geoms[model.geom_type[geoms] == type_.value]
        for type_ in (mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD, mjtGeom.mjGEOM_BOX)
    )
    frames = Lookup([_frame(*pose) for pose in poses])
    pattern = Constants.of_rows(points)
    heights = Buffer(len(poses) * len(points), 1)
    with loop(len(poses)) as pose, loop(len(points)) as point:
        origin, ahead, left = frames[pose]
        along, across = pattern[point]
        xy = origin + ahead * along + left * across
        highest = Variable(-NEVER)
        for plane in planes[rotations[planes, 2, 2] > 0]:
            up, place = rotations[plane, :, 2], places[plane]
            highest.value = maximum(highest.value, place[2] - (xy - place[:2]) @ up[:2] / up[2])
        for geom in fields:
            field = HeightField(model, geom)
            local = (xy - places[geom, :2]) @ rotations[geom, :2, :2]
            with when(field.spans(local)):
                highest.value = maximum(highest.value, field.height(local) + places[geom, 2])
        if len(boxes):
            highest.value = maximum(highest.value, BoxGrid(model, boxes).height(xy))
        heights[pose * len(points) + point] = [where(highest.value > -NEVER / 2, highest.value, missing)]
    return np.array([heights.in_rows_of(len(points))[pose] for pose in range(len(poses))])


def _frame(east: Scalar, north: Scalar, w: Scalar, x: Scalar, y: Scalar, z: Scalar) -> _Frame:
    heading = vector(w * w + x * x - y * y - z * z, 2 * (w * z + x * y))
    cos, sin = heading / maximum(norm(heading), TINY)
    return _Frame(vector(east, north), vector(cos, sin), vector(-sin, cos))
