"""Finds an island's contacts.

Each pair with a plane has code of its own. All other pairs of one kind share a loop over a table, so
code grows with the geoms and not with the pairs.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from mujoco import mjtGeom

from abreast.lanes import conditioning
from abreast.lanes.collision import RANKS, SHAPES, contact_frame
from abreast.lanes.contacts import Contact, Contacts, Coupling, Tags
from abreast.lanes.jit.constants import Constants
from abreast.lanes.jit.flow import Index, when
from abreast.lanes.jit.memory import Lookup
from abreast.lanes.jit.values import Array, Scalar, single, where
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.materials import SURFACE_FIELDS, Material, material, mixed_material
from abreast.lanes.model import Model, Tree
from abreast.lanes.shape_collision import COLLIDERS, Solid
from abreast.lanes.spatial import Pose, vector, zeros
from abreast.scene.pairs import Pair, deciding_geoms


def find_contacts(
    state: Kinematics, island: Tree, pairs: list[Pair], tags: Callable[[Pair], Tags]
) -> Contacts:
    model = state.model
    own = {
        rank: pair for rank, pair in enumerate(pairs) if set(model.moving_bodies(pair)) & set(island.bodies)
    }
    on_planes = {rank: pair for rank, pair in own.items() if _types(model, pair)[0] == mjtGeom.mjGEOM_PLANE}
    counts = [(pair, _most_points(*_types(model, pair))) for pair in own.values()]
    contacts = Contacts(state, island, counts)
    for rank, pair in on_planes.items():
        _collide_with_plane(state, contacts, pair, rank, tags(pair))
    if others := {rank: pair for rank, pair in own.items() if rank not in on_planes}:
        geoms, kinds = _Geoms(state, island, others), defaultdict[Any, dict[int, Pair]](dict)
        for rank, pair in others.items():
            kinds[_kind(model, pair)][rank] = pair
        for kind in kinds.values():
            _collide_kind(model, contacts, geoms, kind, tags)
    return contacts


def _types(model: Model, pair: Pair) -> tuple[mjtGeom, mjtGeom]:
    return mjtGeom(model.geom_type[pair.first]), mjtGeom(model.geom_type[pair.second])


def _most_points(first: mjtGeom, second: mjtGeom) -> int:
    return (
        SHAPES[second].most_points if first == mjtGeom.mjGEOM_PLANE else COLLIDERS[first, second].most_points
    )


def _geom_pose(state: Kinematics, geom: int) -> Pose:
    model = state.model
    return state.poses[model.geom_bodyid[geom]] @ Pose.of(model.geom_pos[geom], model.geom_quat[geom])


def _collide_with_plane(state: Kinematics, contacts: Contacts, pair: Pair, rank: int, tags: Tags) -> None:
    model, plane, body = state.model, _geom_pose(state, pair.first), state.model.geom_bodyid[pair.second]
    normal, reach = plane.rot[:, 2], pair.margin + pair.gap
    height = single(normal @ (state.origins[body] - plane.pos))
    type_, size = mjtGeom(model.geom_type[pair.second]), model.geom_size[pair.second]
    centre = state.poses[body].point(model.geom_pos[pair.second])

    with when(height + normal @ centre <= reach + SHAPES[type_].radius(size)):
        pose, surface = _geom_pose(state, pair.second), material(model, pair)
        for point in SHAPES[type_].points(size, pose, normal):
            distance = height + normal @ point.pos
            with when(distance <= reach):
                contact = Contact(
                    body=contacts.bodies.index(body),
                    pos=point.pos - normal * (distance / 2),
                    offset=state.offset(body, contacts.island.bodies[0]),
                    frame=contact_frame(normal, pose if type_ == mjtGeom.mjGEOM_CAPSULE else None),
                    distance=distance,
                    margin=pair.margin,
                    found=where(distance <= reach, 1.0, 0.0),
                    rank=RANKS * rank + point.rank,
                    inverse_mass=model.body_inverse_mass[body],
                    sensitivity=conditioning.sensitivity(model.source, pair.second),
                    material=surface,
                    tags=tags,
                )
                contacts.add(contact, pair)


class _Geom(NamedTuple):
    solid: Solid
    offset: Array
    """Of the origin that its position is about, from the island's."""
    radius: Scalar
    inverse_mass: Scalar


class _Geoms:
    """Where the geoms are, for a loop to look up by number."""

    def __init__(self, state: Kinematics, island: Tree, pairs: dict[int, Pair]) -> None:
        model, root = state.model, island.bodies[0]
        self.ids = sorted({geom for pair in pairs.values() for geom in (pair.first, pair.second)})
        records = []
        for geom in self.ids:
            body, pose, size = model.geom_bodyid[geom], _geom_pose(state, geom), model.geom_size[geom]
            type_, pos, offset = mjtGeom(model.geom_type[geom]), pose.pos, state.offset(body, root)
            if model.body_treeid[body] < 0:
                pos, offset = zeros(3), single(pose.pos - state.origins[root])
            # What is round about its z axis needs no other.
            rot = pose.rot * ([0, 0, 1] if type_ in (mjtGeom.mjGEOM_SPHERE, mjtGeom.mjGEOM_CAPSULE) else 1)
            records.append(
                _Geom(
                    Solid(pos, rot, size), offset, SHAPES[type_].radius(size), model.body_inverse_mass[body]
                )
            )
        self._table = Lookup(records)

    def __getitem__(self, number: Scalar) -> _Geom:
        return self._table[Index.of(number)]


class _Row(NamedTuple):
    """Of a pair, in its kind's table."""

    numbers: Array
    geoms: Array
    bodies: Array
    """Among the contacts' own. The second moves."""
    path: Array
    rank: Scalar
    margin: Scalar
    reach: Scalar
    sensitivity: Scalar
    material: Material | tuple[()]
    tags: Tags


def _kind(model: Model, pair: Pair) -> tuple[Any, ...]:
    """What the pairs of one loop have in common."""
    moves = tuple(model.body_treeid[model.geom_bodyid[[pair.first, pair.second]]] >= 0)
    return _types(model, pair), pair.condim, moves, _deciding(model, pair)


def _deciding(model: Model, pair: Pair) -> tuple[int, ...]:
    """Which of the two geoms' surfaces to read at run time: none, if the material is known already."""
    if pair.explicit is not None or model.varying.isdisjoint(SURFACE_FIELDS):
        return ()
    return tuple(map([pair.first, pair.second].index, deciding_geoms(model.source, pair.first, pair.second)))


def _collide_kind(
    model: Model, contacts: Contacts, geoms: _Geoms, pairs: dict[int, Pair], tags: Callable[[Pair], Tags]
) -> None:
    example = next(iter(pairs.values()))
    types, _, (first_moves, second_moves), deciding = _kind(model, example)
    # A contact belongs to its second body. If that is static, the contact is turned round.
    side = 1.0 if second_moves else -1.0

    def row(rank: int, pair: Pair) -> _Row:
        both, moving = [pair.first, pair.second], model.moving_bodies(pair)
        return _Row(
            numbers=vector(*map(geoms.ids.index, both)),
            geoms=vector(*both),
            bodies=vector(*map(contacts.bodies.index, (moving[0], moving[-1]))),
            path=vector(*contacts.paths.span(*moving) if len(moving) == 2 else (0, 0)),
            rank=rank,
            margin=pair.margin,
            reach=pair.margin + pair.gap,
            sensitivity=max(conditioning.sensitivity(model.source, geom) for geom in both),
            material=() if deciding else material(model, pair),
            tags={sensor: side * tag for sensor, tag in tags(pair).items()},
        )

    with Constants([row(*item) for item in pairs.items()]).each() as pair:
        first, second = (geoms[number] for number in pair.numbers)
        home = second.offset if second_moves else first.offset
        solids = [geom.solid._replace(pos=geom.solid.pos + (geom.offset - home)) for geom in (first, second)]
        apart, near = solids[1].pos - solids[0].pos, first.radius + second.radius + pair.reach
        with when(apart @ apart <= near * near):
            for number, touch in enumerate(COLLIDERS[types].touches(*solids)):
                with when(touch.distance <= pair.reach):
                    frame = contact_frame(touch.normal)
                    contact = Contact(
                        body=pair.bodies[1],
                        pos=touch.pos,
                        offset=home,
                        frame=frame * [[side], [side], [1]],
                        distance=touch.distance,
                        margin=pair.margin,
                        found=where(touch.distance <= pair.reach, 1.0, 0.0),
                        rank=RANKS * pair.rank + number,
                        inverse_mass=first.inverse_mass + second.inverse_mass,
                        sensitivity=pair.sensitivity,
                        material=pair.material
                        or mixed_material(model, example.condim, pair.geoms[list(deciding)]),
                        tags=pair.tags,
                        coupling=Coupling(pair.bodies[0], home - first.offset, *pair.path)
                        if first_moves and second_moves
                        else (),
                    )
                    contacts.add(contact, example)
