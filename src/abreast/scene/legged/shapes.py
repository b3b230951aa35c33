"""Primitives in the place of collision meshes, and a sphere or a flat sole for each foot."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.legged import anatomy
from abreast.scene.legged.anatomy import Leg

_SOLE = 0.015
"""How thick a sole is, as a share of its leg."""
_SHORTEST_SOLE = 0.1
"""Likewise. Anything shorter is a point."""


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
    def quat(self) -> np.ndarray:
        """Its orientation."""
        mujoco.mju_mat2Quat(quat := np.zeros(4), self.axes.ravel())
        return quat

    @property
    def is_rod(self) -> bool:
        """Whether it is more than twice as long as it is wide."""
        return self.halves[2] > 2 * self.halves[1]


class Foot(NamedTuple):
    """A ball or a flat sole, in the frame of a leg's last body, in metres."""

    leg: Leg
    centre: np.ndarray
    depth: float
    """How far below its centre it meets the ground."""
    sole: Bounds | None = None
    """With its sides in the order forwards, sideways, up."""

    def position(self, data: mujoco.MjData) -> np.ndarray:
        """Where its centre is in the world."""
        return data.xpos[self.leg.body] + data.xmat[self.leg.body].reshape(3, 3) @ self.centre

    def geom(self) -> dict:
        """As attributes of a geom."""
        if self.sole is None:
            return {"type": mjtGeom.mjGEOM_SPHERE, "pos": self.centre, "size": (self.depth, 0, 0)}
        return {
            "type": mjtGeom.mjGEOM_BOX,
            "pos": self.centre,
            "quat": self.sole.quat,
            "size": self.sole.halves,
        }


def fitted(bounds: Bounds) -> dict:
    """A capsule for what is long and thin, else a box."""
    radius = bounds.halves[:2].mean()
    if bounds.is_rod:
        shape = {"type": mjtGeom.mjGEOM_CAPSULE, "size": (radius, bounds.halves[2] - radius, 0)}
    else:
        shape = {"type": mjtGeom.mjGEOM_BOX, "size": np.maximum(bounds.halves, 1e-4)}
    return {"pos": bounds.centre, "quat": bounds.quat, **shape}


def feet_of(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg]) -> list[Foot]:
    """Soles for a biped that has them, and else balls. Soles have to be level in `data`."""
    if len(legs) == 2:
        left, right = (_sole(model, data, leg) for leg in legs)
        if left and right:
            return [left, right]
    return [_ball(model, data, leg) if leg.wheel is None else _tyre(model, data, leg) for leg in legs]


def _sole(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Foot | None:
    """A box around the underside of all that is beyond the ankle."""
    ankles = anatomy.ankle_pitches(data, leg)
    if leg.wheel is not None or not ankles:
        return None
    bodies = [int(model.jnt_bodyid[ankles[-1]])]
    for body in range(bodies[0], model.nbody):
        if model.body_parentid[body] in bodies:
            bodies.append(body)
    geoms = anatomy.shapes_of(model, bodies)
    if not len(geoms):
        return None
    length = anatomy.reach(data, leg, leg.joints)
    points = np.vstack([_corners(model, data, geom) for geom in geoms])
    bottom = points[:, 2].min()
    underside = points[points[:, 2] < bottom + _SOLE * length]
    low = underside.min(0)
    high = np.append(underside[:, :2].max(0), bottom + _SOLE * length)
    if high[0] - low[0] < _SHORTEST_SOLE * length:
        return None
    rotation = data.xmat[leg.body].reshape(3, 3)
    centre = ((low + high) / 2 - data.xpos[leg.body]) @ rotation
    halves = np.maximum(high - low, _SOLE * length) / 2
    return Foot(leg, centre, float(halves[2]), Bounds(centre, rotation.T.copy(), halves))


def _tyre(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Foot:
    """A ball on the axle, which rolls as far in a turn as the wheel does."""
    assert leg.wheel is not None
    geoms = anatomy.shapes_of(model, np.flatnonzero(model.body_weldid == model.jnt_bodyid[leg.wheel]))
    if not len(geoms):
        raise ValueError(f"wheel {leg.name!r} has no shape, so its radius is unknown")
    axis, anchor = data.xaxis[leg.wheel], data.xanchor[leg.wheel]
    tyre = max(geoms, key=lambda geom: Bounds.of(model, geom).halves[1])
    bounds = Bounds.of(model, tyre)
    rotation = data.xmat[model.geom_bodyid[tyre]].reshape(3, 3)
    middle = data.xpos[model.geom_bodyid[tyre]] + rotation @ bounds.centre
    hub = anchor + axis * (axis @ (middle - anchor))
    return Foot(leg, (hub - data.xpos[leg.body]) @ data.xmat[leg.body].reshape(3, 3), float(bounds.halves[1]))


def _corners(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """In the world: a mesh's vertices, or else the corners of a geom's bounding box."""
    if model.geom_type[geom] == mjtGeom.mjGEOM_MESH.value:
        mesh = model.geom_dataid[geom]
        local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    else:
        centre, halves = np.split(model.geom_aabb[geom], 2)
        local = centre + halves * list(itertools.product((-1, 1), repeat=3))
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T


def _ball(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Foot:
    """The foot as it is, or a ball at the far end of a shin."""
    knee = (data.xanchor[leg.joints[-1]] - data.xpos[leg.body]) @ data.xmat[leg.body].reshape(3, 3)
    if leg.end < 0:
        if not knee.any():
            raise ValueError(f"foot {leg.name!r} has no shape, and no link beyond its last joint")
        return Foot(leg, np.zeros(3), 0.1 * float(np.linalg.norm(knee)))
    bounds = Bounds.of(model, leg.end)
    if not bounds.is_rod:
        return Foot(leg, bounds.centre, float(bounds.halves[1]))
    radius, along = float(bounds.halves[:2].mean()), bounds.axes[:, 2]
    outwards = along * np.sign(along @ (bounds.centre - knee))
    return Foot(leg, bounds.centre + outwards * (bounds.halves[2] - radius), radius)
