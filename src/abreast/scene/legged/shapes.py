"""Primitives in the place of collision meshes, and a sphere for each foot."""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.legged.anatomy import Leg


class Bounds(NamedTuple):
    """A geom's bounding box, in its body's frame, with the longest side last."""

    centre: np.ndarray
    axes: np.ndarray
    halves: np.ndarray

    @staticmethod
    def of(model: mujoco.MjModel, geom: int) -> "Bounds":
        """The bounding box of a geom, by its id."""
        rot, (centre, halves) = np.zeros((3, 3)), np.split(model.geom_aabb[geom], 2)
        mujoco.mju_quat2Mat(rot.ravel(), model.geom_quat[geom])
        axes = rot[:, (order := np.argsort(halves, kind="stable"))]
        return Bounds(model.geom_pos[geom] + rot @ centre, axes * np.linalg.det(axes), halves[order])

    @property
    def is_rod(self) -> bool:
        """Whether it is more than twice as long as it is wide."""
        return self.halves[2] > 2 * self.halves[1]


class Sphere(NamedTuple):
    """A ball in a body's frame, in metres."""

    centre: np.ndarray
    radius: float


def fitted(bounds: Bounds) -> dict:
    """A capsule for what is long and thin, else a box."""
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, bounds.axes.ravel())
    radius = bounds.halves[:2].mean()
    if bounds.is_rod:
        shape = {"type": mjtGeom.mjGEOM_CAPSULE, "size": (radius, bounds.halves[2] - radius, 0)}
    else:
        shape = {"type": mjtGeom.mjGEOM_BOX, "size": np.maximum(bounds.halves, 1e-4)}
    return {"pos": bounds.centre, "quat": quat, **shape}


def foot_sphere(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Sphere:
    """In the frame of the leg's last body: the foot as it is, or a ball at the far end of a shin."""
    knee = (data.xanchor[leg.joints[-1]] - data.xpos[leg.body]) @ data.xmat[leg.body].reshape(3, 3)
    if leg.end < 0:
        if not knee.any():
            raise ValueError(f"foot {leg.name!r} has no shape, and no link beyond its last joint")
        return Sphere(np.zeros(3), 0.1 * float(np.linalg.norm(knee)))
    bounds = Bounds.of(model, leg.end)
    if not bounds.is_rod:
        return Sphere(bounds.centre, float(bounds.halves[1]))
    radius, along = float(bounds.halves[:2].mean()), bounds.axes[:, 2]
    outwards = along * np.sign(along @ (bounds.centre - knee))
    return Sphere(bounds.centre + outwards * (bounds.halves[2] - radius), radius)
