"""What the contacts do to each body, for a Newton step."""

from abreast.jit.flow import Index
from abreast.jit.memory import Buffer
from abreast.jit.values import Array, Condition, Scalar
from abreast.lanes.constraints.contacts import Contacts, Round
from abreast.lanes.core.spatial import LOWER, from_lower, zeros


class _Sums:
    """A row for each body. The bodies that nothing touches share one row of zeros, which spares the cache."""

    def __init__(self, bodies: int, columns: int, kind: str) -> None:
        self._rows = Buffer(bodies + 1, columns, kind)
        self._where = Buffer(bodies, 1)
        self._zeros = zeros(columns)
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
    """Every contact's spatial force, and the derivatives of those with the world."""

    def __init__(self, contacts: Contacts, kind: str) -> None:
        self._contacts, self._bodies = contacts, contacts.bodies
        self._forces = _Sums(len(self._bodies), 6, kind)
        self._stiffnesses = _Sums(len(self._bodies), len(LOWER[0]), kind)

    def gather(self, round_: Round) -> None:
        """Adds up the loads at the current misses."""
        for contacts in self._contacts.lists:
            with contacts.each() as (_, contact, _):
                self._forces.clear(contact.body)
                if contact.coupling:
                    self._forces.clear(contact.coupling.body)
                else:
                    self._stiffnesses.clear(contact.body)
        for contacts in self._contacts.lists:
            with contacts.each_pressing(round_.lanes) as (row, contact, cone):
                force, hessian = contacts.linearise(row, cone, round_)
                jacobian = contact.jacobian(contacts.condim)
                self._forces.add(contact.body, force @ jacobian)
                if contact.coupling:
                    other = contact.seen_by_other()
                    self._forces.add(other.body, -force @ other.jacobian(contacts.condim))
                else:
                    stiffness = jacobian.T @ (hessian @ jacobian)
                    self._stiffnesses.add(contact.body, stiffness[LOWER])

    def wrenches(self, nbody: int) -> Array:
        """The contacts' spatial force on each of the model's bodies."""
        wrenches = zeros(nbody, 6)
        for slot, body in enumerate(self._bodies):
            wrenches[body] = self._forces[slot]
        return wrenches

    def stiffens(self, body: int) -> Condition:
        """Whether a body's `stiffness` may be other than zero."""
        return body in self._contacts.on_world and self._stiffnesses.has(self._bodies.index(body))

    def stiffness(self, body: int) -> Array:
        """Minus the derivative of the world's force on a body, by its acceleration."""
        if body not in self._contacts.on_world:
            return zeros(6, 6)
        return from_lower(self._stiffnesses[self._bodies.index(body)])
