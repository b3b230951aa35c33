"""Newton's method on MuJoCo's convex cost, whose minimum is the constrained acceleration."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.flow import leave_unless, loop, when
from abreast.jit.memory import Variable
from abreast.jit.values import (
    Array,
    Condition,
    Scalar,
    double,
    maximum,
    minimum,
    negation,
    single,
    where,
)
from abreast.lanes.constraints import joint_constraints
from abreast.lanes.constraints.contacts import Contacts, Round
from abreast.lanes.constraints.joint_constraints import Row
from abreast.lanes.core.linalg import solve
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import TINY, dot, join, vector, zeros
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver import dense, low_rank
from abreast.lanes.solver.articulated import Articulated
from abreast.lanes.solver.loads import Loads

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

    def momentum(self, rates: Array, motions: Array) -> Array:
        """The product `mass @ rates`.

        Long chains are quicker by way of the `motions` that those give the bodies.
        """
        if self.state.model.mass_pattern.sum() < 24 * self.state.model.nbody:
            return self.mass @ rates
        wrenches = np.array(
            [inertia @ motion for inertia, motion in zip(self.inertias, motions, strict=True)]
        )
        return self.state.generalised(wrenches) + self.state.model.dof_armature * rates


class Step(NamedTuple):
    """A Newton step: the change in `qacc` that would reach the minimum if the cost were quadratic."""

    qacc: Array
    motions: Array
    """What the change in `qacc` does to each body's acceleration."""
    decrement: Scalar
    """Twice the fall in cost that the step promises."""


def accelerate(smooth: Smooth, tree: Tree, rows: list[Row], contacts: Contacts, guess: Array) -> Array:
    """The acceleration of one island's degrees of freedom, starting from the whole model's `guess`."""
    dofs = tree.dofs
    if not rows and not contacts.lists:
        return solve(smooth.mass[dofs, dofs], smooth.force[dofs])

    in_model = functools.partial(_in_model, smooth.state, tree)
    model = smooth.state.model
    tolerance = TOLERANCE * _inertia_scale(model, tree)
    accelerations = smooth.state.motions(guess)
    qacc = Variable(guess[dofs], model.kind)
    unbalanced = Variable((smooth.force - smooth.momentum(guess, accelerations))[dofs], model.kind)

    def iterate(converging: Variable, newton_step: Callable[..., Step], precise: bool) -> None:
        """Lanes that are not `converging` stay as they are, so a result is the same in any company."""
        loads = Loads(contacts, "double" if precise else "float")
        with loop(ITERATIONS) as number:
            current, active = in_model(qacc.value), converging.value > 0
            leave_unless(active)
            round_ = Round(active, number.real() < 1, double if precise else single)
            loads.gather(round_)
            force = joint_constraints.linearise(rows, current, round_.cast)[0] + in_model(unbalanced.value)
            step = newton_step(smooth, contacts, loads, rows, current, force, round_)

            change = step.qacc[dofs]
            momentum = smooth.momentum(step.qacc, step.motions)[dofs]
            contacts.aim(step.motions)
            line = _line(
                rows, contacts, current, step.qacc, dot(unbalanced.value, change), dot(momentum, change)
            )
            # Where the step is negligible, the slope is rounding noise that no search would settle.
            searching = active & negation(round_.is_first) & (step.decrement > tolerance / 1000)
            size, slope = _line_search(line, step.decrement, searching)

            contacts.advance(size, active)
            qacc.value = where(active, qacc.value + size * change, qacc.value)
            unbalanced.value = where(active, unbalanced.value - size * momentum, unbalanced.value)
            is_short = negation(round_.is_first) & (step.decrement * maximum(size, 1.0) <= tolerance)
            # With no slope left at its end, no constraint let go or took hold on the way.
            is_exact = abs(slope) <= tolerance / 20
            converging.value = where(active & negation(is_short | is_exact), 1.0, 0.0)

    # The rare lanes that are stiff, or have many couplings, take a slower way in double precision.
    is_rare, joining = contacts.start(accelerations) | model.precise, sum(row.joins for row in rows)
    is_coupled = bool(joining or contacts.coupled_lists)
    if is_coupled:
        is_rare |= contacts.coupled_rows() + joining > low_rank.MOST
    if is_rare is not True:
        iterate(Variable(where(is_rare, 0.0, 1.0)), _articulated_step, precise=False)
    if is_rare is not False:
        with when(is_rare):
            iterate(
                Variable(where(is_rare, 1.0, 0.0)),
                _dense_step if is_coupled else _articulated_step,
                precise=True,
            )
    return qacc.value


def _inertia_scale(model: Model, island: Tree) -> Any:
    """An island's whole inertia, or in double precision the least, since its parts may differ vastly."""
    if model.precise:
        return 1 / model.dof_invweight0[island.dofs].sum()
    return model.dof_M0[island.dofs].sum()


def _articulated_step(
    smooth: Smooth,
    contacts: Contacts,
    loads: Loads,
    rows: list[Row],
    qacc: Array,
    force: Array,
    round_: Round,
) -> Step:
    state, island, joining = smooth.state, contacts.island, [row for row in rows if row.joins]
    local, stale = [row for row in rows if not row.joins], np.full(state.model.nbody, round_.is_first, object)
    for row in local:
        stale[state.model.dof_bodyid[row.dofs][0]] |= row.stiffness > 0
    stiffness = joint_constraints.linearise(local, qacc, round_.cast)[1]
    system = Articulated(state, smooth.inertias, island, loads, stiffness, stale)
    borne = system.inwards(force, loads.wrenches(state.model.nbody))[island.dofs]
    solution = borne * system.inverse[island.dofs]
    if joining or contacts.coupled_lists:
        known = [
            low_rank.Term(row.respond(row.shortfall(qacc))[1], row.direction(len(qacc))[island.dofs])
            for row in joining
        ]
        solution = low_rank.corrected(
            solution,
            system.inverse[island.dofs],
            low_rank.coupling_terms(contacts, known, round_),
            lambda own: system.inwards(_in_model(state, island, own))[island.dofs],
        )
    (change, motions), decrement = system.outwards(_in_model(state, island, solution)), dot(borne, solution)
    return Step(state.model.cast(change), state.model.cast(motions), single(decrement))


def _dense_step(
    smooth: Smooth,
    contacts: Contacts,
    loads: Loads,
    rows: list[Row],
    qacc: Array,
    force: Array,
    round_: Round,
) -> Step:
    stiffness = joint_constraints.linearise(rows, qacc, round_.cast)[1]
    own, decrement = dense.newton_step(
        smooth.state, smooth.inertias, contacts, loads, stiffness, force, round_
    )
    change = _in_model(smooth.state, contacts.island, smooth.state.model.cast(own))
    return Step(change, smooth.state.motions(change), single(decrement))


def _in_model(state: Kinematics, island: Tree, values: Array) -> Array:
    return join(zeros(island.dofs.start), values, zeros(state.model.nv - island.dofs.stop))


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


def _line_search(
    derivatives: Callable[[Scalar], Array], decrement: Scalar, active: Condition
) -> tuple[Scalar, Scalar]:
    """The step size at which the slope vanishes, by Newton's method in a bracket, and the slope at one."""
    size, low, high, at_one = Variable(1.0), Variable(0.0), Variable(math.inf), Variable(0.0)
    with loop(LINE_ITERATIONS) as number:
        slope, curvature = derivatives(size.value)
        at_one.value = where(number.real() < 1, slope, at_one.value)
        resolvable = high.value - low.value > 1e-6 * size.value
        searching = active & resolvable & (abs(slope) > LINE_TOLERANCE * decrement)
        leave_unless(searching)
        low.value = where(slope < 0, size.value, low.value)
        high.value = where(slope < 0, high.value, size.value)
        newton = size.value - slope / maximum(curvature, TINY)
        halfway = (low.value + minimum(high.value, 4 * size.value)) / 2
        inside = (low.value < newton) & (newton < high.value)
        size.value = where(searching, where(inside, newton, halfway), size.value)
    return size.value, at_one.value
