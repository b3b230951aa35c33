"""The networks as torch sees them: views of the kernel's memory, whose addresses never change."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from abreast.learn.ppo.arrays import Arrays, Inputs
from abreast.learn.ppo.layout import LayerLayout, Layers, Layout, pitch
from abreast.learn.ppo.losses import MAX_LOG_STD
from abreast.policy.activations import ACTIVATIONS
from abreast.policy.network import Policy, activation_entry

STD_MARGIN = 0.01
"""Added to an observation's standard deviation, so that a constant one can be divided by it."""


class Layer(NamedTuple):
    """Computes `x @ weight + bias`."""

    weight: Tensor
    """(inputs, outputs). Its rows are contiguous, and `stride(0)` apart, with zeros in between."""
    bias: Tensor


def views(vector: Tensor, layer: LayerLayout) -> Layer:
    """A layer's weights and biases, in any vector that is laid out as the parameters are."""
    rows = vector[layer.start : layer.stop].view(-1, pitch(layer.outputs))[:, : layer.outputs]
    return Layer(rows[:-1], rows[-1])


class Normaliser:
    """The mean and variance of all observations so far. A network sees `(obs - mean) / divisor`."""

    def __init__(self, inputs: Inputs[Tensor]) -> None:
        size = inputs.obs.shape[-1]
        self.mean = inputs.mean[:size]
        self.divisor = inputs.divisor[:size]
        self.variance = torch.ones_like(self.mean)
        self.count = 0
        self.refresh()

    def add(self, mean: NDArray[np.floating], variance: NDArray[np.floating], count: int) -> None:
        """Takes in `count` more observations, which have this mean and variance."""
        own_mean = self.mean.numpy()
        own_variance = self.variance.numpy()
        self.count += count
        share = count / self.count
        shift = mean - own_mean
        own_mean += share * shift
        own_variance += share * (variance - own_variance + (1 - share) * shift**2)
        self.refresh()

    def refresh(self) -> None:
        """Brings `divisor` up to date with `variance`."""
        torch.add(self.variance.sqrt(), STD_MARGIN, out=self.divisor)


class Network:
    """A normaliser, and then `layers` with the function that `activation` names between them."""

    def __init__(
        self, layers: Layers, activation: str, inputs: Inputs[Tensor], arrays: Arrays[Tensor]
    ) -> None:
        self.normaliser = Normaliser(inputs)
        self.layers = [views(arrays.parameters, own) for own in layers]
        self.activation = activation

    def __call__(self, obs: Tensor) -> Tensor:
        """Its outputs for rows of observations, computed by torch."""
        x = (obs - self.normaliser.mean) / self.normaliser.divisor
        for layer in self.layers[:-1]:
            x = ACTIVATIONS[self.activation].in_torch(torch.addmm(layer.bias, x, layer.weight))
        return torch.addmm(self.layers[-1].bias, x, self.layers[-1].weight)

    def initialise(self, generator: torch.Generator) -> None:
        """Draws weights and biases as `torch.nn.Linear` does."""
        for layer in self.layers:
            bound = len(layer.weight) ** -0.5
            for values in (layer.weight.t(), layer.bias):
                values.copy_(values.new_empty(values.shape).uniform_(-bound, bound, generator=generator))


class Actor(Network):
    """Gives the actions' means. The actions themselves are normal around those, with deviations `std`."""

    def __init__(self, layout: Layout, arrays: Arrays[Tensor]) -> None:
        super().__init__(layout.actor, layout.activation, arrays.actor, arrays)
        self.log_std = arrays.parameters[layout.log_std]
        self.std = torch.ones_like(self.log_std)

    def refresh(self) -> None:
        """Brings `std` up to date with `log_std`."""
        torch.exp(self.log_std.clamp(-MAX_LOG_STD, MAX_LOG_STD), out=self.std)

    def policy(self) -> Policy:
        """A copy of it, without the exploration noise."""
        tensors = {
            "mean": self.normaliser.mean,
            "std": self.normaliser.divisor,
            "squash": self.std.new_zeros(()),
        }
        for i, layer in enumerate(self.layers):
            tensors |= {f"layers.{i}.weight": layer.weight.t(), f"layers.{i}.bias": layer.bias}
        return Policy(tensors | activation_entry(self.activation))
