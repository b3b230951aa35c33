"""What lanes and mujoco do beyond the conformance suite."""

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from oracle import scene
from scenes import hopper

import abreast
from abreast.conformance.subject import controls, run


def test_a_robot_moves_the_same_a_kilometre_away(hoppers):
    sim = hoppers(2)
    sim.reset(None, sim.qpos + torch.eye(8)[0] * torch.tensor([[0], [1000]]))
    for ctrl in controls(30, 1):
        sim.step(ctrl.repeat(2, 0), 4)
    assert_allclose(sim.qvel[0], sim.qvel[1], atol=1e-5)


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


def test_a_neighbour_on_the_rare_precise_path_does_not_matter(hoppers):
    plain, mixed = (hoppers(2, params=["geom_solimp"]) for _ in range(2))
    mixed.reset([1], params={"geom_solimp": np.tile([0.9999, 0.9999, 1e-3, 0.5, 2], (1, 3, 1))})
    assert_array_equal(run(mixed, controls(60, 2))[0], run(plain, controls(60, 2))[0])


def test_an_unstable_spring_diverges_alone(backend):
    spring = '<body name="b"><joint axis="1 0 0" stiffness="1e9"/><geom size=".1" contype="0"/></body>'
    sim = abreast.Sim(scene(spring), 2, backend, bodies=["b"])
    sim.reset([0], [[1.0]])
    for _ in range(30):
        sim.step(substeps=3)
        assert torch.cat([sim.qpos, sim.qvel, *sim.body("b")], 1).isfinite().all()
    assert sim.diverged.tolist() == [True, False]


@pytest.mark.parametrize("engine", ["lanes", "mujoco", "warp"])
def test_a_reset_starts_at_the_keyframes_activation(engine):
    slider = '<body pos="0 0 1"><joint name="j" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>'
    rest = '<actuator><general joint="j" dyntype="integrator"/></actuator><keyframe><key act="5"/></keyframe>'
    sim = abreast.Sim(scene(slider, rest=rest), 2, engine)
    sim.step(), sim.reset([1]), sim.step()
    assert_allclose(sim.qvel[:, 0], np.array([10, 5]) * sim.model.opt.timestep, rtol=1e-5)
