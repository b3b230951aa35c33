"""Where a ray first meets a shape, in the shape's own frame. A miss is at `NEVER`."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, leave_unless, loop, repeat, when
from abreast.jit.memory import Variable
from abreast.jit.solo import Solo
from abreast.jit.values import Array, Condition, Scalar, less, maximum, minimum, sign, where
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.spatial import cross, vector
from abreast.lanes.sensors.volumes import VOLUMES

_LEAF = 4
"""The most triangles in a leaf of a tree of boxes."""
_EDGE = 1e-6
"""A triangle grows by this share, so that no ray slips between two."""
SURFACES = (mjtGeom.mjGEOM_MESH, mjtGeom.mjGEOM_HFIELD)
"""The types of geom that are made of triangles."""


def to_primitive(type_: mjtGeom, size: Array, start: Array, direction: Array) -> Scalar:
    """A ray from within a shape meets it on its way out. A plane is seen from above, within its size."""
    if type_ == mjtGeom.mjGEOM_PLANE:
        distance = start[2] / maximum(-direction[2], 1e-15)
        beyond = where(less(0.0, size[:2]), abs(start + distance * direction)[:2] - size[:2], 0.0)
        return where((direction[2] < -1e-15) & (distance >= 0) & (maximum(*beyond) <= 0), distance, NEVER)
    spans = [where(own[0] <= own[1], own, [NEVER, -NEVER]) for own in VOLUMES[type_](size, start, direction)]
    enters, leaves = functools.reduce(minimum, spans)[0], functools.reduce(maximum, spans)[1]
    return where(enters >= 0, enters, where(leaves >= 0, leaves, NEVER))


class _Node(NamedTuple):
    """A box around some triangles. The first of its two children follows it."""

    middle: Any
    half_size: Any
    following: Any
    """The next node that is not within it."""
    first: Any
    triangles: Any
    """How many it has of its own."""


class Surfaces:
    """The triangles of mesh and height field `geoms`, each in a tree of boxes. `roots` has its first node."""

    def __init__(self, model: mujoco.MjModel, geoms: Iterable[int]) -> None:
        self.roots: dict[int, int] = {}
        known, nodes, triangles = dict[tuple[int, int], int](), list[np.ndarray](), list[np.ndarray]()
        for geom in geoms:
            if (key := (model.geom_type[geom], model.geom_dataid[geom])) not in known:
                known[key] = sum(map(len, nodes))
                own, ordered = _tree(_triangles(model, geom))
                own[:, 6] += known[key]
                own[:, 7] += sum(map(len, triangles))
                nodes.append(own)
                triangles.append(ordered)
            self.roots[geom] = known[key]
        table = np.concatenate(nodes)
        self._nodes = Constants.of_columns(_Node(table[:, :3], table[:, 3:6], *table[:, 6:].T))
        self._triangles = Constants.of_rows(np.concatenate(triangles).reshape(-1, 9))
        self._search = Solo(self._search_alone)

    def distance(
        self, root: Scalar, start: Array, direction: Array, most: Scalar, lanes: Condition
    ) -> Scalar:
        """To the nearest triangle, from either side, or `most` if that is less. So it is in other `lanes`."""
        return self._search(lanes, most, root, start, direction, most)

    def _search_alone(self, root: Scalar, start: Array, direction: Array, most: Scalar) -> Scalar:
        nearest, at, end = Variable(most), Variable(root), self._nodes[Index.of(root)].following
        pace = 1 / maximum(abs(direction), 1e-20)
        with repeat():
            leave_unless(at.value < end)
            node = self._nodes[Index.of(at.value)]
            ahead = (node.middle - start) * sign(direction)
            enters = functools.reduce(maximum, (ahead - node.half_size) * pace, 0.0)
            leaves = functools.reduce(minimum, (ahead + node.half_size) * pace, nearest.value)
            at.value = where(enters <= leaves, at.value + 1, node.following)
            with when(enters <= leaves), loop(Index.of(node.triangles)) as i:
                corners = self._triangles[i + Index.of(node.first)].reshape(3, 3)
                nearest.value = minimum(_to_triangle(corners, start, direction), nearest.value)
        return nearest.value


def _to_triangle(corners: Array, start: Array, direction: Array) -> Scalar:
    """By Möller and Trumbore's method."""
    (u, v), offset = corners[1:] - corners[0], start - corners[0]
    normal, swept = cross(u, v), cross(offset, direction)
    s, t, distance = vector(-(swept @ v), swept @ u, -(offset @ normal)) / (direction @ normal)
    return where((s >= -_EDGE) & (t >= -_EDGE) & (s + t <= 1 + _EDGE) & (distance >= 0), distance, NEVER)


def _triangles(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Of shape (triangles, 3, 3)."""
    if model.geom_type[geom] == mjtGeom.mjGEOM_MESH.value:
        mesh = model.geom_dataid[geom]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        return model.mesh_vert[model.mesh_vertadr[mesh] + faces].astype(float)
    field = model.hfield(model.geom_dataid[geom])
    (x, y, top, base), (rows, columns) = field.size, field.data.shape
    nodes = np.dstack([*np.meshgrid(np.linspace(-x, x, columns), np.linspace(-y, y, rows)), field.data * top])
    rim = np.concatenate([nodes[0, :-1], nodes[:-1, -1], nodes[-1, :0:-1], nodes[::-1, 0]])
    walls = np.array([rim, rim * [1, 1, 0] - [0, 0, base]])
    bottom = np.dstack([*np.meshgrid([-x, x], [-y, y]), np.full((2, 2), -base)])
    lid = bottom * [1, 1, 0]  # To MuJoCo's rays the base is a whole box.
    halves = [
        np.stack([grid[:-1, :-1], grid[1:, 1:], corner], 2).reshape(-1, 3, 3)
        for grid in (nodes, walls, bottom, lid)
        for corner in (grid[1:, :-1], grid[:-1, 1:])
    ]
    return np.concatenate(halves)


def _tree(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its nodes, depth first, and the triangles in their order. Each box is halved across its length."""
    count = len(triangles)
    depth = max(int(np.ceil(np.log2(count / _LEAF))), 0)
    nodes, places = np.zeros((2 ** (depth + 1) - 1, 9)), np.zeros(1, int)
    for level in range(depth + 1):
        starts = np.arange(2**level) * count // 2**level
        lengths, below = np.diff([*starts, count]), 2 ** (depth - level + 1) - 1
        low, high = (
            np.minimum.reduceat(triangles.min(1), starts),
            np.maximum.reduceat(triangles.max(1), starts),
        )
        half_size = (high - low) / 2 + 1e-6 * (1 + np.maximum(abs(low), abs(high)))
        nodes[places] = np.column_stack(
            [(low + high) / 2, half_size, places + below, starts, lengths * (level == depth)]
        )
        owners = np.repeat(np.arange(len(starts)), lengths)
        along = triangles[np.arange(count), :, (high - low).argmax(1)[owners]].sum(1)
        triangles = triangles[np.lexsort((along, owners))]
        places = np.column_stack([places + 1, places + 1 + below // 2]).ravel()
    return nodes, triangles
