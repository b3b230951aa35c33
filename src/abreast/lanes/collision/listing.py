"""Turns what colliders find into the solver's contacts."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, when
from abreast.jit.tables import Bins
from abreast.jit.values import Array, Scalar, where
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.collision.places import Places
from abreast.lanes.collision.planes import contact_frame
from abreast.lanes.collision.solids import NEVER, RANKS, Touch
from abreast.lanes.constraints.contacts import Contact, Contacts, Coupling, Tags
from abreast.lanes.constraints.materials import SURFACE_FIELDS, Material, material, mixed_material
from abreast.lanes.constraints.paths import Path
from abreast.lanes.core.spatial import vector, zeros
from abreast.scene.pairs import Pair, deciding_geoms


def grouped(pairs: Iterable[Pair], key: Callable[[Pair], Any]) -> list[list[Pair]]:
    """The pairs in lists, one for each value of `key`."""
    groups = defaultdict[Any, list[Pair]](list)
    for pair in pairs:
        groups[key(pair)].append(pair)
    return list(groups.values())


class Entry(NamedTuple):
    """What it takes to collide one pair, and to `note` its contacts."""

    shapes: Array
    """The first and the second geom's rows in the geoms' table."""
    geoms: Array
    own_side: Scalar
    """Whose body the contacts belong to: 0 for the first geom's, and 1 for the second's."""
    reach: Scalar
    """The pair's margin and gap. Geoms that are further apart have no contact."""
    kind: Scalar
    """The number of its kind of contact."""
    row: Scalar
    """Its place among the pairs of that kind."""


class Row(NamedTuple):
    """What the contacts of one pair have in common, for the solver."""

    geoms: Array
    shapes: Array
    """Rows of the geoms' table: the other geom's, then the own's. A static geom has the own's row."""
    bodies: Array
    """The two bodies' places among the contacts' bodies, in the same order."""
    side: Scalar
    """Minus one if the contacts belong to the first geom's body, and are turned round."""
    moves: Scalar
    """One if the other geom does, and else zero."""
    path: Path
    rank: Scalar
    margin: Scalar
    reach: Scalar
    sensitivity: Scalar
    material: Material | tuple[()]
    tags: Tags


class _Note(NamedTuple):
    row: Scalar
    touch: Touch
    geoms: Array


class Listing:
    """Adds contacts to an island's lists.

    Those of `pairs` are noted first, and added by `finish`, so that code is needed for each collider and for
    each kind of contact, and not for each combination of the two.
    """

    def __init__(
        self,
        geoms: Geoms,
        places: Places,
        contacts: Contacts,
        pairs: list[Pair],
        tags: Callable[[Pair], Tags],
    ) -> None:
        self._geoms, self._places, self._contacts, self._tags = geoms, places, contacts, tags
        self._model = geoms.model
        self._materials: dict[Any, Material] = {}
        self._kinds = grouped(pairs, self.kind)
        self._kind_and_row = {pair: (i, j) for i, own in enumerate(self._kinds) for j, pair in enumerate(own)}
        capacities = [sum(map(geoms.most_points, own)) for own in self._kinds]
        self._notes = Bins(_Note(0.0, Touch(0.0, zeros(3), zeros(3)), zeros(2)), capacities)

    def kind(self, pair: Pair) -> tuple[Any, ...]:
        """Equal for pairs whose contacts the same code can add."""
        return pair.condim, self._contacts.couples(pair), self._deciding(pair)

    def entry(self, pair: Pair) -> Entry:
        """The entry for one of `pairs`, in a table of those that share a collider."""
        both = pair.first, pair.second
        shapes = vector(*(self._geoms.rows.get(geom, 0) for geom in both))
        side = self._contacts.own_side(pair)
        return Entry(shapes, vector(*both), side, pair.margin + pair.gap, *self._kind_and_row[pair])

    def note(self, entry: Entry, touch: Touch, geoms: Array) -> None:
        """Keeps a touch if it is within reach in any lane. Its position is about its own body's origin."""
        with when(touch.distance <= entry.reach):
            self._notes.append(entry.kind, _Note(entry.row, touch, geoms))

    def finish(self) -> None:
        """Adds all that was noted."""
        for number, pairs in enumerate(self._kinds):
            rows = Constants([self.row(pair) for pair in pairs])
            with self._notes.each(number) as note:
                row, touch = rows[Index.of(note.row)], note.touch
                normal = where(touch.distance <= row.reach, touch.normal, np.eye(3)[2])
                self.add(pairs[0], row, touch, contact_frame(normal), note.geoms)

    def row(self, pair: Pair) -> Row:
        """The row for a pair, in a table of its kind."""
        model, contacts, geoms = self._model, self._contacts, self._geoms
        both, side = [pair.first, pair.second], 1 if contacts.own_side(pair) else -1
        moving = [geom for geom in both if model.body_treeid[model.geom_bodyid[geom]] >= 0][::side]
        bodies = model.geom_bodyid[moving].tolist()
        # An explicit pair may be on one rigid body. MuJoCo lists its contacts, but they never press.
        is_rigid = len(set(model.body_weldid[model.geom_bodyid[both]])) == 1
        has_path = len(moving) == 2 or model.opt.noslip_iterations
        return Row(
            geoms=vector(*both),
            shapes=vector(geoms.rows[moving[0]], geoms.rows[moving[-1]]),
            bodies=vector(contacts.bodies.index(bodies[0]), contacts.bodies.index(bodies[-1])),
            side=side,
            moves=len(moving) - 1,
            path=contacts.paths.between(*[0, *bodies][-2:]) if has_path else Path(0, 0),
            rank=model.pair_ranks[pair],
            margin=-NEVER if is_rigid else pair.margin,
            reach=pair.margin + pair.gap,
            sensitivity=max(geoms.sensitivity[geom] for geom in both),
            material=() if self._deciding(pair) else self._material(pair),
            tags={sensor: side * tag for sensor, tag in self._tags(pair).items()},
        )

    def add(self, example: Pair, row: Row, touch: Touch, frame: Array, geoms: Array) -> None:
        """Adds a contact of the same kind as `example`'s. `frame` has its normal and tangents as rows."""
        found, places = touch.distance <= row.reach, self._places
        other, own = (self._geoms.table[shape] for shape in row.shapes)
        home = places.frame(own.ball.frame).offset
        contact = Contact(
            body=row.bodies[1],
            # What a collider gives in the lanes that don't touch need not be a number.
            pos=where(found, touch.pos, 0.0),
            offset=home,
            frame=frame * [[row.side], [row.side], [1]],
            distance=where(found, touch.distance, row.reach + 1),
            margin=row.margin,
            found=where(found, 1.0, 0.0),
            rank=RANKS * row.rank + touch.rank,
            pair=row.rank,
            path=row.path,
            inverse_mass=own.inverse_mass + row.moves * other.inverse_mass,
            sensitivity=row.sensitivity,
            material=row.material
            or mixed_material(self._model, example.condim, geoms[list(self._deciding(example))]),
            tags=row.tags,
        )
        if self._contacts.couples(example):
            shift = home - places.frame(other.ball.frame).offset
            contact = contact._replace(coupling=Coupling(row.bodies[0], shift))
        self._contacts.add(contact, example)

    def _deciding(self, pair: Pair) -> tuple[int, ...]:
        """Which of the two geoms' surfaces to read at run time: none, if the material is known already."""
        if pair.explicit is not None or self._model.varying.isdisjoint(SURFACE_FIELDS):
            return ()
        deciding = deciding_geoms(self._model.source, pair.first, pair.second)
        return tuple(map([pair.first, pair.second].index, deciding))

    def _material(self, pair: Pair) -> Material:
        """Thousands of pairs have a handful of materials."""
        source, both = self._model.source, [pair.first, pair.second]
        surfaces = (getattr(source, field)[both].tobytes() for field in (*SURFACE_FIELDS, "geom_priority"))
        if (key := (pair.explicit, pair.condim, *surfaces)) not in self._materials:
            self._materials[key] = material(self._model, pair)
        return self._materials[key]
