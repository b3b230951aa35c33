"""A symmetric system in memory, which loops at run time fill and solve. Its zeros are found and skipped."""

import numpy as np

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer, Indices, Variable
from abreast.jit.trace import current
from abreast.jit.values import Array, Scalar, is_zero, maximum
from abreast.lanes.core.spatial import TINY, dot, zeros


class System:
    """The lower triangle of a matrix, and a right-hand side.

    Rows are worked in blocks that fit the registers. What lands above the diagonal is never used.
    """

    def __init__(self, size: int, kind: str) -> None:
        self._size, self._kind = size, kind
        self._block = 8 if kind == current().real and size > 8 else 4
        self._padded = -(-size // 8) * 8
        # An odd length keeps a column from falling into one set of the cache.
        self._stride = self._padded + 1
        self._entries, self.rhs = Buffer(size * self._stride, 1, kind), Buffer(size, 1, kind)

    def start_as(self, other: "System | None", rhs: Array) -> None:
        """Takes another's matrix, or zeros."""
        with loop(self._size) as row, loop(row // self._block + 1) as block:
            place = row * self._stride + block * self._block
            self._entries.write(
                place, other._entries.read(place, self._block) if other else zeros(self._block)
            )
        self.rhs.write(0, rhs)

    def add(self, i: Index | int, j: Index | int, value: Scalar) -> None:
        """Adds to the matrix's entry in row `i` and column `j`, where `j` is at most `i`."""
        self._entries[i * self._stride + j] += value

    def add_matrix(self, matrix: Array) -> None:
        """Adds a symmetric matrix. Those of its entries that are known to be zero cost nothing."""
        for i, j in zip(*np.tril_indices(self._size), strict=True):
            if not is_zero(matrix[i, j]):
                self.add(int(i), int(j), matrix[i, j])

    def solve(self) -> tuple[Array, Scalar]:
        """The solution, and its product with the right-hand side.

        As in `linalg`, the last unknown goes first, so that most of a tree's zeros stay. Each row gathers
        what the later ones do to it, so it is written only once.
        """
        entries, rhs, size, width = self._entries, self.rhs, self._size, self._block
        inverses, work = Buffer(size, 1, self._kind), Variable(0.0, self._kind)
        with loop(size) as count:
            k = size - 1 - count
            starts, factors, own = Indices(size), Buffer(size, 1, self._kind), Variable(rhs[k][0])
            with loop(count) as past:
                later = k + 1 + past
                with when(abs(entry := entries[later * self._stride + k][0]) > 0):
                    [factor] = factors[starts.count] = entry * inverses[later]
                    starts.append(later * self._stride)
                    own.value -= factor * rhs[later][0]
            with loop(k // width + 1) as block:
                values = Variable(entries.read(k * self._stride + block * width, width))
                with loop(starts.count) as place:
                    values.value -= factors[place] * entries.read(starts[place] + block * width, width)
                entries.write(k * self._stride + block * width, values.value)
            [inverse] = inverses[k] = [1 / maximum(entries[k * self._stride + k][0], TINY)]
            rhs[k] = [own.value]
            work.value += own.value * own.value * inverse

        solution = Buffer(self._padded, 1, self._kind)
        solution.write(0, zeros(self._padded))
        with loop(size) as k:
            rest = Variable(rhs[k][0])
            with loop((k + (width - 1)) // width) as block:
                row = entries.read(k * self._stride + block * width, width)
                rest.value -= dot(row, solution.read(block * width, width))
            solution[k] = rest.value * inverses[k]
        return np.array(solution.read(0, size)), work.value
