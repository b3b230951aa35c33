"""A run that starts from another begins by acting as that did, whatever became of the observations."""

import dataclasses

import pytest
import torch

from abreast import Env
from abreast.cli import main
from abreast.learn import Trainer
from abreast.learn.transfer import applied, start_from
from abreast.policy import Run


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "run"
    main(f"train cartpole --num-envs 32 --iterations 3 --threads 1 --out {folder}".split())
    return Run.open(folder)


def started(source, **changes):
    """The first policy of a cartpole that sees its state otherwise, and the line that tells of it."""
    task = source.task()
    seen = {"state": dataclasses.replace(task.observations["actor"]["state"], **changes)}
    with Env(dataclasses.replace(task, observations={"actor": seen}), 32, "mujoco", compile=False) as env:
        start = start_from(source, env, source.recipe)
        trainer = Trainer(env, source.recipe, 0)
        trainer.load_state(applied(start.networks, trainer.state(), 1))
        return trainer.policy(), start.account[0]


STATES = 0.2 * torch.randn(16, 4, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("scale", [0.05, 20, (1, -1, 0.25, 1)])
def test_another_scale_is_made_up_for(source, scale):
    policy, _ = started(source, scale=scale)
    torch.testing.assert_close(policy(STATES * torch.tensor(scale)), source.policy()(STATES))


def test_a_longer_history_keeps_the_weights_for_its_newest_step(source):
    policy, account = started(source, history=3)
    seen = torch.cat([STATES.roll(2, 0), STATES.roll(1, 0), STATES], 1)
    torch.testing.assert_close(policy(seen), source.policy()(STATES))
    assert account.endswith("with its weights for state; new weights of zero for earlier steps of state.")
