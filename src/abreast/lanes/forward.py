"""Forward dynamics: the stages of one step, in order."""

from collections.abc import Callable
from typing import NamedTuple

from mujoco import mjtDisableBit

from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition
from abreast.lanes.actuation import Actuation, actuate
from abreast.lanes.collision.detection import find_contacts
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.contacts import Contacts, Tags
from abreast.lanes.dynamics import applied_force, bias_force, body_inertias, mass_matrix, passive_force
from abreast.lanes.equalities import equality_rows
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
    applied: Callable[[], Array]


class Inputs(NamedTuple):
    ctrl: Array
    pushed: Condition
    wrenches: Callable[[], Array]
    """Reads each body's force and torque, which most steps have no need of."""
    tags: Callable[[Pair], Tags]
    """What a pair's contacts carry for the sensors."""
    geoms: Geoms


def forward(state: Kinematics, act: Array, warmstart: Array, inputs: Inputs) -> Forward:
    model, applied = state.model, Variable(zeros(state.model.nv), state.model.kind)
    with when(inputs.pushed):
        applied.value = applied_force(state, inputs.wrenches())
    contacts = [find_contacts(state, island, inputs.geoms, inputs.tags) for island in model.islands]

    inertias, actuation = body_inertias(state), actuate(state, inputs.ctrl, act)
    force = passive_force(state) + actuation.joint_force + applied.value - bias_force(state, inertias)
    smooth = Smooth(state, inertias, mass_matrix(state, inertias), force)

    guess = zeros(model.nv) if model.disabled(mjtDisableBit.mjDSBL_WARMSTART) else model.cast(warmstart)
    qacc = zeros(model.nv)
    for island, touching in zip(model.islands, contacts, strict=True):
        rows = equality_rows(state, island) + joint_rows(state, island)
        qacc[island.dofs] = accelerate(smooth, island, rows, touching, guess)
    return Forward(smooth, actuation, contacts, qacc, inputs.wrenches)
