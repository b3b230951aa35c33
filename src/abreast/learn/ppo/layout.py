"""Where each weight lies in one flat vector. The gradient and Adam's moments are laid out in the same way.

    | actor's layers | log std | critic's layers | statistics |

A layer is a row of weights for each input, and then a row of biases. Rows are padded with zeros to whole
vectors. The padding gets no gradient, so it stays zero.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from abreast.jit.products import ROWS

LINE = 16
"""The floats in a cache line, which is a whole number of vectors on every CPU."""
MAX_PARTS = 64
"""Into which work on the whole vector is cut."""
STATISTICS = ("surrogate", "entropy", "symmetry", "kl", "value")
"""Means over a minibatch, a cache line apart. They follow the gradient, and so are summed along with it."""


def pitch(size: int) -> int:
    """The distance between rows of `size` floats. At a large power of two, they would evict each other."""
    padded = -(-size // LINE) * LINE
    return padded + LINE if padded % 256 == 0 else padded


@dataclass(frozen=True)
class LayerLayout:
    """A layer's sizes, and its place."""

    inputs: int
    outputs: int
    start: int
    transposed_start: int
    """In the vector of transposed weights, which the backward pass reads."""

    @property
    def bias_start(self) -> int:
        """Where its biases start."""
        return self.start + self.inputs * pitch(self.outputs)

    @property
    def stop(self) -> int:
        """Where whatever follows it starts."""
        return self.bias_start + pitch(self.outputs)

    @property
    def transposed_stop(self) -> int:
        """Where the next layer's transposed weights start."""
        return self.transposed_start + self.outputs * pitch(self.inputs)


Layers = tuple[LayerLayout, ...]


@dataclass(frozen=True)
class Layout:
    """All that shapes the learner's kernel, but for the CPU. Batch sizes and hyperparameters do not."""

    actor: Layers
    critic: Layers
    activation: str
    symmetry: str

    @staticmethod
    def of(actor_sizes: Sequence[int], critic_sizes: Sequence[int], activation: str, symmetry: str) -> Layout:
        """For networks with these sizes, from their inputs to their outputs."""
        actor = _layers(actor_sizes, 0, 0)
        critic = _layers(critic_sizes, actor[-1].stop + pitch(actor_sizes[-1]), actor[-1].transposed_stop)
        return Layout(actor, critic, activation, symmetry)

    @property
    def actions(self) -> int:
        """How many actions there are."""
        return self.actor[-1].outputs

    @property
    def tile(self) -> int:
        """How many rows go through a network together.

        Few rows stay in the fastest cache. But weights that fit in no core's own cache need many rows, to
        repay fetching them.
        """
        return 2 * ROWS if self.size < 2**17 else 8 * ROWS

    @property
    def log_std(self) -> slice:
        """The logarithms of the actions' standard deviations."""
        return slice(self.actor[-1].stop, self.actor[-1].stop + self.actions)

    @property
    def actor_span(self) -> slice:
        """All of the actor's parameters."""
        return slice(0, self.critic[0].start)

    @property
    def critic_span(self) -> slice:
        """All of the critic's parameters."""
        return slice(self.critic[0].start, self.critic[-1].stop)

    def statistic(self, name: str) -> int:
        """Where one of `STATISTICS` lies."""
        return self.critic[-1].stop + LINE * STATISTICS.index(name)

    @property
    def size(self) -> int:
        """The length of the whole vector."""
        return self.critic[-1].stop + LINE * len(STATISTICS)

    @functools.cached_property
    def parts(self) -> int:
        """Into how many parts to cut work on the whole vector, so that each is worth taking from a queue."""
        return min(-(-self.size // 1024), MAX_PARTS)


def _layers(sizes: Sequence[int], start: int, transposed_start: int) -> Layers:
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers.append(LayerLayout(inputs, outputs, start, transposed_start))
        start = layers[-1].stop
        transposed_start = layers[-1].transposed_stop
    return tuple(layers)
