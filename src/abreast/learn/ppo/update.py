"""The algorithm: from a batch of steps to better networks."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast.env import Recipe
from abreast.env.symmetry import Symmetry
from abreast.jit.codegen import Target
from abreast.learn.ppo.adam import Adam, adam_step, measure_gradient
from abreast.learn.ppo.advantages import Discounting, estimate_advantages, survey
from abreast.learn.ppo.arrays import MAX_CHUNKS, SURVEY_CHUNKS, allocate
from abreast.learn.ppo.batch import Batch
from abreast.learn.ppo.gradients import chunk_gradients, sum_gradients, transpose_weights
from abreast.learn.ppo.layout import STATISTICS, Layout
from abreast.learn.ppo.losses import Minibatch
from abreast.learn.ppo.muon import Muon, muon_step
from abreast.learn.ppo.networks import Actor, Network
from abreast.learn.ppo.schedule import review_step
from abreast.learn.ppo.stages import Stage, Stages

_STAGES: tuple[Stage, ...] = (
    survey,
    estimate_advantages,
    transpose_weights,
    chunk_gradients,
    sum_gradients,
    review_step,
    measure_gradient,
    adam_step,
)
_SAMPLES_A_CHUNK = 192
"""A whole number of tiles. With half as many, summing the gradients would cost a tenth of computing them."""
_ENVS_A_CHUNK = 64


class Workers(NamedTuple):
    """The learners that train one policy together, each on a batch of the same size."""

    rank: int = 0
    size: int = 1
    add_up: Callable[[Tensor], object] = lambda _: None
    """Replaces a tensor with its sum over all of them."""


class PPO:
    """An `actor` and a `critic`, which `update` improves from the steps in `batch`.

        ppo = PPO(recipe, batch, generator)
        ...                                     # fill the batch, acting with ppo.actor
        losses = ppo.update(torch.randperm(batch.rewards.numel()))

    `generator` draws the first weights, and `mirror` is needed for the recipe's `symmetry`. The results are
    the same, bit for bit, on any number of `threads`. `recipe` may be replaced between updates, by one with
    the same networks, symmetry and optimiser.
    """

    def __init__(
        self,
        recipe: Recipe,
        batch: Batch,
        generator: torch.Generator,
        mirror: Symmetry | None = None,
        threads: int = 1,
        workers: Workers | None = None,
        target: Target | None = None,
    ) -> None:
        self.recipe = recipe
        self.batch = batch
        self._workers = workers or Workers()

        actor_sizes = batch.obs["actor"].shape[-1], *recipe.actor_layers, batch.actions.shape[-1]
        critic_sizes = batch.final_obs.shape[-1], *recipe.critic_layers, 1
        self.layout = layout = Layout.of(actor_sizes, critic_sizes, recipe.activation, recipe.symmetry)
        moments_shape = self._workers.size, 2, actor_sizes[0] + critic_sizes[0]
        images = _images(mirror, batch) if mirror and recipe.symmetry != "off" else {}
        self.arrays = arrays = allocate(layout, batch, images, math.prod(moments_shape))
        uses_muon = recipe.optimiser == "muon"
        stages = (*_STAGES, muon_step) if uses_muon else _STAGES
        self._stages = Stages(stages, layout, arrays, threads, target or Target.host())
        self._obs_moments = arrays.gradient.numpy()[layout.size :].reshape(moments_shape)

        self.actor = Actor(layout, arrays)
        self.critic = Network(layout.critic, recipe.activation, arrays.critic, arrays)
        self.optimiser = (Muon if uses_muon else Adam)(self._stages, layout, arrays, recipe.learning_rate)
        if self._workers.rank == 0:
            self.actor.initialise(generator)
            self.critic.initialise(generator)
            self.actor.log_std.fill_(math.log(recipe.action_std))
        # The others add their zeros, and so all start from the first one's weights.
        self._workers.add_up(arrays.parameters)
        self.actor.refresh()

    def update(self, order: Tensor) -> dict[str, float]:
        """Learns from the batch, and gives the mean of each loss. `order` is a permutation of its samples."""
        recipe = self.recipe
        self.arrays.order.copy_(order)
        self.arrays.old_log_std[: self.layout.actions] = self.actor.log_std
        minibatches = self._minibatches(*self._estimate_advantages())
        self._note_obs_moments()
        self.arrays.statistic_totals.zero_()

        # Unless workers have to exchange their gradients, all steps run as one call, without Python.
        steps = minibatches * recipe.epochs
        for step, minibatch in enumerate(steps):
            self._queue_gradient(minibatch)
            if self._workers.size > 1:
                self._exchange(with_obs_moments=step == 0)
            self._stages.queue(review_step, (step, recipe.kl), 1)
            self.optimiser.step()
        self._stages.finish()

        self._update_normalisers()
        self.actor.refresh()
        totals = dict(zip(STATISTICS, self.arrays.statistic_totals.tolist(), strict=True))
        names = ["value", "surrogate", "entropy"] + ([] if recipe.symmetry == "off" else ["symmetry"])
        return {name: totals[name] / len(steps) for name in names}

    def _estimate_advantages(self) -> tuple[float, float]:
        """Gives their mean and standard deviation."""
        recipe = self.recipe
        steps, envs = self.batch.rewards.shape
        samples = steps * envs
        observed = samples + envs
        final_rows = observed + np.flatnonzero(self.batch.truncated.numpy())
        self.arrays.valued_rows.numpy()[observed : observed + len(final_rows)] = final_rows
        self._stages.queue(survey, (samples, observed + len(final_rows)), SURVEY_CHUNKS)

        chunks = min(-(-envs // _ENVS_A_CHUNK), SURVEY_CHUNKS)
        discounting = Discounting(chunks, steps, envs, recipe.reward_scale, recipe.gamma, recipe.gae_lambda)
        self._stages.queue(estimate_advantages, discounting, chunks)
        self._stages.finish()
        if samples == 1:
            return 0.0, 1.0
        total, squares = self.arrays.advantage_moments.sum(1).tolist()
        return total / samples, math.sqrt(max(squares - total * total / samples, 0) / (samples - 1))

    def _minibatches(self, advantage_mean: float, advantage_std: float) -> list[Minibatch]:
        recipe = self.recipe
        samples = len(self.arrays.order)
        minibatches = []
        for i in range(recipe.minibatches):
            start = i * samples // recipe.minibatches
            size = (i + 1) * samples // recipe.minibatches - start
            minibatch = Minibatch(
                start=start,
                size=size,
                chunks=min(-(-size // _SAMPLES_A_CHUNK), MAX_CHUNKS),
                weight=1 / (size * self._workers.size),
                advantage_mean=advantage_mean,
                advantage_scale=1 / (advantage_std + 1e-8),
                entropy=recipe.entropy,
                mirror_loss=recipe.mirror_loss,
            )
            minibatches.append(minibatch)
        return minibatches

    def _queue_gradient(self, minibatch: Minibatch) -> None:
        chunks = minibatch.chunks
        assert isinstance(chunks, int)
        self._stages.queue(transpose_weights, (), self.layout.parts)
        self._stages.queue(chunk_gradients, minibatch, 2 * chunks)
        self._stages.queue(sum_gradients, (chunks,), self.layout.parts)

    def _exchange(self, with_obs_moments: bool) -> None:
        """One tensor holds it all: the gradient, the statistics, and then the observations' moments."""
        self._stages.finish()
        gradient = self.arrays.gradient
        self._workers.add_up(gradient if with_obs_moments else gradient[: self.layout.size])

    @np.errstate(all="ignore")  # What is not finite is for the trainer to report.
    def _note_obs_moments(self) -> None:
        """Their means and variances go into this worker's row. The others' rows are added in later."""
        both = self.arrays.actor, self.arrays.critic
        sums = np.hstack([inputs.moments.numpy().sum(0)[:, : inputs.obs.shape[-1]] for inputs in both])
        mean, mean_square = sums / len(self.arrays.order)
        self._obs_moments[:] = 0
        self._obs_moments[self._workers.rank] = mean, np.maximum(mean_square - mean**2, 0)

    @np.errstate(all="ignore")
    def _update_normalisers(self) -> None:
        split = self.layout.actor[0].inputs
        count = len(self.arrays.order)
        for mean, variance in self._obs_moments:
            self.actor.normaliser.add(mean[:split], variance[:split], count)
            self.critic.normaliser.add(mean[split:], variance[split:], count)


def _images(mirror: Symmetry, batch: Batch) -> Mapping[str, Tensor]:
    """The mirror only moves elements and flips their signs, so the image of 1, 2, 3 ... tells all of it."""

    def counting(values: Tensor) -> Tensor:
        return torch.arange(1.0, values.shape[-1] + 1, device="cpu")

    rows = {group: counting(values) for group, values in batch.obs.items()}
    return mirror.observations(rows) | {"actions": mirror.actions(counting(batch.actions))}
