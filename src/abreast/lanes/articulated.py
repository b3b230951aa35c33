"""The Newton system by the articulated-body algorithm, in time linear in the bodies.

A contact with the world stiffens its body just as more inertia would, and a joint's constraints act as
more armature. So the step is the acceleration of that heavier robot.
"""

import numpy as np

from abreast.lanes.jit.values import Array, Scalar
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.linalg import Reduced, eliminate
from abreast.lanes.loads import Loads
from abreast.lanes.model import Tree
from abreast.lanes.spatial import join, symmetric, zeros


class Articulated:
    def __init__(
        self, state: Kinematics, inertias: Array, island: Tree, loads: Loads, stiffness: Array
    ) -> None:
        """`stiffness` is on the joints, and joins no two of them."""
        model, axes = state.model, state.axes
        self._state, self._island, self._eliminated = state, island, dict[int, Reduced]()
        carried = zeros(model.nbody, 6, 6)
        for body in reversed(island.bodies):
            inertia = carried[body] + (inertias[body] + loads.stiffness(body))
            for joint in reversed(model.joints_of(body)):
                dofs = joint.dofs
                coupling = axes[dofs] @ inertia
                own = coupling @ axes[dofs].T + stiffness[dofs, dofs] + np.diag(model.dof_armature[dofs])
                system = np.block([[inertia, coupling.T], [coupling, own]])
                self._eliminated[joint.id] = eliminate(system, keep=6)
                inertia = symmetric(self._eliminated[joint.id].matrix)
            carried[model.body_parentid[body]] += inertia

    def solve(self, force: Array, wrenches: Array | None = None) -> tuple[Array, Array, Scalar]:
        """Under forces on the joints and on the bodies: `qacc`, the bodies' accelerations, and the work."""
        model, axes, constants, work = self._state.model, self._state.axes, {}, 0.0
        wrenches = zeros(model.nbody, 6) if wrenches is None else wrenches.copy()
        for body in reversed(self._island.bodies):
            wrench = wrenches[body]
            for joint in reversed(model.joints_of(body)):
                rhs = join(wrench, force[joint.dofs] + axes[joint.dofs] @ wrench)
                wrench, constants[joint.id], share = self._eliminated[joint.id].reduce(rhs)
                work += share
            wrenches[model.body_parentid[body]] += wrench

        qacc, motions = zeros(model.nv), zeros(model.nbody, 6)
        for body in self._island.bodies:
            motions[body] = motions[model.body_parentid[body]]
            for joint in model.joints_of(body):
                qacc[joint.dofs] = self._eliminated[joint.id].substitute(constants[joint.id], motions[body])
                motions[body] += qacc[joint.dofs] @ axes[joint.dofs]
        return qacc, motions, work
