"""Motions that have an answer on paper."""

import math

import numpy as np

from abreast.conformance.scenes import WEIGHTLESS, box, pendulum, scene
from abreast.conformance.subject import Subject, array, near


def a_body_falls(subject: Subject) -> None:
    sim = subject.sim(box(height=2))
    sim.step(substeps=100)
    near(array(sim.qpos[:, 2], sim.qvel[:, 2]), [2 - 9.81 * 0.2**2 / 2, -9.81 * 0.2], 3e-3)


def a_pendulum_keeps_time(subject: Subject) -> None:
    sim = subject.sim(pendulum(option='timestep=".005"'))
    sim.reset(None, [[0.1]])
    sim.step(substeps=100)
    near(sim.qvel, [[-0.1 * math.sqrt(9.81)]], 1e-3)


def a_servo_holds_its_target_up_to_its_force_limit(subject: Subject) -> None:
    servo = 'position kp="500" kv="40" forcerange="-4.905 4.905"'
    sim = subject.sim(pendulum(actuator=servo, option='timestep=".005" integrator="implicitfast"'), 2)
    sim.reset(None, [[0.2], [math.pi / 6]])
    sim.step([[0.2], [2]], 100)
    near(sim.qpos, [[0.2 * 500 / (500 + 9.81)], [math.pi / 6]], 2e-3)


def a_limit_stops_a_joint(subject: Subject) -> None:
    sim = subject.sim(pendulum('range=".5 1"', option='timestep=".005"'))
    sim.reset(None, [[0.6]])
    sim.step(substeps=120)
    near(sim.qpos, [[0.5]], 5e-3)


def a_wrench_holds_until_a_reset(subject: Subject) -> None:
    sim = subject.sim(box(WEIGHTLESS, height=1, mass=3), 3)
    sim.set_wrench("box", [[6, 0, 0, 0, 0, 0.02]] * 2, [2, 1])
    sim.step(substeps=5)
    sim.reset([2])
    sim.step(substeps=5)
    near(array(sim.qvel)[:, [0, 5]], [[0, 0], [0.2, 0.1], [0, 0]], 1e-5)


def a_mocap_body_moves_at_once_until_a_reset(subject: Subject) -> None:
    bodies = '<body name="goal" mocap="true"/><body pos="0 0 1"><freejoint/><geom size=".1"/></body>'
    sim = subject.sim(scene(bodies), 2, bodies=["goal"])
    sim.set_mocap("goal", [[0, 0, 0.5]], [[0, 0, 0, 2]], ids=[1])
    for _ in range(2):
        near(array(*sim.body("goal")[:2]), [[0, 0, 0, 1, 0, 0, 0], [0, 0, 0.5, 0, 0, 0, 1]], 0)
        sim.step()
    sim.reset()
    near(sim.body("goal").pos, 0, 0)


def a_body_coasts_a_kilometre_from_the_origin(subject: Subject) -> None:
    sim = subject.sim(box('gravity="0 0 0"'))
    sim.reset(None, [[1000, 0, 1, 1, 0, 0, 0]], [[0.01, 0, 0, 0, 0, 0]])
    for _ in range(100):
        sim.step(substeps=5)
    near(array(sim.qpos).astype(float)[0, 0], 1000.01, float(np.spacing(np.float32(1000))))
