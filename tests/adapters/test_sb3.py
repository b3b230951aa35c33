import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize
from tasks import counting

import abreast
from abreast.adapters.sb3 import Sb3VecEnv


@pytest.mark.filterwarnings("error")
def test_its_checker_passes():
    check_env(gymnasium.make("abreast/cartpole").unwrapped)


def test_a_time_out_comes_with_its_last_observation():
    envs = Sb3VecEnv(abreast.Env(counting(), 2))
    envs.reset()
    obs, _, dones, infos = [envs.step(np.zeros((2, 1))) for _ in range(3)][-1]
    assert dones.all() and not obs.any()
    assert infos[1]["terminal_observation"] == [3] and infos[1]["TimeLimit.truncated"]


def test_its_ppo_improves_on_the_cartpole():
    envs = VecNormalize(VecCheckNan(Sb3VecEnv(abreast.make("cartpole", 128)), raise_exception=True))
    model = PPO("MlpPolicy", envs, 2e-3, n_steps=16, batch_size=512, n_epochs=4, seed=0, device="cpu")
    before, _ = evaluate_policy(model, envs, 128)
    after, _ = evaluate_policy(model.learn(30_000), envs, 128)
    assert after > 2 * before
