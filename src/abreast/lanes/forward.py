"""Forward dynamics: the stages of one step, in order."""

from collections.abc import Callable
from typing import NamedTuple

from mujoco import mjtDisableBit

from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition
from abreast.lanes.collision.detection import find_contacts
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.constraints.adhesion import adhesion_moments
from abreast.lanes.constraints.contacts import Tags
from abreast.lanes.constraints.equalities import equality_rows
from abreast.lanes.constraints.joint_constraints import joint_rows
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.actuation import actuate
from abreast.lanes.smooth.dynamics import applied_force, bias_force, passive_force
from abreast.lanes.smooth.fluid import fluid_force
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.mass import Mass
from abreast.lanes.solver.newton import Smooth, accelerate
from abreast.lanes.solver.noslip import without_slip
from abreast.lanes.solver.solution import Forward
from abreast.scene.pairs import Pair


class Inputs(NamedTuple):
    """What acts on the model from outside, and stays the same through a step."""

    ctrl: Array
    pushed: Condition = False
    """The lanes in which any body has an applied wrench."""
    wrenches: Callable[[], Array] | None = None
    """Reads each body's force and torque, `xfrc_applied`, which most steps have no need of."""
    joint_forces: Array | None = None
    """MuJoCo's `qfrc_applied`."""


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
    if inputs.joint_forces is not None:
        applied.value += inputs.joint_forces
    contacts = [find_contacts(state, island, geoms, tags) for island in model.islands]

    mass = Mass(state)
    actuation = actuate(state, inputs.ctrl, act, adhesion_moments(state, contacts))
    passive = passive_force(state) + fluid_force(state)
    smooth = Smooth(
        state, mass, passive + actuation.joint_force + applied.value - bias_force(state, mass.inertias)
    )

    guess = zeros(model.nv) if model.disabled(mjtDisableBit.mjDSBL_WARMSTART) else model.cast(warmstart)
    soft_qacc, qacc = zeros(model.nv), zeros(model.nv)
    for island, touching in zip(model.islands, contacts, strict=True):
        rows = equality_rows(state, island) + joint_rows(state, island)
        qacc[island.dofs] = soft_qacc[island.dofs] = accelerate(smooth, island, rows, touching, guess)
        if model.opt.noslip_iterations > 0 and (rows or touching.lists):
            qacc[island.dofs] = without_slip(model, rows, touching, mass.solver(island), soft_qacc)
    return Forward(smooth, actuation, contacts, qacc, soft_qacc, wrenches)
