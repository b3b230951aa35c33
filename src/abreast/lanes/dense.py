"""The Newton step when constraints join two bodies, which the articulated-body algorithm cannot take.

The Hessian is then a dense matrix in memory, and loops at run time fill it and solve it.
"""

from typing import NamedTuple

import numpy as np

from abreast.lanes.contacts import Contacts, Loads
from abreast.lanes.dynamics import mass_matrix
from abreast.lanes.jit.flow import Index, loop, when
from abreast.lanes.jit.memory import Buffer, Lookup, Variable
from abreast.lanes.jit.values import Array, Condition, Scalar, maximum, where
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.spatial import TINY, zeros

_BLOCK = 4
"""Rows are worked in blocks of this many entries. What lands above the diagonal is never used."""


class System:
    """The lower triangle of a symmetric matrix, and a right-hand side."""

    def __init__(self, matrix: Array, rhs: Array, kind: str) -> None:
        self._size, self._stride = len(rhs), -(-len(rhs) // _BLOCK) * _BLOCK
        self._entries, self._rhs = Buffer(self._size * self._stride, 1, kind), Buffer(self._size, 1, kind)
        self._blocks = self._entries.in_rows_of(_BLOCK)
        for i, row in enumerate(matrix):
            for j in range((i // _BLOCK + 1) * _BLOCK):
                self._entries[i * self._stride + j] = [row[j] if j <= i else 0.0]
            self._rhs[i] = [rhs[i]]

    def add(self, i: Index | int, j: Index | int, value: Scalar) -> None:
        self._entries[i * self._stride + j] += value

    def add_to_rhs(self, i: Index | int, value: Scalar) -> None:
        self._rhs[i] += value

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


def dense_step(
    state: Kinematics,
    inertias: Array,
    contacts: Contacts,
    loads: Loads,
    stiffness: Array,
    force: Array,
    lanes: Condition,
) -> tuple[Array, Scalar]:
    """The change in the island's `qacc`, and the decrement. `stiffness` and `force` are on the joints."""
    dofs, wrenches, heavier = contacts.island.dofs, zeros(state.model.nbody, 6), inertias.copy()
    for body in contacts.bodies:
        wrenches[body], extra = loads.on(body)
        heavier[body] += extra
    hessian, gradient = mass_matrix(state, heavier) + stiffness, force + state.generalised(wrenches)
    system = System(hessian[dofs, dofs], gradient[dofs], loads.kind)
    if contacts.coupled_lists:
        _add_couplings(system, state.axes[dofs], contacts, loads, lanes)
    return system.solve()


def _add_couplings(system: System, axes: Array, contacts: Contacts, loads: Loads, lanes: Condition) -> None:
    """A contact between two bodies involves only the joints on the path from one to the other."""
    by_dof, steps = Lookup([_Axis(axis) for axis in axes]), contacts.paths.table()
    for coupled in contacts.coupled_lists:
        columns = Buffer(len(axes), coupled.condim, loads.kind)
        with coupled.each() as (row, contact, cone):
            stiffness = where(lanes, coupled.stiffness[row][0], 0.0)
            with when(stiffness > 0):
                force, hessian = cone.linearise(loads.cast(stiffness), loads.cast(coupled.miss[row]))
                own, other = (
                    contact.jacobian(coupled.condim),
                    contact.seen_by_other().jacobian(coupled.condim),
                )
                start = Index.of(contact.coupling.path_start)
                with loop(Index.of(contact.coupling.path_length)) as i:
                    dof, side = steps[i + start]
                    column = columns[i] = where(side > 0, own, -other) @ by_dof[Index.of(dof)].motion
                    system.add_to_rhs(Index.of(dof), force @ column)
                    weighted = hessian @ column
                    with loop(i + 1) as j:
                        system.add(Index.of(dof), Index.of(steps[j + start].dof), weighted @ columns[j])


class _Axis(NamedTuple):
    motion: Array
