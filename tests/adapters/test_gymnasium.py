import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from tasks import age, counting

from abreast.adapters.gymnasium import GymVectorEnv
from abreast.env import Observation


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("task", ["cartpole", "go2-walk"])
def test_gymnasiums_checker_passes(backend, task):
    with gymnasium.make(f"abreast/{task}", backend=backend) as env:
        check_env(env.unwrapped)
        assert env.unwrapped.env.sim.backend == backend


@pytest.mark.parametrize("imports", ["abreast, gymnasium", "gymnasium, abreast"])
def test_ids_are_known_whichever_is_imported_first(imports):
    script = f"import {imports}; print(gymnasium.spec('abreast/go2-walk').id)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "abreast/go2-walk"


def test_a_vector_environment_keeps_to_its_spaces_and_its_seed():
    envs = gymnasium.make_vec("abreast/go2-walk", 3, groups=["actor", "critic"])
    first, _ = envs.reset(seed=4)
    obs, reward, terminated, _, _ = envs.step(envs.action_space.sample())
    assert obs in envs.observation_space and (reward.shape, terminated.dtype) == ((3,), bool)
    assert envs.single_action_space == gymnasium.spaces.Box(-5, 5, (12,))
    np.testing.assert_array_equal(envs.reset(seed=4)[0]["actor"], first["actor"])


def test_a_clipped_observation_has_bounds():
    task = counting(observations={"actor": {"age": Observation(age, clip=2, scale=3, history=2)}})
    assert GymVectorEnv(task).single_observation_space == gymnasium.spaces.Box(-6, 6, (2,))


@pytest.mark.parametrize(
    ("mode", "seen"),
    [(AutoresetMode.SAME_STEP, [1, 2, 0, 1, 2, 0, 1]), (AutoresetMode.NEXT_STEP, [1, 2, 3, 0, 1, 2, 3])],
)
def test_each_autoreset_mode_does_what_it_declares(mode, seen):
    envs = RecordEpisodeStatistics(GymVectorEnv(counting(), 2, autoreset_mode=mode))
    envs.reset()
    steps = [envs.step(np.zeros((2, 1))) for _ in range(7)]
    assert envs.metadata["autoreset_mode"] == mode and [step[0][0, 0] for step in steps] == seen
    assert list(envs.return_queue) == list(envs.length_queue) == [3] * 4
    if mode == AutoresetMode.SAME_STEP:
        assert steps[2][4]["final_obs"][1].tolist() == [3]
