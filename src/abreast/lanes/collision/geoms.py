"""The geoms of a model, as the colliders take them."""

from typing import NamedTuple

import numpy as np
from mujoco import mjtDisableBit, mjtGeom

from abreast.jit.values import Array, Scalar, single
from abreast.lanes.collision import heightfield
from abreast.lanes.collision.colliders import collider
from abreast.lanes.collision.grid import BoxGrid
from abreast.lanes.collision.heightfield import HeightField
from abreast.lanes.collision.hulls import Hulls
from abreast.lanes.collision.planes import PRIMITIVES
from abreast.lanes.collision.solids import Collider, Solid
from abreast.lanes.constraints.conditioning import bounded_inverse_mass
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import Pose, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair


class Placed(NamedTuple):
    """A geom in its pose, with what a pair needs of it."""

    solid: Solid
    offset: Array
    """Of the origin that its position is about, from the island's."""
    radius: Scalar
    inverse_mass: Scalar


class Geoms:
    """The geoms that may touch. Make one for each model, since it holds tables that go into the kernel."""

    def __init__(self, model: Model) -> None:
        self.model, used = model, {geom for pair in model.pairs for geom in (pair.first, pair.second)}
        self.several = not model.disabled(mjtDisableBit.mjDSBL_MULTICCD)
        self.types = {geom: mjtGeom(model.geom_type[geom]) for geom in sorted(used)}
        self.hulls = Hulls(model.source, (model.geom_dataid[geom] for geom in self._of(mjtGeom.mjGEOM_MESH)))
        self.fields = {geom: HeightField(model.source, geom) for geom in self._of(mjtGeom.mjGEOM_HFIELD)}
        self.grids = {geom: BoxGrid(model.source, model.scenery[geom]) for geom in used & set(model.scenery)}

    def _of(self, type_: mjtGeom) -> list[int]:
        return [geom for geom, own in self.types.items() if own == type_]

    def collider(self, pair: Pair) -> Collider:
        """What finds a pair's contacts, if neither geom is a plane or a height field."""
        return collider((self.types[pair.first], self.types[pair.second]), self.hulls, self.several)

    def terrain_of(self, pair: Pair) -> int | None:
        """The geom that is a height field or stands for a grid of boxes, if either does."""
        return next(
            (geom for geom in (pair.first, pair.second) if geom in self.fields or geom in self.grids), None
        )

    def most_boxes(self, pair: Pair) -> int:
        """A bound on how many boxes of a pair's grid its other geom can be near at once."""
        grid, moving = sorted((pair.first, pair.second), key=lambda geom: geom not in self.grids)
        return self.grids[grid].most_near(self.model.geom_rbound[moving] + pair.margin + pair.gap)

    def most_points(self, pair: Pair) -> int:
        """A bound on how many contacts a pair can have at once."""
        if self.types[pair.first] == mjtGeom.mjGEOM_PLANE:
            return PRIMITIVES[type_].most_points if (type_ := self.types[pair.second]) in PRIMITIVES else 4
        if pair.first in self.fields:
            return heightfield.MOST_POINTS
        return self.collider(pair).most_points * (
            1 if self.terrain_of(pair) is None else self.most_boxes(pair)
        )

    def radius(self, geom: int) -> Scalar:
        """The radius of a sphere that holds a geom."""
        if self.types[geom] in PRIMITIVES:
            return PRIMITIVES[self.types[geom]].radius(self.model.geom_size[geom])
        return self.model.geom_rbound[geom]

    def inverse_mass(self, geom: int) -> Scalar:
        """A geom's share of the inverse mass that scales a contact's stiffness."""
        model, body = self.model, self.model.geom_bodyid[geom]
        if model.body_treeid[body] < 0:
            return 0.0
        by_turning = model.body_inverse_inertia[body] * model.geom_rbound[geom] ** 2
        return bounded_inverse_mass(model.body_inverse_mass[body], by_turning)

    def hull(self, geom: int) -> float:
        """The number of a mesh geom's convex hull in `hulls`, or -1 for any other geom."""
        is_mesh = self.types[geom] == mjtGeom.mjGEOM_MESH
        return self.hulls.numbers[self.model.geom_dataid[geom]] if is_mesh else -1.0

    def pose(self, state: Kinematics, geom: int) -> Pose:
        """A geom's frame, about its tree's origin."""
        model = self.model
        return state.poses[model.geom_bodyid[geom]] @ Pose.of(model.geom_pos[geom], model.geom_quat[geom])

    def placed(self, state: Kinematics, geom: int, root: int) -> Placed:
        """A geom as the colliders take it, in the island whose first body is `root`."""
        model, pose = self.model, self.pose(state, geom)
        body, pos, offset = model.geom_bodyid[geom], pose.pos, state.offset(model.geom_bodyid[geom], root)
        if model.body_treeid[body] < 0:
            pos, offset = zeros(3), single(pose.pos - state.origins[root])
        # What is round about its z axis needs no other.
        is_round = self.types[geom] in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_CAPSULE)
        solid = Solid(
            pos,
            pose.rot * np.array([not is_round, not is_round, 1], int),
            model.geom_size[geom],
            self.hull(geom),
        )
        return Placed(solid, offset, self.radius(geom), self.inverse_mass(geom))
