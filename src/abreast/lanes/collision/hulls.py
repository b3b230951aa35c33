"""Polyhedra as tables: each mesh's convex hull, a cube, and the two caps of a cylinder."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import mujoco
import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop, while_below
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition, Scalar, single, where
from abreast.lanes.core.spatial import join, vector

CUBE, CAPS = "cube", "caps"
_CAP_CORNERS = 16
"""MuJoCo takes a cylinder's cap for a polygon of this many."""


class _Span(NamedTuple):
    first: Any
    length: Any


class _Vertex(NamedTuple):
    pos: Array
    corners: _Span


class Corner(NamedTuple):
    """A face's corner at a vertex of a hull."""

    normal: Array
    outline: _Span
    """The face's, anticlockwise, with its first point again after the last."""
    neighbour: Array
    """The next point of the outline."""
    quad: Array
    """Three more places in `outline`, which span a large quadrilateral with this one. -1 for none."""


class _Point(NamedTuple):
    pos: Array


class Hulls:
    """The convex hulls of `meshes`, a cube and a cylinder's caps, as tables in the kernel.

    `numbers` has their ids.
    """

    def __init__(self, model: mujoco.MjModel, meshes: Iterable[int]) -> None:
        shapes = {CUBE: _cube(), CAPS: _caps()} | {mesh: _hull(model, mesh) for mesh in sorted(set(meshes))}
        self.numbers = {key: float(number) for number, key in enumerate(shapes)}
        spans, vertices, corners, points = [], list[_Vertex](), list[Corner](), list[_Point]()
        for faces in shapes.values():
            at_vertex: dict[tuple[float, ...], list[Corner]] = {}
            for normal, outline in faces:
                span = _Span(len(points), len(outline))
                points += map(_Point, [*outline, outline[0]])
                for i, point in enumerate(outline):
                    quad = np.array([span.first + k if k >= 0 else -1 for k in _quad(outline, i)])
                    corner = Corner(normal, span, outline[(i + 1) % len(outline)], quad)
                    at_vertex.setdefault(tuple(point), []).append(corner)
            spans.append(_Span(len(vertices), len(at_vertex)))
            for point, own in at_vertex.items():
                vertices.append(_Vertex(np.array(point), _Span(len(corners), len(own))))
                corners += own
        self._spans, self._vertices = Constants(spans), Constants(vertices)
        self._corners, self._points = Constants(corners), Constants(points)

    def furthest(self, hull: Scalar, direction: Array) -> _Vertex:
        """A hull's furthest vertex along `direction`. `hull` must be the same in every lane."""
        span, direction = self._spans[Index.of(hull)], single(direction)
        best = Variable(vector(-np.inf, 0.0))
        with loop(Index.of(span.length)) as i:
            row = i + Index.of(span.first)
            reach = self._vertices[row].pos @ direction
            best.value = where(reach > best.value[0], vector(reach, row.real()), best.value)
        return self._vertices.at(best.value[1])

    @contextmanager
    def corners(self, vertex: _Vertex) -> Iterator[tuple[Condition, Scalar, Corner]]:
        """Loops over the faces at `vertex`, giving the lanes that have one more, its row, and its corner."""
        with while_below(vertex.corners.length) as (i, has):
            row = vertex.corners.first + i.real()
            yield has, row, self._corners.at(row)

    def face(self, vertex: _Vertex, direction: Array) -> Corner:
        """The corner of the face at `vertex` that looks most nearly along `direction`."""
        best = Variable(vector(-np.inf, 0.0))
        with self.corners(vertex) as (has, row, corner):
            facing = corner.normal @ direction
            best.value = where(has & (facing > best.value[0]), join(facing, row), best.value)
        return self._corners.at(best.value[1])

    def point(self, place: Scalar) -> Array:
        """The point at `place` in the table of the faces' outlines."""
        return self._points.at(place).pos


_Faces = list[tuple[np.ndarray, np.ndarray]]
"""Each face's normal and outline."""


def _hull(model: mujoco.MjModel, mesh: int) -> _Faces:
    vertices, faces = model.mesh_vert[model.mesh_vertadr[mesh] :], []
    for face in model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh]):
        outline = model.mesh_polyvert[model.mesh_polyvertadr[face] :][: model.mesh_polyvertnum[face]]
        faces.append((model.mesh_polynormal[face], vertices[outline].astype(float)))
    return faces


def _cube() -> _Faces:
    square = np.array([(1, 1, 1), (-1, 1, 1), (-1, -1, 1), (1, -1, 1)], float)
    outlines = [np.roll(side * square[::side], i, 1) for i, side in itertools.product(range(3), (1, -1))]
    return [(outline.mean(0), outline) for outline in outlines]


def _caps() -> _Faces:
    angles = np.arange(_CAP_CORNERS) * 2 * np.pi / _CAP_CORNERS
    top = np.column_stack([np.cos(angles), np.sin(angles), np.ones(_CAP_CORNERS)])
    return [(np.array([0.0, 0, side]), top * [1, side, side]) for side in (1, -1)]


def _quad(outline: np.ndarray, anchor: int) -> list[int]:
    count = len(outline)
    others = [(anchor + i) % count for i in range(1, count)]
    if count <= 4:
        return [*others, -1][:3]
    ring, places = outline[[anchor, *others]], [1, 2, 3]

    def area(b: int, c: int, d: int) -> float:
        return float(np.linalg.norm(np.cross(ring[c % count] - ring[0], ring[d % count] - ring[b % count])))

    def moves(corner: int) -> bool:
        trial = [place + (i == corner) for i, place in enumerate(places)]
        if gains := area(*trial) > area(*places):
            places[:] = trial
        return gains

    # As in MuJoCo, the corners only ever move forwards, so this may stop short of the very largest.
    while moves(2):
        for corner in (1, 0):
            while moves(corner):
                pass
    return [(anchor + place) % count for place in places]
