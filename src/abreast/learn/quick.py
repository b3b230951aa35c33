"""RSL-RL's PPO with the same mathematics, less the work that shows in a profile on a CPU."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
from rsl_rl.modules import GaussianDistribution
from torch import Tensor

from abreast.adapters.rsl_rl import PPO
from abreast.learn.ppo import muon

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Muon(torch.optim.Adam):
    """The optimiser of `ppo/muon.py`, in torch."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Takes Adam's step, and then another in its place for each matrix."""
        [group] = self.param_groups
        before = {
            x: x.clone() for x in group["params"] if x.grad is not None and x.ndim == 2 and min(x.shape) > 1
        }
        super().step()
        a, b, c = muon.COEFFICIENTS
        for weights, values in before.items():
            x = weights.grad.lerp(self.state[weights]["exp_avg"], group["betas"][0])
            is_wide = len(x) < x.shape[1]
            x = (x.T if is_wide else x) / (x.norm() + muon.EPSILON)
            for _ in range(muon.ROUNDS):
                square = x.T @ x
                x = a * x + x @ (b * square + c * square @ square)
            weights.copy_(values - group["lr"] * muon.STEP_SIZE * math.sqrt(len(x)) * (x.T if is_wide else x))


class QuickPPO(PPO):
    """PPO with a fused optimiser, which gathers each minibatch once for all epochs."""

    def __init__(self, *arguments: Any, uses_muon: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.optimizer: torch.optim.Adam = (Muon if uses_muon else torch.optim.Adam)(
            self.optimizer.param_groups[0]["params"], self.learning_rate, fused=True
        )
        shuffled = self.storage.mini_batch_generator

        def gathered_once(minibatches: int, epochs: int) -> Iterator[Any]:
            """Each pass has the same minibatches anyway."""
            return map(copy.copy, list(shuffled(minibatches, 1)) * epochs)

        self.storage.mini_batch_generator = gathered_once


class QuickGaussian(GaussianDistribution):
    """The deviation is the same in every row, so its logarithm is taken once."""

    def update(self, mlp_output: Tensor) -> None:
        """Takes the actor's output for the mean."""
        self._mean = mlp_output
        self._log_std = self.log_std_param.clamp(*self.log_std_range)
        self._std = self._log_std.exp()

    def sample(self) -> Tensor:
        """While it learns, PPO asks for a sample only to set the distribution."""
        return (
            self._mean
            if torch.is_grad_enabled()
            else torch.randn_like(self._mean).mul_(self._std).add_(self._mean)
        )

    @property
    def mean(self) -> Tensor:
        """The most likely actions."""
        return self._mean

    @property
    def std(self) -> Tensor:
        """Each action's standard deviation, for each row."""
        return self._std.expand_as(self._mean)

    @property
    def entropy(self) -> Tensor:
        """The entropy of each row's actions."""
        return (self._log_std + (0.5 + _LOG_ROOT_TAU)).sum().expand(len(self._mean))

    def log_prob(self, outputs: Tensor) -> Tensor:
        """The logarithm of the density at each row's actions."""
        return (outputs - self._mean).square() @ (-0.5 / self._std.square()) - (
            self._log_std + _LOG_ROOT_TAU
        ).sum()

    def kl_divergence(self, old_params: tuple[Tensor, ...], new_params: tuple[Tensor, ...]) -> Tensor:
        """How far the new distribution is from the old, in each row. Each is a mean and a deviation."""
        (old_mean, old_std), (mean, std) = old_params, new_params
        ratio = (old_std[0] / std[0]).square()
        return (old_mean - mean).square() @ (0.5 / std[0].square()) + 0.5 * (ratio - 1 - ratio.log()).sum()
