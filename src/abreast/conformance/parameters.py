"""Physics that differs from row to row."""

import numpy as np

from abreast.conformance.scenes import WEIGHTLESS, box, pendulum
from abreast.conformance.subject import Subject, array, controls, near, outputs, run


def a_doubled_mass_matches_a_model_compiled_with_it(subject: Subject) -> None:
    sim = subject.sim(box(height=0.12), 2, sensors=["touch"], params=["body_mass", "body_inertia"])
    heavy = subject.sim(box(height=0.12, mass=2))
    sim.reset([1], params={name: 2 * sim.param(name)[1:] for name in sim.params})
    for _ in range(20):
        for each in (sim, heavy):
            each.step(substeps=10)
        near(sim.qpos[1:], array(heavy.qpos), 1e-5)
    near(sim.sensor("touch"), [[9.81], [19.62]], 0.05)
    np.testing.assert_allclose(sim.model_of(1).body_invweight0, heavy.model.body_invweight0, 1e-6)


def friction_slows_each_box_by_its_own_amount(subject: Subject) -> None:
    sim = subject.sim(box(), 2, params=["geom_friction"])
    friction = array(sim.param("geom_friction"))
    friction[:, 1, 0] = 0.1, 0.3
    sim.reset(None, qvel=[[2, 0, 0, 0, 0, 0]] * 2, params={"geom_friction": friction})
    sim.step(substeps=200)
    near(sim.qvel[:, 0], 2 - 9.81 * 0.4 * friction[:, 1, 0], 0.05)


def a_softer_servo_sags_further(subject: Subject) -> None:
    spec = pendulum(actuator='position kp="100" kv="20"', option='timestep=".01" integrator="implicitfast"')
    sim = subject.sim(spec, 2, params=["actuator_gainprm", "actuator_biasprm"])
    scales = np.array([1, 0.5])
    sim.set_params(None, {name: array(sim.param(name)) * scales[:, None, None] for name in sim.params})
    sim.step([[0.1]] * 2, 200)
    near(sim.qpos[:, 0], 0.1 * 100 * scales / (100 * scales + 9.81), 2e-4)


def gravity_varies(subject: Subject) -> None:
    sim = subject.sim(box(WEIGHTLESS, height=1), 2, params=["gravity"])
    sim.set_params([1], {"gravity": [[3, 0, 0]]})
    sim.step(substeps=10)
    near(sim.qvel[:, 0], [0, 0.3], 1e-6)


def a_reset_keeps_the_parameters_not_given(subject: Subject) -> None:
    sim = subject.sim(box(WEIGHTLESS, height=1), 2, params=["body_mass", "body_inertia"])
    sim.reset([1], params={"body_mass": [[0, 4]]})
    sim.reset([1], params={"body_inertia": 4 * sim.param("body_inertia")[1:]})
    sim.set_wrench("box", [[8, 0, 0, 0, 0, 0]] * 2)
    sim.step()
    near(array(sim.qvel[:, :1], sim.param("body_mass")), [[0.08, 0, 1], [0.02, 0, 4]], 1e-6)


def setting_state_or_parameters_in_mid_episode_clears_nothing(subject: Subject) -> None:
    sim, reference = (subject.hoppers(params=["body_mass"]) for _ in range(2))
    for each in (sim, reference):
        each.set_wrench("base", np.full((4, 6), 0.1))
        run(each, controls(5, 4))
    sim.set_params([1, 2], {"body_mass": sim.param("body_mass")[1:3]})
    sim.set_state([3], qvel=sim.qvel[3:])
    near(outputs(sim), outputs(reference), 1e-3)
    near(run(sim, [None])[:, :15], run(reference, [None])[:, :15], 0.02)
    sim.set_state([3], qvel=[[0, 0, 0, 0, 0, 7, 0]])
    near(sim.sensor("gyro")[3], [0, 0, 7], 1e-5)
    near(sim.qpos, array(reference.qpos), 1e-3)
