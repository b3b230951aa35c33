"""Gaussian elimination, from the last unknown to the first.

In that order a tree's mass matrix gains no entries, so its zeros fold away with no sparse format.
"""

from dataclasses import dataclass

from abreast.lanes.jit.values import Array, Scalar, is_zero, maximum
from abreast.lanes.spatial import TINY, join, zeros


@dataclass(frozen=True)
class Reduced:
    """A linear system from which the last unknowns have been eliminated."""

    matrix: Array
    rhs: Array
    work: Scalar
    """For a symmetric system, the eliminated unknowns' share of rhs . solution."""
    _substitutions: list[tuple[Scalar, Array]]

    def substitute(self, kept: Array) -> Array:
        """The eliminated unknowns, given the others."""
        solution = kept
        for constant, coefficients in reversed(self._substitutions):
            solution = join(solution, constant - coefficients @ solution)
        return solution[len(kept) :]


def eliminate(matrix: Array, rhs: Array, keep: int, symmetric: bool = True) -> Reduced:
    """Eliminates all but the first `keep` unknowns. Of a symmetric matrix, reads the lower triangle."""
    matrix, rhs = matrix.astype(object), rhs.astype(object)
    substitutions, work = [], 0.0
    for k in reversed(range(keep, len(rhs))):
        inverse = 1 / maximum(matrix[k, k], TINY)
        row, constant = matrix[k, :k] * inverse, rhs[k] * inverse
        for i, factor in enumerate(matrix[k, :k] if symmetric else matrix[:k, k]):
            if not is_zero(factor):
                end = i + 1 if symmetric else k
                matrix[i, :end] -= factor * row[:end]
                rhs[i] -= factor * constant
        work += rhs[k] * constant
        substitutions.append((constant, row))
    return Reduced(matrix[:keep, :keep], rhs[:keep], work, substitutions)


def solve(matrix: Array, rhs: Array, symmetric: bool = True) -> Array:
    return eliminate(matrix, rhs, 0, symmetric).substitute(zeros(0))
