"""When float32 is too coarse for a model's dynamics, so that they are worked out in double precision.

The mass matrix is a sum of terms m r², with r from the tree's origin. Solving with it cancels them down
to the inertia that a joint feels when all others are free, which is one over MuJoCo's `dof_invweight0`.
The ratio of the two multiplies the rounding error. It is large in a long light chain, under a heavy load,
and far from the origin.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtEq, mjtJoint, mjtObj

from abreast.jit.values import Array, Scalar, maximum, single
from abreast.lanes.constraints.equalities import anchor_inverse_masses
from abreast.lanes.constraints.softness import Softness
from abreast.lanes.core.model import Joint, Model
from abreast.lanes.core.spatial import norm, zeros
from abreast.lanes.smooth.inverse_mass import ONLY_SLIDES

MOST_CANCELLING = 2e4
"""The ratio above. At this, float32 leaves an error of about 1e-3 in the lightest joint's acceleration."""
MOST_MASS_RATIO = 1e4
"""Of an island's inertia, which scales the solver's tolerance, to the mass that its lightest body feels."""
MOST_REACH = 30.0
"""In metres from a tree's origin. Float32 rounds that by a hundredth of a resting contact's depth."""
MOST_RIGIDITY = 3e4
"""Of an equality's stiffness, to the mass that it holds."""


class Demand(NamedTuple):
    """What one element asks of the arithmetic, as a multiple of what float32 has."""

    size: Scalar
    cause: str
    type: mjtObj
    id: int


def demands_at_rest(source: mujoco.MjModel) -> list[Demand]:
    """The demands of a model as it was compiled, the largest first."""
    return sorted(demands(Model(source, {}), source.qpos0), key=lambda demand: -demand.size)


def always_needs_double(source: mujoco.MjModel) -> bool:
    """Whether a model needs double precision as it was compiled. If not, single rows still may."""
    return any(demand.size > 1 for demand in demands_at_rest(source))


def follows_state(model: Model) -> bool:
    """Whether a row's demand may change as it moves, which takes a slide without a range inside a tree."""
    return any(
        joint.type == mjtJoint.mjJNT_SLIDE and not model.jnt_limited[joint.id]
        for tree in model.trees
        for joint in tree.joints[len(model.leading_slides(tree)) :]
    )


def varies_by_row(source: mujoco.MjModel, params: Sequence[str]) -> bool:
    """Whether some rows may need double precision while others do not."""
    return not always_needs_double(source) and (bool(params) or follows_state(Model(source, {})))


def largest_demand(model: Model, qpos: Array) -> Scalar:
    """The size of a row's largest demand: above one, it needs double precision.

    Of `qpos`, only unlimited slides count.
    """
    return functools.reduce(maximum, (demand.size for demand in demands(model, qpos)), 0.0)


def demands(model: Model, qpos: Array) -> Iterator[Demand]:
    """What each joint, body and equality asks of the arithmetic, in any pose."""
    reaches = _reaches(model, qpos)
    masses = model.body_mass.astype(object)
    inertias = zeros(model.nbody)
    for body in reversed(range(1, model.nbody)):
        distance = reaches[body] + norm(model.body_ipos[body])
        inertias[body] += model.body_mass[body] * distance * distance + model.body_inertia[body].sum() / 2
        masses[model.body_parentid[body]] += masses[body]
        inertias[model.body_parentid[body]] += inertias[body]

    for joint in model.joints:
        body = model.jnt_bodyid[joint.id]
        for dof in {joint.dofs.start, joint.dofs.stop - 1}:
            moved = masses[body] if _is_shift(joint, dof) else inertias[body]
            size = moved * model.dof_invweight0[dof] / MOST_CANCELLING
            yield Demand(size, "ratio of inertias", mjtObj.mjOBJ_JOINT, joint.id)
    for island in model.islands:
        total = model.dof_M0[island.dofs].sum()
        for body in island.bodies:
            size = total * _inverse_mass(model, body) / MOST_MASS_RATIO
            yield Demand(size, "ratio of masses", mjtObj.mjOBJ_BODY, body)
            size = (reaches[body] + _extent(model, body)) / MOST_REACH
            yield Demand(size, "distance within a tree", mjtObj.mjOBJ_BODY, body)
    for equality in model.equalities:
        size = _rigidity(model, equality) / MOST_RIGIDITY
        yield Demand(size, "stiffness", mjtObj.mjOBJ_EQUALITY, equality)


def _inverse_mass(model: Model, body: int) -> Scalar:
    """With the armature that MuJoCo leaves out for a body that only slides."""
    if model.body_simple[body] == ONLY_SLIDES and model.body_dofnum[body]:
        return 1 / (model.body_mass[body] + model.dof_armature[model.body_dofadr[body]])
    return model.body_inverse_mass[body]


def _rigidity(model: Model, equality: int) -> Scalar:
    stiffest = Softness.of(model, model.eq_solref[equality], model.eq_solimp[equality]).stiffest
    if model.eq_type[equality] in (mjtEq.mjEQ_JOINT.value, mjtEq.mjEQ_TENDON.value):
        return stiffest(1.0)
    at_centres, by_turning = anchor_inverse_masses(model, equality)
    return stiffest(at_centres) * (at_centres + by_turning)


def _is_shift(joint: Joint, dof: int) -> bool:
    return joint.type == mjtJoint.mjJNT_SLIDE or (
        joint.type == mjtJoint.mjJNT_FREE and dof == joint.dofs.start
    )


def _reaches(model: Model, qpos: Array) -> Array:
    """A bound on how far each body is from its tree's origin."""
    reaches = zeros(model.nbody)
    for tree in model.trees:
        for body in tree.bodies:
            if body != tree.bodies[0]:
                reaches[body] = reaches[model.body_parentid[body]] + norm(model.body_pos[body])
            for joint in model.joints_of(body):
                if joint.type in (mjtJoint.mjJNT_HINGE, mjtJoint.mjJNT_BALL):
                    reaches[body] += norm(model.jnt_pos[joint.id])
                elif joint.type == mjtJoint.mjJNT_SLIDE and joint not in model.leading_slides(tree):
                    reaches[body] += _travel(model, joint, qpos)
    return reaches


def _extent(model: Model, body: int) -> Scalar:
    """How far a body's centre of mass and geoms are from its own frame."""
    geoms = np.flatnonzero(model.geom_bodyid == body)
    return functools.reduce(
        maximum, (norm(model.geom_pos[geom]) for geom in geoms), norm(model.body_ipos[body])
    )


def _travel(model: Model, slide: Joint, qpos: Array) -> Scalar:
    rest = model.qpos0[slide.qpos.start]
    if model.jnt_limited[slide.id]:
        return maximum(*abs(model.jnt_range[slide.id] - rest))
    return abs(single(qpos[slide.qpos.start] - rest))
