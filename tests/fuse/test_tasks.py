"""A compiled task against the same task in torch."""

import dataclasses

import pytest
import torch
from tasks import counting, flat, idle, lively, rollout

from abreast import Env
from abreast.env import Observation, Reward, Uniform, terms
from abreast.tasks import load_task


def assert_same(task, count, steps, backend="lanes"):
    """Each step starts from one snapshot, so that rounding cannot grow."""
    ours, theirs = (Env(own, count, backend) for own in (task, dataclasses.replace(task, pure=())))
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


@pytest.mark.parametrize("name", ["go2-walk-robust", "arm-lift"])
def test_a_built_in_task_is_compiled_whole(name):
    env = assert_same(load_task(name), 11, 6)
    assert env.compiler.parts and not any(part.obstacle for part in env.compiler.parts)


def test_events_delays_and_histories():
    assert_same(lively().compiled(), 9, 40)


def test_a_row_is_the_same_in_any_batch():
    gyro = Observation(terms.sensor("gyro"), noise=Uniform(-1, 1), delay=(0, 2), history=2)
    task = counting(observations={"actor": {"gyro": gyro}}).compiled()
    alone, crowd = (rollout(Env(task, count), torch.ones(8, count, 1)) for count in (1, 19))
    assert torch.equal(alone[:, 0], crowd[:, 0])


def test_a_term_that_is_added_later_or_cannot_be_compiled_is_called_at_each_step():
    bonus = [0.0]
    task = counting(
        episode_seconds=1, rewards={"all": Reward(lambda env: env.age.sum().expand(2))}
    ).compiled()
    later = Reward(lambda env: env.age * bonus[0])
    env = Env(dataclasses.replace(task, rewards={**task.rewards, "later": later}), 2)
    assert idle(env).reward.tolist() == [2, 2]
    bonus[0] = 10.0
    assert idle(env).reward.tolist() == [24, 24]
