"""The Newton step in double precision, for any number of constraints that join two bodies.

The Hessian is a dense matrix in memory, and loops at run time fill it and solve it.
"""

import numpy as np

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Scalar, double, maximum, where
from abreast.lanes.constraints.contacts import Contacts, Round
from abreast.lanes.core.spatial import TINY
from abreast.lanes.smooth.dynamics import mass_matrix
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.loads import Loads

_BLOCK = 4
"""Rows are worked in blocks of this many entries. What lands above the diagonal is never used."""


class System:
    """The lower triangle of a symmetric matrix, and a right-hand side."""

    def __init__(self, matrix: Array, rhs: Array) -> None:
        self._size, self._stride = len(rhs), -(-len(rhs) // _BLOCK) * _BLOCK
        self._entries, self._rhs = (
            Buffer(self._size * self._stride, 1, "double"),
            Buffer(self._size, 1, "double"),
        )
        self._blocks = self._entries.in_rows_of(_BLOCK)
        for i, row in enumerate(matrix):
            for j in range((i // _BLOCK + 1) * _BLOCK):
                self._entries[i * self._stride + j] = [row[j] if j <= i else 0.0]
            self._rhs[i] = [rhs[i]]

    def add(self, i: Index | int, j: Index | int, value: Scalar) -> None:
        """Adds to the matrix's entry in row `i` and column `j`, where `j` is at most `i`."""
        self._entries[i * self._stride + j] += value

    def solve(self) -> tuple[Array, Scalar]:
        """The solution, and its product with the right-hand side.

        As in `linalg`, the last unknown goes first, so that most of a tree's zeros stay and are skipped.
        """
        entries, rhs, stride, blocks = self._entries, self._rhs, self._stride, self._stride // _BLOCK
        work = Variable(0.0)
        with loop(self._size) as count:
            k = self._size - 1 - count
            inverse, own = 1 / maximum(entries[k * stride + k][0], TINY), rhs[k][0]
            with loop(k) as back:
                i = k - 1 - back
                factor = entries[k * stride + i][0] * inverse
                with when(abs(factor) > 0):
                    with loop(i // _BLOCK + 1) as block:
                        self._blocks[i * blocks + block] -= factor * self._blocks[k * blocks + block]
                    rhs[i] -= factor * own
                entries[k * stride + i] = [factor]
            rhs[k] = [own * inverse]
            work.value += own * own * inverse
        with loop(self._size) as k, loop(k) as i:
            rhs[k] -= entries[k * stride + i][0] * rhs[i][0]
        return np.array([rhs[i][0] for i in range(self._size)]), work.value


def newton_step(
    state: Kinematics,
    inertias: Array,
    contacts: Contacts,
    loads: Loads,
    stiffness: Array,
    force: Array,
    round_: Round,
) -> tuple[Array, Scalar]:
    """The change in the island's `qacc`, and the decrement. `stiffness` and `force` are on the joints."""
    dofs, heavier = contacts.island.dofs, inertias + [loads.stiffness(body) for body in range(len(inertias))]
    hessian, gradient = (
        mass_matrix(state, heavier) + stiffness,
        force + state.generalised(loads.wrenches(len(inertias))),
    )
    system = System(hessian[dofs, dofs], gradient[dofs])
    # A contact between two bodies involves only the joints on the path from one to the other.
    for coupled in (own for own in contacts.lists if own.against):
        columns = Buffer(dofs.stop - dofs.start, coupled.condim, "double")
        with coupled.each() as (row, contact, cone), when(coupled.pressing(row, round_) > 0):
            _, rates = coupled.linearise(row, cone, round_)
            own, other = (
                contact.jacobian(coupled.condim),
                contact.seen_by_other().jacobian(coupled.condim),
            )
            with contacts.path_of(contact) as (place, i, side, axis):
                column = columns[place] = where(side > 0, own, -other) @ double(axis)
                weighted = rates @ column
                with contacts.path_of(contact, place + 1) as (earlier, j, _, _):
                    system.add(i, j, weighted @ columns[earlier])
    return system.solve()
