"""Makes a fixed mesh collide as its surface. MuJoCo would take its convex hull, which fills a room."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from trimesh import Trimesh

from abreast.scene.editing.meshes import is_convex, is_solid

MOST_TRIANGLES = 20_000
MOST_COLLIDERS = 10_000
_THICKNESS = 0.05
"""Of the slab behind a face, in metres."""
_ROOMY = 1.5
"""A closed shape that is this large in every direction may have a robot inside."""
_SLIM = 0.4
_TOLERANCE = 1e-4


class Piece(NamedTuple):
    """A convex solid, as its corners. If it is a box, `frame` has its axes as columns."""

    corners: np.ndarray
    frame: np.ndarray | None = None


def pieces_of(mesh: Trimesh) -> Iterator[Piece]:
    """Each part that is solid and convex whole, and of the others a slab behind each flat face."""
    is_large = len(mesh.faces) > MOST_TRIANGLES
    if is_large and not _is_one_solid(mesh):
        raise ValueError(
            f"it has {len(mesh.faces):,} triangles, and a mesh that collides as its surface may have "
            f"{MOST_TRIANGLES:,}: simplify it, or give it simple colliders"
        )
    for part in [mesh] if is_large else mesh.split(only_watertight=False, repair=False):
        if _is_one_solid(part):
            yield _piece(part.vertices, _frame(part, part.area_faces.argmax()))
            continue
        # A thin wall's slabs must not come out on its other side.
        depth = np.clip(2 * part.volume / part.area, 0.002, _THICKNESS) if _is_closed(part) else _THICKNESS
        alone = set(range(len(part.faces))).difference(*map(set, part.facets))
        check_colliders(len(part.facets) + len(alone))
        for facet in [*part.facets, *([face] for face in sorted(alone))]:
            for faces in _convex_groups(part, list(facet)):
                frame = _frame(part, faces[0])
                front = part.vertices[np.unique(part.faces[faces])]
                yield _piece(np.vstack([front, front - depth * frame[:, 2]]), frame)


def check_colliders(count: int) -> None:
    """Raises if a scene would have too many."""
    if count > MOST_COLLIDERS:
        raise ValueError(
            f"the scene would have more than the {MOST_COLLIDERS:,} colliders that it may, where each flat "
            "face of a concave mesh is one: simplify it, or give it simple colliders"
        )


def _is_closed(mesh: Trimesh) -> bool:
    return mesh.is_watertight and mesh.volume > 0


def _is_one_solid(mesh: Trimesh) -> bool:
    """Whether it is convex, with no room for a robot inside."""
    thinnest, middle, _ = np.sort(np.ptp(mesh.vertices @ _frame(mesh, mesh.area_faces.argmax()), axis=0))
    is_small = middle < _SLIM or (thinnest < _ROOMY and _is_closed(mesh))
    return is_small and is_solid(mesh) and is_convex(mesh)


def _frame(mesh: Trimesh, face: int) -> np.ndarray:
    """With x along the face's shortest edge, which is no diagonal, and z along its normal."""
    edges = np.roll(mesh.triangles[face], 1, 0) - mesh.triangles[face]
    lengths = np.linalg.norm(edges, axis=1)
    along = edges[lengths.argmin()] / lengths.min()
    normal = mesh.face_normals[face]
    return np.column_stack([along, np.cross(normal, along), normal])


def _convex_groups(mesh: Trimesh, faces: list[int]) -> list[list[int]]:
    """Some triangles in one plane, joined wherever that leaves a convex shape."""
    flat = shapely.polygons(mesh.triangles[faces] @ _frame(mesh, faces[0])[:, :2])

    def is_whole(members: list[int]) -> bool:
        hull = shapely.multipolygons(flat[members]).convex_hull
        return hull.area <= (1 + _TOLERANCE) * shapely.area(flat[members]).sum()

    if is_whole(list(range(len(faces)))):
        return [faces]
    group_of = {i: [i] for i in range(len(faces))}
    places = {face: i for i, face in enumerate(faces)}
    neighbours = np.flatnonzero(np.isin(mesh.face_adjacency, faces).all(1))
    # The longest edges first, since those are the diagonals of rectangles.
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[mesh.face_adjacency_edges[neighbours].T]), axis=1)
    for pair in mesh.face_adjacency[neighbours[np.argsort(-lengths, kind="stable")]]:
        first, second = (group_of[places[face]] for face in pair)
        if first is not second and is_whole(first + second):
            group_of |= dict.fromkeys(joined := first + second, joined)
    return [[faces[i] for i in group] for i, group in group_of.items() if i == group[0]]


def _piece(corners: np.ndarray, frame: np.ndarray) -> Piece:
    local = corners @ frame
    box = np.array(list(itertools.product(*zip(local.min(0), local.max(0), strict=True))))
    has_every_corner = (np.abs(box[:, None] - local).max(2).min(1) < _TOLERANCE).all()
    return Piece(corners, frame if has_every_corner else None)
