"""What every collider takes and gives."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from abreast.jit.values import Array, Condition, Scalar, where
from abreast.lanes.collision.hints import Hint

NEVER = 1e10
"""The distance of a contact that is not there."""
RANKS = 64
"""More than a pair has contacts."""


class Solid(NamedTuple):
    """A geom's position, rotation matrix and size, and for a mesh the number of its hull."""

    pos: Array
    rot: Array
    size: Array
    mesh: Scalar = 0.0


class Touch(NamedTuple):
    """A contact as a collider gives it. Its `distance` is negative where the shapes overlap."""

    distance: Scalar
    pos: Array
    """Half-way between the two surfaces."""
    normal: Array
    """From the first shape to the second."""
    rank: Scalar = 0.0
    """Its place among the pair's contacts."""

    def only_if(self, condition: Condition) -> "Touch":
        """This contact in the lanes where the condition holds, and none in the others."""
        return self._replace(distance=where(condition, self.distance, NEVER))


def choose(condition: Condition, first: Touch, second: Touch) -> Touch:
    """The first contact in the lanes where the condition holds, and the second in the others."""
    return Touch(*(where(condition, x, y) for x, y in zip(first, second, strict=True)))


class Query(NamedTuple):
    """Which contacts a collider is asked for, and in which lanes."""

    reach: Scalar
    """Contacts further apart than this are not wanted."""
    lanes: Condition
    """The others may get any answer."""
    hint: Hint | None = None


class Collider(NamedTuple):
    """A function that finds the contacts between two shapes, and a bound on how many it gives."""

    touches: Callable[[Any, Solid, Query], Iterable[Touch]]
    """It may yield from within a branch or a loop, so use each touch before asking for the next."""
    most_points: int = 1
