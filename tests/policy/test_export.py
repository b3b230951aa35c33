import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from oracle import scene
from tasks import counting

from abreast import Env
from abreast.cli import main
from abreast.env import Action, Observation, terms
from abreast.policy import Policy
from abreast.policy.export import deployment_facts, export
from abreast.scene.go2 import go2


def identity(size, squash=0.0):
    constants = {
        "mean": torch.full((size,), 5.0),
        "std": torch.full((size,), 2.0),
        "squash": torch.tensor(squash),
    }
    return Policy(constants | {"layers.0.weight": torch.eye(size), "layers.0.bias": torch.zeros(size)})


@pytest.mark.parametrize(("squash", "expected"), [(0.0, 2), (3.0, 3 * np.tanh(2))])
@pytest.mark.parametrize("batch", [1, 7])
def test_the_normaliser_is_inside_for_any_batch(tmp_path, squash, expected, batch):
    export(identity(1, squash), Env(counting(), 1), tmp_path / "policy.onnx")
    [actions] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"obs": np.full((batch, 1), 9, "f")}
    )
    np.testing.assert_allclose(actions, np.full((batch, 1), expected), rtol=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]


def test_gains_and_actions_follow_the_names(tmp_path):
    leg = "".join(
        f'<body pos="0 0 1"><joint name="{name}"/><geom size=".1"/>' for name in ("hip", "knee", "toe")
    )
    rest = """<actuator><position joint="knee" kp="7" kv="2" forcerange="-4 4"/>
              <position joint="hip" kp="3" gear="2" ctrlrange="-1 2"/></actuator>
              <keyframe><key qpos=".125 .25 .5" ctrl=".25 .25"/></keyframe>"""
    seen = {"actor": {"angles": Observation(terms.joint_pos, scale=3)}}
    task = counting(
        scene=scene(leg + "</body>" * 3, rest=rest),
        sensors=[],
        observations=seen,
        action=Action(scale=(0.5, 1)),
    )
    export(identity(2), Env(task, 1, "mujoco"), tmp_path / "policy.onnx")
    stored = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_modelmeta().custom_metadata_map
    expected = {
        "joint_names": ["knee", "hip"],
        "kp": [7, 12],
        "kd": [2, 0],
        "torque_limit": [4, None],
        "ctrl_range": [None, [-1, 2]],
        "default_pose": [0.25, 0.125],
        "action_scale": [0.5, 1],
        "control_hz": 250,
        "observations": [
            {"name": "angles", "start": 0, "size": 2, "scale": [3, 3], "history": 1, "clip": None}
        ],
    }
    assert {name: json.loads(stored[name]) for name in expected} == expected


def test_a_motors_torque_limit_is_its_controls():
    rest = '<actuator><motor joint="hip" gear="30" ctrlrange="-1 1"/></actuator>'
    task = counting(
        scene=scene('<body><joint name="hip"/><geom size=".1"/></body>', rest=rest),
        sensors=[],
        observations={"actor": {"angles": terms.joint_pos}},
    )
    assert deployment_facts(Env(task, 1, "mujoco"))["torque_limit"] == [30]


def test_the_example_walks_the_go2_without_abreast_or_torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["export", "go2-walk"])
    spec = go2()
    spec.encode("scene.mjz", spec.compile())
    example = Path(__file__).parents[2] / "examples" / "deploy.py"
    without = "import runpy, sys; sys.modules.update(abreast=None, torch=None); "
    without += f"runpy.run_path({str(example)!r}, run_name='__main__')"
    said = subprocess.check_output([sys.executable, "-c", without, "policy.onnx", "scene.mjz"], text=True)
    assert float(said.split()[-2]) == pytest.approx(0.6, abs=0.12)
