"""The two promises to users of version 0.1. All of stored/release-0.1 was written by that version."""

import dataclasses
import importlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from safetensors.torch import load_file

import abreast
from abreast.cli import main
from abreast.tasks import load_task, version1

RELEASE = Path(__file__).with_name("stored") / "release-0.1"
MANUAL = re.findall("```python\n(.*?)```", (RELEASE / "manual.txt").read_text(), re.DOTALL)
NEEDS_ITS_OWN_PYTHON = "abreast.engines.physx."


@pytest.mark.parametrize("number", range(len(MANUAL)))
def test_the_python_in_its_manual_runs(number):
    exec(MANUAL[number], {})


def test_its_modules_and_their_public_names_are_where_they_were():
    for module, *names in map(str.split, (RELEASE / "names.txt").read_text().splitlines()):
        if module.startswith((NEEDS_ITS_OWN_PYTHON, "abreast.engines.warp")):
            assert importlib.util.find_spec(module)
        else:
            imported = importlib.import_module(module)
            assert [name for name in names if not hasattr(imported, name)] == [], module


def test_an_old_import_path_gives_the_very_same_module():
    from abreast.env.random import Uniform
    from abreast.lanes.jit import values

    assert Uniform is abreast.env.Uniform and values is sys.modules["abreast.jit.values"]


def test_a_program_may_subclass_its_walking_task():
    from abreast.scene import go2
    from abreast.tasks.walk import Trot, walking

    class Proud(Trot):
        def crouch(self, env):
            return 0 * self.height(env) + 1

    task = walking(scene := go2.go2(), go2.WALKER, Proud(scene, go2.WALKER)).compiled()
    with abreast.make(dataclasses.replace(task, episode_seconds=0.02, pure=()), 2, "mujoco") as env:
        assert env.step(torch.zeros(2, 12)).info["episodes"]["rewards"]["crouch"].tolist() == [-50, -50]


def test_a_tasks_option_may_be_named_as_a_later_argument_of_env(tmp_path):
    source = (RELEASE / "trained/own-task/task.py").read_text()
    (tmp_path / "t.py").write_text(
        source.replace("task()", "task(bridge)").replace("steps=4", "steps=bridge")
    )
    assert abreast.make(tmp_path / "t.py", 1, "mujoco", bridge=3).task.substeps == 3


@pytest.mark.parametrize("name", version1.TASKS)
def test_its_tasks_give_the_numbers_that_they_gave(name):
    """The walking tasks are others today, so only their frozen versions have to."""
    expected = {
        key.partition("/")[2]: values
        for key, values in load_file(RELEASE / "rollouts.safetensors").items()
        if key.startswith(f"{name}/")
    }
    today = load_task(name)
    scene = "g1" if name == "g1-walk" else today.scene
    for task in [version1.TASKS[name](scene), *[today] * (name in ("arm-lift", "cartpole"))]:
        brief = dataclasses.replace(task, episode_seconds=0.16)
        with abreast.Env(brief, 3, "mujoco", seed=5, threads=1, compile=False) as env:
            actions = (0.5 * torch.arange(i, i + 3 * env.num_actions).view(3, -1).sin() for i in range(11))
            steps = [env.step(each) for each in actions]
        actual = {"rewards": torch.stack([step.reward for step in steps]), **steps[-1].obs}
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["ppo", "sac", "own-robot", "own-task"])
def test_its_runs_evaluate_export_and_resume_as_it_would_have(name, tmp_path, capsys):
    run = str(shutil.copytree(RELEASE / "trained" / name, tmp_path / name))
    brief = ["--backend", "mujoco", "--num-envs", "2", "--set", "episode_seconds=0.1"]
    main(["eval", run, *brief, "--json"])
    assert json.loads(capsys.readouterr().out)["results"]["mujoco"]["length"]["mean"] == 5

    main(["export", run])
    facts = {x.key: json.loads(x.value) for x in onnx.load(f"{run}/policy.onnx").metadata_props}
    assert facts["action_names"] == json.loads(Path(run, "run.json").read_text())["actions"]
    if name == "ppo":
        examples = {
            "policy": RELEASE / "deploy.txt",
            "controller": Path(__file__).parents[1] / "examples/deploy.py",
        }
        for file, example in examples.items():
            subprocess.run([sys.executable, example, f"{run}/{file}.onnx", f"{run}/scene.mjz"], check=True)

    before = load_file(RELEASE / "trained" / name / "policy.safetensors")
    main(["train", "--resume", run, "--iterations", "3", "--threads", "1"])
    actual = load_file(f"{run}/policy.safetensors")
    expected = load_file(RELEASE / "trained" / f"{name}-resumed.safetensors")
    torch.testing.assert_close(actual["mean"], expected["mean"], atol=1e-4, rtol=1e-3)
    # At an update's first step the KL is zero but for rounding, so the CPU decides whether the rate rises.
    ours, theirs = (
        torch.cat([(after[key] - before[key]).flatten() for key in before if key.startswith("layers")])
        for after in (actual, expected)
    )
    assert (
        any(ours.allclose(rise * theirs, atol=5e-5) for rise in (1 / 1.5, 1, 1.5)) and ours.abs().max() > 2e-4
    )
    assert json.loads(Path(run, "run.json").read_text())["version"] == 1
