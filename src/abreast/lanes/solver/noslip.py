"""MuJoCo's noslip pass: with all other forces held, friction is solved for again as if it were rigid.

It is a few sweeps of Gauss and Seidel's method, which do not converge. So the order is MuJoCo's: the friction
loss of joints and of tendons, and then the contacts, pair by pair.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mujoco import mjtCone

from abreast.jit.flow import Counter, Index, leave_unless, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Condition, Scalar, clip, maximum, minimum, where
from abreast.lanes.constraints.contacts import Contact, Contacts
from abreast.lanes.constraints.joint_constraints import Row
from abreast.lanes.core.linalg import eliminate
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, dot, join, norm, zeros

_ITERATIONS = 20
"""Of Newton's method, for a force on an elliptic cone."""


class _Friction(NamedTuple):
    """One direction of friction. Its force is within plus and minus its limit."""

    force: Scalar
    limit: Scalar
    target: Scalar
    """The acceleration along it that would not slip."""
    compliance: Scalar = 0.0
    """The acceleration that a unit of its force gives."""


def without_slip(
    model: Model, rows: list[Row], contacts: Contacts, solve: Callable[[Array], Array], qacc: Array
) -> Array:
    """An island's `qacc` after the pass, given the whole model's before it. `solve` is by the mass matrix.

    The contacts' forces are brought up to date too.
    """
    frictions = _Frictions(model, [row for row in rows if row.is_friction], contacts, qacc)
    frictions.find_responses(solve)
    going, scale = Variable(1.0), model.stat.meaninertia * model.nv
    with loop(model.opt.noslip_iterations) as sweep:
        leave_unless(going.value > 0)
        gain = frictions.sweep(going.value > 0)
        has_settled = (gain < model.opt.noslip_tolerance * scale) & (sweep.real() > 0)
        going.value = where(has_settled, 0.0, going.value)
    frictions.tell_contacts()
    return frictions.qacc.value


class _Frictions:
    """All of an island's directions of friction, in blocks: one for a contact, and one for any other."""

    def __init__(self, model: Model, rows: list[Row], contacts: Contacts, qacc: Array) -> None:
        self._contacts, dofs = contacts, contacts.island.dofs
        self._lists = [own for own in contacts.lists if own.condim > 1]
        self._is_elliptic = model.opt.cone == mjtCone.mjCONE_ELLIPTIC.value
        self.qacc = Variable(qacc[dofs], model.kind)
        capacity = len(rows) + sum(x.table.capacity * 5 for x in self._lists)
        self._frictions = Buffer(capacity, len(_Friction._fields), model.kind)
        self._jacobians, self._responses = (
            Buffer(capacity, contacts.island.nv, model.kind) for _ in range(2)
        )
        self._blocks = Buffer(capacity, 3)
        """Each one's rank, its first direction, and how many it has."""
        self._count, self._block_count = Counter(), Counter()

        for row in rows:
            self._start_block(-1.0, 1)
            self._add(
                _Friction(row.respond(row.shortfall(qacc))[0], row.most, row.target),
                row.direction(model.nv)[dofs],
            )
        self._first_of_contacts = len(rows)
        contacts.store_axes()
        for own in self._lists:
            with own.each_pressing(True) as (at, contact, cone):
                stiffness, miss = own.stiffness[at][0], own.miss[at]
                force, limits = cone.linearise(stiffness, miss, False)[0], cone.limits(stiffness, miss)
                self._start_block(contact.pair, own.condim - 1)
                self._add_contact(contact, force[1:], limits, (miss / cone.scale)[1:])
        self._order = self._sorted()

    def _start_block(self, rank: Scalar, length: int) -> None:
        self._blocks[self._block_count.value] = rank, self._count.value.real(), float(length)
        self._block_count.increment()

    def _add(self, friction: _Friction, jacobian: Array) -> None:
        self._frictions[self._count.value], self._jacobians[self._count.value] = friction, jacobian
        self._count.increment()

    def _add_contact(self, contact: Contact, forces: Array, limits: Array, misses: Array) -> None:
        # A row for each direction: its force, limit and miss, and its wrench on either body.
        parts = Buffer(len(forces), 3 + 6 + 6, self._contacts.kind)
        own, other = (
            x.jacobian()[1:] for x in (contact, contact.seen_by_other() if contact.coupling else contact)
        )
        for part, values in enumerate(zip(forces, limits, misses, own, other, strict=False)):
            parts[part] = join(*values)
        with loop(len(forces)) as i:
            (force, limit, miss), on_own, on_other = np.split(parts[i], [3, 9])
            jacobian = self._contacts.joint_forces(contact, on_own, on_other, self._contacts.kind)
            self._add(_Friction(force, limit, dot(jacobian, self.qacc.value) - miss), jacobian)

    def _sorted(self) -> Buffer:
        """The blocks by their rank, and else as they came."""
        order = Buffer(self._blocks.rows, 2)
        fixed = self._first_of_contacts
        with loop(self._block_count.value) as block:
            rank, *span = self._blocks[block]
            place = Variable(minimum(block.real(), float(fixed)))
            with when(block.real() >= fixed), loop(self._block_count.value - fixed) as later:
                other = later + fixed
                lead = rank - self._blocks[other][0] + where(other.real() < block.real(), 0.5, 0.0)
                place.value += where(lead > 0, 1.0, 0.0)
            order[Index.of(place.value)] = span
        return order

    def find_responses(self, solve: Callable[[Array], Array]) -> None:
        """Works out the acceleration that a unit of each force gives."""
        with loop(self._count.value) as i:
            response = self._responses[i] = solve(jacobian := self._jacobians[i])
            self._frictions[i] = self._at(i)._replace(compliance=maximum(dot(jacobian, response), TINY))

    def _at(self, i: Index | int) -> _Friction:
        return _Friction(*self._frictions[i])

    def sweep(self, lanes: Condition) -> Scalar:
        """Solves for each block in turn, and gives the fall in cost."""
        gain = Variable(0.0)
        sizes = sorted({own.condim - 1 for own in self._lists}) if self._is_elliptic else []
        with loop(self._block_count.value) as block:
            first, length = self._order[block]
            with when(not sizes or length < 2), loop(Index.of(length)) as offset:
                i = offset + Index.of(first)
                force, limit, _, compliance = self._at(i)
                slip = self._slip(i)
                change = where(lanes, clip(force - slip / compliance, -limit, limit) - force, 0.0)
                gain.value -= change * (slip + compliance * change / 2)
                with when(abs(change) > 0):
                    self._push(i, change)
            for size in sizes:
                with when(abs(length - size) < 0.5):
                    gain.value += self._solve_on_cone(Index.of(first), size, lanes)
        return gain.value

    def _slip(self, i: Index | int) -> Scalar:
        return dot(self._jacobians[i], self.qacc.value) - self._at(i).target

    def _push(self, i: Index | int, change: Scalar) -> None:
        self._frictions[i] = self._at(i)._replace(force=self._at(i).force + change)
        self.qacc.value += change * self._responses[i]

    def _solve_on_cone(self, first: Index | int, size: int, lanes: Condition) -> Scalar:
        """All directions of one contact at once, as shares of their limits, which lie within a unit ball."""
        table = Buffer(size, 1 + size, self._contacts.kind)
        with loop(size) as i:
            jacobian = self._jacobians[first + i]
            compliances = Buffer(size, 1, self._contacts.kind)
            with loop(size) as j:
                compliances[j] = [dot(jacobian, self._responses[first + j])]
            table[i] = join(self._slip(first + i), compliances.read(0, size))
        slips, compliance = np.split(np.array([table[i] for i in range(size)]), [1], 1)
        forces, limits, _, _ = np.array([self._at(first + i) for i in range(size)]).T
        slips, scales = slips[:, 0], limits / maximum(limits[0], TINY)
        wanted = _within_ball(
            compliance * np.outer(scales, scales), scales * (compliance @ forces - slips), limits[0]
        )
        changes = wanted * scales - forces
        gain = -changes @ (slips + compliance @ changes / 2)
        changes = where(lanes & (limits[0] > 0) & (gain > -1e-10), join(gain, changes), 0.0)
        pushes = Buffer(size, 1)
        pushes.write(0, changes[1:])
        with loop(size) as i:
            self._push(first + i, pushes[i][0])
        return changes[0]

    def tell_contacts(self) -> None:
        """Gives each contact its new friction."""
        taken = Counter()
        taken.value = self._first_of_contacts
        for own in self._lists:
            with own.each() as (row, _, _):
                own.friction[row] = zeros(own.condim - 1)
                with when(own.pressing(row, True) > 0):
                    own.friction[row] = [self._at(taken.value + i).force for i in range(own.condim - 1)]
                    taken.value += own.condim - 1
            own.has_own_friction = True


def _within_ball(matrix: Array, pull: Array, radius: Scalar) -> Array:
    """The x of at most that length for which `x @ matrix @ x / 2 - pull @ x` is least."""
    found = Variable(pull)
    shift = Variable(0.0 * pull[0] + 1e-7 * np.trace(matrix))
    going = Variable(1.0)
    with loop(_ITERATIONS):
        solve = eliminate(matrix + shift.value * np.eye(len(pull))).solve
        found.value = where(going.value > 0, x := solve(pull), found.value)
        going.value = where(norm(x) > radius * (1 + 1e-6), going.value, 0.0)
        leave_unless(going.value > 0)
        # One over the length is nearly linear in the shift.
        shift.value += (
            going.value * (norm(x) / maximum(radius, TINY) - 1) * (x @ x) / maximum(x @ solve(x), TINY)
        )
    return found.value * minimum(radius / maximum(norm(found.value), TINY), 1.0)
