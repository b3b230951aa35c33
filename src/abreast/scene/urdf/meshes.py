"""A URDF's meshes, in whatever format, as assets that MuJoCo reads."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np

from abreast.scene.editing.mesh_files import load_mesh_file
from abreast.scene.editing.notes import Notes
from abreast.scene.urdf.paths import locate

if TYPE_CHECKING:
    from trimesh import Trimesh

Colour = tuple[float, ...] | None


class Part(NamedTuple):
    """A piece of a mesh file, with its colour if the file gives one."""

    mesh: "Trimesh"
    rgba: Colour


class Meshes:
    """Adds each file once, under a name of its own: two folders may each have a link.stl.

    With `keeps_pieces`, the separate solids of a collision mesh stay separate.
    """

    def __init__(
        self, spec: mujoco.MjSpec, urdf: Path, mesh_folder: str, keeps_pieces: bool, notes: Notes
    ) -> None:
        self._spec = spec
        self._urdf = urdf
        self._mesh_folder = mesh_folder
        self._keeps_pieces = keeps_pieces
        self._notes = notes
        self._objects = functools.cache(_read)
        self._parts = functools.cache(self._divide)
        self._names: dict[tuple[Path, bytes, tuple[float, ...]], str] = {}

    def add(self, reference: str, scale: np.ndarray, collides: bool) -> list[tuple[str, Colour]]:
        """The name and the colour of each of the file's parts."""
        path = locate(reference, self._urdf, self._mesh_folder)
        added = []
        for part in self._parts(path, collides and self._keeps_pieces):
            content = _msh(part.mesh)
            if (key := (path, content, tuple(scale))) not in self._names:
                name = self._names[key] = f"{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}_{len(self._names)}"
                self._spec.assets[f"{name}.msh"] = content
                # As a shell, a mesh need not be closed. The links' own inertias are what counts.
                shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
                self._spec.add_mesh(name=name, file=f"{name}.msh", scale=scale, inertia=shell)
            added.append((self._names[key], part.rgba))
        return added

    def _divide(self, path: Path, into_solids: bool) -> list[Part]:
        from abreast.scene.urdf import pieces  # which loads trimesh

        objects = self._objects(path)
        parts = _by_colour(objects)
        if not into_solids:
            return parts
        if solids := pieces.collision_pieces([part.mesh for part in objects]):
            parts = [Part(solid, None) for solid in solids]
        elif not all(pieces.is_solid(part.mesh) for part in parts):
            parts = _by_colour([Part(part.mesh, None) for part in objects])
        if not all(pieces.is_convex(part.mesh) for part in parts):
            self._notes.add("concave collision meshes collide as their convex hulls", path.name)
        return parts


def _read(path: Path) -> list[Part]:
    """The file's objects."""
    import trimesh  # slow to load, and most scenes never need it

    try:
        scene = load_mesh_file(path, split_objects=True, split_groups=True)
        # COLLADA states its unit. Like ROS, ignore which axis it says is up.
        if path.suffix.lower() == ".dae" and scene.units:
            scene = scene.convert_units("meters")
        pieces = [piece for piece in scene.dump() if isinstance(piece, trimesh.Trimesh)]
    except Exception as error:  # each format's reader has errors of its own
        raise ValueError(f"mesh {path} cannot be read: {error}") from None
    objects = [Part(trimesh.Trimesh(piece.vertices, piece.faces), _colour(piece)) for piece in pieces]
    objects = [part for part in objects if part.mesh.area]
    if not _by_colour(objects):
        raise ValueError(f"mesh {path} has no surface in it")
    return objects


def _by_colour(objects: list[Part]) -> list[Part]:
    """One part for each colour. MuJoCo takes no mesh of a single triangle."""
    from abreast.scene.urdf.pieces import joined  # which loads trimesh

    groups: dict[Colour, list[Trimesh]] = {}
    for mesh, rgba in objects:
        groups.setdefault(rgba, []).append(mesh)
    parts = [Part(joined(meshes), rgba) for rgba, meshes in groups.items()]
    return [part for part in parts if len(part.mesh.vertices) > 3]


def _colour(mesh: Any) -> Colour:
    material = getattr(mesh.visual, "material", None)
    return None if material is None else (*(material.main_color[:3] / 255), 1.0)


def _msh(mesh: "Trimesh") -> bytes:
    """MuJoCo's own binary format, which unlike its STL reader has no limit on faces."""
    counts = np.array([len(mesh.vertices), 0, 0, len(mesh.faces)], "<i4")
    return counts.tobytes() + mesh.vertices.astype("<f4").tobytes() + mesh.faces.astype("<i4").tobytes()
