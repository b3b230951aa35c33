"""PPO's loss, and its derivatives by the networks' outputs. Each term is a mean over the minibatch.

    loss = max(-A r, -A clip(r, 1 - CLIP, 1 + CLIP))        the surrogate
         + (V - R)^2                                        the value loss
         - entropy * (the entropy of the actions)
         + mirror_loss * (mean(M obs) - M mean(obs))^2      with symmetry "loss"

A is the normalised advantage, R the return, and M the mirror. r = p(action) / p_old(action), where

    -log p(action) = the sum over actions of z^2 / 2 + log std + a constant,    z = (action - mean) / std.

With symmetry "augment", each sample's mirror image counts as one more sample in the first two terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.exponential import exp
from abreast.jit.flow import Index
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, Pointer, across_lanes, first_lanes
from abreast.jit.trace import current
from abreast.jit.values import Array, Scalar, maximum, minimum, where
from abreast.learn.ppo.arrays import Scope
from abreast.learn.ppo.passes import Tile, mirrored

CLIP = 0.2
MAX_LOG_STD = math.log(1e6)
"""The logarithm of a standard deviation counts as no further from zero than this."""


class Minibatch(NamedTuple):
    """The samples of one gradient step, and the numbers in their loss."""

    start: Count
    """Its place in the shuffled order."""
    size: Count
    chunks: Count
    weight: Scalar
    """Of one sample in a mean: one over the size of all workers' minibatches together."""
    advantage_mean: Scalar
    advantage_scale: Scalar
    entropy: Scalar
    mirror_loss: Scalar


class CriticLoss:
    """The value loss of one chunk."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.tile = Tile(scope, scope.layout.critic, scope.arrays.critic, scope.layout.symmetry == "augment")
        self._loss = Variable(0.0)

    def prefetch(self, sample: Index) -> None:
        """Asks for what `add` will read of a sample."""
        (self._scope.arrays.advantages + sample).prefetch()
        (self._scope.arrays.values + sample).prefetch()

    def add(self, row: Index, sample: Index, weight: Scalar) -> None:
        """Counts the sample in a row of the tile, and sets the row's `output_slopes`."""
        arrays = self._scope.arrays
        target = (arrays.advantages + sample).broadcast() + (arrays.values + sample).broadcast()
        offsets = range(0, self.tile.rows, self.tile.samples)
        for offset in offsets:
            error = where(first_lanes(1), self.tile.outputs.at(row + offset).load() - target, 0.0)
            self._loss.value += weight / len(offsets) * error * error
            self.tile.output_slopes.at(row + offset).store(weight * (2 / len(offsets)) * error)

    def finish(self, gradient: Pointer) -> None:
        """Writes the chunk's statistics."""
        (gradient + self._scope.layout.statistic("value")).store_first(self._loss.value)


class ActorLoss:
    """The other terms of one chunk. Its arrays are a row of actions, with an entry for each vector."""

    def __init__(self, scope: Scope, minibatch: Minibatch) -> None:
        layout, arrays, _ = scope
        self._scope = scope
        self._minibatch = minibatch
        self.tile = Tile(scope, layout.actor, arrays.actor, layout.symmetry != "off")
        self._columns = range(0, layout.actions, current().width)

        self._unclipped_log_std = self._load(arrays.parameters + layout.log_std.start)
        self._log_std = _clipped(self._unclipped_log_std, -MAX_LOG_STD, MAX_LOG_STD)
        old_log_std = _clipped(self._load(arrays.old_log_std), -MAX_LOG_STD, MAX_LOG_STD)
        self._shrinkage = old_log_std - self._log_std
        self._inverse_std = _row(exp(-x) for x in self._log_std)
        self._old_inverse_std = _row(exp(-x) for x in old_log_std)

        self._weight = Variable(0.0)
        self._surrogate = Variable(0.0)
        self._squared_shift = Variable(0.0)
        self._asymmetry = Variable(0.0)
        self._log_std_slopes = Variable(_row(0.0 for _ in self._columns))

    def prefetch(self, sample: Index) -> None:
        """Asks for what `add` will read of a sample."""
        arrays = self._scope.arrays
        actions = self._scope.layout.actions
        (arrays.advantages + sample).prefetch()
        (arrays.actions + sample * actions).prefetch(actions)
        (arrays.means + sample * actions).prefetch(actions)

    def add(self, row: Index, sample: Index, weight: Scalar) -> None:
        """Counts the sample in a row of the tile, and sets the `output_slopes` of the row and its image."""
        layout, arrays, _ = self._scope
        minibatch = self._minibatch
        tile = self.tile
        stored_action = arrays.actions + sample * layout.actions
        action = self._load(stored_action)
        old_mean = self._load(arrays.means + sample * layout.actions)
        mean = self._load(tile.outputs.at(row))
        advantage = (arrays.advantages + sample).broadcast() - minibatch.advantage_mean
        advantage *= minibatch.advantage_scale * weight * (0.5 if layout.symmetry == "augment" else 1.0)

        self._weight.value += weight
        self._squared_shift.value += weight * _squared((mean - old_mean) * self._inverse_std)
        old_surprise = 0.5 * _squared((action - old_mean) * self._old_inverse_std) + self._shrinkage.sum()
        self._store(tile.output_slopes.at(row), self._add_surrogate(action, mean, old_surprise, advantage))
        if layout.symmetry == "off":
            return

        image_mean = self._load(tile.outputs.at(row + tile.samples))
        difference = image_mean - self._mirrored(tile.outputs.at(row))
        self._asymmetry.value += weight * _squared(difference)
        if layout.symmetry == "augment":
            slopes = self._add_surrogate(self._mirrored(stored_action), image_mean, old_surprise, advantage)
        else:
            # The mirrored mean is a fixed target, so only the image's row gets a gradient.
            slopes = difference * (weight * minibatch.mirror_loss * (2 / layout.actions))
        self._store(tile.output_slopes.at(row + tile.samples), slopes)

    def finish(self, gradient: Pointer) -> None:
        """Writes the chunk's statistics, and its gradient for the standard deviations.

        KL(old, new) is the sum over actions of ((mean - old mean) / std)^2 / 2 + (e^2s - 1) / 2 - s, where
        s = log(old std / std).
        """
        layout = self._scope.layout
        weight = self._weight.value
        slopes = self._log_std_slopes.value - weight * self._minibatch.entropy
        for column, slope, log_std in zip(self._columns, slopes, self._unclipped_log_std, strict=True):
            is_free = first_lanes(layout.actions - column) & (abs(log_std) <= MAX_LOG_STD)
            (gradient + layout.log_std.start + column).store(where(is_free, slope, 0.0))

        spread = sum(0.5 * (exp(2 * s) - 1) - s for s in self._shrinkage)
        entropy = across_lanes(self._log_std.sum()) + layout.actions * (1 + math.log(math.tau)) / 2
        statistics = {
            "surrogate": self._surrogate.value,
            "entropy": -weight * entropy,
            "symmetry": across_lanes(self._asymmetry.value) / layout.actions,
            "kl": across_lanes(0.5 * self._squared_shift.value + weight * spread),
        }
        for name, value in statistics.items():
            (gradient + layout.statistic(name)).store_first(value)

    def _add_surrogate(self, action: Array, mean: Array, old_surprise: Scalar, advantage: Scalar) -> Array:
        """Counts one term of the surrogate, and gives its derivative by the mean."""
        z = (action - mean) * self._inverse_std
        ratio = exp(across_lanes(old_surprise - 0.5 * _squared(z)))
        plain = -advantage * ratio
        clipped = -advantage * _clipped(ratio, 1 - CLIP, 1 + CLIP)
        self._surrogate.value += maximum(clipped, plain)
        by_log_probability = where(plain < clipped, 0.0, plain)
        self._log_std_slopes.value += (z * z - 1) * by_log_probability
        return z * self._inverse_std * by_log_probability

    def _load(self, row: Pointer) -> Array:
        """With zeros beyond the last action."""
        actions = self._scope.layout.actions
        return _row((row + column).load(actions - column) for column in self._columns)

    def _mirrored(self, row: Pointer) -> Array:
        return _row(mirrored(row, self._scope.arrays.action_image, column) for column in self._columns)

    def _store(self, row: Pointer, values: Array) -> None:
        for column, value in zip(self._columns, values, strict=True):
            (row + column).store(value)


def _row(vectors: Any) -> Array:
    return np.array(list(vectors), object)


def _squared(row: Array) -> Scalar:
    """Each lane's part of the sum of squares."""
    return (row * row).sum()


def _clipped(x: Any, low: float, high: float) -> Any:
    """Unlike `clip`, it keeps a NaN, which must reach the guard."""
    return minimum(high, maximum(low, x))
