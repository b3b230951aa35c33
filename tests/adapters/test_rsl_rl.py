import subprocess
import sys
from pathlib import Path

import pytest
import torch
from rsl_rl.runners import OnPolicyRunner
from second_device import second_device
from tasks import counting

import abreast
from abreast import Env
from abreast.adapters.rsl_rl import PPO, RslRlEnv, with_mirrored


def runner_for(env, steps, device="cpu", **algorithm):
    config = {
        "algorithm": {"class_name": PPO, "gamma": 0.9, "num_mini_batches": 1, **algorithm},
        "actor": {
            "class_name": "MLPModel",
            "hidden_dims": [8],
            "distribution_cfg": {"class_name": "GaussianDistribution"},
        },
        "critic": {"class_name": "MLPModel", "hidden_dims": [1], "activation": "identity"},
        "obs_groups": {"actor": ["actor"], "critic": ["actor"]},
        "num_steps_per_env": steps,
        "save_interval": 99,
    }
    return OnPolicyRunner(RslRlEnv(env), config, device=device)


@pytest.mark.parametrize(("falls", "target"), [(False, 3.7), (True, 1)])
@torch.no_grad()
def test_a_time_out_is_bootstrapped_from_the_final_observation(backend, falls, target):
    runner = runner_for(
        Env(counting(terminations={"fell": lambda env: (env.age == 3) & falls}), 1, backend), 3
    )
    ppo, obs = runner.alg, runner.env.get_observations()
    # V(s) = s
    for name, parameter in ppo.critic.named_parameters():
        parameter.fill_(name.endswith("weight"))
    for _ in range(3):
        obs, *results = runner.env.step(ppo.act(obs))
        ppo.process_env_step(obs, *results)
    ppo.compute_returns(obs)
    assert ppo.storage.observations["actor"].flatten().tolist() == [0, 1, 2]
    assert ppo.storage.returns[-1].item() == pytest.approx(target)


def test_its_own_runner_learns_and_staggers_the_episodes():
    env = abreast.make("cartpole", 64)
    runner = runner_for(env, 2)
    before = next(runner.alg.actor.mlp.parameters()).clone()
    runner.learn(1, init_at_random_ep_len=True)
    assert env.age.max() > 100 and not torch.equal(next(runner.alg.actor.mlp.parameters()), before)


def learn_on_a_second_device():
    env = abreast.make("cartpole", 4, "mujoco")
    env.max_episode_steps = 2
    symmetry = {"use_data_augmentation": True, "use_mirror_loss": False, "mirror_loss_coeff": 0}
    symmetry["data_augmentation_func"] = with_mirrored
    with second_device():
        runner = runner_for(env, 3, "elsewhere", symmetry_cfg=symmetry)
        before = next(runner.alg.actor.mlp.parameters()).cpu().clone()
        runner.learn(1)
        assert not torch.equal(next(runner.alg.actor.mlp.parameters()).cpu(), before)


@pytest.mark.slow
def test_a_runner_may_be_on_another_device_than_the_environment():
    """In a process of its own, since a device cannot be unregistered."""
    here = Path(__file__).parent
    code = f"import sys; sys.path += {[str(here), str(here.parent)]}; import test_rsl_rl as t; "
    subprocess.run([sys.executable, "-c", code + "t.learn_on_a_second_device()"], check=True)
