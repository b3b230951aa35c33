import json
import subprocess
import sys
from pathlib import Path

import mujoco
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


LIMB = """<site name="fixed" pos="0 0 1"/>
    <body name="thigh"><joint name="hip" range="-60 60"/><joint name="slide" type="slide"/><geom size=".1"/>
    <body pos=".3 0 0"><joint name="wrist" type="ball"/><geom size=".1"/><site name="tip"/></body></body>"""
TENDON = '<tendon><fixed name="cord"><joint joint="slide" coef="1"/></fixed></tendon>'


def facts_of(actuators, **changes):
    rest = f'{TENDON}<actuator>{actuators}</actuator><keyframe><key qpos=".25 .5 1 0 0 0"/></keyframe>'
    seen = {"actor": {"qpos": lambda env: env.sim.qpos}}
    env = Env(counting(scene=scene(LIMB, rest=rest), sensors=[], observations=seen, **changes), 1, "mujoco")
    return json.loads(json.dumps(deployment_facts(env), allow_nan=False)), env.sim.model


def test_every_kind_of_actuator_has_an_entry_for_each_input():
    facts, model = facts_of("""
        <dcmotor joint="hip" motorconst="2" resistance="3" input="none"/>
        <orientation name="hand" joint="wrist" kp="5" forcerange="0 2"/>
        <pid joint="hip" kp="3" kv="2" ki="1" gear="2" velrange="-4 4"/>
        <position name="grip" tendon="cord" kp="30" forcerange="-9 1" gear="-2"/>
        <motor name="jet" site="tip" gear="0 3 4 0 0 0" ctrlrange="0 2"/>
        <adhesion name="suck" body="thigh" gain="6" ctrlrange="0 1"/>
        <muscle name="flex" joint="hip" lengthrange="-1 1"/>
        <intvelocity jointinparent="slide" kp="7" actrange="-1 1"/>""")
    unturned = [1, 0, 0, 0]
    expected = {
        "action_names": [
            "hand/rx",
            "hand/ry",
            "hand/rz",
            "hip/pos",
            "hip/vel",
            "grip",
            "jet",
            "suck",
            "flex",
            "9",
        ],
        "targets": [*["wrist"] * 3, "hip", "hip", "cord", "tip", "thigh", "hip", "slide"],
        "joint_names": [*["wrist"] * 3, "hip", "hip", None, None, None, "hip", "slide"],
        "default_pose": [*[unturned] * 3, 0.25, 0.25, None, None, None, 0.25, 0.5],
        "kp": [5, 5, 5, 12, 12, 120, 0, 0, None, 7],
        "ki": [0, 0, 0, 4, 4, 0, 0, 0, None, 0],
        "torque_limit": [2, 2, 2, None, None, 18, 10, 6, None, None],
    }
    assert {name: facts[name] for name in expected} == expected
    assert facts["ctrl_range"][4] == [-4, 4] and facts["torque_range"][5] == [-2, 18]
    assert facts["dynamics"][-2:] == ["muscle", "integrator"]
    lists = {name: len(value) for name, value in facts.items() if isinstance(value, list)}
    assert lists == dict.fromkeys(lists, model.nu) | {"observations": 1}


@pytest.mark.parametrize(
    "actuator",
    [
        '<pid joint="slide" kp="3" kv="2" gear="-2" input="pos vel ff"/>',
        '<dcmotor joint="slide" motorconst="2" resistance="3" controller="7 0 9" input="pos vel" gear="3"/>',
        '<general tendon="cord" gainprm=".2" biastype="affine" biasprm="0 -100 -10" gear="2"/>',
        '<velocity joint="slide" kv="4" gear="2" forcerange="-1 5"/>',
        '<motor joint="slide" gear="-3" ctrlrange="-.5 2"/>',
    ],
)
def test_the_metadata_gives_mujocos_force(actuator):
    facts, model = facts_of(actuator)
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    low, high = facts["torque_range"][0]
    for _ in range(20):
        data.qpos[1], data.qvel[1] = position, speed = rng.normal(size=2)
        data.ctrl = 3 * rng.normal(size=model.nu)
        mujoco.mj_forward(model, data)
        force = data.ctrl @ facts["ctrl_gain"] - facts["kp"][0] * position - facts["kd"][0] * speed
        assert np.clip(force, low, high) == pytest.approx(data.qfrc_actuator[1])


def test_a_task_with_its_own_to_ctrl_still_describes_its_controls(caplog):
    action = Action(size=3, to_ctrl=lambda _, action: action[:, :1])
    facts, _ = facts_of('<position joint="hip" kp="4"/>', action=action, metadata={"version": "mine"})
    assert facts["controls"]["kp"] == [4] and facts["action_names"] == ["0", "1", "2"] and "kp" not in facts
    assert facts["version"] == 1 and "'version' is left out" in caplog.text


@pytest.mark.parametrize(
    ("example", "file"),
    [("examples/deploy.py", "controller.onnx"), ("tests/stored/release-0.1/deploy.txt", "policy.onnx")],
)
def test_the_example_walks_the_go2_without_abreast_or_torch(tmp_path, monkeypatch, example, file):
    monkeypatch.chdir(tmp_path)
    main(["export", "go2-walk"])
    spec = go2()
    spec.encode("scene.mjz", spec.compile())
    example = Path(__file__).parents[2] / example
    without = "import runpy, sys; sys.modules.update(abreast=None, torch=None); "
    without += f"runpy.run_path({str(example)!r}, run_name='__main__')"
    said = subprocess.check_output([sys.executable, "-c", without, file, "scene.mjz"], text=True)
    assert float(said.split()[-2]) == pytest.approx(0.6, abs=0.12)
