"""A URDF's meshes, in whatever format, as assets that MuJoCo reads."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from abreast.scene.editing.notes import Notes
from abreast.scene.urdf.paths import locate

if TYPE_CHECKING:
    from trimesh import Trimesh

    from abreast.scene.editing.meshes import Colour, Part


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
        self._objects: dict[Path, list[Part]] = {}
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
        from abreast.scene.editing import meshes

        if path not in self._objects:
            self._objects[path] = meshes.read_objects(path)
        objects = self._objects[path]
        parts = meshes.by_colour(objects)
        if not into_solids:
            return parts
        if solids := meshes.collision_pieces([part.mesh for part in objects]):
            parts = [meshes.Part(solid, None) for solid in solids]
        elif not all(meshes.is_solid(part.mesh) for part in parts):
            parts = meshes.by_colour([meshes.Part(part.mesh, None) for part in objects])
        if not all(meshes.is_convex(part.mesh) for part in parts):
            self._notes.add("concave collision meshes collide as their convex hulls", path.name)
        return parts


def _msh(mesh: Trimesh) -> bytes:
    """MuJoCo's own binary format, which unlike its STL reader has no limit on faces."""
    counts = np.array([len(mesh.vertices), 0, 0, len(mesh.faces)], "<i4")
    return counts.tobytes() + mesh.vertices.astype("<f4").tobytes() + mesh.faces.astype("<i4").tobytes()
