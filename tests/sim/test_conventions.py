import math

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from oracle import random_states, scene
from scenes import box, controls, hopper, outputs

import abreast

FLOATING = 'gravity="0 0 0" timestep="{}"'
HALF = math.sqrt(0.5)


def test_bodies_are_current_right_after_a_reset(backend):
    arm = '<body><joint axis="0 0 1"/><geom size=".1" contype="0"/><body name="tip" pos="1 0 0"/></body>'
    sim = abreast.Sim(scene(arm), 1, backend, bodies=["tip"])
    sim.reset([0], [[math.pi / 2]], [[2]])
    assert_allclose(np.hstack(sim.body("tip"))[0], [0, 1, 0, HALF, 0, 0, HALF, -2, 0, 0, 0, 0, 2], atol=1e-6)


def test_state_and_bodies_describe_the_same_instant(backend):
    sim = abreast.Sim(box(FLOATING.format(0.01), height=1), 1, backend, bodies=["box"])
    sim.reset(None, qvel=[[1, 0, 0, 0, 0, 0]])
    sim.step(substeps=4)
    assert sim.qpos[0, 0].item() == sim.body("box").pos[0, 0].item() == pytest.approx(0.04)


def test_force_sensors_read_zero_after_a_reset(backend):
    sim = abreast.Sim(box(), 3, backend, sensors=["touch", "force"])
    sim.step(substeps=300)
    assert_allclose(sim.sensor("touch"), 9.81, rtol=1e-3)
    sim.reset([1], [[0, 0, 1.1, 1, 0, 0, 0]])
    for _ in range(2):
        assert sim.sensor("touch")[1] == 0 and not sim.sensor("force")[1].any()
        assert_allclose(sim.sensor("touch")[[0, 2]], 9.81, rtol=1e-3)
        sim.step()


def test_angular_velocity_is_local_in_qvel_and_global_in_a_body(backend):
    sim = abreast.Sim(box(), 1, backend, bodies=["box"], sensors=["gyro"])
    sim.reset(None, [[0, 0, 1, HALF, 0, 0, HALF]], [[0, 0, 0, 0, -1, 0]])
    assert_allclose([sim.qvel[0, 3:], sim.sensor("gyro")[0]], [[0, -1, 0]] * 2, atol=1e-6)
    assert_allclose(sim.body("box").ang_vel, [[1, 0, 0]], atol=1e-6)


@pytest.mark.parametrize("second", ['<joint axis="1 0 0"/>', "<freejoint/>"])
def test_a_state_read_and_written_back_stays_the_same(backend, second):
    link = '<geom size=".1" pos=".1 .2 0"/>'
    model = scene(f'<body pos="0 0 1"><joint/>{link}</body><body name="b" pos="1 0 1">{second}{link}</body>')
    sim = abreast.Sim(model, 5, backend, bodies=["b"])
    sim.reset(None, *random_states(model, 5)[:2])
    sim.step(substeps=9)
    before = np.hstack([sim.qpos, sim.qvel, *sim.body("b")])
    sim.reset(None, sim.qpos, sim.qvel)
    assert_allclose(np.hstack([sim.qpos, sim.qvel, *sim.body("b")]), before, atol=2e-6)


def test_a_body_coasts_a_kilometre_from_the_origin(backend):
    sim = abreast.Sim(box(FLOATING.format(0.002)), 1, backend)
    sim.reset(None, [[1000, 0, 1, 1, 0, 0, 0]], [[0.01, 0, 0, 0, 0, 0]])
    for _ in range(500):
        sim.step()
    assert sim.qpos[0, 0].item() - 1000 == pytest.approx(0.01, abs=2**-14)


def test_a_robot_moves_the_same_a_kilometre_away(hoppers):
    sim = hoppers(2)
    sim.reset(None, sim.qpos + torch.eye(8)[0] * torch.tensor([[0], [1000]]))
    for ctrl in controls(30, 1):
        sim.step(ctrl.repeat(2, 0), 4)
    assert_allclose(sim.qvel[0], sim.qvel[1], atol=1e-5)


def test_the_first_keyframe_is_the_start(backend):
    slider = '<body><joint type="slide"/><geom size=".1" contype="0"/></body>'
    sim = abreast.Sim(
        scene(slider, rest='<keyframe><key qpos="3" qvel="2"/><key qpos="4"/></keyframe>'), 2, backend
    )
    sim.step()
    sim.reset([1])
    assert (sim.qpos[1], sim.qvel[1]) == (3, 2) and sim.qpos[0] != 3


def test_writing_to_a_view_changes_nothing(hoppers):
    plain, scribbled = hoppers(params=["body_mass"]), hoppers(params=["body_mass"])
    for ctrl in controls(5, 4):
        for view in (scribbled.qpos, scribbled.qvel, scribbled.diverged, scribbled.param("body_mass")):
            view.fill_(1)
        plain.step(ctrl), scribbled.step(ctrl)
    assert_array_equal(outputs(scribbled), outputs(plain))
    assert not scribbled.diverged.any()


def test_a_callers_model_is_neither_changed_nor_followed(backend):
    model = hopper()
    saved = [np.zeros(mujoco.mj_sizeModel(model), np.uint8) for _ in range(2)]
    mujoco.mj_saveModel(model, None, saved[0])
    sim = abreast.Sim(model, 1, backend, params=["body_mass"])
    sim.reset(params={"body_mass": 2 * sim.param("body_mass")})
    mujoco.mj_saveModel(model, None, saved[1])
    assert_array_equal(*saved)
    model.opt.gravity = 0
    sim.step()
    assert sim.qvel[0, 2] < 0


def test_too_many_contacts_are_never_dropped_in_silence():
    spec = mujoco.MjSpec()
    spec.memory = 40_000
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    body = spec.worldbody.add_body(pos=(0, 0, 0.2))
    body.add_freejoint()
    for x in range(30):
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.1, 0.1, 0.1), pos=(x, 0, 0))
    with pytest.raises(MemoryError, match="size memory"):
        abreast.Sim(spec, 2, "mujoco").step(substeps=200)


def test_lanes_has_room_for_every_contact():
    feet = "".join(f'<geom type="box" size=".1 .1 .1" pos="{x} 0 0"/>' for x in range(12))
    model = scene(
        f'<body pos="0 0 .099"><freejoint/>{feet}</body>', rest='<sensor><contact name="n"/></sensor>'
    )
    sim = abreast.Sim(model, 1, "lanes", sensors=["n"])
    sim.step()
    assert sim.sensor("n") == 48
