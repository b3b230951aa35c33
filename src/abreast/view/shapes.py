"""A stage's shapes in a browser. All that share a mesh are drawn as one batch."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
import trimesh
import viser
from mujoco import mjtGeom
from viser.transforms import SO3

from abreast.render import Stage, State

_VISIBLE_GROUPS = 3
Kind = tuple[mjtGeom, int]
"""A type of shape, and for a mesh or a height field its id."""


class Copies(NamedTuple):
    """The poses, sizes and colours of the copies of one unit mesh, with a row for each."""

    pos: np.ndarray
    rot: np.ndarray
    scale: np.ndarray
    rgba: np.ndarray


class Shapes:
    """Keeps a Viser scene's meshes where a stage's geoms are."""

    def __init__(self, scene: viser.SceneApi, stage: Stage) -> None:
        self._scene, self._stage, self._batches = scene, stage, dict[Kind, viser.BatchedMeshHandle]()
        self._world = scene.add_frame("/world", show_axes=False)
        model = stage.model
        self._rgba = np.array([_colour(model, geom) for geom in range(model.ngeom)]).reshape(-1, 4)
        self._geoms: dict[Kind, list[int]] = defaultdict(list)
        for geom in np.flatnonzero((model.geom_group < _VISIBLE_GROUPS) & (self._rgba[:, 3] > 0)).tolist():
            type_ = mjtGeom(model.geom_type[geom])
            if type_ == mjtGeom.mjGEOM_PLANE:
                pose = {"position": stage.data.geom_xpos[geom], "wxyz": model.geom_quat[geom]}
                scene.add_grid(
                    f"/world/plane{geom}",
                    400,
                    400,
                    fade_distance=40,
                    shadow_opacity=0.3,
                    plane_color=(150, 165, 185),
                    plane_opacity=1,
                    **pose,
                )
            else:
                has_data = type_ in (mjtGeom.mjGEOM_MESH, mjtGeom.mjGEOM_SDF, mjtGeom.mjGEOM_HFIELD)
                self._geoms[type_, int(model.geom_dataid[geom]) if has_data else -1].append(geom)

    def show(self, state: State, follow: int | None) -> None:
        """To follow a robot, the world moves under it, which leaves the camera to its user."""
        stage, copies = self._stage, defaultdict[Kind, list[Copies]](list)
        for row in stage.posed(state):
            if row == follow:
                self._world.position = -stage.data.xpos[stage.subject] * [1, 1, 0]
            for part, placed in self._placed(stage.model.geom_group < _VISIBLE_GROUPS, self._rgba):
                copies[part].append(placed)
        moves = stage.model.body_treeid[stage.model.geom_bodyid] >= 0
        for rgba in stage.ghosts(state):
            for part, placed in self._placed(moves, np.broadcast_to(rgba, self._rgba.shape)):
                copies[part].append(placed)
        for marker in stage.markers(state):
            placed = Copies(marker.pos[None], marker.rot[None], marker.size[None], marker.rgba[None])
            copies[marker.type, -1].append(placed)
        for kind in self._batches.keys() | copies.keys():
            if kind in copies:
                self._place(kind, Copies(*map(np.concatenate, zip(*copies[kind], strict=True))))
            self._batches[kind].visible = kind in copies

    def _placed(self, is_shown: np.ndarray, rgba: np.ndarray) -> Iterator[tuple[Kind, Copies]]:
        """The geoms as the stage has them now."""
        model, data = self._stage.model, self._stage.data
        for kind, all_geoms in self._geoms.items():
            geoms = np.array(all_geoms)[is_shown[all_geoms]]
            pos, rot = data.geom_xpos[geoms], data.geom_xmat[geoms].reshape(-1, 3, 3)
            yield from _parts(kind, Copies(pos, rot, model.geom_size[geoms], rgba[geoms]))

    def _place(self, kind: Kind, copies: Copies) -> None:
        arrays: dict[str, Any] = {
            "batched_positions": copies.pos.astype(np.float32),
            "batched_wxyzs": SO3.from_matrix(copies.rot).wxyz.astype(np.float32),
            "batched_scales": copies.scale.astype(np.float32),
            "batched_colors": (255 * copies.rgba[:, :3].clip(0, 1)).astype(np.uint8),
        }
        if kind not in self._batches:
            mesh, name = _unit_mesh(self._stage.model, kind), f"/world/shape{len(self._batches)}"
            is_round = kind[0] in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_ELLIPSOID, mjtGeom.mjGEOM_CAPSULE)
            self._batches[kind] = self._scene.add_batched_meshes_simple(
                name,
                mesh.vertices,
                mesh.faces,
                lod="off",
                flat_shading=not is_round,
                **arrays,
            )
        for name, values in arrays.items():
            setattr(self._batches[kind], name, values)


def _colour(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """As in MuJoCo, a geom's own colour outranks its material's unless it is the default grey."""
    has_own = model.geom_matid[geom] < 0 or (model.geom_rgba[geom] != [0.5, 0.5, 0.5, 1]).any()
    return model.geom_rgba[geom] if has_own else model.mat_rgba[model.geom_matid[geom]]


def _parts(kind: Kind, geoms: Copies) -> Iterator[tuple[Kind, Copies]]:
    """Geoms, with MuJoCo's sizes for their scale, as unit meshes."""
    size = geoms.scale
    match kind[0]:
        case mjtGeom.mjGEOM_SPHERE:
            yield kind, geoms._replace(scale=size[:, [0, 0, 0]])
        case mjtGeom.mjGEOM_CYLINDER | mjtGeom.mjGEOM_CAPSULE:
            yield kind, geoms._replace(scale=size[:, [0, 0, 1]])
            for end in (-1, 1) if kind[0] == mjtGeom.mjGEOM_CAPSULE else ():
                centres = geoms.pos + end * size[:, 1:2] * geoms.rot[:, :, 2]
                yield from _parts((mjtGeom.mjGEOM_SPHERE, -1), geoms._replace(pos=centres))
        case mjtGeom.mjGEOM_BOX | mjtGeom.mjGEOM_ELLIPSOID:
            yield kind, geoms
        case _:
            yield kind, geoms._replace(scale=np.ones_like(size))


def _unit_mesh(model: mujoco.MjModel, kind: Kind) -> trimesh.Trimesh:
    type_, data = kind
    match type_:
        case mjtGeom.mjGEOM_SPHERE | mjtGeom.mjGEOM_ELLIPSOID:
            return trimesh.creation.icosphere(2)
        case mjtGeom.mjGEOM_BOX:
            return trimesh.creation.box((2, 2, 2))
        case mjtGeom.mjGEOM_CYLINDER:
            return trimesh.creation.cylinder(1, 2)
        case mjtGeom.mjGEOM_CAPSULE:
            return trimesh.creation.revolve([(1, -1), (1, 1)], sections=16)
        case mjtGeom.mjGEOM_ARROW:
            return trimesh.creation.revolve([(0, 0), (1, 0), (1, 0.75), (2.2, 0.75), (0, 1)], sections=12)
        case mjtGeom.mjGEOM_HFIELD:
            heights, (x, y, z, _) = model.hfield(data).data, model.hfield_size[data]
            grid = np.meshgrid(np.linspace(-x, x, heights.shape[1]), np.linspace(-y, y, len(heights)))
            corners = np.arange(heights.size).reshape(heights.shape)[:-1, :-1].reshape(-1, 1)
            quads = corners + np.array([0, 1, heights.shape[1] + 1, heights.shape[1]])
            return trimesh.Trimesh(np.stack([*grid, z * heights], -1).reshape(-1, 3), quads, process=False)
    vertices = model.mesh_vert[model.mesh_vertadr[data] :][: model.mesh_vertnum[data]]
    faces = model.mesh_face[model.mesh_faceadr[data] :][: model.mesh_facenum[data]]
    return trimesh.Trimesh(vertices, faces, process=False)
