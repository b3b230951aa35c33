"""Many static boxes, sorted into the squares of a grid, so that a shape meets only those around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import mujoco
import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import when, while_below
from abreast.jit.memory import Variable
from abreast.jit.pile import Pile
from abreast.jit.values import (
    Array,
    Condition,
    Scalar,
    clip,
    double,
    floor,
    maximum,
    minimum,
    sign,
    single,
    where,
)
from abreast.lanes.collision.solids import NEVER, Solid
from abreast.lanes.core.spatial import vector
from abreast.scene.scenery import placements

_MOST_SQUARES = 2**20
_PADDING = 1e-3
"""Around each box's bounds, which are in float32."""


class _Square(NamedTuple):
    top: Any
    first: Any
    length: Any


class _Bounds(NamedTuple):
    low: Array
    high: Array
    first: Array
    """Its first square."""


class _Box(NamedTuple):
    pos: Array
    remainder: Array
    """What float32 rounds off `pos`."""
    rot: Array
    size: Array
    geom: Any


class BoxGrid:
    """The static boxes `geoms`, listed by the squares of the ground that they cover."""

    def __init__(self, model: mujoco.MjModel, geoms: np.ndarray) -> None:
        pos, rot, size = (values[geoms] for values in (*placements(model), model.geom_size))
        reach = (np.abs(rot) @ size[:, :, None])[:, :, 0] + _PADDING
        low, high = (pos - reach).astype(np.float32), (pos + reach).astype(np.float32)
        self._corner, extent = low[:, :2].min(0), high[:, :2].max(0) - low[:, :2].min(0)
        finest = max(np.sqrt(extent.prod() / _MOST_SQUARES), extent.max() / _MOST_SQUARES)
        self._pitch = float(max(np.median(reach[:, :2].min(1)), finest))
        self._shape = (extent // self._pitch).astype(int) + 1

        first, last = (((xy - self._corner) // self._pitch).astype(int) for xy in (low[:, :2], high[:, :2]))
        last = np.minimum(last, self._shape - 1)
        covered = [
            np.add.outer(np.arange(a[0], b[0] + 1) * self._shape[1], np.arange(a[1], b[1] + 1)).ravel()
            for a, b in zip(first, last, strict=True)
        ]
        squares = np.concatenate(covered)
        boxes = np.repeat(np.arange(len(geoms)), list(map(len, covered)))[squares.argsort(kind="stable")]
        lengths = np.bincount(squares, minlength=self._shape.prod())
        tops = np.full(self._shape.prod(), -NEVER)
        np.maximum.at(tops, np.sort(squares), high[boxes, 2])
        self._most, self._count = int(lengths.max()), len(geoms)
        self._squares = Constants.of_columns(_Square(tops, lengths.cumsum() - lengths, lengths))
        self._listed = Constants.of_rows(boxes[:, None])
        self._bounds = Constants.of_columns(_Bounds(low, high, first))
        rounded = pos.astype(np.float32)
        self._boxes = Constants.of_columns(_Box(rounded, pos - rounded, rot, size, geoms))

    def most_near(self, radius: float) -> int:
        """A bound on the boxes that `near` gives for a shape of this radius."""
        return min(self._count, self._most * int(2 * radius / self._pitch + 2) ** 2)

    @contextmanager
    def near(
        self, low: Array, high: Array, origin: Array, most: int
    ) -> Iterator[tuple[Condition, Solid, Scalar]]:
        """Loops over the boxes whose bounds meet these. Gives the lanes that have one, it, and its geom."""
        low, high, found = single(origin + low), single(origin + high), Pile(0.0, most)
        first = self._place(low)
        rows, columns = self._place(high) - first + 1
        with while_below(rows) as (x, in_rows), while_below(where(in_rows, columns, 0.0)) as (y, has):
            place = first + vector(x.real(), y.real())
            square = self._square(place)
            with (
                when(is_low := has & (low[2] <= square.top)),
                self._listed_in(square, is_low) as (listed, box),
            ):
                bounds = self._bounds.at(box)
                gaps = maximum(bounds.low - high, low - bounds.high)
                # A box is listed in each of its squares, and counts in the first that the shape shares.
                elsewhere = maximum(*(place - maximum(bounds.first, first)))
                found.append(box, listed & (maximum(maximum(*gaps[:2]), maximum(gaps[2], elsewhere)) <= 0))
        with found.each() as (_, has, box):
            own = self._boxes.at(box)
            yield has, Solid(single(double(own.pos) - origin + own.remainder), own.rot, own.size), own.geom

    def height(self, xy: Array) -> Scalar:
        """The height of the highest box over `xy`, or minus `NEVER` if there is none."""
        place = self._place(xy)
        highest = Variable(-NEVER)
        with self._listed_in(self._square(place), True) as (listed, number):
            box = self._boxes.at(number)
            start, up = (xy - box.pos[:2]) @ box.rot[:2], box.rot[2]
            pace, ahead = 1 / maximum(abs(up), 1e-9), start * sign(up)
            enters, leaves = (-box.size - ahead) * pace, (box.size - ahead) * pace
            bottom, top = maximum(maximum(*enters[:2]), enters[2]), minimum(minimum(*leaves[:2]), leaves[2])
            highest.value = where(
                listed & (bottom <= top), maximum(highest.value, box.pos[2] + top), highest.value
            )
        return highest.value

    def _place(self, point: Array) -> Array:
        """The row and the column of the square under a point, or of the nearest."""
        return clip(floor((point[:2] - self._corner) / self._pitch), 0.0, self._shape - 1.0)

    def _square(self, place: Array) -> _Square:
        return self._squares.at(place[0] * self._shape[1] + place[1])

    @contextmanager
    def _listed_in(self, square: _Square, lanes: Condition) -> Iterator[tuple[Condition, Scalar]]:
        with while_below(where(lanes, square.length, 0.0)) as (i, listed):
            yield listed, self._listed.at(square.first + i.real())[0]
