"""Finely faceted meshes, as CAD exports give: the table of directions, the patches, and the hints."""

import mujoco
import numpy as np
import pytest
import torch
from oracle import errors, scene, stepped, stepped_on

import abreast


def barrel(sides, radius, half_length):
    """Flat ends, and a wall that bulges."""
    turns, heights = np.meshgrid(np.linspace(0, 2 * np.pi, sides, endpoint=False), np.linspace(-1, 1, 7))
    radii = radius * (1 - 0.2 * heights**2)
    return np.dstack([radii * np.cos(turns), radii * np.sin(turns), half_length * heights]).reshape(-1, 3)


def pebble(count, radii):
    directions = np.random.default_rng(count).normal(size=(count, 3))
    return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)


PAIRS = {
    "barrels": (barrel(60, 0.06, 0.05), barrel(37, 0.04, 0.03)),
    "pebbles": (pebble(2000, [0.07, 0.05, 0.04]), pebble(300, [0.05, 0.05, 0.02])),
}


def pair_scene(name, gravity="0 0 0"):
    meshes = [f'<mesh name="m{i}" vertex="{" ".join(map(str, x.flat))}"/>' for i, x in enumerate(PAIRS[name])]
    return scene(
        """<geom name="fixed" type="mesh" mesh="m0" pos="0 0 1" conaffinity="1"/>
        <body><freejoint/><geom name="loose" type="mesh" mesh="m1"/></body>""",
        option=f'gravity="{gravity}"',
        rest=f"""<asset>{"".join(meshes)}</asset>
        <sensor><contact name="count" geom1="fixed" geom2="loose"/></sensor>""",
    )


def poses(model, count, nearest, furthest):
    """Poses in which the two are that far apart."""
    rng, data, found = np.random.default_rng(0), mujoco.MjData(model), []
    geoms = model.geom("fixed").id, model.geom("loose").id
    while len(found) < count:
        quat = rng.normal(size=4)
        data.qpos = np.float32([*rng.uniform(-0.12, 0.12, 3) + np.eye(3)[2], *quat / np.linalg.norm(quat)])
        mujoco.mj_kinematics(model, data)
        if nearest < mujoco.mj_geomDistance(model, data, *geoms, 1.0, None) < furthest:
            found.append(data.qpos.copy())
    return np.array(found)


@pytest.mark.parametrize("name", PAIRS)
def test_round_meshes_have_mujocos_contacts(name):
    model = pair_scene(name)
    states = [poses(model, 96, -0.003, -0.0005), np.zeros((96, 6)), np.zeros((96, 0))]
    _, qvel, counts = stepped(model, states, 1)
    _, our_qvel, our_counts = stepped_on("lanes", model, states, 1)
    assert counts.min() >= 1 and (our_counts != counts).sum() <= 2
    assert (errors(our_qvel, qvel) > 0.01 * np.abs(qvel).max(1)).sum() <= 3


def test_what_earlier_searches_found_changes_no_result():
    """The hints that spare a search outlive a reset, and belong to whichever rows a thread stepped last."""
    model = pair_scene("barrels", gravity="0 0 -9.81")
    qpos = poses(model, 48, 0.001, 0.02)
    qvel = np.hstack([5 * ([0, 0, 1] - qpos[:, :3]), np.random.default_rng(1).normal(0, 5, (48, 3))])

    def ends(sim, order, calls):
        sim.reset(None, qpos[order], qvel[order])
        for _ in range(calls):
            sim.step(substeps=40 // calls)
        return sim.qvel[np.argsort(order)].clone()

    with abreast.Sim(model, 48, "lanes", threads=1, sensors=["count"]) as sim:
        first = ends(sim, np.arange(48), 40)
        assert (np.abs(first.numpy() - qvel)[:, 3:].max(1) > 1).sum() > 30
        assert torch.equal(ends(sim, np.random.default_rng(2).permutation(48), 1), first)
