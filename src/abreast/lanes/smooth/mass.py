"""Products and solutions with the mass matrix M. Long chains never form it, as it grows with their square."""

import functools
from collections.abc import Callable

import numpy as np

from abreast.jit.values import Array, is_zero
from abreast.lanes.core.linalg import eliminate, solve_free_body
from abreast.lanes.core.model import Tree
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.articulated import Articulated
from abreast.lanes.smooth.dynamics import body_inertias, mass_matrix
from abreast.lanes.smooth.kinematics import Kinematics

_LONG_CHAIN = 13
"""The mean number of degrees of freedom between a joint and the world, past which recursion is quicker."""


class Mass:
    """The bodies' `inertias` at one state, and unless the chains are long, the `matrix`."""

    def __init__(self, state: Kinematics) -> None:
        self._state, model = state, state.model
        self.inertias = body_inertias(state)
        self.matrix = mass_matrix(state, self.inertias) if model.nM <= _LONG_CHAIN * model.nv else None

    def times(self, rates: Array, motions: Array) -> Array:
        """The product `M @ rates`. It may be quicker by way of the `motions` that those give the bodies."""
        state = self._state
        if self.matrix is not None and state.model.mass_pattern.sum() < 24 * state.model.nbody:
            return self.matrix @ rates
        wrenches = np.array(
            [inertia @ motion for inertia, motion in zip(self.inertias, motions, strict=True)]
        )
        return state.generalised(wrenches) + state.model.dof_armature * rates

    def solver(
        self, tree: Tree, more: Array | None = None, symmetric: bool = True
    ) -> Callable[[Array], Array]:
        """Factorises a tree's part of M, plus `more`, and gives the function that solves with that.

        The sum must be `symmetric`, unless the tree is a lone free body.
        """
        state, model = self._state, self._state.model
        dofs = tree.dofs
        added = zeros(model.nv, model.nv)
        added[dofs, dofs] = 0.0 if more is None else more
        joins_joints = not is_zero(added[model.dof_jntid[:, None] != model.dof_jntid])
        if self.matrix is not None or joins_joints or not symmetric:
            matrix = mass_matrix(state, self.inertias) if self.matrix is None else self.matrix
            total = matrix[dofs, dofs] + added[dofs, dofs]
            return eliminate(total).solve if symmetric else functools.partial(solve_free_body, total)

        system = Articulated(state, tree, self.inertias.__getitem__, added)

        def solve(force: Array) -> Array:
            reduced_force = system.inwards(model.padded(tree, force))
            return system.outwards(reduced_force * system.inverse)[0][dofs]

        return solve
