import os
import textwrap

import loky
import mujoco
import numpy as np
import oracle
import pytest
import torch
from numpy.testing import assert_array_equal
from scenes import hopper

import abreast
from abreast.conformance.subject import outputs

CTRL = np.array([[0.25], [-0.5], [1], [0]])
BALL = '<mujoco><worldbody><body name="bällchen"><freejoint/><geom size=".1"/></body></worldbody></mujoco>'


@pytest.mark.parametrize(
    "ctrl",
    [
        CTRL.astype(np.float16),
        CTRL.astype(">f8"),
        CTRL[::-1].copy()[::-1],
        np.broadcast_to(CTRL, (4, 1)),
        CTRL.tolist(),
        torch.tensor(CTRL, requires_grad=True),
        torch.tensor(CTRL, dtype=torch.bfloat16),
        torch.tensor(CTRL).repeat(1, 3)[:, 1:2],
    ],
)
def test_any_float_type_and_stride(hoppers, ctrl):
    sim, reference = hoppers(), hoppers()
    sim.step(ctrl), reference.step(CTRL.astype(np.float32))
    assert_array_equal(outputs(sim), outputs(reference))


@pytest.mark.parametrize("ids", [[3, 0, 2], np.array([3, 0, 2], np.uint8), torch.tensor([3, 0, 2])])
def test_ids_come_in_any_order(hoppers, ids):
    sim = hoppers()
    sim.reset(ids, qvel=np.array([[3], [9], [2]]).repeat(7, 1))
    sim.reset([])
    assert sim.qvel[:, 0].tolist() == [9, 0, 2, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.step(np.ones((4, 2))), ValueError, r"shape \(4, 1\)"),
        (lambda s: s.step(np.ones(4)), ValueError, "shape"),
        (lambda s: s.step([["a"]] * 4), TypeError, "real numbers"),
        (lambda s: s.step(CTRL, 0), ValueError, "substeps"),
        (lambda s: s.step(CTRL, 1.5), TypeError, "substeps"),
        (lambda s: s.reset([0.5]), TypeError, "integers"),
        (lambda s: s.reset([1, 1]), ValueError, "twice"),
        (lambda s: s.reset([0, -1]), IndexError, "-1"),
        (lambda s: s.reset([0, 4]), IndexError, "4"),
        (lambda s: s.reset([True, False]), ValueError, "mask"),
        (lambda s: s.reset([0], np.zeros((2, 8))), ValueError, "shape"),
        (lambda s: s.reset([0, 3], qvel=[[0] * 7, [np.nan] * 7]), ValueError, "not finite in environment 3"),
        (lambda s: s.reset([0], params={"body_mass": [[0, -1, 1]]}), ValueError, "negative"),
        (lambda s: s.reset([0], params={"gravity": [[0, 0, 1]]}), ValueError, r"params=\['gravity'\]"),
        (lambda s: s.set_state([0], np.full((1, 8), np.inf)), ValueError, "not finite"),
        (lambda s: s.set_wrench("bass", np.zeros((4, 6))), ValueError, "try 'base'"),
        (lambda s: s.set_wrench("base", np.full((4, 6), np.nan)), ValueError, "not finite"),
        (lambda s: s.set_mocap("base", np.zeros((4, 3))), ValueError, "mocap"),
        (lambda s: s.body("base"), ValueError, r"bodies=\['base'\]"),
        (lambda s: s.sensor("touch", "peak"), ValueError, "ask for it"),
        (lambda s: s.model_of(4), IndexError, "4"),
    ],
)
def test_bad_input_is_refused_before_anything_changes(hoppers, call, error, message):
    sim, reference = hoppers(params=["body_mass"]), hoppers(params=["body_mass"])
    sim.step(CTRL), reference.step(CTRL)
    with pytest.raises(error, match=message):
        call(sim)
    sim.step(), reference.step()
    assert_array_equal(outputs(sim), outputs(reference))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_envs": 0}, ValueError, "num_envs"),
        ({"num_envs": 10**12}, ValueError, "num_envs"),
        ({"threads": 0}, ValueError, "threads"),
        ({"backend": "bullet"}, ValueError, "lanes, mujoco"),
        ({"bodies": "base"}, TypeError, "list of names"),
        ({"sensors": ["gyra"]}, ValueError, "try 'gyro'"),
        ({"sensors": [("gyro", "most")]}, ValueError, "peak"),
        ({"params": ["jnt_type"]}, ValueError, "body_mass"),
        ({"scene": "nowhere.xml"}, FileNotFoundError, "nowhere.xml"),
        ({"scene": BALL}, ValueError, "from_string"),
        ({"scene": 3}, TypeError, "MjSpec"),
    ],
)
def test_bad_arguments_name_the_cause(options, error, message):
    with pytest.raises(error, match=message):
        abreast.Sim(**{"scene": hopper(), **options})


def test_a_scene_is_a_path_a_spec_or_a_model(tmp_path):
    path = tmp_path / "mein Ball ö.xml"
    path.write_bytes(BALL.replace("><", ">\r\n<").encode("utf-8-sig"))
    for scene in (path, str(path), mujoco.MjSpec.from_string(BALL), mujoco.MjModel.from_xml_string(BALL)):
        assert abreast.Sim(scene, 2, "mujoco", bodies=["bällchen"]).qpos.shape == (2, 7)


def test_a_closed_sim_refuses_work_and_stays_readable(hoppers):
    with hoppers() as sim:
        sim.step(CTRL)
        last = outputs(sim)
    sim.close()
    assert_array_equal(outputs(sim), last)
    for call in (sim.step, sim.reset, sim.snapshot):
        with pytest.raises(RuntimeError, match="closed"):
            call()


def test_threads_follow_the_quota_and_not_the_visible_cpus(monkeypatch, backend):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(loky.backend.context, "_cpu_count_cgroup", lambda _: 2)
    torch.set_num_threads(64)
    assert abreast.Sim(hopper(), 1, backend).threads == torch.get_num_threads() == 2


def test_more_environments_than_memory_holds_are_refused_before_anything_is_made():
    model = oracle.scene('<body><joint/><geom size=".1"/></body>' + '<geom size=".1"/>' * 9000)
    with pytest.raises(MemoryError, match=r"4,000,000 environments need about [\d,]+ GB"):
        abreast.Sim(model, 4_000_000, params=["geom_solimp"])


def test_the_example_in_the_help_runs():
    example = abreast.Sim.__doc__.split("\n\n")[2]
    exec(textwrap.dedent(example), names := {"abreast": abreast, "torch": torch})
    assert names["sim"].qpos.shape == (256, 19) and not names["sim"].diverged.any()
