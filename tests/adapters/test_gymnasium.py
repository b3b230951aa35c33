import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from tasks import age, counting

from abreast.adapters.gymnasium import GymVectorEnv
from abreast.env import Observation
from abreast.render import Camera, Renderer, State

SMALL = Camera(48, 32, shadows=False)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("task", ["cartpole", "go2-walk"])
def test_gymnasiums_checker_passes(backend, task):
    with gymnasium.make(f"abreast/{task}", backend=backend) as env:
        check_env(env.unwrapped, skip_render_check=task != "cartpole")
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


def cartpoles(count=2, **options):
    return gymnasium.make_vec("abreast/cartpole", count, backend="mujoco", **options)


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeObservation,
        wrappers.NormalizeReward,
        wrappers.FlattenObservation,
        wrappers.ClipAction,
        wrappers.DictInfoToList,
        lambda envs: wrappers.RescaleAction(envs, 0, 1),
        lambda envs: wrappers.DtypeObservation(envs, np.float64),
        lambda envs: wrappers.TransformObservation(envs, lambda obs: 2 * obs),
    ],
)
def test_gymnasiums_vector_wrappers_take_it_as_it_is_made(wrap):
    envs = wrap(cartpoles(max_episode_steps=2))
    envs.reset(seed=0)
    steps = [envs.step(np.zeros((2, 1), np.float32)) for _ in range(5)]
    waits = isinstance(envs, gymnasium.vector.VectorObservationWrapper)
    assert [step[3].all() for step in steps] == [False, True, False, not waits, waits]
    assert all(step[0] in envs.observation_space for step in steps)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_every_mode_gives_the_last_observation_and_the_summary(mode):
    envs = GymVectorEnv(counting(), 2, autoreset_mode=mode)
    infos = [envs.step(np.zeros((2, 1))) for _ in range(3)][-1][4]
    assert infos["_final_obs"].all() and infos["final_obs"][1].tolist() == [3]
    assert not infos["final_info"]["diverged"].any()


def test_each_row_takes_a_seed_of_its_own():
    envs = cartpoles(3)
    with_3, with_4 = (envs.reset(seed=seed)[0] for seed in (3, np.int64(4)))
    mixed, _ = envs.reset(seed=[3, 4, None])
    np.testing.assert_array_equal(mixed[:2], [with_3[0], with_4[1]])
    assert (mixed[2] != with_4[2]).any()
    masked, _ = envs.reset(seed=np.array([4, 3, 3]), options={"reset_mask": np.array([True, False, True])})
    np.testing.assert_array_equal(masked, [with_4[0], with_4[1], with_3[2]])


def test_bad_arguments_of_a_reset_are_named(caplog):
    envs = cartpoles()
    with pytest.raises(ValueError, match="each of the 2 rows, not 3"):
        envs.reset(seed=[1, 2, 3])
    with pytest.raises(ValueError, match="reset_mask needs"):
        envs.reset(options={"reset_mask": np.ones(3, bool)})
    envs.reset(options={"low": 0})
    assert "does not use the options 'low'" in caplog.text


def test_attributes_and_methods_answer_for_every_row():
    envs = cartpoles()
    envs.set_attr("max_episode_steps", [7, 7])
    assert envs.get_attr("max_episode_steps") == envs.call("max_episode_steps") == (7, 7)
    assert envs.call("constant", 2.0) == (2, 2)
    with pytest.raises(ValueError, match="share one Env"):
        envs.set_attr("max_episode_steps", [7, 8])


def test_each_row_is_drawn_on_its_own():
    envs = cartpoles(render_mode="rgb_array", render_camera=SMALL)
    envs.env.sim.reset(None, np.array([[0, 0], [1, 1.5]]))
    frames = envs.render()
    with Renderer(envs.env.sim.model, SMALL) as renderer:
        np.testing.assert_array_equal(frames[1], renderer.frame(State.of(envs.env, [1])))
    assert frames[0].shape == (32, 48, 3) and (frames[0] != frames[1]).any()
    envs.close()


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_gymnasium_can_vectorise_single_environments(mode):
    envs = cartpoles(vectorization_mode=mode)
    single = pickle.loads(pickle.dumps(gymnasium.make("abreast/cartpole", backend="mujoco")))
    np.testing.assert_array_equal(envs.reset(seed=5)[0][1], single.reset(seed=6)[0])
    np.testing.assert_array_equal(envs.step(np.ones((2, 1)))[0][1], single.step(np.ones(1))[0])
    envs.close()


def test_the_default_restarts_in_the_same_step_unless_a_wrapper_would_refuse_that():
    def lengths(envs):
        envs.reset(seed=0)
        infos = [envs.step(np.zeros((2, 1), np.float32))[4] for _ in range(6)]
        return [info["episode"]["l"][0] if "episode" in info else 0 for info in infos]

    counted = wrappers.RecordEpisodeStatistics
    assert lengths(counted(cartpoles(max_episode_steps=2))) == [0, 2, 0, 2, 0, 2]
    assert lengths(wrappers.NormalizeObservation(counted(cartpoles(max_episode_steps=2)))) == [
        0,
        2,
        0,
        0,
        2,
        0,
    ]
    with pytest.raises(ValueError, match="SAME_STEP"):
        wrappers.NormalizeObservation(cartpoles(autoreset_mode="SameStep"))
