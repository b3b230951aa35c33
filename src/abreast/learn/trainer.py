"""The training loop: collect steps, learn from them, and tell how it went."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from abreast.adapters.rsl_rl import RslRlEnv
from abreast.env import Env, Recipe
from abreast.env.env import EnvSnapshot
from abreast.learn import levels
from abreast.learn.algorithms import build_algorithm, policy_of
from abreast.policy import Policy
from abreast.sim import Snapshot, checks


class LearnerDivergedError(ValueError):
    """A loss, a weight or an action of the learner is no longer finite."""


class Trainer:
    """Trains a policy in an `Env`, an iteration at a time, with the recipe's algorithm."""

    def __init__(self, env: Env, recipe: Recipe, seed: int, group: dict[str, int] | None = None) -> None:
        """`group` has a `global_rank` and a `world_size`, if this trainer is one of several."""
        self._env, self._recipe = RslRlEnv(env), recipe
        self._generator = torch.Generator().manual_seed(seed)
        self.iteration, self.steps_an_iteration = 0, recipe.rollout_steps * env.num_envs
        with self._own_randomness():
            self.algorithm = build_algorithm(self._env, recipe, group)
        self.algorithm.train_mode()
        env.stagger()
        self._visited: dict[str, list[float]] = {name: [] for name in env.levels}
        self._note_levels()

    def iterate(self) -> dict[str, float]:
        """One iteration. Gives its point on each curve; those about episodes only if some ended.

        Raises `LearnerDivergedError` if it leaves the learner with a value that is not finite.
        """
        with self._own_randomness():
            began = time.perf_counter()
            curves = self._collect()
            collected = time.perf_counter()
            losses, statistics = self.algorithm.update()
        self._check_finite(losses)
        self.iteration += 1
        curves |= {f"loss/{name}": value for name, value in losses.items()}
        curves |= {f"learner/{name.rpartition('/')[2]}": value for name, value in statistics.items()}
        curves |= {f"curriculum/{name}": level.mean().item() for name, level in self._env.env.levels.items()}
        return curves | {
            "iteration": self.iteration,
            "seconds/collect": collected - began,
            "seconds/learn": time.perf_counter() - collected,
        }

    @property
    def steps(self) -> int:
        """How many steps it has learned from, over all environments."""
        return self.iteration * self.steps_an_iteration

    def state(self) -> dict[str, Any]:
        """All that `load_state` needs to carry on bit for bit, but for SAC's replay buffer."""
        snapshot = self._env.env.snapshot()
        return {
            "iteration": self.iteration,
            "algorithm": self.algorithm.save(),
            "generator": self._generator.get_state(),
            "levels": dict(self._visited),
            "buffers": snapshot.buffers,
            "backend": snapshot.sim.backend,
            "arena": snapshot.sim.arena,
            "engine": {name: torch.from_numpy(values) for name, values in snapshot.sim.engine.items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Another engine, or another version of it, cannot finish the episodes: there they start over."""
        try:
            self.algorithm.load(state["algorithm"], None, strict=True)
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"it does not fit this run: {' '.join(str(error).split())}") from None
        self.iteration = checks.count("iteration", state["iteration"], 0, 2**62)
        self._generator.set_state(state["generator"])

        env = self._env.env
        self._visited = {name: levels.visited(state, name, own) for name, own in env.task.curricula.items()}
        sim, buffers = env.snapshot()
        buffers |= env.buffers.fitting(state["buffers"])
        engine = {name: values.numpy() for name, values in state["engine"].items()}
        stored = sim._replace(backend=state["backend"], arena=state["arena"], engine=engine)
        fits = _shapes(stored) == _shapes(sim)
        env.restore(EnvSnapshot(stored if fits else sim, buffers))
        if not fits:
            env.reset()
            env.stagger()

    def policy(self) -> Policy:
        """The actor as it is now, without exploration."""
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
            if "log" in extras:
                self._note_levels()
        algorithm.compute_returns(obs)
        return {name: torch.cat(values).mean().item() for name, values in logged.items()}

    def _note_levels(self) -> None:
        for name, now in self._env.env.levels.items():
            if new := set(now.tolist()).difference(self._visited[name]):
                self._visited[name] = levels.thinned([*self._visited[name], *new], levels.MAX_REMEMBERED)

    @torch.no_grad()
    def _check_finite(self, losses: dict[str, float]) -> None:
        """Weights can be finite and yet so large that the actions are not."""
        parts = {f"{name} loss": [torch.tensor(loss)] for name, loss in losses.items()}
        parts["weights"] = list(_tensors(self.algorithm.save()))
        parts["actions"] = [self.algorithm.get_policy()(self._env.get_observations())]
        for name, tensors in parts.items():
            if not all(values.isfinite().all() for values in tensors):
                raise LearnerDivergedError(
                    f"the learner diverged in iteration {self.iteration + 1}, with NaN or infinity in its "
                    f"{name}. Train anew with a lower --learning-rate, or smaller rewards and observations"
                )

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """RSL-RL draws from torch's global generators, so ours seeds those for the while."""
        seed, device = int(torch.randint(2**62, (), generator=self._generator)), self._env.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(seed)
            yield


def _tensors(state: Any) -> Iterator[torch.Tensor]:
    """Every tensor in nested dictionaries."""
    if isinstance(state, torch.Tensor):
        yield state
    elif isinstance(state, dict):
        for part in state.values():
            yield from _tensors(part)


def _shapes(snapshot: Snapshot) -> tuple[str, list[dict[str, tuple[int, ...]]]]:
    parts: list[dict[str, Any]] = [snapshot.arena, snapshot.engine]
    return snapshot.backend, [{name: tuple(values.shape) for name, values in part.items()} for part in parts]
