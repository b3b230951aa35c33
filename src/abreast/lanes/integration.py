"""One time step: by Euler's method or implicitfast, which both treat damping implicitly, or by RK4."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mujoco import mjtDisableBit, mjtIntegrator, mjtJoint

from abreast.jit.constants import Constants
from abreast.jit.flow import loop, when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Scalar, is_zero
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import cross, join, quat_exp, quat_product, skew, zeros
from abreast.lanes.smooth.actuation import next_activation
from abreast.lanes.smooth.fluid import fluid_damping
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import tendon
from abreast.lanes.solver.newton import Smooth
from abreast.lanes.solver.solution import Forward


class State(NamedTuple):
    """All that one substep hands to the next, under `MjData`'s names. Each element is a lane value."""

    qpos: Array
    """Of shape (nq,), in double precision."""
    qvel: Array
    """Of shape (nv,)."""
    act: Array
    """The actuators' activations, of shape (na,)."""
    qacc_warmstart: Array
    """The solver's first guess, of shape (nv,). Zeros at the start of an episode."""


Dynamics = Callable[[Kinematics, Array, Array], Forward]
"""Forward dynamics, from the kinematics, `act` and `qacc_warmstart`."""
Observer = Callable[[Forward], None]
"""Is shown the forces at the start of a substep."""


class _Stage(NamedTuple):
    weight: Scalar
    """Of this stage's rates in the step."""
    reach: Scalar
    """How far along them the next stage lies, in steps."""


_RK4 = [_Stage(1 / 6, 0.5), _Stage(1 / 3, 0.5), _Stage(1 / 3, 1.0), _Stage(1 / 6, 0.0)]


def advance(model: Model, now: State, dynamics: Dynamics, observe: Observer) -> State:
    """The state one time step after `now`, by the model's integrator."""
    state = Kinematics(model, now.qpos, now.qvel)
    if model.opt.integrator == mjtIntegrator.mjINT_RK4.value:
        return _runge_kutta(state, now, dynamics, observe)
    step = dynamics(state, now.act, now.qacc_warmstart)
    observe(step)
    qvel = _next_velocity(step.smooth, step.actuation.damping, step.qacc)
    qpos = _next_position(state, qvel)
    return State(qpos, qvel, next_activation(model, now.act, step.actuation.act_dot), step.soft_qacc)


def _runge_kutta(start: Kinematics, now: State, dynamics: Dynamics, observe: Observer) -> State:
    model = start.model
    step = model.opt.timestep
    here = Variable(now)
    moved = Variable(zeros(model.nv))
    sums = Variable(zeros(2 * model.nv + model.na))
    with loop(len(_RK4)) as number:
        weight, reach = Constants(_RK4)[number]
        at = here.value
        found = dynamics(Kinematics(model, at.qpos, at.qvel), at.act, at.qacc_warmstart)
        with when(number.real() < 1):
            observe(found)
        # A turn is kept as a rotation vector from the start, whose rate is not quite the angular velocity.
        rate, act_dot = at.qvel.copy(), found.actuation.act_dot
        for joint in (joint for joint in model.joints if not joint.is_scalar):
            turn, spin = moved.value[joint.dofs][-3:], rate[joint.dofs][-3:]
            # The series of (1 - x/2 cot(x/2)) / x², where x is the turn's angle.
            squared = turn @ turn
            factor = 1 / 12 + squared * (1 / 720 + squared * (1 / 30240 + squared / 1209600))
            spin += cross(turn, spin) / 2 + factor * cross(turn, cross(turn, spin))
        sums.value += weight * join(rate, found.qacc, act_dot)
        moved.value, ahead = step * reach * rate, step * reach
        here.value = State(
            _next_position(start, reach * rate),
            now.qvel + ahead * found.qacc,
            now.act + ahead * act_dot,
            found.soft_qacc,
        )
    rate, qacc, act_dot = np.split(sums.value, [model.nv, 2 * model.nv])
    return State(
        _next_position(start, rate),
        now.qvel + step * qacc,
        next_activation(model, now.act, act_dot),
        here.value.qacc_warmstart,
    )


def _next_velocity(smooth: Smooth, actuator_damping: Array, qacc: Array) -> Array:
    model = smooth.state.model
    step, qacc = model.opt.timestep, qacc.copy()
    implicit = model.opt.integrator == mjtIntegrator.mjINT_IMPLICITFAST.value
    if implicit:
        actuator_damping = actuator_damping + _passive_damping(smooth.state)
    for tree in model.trees:
        dofs = tree.dofs
        lone_free_body = [joint.type for joint in tree.joints] == [mjtJoint.mjJNT_FREE]
        damping = np.diag(model.dof_damping[dofs])
        if implicit and lone_free_body:
            damping = damping + actuator_damping[dofs, dofs] + _gyroscopic_damping(smooth, tree)
        elif implicit:
            # MuJoCo keeps only the entries that the mass matrix has.
            stored = model.mass_pattern[dofs, dofs]
            damping = damping + np.where(stored, actuator_damping[dofs, dofs], 0.0)
        elif model.disabled(mjtDisableBit.mjDSBL_EULERDAMP):
            continue
        if not is_zero(damping):
            # (M + h D) a' = M a, solved for the small difference a - a'.
            solve = smooth.mass.solver(tree, step * damping, symmetric=not (implicit and lone_free_body))
            qacc[dofs] -= solve(step * damping @ qacc[dofs])
    return smooth.state.qvel + step * qacc


def _passive_damping(state: Kinematics) -> Array:
    """That of the tendons and the fluid."""
    model, damping = state.model, fluid_damping(state)
    for i in range(model.ntendon):
        if not is_zero(model.tendon_damping[i]) and model.is_one_chain(model.tendon_dofs(i)):
            dofs, jacobian, _, _ = tendon(state, i)
            damping[np.ix_(dofs, dofs)] += np.outer(model.tendon_damping[i] * jacobian, jacobian)
    return damping


def _gyroscopic_damping(smooth: Smooth, tree: Tree) -> Array:
    """The derivative of a lone free body's bias force by its velocity."""
    state, root = smooth.state, tree.bodies[0]
    inertia = smooth.mass.inertias[tree.bodies].sum(axis=0)
    rotational, moment = inertia[:3, :3], inertia[:3, 3:]
    rot, spin = state.poses[root].rot, state.velocities[root, :3]
    first_moment = moment[[2, 0, 1], [1, 2, 0]]
    force = -skew(cross(spin, first_moment)) - skew(spin) @ moment
    torque = skew(spin) @ rotational - skew(rotational @ spin)
    return np.block([[zeros(3, 3), force @ rot], [zeros(3, 3), rot.T @ torque @ rot]])


def _next_position(state: Kinematics, qvel: Array) -> Array:
    step, qpos = state.model.opt.timestep, state.qpos.copy()
    for joint in state.model.joints:
        position, move = qpos[joint.qpos], step * qvel[joint.dofs]
        if joint.is_scalar:
            qpos[joint.qpos] = position + move
        else:
            turned = quat_product(state.quat(joint), quat_exp(move[-3:]))
            qpos[joint.qpos] = join(position[:-4] + move[:-3], turned)
    return qpos
