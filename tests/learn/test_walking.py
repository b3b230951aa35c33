"""The README's first command, judged on plain MuJoCo from the robots' raw state."""

import json

import pytest
import torch

import abreast
from abreast.cli import main
from abreast.env import terms

ROBOTS = 64
STEPS = 400
SETTLING_STEPS = 50


def walk(policy):
    """The mean commanded speed, the mean errors of speed and of turning, and the share that fell."""
    fell = torch.zeros(ROBOTS, dtype=torch.bool)
    figures = []
    with abreast.make("go2-walk", ROBOTS, "mujoco", seed=99, threads=1) as env:
        obs = env.reset()
        standing = env.sim.qpos[:, 2].median().item()
        for _ in range(STEPS):
            command = env.commands["velocity"].clone()
            step = env.step(policy(obs))
            obs = step.obs
            qpos = env.sim.qpos
            qvel = env.sim.qvel
            is_tilted = qpos[:, 4:6].square().sum(1) > 0.25  # By more than 60 degrees.
            fell |= step.terminated | is_tilted | (qpos[:, 2] < standing / 2)
            velocity = terms.rotate(qpos[:, 3:7] * torch.tensor([1, -1, -1, -1]), qvel[:, :3])
            speed_error = (velocity - command)[:, :2].norm(dim=1)
            turn_error = (qvel[:, 5] - command[:, 2]).abs()
            figures.append([command[:, :2].norm(dim=1).mean(), speed_error.mean(), turn_error.mean()])
    return *torch.tensor(figures[SETTLING_STEPS:]).mean(0).tolist(), fell.float().mean().item()


@pytest.mark.slow
def test_the_go2_learns_to_walk(tmp_path):
    main(["train", "go2-walk", "--threads", "1", "--out", str(tmp_path)])
    asked, speed_error, turn_error, fell = walk(abreast.load_policy(tmp_path))
    # A robot that stands still has an error of all that was asked.
    assert asked > 0.4
    assert speed_error < 0.15
    assert turn_error < 0.15
    assert fell < 0.05


@pytest.mark.slow
def test_the_rough_ground_go2_learns_to_cross_stairs(tmp_path, capsys):
    main(["train", "go2-rough", "--threads", "1", "--out", str(tmp_path)])
    capsys.readouterr()
    main(["eval", str(tmp_path), "--task", "go2-stairs", "--num-envs", "128", "--json"])
    assert json.loads(capsys.readouterr().out)["results"]["lanes"]["success"]["mean"] > 0.7
