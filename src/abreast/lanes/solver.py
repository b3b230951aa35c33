"""Newton's method on MuJoCo's convex cost, whose minimum is the constrained acceleration."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abreast.lanes import joint_constraints
from abreast.lanes.contacts import Contacts, Loads
from abreast.lanes.dense import dense_step
from abreast.lanes.jit.flow import leave_unless, loop, when
from abreast.lanes.jit.memory import Variable
from abreast.lanes.jit.values import Array, Condition, Scalar, maximum, minimum, single, where
from abreast.lanes.joint_constraints import Row
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.linalg import eliminate, solve
from abreast.lanes.model import Tree
from abreast.lanes.spatial import TINY, join, symmetric, vector, zeros

ITERATIONS = 50
USUAL_ITERATIONS = 10
"""MuJoCo has mostly converged by then, so a lower cap in a scene changes its results."""
TOLERANCE = 1e-5
"""The last step is the first whose decrement, per unit of the tree's inertia, is below this."""
LINE_ITERATIONS = 30
LINE_TOLERANCE = 0.05
"""A line search ends when the slope is down to this share of its start."""


class Smooth(NamedTuple):
    """The dynamics without constraints: mass @ qacc = force."""

    state: Kinematics
    inertias: Array
    mass: Array
    force: Array


class Step(NamedTuple):
    qacc: Array
    motions: Array
    """What the change in `qacc` does to each body's acceleration."""
    decrement: Scalar
    """Twice the fall in cost that the step promises."""


def accelerate(smooth: Smooth, tree: Tree, rows: list[Row], contacts: Contacts, guess: Array) -> Array:
    """The acceleration of one island's degrees of freedom, starting from the whole model's `guess`."""
    model, dofs = smooth.state.model, tree.dofs
    mass = smooth.mass[dofs, dofs]
    if not rows and not contacts.lists:
        return solve(mass, smooth.force[dofs])

    def in_model(values: Array) -> Array:
        return join(zeros(dofs.start), values, zeros(model.nv - dofs.stop))

    tolerance = TOLERANCE * mass.trace()
    qacc, unbalanced = Variable(guess[dofs]), Variable(smooth.force[dofs] - mass @ guess[dofs])

    def newton_step(loads: Loads, stiffness: Array, force: Array, active: Condition) -> Step:
        """Each lane takes the way that it would alone, and a way that no lane needs costs nothing."""

        def dense() -> Step:
            change, decrement = dense_step(
                smooth.state, smooth.inertias, contacts, loads, stiffness, force, active
            )
            whole = in_model(single(change))
            return Step(whole, smooth.state.motions(whole), single(decrement))

        if coupled is False:
            return _articulated_step(smooth, tree, loads, stiffness, force)
        if coupled is True or loads.kind == "double":
            return dense()
        step = Variable(Step(zeros(model.nv), zeros(model.nbody, 6), 0.0))
        with when(active & ~coupled):
            step.value = _articulated_step(smooth, tree, loads, stiffness, force)
        with when(active & coupled):
            step.value = Step(
                *(where(coupled, new, old) for new, old in zip(dense(), step.value, strict=True))
            )
        return step.value

    def iterate(converging: Variable, precise: bool) -> None:
        """Lanes that are not `converging` take steps of size zero, so a result is the same in any company."""
        loads = Loads(contacts, precise)
        with loop(ITERATIONS):
            current, active = in_model(qacc.value), converging.value > 0
            leave_unless(active)
            loads.gather(active)
            force, stiffness = joint_constraints.linearise(rows, current)
            step = newton_step(loads, stiffness, force + in_model(unbalanced.value), active)
            loads.clear()

            change = step.qacc[dofs]
            momentum = mass @ change
            contacts.aim(step.motions)
            line = _line(rows, contacts, current, step.qacc, unbalanced.value @ change, momentum @ change)
            # Where the step is negligible, the slope is rounding noise that no search would settle.
            size = _line_search(line, step.decrement, active & (step.decrement > tolerance / 1000))
            size = where(active, size, 0.0)

            contacts.advance(size)
            qacc.value += size * change
            unbalanced.value -= size * momentum
            converging.value = where(active & (step.decrement * maximum(size, 1.0) > tolerance), 1.0, 0.0)

    stiff = contacts.start(smooth.state.motions(guess))
    coupled = any(isinstance(row.dofs, list) for row in rows) or contacts.coupled()
    iterate(Variable(where(stiff, 0.0, 1.0)), precise=False)
    if stiff is not False:
        with when(stiff):
            iterate(Variable(where(stiff, 1.0, 0.0)), precise=True)
    return qacc.value


def _articulated_step(smooth: Smooth, tree: Tree, loads: Loads, joint_stiffness: Array, force: Array) -> Step:
    """Solves the Newton system by the articulated-body algorithm, in time linear in the bodies.

    A contact with the world stiffens its body just as more inertia would, and a joint's constraints
    act as more armature. So the step is the acceleration of that heavier robot under `force`.
    """
    model, axes = smooth.state.model, smooth.state.axes
    inertias, wrenches = zeros(model.nbody, 6, 6), zeros(model.nbody, 6)
    eliminated, decrement = {}, 0.0
    for body in reversed(tree.bodies):
        wrench, stiffness = loads.on(body)
        inertia, wrench = inertias[body] + (smooth.inertias[body] + stiffness), wrenches[body] + wrench
        for joint in reversed(model.joints_of(body)):
            dofs = joint.dofs
            coupling = axes[dofs] @ inertia
            own = coupling @ axes[dofs].T + joint_stiffness[dofs, dofs] + np.diag(model.dof_armature[dofs])
            system = np.block([[inertia, coupling.T], [coupling, own]])
            reduced = eliminate(system, join(wrench, force[dofs] + axes[dofs] @ wrench), keep=6)
            inertia, wrench, eliminated[joint.id] = symmetric(reduced.matrix), reduced.rhs, reduced
            decrement += reduced.work
        inertias[model.body_parentid[body]] += inertia
        wrenches[model.body_parentid[body]] += wrench

    qacc, motions = zeros(model.nv), zeros(model.nbody, 6)
    for body in tree.bodies:
        motions[body] = motions[model.body_parentid[body]]
        for joint in model.joints_of(body):
            qacc[joint.dofs] = eliminated[joint.id].substitute(motions[body])
            motions[body] += qacc[joint.dofs] @ axes[joint.dofs]
    return Step(single(qacc), single(motions), single(decrement))


def _line(
    rows: list[Row], contacts: Contacts, qacc: Array, direction: Array, drive: Scalar, inertia: Scalar
) -> Callable[[Scalar], Array]:
    """The cost's slope and curvature, as a function of the distance along `direction`."""
    moves = [(row, row.shortfall(qacc), row.jacobian @ direction[row.dofs]) for row in rows]

    def derivatives(size: Scalar) -> Array:
        total = vector(size * inertia - drive, inertia)
        for row, shortfall, change in moves:
            force, rate = row.respond(shortfall - size * change)
            total += change * vector(-force, rate * change)
        return total + contacts.along(size)

    return derivatives


def _line_search(derivatives: Callable[[Scalar], Array], decrement: Scalar, active: Condition) -> Scalar:
    """The step size at which the slope vanishes, by Newton's method inside a shrinking bracket."""
    size, low, high = Variable(1.0), Variable(0.0), Variable(math.inf)
    with loop(LINE_ITERATIONS):
        slope, curvature = derivatives(size.value)
        resolvable = high.value - low.value > 1e-6 * size.value
        searching = active & resolvable & (abs(slope) > LINE_TOLERANCE * decrement)
        leave_unless(searching)
        low.value = where(slope < 0, size.value, low.value)
        high.value = where(slope < 0, high.value, size.value)
        newton = size.value - slope / maximum(curvature, TINY)
        halfway = (low.value + minimum(high.value, 4 * size.value)) / 2
        inside = (low.value < newton) & (newton < high.value)
        size.value = where(searching, where(inside, newton, halfway), size.value)
    return size.value
