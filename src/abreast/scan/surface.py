"""The height of ground of any shape, worked out without a kernel."""

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scan.worlds import Worlds
from abreast.sim import Sim

_SKY = 1e4
"""The height that rays start from, in metres."""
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
        self.worlds = Worlds(model, geoms[~is_flat_sided], sim)

    def heights(self, xy: np.ndarray) -> np.ndarray:
        """At places shaped (worlds, places, 2). Minus infinity where there is no ground."""
        origins = np.dstack([np.nan_to_num(xy), np.full(xy.shape[:2], _SKY)])
        highest = _SKY - self.worlds.cast(origins, [0.0, 0, -1])
        if not self._faces:
            return highest
        places, rotations = self.worlds.placements()
        for geom, (normals, offsets) in self._faces.items():
            across = xy - places[:, None, geom, :2]
            near = np.argwhere(np.linalg.norm(across, axis=2) <= self._radii[geom])
            turned = normals @ rotations[:, geom].transpose(0, 2, 1)
            for some in np.array_split(near, 1 + len(near) * len(normals) // _MOST_AT_ONCE):
                world, place = some.T
                tops = places[world, geom, 2] + _top(turned[world], offsets, across[world, place])
                highest[world, place] = np.maximum(highest[world, place], tops)
        return highest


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
