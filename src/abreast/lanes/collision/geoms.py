"""The geoms of a model, as the colliders take them."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from mujoco import mjtDisableBit, mjtGeom

from abreast.jit.tables import Records
from abreast.jit.values import Array, Scalar, maximum, rounded
from abreast.lanes.collision import heightfield
from abreast.lanes.collision.colliders import EXACT
from abreast.lanes.collision.convex import ConvexCollider
from abreast.lanes.collision.grid import BoxGrid
from abreast.lanes.collision.heightfield import HeightField
from abreast.lanes.collision.hulls import Hulls
from abreast.lanes.collision.planes import PRIMITIVES, MeshPoints
from abreast.lanes.collision.shapes import SHAPES, Prism
from abreast.lanes.collision.solids import Collider
from abreast.lanes.constraints import conditioning
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import Pose, norm, zeros
from abreast.scene.pairs import Pair
from abreast.scene.scenery import is_fixed, placements


class Ball(NamedTuple):
    """A sphere that holds one geom, or several of one body."""

    frame: Scalar
    """Which of its island's `framed` bodies it is on, counted from one. Zero if it is static."""
    centre: Array
    """In that body's frame, or in the world."""
    remainder: Array
    """What float32 rounds off the centre of one that is static."""
    radius: Scalar


class Geom(NamedTuple):
    """What does not change about a geom within a step. It lies at its ball's centre."""

    ball: Ball
    rot: Array
    size: Array
    hull: Scalar
    middle: Array
    """The centre of a box that holds it, in its own frame."""
    half_size: Array
    """Half of that box's size."""
    inverse_mass: Scalar
    """Its share of the inverse mass that scales a contact's stiffness."""


class Geoms:
    """The geoms that may touch. Make one for each model, since it holds tables that go into the kernel."""

    def __init__(self, model: Model) -> None:
        self.model = model
        used = sorted({geom for pair in model.pairs for geom in (pair.first, pair.second)})
        self.types = {geom: mjtGeom(model.geom_type[geom]) for geom in used}
        self.hulls = Hulls(model.source, (model.geom_dataid[geom] for geom in self._of(mjtGeom.mjGEOM_MESH)))
        self.fields = {geom: HeightField(model.source, geom) for geom in self._of(mjtGeom.mjGEOM_HFIELD)}
        self.grids = {
            geom: BoxGrid(model.source, model.scenery[geom]) for geom in used if geom in model.scenery
        }
        self.mesh_points = MeshPoints(self.hulls)
        self.sensitivity = {geom: conditioning.sensitivity(model.source, geom) for geom in used}

        kinds = [
            (Prism if first == mjtGeom.mjGEOM_HFIELD else SHAPES[first], SHAPES[second])
            for first, second in dict.fromkeys(map(self.types_of, model.pairs))
            if first != mjtGeom.mjGEOM_PLANE and (first, second) not in EXACT
        ]
        self.search = ConvexCollider(self.hulls, kinds, not model.disabled(mjtDisableBit.mjDSBL_MULTICCD))

        bodies = set(model.geom_bodyid[used].tolist())
        self.framed = {
            island.bodies[0]: sorted(bodies.intersection(island.bodies)) for island in model.islands
        }
        """For each island's first body, those of its bodies that have a geom."""
        shapes = [geom for geom in used if self.types[geom] in SHAPES]
        self.records = {geom: self._geom(geom) for geom in shapes}
        self.rows = {geom: row for row, geom in enumerate(shapes)}
        """Each geom's row in `table`. Planes and height fields have none."""

        members, fixed = defaultdict[int, list[int]](list), is_fixed(model.source)
        for geom in shapes:
            members[0 if fixed[geom] else model.geom_bodyid[geom]].append(geom)
        self.rigid_with = {geom: tuple(own) for own in members.values() for geom in own}
        """For each geom, all that are on its body, or all that are fixed."""
        self._rest_positions = placements(model.source)[0]
        self.halves = functools.cache(self._halves)
        if shapes:
            self.table = Records(list(self.records.values()))

    def _of(self, type_: mjtGeom) -> list[int]:
        return [geom for geom, own in self.types.items() if own == type_]

    def types_of(self, pair: Pair) -> tuple[mjtGeom, mjtGeom]:
        """The types of a pair's two geoms."""
        return self.types[pair.first], self.types[pair.second]

    def collider(self, pair: Pair) -> Collider:
        """What finds a pair's contacts, if neither geom is a plane or a height field."""
        first, second = self.types_of(pair)
        return EXACT.get((first, second)) or self.search.between(SHAPES[first], SHAPES[second])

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
        first, second = self.types_of(pair)
        if first == mjtGeom.mjGEOM_PLANE:
            return PRIMITIVES[second].most_points if second in PRIMITIVES else MeshPoints.MOST_POINTS
        if first == mjtGeom.mjGEOM_HFIELD:
            return heightfield.MOST_POINTS
        boxes = 1 if self.terrain_of(pair) is None else self.most_boxes(pair)
        return boxes * self.collider(pair).most_points

    def _halves(self, geoms: tuple[int, ...]) -> tuple[float, tuple[int, ...], tuple[int, ...]]:
        """How far some geoms are spread, and those towards either end. A single one has no spread."""
        places, radii = self._rest_positions[list(geoms)], self.model.geom_rbound[list(geoms)]
        # A wall or a table would make any ball large, so size counts as a fourth axis.
        features = np.column_stack([places, 2 * radii])
        spread = np.ptp(features, axis=0)
        ordered = [geoms[i] for i in features[:, spread.argmax()].argsort(kind="stable")]
        middle = len(geoms) // 2
        return spread.max() if middle else -1.0, tuple(ordered[:middle]), tuple(ordered[middle:])

    def ball_around(self, geoms: tuple[int, ...]) -> Ball:
        """The ball around some geoms that are rigid with each other."""
        balls = [self.records[geom].ball for geom in geoms]
        if len(balls) == 1:
            return balls[0]
        places = [ball.centre + ball.remainder for ball in balls]
        centre = np.sum(places, 0) / len(balls)
        reaches = (norm(place - centre) + ball.radius for place, ball in zip(places, balls, strict=True))
        return _ball(balls[0].frame, centre, 1.00001 * functools.reduce(maximum, reaches))

    def static_pose(self, geom: int) -> Pose:
        """The frame in the world of a geom that no joint moves."""
        model = self.model
        pose = Pose.of(model.geom_pos[geom], model.geom_quat[geom])
        body = model.geom_bodyid[geom]
        while body:
            pose = Pose.of(model.body_pos[body], model.body_quat[body]) @ pose
            body = model.body_parentid[body]
        return pose

    def _geom(self, geom: int) -> Geom:
        model, type_ = self.model, self.types[geom]
        body, size = model.geom_bodyid[geom], model.geom_size[geom]
        inverse_mass: Scalar = 0.0
        if model.body_treeid[body] < 0:
            frame, pose = 0, self.static_pose(geom)
        else:
            frame = 1 + next(own.index(body) for own in self.framed.values() if body in own)
            pose = Pose.of(model.geom_pos[geom], model.geom_quat[geom])
            by_turning = model.body_inverse_inertia[body] * model.geom_rbound[geom] ** 2
            inverse_mass = conditioning.bounded_inverse_mass(model.body_inverse_mass[body], by_turning)
        if type_ in PRIMITIVES:
            radius = PRIMITIVES[type_].radius(size)
            hull = 0.0
            box = zeros(3), model.half_size(geom)
        else:
            radius, hull = model.geom_rbound[geom], self.hulls.numbers[model.geom_dataid[geom]]
            box = model.geom_aabb[geom, :3], model.geom_aabb[geom, 3:]
        return Geom(_ball(frame, pose.pos, radius), pose.rot, size, hull, *box, inverse_mass)


def _ball(frame: Scalar, centre: Array, radius: Scalar) -> Ball:
    near = centre if frame else rounded(centre)
    return Ball(frame, near, centre - near, radius)
