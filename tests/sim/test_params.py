import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_close, forwarded, random_states, scene, stepped
from random_models import ROUND, random_model
from scenes import hopper

import abreast
from abreast.arena import nominal
from abreast.scene.params import PARAMS, QUATERNIONS


def varied(model, name, count, rng):
    own = np.repeat(nominal(model, name)[None], count, 0)
    if name in QUATERNIONS or name.endswith("pos") or name == "gravity":
        values = own + rng.normal(0, 0.3 if name in QUATERNIONS else 0.02, own.shape)
        # A plane's own frame, and the world's, stay as they are.
        values[:, :1] = own[:, :1]
        return values
    if name in ("dof_damping", "jnt_stiffness"):
        return own + rng.uniform(0, 1, own.shape)
    if name == "geom_solimp":
        return own * rng.uniform([0.5, 0.9, 1, 0.8, 1], [1, 1, 9, 1.2, 2], own.shape)
    return own * rng.uniform(0.1 if name in ("actuator_forcerange", "geom_friction") else 0.6, 1.3, own.shape)


def assert_each_row_matches_its_model(backend, model, names, count=48):
    """Gives MuJoCo's result with the parameters, and without them."""
    rng, (qpos, qvel, ctrl) = np.random.default_rng(0), (states := random_states(model, count))
    sim = abreast.Sim(model, count, backend, params=names)
    sim.reset(None, qpos, qvel, {name: varied(model, name, count, rng) for name in names})
    sim.step(ctrl, 4)
    expected = [stepped(sim.model_of(i), [x[[i]] for x in states], 4)[1][0] for i in range(count)]
    assert_close(sim.qvel.numpy(), expected)
    return expected, stepped(model, states, 4)[1]


@pytest.mark.parametrize("name", [name for name in PARAMS if not name.startswith("site")])
def test_a_parameter_matches_and_matters(backend, name):
    expected, plain = assert_each_row_matches_its_model(backend, hopper(), [name])
    with pytest.raises(AssertionError):
        assert_close(plain, expected)


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_every_parameter_at_once_on_a_random_model(backend, seed):
    assert_each_row_matches_its_model(backend, random_model(seed), PARAMS)


def test_every_parameter_at_once_where_bodies_collide(backend):
    assert_each_row_matches_its_model(backend, random_model(101, ROUND), PARAMS)


def test_the_softness_of_a_tendon_and_a_weld_follows_the_masses(backend):
    links = '<body pos="0 0 1"><joint name="a"/><geom size=".1"/>'
    links += '<body><joint name="b" axis="1 0 1"/><geom size=".1"/>'
    joints = '<joint joint="a" coef="1"/><joint joint="b" coef="2"/>'
    rest = f'<tendon><fixed range="0 .1">{joints}</fixed></tendon><equality><weld body1="c"/></equality>'
    model = scene(
        f'{links}</body></body><body name="c" pos="1 0 1"><freejoint/><geom size=".1"/></body>', rest=rest
    )
    assert_each_row_matches_its_model(backend, model, ["body_inertia"])


def test_a_site_can_vary(backend):
    model = scene(
        '<site name="s"/>', rest='<sensor><framepos name="at" objtype="site" objname="s"/></sensor>'
    )
    sim = abreast.Sim(model, 2, backend, sensors=["at"], params=["site_pos"])
    sim.set_params([1], {"site_pos": [[[1, 2, 3]]]})
    assert sim.sensor("at").tolist() == [[0, 0, 0], [1, 2, 3]]


def test_a_wrench_holds_until_it_is_changed_or_reset(hoppers):
    sim, wrench, model = hoppers(3), [1, 2, 30, 0.1, 0.2, 0.3], hopper()
    sim.reset(None, [aloft := [0, 0, 1, 1, 0, 0, 0, 0]] * 3)
    sim.set_wrench("leg", [wrench], [1])
    sim.step(substeps=2), sim.step(substeps=2)
    data = forwarded(model, aloft, 0, 0)
    data.xfrc_applied[2] = wrench
    mujoco.mj_step(model, data, 4)
    assert_allclose(sim.qvel[1], data.qvel, atol=1e-5)
    assert_array_equal(sim.qvel[0], sim.qvel[2])
    assert not torch.equal(sim.qvel[0], sim.qvel[1])


def test_a_mocap_body_moves_at_once_and_carries_things(backend):
    table = '<body name="table" mocap="true"><geom type="plane" size="0 0 1" conaffinity="1"/></body>'
    ball = '<body pos="0 0 1"><freejoint/><geom size=".1"/></body>'
    sim = abreast.Sim(scene(table + ball), 2, backend, bodies=["table"])
    sim.set_mocap("table", [[0, 0, 0.5]], [[0, 0, 0, 2]], ids=[1])
    assert np.hstack(sim.body("table")[:2])[1].tolist() == [0, 0, 0.5, 0, 0, 0, 1]
    sim.step(substeps=600)
    assert_allclose(sim.qpos[:, 2], [0.1, 0.6], atol=1e-3)
    sim.reset()
    assert not sim.body("table").pos.any()


def pendulum(length, extra=""):
    return scene(f"""<body pos="0 0 .3"><joint axis="0 1 0" {extra}/>
        <geom type="capsule" size=".03" fromto="0 0 0 {length} 0 0"/>
        <body pos="{length} 0 0"><joint axis="0 1 0"/><geom size="{length / 5}" pos=".05 0 0"/></body>
        </body>""")


def test_variants_behave_as_the_models_they_came_from(backend):
    models = [pendulum(0.3), pendulum(0.5)]
    presets = abreast.variants(models)
    sim = abreast.Sim(models[0], 2, backend, params=presets)
    sim.reset(params=presets)
    sim.step(substeps=200)
    for row, model in enumerate(models):
        data = mujoco.MjData(model)
        mujoco.mj_step(model, data, 200)
        assert_allclose(sim.qpos[row], data.qpos, atol=1e-4)


def test_variants_that_differ_in_something_fixed_are_refused():
    with pytest.raises(ValueError, match="jnt_limited"):
        abreast.variants([pendulum(0.3), pendulum(0.3, 'range="0 1"')])


def test_an_inertial_frame_that_mujoco_has_fixed_is_refused_unless_we_compile(backend):
    xml = '<mujoco><worldbody><body><freejoint/><geom size=".1"/></body></worldbody></mujoco>'
    moved = {"body_ipos": [[[0, 0, 0], [0.1, 0, 0]]]}
    with pytest.raises(ValueError, match='simple="false"'):
        abreast.Sim(mujoco.MjModel.from_xml_string(xml), 1, backend, params=moved).reset(params=moved)
    sim = abreast.Sim(mujoco.MjSpec.from_string(xml), 1, backend, params=moved)
    sim.reset(qvel=[[0, 0, 0, 0, 0, 1]], params=moved)
    sim.step()
    assert sim.qvel[0, 0].item() == pytest.approx(0.1 * 0.002, rel=1e-3)


@pytest.mark.parametrize("engine", ["lanes", "mujoco", "warp"])
def test_a_force_range_limits_only_the_rows_that_are_given_one(engine):
    slider = '<body pos="0 0 1"><joint name="j" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>'
    model = scene(slider, rest='<actuator><motor joint="j"/></actuator>')
    with abreast.Sim(model, 2, engine, params=["actuator_forcerange"]) as sim:
        sim.set_params([1], {"actuator_forcerange": [[[-2, 2]]]})
        sim.step([[5.0], [5.0]])
    assert_allclose(sim.qvel[:, 0] / sim.model.opt.timestep, [5, 2], rtol=1e-5)
    assert sim.param("actuator_forcerange").tolist() == [[[0, 0]], [[-2, 2]]]
