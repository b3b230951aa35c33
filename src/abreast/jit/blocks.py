"""A table that one lane alone reads several rows of at a time, in its spare vector registers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from abreast.jit.constants import declared
from abreast.jit.flow import Index, loop, splat
from abreast.jit.memory import Variable
from abreast.jit.trace import current
from abreast.jit.values import Array, Real, Scalar, maximum, operand, where

BLOCK = 4
"""How many rows lie side by side."""


class Blocks:
    """Rows of plain numbers, in blocks of `BLOCK`. Use it only within a `Solo`."""

    def __init__(self, table: np.ndarray) -> None:
        self._columns = table.shape[1]
        self._name = declared(table.reshape(-1, BLOCK, self._columns).transpose(0, 2, 1))

    def prefetch(self, block: Scalar) -> None:
        """Has a block fetched from memory while other work goes on."""
        current().prefetch(self._address(Index.of(block), 0))

    def best(self, first: Scalar, count: Scalar, score: Callable[[Array, Array], Any], given: Array) -> Array:
        """The row with the highest `score(row, given)`, among `count` blocks from the `first`."""
        trace = current()
        kind = current().real
        start = Index.of(first)
        blocks = Index.of(count)
        scalars = [trace.first_lane(operand(x, kind), kind) for x in given]
        with trace.widened(BLOCK):
            wide = np.array([splat(x, kind) for x in scalars], object)
            highest, winner = Variable(-np.inf), Variable(0.0)
            with loop(blocks) as i:
                own = score(
                    np.array([self._load(i + start, column) for column in range(self._columns)]), wide
                )
                winner.value = where(own > highest.value, i.real(), winner.value)
                highest.value = maximum(own, highest.value)
            bests = [(_in_lane(highest, k), _in_lane(winner, k)) for k in range(BLOCK)]
        # Each place in a block now has its highest score, and the block of that. They meet in pairs.
        rivals = [
            np.array([splat(top, kind), splat(block, kind), float(place)], object)
            for place, (top, block) in enumerate(bests)
        ]
        while len(rivals) > 1:
            rivals = [where(b[0] > a[0], b, a) for a, b in zip(rivals[::2], rivals[1::2], strict=True)]
        _, block, place = rivals[0]
        return np.array(
            [self._load(Index.of(block) + start, column, Index.of(place)) for column in range(self._columns)]
        )

    def _address(self, block: Index | int, column: int, place: Index | int = 0) -> str:
        layout = f"[{self._columns} x [{BLOCK} x {current().real}]]"
        return current().pure(
            f"getelementptr inbounds {layout}, ptr {self._name}, i64 {block}, i64 {column}, i64 {place}"
        )

    def _load(self, block: Index | int, column: int, place: Index | int = 0) -> Real:
        trace = current()
        return Real(
            trace.value(f"load {trace.vector(trace.real)}, ptr {self._address(block, column, place)}"),
            trace.real,
        )


def _in_lane(variable: Variable, lane: int) -> str:
    trace = current()
    return trace.pure(f"extractelement {trace.vector(trace.real)} {variable.value.name}, i64 {lane}")
