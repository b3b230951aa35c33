"""`precision="double"`."""

import numpy as np
import pytest
import torch
from oracle import errors, random_states, scene, stepped

import abreast
from abreast.bench.workload import converged
from abreast.engines.contract import UnsupportedSceneError
from abreast.scene import load_model

BALL = '<body name="ball" pos="0 0 .3"><freejoint/><geom size=".1"/></body>'


@pytest.mark.parametrize("backend", ["lanes", "mujoco"])
def test_a_go2_is_mujocos_to_ten_digits(backend):
    model = converged(load_model("go2"))
    model.opt.tolerance = 0
    rng = np.random.default_rng(0)
    # Numbers that float32 cannot hold, so that rounding on the way in would show.
    qpos, qvel, ctrl = (x + rng.normal(0, 1e-6, x.shape) for x in random_states(model, 48, spread=0.3))
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    expected = stepped(model, (qpos, qvel, ctrl), 4)
    names = [model.sensor(i).name for i in range(model.nsensor)]
    with abreast.Sim(model, 48, backend, sensors=names, bodies=["base"], precision="double") as sim:
        sim.reset(None, qpos, qvel)
        sim.step(ctrl, 4)
        actual = sim.qpos, sim.qvel, torch.hstack([sim.sensor(name) for name in names])
        assert sim.body("base").pos.dtype == torch.float64
        for ours, theirs in zip(actual, expected, strict=True):
            assert np.median(errors(ours.numpy(), theirs)) < 1e-10


@pytest.mark.parametrize("worker", [False, True])
def test_a_parameter_can_be_differenced(worker):
    """By a part in a billion, which float32 would lose."""
    model = scene(BALL.replace("<freejoint/>", '<joint type="slide" damping="2"/>'))
    with abreast.Sim(model, 2, "lanes", params=["dof_damping"], worker=worker, precision="double") as sim:
        sim.set_params(None, {"dof_damping": [[2.0], [2.0 + 2e-9]]})
        sim.step(substeps=10)
        slope = float(sim.qvel[1] - sim.qvel[0]) / 2e-9
    speeds = []
    for model.dof_damping[0] in (2.0 - 1e-4, 2.0 + 1e-4):
        speeds.append(stepped(model, [[model.qpos0], [[0]], [[]]], 10)[1].item())
    assert slope == pytest.approx((speeds[1] - speeds[0]) / 2e-4, rel=1e-3)


def test_a_snapshot_brings_back_every_digit():
    with abreast.Sim(scene(BALL), 3, "lanes", precision="double") as sim:
        sim.reset(None, qvel=np.random.default_rng(0).normal(size=(3, 6)))
        sim.step(substeps=100)
        snapshot = sim.snapshot()
        sim.step(substeps=100)
        first = sim.qpos.clone()
        sim.restore(snapshot)
        sim.step(substeps=100)
        assert torch.equal(sim.qpos, first)
    with abreast.Sim(scene(BALL), 3, "lanes") as single, pytest.raises(ValueError, match="snapshot"):
        single.restore(snapshot)


def test_another_precision_is_refused():
    with pytest.raises(ValueError, match='"single" or "double", not \'half\''):
        abreast.Sim(scene(BALL), 1, precision="half")


def test_an_engine_without_double_precision_refuses_it():
    with pytest.raises(UnsupportedSceneError, match="double"):
        abreast.Sim(scene(BALL), 1, "physx", precision="double")
