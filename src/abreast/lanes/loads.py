"""What the contacts do to each body, for a Newton step."""

import numpy as np

from abreast.lanes.contacts import Contacts
from abreast.lanes.jit.flow import Index
from abreast.lanes.jit.memory import Buffer
from abreast.lanes.jit.values import Array, Condition, double, single, where
from abreast.lanes.spatial import symmetric, zeros

_TRIANGLE = np.tril_indices(6)


class Loads:
    """Every contact's spatial force, and the derivative of those with the world, in either precision."""

    def __init__(self, contacts: Contacts, precise: bool) -> None:
        self._contacts, self._bodies = contacts, contacts.bodies
        self.cast, self.kind = (double, "double") if precise else (single, "float")
        self._forces = Buffer(len(self._bodies), 6, self.kind)
        self._stiffnesses = Buffer(len(self._bodies), len(_TRIANGLE[0]), self.kind)
        for slot in range(len(self._bodies)):
            self._forces[slot], self._stiffnesses[slot] = zeros(6), zeros(len(_TRIANGLE[0]))

    def gather(self, lanes: Condition) -> None:
        """Adds up the loads at the current misses. The other lanes get none, so their step stays finite."""
        for contacts in self._contacts.lists:
            with contacts.each() as (row, contact, cone):
                stiffness, slot = where(lanes, contacts.stiffness[row][0], 0.0), Index.of(contact.body)
                force, hessian = cone.linearise(self.cast(stiffness), self.cast(contacts.miss[row]))
                jacobian = contact.jacobian(contacts.condim)
                self._forces[slot] += force @ jacobian
                if contact.coupling:
                    other = contact.seen_by_other()
                    self._forces[Index.of(other.body)] -= force @ other.jacobian(contacts.condim)
                else:
                    self._stiffnesses[slot] += (jacobian.T @ (hessian @ jacobian))[_TRIANGLE]

    def wrenches(self, nbody: int) -> Array:
        wrenches = zeros(nbody, 6)
        for slot, body in enumerate(self._bodies):
            wrenches[body] = self._forces[slot]
        return wrenches

    def stiffness(self, body: int) -> Array:
        """Minus the derivative of the world's force on a body, by its acceleration."""
        stiffness = zeros(6, 6)
        if body in self._bodies:
            stiffness[_TRIANGLE] = self._stiffnesses[self._bodies.index(body)]
        return symmetric(stiffness)

    def clear(self) -> None:
        for contacts in self._contacts.lists:
            with contacts.each() as (_, contact, _):
                self._forces[Index.of(contact.body)] = zeros(6)
                if contact.coupling:
                    self._forces[Index.of(contact.coupling.body)] = zeros(6)
                else:
                    self._stiffnesses[Index.of(contact.body)] = zeros(len(_TRIANGLE[0]))
