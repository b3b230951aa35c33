"""The training loop: collect steps, learn from them, and tell how it went."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from abreast.adapters.rsl_rl import RslRlEnv
from abreast.env import Env, Recipe
from abreast.learn.algorithms import build_algorithm, policy_of
from abreast.policy import Policy


class Trainer:
    def __init__(self, env: Env, recipe: Recipe, seed: int) -> None:
        self._env, self._recipe = RslRlEnv(env), recipe
        self._generator = torch.Generator().manual_seed(seed)
        self.steps = 0
        with self._own_randomness():
            self.algorithm = build_algorithm(self._env, recipe)
        self.algorithm.train_mode()
        env.stagger()

    def iterate(self) -> dict[str, float]:
        """One iteration. Gives its point on each curve; those about episodes only if some ended."""
        with self._own_randomness():
            began = time.perf_counter()
            curves = self._collect()
            collected = time.perf_counter()
            losses, statistics = self.algorithm.update()
        curves |= {f"loss/{name}": value for name, value in losses.items()}
        curves |= {f"learner/{name.rpartition('/')[2]}": value for name, value in statistics.items()}
        curves |= {f"curriculum/{name}": level.mean().item() for name, level in self._env.env.levels.items()}
        return curves | {
            "seconds/collect": collected - began,
            "seconds/learn": time.perf_counter() - collected,
        }

    def policy(self) -> Policy:
        return policy_of(self.algorithm)

    @torch.no_grad()
    def _collect(self) -> dict[str, float]:
        env, algorithm, recipe = self._env, self.algorithm, self._recipe
        obs, logged = env.get_observations(), defaultdict(list)
        for _ in range(recipe.rollout_steps):
            obs, rewards, dones, extras = env.step(algorithm.act(obs))
            algorithm.process_env_step(obs, rewards * recipe.reward_scale, dones, extras)
            for name, values in {"step/reward": rewards, **extras.get("log", {})}.items():
                logged[name].append(values)
        algorithm.compute_returns(obs)
        self.steps += recipe.rollout_steps * env.num_envs
        return {name: torch.cat(values).mean().item() for name, values in logged.items()}

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """RSL-RL draws from torch's global generator, so that is lent ours for the while."""
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._generator.get_state())
            yield
            self._generator.set_state(torch.get_rng_state())
