"""A tree's contacts as constraints.

A contact joins the group's list only if it touches in some lane; in the others its stiffness is zero.
No Jacobian over the joints is ever formed: a contact hands its body a spatial force and a 6x6
stiffness, and reads back the body's motion.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from mujoco import mjtCone, mjtGeom

from abreast.lanes import conditioning
from abreast.lanes.collision import RANKS, SHAPES, contact_frame
from abreast.lanes.cones import Cone, Elliptic, Pyramidal
from abreast.lanes.jit.flow import Index, when
from abreast.lanes.jit.memory import Buffer, Table, Variable
from abreast.lanes.jit.values import Array, Condition, Mask, Scalar, double, maximum, single, where
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.materials import Material, material
from abreast.lanes.model import Tree
from abreast.lanes.spatial import Pose, force_at, join, symmetric, vector, zeros
from abreast.scene.pairs import Pair

_TRIANGLE = np.tril_indices(6)
_LOAD = 6 + len(_TRIANGLE[0])

Tags = Mapping[int, Scalar]
"""What each sensor makes of a pair of geoms."""


class Contact(NamedTuple):
    body: Scalar
    pos: Array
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

    def jacobian(self, rows: int = 6) -> Array:
        """From the body's motion to the contact's: three linear components, then three angular."""
        linear = [force_at(axis, self.pos) for axis in self.frame]
        return np.array(linear + [join(axis, zeros(3)) for axis in self.frame])[:rows]

    def is_stiff(self, cone: Cone, stiffness: Scalar) -> Condition:
        """Whether it is beyond what a float32 Newton step can take."""
        scale = functools.reduce(maximum, cone.scale[:3])
        return stiffness * (scale * scale * self.sensitivity) > conditioning.LIMIT


class _List:
    """The contacts of one `condim`, which share their code, and the solver's values for each."""

    def __init__(self, condim: int, capacity: int, cone_type: type[Cone], impratio: float) -> None:
        self.condim, self._cone_type, self._impratio = condim, cone_type, impratio
        self.table: Table[Contact] = Table(capacity)
        self.stiffness = Buffer(capacity, 1)
        self.miss, self.change = Buffer(capacity, condim), Buffer(capacity, condim)

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Contact, Cone]]:
        with self.table.each() as (row, contact):
            yield row, contact, self.cone(contact)

    def cone(self, contact: Contact) -> Cone:
        return self._cone_type(contact.material.friction, self._impratio)


class Contacts:
    def __init__(
        self, state: Kinematics, tree: Tree, pairs: list[Pair], tags: Callable[[Pair], Tags]
    ) -> None:
        self._state, self.tree = state, tree
        model = state.model
        own = {rank: pair for rank, pair in enumerate(pairs) if model.geom_bodyid[pair.second] in tree.bodies}
        self.pairs = list(own.values())
        self.bodies = sorted({int(model.geom_bodyid[pair.second]) for pair in self.pairs})
        self._velocities, self._motions = Buffer(len(self.bodies), 6), Buffer(len(self.bodies), 6)
        self._may_be_stiff = False

        lists = {}
        for condim in sorted({pair.condim for pair in self.pairs}):
            shapes = [SHAPES[mjtGeom(model.geom_type[p.second])] for p in self.pairs if p.condim == condim]
            elliptic = condim > 1 and model.opt.cone == mjtCone.mjCONE_ELLIPTIC.value
            capacity = sum(shape.most_points for shape in shapes)
            lists[condim] = _List(condim, capacity, Elliptic if elliptic else Pyramidal, model.opt.impratio)
        for rank, pair in own.items():
            self._collide(pair, rank, tags(pair), lists[pair.condim])
        self.lists = list(lists.values())

    def _collide(self, pair: Pair, rank: int, tags: Tags, contacts: _List) -> None:
        state, model = self._state, self._state.model
        support, body = model.geom_bodyid[[pair.first, pair.second]]
        plane = state.poses[support] @ Pose.of(model.geom_pos[pair.first], model.geom_quat[pair.first])
        normal, reach = plane.rot[:, 2], pair.margin + pair.gap
        height = single(normal @ (state.origins[body] - plane.pos))
        type_, size = mjtGeom(model.geom_type[pair.second]), model.geom_size[pair.second]
        centre = state.poses[body].point(model.geom_pos[pair.second])

        with when(height + normal @ centre <= reach + SHAPES[type_].radius(size)):
            pose = state.poses[body] @ Pose.of(model.geom_pos[pair.second], model.geom_quat[pair.second])
            surface = material(model, pair)
            for point in SHAPES[type_].points(size, pose, normal):
                distance = height + normal @ point.pos
                with when(distance <= reach):
                    contact = Contact(
                        body=self.bodies.index(body),
                        pos=point.pos - normal * (distance / 2),
                        frame=contact_frame(type_, pose, normal),
                        distance=distance,
                        margin=pair.margin,
                        found=where(distance <= reach, 1.0, 0.0),
                        rank=RANKS * rank + point.rank,
                        inverse_mass=model.body_inverse_mass[body],
                        sensitivity=conditioning.sensitivity(model.source, pair.second),
                        material=surface,
                        tags=tags,
                    )
                    contacts.table.append(contact)
            cone = contacts.cone(contact)
            worst = contact.is_stiff(cone, cone.stiffness(surface.softness.stiffest(contact.inverse_mass)))
            self._may_be_stiff |= isinstance(worst, Mask) or bool(worst)

    def start(self, accelerations: Array) -> Condition:
        """Sets each contact's stiffness, and its miss at the first guess. Tells which lanes are stiff."""
        stiff = Variable(0.0)
        for slot, body in enumerate(self.bodies):
            self._velocities[slot], self._motions[slot] = self._state.velocities[body], accelerations[body]
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                own, jacobian = Index.of(contact.body), contact.jacobian(contacts.condim)
                softness, gap = contact.material.softness, contact.distance - contact.margin
                stiffness, pull = softness.at(gap, contact.inverse_mass)
                dampers = join(softness.damper, [contact.material.friction_damper] * (contacts.condim - 1))
                target = join(pull, zeros(contacts.condim - 1)) - dampers * (jacobian @ self._velocities[own])
                stiffness = where(gap < 0, cone.stiffness(stiffness), 0.0)
                stiff.value = where(contact.is_stiff(cone, stiffness), 1.0, stiff.value)
                contacts.stiffness[row] = [stiffness]
                contacts.miss[row] = cone.scale * (jacobian @ self._motions[own] - target)
        return (stiff.value > 0) & self._may_be_stiff

    def aim(self, motions: Array) -> None:
        """Sets the direction of a line search, given what it does to each body's acceleration."""
        for slot, body in enumerate(self.bodies):
            self._motions[slot] = motions[body]
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                motion = self._motions[Index.of(contact.body)]
                contacts.change[row] = cone.scale * (contact.jacobian(contacts.condim) @ motion)

    def along(self, size: Scalar) -> Array:
        """The slope and curvature of the contacts' cost, `size` along the line."""
        total = Variable(zeros(2))
        for contacts in self.lists:
            with contacts.each() as (row, _, cone):
                change = contacts.change[row]
                miss = contacts.miss[row] + size * change
                total.value += vector(*cone.along(contacts.stiffness[row][0], miss, change))
        return total.value

    def advance(self, size: Scalar) -> None:
        """Moves `size` along the line."""
        for contacts in self.lists:
            with contacts.each() as (row, _, _):
                contacts.miss[row] += size * contacts.change[row]

    def visit(self, visitor: Callable[[Contact, Array, Array], None]) -> None:
        """Calls `visitor` with each contact, and its force and its velocity in its own frame."""
        for contacts in self.lists:
            with contacts.each() as (row, contact, cone):
                force, _ = cone.linearise(contacts.stiffness[row][0], contacts.miss[row])
                velocity = contact.jacobian() @ self._velocities[Index.of(contact.body)]
                visitor(contact, join(force, zeros(6 - contacts.condim)), velocity)


class Loads:
    """The contacts' spatial force on each body, and its derivative, summed in single or double precision."""

    def __init__(self, contacts: Contacts, precise: bool) -> None:
        self._bodies, self._lists = contacts.bodies, contacts.lists
        self._cast = double if precise else single
        self._sums = Buffer(len(self._bodies), _LOAD, "double" if precise else "float")
        for slot in range(len(self._bodies)):
            self._sums[slot] = zeros(_LOAD)

    def gather(self, lanes: Condition) -> None:
        """Adds up the loads at the current misses. The other lanes get none, so their step stays finite."""
        for contacts in self._lists:
            with contacts.each() as (row, contact, cone):
                stiffness = where(lanes, contacts.stiffness[row][0], 0.0)
                force, hessian = cone.linearise(self._cast(stiffness), self._cast(contacts.miss[row]))
                jacobian = contact.jacobian(contacts.condim)
                spatial = jacobian.T @ (hessian @ jacobian)
                self._sums[Index.of(contact.body)] += join(force @ jacobian, spatial[_TRIANGLE])

    def on(self, body: int) -> tuple[Array, Array]:
        """The force, and minus its derivative by the body's acceleration."""
        load = self._sums[self._bodies.index(body)] if body in self._bodies else zeros(_LOAD)
        stiffness = zeros(6, 6)
        stiffness[_TRIANGLE] = load[6:]
        return load[:6], symmetric(stiffness)

    def clear(self) -> None:
        for contacts in self._lists:
            with contacts.each() as (_, contact, _):
                self._sums[Index.of(contact.body)] = zeros(_LOAD)
