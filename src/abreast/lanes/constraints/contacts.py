"""An island's contacts as constraints.

A contact joins the group's list only if it touches in some lane; in the others its stiffness is zero.
A contact with the world needs no Jacobian over the joints: it hands its body a spatial force and a 6x6
stiffness, and reads back the body's motion. One between two moving bodies is coupled: see
`low_rank` and `dense`.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from mujoco import mjtCone

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer, Table, Variable
from abreast.jit.values import Array, Condition, Mask, Scalar, double, maximum, single, where
from abreast.lanes.constraints import conditioning
from abreast.lanes.constraints.cones import Cone, Elliptic, Pyramidal
from abreast.lanes.constraints.materials import Material
from abreast.lanes.constraints.paths import Path, Paths
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import force_at, join, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair

Tags = Mapping[int, Scalar]
"""What each contact sensor, and each adhesion actuator, makes of a pair of geoms."""


class Round(NamedTuple):
    """One iteration of the solver."""

    lanes: Condition
    """Those that take part. The others get no contact forces, so their step stays finite."""
    is_first: Condition
    """Then every contact counts as stuck: they are too stiff for the guess to tell, and mostly they are."""
    kind: str
    """Its precision."""

    def cast(self, values: Any) -> Any:
        """Gives numbers that precision."""
        return double(values) if self.kind == "double" else single(values)


class Coupling(NamedTuple):
    """What ties a contact to its first body, if that moves too."""

    body: Scalar
    shift: Array
    """What to add to the contact's position, to have it about this body's origin."""


class Contact(NamedTuple):
    """A contact in the island's list.

    `body` counts among `Contacts.bodies`, and `pos` is about that body's origin.
    """

    body: Scalar
    pos: Array
    offset: Array
    """What to add to `pos`, to have it about the island's origin."""
    frame: Array
    distance: Scalar
    margin: Scalar
    found: Scalar
    """One in the lanes where MuJoCo would list this contact, else zero."""
    rank: Scalar
    """Its place in MuJoCo's list."""
    pair: Scalar
    """The rank of its pair of geoms, whose contacts follow each other in their list."""
    path: Path
    """To its body from the other, if anything needs that."""
    inverse_mass: Scalar
    sensitivity: Scalar
    """See `conditioning.sensitivity`."""
    material: Material
    tags: Tags
    coupling: Any = ()
    """A `Coupling` if both bodies move, and else empty."""

    def seen_by_other(self) -> "Contact":
        """A coupled contact as if it were on its other body, about that body's origin."""
        return self._replace(body=self.coupling.body, pos=self.pos + self.coupling.shift, coupling=())

    def motion(self, motions: Buffer, rows: int = 6) -> Array:
        """The relative motion at the contact, in its own frame, given each body's spatial motion."""
        own = self.jacobian(rows) @ motions[Index.of(self.body)]
        return own - self.seen_by_other().motion(motions, rows) if self.coupling else own

    def jacobian(self, rows: int = 6) -> Array:
        """The matrix from the body's motion to the contact's: three linear components, then three angular."""
        linear = [force_at(axis, self.pos) for axis in self.frame]
        return np.array(linear + [join(axis, zeros(3)) for axis in self.frame])[:rows]

    def is_stiff(self, cone: Cone, stiffness: Scalar) -> Condition:
        """Whether the contact is too stiff for a Newton step in float32."""
        scale = functools.reduce(maximum, cone.scale[:3])
        return stiffness * (scale * scale * self.sensitivity) > conditioning.LIMIT


class _List:
    """The contacts of one `condim`, which share their code, and the solver's values for each."""

    def __init__(self, model: Model, is_coupled: bool, condim: int, capacity: int) -> None:
        self.is_coupled, self.condim = is_coupled, condim
        is_elliptic = condim > 1 and model.opt.cone == mjtCone.mjCONE_ELLIPTIC.value
        self._cone_type: type[Cone] = Elliptic if is_elliptic else Pyramidal
        self._impratio = model.opt.impratio
        self.table: Table[Contact] = Table(capacity)
        self.stiffness = Buffer(capacity, 1)
        self.miss = Buffer(capacity, condim, model.kind)
        self.change = Buffer(capacity, condim, model.kind)
        self.friction = Buffer(capacity if model.opt.noslip_iterations else 0, condim - 1, model.kind)
        self.has_own_friction = False
        """Whether a noslip pass has put `friction` in place of the cone's."""

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Contact, Cone]]:
        with self.table.each() as (row, contact):
            yield row, contact, self.cone(contact)

    @contextmanager
    def each_pressing(self, lanes: Condition) -> Iterator[tuple[Index, Contact, Cone]]:
        """Late in a solve few lanes are left, and most rows matter to none of them."""
        with loop(self.table.count) as row, when(self.pressing(row, lanes) > 0):
            yield row, (contact := self.table[row]), self.cone(contact)

    def ends_pair(self, row: Index) -> Condition:
        following = (row + 1).at_most(self.table.count - 1)
        differs = abs(self.table[following].pair - self.table[row].pair) > 0.5
        return differs | (following.real() <= row.real())

    def cone(self, contact: Contact) -> Cone:
        return self._cone_type(contact.material.friction, self._impratio)

    def pressing(self, row: Index, lanes: Condition) -> Scalar:
        return where(lanes, self.stiffness[row][0], 0.0)

    def linearise(self, row: Index, cone: Cone, round_: Round) -> tuple[Array, Array]:
        stiffness, miss = round_.cast(self.pressing(row, round_.lanes)), round_.cast(self.miss[row])
        force, rates = cone.linearise(stiffness, miss, round_.is_first)
        return join(force[0], self.friction[row]) if self.has_own_friction else force, rates


class Contacts:
    """An island's contacts: collision detection adds them, the solver works on them, and sensors
    visit them.
    """

    def __init__(self, state: Kinematics, island: Tree, pairs: list[tuple[Pair, int]]) -> None:
        """With room for each pair's most contacts. Every `add` comes before `start`."""
        model = state.model
        self._state, self.island = state, island
        self.bodies = sorted({body for pair, _ in pairs for body in model.moving_bodies(pair)})
        self.paths = Paths(model, island.dofs.start)
        self._velocities = Buffer(len(self.bodies), 6, model.kind)
        self._motions = Buffer(len(self.bodies), 6, model.kind)
        self._may_be_stiff = False

        self.kind = model.kind
        capacities = Counter[tuple[bool, int]]()
        self.on_world = set[int]()
        """The bodies that may touch what is static."""
        for pair, most in pairs:
            capacities[self.couples(pair), pair.condim] += most
            if not self.couples(pair):
                self.on_world.update(model.moving_bodies(pair))
        self._lists = {key: _List(model, *key, capacity) for key, capacity in sorted(capacities.items())}
        self.lists = list(self._lists.values())
        self.coupled_lists = [own for own in self.lists if own.is_coupled]
        self.axes = Buffer(island.nv, 6, model.kind)

    def store_axes(self) -> None:
        """Fills `axes`, which has the motion of each of the island's degrees of freedom."""
        for dof, axis in enumerate(self._state.axes[self.island.dofs]):
            self.axes[dof] = axis

    def joint_forces(self, contact: Contact, on_own: Array, on_other: Array, kind: str) -> Array:
        """After `store_axes`: the joint forces that equal a contact's wrench, and its reaction.

        `on_own` and `on_other` are that one wrench, about the origins of the contact's two bodies.
        """
        forces = Buffer(self.island.nv, 1, kind)
        forces.write(0, zeros(self.island.nv))
        with self.paths.along(contact.path) as (dof, side):
            forces[dof] = [where(side > 0, on_own, -on_other) @ self.axes[dof]]
        return forces.read(0, self.island.nv)

    def couples(self, pair: Pair) -> bool:
        """Whether both of a pair's geoms move."""
        return len(self._state.model.moving_bodies(pair)) == 2

    def own_side(self, pair: Pair) -> int:
        """Which body a pair's contacts belong to: 1 for the second geom's, unless that is static."""
        model = self._state.model
        return int(model.body_treeid[model.geom_bodyid[pair.second]] >= 0)

    def add(self, contact: Contact, pair: Pair) -> None:
        """Lists a contact. `pair` may stand for others of its `condim` that are coupled alike."""
        contacts = self._lists[self.couples(pair), pair.condim]
        contacts.table.append(contact)
        cone = contacts.cone(contact)
        worst = contact.is_stiff(
            cone, cone.stiffness(contact.material.softness.stiffest(contact.inverse_mass))
        )
        self._may_be_stiff |= isinstance(worst, Mask) or bool(worst)

    def coupled_rows(self) -> Scalar:
        """After `start`: the sum of `condim` over the contacts that are coupled and press."""
        if not self.coupled_lists:
            return 0.0
        total = Variable(0.0)
        for contacts in self.coupled_lists:
            with contacts.each() as (row, _, _):
                total.value += where(contacts.stiffness[row][0] > 0, contacts.condim, 0.0)
        return total.value

    def start(self, accelerations: Array) -> Condition:
        """Sets each contact's stiffness, and its miss at the first guess. Tells which lanes are stiff."""
        stiff = Variable(0.0)
        for slot, body in enumerate(self.bodies):
            self._velocities[slot], self._motions[slot] = self._state.velocities[body], accelerations[body]
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                softness, gap = contact.material.softness, contact.distance - contact.margin
                stiffness, pull = softness.at(gap, contact.inverse_mass)
                dampers = join(softness.damper, [contact.material.friction_damper] * (contacts.condim - 1))
                target = join(pull, zeros(contacts.condim - 1)) - dampers * (
                    contact.motion(self._velocities, contacts.condim)
                )
                stiffness = where(gap < 0, cone.stiffness(stiffness), 0.0)
                stiff.value = where(contact.is_stiff(cone, stiffness), 1.0, stiff.value)
                contacts.stiffness[row] = [stiffness]
                contacts.miss[row] = cone.scale * (contact.motion(self._motions, contacts.condim) - target)
        return (stiff.value > 0) & self._may_be_stiff

    def aim(self, motions: Array, lanes: Condition) -> None:
        """Sets the direction of a line search, given what it does to each body's acceleration."""
        for slot, body in enumerate(self.bodies):
            self._motions[slot] = motions[body]
        for contacts in self.lists:
            with contacts.each_pressing(lanes) as (row, contact, cone):
                contacts.change[row] = cone.scale * contact.motion(self._motions, contacts.condim)

    def along(self, size: Scalar, lanes: Condition) -> Array:
        """The slope and curvature of the contacts' cost, `size` along the line."""
        total = Variable(zeros(2), self._state.model.kind)
        for contacts in self.lists:
            with contacts.each_pressing(lanes) as (row, _, cone):
                change = contacts.change[row]
                miss = contacts.miss[row] + size * change
                total.value += vector(*cone.along(contacts.stiffness[row][0], miss, change))
        return total.value

    def advance(self, size: Scalar, lanes: Condition) -> None:
        """Moves `lanes` by `size` along the line."""
        for contacts in self.lists:
            with contacts.each_pressing(lanes) as (row, _, _):
                miss = contacts.miss[row]
                contacts.miss[row] = where(lanes, miss + size * contacts.change[row], miss)

    def visit(self, visitor: Callable[[Contact, Array, Array], None]) -> None:
        """Calls `visitor` with each contact, about the island's origin, and its own force and velocity."""
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                force, _ = contacts.linearise(row, cone, Round(True, False, self.kind))
                placed = contact._replace(pos=contact.pos + contact.offset)
                visitor(placed, join(force, zeros(6 - contacts.condim)), contact.motion(self._velocities))
