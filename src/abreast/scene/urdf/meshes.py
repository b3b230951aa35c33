"""A URDF's meshes, in whatever format, as assets that MuJoCo reads."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from abreast.scene.urdf.paths import locate


class Part(NamedTuple):
    """The piece of a mesh file that has one colour, if the file gives colours."""

    vertices: np.ndarray
    faces: np.ndarray
    rgba: tuple[float, ...] | None


class Meshes:
    """Adds each file once, under a name of its own: two folders may each have a link.stl."""

    def __init__(self, spec: mujoco.MjSpec, urdf: Path, mesh_folder: str) -> None:
        self._spec, self._urdf, self._mesh_folder = spec, urdf, mesh_folder
        self._read = functools.cache(_read)
        self._names: dict[tuple[Path, int, tuple[float, ...]], str] = {}

    def add(self, reference: str, scale: np.ndarray) -> list[tuple[str, tuple[float, ...] | None]]:
        """The name and the colour of each of the file's parts."""
        path, added = locate(reference, self._urdf, self._mesh_folder), []
        for number, part in enumerate(self._read(path)):
            if (key := (path, number, tuple(scale))) not in self._names:
                name = self._names[key] = f"{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}_{len(self._names)}"
                self._spec.assets[f"{name}.msh"] = _msh(part)
                # As a shell, a mesh need not be closed. The links' own inertias are what counts.
                shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
                self._spec.add_mesh(name=name, file=f"{name}.msh", scale=scale, inertia=shell)
            added.append((self._names[key], part.rgba))
        return added


def _read(path: Path) -> list[Part]:
    import trimesh  # slow to load, and most scenes never need it

    try:
        scene = trimesh.load_scene(path)
        # COLLADA states its unit. Like ROS, ignore which axis it says is up.
        if path.suffix.lower() == ".dae" and scene.units:
            scene = scene.convert_units("meters")
        pieces = [piece for piece in scene.dump() if isinstance(piece, trimesh.Trimesh)]
    except Exception as error:  # each format's reader has errors of its own
        raise ValueError(f"mesh {path} cannot be read: {error}") from None
    by_colour: dict[tuple[float, ...] | None, list[trimesh.Trimesh]] = {}
    for piece in pieces:
        by_colour.setdefault(_colour(piece), []).append(trimesh.Trimesh(piece.vertices, piece.faces))
    joined: dict[Any, Any] = {rgba: trimesh.util.concatenate(same) for rgba, same in by_colour.items()}
    parts = [Part(m.vertices, m.faces, rgba) for rgba, m in joined.items() if len(m.vertices) > 3 and m.area]
    if not parts:
        raise ValueError(f"mesh {path} has no surface in it")
    return parts


def _colour(mesh: Any) -> tuple[float, ...] | None:
    material = getattr(mesh.visual, "material", None)
    return None if material is None else (*(material.main_color[:3] / 255), 1.0)


def _msh(part: Part) -> bytes:
    """MuJoCo's own binary format, which unlike its STL reader has no limit on faces."""
    counts = np.array([len(part.vertices), 0, 0, len(part.faces)], "<i4")
    return counts.tobytes() + part.vertices.astype("<f4").tobytes() + part.faces.astype("<i4").tobytes()
