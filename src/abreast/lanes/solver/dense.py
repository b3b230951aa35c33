"""The Newton step with the Hessian as a matrix, for any number of constraints that join two bodies.

Its loops run at run time, so its code is small however large the island is.
"""

from typing import Any, NamedTuple

import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Condition, Scalar
from abreast.lanes.constraints.contacts import Contact, Contacts, Round
from abreast.lanes.constraints.paths import Path, Paths
from abreast.lanes.core.spatial import LOWER, from_lower, join, linear_at, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.mass import Mass
from abreast.lanes.solver.sparse import System

_LOAD = 6 + len(LOWER[0])
"""A load is a spatial force, and then the lower triangle of an inertia or a stiffness."""


class _Dof(NamedTuple):
    parent: Any
    """Counted within the island. A root's is one past the last."""
    lineage: Path
    """Of itself and its ancestors."""


class Dense:
    """An island's mass matrix in memory. It is worked out only if some of `lanes` will take a `step`."""

    def __init__(self, state: Kinematics, mass: Mass, contacts: Contacts, lanes: Condition) -> None:
        model, dofs = state.model, contacts.island.dofs
        self._contacts, self._size = contacts, contacts.island.nv
        self._has_patches = bool(contacts.coupled_lists) and model.typical.patch_size > 1.8
        moving = [body for body in contacts.island.bodies if model.body_treeid[body] >= 0]
        last_dof = {body: max(model.dofs_moving(body)) - dofs.start for body in moving}
        self._last_dofs = Constants.of_rows(np.array([[last_dof[body]] for body in contacts.bodies] or [[0]]))
        self._lineages = Paths(model, dofs.start)
        lineages, rows = {-1: set[int]()}, []
        for dof, parent in enumerate(model.dof_parentid[dofs], dofs.start):
            lineages[dof] = lineages[parent] | {dof}
            path = self._lineages.through(lineages[dof], set())
            rows.append(_Dof(parent - dofs.start if parent >= 0 else self._size, path))
        self._dofs = Constants(rows)

        self._mass = System(self._size, model.kind)
        with when(lanes):
            contacts.store_axes()
            self._mass.start_as(None, zeros(self._size))
            if mass.matrix is not None:
                self._mass.add_matrix(mass.matrix[dofs, dofs])
                return
            composite, momenta = zeros(self._size + 1, 6, 6), Buffer(self._size, 6, model.kind)
            for body, dof in last_dof.items():
                composite[dof] += mass.inertias[body]
            for dof in reversed(range(self._size)):
                momenta[dof] = composite[dof] @ state.axes[dofs][dof]
                composite[rows[dof].parent] += composite[dof]
            self._mass.add_matrix(np.diag(model.dof_armature[dofs]))
            with loop(self._size) as row:
                self._add_lineage(self._mass, row, momenta[row])

    def step(self, stiffness: Array, force: Array, round_: Round) -> tuple[Array, Scalar]:
        """The change in the island's `qacc`, and the decrement. `stiffness` and `force` are on its joints."""
        system = System(self._size, round_.kind)
        system.start_as(self._mass, force)
        system.add_matrix(stiffness)
        if self._contacts.on_world:
            self._add_contacts_with_world(system, round_)
        self._add_couplings(system, round_)
        return system.solve()

    def _add_lineage(self, system: System, dof: Index, momentum: Array) -> None:
        with self._lineages.along(self._dofs[dof].lineage) as (ancestor, _):
            system.add(dof, ancestor, _dot(momentum, self._contacts.axes[ancestor]))

    def _add_contacts_with_world(self, system: System, round_: Round) -> None:
        """They act as more inertia would, so they add up by the composite rigid body algorithm too."""
        contacts = self._contacts
        loads, is_loaded = Buffer(self._size + 1, _LOAD, round_.kind), Buffer(self._size + 1, 1)
        is_loaded.write(0, zeros(self._size + 1))

        def carry(dof: Scalar, load: Array) -> None:
            row = Index.of(dof)
            with when(is_loaded[row][0] < 1):
                loads[row], is_loaded[row] = zeros(_LOAD), [1.0]
            loads[row] += load

        for own in (own for own in contacts.lists if not own.is_coupled):
            with own.each_pressing(round_.lanes) as (row, contact, cone):
                [dof_of_body] = self._last_dofs[Index.of(contact.body)]
                carry(dof_of_body, _load(contact, *own.linearise(row, cone, round_)))
        with loop(self._size) as count, when(is_loaded[dof := self._size - 1 - count][0] > 0):
            load, axis = loads[dof], round_.cast(contacts.axes[dof])
            system.rhs[dof] += axis @ load[:6]
            self._add_lineage(system, dof, from_lower(load[6:]) @ axis)
            carry(self._dofs[dof].parent, loads[dof])

    def _add_couplings(self, system: System, round_: Round) -> None:
        """Where pairs mostly touch in patches, it is quicker to sum the contacts of each pair first."""
        for own in self._contacts.coupled_lists:
            if not self._has_patches:
                with own.each_pressing(round_.lanes) as (row, contact, cone):
                    force, rates = own.linearise(row, cone, round_)
                    self._add_along_path(system, contact, contact.jacobian(own.condim), force, rates, round_)
                continue
            total, has_any = Variable(zeros(_LOAD), round_.kind), Variable(0.0)
            with own.each() as (row, contact, cone):
                with when(own.pressing(row, round_.lanes) > 0):
                    total.value += _load(contact, *own.linearise(row, cone, round_))
                    has_any.value = 1.0
                with when((has_any.value > 0) & own.ends_pair(row)):
                    force, rates = total.value[:6], from_lower(total.value[6:])
                    self._add_along_path(system, contact, np.eye(6), force, rates, round_)
                    total.value, has_any.value = zeros(_LOAD), 0.0

    def _add_along_path(
        self, system: System, contact: Contact, jacobian: Array, force: Array, rates: Array, round_: Round
    ) -> None:
        """A force between two bodies involves only the joints on the path from one to the other."""
        paths, columns = self._contacts.paths, Buffer(self._size, len(force), round_.kind)
        with paths.along(contact.path) as (i, side):
            axis = self._contacts.axes[i]
            about_own = join(axis[:3], linear_at(axis, contact.coupling.shift * (1 - side) / 2))
            column = columns[i] = side * (jacobian @ round_.cast(about_own))
            system.rhs[i] += column @ force
            weighted = rates @ column
            with paths.along(contact.path, last=i) as (j, _):
                system.add(i, j, _dot(weighted, columns[j]))


def _load(contact: Contact, force: Array, rates: Array) -> Array:
    jacobian = contact.jacobian(len(force))
    return join(force @ jacobian, (jacobian.T @ (rates @ jacobian))[LOWER])


def _dot(force: Array, motion: Array) -> Scalar:
    """In two halves, which need not wait for each other."""
    return force[:3] @ motion[:3] + force[3:] @ motion[3:]
