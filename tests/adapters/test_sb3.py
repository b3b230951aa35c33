import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecFrameStack, VecNormalize
from tasks import age, counting

import abreast
from abreast.adapters.gymnasium import GymEnv
from abreast.adapters.sb3 import Sb3VecEnv
from abreast.env import Action
from abreast.render import Camera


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


@pytest.mark.filterwarnings("error")
def test_it_makes_a_task_by_name_without_opengl(monkeypatch):
    monkeypatch.delattr("abreast.render.camera.new_context")
    envs = make_vec_env("abreast/cartpole", 2, seed=0, env_kwargs={"backend": "mujoco"})
    assert envs.reset().shape == envs.step(np.zeros((2, 1)))[0].shape == (2, 4)
    envs.close()


@pytest.mark.parametrize("wrap", [lambda task: Sb3VecEnv(abreast.Env(task, 2)), GymEnv])
def test_unclipped_actions_get_finite_bounds_and_a_warning(wrap, caplog):
    env = wrap(counting(action=Action(clip=None)))
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=4, n_epochs=1, device="cpu").learn(8)
    assert model.num_timesteps == 8 and "-100 to 100" in caplog.text
    env.action_space.seed(0)
    assert np.std([env.action_space.sample() for _ in range(200)]) == pytest.approx(1, abs=0.2)


def test_sac_learns_from_several_groups_with_stacked_frames(tmp_path):
    task = counting(observations={"actor": {"age": age}, "critic": {"age": age}})
    envs = VecFrameStack(Sb3VecEnv(abreast.Env(task, 2), ["actor", "critic"]), 2)
    model = SAC("MultiInputPolicy", envs, buffer_size=20, learning_starts=4, batch_size=4, device="cpu")
    model.learn(8).save(tmp_path / "sac")
    assert model.replay_buffer.next_observations["critic"][:4, 0].tolist() == [[0, 1], [1, 2], [2, 3], [0, 1]]
    assert evaluate_policy(SAC.load(tmp_path / "sac", envs, device="cpu"), envs, 2) == (3, 0)


def test_it_answers_what_a_vec_env_is_asked(caplog):
    envs = Sb3VecEnv(abreast.Env(counting(), 4), render_mode="rgb_array", render_camera=Camera(48, 32))
    assert envs.render().shape == (64, 96, 3) and envs.metadata["render_fps"] == pytest.approx(100)
    assert envs.get_attr("action_space", 0) == [envs.action_space] and not envs.has_attr("action_masks")
    assert envs.env_method("get_wrapper_attr", "max_episode_steps", indices=[1]) == [3]
    envs.set_options({"low": 0})
    envs.reset()
    assert "does not use the options 'low'" in caplog.text
    envs.close()


def test_a_tasks_name_in_the_place_of_an_env_is_told_what_to_give():
    with pytest.raises(TypeError, match=r"abreast.make\('cartpole'"):
        Sb3VecEnv("cartpole")
