import dataclasses

import pytest
import torch
from tasks import counting, idle, lively

from abreast import Env, terms
from abreast.cli.sweeps import combinations
from abreast.env import Command, Reward
from abreast.tasks import load_task
from abreast.tasks.settings import settings, with_settings


def bonus(env, amount=2.0):
    return 0 * env.age + amount


class Bonus:
    shared = 1.0

    def __init__(self):
        self.amount = 2.0

    def __call__(self, env):
        return 0 * env.age + self.amount * self.shared


@pytest.mark.parametrize(
    ("reward", "path", "value"),
    [
        (Reward(bonus), "weight", 3),
        (Reward(bonus), "amount", 6),
        (Reward(Bonus()), "amount", 6),
        (Reward(Bonus()), "shared", 3),
        (Reward(bonus, torch.tensor(1.0)), "weight", 3),
        (Reward(bonus, terms.ramp(1, 1, steps=1)), "weight.end", 3),
        (Reward(terms.l1(bonus)), "term.amount", 6),
        (Reward(terms.LowPass(bonus, 0.1)), "amount", 6),
        (Reward(lambda env, weight=2.0: 0 * env.age + weight), "term.weight", 6),
    ],
)
def test_a_number_is_changed_wherever_it_lies_and_only_in_the_copy(reward, path, value):
    task = counting(rewards={"a.b": reward})
    changed = with_settings(task, {f"rewards.a.b.{path}": value})
    assert [idle(Env(each, 1, "mujoco", compile=False)).reward.item() for each in (task, changed)] == [2, 6]


def test_every_setting_of_a_task_can_be_set_and_changes_no_other():
    task = lively()
    before = settings(task)
    assert len(before) > 40
    for path, value in before.items():
        assert settings(with_settings(task, {path: value})) == before


def test_a_bare_observation_takes_a_delay_and_a_history():
    changes = {"observations.actor.age.delay": [1, 1], "observations.actor.age.history": 2}
    env = Env(with_settings(counting(episode_seconds=1), changes), 1, "mujoco", compile=False)
    assert [idle(env).obs["actor"].tolist() for _ in range(3)][-1] == [[1, 2]]


def test_a_commands_range_moves_with_its_joystick():
    task = counting(commands={"goal": Command.uniform({"x": (0, 1)})})
    changed = with_settings(task, {"commands.goal.axes.x.0": 5, "commands.goal.axes.x.1": 6})
    assert changed.commands["goal"].axes == {"x": (5, 6)}
    assert (Env(changed, 9, "mujoco").commands["goal"] > 5).all()


def test_an_events_force_is_a_setting():
    task = with_settings(load_task("go2-walk-robust"), {"randomise.push.force.high": [90, 90, 0]})
    assert settings(task)["randomise.push.force.high"] == [90, 90, 0]
    assert dataclasses.replace(task.randomise["push"]).body == "base"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("rewards.rat.weight", 1, "nearest are rewards.rate.weight"),
        ("rewards.rate", 1, "nearest are rewards.rate.weight"),
        ("zzz", 1, "--settings"),
        ("substeps", 1.5, "whole numbers"),
        ("episode_seconds", [1, 2], "one number"),
        ("rewards.rate.weight", float("nan"), "takes numbers"),
        ("rewards.rate.weight", None, "takes numbers"),
        ("rewards.rate.weight", [1, 2], "one number"),
        ("randomise.payload.distribution.low", 7, "wrong way round"),
        ("recipe.gamma", 2, "above one"),
    ],
)
def test_a_wrong_path_or_value_is_named(path, value, message):
    with pytest.raises(ValueError, match=message) as caught:
        with_settings(lively(), {path: value})
    assert path in str(caught.value)


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("rewards.near.std=1,2", [1, 2]),
        ("rewards.near.std=[1,2]", [[1, 2]]),
        ("rewards.near.goal=1,2", [[1, 2]]),
        ("action.delay=1,2", [[1, 2]]),
    ],
)
def test_a_list_sweeps_a_number_that_has_no_annotation(word, values):
    task = counting(rewards={"near": Reward(lambda env, std=0.1, goal=(0, 0): env.age / std)})
    assert [run.overrides[word.split("=")[0]] for run in combinations(task, [0], [word])] == values
