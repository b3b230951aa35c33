import dataclasses

import pytest
import torch
from rsl_rl.modules import GaussianDistribution
from tasks import counting
from tensordict import TensorDict

import abreast
from abreast import Env
from abreast.env import Event, Every, Recipe, Reward
from abreast.learn import Trainer
from abreast.learn.quick import QuickGaussian
from abreast.policy.evaluate import evaluate
from abreast.tasks import load_task


def trained(iterations, seed=0, backend="auto", **changes):
    task = load_task("cartpole")
    recipe = dataclasses.replace(task.recipe, **changes)
    trainer = Trainer(Env(task, recipe.num_envs, backend, seed=seed), recipe, seed)
    for _ in range(iterations):
        trainer.iterate()
    return trainer


@pytest.mark.parametrize(
    ("iterations", "changes"),
    [(50, {}), pytest.param(40, {"algo": "sac", "num_envs": 64}, marks=pytest.mark.slow)],
)
def test_the_cartpole_is_learned_on_lanes_and_stays_up_on_mujoco(iterations, changes):
    judge = abreast.make("cartpole", 32, backend="mujoco")
    assert evaluate(judge, trained(0, **changes).policy())["success"].mean < 0.1
    assert evaluate(judge, trained(iterations, **changes).policy())["success"].mean > 0.9


def test_a_seed_gives_equal_weights_and_leaves_torchs_generator_alone(backend):
    before = torch.get_rng_state()
    first, again, other = (trained(2, seed, backend).policy().layers[0].weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_the_saved_policy_is_the_learners_own(algo):
    trainer, obs = trained(2, algo=algo, updates=2), abreast.make("cartpole", 9).reset()
    actor = trainer.algorithm.get_policy()
    torch.testing.assert_close(trainer.policy()(obs), actor(TensorDict(obs, [9])))


@pytest.mark.parametrize("symmetry", ["augment", "loss"])
def test_symmetry_makes_the_policy_more_symmetric(symmetry):
    states = 0.3 * torch.randn(256, 4, generator=torch.Generator().manual_seed(0))
    plain, even = (trained(8, symmetry=kind, mirror_loss=5).policy() for kind in ("off", symmetry))
    assert (even(states) + even(-states)).abs().mean() < 0.7 * (plain(states) + plain(-states)).abs().mean()


def test_one_fall_in_a_rollout_is_logged_once():
    tick = Event(lambda env, _: env.buffer("clock").add_(1), Every(0.01))
    falls = {"fell": lambda env: env.buffer("clock") == torch.tensor([-1, -1, 4, -1])}
    env = Env(counting(episode_seconds=1e6, terminations=falls, randomise={"tick": tick}), 4)
    trainer = Trainer(env, Recipe(num_envs=4), seed=0)
    logs = [trainer.iterate() for _ in range(2)]
    assert (logs[0]["episode/length"], logs[0]["terminations/fell"]) == (5, 1)
    assert "episode/length" not in logs[1]


def test_bad_actions_leave_the_normaliser_and_the_weights_finite(backend):
    env = abreast.make("cartpole", 4, backend=backend)
    step = env.step
    env.step = lambda actions: step(actions * torch.tensor([[1], [torch.nan], [1], [1e20]]))
    trainer = Trainer(env, Recipe(num_envs=4), seed=0)
    trainer.iterate()
    assert env.guard.counts.tolist() == [0, 24, 0, 24]
    assert all(values.isfinite().all() for values in trainer.policy().state_dict().values())


def test_the_quick_gaussian_is_rsl_rls_own():
    rng, results = torch.Generator().manual_seed(0), []
    means, actions, old_means = torch.randn(3, 50, 4, generator=rng)
    log_std, old_std = torch.randn(4, generator=rng), torch.rand(4, generator=rng).expand(50, 4) + 0.2
    for kind in (QuickGaussian, GaussianDistribution):
        gaussian = kind(4, std_type="log")
        gaussian.log_std_param.data = log_std.clone()
        gaussian.update(means)
        kl = gaussian.kl_divergence((old_means, old_std), gaussian.params)
        (gaussian.log_prob(actions) + gaussian.entropy).sum().backward(retain_graph=True)
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(0)
            sample = gaussian.sample()
        results.append(
            [gaussian.log_prob(actions), gaussian.entropy, kl, gaussian.log_std_param.grad, sample]
        )
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_every_other_episode_is_short_while_it_trains_and_only_then(learner):
    env = Env(counting(episode_seconds=0.1), 4)
    recipe = Recipe(num_envs=4, rollout_steps=30, short_episode_steps=3)
    trainer = Trainer(env, recipe, seed=0, learner=learner)
    env.reset()
    assert trainer.iterate()["episode/length"] == pytest.approx(120 / (2 * 3 + 2 * 10))
    assert [bool(env.step(torch.zeros(4, 1)).truncated.any()) for _ in range(10)] == [False] * 9 + [True]


@pytest.mark.parametrize("learner", ["compiled", "rsl_rl"])
def test_a_kl_that_decays_slows_the_learning(learner):
    def rate(**changes):
        recipe = Recipe(num_envs=64, **changes)
        trainer = Trainer(abreast.make("cartpole", 64), recipe, 0, learner=learner)
        return sum(trainer.iterate()["learner/learning_rate"] for _ in range(4))

    assert rate(kl_decay_iterations=1) < 0.6 * rate()
    assert [Recipe(kl=1, kl_decay_iterations=10).kl_at(i) for i in (0, 5, 99)] == pytest.approx(
        [1, 0.55, 0.1]
    )


def test_symmetry_is_automatic_only_where_the_mirror_is_exact(caplog):
    caplog.set_level("INFO", "abreast.learn")
    task = load_task("cartpole")
    unruled = {"actor": {**task.observations["actor"], "age": lambda env: env.age.float()}}
    for changes, is_used in (({}, True), ({"mirror": None}, False), ({"observations": unruled}, False)):
        caplog.clear()
        env = Env(dataclasses.replace(task, **changes), 4)
        assert ("loss/symmetry" in Trainer(env, Recipe(num_envs=4, symmetry="auto"), 0).iterate()) == is_used
        assert ("without symmetry" in caplog.text) != is_used


def test_a_term_can_tell_training_from_any_other_use(backend):
    env = Env(counting(rewards={"flag": Reward(lambda env: 1 + env.is_training)}), 4, backend)
    trainer = Trainer(env, Recipe(num_envs=4, rollout_steps=8), 0)
    for _ in range(2):
        assert env.step(torch.zeros(4, 1)).reward.tolist() == [1] * 4
        assert trainer.iterate()["step/reward"] == 2
    assert not env.compiler.left_to_torch
