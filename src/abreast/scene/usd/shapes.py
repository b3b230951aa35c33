"""A prim's shape as geoms: what is drawn, and what collides."""

from typing import Any

import mujoco
import numpy as np
import shapely
import trimesh
from mujoco import mjtGeom
from pxr import UsdGeom, UsdPhysics, UsdShade
from trimesh import Trimesh

from abreast.scene.editing.meshes import collision_pieces, is_convex, is_solid
from abreast.scene.editing.notes import Notes
from abreast.scene.usd.rooms import check_colliders, pieces_of
from abreast.scene.usd.stage import START, Names, Node, Stage, placement, rigid, value

TYPES = frozenset(
    ["Cube", "Sphere", "Capsule", "Cylinder", "Cone", "Plane", "Mesh", "Capsule_1", "Cylinder_1"]
)
_DRAWN, _HIDDEN, _PIECE = 2, 3, 4
"""Groups of geoms."""
_DENSITY = 1000.0
_FROM_Z = {"X": [1, 2, 0], "Y": [2, 0, 1], "Z": [0, 1, 2]}
"""A prim's axes in such an order that its own is the third, as MuJoCo's shapes have it."""

Geom = dict[str, Any]
"""The arguments of `add_geom`."""


def collides(prim: Any) -> bool:
    """Whether it is a collider. On a group of shapes, as some exporters put it, that goes for them all."""
    while prim and not prim.HasAPI(UsdPhysics.CollisionAPI) and not prim.HasAPI(UsdPhysics.RigidBodyAPI):
        prim = prim.GetParent()
    return bool(
        prim and prim.HasAPI(UsdPhysics.CollisionAPI) and value(prim, "physics:collisionEnabled", True)
    )


def is_drawn(prim: Any) -> bool:
    """Whether a renderer would show it."""
    image = UsdGeom.Imageable(prim)
    return image.ComputeVisibility(START) != "invisible" and image.ComputePurpose() in ("default", "render")


class ShapeAdder:
    """Adds geoms to a spec."""

    def __init__(self, spec: mujoco.MjSpec, stage: Stage, notes: Notes) -> None:
        self._spec = spec
        self._stage = stage
        self._notes = notes
        self._names = Names("floor")
        self._meshes: dict[bytes, str] = {}
        self._colliders = 0

    def add(self, node: Node, body: mujoco.MjsBody, pose: np.ndarray, is_collider: bool, moves: bool) -> None:
        """`pose` is the body's in the world. It collides if it `is_collider`."""
        prim = node.prim
        matrix = np.linalg.inv(pose) @ node.matrix
        if abs(np.linalg.det(matrix)) < 1e-24:
            self._notes.add("left out shapes that are scaled to nothing", prim.GetName())
            return
        is_shown = is_drawn(prim)
        if not (is_collider or is_shown):
            return
        shape = _primitive(prim, matrix, is_endless=is_collider and not moves) or _mesh(prim, matrix)
        if isinstance(shape, Trimesh) and not len(shape.faces):
            self._notes.add("left out meshes with no faces", prim.GetName())
            return
        if value(prim, "radiusTop") != value(prim, "radiusBottom"):
            self._notes.add("gave both ends of tapered shapes the larger radius", prim.GetName())
        rgba = self._colour(prim)

        solids = []
        if is_collider:
            solids = self._solids(prim, matrix, shape, moves) if isinstance(shape, Trimesh) else [shape]
        self._colliders += len(solids)
        check_colliders(self._colliders)
        shows_itself = is_shown and is_collider and not isinstance(shape, Trimesh)
        group = 0 if shows_itself else _HIDDEN if len(solids) == 1 else _PIECE
        for solid in solids:
            own = self._mass_and_friction(prim, len(solids), moves)
            body.add_geom(name=self._names.new(prim.GetName()), group=group, rgba=rgba, **solid, **own)
        if is_shown and not shows_itself:
            drawn = self._as_mesh(shape.vertices, shape.faces) if isinstance(shape, Trimesh) else shape
            body.add_geom(contype=0, conaffinity=0, density=0, group=_DRAWN, rgba=rgba, **drawn)

    def _solids(self, prim: Any, matrix: np.ndarray, mesh: Trimesh, moves: bool) -> list[Geom]:
        """The convex shapes that collide in a mesh's place."""
        approximation = _inherited(prim, "physics:approximation") or "none"
        if approximation in ("boundingCube", "boundingSphere"):
            box = _box(mesh.vertices, rigid(matrix)[:3, :3])
            if approximation == "boundingCube":
                return [box]
            radius = np.linalg.norm(mesh.vertices - box["pos"], axis=1).max()
            return [box | {"type": mjtGeom.mjGEOM_SPHERE, "size": [radius, 0, 0]}]
        is_hull = approximation == "convexHull" or prim.GetTypeName() != "Mesh"
        if not is_solid(mesh) or not (moves or is_hull):
            return [
                self._as_mesh(x.corners) if x.frame is None else _box(x.corners, x.frame)
                for x in pieces_of(mesh)
            ]
        parts = None if is_hull else collision_pieces([mesh])
        if not (is_hull or parts or is_convex(mesh)):
            self._notes.add("let concave meshes that move collide as their convex hulls", prim.GetName())
        return [self._as_mesh(part.vertices, part.faces) for part in parts or [mesh]]

    def _as_mesh(self, vertices: np.ndarray, faces: np.ndarray | None = None) -> Geom:
        """Without `faces`, it is the vertices' hull. Copies of one mesh share it, unless they are turned."""
        middle = vertices.mean(0)
        local = (vertices - middle).round(7)
        if faces is not None and len(local) < 4:  # MuJoCo takes no fewer.
            local = np.vstack([local, np.zeros(3)])
        if (key := local.tobytes() + (b"" if faces is None else faces.tobytes())) not in self._meshes:
            self._meshes[key] = f"mesh{len(self._meshes)}"
            mesh = self._spec.add_mesh(name=self._meshes[key], uservert=local.ravel())
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
            if faces is not None:
                mesh.userface = faces.ravel()
                if not is_solid(Trimesh(local, faces, process=False)):
                    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        return {"type": mjtGeom.mjGEOM_MESH, "meshname": self._meshes[key], "pos": middle}

    def _mass_and_friction(self, prim: Any, pieces: int, moves: bool) -> Geom:
        """A collider's own mass comes first, and then its density, its body's or its material's."""
        stage = self._stage
        own = {}
        material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial("physics")[0].GetPrim()
        has_material = material and material.HasAPI(UsdPhysics.MaterialAPI)
        density = _inherited(prim, "physics:density") or (has_material and value(material, "physics:density"))
        own["density"] = density * stage.kilograms / stage.metres**3 if density else _DENSITY
        if not prim.HasAPI(UsdPhysics.RigidBodyAPI) and (mass := value(prim, "physics:mass")):
            own["mass"] = mass * stage.kilograms / pieces
        if has_material:
            static, dynamic = (
                value(material, f"physics:{kind}Friction", 0) for kind in ("static", "dynamic")
            )
            # MuJoCo takes the larger of two frictions, and so no ground could be slippery.
            own |= {"friction": (dynamic or static, 0.005, 0.0001), "priority": int(not moves)}
            if dynamic and static != dynamic:
                self._notes.add("took the dynamic friction for the static one too", material.GetName())
            if value(material, "physics:restitution"):
                self._notes.add("left out restitution", material.GetName())
        return own

    def _colour(self, prim: Any) -> list[float]:
        colours = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance("displayColor").Get(START)
        colour = np.mean(colours, axis=0) if colours else [0.7] * 3
        material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
        shader = material and material.ComputeSurfaceSource()[0]
        if diffuse := shader and shader.GetInput("diffuseColor"):
            sources = diffuse.GetValueProducingAttributes()
            if (plain := sources[0].Get(START) if sources else None) is None:
                self._notes.add("left out textures", material.GetPrim().GetName())
            colour = colour if plain is None else plain
        return [*np.array(colour, float)[:3], 1.0]


def _inherited(prim: Any, name: str) -> Any:
    """An attribute of the prim, or of the nearest one above that has it, as far up as its body."""
    while prim and not (found := value(prim, name)) and not prim.HasAPI(UsdPhysics.RigidBodyAPI):
        prim = prim.GetParent()
    return found


def _box(corners: np.ndarray, frame: np.ndarray) -> Geom:
    """The box around some points, with the columns of `frame` for its axes."""
    local = corners @ frame
    pose = np.eye(4)
    pose[:3] = np.column_stack([frame, frame @ (local.min(0) + local.max(0)) / 2])
    return {"type": mjtGeom.mjGEOM_BOX, "size": np.ptp(local, axis=0).clip(1e-5) / 2, **placement(pose)}


def _along_z(prim: Any, matrix: np.ndarray) -> np.ndarray:
    return matrix[:, [*_FROM_Z[value(prim, "axis", "Z")], 3]]


def _radius(prim: Any) -> float:
    return value(prim, "radius") or max(value(prim, "radiusTop", 0), value(prim, "radiusBottom", 0))


def _primitive(prim: Any, matrix: np.ndarray, is_endless: bool) -> Geom | None:
    """None if MuJoCo has no such shape, as for a cone, or for a cylinder that is squashed."""
    kind = prim.GetTypeName().removesuffix("_1")
    matrix = _along_z(prim, matrix)
    scale = np.linalg.norm(matrix[:3, :3], axis=0)
    pose = matrix / [*scale, 1]
    if kind in ("Mesh", "Cone") or not np.allclose(pose[:3, :3].T @ pose[:3, :3], np.eye(3), atol=1e-4):
        return None
    pose[:3, 0] *= np.sign(np.linalg.det(pose))
    is_round = np.isclose(scale[0], scale[1], rtol=1e-3)
    if kind == "Cube":
        type_ = mjtGeom.mjGEOM_BOX
        size = scale * value(prim, "size") / 2
    elif kind == "Sphere":
        is_round &= np.isclose(scale[0], scale[2], rtol=1e-3)
        type_ = mjtGeom.mjGEOM_SPHERE if is_round else mjtGeom.mjGEOM_ELLIPSOID
        size = scale * _radius(prim)
    elif kind == "Plane" and is_endless:
        type_ = mjtGeom.mjGEOM_PLANE
        size = np.array([0, 0, 1])
    elif kind != "Plane" and is_round:
        type_ = mjtGeom.mjGEOM_CAPSULE if kind == "Capsule" else mjtGeom.mjGEOM_CYLINDER
        size = np.array([scale[0] * _radius(prim), max(scale[2] * value(prim, "height") / 2, 1e-6), 0])
    else:
        return None
    return {"type": type_, "size": size, **placement(pose)}


def _mesh(prim: Any, matrix: np.ndarray) -> Trimesh:
    """With its faces wound so that their normals point outwards, even under a mirroring."""
    kind = prim.GetTypeName().removesuffix("_1")
    make = trimesh.creation
    mesh: Trimesh
    if kind == "Mesh":
        mesh = _triangulated(prim)
    elif kind == "Cube":
        mesh = make.box([value(prim, "size")] * 3)
    elif kind == "Sphere":
        mesh = make.icosphere(2, _radius(prim))
    elif kind == "Plane":
        corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) / 2
        mesh = Trimesh(corners * [value(prim, "width"), value(prim, "length"), 0], [(0, 1, 2), (0, 2, 3)])
    else:
        shapes: dict[str, Any] = {"Cone": make.cone, "Capsule": make.capsule, "Cylinder": make.cylinder}
        mesh = shapes[kind](radius=_radius(prim), height=value(prim, "height"))
        mesh.apply_translation(-mesh.bounds.mean(0))
    mesh.apply_transform(_along_z(prim, matrix))
    mesh.merge_vertices()
    mesh.update_faces(mesh.nondegenerate_faces())
    mesh.remove_unreferenced_vertices()
    return mesh


def _triangulated(prim: Any) -> Trimesh:
    points = np.array(value(prim, "points", []), float).reshape(-1, 3)
    counts = np.array(value(prim, "faceVertexCounts", []), int)
    indices = np.array(value(prim, "faceVertexIndices", []), int)
    are_points = (indices >= 0) & (indices < len(points))
    if counts.sum() != len(indices) or not are_points.all() or not np.isfinite(points).all():
        raise ValueError("its faces do not fit its points")
    firsts = np.cumsum(counts) - counts
    faces = [np.zeros((0, 3), int)]
    for count in set(counts.tolist()) - {0, 1, 2}:
        polygons = indices[firsts[counts == count, None] + np.arange(count)]
        fans = polygons[:, [[0, i, i + 1] for i in range(1, count - 1)]]
        normals = np.cross(*(points[fans[..., i]] - points[fans[..., 0]] for i in (1, 2)))
        # A fan covers a polygon only if none of its triangles faces backwards, which in an L some do.
        is_covered = ((normals * normals.sum(1, keepdims=True)).sum(2) >= 0).all(1)
        faces += [fans[is_covered].reshape(-1, 3), *(_ears(points, own) for own in polygons[~is_covered])]
    wound = np.vstack(faces)[:, :: -1 if value(prim, "orientation") == "leftHanded" else 1]
    return Trimesh(points, wound, process=False)


def _ears(points: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """The triangles of a concave polygon."""
    corners = points[polygon]
    normal = np.cross(corners, np.roll(corners, -1, 0)).sum(0)
    flat = np.delete(corners, np.abs(normal).argmax(), 1)
    triangles = shapely.get_parts(
        shapely.constrained_delaunay_triangles(shapely.make_valid(shapely.Polygon(flat)))
    )
    places = shapely.get_coordinates(triangles).reshape(-1, 4, 1, 2)[:, :3]
    faces = polygon[np.abs(places - flat).sum(3).argmin(2)]
    is_backwards = np.cross(*(points[faces[:, i]] - points[faces[:, 0]] for i in (1, 2))) @ normal < 0
    return np.where(is_backwards[:, None], faces[:, ::-1], faces)
