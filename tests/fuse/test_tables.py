"""`terms.Table`, in a user's own task."""

import mujoco
import numpy as np
import pytest
import torch

import abreast
from abreast.env import Reward, Task
from abreast.terms import Table

SCENE = "<mujoco><worldbody><body><joint name='j'/><geom size='1'/></body></worldbody></mujoco>"


def task_with(term):
    return Task(
        scene=mujoco.MjSpec.from_string(SCENE),
        episode_seconds=1,
        observations={"actor": {"looked_up": term}},
        rewards={"first": Reward(lambda env: term(env)[:, 0])},
    )


def test_a_long_table_is_looked_up_by_compiled_terms():
    values = np.random.default_rng(0).normal(size=(200_000, 3))
    table, starts = Table(values), Table([0, 70_000, 199_000])
    with abreast.make(task_with(lambda env: table[starts[env.every_row] + env.age]), 3, "mujoco") as env:
        for age in range(1, 5):
            seen = env.step(torch.zeros(3, 0)).obs["actor"]
            np.testing.assert_array_equal(seen, np.float32(values[np.add([0, 70_000, 199_000], age)]))
        assert not env.compiler.left_to_torch


def test_a_row_past_the_end_raises():
    table = Table(np.zeros((4, 1)))
    with abreast.make(task_with(lambda env: table[env.age]), 2, "mujoco") as env, pytest.raises(IndexError):
        for _ in range(4):
            env.step(torch.zeros(2, 0))
