"""A height field, which is a prism under each triangle. A shape meets only those within its bounds."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import when, while_below
from abreast.jit.memory import Variable
from abreast.jit.pile import Pile
from abreast.jit.values import Array, Condition, Scalar, clip, floor, maximum, minimum, single, where
from abreast.lanes.collision.convex import ConvexCollider
from abreast.lanes.collision.prisms import Side, smoothed, sphere_prism
from abreast.lanes.collision.shapes import Convex, Prism, Sphere
from abreast.lanes.collision.solids import NEVER, Query, Touch, choose
from abreast.lanes.core.spatial import cross, join, unit, vector, zeros

MOST_POINTS = mujoco.mjMAXCONPAIR
_MOST_PRISMS = 1024
_BLOCK = 4
"""Cells a side. One look at a block tells that a small shape is clear of it."""
_Z = np.eye(3)[2]


class _Window(NamedTuple):
    """The cells under a shape."""

    first: Array
    corner: Array
    """Where the first is, at height zero."""


class HeightField:
    """A height field geom.

    Places are along its own axes; `origin`, in double precision, is what a shape's is about.
    """

    def __init__(self, model: mujoco.MjModel, geom: int) -> None:
        field = model.hfield(model.geom_dataid[geom])
        self._half, self._bottom = field.size[:2], -field.size[3]
        self._cells = np.array(field.data.shape[::-1]) - 1
        self._pitch = 2 * self._half / self._cells
        heights = field.data.astype(float) * field.size[2]
        self._heights = Constants.of_rows(heights.reshape(-1, 1))
        self._tops = Constants.of_rows(_block_tops(heights).reshape(-1, 1))

    def height(self, xy: Array) -> Scalar:
        """The height of the surface over `xy`, or minus `NEVER` beside the field."""
        place = (xy + self._half) / self._pitch
        cell = clip(floor(place), 0.0, self._cells - 1.0)
        (x, y), start, end = place - cell, self._node(cell), self._node(cell + 1)
        side = self._node(cell + where(x > y, [1.0, 0.0], [0.0, 1.0]))
        height = start + (side - start) * maximum(x, y) + (end - side) * minimum(x, y)
        return where(self.spans(xy), height, -NEVER)

    def spans(self, xy: Array) -> Condition:
        """Whether `xy` lies within the field's outline."""
        return maximum(*(abs(xy) - self._half)) <= 0

    def touches(
        self, shape: Convex, radius: Scalar, origin: Array, reach: Scalar, search: ConvexCollider
    ) -> Iterator[Touch]:
        """The contacts of a shape that are no further apart than `reach`. `radius` bounds its size."""
        low, high = shape.bounds()
        low, high = low - reach, high + reach
        first = self._cell(origin[:2] + low[:2])
        stop = self._cell(origin[:2] + high[:2], further=1)
        block, is_small = floor(first / _BLOCK), maximum(*(stop - first)) <= _BLOCK
        [top] = self._tops.at(block[1] * (self._cells[0] // _BLOCK + 1) + block[0])
        with when(near := where(is_small, top, NEVER) >= single(origin[2] + low[2])):
            window = _Window(first, single(join(first * self._pitch - self._half, 0.0) - origin))
            prisms, (columns, rows) = Pile(zeros(3), _MOST_PRISMS), where(near, stop - first, 0.0)
            with while_below(rows) as (y, in_rows), while_below(where(in_rows, columns, 0.0)) as (x, has):
                for lower in (0.0, 1.0):
                    a, b, c = (self._vertex(window, node) for node in _triangle(x.real(), y.real(), lower))
                    up = unit(cross(b - a, c - a), _Z)
                    is_low = low[2] <= maximum(a[2], maximum(b[2], c[2]))
                    with when(may_touch := has & is_low & (-shape.extent(-up) - reach <= a @ up)):
                        prisms.append(vector(x.real(), y.real(), lower), may_touch)

            found = Pile(Touch(0.0, zeros(3), zeros(3)), MOST_POINTS)
            with prisms.each() as (_, has, (x, y, lower)):
                nodes = _triangle(x, y, lower)
                top = np.array([self._vertex(window, node) for node in nodes])
                prism = Prism.under(top, single(self._bottom - origin[2]), search.hulls)
                if type(shape) is Sphere:
                    touch = sphere_prism(prism, shape)
                else:
                    touch, _ = search.deepest(prism, shape, Query(reach, has))
                with when(touching := has & (touch.distance <= reach)):
                    # The third corner of the triangle across each side.
                    beyond = nodes + np.roll(nodes, -1, 0) - np.roll(nodes, 1, 0)
                    sides = [Side(self._vertex(window, node), self._holds(first + node)) for node in beyond]
                    touch = smoothed(touch, prism, sides, shape, reach)
                    features = np.array([prism.feature(touch.normal), shape.feature(-touch.normal)])
                    for own in search.spread(prism, shape, touch, features, Query(reach, touching)):
                        _merge(found, own, radius / 1000, touching & (own.distance <= reach))
            with found.each() as (_, has, touch):
                yield touch.only_if(has)

    def _cell(self, xy: Array, further: int = 0) -> Array:
        """The column and the row of the cell under `xy`, or so many `further`, up to one past the last."""
        return single(clip(floor((xy + self._half) / self._pitch) + further, 0.0, self._cells * 1.0))

    def _vertex(self, window: _Window, node: Array) -> Array:
        return window.corner + join(node * self._pitch, self._node(window.first + node))

    def _holds(self, place: Array) -> Condition:
        return maximum(*abs(place - self._cells / 2) - self._cells / 2) <= 0

    def _node(self, place: Array) -> Scalar:
        return self._heights.at(place[1] * (self._cells[0] + 1.0) + place[0])[0]


def _block_tops(heights: np.ndarray) -> np.ndarray:
    """For each block of cells, the highest node in it and in the blocks that follow it."""
    padded = np.pad(heights, (0, 2 * _BLOCK), constant_values=-NEVER)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * _BLOCK + 1,) * 2)
    return windows[::_BLOCK, ::_BLOCK].max((2, 3))


def _triangle(x: Scalar, y: Scalar, lower: Scalar) -> Array:
    """The nodes of one half of a cell, anticlockwise."""
    return vector([x, y], [x + 1, y + 1 - lower], [x + lower, y + 1])


def _merge(found: Pile, touch: Touch, within: Scalar, lanes: Condition) -> None:
    """Prisms that share a corner or a side give much the same contact there, and the deeper one counts."""
    is_new = Variable(where(lanes, 1.0, 0.0))
    with found.each() as (row, has, old):
        is_same = (
            has & (is_new.value > 0) & ((touch.pos - old.pos) @ (touch.pos - old.pos) <= within * within)
        )
        deeper = is_same & (touch.distance < old.distance)
        found[row] = choose(deeper, touch._replace(rank=old.rank), old)
        is_new.value = where(is_same, 0.0, is_new.value)
    found.append(touch._replace(rank=found.count), is_new.value > 0)
