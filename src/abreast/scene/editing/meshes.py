"""Reads mesh files, and splits a collision mesh into pieces, each of which MuJoCo takes as its convex hull.

trimesh is slow to load, and most scenes never need it, so import this only when there is a mesh.
"""

import io
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import trimesh
from trimesh import Trimesh

_MOST_FACES = 20_000
"""A larger object is a detailed model and no set of convex pieces, and would be slow to take apart."""
_MOST_CONCAVE_PIECES = 32
_FACES_TRIED = 200
_TOLERANCE = 0.01
"""The dent that still counts as convex, as a share of a piece's size."""

Colour = tuple[float, ...] | None


class Part(NamedTuple):
    """A piece of a mesh file, with its colour if the file gives one."""

    mesh: Trimesh
    rgba: Colour


def load_mesh_file(path: Path, **options: Any) -> trimesh.Scene:
    """A file of any format that trimesh reads. `options` are its reader's."""
    if path.suffix.lower() == ".obj":
        # trimesh skips a line with a byte order mark, an indent or a tab, and faces then join wrong vertices.
        text = trimesh.util.decode_text(path.read_bytes(), "utf-8-sig").replace("\t", " ")
        plain = io.StringIO("\n".join(line.strip() for line in text.splitlines()))
        return trimesh.load_scene(plain, "obj", trimesh.resolvers.FilePathResolver(str(path)), **options)
    scene = trimesh.load_scene(path, **options)
    # COLLADA states its unit. Like ROS, ignore which axis it says is up.
    return scene.convert_units("meters") if path.suffix.lower() == ".dae" and scene.units else scene


def read_objects(path: Path) -> list[Part]:
    """The file's objects."""
    try:
        scene = load_mesh_file(path, split_objects=True, split_groups=True)
        pieces = [piece for piece in scene.dump() if isinstance(piece, Trimesh)]
    except Exception as error:  # each format's reader has errors of its own
        raise ValueError(f"mesh {path} cannot be read: {error}") from None
    objects = [Part(Trimesh(piece.vertices, piece.faces), _colour(piece)) for piece in pieces]
    objects = [part for part in objects if part.mesh.area]
    if not by_colour(objects):
        raise ValueError(f"mesh {path} has no surface in it")
    return objects


def by_colour(objects: list[Part]) -> list[Part]:
    """One part for each colour. MuJoCo takes no mesh of a single triangle."""
    groups: dict[Colour, list[Trimesh]] = {}
    for mesh, rgba in objects:
        groups.setdefault(rgba, []).append(mesh)
    parts = [Part(_joined(meshes), rgba) for rgba, meshes in groups.items()]
    return [part for part in parts if len(part.mesh.vertices) > 3]


def collision_pieces(objects: list[Trimesh]) -> list[Trimesh] | None:
    """The separate solids among a file's objects, or None if they are better taken together."""
    pieces = [piece for own in objects for piece in _convex_components(own)]
    if len(pieces) < 2 or not all(map(is_solid, pieces)) or is_convex(_joined(objects)):
        return None
    return pieces if len(pieces) <= _MOST_CONCAVE_PIECES or all(map(is_convex, pieces)) else None


def is_solid(mesh: Trimesh) -> bool:
    """Whether it has a hull, which a flat mesh has not."""
    spreads = np.linalg.svd(mesh.vertices - mesh.vertices.mean(0), compute_uv=False)
    return len(mesh.vertices) > 3 and spreads[2] > 1e-5 * spreads[0]


def is_convex(mesh: Trimesh) -> bool:
    """Whether no face's plane cuts the mesh. Faces are tried by area, so rounding in slivers does no harm."""
    areas = mesh.area_faces.cumsum()
    faces = np.unique(areas.searchsorted((np.arange(_FACES_TRIED) + 0.5) / _FACES_TRIED * areas[-1]))
    for normal, corner in zip(mesh.face_normals[faces], mesh.triangles[faces, 0], strict=True):
        heights = mesh.vertices @ normal - corner @ normal
        if min(heights.max(), -heights.min()) > _TOLERANCE * mesh.scale:
            return False
    return True


def _convex_components(mesh: Trimesh) -> list[Trimesh]:
    """Formats without objects, such as binary STL, list convex pieces as unconnected triangles."""
    if len(mesh.faces) > _MOST_FACES or is_convex(mesh):
        return [mesh]
    components = list(mesh.split(only_watertight=False, repair=False))
    return (
        components if components and all(is_solid(own) and is_convex(own) for own in components) else [mesh]
    )


def _joined(meshes: list[Trimesh]) -> Trimesh:
    return cast(Trimesh, trimesh.util.concatenate(meshes))


def _colour(mesh: Any) -> Colour:
    material = getattr(mesh.visual, "material", None)
    return None if material is None else (*(material.main_color[:3] / 255), 1.0)
