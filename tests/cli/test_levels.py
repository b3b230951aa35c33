import dataclasses
import json
import re
from pathlib import Path

import pytest
import torch

from abreast import Env
from abreast.learn import checkpoint
from abreast.learn.levels import levels_to_judge, thinned
from abreast.policy import Run
from abreast.policy.evaluate import evaluate_levels
from abreast.scene.terrain import TILE
from abreast.tasks import load_task
from abreast.view import PolicyPlayer

TASK = """
from scenes import hopper
from abreast.env import Curriculum, Recipe, Reward, Task

def task():
    # Each episode is one step, which earns the sum of the levels.
    return Task(
        scene=hopper(),
        episode_seconds=0.005,
        observations={{"actor": {{"qpos": lambda env: env.sim.qpos}}}},
        rewards={{"levels": Reward(lambda env: sum(env.levels.values()))}},
        curricula=dict({}),
        recipe=Recipe(num_envs=2, iterations=1),
    )
"""
RISING = "slope=Curriculum(lambda _, level: (level + 1).clamp(max=2))"
FALLING = "help=Curriculum(lambda _, level: (level / 2).clamp(min=0.25), initial=0.5)"
QUICKLY = "--backend mujoco --threads 1"


@pytest.fixture
def train(run):
    def train(*curricula):
        Path("levelled.py").write_text(TASK.format(", ".join(curricula)))
        return run(f"train levelled.py {QUICKLY} --out a")

    return train


def returns(run, more=""):
    report = json.loads(run(f"eval a {QUICKLY} --num-envs 2 --episodes 3 --json {more}"))
    by_level = {
        tuple(own["levels"].values()): own["results"]["mujoco"]["return"]["mean"]
        for own in report["by_level"]
    }
    assert report["results"]["mujoco"]["return"]["mean"] == pytest.approx(
        sum(by_level.values()) / len(by_level)
    )
    return by_level


def test_each_combination_that_training_visited_is_held_and_reported(run, train):
    assert "slope level 2, help level 0.25" in train(RISING, FALLING)
    assert returns(run) == {(slope, help_): slope + help_ for slope in (0, 1, 2) for help_ in (0.5, 0.25)}
    assert returns(run, "--levels slope=7 help=1,0.5") == {(7, 0.5): 7.5, (7, 1): 8}
    table = run(f"eval a {QUICKLY} --num-envs 1")
    assert re.search(r"slope level 1, help level 0.25\n.*\n.*\n *return +1.25", table)
    for wrong, message in {
        "hill=1": "it has slope, help",
        "slope": "such as",
        "slope=nan": "such as",
    }.items():
        with pytest.raises(SystemExit, match=message):
            run(f"eval a --levels {wrong}")


def test_levels_that_were_left_behind_outlast_a_resume(run, train):
    train("slope=Curriculum(lambda _, level: (level + 10).clamp(max=20))")
    run(f"train --resume a --iterations 2 {QUICKLY}")
    assert returns(run) == {(0,): 0, (10,): 10, (20,): 20}


def test_a_checkpoint_with_only_its_last_levels_and_a_run_with_none(run, train, caplog):
    train(RISING)
    path = Path("a", checkpoint.FILE)
    checkpoint.write(path, {name: part for name, part in checkpoint.read(path).items() if name != "levels"})
    assert returns(run) == {(0,): 0, (1,): 1, (2,): 2}
    path.unlink()
    assert returns(run) == {(0,): 0} and "only its initial level" in caplog.text


def test_too_many_combinations_still_cover_each_level(train):
    train(*(f"{name}=Curriculum(lambda _, level: level, levels=range(5))" for name in "abc"))
    levels = levels_to_judge(opened := Run.open("a"), opened.task())
    assert len(levels) == 13 and levels[-1] == {"a": 4, "b": 4, "c": 4}
    assert all({own[name] for own in levels} == set(range(5)) for name in "abc")


def test_thinning_keeps_both_ends():
    assert thinned([*torch.linspace(0, 1, 401).tolist(), float("nan")], 5) == [0, 0.25, 0.5, 0.75, 1]


def test_the_robots_in_a_player_stay_at_their_levels(train):
    train(RISING)
    player = PolicyPlayer(Run.open("a"), 2, levels=[{"slope": 2}, {"slope": 0}], backend="mujoco")
    player.step()
    assert player.env.levels["slope"].tolist() == [2, 0]


def test_go2_rough_is_judged_on_each_row_of_tiles():
    task = load_task("go2-rough")
    levels = levels_to_judge(Run.open("go2-walk"), task)
    assert levels == [{"terrain": level} for level in range(8)]
    with pytest.raises(ValueError, match="are 0, 1, 2"):
        levels_to_judge(Run.open("go2-walk"), task, {"terrain": [8]})
    metrics = {"row": lambda env: env.buffer("tile", 2)[:, 0] / TILE}
    env = Env(
        dataclasses.replace(task, episode_seconds=0.02, metrics=task.metrics | metrics, pure=()), 2, "mujoco"
    )
    results = evaluate_levels(env, lambda _: torch.zeros(2, 12), levels, episodes=2)
    assert [figures["row"].mean for _, figures in results.by_level] == list(range(8))
