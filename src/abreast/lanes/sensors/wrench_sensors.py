"""Force and torque sensors: what a body's parent does to it."""

import numpy as np

from abreast.jit.values import Array
from abreast.lanes.constraints.contacts import Round
from abreast.lanes.core.spatial import cross, cross_force, force_at, join, translation_along, zeros
from abreast.lanes.solver.loads import Loads
from abreast.lanes.solver.solution import Forward


def transmitted(step: Forward, body: int, point: Array) -> tuple[Array, Array]:
    """The force, and the torque about `point`, that a body gets from its parent.

    That is all that its subtree needs, less what it gets from outside.
    """
    state, model = step.smooth.state, step.smooth.state.model
    accelerations = state.motions(step.qacc) + state.drifts + translation_along(-model.gravity)
    outside, applied, total = zeros(model.nbody, 6), step.applied(), zeros(6)
    for contacts in step.contacts:
        if body in contacts.island.bodies:
            loads = Loads(contacts, model.kind)
            loads.gather(Round(True, False, model.kind))
            outside = loads.wrenches(model.nbody)
    for own in model.subtree(body):
        inertia = step.smooth.mass.inertias[own]
        velocity = state.velocities[own]
        force, torque = np.split(applied[own], 2)
        total += inertia @ accelerations[own] + cross_force(velocity, inertia @ velocity)
        total -= outside[own] + force_at(force, state.centre(own)) + join(torque, zeros(3))
    return total[3:], total[:3] - cross(point, total[3:])
