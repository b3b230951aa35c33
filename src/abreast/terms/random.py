"""Random numbers, with a stream for each environment that depends on the seed and its row alone."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

Bound = float | Sequence[float] | Tensor
"""One value, or one for each element of a draw."""


class Distribution(Protocol):
    """Anything with a quantile function, which turns uniform random numbers into its own."""

    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""


@dataclass(frozen=True)
class Uniform:
    """Equally likely anywhere from `low` to `high`."""

    low: Bound
    high: Bound

    def __post_init__(self) -> None:
        low, high = self._bounds_on(torch.device("cpu"))
        if not (high >= low).all():
            raise ValueError(f"{self} has its bounds the wrong way round")

    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""
        low, high = self._bounds_on(share.device)
        return low + share * (high - low)

    def _bounds_on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Copying them to a GPU at every draw would make it wait."""
        if isinstance(self.low, Tensor) or isinstance(self.high, Tensor):  # These may change.
            return _tensor(self.low).to(device), _tensor(self.high).to(device)
        if device not in self._by_device:
            self._by_device[device] = _tensor(self.low).to(device), _tensor(self.high).to(device)
        return self._by_device[device]

    @functools.cached_property
    def _by_device(self) -> dict[torch.device, tuple[Tensor, Tensor]]:
        return {}


@dataclass(frozen=True)
class LogUniform(Uniform):
    """From `low` to `high`, and as likely to halve as to double."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (_tensor(self.low) > 0).all():
            raise ValueError(f"{self} needs bounds above zero")

    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""
        low, high = self._bounds_on(share.device)
        return low * torch.exp(share * torch.log1p((high - low) / low))


@dataclass(frozen=True)
class Normal:
    """The normal distribution, with a mean and a standard deviation."""

    mean: Bound
    std: Bound

    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""
        mean = _tensor(self.mean).to(share.device)
        return mean + _tensor(self.std).to(share.device) * torch.special.ndtri(share)


@dataclass(frozen=True)
class Integers:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int

    def quantile(self, share: Tensor) -> Tensor:
        """The value below which `share` of the draws fall."""
        return self.low + (share.double() * (self.high - self.low + 1)).long()


def require_fit(what: str, distribution: Distribution, uniforms: Tensor) -> None:
    """Refuses a distribution whose lists of bounds do not broadcast to the shape of these random numbers."""
    try:
        distribution.quantile(uniforms).expand_as(uniforms)
    except RuntimeError as error:
        shape = tuple(uniforms.shape[1:])
        raise ValueError(
            f"{what} draws values of shape {shape}, which {distribution} does not fit"
        ) from error


def require_distribution(what: str, value: object) -> None:
    """Refuses a number or a pair where a distribution belongs."""
    if not hasattr(value, "quantile"):
        raise TypeError(f"{what} must be a distribution, such as Uniform(low, high), not {value!r}")


def _tensor(bound: Bound) -> Tensor:
    return torch.as_tensor(bound, dtype=torch.float32, device="cpu")


def _bits(value: int) -> Tensor:
    """An unsigned 64-bit constant. As a tensor, since torch takes twice as long over a Python number."""
    return torch.tensor(value - 2**64 * (value >= 2**63))


_STRIDE = _bits(0x9E3779B97F4A7C15)
_SHIFTS = [(_bits(shift), _bits(2 ** (64 - shift) - 1)) for shift in (30, 27, 31)]
_FACTORS = [_bits(0xBF58476D1CE4E5B9), _bits(0x94D049BB133111EB), None]
_MANTISSAS = _bits(0x007FFFFF007FFFFF)
_ONES = _bits(0x3F8000003F800000)
_JUST_UNDER_ONE = torch.tensor(1 - 2.0**-24, dtype=torch.float32)


def _scramble(bits: Tensor) -> Tensor:
    """SplitMix64's finaliser, in place. The masks make the shifts unsigned, and products wrap around."""
    for (shift, mask), factor in zip(_SHIFTS, _FACTORS, strict=True):
        bits ^= (bits >> shift).bitwise_and_(mask)
        if factor is not None:
            bits *= factor
    return bits


class Streams:
    """A SplitMix64 generator for each row, which starts from a hash of the seed and the row."""

    def __init__(self, state: Tensor) -> None:
        """`state` has an int64 for each row."""
        self._state = state

    def seed(self, seed: int, rows: Tensor) -> None:
        """Starts these rows' streams over."""
        self._state[rows] = _scramble(_scramble(seed + _STRIDE) + rows * _STRIDE)

    def seed_alike(self, seeds: Tensor, rows: Tensor) -> None:
        """Starts each of these rows from a seed of its own, which gives the same stream in any row."""
        self._state[rows] = _scramble(seeds + _STRIDE)

    def uniforms(self, rows: Tensor, count: int) -> Tensor:
        """`count` numbers for each row, uniform and strictly between 0 and 1."""
        if not count:
            return torch.empty(len(rows), 0, dtype=torch.float32, device=rows.device)
        strides = torch.arange(1, (count + 3) // 2, device=rows.device) * _STRIDE
        states = self._state.index_select(0, rows)[:, None] + strides
        self._state.index_copy_(0, rows, states[:, -1])
        # Each half of the 64 bits becomes the mantissa of a float from 1 to 2.
        floats = _scramble(states).bitwise_and_(_MANTISSAS).bitwise_or_(_ONES).view(torch.float32)
        return floats[:, :count] - _JUST_UNDER_ONE

    shares = uniforms  # Its name in version 0.1.


@dataclass(frozen=True)
class Draw:
    """Random numbers for the environments in `ids`. Each result has a row for each of them.

    `draw(Normal(0, 1), 3)` has shape (len(draw.ids), 3). Every environment has a stream of its own, which
    seeds and snapshots cover, so use this in a task and not `torch.rand`.
    """

    ids: Tensor
    _streams: Streams

    def __call__(self, distribution: Distribution, *shape: int) -> Tensor:
        """Values of this shape for each environment."""
        return distribution.quantile(self.uniforms(*shape))

    def uniforms(self, *shape: int) -> Tensor:
        """Uniform numbers strictly between 0 and 1."""
        return self._streams.uniforms(self.ids, math.prod(shape)).reshape(len(self.ids), *shape)

    shares = uniforms  # Its name in version 0.1.

    def uniform(self, low: Bound, high: Bound, *shape: int) -> Tensor:
        """Uniform numbers from `low` to `high`."""
        return self(Uniform(low, high), *shape)

    def integers(self, low: int, high: int) -> Tensor:
        """One whole number for each environment, from `low` to `high`, both included."""
        return self(Integers(low, high))
