"""The Newton system by the articulated-body algorithm, in time linear in the bodies.

A contact with the world stiffens its body just as more inertia would, and a joint's constraints act as
more armature. So the step is the acceleration of that heavier robot.

Contacts with the island's held object do the same, with the object's motion carried along to the root as
six more unknowns. They come first in each vector.
"""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np

from abreast.jit.memory import remembered
from abreast.jit.values import Array
from abreast.lanes.core.linalg import Reduced, eliminate
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import join, skew, symmetric, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.loads import Loads


class _Chain(NamedTuple):
    inertia: Array
    eliminated: dict[int, Reduced]


class Articulated:
    """An island's Hessian, factorised joint by joint. `inwards` and then `outwards` solve a
    system with it.
    """

    def __init__(
        self, state: Kinematics, inertias: Array, island: Tree, loads: Loads, stiffness: Array, stale: Array
    ) -> None:
        """`stiffness` is on the joints, and joins no two of them.

        `stale` tells, for each body, whether its inertia or its joints' stiffness may have changed since the
        last iteration. A limb where nothing has, such as an arm in the air, is not worked out again.
        """
        model, held, stale = state.model, island.held, stale.copy()
        self._state, self._held, self._size = state, held, 6 if held is None else 12
        self._axes = np.hstack([zeros(model.nv, self._size - 6), state.axes])
        # From the leaves to the roots, and the held object last.
        self._order = sorted(island.bodies, key=lambda body: (model.body_rootid[body] == held, -body))
        self._eliminated, carried = dict[int, Reduced](), zeros(model.nbody, self._size, self._size)

        def reduce(chain: list[int]) -> _Chain:
            inertia, eliminated = carried[chain[0]].copy(), {}
            for body in chain:
                inertia[-6:, -6:] += inertias[body] + loads.stiffness(body)
                if held is not None:
                    inertia += np.kron([[1, -1], [-1, 1]], loads.grip(body))
                for joint in reversed(model.joints_of(body)):
                    eliminated[joint.id] = self._through(joint.dofs, inertia, stiffness)
                    inertia = symmetric(eliminated[joint.id].matrix)
            return _Chain(inertia, eliminated)

        for body in self._order:
            stale[body] |= loads.stiffens(body)
            stale[model.body_parentid[body]] |= stale[body]
        for chain in _chains(model, self._order):
            parent = model.body_parentid[top := chain[-1]]
            is_root = model.body_treeid[parent] < 0
            inertia, eliminated = remembered(bool(is_root) or stale[top], functools.partial(reduce, chain))
            self._eliminated |= eliminated
            if (shift := self._from_held(top)) is not None:
                carried[held, 6:, 6:] += symmetric(shift.T @ inertia[:6, :6] @ shift)
            carried[parent] += inertia
        self.inverse = zeros(model.nv)
        for joint in island.joints:
            self.inverse[joint.dofs] = self._eliminated[joint.id].inverse

    def _through(self, dofs: slice, inertia: Array, stiffness: Array) -> Reduced:
        """Leaves the inertia that is felt on the far side of a joint."""
        axes, armature = self._axes[dofs], np.diag(self._state.model.dof_armature[dofs])
        coupling = axes @ inertia
        own = coupling @ axes.T + stiffness[dofs, dofs] + armature
        return eliminate(np.block([[inertia, coupling.T], [coupling, own]]), keep=self._size)

    def _from_held(self, body: int) -> Array | None:
        """For the root of another tree: what takes the held object's motion to that tree's origin."""
        model = self._state.model
        if self._held in (None, body) or model.body_treeid[model.body_parentid[body]] >= 0:
            return None
        assert self._held is not None
        return np.block([[np.eye(3), zeros(3, 3)], [-skew(self._state.offset(body, self._held)), np.eye(3)]])

    def inwards(self, force: Array, wrenches: Array | None = None) -> Array:
        """What each degree of freedom is left to bear, of forces on the joints and on the bodies.

        In these terms the system is diagonal: its solution is that times `inverse`.
        """
        model, borne = self._state.model, zeros(self._state.model.nv)
        carried = zeros(model.nbody, self._size)
        carried[:, -6:] = 0.0 if wrenches is None else wrenches
        for body in self._order:
            wrench = carried[body]
            for joint in reversed(model.joints_of(body)):
                rhs = join(wrench, force[joint.dofs] + self._axes[joint.dofs] @ wrench)
                wrench, borne[joint.dofs] = self._eliminated[joint.id].reduce(rhs)
            if (shift := self._from_held(body)) is not None:
                carried[self._held, 6:] += wrench[:6] @ shift
            carried[model.body_parentid[body]] += wrench
        return borne

    def outwards(self, solution: Array) -> tuple[Array, Array]:
        """The change in `qacc` and in the bodies' accelerations, from the diagonal system's solution."""
        model = self._state.model
        qacc, motions = zeros(model.nv), zeros(model.nbody, self._size)
        for body in reversed(self._order):
            motions[body] = motions[model.body_parentid[body]]
            if (shift := self._from_held(body)) is not None:
                motions[body, :6] = shift @ motions[self._held, 6:]
            for joint in model.joints_of(body):
                qacc[joint.dofs] = self._eliminated[joint.id].substitute(solution[joint.dofs], motions[body])
                motions[body] += qacc[joint.dofs] @ self._axes[joint.dofs]
        return qacc, motions[:, -6:]


def _chains(model: Model, order: list[int]) -> list[list[int]]:
    """The bodies in runs that do not branch, each from its far end."""
    chains, children = list[list[int]](), Counter(model.body_parentid)
    for body in order:
        if chains and model.body_parentid[chains[-1][-1]] == body and children[body] == 1:
            chains[-1].append(body)
        else:
            chains.append([body])
    return chains
