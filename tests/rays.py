"""Our ray caster beside MuJoCo's. As a script it gives their speeds: python tests/rays.py [SCENE BODY]."""

import copy
import sys
import time

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch

import abreast
from abreast.scan import DepthCamera, Pinhole
from abreast.scene.go2 import go2
from abreast.tasks.go2_rough import TERRAIN

DRAWN = np.array([1, 1, 1, 0, 0, 0], np.uint8)
OVER_THE_SHOULDER = {"pos": (-0.7, 0.2, 0.5), "ahead": (1, -0.2, -0.6), "near": 0}


def in_world(model, data, rays):
    """The starts and the directions of a sensor's rays, once `data` is posed."""
    rot = data.xmat[rays.body].reshape(3, 3)
    directions = rays.directions.reshape(-1, 3) @ rot.T
    return data.xpos[rays.body] + rays.origins.reshape(-1, 3) @ rot.T + rays.near * directions, directions


def by_mujoco(sim, sensor):
    """The distances and the geoms, ray by ray."""
    rays = sensor.rays(sim.model)
    found = []
    for row in range(sim.num_envs):
        model = sim.model_of(row)
        model.geom_group[:] = np.where(rays.seen, 0, 5)
        model.geom_sameframe[:] = model.body_sameframe[:] = 0
        if "geom_size" in sim.params:
            model.geom_rbound[model.geom_rbound > 0] = 100
        data = mujoco.MjData(model)
        data.qpos = sim.qpos[row]
        data.mocap_pos, data.mocap_quat = np.split(sim.inputs()["mocap"][row].numpy(), [3], 1)
        mujoco.mj_kinematics(model, data)
        for start, direction in zip(*in_world(model, data, rays), strict=True):
            geom = np.zeros(1, np.int32)
            distance = rays.near + mujoco.mj_ray(model, data, start, direction, DRAWN, 1, -1, geom)
            found.append((distance, geom[0]) if geom[0] >= 0 and distance < rays.far else (rays.far, -1))
    return np.transpose(found).reshape(2, sim.num_envs, *rays.shape)


def scatter(sim, places, rng):
    """Puts each robot at one of `places`, turned and bent at random."""
    qpos = sim.qpos.numpy().copy()
    qpos[:, :3] += places
    yaws = rng.uniform(-np.pi, np.pi, len(qpos))
    qpos[:, 3:7] = np.column_stack([np.cos(yaws / 2), rng.normal(0, 0.05, (len(qpos), 2)), np.sin(yaws / 2)])
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    qpos[:, 7:] += rng.normal(0, 0.3, qpos[:, 7:].shape)
    sim.reset(qpos=qpos)


def on_terrain(count, terrain=TERRAIN, **options):
    rng = np.random.default_rng(0)
    sim = abreast.Sim(go2(terrain), count, "mujoco", **options)
    places = rng.choice(terrain.middles.reshape(-1, 2), count) + rng.uniform(-4, 4, (count, 2))
    scatter(sim, np.column_stack([places, np.full(count, 0.3)]), rng)
    return sim


def compare(sim, sensor):
    rays, model = sensor.rays(sim.model), copy.copy(sim.model)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    batch, data, posed = Batch(model, sim.num_envs, sim.threads), mujoco.MjData(model), []
    batch.qpos[:] = sim.qpos.numpy()
    for qpos in sim.qpos.numpy():
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        posed.append(in_world(model, data, rays))
    starts, directions = np.stack(posed, 1)
    lengths = np.linalg.norm(directions, axis=2)
    # One start for all the rays lets MuJoCo cull by their cone.
    starts, directions = starts[:, :1], directions / lengths[..., None]
    camera, ratios = DepthCamera(sim, sensor), []
    for _ in range(3):
        began = time.perf_counter()
        distances = batch.ray(starts, directions, DRAWN)[0]
        between = time.perf_counter()
        ours = camera().flatten(1).numpy()
        seconds = time.perf_counter() - between
        ratios.append((between - began) / seconds)
    errors = abs(ours - np.where(distances < 0, rays.far, np.minimum(distances / lengths, rays.far)))
    own = (model.geom_bodyid[camera.geoms[camera.geoms >= 0]] > 0).sum() / ours.size
    print(
        f"{ours.size / seconds / 1e6:.1f} million rays a second, {np.median(ratios):.1f} times MuJoCo's. "
        f"{(errors < 1e-3).mean():.3%} are within 1 mm, and {own:.0%} meet the robot."
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) < 3:
        compare(on_terrain(64), Pinhole(body="base", **OVER_THE_SHOULDER))
    else:
        sim = abreast.Sim(sys.argv[1], 64, "mujoco")
        scatter(sim, 0, np.random.default_rng(0))
        compare(sim, Pinhole(body=sys.argv[2], pos=(0.9, 0, 0), ahead=(-1, 0, 0), near=0))
