"""Touch and contact sensors, which pick among a step's contacts."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mujoco import mjtGeom, mjtObj, mjtSensor

from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition, Scalar, maximum, where
from abreast.lanes.constraints.contacts import Contact
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, Pose, cross, join, norm, vector, zeros
from abreast.lanes.sensors.volumes import meets
from abreast.lanes.solver.solution import Forward
from abreast.scene.pairs import Pair

_UNSORTED, _MINDIST, _MAXFORCE, _NETFORCE = range(4)


class _Match(NamedTuple):
    """A contact as one sensor sees it."""

    contact: Contact
    force: Array
    velocity: Array
    side: Scalar
    """Minus one if the sensor has the two geoms the other way round."""
    matches: Condition
    root: int
    """The root of the contact's island, about whose origin `contact.pos` is given."""


def sides(model: Model, sensors: list[int], pair: Pair) -> dict[int, float]:
    """For each sensor of contacts: 1 if it takes the pair as it is, -1 if reversed, 0 if not at all."""
    rules = {mjtSensor.mjSENS_TOUCH.value: _touch_side, mjtSensor.mjSENS_CONTACT.value: _contact_side}
    return {i: rules[model.sensor_type[i]](model, i, pair) for i in sensors if model.sensor_type[i] in rules}


def _touch_side(model: Model, sensor: int, pair: Pair) -> float:
    body = model.site_bodyid[model.sensor_objid[sensor]]
    return float(model.geom_bodyid[pair.first] == body) - float(model.geom_bodyid[pair.second] == body)


def _contact_side(model: Model, sensor: int, pair: Pair) -> float:
    def covers(type_: int, index: int, geom: int) -> bool:
        match mjtObj(type_):
            case mjtObj.mjOBJ_GEOM:
                return geom == index
            case mjtObj.mjOBJ_BODY:
                return model.geom_bodyid[geom] == index
            case mjtObj.mjOBJ_XBODY:
                return model.geom_bodyid[geom] in model.subtree(index)
        return True

    def takes(first: int, second: int) -> bool:
        subject = covers(model.sensor_objtype[sensor], model.sensor_objid[sensor], first)
        return subject and covers(model.sensor_reftype[sensor], model.sensor_refid[sensor], second)

    return 1.0 if takes(pair.first, pair.second) else -1.0 if takes(pair.second, pair.first) else 0.0


def _visit(step: Forward, sensor: int, visitor: Callable[[_Match], None]) -> None:
    """Calls `visitor` with each of the step's contacts. Only those within a sensor's site can match."""

    def visit(root: int, contact: Contact, force: Array, velocity: Array) -> None:
        side = contact.tags[sensor]
        match = _Match(contact, force, velocity, side, contact.found * side * side > 0, root)
        if step.smooth.state.model.sensor_objtype[sensor] == mjtObj.mjOBJ_SITE.value:
            match = match._replace(matches=match.matches & _meets_site(step, sensor, match))
        visitor(match)

    for contacts in step.contacts:
        contacts.visit(functools.partial(visit, contacts.island.bodies[0]))


def _meets_site(step: Forward, sensor: int, match: _Match) -> Condition:
    """Whether the contact is in the site. For a touch sensor, its normal may meet that on its way out."""
    state, model = step.smooth.state, step.smooth.state.model
    site = model.sensor_objid[sensor]
    body = model.site_bodyid[site]
    pose = state.poses[body] @ Pose.of(model.site_pos[site], model.site_quat[site])
    start = (match.contact.pos + state.offset(match.root, body) - pose.pos) @ pose.rot
    direction = match.side * match.contact.frame[0] @ pose.rot
    length = math.inf if model.sensor_type[sensor] == mjtSensor.mjSENS_TOUCH.value else 0.0
    return meets(mjtGeom(model.site_type[site]), model.site_size[site], start, direction, length)


def touch_sensor(step: Forward, sensor: int) -> Scalar:
    """A touch sensor's reading: the sum of the normal forces whose line meets its site."""
    total = Variable(0.0)

    def add(match: _Match) -> None:
        total.value += where(match.matches, match.force[0], 0.0)

    _visit(step, sensor, add)
    return total.value


def contact_sensor(step: Forward, sensor: int) -> Array:
    """A contact sensor's reading: its fields for each of its slots, in MuJoCo's layout."""
    model = step.smooth.state.model
    fields, reduction, slots = model.sensor_intprm[sensor, :3]
    readings = zeros(slots, model.sensor_dim[sensor] // slots)
    if reduction == _NETFORCE:
        readings[0] = _net(step, sensor, fields)
    else:
        readings[:], count = _best(step, sensor, fields, reduction, readings)
        if fields & 1:
            readings[:, 0] *= count
    return readings.ravel()


def _chosen(fields: int, *values: Array | Scalar) -> Array:
    """What `fields` picks from found, force, torque, dist, pos, normal, tangent, linvel, angvel."""
    return join(*(value for bit, value in enumerate(values) if fields >> bit & 1))


def _best(step: Forward, sensor: int, fields: int, reduction: int, empty: Array) -> tuple[Array, Scalar]:
    """The readings of the best contacts, by insertion into the sorted slots, and how many matched."""
    slots = [Variable(join(math.inf, math.inf, reading)) for reading in empty]
    count = Variable(0.0)

    def insert(match: _Match) -> None:
        contact, force, velocity, side, matches, root = match
        key = {_UNSORTED: 0.0, _MINDIST: contact.distance, _MAXFORCE: -(force[:3] @ force[:3])}[reduction]
        # Seen from the other side, the frame's first two axes flip, and so do the force and the velocity.
        flip = vector(1.0, 1.0, side)
        pos = step.smooth.state.origins[root] + contact.pos
        wrench, twist = force.reshape(2, 3) * flip, velocity.reshape(2, 3) * flip
        reading = _chosen(fields, 1.0, *wrench, contact.distance, pos, *side * contact.frame[:2], *twist)
        entry = join(key, contact.rank, reading)
        entry[:2] = where(matches, entry[:2], math.inf)
        for slot in slots:
            held = slot.value
            better = (entry[0] < held[0]) | ((entry[0] <= held[0]) & (entry[1] < held[1]))
            slot.value, entry = where(better, entry, held), where(better, held, entry)
        count.value += where(matches, 1.0, 0.0)

    _visit(step, sensor, insert)
    return np.array([slot.value[2:] for slot in slots]), count.value


def _net(step: Forward, sensor: int, fields: int) -> Array:
    """One contact that stands for them all, at their centre weighted by force, along the world's axes."""
    state = step.smooth.state
    base = step.contacts[0].island.bodies[0] if step.contacts else 0
    sums = Variable(zeros(11))

    def add(match: _Match) -> None:
        pos = match.contact.pos + state.offset(match.root, base)
        force, torque = match.side * match.force.reshape(2, 3) @ match.contact.frame
        weight = norm(force)
        sums.value += where(
            match.matches, join(1.0, weight, weight * pos, force, torque + cross(pos, force)), 0.0
        )

    _visit(step, sensor, add)
    (count, weight), (moment, force, torque) = sums.value[:2], sums.value[2:].reshape(3, 3)
    centre = moment / maximum(weight, TINY)
    pos = where(weight > 0, state.origins[base] + centre, 0.0)
    reading = _chosen(fields, count, force, torque - cross(centre, force), 0.0, pos, *np.eye(3)[:2])
    return where(count > 0, reading, 0.0)
