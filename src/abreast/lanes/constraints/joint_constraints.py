"""Constraints on joints and tendons: limits and friction loss."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.values import Array, Real, Scalar, clip, is_zero, maximum, minimum, single, where
from abreast.lanes.constraints.softness import Softness
from abreast.lanes.core.model import Joint, Tree
from abreast.lanes.core.spatial import norm, quat_log, symmetric, unit, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import tendon


class Limit(NamedTuple):
    """One end of a joint's range, at one state."""

    gap: Scalar
    """The distance to the limit, less the margin: negative when the limit acts."""
    direction: Array
    """Away from the limit, over the joint's degrees of freedom."""


class Row(NamedTuple):
    """One constraint. It pushes `jacobian @ qacc[dofs]` towards `target`, with a force within bounds."""

    dofs: slice | list[int]
    """A list if they are of several joints."""
    jacobian: Array
    target: Scalar
    stiffness: Scalar
    least: Scalar
    most: Scalar
    is_friction: bool = False

    @property
    def joins(self) -> bool:
        """Whether the constraint acts on several joints."""
        return isinstance(self.dofs, list)

    def direction(self, size: int) -> Array:
        """The constraint's Jacobian over all `size` degrees of freedom."""
        whole = zeros(size)
        whole[self.dofs] = self.jacobian
        return whole

    def shortfall(self, qacc: Array) -> Scalar:
        """How far the constraint's acceleration falls short of its target, at `qacc`."""
        return self.target - self.jacobian @ qacc[self.dofs]

    def respond(self, shortfall: Scalar) -> tuple[Scalar, Scalar]:
        """The constraint's force at a shortfall, and the force's derivative by it."""
        wanted = self.stiffness * shortfall
        within = (self.least < wanted) & (wanted < self.most)
        return clip(wanted, self.least, self.most), where(within, self.stiffness, 0.0)


def span_or_list(dofs: list[int]) -> slice | list[int]:
    """Some degrees of freedom as a `Row` takes them."""
    return dofs if len(dofs) > 1 else slice(dofs[0], dofs[0] + 1)


def limits(state: Kinematics, joint: Joint) -> list[Limit]:
    """The ends of a joint's range that may act at `state`."""
    model = state.model
    if not model.jnt_limited[joint.id]:
        return []
    (low, high), margin = model.jnt_range[joint.id], model.jnt_margin[joint.id]
    if not joint.is_scalar:
        rotation = quat_log(state.quat(joint))
        return [Limit(maximum(low, high) - norm(rotation) - margin, -unit(rotation, vector(1.0, 0.0, 0.0)))]
    return _nearer_ends(state.qpos[joint.qpos.start], low, high, margin)


def _nearer_ends(position: Scalar, low: Scalar, high: Scalar, margin: float) -> list[Limit]:
    """Unless the margins overlap, only one end can act."""
    below, above = single(position - (low + margin)), single((high - margin) - position)
    if isinstance(width := high - low, Real) or width < 2 * margin:
        return [Limit(below, vector(1.0)), Limit(above, vector(-1.0))]
    return [Limit(minimum(below, above), vector(where(below < above, 1.0, -1.0)))]


def limit_row(state: Kinematics, joint: Joint, limit: Limit) -> Row:
    """The constraint of a joint's limit, whose stiffness is zero until the limit is reached."""
    model = state.model
    softness = Softness.of(model, model.jnt_solref[joint.id], model.jnt_solimp[joint.id])
    stiffness, pull = softness.at(limit.gap, model.dof_invweight0[joint.dofs.start])
    target = pull - softness.damper * (limit.direction @ state.qvel[joint.dofs])
    return Row(joint.dofs, limit.direction, target, where(limit.gap < 0, stiffness, 0.0), 0.0, math.inf)


def friction_row(state: Kinematics, dof: int) -> Row:
    """The constraint of a degree of freedom's friction loss."""
    model = state.model
    softness = Softness.of(model, model.dof_solref[dof], model.dof_solimp[dof])
    stiffness, _ = softness.at(0.0, model.dof_invweight0[dof])
    loss = model.dof_frictionloss[dof]
    target = -softness.damper * state.qvel[dof]
    return Row(slice(dof, dof + 1), vector(1.0), target, stiffness, -loss, loss, is_friction=True)


def tendon_rows(state: Kinematics, index: int) -> list[Row]:
    """The constraints of a tendon's friction loss and limits."""
    model, rows = state.model, []
    dofs, jacobian, length, speed = tendon(state, index)
    at, inverse_mass = span_or_list(dofs), model.tendon_invweight0[index]
    if loss := model.tendon_frictionloss[index]:
        softness = Softness.of(model, model.tendon_solref_fri[index], model.tendon_solimp_fri[index])
        target = -softness.damper * speed
        stiffness, _ = softness.at(0.0, inverse_mass)
        rows.append(Row(at, jacobian, target, stiffness, -loss, loss, is_friction=True))
    if model.tendon_limited[index]:
        softness = Softness.of(model, model.tendon_solref_lim[index], model.tendon_solimp_lim[index])
        low, high = model.tendon_range[index]
        for gap, [side] in _nearer_ends(length, low, high, model.tendon_margin[index]):
            stiffness, pull = softness.at(gap, inverse_mass)
            target = pull - softness.damper * (side * speed)
            rows.append(Row(at, side * jacobian, target, where(gap < 0, stiffness, 0.0), 0.0, math.inf))
    return rows


def joint_rows(state: Kinematics, island: Tree) -> list[Row]:
    """The constraints of all limits and friction loss on an island's joints and tendons."""
    model, dofs = state.model, range(state.model.nv)[island.dofs]
    rows = [friction_row(state, dof) for dof in dofs if not is_zero(model.dof_frictionloss[dof])]
    for i in range(model.ntendon):
        is_constrained = model.tendon_limited[i] or model.tendon_frictionloss[i]
        if is_constrained and set(model.tendon_dofs(i)) & set(dofs):
            rows += tendon_rows(state, i)
    return rows + [
        limit_row(state, joint, limit) for joint in island.joints for limit in limits(state, joint)
    ]


class Response(NamedTuple):
    """A row's force at some acceleration, and minus its derivative by that along the row's Jacobian."""

    row: Row
    force: Scalar
    rate: Scalar


def linearise(responses: list[Response], size: int, cast: Callable[[Any], Any]) -> tuple[Array, Array]:
    """The force on `size` degrees of freedom, and minus its derivative by `qacc`, as precise as `cast`."""
    force, stiffness = zeros(size), zeros(size, size)
    for row, push, rate in responses:
        jacobian, dofs = cast(row.jacobian), np.arange(size)[row.dofs]
        force[dofs] += jacobian * cast(push)
        stiffness[np.ix_(dofs, dofs)] += symmetric(np.outer(jacobian * cast(rate), jacobian))
    return force, stiffness
