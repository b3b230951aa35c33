import pickle

import mujoco
import numpy as np
import pytest
import torch
from oracle import scene

import abreast
from abreast.scan import HeightScan, Lidar, fan, grid
from abreast.scene.terrain import Noise, Slopes, Stairs, Steps, Terrain, Waves

POINTS = grid([-0.3, 0, 0.5], [-0.2, 0.2])


def ground(terrain):
    terrain.add_to(spec := mujoco.MjSpec())
    return spec.compile()


def by_mujoco(model, pos, yaw):
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    places = pos[0] + 1j * pos[1] + np.exp(1j * yaw) * (POINTS @ [1, 1j])
    depths = [
        mujoco.mj_ray(model, data, [at.real, at.imag, 9], [0, 0, -1], None, 1, -1, None) for at in places
    ]
    return [9 - depth if depth >= 0 else -1 for depth in depths]


@pytest.mark.parametrize("kind", ["terrain", "round"])
def test_heights_are_those_of_mujocos_rays(kind):
    terrain = Terrain((Stairs(), Slopes(), Noise(), Waves(), Steps()), levels=2)
    model = ground(terrain) if kind == "terrain" else scene('<geom size="9" pos="4 9 -3"/>')
    rng, scan = np.random.default_rng(0), HeightScan(model, POINTS)
    pos, yaws = rng.uniform([-9, -9], [17, 41], (200, 2)), rng.uniform(-3, 3, 200)
    poses = torch.tensor(np.column_stack([pos, np.cos(yaws / 2), 0 * pos, np.sin(yaws / 2)])).float()
    expected = np.array([by_mujoco(model, *pose) for pose in zip(pos, yaws, strict=True)])
    assert len(np.unique(expected.round(3))) > 50
    np.testing.assert_allclose(scan(poses, poses[:, 2:]), expected, atol=1e-4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(scan))(poses, poses[:, 2:]), expected, atol=1e-4)
    if kind == "terrain":
        np.testing.assert_allclose(scan.on_warps(poses), expected, atol=1e-4)


def test_stairs_rise_with_the_level():
    terrain = Terrain([Stairs(rise=(0.05, 0.1))], levels=2)
    scan = HeightScan(ground(terrain), grid(0.75 + 0.3 * np.arange(10), [0]))
    steps = np.array([0, 1, 2, 3, 4, 4, 3, 2, 1, 0])
    np.testing.assert_allclose(
        scan(torch.tensor(terrain.middles[:, 0])), [0.05 * steps, 0.1 * steps], atol=1e-6
    )


def test_a_lidar_turns_with_its_body_and_sees_each_rows_own_world(backend):
    bodies = """<body name="bot" pos="0 0 1"><freejoint/><geom size=".2"/></body>
        <body name="ball" mocap="true" pos="3 0 1"><geom size=".5" contype="0"/></body>"""
    sim = abreast.Sim(scene(bodies), 3, backend, bodies=["bot"])
    sim.reset([1], qpos=[[0, 0, 1, 0.5**0.5, 0, 0, 0.5**0.5]])
    sim.set_mocap("ball", [[0, 2, 1]], ids=[2])
    lidar = Lidar(sim, "bot", [*fan(3, 1.5 * np.pi), (0, 0, -1)], reach=5)
    np.testing.assert_allclose(lidar(), [[5, 2.5, 5, 1], [2.5, 5, 5, 1], [5, 5, 1.5, 1]], atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_lidars_angles_in_degrees_get_a_warning():
    fan(8, 6.3, elevations=[-1.571, 1.571])
    for angles in ({"fov": 270}, {"elevations": [-15, 0]}):
        with pytest.warns(UserWarning, match="in radians"):
            fan(8, **angles)
