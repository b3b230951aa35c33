"""Where a ray first meets a shape, in the shape's own frame. A miss is at `NEVER`."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import mujoco
from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Counter, Index, leave_unless, loop, repeat, when
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, holds
from abreast.jit.solo import Solo
from abreast.jit.values import Array, Condition, Scalar, less, maximum, minimum, where
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.spatial import cross, vector
from abreast.lanes.sensors.volumes import VOLUMES, pace_of
from abreast.scene.triangles import Forest, Nodes

_EDGE = 1e-6
"""A triangle grows by this share, so that no ray slips between two."""


def to_primitive(type_: mjtGeom, size: Array, start: Array, direction: Array) -> Scalar:
    """A ray from within a shape meets it on its way out. A plane is seen from above, within its size."""
    if type_ == mjtGeom.mjGEOM_PLANE:
        distance = start[2] / maximum(-direction[2], 1e-15)
        beyond = where(less(0.0, size[:2]), abs(start + distance * direction)[:2] - size[:2], 0.0)
        return where((direction[2] < -1e-15) & (distance >= 0) & (maximum(*beyond) <= 0), distance, NEVER)
    spans = [where(own[0] <= own[1], own, [NEVER, -NEVER]) for own in VOLUMES[type_](size, start, direction)]
    enters, leaves = functools.reduce(minimum, spans)[0], functools.reduce(maximum, spans)[1]
    return where(enters >= 0, enters, where(leaves >= 0, leaves, NEVER))


def _meets_box(middle: Array, half_size: Array, start: Array, pace: Array, most: Scalar) -> Condition:
    """Whether a ray meets an upright box within `most`. `pace` is what `pace_of` gives for its direction."""
    centres, reaches = (middle - start) * pace, half_size * abs(pace)
    enters = functools.reduce(maximum, centres - reaches, 0.0)
    return enters <= functools.reduce(minimum, centres + reaches, most)


@contextmanager
def items_met(
    node_at: Callable[[Count], Nodes], root: Count, start: Array, direction: Array, nearest: Variable
) -> Iterator[Index]:
    """Loops over the items in those leaves of a tree of boxes that any lane's ray meets before `nearest`."""
    pace = pace_of(direction)
    end = node_at(root).following
    at = Counter()
    at.value = root
    with repeat():
        number = at.value
        leave_unless(holds("slt", number, end))
        node = node_at(number)
        at.value = node.following
        with when(_meets_box(node.middle, node.half_size, start, pace, nearest.value)):
            at.value = number + 1
            with loop(node.items) as item:
                yield node.first + item


class Surfaces:
    """Searches the triangles of mesh and height field `geoms`. `roots` has each one's first node."""

    def __init__(self, model: mujoco.MjModel, geoms: Iterable[int]) -> None:
        forest = Forest(model, geoms)
        self.roots = forest.roots
        self._nodes = Constants.of_columns(forest.nodes)
        self._triangles = Constants.of_rows(forest.triangles.reshape(-1, 9))
        self._search = Solo(self._search_alone)

    def distance(self, root: Scalar, start: Array, direction: Array, most: Scalar) -> Scalar:
        """The distance to the nearest triangle, from either side, or `most` if that is less."""
        return self._search(True, most, root, start, direction, most)

    def _search_alone(self, root: Scalar, start: Array, direction: Array, most: Scalar) -> Scalar:
        nearest = Variable(most)
        with items_met(self._node, Index.of(root), start, direction, nearest) as item:
            corners = self._triangles[item].reshape(3, 3)
            nearest.value = minimum(to_triangle(corners, start, direction), nearest.value)
        return nearest.value

    def _node(self, number: Count) -> Nodes:
        middle, half_size, *links = self._nodes[number]
        return Nodes(middle, half_size, *map(Index.of, links))


def to_triangle(corners: Array, start: Array, direction: Array) -> Scalar:
    """The distance to a triangle from either side, by Möller and Trumbore's method."""
    (u, v), offset = corners[1:] - corners[0], start - corners[0]
    normal, swept = cross(u, v), cross(offset, direction)
    s, t, distance = vector(-(swept @ v), swept @ u, -(offset @ normal)) / (direction @ normal)
    return where((s >= -_EDGE) & (t >= -_EDGE) & (s + t <= 1 + _EDGE) & (distance >= 0), distance, NEVER)
