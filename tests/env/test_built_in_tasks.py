import dataclasses

import pytest
import torch
from tasks import idle

import abreast
from abreast.tasks import load_task


@pytest.mark.parametrize(("name", "steps"), [("g1-walk", 10), ("go2-stairs", 10), ("arm-lift", 20)])
def test_a_task_runs_on_lanes_as_on_mujoco(name, steps):
    task = dataclasses.replace(load_task(name), pure=())
    envs = [abreast.Env(task, 16, backend) for backend in ("lanes", "mujoco")]
    for actions in 0.3 * torch.randn(
        steps, 16, envs[0].num_actions, generator=torch.Generator().manual_seed(0)
    ):
        ours, theirs = (env.step(actions) for env in envs)
    assert (ours.obs["critic"] - theirs.obs["critic"]).abs().amax(1).median() < 1e-2
    assert not ours.terminated.any()


def test_on_rough_ground_each_robot_starts_on_top_and_moves_up_a_level_when_it_does_well():
    task = load_task("go2-rough")
    still = dataclasses.replace(
        task.commands["velocity"], sample=lambda _, draw: torch.zeros(len(draw.ids), 3)
    )
    env = abreast.Env(
        dataclasses.replace(task, commands={"velocity": still}, episode_seconds=0.4), 24, "mujoco"
    )
    for _ in range(3 * env.max_episode_steps):
        assert not idle(env).terminated.any()
    assert env.levels["terrain"].median() >= 2 and env.sim.qpos[:, 0].median() > 12
