"""How easily each body and joint is moved at rest: MuJoCo's `invweight0`, which scales constraints.

It follows from the masses, so where those vary by environment the kernel works it out at each reset.
"""

import numpy as np

from abreast.jit.flow import loop
from abreast.jit.memory import Variable
from abreast.jit.values import Array, less, maximum, where
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, join, linear_at, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.mass import Mass
from abreast.lanes.smooth.tendons import tendon

DEPENDS_ON = frozenset(
    [
        "body_mass",
        "body_inertia",
        "body_ipos",
        "body_iquat",
        "body_pos",
        "body_quat",
        "jnt_pos",
        "dof_armature",
    ]
)
ONLY_SLIDES = 2
"""A value of `body_simple`."""


def inverse_masses(model: Model) -> Array:
    """The inverse masses at rest: of pushing each body's centre, of turning each body, of each dof and of
    each tendon.
    """
    state = Kinematics(model, model.qpos0.astype(object), zeros(model.nv))
    mass = Mass(state)
    solvers = [(tree.dofs, mass.solver(tree)) for tree in model.trees]
    sizes = model.nbody, model.nbody, model.nv, model.ntendon
    of_bodies, of_turns, of_dofs, of_tendons = (Variable(zeros(size), model.kind) for size in sizes)
    tendons = [tendon(state, i) for i in range(model.ntendon)]
    # The traces of J inv(M) J', one column of inv(M) at a time.
    with loop(model.nv) as column:
        force = model.cast(where(less(abs(column.real() - np.arange(model.nv)), 0.5), 1.0, 0.0))
        response = join(*(solve(force[dofs]) for dofs, solve in solvers))
        motions = list(zip(state.motions(force), state.motions(response), strict=True))
        centres = map(state.centre, range(model.nbody))
        of_bodies.value += [
            linear_at(a, at) @ linear_at(b, at) / 3 for (a, b), at in zip(motions, centres, strict=True)
        ]
        of_turns.value += [a[:3] @ b[:3] / 3 for a, b in motions]
        of_dofs.value += force * response
        of_tendons.value += [(own @ force[dofs]) * (own @ response[dofs]) for dofs, own, _, _ in tendons]

    bodies, dofs = of_bodies.value, of_dofs.value
    for joint in model.joints:
        if not joint.is_scalar:
            dofs[joint.dofs] = np.repeat(dofs[joint.dofs].reshape(-1, 3).sum(axis=1) / 3, 3)
    for body in np.flatnonzero((model.body_simple == ONLY_SLIDES) & (model.body_dofnum > 0)):
        bodies[body] = dofs[model.dof_bodyid == body] = 1 / maximum(model.body_mass[body], TINY)
    return join(bodies, of_turns.value, dofs, of_tendons.value)
