"""Splits a collision mesh into the pieces that collide, each of which MuJoCo takes as its convex hull."""

from typing import cast

import numpy as np
import trimesh
from trimesh import Trimesh

_MOST_FACES = 20_000
"""A larger object is a detailed model and no set of convex pieces, and would be slow to take apart."""
_MOST_CONCAVE_PIECES = 32
_FACES_TRIED = 200
_TOLERANCE = 0.01
"""The dent that still counts as convex, as a share of a piece's size."""


def collision_pieces(objects: list[Trimesh]) -> list[Trimesh] | None:
    """The separate solids among a file's objects, or None if they are better taken together."""
    pieces = [piece for own in objects for piece in _convex_components(own)]
    if len(pieces) < 2 or not all(map(is_solid, pieces)) or is_convex(joined(objects)):
        return None
    return pieces if len(pieces) <= _MOST_CONCAVE_PIECES or all(map(is_convex, pieces)) else None


def joined(meshes: list[Trimesh]) -> Trimesh:
    """Several meshes as one."""
    return cast(Trimesh, trimesh.util.concatenate(meshes))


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
