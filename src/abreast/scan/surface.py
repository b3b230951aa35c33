"""The height of ground of any shape, by MuJoCo's rays: slower than the kernel, which knows only a few."""

import copy

import mujoco
import numpy as np
from mujoco import mjtGeom
from mujoco.batch import Batch

from abreast.cpus import usable_cpus
from abreast.scan.caster import shaping_params
from abreast.sim import Sim

_SKY = 1e4
"""The height that rays start from, in metres."""
_FIRST_GROUP = np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]
_LEAST_SLANT = 1e-9
_MOST_AT_ONCE = 2**22
"""Points times faces, which bounds the memory that a mesh takes."""


class Surface:
    """The top of some of a model's geoms, as they collide: in each row of `sim`, or else in the model.

    MuJoCo's rays meet what is drawn. But a plane collides beyond its drawn size, and a mesh as its
    convex hull, so those two are taken as the half-spaces that bound them.
    """

    def __init__(self, model: mujoco.MjModel, geoms: np.ndarray, sim: Sim | None = None) -> None:
        is_flat_sided = np.isin(
            model.geom_type[geoms], [mjtGeom.mjGEOM_PLANE.value, mjtGeom.mjGEOM_MESH.value]
        )
        self._faces = {geom: _faces(model, geom) for geom in geoms[is_flat_sided].tolist()}
        self._radii = np.where(model.geom_rbound > 0, model.geom_rbound, np.inf)
        shaping = shaping_params(sim) if sim else []
        model = _for_rays(model, geoms[~is_flat_sided], is_varied=bool(shaping))
        self._batch = Batch(model, sim.num_envs, usable_cpus()) if sim else Batch(model, 1, 1)
        self._params = {name: self._batch.expand(name) for name in shaping}

    def follow(self, sim: Sim) -> None:
        """Takes each row's present pose and parameters."""
        mocap = sim.inputs()["mocap"].cpu().numpy()
        self._batch.qpos[:] = sim.qpos.cpu().numpy()
        self._batch.mocap_pos[:] = mocap[:, :, :3]
        self._batch.mocap_quat[:] = mocap[:, :, 3:]
        for name, values in self._params.items():
            values[:] = sim.param(name).cpu().numpy()

    def heights(self, xy: np.ndarray) -> np.ndarray:
        """The heights at places shaped (worlds, places, 2). Minus infinity where there is no ground."""
        origins = np.dstack([np.nan_to_num(xy), np.full(xy.shape[:2], _SKY)])
        depths = self._batch.ray(origins, [0.0, 0, -1], _FIRST_GROUP)[0]
        highest = np.where(depths < 0, -np.inf, _SKY - depths)
        if not self._faces:
            return highest
        places = self._batch.bind("geom_xpos")
        rotations = self._batch.bind("geom_xmat").reshape(*places.shape, 3)
        self._batch.forward()
        for geom, (normals, offsets) in self._faces.items():
            across = xy - places[:, None, geom, :2]
            near = np.argwhere(np.linalg.norm(across, axis=2) <= self._radii[geom])
            turned = normals @ rotations[:, geom].transpose(0, 2, 1)
            for some in np.array_split(near, 1 + len(near) * len(normals) // _MOST_AT_ONCE):
                world, place = some.T
                tops = places[world, geom, 2] + _top(turned[world], offsets, across[world, place])
                highest[world, place] = np.maximum(highest[world, place], tops)
        return highest


def _for_rays(model: mujoco.MjModel, seen: np.ndarray, is_varied: bool) -> mujoco.MjModel:
    """A copy of the model, in whose first group of geoms are just those that are `seen`."""
    model = copy.copy(model)
    model.geom_group[:] = 1
    model.geom_group[seen] = 0
    # MuJoCo's rays pass through what is transparent.
    model.geom_rgba[:] = 1
    model.geom_matid[:] = -1
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    if is_varied:
        # These would let MuJoCo skip a frame, or a geom, that a parameter has moved or grown.
        model.geom_sameframe[:] = model.body_sameframe[:] = 0
        model.geom_rbound[model.geom_rbound > 0] = np.inf
    return model


def _faces(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, np.ndarray]:
    """Outward normals and offsets: in the geom's frame, it is where `normals @ point <= offsets`."""
    if model.geom_type[geom] == mjtGeom.mjGEOM_PLANE.value:
        return np.array([[0.0, 0, 1]]), np.zeros(1)
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :].astype(float)
    # The hull's graph has two counts, two lists of its vertices, its edges, and then its triangles.
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
    vertex_count, face_count = graph[:2]
    triangles = graph[2 + 3 * vertex_count + 3 * face_count :][: 3 * face_count].reshape(-1, 3)
    first, second, third = vertices[triangles.T]
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-30)
    # By the furthest corner, since rounding may tilt a thin triangle into the hull.
    corners = vertices[np.unique(triangles)]
    return normals, np.array([(corners @ normal).max() for normal in normals])


def _top(normals: np.ndarray, offsets: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Where a vertical line at each `xy` leaves a convex solid, or minus infinity if it never does."""
    room = offsets - (normals[..., :2] * xy[:, None]).sum(2)
    faces_up = normals[..., 2] > _LEAST_SLANT
    crossings = room / np.where(faces_up, normals[..., 2], np.minimum(normals[..., 2], -_LEAST_SLANT))
    top = np.where(faces_up, crossings, np.inf).min(1)
    bottom = np.where(faces_up, -np.inf, crossings).max(1)
    return np.where((bottom <= top) & (top < np.inf), top, -np.inf)
