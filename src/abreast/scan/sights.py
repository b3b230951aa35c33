"""The geoms that rays can meet, arranged for the kernel in `ray_kernel.py`."""

from collections.abc import Collection
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.scenery import is_fixed, placements
from abreast.scene.triangles import SURFACES, Forest, box_tree

DRAWN_GROUPS = 3
"""MuJoCo draws so many groups of geoms, unless told otherwise."""
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)
_ENDLESS = 1e15


def colours(model: mujoco.MjModel) -> np.ndarray:
    """Each geom's rgba as MuJoCo draws it: its material's, unless it sets one of its own."""
    rgba = model.geom_rgba.copy()
    by_material = (model.geom_matid >= 0) & (rgba == _DEFAULT_RGBA).all(1)
    rgba[by_material] = model.mat_rgba[model.geom_matid[by_material]]
    return rgba


def is_drawn(model: mujoco.MjModel, groups: int = DRAWN_GROUPS) -> np.ndarray:
    """Which geoms are in one of the first so many `groups`, and not wholly transparent."""
    return (model.geom_group < groups) & (colours(model)[:, 3] > 0)


class Shape(NamedTuple):
    """A geom in the world."""

    id: Any
    type: Any
    root: Any
    """The first node of its tree of triangles, if it has one."""
    size: Any
    pos: Any
    rot: Any


class Mounted(NamedTuple):
    """A geom on its body."""

    id: Any
    type: Any
    root: Any
    size: Any
    pos: Any
    quat: Any
    carrier: Any
    """Its body's place in `Sights.carriers`."""
    least_radius: Any
    """A ball around it is at least this large, whatever its `size`."""


class Sights:
    """Some geoms: those that stand still in a tree of boxes, and the loose ones in a list.

    A geom is loose if it moves, or if one of `params` may move it or resize it. So is a plane, which no box
    holds. `viewer` is the body that the rays start from.
    """

    def __init__(self, model: mujoco.MjModel, seen: np.ndarray, viewer: int, params: Collection[str]) -> None:
        types = model.geom_type
        is_surface = np.isin(types, [type_.value for type_ in SURFACES])
        is_plane = types == mjtGeom.mjGEOM_PLANE.value
        forest = Forest(model, np.flatnonzero(seen & is_surface).tolist())
        roots = np.array([forest.roots.get(geom, 0) for geom in range(model.ngeom)], int)
        self.triangles = forest.triangles
        self.nodes = forest.nodes

        is_still = is_fixed(model) & ~is_plane & ({"geom_pos", "geom_quat", "geom_size"}.isdisjoint(params))
        is_still &= (model.geom_bodyid == 0) | {"body_pos", "body_quat"}.isdisjoint(params)
        still = np.flatnonzero(seen & is_still)
        places, rotations = placements(model)
        self.still_root = len(self.nodes.first)
        if len(still):
            middles = places[still] + np.einsum("gij,gj->gi", rotations[still], model.geom_aabb[still, :3])
            halves = np.einsum("gij,gj->gi", abs(rotations[still]), model.geom_aabb[still, 3:])
            tree, order = box_tree(middles - halves, middles + halves, 2)
            self.nodes = self.nodes.then(tree)
            still = still[order]
        common = np.arange(model.ngeom), types, roots, model.geom_size
        self.still = Shape(*(column[still] for column in (*common, places, rotations)))
        """The geoms that stand still, a row for each, in the order of their tree."""

        loose = np.flatnonzero(seen & ~is_still)
        self.carriers: list[int] = list(dict.fromkeys([viewer, *model.geom_bodyid[loose].tolist()]))
        """The viewer, and then the other bodies that have loose geoms."""
        carriers = np.zeros(model.nbody, int)
        carriers[self.carriers] = np.arange(len(self.carriers))
        radii = np.where(is_plane, _ENDLESS, model.geom_rbound * is_surface)
        own = model.geom_pos, model.geom_quat, carriers[model.geom_bodyid], radii
        self.loose = Mounted(*(column[loose] for column in (*common, *own)))
        """The loose geoms, a row for each."""
