"""Finds an island's contacts.

Each pair with a plane has code of its own. All other pairs of one kind share a loop over a table, so
code grows with the geoms and not with the pairs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, when
from abreast.jit.memory import Lookup
from abreast.jit.values import Array, Condition, Scalar, double, where
from abreast.lanes.collision.geoms import Geoms, Placed
from abreast.lanes.collision.planes import PRIMITIVES, contact_frame, mesh_points
from abreast.lanes.collision.shapes import SHAPES
from abreast.lanes.collision.solids import NEVER, RANKS, Query, Touch
from abreast.lanes.constraints import conditioning
from abreast.lanes.constraints.contacts import Contact, Contacts, Coupling, Tags
from abreast.lanes.constraints.materials import SURFACE_FIELDS, Material, material, mixed_material
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import vector
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair, deciding_geoms


def find_contacts(state: Kinematics, island: Tree, geoms: Geoms, tags: Callable[[Pair], Tags]) -> Contacts:
    """All contacts of an island's geoms at `state`.

    `tags` gives what a pair's contacts carry for the sensors.
    """
    model, bodies = state.model, set(island.bodies)
    own = {rank: pair for rank, pair in enumerate(model.pairs) if bodies & set(model.moving_bodies(pair))}
    contacts = Contacts(state, island, [(pair, geoms.most_points(pair)) for pair in own.values()])
    kinds = defaultdict[Any, dict[int, Pair]](dict)
    for rank, pair in own.items():
        if geoms.types[pair.first] == mjtGeom.mjGEOM_PLANE:
            _collide_with_plane(state, geoms, contacts, pair, rank, tags(pair))
        else:
            kinds[_kind(geoms, contacts, pair)][rank] = pair
    if kinds:
        ids = sorted(
            {g for kind in kinds.values() for pair in kind.values() for g in (pair.first, pair.second)}
        )
        placed = [geoms.placed(state, geom, island.bodies[0]) for geom in ids]
        places = _Places(
            ids, Lookup(placed), Lookup([_Ball(own.solid.pos + own.offset, own.radius) for own in placed])
        )
        for pairs in kinds.values():
            _Loop(state, geoms, contacts, pairs).trace(places, tags)
    return contacts


def _collide_with_plane(
    state: Kinematics, geoms: Geoms, contacts: Contacts, pair: Pair, rank: int, tags: Tags
) -> None:
    model, plane, body = state.model, geoms.pose(state, pair.first), state.model.geom_bodyid[pair.second]
    normal, reach, type_ = plane.rot[:, 2], pair.margin + pair.gap, geoms.types[pair.second]
    height = model.cast(normal @ (state.origins[body] - plane.pos))
    centre = state.poses[body].point(model.geom_pos[pair.second])

    with when(near := height + normal @ centre <= reach + geoms.radius(pair.second)):
        pose, surface = geoms.pose(state, pair.second), material(model, pair)
        if type_ in PRIMITIVES:
            points = PRIMITIVES[type_].points(model.geom_size[pair.second], pose, normal)
        else:
            points = mesh_points(geoms.hulls, geoms.hull(pair.second), pose, normal)
        for point in points:
            distance = height + normal @ point.pos
            with when(found := near & point.exists & (distance <= reach)):
                distance = where(found, distance, reach + 1)
                contact = Contact(
                    body=contacts.bodies.index(body),
                    pos=point.pos - normal * (distance / 2),
                    offset=state.offset(body, contacts.island.bodies[0]),
                    frame=contact_frame(normal, pose if type_ == mjtGeom.mjGEOM_CAPSULE else None),
                    distance=distance,
                    margin=pair.margin,
                    found=where(found, 1.0, 0.0),
                    rank=RANKS * rank + point.rank,
                    inverse_mass=geoms.inverse_mass(pair.second),
                    sensitivity=conditioning.sensitivity(model.source, pair.second),
                    material=surface,
                    tags=tags,
                )
                contacts.add(contact, pair)


def _kind(geoms: Geoms, contacts: Contacts, pair: Pair) -> tuple[Any, ...]:
    """What the pairs of one loop have in common."""
    model, both = geoms.model, [pair.first, pair.second]
    sides = contacts.against(pair), contacts.own_side(pair)
    return (
        *(geoms.types[geom] for geom in both),
        pair.condim,
        *sides,
        _deciding(model, pair),
        geoms.terrain_of(pair),
    )


def _deciding(model: Model, pair: Pair) -> tuple[int, ...]:
    """Which of the two geoms' surfaces to read at run time: none, if the material is known already."""
    if pair.explicit is not None or model.varying.isdisjoint(SURFACE_FIELDS):
        return ()
    return tuple(map([pair.first, pair.second].index, deciding_geoms(model.source, pair.first, pair.second)))


class _Ball(NamedTuple):
    """Around a geom, about the island's origin."""

    centre: Array
    radius: Scalar


class _Places(NamedTuple):
    """Of geoms, by their number among `ids`."""

    ids: list[int]
    placed: Lookup[Placed]
    balls: Lookup[_Ball]


class _Row(NamedTuple):
    """Of a pair, in its kind's table."""

    numbers: Array
    geoms: Array
    bodies: Array
    """Among the contacts' bodies. The second is its own."""
    path: Array
    rank: Scalar
    margin: Scalar
    reach: Scalar
    sensitivity: Scalar
    material: Material | tuple[()]
    tags: Tags


class _Loop:
    """Over the pairs of one kind."""

    def __init__(self, state: Kinematics, geoms: Geoms, contacts: Contacts, pairs: dict[int, Pair]) -> None:
        self._state, self._geoms, self._contacts, self._pairs = state, geoms, contacts, pairs
        self._example = next(iter(pairs.values()))
        *self._types, _, self._against, self._own, self._deciding, self._terrain = _kind(
            geoms, contacts, self._example
        )
        # A contact that belongs to its first body is turned round.
        self._side = 1.0 if self._own else -1.0

    def trace(self, places: _Places, tags: Callable[[Pair], Tags]) -> None:
        rows = Constants(
            [self._row(rank, pair, places.ids, tags(pair)) for rank, pair in self._pairs.items()]
        )
        with rows.each() as row:
            first, second = (places.balls[Index.of(number)] for number in row.numbers)
            apart, reach = second.centre - first.centre, first.radius + second.radius + row.reach
            with when(near := self._terrain is not None or apart @ apart <= reach * reach):
                both = [places.placed[Index.of(number)] for number in row.numbers]
                for touch, geoms in self._touches(row, both, near):
                    with when(touch.distance <= row.reach):
                        self._contacts.add(self._contact(row, both, touch, geoms), self._example)

    def _row(self, rank: int, pair: Pair, ids: list[int], tags: Tags) -> _Row:
        model, contacts = self._state.model, self._contacts
        both, moving = [pair.first, pair.second], model.moving_bodies(pair)[:: int(self._side)]
        # An explicit pair may be on one rigid body. MuJoCo lists its contacts, but they never press.
        is_rigid = len(set(model.body_weldid[model.geom_bodyid[both]])) == 1
        return _Row(
            numbers=vector(*map(ids.index, both)),
            geoms=vector(*both),
            bodies=vector(*map(contacts.bodies.index, (moving[0], moving[-1]))),
            path=vector(*contacts.paths.span(*moving) if len(moving) == 2 else (0, 0)),
            rank=rank,
            margin=-NEVER if is_rigid else pair.margin,
            reach=pair.margin + pair.gap,
            sensitivity=max(conditioning.sensitivity(model.source, geom) for geom in both),
            material=() if self._deciding else material(model, pair),
            tags={sensor: self._side * tag for sensor, tag in tags.items()},
        )

    def _touches(self, row: _Row, both: list[Placed], near: Condition) -> Iterator[tuple[Touch, Array]]:
        """About the origin of the contact's own body, each with its two geoms."""
        geoms, own = self._geoms, both[self._own]
        if self._terrain is None:
            solids = [geom.solid._replace(pos=geom.solid.pos + (geom.offset - own.offset)) for geom in both]
            for touch in geoms.collider(self._example).touches(solids[0], solids[1], Query(row.reach, near)):
                yield touch.only_if(near), row.geoms
            return

        origin = double(own.offset) + self._state.origins[self._contacts.island.bodies[0]]
        make = SHAPES[self._types[self._own]]
        if self._terrain in geoms.fields:
            field = geoms.pose(self._state, self._terrain)
            local = own.solid._replace(pos=own.solid.pos @ field.rot, rot=field.rot.T @ own.solid.rot)
            for touch in geoms.fields[self._terrain].touches(
                make(local, geoms.hulls),
                own.radius,
                (origin - field.pos) @ field.rot,
                row.reach,
                geoms.several,
            ):
                yield touch._replace(pos=field.rot @ touch.pos, normal=field.rot @ touch.normal), row.geoms
            return

        low, high = make(own.solid, geoms.hulls).bounds()
        most = max(map(geoms.most_boxes, self._pairs.values()))
        with geoms.grids[self._terrain].near(low - row.reach, high + row.reach, origin, most) as (
            has,
            box,
            geom,
        ):
            order = slice(None, None, int(self._side))
            first, second = [box, own.solid][order]
            for touch in geoms.collider(self._example).touches(first, second, Query(row.reach, has)):
                yield touch.only_if(has), vector(geom, row.geoms[self._own])[order]

    def _contact(self, row: _Row, both: list[Placed], touch: Touch, geoms: Array) -> Contact:
        found, home, side = touch.distance <= row.reach, both[self._own].offset, self._side
        return Contact(
            body=row.bodies[1],
            # What a collider gives in the lanes that don't touch need not be a number.
            pos=where(found, touch.pos, 0.0),
            offset=home,
            frame=contact_frame(where(found, touch.normal, np.eye(3)[2])) * [[side], [side], [1]],
            distance=where(found, touch.distance, row.reach + 1),
            margin=row.margin,
            found=where(found, 1.0, 0.0),
            rank=RANKS * row.rank + touch.rank,
            inverse_mass=both[0].inverse_mass + both[1].inverse_mass,
            sensitivity=row.sensitivity,
            material=row.material
            or mixed_material(self._state.model, self._example.condim, geoms[list(self._deciding)]),
            tags=row.tags,
            coupling=Coupling(row.bodies[0], home - both[1 - self._own].offset, *row.path)
            if self._against
            else (),
        )
