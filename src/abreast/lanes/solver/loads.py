"""What the contacts do to each body, for a Newton step."""

import functools
import operator

import numpy as np

from abreast.jit.flow import Index
from abreast.jit.memory import Buffer
from abreast.jit.values import Array, Condition, Scalar
from abreast.lanes.constraints.contacts import Against, Contacts, Round
from abreast.lanes.core.spatial import symmetric, zeros

_TRIANGLE = np.tril_indices(6)


class _Sums:
    """A row for each body. The bodies that nothing touches share one row of zeros, which spares the cache."""

    def __init__(self, bodies: int, columns: int, kind: str) -> None:
        self._rows, self._where, self._zeros = (
            Buffer(bodies + 1, columns, kind),
            Buffer(bodies, 1),
            zeros(columns),
        )
        self._rows[bodies] = self._zeros
        for slot in range(bodies):
            self._where[slot] = [float(bodies)]

    def clear(self, slot: Scalar) -> None:
        """Comes before any `add` to that body."""
        self._rows[Index.of(slot)], self._where[Index.of(slot)] = self._zeros, [slot]

    def add(self, slot: Scalar, values: Array) -> None:
        self._rows[Index.of(slot)] += values

    def has(self, slot: int) -> Condition:
        return self._where[slot][0] <= slot

    def __getitem__(self, slot: int) -> Array:
        return self._rows[Index.of(self._where[slot][0])]


class Loads:
    """Every contact's spatial force, and the derivatives of those with the world and with the held object."""

    def __init__(self, contacts: Contacts, kind: str) -> None:
        self._contacts, self._bodies = contacts, contacts.bodies
        self._forces = _Sums(len(self._bodies), 6, kind)
        self._stiffnesses = {
            against: _Sums(len(self._bodies), len(_TRIANGLE[0]), kind)
            for against in (Against.WORLD, Against.HELD)
            if contacts.pressed[against]
        }

    def gather(self, round_: Round) -> None:
        """Adds up the loads at the current misses."""
        for contacts in self._contacts.lists:
            with contacts.each() as (_, contact, _):
                self._forces.clear(contact.body)
                if contact.coupling:
                    self._forces.clear(contact.coupling.body)
                if contacts.against in self._stiffnesses:
                    self._stiffnesses[contacts.against].clear(contact.body)
        for contacts in self._contacts.lists:
            with contacts.each() as (row, contact, cone):
                force, hessian = contacts.linearise(row, cone, round_)
                jacobian = contact.jacobian(contacts.condim)
                self._forces.add(contact.body, force @ jacobian)
                if contact.coupling:
                    other = contact.seen_by_other()
                    self._forces.add(other.body, -force @ other.jacobian(contacts.condim))
                if contacts.against in self._stiffnesses:
                    stiffness = jacobian.T @ (hessian @ jacobian)
                    self._stiffnesses[contacts.against].add(contact.body, stiffness[_TRIANGLE])

    def wrenches(self, nbody: int) -> Array:
        """The contacts' spatial force on each of the model's bodies."""
        wrenches = zeros(nbody, 6)
        for slot, body in enumerate(self._bodies):
            wrenches[body] = self._forces[slot]
        return wrenches

    def stiffens(self, body: int) -> Condition:
        """Whether a body's `stiffness` or `grip` may be other than zero."""
        sums = [own for against, own in self._stiffnesses.items() if body in self._contacts.pressed[against]]
        return functools.reduce(operator.or_, (own.has(self._bodies.index(body)) for own in sums), False)

    def stiffness(self, body: int) -> Array:
        """Minus the derivative of the world's force on a body, by its acceleration."""
        return self._matrix(Against.WORLD, body)

    def grip(self, body: int) -> Array:
        """Minus the derivative of the held object's force on a body, by the difference of their
        accelerations.
        """
        return self._matrix(Against.HELD, body)

    def _matrix(self, against: Against, body: int) -> Array:
        stiffness = zeros(6, 6)
        if body in self._contacts.pressed[against]:
            stiffness[_TRIANGLE] = self._stiffnesses[against][self._bodies.index(body)]
        return symmetric(stiffness)
