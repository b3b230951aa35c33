import time
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from tasks import counting

import abreast
from abreast import bench
from abreast.adapters.rsl_rl import RslRlEnv
from abreast.adapters.sb3 import Sb3VecEnv
from abreast.render import Renderer


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a test says so."""
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: now.seconds)
    return now


class Scripted:
    """Row 0 fails at step 10, and the others succeed at step 100. Physics takes 7 ms of a step's 10."""

    single_action_space = gymnasium.spaces.Box(2, 3, (2,))

    def __init__(self, clock, count):
        self.clock, self.num_envs, self.actions = clock, count, []
        self.sim = SimpleNamespace(step=lambda: setattr(clock, "seconds", clock.seconds + 0.007))

    def reset(self):
        self.age = np.zeros(self.num_envs)

    def step(self, actions):
        self.sim.step()
        self.clock.seconds += 0.003 if self.actions else 5
        self.actions.append(actions)
        self.age += 1
        success, done = self.age == 100, self.age == np.where(np.arange(self.num_envs), 100, 10)
        self.age[done] = 0
        return None, np.ones(self.num_envs), done, {"is_success": success}


class Team:
    """Two agents in torch, as Isaac Lab has them."""

    num_envs, device = 3, "cpu"

    def __init__(self):
        self.action_spaces = {"a": gymnasium.spaces.Discrete(4), "b": gymnasium.spaces.Box(-1, 1, (5,))}

    def reset(self, seed):
        self.age = 0
        return {}, {}

    def step(self, actions):
        assert actions["a"].shape == (3,) and actions["b"].shape == (3, 5) and actions["b"].abs().max() <= 1
        self.age += 1
        terminated = {"a": torch.full((3,), self.age >= 2), "b": torch.zeros(3, dtype=bool)}
        truncated = {"a": torch.zeros(3, dtype=bool), "b": torch.full((3,), self.age >= 4)}
        return {}, {"a": torch.ones(3), "b": 2 * torch.ones(3)}, terminated, truncated, {}


def timing(report):
    return report["runtime"]["environment_step_timing"]


def test_environment_and_physics_steps_are_counted_apart_and_warm_up_is_left_out(clock):
    own = timing(bench.runtime(Scripted(clock, 100), steps=30, warmup=1, substeps=4))
    assert own["environment_step_fps"]["mean"] == pytest.approx(10_000)
    assert own["physics_step_fps"]["mean"] == pytest.approx(40_000)
    assert own["step_times_s"] == pytest.approx([0.01] * 30)
    assert (own["measurement_mode"], own["simulation_step_time_s"]) == ("host_return", None)


def test_the_synchronised_mode_splits_a_step(clock):
    own = timing(bench.runtime(Scripted(clock, 2), steps=5, synchronise=True))
    assert own["measurement_mode"] == "serialized_synchronized"
    assert own["simulation_step_time_s"]["mean"] == pytest.approx(0.007)
    assert own["outside_simulation_step_fraction"] == pytest.approx(0.3)


def test_actions_are_seeded_and_within_the_space(clock):
    first, again, other = envs = [Scripted(clock, 4) for _ in range(3)]
    for env, seed in zip(envs, (1, 1, 2), strict=True):
        bench.runtime(env, steps=3, seed=seed)
    assert np.array_equal(first.actions, again.actions) and not np.array_equal(first.actions, other.actions)
    assert 2 <= np.min(first.actions) < np.max(first.actions) <= 3


def test_short_episodes_weigh_no_more_than_long_ones(clock):
    report = bench.play(Scripted(clock, 2), lambda _: None, episodes=2)
    assert (report["success_rate"], report["ep_length"]["mean"], report["reward"]["peak"]) == (0.5, 55, 100)
    assert (report["episodes_completed"], report["unfinished_envs"]) == (4, 0)


def test_results_are_empty_where_no_episode_completed(clock):
    report = bench.play(Scripted(clock, 2), lambda _: None, steps=9)
    assert report["success_rate"] is report["reward"] is report["ep_length"] is None
    assert report["unfinished_envs"] == 2


def test_several_agents_in_torch():
    assert timing(bench.runtime(Team(), steps=3))["environment_step_calls"] == 3
    report = bench.play(Team(), lambda _: {"a": torch.zeros(3), "b": torch.zeros(3, 5)})
    assert (report["reward"]["mean"], report["ep_length"]["mean"], report["success_rate"]) == (12, 4, None)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_gymnasiums_step_that_only_resets_is_no_part_of_an_episode(mode):
    env = gymnasium.make_vec("MountainCar-v0", 2, "sync", {"autoreset_mode": mode}, max_episode_steps=7)
    assert bench.play(env, lambda _: np.ones(2, int), episodes=3)["ep_length"]["mean"] == 7


@pytest.mark.parametrize("wrap", [lambda env: env, RslRlEnv, Sb3VecEnv])
def test_our_environment_and_its_adapters(wrap):
    env = wrap(abreast.Env(counting(), 4, "mujoco"))
    assert timing(bench.runtime(env, steps=4, warmup=0))["environment_step_fps"]["count"] == 4


def test_a_profile_sees_each_call_and_restores_all_after_an_error():
    env, draw = abreast.Env(counting(), 1, "mujoco"), Renderer.frame_and_depth
    with pytest.raises(ValueError, match="shape"), bench.profile(env) as calls:
        env.step([[0]]), env.step([[0]])
        assert Renderer.frame_and_depth is not draw
        env.sim.step([[0, 0]])
    assert (len(calls.physics), calls.rendering) == (2, [])
    assert "step" not in vars(env.sim) and Renderer.frame_and_depth is draw
