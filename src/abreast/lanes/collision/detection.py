"""Finds an island's contacts.

Pairs are rows of tables, and those with the same two types of geom share one loop, so code grows with the
types and not with the pairs. Only a few pairs with a plane get code of their own, in which more folds away.
"""

from collections.abc import Callable
from typing import Any

from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, when
from abreast.jit.memory import Buffer, Lookup
from abreast.jit.values import double, single, where
from abreast.lanes.collision.broadphase import Broadphase, ball_meets_box, boxes_meet
from abreast.lanes.collision.colliders import EXACT
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.collision.hints import Hint
from abreast.lanes.collision.listing import Entry, Listing, grouped
from abreast.lanes.collision.places import Places
from abreast.lanes.collision.planes import PRIMITIVES, contact_frame
from abreast.lanes.collision.shapes import SHAPES
from abreast.lanes.collision.solids import Query, Touch
from abreast.lanes.constraints.contacts import Contacts, Tags
from abreast.lanes.core.model import Tree
from abreast.lanes.core.spatial import Pose, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair

_MOST_UNROLLED = 32
"""If an island has no more pairs with a plane than this, each gets code of its own."""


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

    for pairs in grouped(on_planes, plane_kind):
        _collide_with_plane(state, geoms, places, listing, pairs)

    def terrain_kind(pair: Pair) -> Any:
        return geoms.terrain_of(pair), geoms.types_of(pair), contacts.own_side(pair)

    for pairs in grouped((pair for pair in others if geoms.terrain_of(pair) is not None), terrain_kind):
        collide = _collide_with_field if pairs[0].first in geoms.fields else _collide_with_grid
        collide(geoms, places, listing, pairs)

    if groups := grouped((pair for pair in others if geoms.terrain_of(pair) is None), geoms.types_of):
        broadphase = Broadphase(geoms, places, groups)
        for group, pairs in enumerate(groups):
            entries = Constants([listing.entry(pair) for pair in pairs])
            hints = Buffer(len(pairs), Hint.SIZE)
            with broadphase.each_near(group) as number:
                _collide(geoms, places, listing, pairs[0], entries[number], hints, number)
    listing.finish()
    return contacts


def _collide(
    geoms: Geoms,
    places: Places,
    listing: Listing,
    example: Pair,
    entry: Entry,
    hints: Buffer,
    number: Index | int,
) -> None:
    """One pair with the same types as `example`. Contacts are found about the origin of their own body."""
    both = [places.placed(shape) for shape in entry.shapes]
    home = where(entry.own_side > 0, both[1].offset, both[0].offset)
    first, second = (geom.about(home) for geom in both)
    # A gap that another environment found holds here only if the shapes are the same there.
    hint = Hint(hints, number, None if "geom_size" in geoms.model.varying else second.geom.ball.radius)
    types = geoms.types_of(example)
    near = True
    for ball, box, type_ in ((first, second, types[1]), (second, first, types[0])):
        if type_ not in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_CAPSULE):
            near &= ball_meets_box(ball, box, entry.reach)
    with when(near):
        if types not in EXACT:
            near &= boxes_meet(first, second, entry.reach)
        with when(near):
            query = Query(entry.reach, near, hint)
            for touch in geoms.collider(example).touches(first.solid, second.solid, query):
                listing.note(entry, touch.only_if(near), entry.geoms)


def _collide_with_field(geoms: Geoms, places: Places, listing: Listing, pairs: list[Pair]) -> None:
    """The pairs of one height field, which is their first geom, with one type of geom."""
    field = geoms.fields[pairs[0].first]
    make_shape = SHAPES[geoms.types[pairs[0].second]]
    with Constants([listing.entry(pair) for pair in pairs]).each() as entry:
        own = places.placed(entry.shapes[1], is_moving=True)
        origin = double(own.offset) + places.origin
        # The field collides along its own axes.
        pos, rot, _ = geoms.static_pose(pairs[0].first)
        shape = make_shape(
            own.solid._replace(pos=own.solid.pos @ rot, rot=rot.T @ own.solid.rot), geoms.hulls
        )
        origin = (origin - pos) @ rot
        for touch in field.touches(shape, own.geom.ball.radius, origin, entry.reach, geoms.search):
            listing.note(entry, touch._replace(pos=rot @ touch.pos, normal=rot @ touch.normal), entry.geoms)


def _collide_with_grid(geoms: Geoms, places: Places, listing: Listing, pairs: list[Pair]) -> None:
    """The pairs of one grid of boxes with one type of geom, which is on the same side in all."""
    example = pairs[0]
    side = int(example.first in geoms.grids)
    grid, moving = (example.first, example.second) if side else (example.second, example.first)
    make_shape = SHAPES[geoms.types[moving]]
    most_boxes = max(map(geoms.most_boxes, pairs))
    with Constants([listing.entry(pair) for pair in pairs]).each() as entry:
        own = places.placed(entry.shapes[side], is_moving=True)
        origin = double(own.offset) + places.origin
        low, high = make_shape(own.solid, geoms.hulls).bounds()
        boxes = geoms.grids[grid].near(low - entry.reach, high + entry.reach, origin, most_boxes)
        with boxes as (has, box, box_geom):
            solids = (box, own.solid) if side else (own.solid, box)
            both = entry.geoms.copy()
            both[1 - side] = box_geom
            for touch in geoms.collider(example).touches(*solids, Query(entry.reach, has)):
                listing.note(entry, touch.only_if(has), both)


def _collide_with_plane(
    state: Kinematics, geoms: Geoms, places: Places, listing: Listing, pairs: list[Pair]
) -> None:
    """The pairs of one plane with one type of geom. They skip `note`, to keep their normal a constant."""
    example = pairs[0]
    plane, type_ = geoms.static_pose(example.first), geoms.types[example.second]
    normal = plane.rot[:, 2]
    origin_heights = [single(normal @ (state.origins[body] - plane.pos)) for body in places.bodies]
    if len(pairs) > 1:
        table = Lookup[Any](origin_heights)
    rows = Constants([listing.row(pair) for pair in pairs])
    with rows.each() as row:
        own = places.placed(row.shapes[1], is_moving=True)
        frame = Index.of(own.geom.ball.frame) - 1
        height = origin_heights[frame] if isinstance(frame, int) else table[frame]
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
