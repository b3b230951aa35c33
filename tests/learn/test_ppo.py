"""The compiled update against RSL-RL's, from the same batch and the same order of samples."""

import dataclasses
import functools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torch.utils._pytree import tree_leaves

from abreast.env import Recipe
from abreast.jit.codegen import Target
from abreast.learn import algorithms, quick
from abreast.learn.ppo import PPO, Batch, stages, state
from abreast.learn.ppo.networks import views
from abreast.learn.ppo.update import Workers
from abreast.policy.activations import ACTIVATIONS
from abreast.terms.mirror import Shuffle

ODD = Recipe(
    num_envs=37, rollout_steps=13, actor_layers=(19, 50), critic_layers=(83,), epochs=2, minibatches=2
)
SIZES = {"actor": 21, "critic": 35}


class Case:
    """A compiled PPO and RSL-RL's, with the same weights, on made-up steps."""

    def __init__(self, recipe=ODD, sizes=SIZES, actions=5, threads=1, width=None, seed=0, workers=None):
        self.recipe = recipe
        self.random = torch.Generator().manual_seed(seed)
        self.batch = Batch.allocate(recipe.rollout_steps, recipe.num_envs, sizes, actions)
        shuffles = {name: signed_permutation(size) for name, size in sizes.items()}
        self.mirror = types.SimpleNamespace(
            actions=signed_permutation(actions),
            observations=lambda obs: {name: shuffles[name](values) for name, values in obs.items()},
        )
        target = dataclasses.replace(Target.host(), width=width) if width else None
        self.ppo = PPO(recipe, self.batch, self.random, self.mirror, threads, workers, target)

    def oracle(self):
        env = types.SimpleNamespace(
            env=types.SimpleNamespace(mirror=self.mirror, task=types.SimpleNamespace(network=None)),
            get_observations=lambda: self.obs(0),
            num_envs=self.recipe.num_envs,
            num_actions=self.batch.actions.shape[-1],
            device="cpu",
        )
        oracle = algorithms.build_algorithm(env, self.recipe, None)
        oracle.load(state.save(self.ppo), None, strict=True)
        return oracle

    def obs(self, step):
        return TensorDict({name: x[step].clone() for name, x in self.batch.obs.items()}, self.recipe.num_envs)

    def fill(self):
        batch = self.batch
        for values in (*batch.obs.values(), batch.final_obs, batch.rewards):
            values.normal_(0.7, 2.0, generator=self.random)
        luck = torch.rand(batch.rewards.shape, generator=self.random)
        batch.terminated.copy_(luck < 0.1)
        batch.truncated.copy_(luck > 0.85)
        batch.final_obs[~batch.truncated] = torch.nan
        batch.means.copy_(torch.stack([self.ppo.actor(obs) for obs in batch.obs["actor"][:-1]]))
        batch.actions.normal_(generator=self.random).mul_(self.ppo.actor.std).add_(batch.means)

    def update(self):
        return self.ppo.update(torch.randperm(self.batch.rewards.numel(), generator=self.random))

    def update_oracle(self, oracle):
        """With the order that `update` is about to draw."""
        batch = self.batch
        with torch.no_grad():
            for t, actions in enumerate(batch.actions):
                oracle.act(self.obs(t))
                oracle.transition.actions = actions
                oracle.transition.actions_log_prob = oracle.actor.get_output_log_prob(actions)
                final_obs = TensorDict({batch.critic_group: batch.final_obs[t]}, len(actions))
                extras = {"time_outs": batch.truncated[t], "final_obs": final_obs}
                rewards = batch.rewards[t] * self.recipe.reward_scale
                oracle.process_env_step(None, rewards, batch.terminated[t] | batch.truncated[t], extras)
            oracle.compute_returns(self.obs(-1))

        divergence = oracle.actor.get_kl_divergence
        factors = iter([0])
        # The first KL is zero but for rounding, which would decide whether RSL-RL raises its rate.
        oracle.actor.get_kl_divergence = lambda *both: next(factors, 1) * divergence(*both)
        with torch.random.fork_rng():
            torch.set_rng_state(self.random.get_state())
            losses, _ = oracle.update()
        del oracle.actor.get_kl_divergence
        return losses


def signed_permutation(size):
    random = np.random.default_rng(size)
    return Shuffle(random.permutation(size), random.choice([-1.0, 1.0], size).astype(np.float32))


def assert_learns_as_rsl_rl_does(case, updates=2):
    """Gives the learning rate after each update."""
    rates = []
    for _ in range(updates):
        case.fill()
        oracle = case.oracle()
        gradients = []
        for parameter in oracle.optimizer.param_groups[0]["params"]:
            parameter.register_post_accumulate_grad_hook(
                lambda x, seen=gradients: seen.append((x, x.grad.clone()))
            )
        expected_losses = case.update_oracle(oracle)
        assert case.update() == pytest.approx(expected_losses, rel=1e-4, abs=1e-6)

        last = dict(gradients)
        gradient, layout = case.ppo.arrays.gradient, case.ppo.layout
        for ours, theirs in ((layout.actor, oracle.actor), (layout.critic, oracle.critic)):
            for layer, linear in zip(ours, list(theirs.mlp)[::2], strict=True):
                assert_near(views(gradient, layer).weight.t(), last[linear.weight])
                assert_near(views(gradient, layer).bias, last[linear.bias])
        assert_near(gradient[layout.log_std], last[oracle.actor.distribution.log_std_param])

        actual = state.save(case.ppo)
        expected = oracle.save()
        for part in ("actor_state_dict", "critic_state_dict"):
            # Adam moves a weight by about the rate, even where the gradient is little more than rounding.
            atol = 0.01 * max(case.recipe.learning_rate, oracle.learning_rate, 2e-3)
            torch.testing.assert_close(actual[part], dict(expected[part]), rtol=1e-5, atol=atol)
        for i, moments in expected["optimizer_state_dict"]["state"].items():
            for name, values in moments.items():
                assert_near(actual["optimizer_state_dict"]["state"][i][name], values)
        assert case.ppo.optimiser.learning_rate == oracle.learning_rate
        rates.append(oracle.learning_rate)
    return rates


def assert_near(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * expected.abs().max().item())


@pytest.mark.parametrize("width", [4, 8, 16])
@pytest.mark.parametrize("symmetry", ["off", "augment", "loss"])
def test_each_symmetry_at_each_vector_width(symmetry, width):
    assert_learns_as_rsl_rl_does(Case(dataclasses.replace(ODD, symmetry=symmetry), actions=17, width=width))


def test_with_the_blocks_of_neon(monkeypatch, tmp_path):
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    monkeypatch.setattr(stages, "vector_registers", lambda _: 32)
    assert_learns_as_rsl_rl_does(Case(width=4))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(activation):
    assert_learns_as_rsl_rl_does(Case(dataclasses.replace(ODD, activation=activation)))


@pytest.mark.parametrize(
    ("changes", "sizes", "actions"),
    [
        ({"num_envs": 1, "rollout_steps": 1, "minibatches": 1}, SIZES, 5),
        ({"num_envs": 1, "rollout_steps": 100, "minibatches": 7}, SIZES, 5),
        ({"minibatches": 23, "activation": "tanh", "learning_rate": 1e-5, "kl": 1e-9}, SIZES, 5),
        ({"num_envs": 700, "minibatches": 1, "activation": "elu"}, SIZES, 5),
        ({"actor_layers": (1,), "critic_layers": (3, 2, 1, 2), "activation": "tanh"}, {"actor": 1}, 1),
        ({"actor_layers": (256, 96), "critic_layers": (300, 16), "activation": "elu"}, {"actor": 256}, 32),
        (
            {"actor_layers": (530, 770), "activation": "tanh", "symmetry": "loss", "learning_rate": 1e-4},
            SIZES,
            5,
        ),
    ],
)
def test_any_sizes(changes, sizes, actions):
    assert_learns_as_rsl_rl_does(Case(dataclasses.replace(ODD, **changes), sizes, actions))


@pytest.mark.parametrize(
    ("changes", "rate"),
    [
        ({"learning_rate": 9e-3, "kl": 1e-4, "reward_scale": 30.0}, 9e-3 / 1.5**3),
        ({"learning_rate": 2e-5, "kl": 1e-9}, 1e-5),
        ({"learning_rate": 1e-4, "gamma": 0.5, "gae_lambda": 0.0, "entropy": 1.0}, 1e-4 * 1.5**3),
        ({"learning_rate": 8e-3, "kl": 50.0}, 1e-2),
    ],
)
def test_the_learning_rate_adapts_within_its_limits_but_not_at_the_first_step(changes, rate):
    case = Case(dataclasses.replace(ODD, **changes))
    assert assert_learns_as_rsl_rl_does(case, updates=1) == [pytest.approx(rate)]


def test_a_deviation_beyond_its_limit_gets_no_gradient():
    case = Case()
    case.ppo.actor.log_std[0] = 15.0
    case.ppo.actor.refresh()
    assert_learns_as_rsl_rl_does(case, updates=1)
    assert case.ppo.actor.log_std[0] == 15


def test_any_number_of_threads_gives_the_same_bits():
    results = []
    for threads in (1, 2, 5, 64):
        case = Case(dataclasses.replace(ODD, num_envs=611), threads=threads)
        for _ in range(2):
            case.fill()
            losses = case.update()
        results.append([losses, state.save(case.ppo)])
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)


def test_workers_meet_once_a_gradient_step_and_keep_the_same_weights_and_normalisers():
    """Each is a thread here, with a barrier for the collective call."""
    barrier = threading.Barrier(2, timeout=60)
    sent = [[], []]

    def add_up(rank, values):
        sent[rank].append(values.clone())
        barrier.wait()
        values.copy_(sent[0][-1] + sent[1][-1])
        barrier.wait()

    def work(rank):
        case = Case(seed=rank, workers=Workers(rank, 2, functools.partial(add_up, rank)))
        case.fill()
        case.batch.obs["critic"].add_(3 * rank)
        case.update()
        return case

    with ThreadPoolExecutor(2) as pool:
        cases = list(pool.map(work, range(2)))
    assert len(sent[0]) == 1 + ODD.epochs * ODD.minibatches, "one for the first weights, and one a step"
    torch.testing.assert_close(*(state.save(case.ppo) for case in cases), rtol=0, atol=0)
    seen = torch.cat([case.batch.obs["critic"][:-1].flatten(0, 1) for case in cases])
    normaliser = cases[0].ppo.critic.normaliser
    torch.testing.assert_close((normaliser.variance, normaliser.mean), torch.var_mean(seen, 0, correction=0))
    assert normaliser.count == len(seen)


def test_workers_average_their_gradients_and_statistics():
    """So two with the same steps learn as one does."""
    alone = Case()
    twin = Case(workers=Workers(0, 2, lambda values: values.mul_(2)))
    state.load(twin.ppo, state.save(alone.ppo))
    for case in (alone, twin):
        case.fill()
    assert twin.update() == alone.update()
    assert torch.equal(twin.ppo.arrays.parameters, alone.ppo.arrays.parameters)


def test_a_warm_start_does_not_trace_whatever_the_batch_and_the_hyperparameters(monkeypatch):
    Case()
    monkeypatch.setattr(Target, "source", lambda *_: pytest.fail("It traced."))
    Case(dataclasses.replace(ODD, num_envs=5, rollout_steps=3, gamma=0.3, minibatches=5, entropy=0.1))


def test_moments_that_decay_skip_the_subnormal_numbers():
    case = Case()
    moments = case.ppo.arrays.first_moment, case.ppo.arrays.second_moment
    for values in moments:
        case.ppo.arrays.gradient[case.ppo.layout.log_std] = 1e-20
        values[case.ppo.layout.log_std] = torch.finfo().tiny
    case.ppo.optimiser.step()
    case.ppo.optimiser.stages.finish()
    assert not any(values.any() for values in moments)


def test_loading_keeps_the_actors_addresses_and_brings_them_up_to_date():
    def exposed(actor):
        return [actor.std, actor.normaliser.mean, actor.normaliser.divisor, *actor.layers]

    trained = Case()
    trained.fill()
    trained.update()
    fresh = Case(seed=1)
    before = exposed(fresh.ppo.actor)
    state.load(fresh.ppo, state.save(trained.ppo))
    torch.testing.assert_close(before, exposed(trained.ppo.actor), rtol=0, atol=0)
    addresses = [[x.data_ptr() for x in tree_leaves(own)] for own in (before, exposed(fresh.ppo.actor))]
    assert addresses[0] == addresses[1]


def test_a_state_of_other_networks_is_refused():
    stored = state.save(Case().ppo)
    stored["critic_state_dict"]["mlp.0.bias"] = torch.zeros(1)
    with pytest.raises(RuntimeError, match=r"no mlp.0.bias of shape \(1,\)"):
        state.load(Case().ppo, stored)


@pytest.mark.parametrize("width", [4, 16])
def test_muon_learns_as_it_does_in_torch(width):
    assert_learns_as_rsl_rl_does(Case(dataclasses.replace(ODD, optimiser="muon"), width=width))


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has had Muon since 2.9")
def test_our_muon_in_torch_is_torchs_own_but_for_its_bfloat16():
    gradients = torch.randn(3, 12, 40, generator=torch.Generator().manual_seed(0))
    ours, theirs = (torch.zeros(12, 40, requires_grad=True) for _ in range(2))
    own = torch.optim.Muon([theirs], lr=1, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for weights, optimiser in ((ours, quick.Muon([ours], lr=1)), (theirs, own)):
        for weights.grad in gradients.clone():
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * theirs.norm()
