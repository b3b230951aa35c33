"""Random numbers, with a stream for each environment that depends on the seed and its row alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

Bound = float | Sequence[float] | Tensor
"""One value, or one for each element of a draw."""


class Distribution(Protocol):
    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""


@dataclass(frozen=True)
class Uniform:
    low: Bound
    high: Bound

    def __post_init__(self) -> None:
        if not (_tensor(self.low) <= _tensor(self.high)).all():
            raise ValueError(f"{self} has its bounds the wrong way round")

    def quantile(self, share: Tensor) -> Tensor:
        low = _tensor(self.low)
        return low + share * (_tensor(self.high) - low)


@dataclass(frozen=True)
class LogUniform(Uniform):
    """As likely to halve as to double."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (_tensor(self.low) > 0).all():
            raise ValueError(f"{self} needs bounds above zero")

    def quantile(self, share: Tensor) -> Tensor:
        low = _tensor(self.low)
        return low * torch.exp(share * torch.log(_tensor(self.high) / low))


@dataclass(frozen=True)
class Normal:
    mean: Bound
    std: Bound

    def quantile(self, share: Tensor) -> Tensor:
        return _tensor(self.mean) + _tensor(self.std) * torch.special.ndtri(share)


def _tensor(bound: Bound) -> Tensor:
    return torch.as_tensor(bound, dtype=torch.float32)


def _scramble(bits: Tensor) -> Tensor:
    """Mixes int32s one to one, so that each bit in changes half the bits out. Products wrap around."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B - 2**32), (16, 1)):
        # The mask makes the shift an unsigned one.
        bits = (bits ^ (bits >> shift & (1 << 32 - shift) - 1)) * factor
    return bits


class Streams:
    """A draw is a hash of the seed, the row, and how many numbers that row has drawn so far."""

    def __init__(self, state: Tensor) -> None:
        """`state` has three int32s for each row: two of key, and the count."""
        self._state = state

    def seed(self, seed: int, rows: Tensor) -> None:
        low, high = torch.tensor([seed & 0xFFFFFFFF, seed >> 32]).int()
        first = _scramble(_scramble(_scramble(low + 1) ^ high) + rows.int())
        second = _scramble(_scramble(rows.int() + 1) ^ _scramble(_scramble(high - 1) + low))
        self._state[rows] = torch.stack([first, second, torch.zeros_like(first)], 1)

    def shares(self, rows: Tensor, count: int) -> Tensor:
        """`count` numbers for each row, uniform and strictly between 0 and 1."""
        first, second, drawn = self._state[rows].split(1, 1)
        self._state[rows, 2] = drawn[:, 0] + count
        bits = _scramble(_scramble(first + drawn + torch.arange(count, dtype=torch.int32)) ^ second)
        return ((bits & 2**23 - 1) + 0.5) / 2**23


@dataclass(frozen=True)
class Draw:
    """Random numbers for some environments. Each result has a row for each of `ids`."""

    ids: Tensor
    _streams: Streams

    def __call__(self, distribution: Distribution, *shape: int) -> Tensor:
        return distribution.quantile(self.shares(*shape))

    def shares(self, *shape: int) -> Tensor:
        return self._streams.shares(self.ids, math.prod(shape)).reshape(len(self.ids), *shape)

    def uniform(self, low: Bound, high: Bound, *shape: int) -> Tensor:
        return self(Uniform(low, high), *shape)

    def integers(self, low: int, high: int) -> Tensor:
        """From `low` to `high`, both included."""
        return low + (self.shares().double() * (high - low + 1)).long()
