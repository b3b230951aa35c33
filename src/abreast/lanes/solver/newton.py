"""Newton's method on MuJoCo's convex cost, whose minimum is the constrained acceleration."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from abreast.jit.flow import leave_unless, loop, when
from abreast.jit.memory import Variable
from abreast.jit.trace import current as current_trace
from abreast.jit.values import Array, Condition, Scalar, maximum, negation, single, where
from abreast.lanes.constraints.contacts import Contacts, Round
from abreast.lanes.constraints.joint_constraints import Response, Row, linearise
from abreast.lanes.core.model import Model, Tree
from abreast.lanes.core.spatial import TINY, dot, join, vector, zeros
from abreast.lanes.smooth.articulated import Articulated
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.mass import Mass
from abreast.lanes.solver import low_rank
from abreast.lanes.solver.dense import Dense
from abreast.lanes.solver.loads import Loads

ITERATIONS = 200
"""A lane leaves as soon as it has converged. Nearly rigid contacts in an elliptic cone can take over 50."""
USUAL_ITERATIONS = 10
"""MuJoCo has mostly converged by then, so a lower cap in a scene changes its results."""
TOLERANCE = 1e-5
"""The last step is the first whose decrement, per unit of the tree's inertia, is below this."""
DOUBLE_TOLERANCE = 1e-12
"""The same, where double precision was asked for."""
LINE_ITERATIONS = 30
LINE_TOLERANCE = 0.05
"""A line search ends when the slope is down to this share of its start."""


class Smooth(NamedTuple):
    """The dynamics without constraints: mass @ qacc = force."""

    state: Kinematics
    mass: Mass
    force: Array


class NewtonStep(NamedTuple):
    """A Newton step: the change in `qacc` that would reach the minimum if the cost were quadratic."""

    qacc: Array
    motions: Array
    """What the change in `qacc` does to each body's acceleration."""
    decrement: Scalar
    """Twice the fall in cost that the step promises."""


def accelerate(smooth: Smooth, island: Tree, rows: list[Row], contacts: Contacts, guess: Array) -> Array:
    """The acceleration of one island's degrees of freedom, starting from the whole model's `guess`."""
    model, dofs = smooth.state.model, island.dofs
    if not rows and not contacts.lists:
        return smooth.mass.solver(island)(smooth.force[dofs])

    per_inertia = DOUBLE_TOLERANCE if current_trace().real == "double" else TOLERANCE
    tolerance = per_inertia * _inertia_scale(model, island)
    accelerations = smooth.state.motions(guess)
    qacc = Variable(guess[dofs], model.kind)
    unbalanced = Variable((smooth.force - smooth.mass.times(guess, accelerations))[dofs], model.kind)

    is_stiff = contacts.start(accelerations) & (not model.precise)
    methods = _methods(smooth, rows, contacts, is_stiff)
    converging = Variable(1.0)
    with loop(ITERATIONS) as number:
        # Lanes that are not converging stay as they are, so a result is the same in any company.
        current, active = model.padded(island, qacc.value), converging.value > 0
        # Feet come and go, and a guess that they stick beats the warm start. What is held or handled stays.
        is_first = not model.prefers_dense and number.real() < 1
        leave_unless(active)
        responses = [Response(row, *row.respond(row.shortfall(current))) for row in rows]
        force = model.padded(island, unbalanced.value)
        step = _step(smooth, island, methods, responses, force, active, is_first)

        change = step.qacc[dofs]
        momentum = smooth.mass.times(step.qacc, step.motions)[dofs]
        contacts.aim(step.motions, active)
        drive, inertia = dot(unbalanced.value, change), dot(momentum, change)
        line = _line(
            rows, functools.partial(contacts.along, lanes=active), current, step.qacc, drive, inertia
        )
        # Where the step is negligible, the slope is rounding noise that no search would settle.
        searching = active & negation(is_first) & (step.decrement > tolerance / 1000)
        size, slope = _line_search(line, step.decrement, searching)

        contacts.advance(size, active)
        qacc.value = where(active, qacc.value + size * change, qacc.value)
        unbalanced.value = where(active, unbalanced.value - size * momentum, unbalanced.value)
        is_short = negation(is_first) & (step.decrement * maximum(size, 1.0) <= tolerance)
        # With no slope left at its end, no constraint let go or took hold on the way.
        is_exact = abs(slope) <= tolerance / _stiffness_ratio(model)
        converging.value = where(active & negation(is_short | is_exact), 1.0, 0.0)
    return qacc.value


def _stiffness_ratio(model: Model) -> float:
    """How many times stiffer a constraint may be than the mass that it moves, which is 19 by default.

    One that lets go within a step leaves a slope that is so many times smaller than the error. The ratio is
    capped at 2,000, since a tighter test cost more rounds and mended no more steps.
    """
    if current_trace().real == "double":
        return 20  # Its tolerance leaves room enough.
    if any(name.endswith("_solimp") for name in model.varying):
        return 2000
    fields = model.geom_solimp, model.pair_solimp, model.jnt_solimp, model.dof_solimp
    impedance = max(solimp[:, :2].max(initial=0) for solimp in fields)
    return min(max(model.opt.impratio * impedance / max(1 - impedance, TINY), 20), 2000)


def _inertia_scale(model: Model, island: Tree) -> Any:
    """An island's whole inertia, or in double precision the least, since its parts may differ vastly."""
    if model.precise:
        return 1 / model.dof_invweight0[island.dofs].sum()
    return model.dof_M0[island.dofs].sum()


class _Method(NamedTuple):
    """A way to solve for the Newton step, and the lanes that take it."""

    step: Callable[[list[Response], Array, Round], NewtonStep]
    lanes: Condition
    kind: str


def _methods(smooth: Smooth, rows: list[Row], contacts: Contacts, is_stiff: Condition) -> list[_Method]:
    """The usual one, and for the rare lanes that it does not suit, the dense step in double precision."""
    model, joining = smooth.state.model, sum(row.joins for row in rows)
    is_dense, is_rare = model.prefers_dense, is_stiff
    if not is_dense and (joining or contacts.coupled_lists):
        contacts.store_axes()
        is_rare |= contacts.coupled_rows() + joining > low_rank.MOST
    usual = functools.partial(_articulated_step, smooth, contacts)
    if not is_dense and is_rare is False:
        return [_Method(usual, True, model.kind)]
    dense = Dense(smooth.state, smooth.mass, contacts, is_dense | is_rare)
    by_matrix = functools.partial(_dense_step, smooth, contacts.island, dense)
    methods = [
        _Method(by_matrix if is_dense else usual, negation(is_rare), model.kind),
        _Method(by_matrix, is_rare, "double"),
    ]
    return [method for method in methods if method.lanes is not False]


def _step(
    smooth: Smooth,
    island: Tree,
    methods: list[_Method],
    responses: list[Response],
    unbalanced: Array,
    active: Condition,
    is_first: Condition,
) -> NewtonStep:
    if len(methods) == 1:
        return methods[0].step(responses, unbalanced, Round(active, is_first, methods[0].kind))
    found = Variable(zeros(1 + island.nv), smooth.state.model.kind)
    for method in methods:
        with when(lanes := active & method.lanes):
            own = method.step(responses, unbalanced, Round(lanes, is_first, method.kind))
            found.value = where(lanes, join(own.decrement, own.qacc[island.dofs]), found.value)
    change = smooth.state.model.padded(island, found.value[1:])
    return NewtonStep(change, smooth.state.motions(change), single(found.value[0]))


def _articulated_step(
    smooth: Smooth, contacts: Contacts, responses: list[Response], unbalanced: Array, round_: Round
) -> NewtonStep:
    state, model = smooth.state, smooth.state.model
    island = contacts.island
    loads = Loads(contacts, round_.kind)
    loads.gather(round_)
    local = [own for own in responses if not own.row.joins]
    joining = [own for own in responses if own.row.joins]
    stale = vector(*(round_.is_first | loads.stiffens(body) for body in range(model.nbody)))
    for row, _, _ in local:
        stale[model.dof_bodyid[row.dofs][0]] |= row.stiffness > 0
    force = linearise(responses, model.nv, round_.cast)[0] + unbalanced
    stiffness = linearise(local, model.nv, round_.cast)[1]
    system = Articulated(
        state, island, lambda i: smooth.mass.inertias[i] + loads.stiffness(i), stiffness, stale
    )
    reduced_force = system.inwards(force, loads.wrenches(model.nbody))[island.dofs]
    solution = reduced_force * system.inverse[island.dofs]
    if joining or contacts.coupled_lists:
        known = [low_rank.Term(rate, row.direction(model.nv)[island.dofs]) for row, _, rate in joining]
        solution = low_rank.corrected(
            solution,
            system.inverse[island.dofs],
            low_rank.coupling_terms(contacts, known, round_),
            lambda own: system.inwards(model.padded(island, own))[island.dofs],
        )
    change, motions = system.outwards(model.padded(island, solution))
    decrement = dot(reduced_force, solution)
    return NewtonStep(model.cast(change), model.cast(motions), single(decrement))


def _dense_step(
    smooth: Smooth, island: Tree, dense: Dense, responses: list[Response], unbalanced: Array, round_: Round
) -> NewtonStep:
    state, dofs = smooth.state, island.dofs
    force, stiffness = linearise(responses, state.model.nv, round_.cast)
    own, decrement = dense.step(stiffness[dofs, dofs], (force + unbalanced)[dofs], round_)
    change = state.model.padded(island, state.model.cast(own))
    return NewtonStep(change, state.motions(change), single(decrement))


def _line(
    rows: list[Row],
    of_contacts: Callable[[Scalar], Array],
    qacc: Array,
    direction: Array,
    drive: Scalar,
    inertia: Scalar,
) -> Callable[[Scalar], Array]:
    """The cost's slope and curvature, as a function of the distance along `direction`."""
    moves = [(row, row.shortfall(qacc), row.jacobian @ direction[row.dofs]) for row in rows]

    def derivatives(size: Scalar) -> Array:
        total = vector(size * inertia - drive, inertia)
        for row, shortfall, change in moves:
            force, rate = row.respond(shortfall - size * change)
            total += change * vector(-force, rate * change)
        return total + of_contacts(size)

    return derivatives


def _line_search(
    derivatives: Callable[[Scalar], Array], decrement: Scalar, active: Condition
) -> tuple[Scalar, Scalar]:
    """The step size at which the slope vanishes, by Newton's method in a bracket, and the slope at one."""
    size = Variable(1.0)
    low = Variable(0.0)
    high = Variable(math.inf)
    at_one = Variable(0.0)
    with loop(LINE_ITERATIONS) as number:
        slope, curvature = derivatives(size.value)
        at_one.value = where(number.real() < 1, slope, at_one.value)
        resolvable = high.value - low.value > 1e-6 * size.value
        searching = active & resolvable & (abs(slope) > LINE_TOLERANCE * decrement)
        leave_unless(searching)
        low.value = where(slope < 0, size.value, low.value)
        high.value = where(slope < 0, high.value, size.value)
        newton = size.value - slope / maximum(curvature, TINY)
        halfway = where(high.value < math.inf, (low.value + high.value) / 2, 2.5 * size.value)
        inside = (low.value < newton) & (newton < high.value)
        size.value = where(searching, where(inside, newton, halfway), size.value)
    return size.value, at_one.value
