"""A compiled task against the same task in torch."""

import collections
import itertools
import logging
import time

import numpy as np
import pytest
import torch
from tasks import counting, flat, idle, lively, rollout

from abreast import Env, terms
from abreast.env import Command, Observation, Reward, Uniform
from abreast.fuse import pointwise
from abreast.tasks import load_task


def assert_same(task, count, steps, backend="lanes"):
    """Each step starts from one snapshot, so that rounding cannot grow."""
    ours, theirs = (Env(task, count, backend, compile=compile) for compile in (True, False))
    ours.stagger()
    ours.age[0] = ours.max_episode_steps - 2
    for actions in torch.randn(steps, count, ours.num_actions, generator=torch.Generator().manual_seed(0)):
        actions[1] = torch.where(actions[1] > 1.5, torch.nan, actions[1])
        theirs.restore(ours.snapshot())
        actual, expected = ours.step(actions), theirs.step(actions)
        torch.testing.assert_close(flat(actual), flat(expected), atol=2e-3, rtol=1e-3)
        torch.testing.assert_close(actual.info, expected.info, atol=2e-3, rtol=1e-3)
        torch.testing.assert_close(ours.snapshot().buffers, theirs.snapshot().buffers, atol=2e-3, rtol=1e-3)
    return ours


@pytest.mark.parametrize(
    "name",
    [
        *("cartpole", "go2-walk-robust", "arm-lift"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("go2-rough", "go2-stairs", "g1-walk")),
    ],
)
def test_a_built_in_task_is_compiled_whole(name):
    assert assert_same(load_task(name), 11, 6).compiler.left_to_torch == {}


def test_events_delays_and_histories(backend):
    assert assert_same(lively(), 9, 40, backend).compiler.left_to_torch == {}


def test_a_row_is_the_same_in_any_batch():
    gyro = Observation(terms.sensor("gyro"), noise=Uniform(-1, 1), delay=(0, 2), history=2)
    task = counting(observations={"actor": {"gyro": gyro}})
    alone, crowd = (rollout(Env(task, count), torch.ones(8, count, 1)) for count in (1, 19))
    assert torch.equal(alone[:, 0], crowd[:, 0])


def earning(term, weight=1.0, **options):
    rewards = {"plain": Reward(lambda env: 0 * env.age), "it": Reward(term, weight)}
    goal = Command.uniform({"x": (0, 1)})
    task = counting(episode_seconds=1, rewards=rewards, commands={"goal": goal})
    return Env(task, 2, "mujoco", **options)


def earned(env, steps):
    return [idle(env).reward[0].item() for _ in range(steps)]


def test_one_line_names_the_term_that_stays_with_torch_and_why(caplog):
    env = earning(lambda env: env.age.sum().expand(2))
    assert earned(env, 3) == [2, 4, 6]
    assert caplog.messages == ["rewards.it runs in torch, since its sum works across environments."]


def test_a_term_that_picks_rows_by_a_mask_is_told_what_compiles(caplog):
    def masked(env):
        values = env.age.float()
        values[env.age > 1] *= 2
        return values

    assert earned(earning(masked), 3) == [1, 4, 6]
    assert caplog.messages == ["rewards.it runs in torch, since it picks values by a mask: use torch.where."]


def test_with_compiling_off_a_term_is_called_at_each_step_and_nothing_is_said(caplog):
    caplog.set_level(logging.INFO, "abreast")
    calls = []
    env = earning(lambda env: calls.append(1) or env.age, compile=False)
    calls.clear()
    assert earned(env, 3) == [1, 2, 3] and len(calls) == 3 and not caplog.messages


def test_a_float_tensor_stays_live_in_the_kernel():
    level = torch.tensor(0.0)
    weight, bonus, table = torch.tensor(1.0), torch.zeros(2), torch.zeros(10)
    env = earning(lambda env: table[env.age] + bonus + (2 * level).exp(), weight)
    assert earned(env, 1) == [1]
    weight.fill_(3)
    bonus[0] = 10
    table[3] = 100
    assert earned(env, 2) == [33, 333]
    level.fill_(0.5)
    assert earned(env, 1) == pytest.approx([3 * (10 + np.e)]) and not env.compiler.left_to_torch


def test_a_weight_on_a_schedule_needs_no_new_compile():
    env = earning(terms.one, terms.ramp(start=1, end=3, steps=4, after=1))
    assert earned(env, 6) == [1, 1.5, 2, 2.5, 3, 3] and not env.compiler.left_to_torch


class Settings:
    shared = 1.0

    def __init__(self):
        self.own = 1.0
        self.array = np.ones(1)
        self.table = {"key": [1.0]}
        self.whole = torch.ones((), dtype=torch.long)

    @property
    def product(self):
        return self.shared * self.own * self.array[0] * self.table["key"][0] * self.whole * FACTOR


FACTOR = 1.0
CHANGES = {
    "a global": lambda settings, patch: patch.setitem(globals(), "FACTOR", 5.0),
    "a class's attribute": lambda settings, patch: patch.setattr(Settings, "shared", 5.0),
    "an attribute over a class's": lambda settings, patch: setattr(settings, "shared", 5.0),
    "an attribute": lambda settings, patch: setattr(settings, "own", 5.0),
    "an array": lambda settings, patch: settings.array.fill(5),
    "a list in a dict": lambda settings, patch: settings.table["key"].insert(0, 5.0),
    "a whole tensor": lambda settings, patch: settings.whole.fill_(5),
    "another tensor": lambda settings, patch: setattr(settings, "whole", torch.tensor(5)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_other_value_that_changes_acts_at_once_and_is_named(change, monkeypatch, caplog):
    settings = Settings()
    env = earning(lambda env: env.age * settings.product)
    assert earned(env, 3) == [1, 2, 3] and not caplog.messages
    CHANGES[change](settings, monkeypatch)
    assert earned(env, 2) == [20, 25]
    [line] = caplog.messages
    assert line.startswith("rewards.it runs in torch, since") and "has changed" in line


def test_a_change_to_the_environment_acts():
    env = earning(lambda env: env.commands["goal"][:, 0] * env.age)
    earned(env, 1)
    env.commands["goal"] = torch.full((2, 1), 7.0)
    env.max_episode_steps = 3
    assert earned(env, 2) == [14, 21] and env.age[0] == 0


def remembering_in(memory):
    def term(env):
        memory.append(1)
        return 0 * env.age + len(memory)

    return term


def counting_with(counter):
    return lambda env: 0 * env.age + next(counter)


def adding_to(total):
    return lambda env: total.add_(1).clone()


@pytest.mark.parametrize(
    "make",
    [
        lambda: remembering_in([]),
        lambda: remembering_in(collections.deque()),
        lambda: counting_with(itertools.count()),
        lambda: adding_to(torch.zeros(2)),
    ],
)
def test_a_term_with_a_memory_of_its_own_runs_as_often_as_in_torch(make):
    env = earning(make())
    assert earned(env, 4) == earned(earning(make(), compile=False), 4)
    assert list(env.compiler.left_to_torch) == ["rewards.it"]


def test_a_term_that_uses_getattr_is_compiled():
    env = earning(lambda env: terms.base_height(env) * getattr(env, "dt"))  # noqa: B009
    assert earned(env, 1)[0] > 0 and not env.compiler.left_to_torch


def test_a_class_past_the_end_of_one_hot_raises():
    env = earning(lambda env: torch.nn.functional.one_hot(env.age, 5)[:, 2])
    assert earned(env, 4) == [0, 1, 0, 0] and not env.compiler.left_to_torch
    with pytest.raises(ValueError, match="classes from 0 to 4"):
        idle(env)


def test_a_clock_is_not_frozen():
    began = time.perf_counter()
    env = earning(lambda env: 0 * env.age + (time.perf_counter() - began))
    assert len(set(earned(env, 3))) == 3 and "perf_counter" in env.compiler.left_to_torch["rewards.it"]


@pytest.mark.parametrize("steps_before", [2, 6])
def test_an_index_past_the_end_raises_as_in_torch(steps_before):
    table = torch.arange(steps_before + 1.0)
    env = earning(lambda env: table[env.age])
    assert earned(env, steps_before)[-1] == steps_before
    with pytest.raises(IndexError, match="out of bounds"):
        idle(env)


def test_a_kernel_that_disagrees_with_torch_is_found_out_before_its_result_is_used(monkeypatch, caplog):
    monkeypatch.setitem(pointwise.POINTWISE, "sin", pointwise.POINTWISE["cos"])
    env = earning(lambda env: env.age.sin())
    assert earned(env, 2) == pytest.approx([np.sin(1), np.sin(2)])
    assert caplog.messages == ["rewards.it runs in torch, since it gave another result when compiled."]
