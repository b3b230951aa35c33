"""The training loop: collect steps, learn from them, and tell how it went."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from abreast.env import Env, Recipe
from abreast.env.env import EnvSnapshot
from abreast.learn import levels
from abreast.learn.compiled import CompiledLearner
from abreast.learn.learner import Learner, LearnerName, check_trainable, choose_learner, with_symmetry_settled
from abreast.policy import Policy
from abreast.sim import Snapshot, checks
from abreast.sim.threads import one_torch_thread

log = logging.getLogger(__name__)


class LearnerDivergedError(ValueError):
    """A loss, a weight or an action of the learner is no longer finite."""


class Trainer:
    """Trains a policy in an `Env`, an iteration at a time, with the recipe's algorithm.

        trainer = Trainer(env, env.task.recipe, seed=0)
        for _ in range(100):
            print(trainer.iterate()["step/reward"])
        policy = trainer.policy()

    The `learner` is "compiled" or "rsl_rl". RSL-RL also takes what the compiled one does not cover: SAC, a
    memory, a task's own network, devices other than the CPU, and distilling a `teacher`, which sees the
    task's group "teacher". `group` has a `global_rank` and a `world_size` in `torch.distributed`, if this
    trainer is one of several.
    """

    def __init__(
        self,
        env: Env,
        recipe: Recipe,
        seed: int,
        group: dict[str, int] | None = None,
        learner: LearnerName = "compiled",
        teacher: Policy | None = None,
    ) -> None:
        check_trainable(env.task, recipe, teacher is not None)
        recipe = with_symmetry_settled(recipe, env)
        self._env = env
        self._recipe = recipe
        self._group = group
        self._teacher = teacher
        self._generator = torch.Generator().manual_seed(seed)
        self.iteration = 0
        self.steps_an_iteration = recipe.rollout_steps * env.num_envs
        self.learner = choose_learner(learner, recipe, env.device.type, env.task.network is not None)
        """The name of the learner that is in use."""
        with self._own_randomness(), self._own_threads():
            self._learner = self._build(self.learner)
        env.stagger()
        self._visited: dict[str, list[float]] = {name: [] for name in env.levels}
        self._note_levels(env.levels)

    def iterate(self) -> dict[str, float]:
        """One iteration. Gives its point on each curve; those about episodes only if some ended.

        Raises `LearnerDivergedError` if it leaves the learner with a value that is not finite.
        """
        recipe = self._recipe
        kl = recipe.kl_at(self.iteration) if recipe.kl_decay_iterations else None
        with self._own_randomness(), self._own_threads(), self._training_episodes():
            began = time.perf_counter()
            curves = self._learner.collect(self._note_levels)
            collected = time.perf_counter()
            losses, statistics = self._learner.update(kl)
            self._check_finite(losses)
            curves |= {f"loss/{name}": value for name, value in losses.items()}
            curves |= {f"learner/{name}": value for name, value in statistics.items()}
            curves |= {f"curriculum/{name}": level.mean().item() for name, level in self._env.levels.items()}
        self.iteration += 1
        return curves | {
            "iteration": self.iteration,
            "seconds/collect": collected - began,
            "seconds/learn": time.perf_counter() - collected,
        }

    @property
    def algorithm(self) -> Any:
        """RSL-RL's own object. Changes to it must count, so RSL-RL takes over from the compiled learner."""
        return self._rsl_rl_learner().algorithm

    @algorithm.setter
    def algorithm(self, algorithm: Any) -> None:
        self._rsl_rl_learner().algorithm = algorithm

    @property
    def steps(self) -> int:
        """How many steps it has learned from, over all environments."""
        return self.iteration * self.steps_an_iteration

    def state(self) -> dict[str, Any]:
        """All that `load_state` needs to carry on bit for bit, but for SAC's replay buffer."""
        snapshot = self._env.snapshot()
        return {
            "iteration": self.iteration,
            "algorithm": self._learner.save(),
            "memories": self._learner.memories(),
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
            self._learner.load(state["algorithm"])
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"it does not fit this run: {' '.join(str(error).split())}") from None
        self.iteration = checks.count("iteration", state["iteration"], 0, 2**62)
        self._generator.set_state(state["generator"])

        env = self._env
        self._visited = {name: levels.visited(state, name, own) for name, own in env.task.curricula.items()}
        sim, buffers = env.snapshot()
        buffers |= env.buffers.fitting(state["buffers"])
        engine = {name: values.numpy() for name, values in state["engine"].items()}
        stored = sim._replace(backend=state["backend"], arena=state["arena"], engine=engine)
        fits = _shapes(stored) == _shapes(sim)
        env.restore(EnvSnapshot(stored if fits else sim, buffers))
        self._learner.remember(state.get("memories", {}) if fits else {})
        if not fits:
            env.reset()
            env.stagger()

    def policy(self) -> Policy:
        """The actor as it is now, without exploration."""
        return self._learner.policy()

    def _build(self, name: LearnerName) -> Learner:
        if name == "compiled":
            return CompiledLearner(self._env, self._recipe, self._group)
        # RSL-RL is an extra, and slow to import.
        try:
            from abreast.learn.algorithms import RslRlLearner
        except ModuleNotFoundError as error:
            error.add_note("RSL-RL is in Abreast's extra 'train'.")
            raise

        return RslRlLearner(self._env, self._recipe, self._group, self._teacher)

    def _rsl_rl_learner(self) -> Any:
        if self.learner == "compiled":
            with torch.random.fork_rng([]):
                successor = self._build("rsl_rl")
            successor.load(self._learner.save())
            self._learner = successor
            self.learner = "rsl_rl"
            log.info(
                "Trainer.algorithm is RSL-RL's object, so training goes on with RSL-RL, which is slower."
            )
        return self._learner

    def _note_levels(self, seen: Mapping[str, torch.Tensor]) -> None:
        for name, values in seen.items():
            if new := set(values.unique().tolist()).difference(self._visited[name]):
                self._visited[name] = levels.thinned([*self._visited[name], *new], levels.MAX_REMEMBERED)

    def _check_finite(self, losses: dict[str, float]) -> None:
        bad_losses = (f"{name} loss" for name, loss in losses.items() if not math.isfinite(loss))
        if part := next(bad_losses, None) or self._learner.diverged_part():
            raise LearnerDivergedError(
                f"the learner diverged in iteration {self.iteration + 1}, with NaN or infinity in its "
                f"{part}. Train anew with a lower --learning-rate, or smaller rewards and observations"
            )

    def _own_threads(self) -> AbstractContextManager[None]:
        return one_torch_thread() if self.learner == "compiled" else nullcontext()

    @contextmanager
    def _training_episodes(self) -> Iterator[None]:
        """Sets `is_training`, and cuts every other row's episodes short if the recipe says so.

        Both are undone afterwards, since the environment is the caller's.
        """
        limits = self._env.parts.endings.step_limit[1::2]
        before = limits.clone()
        limits.clamp_(max=self._recipe.short_episode_steps or math.inf)
        self._env.is_training.fill_(1)
        try:
            yield
        finally:
            limits.copy_(before)
            self._env.is_training.zero_()

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Learners draw from torch's global generators, so ours seeds those for the while."""
        seed = int(torch.randint(2**62, (), generator=self._generator))
        device = self._env.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(seed)
            yield


def _shapes(snapshot: Snapshot) -> tuple[str, list[dict[str, tuple[int, ...]]]]:
    parts: list[dict[str, Any]] = [snapshot.arena, snapshot.engine]
    return snapshot.backend, [{name: tuple(values.shape) for name, values in part.items()} for part in parts]
