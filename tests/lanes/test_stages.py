"""Each stage of the physics, compiled alone, against MuJoCo's value for that stage."""

import mujoco
import numpy as np
import pytest
from compiled import run_compiled
from oracle import assert_close, forwarded, random_states
from random_models import random_model

from abreast.jit.memory import Variable
from abreast.jit.values import maximum, minimum, where
from abreast.lanes.core.spatial import join, zeros
from abreast.lanes.smooth import dynamics
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver import newton
from abreast.lanes.substep import Inputs, Physics


def contact_totals(step):
    """How many contacts there are, and the sums of their distances, positions and normal forces."""
    totals = Variable(zeros(6))
    for contacts in step.contacts:

        def add(contact, force, _, origin=step.smooth.state.origins[contacts.island.bodies[0]]):
            totals.value += where(
                contact.found > 0, join(1.0, contact.distance, origin + contact.pos, force[0]), 0.0
            )

        contacts.visit(add)
    return totals.value


def our_stages(source, qpos, qvel, ctrl):
    physics = Physics(source)
    state = Kinematics(physics.model, qpos, qvel)
    step = physics.forward(state, zeros(0), zeros(source.nv), Inputs(ctrl))
    totals = contact_totals(step)
    return {
        "positions": state.origins + [pose.pos for pose in state.poses],
        "rotations": np.array([pose.rot for pose in state.poses]),
        "angular velocities": state.velocities[:, :3],
        "mass matrix": step.smooth.mass.matrix,
        "bias": dynamics.bias_force(state, step.smooth.mass.inertias),
        "passive": dynamics.passive_force(state),
        "actuation": step.actuation.joint_force,
        "collision": totals[:5],
        "contact force": totals[5:],
        "acceleration": step.qacc,
    }


def mujoco_stages(model, *state):
    data = forwarded(model, *state)
    mass, forces = np.zeros((model.nv, model.nv)), np.zeros((data.ncon, 6))
    mujoco.mj_fullM(model, data, mass)
    for i, force in enumerate(forces):
        mujoco.mj_contactForce(model, data, i, force)
    return {
        "positions": data.xpos,
        "rotations": data.xmat,
        "angular velocities": data.cvel[:, :3],
        "mass matrix": mass,
        "bias": data.qfrc_bias,
        "passive": data.qfrc_passive,
        "actuation": data.qfrc_actuator,
        "collision": [data.ncon, data.contact.dist.sum(), *data.contact.pos.sum(0)],
        "contact force": [forces[:, 0].sum()],
        "acceleration": data.qacc,
    }


@pytest.fixture(scope="module", params=[2, 4])
def stages(request):
    model = random_model(request.param)
    qpos, qvel, ctrl = states = random_states(model, 48)
    expected = [mujoco_stages(model, *state) for state in zip(*states, strict=True)]
    sizes = {name: np.size(value) for name, value in expected[0].items()}
    assert sum(row["contact force"][0] > 0 for row in expected) > 24
    actual = run_compiled(lambda *x: our_stages(model, *x), [qpos.astype(float), qvel, ctrl], sizes)
    return actual, {name: np.array([row[name] for row in expected]) for name in sizes}


@pytest.mark.parametrize(
    "stage",
    [
        "positions",
        "rotations",
        "angular velocities",
        "mass matrix",
        "bias",
        "passive",
        "actuation",
        "collision",
    ],
)
def test_a_stage_before_the_solver_matches_to_rounding(stages, stage):
    actual, expected = stages
    assert_close(actual[stage], expected[stage], typical=1e-6)


@pytest.mark.parametrize("stage", ["contact force", "acceleration"])
def test_the_solver_matches(stages, stage):
    actual, expected = stages
    assert_close(actual[stage], expected[stage], typical=2e-5)


def test_a_line_search_recovers_from_a_newton_step_that_lands_just_above_zero():
    """Friction loss does that: a joint slides one way at zero and the other at one, and sticks in between."""
    landings = np.geomspace(1e-16, 1e-3, 16)[:, None]

    def search(row):
        [landing] = row

        def derivatives(size):
            force = 100 * (size - 0.5)
            friction = minimum(maximum(force, -0.5), 0.5)
            return size - 0.5 - landing + friction, where(abs(force) < 0.5, 101.0, 1.0)

        size, _ = newton._line_search(derivatives, 0.01, landing > 0)
        return {"size": size}

    found = run_compiled(search, [landings], {"size": 1}, in_double=True)["size"]
    assert np.abs(found - 0.5).max() < 1e-4
