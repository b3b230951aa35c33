"""Where an island's geoms are. Each is worked out when a pair needs it, from its body's pose."""

from typing import NamedTuple

import numpy as np

from abreast.jit.flow import Index
from abreast.jit.memory import Lookup
from abreast.jit.values import Array, Scalar, is_zero, rounded, single, where
from abreast.lanes.collision.geoms import Ball, Geom, Geoms
from abreast.lanes.collision.solids import Solid
from abreast.lanes.core.model import Tree
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.kinematics import Kinematics


class Frame(NamedTuple):
    """A body's pose about its tree's origin, and the `offset` of that from the island's."""

    pos: Array
    rot: Array
    offset: Array


class Placed(NamedTuple):
    """A geom in its pose."""

    solid: Solid
    offset: Array
    """From the island's origin to the point that the solid's position is measured from."""
    geom: Geom

    def about(self, offset: Array) -> "Placed":
        """The same geom, with its position measured from another `offset`."""
        return Placed(self.solid._replace(pos=self.solid.pos + (self.offset - offset)), offset, self.geom)

    @property
    def middle(self) -> Array:
        """The centre of the box that holds it."""
        return self.solid.pos + self.solid.rot @ self.geom.middle


class Places:
    """The poses of an island's geoms at one state, and those of the static ones about its origin."""

    def __init__(self, state: Kinematics, island: Tree, geoms: Geoms, by_table: bool) -> None:
        """Unless `by_table`, every geom that is asked for must be known at compile time."""
        root = island.bodies[0]
        self._geoms, self.origin = geoms, state.origins[root]
        self._rounded_origin = rounded(self.origin)
        self._origin_remainder = single(self.origin - self._rounded_origin)
        self.bodies = geoms.framed[root]
        self._frames = [Frame(zeros(3), np.eye(3), zeros(3))] + [
            Frame(
                single(state.poses[body].pos), single(state.poses[body].rot), single(state.offset(body, root))
            )
            for body in self.bodies
        ]
        self._has_static = any(is_zero(geom.ball.frame) for geom in geoms.records.values())
        if by_table:
            self._table = Lookup(self._frames if self._has_static else self._frames[1:])

    def frame(self, number: Scalar) -> Frame:
        """The frame that a `Ball` names."""
        if isinstance(row := Index.of(number), int):
            return self._frames[row]
        return self._table[row if self._has_static else row - 1]

    def centre(self, ball: Ball, is_moving: bool = False) -> tuple[Array, Array]:
        """A ball's centre about its tree's origin, and the offset of that. A static one is its own origin."""
        frame = self.frame(ball.frame)
        pos = frame.pos + frame.rot @ ball.centre
        if is_moving or not self._has_static:
            return pos, frame.offset
        is_static = ball.frame < 0.5
        offset = (ball.centre - self._rounded_origin) + (ball.remainder - self._origin_remainder)
        return where(is_static, 0.0, pos), where(is_static, offset, frame.offset)

    def placed(self, row: Scalar, is_moving: bool = False) -> Placed:
        """The geom in a row of the geoms' table. It is quicker if that `is_moving` for certain."""
        geom = self._geoms.table[row]
        pos, offset = self.centre(geom.ball, is_moving)
        return Placed(
            Solid(pos, self.frame(geom.ball.frame).rot @ geom.rot, geom.size, geom.hull), offset, geom
        )
