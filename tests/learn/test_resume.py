import dataclasses
import os
import signal

import pytest
import torch
from tasks import lively

from abreast import Env
from abreast.env import Curriculum, Recipe
from abreast.learn import Trainer, checkpoint, train
from abreast.policy import Run

RECIPE = Recipe(num_envs=16, rollout_steps=8, actor_layers=(8,), critic_layers=(8,), updates=2, batch_size=16)


def new_trainer(backend, recipe=RECIPE, learner="compiled"):
    task = lively(curricula={"level": Curriculum(lambda _, level: level + 1)})
    return Trainer(env := Env(task, 16, backend, seed=3), recipe, seed=3, learner=learner), env


def trained_into(folder, backend, iterations, recipe=RECIPE, report=lambda _: None, learner="compiled"):
    trainer, env = new_trainer(backend, recipe, learner)
    run = Run.open(folder) if folder.exists() else Run.create(folder, "cartpole", env, recipe, 3)
    train(trainer, run, iterations, report)
    return trainer, env


def learning_rate(trainer):
    return trainer.state()["algorithm"]["optimizer_state_dict"]["param_groups"][0]["lr"]


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_a_resumed_run_equals_one_that_never_stopped(tmp_path, backend, learner):
    whole, whole_env = trained_into(tmp_path / "whole", backend, 8, learner=learner)
    half, half_env = trained_into(tmp_path / "halves", backend, 4, learner=learner)
    assert learning_rate(half) != RECIPE.learning_rate and half_env.levels["level"].min() > 0
    resumed, resumed_env = trained_into(tmp_path / "halves", backend, 8, learner=learner)
    torch.testing.assert_close(resumed.policy().state_dict(), whole.policy().state_dict(), rtol=0, atol=0)
    assert learning_rate(resumed) == learning_rate(whole)
    assert torch.equal(resumed_env.levels["level"], whole_env.levels["level"])


@pytest.mark.parametrize("learners", [("compiled", "rsl_rl"), ("rsl_rl", "compiled")])
def test_a_checkpoint_moves_between_the_learners(tmp_path, learners):
    first, _ = trained_into(tmp_path / "run", "mujoco", 3, learner=learners[0])
    second, _ = trained_into(tmp_path / "run", "mujoco", 3, learner=learners[1])
    states = [trainer.state()["algorithm"] for trainer in (first, second)]
    for state in states:
        state["optimizer_state_dict"] = state["optimizer_state_dict"]["state"]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert learning_rate(first) == learning_rate(second) != RECIPE.learning_rate
    assert Run.open(tmp_path / "run").facts["learner"] == learners[1]
    assert second.iterate()["iteration"] == 4


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_it_resumes_on_another_engine(tmp_path, algo):
    recipe = dataclasses.replace(RECIPE, algo=algo)
    first, first_env = trained_into(tmp_path / "run", "lanes", 4, recipe)
    again, again_env = trained_into(tmp_path / "run", "mujoco", 4, recipe)
    torch.testing.assert_close(again.policy().state_dict(), first.policy().state_dict(), rtol=0, atol=0)
    assert torch.equal(again_env.levels["level"], first_env.levels["level"])
    assert trained_into(tmp_path / "run", "mujoco", 6, recipe)[0].iteration == 6


def test_ctrl_c_saves_the_iteration_that_it_lands_in(tmp_path):
    def interrupt(point):
        if point["iteration"] == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        trained_into(tmp_path / "run", "lanes", 99, report=interrupt)
    assert checkpoint.read(tmp_path / "run" / checkpoint.FILE)["iteration"] == 2


def test_without_its_checkpoint_a_run_is_left_as_it_is(tmp_path):
    trained_into(folder := tmp_path / "run", "mujoco", 1)
    (folder / checkpoint.FILE).unlink()
    before = [(folder / name).read_bytes() for name in ("run.json", "policy.safetensors")]
    with pytest.raises(FileNotFoundError, match="would lose the policy"):
        trained_into(folder, "mujoco", 2)
    assert [(folder / name).read_bytes() for name in ("run.json", "policy.safetensors")] == before


@pytest.mark.parametrize(
    ("returns", "lengths", "best"),
    [
        ([-5, -20, -90], [5, 100, 100], 20),
        ([5, 100, 60], [5, 100, 30], 20),
        ([-1, 0.1, -1], [100, 100, 100], 20),
        ([-10, -6.9999999, -3.0000001], [100, 70, 30], 30),
    ],
)
def test_failing_sooner_does_not_make_a_checkpoint_the_best(tmp_path, returns, lengths, best):
    trainer, env = new_trainer("mujoco")

    def iterate():
        part = trainer.iteration // 10
        trainer.iteration += 1
        return {"episode/return": returns[part], "episode/length": lengths[part]}

    trainer.iterate = iterate
    run = Run.create(tmp_path / "run", "cartpole", env, RECIPE, 3)
    train(trainer, run, 30, lambda _: None, checkpoint_every=10)
    assert run.at("best").checkpoint == best


def test_a_recipe_names_a_known_algorithm():
    with pytest.raises(ValueError, match="one of ppo, sac"):
        Recipe(algo="PPO")


def test_a_run_has_one_trainer_at_a_time(tmp_path):
    with pytest.raises(OSError, match="another process"):
        trained_into(
            tmp_path / "run", "lanes", 1, report=lambda _: trained_into(tmp_path / "run", "lanes", 1)
        )


def test_a_write_that_fails_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    checkpoint.write(path := tmp_path / "checkpoint", {"iteration": 1})
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.write(path, {"iteration": 2})
    assert checkpoint.read(path) == {"iteration": 1} and list(tmp_path.iterdir()) == [path]


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    trained_into(folder := tmp_path / "run", "lanes", 1)
    for name in (checkpoint.FILE, "policy.safetensors"):
        torch.save(Trap(), folder / name)
    for load in (lambda: trained_into(folder, "lanes", 2), Run.open(folder).policy):
        with pytest.raises(ValueError, match="damaged"):
            load()
    assert not (tmp_path / "sprung").exists()
