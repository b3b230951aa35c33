"""Rangefinders: a ray along a site's z axis, which meets every visible geom of another body."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer, Lookup
from abreast.jit.tables import Records
from abreast.jit.values import Array, Scalar, minimum, single, where
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import Pose, join
from abreast.lanes.sensors.rays import Surfaces, to_primitive
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.triangles import SURFACES

NORMAL = 1 << 4
"""The bit in a rangefinder's `sensor_intprm` that asks for the surface's normal."""


class _Target(NamedTuple):
    """A geom, on its body."""

    body: Scalar
    pos: Array
    rot: Array
    size: Array
    root: Scalar
    """The first node of its tree of triangles, if it has one."""


class _Frame(NamedTuple):
    pos: Array
    rot: Array


def visible_geoms(model: mujoco.MjModel) -> list[int]:
    """The geoms that `mj_ray` can meet: all that are not transparent, by their material if they have one."""
    alphas = np.where(
        model.geom_matid < 0, model.geom_rgba[:, 3], np.append(model.mat_rgba[:, 3], 1)[model.geom_matid]
    )
    return np.flatnonzero(alphas).tolist()


class Rangefinders:
    """Some of a model's rangefinders. They are read together, in one loop over the geoms of each type."""

    def __init__(self, model: Model, sensors: Sequence[int]) -> None:
        self._model, self._sensors = model, sensors
        types = {geom: mjtGeom(model.geom_type[geom]) for geom in visible_geoms(model.source)}
        roots: dict[int, int] = {}
        if of_triangles := [geom for geom, type_ in types.items() if type_ in SURFACES]:
            self._surfaces = Surfaces(model.source, of_triangles)
            roots = self._surfaces.roots
        self._targets = {}
        for type_ in dict.fromkeys(types.values()):
            geoms = [geom for geom, own in types.items() if own == type_]
            poses = [Pose.of(model.geom_pos[geom], model.geom_quat[geom]) for geom in geoms]
            targets = [
                _Target(
                    model.geom_bodyid[geom], pose.pos, pose.rot, model.geom_size[geom], roots.get(geom, 0)
                )
                for geom, pose in zip(geoms, poses, strict=True)
            ]
            self._targets[type_] = len(targets), Records(targets)

    def read(self, state: Kinematics) -> dict[int, Array]:
        """Each one's reading, in MuJoCo's layout."""
        model, sites = self._model, self._model.sensor_objid[list(self._sensors)]
        bodies = model.site_bodyid[sites]
        home = bodies[0]
        frames = [
            _Frame(single(pose.pos + state.offset(body, home)), pose.rot)
            for body, pose in enumerate(state.poses)
        ]
        rays = Buffer(len(sites), 7)  # Each one's start, direction and body.
        distances = Buffer(len(sites), 1)
        for i, (site, body) in enumerate(zip(sites, bodies, strict=True)):
            (pos, rot), own = frames[body], Pose.of(model.site_pos[site], model.site_quat[site])
            rays[i], distances[i] = join(pos + rot @ own.pos, rot @ own.rot[:, 2], float(body)), [NEVER]
        table = Lookup(frames)
        for type_, (count, targets) in self._targets.items():
            with loop(count) as row:
                target = targets[row]
                self._cast(type_, target, table[Index.of(target.body)], rays, distances)

        readings = {}
        for i, sensor in enumerate(self._sensors):
            start = state.origins[home] + rays[i][:3]
            direction = rays[i][3:6]
            [distance] = distances[i]
            hits, fields = distance < NEVER / 2, model.sensor_intprm[sensor, 0]
            found = where(hits, distance, -1.0)
            direction, point = where(hits, [direction, start + distance * direction], 0.0)
            # MuJoCo's fields: dist, dir, origin, point, normal and depth.
            values = found, direction, start, point, (), found
            readings[sensor] = join(*(value for bit, value in enumerate(values) if fields >> bit & 1))
        return readings

    def _cast(self, type_: mjtGeom, target: _Target, frame: _Frame, rays: Buffer, distances: Buffer) -> None:
        pos, rot = frame.pos + frame.rot @ target.pos, frame.rot @ target.rot
        with loop(rays.rows) as i, when(abs(rays[i][6] - target.body) > 0.5):
            start = (rays[i][:3] - pos) @ rot
            direction = rays[i][3:6] @ rot
            [nearest] = distances[i]
            if type_ in SURFACES:
                distances[i] = [self._surfaces.distance(target.root, start, direction, nearest)]
            else:
                distances[i] = [minimum(to_primitive(type_, target.size, start, direction), nearest)]
