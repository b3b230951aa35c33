"""A few constraints that join two bodies, as corrections to the articulated-body step.

Each adds `weight * outer(direction, direction)` to the Hessian. By Sherman and Morrison's formula,
that costs half a solve.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from abreast.jit.flow import Index, loop, when, while_below
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Scalar, maximum, where
from abreast.lanes.constraints.contacts import Contacts, Round
from abreast.lanes.core.spatial import TINY, dot, join, zeros

MOST = 12
"""A lane that may need more terms than this takes the dense step."""
_NEGLIGIBLE = 1e-5


class Term(NamedTuple):
    """A part of the Hessian of rank one: `weight * outer(direction, direction)`."""

    weight: Scalar
    direction: Array
    """Over the island's degrees of freedom."""


class Terms:
    """Each lane's own list of terms, packed from the first row on, so different contacts share a pass."""

    def __init__(self, size: int, kind: str) -> None:
        self.kind = kind
        self._count, self._rows = Variable(0.0), Buffer(MOST, 1 + size, kind)

    def append(self, term: Term) -> None:
        """Adds a term in the lanes where it has weight.

        Blending a few rows is quicker than a `Pile`'s scatter.
        """
        count = self._count.value
        has = (term.weight > 0) & (count < MOST)
        with while_below(where(has, count + 1, 0.0)) as (row, _):
            # Another lane may take the loop past this one's end, where it needs zeros.
            new = where(has & (row.real() <= count), join(*term), 0.0)
            self._rows[row] = where(row.real() < count, self._rows[row], new)
        self._count.value = where(has, count + 1, count)

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Term]]:
        """Loops over the terms, giving each with its number. A lane with fewer terms has zeros."""
        with while_below(self._count.value) as (row, _):
            values = self._rows[row]
            yield row, Term(values[0], values[1:])


def coupling_terms(contacts: Contacts, known: list[Term], round_: Round) -> Terms:
    """The `known` terms, followed by those of the contacts between moving bodies."""
    terms = Terms(contacts.island.nv, round_.kind)
    for term in known:
        terms.append(term._replace(weight=where(round_.lanes, term.weight, 0.0)))
    for coupled in contacts.coupled_lists:
        parts = Buffer(coupled.condim, 1 + coupled.condim, round_.kind)
        with coupled.each_pressing(round_.lanes) as (row, contact, cone):
            for i, part in enumerate(_rank_ones(coupled.linearise(row, cone, round_)[1])):
                parts[i] = part
            own = contact.jacobian(coupled.condim)
            other = contact.seen_by_other().jacobian(coupled.condim)
            with loop(coupled.condim) as part_number:
                weight, along = parts[part_number][0], parts[part_number][1:]
                with when(weight > 0):
                    direction = contacts.joint_forces(contact, along @ own, along @ other, round_.kind)
                    terms.append(Term(weight, direction))
    return terms


def _rank_ones(hessian: Array) -> list[Array]:
    """A weight and a direction for each, by elimination. A singular matrix leaves only rounding."""
    rest, parts = hessian, []
    for k in range(len(hessian)):
        counts = rest[k, k] > _NEGLIGIBLE * hessian[k, k]
        direction = join(zeros(k), 1.0, where(counts, rest[k, k + 1 :] / maximum(rest[k, k], TINY), 0.0))
        parts.append(join(weight := where(counts, rest[k, k], 0.0), direction))
        rest = rest - np.outer(weight * direction, direction)
    return parts


def corrected(solution: Array, inverse: Array, terms: Terms, inwards: Callable[[Array], Array]) -> Array:
    """The solution of a diagonal system with the terms. `inwards` takes a direction to its unknowns."""
    size, result = len(solution), Variable(solution, terms.kind)
    earlier = Buffer(MOST, 1 + size, terms.kind)
    with terms.each() as (row, (weight, on_joints)):
        direction = inwards(on_joints)
        response = Variable(direction * inverse, terms.kind)
        with loop(row) as before:
            gain, other = earlier[before][0], earlier[before][1:]
            response.value -= other * (gain * dot(direction, other))
        gain = weight / (1 + weight * maximum(dot(direction, response.value), 0.0))
        earlier[row] = join(gain, response.value)
        result.value -= response.value * (gain * dot(direction, result.value))
    return result.value
