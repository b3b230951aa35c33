"""The triangles of meshes and height fields, and trees of boxes that let a ray pass most of them by."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

SURFACES = (mjtGeom.mjGEOM_MESH, mjtGeom.mjGEOM_SDF, mjtGeom.mjGEOM_HFIELD)
"""The types of geom that are made of triangles."""
_TRIANGLES_A_LEAF = 4


class Nodes(NamedTuple):
    """Boxes within boxes, depth first, so that the first of a node's two children follows it."""

    middle: Any
    half_size: Any
    following: Any
    """The next node that is not within it."""
    first: Any
    """The first of the items that it has of its own."""
    items: Any
    """How many those are. Only a leaf has any."""

    @staticmethod
    def none() -> "Nodes":
        """Those of no tree."""
        return Nodes(np.zeros((0, 3)), np.zeros((0, 3)), *np.zeros((3, 0), int))

    def then(self, tree: "Nodes", first_item: int = 0) -> "Nodes":
        """These and then another tree's, whose items are numbered from `first_item`."""
        moved = tree._replace(following=tree.following + len(self.first), first=tree.first + first_item)
        return Nodes(*map(np.concatenate, zip(self, moved, strict=True)))


class Forest:
    """A tree of boxes for each mesh and height field of some geoms, in the geom's own frame."""

    def __init__(self, model: mujoco.MjModel, geoms: Iterable[int]) -> None:
        self.nodes = Nodes.none()
        self.roots: dict[int, int] = {}
        """Each geom's first node."""
        known: dict[tuple[int, int], int] = {}
        parts = [np.zeros((0, 3, 3))]
        for geom in geoms:
            if (key := (model.geom_type[geom], model.geom_dataid[geom])) not in known:
                known[key] = len(self.nodes.first)
                triangles = _triangles(model, geom)
                tree, order = box_tree(triangles.min(1), triangles.max(1), _TRIANGLES_A_LEAF)
                self.nodes = self.nodes.then(tree, sum(map(len, parts)))
                parts.append(triangles[order])
            self.roots[geom] = known[key]
        self.triangles = np.concatenate(parts)
        """The nodes' items, of shape (triangles, 3, 3)."""


def box_tree(low: np.ndarray, high: np.ndarray, most_a_leaf: int) -> tuple[Nodes, np.ndarray]:
    """A tree over items with these bounds, and the order in which it has them.

    Each node's items are halved across the length that their middles span. All of a level is done at once.
    """
    count = len(low)
    depth = max(int(np.ceil(np.log2(count / most_a_leaf))), 0)
    order = np.arange(count)
    middles = (low + high) / 2
    for level in range(depth):
        starts, lengths = _ranges(count, level)
        least = np.minimum.reduceat(middles, starts)
        spans = np.maximum.reduceat(middles, starts) - least
        owners = np.repeat(np.arange(len(starts)), lengths)
        axes = spans.argmax(1)[owners]
        along = (middles[np.arange(count), axes] - least[owners, axes]) / (2 * spans.max(1)[owners] + 1e-30)
        shuffle = np.argsort(owners + along, kind="stable")
        order, middles = order[shuffle], middles[shuffle]

    size = 2 ** (depth + 1) - 1
    nodes = Nodes(*np.zeros((2, size, 3)), *np.zeros((3, size), int))
    places = np.zeros(1, int)
    leaves = _ranges(count, depth)[0]
    low, high = np.minimum.reduceat(low[order], leaves), np.maximum.reduceat(high[order], leaves)
    for level in range(depth + 1):
        starts, lengths = _ranges(count, level)
        within = 2 ** (depth - level + 1) - 1
        least, most = low.reshape(len(starts), -1, 3).min(1), high.reshape(len(starts), -1, 3).max(1)
        nodes.middle[places] = (least + most) / 2
        nodes.half_size[places] = (most - least) / 2 + 1e-6 * (1 + np.maximum(abs(least), abs(most)))
        nodes.following[places] = places + within
        nodes.first[places] = starts
        nodes.items[places] = lengths * (level == depth)
        places = np.column_stack([places + 1, places + 1 + within // 2]).ravel()
    return nodes, order


def _ranges(count: int, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the items of each node at a level start, and how many they are."""
    starts = np.arange(2**level) * count // 2**level
    return starts, np.diff(starts, append=count)


def _triangles(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Of shape (triangles, 3, 3)."""
    if model.geom_type[geom] != mjtGeom.mjGEOM_HFIELD.value:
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
