"""Scenes that float32 is too coarse for, against MuJoCo."""

import logging

import mujoco
import mujoco.rollout
import numpy as np
import pytest
from oracle import assert_close, model_of, random_states, scene, stepped, stepped_on

import abreast
from abreast import rollout
from abreast.lanes import precision
from abreast.scene import load_model

EMULATED_CUDA = "abreast.engines.lanes_cuda:CudaLanesEngine"


def chain(links, load, joint='axis="0 1 0"'):
    """Links of 35 g, the last of which has a mass of `load`."""
    link = '<body pos=".1 0 0"><joint {} damping=".01"/><geom type="capsule" size=".01" {}/>'
    masses = [0.035] * (links - 1) + [load]
    bodies = "".join(link.format(joint, f'fromto="0 0 0 .1 0 0" contype="0" mass="{m}"') for m in masses)
    return model_of(f"<mujoco><worldbody>{bodies}{'</body>' * links}</worldbody></mujoco>")


def pendulum(pos):
    bob = '<geom size=".03" pos=".1 0 0"/>'
    return f'<body pos="{pos}"><joint axis="0 1 0" range="-20 20"/>{bob}</body>'


def boom(tip):
    return scene(f'<body pos="0 0 .05"><joint armature="1"/><geom size=".02"/>{tip}</body>')


def stack(mass):
    ball = '<body pos="0 0 {}"><freejoint/><geom size=".1" conaffinity="1" mass="{}"/></body>'
    return scene(ball.format(0.1, mass) + ball.format(0.299, 0.01), option='tolerance="1e-14"')


def cart(distance):
    """A pendulum that has slid a long way from the hinge that carries it."""
    slide = '<body><joint type="slide" axis="1 0 0"/><geom size=".1" pos="0 0 1"/>'
    model = boom(f"{slide}{pendulum('0 0 1')}</body>")
    return model, np.array([0, distance, 0], np.float32)


def final_qpos(model, qpos, steps):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_step(model, data, steps)
    return data.qpos


DEMANDING = {
    "a light chain with a load": lambda: chain(12, 30),
    "a chain of ball joints": lambda: chain(4, 20, 'type="ball"'),
    "a pendulum on a long boom": lambda: boom(pendulum("500 0 1")),
    "a contact on a long boom": lambda: boom(pendulum("500 0 0")),
    "a geom far from its body": lambda: scene(
        '<body><freejoint/><geom type="box" size=".1 .1 .1" pos="2000 0 .12"/></body>'
    ),
    "a light ball on a heavy one": lambda: stack(1e5),
    "a light limb on a heavy body": lambda: scene(
        f'<body pos="0 0 1"><freejoint/><geom size="1" mass="1e6"/>{pendulum("1 0 -.95")}</body>',
        option='tolerance="1e-14"',
    ),
}


@pytest.mark.parametrize("name", DEMANDING)
def test_a_demanding_scene_follows_mujoco_and_says_why_it_is_slower(name, caplog):
    model = DEMANDING[name]()
    with caplog.at_level(logging.INFO), abreast.Sim(model, 1, "lanes") as sim:
        sim.step(None, 150)
    assert "double precision, which is slower, for its" in caplog.text
    assert not sim.diverged.any()
    np.testing.assert_allclose(sim.qpos[0], final_qpos(model, model.qpos0, 150), atol=2e-4, rtol=0)


@pytest.mark.parametrize("robot", ["go2", "g1", "panda"])
def test_a_robot_is_far_from_needing_double_precision(robot):
    assert precision.demands_at_rest(load_model(robot))[0].size < 0.1


def test_a_scene_just_within_the_limit_is_accurate_in_float32():
    model = chain(12, 0.25)
    assert 0.5 < precision.demands_at_rest(model)[0].size < 1
    states = random_states(model, 32, spread=0.2, settle=5)
    assert_close(stepped_on("lanes", model, states, 4)[1], stepped(model, states, 4)[1], typical=1e-4)


def loads(model, heavy):
    masses = np.tile(model.body_mass, (2, 1))
    masses[1, -1] = heavy
    return {"body_mass": masses}


def test_a_row_whose_parameters_are_demanding_gets_double_precision_alone(caplog):
    model = chain(6, 0.035)
    with abreast.Sim(model, 2, "lanes", params=["body_mass"]) as sim:
        sim.step(None, 100)
        light = sim.qpos[0].clone()
        assert not caplog.text
        sim.reset(None, params=loads(model, 30))
        sim.step(None, 100)
    assert "environment 1 are too far apart for float32" in caplog.text
    np.testing.assert_array_equal(sim.qpos[0], light)
    model.body_mass[-1] = 30
    mujoco.mj_setConst(model, mujoco.MjData(model))
    np.testing.assert_allclose(sim.qpos[1], final_qpos(model, model.qpos0, 100), atol=1e-4)


def test_a_row_that_slides_far_within_its_tree_gets_double_precision():
    model, qpos = cart(3000)
    assert not precision.always_needs_double(model)
    with abreast.Sim(model, 1, "lanes") as sim:
        sim.reset(None, qpos[None])
        sim.step(None, 150)
    np.testing.assert_allclose(sim.qpos[0], final_qpos(model, qpos, 150), atol=1e-4)


def test_the_cuda_engine_warns_of_a_demanding_row(caplog):
    model = chain(6, 0.035)
    with abreast.Sim(model, 2, EMULATED_CUDA, params=["body_mass"]) as sim:
        sim.step()
        assert not caplog.text
        sim.reset(None, params=loads(model, 30))
        sim.step()
    assert caplog.text.count("too far apart for float32") == 1


def test_a_snapshot_from_before_rows_had_a_demand_is_restored():
    with abreast.Sim(chain(6, 0.035), 2, "lanes", params=["body_mass"]) as sim:
        snapshot = sim.snapshot()
        del snapshot.engine["demand"]
        sim.step(None, 5)
        expected = sim.qpos.clone()
        sim.restore(snapshot)
        sim.step(None, 5)
    np.testing.assert_array_equal(sim.qpos, expected)


def errors_of_a_worm(arithmetic, impedance, impratio):
    """Of one step from each state along MuJoCo's trajectories, as a box drags two links over the floor."""
    link = '<body pos=".2 0 0"><joint name="{}" axis="0 1 1" damping=".1"/><geom fromto="0 0 0 .2 0 0"/>'
    model = model_of(f"""
    <mujoco>
      <option cone="elliptic" impratio="{impratio}" tolerance="0" iterations="500" ls_tolerance="1e-6"/>
      <default>
        <geom type="capsule" size=".04" solimp="{impedance} {impedance} .001" conaffinity="0"/>
      </default>
      <worldbody>
        <geom type="plane" size="5 5 .1" conaffinity="1"/>
        <body pos="0 0 .04">
          <freejoint/><geom type="box" size=".15 .1 .04"/>{link.format("a")}{link.format("b")}</body></body>
        </body>
      </worldbody>
      <actuator><motor joint="a"/><motor joint="b"/></actuator>
    </mujoco>""")
    data = mujoco.MjData(model)
    start = np.r_[0, model.qpos0, np.zeros(model.nv)]
    controls = 2 * np.random.default_rng(0).normal(size=(32, 16, 2)).repeat(25, 1)
    states = mujoco.rollout.rollout(model, data, start, controls)[0].reshape(-1, len(start))
    arguments = model, data, states, controls.reshape(-1, 1, 2)
    actual, _ = rollout.rollout(*arguments, precision=arithmetic)
    return np.abs(actual - mujoco.rollout.rollout(*arguments)[0]).max((1, 2))


def test_nearly_rigid_contacts_get_the_many_rounds_that_they_need():
    assert errors_of_a_worm("double", impedance=0.9999, impratio=100).max() < 1e-6


def test_a_stiff_contact_that_lets_go_does_not_end_the_solver_early():
    """About 30 of the 12,800 steps are off by this much, and 85 if the test for the end ignores stiffness."""
    assert (errors_of_a_worm("single", impedance=0.99, impratio=100) > 1e-5).sum() < 55
