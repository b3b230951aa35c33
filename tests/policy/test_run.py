import dataclasses
import json
import shutil

import pytest
import torch
from tasks import counting

import abreast
from abreast import Env
from abreast.env import Observation, Reward
from abreast.policy import Run
from abreast.policy.evaluate import evaluate
from abreast.policy.run import TRAINED
from abreast.tasks import load_task


def test_the_shipped_go2_trots_with_its_feet_lifted(backend):
    env, policy = abreast.make("go2-walk", 32, backend), abreast.load_policy("go2-walk")
    obs, steps = env.reset(), []
    for _ in range(200):
        obs = (step := env.step(policy(obs))).obs
        assert not step.terminated.any()
        heights = [env.sim.sensor(f"{leg}_foot_pos")[:, 2] - 0.022 for leg in ("FL", "FR", "RL", "RR")]
        is_in_stride = obs["actor"][:, -2:].norm(dim=1) > 0.99
        steps.append(torch.stack([*heights, env.task.metrics["speed_error"](env)])[:, is_in_stride])
    *heights, errors = torch.cat(steps[50:], 1)
    together = torch.stack(heights).corrcoef()
    assert errors.mean() < 0.12 and all(0.05 < foot.quantile(0.9) < 0.12 for foot in heights)
    assert together[0, 3] > 0.8 and together[1, 2] > 0.8 and together[0, 1] < -0.4


def changed(**terms):
    task = load_task("go2-walk")
    actor = {name: term for name, term in {**task.observations["actor"], **terms}.items() if term}
    return dataclasses.replace(task, observations={"actor": actor}, mirror=None)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (lambda: changed(clock=None), "'clock' has 2 values for it and 0 in the task"),
        (
            lambda: changed(up=Observation(lambda env: env.sim.sensor("up"), history=2)),
            "'up' has 3 values for it and 6",
        ),
        (lambda: dataclasses.replace(changed(), substeps=1), "every 0.02 s, and the task every 0.01 s"),
        (lambda: load_task("cartpole"), r"its actions are \['FL_hip'.*\['slide'\]"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_with_the_difference(task, message):
    with pytest.raises(ValueError, match=message):
        Run.open("go2-walk").make_env(1, task(), backend="mujoco")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda content: content[:50], "damaged"),
        ("run.json", lambda content: json.dumps(json.loads(content) | {"version": 9}).encode(), "version 9"),
        ("run.json", lambda _: b"[]", "does not describe"),
        ("policy.safetensors", lambda content: content[:-9], "damaged"),
    ],
)
def test_a_damaged_run_is_named(tmp_path, name, damage, message):
    path = shutil.copytree(TRAINED / "go2-walk", tmp_path / "run") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        abreast.load_policy(path.parent)


def test_each_environment_gives_the_same_number_of_episodes():
    task = counting(
        episode_seconds=1,
        terminations={"fails": lambda env: (env.age == 10) & torch.tensor([True, False])},
        success=lambda env: env.age == 100,
    )
    results = evaluate(Env(task, 2), lambda _: torch.zeros(2, 1), episodes=3)
    assert [results[name].mean for name in ("success", "return", "length")] == [0.5, 55, 55]


def test_intervals():
    task = counting(
        rewards={"row": Reward(lambda _: torch.arange(100) / 3)}, success=lambda _: torch.arange(100) < 90
    )
    results = evaluate(Env(task, 100), lambda _: torch.zeros(100, 1))
    assert results["return"] == pytest.approx((49.5, 43.81, 55.19), abs=0.01)
    assert results["success"] == pytest.approx((0.9, 0.8256, 0.9448), abs=1e-4)
