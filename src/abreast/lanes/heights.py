"""A kernel that finds the ground's height at a pattern of points, for one pose in each lane."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.lanes.collision.grid import BoxGrid
from abreast.lanes.collision.heightfield import HeightField
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.jit.constants import Constants
from abreast.lanes.jit.flow import Index, loop, when
from abreast.lanes.jit.functions import sincos
from abreast.lanes.jit.memory import Rows, Variable
from abreast.lanes.jit.values import maximum, where
from abreast.lanes.spatial import vector
from abreast.scene.scenery import placements


class _Point(NamedTuple):
    xy: Any


def covers(model: mujoco.MjModel, geoms: np.ndarray) -> bool:
    """Whether these are all boxes, planes and level height fields."""
    types, is_level = model.geom_type[geoms], placements(model)[1][geoms, 2, 2] == 1
    is_simple = np.isin(types, [mjtGeom.mjGEOM_BOX.value, mjtGeom.mjGEOM_PLANE.value])
    return bool((is_simple | (types == mjtGeom.mjGEOM_HFIELD.value) & is_level).all())


def heights_program(
    model: mujoco.MjModel, geoms: np.ndarray, points: np.ndarray, missing: float, _: Index
) -> None:
    """Its arrays are x, y and yaw for each pose, and the heights."""
    (x, y, yaw), heights, (places, rotations) = Rows(0, 3).read(), Rows(1, len(points)), placements(model)
    planes, fields, boxes = (
        geoms[model.geom_type[geoms] == type_.value]
        for type_ in (mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD, mjtGeom.mjGEOM_BOX)
    )
    (sin, cos), pattern = sincos(yaw), Constants.of_columns(_Point(points))
    with loop(len(points)) as number:
        ahead, left = pattern[number].xy
        xy, highest = vector(x + cos * ahead - sin * left, y + sin * ahead + cos * left), Variable(-NEVER)
        for plane in planes[rotations[planes, 2, 2] > 0]:
            up, place = rotations[plane, :, 2], places[plane]
            highest.value = maximum(highest.value, place[2] - (xy - place[:2]) @ up[:2] / up[2])
        for geom in fields:
            field, local = HeightField(model, geom), (xy - places[geom, :2]) @ rotations[geom, :2, :2]
            with when(field.spans(local)):
                highest.value = maximum(highest.value, field.height(local) + places[geom, 2])
        if len(boxes):
            highest.value = maximum(highest.value, BoxGrid(model, boxes).height(xy))
        heights.write_column(number, where(highest.value > -NEVER / 2, highest.value, missing))
