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
from abreast.scan.sights import DRAWN_GROUPS, colours, is_drawn
from abreast.scene.pairs import moves
from abreast.scene.triangles import SURFACES
from abreast.view.textures import texture_of, textured

_FLOOR_REACH = 200


class Kind(NamedTuple):
    """What the shapes of one batch share."""

    type: mjtGeom
    data: int = -1
    """The id of a mesh or a height field."""
    textured: int = -1
    """A geom with a texture is a kind of its own. This is its id."""
    opacity: float = 1.0


class Copies(NamedTuple):
    """The poses, sizes and colours of the copies of one unit mesh, with a row for each."""

    pos: np.ndarray
    rot: np.ndarray
    scale: np.ndarray
    rgba: np.ndarray


class Shapes:
    """Keeps a Viser scene's meshes where a stage's geoms are."""

    def __init__(self, scene: viser.SceneApi, stage: Stage) -> None:
        self._scene = scene
        self._stage = stage
        self._batches: dict[Kind, Any] = {}
        self._world = scene.add_frame("/world", show_axes=False)
        model = stage.model
        self._rgba = colours(model)
        self._geoms: dict[Kind, list[int]] = defaultdict(list)
        self._sizes = model.geom_size.copy()
        for geom in np.flatnonzero(is_drawn(model)).tolist():
            type_ = mjtGeom(model.geom_type[geom])
            if type_ == mjtGeom.mjGEOM_PLANE:
                self._add_plane(geom)
                continue
            data = int(model.geom_dataid[geom]) if type_ in SURFACES else -1
            textured = geom if texture_of(model, geom) >= 0 else -1
            self._geoms[Kind(type_, data, textured, float(self._rgba[geom, 3]))].append(geom)

    def show(self, state: State, follow: int | None, contacts_of: int | None = None) -> None:
        """To follow a robot, the world moves under it, which leaves the camera to its user."""
        stage = self._stage
        copies = defaultdict[Kind, list[Copies]](list)
        for row in stage.posed(state):
            if row == follow:
                self._world.position = -stage.data.xpos[stage.subject] * [1, 1, 0]
            for part, placed in self._placed(stage.model.geom_group < DRAWN_GROUPS):
                copies[part].append(placed)
        is_moving = moves(stage.model)
        for rgba in stage.ghosts(state):
            for part, placed in self._placed(is_moving, rgba):
                copies[part].append(placed)
        contacts = () if contacts_of is None else stage.contacts(state, contacts_of)
        for marker in [*stage.markers(state), *contacts]:
            placed = Copies(marker.pos[None], marker.rot[None], marker.size[None], marker.rgba[None])
            copies[Kind(marker.type, opacity=float(marker.rgba[3]))].append(placed)
        for kind in self._batches.keys() | copies.keys():
            if kind in copies:
                self._place(kind, Copies(*map(np.concatenate, zip(*copies[kind], strict=True))))
            self._batches[kind].visible = kind in copies

    def _add_plane(self, geom: int) -> None:
        model = self._stage.model
        name = f"/world/plane{geom}"
        rot = self._stage.data.geom_xmat[geom].reshape(3, 3)
        pose: dict[str, Any] = {
            "position": self._stage.data.geom_xpos[geom],
            "wxyz": SO3.from_matrix(rot).wxyz,
        }
        if texture_of(model, geom) < 0:
            look: dict[str, Any] = {"shadow_opacity": 0.3, "plane_color": (150, 165, 185), "plane_opacity": 1}
            self._scene.add_grid(name, 2 * _FLOOR_REACH, 2 * _FLOOR_REACH, fade_distance=40, **look, **pose)
            return
        half = np.where(model.geom_size[geom] > 0, model.geom_size[geom], _FLOOR_REACH)
        sheet = trimesh.Trimesh(
            [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)] * half, [(0, 1, 2), (0, 2, 3)]
        )
        self._scene.add_mesh_trimesh(
            name, textured(model, geom, sheet, self._rgba[geom]), cast_shadow=False, **pose
        )

    def _placed(
        self, is_shown: np.ndarray, ghostly: np.ndarray | None = None
    ) -> Iterator[tuple[Kind, Copies]]:
        """The geoms as the stage has them now, in their own colours or all in one."""
        model = self._stage.model
        data = self._stage.data
        for kind, all_geoms in self._geoms.items():
            if not len(geoms := np.array(all_geoms)[is_shown[all_geoms]]):
                continue
            pos = data.geom_xpos[geoms]
            rot = data.geom_xmat[geoms].reshape(-1, 3, 3)
            copies = Copies(pos, rot, model.geom_size[geoms], self._rgba[geoms])
            if ghostly is not None:
                plain = kind._replace(textured=-1, opacity=float(ghostly[3]))
                yield from _parts(plain, copies._replace(rgba=np.tile(ghostly, (len(geoms), 1))))
            elif kind.textured < 0:
                yield from _parts(kind, copies)
            else:
                now, then = (_half_sizes(kind, own[geoms]) for own in (model.geom_size, self._sizes))
                yield kind, copies._replace(scale=now / then)

    def _place(self, kind: Kind, copies: Copies) -> None:
        arrays: dict[str, Any] = {
            "batched_positions": copies.pos.astype(np.float32),
            "batched_wxyzs": SO3.from_matrix(copies.rot).wxyz.astype(np.float32),
            "batched_scales": copies.scale.astype(np.float32),
        }
        if kind.textured < 0:
            arrays["batched_colors"] = (255 * copies.rgba[:, :3].clip(0, 1)).astype(np.uint8)
        if kind not in self._batches:
            self._batches[kind] = self._new_batch(kind, arrays)
        for name, values in arrays.items():
            setattr(self._batches[kind], name, values)

    def _new_batch(self, kind: Kind, arrays: dict[str, Any]) -> Any:
        model = self._stage.model
        name = f"/world/shape{len(self._batches)}"
        mesh = _unit_mesh(model, kind)
        if (geom := kind.textured) >= 0:
            if kind.type == mjtGeom.mjGEOM_CAPSULE:
                mesh = trimesh.creation.capsule(2 * self._sizes[geom, 1], self._sizes[geom, 0], (12, 12))
            else:
                mesh.apply_scale(_half_sizes(kind, self._sizes[[geom]])[0])
            mesh = textured(model, geom, mesh, self._rgba[geom])
            return self._scene.add_batched_meshes_trimesh(name, mesh, lod="off", **arrays)
        is_round = kind.type in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_ELLIPSOID, mjtGeom.mjGEOM_CAPSULE)
        look: dict[str, Any] = {
            "flat_shading": not is_round,
            "opacity": kind.opacity if kind.opacity < 1 else None,
        }
        return self._scene.add_batched_meshes_simple(
            name, mesh.vertices, mesh.faces, lod="off", **look, **arrays
        )


def _half_sizes(kind: Kind, sizes: np.ndarray) -> np.ndarray:
    """From MuJoCo's sizes to the scales of a unit mesh. A capsule's is that of its shaft."""
    match kind.type:
        case mjtGeom.mjGEOM_SPHERE:
            return sizes[:, [0, 0, 0]]
        case mjtGeom.mjGEOM_CYLINDER | mjtGeom.mjGEOM_CAPSULE:
            return sizes[:, [0, 0, 1]]
        case mjtGeom.mjGEOM_BOX | mjtGeom.mjGEOM_ELLIPSOID:
            return sizes
    return np.ones_like(sizes)


def _parts(kind: Kind, geoms: Copies) -> Iterator[tuple[Kind, Copies]]:
    """Geoms, with MuJoCo's sizes for their scale, as unit meshes."""
    yield kind, geoms._replace(scale=_half_sizes(kind, geoms.scale))
    for end in (-1, 1) if kind.type == mjtGeom.mjGEOM_CAPSULE else ():
        centres = geoms.pos + end * geoms.scale[:, 1:2] * geoms.rot[:, :, 2]
        yield from _parts(kind._replace(type=mjtGeom.mjGEOM_SPHERE), geoms._replace(pos=centres))


def _unit_mesh(model: mujoco.MjModel, kind: Kind) -> trimesh.Trimesh:
    data = kind.data
    match kind.type:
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
            heights = model.hfield(data).data
            x, y, z, _ = model.hfield_size[data]
            grid = np.meshgrid(np.linspace(-x, x, heights.shape[1]), np.linspace(-y, y, len(heights)))
            corners = np.arange(heights.size).reshape(heights.shape)[:-1, :-1].reshape(-1, 1)
            quads = corners + np.array([0, 1, heights.shape[1] + 1, heights.shape[1]])
            return trimesh.Trimesh(np.stack([*grid, z * heights], -1).reshape(-1, 3), quads, process=False)
    vertices = model.mesh_vert[model.mesh_vertadr[data] :][: model.mesh_vertnum[data]]
    faces = model.mesh_face[model.mesh_faceadr[data] :][: model.mesh_facenum[data]]
    return trimesh.Trimesh(vertices, faces, process=False)
