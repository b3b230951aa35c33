"""The compiled PPO as a `Learner`."""

import dataclasses
import math
from typing import Any

import torch
from torch import Tensor

from abreast.env import Env, Recipe
from abreast.learn.acting import Collector
from abreast.learn.levels import NoteLevels
from abreast.learn.ppo import PPO, Batch, state
from abreast.learn.ppo.update import Workers
from abreast.policy import Policy


class CompiledLearner:
    """It draws from torch's global generator. `group` is `Trainer`'s."""

    def __init__(self, env: Env, recipe: Recipe, group: dict[str, int] | None) -> None:
        sizes = {name: values.shape[1] for name, values in env.observe().items()}
        self.batch = Batch.allocate(recipe.rollout_steps, env.num_envs, sizes, env.num_actions)
        workers = Workers(group["global_rank"], group["world_size"], _add_up) if group else None
        self.ppo = PPO(recipe, self.batch, torch.default_generator, env.mirror, env.sim.threads, workers)
        self._collector = Collector(env, self.ppo.actor, self.batch)

    def collect(self, note_levels: NoteLevels) -> dict[str, float]:
        """Fills `batch`, and gives its curves."""
        return self._collector(note_levels)

    def update(self, kl: float | None) -> tuple[dict[str, float], dict[str, float]]:
        """Learns from `batch`. Gives the losses, and the learning rate and the actions' deviation."""
        ppo = self.ppo
        if kl is not None:
            ppo.recipe = dataclasses.replace(ppo.recipe, kl=kl)
        losses = ppo.update(torch.randperm(self.batch.rewards.numel(), device="cpu"))
        std = ppo.actor.std.mean().item()
        return losses, {"learning_rate": ppo.optimiser.learning_rate, "mean_policy_std": std}

    def diverged_part(self) -> str | None:
        """Which of "weights" and "actions" is no longer finite, if either."""
        actor = self.ppo.actor
        arrays = self.ppo.arrays
        weight = _largest(arrays.parameters)
        # A mean or a first moment cannot fail without these.
        others = arrays.second_moment, arrays.actor.divisor, arrays.critic.divisor
        if not all(map(math.isfinite, [weight, *map(_largest, others)])):
            return "weights"

        # While a bound on the actions is finite, there is no need to compute them.
        obs = self.batch.obs["actor"][-1]
        bound = (_largest(obs) + _largest(actor.normaliser.mean)) / actor.normaliser.divisor.min().item()
        for layer in actor.layers:
            bound = 2 * max(weight, 1.0) * (len(layer.weight) * bound + 1)
        return None if bound < 1e38 or actor(obs).isfinite().all() else "actions"

    def save(self) -> dict[str, Any]:
        """Its state, in RSL-RL's layout."""
        return state.save(self.ppo)

    def load(self, stored: dict[str, Any], /) -> None:
        """Takes a state of its own, or one of RSL-RL's PPO."""
        state.load(self.ppo, stored)

    def memories(self) -> dict[str, Tensor]:
        """It has no recurrent networks."""
        return {}

    def remember(self, memories: dict[str, Tensor]) -> None:
        """Nor anything to remember."""

    def policy(self) -> Policy:
        """The actor as it is now, without exploration."""
        return self.ppo.actor.policy()


def _add_up(values: Tensor) -> None:
    torch.distributed.all_reduce(values)


def _largest(values: Tensor) -> float:
    """In size, or NaN if there is one."""
    return values.abs().max().item()
