"""Polyhedra as tables: each mesh's convex hull, a cube, the two caps of a cylinder, and a triangle."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import mujoco
import numpy as np

from abreast.jit.blocks import BLOCK, Blocks
from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop
from abreast.jit.memory import Variable
from abreast.jit.solo import Solo
from abreast.jit.values import Array, Condition, Scalar, single, where
from abreast.lanes.collision.cube_map import cell_of, cube_map
from abreast.lanes.core.spatial import zeros

CUBE, CAPS, TRIANGLE = "cube", "caps", "triangle"
CAP_CORNERS = 16
"""MuJoCo takes a cylinder's cap for a polygon of this many."""


class Span(NamedTuple):
    """A run of rows in a table."""

    first: Any
    length: Any


class Polygon(NamedTuple):
    """A face of a hull. Its outline runs clockwise."""

    normal: Array
    first: Any
    length: Any


class Corner(NamedTuple):
    """A polygon's corner at a vertex."""

    polygon: Any
    place: Any
    """Along the polygon's outline, from zero."""
    neighbour: Any
    """The next vertex of the outline."""


class _Map(NamedTuple):
    first_cell: Any
    resolution: Any


class _Polyhedron(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    lengths: np.ndarray
    outlines: np.ndarray
    """Each polygon's points in turn, by their numbers."""


class Hulls:
    """The convex hulls of `meshes` and the other polyhedra, as tables in the kernel.

    `numbers` has each one's number, and `first_vertex` its first row among the vertices of all. Only
    `furthest` may be called outside a `Solo`.
    """

    def __init__(self, model: mujoco.MjModel, meshes: Iterable[int]) -> None:
        shapes: dict[Any, Any] = {CUBE: _cube(), CAPS: _caps(), TRIANGLE: _triangle()}
        shapes |= {mesh: _hull(model, mesh) for mesh in sorted(set(meshes))}
        firsts = _starts([len(shape.points) for shape in shapes.values()])
        self.numbers: dict[Any, float] = {key: float(number) for number, key in enumerate(shapes)}
        self.first_vertex: dict[Any, float] = dict(zip(shapes, map(float, firsts), strict=True))
        points, normals, lengths, _ = map(np.concatenate, zip(*shapes.values(), strict=True))
        outlines = np.concatenate([own.outlines + n for own, n in zip(shapes.values(), firsts, strict=True)])
        self._points = Constants.of_rows(points)
        self._outlines = Constants.of_rows(outlines[:, None])
        self._polygons = Constants.of_columns(Polygon(normals, _starts(lengths), lengths))

        # Every corner of every outline, sorted by its vertex.
        polygons = np.repeat(np.arange(len(lengths)), lengths)
        starts = _starts(lengths)[polygons]
        places = np.arange(len(outlines)) - starts
        neighbours = outlines[starts + (places + 1) % lengths[polygons]]
        by_vertex, counts = outlines.argsort(kind="stable"), np.bincount(outlines)
        self._corners = Constants.of_columns(Corner(*(x[by_vertex] for x in (polygons, places, neighbours))))
        self._corners_at = Constants.of_columns(Span(_starts(counts), counts))
        self.longest_outline = int(lengths.max())
        self.most_corners = int(counts.max())

        # The candidates for the furthest vertex, by hull and then by direction.
        maps = [cube_map(shape.points) for shape in shapes.values()]
        counts = np.concatenate([own.counts for own in maps])
        candidates = np.concatenate([own.candidates + first for own, first in zip(maps, firsts, strict=True)])
        first_cells = _starts([len(own.counts) for own in maps])
        self._maps = Constants.of_columns(_Map(first_cells, np.array([own.resolution for own in maps])))
        # A cell's last candidate fills up its last block.
        blocks, repeats = -(-counts // BLOCK), np.ones(len(candidates), int)
        repeats[counts.cumsum() - 1] += blocks * BLOCK - counts
        self._cells = Constants.of_columns(Span(_starts(blocks), blocks))
        self._candidates = Blocks(np.column_stack([points[candidates], candidates]).repeat(repeats, 0))
        self._furthest = Solo(self._furthest_alone)

    def furthest(self, hull: Scalar, direction: Array) -> Array:
        """A hull's furthest vertex along `direction`: its position, and then its row."""
        return self._furthest(True, zeros(4), hull, single(direction))

    def expect(self, hull: Scalar, direction: Array) -> None:
        """Starts on `furthest`, which mostly waits for memory, so that two can wait at once."""
        self._candidates.prefetch(self._cell(hull, single(direction)).first)

    def _furthest_alone(self, hull: Scalar, direction: Array) -> Array:
        return self._candidates.best(
            *self._cell(hull, direction), lambda row, along: row[:3] @ along, direction
        )

    def _cell(self, hull: Scalar, direction: Array) -> Span:
        first_cell, resolution = self._maps[Index.of(hull)]
        return self._cells[Index.of(first_cell + cell_of(direction, resolution))]

    def point(self, vertex: Scalar) -> Array:
        """A vertex's position."""
        return self._points[Index.of(vertex)]

    def polygon(self, number: Scalar) -> Polygon:
        """A polygon, by the number that its corners give."""
        return self._polygons[Index.of(number)]

    def point_of(self, polygon: Polygon, place: Scalar) -> Array:
        """The position of a polygon's corner."""
        return self.point(self._outlines[Index.of(polygon.first + place)][0])

    @contextmanager
    def corners(self, vertex: Scalar) -> Iterator[Corner]:
        """Loops over the corners at a vertex."""
        first, length = map(Index.of, self._corners_at[Index.of(vertex)])
        with loop(length) as i:
            yield self._corners[i + first]

    def holds(self, polygon: Scalar, vertex: Scalar) -> Condition:
        """Whether a vertex is on a polygon's outline."""
        found = Variable(0.0)
        with self.corners(vertex) as corner:
            found.value = where(abs(corner.polygon - polygon) < 0.5, 1.0, found.value)
        return found.value > 0


def _starts(lengths: Any) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def _hull(model: mujoco.MjModel, mesh: int) -> _Polyhedron:
    """MuJoCo merges triangles that lie nearly in one plane. A vertex within such a polygon does not count."""
    faces = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
    lengths = model.mesh_polyvertnum[faces]
    last = model.mesh_polyvertadr[faces] + lengths - 1
    backwards = np.repeat(last + _starts(lengths), lengths) - np.arange(lengths.sum())
    used, outlines = np.unique(model.mesh_polyvert[backwards], return_inverse=True)
    points = model.mesh_vert[model.mesh_vertadr[mesh] + used].astype(float)
    return _Polyhedron(points, model.mesh_polynormal[faces], lengths, outlines)


def _cube() -> _Polyhedron:
    """The bits of a vertex's number tell which of its x, y and z are positive.

    Which corners of a patch are kept depends on where an outline starts, and these start as MuJoCo's do.
    """
    points = (np.arange(8)[:, None] >> np.arange(3) & 1) * 2.0 - 1
    outlines = np.array([(7, 3, 1, 5), (2, 6, 4, 0), (2, 3, 7, 6), (4, 5, 1, 0), (6, 7, 5, 4), (3, 2, 0, 1)])
    return _Polyhedron(points, points[outlines].mean(1), np.full(6, 4), outlines.ravel())


def _caps() -> _Polyhedron:
    angles = np.arange(CAP_CORNERS) * 2 * np.pi / CAP_CORNERS
    top = np.column_stack([np.cos(angles), -np.sin(angles), np.ones(CAP_CORNERS)])
    points = np.vstack([top, top * [1, -1, -1]])
    normals = np.array([(0.0, 0, 1), (0, 0, -1)])
    return _Polyhedron(points, normals, np.full(2, CAP_CORNERS), np.arange(len(points)))


def _triangle() -> _Polyhedron:
    points = np.array([(0.0, 0, 0), (1, 0, 0), (0, 1, 0)])
    return _Polyhedron(points, np.eye(3)[2:], np.array([3]), np.array([0, 2, 1]))
