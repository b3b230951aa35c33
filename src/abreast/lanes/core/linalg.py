"""Gaussian elimination, from the last unknown to the first.

In that order a tree's mass matrix gains no entries, so its zeros fold away with no sparse format.
"""

from typing import NamedTuple

import numpy as np

from abreast.jit.values import Array, Scalar, is_zero, maximum
from abreast.lanes.core.spatial import TINY, cross, join, vector, zeros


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

    @property
    def inverse(self) -> Array:
        """One over each eliminated unknown's diagonal entry."""
        return vector(*(pivot.inverse for pivot in reversed(self.pivots)))

    def reduce(self, rhs: Array) -> tuple[Array, Array]:
        """The right-hand side that is left for the others, and each eliminated unknown's own."""
        own = zeros(0)
        for pivot in self.pivots:
            own, rhs = join(rhs[-1], own), rhs[:-1] - pivot.column * rhs[-1]
        return rhs, own

    def substitute(self, constants: Array, kept: Array) -> Array:
        """The eliminated unknowns, given the others. `constants` are their own sides times `inverse`."""
        solution = kept
        for constant, pivot in zip(constants, self.pivots[::-1], strict=True):
            solution = join(solution, constant - pivot.row @ solution)
        return solution[len(kept) :]

    def solve(self, rhs: Array) -> Array:
        """The x for which the whole matrix times x is `rhs`, if no unknown was kept."""
        return self.substitute(self.reduce(rhs)[1] * self.inverse, zeros(0))


def eliminate(matrix: Array, keep: int = 0, symmetric: bool = True) -> Reduced:
    """Eliminates all but the first `keep` unknowns. Of a symmetric matrix, reads the lower triangle.

    No rows are exchanged, so the matrix must be positive definite.
    """
    matrix, pivots = matrix.astype(object), []
    for k in reversed(range(keep, len(matrix))):
        inverse = 1 / maximum(matrix[k, k], TINY)
        column = matrix[k, :k] if symmetric else matrix[:k, k]
        pivots.append(Pivot(inverse, matrix[k, :k] * inverse, column * inverse))
        for i, factor in enumerate(column):
            if not is_zero(factor):
                end = i + 1 if symmetric else k
                matrix[i, :end] -= factor * pivots[-1].row[:end]
    return Reduced(matrix[:keep, :keep], pivots)


def solve_free_body(matrix: Array, rhs: Array) -> Array:
    """Solves for a free body's three shifts and three turns, where only the shifts' block is definite.

    Gyroscopic terms give the turns pivots of either sign, or of zero, so those are left to Cramer's rule.
    """
    turns = eliminate(matrix[::-1, ::-1], keep=3, symmetric=False)
    torque, force = turns.reduce(rhs[::-1])
    scale = 1 / np.trace(turns.matrix)  # A small body's determinant would underflow.
    x, y, z = turns.matrix.T * scale
    adjugate = np.array([cross(y, z), cross(z, x), cross(x, y)])
    turn = adjugate @ torque * (scale / (adjugate[0] @ x))
    return join(turn, turns.substitute(force * turns.inverse, turn))[::-1]
