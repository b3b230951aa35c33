"""Adhesion: an actuator that pulls along the normals of its body's contacts, shared evenly among them."""

import numpy as np
from mujoco import mjtTrn

from abreast.jit.flow import Index, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Scalar, maximum
from abreast.lanes.constraints.contacts import Contact, Contacts
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scene.pairs import Pair


def _actuators(model: Model) -> list[int]:
    return np.flatnonzero(model.actuator_trntype == mjtTrn.mjTRN_BODY.value).tolist()


def adhesion_tags(model: Model, pair: Pair) -> dict[int, float]:
    """For each such actuator, whether a pair is on its body. Keys are negative, as sensors have the rest."""
    bodies = model.geom_bodyid[[pair.first, pair.second]]
    return {-1 - i: float(model.actuator_trnid[i, 0] in bodies) for i in _actuators(model)}


def _count(contact: Contact, actuator: int) -> Scalar:
    """One if the contact is on the actuator's body. A tag's sign tells the side, which does not matter."""
    tag = contact.tags[-1 - actuator]
    return contact.found * tag * tag


def adhesion_moments(state: Kinematics, islands: list[Contacts]) -> dict[int, Array]:
    """The joint forces of a unit pull, for each such actuator."""
    moments = {}
    for actuator in _actuators(state.model):
        count, wrenches = Variable(0.0), zeros(state.model.nbody, 6)
        for contacts in islands:
            pulls = Buffer(len(contacts.bodies), 6)
            for slot in range(len(contacts.bodies)):
                pulls[slot] = zeros(6)
            for own in contacts.lists:
                with own.each() as (_, contact, _), when((counts := _count(contact, actuator)) > 0):
                    count.value += counts
                    pulls[Index.of(contact.body)] -= counts * contact.jacobian(1)[0]
                    if contact.coupling:
                        other = contact.seen_by_other()
                        pulls[Index.of(other.body)] += counts * other.jacobian(1)[0]
            for slot, body in enumerate(contacts.bodies):
                wrenches[body] = pulls[slot]
        moments[actuator] = state.generalised(wrenches) / maximum(count.value, 1.0)
    return moments
