"""Which learner trains, and what it needs installed."""

import dataclasses
import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tasks import counting
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import abreast
from abreast import Env
from abreast.cli import main
from abreast.env import Recipe
from abreast.learn import Trainer
from abreast.learn.curves import Curves
from abreast.learn.learner import choose_learner
from abreast.policy import Run

RECIPE = Recipe(num_envs=8, rollout_steps=8, actor_layers=(8,), critic_layers=(8,))
BRIEFLY = ["cartpole", "--backend", "mujoco", "--num-envs", "8", "--iterations", "1", "--threads", "1"]
RELEASE = Path(__file__).parents[1] / "stored" / "release-0.1"
EXTRAS = ["rsl_rl", "tensordict", "tensorboard", "ray", "google.protobuf", "onnx", "gymnasium"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "abreast")


def new_trainer(learner="compiled", **changes):
    env = abreast.make("cartpole", 8, "mujoco", threads=1)
    return Trainer(env, dataclasses.replace(RECIPE, **changes), 0, learner=learner)


def train_without_extras(*arguments):
    code = f"import sys; sys.modules |= dict.fromkeys({EXTRAS}); from abreast.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, "train", *arguments], capture_output=True, text=True)


def test_training_imports_no_extra_even_if_it_is_there():
    code = f"import sys; from abreast.cli import main; main(); print(sys.modules.keys() & {EXTRAS})"
    said = subprocess.check_output([sys.executable, "-c", code, "train", *BRIEFLY, "--out", "a"], text=True)
    assert said.splitlines()[-1] == "set()" and Run.open("a").facts["learner"] == "compiled"


def test_a_missing_extra_is_named():
    result = train_without_extras(*BRIEFLY, "--algo", "sac", "--out", "a")
    assert "extra 'train'" in result.stderr and "Traceback" not in result.stderr and not Path("a").exists()


def test_without_rsl_rl_a_run_of_the_release_goes_on_with_the_compiled_learner():
    shutil.copytree(RELEASE / "trained" / "own-task", "a")
    result = train_without_extras("--resume", "a", "--iterations", "3", "--threads", "1")
    assert result.returncode == 0 and "not installed, so the compiled learner" in result.stderr
    assert json.loads(Path("a/run.json").read_text()).items() >= {"version": 1, "learner": "compiled"}.items()


def test_a_run_keeps_its_learner_until_another_is_asked_for():
    main(["train", *BRIEFLY, "--learner", "rsl_rl", "--out", "a"])
    main(["train", "--resume", "a", "--iterations", "2", "--threads", "1"])
    assert Run.open("a").facts["learner"] == "rsl_rl"
    main(["train", "--resume", "a", "--iterations", "3", "--threads", "1", "--learner", "compiled"])
    assert Run.open("a").facts["learner"] == "compiled"


@pytest.mark.parametrize(
    ("algo", "device", "said"), [("sac", "cpu", "SAC with RSL-RL"), ("ppo", "cuda", "on cuda with RSL-RL")]
)
def test_rsl_rl_takes_what_the_compiled_learner_does_not_cover_and_says_so(algo, device, said, caplog):
    assert choose_learner("compiled", Recipe(algo=algo), device) == "rsl_rl"
    assert [said in message for message in caplog.messages] == [True]


def test_an_unknown_learner_is_refused():
    with pytest.raises(ValueError, match="one of compiled, rsl_rl, not 'ours'"):
        new_trainer("ours")


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_symmetry_needs_a_mirror(learner):
    with pytest.raises(ValueError, match="needs a task with a mirror"):
        Trainer(Env(counting(), 2, "mujoco"), Recipe(symmetry="loss"), 0, learner=learner)


@pytest.mark.parametrize("symmetry", ["augment", "loss"])
def test_through_env_step_both_learners_have_the_same_iteration(symmetry):
    """The rate is at its limit, so the rounding in RSL-RL's first KL cannot raise it."""
    points = []
    for learner in ("compiled", "rsl_rl"):
        trainer = new_trainer(learner, symmetry=symmetry, rollout_steps=60, learning_rate=1e-2, kl=1e3)
        env = trainer._env
        env.step = lambda actions, step=env.step: step(actions)
        env.age[:3] = env.max_episode_steps - 5
        points.append({name: x for name, x in trainer.iterate().items() if not name.startswith("seconds/")})
    # RSL-RL tells the deviation as it was before the last gradient step.
    deviations = [point.pop("learner/mean_policy_std") for point in points]
    assert deviations[0] == pytest.approx(deviations[1], rel=0.01)
    assert points[0] == pytest.approx(points[1], rel=1e-3) and "episode/length" in points[0]


def test_to_ask_for_rsl_rls_algorithm_hands_the_training_over(caplog):
    trainer = new_trainer(activation="silu")
    trainer.iterate()
    before = trainer.policy().state_dict()
    generator = torch.get_rng_state()
    trainer.algorithm.schedule = "fixed"
    trainer.algorithm.optimizer.param_groups[0]["lr"] = 0.0
    assert torch.equal(torch.get_rng_state(), generator)
    assert trainer.learner == "rsl_rl" and caplog.text.count("goes on with RSL-RL") == 1
    torch.testing.assert_close(trainer.policy().state_dict(), before, rtol=0, atol=0)

    trainer.iterate()
    assert torch.equal(trainer.policy().layers[0].weight, before["layers.0.weight"])
    assert trainer.state()["algorithm"]["optimizer_state_dict"]["state"][0]["step"] == 2 * 16


def test_torch_has_one_thread_within_an_iteration_and_its_own_number_after():
    trainer = new_trainer()
    seen = set()
    step = trainer._env.step
    trainer._env.step = lambda actions: (seen.add(torch.get_num_threads()), step(actions))[1]
    torch.set_num_threads(3)
    trainer.iterate()
    assert (seen, torch.get_num_threads()) == ({1}, 3)


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_one_thread_on_the_command_line_holds_for_torch(learner, monkeypatch):
    seen = []
    iterate = Trainer.iterate
    monkeypatch.setattr(
        Trainer, "iterate", lambda own: (seen.append(torch.get_num_threads()), iterate(own))[1]
    )
    torch.set_num_threads(3)
    main(["train", *BRIEFLY, "--learner", learner, "--out", "a"])
    assert (seen, torch.get_num_threads()) == ([1], 1)


@pytest.mark.parametrize(
    ("spoil", "part"),
    [
        (lambda ppo: ppo.critic.layers[0].weight.fill_(torch.nan), "value loss"),
        (lambda ppo: ppo.actor.log_std.fill_(torch.inf), "weights"),
        (lambda ppo: ppo.critic.normaliser.variance.fill_(torch.inf), "weights"),
    ],
)
def test_the_guard_sees_what_goes_bad_in_the_compiled_learner(spoil, part):
    trainer = new_trainer()
    spoil(trainer._learner.ppo)
    with pytest.raises(ValueError, match=f"infinity in its {part}"):
        trainer.iterate()


def test_tensorboard_reads_the_curves_and_drops_what_a_killed_run_left():
    long_name = "rewards/" + "größe" * 40
    killed = Curves(Path("curves"), 1)
    for step in (5, 300, 2**40):
        killed.add({"a": step / 4, long_name: -1}, step)
    Curves(Path("curves"), 6).add({"a": 1e99}, 7)
    Curves(Path("curves"), 8).add({"a": 0.5}, 2**41)
    read = EventAccumulator("curves").Reload()
    assert [(x.step, x.value) for x in read.Scalars("a")] == [(5, 1.25), (7, float("inf")), (2**41, 0.5)]
    assert [(x.step, x.value) for x in read.Scalars(long_name)] == [(5, -1)]
