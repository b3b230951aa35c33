import dataclasses
import logging

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from rays import OVER_THE_SHOULDER, by_mujoco, on_terrain, scatter
from tasks import counting

import abreast
from abreast import terms
from abreast.env import Recipe
from abreast.learn import Trainer
from abreast.render import Camera, Renderer, State
from abreast.render.opengl import new_context
from abreast.scan import Beams, DepthCamera, Lidar, Pinhole, fan
from abreast.scene.terrain import Gaps, Noise, Stairs, SteppingStones, Terrain

SHAPES = """<geom type="sphere" size=".3" pos="0 -1 0"/><geom type="capsule" size=".15 .3" euler="30 40 0"/>
    <geom type="cylinder" size=".2 .3" pos="0 1 0" euler="60 0 20"/>
    <geom type="ellipsoid" size=".1 .3 .4" pos="0 -.5 .9"/>
    <geom type="box" size=".1 .2 .3" pos="0 .5 .9" euler="10 20 30"/>
    <geom type="mesh" mesh="ring" pos="-.5 0 .5" euler="0 70 0"/>"""
ZOO = f"""<mujoco><default><geom contype="0" conaffinity="0"/></default>
    <asset><hfield name="hill" nrow="2" ncol="3" size="1 1 .4 .1" elevation="0 1 .3 .6 .1 0"/></asset>
    <worldbody><geom type="plane" size="5 3 1" pos="0 0 -1"/><geom type="hfield" hfield="hill" pos="2 0 -1"/>
    <body pos="4 0 0">{SHAPES}</body><body mocap="true" pos="3 2 0">{SHAPES}</body>
    <body name="eye"><freejoint/><geom size=".01"/>
        <camera name="plain" xyaxes="0 -1 0 0 0 1" fovy="70" resolution="40 30"/>
        <camera name="lens" xyaxes="0 -1 0 0 0 1" resolution="40 30" sensorsize=".04 .03" focal=".02 .03"
            principal=".004 .002"/>
        <camera name="parallel" xyaxes="0 -1 .1 0 0 1" projection="orthographic" fovy="4" resolution="40 30"/>
        <camera name="chase" mode="trackcom"/></body>
    <body pos="3 -2 0"><joint type="hinge" axis="1 1 0" pos="0 0 .2"/><joint type="slide"/>{SHAPES}</body>
    </worldbody></mujoco>"""


def zoo():
    spec, ring = mujoco.MjSpec.from_string(ZOO), trimesh.creation.torus(0.4, 0.12)
    spec.add_mesh(name="ring", uservert=ring.vertices.ravel(), userface=ring.faces.ravel())
    return spec


def agrees(sim, camera, sensor, least=0.999):
    distances, geoms = by_mujoco(sim, sensor)
    assert (abs(camera().numpy() - distances) < 1e-3).mean() >= least
    assert (camera.geoms.numpy() == geoms).mean() >= least
    return geoms


def test_depth_on_terrain_with_the_robot_in_view_is_that_of_mujocos_rays():
    sim = on_terrain(19, Terrain((Noise(), Stairs(), Gaps(), SteppingStones()), levels=2))
    sensor = Pinhole(body="base", width=23, height=17, **OVER_THE_SHOULDER)
    geoms = agrees(sim, DepthCamera(sim, sensor), sensor).astype(int)
    assert (sim.model.geom_bodyid[geoms[geoms >= 0]] > 0).mean() > 0.05 and len(np.unique(geoms)) > 60


@pytest.mark.parametrize(
    "params",
    [
        (),
        ("body_pos", "body_quat"),
        ("body_pos", "body_quat", "jnt_pos", "geom_pos", "geom_quat", "geom_size"),
    ],
)
@pytest.mark.filterwarnings("ignore:this call varies")
def test_every_shape_is_seen_with_each_rows_own_poses_and_sizes(params):
    rng = np.random.default_rng(1)
    sim = abreast.Sim(zoo(), 5, "mujoco", params=params)
    for name in params:
        values = sim.param(name).numpy().copy()
        if name == "geom_size":
            values[:, sim.model.geom_dataid < 0] *= rng.uniform(0.6, 1.5, (5, 1, 3))
        else:
            values[:, name.startswith("body") :] += rng.normal(0, 0.1, (5, 1, values.shape[2]))
        values /= np.linalg.norm(values, axis=2, keepdims=True) if "quat" in name else 1
        sim.set_params(None, {name: values})
    qpos = sim.qpos.numpy().copy()
    qpos[:, [0, 1, 2, 7, 8]] += rng.normal(0, 0.3, (5, 5))
    sim.reset(qpos=qpos)
    sim.set_mocap(2, rng.normal([3, 2, 0], 0.3, (5, 3)), rng.normal([4, 0, 0, 0], 1, (5, 4)))
    sensor = Pinhole("plain", width=48, height=36, near=0.1)
    geoms = agrees(sim, DepthCamera(sim, sensor), sensor)
    assert len(np.unique(geoms)) == sim.model.ngeom  # All but the eye's own, and the sky.


def test_a_ray_from_within_a_shape_meets_it_on_its_way_out():
    room = """<mujoco><worldbody><geom type="box" size="1 2 3" contype="0" conaffinity="0"/>
        <body name="eye" pos=".5 0 0"><freejoint/><geom size=".01"/></body></worldbody></mujoco>"""
    sim = abreast.Sim(mujoco.MjSpec.from_string(room), 1, "mujoco")
    np.testing.assert_allclose(Lidar(sim, "eye", np.eye(3))(), [[0.5, 2, 3]], atol=1e-5)


def test_a_wide_lens_does_not_get_the_cached_kernel_of_a_narrow_one():
    aside = """<mujoco><worldbody><body mocap="true" pos="1.5 4 0"><geom size="1"/></body>
        <body name="eye"><freejoint/><geom size=".01"/></body></worldbody></mujoco>"""
    sim = abreast.Sim(mujoco.MjSpec.from_string(aside), 1, "mujoco")
    for fovy, sees_the_ball in [(10, False), (140, True)]:
        sensor = Pinhole(body="eye", width=16, height=16, fovy=fovy, far=2)
        assert (agrees(sim, DepthCamera(sim, sensor), sensor) == 0).any() == sees_the_ball


@pytest.mark.parametrize("name", ["plain", "lens", "parallel"])
def test_a_scenes_camera_sees_what_opengl_draws_through_it(name, monkeypatch):
    # MuJoCo's own context needs a display, unless MUJOCO_GL was set.
    monkeypatch.setattr("mujoco.rendering.classic.gl_context.GLContext", new_context)
    sim = abreast.Sim(zoo(), 1, "mujoco")
    sim.model.vis.quality.offsamples = 0
    with mujoco.Renderer(sim.model, 30, 40) as renderer:
        mujoco.mj_forward(sim.model, data := mujoco.MjData(sim.model))
        renderer.enable_segmentation_rendering()
        renderer.update_scene(data, name)
        drawn = renderer.render()[..., 0]
    camera = DepthCamera(sim, Pinhole(name, far=30))
    assert camera().shape == (1, 30, 40)
    assert (camera.geoms[0].numpy() == drawn).mean() > 0.98 and (drawn > 1).mean() > 0.08


def test_a_lidar_works_in_double_precision_and_in_a_scene_that_lanes_cannot_step():
    spec = zoo()
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICIT
    sim = abreast.Sim(spec, 3, "mujoco", params=["geom_size"], precision="double")
    scatter(sim, 0, np.random.default_rng(0))
    directions = fan(100, elevations=[-0.4, 0])
    assert (agrees(sim, Lidar(sim, "eye", directions, reach=6), Beams("eye", directions, reach=6)) > 1).any()


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: Pinhole(), "a camera in the scene or a body"),
        (lambda: Pinhole("plain", fovy=30), "has its own fovy"),
        (lambda: Pinhole("chase"), 'needs mode="fixed"'),
        (lambda: Pinhole("plane"), "plain"),
        (lambda: Pinhole(body="eye", ahead=(0, 0, -1)), "needs an `up`"),
        (lambda: Pinhole(body="eye", near=3, far=2), "near < far"),
        (lambda: Pinhole(body="eye", width=10**5), "width must be from 1 to 2,048"),
    ],
)
def test_a_camera_that_cannot_be_is_refused(make, told):
    with pytest.raises(ValueError, match=told):
        make().rays(zoo().compile())


def falling(**terms_):
    """A ball falls from 5 m, and looks down."""
    xml = """<mujoco><option timestep=".01"/><worldbody><geom name="floor" type="plane" size="0 0 1"/>
        <body name="ball" pos="0 0 5"><joint name="z" type="slide"/><geom size=".01"/></body></worldbody>
        <actuator><motor joint="z" gear="1e-6"/></actuator></mujoco>"""
    observations = {"actor": {**terms_, "height": lambda env: env.sim.qpos + 5}}
    scene = mujoco.MjModel.from_xml_string(xml)
    return counting(scene=scene, sensors=(), episode_seconds=0.4, observations=observations)


DOWN = Pinhole(body="ball", ahead=(0, 0, -1), up=(1, 0, 0), width=3, height=2)


@pytest.mark.parametrize("compile", [True, False])
def test_a_term_keeps_its_rate_and_its_delay_through_resets(backend, compile, caplog):
    task = falling(depth=terms.Depth(DOWN, hz=12.5, delay=2), ids=terms.Segmentation(DOWN))
    with abreast.Env(task, 3, backend, compile=compile) as env:
        seen = [env.observe()["actor"]] + [env.step(torch.zeros(3, 1)).obs["actor"] for _ in range(39)]
        assert not env.compiler.left_to_torch
    depths, ids, heights = torch.stack(seen).view(2, 20, 3, -1).split([6, 6, 1], 3)
    taken_at = [max(step // 4 * 4 - 2, 0) for step in range(20)]
    torch.testing.assert_close(depths, heights[:, taken_at].expand_as(depths), atol=1e-5, rtol=0)
    assert heights.min() < 4.5 and not ids.any()


def test_noise_and_dropout_have_their_sizes_and_a_snapshot_repeats_them():
    camera = dataclasses.replace(DOWN, width=8, height=8)
    with abreast.Env(falling(depth=terms.Depth(camera, noise=0.02, dropout=0.1)), 200, compile=False) as env:
        snapshot = env.snapshot()
        obs = env.step(torch.zeros(200, 1)).obs["actor"]
        env.restore(snapshot)
        assert torch.equal(obs, env.step(torch.zeros(200, 1)).obs["actor"])
    is_dropped = obs[:, :64] == camera.far
    assert is_dropped.float().mean() == pytest.approx(0.1, abs=0.015)
    assert (obs[:, :64] / obs[:, 64:])[~is_dropped].std() == pytest.approx(0.02, rel=0.05)
    assert len(obs.unique(dim=0)) > 195


def test_a_camera_is_part_of_the_one_kernel_of_a_rollout(caplog):
    caplog.set_level(logging.INFO)
    with abreast.Env(falling(depth=terms.Depth(DOWN)), 20, "lanes") as env:
        trainer = Trainer(env, Recipe(num_envs=20), 0)
        for _ in range(3):
            trainer.iterate()
        assert trainer._learner._collector.rollout.is_one_kernel
        obs = trainer._learner.batch.obs["actor"]
    torch.testing.assert_close(obs[..., :6], obs[..., 6:].expand(-1, -1, 6), atol=1e-5, rtol=0)
    assert len(obs[..., 6].unique()) > 10


def test_a_frame_shows_what_the_camera_sees():
    with abreast.Env(falling(depth=terms.Depth(DOWN)), 1, "mujoco", compile=False) as env:
        state = State.of(env)
    [picture] = state.pictures
    with Renderer(env.sim.model, Camera(160, 120)) as renderer:
        assert (renderer.frame(state)[10:20, 10:20] == picture[0, 0, 0]).all()
        assert (renderer.frame(state._replace(pictures=()))[10:20, 10:20] != picture[0, 0, 0]).any()
