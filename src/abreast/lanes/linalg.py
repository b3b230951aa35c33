"""Gaussian elimination, from the last unknown to the first.

In that order a tree's mass matrix gains no entries, so its zeros fold away with no sparse format.
"""

from typing import NamedTuple

from abreast.lanes.jit.values import Array, Scalar, is_zero, maximum
from abreast.lanes.spatial import TINY, join, zeros


class Pivot(NamedTuple):
    """One unknown's row and column, over the unknowns before it, both divided by its diagonal entry."""

    inverse: Scalar
    row: Array
    column: Array


class Reduced(NamedTuple):
    """A matrix from which the last unknowns have been eliminated."""

    matrix: Array
    pivots: list[Pivot]
    """The last unknown's first."""

    def reduce(self, rhs: Array) -> tuple[Array, list[Scalar], Scalar]:
        """The `rhs` that is left, what `substitute` needs, and the eliminated share of rhs . solution."""
        constants, work = [], 0.0
        for pivot in self.pivots:
            own, rhs = rhs[-1], rhs[:-1] - pivot.column * rhs[-1]
            constants.append(own * pivot.inverse)
            work += own * constants[-1]
        return rhs, constants, work

    def substitute(self, constants: list[Scalar], kept: Array) -> Array:
        """The eliminated unknowns, given the others."""
        solution = kept
        for constant, pivot in zip(constants[::-1], self.pivots[::-1], strict=True):
            solution = join(solution, constant - pivot.row @ solution)
        return solution[len(kept) :]


def eliminate(matrix: Array, keep: int, symmetric: bool = True) -> Reduced:
    """Eliminates all but the first `keep` unknowns. Of a symmetric matrix, reads the lower triangle."""
    matrix, pivots = matrix.astype(object), []
    for k in reversed(range(keep, len(matrix))):
        inverse, column = 1 / maximum(matrix[k, k], TINY), matrix[k, :k] if symmetric else matrix[:k, k]
        pivots.append(Pivot(inverse, matrix[k, :k] * inverse, column * inverse))
        for i, factor in enumerate(column):
            if not is_zero(factor):
                end = i + 1 if symmetric else k
                matrix[i, :end] -= factor * pivots[-1].row[:end]
    return Reduced(matrix[:keep, :keep], pivots)


def solve(matrix: Array, rhs: Array, symmetric: bool = True) -> Array:
    reduced = eliminate(matrix, 0, symmetric)
    return reduced.substitute(reduced.reduce(rhs.astype(object))[1], zeros(0))
