"""Forward dynamics: the stages of one step, in order."""

from collections.abc import Callable
from typing import NamedTuple

from mujoco import mjtDisableBit

from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition
from abreast.lanes.collision.detection import find_contacts
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.constraints.contacts import Tags
from abreast.lanes.constraints.equalities import equality_rows
from abreast.lanes.constraints.joint_constraints import joint_rows
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.actuation import actuate
from abreast.lanes.smooth.dynamics import applied_force, bias_force, body_inertias, mass_matrix, passive_force
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.newton import Smooth, accelerate
from abreast.lanes.solver.solution import Forward
from abreast.scene.pairs import Pair


class Inputs(NamedTuple):
    """What acts on the model from outside, and stays the same through a step."""

    ctrl: Array
    pushed: Condition = False
    """The lanes in which any body has an applied wrench."""
    wrenches: Callable[[], Array] | None = None
    """Reads each body's force and torque, `xfrc_applied`, which most steps have no need of."""


def forward(
    state: Kinematics,
    act: Array,
    warmstart: Array,
    inputs: Inputs,
    geoms: Geoms,
    tags: Callable[[Pair], Tags],
) -> Forward:
    """The forces and the acceleration at `state`, as `mj_forward` finds them.

    `warmstart` is the solver's first guess, and `tags` gives what a pair's contacts carry for the sensors.
    """
    model = state.model
    wrenches = inputs.wrenches or (lambda: zeros(model.nbody, 6))
    applied = Variable(zeros(model.nv), model.kind)
    with when(inputs.pushed):
        applied.value = applied_force(state, wrenches())
    contacts = [find_contacts(state, island, geoms, tags) for island in model.islands]

    inertias = body_inertias(state)
    actuation = actuate(state, inputs.ctrl, act)
    force = passive_force(state) + actuation.joint_force + applied.value - bias_force(state, inertias)
    smooth = Smooth(state, inertias, mass_matrix(state, inertias), force)

    guess = zeros(model.nv) if model.disabled(mjtDisableBit.mjDSBL_WARMSTART) else model.cast(warmstart)
    qacc = zeros(model.nv)
    for island, touching in zip(model.islands, contacts, strict=True):
        rows = equality_rows(state, island) + joint_rows(state, island)
        qacc[island.dofs] = accelerate(smooth, island, rows, touching, guess)
    return Forward(smooth, actuation, contacts, qacc, wrenches)
