"""Joint limits and friction loss: constraints that each involve a single joint."""

import math
from typing import NamedTuple

import numpy as np

from abreast.lanes.jit.values import Array, Scalar, clip, is_zero, maximum, minimum, single, where
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.model import Joint, Tree
from abreast.lanes.softness import Softness
from abreast.lanes.spatial import norm, quat_log, unit, vector, zeros


class Limit(NamedTuple):
    gap: Scalar
    """The distance to the limit, less the margin: negative when the limit acts."""
    direction: Array
    """Away from the limit, over the joint's degrees of freedom."""


class Row(NamedTuple):
    """One constraint. It pushes `jacobian @ qacc[dofs]` towards `target`, with a force within bounds."""

    dofs: slice
    jacobian: Array
    target: Scalar
    stiffness: Scalar
    least: Scalar
    most: Scalar

    def shortfall(self, qacc: Array) -> Scalar:
        return self.target - self.jacobian @ qacc[self.dofs]

    def respond(self, shortfall: Scalar) -> tuple[Scalar, Scalar]:
        """The force, and its derivative by the shortfall."""
        wanted = self.stiffness * shortfall
        within = (self.least < wanted) & (wanted < self.most)
        return clip(wanted, self.least, self.most), where(within, self.stiffness, 0.0)


def limits(state: Kinematics, joint: Joint) -> list[Limit]:
    model = state.model
    if not model.jnt_limited[joint.id]:
        return []
    (low, high), margin = model.jnt_range[joint.id], model.jnt_margin[joint.id]
    if not joint.is_scalar:
        rotation = quat_log(state.quat(joint))
        return [Limit(maximum(low, high) - norm(rotation) - margin, -unit(rotation, vector(1.0, 0.0, 0.0)))]
    position = state.qpos[joint.qpos.start]
    below, above = single(position - (low + margin)), single((high - margin) - position)
    if high - low < 2 * margin:
        return [Limit(below, vector(1.0)), Limit(above, vector(-1.0))]
    # Only the nearer end can act.
    return [Limit(minimum(below, above), vector(where(below < above, 1.0, -1.0)))]


def limit_row(state: Kinematics, joint: Joint, limit: Limit) -> Row:
    model = state.model
    softness = Softness.of(model, model.jnt_solref[joint.id], model.jnt_solimp[joint.id])
    stiffness, pull = softness.at(limit.gap, model.dof_invweight0[joint.dofs.start])
    target = pull - softness.damper * (limit.direction @ state.qvel[joint.dofs])
    return Row(joint.dofs, limit.direction, target, where(limit.gap < 0, stiffness, 0.0), 0.0, math.inf)


def friction_row(state: Kinematics, dof: int) -> Row:
    model = state.model
    softness = Softness.of(model, model.dof_solref[dof], model.dof_solimp[dof])
    stiffness, _ = softness.at(0.0, model.dof_invweight0[dof])
    loss = model.dof_frictionloss[dof]
    return Row(slice(dof, dof + 1), vector(1.0), -softness.damper * state.qvel[dof], stiffness, -loss, loss)


def joint_rows(state: Kinematics, tree: Tree) -> list[Row]:
    dofs = [dof for dof in range(state.model.nv)[tree.dofs] if not is_zero(state.model.dof_frictionloss[dof])]
    frictions = [friction_row(state, dof) for dof in dofs]
    return frictions + [
        limit_row(state, joint, limit) for joint in tree.joints for limit in limits(state, joint)
    ]


def linearise(rows: list[Row], qacc: Array) -> tuple[Array, Array]:
    """The rows' force on the joints, and minus its derivative by `qacc`."""
    force, stiffness = zeros(len(qacc)), zeros(len(qacc), len(qacc))
    for row in rows:
        push, rate = row.respond(row.shortfall(qacc))
        force[row.dofs] += row.jacobian * push
        stiffness[row.dofs, row.dofs] += np.outer(row.jacobian, row.jacobian) * rate
    return force, stiffness
