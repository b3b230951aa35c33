"""Finds an island's contacts.

Pairs are rows of tables, and those with the same two types of geom share one loop, so code grows with the
types and not with the pairs. Only a few pairs with a plane get code of their own, in which more folds away.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, when
from abreast.jit.memory import Buffer, Lookup
from abreast.jit.values import Array, Scalar, double, single, where
from abreast.lanes.collision.broadphase import Broadphase, ball_meets_box, boxes_meet
from abreast.lanes.collision.colliders import EXACT
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.collision.hints import Hint
from abreast.lanes.collision.listing import Listing
from abreast.lanes.collision.places import Placed, Places
from abreast.lanes.collision.planes import PRIMITIVES, contact_frame
from abreast.lanes.collision.shapes import SHAPES
from abreast.lanes.collision.solids import Query, Touch
from abreast.lanes.constraints.contacts import Contacts, Tags
from abreast.lanes.core.model import Tree
from abreast.lanes.core.spatial import Pose, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair

T = TypeVar("T")
_MOST_UNROLLED = 32
"""Of an island's pairs with a plane."""


def find_contacts(state: Kinematics, island: Tree, geoms: Geoms, tags: Callable[[Pair], Tags]) -> Contacts:
    """All contacts of an island's geoms at `state`.

    `tags` gives what a pair's contacts carry for the sensors.
    """
    model = state.model
    own = [pair for pair in model.pairs if any(body in island.bodies for body in model.moving_bodies(pair))]
    contacts = Contacts(state, island, [(pair, geoms.most_points(pair)) for pair in own])
    on_planes = [pair for pair in own if geoms.types[pair.first] == mjtGeom.mjGEOM_PLANE]
    others = [pair for pair in own if geoms.types[pair.first] != mjtGeom.mjGEOM_PLANE]
    is_unrolled = len(on_planes) <= _MOST_UNROLLED and all(
        geoms.types[x.second] in PRIMITIVES for x in on_planes
    )
    places = Places(state, island, geoms, by_table=bool(others) or not is_unrolled)
    listing = Listing(geoms, places, contacts, others, tags)

    def plane_kind(pair: Pair) -> Any:
        return pair if is_unrolled else (pair.first, geoms.types[pair.second], listing.kind(pair))

    for pairs in _grouped(on_planes, plane_kind):
        _collide_with_plane(state, geoms, places, listing, pairs)

    def terrain_kind(pair: Pair) -> Any:
        return geoms.terrain_of(pair), *_types(geoms, pair), contacts.own_side(pair)

    for pairs in _grouped((pair for pair in others if geoms.terrain_of(pair) is not None), terrain_kind):
        _collide_with_terrain(geoms, places, listing, pairs, contacts.own_side(pairs[0]))

    if groups := _grouped((x for x in others if geoms.terrain_of(x) is None), lambda x: _types(geoms, x)):
        broadphase = Broadphase(geoms, places, groups)
        for group, pairs in enumerate(groups):
            rows = Constants([_row(geoms, listing, pair, contacts.own_side(pair)) for pair in pairs])
            hints = Buffer(len(pairs), Hint.SIZE)
            with broadphase.each_near(group) as number:
                _collide(geoms, places, listing, pairs[0], rows[Index.of(number)], hints, number)
    listing.finish()
    return contacts


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    groups = defaultdict[Any, list[T]](list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _types(geoms: Geoms, pair: Pair) -> tuple[mjtGeom, mjtGeom]:
    return geoms.types[pair.first], geoms.types[pair.second]


class _Row(NamedTuple):
    """Of a pair, in its group's table."""

    shapes: Array
    """The two geoms' rows in their table."""
    geoms: Array
    own_side: Scalar
    reach: Scalar
    entry: Array
    """Where its contacts go: see `Listing.entry`."""


def _row(geoms: Geoms, listing: Listing, pair: Pair, own_side: int) -> _Row:
    both = pair.first, pair.second
    shapes = vector(*(geoms.rows.get(geom, 0) for geom in both))
    return _Row(shapes, vector(*both), own_side, pair.margin + pair.gap, listing.entry(pair))


def _collide(
    geoms: Geoms, places: Places, listing: Listing, example: Pair, row: _Row, hints: Buffer, number: Scalar
) -> None:
    """Contacts are found about the origin of their own body."""
    both = [places.placed(shape) for shape in row.shapes]
    home = where(row.own_side > 0, both[1].offset, both[0].offset)
    first, second = (geom.about(home) for geom in both)
    # A gap that another environment found holds here only if the shapes are the same there.
    hint = Hint(hints, number, None if "geom_size" in geoms.model.varying else second.geom.ball.radius)
    types, near = _types(geoms, example), True
    for ball, box, type_ in ((first, second, types[1]), (second, first, types[0])):
        if type_ not in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_CAPSULE):
            near &= ball_meets_box(ball, box, row.reach)
    with when(near), when(near := near & (types in EXACT or boxes_meet(first, second, row.reach))):
        for touch in geoms.collider(example).touches(first.solid, second.solid, Query(row.reach, near, hint)):
            listing.note(row.entry, touch.only_if(near), row.geoms, row.reach)


def _collide_with_terrain(
    geoms: Geoms, places: Places, listing: Listing, pairs: list[Pair], side: int
) -> None:
    with Constants([_row(geoms, listing, pair, side) for pair in pairs]).each() as row:
        own = places.placed(row.shapes[side], is_moving=True)
        for touch, both in _terrain_touches(geoms, pairs, row, own, double(own.offset) + places.origin):
            listing.note(row.entry, touch, both, row.reach)


def _terrain_touches(
    geoms: Geoms, pairs: list[Pair], row: _Row, own: Placed, origin: Array
) -> Iterator[tuple[Touch, Array]]:
    """Each with its two geoms."""
    terrain, side = geoms.terrain_of(pairs[0]), int(cast(float, row.own_side))
    make = SHAPES[_types(geoms, pairs[0])[side]]
    if terrain in geoms.fields:
        field = geoms.static_pose(terrain)
        local = make(
            own.solid._replace(pos=own.solid.pos @ field.rot, rot=field.rot.T @ own.solid.rot), geoms.hulls
        )
        seen = (origin - field.pos) @ field.rot
        for touch in geoms.fields[terrain].touches(
            local, own.geom.ball.radius, seen, row.reach, geoms.search
        ):
            yield touch._replace(pos=field.rot @ touch.pos, normal=field.rot @ touch.normal), row.geoms
        return

    assert terrain is not None
    low, high = make(own.solid, geoms.hulls).bounds()
    most, order = max(map(geoms.most_boxes, pairs)), slice(None, None, 1 if side else -1)
    with geoms.grids[terrain].near(low - row.reach, high + row.reach, origin, most) as (has, box, geom):
        first, second = [box, own.solid][order]
        for touch in geoms.collider(pairs[0]).touches(first, second, Query(row.reach, has)):
            yield touch.only_if(has), vector(geom, row.geoms[side])[order]


class _Height(NamedTuple):
    of_origin: Scalar


def _collide_with_plane(
    state: Kinematics, geoms: Geoms, places: Places, listing: Listing, pairs: list[Pair]
) -> None:
    """Of one plane, with one type of geom. Its contacts skip `note`, to keep their normal a constant."""
    example = pairs[0]
    plane, type_ = geoms.static_pose(example.first), geoms.types[example.second]
    normal = plane.rot[:, 2]
    heights = [_Height(single(normal @ (state.origins[body] - plane.pos))) for body in places.bodies]
    if len(pairs) > 1:
        table = Lookup(heights)
    rows = Constants([listing.row(pair) for pair in pairs])
    with rows.each() as row:
        own = places.placed(row.shapes[1], is_moving=True)
        frame = Index.of(own.geom.ball.frame) - 1
        height = (heights[frame] if isinstance(frame, int) else table[frame]).of_origin
        pose = Pose(own.solid.pos, own.solid.rot, zeros(4))
        centre = height + normal @ own.solid.pos
        if type_ in PRIMITIVES:
            lowest = centre - own.geom.ball.radius
        else:
            lowest = height + normal @ own.middle - abs(normal @ pose.rot) @ own.geom.half_size
        with when(near := lowest <= row.reach):
            if type_ in PRIMITIVES:
                points = PRIMITIVES[type_].points(own.solid.size, pose, normal)
            else:
                points = geoms.mesh_points(own.solid.mesh, pose, normal, centre - row.reach, near)
            for point in points:
                distance = height + normal @ point.pos
                with when(found := near & point.exists & (distance <= row.reach)):
                    touch = Touch(distance, point.pos - normal * (distance / 2), normal, point.rank)
                    axes = contact_frame(normal, pose if type_ == mjtGeom.mjGEOM_CAPSULE else None)
                    listing.add(example, row, touch.only_if(found), axes, row.geoms)
