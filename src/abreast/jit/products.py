"""The product of two matrices, with the result's columns along the lanes.

    out[i, j] = initial[i, j] + sum over k of a[i, k] * b[k, j]

A block of `out` stays in registers for the whole sum. Each k then loads a few vectors of `b` and a few single
elements of `a`, and multiplies every one of those with every one of these, so arithmetic outweighs loading.
Since `a` is read an element at a time, it may lie in memory either way round.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from abreast.jit.codegen import Target
from abreast.jit.flow import loop
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, Pointer, in_blocks
from abreast.jit.trace import current

_BLOCK_ROWS = {32: {1: 12, 2: 12, 3: 8, 4: 6}, 16: {1: 12, 2: 6, 3: 4}}
"""For a count of registers, and a block's width in vectors, its rows. `b` and `a` get the other registers."""
ROWS = 24
"""Every block's rows divide this, so a multiple of it leaves no smaller block over."""
_PIECE_ROWS = 8 * ROWS
_PIECE_DEPTH = 256
_FAR_APART = 768
"""Rows of `b` that are so many floats apart take nearly a page each."""


class Matrix(NamedTuple):
    """Floats in memory. The steps are how far apart two rows are, and two columns."""

    start: Pointer
    row_step: int
    column_step: int = 1

    def at(self, row: Count, column: Count = 0) -> Pointer:
        """The address of an element."""
        return self.start + row * self.row_step + column * self.column_step

    def corner(self, row: Count, column: Count) -> Matrix:
        """The part that starts at an element."""
        return self._replace(start=self.at(row, column))

    def transposed(self) -> Matrix:
        """The same memory, with rows for columns."""
        return Matrix(self.start, self.column_step, self.row_step)


def vector_registers(target: Target) -> int:
    """How many vectors the CPU holds at once: 32 with AVX-512 or NEON, and 16 with AVX or SSE."""
    return 16 if target.triple.startswith("x86_64") and target.width < 16 else 32


def multiply(
    out: Matrix, a: Matrix, b: Matrix, initial: Matrix | None, shape: tuple[int, int, int], registers: int
) -> None:
    """Traces `out = initial + a @ b`. `shape` has the rows of `a`, its columns, and the columns of `b`.

    The rows of `out`, `b` and `initial` are contiguous, and padded to whole vectors. `initial` may be `out`.
    """
    rows, depth, columns = shape
    # All of `b` passes by a piece of `a`, so that piece has to fit in the core's own cache.
    for row, piece_rows in in_blocks(rows, _PIECE_ROWS):
        piece = out.corner(row, 0)
        so_far = initial.corner(row, 0) if initial else None
        first = (depth - 1) % _PIECE_DEPTH + 1
        _multiply_piece(piece, a.corner(row, 0), b, so_far, (piece_rows, first, columns), registers)
        for done, size in in_blocks(depth - first, _PIECE_DEPTH):
            k = done + first
            _multiply_piece(
                piece, a.corner(row, k), b.corner(k, 0), piece, (piece_rows, size, columns), registers
            )


def _multiply_piece(
    out: Matrix, a: Matrix, b: Matrix, initial: Matrix | None, shape: tuple[int, int, int], registers: int
) -> None:
    rows, depth, columns = shape
    width = current().width
    vectors = -(-columns // width)
    heights = _BLOCK_ROWS[registers]
    # The widest block that fits evenly. A single vector would need a load for each product.
    even = [size for size in heights if vectors % size == 0 and size > 1]
    for vector, block_vectors in in_blocks(vectors, max(even or heights)):
        column = vector * width
        panel = b.corner(0, column)
        if b.row_step >= _FAR_APART:
            panel = _packed(panel, depth, block_vectors * width)
        for row, block_rows in in_blocks(rows, heights[block_vectors]):
            _multiply_block(
                out.corner(row, column),
                a.corner(row, 0),
                panel,
                initial.corner(row, column) if initial else None,
                (block_rows, depth, block_vectors * width),
            )


def _packed(matrix: Matrix, rows: int, columns: int) -> Matrix:
    """A copy with no gaps between its rows. It takes fewer pages, and the CPU sees what to fetch next."""
    copy = Matrix(Pointer.scratch(rows * columns), columns)
    with loop(rows) as row:
        for column in range(0, columns, current().width):
            copy.at(row, column).store(matrix.at(row, column).load())
    return copy


def _multiply_block(
    out: Matrix, a: Matrix, b: Matrix, initial: Matrix | None, shape: tuple[int, int, int]
) -> None:
    rows = range(shape[0])
    columns = range(0, shape[2], current().width)
    cells = itertools.product(rows, columns)
    sums = {cell: Variable(initial.at(*cell).load() if initial else 0.0) for cell in cells}
    with loop(shape[1]) as k:
        vectors = {column: b.at(k, column).load() for column in columns}
        for row in rows:
            factor = a.corner(0, k).at(row).broadcast()
            for column in columns:
                sums[row, column].value += factor * vectors[column]
    for cell, total in sums.items():
        out.at(*cell).store(total.value)
