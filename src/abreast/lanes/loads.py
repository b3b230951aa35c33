"""What the contacts do to each body, for a Newton step."""

import numpy as np

from abreast.lanes.contacts import Against, Contacts, Round
from abreast.lanes.jit.flow import Index
from abreast.lanes.jit.memory import Buffer
from abreast.lanes.jit.values import Array
from abreast.lanes.spatial import symmetric, zeros

_TRIANGLE = np.tril_indices(6)


class Loads:
    """Every contact's spatial force, and the derivatives of those with the world and with the held object."""

    def __init__(self, contacts: Contacts, kind: str) -> None:
        self._contacts, self._bodies = contacts, contacts.bodies
        self._forces = Buffer(len(self._bodies), 6, kind)
        self._stiffnesses = {
            against: Buffer(len(self._bodies), len(_TRIANGLE[0]), kind)
            for against in (Against.WORLD, Against.HELD)
        }
        for slot, body in enumerate(self._bodies):
            self._forces[slot] = zeros(6)
            for against, stiffnesses in self._stiffnesses.items():
                if body in contacts.pressed[against]:
                    stiffnesses[slot] = zeros(len(_TRIANGLE[0]))

    def gather(self, round_: Round) -> None:
        """Adds up the loads at the current misses."""
        for contacts in self._contacts.lists:
            with contacts.each() as (row, contact, cone):
                force, hessian = contacts.linearise(row, cone, round_)
                jacobian, slot = contact.jacobian(contacts.condim), Index.of(contact.body)
                self._forces[slot] += force @ jacobian
                if contact.coupling:
                    other = contact.seen_by_other()
                    self._forces[Index.of(other.body)] -= force @ other.jacobian(contacts.condim)
                if contacts.against in self._stiffnesses:
                    self._stiffnesses[contacts.against][slot] += (jacobian.T @ (hessian @ jacobian))[
                        _TRIANGLE
                    ]

    def wrenches(self, nbody: int) -> Array:
        wrenches = zeros(nbody, 6)
        for slot, body in enumerate(self._bodies):
            wrenches[body] = self._forces[slot]
        return wrenches

    def stiffness(self, body: int) -> Array:
        """Minus the derivative of the world's force on a body, by its acceleration."""
        return self._matrix(Against.WORLD, body)

    def grip(self, body: int) -> Array:
        """The same for the held object's force, by the difference of their accelerations."""
        return self._matrix(Against.HELD, body)

    def _matrix(self, against: Against, body: int) -> Array:
        stiffness = zeros(6, 6)
        if body in self._contacts.pressed[against]:
            stiffness[_TRIANGLE] = self._stiffnesses[against][self._bodies.index(body)]
        return symmetric(stiffness)

    def clear(self) -> None:
        for contacts in self._contacts.lists:
            with contacts.each() as (_, contact, _):
                self._forces[Index.of(contact.body)] = zeros(6)
                if contact.coupling:
                    self._forces[Index.of(contact.coupling.body)] = zeros(6)
                if contacts.against in self._stiffnesses:
                    self._stiffnesses[contacts.against][Index.of(contact.body)] = zeros(len(_TRIANGLE[0]))
