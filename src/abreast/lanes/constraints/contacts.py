"""An island's contacts as constraints.

A contact joins the group's list only if it touches in some lane; in the others its stiffness is zero.
A contact with the world needs no Jacobian over the joints: it hands its body a spatial force and a 6x6
stiffness, and reads back the body's motion. The same goes for the island's held object. Any other
between two moving bodies is coupled: see `low_rank`.
"""

import enum
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from mujoco import mjtCone

from abreast.jit.flow import Index, loop
from abreast.jit.memory import Buffer, Table, Variable
from abreast.jit.values import Array, Condition, Mask, Scalar, maximum, where
from abreast.lanes.constraints import conditioning
from abreast.lanes.constraints.cones import Cone, Elliptic, Pyramidal
from abreast.lanes.constraints.materials import Material
from abreast.lanes.constraints.paths import Paths
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import force_at, join, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair

Tags = Mapping[int, Scalar]
"""What each sensor makes of a pair of geoms."""


class Against(enum.IntEnum):
    """What a contact's own body touches."""

    WORLD = 0
    HELD = 1
    OTHER = 2


class Round(NamedTuple):
    """One iteration of the solver."""

    lanes: Condition
    """Those that take part. The others get no contact forces, so their step stays finite."""
    is_first: Condition
    """Then every contact counts as stuck: they are too stiff for the guess to tell, and mostly they are."""
    cast: Callable[[Any], Any]
    """To its precision."""


class Coupling(NamedTuple):
    """What ties a contact to its first body, if that moves too."""

    body: Scalar
    shift: Array
    """What to add to the contact's position, to have it about this body's origin."""
    path_start: Scalar
    path_length: Scalar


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
    inverse_mass: Scalar
    sensitivity: Scalar
    material: Material
    tags: Tags
    coupling: Any = ()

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

    def __init__(self, model: Model, against: Against, condim: int, capacity: int) -> None:
        self.against, self.condim = against, condim
        is_elliptic = condim > 1 and model.opt.cone == mjtCone.mjCONE_ELLIPTIC.value
        self._cone_type: type[Cone] = Elliptic if is_elliptic else Pyramidal
        self._impratio = model.opt.impratio
        self.table: Table[Contact] = Table(capacity)
        self.stiffness = Buffer(capacity, 1)
        self.miss = Buffer(capacity, condim, model.kind)
        self.change = Buffer(capacity, condim, model.kind)

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Contact, Cone]]:
        with self.table.each() as (row, contact):
            yield row, contact, self.cone(contact)

    def cone(self, contact: Contact) -> Cone:
        return self._cone_type(contact.material.friction, self._impratio)

    def pressing(self, row: Index, round_: Round) -> Scalar:
        return where(round_.lanes, self.stiffness[row][0], 0.0)

    def linearise(self, row: Index, cone: Cone, round_: Round) -> tuple[Array, Array]:
        return cone.linearise(
            round_.cast(self.pressing(row, round_)), round_.cast(self.miss[row]), round_.is_first
        )


class Contacts:
    """An island's contacts: collision detection adds them, the solver works on them, and sensors
    visit them.
    """

    def __init__(self, state: Kinematics, island: Tree, pairs: list[tuple[Pair, int]]) -> None:
        """With room for each pair's most contacts. Every `add` comes before `start`."""
        self._state, self.island, model = state, island, state.model
        self.bodies = sorted({body for pair, _ in pairs for body in model.moving_bodies(pair)})
        self.paths = Paths(model, island.dofs.start)
        self._velocities = Buffer(len(self.bodies), 6, model.kind)
        self._motions = Buffer(len(self.bodies), 6, model.kind)
        self._may_be_stiff = False

        capacities, self.pressed = (
            Counter[tuple[Against, int]](),
            {against: set[int]() for against in Against},
        )
        """The bodies that may have a contact of their own with each."""
        for pair, most in pairs:
            capacities[self.against(pair), pair.condim] += most
            self.pressed[self.against(pair)].add(
                model.geom_bodyid[(pair.first, pair.second)[self.own_side(pair)]]
            )
        self._lists = {
            (against, condim): _List(model, against, condim, capacity)
            for (against, condim), capacity in sorted(capacities.items())
        }
        self.lists = list(self._lists.values())
        self.coupled_lists = [own for own in self.lists if own.against == Against.OTHER]
        self._axes = Buffer(island.dofs.stop - island.dofs.start, 6, model.kind)
        for dof, axis in enumerate(state.axes[island.dofs] if any(own.against for own in self.lists) else []):
            self._axes[dof] = axis

    def against(self, pair: Pair) -> Against:
        """Whether a pair's contacts are with the world, the held object, or another moving body."""
        model = self._state.model
        if len(moving := model.moving_bodies(pair)) < 2:
            return Against.WORLD
        return Against.HELD if self.island.held in model.body_rootid[moving] else Against.OTHER

    def own_side(self, pair: Pair) -> int:
        """Which body a pair's contacts belong to: 0 for the first geom's, and 1 for the second's."""
        model = self._state.model
        body, is_held = model.geom_bodyid[pair.second], self.against(pair) == Against.HELD
        return int(
            model.body_treeid[body] >= 0 and not (is_held and model.body_rootid[body] == self.island.held)
        )

    def add(self, contact: Contact, pair: Pair) -> None:
        """Lists a contact. `pair` may stand for others of its `condim` that are against the same."""
        contacts = self._lists[self.against(pair), pair.condim]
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

    @contextmanager
    def path_of(
        self, contact: Contact, count: Index | None = None
    ) -> Iterator[tuple[Index, Index | int, Scalar, Array]]:
        """Loops over the first `count`, or all, of the joints between a coupled contact's bodies.

        Gives the place on the path, the degree of freedom, the side that it moves, and its axis.
        """
        with loop(Index.of(contact.coupling.path_length) if count is None else count) as place:
            dof, side = self.paths.table()[place + Index.of(contact.coupling.path_start)]
            yield place, Index.of(dof), side, self._axes[Index.of(dof)]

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

    def aim(self, motions: Array) -> None:
        """Sets the direction of a line search, given what it does to each body's acceleration."""
        for slot, body in enumerate(self.bodies):
            self._motions[slot] = motions[body]
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                contacts.change[row] = cone.scale * contact.motion(self._motions, contacts.condim)

    def along(self, size: Scalar) -> Array:
        """The slope and curvature of the contacts' cost, `size` along the line."""
        total = Variable(zeros(2), self._state.model.kind)
        for contacts in self.lists:
            with contacts.each() as (row, _, cone):
                change = contacts.change[row]
                miss = contacts.miss[row] + size * change
                total.value += vector(*cone.along(contacts.stiffness[row][0], miss, change))
        return total.value

    def advance(self, size: Scalar, lanes: Condition) -> None:
        """Moves `lanes` by `size` along the line."""
        for contacts in self.lists:
            with contacts.each() as (row, _, _):
                miss = contacts.miss[row]
                contacts.miss[row] = where(lanes, miss + size * contacts.change[row], miss)

    def visit(self, visitor: Callable[[Contact, Array, Array], None]) -> None:
        """Calls `visitor` with each contact, about the island's origin, and its own force and velocity."""
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                force, _ = cone.linearise(contacts.stiffness[row][0], contacts.miss[row], False)
                placed = contact._replace(pos=contact.pos + contact.offset)
                visitor(placed, join(force, zeros(6 - contacts.condim)), contact.motion(self._velocities))
