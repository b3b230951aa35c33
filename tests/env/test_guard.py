import shutil

import pytest
import torch
from oracle import scene
from soak import soak
from tasks import age, counting, idle, lively, rollout

from abreast import Env
from abreast.conformance.subject import controls
from abreast.env import Action, Dumps, Randomise, Reward, Uniform
from abreast.env.dumps import Dump
from abreast.env.replay import replay


@pytest.mark.parametrize("bad", [float("nan"), 1e20])
def test_a_bad_action_ends_its_row_alone(backend, bad):
    env, sequence = Env(lively(), 4, backend), controls(9, 4)
    expected = rollout(Env(lively(), 4, backend), sequence)
    sequence[3, 2] = bad
    actual = rollout(env, sequence)
    assert actual.abs().max() < 100 and actual[3, :, -2].tolist() == [0, 0, 1, 0]
    assert torch.equal(actual[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert env.guard.counts.tolist() == [0, 0, 1, 0] and not env.sim.diverged.any()


def fails_at_two(env):
    return 1 / (age(env) - torch.tensor([2, 9]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rewards": {"odd": Reward(fails_at_two)}}, "rewards.odd"),
        ({"observations": {"actor": {"odd": fails_at_two}}}, "observations.actor.odd"),
    ],
)
def test_a_term_that_is_not_finite_ends_its_row_and_is_named(backend, tmp_path, changes, cause):
    env = Env(counting(**changes), 2, backend, dumps=Dumps(tmp_path))
    _, step = idle(env), idle(env)
    assert step.terminated.tolist() == step.info["diverged"].tolist() == [True, False]
    assert step.info["terminations"]["diverged"] == 1
    assert all(x.isfinite().all() for x in (step.reward, step.obs["actor"], step.final_obs["actor"]))
    assert cause in Dump.read(tmp_path / "dump-1").facts["cause"]


def test_dumps_are_bounded_and_hold_the_steps_before_the_restart(backend, tmp_path):
    env = Env(counting(episode_seconds=1), 4, backend, dumps=Dumps(tmp_path, steps=3, limit=2))
    rollout(env, controls(5, 4))
    before = env.sim.qpos.clone()
    for _ in range(2):
        env.step(torch.full((4, 1), torch.nan))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump-1", "dump-2"]
    dump = Dump.read(tmp_path / "dump-2")
    assert len(dump.steps["qpos"]) == 3 and torch.equal(dump.steps["qpos"][-1], before[1])
    assert [(step.number, step.fault) for step in replay(dump, backend)] == [
        (4, None),
        (5, None),
        (6, "action 0 is nan"),
    ]


def test_a_dump_holds_nothing_from_before_a_reset_or_a_restore(tmp_path):
    env = Env(counting(episode_seconds=1), 2, "mujoco", dumps=Dumps(tmp_path), compile=False)
    rollout(env, controls(4, 2))
    snapshot = env.snapshot()
    env.reset([0])
    idle(env)
    env.step(torch.full((2, 1), torch.nan))
    env.restore(snapshot)
    env.step([[torch.nan], [0]])
    assert [len(Dump.read(path).steps["qpos"]) for path in sorted(tmp_path.iterdir())] == [2, 6, 1]


@pytest.mark.parametrize("replayed_on", ["lanes", "mujoco"])
def test_an_explosion_replays_from_its_dump_alone_on_any_engine(backend, replayed_on, tmp_path):
    wheel = '<body><joint name="j"/><geom size=".1" contype="0"/></body>'
    task = counting(
        scene=scene(wheel, rest='<actuator><motor joint="j"/></actuator>'),
        sensors=[],
        episode_seconds=9,
        action=Action(bias=Uniform(1, 1)),
        randomise={"stiff": Randomise("jnt_stiffness", "set", Uniform(3e4, 3e4))},
    )
    env, steps = Env(task, 1, backend, dumps=Dumps(tmp_path / "here")), 1
    while not idle(env).terminated:
        steps += 1
    *_, last = replay(Dump.read(shutil.move(tmp_path / "here" / "dump-1", tmp_path / "there")), replayed_on)
    assert steps > 3 and (last.number, last.fault, last.fastest) == (steps, "the state exploded", "joint 'j'")


def test_a_dump_that_cannot_be_written_does_not_stop_the_run(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert Env(counting(), 1, dumps=Dumps(tmp_path / "file")).step([[torch.nan]]).terminated
    assert "could not be written" in caplog.text


def test_a_short_soak():
    assert soak(lively().compiled(), seconds=0, steps_a_reading=40)[1] > 40
