"""Runs as robots."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from robots import quadruped
from trips import by_id, trip

import abreast
from abreast import EpisodeEnv
from abreast.cli import main
from abreast.env import Command
from abreast.episodes import EpisodeList, run_episodes
from abreast.policy import Run
from abreast.policy.controller import as_deployed

EXAMPLES = Path(__file__).parents[2] / "examples" / "episodes" / "navigation.jsonl"
BRIEFLY = ["--iterations", "1", "--num-envs", "8", "--backend", "mujoco", "--no-compile", "--out"]


@pytest.mark.parametrize(
    "flags", [[], ["--memory", "8", "--set", "action.scale=0.5"]], ids=["plain", "recurrent"]
)
def test_a_runs_robot_moves_as_in_its_own_task_with_another_beside_it(flags, tmp_path):
    main(["train", "go2-walk", *flags, *BRIEFLY, str(tmp_path / "run")])
    run = Run.open(tmp_path / "run")
    robots = {"first": {"type": "rover", "pos": [3, 0]}, "bot": {"type": "run", "sensors": ["joints"]}}
    (tmp_path / "one.jsonl").write_text(json.dumps({"id": 0, "robots": robots}))
    episodes = EpisodeEnv(tmp_path / "one.jsonl")
    episodes.reset()

    still = {"velocity": Command.uniform(dict.fromkeys("xyz", (0, 0)))}
    task = dataclasses.replace(as_deployed(run.task()), start=None, randomise={}, motors=None, commands=still)
    with abreast.Env(task, 1, "mujoco", compile=False) as env:
        policy, obs = run.policy(), env.observe()["actor"]
        for _ in range(12):
            actions = policy(obs)
            obs = env.step(actions).obs["actor"]
            [seen], *_ = episodes.step([None])
        np.testing.assert_allclose(seen["bot"]["joints"]["pos"], env.sim.qpos[0, 7:], atol=1e-4)
        assert actions.abs().max() > 0.05


def test_the_g1_is_built_in():
    [result] = run_episodes([trip(0, "g1", to=(1.5, 1.5), time_limit=10)])
    assert result["end"] == "success" and result["metrics"]["spl"] > 0.7


@pytest.mark.parametrize(
    ("task", "why"),
    [("cartpole", "follows no velocity command"), ("go2-rough", "'scan', which scans the ground")],
)
def test_a_run_that_cannot_be_a_robot_is_refused_with_the_list(task, why, tmp_path):
    main(["train", task, *BRIEFLY, str(tmp_path)])
    with pytest.raises(ValueError, match=f"robots.bot.type: .*{why}"):
        EpisodeList([trip(0, str(tmp_path))])


@pytest.mark.slow
def test_a_robot_from_a_urdf_gets_through_the_example_episodes(tmp_path):
    main(["train", "walk", "--robot", str(quadruped(tmp_path / "robot")), "--out", str(tmp_path / "run")])
    shutil.rmtree(tmp_path / "robot")
    episodes = [json.loads(line) for line in EXAMPLES.read_text().splitlines()]
    for episode in episodes:
        episode["robots"].get("go2", {})["type"] = str(tmp_path / "run")
    results = by_id(run_episodes([own for own in episodes if list(own["robots"]) == ["go2"]]))
    assert np.mean([result["end"] == "success" for result in results.values()]) >= 0.9
