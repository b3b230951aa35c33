"""The articulated-body algorithm, which solves with a mass matrix in time linear in the bodies.

A contact with the world stiffens its body just as more inertia would, and a joint's constraints act as
more armature. So a Newton step is the acceleration of that heavier robot.
"""

import functools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abreast.jit.memory import remembered
from abreast.jit.values import Array
from abreast.lanes.core.linalg import Reduced, eliminate
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import join, symmetric, zeros
from abreast.lanes.smooth.kinematics import Kinematics


class _Chain(NamedTuple):
    inertia: Array
    eliminated: dict[int, Reduced]


class Articulated:
    """An island's mass matrix, factorised joint by joint. `inwards` and then `outwards` solve with it.

    Args:
        state: The island's pose.
        island: The bodies and joints to work on.
        inertia: Gives a body's spatial inertia.
        stiffness: What to add to the matrix. It joins no two joints.
        stale: In a loop: for each body, whether its inertia or its joints' stiffness may have changed since
            the last pass. A limb where nothing has, such as an arm in the air, is not worked out again.
    """

    def __init__(
        self,
        state: Kinematics,
        island: Tree,
        inertia: Callable[[int], Array],
        stiffness: Array,
        stale: Array | None = None,
    ) -> None:
        self._state, model = state, state.model
        self._order = island.bodies[::-1]
        self._eliminated, carried = dict[int, Reduced](), zeros(model.nbody, 6, 6)

        def reduce(chain: list[int]) -> _Chain:
            felt, eliminated = carried[chain[0]].copy(), {}
            for body in chain:
                felt = felt + inertia(body)
                for joint in reversed(model.joints_of(body)):
                    eliminated[joint.id] = self._through(joint.dofs, felt, stiffness)
                    felt = symmetric(eliminated[joint.id].matrix)
            return _Chain(felt, eliminated)

        stale = np.full(model.nbody, True, object) if stale is None else stale.copy()
        for body in self._order:
            stale[model.body_parentid[body]] |= stale[body]
        for chain in _chains(model, self._order):
            parent = model.body_parentid[top := chain[-1]]
            is_root = model.body_treeid[parent] < 0
            felt, eliminated = remembered(bool(is_root) or stale[top], functools.partial(reduce, chain))
            self._eliminated |= eliminated
            carried[parent] += felt
        self.inverse = zeros(model.nv)
        for joint in island.joints:
            self.inverse[joint.dofs] = self._eliminated[joint.id].inverse

    def _through(self, dofs: slice, inertia: Array, stiffness: Array) -> Reduced:
        """Leaves the inertia that is felt on the far side of a joint."""
        axes, armature = self._state.axes[dofs], np.diag(self._state.model.dof_armature[dofs])
        coupling = axes @ inertia
        own = coupling @ axes.T + stiffness[dofs, dofs] + armature
        return eliminate(np.block([[inertia, coupling.T], [coupling, own]]), keep=6)

    def inwards(self, force: Array, wrenches: Array | None = None) -> Array:
        """Forces on the joints and on the bodies, reduced from the leaves inwards to one for each unknown.

        In these terms the system is diagonal: its solution is that times `inverse`.
        """
        model = self._state.model
        reduced_force = zeros(model.nv)
        carried = zeros(model.nbody, 6) if wrenches is None else wrenches.copy()
        for body in self._order:
            wrench = carried[body]
            for joint in reversed(model.joints_of(body)):
                rhs = join(wrench, force[joint.dofs] + self._state.axes[joint.dofs] @ wrench)
                wrench, reduced_force[joint.dofs] = self._eliminated[joint.id].reduce(rhs)
            carried[model.body_parentid[body]] += wrench
        return reduced_force

    def outwards(self, solution: Array) -> tuple[Array, Array]:
        """The change in `qacc` and in the bodies' accelerations, from the diagonal system's solution."""
        model = self._state.model
        qacc, motions = zeros(model.nv), zeros(model.nbody, 6)
        for body in reversed(self._order):
            motions[body] = motions[model.body_parentid[body]]
            for joint in model.joints_of(body):
                qacc[joint.dofs] = self._eliminated[joint.id].substitute(solution[joint.dofs], motions[body])
                motions[body] += qacc[joint.dofs] @ self._state.axes[joint.dofs]
        return qacc, motions


def _chains(model: Model, order: range) -> list[list[int]]:
    """The bodies in runs that do not branch, each from its far end."""
    chains, children = list[list[int]](), Counter(model.body_parentid)
    for body in order:
        if chains and model.body_parentid[chains[-1][-1]] == body and children[body] == 1:
            chains[-1].append(body)
        else:
            chains.append([body])
    return chains
