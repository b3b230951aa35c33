"""Forward dynamics: the stages of one step, in order."""

from collections.abc import Callable
from typing import NamedTuple

from mujoco import mjtDisableBit

from abreast.lanes.actuation import Actuation, actuate
from abreast.lanes.contacts import Contacts, Tags
from abreast.lanes.detection import find_contacts
from abreast.lanes.dynamics import bias_force, body_inertias, mass_matrix, passive_force
from abreast.lanes.jit.values import Array
from abreast.lanes.joint_constraints import joint_rows
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.solver import Smooth, accelerate
from abreast.lanes.spatial import zeros
from abreast.scene.pairs import Pair


class Forward(NamedTuple):
    smooth: Smooth
    actuation: Actuation
    contacts: list[Contacts]
    """Of each island."""
    qacc: Array


def forward(
    state: Kinematics, ctrl: Array, applied: Array, warmstart: Array, tags: Callable[[Pair], Tags]
) -> Forward:
    """`applied` is a force on the joints. `tags` gives what a pair's contacts carry for the sensors."""
    model = state.model
    contacts = [find_contacts(state, island, model.pairs, tags) for island in model.islands]

    inertias, actuation = body_inertias(state), actuate(state, ctrl)
    force = passive_force(state) + actuation.joint_force + applied - bias_force(state, inertias)
    smooth = Smooth(state, inertias, mass_matrix(state, inertias), force)

    guess = zeros(model.nv) if model.disabled(mjtDisableBit.mjDSBL_WARMSTART) else warmstart
    qacc = zeros(model.nv)
    for island, touching in zip(model.islands, contacts, strict=True):
        qacc[island.dofs] = accelerate(smooth, island, joint_rows(state, island), touching, guess)
    return Forward(smooth, actuation, contacts, qacc)
